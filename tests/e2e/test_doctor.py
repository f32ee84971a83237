"""`drover doctor` on one machine. What takes several is in test_quick_start.py."""

import json
from pathlib import Path

from adapters import Adapter, write


def findings(c, who=""):
    result = c.run(f"{who} drover doctor --json --shared .")
    found = [it for it in json.loads(result.out) if it["level"] != "ok"]
    assert result.rc == any(it["level"] == "problem" for it in found)
    return {it["check"]: "\n".join([it["level"], it["text"], *it["remedy"]]) for it in found}


def test_a_sound_cluster_has_no_problem_and_no_file_is_left(c):
    assert set(findings(c)) <= {"cgroups"}
    page = c.out("drover doctor --shared .")
    assert "ok       clocks: they agree" in page and "0 problems" in page and "\x1b" not in page
    assert c.files() == [] and not list(c.dir.glob(".drover*"))
    c.refused("drover doctor node9", "node9")


def test_it_says_what_to_do_without_a_cluster(local):
    assert "drover setup" in findings(local)["controller"]


def test_it_finds_a_wrong_clock_too_little_locked_memory_and_no_subnet_manager(local):
    c, adapters = local, [Adapter(local, node) for node in ("node2", "node3")]
    write(adapters[1].port, state="2: INIT")
    c.up()
    (library,) = Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1")
    c.restart_in("node1", "env", f"LD_PRELOAD={library}", "FAKETIME=+90s", "FAKETIME_DONT_FAKE_MONOTONIC=1")
    without_raising = ["setpriv", "--bounding-set=-sys_resource"] if c.out("id -u") == "0\n" else []
    c.restart_in("node2", "prlimit", "--memlock=65536", *without_raising, "env", "DROVER_CGROUP=none")
    c.kill("node4")
    c.becomes(lambda: c.lines("sinfo -h --dead -o %N"), ["node4"])
    found = c.until(
        lambda: findings(c), lambda found: {"clocks", "locked memory"} <= set(found) and "ports" not in found
    )
    assert "node1: 1m " in found["clocks"] and "ahead of the controller" in found["clocks"]
    assert "jobs may lock only" in found["locked memory"] and "ulimit -l" in found["locked memory"]
    page = c.run("drover doctor --shared . node[2-4]").out
    assert "node2: jobs may lock only 64 KiB" in page and "node4: not responding" in page and "node1" not in page
    assert (
        "node2: jobs are only watched, as the agent was started with --cgroup=none" in page and "Delegate=yes" in page
    )
    assert "node3: mlx5_0 port 1 has a link" in found["subnet manager"] and "opensm" in found["subnet manager"]
