"""`drover why`, for nodes and for jobs."""

import json
from answers import why

import pytest

FIRST_ATTEMPT_HANGS = '[ -n "$SLURM_RESTART_COUNT" ] || srun sleep 600'
PULLED = "mlx5_0 port 1 DOWN (Polling)"


def says(c, name, *phrases):
    c.until(lambda: c.out(f"drover why {name}"), lambda page: all(phrase in page for phrase in phrases))


@pytest.fixture
def cabled(local):
    for node in local.NODES:
        local.port(node)
    return local


def test_a_node_from_its_fault_to_its_return_and_the_jobs_that_it_cost(cabled):
    c = cabled.up(config="[health]\nevict_after = '1s'\n")
    says(c, "node2", "node2 is in service. No job runs there.")
    job = c.running("-N2 -C rdma", FIRST_ATTEMPT_HANGS)
    c.pull_cable("node2")
    c.wait_state(job, "COMPLETED")
    cost = f"job {job} of {c.user} failed on node[1-2]; it ran again on node[1,3], and is COMPLETED"
    says(c, "node2", "node2 has been out of service since", "Held by the ports check", PULLED, "Check the cable", cost)
    answer = why(c, "node2")
    c.has(answer, node="node2", standing="out_of_service", state="drained", returns_at=None)
    c.has(answer["lost_jobs"][0], job=int(job), attempt=0, reran_on="node[1,3]", state="COMPLETED")
    assert answer["since"] == next(event["at"] for event in answer["events"] if event["kind"] == "hold")
    assert why(c, "node1")["lost_jobs"] == []

    says(c, job, f"Job {job} of {c.user} is COMPLETED: it ran on node[1,3]", f"and failed through node2: {PULLED}")
    answer = why(c, job)
    assert [(it["attempt"], it["state"], it["nodes"]) for it in answer["attempts"]] == [(0, "NODE_FAIL", "node[1-2]")]
    assert [event["kind"] for event in answer["events"]] == ["failure", "requeue", "rerun"]

    c.port("node2")
    says(c, "node2", "Unless it fails again, it returns by itself at", "The fault is over.")
    assert "Check the cable" not in c.out("drover why node2") + c.out("drover health node2")
    answer = why(c, "node2")
    assert answer["returns_at"] == answer["events"][-1]["at"] + 300
    c.out("scontrol update NodeName=node2 State=RESUME")
    says(c, "node2", "node2 is in service, but is not trusted with every job.", "back from repair", cost)
    c.out("scontrol update NodeName=node2 State=RESUME Force=yes")
    says(c, "node2", "node2 is in service.", cost)


def test_a_coming_eviction_and_a_job_that_waits_for_a_repair(cabled):
    c = cabled.up(config="[health]\nevict_after = '1h'\n")
    running = c.running("-N2 -C rdma")
    c.pull_cable("node2")
    says(c, "node2", f"Job {running} runs there.", "(in 59m", f"requeued if they use RDMA: {running}")
    says(c, running, "is RUNNING", f"node2: {PULLED}", "drover why node2")
    c.out("scontrol update NodeName=node4 State=DRAIN Reason=fans")
    says(c, "node4", f"Held by {c.user}", "until an administrator resumes it", "NodeName=node4 State=RESUME")
    says(c, c.submit("-N4"), "could not hold it even if they were idle", f"node2: {PULLED}", "node4: fans")
    picky = c.submit("-w node4")
    says(c, picky, "node4: fans")
    assert "node2" not in c.out(f"drover why {picky}")


def test_nodes_that_are_beyond_the_cap_only_observed_or_silent(cabled):
    c = cabled.up(config="[health]\ncap = 1\n")
    c.pull_cable("node1")
    c.becomes(lambda: c.node_state("node1"), "drained")
    c.pull_cable("node2")
    says(c, "node2", "node2 has taken single-node jobs only since", PULLED, "fail together: node[1-2]", "a switch")
    assert why(c, "node2")["standing"] == "capped"

    c.write("drover.toml", "[health]\nobserve = ['ports']\n")
    c.out("scontrol reconfigure")
    c.pull_cable("node3")
    says(c, "node3", "node3 is in service.", f"set to observe only: {PULLED}", "Check the cable")

    c.kill("node4")
    says(c, "node4", "node4 has been silent since", "runs `drover agent`")


