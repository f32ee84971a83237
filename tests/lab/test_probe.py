"""drover-probe by itself, on Soft-RoCE: what it measures, and whom it blames."""

import json
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

# Partners that misbehave. Each runs on node2, and is given a follower's arguments.
WRONG_PATTERN = """drover-probe "$@" | sed -u 's/"seed":[0-9]*/"seed":1/'"""
KILLED_AFTER_HELLO = """exec 3< <(exec drover-probe "$@")
read -r hello <&3; kill -KILL $!; cat <&3; while [ -e /proc/$!/fd/0 ]; do sleep 0.1; done; echo "$hello"; read -r _"""
RECORDED = """drover-probe "$@" | tee --output-error=exit-nopipe /shared/follower"""
MUTE = "cat >/dev/null"
# This one runs on node1, and holds back the follower's hello until the test has had its turn.
HELD_BACK = """rsh node2 drover-probe "$@" | { read -r hello; touch ready; until [ -e go ]; do sleep 0.1; done
echo "$hello"; cat; }"""


@pytest.fixture(scope="module")
def pair(bare_lab):
    here = Path(__file__).parent
    shutil.copy(here / "rsh", bare_lab.shared)
    for node in (1, 2):
        bare_lab.lines("cp rsh /usr/bin", node=node)
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-o", bare_lab.shared / "faulty.so", here / "faulty-driver.c"], check=True
    )
    return bare_lab


def driver_that(fault):
    return f"LD_PRELOAD=/shared/faulty.so FAULT={fault}"


def probe(pair, options="", partner='drover-probe "$@"', wrapper="", way="rsh node2"):
    """The kind of node1's outcome, and what goes with it."""
    (pair.shared / "partner").write_text(partner)
    done = pair.run(f"{wrapper} drover-probe --json {options} with {way} bash /shared/partner")
    ((kind, detail),) = json.loads(done.stdout).items()
    assert done.returncode == {"measured": 0, "failed": 1, "broken": 1, "unable": 2}[kind], done
    return kind, detail


def followers_outcome(pair):
    (outcome,) = pair.until(lambda: re.findall(r"^end (.*)\n", pair.read("follower"), re.M))
    (pair.shared / "follower").unlink()
    return json.loads(outcome)


@contextmanager
def fault(pair, verb, node, *settings, cure="off"):
    pair.vm(verb, node, *settings)
    try:
        yield
    finally:
        pair.vm(verb, node, cure)


def packets(pair):
    return int(pair.lines("cat /sys/class/infiniband/rxe0/ports/1/hw_counters/sent_pkts")[0])


def test_an_administrator_sees_the_route_and_the_figures(pair):
    route, write, read, verdict = pair.lines("drover-probe with rsh node2 drover-probe")
    assert route == "rxe0 port 1: RoCE v2, 10.78.0.1 (GID 1) to 10.78.0.2 (GID 1), MTU 4096"
    assert re.fullmatch(r"write latency +[\d.]+ us +bandwidth +[\d.]+ [MG]b/s \([\d.]+ MB/s\)", write)
    assert read.startswith("read ") and verdict.startswith("passed")
    assert "fe80::" in pair.lines("drover-probe --depth light with rsh node2 drover-probe --gid-index 0")[0]


def test_a_light_probe_sends_a_few_packets_and_fits_the_smallest_limit_on_locked_memory(pair):
    nobody = "prlimit --memlock=65536 setpriv --reuid=65534 --regid=65534 --clear-groups"
    before = packets(pair)
    kind, speeds = probe(pair, "--device rxe0 --port 1 --depth light", RECORDED, wrapper=nobody)
    assert kind == "measured" and speeds["write_latency_nanos"] > 0 and speeds["write_bytes_per_second"] is None
    assert 0 < packets(pair) - before < 100
    assert followers_outcome(pair) == "answered"

    kind, why = probe(pair, wrapper=nobody)
    assert kind == "unable" and "locked memory" in why


@pytest.mark.parametrize(("node", "operation"), [(1, "write"), (2, "read")])
def test_a_slow_link_gives_a_figure_for_the_direction_that_is_slow(pair, node, operation):
    with fault(pair, "slow", node, "rate", "2mbit"):
        kind, speeds = probe(pair)
    assert kind == "measured" and 0 < speeds[f"{operation}_bytes_per_second"] < 400_000


