"""Ports that stay ACTIVE while something is wrong with them, and `drover health`."""

from answers import health
import shutil

import pytest
from adapters import Adapter, gpu, write

QUICK = "[health]\nquiet_period = '2s'\ncap = 4\n"
PORT = "mlx5_0 port 1"


def rows(c, command):
    return [" ".join(words) for words in c.table(command)]


def drained(c, reasons):
    c.shows("sinfo -h -N -t drain -o %N|%E", [f"{node}|{reason}" for node, reason in reasons.items()])


def has_risen(c, node, rise):
    c.becomes(lambda: [counter["rise"] for counter in health(c, node)["moved_counters"]], [rise])


@pytest.fixture
def adapters(local):
    return [Adapter(local, node) for node in local.NODES]


def test_each_fall_from_a_nodes_best_drains_it_with_advice_until_it_is_mended(local, adapters):
    c = local.up(config=QUICK)
    slow, small, closed, narrow = adapters
    write(slow.port, rate="25 Gb/sec (1X EDR)")
    write(small.interface, mtu=2044)
    shutil.rmtree(closed.uverbs)
    write(narrow.slot, current_link_width=4)
    faults = {
        "node1": (f"{PORT} at 25 Gb/s, was 100 Gb/s", "swap the cable"),
        "node2": (f"{PORT} MTU 2044, was 4092", "ip link set"),
        "node3": (f"{PORT} uverbs device gone", "modprobe ib_uverbs"),
        "node4": ("mlx5_0 PCIe x4 at 16 GT/s, was x16 at 16 GT/s", "reseat the card"),
    }
    drained(c, {node: reason for node, (reason, _) in faults.items()})
    for node, (reason, advice) in faults.items():
        page = c.out(f"drover health {node}")
        assert reason in page and advice in page

    write(slow.port, rate="100 Gb/sec (4X EDR)")
    write(small.interface, mtu=4092)
    write(closed.uverbs, ibdev="mlx5_0")
    write(narrow.slot, current_link_width=16)
    c.shows("sinfo -h -o %t", ["idle"])


def test_a_gpu_that_idles_is_well_and_one_that_lost_lanes_while_all_was_stopped_is_not(local):
    idle, narrow = gpu(local, "node1"), gpu(local, "node2")
    c = local.up()
    c.down()
    write(idle, current_link_speed="2.5 GT/s PCIe")
    write(narrow, current_link_width=8)
    c.up()
    drained(c, {"node2": "GPU 0000:b1:00.0 PCIe x8, was x16"})
    c.out("scontrol update NodeName=node2 State=RESUME Force=yes")
    assert "Warning for node2: GPU 0000:b1:00.0 has PCIe x8, and could use x16" in c.out("drover health")
    assert c.lines("sinfo -h -o %t") == ["idle"]


def test_counters_are_judged_by_their_rise_through_resets_and_saturation(local, adapters):
    reset, full, filling, _ = adapters
    write(reset.counters, symbol_error=60_000)
    write(full.counters, symbol_error=65_535)
    c = local.up(config=QUICK)
    c.until(lambda: "perfquery -R -C mlx5_0 -P 1" in c.out("drover health node2"))

    reset.count("symbol_error", 100)
    has_risen(c, "node1", 100)
    assert c.lines("sinfo -h -o %t") == ["idle"]
    write(filling.counters, symbol_error=65_535)
    drained(c, {"node3": f"{PORT} symbol_error above 120 an hour"})
    write(reset.counters, symbol_error=21)
    c.until(lambda: "symbol_error rose by 121 within 1h" in c.out("drover health node1"))

    c.shows("sinfo -h -t drain -o %N", ["node3"])
    assert health(c, "node3")["holds"][0]["lifts_at"] is None
    write(filling.counters, symbol_error=0)
    c.shows("sinfo -h -o %t", ["idle"])


def test_a_fatal_counter_explains_a_failure_that_came_first(local, adapters):
    c = local.up()
    counter = adapters[1].counters / "local_link_integrity_errors"
    job = c.finished("-N2", f'[ -n "$SLURM_RESTART_COUNT" ] || {{ echo 4 > {counter}; exit 1; }}')
    assert c.attempts(job, "State,NodeList,SystemComment") == [
        f"NODE_FAIL|node[1-2]|node2: {PORT} local_link_integrity_errors rose",
        "COMPLETED|node[1,3]|",
    ]


def test_limits_expectations_and_observing_follow_the_file(local, adapters):
    write(adapters[0].port / "hw_counters", out_of_buffer=9)
    c = local.up(config=QUICK)
    c.write(
        "drover.toml",
        QUICK + "observe = ['pcie']\n[health.ports]\nignore_ports = ['mlx5_1']\n"
        "degraded_counters = { out_of_buffer = '5/m' }\n[node.node2]\nrdma_ports = 2\n",
    )
    spare = Adapter(c, "node4", 1)
    c.until(lambda: len(health(c, "node4")["best_ports"]) == 2)
    c.out("scontrol reconfigure")
    spare.unplug()
    write(adapters[2].slot, current_link_speed="2.5 GT/s PCIe")
    write(adapters[0].port / "hw_counters", out_of_buffer=900)
    c.until(lambda: "Observed, without a hold: mlx5_0 PCIe x16 at 2.5 GT/s" in c.out("drover health node3"))
    c.until(lambda: health(c, "node4")["ports"][1]["state"] == "DOWN")
    drained(c, {"node1": f"{PORT} out_of_buffer above 5 a minute", "node2": "1 RDMA port, expected 2"})


def test_a_node_that_joins_worse_than_its_peers_serves_with_a_warning(local, adapters):
    write(adapters[0].port, rate="25 Gb/sec (1X EDR)")
    write(adapters[1].device, fw_ver="20.31.1014")
    adapters[2].unplug()
    c = local.up()
    assert [row for row in rows(c, "drover health") if "may lock only" not in row][:8] == [
        "NODES STATE RDMA PORTS",
        "node1 idle 1 of 1 active: 25 Gb/s",
        "node[2,4] idle 1 of 1 active: 100 Gb/s",
        "node3 idle none",
        "",
        "Warning for node1: mlx5_0 runs at 25 Gb/s where its peers have 100 Gb/s",
        "Warning for node2: the firmware of mlx5_0 is 20.31.1014, and 20.39.1002 on 3 of 4 like adapters",
        "Warning for node3: it has 0 live InfiniBand ports where its peers have 1",
    ]


def test_a_node_and_a_machine_without_a_cluster_show_the_same_hardware(local):
    adapter = Adapter(local, "node1", firmware="20.39\x1b[2J")
    here = rows(local, f"drover health --here {local.sysfs}/node1")
    assert here[:4] == [
        "DEVICE PORT STATE PHYSICAL LINK RATE WIDTH INTERFACE MTU LID SUBNET MANAGER",
        "mlx5_0 1 ACTIVE LinkUp InfiniBand 100 Gb/s 4X EDR ib0 4092 7 LID 1",
        "",
        "DEVICE ADAPTER FIRMWARE DRIVER UVERBS SLOT PCIE",
    ]
    assert here[4].endswith("mlx5_core uverbs0 0000:10:00.0 x16 at 16 GT/s") and "\x1b" not in here[4]
    assert "\n".join(here[:5]) in "\n".join(rows(local.up(), "drover health node1"))

    write(adapter.port, state="2: INIT", sm_lid="0x0")
    assert "is opensm running?" in local.out(f"drover health --here {local.sysfs}/node1")
    local.refused("drover health --here nowhere", "cannot read nowhere")
    local.refused("drover health node9", "node9")
