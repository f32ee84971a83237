"""scontrol: changing jobs and arrays."""

import time
import uuid

import pytest

LATER = "--begin=now+1hour"


def reasons(c, job):
    """The reason of each waiting element of an array, by its number."""
    return dict(c.table(f"squeue -h -r -t PD -j {job} -o", "%K %r"))


@pytest.mark.parametrize(
    ("settings", "shown"),
    [
        ("TimeLimit=1-2:30", {"TimeLimit": "1-02:30:00"}),
        ("TimeLimit=UNLIMITED", {"TimeLimit": "UNLIMITED"}),
        ("TimeLimit+=5", {"TimeLimit": "00:15:00"}),
        ("TimeLimit-=4", {"TimeLimit": "00:06:00"}),
        ("TimeLimit=-0:30", {"TimeLimit": "00:09:00"}),
        ("TimeMin=5", {"TimeMin": "00:05:00"}),
        ("NumNodes=2-3", {"NumNodes": "2-3"}),
        ("NumTasks=3", {"NumTasks": "3"}),
        ("CPUsPerTask=2", {"CPUs/Task": "2"}),
        ("TasksPerNode=2", {"NtasksPerN:B:S:C": "2:0:*:*"}),
        ("MinCPUsNode=3", {"MinCPUsNode": "3"}),
        ("MinMemoryNode=2048", {"MinMemoryNode": "2G", "MinMemoryCPU": None}),
        ("MinMemoryCPU=200", {"MinMemoryCPU": "200M"}),
        ("ReqNodeList=node2 ExcNodeList=node[3-4]", {"ReqNodeList": "node2", "ExcNodeList": "node[3-4]"}),
        ("Nice", {"Nice": "100"}),
        ("Nice=-5", {"Nice": "-5"}),
        ("Requeue=0", {"Requeue": "0"}),
        ("OverSubscribe=no", {"OverSubscribe": "NO"}),
        ("StartTime=2037-01-02T03:00", {"StartTime": "2037-01-02T03:00:00"}),
        ("EligibleTime=2037-01-02T03:00", {"EligibleTime": "2037-01-02T03:00:00"}),
        ("Deadline=2037-01-02", {"Deadline": "2037-01-02T00:00:00"}),
        ("MailType=BEGIN MailUser=pat", {"MailType": "BEGIN", "MailUser": "pat"}),
        ("AdminComment=seen comm=short", {"AdminComment": "seen", "Comment": "short"}),
        ("Priority=77", {"Priority": "77"}),
        ("Priority=0", {"Priority": "0", "Reason": "JobHeldAdmin"}),
    ],
)
def test_update_shows_in_the_pending_job(c, settings, shown):
    job = c.submit(f"{LATER} -t 10")
    assert c.out(f"scontrol update JobId={job} {settings}") == ""
    c.has(c.job(job), **shown)


def test_bad_updates_are_refused_with_their_cause(c):
    job = c.held("-t 10")
    for settings, message in {
        "": "No changes specified",
        "Frob=1": "Update of this parameter is not supported: Frob",
        "Frob": "Invalid input: Frob",
        "TimeLimit=soon": "Invalid TimeLimit value",
        "TimeLimit=-20": "TimeLimit decrement larger than current time limit",
        "TimeMin=40": "Invalid time-min specification",
        "Partition=nowhere": f"Invalid partition name specified for job {job}",
        "Features=nothing": "Invalid feature specification",
        "ReqNodeList=node9": "Invalid node name specified",
        f"Dependency=afterok:{job}": "dependency",
        "Gres=frob:1": "Invalid generic resource (gres) specification",
        "Licenses=frob": "Invalid license specification",
        "ReservationName=nothing": "Requested reservation is invalid",
        "Deadline=2020-01-01": "Invalid time specified",
    }.items():
        c.refused(f"scontrol update JobId={job} {settings}", message)
    c.has(c.job(job), TimeLimit="00:10:00", Partition="main", Features="(null)", Dependency="(null)")


def test_the_job_runs_as_it_was_updated(c):
    (c.dir / "there").mkdir()
    job = c.held("-w node1 --mem=100", "env")
    c.out(f"scontrol update JobId={job} ReqNodeList=node3 MinMemoryNode=300 Gres=gpu:1 Name=new")
    c.out(f"scontrol update JobId={job} WorkDir={c.dir}/there StdOut={c.dir}/moved-%j")
    c.out(f"scontrol release {job}")
    c.wait_state(job, "COMPLETED")
    variables = c.parse_env(c.read(f"moved-{job}"))
    c.has(variables, SLURMD_NODENAME="node3", SLURM_MEM_PER_NODE="300", SLURM_GPUS_ON_NODE="1", PWD=f"{c.dir}/there")