def test_a_link_that_is_long_and_loses_some_packets_passes(pair):
    with fault(pair, "slow", 1, "delay", "20ms", "loss", "2%"):
        kind, speeds = probe(pair)
    assert kind == "measured" and speeds["read_latency_nanos"] > 20_000_000


def test_a_black_hole_fails_at_both_ends(pair):
    with fault(pair, "blackhole", 2, "on"):
        assert probe(pair, "--depth light", RECORDED) == ("failed", "an RDMA read got no answer")
    assert followers_outcome(pair) == {"failed": "an RDMA read got no answer"}


def test_a_black_hole_does_not_set_the_senders_kernel_spinning(pair):
    with fault(pair, "blackhole", 1, "on"):
        assert probe(pair, "--depth light")[0] == "failed"
        (packets,) = re.findall(r"(\d+) pkt", pair.run("tc -s filter show dev rdma0 egress").stdout)
    assert 0 < int(packets) < 100


def test_a_read_that_brings_other_data_fails(pair):
    kind, why = probe(pair, "--depth light", WRONG_PATTERN)
    assert kind == "failed" and re.fullmatch(r"corrupt data: \d+ of 8192 bytes read are wrong", why)


@pytest.mark.parametrize(
    ("depth", "write", "how"),
    [("light", 1, "written and read back"), ("full", 2, "written and read back at full speed")],
)
def test_one_flipped_bit_fails_at_both_ends(pair, depth, write, how):
    kind, why = probe(pair, f"--depth {depth}", RECORDED, wrapper=driver_that(f"flips-{write}"))
    assert kind == "failed" and re.fullmatch(rf"corrupt data: 1 of \d+ bytes {how} are wrong", why)
    assert followers_outcome(pair) == {"failed": why}


def test_a_partner_that_freezes_is_not_taken_for_a_black_hole(pair):
    with ThreadPoolExecutor() as pool:
        outcome = pool.submit(probe, pair, "--depth light --deadline 10000", HELD_BACK, way="")
        pair.until(lambda: (pair.shared / "ready").exists() or outcome.done())
        pair.vm("freeze", 2)
        try:
            (pair.shared / "go").touch()
            assert outcome.result() == ("unable", "an RDMA read got no answer, but the partner did not answer in time")
        finally:
            pair.vm("thaw", 2)
            # Its clock has stood still.
            pair.lines("date -s @$(rsh node1 date +%s)", node=2)


def test_a_partner_that_dies_or_never_speaks_is_not_taken_for_a_black_hole(pair):
    assert probe(pair, partner=KILLED_AFTER_HELLO) == (
        "unable",
        "an RDMA read got no answer, but the partner went away",
    )
    assert probe(pair, "--deadline 2000", MUTE)[0] == "unable"


def test_a_device_or_port_that_does_not_exist_is_not_a_fault(pair):
    assert probe(pair, "--device mlx5_0", MUTE) == ("unable", "there is no device mlx5_0, only rxe0")
    assert probe(pair, "--port 2", MUTE) == ("unable", "rxe0 has no port 2")


def test_a_driver_that_hangs_is_named_at_the_deadline(pair):
    outcome = probe(pair, "--deadline 6000", MUTE, wrapper=driver_that("hangs"))
    assert outcome == ("broken", "the driver hangs when asked to allocate a protection domain")


def test_only_the_end_whose_driver_fails_is_broken(pair):
    why = "cannot allocate a protection domain: Input/output error (os error 5)"
    assert probe(pair, partner=f"{driver_that('fails')} {RECORDED}") == ("unable", f"the partner gave up: {why}")
    assert followers_outcome(pair) == {"broken": why}


def test_only_the_end_whose_port_is_down_is_broken(pair):
    with fault(pair, "link", 2, "off", cure="on"):
        pair.until(lambda: "DOWN" in pair.lines("cat /sys/class/infiniband/rxe0/ports/1/state", node=2)[0])
        assert probe(pair, partner=RECORDED) == ("unable", "the partner gave up: rxe0 port 1 is down")
    assert followers_outcome(pair) == {"broken": "rxe0 port 1 is down"}
    pair.until(lambda: probe(pair, "--depth light")[0] == "measured")
