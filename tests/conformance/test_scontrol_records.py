"""scontrol show: the lines and keys of each record."""

import os
import re

# Keys that only some releases print.
VARYING = {
    *("TRES", "ReqTRES", "AllocTRES", "Power", "SchedNodeList", "TresPerTask", "ResumeAfterTime", "CapWatts"),
    *("ExtSensorsJoules", "ExtSensorsWatts", "ExtSensorsTemp", "ExclusiveTopo", "MaxCPUsPerSocket", "NodeSets"),
    "Watts",
}


def layout(c, what):
    """The keys of each line, as one string a line."""
    lines = ([key for key in c.parse_record(line) if key not in VARYING] for line in c.lines(f"scontrol show {what}"))
    return [" ".join(keys) for keys in lines if keys]


def test_lines_of_a_job(c):
    assert layout(c, f"job {c.running('--comment=why --mail-type=END --gres=gpu:1')}") == [
        "JobId JobName",
        "UserId GroupId MCS_label",
        "Priority Nice Account QOS",
        "JobState Reason Dependency",
        "Requeue Restarts BatchFlag Reboot ExitCode",
        "RunTime TimeLimit TimeMin",
        "SubmitTime EligibleTime",
        "AccrueTime",
        "StartTime EndTime Deadline",
        "SuspendTime SecsPreSuspend LastSchedEval Scheduler",
        "Partition AllocNode:Sid",
        "ReqNodeList ExcNodeList",
        "NodeList",
        "BatchHost",
        "NumNodes NumCPUs NumTasks CPUs/Task ReqB:S:C:T",
        "Socks/Node NtasksPerN:B:S:C CoreSpec",
        "MinCPUsNode MinMemoryCPU MinTmpDiskNode",
        "Features DelayBoot",
        "OverSubscribe Contiguous Licenses Network",
        "Command",
        "WorkDir",
        "Comment",
        "StdErr",
        "StdIn",
        "StdOut",
        "TresPerNode",
        "MailUser MailType",
    ]


def test_what_a_pending_job_asks_for(c):
    job = c.held(
        "-N2-3 -n4 -c2 --ntasks-per-node=2 --mem-per-cpu=100 -t10 --time-min=5 --nice=5 --exclusive -x node4 "
        "--deadline=2037-01-02T03:04:05 --mail-type=END,FAIL --mail-user=pat --gres=gpu:1"
    )
    record = c.job(job)
    c.has(record, NumCPUs="8", NumTasks="4", MinMemoryCPU="100M", MinCPUsNode="4", NodeList="", ExcNodeList="node4")
    c.has(record, TimeMin="00:05:00", Nice="5", OverSubscribe="NO", Deadline="2037-01-02T03:04:05", BatchHost=None)
    c.has(record, MailUser="pat", MailType="END,FAIL", EligibleTime="Unknown", SuspendTime="None")
    c.has(record, **{"CPUs/Task": "2", "NtasksPerN:B:S:C": "2:0:*:*"})
    assert re.fullmatch(r"gres[:/]gpu:1", record["TresPerNode"])
    c.has(c.parse_tres(record.get("ReqTRES") or record["TRES"]), cpu="8", mem="800M", node="2", **{"gres/gpu": "2"})
    c.has(c.job(c.held("-N2-3 --mem=2G")), NumNodes="2-3", MinMemoryNode="2G")


def test_a_deferred_job_shows_when_it_may_start(c):
    record = c.job(c.submit("--begin=2037-01-02T03:00:00 -t 30"))
    c.has(record, EligibleTime="2037-01-02T03:00:00", StartTime="2037-01-02T03:00:00", EndTime="2037-01-02T03:30:00")


def test_dependencies_show_their_state(c):
    first = c.held()
    c.has(c.job(c.submit(f"-d afterok:{first}")), Dependency=f"afterok:{first}(unfulfilled)")


def test_details_say_what_the_job_has_on_each_node(c):
    job = c.running("-w node[1-3] -n6 --ntasks-per-node=2 --mem=1G --gres=gpu:2")
    lines = [line.strip() for line in c.lines(f"scontrol -d show job {job}")]
    assert "DerivedExitCode=0:0" in lines and "JOB_GRES=gpu:6" in lines
    shares = re.findall(r"^Nodes=(\S+) CPU_IDs=\d[-,]\d Mem=1024 GRES=gpu:2\(IDX:0-1\)$", "\n".join(lines), re.M)
    assert c.lines("scontrol show hostnames", ",".join(shares)) == c.NODES[:3]
    assert "CPU_IDs" not in c.out(f"scontrol show job {job}")
    assert re.search(r"^   GresUsed=gpu:2", c.out("scontrol show node node1 --details"), re.M)


