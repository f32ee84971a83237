"""scontrol: showing and changing jobs, nodes, partitions and reservations."""

import os
import re
import time

import pytest


def test_show_pending_job(c):
    job = c.sbatch("-H -J shown -t 10 -o out.txt -e err.txt", c.write("job.sh", "#!/bin/sh\ntrue\n"))
    first, second, *_ = c.lines(f"scontrol show job {job}")
    assert first == f"JobId={job} JobName=shown"
    assert second.startswith(f"   UserId={c.user}({os.getuid()}) GroupId=")
    c.has(
        c.job(job),
        JobState="PENDING",
        Reason="JobHeldUser",
        Priority="0",
        Dependency="(null)",
        Partition="main",
        RunTime="00:00:00",
        TimeLimit="00:10:00",
        StartTime="Unknown",
        EndTime="Unknown",
        BatchFlag="1",
        Restarts="0",
        Command=f"{c.dir}/job.sh",
        WorkDir=str(c.dir),
        StdIn="/dev/null",
        StdOut=f"{c.dir}/out.txt",
        StdErr=f"{c.dir}/err.txt",
    )


def test_show_running_job(c):
    job = c.running("-w node[2-3] -n4 --ntasks-per-node=2 --mem=1G")
    record = c.job(job)
    c.has(
        record,
        JobState="RUNNING",
        Reason="None",
        NodeList="node[2-3]",
        ReqNodeList="node[2-3]",
        BatchHost="node2",
        NumNodes="2",
        NumCPUs="4",
        NumTasks="4",
        TimeLimit="UNLIMITED",
        StdOut=f"{c.dir}/slurm-{job}.out",
    )
    # Newer releases split TRES into ReqTRES and AllocTRES.
    c.has(c.parse_tres(record.get("AllocTRES") or record["TRES"]), cpu="4", mem="2G", node="2")


def test_show_failed_job(c):
    record = c.job(c.finished("", "exit 42", state="FAILED"))
    c.has(record, JobState="FAILED", Reason="NonZeroExitCode", ExitCode="42:0")
    assert re.fullmatch(c.TIMESTAMP, record["EndTime"])


def test_oneliner(c):
    job = c.held("-J flat")
    (line,) = c.lines(f"scontrol -o show job {job}")
    c.has(c.parse_record(line), JobId=job, JobName="flat", JobState="PENDING")
    assert [line.split()[0] for line in c.lines("scontrol show nodes --oneliner")] == [f"NodeName={n}" for n in c.NODES]


def test_unknown_things_exit_1(c):
    c.refused(f"scontrol show job {c.UNKNOWN_JOB}", "Invalid job id specified")
    c.refused(f"scontrol update JobId={c.UNKNOWN_JOB} TimeLimit=5", "Invalid job id specified")
    c.refused("scontrol frobnicate", "invalid keyword")
    for what, words in (("node node9", "Node node9 not found"), ("partition nowhere", "Partition nowhere not found")):
        result = c.run(f"scontrol show {what}")
        assert result.rc == 1 and words in result.out + result.err


def test_show_node(c):
    c.has(
        c.node("node2"),
        NodeName="node2",
        State="IDLE",
        CPUTot="4",
        CPUAlloc="0",
        RealMemory="8192",
        AllocMem="0",
        Gres="gpu:2",
        Partitions="main",
    )
    c.running("-w node2 -c3 --mem=2G --gres=gpu:1")
    node = c.node("node2")
    c.has(node, State="MIXED", CPUAlloc="3", AllocMem="2048")
    c.has(c.parse_tres(node["CfgTRES"]), cpu="4", mem="8G", **{"gres/gpu": "2"})
    c.has(c.parse_tres(node["AllocTRES"]), cpu="3", mem="2G", **{"gres/gpu": "1"})


def test_show_partition(c):
    (record,) = c.show("partition main")
    c.has(
        record,
        PartitionName="main",
        Default="YES",
        State="UP",
        Nodes="node[1-4]",
        MaxTime="UNLIMITED",
        DefaultTime="NONE",
        TotalCPUs="16",
        TotalNodes="4",
    )


