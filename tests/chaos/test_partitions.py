"""One fault at a time, with cables that are really cut."""

import os

import diary
import pytest
from site_under_test import CONTROLLERS, NODES, RACKS

pytestmark = pytest.mark.slow
OUTAGE = int(os.environ.get("DROVER_TEST_OUTAGE", "30"))


def start(c, options):
    diary.prepare(c)
    job = c.sbatch(options, "job", "a", "0", "3")
    c.until(lambda: sum(line.event == "start" for line in diary.read(c, "a")) == 2)
    return job


@pytest.mark.parametrize("cut, ways", [(["node1"], ["in", "out"]), (RACKS["a"], ["in", "out"]), (RACKS["a"], ["in"])])
def test_what_is_cut_off_has_stopped_its_job_before_the_next_attempt_starts(c, cut, ways):
    job = start(c, "-N2")
    assert {line.node for line in diary.read(c, "a")} == set(RACKS["a"])
    with c.network.partition(cut, ways=ways):
        c.until(lambda: sum(line.attempt == 1 for line in diary.read(c, "a")) > 20)
        assert "is frozen" in c.log("node1")
    c.until(lambda: not list(c.home.glob("node[12]/spool/*-0")))
    c.open_gate()
    c.wait_until_idle()
    assert list(diary.violations(diary.read(c, "a"))) == []
    assert c.acct(job, "State", "-X -D") == ["NODE_FAIL", "FAILED"] and "assumed" not in c.out("drover events")


@pytest.mark.parametrize("away", [CONTROLLERS, ["database"], [*CONTROLLERS, "database"]], ids=" and ".join)
def test_no_job_is_stopped_or_requeued_while_the_controller_is_away(c, away):
    job = start(c, "-N2")
    with c.network.partition(away):
        # A controller that has its database would miss the job's srun after 50 s.
        seconds = max(OUTAGE, 60) if len(away) == 3 else OUTAGE
        goal = len(diary.read(c, "a")) + 2 * 4 * seconds
        c.until(lambda: c.read("diary/a").count("\n") >= goal, timeout=2 * seconds + c.DEADLINE)
        # The first call may vanish into a connection that is not yet known to be dead.
        c.until(lambda: "Unable to contact slurm controller" in c.run("squeue", env={"DROVER_TIMEOUT": "8"}).err)
    c.until(lambda: c.run("sinfo -h -o %D -t idle,mix").lines == ["6"] and "*" not in c.out("sinfo -h -o %t"))
    c.open_gate()
    c.wait_acct(job, "State,ExitCode", ["FAILED|3:0"], "-X -D")
    assert not any("frozen" in c.log(node) for node in RACKS["a"])


@pytest.mark.parametrize("outside", [None, ["database"], ["login", *NODES]], ids=["all", "database", "nodes"])
def test_a_leader_that_is_cut_off_gives_way(c, outside):
    job = start(c, "-N2")
    with c.network.partition(["head1"], outside):
        c.until(lambda: c.leader() == "head2")
        c.finished("-N6")
        c.open_gate()
        c.wait_acct(job, "State,ExitCode", ["FAILED|3:0"], "-X -D")
    c.until(lambda: "stands by" in c.log("head1"))