def test_jobs_that_wait_and_the_advice_that_starts_them(local):
    c = local.up(config="[licenses]\nsolver = 1\n[partition.main]\nmax_time = 60\n")
    first = c.running("-L solver")
    cases = [
        ("--hold", "It is held.", "scontrol release {}"),
        (f"-d afterok:{first}", f"other jobs: afterok:{first}(unfulfilled)", "scontrol update JobId={} Dependency="),
        ("--begin now+1hour", "It may not start before", "scontrol update JobId={} StartTime=now"),
        ("-t 90", "Partition main allows 01:00:00.", "scontrol update JobId={} TimeLimit=TIME"),
    ]
    for options, cause, advice in cases:
        job = c.submit(options)
        says(c, job, "is PENDING", cause, advice.format(job))
        c.out(advice.format(job).replace("TIME", "5"))
        c.wait_state(job, "COMPLETED")
    says(c, c.submit("-L solver"), "It needs 1 of solver; 1 of 1 are in use.")
    wide = c.submit("-N4 --exclusive")
    says(c, wide, "It is first in line", "It is expected to start by")
    assert why(c, wide)["reason"] == "Resources"


def test_jobs_that_have_ended_and_arrays(c):
    says(c, c.finished(wrap="exit 3", state="FAILED"), "is FAILED", "It exited with status 3.")
    says(c, c.finished(wrap="kill -SEGV $$", state="FAILED"), "It was killed by SIGSEGV.")
    held = c.held()
    c.out(f"scancel {held}")
    says(c, held, "while it was waiting", f"It was cancelled by {c.user}.")

    lost = c.running("--no-requeue -w node3")
    c.out("scontrol update NodeName=node3 State=DOWN Reason=smoke")
    says(c, lost, "is NODE_FAIL", f"through node3: set down by {c.user}: smoke", "drover why node3", "with --requeue")
    says(c, "node3", f"job {lost} of {c.user} failed on node3; it was not run again")

    array = c.submit("--array 0-9%2", "[ $SLURM_ARRAY_TASK_ID -lt 3 ] && exit 1; sleep 600")
    says(c, array, "has 5 PENDING, 2 RUNNING, 3 FAILED.", "(and 2 alike): It exited with status 1.", "its throttle")
    assert why(c, array)["elements"] == {"PENDING": 5, "RUNNING": 2, "FAILED": 3}
    says(c, f"{array}_4", f"Job {array}_4 of {c.user} is RUNNING")


def test_a_name_that_is_nobodys(c):
    job = c.held("-J fit")
    c.refused("drover why 99", "there is no job or node '99'")
    c.refused("drover why nod2", "did you mean 'node2'?")
    c.refused("drover why fit", f"give the id of a job with that name: {job}")
    c.refused(f"drover why {job}.0", f"ask about its job, {job}")
    c.refused("drover why node[1-2]", "name one at a time")
    c.refused("drover why --job node1", "there is no job 'node1'")
    c.refused(f"drover why --node {job}", f"there is no node '{job}'")
    c.refused("drover why ''", "there is no job or node ''")


def test_a_name_that_is_a_jobs_and_a_nodes(c):
    job, token = c.held(), c.out("drover token").strip()
    port = next(line for line in c.lines("scontrol show config") if line.startswith("SlurmctldPort")).split()[-1]
    options = f"--controller 127.0.0.1:{port} --listen 127.0.0.1:0 --state-dir {c.dir}/agent --sysfs {c.sysfs}"
    agent = c.spawn(f"drover agent --name {job} {options} --token {token}")
    c.until(lambda: "is in service" in c.run(f"drover why --node {job}").out)
    c.refused(f"drover why {job}", f"{job} is both a job and a node; add --job or --node")
    assert (why(c, f"--job {job}")["job"], why(c, f"--node {job}")["node"]) == (int(job), job)
    agent.terminate()
    c.reap(agent)


def test_a_reboot_that_waits_for_a_job(local):
    c = local.up(config="[health.reboot]\nprogram = '/bin/true'\n")
    job = c.running("-w node2")
    c.out("scontrol reboot ASAP node2")
    says(c, "node2", f"Job {job} runs there.", "Held by a reboot", "scontrol cancel_reboot node2")
    (sentence,) = json.loads(c.out("drover health node2 --json"))["upkeep"]
    assert why(c, "node2")["next"] == ["Its jobs may run to their end.", sentence]
