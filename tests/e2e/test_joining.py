"""Tokens, login hosts, certificates, and hosts that are replaced, removed or revoked."""

import json
import os
import re
import shutil
import signal
import time
from pathlib import Path

import pytest

# Root's jobs are accepted only from admin_hosts, and the tests may run as root.
# Too few nodes for witnesses.
CONFIG = 'patience = "6s"\nassume_stopped_after = "6s"\nadmin_hosts = "node1,login1"\n[partition.main]\nnodes = "ALL"\n'


class Machine:
    """One more host for a local cluster."""

    def __init__(self, c, name, role="agent", disk=None):
        self.c, self.name, self.role = c, name, role
        self.disk = c.dir / (disk or name)
        self.address = c.out("scontrol ping").split()[2]

    def command(self, options=""):
        own = f"--listen 127.0.0.1:0 --sysfs {self.c.sysfs} --only-counts --shares-host" if self.role == "agent" else ""
        return (
            f"drover {self.role} --controller {self.address} --state-dir {self.disk} --name {self.name} {own} {options}"
        )

    def launch(self, options="", wrapper=""):
        self.process = self.c.spawn(f"{wrapper} {self.command(options)}")
        return self

    def start(self, options="", wrapper=""):
        self.launch(options, wrapper)
        self.c.until(lambda: self.run("sinfo").rc == 0 and state(self.c, self.name) == "connected")
        return self

    def stop(self):
        self.process.kill()
        self.process.wait()

    def refused(self, options, words):
        return self.c.refused(self.command(options), words)

    def here(self, command):
        return f"env DROVER_SOCKET={self.disk}/gateway.sock {command}"

    def run(self, command):
        return self.c.run(self.here(command))


def token(c, options=""):
    return f"--token {c.out(f'drover token {options}').strip()}"


def host(c, name):
    return next((host for host in json.loads(c.out("drover hosts --json")) if host["name"] == name), {})


def state(c, name):
    return host(c, name).get("state")


def events(c, options):
    return [entry["text"] for entry in json.loads(c.out(f"drover events --json {options}"))]


def logged(c, words, log="spawned.log"):
    c.until(lambda: words in c.read(log))


def clock(offset):
    """Goes before a command that is to see another date."""
    (library,) = Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1")
    return f"env LD_PRELOAD={library} FAKETIME_DONT_FAKE_MONOTONIC=1 FAKETIME={offset}"


@pytest.fixture
def one(local):
    return local.up("--nodes", "1", config=CONFIG)


def test_tokens_expire_and_are_listed_and_revoked_across_a_restart(local, database):
    c = local.up("--nodes", "1", "--database", database)
    pc = Machine(c, "pc1")
    brief, named, doomed = (token(c, options) for options in ("--lifetime 1ms", "--node pc[2-3] --lifetime never", ""))
    c.refused("drover token --lifetime never", "must be for named hosts")
    c.refused("drover token --node pc[1", "pc[1")
    c.kill("controller")
    c.up()
    listed = {it["names"]: it for it in json.loads(c.out("drover token list --json"))}
    assert listed["pc[2-3]"]["expires"] is None and listed[None]["expires"] == listed[None]["made"] + 86400
    assert [listed["pc[2-3]"]["id"], "pc[2-3]", "never"] in [row[:3] for row in c.table("drover token list")]

    pc.refused(brief, "the token has expired")
    pc.refused(named, "for a node other than pc1")
    c.out(f"drover token revoke {listed[None]['id']}")
    pc.refused(doomed, "the token has been revoked")
    c.refused(f"drover token revoke {listed[None]['id']}", "no such token")
    c.out(f"drover token revoke {named.split()[1]}")
    assert events(c, "--kind token")[-2:] == [
        f"token {listed[it]['id']} revoked by {c.user}" for it in (None, "pc[2-3]")
    ]

    c.out("scontrol delete NodeName=node1")
    c.kill("controller")
    c.down()
    c.up()
    assert [it["names"] for it in json.loads(c.out("drover token list --json"))] == ["node1"] * 2
    assert events(c, "--kind join node1") == ["joined the cluster"] * 2


