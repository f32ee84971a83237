"""What scontrol does only in Drover or in newer Slurm, and how its changes fare across restarts and edits of the file."""

import json
import os
import pty
import subprocess

CONFIG = """
kill_wait = "{kill_wait}"
[licenses]
solver = 3
[partition.main]
max_time = "{max_time}"
default_time = "{default_time}"
[node."node2"]
weight = {weight}
"""


def config(kill_wait="30s", max_time="2:00:00", default_time="10", weight=1):
    return CONFIG.format(**locals())


def partition(c, name="main"):
    (record,) = c.show(f"partition {name}")
    return record


def restart(c):
    c.kill("controller")
    c.up()


def reconfigure(c, text):
    c.write("drover.toml", text)
    return c.run("scontrol reconfigure")


def test_changes_survive_a_restart(local, database):
    c = local.up("--database", database, config=config() + '[partition.old]\nnodes = "node1"\n')
    pending, suspended = c.held("-a 1-3"), c.running("-w node1", c.GATE)
    for words in (
        "create PartitionName=made Nodes=node[3-4] MaxTime=20 State=DOWN",
        "update PartitionName=main MaxTime=90",
        "delete PartitionName=old",
        "update NodeName=node2 Weight=7 Features=big Comment=shelf",
        "update NodeName=node3 State=DRAIN Reason=fans",
        f"create Reservation=kept Users={c.user} StartTime=2037-01-02 Duration=60 Nodes=node4",
        f"create Reservation=gone Users={c.user} StartTime=2038-01-02 Duration=60 Nodes=node4",
        "delete Reservation=gone",
        f"update JobId={pending}_2 Comment=apart TimeLimit=7",
        f"suspend {suspended}",
    ):
        c.out(f"scontrol {words}")

    def everything():
        nodes = c.lines("sinfo -h -N -p main -o", "%N %w %f %E")
        return [c.show(what) for what in ("partition", "reservation", f"job {pending}")], nodes, c.state(suspended)

    before = everything()
    restart(c)
    assert everything() == before
    assert [record["PartitionName"] for record in c.show("partition")] == ["main", "made"]
    c.has(c.node("node2"), Weight="7", Comment="shelf")
    c.out(f"scontrol resume {suspended}")
    c.open_gate()
    c.wait_state(suspended, "COMPLETED")


def test_a_change_wins_until_that_setting_changes_in_the_file(local):
    c = local.up(config=config())
    c.out("scontrol update PartitionName=main MaxTime=90")
    c.out("scontrol update NodeName=node2 Weight=7")

    assert reconfigure(c, config(default_time="15", kill_wait="9s")).rc == 0
    c.has(partition(c), MaxTime="01:30:00", DefaultTime="00:15:00")
    c.has(c.node("node2"), Weight="7")
    assert c.table("scontrol show config killwait")[1] == ["KillWait", "=", "9", "sec"]

    assert reconfigure(c, config(max_time="3:00:00", weight=2)).rc == 0
    c.has(partition(c), MaxTime="03:00:00")
    c.has(c.node("node2"), Weight="2")

    # A change that the file has overruled does not come back with the file's old value.
    assert reconfigure(c, config()).rc == 0
    restart(c)
    c.has(partition(c), MaxTime="02:00:00")
    c.has(c.node("node2"), Weight="1")


def test_a_file_with_an_error_keeps_the_old_settings(local):
    c = local.up(config=config())
    result = reconfigure(c, config(max_time="soon", default_time="15"))
    assert result.rc == 1 and "line 6" in result.err and "'soon'" in result.err
    c.has(partition(c), MaxTime="02:00:00", DefaultTime="00:10:00")
    c.finished()


def test_licenses(local):
    c = local.up(config=config())
    c.has(c.job(c.running("-L solver:2")), Licenses="solver:2")
    assert c.out("scontrol show lic") == "LicenseName=solver\n    Total=3 Used=2 Free=1 Reserved=0 Remote=no\n"
    assert c.lines("scontrol -o show lic solver") == ["LicenseName=solver Total=3 Used=2 Free=1 Reserved=0 Remote=no"]
    assert c.run("scontrol show lic other").rc == 1
    c.has(json.loads(c.out("scontrol --json show lic"))["licenses"][0], LicenseName="solver", Used=2, Free=1)


def test_json(c):
    def shown(what, **how):
        return json.loads(c.out(f"scontrol --json show {what}", **how))

    job = c.running("-J shown -w node1")
    c.reserve("later", "StartTime=2037-01-02 Duration=60 Nodes=node4")
    c.has(shown(f"job {job}")["jobs"][0], job_id=int(job), name="shown", job_state=["RUNNING"])
    assert [step["id"] for step in shown(f"step {job}")["steps"]] == [f"{job}.batch"]
    assert [node["name"] for node in shown("node node[2-3]")["nodes"]] == ["node2", "node3"]
    assert [record["name"] for record in shown("partition")["partitions"]] == ["main"]
    assert [record["name"] for record in shown("reservation")["reservations"]] == ["later"]
    assert shown(f"job {c.UNKNOWN_JOB}")["jobs"] == []
    c.has(json.loads(c.out("scontrol ping", env={"SCONTROL_JSON": "1"}))["pings"][0], pinged="UP", responding=True)


