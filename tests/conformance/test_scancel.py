"""scancel: choosing jobs, and which processes get which signal."""

import re

# Usage: listen.sh NAME [COMMAND...]. Starts COMMAND in the background, then notes signals in NAME.got.
LISTENER = """#!/bin/sh
name=$1; shift
for signal in USR1 USR2; do trap "echo $signal >> $name.got" $signal; done
[ $# -eq 0 ] || "$@" &
touch $name.ready
until [ -e gate ]; do sleep 0.1; done
wait
exit 0
"""


def listening_job(c):
    """A batch shell and one step, both recording the signals they get."""
    c.write("listen.sh", LISTENER, executable=True)
    job = c.sbatch("listen.sh shell srun ./listen.sh step")
    c.wait_file("shell.ready")
    c.wait_file("step.ready")
    return job


def remaining(c):
    return sorted(c.lines("squeue -h -r -t PD,R -o %i"))


def test_cancel_pending_job(c):
    job = c.held()
    result = c.run(f"scancel {job}")
    assert (result.rc, result.out, result.err) == (0, "", "")
    assert c.queue(job, "%t %T") == "CA CANCELLED"
    assert c.files() == []


def test_cancel_running_job(c):
    job = c.running("-w node2")
    c.out(f"scancel {job}")
    c.wait_state(job, "CANCELLED")
    assert re.search(rf"\*\*\* JOB {job} ON node2 CANCELLED AT {c.TIMESTAMP}", c.read(f"slurm-{job}.out"))
    c.shows("sinfo -h -o %t", ["idle"])


def test_script_may_clean_up_on_sigterm(c):
    job = c.running("", "trap 'echo tidy > note; exit 0' TERM; touch ready; while :; do sleep 0.1; done")
    c.wait_file("ready")
    c.out(f"scancel {job}")
    c.wait_state(job, "CANCELLED")
    assert c.read("note") == "tidy\n"


def test_cancel_ends_background_processes_too(c):
    job = c.running("", f"{c.SLEEP} & echo $! > pid; wait")
    pid = c.until(lambda: c.read("pid")).strip()
    c.out(f"scancel {job}")
    c.until(lambda: c.run(f"cat /proc/{pid}/cmdline").out, lambda text: "sleep" not in text)


def test_several_ids(c):
    a, b, keep = c.held(), c.held(), c.held()
    c.out(f"scancel {a} {b}")
    assert remaining(c) == [keep]


def test_by_name(c):
    _, _, keep = c.held("-J drop"), c.held("-J drop"), c.held("-J dropped")
    c.out("scancel --name=drop")
    assert remaining(c) == [keep]


def test_by_user(c):
    job = c.held()
    c.out("scancel -u nobody")
    assert remaining(c) == [job]
    c.out(f"scancel -u {c.user}")
    assert remaining(c) == []


def test_filters_must_all_match(c):
    busy, _, other = c.running("-J twin"), c.held("-J twin"), c.held("-J other")
    c.out("scancel --state=PENDING -n twin -p main")
    assert remaining(c) == sorted([busy, other])


def test_nothing_to_go_on_is_an_error(c):
    job = c.held()
    c.refused("scancel", "No job identification provided")
    c.refused("scancel banana", "Invalid job id")
    assert remaining(c) == [job]


def test_cancelling_a_finished_job_is_harmless(c):
    done, waiting = c.finished(), c.held()
    assert c.run(f"scancel {done} {waiting}").rc == 0
    assert (c.state(done), c.state(waiting)) == ("COMPLETED", "CANCELLED")


def test_signal_goes_to_steps_but_not_the_batch_shell(c):
    job = listening_job(c)
    c.out(f"scancel --signal=USR1 {job}")
    c.becomes(lambda: c.read("step.got"), "USR1\n")
    c.open_gate()
    c.wait_state(job, "COMPLETED")
    assert c.read("shell.got") is None


def test_batch_signals_only_the_batch_shell(c):
    job = listening_job(c)
    c.out(f"scancel --batch -s SIGUSR2 {job}")
    c.becomes(lambda: c.read("shell.got"), "USR2\n")
    c.open_gate()
    c.wait_state(job, "COMPLETED")
    assert c.read("step.got") is None


def test_full_signals_both(c):
    job = listening_job(c)
    c.out(f"scancel --full --signal=USR1 {job}")
    c.until(lambda: (c.read("shell.got"), c.read("step.got")), lambda got: all("USR1" in (text or "") for text in got))


def test_cancelling_a_step_leaves_the_job_running(c):
    job = c.running("", f"srun sh -c 'touch ready; exec {c.SLEEP}' 2>/dev/null || echo step lost; echo carried on")
    c.wait_file("ready")
    c.out(f"scancel {job}.0")
    assert c.output(job).splitlines()[-2:] == ["step lost", "carried on"]