def test_a_diskless_node_rejoins_from_a_token_file_until_it_is_revoked(one):
    c = one
    c.write("token", f"\ufeff{token(c, '--node pc[1-2] --lifetime never').split()[1]} \r\n")
    pc = Machine(c, "pc1").start("--token-file token")
    assert (c.dir / "token").stat().st_mode & 0o77 == 0
    # A twin waits for as long as the name's machine is there.
    twin = Machine(c, "pc1", disk="twin").launch("--token-file token")
    logged(c, "pc1 belongs to a machine that is connected")
    pc.stop()
    logged(c, "another machine has taken this name", c.home / "log/controller.log")
    assert c.out("srun -w pc1 printenv DROVER_SOCKET") == f"{twin.disk}/gateway.sock\n"

    assert "drover token revoke" in c.run("drover hosts revoke pc1 --reason stolen").err
    assert c.lines("sinfo -h -o %N") == ["node1"] and state(c, "pc1") == "revoked"
    assert (
        f"it was revoked by {c.user}: stolen" in c.until(lambda: twin.run("squeue"), lambda it: "stolen" in it.err).err
    )
    twin.stop()
    twin.refused("--token-file token", "only a new token from `drover token --node pc1`")
    shutil.rmtree(pc.disk)
    pc.refused("--token-file token", "only a new token from `drover token --node pc1`")
    twin.start(token(c, "--node pc1"))
    assert c.run("srun -w pc1 true").rc == 0
    assert events(c, "--kind removal pc1") == [f"revoked by {c.user}: stolen"]


def test_a_login_host_serves_the_commands_and_is_no_node(one):
    c = one
    login = Machine(c, "login1", "login-host").start(token(c, "--node login1"))
    assert login.run("srun printenv SLURMD_NODENAME").out == "node1\n"
    assert login.run("salloc -Q srun printenv SLURMD_NODENAME").out == "node1\n"
    assert login.run("sbatch -W --wrap true").rc == 0
    assert login.run("sinfo -a -h -N -o %N").lines == ["node1"] and "login1" not in c.out("drover health")
    assert "Invalid node name" in login.run("srun -w login1 true").err
    c.refused("scontrol delete NodeName=login1", "Invalid node name")
    assert [row[:4] for row in c.table("drover hosts --login")[1:]] == [["login1", "login", "connected", "127.0.0.1"]]
    assert events(c, "login1") == ["joined the cluster as a login host"]

    assert "Access/permission denied" in Machine(c, "login2", "login-host").start(token(c)).run("drover hosts").err

    login.stop()
    as_node = Machine(c, "login1")
    as_node.refused("", "has joined as a login host")
    as_node.refused(token(c, "--node login1"), "first run `drover hosts remove login1`")
    assert login.start().run("drover hosts").rc == 0


def test_a_revoked_login_host_loses_its_streams_to_nodes_for_good(one):
    c = one
    login = Machine(c, "login1", "login-host").start(token(c, "--node login1"))
    job = c.running("-n2")
    c.spawn(login.here(f"srun --jobid {job} -n1 sh -c 'echo attached; {c.GATE}; echo too late; touch said'"))
    logged(c, "attached")
    c.out("drover hosts revoke login1")
    refusal = "this certificate is no longer that of login1"
    logged(c, refusal, c.home / "log/node1.log")
    c.open_gate()
    assert "it was revoked" in c.until(lambda: login.run("squeue"), lambda it: "revoked" in it.err).err
    assert "too late" not in c.read("spawned.log") and c.state(job) == "RUNNING"
    # The node remembers it without the controller.
    logged(c, host(c, "login1")["key"], c.home / "node1/door.json")


