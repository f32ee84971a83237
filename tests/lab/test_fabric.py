"""Faults that a port's state does not show, found by the real probe. Each takes out one node, which returns unaided."""

import json

import pytest

DEAD = "rxe0 port 1 is ACTIVE, but RDMA fails"
FIRST_ATTEMPT_HANGS = 'echo $SLURM_JOB_NODELIST; [ -n "$SLURM_RESTART_COUNT" ] || sleep 600'


@pytest.fixture
def lab(lab):
    lab.until(lambda: all("BASELINE" in lab.run(f"drover health node{node}").stdout for node in (1, 2, 3)))
    return lab


@pytest.fixture
def frequent_measuring(lab):
    with lab.configured("[health.probes]\nfull_interval = '20s'\n"):
        yield


def events(lab, since):
    return json.loads(lab.run("drover events --json -n 1000", check=True).stdout)[since:]


def assert_only_held(lab, node, since):
    """And that it returns."""
    lab.shows("sinfo -h -o '%N %t'", ["node[1-3] idle"])
    story = [(event["kind"], event["node"]) for event in events(lab, since)]
    assert {name for kind, name in story if kind in ("hold", "capped")} == {node}
    assert ("return", node) in story and not any(kind == "resume" for kind, _ in story)


def test_a_black_hole_behind_an_active_port_is_swapped_out_before_a_job(lab):
    since = len(events(lab, 0))
    lab.vm("blackhole", 2, "on")
    try:
        job = lab.submit("-N2 --no-requeue -o swapped.out", "srun true")
        lab.shows(f"sacct -X -D -n -P -j {job} -o State,NodeList", ["COMPLETED|node[1,3]"])
        assert lab.lines("sinfo -h -t drain -o '%N %E'") == [f"node2 {DEAD}"]
        test = lab.run("drover fabric test --light")
        assert test.returncode == 1 and test.stdout.count("is to blame") == 1
        assert "node2 rxe0 port 1 is to blame: RDMA fails" in test.stdout
    finally:
        lab.vm("blackhole", 2, "off")
    assert_only_held(lab, "node2", since)


@pytest.mark.long
def test_a_slow_link_is_found_on_an_idle_node(lab, frequent_measuring):
    since = len(events(lab, 0))
    lab.vm("slow", 3, "rate", "2mbit")
    try:
        lab.shows("sinfo -h -t drain -o '%N %E'", ["node3 rxe0 port 1 is slow"])
        assert lab.lines("srun -N2 printenv SLURM_JOB_NODELIST") == ["node[1-2]"] * 2
    finally:
        lab.vm("slow", 3, "off")
    assert_only_held(lab, "node3", since)


def test_a_job_whose_machine_freezes_runs_elsewhere(lab):
    since = len(events(lab, 0))
    job = lab.submit("-N2 -o frozen.out", FIRST_ATTEMPT_HANGS)
    lab.until(lambda: lab.read("frozen.out") == "node[1-2]\n")
    lab.vm("freeze", 2)
    try:
        lab.shows(f"sacct -X -D -n -P -j {job} -o State,NodeList", ["NODE_FAIL|node[1-2]", "COMPLETED|node[1,3]"])
    finally:
        lab.vm("thaw", 2)
    assert_only_held(lab, "node2", since)
