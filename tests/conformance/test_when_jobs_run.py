"""--begin, --deadline, --time-min, --nice, several partitions, --signal, --wait, and running an ended job again."""

import time
from datetime import datetime, timedelta


def eligible(c, begin):
    return datetime.fromisoformat(c.job(c.held(f"--begin='{begin}'"))["EligibleTime"])


def test_begin_dates(c):
    day, minute = datetime(2037, 3, 4), datetime(2037, 3, 4, 5, 6)
    expected = dict.fromkeys(("2037-03-04", "03/04/37", "030437", "03.04.37"), day)
    expected |= dict.fromkeys(("2037-03-04T05:06", "2037-03-04 05:06", "03/04/37-05:06"), minute)
    assert {text: eligible(c, text) for text in expected} == expected


def test_begin_offsets(c):
    for text, seconds in {
        "now+600": 600,
        "now+700seconds": 700,
        "now+90minutes": 5400,
        "now+1hour": 3600,
        "NOW+2HOURS": 7200,
        "now+3days": 3 * 86400,
        "now+1week": 7 * 86400,
    }.items():
        before = int(time.time())
        assert before <= eligible(c, text).timestamp() - seconds <= time.time(), text


def test_begin_at_a_time_of_day_means_the_next_one(c):
    for text, clock in {
        "midnight": "00:00:00",
        "noon": "12:00:00",
        "fika": "15:00:00",
        "teatime": "16:00:00",
        "01:07": "01:07:00",
        "23:07:30": "23:07:30",
        "4:30pm": "16:30:00",
        "12:10AM": "00:10:00",
        "tomorrow": "00:00:00",
    }.items():
        before = datetime.now().replace(microsecond=0)
        begin = eligible(c, text)
        assert (str(begin.time()), before <= begin <= before + timedelta(hours=25)) == (clock, True), text


def test_begin_in_the_past_runs_now_and_in_the_future_no_sooner(c):
    before = int(time.time())
    past, soon = c.submit("-b 2001-01-01"), c.submit("--begin=now+2", "date +%s")
    c.wait_state(past, "COMPLETED")
    assert int(c.output(soon)) >= before + 2


def test_impossible_times_are_refused(c):
    for text in ("soon", "25:00", "2037-13-01", "now+1fortnight"):
        c.refused(f"sbatch --begin={text} --wrap true", "Invalid --begin specification", rc=255)
    c.refused("sbatch --deadline=soon --wrap true", "Invalid --deadline specification", rc=255)
    c.refused("sbatch --deadline=2001-01-01 --wrap true", "Requested time limit is invalid")
    c.refused("sbatch --deadline=now+1hour --begin=now+2hours --wrap true", "Incompatible begin and deadline")
    c.refused("sbatch --time-min=20 -t 10 --wrap true", "Invalid time-min specification")


def test_job_that_cannot_meet_its_deadline_is_removed(c):
    late, fits = c.submit("--deadline=now+1hour -t 120", "touch ran"), c.submit("--deadline=2037-03-04 -t 120")
    c.wait_state(late, "DEADLINE")
    c.wait_state(fits, "COMPLETED")
    assert (c.queue(late, "%t %r"), c.read("ran")) == ("DL DeadLine", None)
    c.has(c.job(fits), Deadline="2037-03-04T00:00:00", TimeLimit="02:00:00")


def test_waiting_job_is_removed_once_it_is_too_late(c):
    c.running("-w node1 --exclusive")
    c.wait_state(c.submit("-w node1 -t 1 --deadline=now+62"), "DEADLINE", timeout=2 * c.DEADLINE)


def test_deadline_shortens_a_limit_that_may_give(c):
    for job in [c.submit(f"--deadline=now+1hour {limit}") for limit in ("-t 120 --time-min=10", "")]:
        c.wait_state(job, "COMPLETED")
        assert c.job(job)["TimeLimit"] in ("00:59:00", "01:00:00")


def test_time_min_lets_a_job_into_a_gap(c):
    c.running("-N3 --exclusive -t 60")
    c.wait_pending(c.submit("-N4 --exclusive -t 60"), "Resources")
    job = c.submit("-t 600 --time-min=10", c.SLEEP)
    c.wait_state(job, "RUNNING", timeout=2 * c.DEADLINE)
    assert c.job(job)["TimeMin"] == "00:10:00"
    c.until(lambda: c.job(job)["TimeLimit"], lambda limit: "00:10:00" <= limit <= "01:00:00")


