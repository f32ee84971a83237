"""Mail about jobs. The subjects and variables are those that Slurm gives its MailProg."""

import json
import re

import pytest

MAILER = """#!/usr/bin/python3
import json, os, sys
with open(os.path.dirname(sys.argv[0]) + "/mailbox", "a") as box:
    print(json.dumps({"arguments": sys.argv[1:], **os.environ}), file=box)
"""


@pytest.fixture
def c(local):
    local.write("mailer", MAILER, executable=True)
    return local.up(config=f'mail_program = "{local.dir}/mailer"\nmail_domain = "example.org"\n')


def mails(c, name):
    everything = [json.loads(line) for line in (c.read("mailbox") or "").split("\n")[:-1]]
    return [mail for mail in everything if mail["SLURM_JOB_NAME"] == name]


def subjects(c, name):
    """Once all that is due has been sent: mail leaves in order, so a later job's comes after it."""
    count = len(mails(c, "marker"))
    c.out("scancel", c.held("-J marker --mail-type=END"))
    c.until(lambda: len(mails(c, "marker")) > count)
    return [re.sub(r"\d\d:\d\d:\d\d", "T", mail["arguments"][1]) for mail in mails(c, name)]


def events(c, name):
    return [subject.split(f" Name={name} ")[1] for subject in subjects(c, name)]


def test_arguments_and_variables(c):
    job = c.finished("-J a -N2 --comment=hi --mail-type=ALL", "exit 3", "FAILED")
    assert subjects(c, "a") == [
        f"Slurm Job_id={job} Name=a Began, Queued time T",
        f"Slurm Job_id={job} Name=a Failed, Run time T, FAILED, ExitCode 3",
    ]
    began, failed = mails(c, "a")
    assert began["arguments"][::2] == ["-s", f"{c.user}@example.org"]
    c.has(began, SLURM_JOB_ID=job, SLURM_JOB_USER=c.user, SLURM_JOB_NODELIST="node[1-2]", SLURM_JOB_COMMENT="hi")
    c.has(began, SLURM_JOB_MAIL_TYPE="Began", SLURM_JOB_STATE="RUNNING", SLURM_JOB_RUN_TIME=None)
    c.has(failed, SLURM_JOB_MAIL_TYPE="Failed", SLURM_JOB_STATE="FAILED", SLURM_JOB_QUEUED_TIME=None)
    c.has(failed, SLURM_JOB_EXIT_CODE="768", SLURM_JOB_EXIT_CODE2="3:0", SLURM_JOB_EXIT_CODE_MAX="3")
    assert began["SLURM_JOB_QUEUED_TIME"].startswith("00:00:") and failed["SLURM_JOB_RUN_TIME"].startswith("00:00:")

    c.finished("-J b --mail-type=END --mail-user=ada,bob@example.com")
    assert events(c, "b") == ["Ended, Run time T, COMPLETED, ExitCode 0"]
    assert mails(c, "b")[0]["arguments"][2] == "ada@example.org,bob@example.com"


def test_only_what_was_asked_for_is_sent(c):
    c.finished("-J quiet --mail-user=ada")
    c.finished("-J quiet --mail-type=FAIL")
    c.out("scancel", c.held("-J quiet --mail-type=BEGIN,FAIL"))
    c.finished("-J end --mail-type=END", "exit 2", "FAILED")
    c.finished("-J signal --mail-type=END,FAIL", "kill -9 $$", "FAILED")
    assert events(c, "quiet") == []
    assert events(c, "end") == ["Ended, Run time T, FAILED, ExitCode 2"]
    assert events(c, "signal") == ["Failed, Run time T, FAILED"]


def test_requeue_cancellation_and_dependency(c):
    job = c.running("-J again --mail-type=REQUEUE,END")
    waiting = c.submit(f"-J waiting --mail-type=ALL -d afterok:{job}")
    c.out("scontrol requeuehold", job)
    c.wait_state(job, "PENDING")
    c.out("scancel", job)
    c.wait_pending(waiting, "DependencyNeverSatisfied")
    assert events(c, "again") == ["Requeued, Run time T", "Ended, Run time T, CANCELLED, ExitCode 0"]
    assert [mail["SLURM_JOB_STATE"] for mail in mails(c, "again")] == ["PENDING", "CANCELLED"]
    assert events(c, "waiting") == ["Invalid dependency"]


