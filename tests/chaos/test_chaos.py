"""Faults at random, several at a time, while jobs come and go. DROVER_CHAOS_SEED repeats their order."""

import contextlib
import itertools
import os
import random
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import diary
import pytest
from site_under_test import CONTROLLERS, NODES, RACKS

SECONDS = int(os.environ.get("DROVER_CHAOS_SECONDS", "60"))
SEED = int(os.environ.get("DROVER_CHAOS_SEED", random.randrange(1 << 30)))
AT_ONCE, BACKLOG = 3, 12


@contextlib.contextmanager
def between(begin, end):
    begin()
    yield
    end()


def faults(c, dice):
    """Each with its name, the hosts that it takes up, and the most seconds that it lasts."""
    leader, node, rack = c.leader(), dice.choice(NODES), dice.choice(list(RACKS.values()))
    ways = dice.choice([["in", "out"], ["in", "out"], ["in"], ["out"]])
    manner = "partition" if len(ways) == 2 else "one-way partition"

    def killed(host, how=signal.SIGKILL):
        return between(lambda: c.kill(host, how), lambda: c.start(host))

    def paused(send):
        return between(lambda: send(signal.SIGSTOP), lambda: send(signal.SIGCONT))

    return [
        ("leader killed", [leader], 15, killed(leader)),
        ("leader stopped", [leader], 15, killed(leader, signal.SIGTERM)),
        ("leader paused", [leader], 15, paused(c.daemons[leader].send_signal)),
        (f"{manner} of the leader", [leader], 30, c.network.partition([leader], ways=ways)),
        ("leader cut from the nodes", [leader], 30, c.network.partition([leader], NODES)),
        ("leader cut from the database", [leader], 30, c.network.partition([leader], ["database"])),
        ("database killed", ["database"], 15, between(c.postgres.kill, c.postgres.start)),
        ("database paused", ["database"], 15, paused(c.postgres.signal)),
        (f"{manner} of the database", ["database"], 20, c.network.partition(["database"], ways=ways)),
        ("agent killed", [node], 30, killed(node)),
        ("agent stopped", [node], 20, killed(node, signal.SIGTERM)),
        ("agent paused", [node], 40, paused(c.daemons[node].send_signal)),
        ("node lost", [node], 30, between(lambda: (c.network.cut_power(node), c.kill(node)), lambda: c.start(node))),
        *[(f"{manner} of a node", [node], 45, c.network.partition([node], ways=ways))] * 2,
        *[(f"{manner} of a rack", rack, 45, c.network.partition(rack, ways=ways))] * 2,
    ]


def wreak_havoc(c):
    dice, lasting, tally, end = random.Random(SEED), [], Counter(), time.monotonic() + SECONDS
    while lasting or time.monotonic() < end:
        for fault in [fault for fault in lasting if min(fault[0], end) <= time.monotonic()]:
            lasting.remove(fault)
            fault[2].__exit__(None, None, None)
        busy = {host for _, hosts, _ in lasting for host in hosts}
        # One that starts while its database is away exits, and a service manager would start it again.
        for host in (host for host in CONTROLLERS if host not in busy and c.daemons[host].poll() is not None):
            assert "cannot open the database" in c.log(host).splitlines()[-1]
            c.start(host)
        name, hosts, longest, fault = dice.choice(faults(c, dice))
        if dice.random() < 0.2 and len(lasting) < AT_ONCE and busy.isdisjoint(hosts) and time.monotonic() < end:
            length = dice.uniform(1, longest)
            print(time.strftime("%T", time.gmtime()), name, hosts, f"{length:.0f} s")
            fault.__enter__()
            lasting.append((time.monotonic() + length, hosts, fault))
            tally[name] += 1
        time.sleep(1)
    return tally


def submit_until(c, stop):
    """What each sbatch said: the job's id, "unknown", or "undelivered"."""
    dice, outcomes = random.Random(SEED), {}
    for name in map(str, itertools.count()):
        while sum(not c.read(f"diary/{it}") for it, said in outcomes.items() if said.isdigit()) >= BACKLOG:
            if stop.wait(0.5):
                break
        if stop.wait(0.2):
            return outcomes
        beats = dice.choice([2, 10, 40, 160])
        done = c.run(
            f"sbatch --parsable -o /dev/null -J {name} -N{dice.randint(1, 3)} job {name} {beats} {int(name) % 3}"
        )
        assert done.rc == 0 or "the outcome is unknown" in done.err or "Unable to contact" in done.err, done
        outcomes[name] = done.out.strip() if done.rc == 0 else "unknown" if "is unknown" in done.err else "undelivered"


def violations(c, outcomes):
    rows = [line.split("|") for line in c.lines("sacct -X -n -P -S 1971-01-01 -o JobName,JobID,State,ExitCode")]
    for name, said in outcomes.items():
        jobs, lines = [row[1:] for row in rows if row[0] == name], diary.read(c, name)
        ids = [job for job, _, _ in jobs]
        if ids != [said] if said.isdigit() else len(ids) > (said == "unknown"):
            yield f"submission {name}: sbatch said {said}, and its jobs are {ids}"
        yield from (f"job {ids}: {violation}" for violation in diary.violations(lines))
        for job, state, code in jobs:
            last = lines[-1].event if lines else None
            if (f"exit={code.removesuffix(':0')}", state in ("COMPLETED", "FAILED")) != (last, True):
                yield f"job {job} is {state} with {code}, but its last words were {last}"


@pytest.mark.slow
def test_the_promises_hold_under_chaos(c):
    print(f"DROVER_CHAOS_SEED={SEED}")
    diary.prepare(c)
    stop = threading.Event()
    with ThreadPoolExecutor() as pool, contextlib.ExitStack() as afterwards:
        afterwards.callback(stop.set)
        submitting = pool.submit(submit_until, c, stop)
        tally = wreak_havoc(c)
    for host in (host for host in CONTROLLERS if c.daemons[host].poll() is not None):
        c.start(host)
    outcomes = submitting.result()
    c.until(lambda: (queue := c.run("squeue -h")).rc == 0 and queue.out == "", timeout=10 * c.DEADLINE)
    c.wait_until_idle()
    c.until(lambda: not list(c.home.glob("node*/spool/*-*")))

    diaries = [diary.read(c, name) for name in outcomes]
    figures = {
        "seconds": SECONDS,
        "submissions": Counter("acknowledged" if said.isdigit() else said for said in outcomes.values()),
        "requeues": sum(lines[-1].attempt for lines in diaries if lines),
        "failed steps": sum(lines[-1].event == "exit=99" for lines in diaries if lines),
        "freezes": sum(c.log(node).count("is frozen") for node in NODES),
        "takeovers": sum(c.log(host).count("takes over") for host in CONTROLLERS),
        "faults": tally,
    }
    print(figures)
    assert list(violations(c, outcomes)) == []
    assert tally and figures["submissions"]["acknowledged"], "the run was idle"


def test_the_checker_sees_an_overlap_and_a_second_start():
    start, beat = diary.Line(0, "node1", "start"), diary.Line(0, "node1", "beat")
    assert list(diary.violations([start, beat, diary.Line(1, "node2", "start")])) == []
    assert len(list(diary.violations([start, diary.Line(1, "node2", "start"), beat, start]))) == 2