def test_nice_values(c):
    assert [c.job(c.held(option))["Nice"] for option in ("", "--nice", "--nice=8000", "--nice=-5")] == [
        "0",
        "100",
        "8000",
        "-5",
    ]
    c.refused("sbatch --nice=2147483646 --wrap true", "Invalid --nice", rc=255)


def test_less_nice_job_overtakes(c):
    c.running("-w node1 --exclusive", c.GATE)
    for nice in (0, -500):
        c.submit(f"-w node1 --exclusive --nice={nice}", f"echo {nice} >> order")
    c.open_gate()
    c.wait_empty()
    assert c.read("order") == "-500\n0\n"


def test_several_partitions_give_the_one_that_can_run_the_job(c):
    c.add_partition("brief", "Nodes=node1 MaxTime=10")
    c.add_partition("pair", "Nodes=node[2-3]")
    assert c.queue(c.held("-p pair,brief"), "%P") == "pair,brief"
    show = "echo $SLURM_JOB_PARTITION $SLURM_JOB_NODELIST"
    long, wide = c.submit("-p brief,pair -t 20", show), c.submit("-p brief,pair -t 5 -N2", show)
    assert (c.output(long), c.output(wide), c.queue(long, "%P")) == ("pair node2\n", "pair node[2-3]\n", "pair")
    c.running("-p pair -N2 --exclusive")
    assert c.batch("-p pair,brief -t 5", show) == "brief node1\n"
    c.refused("sbatch -p main,nowhere --wrap true", "Invalid partition name specified")


def test_signal_spellings(c):
    for text in ("USR1", "sigusr2@5", "10@65535", "B:SIGTERM@300", "R:INT"):
        c.held(f"--signal={text}")
    for text in ("NOPE", "B:", "USR1@x", "USR1@65536", "0"):
        c.refused(f"sbatch --signal={text} --wrap true", "Invalid --signal specification", rc=255)
    c.refused("srun --signal=B:USR1 true", "Invalid --signal specification", rc=255)


def test_warning_signal_goes_to_the_steps_and_follows_a_changed_limit(c):
    task = "trap 'echo task warned; exit 0' USR2; touch up-$SLURM_PROCID; while :; do sleep 0.1; done"
    script = f"trap 'echo shell warned' USR2; srun sh {c.write('task.sh', task)}"
    job = c.submit("-N2 -t 60 --signal=USR2@600", script)
    c.becomes(lambda: len(c.files("up-*")), 2)
    c.out(f"scontrol update JobId={job} TimeLimit=5")
    lines = c.output(job).splitlines()
    assert [line for line in lines if "warned" in line] == ["task warned"] * 2


def test_wait_fails_for_a_job_that_a_signal_killed(c):
    result = c.run("sbatch --parsable --wrap", "kill -KILL $$", env={"SBATCH_WAIT": "1"})
    assert (result.rc, c.job(result.out.strip())["ExitCode"]) == (1, "0:9")


def test_wait_prints_the_id_at_once_and_its_death_spares_the_job(c):
    child = c.spawn("sbatch --wait --parsable --wrap", c.GATE)
    job = c.until(lambda: c.read("spawned.log")).strip()
    child.terminate()
    c.reap(child)
    c.open_gate()
    c.wait_state(job, "COMPLETED")


def test_ended_job_can_be_requeued(c):
    script = 'echo run ${SLURM_RESTART_COUNT:-0} $KEPT; [ -n "$SLURM_RESTART_COUNT" ]'
    job = c.finished("--open-mode=append", script, state="FAILED", env={"KEPT": "kept"})
    c.out(f"scontrol requeuehold {job}")
    c.has(c.job(job), JobState="PENDING", Restarts="1", Priority="0")
    # Slurm would otherwise hold a requeued job back for two minutes.
    c.out(f"scontrol update JobId={job} StartTime=now")
    c.out(f"scontrol release {job}")
    assert c.output(job) == "run 0 kept\nrun 1 kept\n"
    c.has(c.job(job), ExitCode="0:0")


def test_only_a_batch_job_that_has_started_can_be_requeued(c):
    c.refused(f"scontrol requeue {c.held()}", "Job is pending execution")
    c.refused(f"scontrol requeue {c.out('srun printenv SLURM_JOB_ID')}", "Only batch jobs are accepted")