def test_an_array_is_shown_whole_or_by_element(c):
    job = c.submit("-a 1-5%1", c.SLEEP)
    c.wait_state(f"{job}_1", "RUNNING")
    records = {record["ArrayTaskId"]: record for record in c.show(f"job {job}")}
    assert sorted(records) == ["1", "2-5%1"]
    c.has(records["2-5%1"], JobId=job, ArrayJobId=job, ArrayTaskThrottle="1", JobState="PENDING")
    c.has(c.job(f"{job}_1"), JobId=records["1"]["JobId"], JobState="RUNNING", StdOut=f"{c.dir}/slurm-{job}_1.out")
    c.has(c.job(records["1"]["JobId"]), ArrayJobId=job, ArrayTaskId="1")
    c.has(c.job(f"{job}_3"), JobId=job, ArrayTaskId="3", JobState="PENDING")
    result = c.run(f"scontrol show job {job}_9")
    assert (result.rc, result.out) == (1, f"Job {job}_9 not found\n")


def test_times_follow_the_time_format(c):
    job = c.submit("--begin=2037-01-02T03:00:00")
    assert "StartTime=2037/01 " in c.out(f"scontrol show job {job}", env={"SLURM_TIME_FORMAT": "%Y/%m"})


def test_steps(c):
    job = c.running("-w node[2-3] -n2 -t 30", f"srun -J inner -t 5 {c.SLEEP}")
    c.until(lambda: c.run(f"scontrol show step {job}.0").rc == 0)
    assert sorted(record["StepId"] for record in c.show(f"step {job}")) == [f"{job}.0", f"{job}.batch"]
    (record,) = c.show(f"step {job}.0")
    c.has(record, UserId=str(os.getuid()), TimeLimit="00:05:00", State="RUNNING", Partition="main")
    c.has(record, NodeList="node[2-3]", Nodes="2", CPUs="2", Tasks="2", Name="inner")
    assert layout(c, f"step {job}.0")[:6] == [
        "StepId UserId StartTime TimeLimit",
        "State Partition NodeList",
        "Nodes CPUs Tasks Name Network",
        "ResvPorts",
        "CPUFreqReq Dist",
        "SrunHost:Pid",
    ]
    result = c.run(f"scontrol show step {job}.7")
    assert (result.rc, result.out) == (1, f"Job step {job}.7 not found\n")


def test_lines_of_a_node(c):
    assert layout(c, "node node1") == [
        "NodeName Arch CoresPerSocket",
        "CPUAlloc CPUEfctv CPUTot CPULoad",
        "AvailableFeatures",
        "ActiveFeatures",
        "Gres",
        "NodeAddr NodeHostName Port Version",
        "OS",
        "RealMemory AllocMem FreeMem Sockets Boards",
        "State ThreadsPerCore TmpDisk Weight Owner MCS_label",
        "Partitions",
        "BootTime SlurmdStartTime",
        "LastBusyTime",
        "CfgTRES",
        "CurrentWatts AveWatts",
    ]
    c.has(c.node("node1"), CfgTRES="cpu=4,mem=8G,billing=4,gres/gpu=2", AllocTRES="", Weight="1")


def test_lines_of_a_partition(c):
    assert layout(c, "partition main") == [
        "PartitionName",
        "AllowGroups AllowAccounts AllowQos",
        "AllocNodes Default QoS",
        "DefaultTime DisableRootJobs ExclusiveUser GraceTime Hidden",
        "MaxNodes MaxTime MinNodes LLN MaxCPUsPerNode",
        "Nodes",
        "PriorityJobFactor PriorityTier RootOnly ReqResv OverSubscribe",
        "OverTimeLimit PreemptMode",
        "State TotalCPUs TotalNodes SelectTypeParameters",
        "JobDefaults",
        "DefMemPerNode MaxMemPerNode",
    ]
    (record,) = c.show("partition main")
    assert record["TRES"] == "cpu=16,mem=32G,node=4,billing=16,gres/gpu=8"


def test_every_word_of_a_partition_has_a_value(c):
    c.add_partition("empty", "MaxTime=5")
    for line in c.lines("scontrol show part -o"):
        assert all(re.fullmatch(r"\w+=.+", word) for word in line.split())


def test_lines_of_a_reservation(c):
    c.reserve("later", "StartTime=2037-01-02 Duration=1-0 Nodes=node[1-2]")
    assert layout(c, "reservation later") == [
        "ReservationName StartTime EndTime Duration",
        "Nodes NodeCnt CoreCnt Features PartitionName Flags",
        "Users Groups Accounts Licenses State BurstBuffer",
        "MaxStartDelay",
    ]
    (record,) = c.show("reservation")
    c.has(record, Duration="1-00:00:00", CoreCnt="8", TRES="cpu=8", Flags="SPEC_NODES", PartitionName="(null)")