def test_show_hostnames(c):
    assert (
        c.lines("scontrol show hostnames gpu[08-11],login,r[1-2]n[1,3]")
        == "gpu08 gpu09 gpu10 gpu11 login r1n1 r1n3 r2n1 r2n3".split()
    )
    assert c.lines(
        "scontrol show hostname", env={"SLURM_JOB_NODELIST": "node[2-3]", "SLURM_NODELIST": "node[2-3]"}
    ) == ["node2", "node3"]


def test_show_hostlist(c):
    assert c.out("scontrol show hostlist n1,n2,n3,n7,login") == "n[1-3,7],login\n"
    assert c.out("scontrol show hostlist n3,n1,n2") == "n[3,1-2]\n"
    assert c.out("scontrol show hostlistsorted n3,n1,n2") == "n[1-3]\n"


def test_show_config_and_ping(c):
    config = dict(re.findall(r"^(\w+) += (.*)$", c.out("scontrol show config"), re.M))
    c.has(config, ClusterName="local", DefMemPerCPU="1024")
    assert int(config["MaxArraySize"]) > 1000
    assert re.match(r"Slurmctld\(primary\) at \S+ is UP\n", c.out("scontrol ping"))


def test_write_batch_script(c):
    text = "#!/bin/sh\n#SBATCH --hold\necho kept\n"
    assert c.out(f"scontrol write batch_script {c.sbatch(stdin=text)} -") == text


def test_update_pending_job(c):
    job = c.held("-t 5")
    assert c.out(f"scontrol update JobId={job} JobName=renamed TimeLimit=2:00:00", "Comment=second thoughts") == ""
    assert c.queue(job, "%j|%l|%k") == "renamed|2:00:00|second thoughts"


def test_extend_running_job(c):
    job = c.running("-t 10")
    before = c.job(job)["EndTime"]
    c.out(f"scontrol update jobid={job} timelimit=+20")
    record = c.job(job)
    assert record["TimeLimit"] == "00:30:00" and record["EndTime"] > before


def test_hold_and_release(c):
    job = c.submit("--begin=now+1hour")
    c.out(f"scontrol hold {job}")
    c.has(c.job(job), Priority="0", Reason="JobHeldAdmin")
    c.out(f"scontrol update JobId={job} StartTime=now")
    assert c.state(job) == "PENDING"
    c.out(f"scontrol release {job}")
    c.wait_state(job, "COMPLETED")


def test_requeuehold_returns_a_running_job_to_the_queue(c):
    job = c.running()
    c.out(f"scontrol requeuehold {job}")
    c.until(lambda: c.state(job), lambda state: state in ("PENDING", "REQUEUE_HOLD"))
    c.has(c.job(job), Restarts="1", Priority="0")
    c.shows("sinfo -h -o %t", ["idle"])


@pytest.mark.slow
def test_requeued_job_runs_again_under_the_same_id(c):
    wrap = f'echo $SLURM_JOB_ID ${{SLURM_RESTART_COUNT:-first}} >> runs; [ -n "$SLURM_RESTART_COUNT" ] || {c.SLEEP}'
    job = c.running("", wrap)
    c.until(lambda: c.read("runs"))
    c.out(f"scontrol requeue {job}")
    c.wait_state(job, "COMPLETED", timeout=240)
    assert c.read("runs") == f"{job} first\n{job} 1\n"


def test_no_requeue(c):
    job = c.running("--no-requeue")
    c.refused(f"scontrol requeue {job}", "disabled")
    c.has(c.job(job), JobState="RUNNING", Requeue="0")


def test_suspend_and_resume(c):
    def ticking():
        before = c.read("ticks")
        time.sleep(1)
        return c.read("ticks") != before

    job = c.running("", "until [ -e gate ]; do echo tick >> ticks; sleep 0.05; done")
    c.wait_file("ticks")
    c.out(f"scontrol suspend {job}")
    assert c.queue(job, "%t %T") == "S SUSPENDED"
    c.becomes(ticking, False)
    c.out(f"scontrol resume {job}")
    c.becomes(ticking, True)
    assert c.state(job) == "RUNNING"
    c.open_gate()
    c.wait_state(job, "COMPLETED")


