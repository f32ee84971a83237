"""Leases, witnesses and the fence program, as far as one network shows them. `tests/chaos` cuts cables."""

import signal
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow
BEATS = "echo $$ > pid; until [ -e gate ]; do echo >> beats; sleep 0.1; done"


def is_frozen(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "T"


def outlast_the_patience(c):
    """A job's own heartbeats count off 24 s."""
    goal = len(c.until(lambda: c.read("beats"))) + 240
    c.until(lambda: len(c.read("beats")) >= goal, timeout=2 * c.DEADLINE)


def test_a_controller_that_was_away_for_longer_than_the_patience_marks_no_node_down_and_stops_no_job(c):
    job = c.running("-N2", BEATS)
    c.kill("controller")
    outlast_the_patience(c)
    c.up()
    c.open_gate()
    c.becomes(lambda: c.attempts(job), ["COMPLETED|node[1-2]"])
    assert "Not responding" not in c.out("drover events") and "frozen" not in c.log("node1") + c.log("node2")


def test_a_job_outlasts_an_agent_that_was_stopped_on_purpose(c):
    job = c.running("-w node1", f"{BEATS}; exit 3")
    c.kill("node1", signal.SIGTERM)
    outlast_the_patience(c)
    c.up()
    c.open_gate()
    c.becomes(lambda: c.attempts(job, "State,ExitCode"), ["FAILED|3:0"])
    assert "frozen" not in c.log("node1")


def test_a_job_that_nobody_vouches_for_is_frozen_until_the_controller_thaws_it(c):
    job = c.running("-w node1 --patience=6s", BEATS)
    pid = c.pid_in("pid")
    for daemon in ("controller", "node2", "node3"):
        c.kill(daemon)
    c.until(lambda: is_frozen(pid))
    c.up()
    c.open_gate()
    c.becomes(lambda: c.attempts(job), ["COMPLETED|node1"])
    assert f"job {job} was frozen while nobody renewed its lease" in c.out("drover events")


def test_a_frozen_job_that_was_given_up_gets_no_chance_to_write_again(c):
    job = c.running("--patience=6s", f"trap 'touch saved' TERM; [ -n \"$SLURM_RESTART_COUNT\" ] || {{ {BEATS}; }}")
    pid = c.pid_in("pid")
    c.pause("node1")
    c.wait_state(job, "COMPLETED")
    assert is_frozen(pid)
    beats = c.read("beats")
    c.resume("node1")
    c.until(lambda: not c.alive(pid))
    assert (c.read("beats"), c.read("saved")) == (beats, None)


def test_two_nodes_rely_on_the_fence_program(local):
    fence = local.write("fence", f'#!/bin/sh\necho "$@" >> {local.dir}/fenced; kill -9 $(cat {local.dir}/pid)\n', True)
    c = local.up("--nodes", "2", config=f"patience = '6s'\nfence_program = '{local.dir / fence}'")
    job = c.running("", f'[ -n "$SLURM_RESTART_COUNT" ] || {{ {BEATS}; }}')
    c.pid_in("pid")
    c.kill("node1")
    c.until(lambda: "known to have stopped on node1" in c.out(f"drover why {job}"))
    c.wait_state(job, "COMPLETED")
    assert c.attempts(job, "State,SystemComment") == ["NODE_FAIL|node1: not responding, and fenced", "COMPLETED|"]
    assert c.read("fenced") == "node1\n"
