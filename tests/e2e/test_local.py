"""`drover local`, and a cluster put together by hand from `controller`, `token` and `agent`."""

import json
import os
import signal
import socket
import subprocess
from pathlib import Path

import pytest

HELLO = str(Path(__file__).parents[2] / "examples/hello.sbatch")


def test_the_readmes_example_prints_a_line_from_each_rank_on_four_nodes(local):
    lines = local.lines("drover local run", HELLO)
    assert sorted(lines) == [f"Hello from rank {rank} of 8 on node{rank // 2 + 1}" for rank in range(8)]
    assert local.files() == []


def test_run_passes_on_options_streams_and_status_and_leaves_nothing(local):
    scratch = local.dir / "scratch"
    scratch.mkdir()
    script = local.write(
        "job.sh", "#!/bin/sh\necho $SLURM_NNODES; echo oops >&2; setsid sleep 600 & echo $! > pid; exit 7\n"
    )
    result = local.run(f"drover local run {script} -N3 -e errors", env={"TMPDIR": str(scratch)})
    assert (result.rc, result.out, result.err) == (7, "3\n", "oops\n")
    assert not local.alive(local.pid_in("pid")) and list(scratch.iterdir()) == []


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGHUP, signal.SIGTERM])
def test_an_interrupted_run_stops_its_job(local, how):
    child = local.spawn(
        "env --default-signal drover local run", local.write("job.sh", "#!/bin/sh\necho $$ > pid; exec sleep 600\n")
    )
    pid = local.pid_in("pid")
    child.send_signal(how)
    assert local.reap(child) == 128 + how and not local.alive(pid)


def test_up_again_starts_only_what_is_missing_and_remembers_its_options(local):
    local.up("--nodes", "2", "--cpus", "3", "--mem", "1G", "--gpus", "0")
    kept = [local.pid("controller"), local.pid("node1")]
    local.kill("node2")
    local.out("drover local up --dir", str(local.home))
    assert [local.pid("controller"), local.pid("node1")] == kept
    assert local.lines("sinfo -h -o %N|%t|%c|%m|%G") == ["node[1-2]|idle|3|1024|(null)"]
    local.refused(f"drover local up --dir {local.home} --nodes 3", "only after `drover local down`")


def test_the_env_file_works_from_an_awkward_long_path(local):
    local.home = local.home / ("it's a $very long name " * 5)
    local.up("--nodes", "1")
    shell = local.run(
        "env -i PATH=/usr/bin:/bin sh -c", '. "$0/env"; sbatch -W -o out --wrap "srun echo hi"', str(local.home)
    )
    assert (shell.rc, local.read("out")) == (0, "hi\n")


def test_down_stops_everything_and_keeps_the_queue(c):
    held, running = c.held(), c.submit("", 'echo $$ >> pids; [ -n "$SLURM_RESTART_COUNT" ] || exec sleep 600')
    processes = [c.pid_in("pids"), *c.shepherds("node1"), *map(c.pid, ["controller", *c.NODES])]
    c.down()
    c.until(lambda: not any(map(c.alive, processes)))
    c.refused("squeue", "Unable to contact slurm controller")
    c.up()
    c.wait_state(running, "COMPLETED")
    assert (c.state(held), c.acct(running, "Restarts")) == ("PENDING", ["1"])


def test_a_broken_configuration_names_its_line_and_starts_nothing(local):
    local.write("drover.toml", "[health]\nquiet_periode = '5m'\n")
    local.refused(
        f"drover local up --dir {local.home} --config drover.toml", "drover.toml: line 2: unknown key 'quiet_periode'"
    )
    local.refused(
        f"drover controller --state-dir {local.home} --config drover.toml", "the nearest known key is 'quiet_period'"
    )
    assert not local.home.exists()


def test_a_database_that_cannot_be_opened_is_named_without_its_password(local):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"postgres://u:secret@127.0.0.1:{closed.getsockname()[1]}/db"
        result = local.refused(f"drover local up --dir {local.home} --database {url}", "cannot open the database")
    assert "refused" in result.err and "secret" not in result.err


def test_the_configuration_adds_partitions_and_features(local):
    local.up(config="[partition.brief]\nnodes = 'node[3-4]'\nmax_time = 20\n[features]\nbig = 'node4'\n")
    assert local.lines("sinfo -h -o %P|%l|%N") == ["main*|infinite|node[1-4]", "brief|20:00|node[3-4]"]
    assert local.out("srun -p brief -C big printenv SLURMD_NODENAME") == "node4\n"
    result = local.run("sbatch --parsable -p brief -t 21 --wrap true")
    assert "above the 00:20:00 of partition brief" in result.err
    local.wait_pending(result.out.strip(), "PartitionTimeLimit")


def test_a_node_joins_with_a_token_and_needs_none_afterwards(local):
    local.env["DROVER_SOCKET"] = str(local.dir / "head/gateway.sock")
    local.spawn("drover controller --state-dir head --listen 127.0.0.1:0")
    local.wait_file("head/gateway.sock")
    address = local.out("drover scontrol ping").split()[2]
    token = local.out("drover token").strip()
    agent = f"drover agent --listen 127.0.0.1:0 --sysfs {local.sysfs}"

    local.refused(f"{agent} --state-dir pc --controller {address}", "give --token")
    local.refused(f"{agent} --state-dir pc --controller {address} --token {token[:-4]}", "not a whole join token")
    local.refused(
        f"{agent} --state-dir pc --controller {address} --token {token[:6]}{'B' if token[6] == 'A' else 'A'}{token[7:]}",
        "another cluster",
    )
    first = local.spawn(f"{agent} --state-dir pc --controller {address} --token {token} --name pc1")
    local.shows("drover sinfo -h -o %N|%t", ["pc1|idle"])
    local.refused(f"{agent} --state-dir pc", "already running")
    local.refused(
        "drover controller --state-dir second --listen 127.0.0.1:0 --database sqlite://head/state.db", "already running"
    )
    local.refused(
        f"{agent} --state-dir other --controller {address} --token {token} --name pc1",
        "another machine has joined as pc1",
    )

    memory = int(Path("/proc/meminfo").read_text().split()[1]) // 1024
    local.has(
        local.parse_record(local.out("drover scontrol show node pc1")),
        CPUTot=subprocess.check_output("nproc", text=True).strip(),
        RealMemory=str(memory),
    )
    first.kill()
    first.wait()
    local.spawn(f"{agent} --state-dir pc")
    local.env["PATH"] = "/nowhere"
    script = "srun /usr/bin/printenv SLURMD_NODENAME"
    assert local.run(local.drover, "sbatch", "-W", "-o", "out", "--wrap", script).rc == 0
    assert local.read("out") == "pc1\n"
    assert json.loads(local.out(local.drover, "health", "pc1", "--json"))["holds"] == []
    assert {
        os.stat(local.dir / name).st_mode & 0o77 for name in ("head/authority.key", "head/state.db", "pc/node.key")
    } == {0}
