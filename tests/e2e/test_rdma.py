"""What jobs are told of the network, and the bytes that their ports carry, on sysfs trees that the tests edit."""

import json
import os

import pytest

NO_DATA = "asked for RDMA, but moved no data over it"
TOTALS = "RDMASent,RDMAReceived,RDMAFlags"
PORT = "class/infiniband/mlx5_0/ports/1"


def put(c, node, **files):
    """A double underscore in a name stands for a slash."""
    for name, value in files.items():
        folder = "class/net/eth1" if name.startswith(("statistics", "mtu")) else PORT
        path = c.sysfs / node / folder / name.replace("__", "/")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.with_name(".new").write_text(f"{value}\n")
        path.with_name(".new").rename(path)


def count(c, node, sent, received):
    """Sets the counters to so many KiB."""
    put(c, node, counters__port_xmit_data=sent * 256, counters__port_rcv_data=received * 256)


def finish(c, *jobs):
    c.open_gate()
    for job in jobs:
        c.wait_state(job, "COMPLETED")
    (c.dir / "gate").unlink()


@pytest.fixture
def c(local):
    """Three nodes whose InfiniBand ports have carried something already, and one without RDMA."""
    for node in local.NODES[:3]:
        local.port(node)
        count(local, node, 1000, 1000)
    return local.up()


def test_case_6_locked_memory_is_raised_as_far_as_allowed_and_the_node_warns_if_that_is_low(local):
    local.port("node1")
    without_privilege = "setpriv --bounding-set=-sys_resource --inh-caps=-sys_resource" if os.getuid() == 0 else ""
    low = f"prlimit --memlock=16384:65536 {without_privilege}"
    local.out(f"{low} drover local up --dir {local.home} --sysfs {local.sysfs}")
    job = local.out("prlimit --memlock=4096 sbatch --parsable --wrap", "ulimit -l; srun sh -c 'ulimit -l'").strip()
    assert local.output(job) == "64\n64\n"

    warning = "jobs may lock only 64 KiB of memory"
    assert f"Warning for node1: {warning}" in local.out("drover health")
    assert warning in local.out("drover health node1") and warning in local.node("node1")["Warning"]
    assert warning in (local.home / "log/node1.log").read_text()
    # It is no trouble without RDMA, and no reason to drain with it.
    assert [len(node["warnings"]) for node in json.loads(local.out("drover health --json"))] == [1, 0, 0, 0]
    assert "Locked memory: 64 KiB" in local.out("drover health node2")
    assert local.lines("sinfo -h -o %t") == ["idle"]


def test_a_rail_that_one_node_lacks_is_left_out_for_every_rank_unless_the_user_has_chosen(local):
    for node in local.NODES:
        local.port(node)
        local.port(node, device="mlx5_1")
    local.pull_cable("node2", device="mlx5_1")
    c = local.up()
    c.env = {name: value for name, value in c.env.items() if not name.startswith(("UCX_", "NCCL_"))}
    show = c.write("show", '#!/bin/sh\necho "$NCCL_IB_HCA|${UCX_NET_DEVICES%%,*}|$DROVER_RDMA_PORTS"\n', True)
    both, ours = "mlx5_0:1,mlx5_1:1", "=mlx5_0:1|mlx5_0:1"

    assert sorted(c.lines(f"srun -w node[1-2] ./{show}")) == [f"{ours}|mlx5_0:1", f"{ours}|{both}"]
    assert c.lines(f"srun -w node[3-4] ./{show}") == [f"||{both}"] * 2
    assert c.lines("srun printenv DROVER_INTERFACE DROVER_ADDRESS") == ["lo", "127.0.0.1"]
    c.write("home/.nccl.conf", "NCCL_IB_HCA = mlx5_1\n")
    script = f"""./{show}
        srun -N1 -w node1 --export=NONE ./{show}
        UCX_NET_DEVICES=mine srun -N1 -w node1 ./{show}
        HOME=$PWD/home srun -N1 -w node1 ./{show}
        NCCL_IB_HCA=mine sbatch -Q --wait -w node[3-4] -o nested.out {show}"""
    expected = [f"{ours}|{both}", f"{ours}|{both}", f"=mlx5_0:1|mine|{both}", f"|mlx5_0:1|{both}"]
    assert c.batch("-w node[1-2]", script).splitlines() == expected
    assert c.read("nested.out") == f"mine||{both}\n"

    c.down()
    c.up(config="network_variables = false\nnetwork_interface = 'nowhere0'\n")
    assert sorted(c.lines(f"srun -w node[1-2] ./{show}")) == ["||mlx5_0:1", f"||{both}"]
    assert "node[1-4]: no interface that is up matches network_interface 'nowhere0'" in c.out("drover health")


