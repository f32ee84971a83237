"""sacct: what each field shows, and how the table is laid out."""

import os
import re

HOG = """import time
ballast = bytearray(60 << 20)
while time.process_time() < 0.4:
    pass
open("ready", "w").close()
time.sleep(1)
"""


def cpu_seconds(text):
    minutes, seconds = re.fullmatch(r"(\d\d):(\d\d\.\d{3})", text).groups()
    return 60 * int(minutes) + float(seconds)


def titles(c, options, **kw):
    return c.out(f"sacct -P -j {c.UNKNOWN_JOB} {options}", **kw).strip().split("|")


def test_list_of_fields_is_what_all_shows(c):
    lines = c.lines("sacct --helpformat")
    assert lines[0] == "Account             AdminComment        AllocCPUS           AllocNodes         "
    assert " ".join(lines).split() == titles(c, "-o ALL")


def test_a_prefix_means_the_first_field_that_it_begins(c):
    expected = ["JobID", "AllocCPUS", "NCPUS", "Start", "Timelimit", "ExitCode", "Partition", "MaxRSS", "NodeList"]
    assert titles(c, "-o j,alloc,n,s,time,exit,part,maxr,node") == expected


def test_formats_add_up_and_override_the_variable(c):
    variable = {"SACCT_FORMAT": "user,jobname"}
    assert titles(c, "", env=variable) == ["User", "JobName"]
    assert titles(c, "-o uid --format gid", env=variable) == ["UID", "GID"]
    assert titles(c, "-b -o jobname", env=variable) == ["JobName", "JobID", "State", "ExitCode"]


def test_long_format(c):
    shown = titles(c, "--long")
    assert (len(shown), shown[:5]) == (54, ["JobID", "JobIDRaw", "JobName", "Partition", "MaxVMSize"])
    assert shown[-3:] == ["TRESUsageOutMaxTask", "TRESUsageOutAve", "TRESUsageOutTot"]


def test_titles_are_cut_without_a_mark(c):
    assert c.lines(f"sacct -j {c.UNKNOWN_JOB} -o TimelimitRaw,ReservationId,NodeList%-6,JobID%7") == [
        "TimelimitR Reservat NodeLi   JobID ",
        "---------- -------- ------ ------- ",
    ]


def test_numbers_and_durations_are_never_cut(c):
    job = c.held("-n12")
    c.shows(f"sacct -n -j {job} -o ReqCPUS%1,Elapsed%3,Submit%2,State%3", ["12 00:00:00 20 PE+ "])


def test_job_that_waits(c):
    job = c.held("-N2 -n4 --mem=1500 --gres=gpu:1")
    fields = "AllocNodes,NNodes,ReqNodes,ReqCPUS,ReqMem,AllocTRES,Eligible,Timelimit,TotalCPU,MaxRSS,Priority"
    c.wait_acct(job, fields, ["0|2|2|4|3000M||Unknown|Partition_Limit|00:00:00||0"])
    assert c.acct(job, "ReqTRES") == ["billing=4,cpu=4,gres/gpu=2,mem=3000M,node=2"]


def test_job_that_never_started(c):
    job = c.held()
    c.wait_acct(job, "State", ["PENDING"])
    c.out(f"scancel {job}")
    c.wait_acct(job, "Start,Elapsed,NodeList,ExitCode", ["None|00:00:00|None assigned|0:0"])


def test_how_a_cancelled_job_ends_shows_in_its_steps(c):
    job = c.running("", f"srun sh -c 'exit 2'; touch failed; exec {c.SLEEP}")
    c.wait_file("failed")
    c.out(f"scancel {job}")
    rows = [f"CANCELLED by {os.getuid()}|0:0|2:0", "CANCELLED|0:15|", "FAILED|2:0|"]
    c.wait_acct(job, "State,ExitCode,DerivedExitCode", rows, options="")


def test_a_job_is_cancelled_before_its_script_has_ended(c):
    job = c.running("", f"trap '' TERM; touch deaf; {c.GATE}")
    c.wait_file("deaf")
    c.out(f"scancel {job}")
    c.wait_acct(job, "State", [f"CANCELLED by {os.getuid()}"])
    assert c.state(job) == "COMPLETING"
    c.open_gate()


