"""sacct: the record that jobs and steps leave behind."""

import os
import re
from datetime import datetime


def test_default_layout(c):
    job = c.finished("-J a-rather-long-name -c2")
    c.wait_acct(job, "State", ["COMPLETED"] * 2, options="")
    header, rule, whole, batch = c.lines(f"sacct -j {job}")
    assert header == "JobID           JobName  Partition    Account  AllocCPUS      State ExitCode "
    assert rule == "------------ ---------- ---------- ---------- ---------- ---------- -------- "
    assert re.fullmatch(rf"{job:12} a-rather-\+       main .{{10}}          2  COMPLETED      0:0 ", whole)
    assert re.fullmatch(rf"{job + '.batch':12}      batch {'':10} .{{10}}          2  COMPLETED      0:0 ", batch)


def test_parsable_forms(c):
    job = c.held("-J parse")
    c.out(f"scancel {job}")
    c.shows(f"sacct -j {job} -P -o jobid,JOBNAME", ["JobID|JobName", f"{job}|parse"])
    assert c.lines(f"sacct -j {job} -p --format=JobID,JobName") == ["JobID|JobName|", f"{job}|parse|"]
    assert c.lines(f"sacct -j {job} --parsable2 --noheader --delimiter=, -o JobID,JobName") == [f"{job},parse"]


def test_column_widths(c):
    job = c.held("-J abcdefgh")
    c.shows(f"sacct -n -j {job} -o JobName%5,Partition%-6,State%9", ["abcd+ main     PENDING "])


def test_steps_have_their_own_rows(c):
    job = c.finished("-J whole -n2 -N1", "srun true; srun -n1 -J second sh -c 'exit 3'; true")
    c.wait_acct(
        job,
        "JobID,JobName,NTasks,State,ExitCode",
        [
            f"{job}|whole||COMPLETED|0:0",
            f"{job}.batch|batch|1|COMPLETED|0:0",
            f"{job}.0|true|2|COMPLETED|0:0",
            f"{job}.1|second|1|FAILED|3:0",
        ],
        options="",
    )
    assert c.acct(job, "JobID,DerivedExitCode", "--allocations") == [f"{job}|3:0"]


def test_failed_job(c):
    c.wait_acct(c.submit("", "exit 17"), "State,ExitCode", ["FAILED|17:0"] * 2, options="")


def test_cancelled_job_names_who_did_it(c):
    job = c.running("", f"exec {c.SLEEP}")
    c.out(f"scancel {job}")
    c.wait_acct(job, "State", [f"CANCELLED by {os.getuid()}", "CANCELLED"], options="")
    assert c.acct(job, "ExitCode", "")[1] == "0:15"
    assert c.out(f"sacct -n -X -j {job} -o State") == "CANCELLED+ \n"


def test_unfinished_jobs(c):
    waiting, busy = c.held(), c.running("-w node3")
    c.wait_acct(busy, "State,NodeList,End", ["RUNNING|node3|Unknown"])
    c.wait_acct(waiting, "State,NodeList,Start,End,Elapsed", ["PENDING|None assigned|Unknown|Unknown|00:00:00"])


def test_resources(c):
    job = c.finished("-w node[1-2] --ntasks-per-node=2 --mem=1G --gres=gpu:1 -t 90")
    c.wait_acct(
        job,
        "State,User,Cluster,NNodes,NCPUS,NodeList,Timelimit,TimelimitRaw,WorkDir",
        [f"COMPLETED|{c.user}|local|2|4|node[1-2]|01:30:00|90|{c.dir}"],
    )
    c.has(c.parse_tres(c.acct(job, "AllocTRES")[0]), cpu="4", mem="2G", node="2", **{"gres/gpu": "2"})


def test_times_add_up(c):
    job = c.finished("-c2", "sleep 2")
    c.wait_acct(job, "State", ["COMPLETED"])
    submit, start, end, elapsed, raw, cpu = c.acct(job, "Submit,Start,End,Elapsed,ElapsedRaw,CPUTimeRAW")[0].split("|")
    seconds = (datetime.fromisoformat(end) - datetime.fromisoformat(start)).seconds
    assert re.fullmatch(c.TIMESTAMP, submit) and submit <= start and seconds >= 2
    assert (elapsed, int(raw), int(cpu)) == (f"00:00:{seconds:02}", seconds, 2 * seconds)


def test_array_elements(c):
    array = c.submit("-a 0-1", "echo $SLURM_JOB_ID; exit $SLURM_ARRAY_TASK_ID")
    c.becomes(lambda: sorted(c.acct(array, "JobID,State")), [f"{array}_0|COMPLETED", f"{array}_1|FAILED"])
    assert c.acct(f"{array}_0", "JobIDRaw") == c.read(f"slurm-{array}_0.out").split()


def test_pending_array_is_one_row(c):
    array = c.held("-a 1-5")
    c.wait_acct(array, "JobID,State", [f"{array}_[1-5]|PENDING"])


def test_filters(c):
    good, bad = c.submit("-J good"), c.submit("-J bad", "false")
    both = f"{good},{bad}"
    c.wait_acct(both, "State", ["COMPLETED", "FAILED"])
    c.wait_acct(both, "JobID", [good], "-X --name=good")
    c.wait_acct(both, "JobID", [bad], "-X --state=FAILED -S now-1hour -E now")
    assert c.acct(both, "JobID", "-X -u nobody") == []
    assert {good, bad} <= set(c.lines(f"sacct -n -X -P -o JobID -u {c.user} -S now-1hour"))


def test_unknown_job_is_an_empty_report(c):
    assert c.lines(f"sacct -P -j {c.UNKNOWN_JOB} -o JobID,State") == ["JobID|State"]


def test_unknown_field_is_an_error(c):
    c.refused("sacct -o JobID,Flavour", "Invalid field requested")


def test_sacctmgr_lists_the_cluster(c):
    assert c.lines("sacctmgr -n -P list cluster format=Cluster") == ["local"]
