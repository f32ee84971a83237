"""A shepherd that has finished a job waits a moment for its owner's next."""

import contextlib
import os
import signal
from pathlib import Path

CHAIN = "-w node1 --exclusive"


def shepherds(c):
    return [int(pid) for pid in (c.read("shepherds") or "").split()]


def test_jobs_in_a_row_share_a_shepherd_and_nothing_else(c):
    gate = c.running(CHAIN, "echo $PPID >> shepherds; until [ -e gate ]; do sleep 0.05; done")
    first = c.submit(
        CHAIN, "echo $PPID >> shepherds; setsid sleep 300 & echo $! > left; srun true; exit 3", env={"FIRST": "1"}
    )
    # The next job may come before the last one's shepherd is free, and so there are several.
    later = [c.submit(CHAIN, "echo $PPID >> shepherds; srun true && test -z $FIRST") for _ in range(6)]
    c.open_gate()
    c.wait_empty()
    assert [c.acct(job, "ExitCode") for job in [gate, first, *later]] == [["0:0"], ["3:0"], *[["0:0"]] * 6]
    assert len(set(shepherds(c))) < len(shepherds(c)) == 8
    for pid in [c.read("left").strip(), *shepherds(c)]:
        c.until(lambda pid=pid: not Path(f"/proc/{pid}").exists())
    assert not list(c.home.glob("node1/spool/*/pid"))


def test_a_directory_that_is_used_again_holds_nothing_of_the_last_job(c):
    gate = c.running(CHAIN, "until [ -e gate ]; do sleep 0.05; done")
    script = (
        "echo $PPID >> shepherds; srun true; ls $(dirname $0) | xargs >> seen; chmod u+w $0; echo 'exit 9' >> $0; exit"
    )
    array = c.submit(CHAIN + " --array=1-8", script)
    c.open_gate()
    c.wait_empty()
    assert set(c.acct(gate, "ExitCode") + c.acct(array, "ExitCode")) == {"0:0"}
    assert len(set(shepherds(c))) < 8 and len(set(c.read("seen").splitlines())) == 1


def test_a_shepherd_that_is_killed_while_it_waits_costs_no_job_an_attempt(c):
    c.finished(CHAIN, "echo $PPID >> shepherds")
    (pid,) = shepherds(c)
    c.until(lambda: not list(c.home.glob("node1/spool/*-*")))
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL)
    c.until(lambda: not Path(f"/proc/{pid}").exists())
    assert c.attempts(c.finished(CHAIN)) == ["COMPLETED|node1"]
