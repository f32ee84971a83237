"""squeue: every column of jobs and steps, and the spelling of formats and times."""

import re
import time
from datetime import datetime, timedelta


def named(c, job, names, options=""):
    """The cells of one job's row, by their titles."""
    titles, row = c.lines(f"squeue -t all -j {job} {options} -O", ",".join(f"{name}:|" for name in names.split()))
    return dict(zip(titles.split("|")[:-1], row.split("|")[:-1], strict=True))


def test_letters_of_a_job_that_asks_for_nothing(c):
    job = c.held()
    letters = "%b|%c|%d|%e|%E|%f|%F|%h|%H|%I|%J|%K|%n|%o|%O|%q|%Q|%p|%S|%v|%w|%W|%x|%X|%y|%Y|%z|%B"
    assert c.lines("squeue -o", letters) == [
        "TRES_PER_NODE|MIN_CPUS|MIN_TMP_DISK|END_TIME|DEPENDENCY|FEATURES|ARRAY_JOB_ID|OVER_SUBSCRIBE|SOCKETS_PER_NODE|"
        "CORES_PER_SOCKET|THREADS_PER_CORE|ARRAY_TASK_ID|REQ_NODES|COMMAND|CONTIGUOUS|QOS|PRIORITY|PRIORITY|START_TIME|"
        "RESERVATION|WCKEY|LICENSES|EXC_NODES|CORE_SPEC|NICE|SCHEDNODES|S:C:T|EXEC_HOST",
        f"N/A|1|0|N/A|(null)|(null)|{job}|OK|*|*|*|N/A||(null)|0|normal|0|0.00000000000000|N/A|"
        "(null)|(null)|(null)||N/A|0|(null)|*:*:*|n/a",
    ]


def test_letters_show_what_was_asked_for(c):
    first = c.held()
    job = c.held(f"-c2 --exclusive -w node1 -x node[3-4] --nice=7 -d afterok:{first} --gres=gpu:1 --mem=2G")
    assert c.queue(job, "%c|%h|%n|%x|%y|%E|%m") == f"2|NO|node1|node[3-4]|7|afterok:{first}(unfulfilled)|2G"
    assert re.fullmatch("gres[:/]gpu:1", c.queue(job, "%b"))


def test_names_of_what_is_unset(c):
    names = (
        "admin_comment BatchFlag BoardsPerNode BurstBuffer Cluster ClusterFeature Container Deadline DelayBoot "
        "HetJobID MCSLabel MinTime Network NTPerCore NTPerNode Origin PreemptTime Profile Reboot ReqSwitch Requeue "
        "ResizeTime RestartCnt SiblingsActive system_comment tres-bind tres-per-job tres-per-task Wait4Switch"
    )
    assert " ".join(f"{title}={cell}" for title, cell in named(c, c.held(), names).items()) == (
        "ADMIN_COMMENT=(null) BATCH_FLAG=1 BOARDS_PER_NODE=0 BURST_BUFFER=(null) CLUSTER=local CLUSTER_FEATURES=(null) "
        "CONTAINER=(null) DEADLINE=N/A DELAY_BOOT=0:00 HET_JOB_ID=N/A MCSLABEL=(null) TIME_MIN=0:00 NETWORK=(null) "
        "NTASKS_PER_CORE=N/A NTASKS_PER_NODE=0 ORIGIN=NA PREEMPT_TIME=N/A PROFILE=NotSet REBOOT=0 REQ_SWITCH=0 "
        "REQUEUE=1 RESIZE_TIME=N/A RESTART_COUNT=0 ACTIVE_SIBLINGS=NA SYSTEM_COMMENT=(null) TRES_BIND=N/A "
        "TRES_PER_JOB=N/A TRES_PER_TASK=N/A WAIT4SWITCH=0:00"
    )


def test_names_of_a_running_job(c):
    job = c.running("-N2 --ntasks-per-node=2 -c2 --mem=1G --gres=gpu:1 --no-requeue")
    names = "NumCPUs MaxCPUs NumNodes MaxNodes NumTasks NTPerNode cpus-per-task Requeue STDIN tres-alloc PendingTime"
    row = named(c, job, names)
    c.has(row, CPUS="8", MAX_CPUS="8", NODES="2", MAX_NODES="2", TASKS="4", NTASKS_PER_NODE="2", CPUS_PER_TASK="2")
    c.has(row, REQUEUE="0", STDIN="/dev/null", TRES_ALLOC="cpu=8,mem=2G,node=2,billing=8,gres/gpu=2")
    assert row["PENDING_TIME"].isdigit()


def test_exit_code_of_a_failed_job(c):
    job = c.finished("", "exit 3", "FAILED")
    # Before 23.02 it was the status as wait(2) gives it.
    assert named(c, job, "exit_code")["EXIT_CODE"] in ("768", "3:0")
    assert c.queue(job, "%r %R") == "NonZeroExitCode (NonZeroExitCode)"


def test_times_of_a_job_that_begins_later(c):
    begin = datetime.now().replace(microsecond=0) + timedelta(hours=2)
    deadline = begin + timedelta(hours=5)
    job = c.submit(f"-t 30 --begin={begin.isoformat()} --deadline={deadline.isoformat()}")
    c.has(
        named(c, job, "StartTime EligibleTime EndTime Deadline"),
        START_TIME=begin.isoformat(),
        ELIGIBLE_TIME=begin.isoformat(),
        END_TIME=(begin + timedelta(minutes=30)).isoformat(),
        DEADLINE=deadline.isoformat(),
    )


