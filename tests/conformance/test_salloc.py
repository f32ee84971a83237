"""salloc: its messages and exit codes, signals, and an allocation that is taken away."""

import re
import signal

import pytest


def logged(c, pattern):
    return c.until(lambda: re.search(pattern, c.read("spawned.log")))


def granted(c, options="", prelude=":"):
    """An salloc whose command exits 3 once the gate opens, and its job."""
    child = c.spawn(f"salloc {options} sh -c", f"{prelude}; touch up; {c.GATE}; exit 3")
    c.wait_file("up")
    return child, logged(c, r"Granted job allocation (\d+)")[1]


def test_waiting_is_announced(c):
    child = c.spawn("salloc --hold true")
    job = logged(c, r"job (\d+) queued")[1]
    c.out(f"scontrol release {job}")
    assert c.reap(child) == 0
    expected = [
        f"salloc: Pending job allocation {job}",
        f"salloc: job {job} queued and waiting for resources",
        f"salloc: job {job} has been allocated resources",
        f"salloc: Granted job allocation {job}",
        f"salloc: Relinquishing job allocation {job}",
    ]
    assert [line for line in c.read("spawned.log").splitlines() if line in expected] == expected


def test_failure_of_the_command_fails_the_job(c):
    result = c.run("salloc -Q sh -c", "echo $SLURM_JOB_ID; exit 5")
    assert (result.rc, result.err) == (5, "")
    c.wait_state(result.out.strip(), "FAILED")
    c.has(c.job(result.out.strip()), ExitCode="5:0", BatchFlag="0")


def test_exit_code_when_the_command_dies_or_is_missing(c):
    expected = {"HUP": 0, "KILL": 0, "TERM": 1, "SEGV": 1}
    assert {name: c.run("salloc sh -c", f"kill -{name} $$").rc for name in expected} == expected
    c.refused("salloc no-such-program", "no-such-program")
    c.wait_empty()


def test_default_command_is_a_shell(c):
    result = c.run("salloc", stdin="echo $SLURM_JOB_NAME; srun printenv SLURM_STEP_ID; exit 6\n")
    assert (result.rc, result.lines) == (6, ["interactive", "0"])


def test_the_job_is_named_interactive_whatever_its_command(c):
    assert c.out("salloc printenv SLURM_JOB_NAME") == "interactive\n"


def test_chdir(c):
    (c.dir / "sub").mkdir()
    assert c.lines("salloc -D sub sh -c", "pwd -P; srun pwd -P") == [f"{c.dir}/sub"] * 2
    c.refused("salloc -D absent true", "No such file or directory")


def test_options_from_variables(c):
    env = {"SALLOC_TIMELIMIT": "7", "SALLOC_MEM_PER_NODE": "300", "SALLOC_EXCLUSIVE": "", "SBATCH_PARTITION": "nowhere"}
    job, memory = c.lines("salloc printenv SLURM_JOB_ID SLURM_MEM_PER_NODE", env=env)
    assert (c.queue(job, "%l %C"), memory) == ("7:00 4", "300")


def test_refusals(c):
    c.refused("salloc --mem=1T true", "Job submit/allocate failed: Requested node configuration is not available")
    c.refused("salloc -KNOPE true", "Invalid --kill-command specification", rc=255)
    c.refused("salloc --array=1-2 true", "unrecognized option", rc=255)


def test_immediate_gives_up_and_leaves_nothing_queued(c):
    holder = c.running("-w node1 --exclusive")
    c.refused("salloc -I -w node1 touch ran", "Unable to allocate resources: Requested nodes are busy")
    c.refused("salloc --immediate=2 -w node1 touch ran", "Unable to allocate", rc=7, env={"SLURM_EXIT_IMMEDIATE": "7"})
    assert (c.queued(), c.read("ran"), c.out("salloc -I -w node2 echo free")) == ([holder], None, "free\n")


@pytest.mark.parametrize("how", ["SIGINT", "SIGTERM", "SIGHUP", "scancel"])
def test_stopped_while_waiting(c, how):
    child = c.spawn("salloc --hold touch ran")
    job = logged(c, r"job (\d+) queued")[1]
    if how == "scancel":
        c.out(f"scancel {job}")
    else:
        child.send_signal(signal.Signals[how])
    assert (c.reap(child), c.read("ran")) == (1, None)
    assert f"salloc: Job allocation {job} has been revoked.\n" in c.read("spawned.log")
    c.wait_state(job, "CANCELLED")


def test_hangup_gives_the_nodes_back_without_waiting(c):
    child, job = granted(c)
    child.send_signal(signal.SIGHUP)
    assert c.reap(child) == 1
    assert f"Relinquishing job allocation {job}" in c.read("spawned.log")
    c.wait_empty()
    c.open_gate()


def test_command_outlives_a_cancelled_allocation(c):
    child, job = granted(c)
    c.out(f"scancel {job}")
    logged(c, f"Job allocation {job} has been revoked")
    c.open_gate()
    assert c.reap(child) == 3
    c.wait_state(job, "CANCELLED")


@pytest.mark.parametrize(("option", "name"), [("-K", "TERM"), ("--kill-command=USR1", "USR1"), ("-K12", "USR2")])
def test_kill_command_signals_it_instead(c, option, name):
    child, job = granted(c, option, f"trap 'exit 9' {name}")
    c.out(f"scancel {job}")
    assert c.reap(child) == 9


def test_cancelling_ends_the_steps(c):
    child = c.spawn("salloc srun sh -c", f"touch up; exec {c.SLEEP}")
    c.wait_file("up")
    c.out("scancel", *c.queued())
    assert c.reap(child) == 143
