"""Suspects, lemons, and nodes that are back from repair."""

from answers import health
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

KEEN = "[health.lemons]\nsuspect_score = 2\nhold_score = 5\n"


def give_each_job_to_the_user_of_its_name(c, database):
    """A local cluster may have only one user to run jobs as."""
    c.kill("controller")
    sql = "UPDATE jobs SET uid = CAST(name AS INTEGER)"
    if database.startswith("sqlite"):
        with closing(sqlite3.connect(database.removeprefix("sqlite://"))) as connection, connection:
            connection.execute(sql)
    else:
        subprocess.run([max(Path("/usr/lib/postgresql").glob("*/bin/psql")), database, "-qc", sql], check=True)
    c.up()


def test_failures_count_only_across_users_and_are_found_again_after_a_restart(local, database):
    def fail_on_node1(users):
        for user in users:
            failed = c.finished(f"-J {user} -w node1", "exit 1", "FAILED")
            c.finished(f"-J {user} -w node4")
        return failed

    c = local.up("--database", database, config=KEEN)
    for user in range(5001, 5006):
        c.out(f"sbatch --wait -J {user} -w node4 --array=1-4 --wrap true")
    fail_on_node1(range(5001, 5004))
    assert health(c, "node1")["findings"] == []

    give_each_job_to_the_user_of_its_name(c, database)
    c.until(lambda: health(c, "node1")["suspect"])
    assert "Warning for node1: Suspect: different people's jobs fail here" in c.out("drover health")
    assert "3 of 3 jobs failed here, for 3 users" in c.out("drover health node1")
    page = c.out("drover why node1")
    assert "not trusted with every job" in page and "3 of 3 jobs failed here" in page and "used last" in page
    assert c.out("srun -J 5001 printenv SLURMD_NODENAME") == "node2\n"

    last = fail_on_node1(range(5004, 5006))
    give_each_job_to_the_user_of_its_name(c, database)
    c.shows("sinfo -h -R -o '%N %E'", ["node1 Lemon: different people's jobs keep failing here"])
    shown = c.out("drover health node1")
    assert f"the latest to fail were jobs {last}," in shown and "It is given work again at" in shown

    c.out("scontrol update NodeName=node1 State=RESUME")
    c.kill("controller")
    c.up()
    c.finished("-w node1")
    assert (health(c, "node1")["findings"], c.node_state("node1")) == ([], "idle")


def test_a_node_that_is_back_from_repair_is_used_last_and_no_job_starves(local):
    for node in local.NODES:
        local.port(node)
    c = local.up(config="[health]\nquiet_period = '1s'\n[health.lemons]\nwide_job = 3\nwide_job_wait = '5s'\n")
    c.pull_cable("node1")
    c.becomes(lambda: c.node_state("node1"), "drained")
    c.port("node1")
    c.becomes(lambda: c.node_state("node1"), "idle")
    assert "It is back from repair" in c.out("drover health node1")
    assert "Back from repair, node1: used last" in c.out("drover health")

    def nodes(options):
        return c.queue(c.finished(options), "%N")

    assert [nodes(it) for it in ("-N1", "-N3", "-N4", "-N3 -w node1")] == [
        "node2",
        "node[2-4]",
        "node[1-4]",
        "node[1-3]",
    ]
    c.running("--exclusive")
    waiting = c.submit("-N3")
    c.wait_state(waiting, "COMPLETED")
    (times,) = c.acct(waiting, "Submit,Start,NodeList")
    submitted, started, where = times.split("|")
    assert where == "node[1,3-4]" and started > submitted

    c.out("scontrol update NodeName=node1 State=RESUME Force=yes")
    assert (health(c, "node1")["back_from_repair_until"], nodes("-N1")) == (None, "node1")
