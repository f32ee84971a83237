"""What a hold, a suspension or a requeue means to the job's processes, its array and the jobs that wait for it."""

from pathlib import Path


def process_state(c, name):
    pid = c.until(lambda: c.read(name), lambda text: text and text.endswith("\n")).strip()
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]


def run_again(c, job):
    """Slurm would otherwise hold a requeued job back for two minutes."""
    c.until(lambda: c.queue(job, "%t %Q"), lambda text: text in ("PD 0", "RH 0"))
    c.out(f"scontrol update JobId={job} StartTime=now")
    c.out(f"scontrol release {job}")


def test_suspension_stops_the_tasks_on_every_node(c):
    job = c.submit("-N2", "srun sh -c 'echo $$ > pid-$SLURM_PROCID; exec sleep 600'")

    def states():
        return [process_state(c, f"pid-{rank}") for rank in (0, 1)]

    c.becomes(states, ["S", "S"])
    c.out(f"scontrol suspend {job}")
    c.becomes(states, ["T", "T"])
    c.out(f"scontrol resume {job}")
    c.becomes(states, ["S", "S"])


def test_a_suspended_job_keeps_its_memory_and_its_gpus(c):
    job = c.running("-w node1 --mem=6G --gres=gpu:2", c.GATE)
    c.out(f"scontrol suspend {job}")
    for request in ("--mem=3G", "--mem=1G --gres=gpu:1"):
        other = c.submit(f"-w node1 {request}")
        c.wait_pending(other, "Resources")
        c.out(f"scancel {other}")


def test_an_array_is_suspended_whole_or_by_element(c):
    array = c.submit("-a 1-2", c.SLEEP)

    def states():
        return sorted(c.lines("squeue -h -o %K%t"))

    c.becomes(states, ["1R", "2R"])
    c.out(f"scontrol suspend {array}")
    c.out(f"scontrol resume {array}_2")
    assert states() == ["1S", "2R"]


def test_a_dependent_waits_for_the_attempt_after_a_requeue(c):
    first = c.running("", f'[ -n "$SLURM_RESTART_COUNT" ] || {c.SLEEP}; echo made > product')
    second = c.submit(f"-d afterany:{first}", "cat product")
    c.out(f"scontrol requeuehold {first}")
    run_again(c, first)
    assert c.output(second) == "made\n"


def test_a_failed_element_runs_again_as_itself(c):
    script = 'echo $SLURM_ARRAY_TASK_ID $SLURM_JOB_ID; [ "$SLURM_ARRAY_TASK_ID$SLURM_RESTART_COUNT" != 2 ]'
    array = c.submit("-a 1-3 -o %a --open-mode=append", script)
    c.wait_empty()
    c.out(f"scontrol requeuehold {array}_2")
    run_again(c, f"{array}_2")
    c.wait_state(f"{array}_2", "COMPLETED")
    assert [len(c.read(str(index)).splitlines()) for index in (1, 2, 3)] == [1, 2, 1]
    assert len(set(c.read("2").splitlines())) == 1


def test_a_job_can_requeue_itself(c):
    job = c.submit("", f'[ -n "$SLURM_RESTART_COUNT" ] || {{ scontrol requeuehold $SLURM_JOB_ID; {c.SLEEP}; }}')
    c.becomes(lambda: c.job(job)["Restarts"], "1")
    run_again(c, job)
    c.wait_state(job, "COMPLETED")


def test_a_held_singleton_keeps_later_ones_waiting_until_it_is_gone(c):
    first = c.held("-J line -d singleton")
    second = c.submit("-J line -d singleton")
    c.wait_pending(second, "Dependency")
    c.out(f"scancel {first}")
    c.wait_state(second, "COMPLETED")


def test_a_circular_dependency_is_refused(c):
    first = c.held()
    second = c.submit(f"-d afterok:{first}")
    c.refused(f"scontrol update JobId={first} Dependency=afterok:{second}", "Circular job dependency")


def test_a_job_whose_dependency_failed_runs_with_another(c):
    bad = c.finished("", "false", state="FAILED")
    job = c.submit(f"-d afterok:{bad}")
    c.wait_pending(job, "DependencyNeverSatisfied")
    c.out(f"scontrol update JobId={job} Dependency=afterany:{bad}")
    c.wait_state(job, "COMPLETED")


def test_elements_of_a_large_array_are_cancelled_apart(c):
    array = c.held("-a 0-99999")
    c.out(f"scancel {array}_5 {array}_[1000-59999]")
    assert c.lines("squeue -h -o %i") == [f"{array}_[0-4,6-999,60000-99999]"]
    c.out(f"scontrol release {array}_99999")
    c.wait_state(f"{array}_99999", "COMPLETED")
