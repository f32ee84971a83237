"""Asking about a job costs about the same however many others there are. `pytest -s` prints the times."""

import contextlib
import sqlite3
import subprocess
import time
from functools import partial
from operator import ge
from pathlib import Path

PENDING, ENDED = 10_000, 50_000


def execute(database, sql):
    if database.startswith("sqlite"):
        with contextlib.closing(sqlite3.connect(database.removeprefix("sqlite://"))) as connection:
            connection.executescript(sql)
    else:
        psql = max(Path("/usr/lib/postgresql").glob("*/bin/psql"))
        subprocess.run([psql, database, "-v", "ON_ERROR_STOP=1", "-qc", sql], check=True)


def copies(job, first, count, as_elements=False):
    """SQL that copies a job to `count` new ids, which is far quicker than submitting and running as many."""
    numbers = f"WITH RECURSIVE n(i) AS (SELECT {first} UNION ALL SELECT i + 1 FROM n WHERE i < {first + count - 1})"
    record = f"""replace(record, '{{"id":{job},"owner"', '{{"id":' || i || ',"owner"')"""
    array = "array_id, array_indices, first_index, last_index"
    if as_elements:
        record = f"""replace({record}, '"indices":"0"', '"indices":"' || i || '"')"""
        array = "array_id, CAST(i AS TEXT), i, i"
    return f"""
        INSERT INTO jobs {numbers} SELECT i, name, uid, user_name, partition_name, account, state, restarts,
            submitted_at, ended_at, {record}, {array} FROM n, jobs WHERE id = {job};
        INSERT INTO attempts {numbers} SELECT i, number, state, node_list, started_at, ended_at, exit_code,
            exit_signal, ending, record FROM n, attempts WHERE job_id = {job};
        UPDATE controller SET last_job_id = {first + count};"""


def milliseconds(c, command, runs=5):
    """The best of several runs, which a busy machine hardly changes."""

    def once():
        began = time.monotonic()
        # Given a time limit of its own, Python would poll, and so round the time up to a power of two.
        assert subprocess.check_output(["timeout", str(c.DEADLINE), *command.split()], env=c.env), command
        return round(1000 * (time.monotonic() - began))

    return min(once() for _ in range(runs))


def test_a_look_up_does_not_grow_with_the_queue_or_the_history(local, database):
    c = local.up("--database", database)
    ended, array = c.finished("-J sought"), c.finished("-a 0")
    running, pending = c.running("-N4 --exclusive"), c.submit()
    element = 100 + ENDED // 2
    commands = [
        f"squeue -h -j {pending}",
        f"squeue -h -t all -j {ended}",
        f"scontrol show job {running}",
        f"scontrol show job {ended}",
        f"scontrol show job {array}_{{}}",
        f"sacct -n -j {pending}",
        f"sacct -n -j {ended}",
        f"sacct -n -j {array}_{{}}",
        "sacct -n -X -S now-2days --name sought",
    ]
    few = {command: milliseconds(c, command.format(0)) for command in commands}
    c.kill("controller")
    execute(database, copies(array, 100, ENDED, as_elements=True) + copies(pending, 100 + ENDED, PENDING) + "ANALYZE")
    c.up()
    c.wait_pending(100 + ENDED + PENDING - 1, "Priority")
    for command, before in few.items():
        after = c.until(partial(milliseconds, c, command.format(element)), partial(ge, 2 * before + 5))
        print(f"{before:5} {after:5} ms  {command}")
    c.has(c.job(f"{array}_{element}"), JobId=str(element), JobState="COMPLETED")
    print(f"{milliseconds(c, 'squeue', runs=2):11} ms  squeue")
    assert len(c.lines("squeue -h -o %i")) == PENDING + 2


def test_the_largest_array_is_submitted_listed_and_cancelled_at_once(c):
    small, began = milliseconds(c, "sinfo"), time.monotonic()
    array = c.submit("-a 0-1000000%4", c.SLEEP)
    c.shows("squeue -h -t PD -o %i", [f"{array}_[4-1000000%4]"])
    c.out(f"scontrol hold {array}_500000")
    assert len(c.acct(array, "JobID")) == len(c.show(f"job {array}")) == 6
    c.out(f"scancel {array}")
    c.wait_empty()
    assert c.acct(f"{array}_999999", "JobID,State")[0].startswith(f"{array}_999999|CANCELLED")
    took = round(1000 * (time.monotonic() - began))
    print(f"{took:11} ms  from sbatch to the end of the array")
    assert took < 5000 + 100 * small
