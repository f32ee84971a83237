"""A database that is killed, slow or full, and a node whose disk is full."""

import contextlib
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow
KILLS = int(os.environ.get("DROVER_TEST_KILLS", "3"))
# Lays a small file system over a directory, with the same contents, and then becomes the same user again.
CRAMPED = (
    'cp -a "$0" "$0.copy" && mount -t tmpfs -o size=16m,mode=711 small "$0" && cp -a "$0.copy/." "$0" && '
    f'exec unshare --map-user={os.getuid()} --map-group={os.getgid()} "$@"'
)


def cramp(c, daemon, directory):
    """Gives the directory as the daemon now sees it."""
    before = c.pid(daemon)
    c.restart_in(daemon, "unshare", "--map-root-user", "--mount", "sh", "-c", CRAMPED, directory)
    c.until(lambda: (c.home / f"run/{daemon}.pid").read_text().strip() not in ("", str(before)))
    return Path(f"/proc/{c.pid(daemon)}/root{directory}")


def fill(directory):
    with pytest.raises(OSError, match="No space left"), open(directory / "ballast", "wb", buffering=0) as file:
        while True:
            file.write(bytes(4096))


def test_killing_postgres_during_submissions_loses_and_doubles_nothing(postgres, local):
    c = local.up("--nodes", "3", "--database", postgres.start().url)
    running, acknowledged, stop = c.running("-N3", f"{c.GATE}; exit 6"), [], threading.Event()

    def submit(user):
        while not stop.is_set():
            name = f"{user}-{len(acknowledged)}"
            acknowledged.append(f"{c.held(f'-J {name}', env={'DROVER_TIMEOUT': '50'})} {name}")

    with ThreadPoolExecutor() as pool, contextlib.ExitStack() as afterwards:
        afterwards.callback(stop.set)
        users = [pool.submit(submit, user) for user in range(4)]
        for _ in range(KILLS):
            goal = len(acknowledged) + 40
            c.until(lambda goal=goal: len(acknowledged) >= goal)
            postgres.kill()
            postgres.start()
    for user in users:
        user.result()
    assert sorted(c.lines("squeue -h -t PD -o", "%i %j")) == sorted(acknowledged)
    c.open_gate()
    c.becomes(lambda: c.attempts(running, "State,ExitCode"), ["FAILED|6:0"])


def test_a_database_whose_commits_outlast_a_tenure_still_serves(postgres, local):
    c = local.up("--nodes", "3", "--database", postgres.start().url)
    running = c.running("-N3", c.GATE)
    postgres.sql("""CREATE FUNCTION dawdle() RETURNS trigger AS 'BEGIN PERFORM pg_sleep(3.5); RETURN NEW; END' LANGUAGE plpgsql;
        CREATE TRIGGER dawdle BEFORE UPDATE ON leadership FOR EACH ROW EXECUTE FUNCTION dawdle();
        CREATE TRIGGER dawdle BEFORE INSERT ON submissions FOR EACH ROW EXECUTE FUNCTION dawdle()""")
    c.until(lambda: "waiting for its database" in c.log("node1"))
    c.finished(env={"DROVER_TIMEOUT": "50"})
    c.open_gate()
    c.becomes(lambda: c.attempts(running, "State"), ["COMPLETED"])


def test_a_full_database_acknowledges_nothing_and_service_resumes_with_room(local):
    c = local.up("--nodes", "3", config=f"database = 'sqlite://{local.home}/data/state.db'")
    disk = cramp(c, "controller", c.home / "data")
    running = c.running("-N3", f"{c.GATE}; exit 6")
    fill(disk)
    script = c.write("large.sh", f"#!/bin/sh\n# {os.urandom(1 << 20).hex()}\n")
    refusal = c.refused(f"sbatch -H -J lost {script}", "the outcome is unknown", env={"DROVER_TIMEOUT": "3"})
    assert refusal.out == "" and "full" in c.log("controller")
    c.open_gate()
    patient = c.spawn(f"sbatch -H -J kept {script}")
    (disk / "ballast").unlink()
    assert c.reap(patient) == 0
    c.becomes(lambda: c.attempts(running, "State,ExitCode"), ["FAILED|6:0"])
    assert c.lines("squeue -h -o %j") == ["kept"]


def test_a_node_whose_disk_is_full_is_held_and_loses_no_exit_status(local):
    c = local.up("--nodes", "2", config="[health.host]\nmount_interval = '1s'")
    disk = cramp(c, "node1", c.home / "node1")
    job = c.running("-w node1", f"{c.GATE}; exit 7")
    fill(disk)
    c.until(lambda: c.out("sinfo -h -n node1 -o %T|%E"), lambda text: text == f"draining|{c.home}/node1 is full\n")
    c.kill("controller")
    c.open_gate()
    # From then on it outlasts the shepherd, as at a reboot.
    c.until(lambda: list(disk.glob("spool/*/result")))
    os.kill(int(next(disk.glob("spool/*-*/pid")).read_text()), signal.SIGKILL)
    c.up()
    c.becomes(lambda: c.attempts(job, "State,ExitCode"), ["FAILED|7:0"])
    (disk / "ballast").unlink()
    c.becomes(lambda: c.node_state("node1"), "idle")