def test_bytes_are_shown_by_job_step_and_node_while_it_runs_and_afterwards(c):
    step = f"srun sh -c 'touch began-$SLURM_PROCID; {c.GATE}'"
    job = c.running("-w node[1-2,4]", f"until [ -e go ]; do sleep 0.1; done; {step}")
    c.shows(f"sstat --rdma -n -P -j {job}", [f"{job}|node1|0|0|", f"{job}|node2|0|0|", f"{job}|node4|||"])
    count(c, "node1", 1001, 1000)
    c.write("go", "")
    c.becomes(lambda: len(c.files("began-*")), 3)
    count(c, "node1", 1001 + 2048, 1008)
    count(c, "node2", 1008, 1000 + 2048)
    by_node = "node1:2M/8K,node2:8K/2M"
    assert c.lines(f"sstat -a -n -P -j {job} -o JobID,RDMAByNode") == [
        f"{job}.batch|node1:2.00M/8K",
        f"{job}.0|{by_node}",
    ]
    assert c.lines(f"sstat --rdma --noconvert -n -P -j {job} -o RDMASent") == [str(2049 * 1024), "8192", ""]
    assert c.parse_tres(c.out(f"sstat -n -P -j {job} -o TRESUsageOutTot").strip())["ic/ofed"] == "2056K"
    finish(c, job)
    count(c, "node1", 9000, 9000)

    c.kill("controller")
    c.up()
    assert c.acct(job, f"JobID,{TOTALS}", "--units=K") == [
        f"{job}|2057K|2056K|",
        f"{job}.batch|2049K|8K|",
        f"{job}.0|2056K|2056K|",
    ]
    assert [c.parse_tres(line)["ic/ofed"] for line in c.acct(job, "TRESUsageInTot", "")[1:]] == ["8K", "2056K"]
    (record,) = json.loads(c.out(f"sacct --json -j {job}"))["jobs"]
    assert record["rdma"]["nodes"]["node2"] == {"sent_bytes": 8192, "received_bytes": 2 << 20, "flags": []}
    assert record["steps"][1]["rdma"]["sent_bytes"] == 2056 * 1024
    c.refused(f"sstat --rdma -j {job}", "not running")
    assert c.acct(c.finished("-w node4"), TOTALS) == ["||"]


def test_jobs_on_one_port_are_marked_as_shared_and_the_next_is_not(c):
    first = c.running("-w node1", c.GATE)
    count(c, "node1", 1001, 1000)
    second = c.running("-w node1", c.GATE)
    count(c, "node1", 1003, 1000)
    finish(c, first, second)
    assert c.acct(f"{first},{second},{c.finished('-w node1')}", TOTALS) == ["3K|0|shared", "2K|0|shared", "0|0|"]


def test_a_job_that_asked_for_rdma_and_moved_nothing_is_told_so(c):
    idle, chatty, busy = [c.running(f"-C rdma -w {node}", c.GATE) for node in c.NODES[:3]]
    count(c, "node2", 1001, 1001)
    count(c, "node3", 9000, 1000)
    finish(c, idle, chatty, busy)
    comments = c.acct(f"{idle},{chatty},{busy},{c.finished('-w node1')}", "SystemComment")
    assert comments == [NO_DATA, "asked for RDMA, but moved no more over it than an idle port does", "", ""]
    assert c.job(idle)["SystemComment"] == NO_DATA


def test_a_restarted_agent_goes_on_counting_and_a_reset_or_a_full_counter_is_flagged(c):
    put(c, "node3", counters__port_xmit_data=2**32 - 1)
    job = c.running("-N3 -C rdma", f"srun sh -c 'touch began-$SLURM_PROCID; {c.GATE}'")
    c.becomes(lambda: len(c.files("began-*")), 3)
    c.kill("node1")
    count(c, "node1", 1005, 1006)
    count(c, "node2", 2, 1000)
    c.up()
    finish(c, job)
    expected = "node1:5K/6K,node2:2K/0(incomplete),node3:0/0(incomplete)|"
    assert c.acct(job, "RDMAByNode,SystemComment", "") == [expected, "node1:5K/6K|", expected]


def test_a_counter_that_hangs_delays_neither_jobs_nor_heartbeats(c):
    job = c.running("-w node1 -C rdma", c.GATE)
    os.mkfifo(c.dir / "fifo")
    (c.dir / "fifo").rename(c.sysfs / "node1" / PORT / "counters/port_rcv_data")
    finish(c, job)
    later = c.finished("-w node1 -C rdma", "srun true; srun true")
    assert c.acct(f"{job},{later}", f"{TOTALS},SystemComment") == ["0|0|incomplete|"] * 2
    assert c.node_state("node1") == "idle"


def test_soft_roce_has_its_interfaces_bytes_but_only_if_rdma_packets_moved(local):
    def carry(packets, size):
        put(local, "node1", hw_counters__sent_pkts=packets, hw_counters__rcvd_pkts=packets)
        put(local, "node1", statistics__tx_bytes=size, statistics__rx_bytes=size)

    local.port("node1", layer="Ethernet")
    put(local, "node1", gid_attrs__ndevs__0="eth1", mtu=1500)
    carry(0, 0)
    c = local.up()
    over_rdma = c.running("-C roce", c.GATE)
    carry(1024, 1 << 20)
    finish(c, over_rdma)
    over_tcp = c.running("-C roce", c.GATE)
    carry(1024, 5 << 20)
    finish(c, over_tcp)
    assert c.acct(f"{over_rdma},{over_tcp}", f"{TOTALS},SystemComment") == ["1M|1M|estimated|", f"0|0||{NO_DATA}"]