def test_an_array_gets_one_mail_for_each_event(c):
    cases = {
        "good": ("true", "Ended, COMPLETED, ExitCode [0-0]"),
        "bad": ("exit $SLURM_ARRAY_TASK_ID", "Failed, FAILED, ExitCode [1-3]"),
        "mixed": ("exit $((SLURM_ARRAY_TASK_ID - 1))", "Failed, Mixed, ExitCode [0-2]"),
        "killed": ("[ $SLURM_ARRAY_TASK_ID = 1 ] || kill -9 $$", "Failed, Mixed, MaxSignal [9]"),
    }
    jobs = {name: c.submit(f"-J {name} -a 1-3 --mail-type=ALL", script) for name, (script, _) in cases.items()}
    each = c.submit("-J each -a 1-2%1 --mail-type=END,ARRAY_TASKS")
    c.wait_empty()
    for name, (_, ending) in cases.items():
        start = f"Slurm Array Summary Job_id={jobs[name]}_* ({jobs[name]}) Name={name}"
        assert subjects(c, name) == [f"{start} Began", f"{start} {ending}"]
    c.has(mails(c, "bad")[1], SLURM_JOB_ID=jobs["bad"], SLURM_JOB_EXIT_CODE_MIN="1", SLURM_JOB_EXIT_CODE_MAX="3")
    c.has(mails(c, "killed")[1], SLURM_JOB_TERM_SIGNAL_MAX="9")
    assert subjects(c, "each") == [
        f"Slurm Array Task Job_id={each}_{index} ({raw}) Name=each Ended, Run time T, COMPLETED, ExitCode 0"
        for index in (1, 2)
        for raw in c.acct(f"{each}_{index}", "JobIDRaw")
    ]


def test_an_array_is_summed_up_by_either_database(local, database):
    local.write("mailer", MAILER, executable=True)
    c = local.up("--database", database, config=f'mail_program = "{local.dir}/mailer"')
    job = c.submit("-J a -a 1-2 --mail-type=REQUEUE,END", c.GATE)
    c.wait_state(f"{job}_1", "RUNNING")
    c.out(f"scontrol requeuehold {job}_1")
    c.wait_state(f"{job}_1", "PENDING")
    c.out(f"scancel {job}_1")
    c.open_gate()
    c.wait_empty()
    assert events(c, "a") == ["Requeued", "Ended, Mixed, ExitCode [0-0], with requeued tasks"]


@pytest.mark.slow
def test_the_time_limit_is_announced(c):
    job = c.submit("-J a -t1 --mail-type=FAIL,TIME_LIMIT,TIME_LIMIT_50,TIME_LIMIT_80,TIME_LIMIT_90", c.SLEEP)
    c.wait_state(job, "TIMEOUT", timeout=60 + c.DEADLINE)
    reached = [f"Reached {part}time limit, Run time T" for part in ("50% of ", "80% of ", "90% of ", "")]
    assert events(c, "a") == [*reached, "Failed, Run time T, TIMEOUT, ExitCode 0"]
    assert mails(c, "a")[0]["SLURM_JOB_RUN_TIME"].startswith("00:00:3")


def test_a_mailer_that_hangs_or_fails_holds_up_no_job(local):
    local.write("mailer", f"#!/bin/sh\ncd {local.dir}; {local.GATE}; echo no relay >&2; exit 1\n", executable=True)
    c = local.up(config=f'mail_program = "{local.dir}/mailer"')
    job = c.finished("--mail-type=ALL")
    c.open_gate()
    log = c.home / "log/controller.log"
    c.until(lambda: log.read_text().count(f"no mail for job {job}: {c.dir}/mailer exited with status 1: no relay") == 2)


def test_an_address_cannot_pass_for_an_option(c):
    job = c.held()
    for address in ("-oProxy", "a|b", "/etc/passwd"):
        assert "mail address" in c.run(f"sbatch --mail-user={address} --wrap true").err
        c.refused(f"scontrol update JobId={job} MailUser={address}", "mail address")