def test_a_dependency_can_be_set_and_cleared(c):
    first, job = c.held(), c.held()
    c.out(f"scontrol update JobId={job} Dependency=afterok:{first}")
    c.out(f"scontrol release {job}")
    c.wait_pending(job, "Dependency")
    c.out(f"scontrol update JobId={job} Dependency=")
    c.wait_state(job, "COMPLETED")


def test_a_job_moves_to_another_partition(c):
    c.add_partition("stopped", "Nodes=node1 State=DOWN")
    job = c.submit("-p stopped")
    c.wait_pending(job, "PartitionDown")
    c.out(f"scontrol update JobId={job} Partition=main")
    c.wait_state(job, "COMPLETED")


def test_a_running_job_keeps_its_resources(c):
    job = c.running("-t 10")
    for settings in ("NumTasks=2", "MinMemoryNode=10", "ExcNodeList=node4", "StdOut=/dev/null", "WorkDir=/"):
        c.refused(f"scontrol update JobId={job} {settings}", f"Job is no longer pending execution for job {job}")
    c.out(f"scontrol update JobId={job} Name=renamed Comment=note Requeue=0 TimeLimit=5")
    c.has(c.job(job), JobName="renamed", Comment="note", Requeue="0", TimeLimit="00:05:00", JobState="RUNNING")


def test_an_ended_job_cannot_be_changed(c):
    job = c.finished()
    for words in (f"update JobId={job} Name=late", f"hold {job}", f"release {job}"):
        c.refused(f"scontrol {words}", f"Job has already finished for job {job}")
    c.refused(f"scontrol suspend {job}", "already completing or completed")


def test_ways_to_name_the_jobs_of_an_update(c):
    name = uuid.uuid4()
    one, two, other = c.held(f"-J {name}"), c.held(f"-J {name}"), c.held()

    def comments():
        return [c.queue(job, "%k") for job in (one, two, other)]

    c.out(f"scontrol update JobId={one},{two},{other} Comment=list")
    c.out(f"scontrol update job {one} Comment=apart")
    c.out(f"scontrol update Comment=last JobId={other}")
    assert comments() == ["apart", "list", "last"]
    c.out(f"scontrol update JobName={name} UserId={c.user} Comment=named")
    assert comments() == ["named", "named", "last"]
    c.refused("scontrol update JobName=nobody Comment=x", "No jobs with name 'nobody'")


@pytest.mark.parametrize(
    "spelling", ["{0},{1}", "{0} {1}", "'{0} {1}'", "JobId={0},{1}", "jobname={name}", "name={name}"]
)
def test_ways_to_list_jobs(c, spelling):
    name = uuid.uuid4()
    jobs = [c.submit(f"{LATER} -J {name}"), c.submit(f"{LATER} -J {name}"), c.submit(LATER)]
    c.out(f"scontrol uhold {spelling.format(*jobs, name=name)}")
    assert [c.queue(job, "%r") == "JobHeldUser" for job in jobs] == [True, True, False]


def test_an_unknown_job_does_not_stop_the_others(c):
    job = c.submit(LATER)
    result = c.refused(f"scontrol hold {c.UNKNOWN_JOB},{job}", "Invalid job id specified")
    assert result.err.splitlines()[0] == f"Invalid job id specified for job {c.UNKNOWN_JOB}"
    c.wait_pending(job, "JobHeldAdmin")
    c.refused("scontrol release abc", "Invalid job id specified for job abc")


def test_elements_are_held_and_released_apart(c):
    job = c.submit(f"{LATER} -a 1-5")
    c.out(f"scontrol hold {job}_2 {job}_[4-5]")
    assert sorted(index for index, reason in reasons(c, job).items() if reason == "JobHeldAdmin") == ["2", "4", "5"]
    c.out(f"scontrol update JobId={job} StartTime=now")
    c.becomes(lambda: sorted(reasons(c, job)), ["2", "4", "5"])
    c.refused(f"scontrol release {job}_9", "Invalid job id specified")
    c.out(f"scontrol release {job}_[2,4-5]")
    c.wait_empty()


