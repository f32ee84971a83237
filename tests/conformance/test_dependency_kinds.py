"""--dependency: its spellings, jobs that have already ended, array elements, and any-of lists."""

import time

import pytest

RUNS, NEVER = "COMPLETED None", "PENDING DependencyNeverSatisfied"


def fates(c, expected):
    """Submits a job for each dependency, and waits until each has met its fate."""
    jobs = {text: c.submit(f"-d {text}") for text in expected}

    def seen():
        states = dict(
            line.split(" ", 1) for line in c.lines("squeue -h -t all -j", ",".join(jobs.values()), "-o%i %T %r")
        )
        return {text: states.get(job) for text, job in jobs.items()}

    c.becomes(seen, expected)


def test_spellings(c):
    a, b, array = c.held(), c.held(), c.held("-a 1-3")
    expected = {
        a: f"afterany:{a}",
        f"{a},{b}": f"afterany:{a},afterany:{b}",
        f"AFTEROK:{a}:{a}": f"afterok:{a}",
        f"after:{a}+5:{b}+2": f"after:{a}+5,after:{b}+2",
        f"afterok:{a}:{b}?singleton": f"afterok:{a}?afterok:{b}?singleton",
        f"singleton,afternotok:{a}": f"singleton,afternotok:{a}",
        f"afterok:{array}": f"afterok:{array}_*",
        f"aftercorr:{array}_*": f"aftercorr:{array}_*",
        f"afterany:{array}_2": f"afterany:{array}_2",
        f"afterok:{array}_[1-2]": f"afterok:{array}_1,afterok:{array}_2",
        "0": "(null)",
        "": "(null)",
    }
    shown = {text: c.queue(c.held(f"--dependency={text}"), "%E") for text in expected}
    assert {text: value.replace("(unfulfilled)", "") for text, value in shown.items()} == expected


def test_incomplete_lists_are_refused(c):
    job = c.held()
    for text in ("afterok", "afterok:", "afterok:0", f"afterok:{job}:", f"afterok:{job},"):
        c.refused(f"sbatch -d {text} --wrap true", "Job dependency problem")


def test_jobs_that_ended_before_the_submission(c):
    good, bad, cancelled = c.submit(), c.submit("", "false"), c.held()
    c.out(f"scancel {cancelled}")
    c.wait_empty()
    table = {
        "after": (RUNS, RUNS, RUNS),
        "afterany": (RUNS, RUNS, RUNS),
        "afterok": (RUNS, NEVER, NEVER),
        "afternotok": (NEVER, RUNS, RUNS),
    }
    jobs = (good, bad, cancelled)
    fates(c, {f"{kind}:{job}": fate for kind, row in table.items() for job, fate in zip(jobs, row, strict=True)})


def test_afterany_on_a_job_nobody_knows_is_met(c):
    c.finished(f"-d afterany:{c.UNKNOWN_JOB}")


def test_an_array_that_partly_failed(c):
    array = c.submit("-a 0-1", "exit $SLURM_ARRAY_TASK_ID")
    fates(
        c,
        {
            f"afterok:{array}": NEVER,
            f"afternotok:{array}": RUNS,
            f"afterany:{array}": RUNS,
            f"afterok:{array}_0": RUNS,
            f"afterok:{array}_1": NEVER,
            f"afternotok:{array}_0": NEVER,
        },
    )


def test_one_element_does_not_wait_for_the_others(c):
    array = c.held("-a 1-3")
    second, third = c.submit(f"-d afterok:{array}_2"), c.submit(f"-d afterok:{array}_3")
    c.out(f"scontrol release {array}_2")
    c.wait_state(second, "COMPLETED")
    c.wait_pending(third, "Dependency")


def test_aftercorr_strands_only_the_partner_of_a_failed_element(c):
    first = c.submit("-a 0-2", "exit $((SLURM_ARRAY_TASK_ID == 1))")
    second = c.submit(f"-a 0-2 -d aftercorr:{first}")
    c.becomes(lambda: [c.queue(f"{second}_{index}", "%T %r") for index in range(3)], [RUNS, NEVER, RUNS])


def test_any_of_fails_with_its_last_member_and_all_of_with_its_first(c):
    bad, waiting = c.finished("", "false", state="FAILED"), c.held()
    fates(
        c,
        {
            f"afterok:{bad}?afterok:{waiting}": "PENDING Dependency",
            f"afterok:{bad}?afternotok:{bad}": RUNS,
            f"afterok:{bad}?aftercorr:{bad}": NEVER,
            f"afterok:{bad},afterok:{waiting}": NEVER,
        },
    )


def test_kill_on_invalid_dep_brings_down_a_chain(c):
    first = c.held()
    second = c.submit(f"-d afterok:{first} --kill-on-invalid-dep=yes")
    third = c.submit(f"-d afterok:{second} --kill-on-invalid-dep=yes")
    kept = c.submit(f"-d afterok:{first} --kill-on-invalid-dep=no")
    c.out(f"scancel {first}")
    c.wait_state(third, "CANCELLED")
    assert c.queue(second, "%T %r") == "CANCELLED DependencyNeverSatisfied"
    c.wait_pending(kept, "DependencyNeverSatisfied")


def test_singletons_run_one_at_a_time_in_order(c):
    for number in range(3):
        c.submit("-J queue -d singleton", f"echo in {number} >> log; sleep 0.1; echo out >> log")
    c.wait_empty()
    assert c.read("log") == "in 0\nout\nin 1\nout\nin 2\nout\n"


def test_srun_waits_for_a_dependency_and_a_job_is_told_its_own(c):
    first = c.submit("", "sleep 0.3; echo made > product")
    second = c.submit(f"-d afterok:{first}", "echo $SLURM_JOB_DEPENDENCY")
    assert c.out(f"srun -d afterok:{first} cat product") == "made\n"
    assert c.output(second) == f"afterok:{first}\n"


@pytest.mark.slow
def test_after_with_minutes_counts_from_the_start(c):
    before = time.time()
    first = c.running()
    second = c.submit(f"-d after:{first}+1", "date +%s")
    c.wait_state(second, "COMPLETED", timeout=200)
    assert int(c.output(second)) >= before + 59