def test_what_newer_slurm_adds(c):
    c.out("scontrol update PartitionName=main Nodes-=node[1-2]")
    c.out("scontrol update PartitionName=main Nodes=+node1,-node4")
    c.has(partition(c), Nodes="node[1,3]")
    job = c.held("-c2")
    c.out(f"scontrol update JobId={job} StdErr=errors StdIn=input Extra=more")
    c.has(c.job(job), StdErr=f"{c.dir}/errors", StdIn=f"{c.dir}/input", Extra="more", TresPerTask="cpu=2")
    c.has(c.job(job), ReqTRES="cpu=2,mem=2G,node=1,billing=2", AllocTRES="(null)")
    assert c.out("scontrol show hostlist -", stdin="n1\r\nn2\r\n") == "n[1-2]\n"


def test_what_drover_cannot_do_is_refused_by_name(c):
    job = c.running("-N2")
    for words, name in {
        "takeover": "takeover",
        "shutdown": "shutdown",
        "show daemons": "show daemons",
        "write config": "write config",
        "--yaml show config": "--yaml",
        "create NodeName=node9": "create NodeName",
        f"update StepId={job}.0 TimeLimit=5": "stepid",
        f"update JobId={job} Contiguous=yes": "Contiguous",
        f"requeuehold State=SpecialExit {job}": "SpecialExit",
        "update NodeName=node3 State=POWER_DOWN": "POWER_DOWN",
        "update NodeName=node3 ActiveFeatures=some": "ActiveFeatures",
        "update NodeName=node3 Reason=idle": "nobody has drained node3",
        "update PartitionName=main State=DOWN AllocNodes=head": "AllocNodes",
        f"create Reservation Users={c.user} StartTime=now Duration=5 Nodes=node4 Flags=FLEX": "FLEX",
    }.items():
        c.refused(f"scontrol {words}", name)
    assert (c.state(job), partition(c)["State"], c.show("reservation")) == ("RUNNING", "UP", [])


def test_an_array_is_changed_although_some_of_it_has_ended(c):
    job = c.held("-a 1-3")
    c.out(f"scancel {job}_1")
    assert c.out(f"scontrol release {job}") == ""
    c.wait_empty()
    c.refused(f"scontrol hold {job}_2", f"{job}_2: Job has already finished")


def test_wait_job_waits_for_the_prolog(local):
    prolog = local.write("prolog", f"#!/bin/sh\ncd {local.dir}\nPATH=/bin:/usr/bin\n{local.GATE}\n", executable=True)
    c = local.up(config=f'controller_prolog = "{local.dir}/{prolog}"\n')
    job = c.submit("", c.SLEEP)
    c.wait_state(job, "CONFIGURING")
    waiter = c.spawn(f"scontrol wait_job {job}")
    assert c.state(job) == "CONFIGURING" and waiter.poll() is None
    c.open_gate()
    assert c.reap(waiter) == 0 and f"Nodes are ready for job {job}" in c.read("spawned.log")


def test_the_job_of_a_process(c):
    job = c.running("-t 10", f"echo $$ > pid; {c.SLEEP}")
    first, second = c.lines(f"scontrol pidinfo {c.pid_in('pid')}")
    assert first == f"Slurm job id {job} ends at {c.queue(job, '%e')}" and 500 < int(second.split()[-1]) <= 600
    assert [str(c.pid_in("pid")), job, "batch", "0", "0"] in c.table("scontrol listpids")
    c.refused(f"scontrol pidinfo {os.getpid()}", "Invalid job id specified")


def test_ping_says_when_the_controller_is_down(c):
    c.kill("controller")
    result = c.reaches_nobody("scontrol ping")
    assert result.out.endswith(" is DOWN\n")
    assert c.out("scontrol show hostnames a[1-2]") == "a1\na2\n"


def test_only_a_terminal_gets_a_prompt(c):
    assert c.out("scontrol", stdin="\nshow hostnames 'a[1-2]'\r\n") == "a1\na2\n"
    c.refused("scontrol", "a quote is not closed", stdin="show hostnames 'a\n")
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"show hostnames a1\nexit\n")
    shown = subprocess.check_output("scontrol", stdin=terminal, env=c.env, timeout=c.DEADLINE)
    os.close(keyboard)
    os.close(terminal)
    assert shown == b"scontrol: a1\nscontrol: "