def test_an_update_reaches_the_elements_that_it_names(c):
    job = c.held("-a 1-3 -t 10")
    c.out(f"scontrol update JobId={job} TimeLimit=20")
    c.out(f"scontrol update JobId={job}_2 TimeLimit=30")
    assert sorted(c.lines(f"squeue -h -r -j {job} -o %K/%l")) == ["1/20:00", "2/30:00", "3/20:00"]


def test_the_throttle_can_be_raised(c):
    job = c.submit("-a 1-4%1", c.SLEEP)
    c.wait_state(f"{job}_1", "RUNNING")
    c.out(f"scontrol update JobId={job} ArrayTaskThrottle=3")
    c.becomes(lambda: reasons(c, job), {"4": "JobArrayTaskLimit"})


def test_each_element_that_refuses_is_named(c):
    job = c.submit("-a 1-3%1", c.SLEEP)
    c.wait_state(f"{job}_1", "RUNNING")
    c.refused(f"scontrol update JobId={job} MinMemoryNode=100", f"{job}_1: Job is no longer pending execution")
    c.has(c.job(f"{job}_3"), MinMemoryNode="100M")


def test_holding_a_running_job_does_not_stop_it(c):
    job = c.running("", c.GATE)
    c.out(f"scontrol hold {job}")
    c.has(c.job(job), JobState="RUNNING", Priority="0")
    c.open_gate()
    c.wait_state(job, "COMPLETED")


def test_an_ended_job_can_be_requeued(c):
    job = c.finished("", "exit 3", state="FAILED")
    c.out(f"scontrol requeue Incomplete {job}")
    assert c.state(job) == "FAILED"
    c.out(f"scontrol requeuehold {job}")
    record = c.job(job)
    assert record["JobState"] in ("PENDING", "REQUEUE_HOLD")
    c.has(record, Restarts="1", Priority="0")


def test_one_element_is_requeued(c):
    job = c.submit("-a 1-2", c.SLEEP)
    c.shows(f"squeue -h -j {job} -o %T", ["RUNNING"] * 2)
    c.out(f"scontrol requeuehold {job}_1")
    c.becomes(lambda: c.job(f"{job}_1")["Restarts"], "1")
    c.has(c.job(f"{job}_2"), Restarts="0", JobState="RUNNING")


def test_commands_need_the_right_state(c):
    pending, running = c.held(), c.running()
    for command in ("requeue", "suspend", "resume"):
        c.refused(f"scontrol {command} {pending}", f"Job is pending execution for job {pending}")
    c.refused(f"scontrol resume {running}", f"Job is not suspended for job {running}")
    c.refused(f"scontrol top {running}", f"Job is no longer pending execution for job {running}")


def test_suspended_time_does_not_count(c):
    job = c.running("-t 10")
    end = c.job(job)["EndTime"]
    c.out(f"scontrol suspend {job}")
    before = c.job(job)
    assert before["SuspendTime"] != "None"
    later = time.time() + 2
    c.until(lambda: time.time() > later)
    c.has(c.job(job), RunTime=before["RunTime"], SecsPreSuspend=str(int(before["RunTime"][-2:])))
    c.out(f"scontrol resume {job}")
    assert c.job(job)["EndTime"] > end


def test_a_suspended_job_lends_its_cpus_and_can_be_cancelled(c):
    job = c.running("-w node1 -c4 --mem=1G")
    c.out(f"scontrol suspend {job}")
    c.finished("-w node1 -c4 --mem=1G")
    c.out(f"scancel {job}")
    c.wait_state(job, "CANCELLED")


def test_top_puts_a_job_before_its_owners_others(c):
    c.add_partition("narrow", "Nodes=node1 State=DOWN")
    jobs = [c.submit("-p narrow --exclusive --nice=-100", "echo $SLURM_JOB_ID >> order") for _ in range(2)]
    c.out(f"scontrol update JobId={jobs[0]} Nice=-200")
    c.out(f"scontrol top {jobs[1]}")
    c.out("scontrol update PartitionName=narrow State=UP")
    c.wait_empty()
    assert c.read("order").split() == jobs[::-1]


def test_notify_writes_to_the_jobs_error_file(c):
    job = c.running("-e errors")
    assert c.out(f"scontrol notify {job} save your work") == ""
    c.until(lambda: "save your work\n" in c.read("errors"))
    c.refused(f"scontrol notify {c.UNKNOWN_JOB} hello", "job notify failure: Invalid job id specified")


def test_the_node_list_of_a_pending_job_is_what_it_requires(c):
    job = c.held()
    c.out(f"scontrol update JobId={job} NodeList=node2")
    c.has(c.job(job), ReqNodeList="node2")
