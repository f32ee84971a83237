"""The order in which jobs start, what is promised to those that wait, and which GPUs and features they get."""

import re
from datetime import datetime, timedelta

import pytest


def instant(text):
    return datetime.fromisoformat(text)


def test_jobs_start_in_the_order_of_their_priority(c):
    c.running("-w node1 --exclusive", c.GATE)
    jobs = [c.submit("-w node1 --exclusive", f"echo {name} >> order") for name in "abc"]
    for job, priority in zip(jobs, (10, 30, 20), strict=True):
        c.out(f"scontrol update JobId={job} Priority={priority}")
    assert [c.queue(job, "%Q") for job in jobs] == ["10", "30", "20"]
    c.open_gate()
    c.wait_empty()
    assert c.read("order") == "b\nc\na\n"


def test_a_waiting_job_is_told_when_and_where_it_will_start(c):
    first = c.running("-w node[2-3] --exclusive -t 60")
    second = c.submit("-w node[2-3] --exclusive -t 30")
    c.until(lambda: c.queue(second, "%Y"), lambda nodes: nodes == "node[2-3]", timeout=2 * c.DEADLINE)
    end = instant(c.job(first)["EndTime"])
    assert abs(instant(c.queue(second, "%S")) - end) <= timedelta(minutes=1)
    trial = c.run("sbatch --test-only -w node2 --exclusive -t 5 --wrap true").err
    assert instant(re.search(c.TIMESTAMP, trial)[0]) >= end - timedelta(minutes=1)


def test_small_jobs_do_not_keep_a_wide_one_waiting(c):
    c.running("-w node1 -t 10", c.GATE)
    wide = c.submit("-N4 --exclusive -t 10", "echo wide >> order")
    c.wait_pending(wide, "Resources")
    small = c.submit("-a 1-3 -t 20", "echo small >> order")
    c.until(lambda: c.queue(small, "%r"), lambda reason: reason in ("Priority", "Resources"))
    c.open_gate()
    c.wait_empty()
    assert c.read("order").split() == ["wide", "small", "small", "small"]


def test_jobs_that_cannot_start_at_all_hold_nobody_up(c):
    c.set_node("node4", "DRAIN")
    first = c.held("-N3 --exclusive")
    stuck = [c.submit(f"-N3 --exclusive {why}") for why in (f"-d afterok:{first}", "-b now+1hour", "-w node4")]
    c.finished("-N3 --exclusive")
    assert {c.state(job) for job in stuck} == {"PENDING"}


def test_constraints_combine_features(c):
    for node, features in {"node1": "a,x", "node2": "b", "node3": "b,x", "node4": "c"}.items():
        c.afterwards(f"scontrol update NodeName={node} AvailableFeatures= ActiveFeatures=")
        c.out(f"scontrol update NodeName={node} AvailableFeatures={features} ActiveFeatures={features}")
    expected = {
        "-C b&x": "node3",
        "-N2 -C a|c": "node[1,4]",
        "-N2 -C (a|b)&x": "node[1,3]",
        "-N2 -C [a|b]": "node[2-3]",
    }
    jobs = {options: c.submit(options, "echo $SLURM_JOB_NODELIST") for options in expected}
    assert {options: c.output(job).strip() for options, job in jobs.items()} == expected
    c.refused("sbatch -C a&nothing --wrap true", "Invalid feature specification")


def test_a_gpu_that_is_given_back_goes_to_the_next_job(c):
    show = "echo $CUDA_VISIBLE_DEVICES"
    first = c.running("-w node1 --gres=gpu:1", f"{show}; {c.GATE}")
    second = c.running("-w node1 --gres=gpu:1", f"{show}; {c.SLEEP}")
    third = c.submit("-w node1 --gres=gpu:1", show)
    c.open_gate()
    assert (c.output(third), c.output(first), c.read(f"slurm-{second}.out")) == ("0\n", "0\n", "1\n")


def test_gpus_per_task_bound_the_tasks_of_a_node(c):
    c.has(c.batch_env("-n3 --gpus-per-task=1"), SLURM_JOB_NUM_NODES="2", SLURM_TASKS_PER_NODE="2,1")
    c.has(c.batch_env("--gpus=2 --cpus-per-gpu=2"), SLURM_JOB_CPUS_PER_NODE="4", CUDA_VISIBLE_DEVICES="0,1")


def test_a_job_without_a_limit_runs_in_its_reservation_while_others_wait_for_the_end(c):
    c.reserve("work", "StartTime=now Duration=30 Nodes=ALL Flags=MAINT")
    outside = c.submit("-N4 --exclusive -t 5")
    c.until(lambda: c.queue(outside, "%r"), lambda reason: reason.startswith("ReqNodeNotAvail"))
    c.finished("--reservation=work -N4")
    assert c.state(outside) == "PENDING"


@pytest.mark.slow
def test_the_end_of_a_reservation_stops_its_jobs_and_holds_those_that_wait(c):
    c.reserve("brief", "StartTime=now Duration=30 Nodes=node1")
    running = c.running("--reservation=brief --exclusive")
    waiting = c.submit("--reservation=brief --exclusive")
    c.out("scontrol update Reservation=brief EndTime=now+2")
    c.wait_state(running, "TIMEOUT", timeout=200)
    c.becomes(lambda: c.queue(waiting, "%Q"), "0", timeout=200)