@pytest.mark.parametrize("how", ["remove --force", "revoke", "replace"])
def test_a_job_has_stopped_on_a_dismissed_node_before_it_runs_again(one, how):
    c = one
    c.out("scontrol update NodeName=node1 State=DRAIN Reason=spare")
    Machine(c, "pc1").start(token(c))
    again = '[ -n "$SLURM_RESTART_COUNT" ] && { ! kill -0 $(cat first); exit; }'
    job = c.running("", f"{again}; trap '' TERM; echo $$ > first; sleep 600")
    c.pid_in("first")
    c.refused("scontrol delete NodeName=pc1", f"pc1 runs job {job}")
    if how == "replace":
        Machine(c, "pc1", disk="new").launch(token(c, "--node pc1"))
    else:
        c.out("scontrol update NodeName=node1 State=RESUME")
        assert "stays in sinfo until" in c.run(f"drover hosts {how} pc1").err
    second = "pc1" if how == "replace" else "node1"
    c.becomes(lambda: c.attempts(job), ["NODE_FAIL|pc1", f"COMPLETED|{second}"])
    assert sorted(c.lines("sinfo -h -N -o %N")) == sorted({"node1", second})
    # Nobody is left to tell the dismissed machine's shepherd that it may go.
    for file in (c.dir / "pc1/spool").glob("*-*/pid"):
        os.kill(int(file.read_text()), signal.SIGKILL)


def test_a_deleted_node_leaves_nothing_behind(c):
    waiting = c.held("-w node4")
    c.out("scontrol update NodeName=node4 Weight=7")
    c.out(f"scontrol create reservation ReservationName=r Users={c.user} Nodes=node3 StartTime=now Duration=5")
    c.refused("scontrol delete NodeName=node[3-4]", "node3 is in reservation r")
    c.out("scontrol delete NodeName=node4")
    c.out(f"scontrol release {waiting}")
    c.until(lambda: c.queue(waiting, "%T %r"), lambda it: it not in ("PENDING None", "PENDING JobHeldUser"))
    assert c.state(waiting) == "PENDING" and c.out(f"drover why {waiting}")
    assert c.run("srun -N2 true").rc == 0 and state(c, "node4") == "removed"
    logged(c, f"it was removed by {c.user}", c.home / "log/node4.log")
    c.up()
    c.wait_state(waiting, "COMPLETED")
    c.has(c.node("node4"), Weight="1")


def test_certificates_renew_under_a_step_whatever_the_hosts_clocks_say(one):
    c = one
    Machine(c, "pc1").start(token(c), wrapper=clock("+50y"))
    login = Machine(c, "login1", "login-host").start(
        token(c, "--node login1"), wrapper=clock(f"-{time.gmtime().tm_year - 1972}y")
    )
    assert re.search(r"^197\d-.*login1", c.read("spawned.log"), re.M)
    login.stop()
    # Certificates that outlast the lifetime, as those without an end do, are renewed too.
    c.write("drover.toml", 'certificate_lifetime = "5s"\n' + c.read("drover.toml"))
    c.out("scontrol reconfigure")
    late = Machine(c, "pc2").start(token(c))
    login.start(wrapper=clock(f"-{time.gmtime().tm_year - 1972}y"))
    step = c.spawn(login.here(f"srun -N3 sh -c 'echo began; {c.GATE}; echo ended'"))
    c.until(lambda: c.read("spawned.log").count("began") == 3)
    first_end = max(host(c, name)["certified_until"] for name in ("pc2", "login1"))
    assert first_end < time.time() + 60
    c.until(lambda: min(time.time(), host(c, "pc2")["certified_until"]) > first_end + 1)
    c.open_gate()
    assert c.reap(step) == 0 and c.read("spawned.log").count("ended") == 3
    assert "no link" not in c.read("spawned.log")

    late.stop()
    login.stop()
    c.until(lambda: all(host(c, name)["certified_until"] < time.time() - 1 for name in ("pc2", "login1")))
    late.start()
    login.start()
    assert login.run("srun -N3 true").rc == 0
    assert any("after it had expired" in text for text in events(c, "--kind renewal pc2"))


def test_a_controller_whose_clock_has_leapt_past_every_expiry_keeps_its_nodes_and_jobs(one):
    c = one
    job = c.running("", f"{c.GATE}; srun true")
    c.kill("controller")
    c.out(f"{clock('+2y')} drover local up --dir {c.home}")
    c.open_gate()
    c.wait_state(job, "COMPLETED")
    assert "after it had expired" in events(c, "--kind renewal node1")[0]
