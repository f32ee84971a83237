"""scancel: its filters, questions, messages and exit statuses."""


def remaining(c):
    return sorted(c.lines("squeue -h -r -t PD,R -o %i"))


def test_jobs_that_are_gone_are_mentioned_only_on_request(c):
    done = c.finished()
    result = c.run(f"scancel {done} {c.UNKNOWN_JOB} {c.UNKNOWN_JOB}_3")
    assert (result.rc, result.err) == (0, "")
    c.refused(
        f"scancel -v {c.UNKNOWN_JOB}", f"Kill job error on job id {c.UNKNOWN_JOB}: Invalid job id specified", rc=0
    )
    c.refused(f"scancel -v {done}", f"job id {done}: Job/step already completing or completed", rc=0)


def test_signal_for_a_job_that_is_gone_is_an_error(c):
    for job in (c.finished(), c.UNKNOWN_JOB):
        c.refused(f"scancel -s USR1 {job}", f"Kill job error on job id {job}: Invalid job id specified")
        assert c.run(f"scancel -Q -s USR1 {job}").err == ""


def test_steps_that_are_not_there(c):
    job = c.running()
    c.refused(f"scancel {c.UNKNOWN_JOB}.0", f"Kill job error on job step id {c.UNKNOWN_JOB}.0: Invalid job id")
    c.refused(f"scancel {job}.7", "Invalid job id specified", rc=225)
    assert remaining(c) == [job]


def test_verbose(c):
    job, busy = c.held(), c.running()
    assert f"scancel: Terminating job {job}\n" in c.run(f"scancel -v {job}").err
    assert f"scancel: Signal 18 to batch job {busy}\n" in c.run(f"scancel -v -b -s CONT {busy}").err
    assert f"scancel: Signal 18 to full job {busy}\n" in c.run(f"scancel -v -f -b -s CONT {busy}").err
    c.refused("scancel -v -n other", "No active jobs match ALL job filters, including: job_name=other", rc=0)


def test_interactive(c):
    keep, drop = c.held("-J keep"), c.held("-J drop")
    asked = c.out(f"scancel -i -u {c.user}", stdin="maybe\nn\ny\n")
    questions = [
        f"Cancel job_id={job} name={name} partition=main [y/n]? " for job, name in [(keep, "keep"), (drop, "drop")]
    ]
    assert asked == questions[0] * 2 + questions[1]
    assert remaining(c) == [keep]


def test_filters_narrow_the_jobs_that_are_named(c):
    drop, keep, unnamed = c.held("-J twin"), c.held("-J other"), c.held("-J twin")
    c.out(f"scancel -n twin {drop},{keep}")
    assert remaining(c) == sorted([keep, unnamed])


def test_filters_in_the_environment(c):
    keep, _ = c.held("-J keep"), c.held("-J drop")
    c.out("scancel", env={"SCANCEL_NAME": "drop", "SCANCEL_STATE": "pd", "SCANCEL_USER": c.user})
    assert remaining(c) == [keep]
    assert c.run(f"scancel {keep}", env={"SCANCEL_INTERACTIVE": "false", "SCANCEL_VERBOSE": "F"}).out == ""
    assert remaining(c) == []


def test_t_means_true_in_a_variable(c):
    job = c.held()
    assert "[y/n]" in c.out(f"scancel {job}", stdin="n\n", env={"SCANCEL_INTERACTIVE": "T"})
    assert remaining(c) == [job]


def test_by_node_and_key(c):
    first, _, _ = c.running("-w node1"), c.running("-w node[2-3]"), c.running("-w node4")
    keyed = c.held("--wckey=drop")
    c.out("scancel -w node3")
    c.out(f"scancel -w ./{c.write('nodes', 'node4' + chr(10))}")
    assert remaining(c) == sorted([first, keyed])
    c.out("scancel --wckey=drop")
    assert remaining(c) == [first]


def test_array_lists_and_wildcard(c):
    array = c.held("--array=1-8")
    c.out(f"scancel {array}_[1,3-4] {array}_8")
    assert remaining(c) == [f"{array}_{index}" for index in (2, 5, 6, 7)]
    c.out(f"scancel {array}_*")
    assert remaining(c) == []


def test_only_the_waiting_elements_of_an_array(c):
    array = c.submit("--array=1-4%1", c.SLEEP)
    c.shows("squeue -h -t R -o %i", [f"{array}_1"])
    c.out(f"scancel -t PENDING {array}")
    assert remaining(c) == [f"{array}_1"]


def test_step_of_an_array_element(c):
    array = c.submit("--array=3", f"srun sh -c 'touch ready; exec {c.SLEEP}' 2>/dev/null; touch after")
    c.wait_file("ready")
    c.out(f"scancel {array}_3.0")
    c.wait_file("after")


def test_clusters(c):
    first, second = c.held(), c.held()
    c.refused(f"scancel -M elsewhere {first}", "No cluster 'elsewhere' known")
    assert remaining(c) == sorted([first, second])
    c.out(f"scancel --clusters=all {first}")
    c.out(f"scancel --ctld -M local {second}")
    assert remaining(c) == []


def test_bad_requests(c):
    job = c.held()
    for word in (f"{job}_x", f"{job}.x", f"{job}_[1-", "0"):
        c.refused(f"scancel {word}", "Invalid job id")
    c.refused(f"scancel -s LOUD {job}", "Unknown job signal: LOUD")
    c.refused("scancel -t asleep", "Invalid job state specified: asleep")
    c.refused("scancel -u no-such-user", "Invalid user name: no-such-user")
    c.refused("scancel --batch -s USR1", "No job identification provided")
    assert remaining(c) == [job]
