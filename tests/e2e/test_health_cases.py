"""What health tools have got wrong elsewhere: whose drain it is, links that flap, and healthy hardware."""

import json
from answers import health

from adapters import Adapter, write

DOWN = "mlx5_0 port 1 DOWN"


def failing(c, node):
    return [finding["check"] for finding in health(c, node)["findings"]]


def story(c, node, check):
    return [event["kind"] for event in json.loads(c.out(f"drover events --json {node} --check {check}"))]


def test_an_administrators_drain_outlasts_a_fault_and_a_bulk_resume_leaves_a_broken_node_out(local):
    ports = {node: Adapter(local, node) for node in local.NODES}
    c = local.up(config="[health]\nquiet_period = '1s'\n")
    c.out("scontrol update NodeName=node1 State=DRAIN", "Reason=new fans")
    ports["node1"].unplug()
    c.shows("sinfo -h -n node1 -o %E", [f"new fans; {DOWN} (Polling)"])
    ports["node1"].plug()
    c.shows("sinfo -h -n node1 -o %t|%u|%E", [f"drain|{c.user}|new fans"])

    ports["node2"].unplug()
    write(ports["node3"].port, rate="25 Gb/sec (1X EDR)")
    c.until(
        lambda: c.lines("sinfo -h -t drain -o %E"), lambda reasons: len(reasons) == 3 and "(Polling)" in str(reasons)
    )
    refusal = c.refused("scontrol update NodeName=node[1-4] State=RESUME", f"node2 stays out of service: {DOWN}")
    assert "node3 stays out of service: mlx5_0 port 1 at 25 Gb/s, was 100 Gb/s" in refusal.err
    assert [c.node_state(node) for node in c.NODES] == ["idle", "drained", "drained", "idle"]


def test_a_port_that_settles_returns_with_its_history_and_one_that_keeps_flapping_stays_out(local):
    settling, restless = Adapter(local, "node1"), Adapter(local, "node2")
    c = local.up(config="[health]\nquiet_period = '4s'\nmax_quiet_period = '4s'\n")
    for _ in range(3):
        for adapter in settling, restless:
            adapter.unplug()
            adapter.count("link_downed", 1)
        c.until(lambda: "ports" in failing(c, "node1") and "ports" in failing(c, "node2"))
        for adapter in settling, restless:
            adapter.plug()
        c.until(lambda: "ports" not in failing(c, "node1") + failing(c, "node2"))

    def flap_unseen():
        """It is ACTIVE whenever anybody looks."""
        restless.count("link_downed", 1)
        assert c.node_state("node2") == "drained"
        return c.node_state("node1") == "idle" and "ports" not in str(health(c, "node2")["holds"])

    c.until(flap_unseen)
    assert c.lines("sinfo -h -t drain -o %N|%E") == ["node2|mlx5_0 port 1 flapping"]
    assert story(c, "node1", "ports").count("fault") == 3
    assert story(c, "node1", "flapping") == ["fault", "hold", "recovery", "return"]
    (counter,) = health(c, "node1")["moved_counters"]
    assert counter["name"] == "link_downed"


def test_a_missing_issm_device_and_a_slower_ethernet_port_are_no_faults(local):
    beside = {node: Adapter(local, node, 0, "Ethernet", "40 Gb/sec (4X QDR)") for node in local.NODES}
    for node in local.NODES:
        Adapter(local, node, 1, rate="200 Gb/sec (4X HDR)")
        write(local.sysfs / node / "class/infiniband_mad/umad1", ibdev="mlx5_1", port=1)
    c = local.up(config="[node.'node[1-4]']\nrdma_rate = '200 Gb/s'\n")
    # An error within its limit shows that every check has had its turn.
    for node, adapter in beside.items():
        adapter.count("symbol_error", 1)
        shown = c.until(lambda node=node: health(c, node), lambda shown: shown["moved_counters"])
        c.has(shown, state="idle", findings=[], holds=[], features=["rdma", "ib", "roce"])
        assert "mlx5" not in str(shown["warnings"])
    assert c.out("srun -N4 -C ib echo well") == "well\n" * 4
    assert c.out("drover events --json --kind fault,hold").strip() == "[]"
