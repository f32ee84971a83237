"""Pulled cables, changed addresses and lost power, on real verbs and real networks."""

import pytest

import re

# Rank 0 serves and rank 1 writes. The first attempt would write for hours.
BANDWIDTH = r"""
count=200; [ -n "$SLURM_RESTART_COUNT" ] || count=2000000
server=$(scontrol show hostnames | head -n 1)
srun sh -c "
    [ \$SLURM_PROCID = 0 ] && exec ib_write_bw -F -n $count
    until ib_write_bw -F -n $count $server; do sleep 1; done"
"""
PACKETS = "cat /sys/class/infiniband/rxe0/ports/1/hw_counters/sent_pkts"


def test_a_job_whose_cable_is_pulled_runs_again_on_the_other_nodes_and_the_node_returns(lab):
    # It does not ask for the fabric, so it is evicted only because it holds the device open.
    before = int(lab.lines(PACKETS, node=2)[0])
    job = lab.submit("-N2 -o bandwidth.out", BANDWIDTH)
    lab.until(lambda: int(lab.lines(PACKETS, node=2)[0]) > before + 1000)

    lab.vm("link", 2, "off")
    try:
        (reason,) = lab.until(lambda: lab.lines("sinfo -h -R"))
        assert re.fullmatch(r"rxe0 port 1 DOWN \(\w+\) +drover +\S+ node2", reason)
        lab.shows(f"sacct -X -D -n -P -j {job} -o State,NodeList", ["NODE_FAIL|node[1-2]", "COMPLETED|node[1,3]"])
        assert lab.lines("sinfo -h -t idle+~drain -o %N") == ["node[1,3]"]
    finally:
        lab.vm("link", 2, "on")
    bandwidths = re.findall(r"^ 65536 +200 +\S+ +(\S+)", lab.read("bandwidth.out"), re.M)
    assert len(bandwidths) == 2 and all(float(bandwidth) > 0 for bandwidth in bandwidths)
    lab.shows("sinfo -h -o '%N %t'", ["node[1-3] idle"])


def test_a_device_that_is_deleted_drains_its_node(lab):
    lab.lines("rdma link delete rxe0", node=3)
    try:
        lab.shows("sinfo -h -t drain -o '%N %E'", ["node3 rxe0 port 1 MISSING (device gone)"])
    finally:
        lab.lines("rdma link add rxe0 type rxe netdev rdma0", node=3)
    lab.shows("sinfo -h -o '%N %t'", ["node[1-3] idle"])


@pytest.mark.long
def test_a_node_whose_address_changes_keeps_its_step(lab):
    script = "srun -l sh -c 'touch began-$SLURM_PROCID; until [ -e moved ]; do sleep 1; done; echo done'"
    job = lab.submit("-w node[2-3] --no-requeue -o moved.out", script, user="alice")
    lab.until(lambda: (lab.shared / "began-1").exists())
    lab.lines("ip addr del 10.77.0.3/24 dev eth0 && ip addr add 10.77.0.33/24 dev eth0 && touch moved", node=3)
    lab.shows(f"sacct -X -n -P -j {job} -o State", ["COMPLETED"])
    assert {"0: done", "1: done"} <= set(lab.read("moved.out").splitlines())
    # node1's agent is known by a loopback address, and must be found from here all the same.
    assert sorted(lab.lines("srun -N3 hostname", node=3, user="alice")) == ["node1", "node2", "node3"]
    assert lab.lines("sinfo -h -n node3 -o %o") == ["10.77.0.33"]


@pytest.mark.long
def test_a_job_whose_machine_loses_power_runs_elsewhere_and_the_reinstalled_machine_rejoins(lab):
    job = lab.submit("-x node1 -o power.out", 'hostname; [ -n "$SLURM_RESTART_COUNT" ] || sleep 600')
    lab.until(lambda: lab.read("power.out") == "node2\n")
    lab.vm("crash", 2)
    try:
        lab.shows(f"sacct -X -D -n -P -j {job} -o State,NodeList", ["NODE_FAIL|node2", "COMPLETED|node3"])
    finally:
        lab.vm("boot", 2)
        lab.prepare(2)
        lab.start_agent(2, lab.lines("drover token --node node2")[0])
    lab.shows("sinfo -h -o '%N %t'", ["node[1-3] idle"])