def test_drained_node_takes_no_work_until_resumed(c):
    c.set_node("node1", "DRAIN", "new fans")
    node = c.node("node1")
    assert node["State"] == "IDLE+DRAIN"
    assert re.fullmatch(rf"new fans \[{c.user}@{c.TIMESTAMP}\]", node["Reason"])
    assert c.lines("srun -N3 printenv SLURM_JOB_NODELIST") == ["node[2-4]"] * 3
    c.out("scontrol update NodeName=node1 State=RESUME")
    c.becomes(lambda: c.node("node1")["State"], "IDLE")
    assert "Reason" not in c.node("node1")
    assert c.out("srun -w node1 printenv SLURMD_NODENAME") == "node1\n"


def test_draining_lets_the_running_job_finish(c):
    job = c.running("-w node2", c.GATE)
    c.set_node("node2", "DRAIN")
    assert c.lines("sinfo -h -n node2 -o %t/%T") == ["drng/draining"]
    c.open_gate()
    c.wait_state(job, "COMPLETED")
    c.shows("sinfo -h -n node2 -o %t/%T", ["drain/drained"])


def test_drain_needs_a_reason(c):
    c.afterwards("scontrol update NodeName=node1 State=RESUME")
    result = c.run("scontrol update NodeName=node1 State=DRAIN")
    assert result.rc == 1 and "specify a reason" in result.out + result.err
    assert c.node("node1")["State"] == "IDLE"


def test_downing_a_node_fails_its_job(c):
    job = c.running("-w node4 --no-requeue")
    c.set_node("node4", "DOWN")
    c.wait_state(job, "NODE_FAIL")


def test_stopped_partition_queues_jobs(c):
    c.afterwards("scontrol update PartitionName=main State=UP")
    c.out("scontrol update PartitionName=main State=DOWN")
    assert c.lines("sinfo -h -o %a") == ["down"]
    job = c.submit()
    c.wait_pending(job, "PartitionDown")
    c.out("scontrol update PartitionName=main State=UP")
    c.wait_state(job, "COMPLETED")


def test_new_partition_enforces_its_time_limit(c):
    c.add_partition("brief", "Nodes=node4 MaxTime=20")
    too_long = c.submit("-p brief -t 21")
    c.wait_pending(too_long, "PartitionTimeLimit")
    assert c.queue(c.running("-p brief"), "%P %N %l") == "brief node4 20:00"


def test_create_show_and_delete_a_reservation(c):
    assert (
        c.reserve("later", "StartTime=2037-01-02T03:00:00 Duration=90 Nodes=node[1-2]")
        == "Reservation created: later\n"
    )
    (record,) = c.show("reservation later")
    c.has(
        record,
        ReservationName="later",
        StartTime="2037-01-02T03:00:00",
        EndTime="2037-01-02T04:30:00",
        Duration="01:30:00",
        Nodes="node[1-2]",
        NodeCnt="2",
        Users=c.user,
        State="INACTIVE",
    )
    c.out("scontrol delete ReservationName=later")
    assert c.out("scontrol show reservation") == "No reservations in the system\n"


def test_reserved_nodes_go_only_to_jobs_that_name_the_reservation(c):
    c.reserve("mine", "StartTime=now Duration=30 Nodes=node[1-3]")
    assert c.out("srun -t 5 printenv SLURMD_NODENAME") == "node4\n"
    c.has(c.batch_env("-t 5 -N3 --reservation=mine"), SLURM_JOB_NODELIST="node[1-3]", SLURM_JOB_RESERVATION="mine")


def test_the_configuration_has_the_limits_that_programs_look_for(c):
    names = {line.split()[0] for line in c.lines("scontrol show config") if " = " in line}
    assert names >= {"MaxJobCount", "MaxJobId", "MaxStepCount", "MaxTasksPerNode", "SlurmUser", "TmpFS"}