def test_a_step_that_a_signal_ended_counts_as_cancelled(c):
    c.wait_acct(c.submit("", "kill -9 $$"), "State,ExitCode", ["FAILED|0:9", "CANCELLED|0:9"], options="")


def test_fields_that_were_removed_name_their_successors(c):
    c.refused("sacct -o JobID,ReqGRES%20", "ReqGRES has been removed, please use ReqTRES")
    c.refused("sacct -o allocgres", "AllocGRES has been removed, please use AllocTRES")


def test_fields_of_the_job_are_blank_for_its_steps(c):
    job = c.finished("-n2 -N2 --mem=1G -t 5 --wckey=key", "srun true")
    c.wait_acct(
        job,
        "State,UID,Partition,ReqMem,Timelimit,WCKey,NTasks,NNodes,AllocTRES",
        [
            f"COMPLETED|{c.out('id -u').strip()}|main|2G|00:05:00|key||2|billing=2,cpu=2,mem=2G,node=2",
            "COMPLETED||||||1|1|cpu=1,mem=1G,node=1",
            "COMPLETED||||||2|2|cpu=2,mem=2G,node=2",
        ],
        options="",
    )
    assert c.acct(job, "SubmitLine")[0].endswith("--wckey=key --wrap srun true")


def test_units(c):
    job = c.held("--mem=2048")
    c.wait_acct(job, "ReqMem", ["2G"])
    assert c.acct(job, "ReqMem,ReqTRES", "--noconvert") == ["2048M|billing=1,cpu=1,mem=2048M,node=1"]
    assert c.acct(job, "ReqMem", "--noconvert --units=k") == ["2097152K"]
    assert c.acct(job, "ReqMem", "--units T") == ["0.00T"]
    c.refused("sacct --units=X", "Invalid unit type")


def test_time_format(c):
    job = c.held()
    (submitted,) = c.until(lambda: c.acct(job, "Submit"))
    shown = c.out(f"sacct -n -P -j {job} -o Submit,End", env={"SLURM_TIME_FORMAT": "%H.%M"})
    assert shown == f"{submitted[11:16].replace(':', '.')}|Unknown\n"


def test_cpu_time_of_a_job_is_that_of_its_steps(c):
    job = c.finished("-n2", f"srun python3 {c.write('hog.py', HOG)}")
    c.wait_acct(job, "State", ["COMPLETED"] * 3, options="")
    whole, batch, step = (cpu_seconds(text) for text in c.acct(job, "TotalCPU", ""))
    assert step >= 0.75 and batch < step and abs(whole - batch - step) < 0.01
    assert c.acct(job, "TotalCPU") == ["00:00:00"]


def test_memory_of_a_step(c):
    job = c.finished("-w node2 --acctg-freq=task=1", f"srun python3 {c.write('hog.py', HOG)}")
    c.wait_acct(job, "State", ["COMPLETED"] * 3, options="")
    (row,) = c.acct(f"{job}.0", "MaxRSS,MaxRSSNode,MaxRSSTask,TRESUsageInMax", "--noconvert")
    most, node, task, usage = row.split("|")
    assert 60 << 20 < int(most) < 200 << 20 and (node, task, c.parse_tres(usage)["mem"]) == ("node2", "0", most)
    assert re.fullmatch(r"0\.[01]\dG", c.acct(f"{job}.0", "MaxRSS", "--units=G")[0])


def test_what_open_ondemand_asks(c):
    job = c.finished("-J portal --mem=512M -t 10")
    fields = "User,Group,JobId,JobName,Elapsed,ReqMem,AllocCPUS,ReqCPUS,Timelimit,State,TotalCPU,MaxRSS,Partition"
    c.wait_acct(job, "JobName,State", ["portal|COMPLETED"])
    row = c.out(f"sacct -P -n --units G --allocations -o {fields},ReqTRES -j {job} --delimiter", "\x1f").split("\x1f")
    assert (row[0], row[2:4], row[5:10]) == (c.user, [job, "portal"], ["0.50G", "1", "1", "00:10:00", "COMPLETED"])
    assert row[11:] == ["", "main", "billing=1,cpu=1,mem=0.50G,node=1\n"]