def test_file_names_are_shown_as_they_were_written(c):
    usual, own = c.held(), c.held("-o out-%j -e /tmp/err")
    c.has(named(c, usual, "StdOut StdErr"), STDOUT=f"{c.dir}/slurm-{usual}.out", STDERR=f"{c.dir}/slurm-{usual}.out")
    c.has(named(c, own, "StdOut StdErr"), STDOUT=f"{c.dir}/out-%j", STDERR="/tmp/err")


def test_memory_without_conversion(c):
    c.held("--mem=2G")
    assert c.lines("squeue -h -o %m --noconvert") == ["2048M"]


def test_half_a_unit_of_memory(c):
    job = c.held("--mem=1536")
    c.has(named(c, job, "MinMemory tres-alloc"), MIN_MEMORY="1.50G", TRES_ALLOC="cpu=1,mem=1.50G,node=1,billing=1")
    c.has(c.job(job), MinMemoryNode="1.50G")


def test_a_pending_job_shows_the_nodes_that_its_cpus_need(c):
    expected = {"-n4": "1", "-n5": "2", "-n3 -c3": "3", "-n8 -N1-4": "2", "-n2 -N2": "2"}
    jobs = {options: c.held(options) for options in expected}
    assert {options: c.queue(job, "%D") for options, job in jobs.items()} == expected
    c.has(c.job(jobs["-n8 -N1-4"]), NumNodes="2-4")


def test_a_job_that_is_cancelled_while_it_waits_keeps_its_reason(c):
    held, deferred = c.held(), c.submit("--begin=now+1hour")
    c.wait_pending(deferred, "BeginTime")
    c.out(f"scancel {held} {deferred}")
    assert [c.queue(job, "%t %r") for job in (held, deferred)] == ["CA JobHeldUser", "CA BeginTime"]


def test_all_letters(c):
    job = c.held("-J every")
    titles, row = (line.split("|") for line in c.lines("squeue -o %all"))
    assert titles[:5] == ["ACCOUNT", "TRES_PER_NODE", "MIN_CPUS", "MIN_TMP_DISK", "END_TIME"]
    c.has(dict(zip(titles, row, strict=True)), JOBID=job, NAME="every", ST="PD", WORK_DIR=str(c.dir))
    assert titles[-1] == "WORK_DIR"


def test_an_unknown_column_is_reported_and_the_rest_is_shown(c):
    c.held("-J rest")
    assert c.refused("squeue -h -O Colour,Name:", "Invalid job format specification: Colour", rc=0).lines == ["rest"]
    assert c.refused("squeue -h -o '%j %! %t'", "Invalid job format specification: !", rc=0).lines == ["rest %! PD"]


def test_the_two_kinds_of_format_exclude_each_other(c):
    c.refused("squeue -o %i -O Name", "-O (--Format) is incompatible with -o (--format)")


def test_a_node_list_on_the_right_is_never_cut(c):
    c.running("-w node[1-2]")
    assert c.lines("squeue -h -o %.3N|%3N|%.3R|%.3j") == ["node[1-2]|nod|node[1-2]|wra"]


def test_variables_yield_to_options_that_choose_columns(c):
    c.held("-J fromenv")
    assert c.lines("squeue -h", env={"SQUEUE_FORMAT2": "Name:"}) == ["fromenv"]
    assert c.lines("squeue -h -O Partition:", env={"SQUEUE_FORMAT": "%j"}) == ["main"]
    assert c.lines("squeue -h -o %P", env={"SQUEUE_FORMAT2": "Name:"}) == ["main"]
    for option in ("-l", "--start"):
        assert c.lines(f"squeue -h {option}", env={"SQUEUE_FORMAT": "%j"}) == c.lines(f"squeue -h {option}")


def test_time_format(c):
    job = c.held("--begin=2040-04-05T06:07:08")

    def shown(spelling, letter="%S"):
        return c.out(f"squeue -h -j {job} -o {letter}", env={"SLURM_TIME_FORMAT": spelling}).rstrip("\n")

    assert shown("standard") == "2040-04-05T06:07:08"
    assert shown("relative") == "5 Apr 2040"
    assert shown("%a %T") == "Thu 06:07:08"
    assert shown("%c") == "Thu Apr  5 06:07:08 2040"
    assert shown("%s") == str(int(time.mktime((2040, 4, 5, 6, 7, 8, 0, 0, -1))))
    assert re.fullmatch(r"\d\d:\d\d:\d\d|Ystday \d\d:\d\d", shown("relative", "%V"))
    wrong = c.refused("squeue -h -o %S", "invalid SLURM_TIME_FORMAT", rc=0, env={"SLURM_TIME_FORMAT": "nice"})
    assert wrong.lines == ["2040-04-05T06:07:08"]


def test_columns_of_steps(c):
    job = c.running("-N2 -t 20", f"srun -J inner -n2 -t 10 {c.SLEEP}")
    c.shows(f"squeue -h -s{job}.0 -o %i|%j|%A|%l|%P|%u|%N", [f"{job}.0|inner|2|10:00|main|{c.user}|node[1-2]"])
    assert c.lines(f"squeue --steps={job}.0 -O JobID:|,StepID:|,StepName:|,StepState:|,NumCPUs:|,Nodes:|,Cluster:") == [
        "JOB_ID|STEPID|NAME|STATE|NUM_CPUS|NODELIST|CLUSTER",
        f"{job}|{job}.0|inner|RUNNING|2|node[1-2]|local",
    ]
    c.refused("squeue -s -o %T", "Invalid job step format specification: T", rc=0)


def test_steps_of_an_array_element(c):
    array = c.submit("-a 5", f"srun {c.SLEEP}")
    c.shows(f"squeue -h -s -j {array} -o %i", [f"{array}_5.0", f"{array}_5.batch"])
    assert c.lines(f"squeue -h -s {array}_5.0 -O ArrayJobID:|,ArrayTaskID:") == [f"{array}|5"]
