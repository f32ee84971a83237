"""scontrol: changing nodes and partitions."""

import pytest


def partition(c, name):
    (record,) = c.show(f"partition {name}")
    return record


def test_bad_node_updates_are_refused_with_their_cause(c):
    for settings, message in {
        "NodeName=node9 State=DRAIN Reason=x": "slurm_update error: Invalid node name specified",
        "NodeName=node1": "No changes specified",
        "NodeName=node1 State=frob": "Invalid input: State=frob",
        "NodeName=node1 Frob=1": "Update of this parameter is not supported: Frob",
        "NodeName=node1 State=DOWN": "You must specify a reason",
    }.items():
        c.refused(f"scontrol update {settings}", message)
    assert c.node("node1")["State"] == "IDLE"


def test_all_nodes_at_once(c):
    c.set_node("ALL", "DRAIN", "upgrade")
    assert c.lines("sinfo -h -o %N/%t/%E") == ["node[1-4]/drain/upgrade"]


def test_a_reason_can_be_reworded(c):
    c.set_node("node2", "DRAIN", "fans")
    c.out("scontrol update NodeName=node2", 'Reason="fans and disks"')
    assert c.lines("sinfo -h -n node2 -o %t/%E") == ["drain/fans and disks"]


def test_undrain_leaves_a_down_node_down(c):
    c.set_node("node[1-2]", "DRAIN")
    c.set_node("node2", "DOWN")
    c.out("scontrol update NodeName=node[1-2] State=UNDRAIN")
    assert [c.node(name)["State"].split("+")[0] for name in ("node1", "node2")] == ["IDLE", "DOWN"]
    assert "DRAIN" not in c.node("node1")["State"]


def test_features_steer_jobs(c):
    c.afterwards("scontrol update NodeName=node3 ActiveFeatures= AvailableFeatures=")
    c.out("scontrol update NodeName=node3 AvailableFeatures=big,new ActiveFeatures=big,new")
    c.has(c.node("node3"), AvailableFeatures="big,new", ActiveFeatures="big,new")
    assert c.out("srun -C big printenv SLURMD_NODENAME") == "node3\n"


def test_the_lightest_node_is_taken_first(c):
    c.afterwards("scontrol update NodeName=node[1-3] Weight=1")
    c.out("scontrol update NodeName=node[1-3] Weight=5")
    c.has(c.node("node1"), Weight="5")
    assert c.out("srun printenv SLURMD_NODENAME") == "node4\n"


def test_a_comment_is_set_and_cleared(c):
    c.out("scontrol update NodeName=node1", "Comment=top shelf")
    c.has(c.node("node1"), Comment="top shelf")
    c.out("scontrol update NodeName=node1 Comment=")
    c.has(c.node("node1"), Comment=None)


@pytest.mark.parametrize(
    "shown",
    [
        {"MaxTime": "01:00:00", "DefaultTime": "00:05:00", "MaxNodes": "2", "MinNodes": "2"},
        {"PriorityTier": "3", "Hidden": "YES", "State": "DRAIN", "OverSubscribe": "EXCLUSIVE"},
        {"DefMemPerCPU": "100"},
        {"DefMemPerNode": "100"},
    ],
    ids=lambda shown: ",".join(shown),
)
def test_a_partition_takes_what_it_shows(c, shown):
    settings = " ".join(f"{key}={value}" for key, value in shown.items())
    c.add_partition("made", f"Nodes=node[1-2] {settings}")
    c.add_partition("changed", "Nodes=node[1-2]")
    assert c.out(f"scontrol update PartitionName=changed {settings}") == ""
    for name in ("made", "changed"):
        c.has(partition(c, name), Nodes="node[1-2]", TotalNodes="2", **shown)


def test_bad_partition_changes_are_refused_with_their_cause(c):
    c.afterwards("scontrol delete PartitionName=odd")
    for words, message in {
        "create PartitionName=main Nodes=node1": "Error creating the partition",
        "create PartitionName=default Nodes=node1": "DEFAULT",
        "update PartitionName=nowhere State=UP": "slurm_update error: Invalid partition name specified",
        "update PartitionName=main": "No changes specified",
        "update PartitionName=main State=frob": "frob",
        "update PartitionName=main MaxTime=soon": "soon",
        "update PartitionName=main Frob=1": "Update of this parameter is not supported: Frob",
        "create PartitionName=odd Nodes=node9": "Invalid node name specified",
        "delete PartitionName=nowhere": "delete_partition PartitionName=nowhere: Invalid partition name specified",
    }.items():
        c.refused(f"scontrol {words}", message)
    c.has(partition(c, "main"), State="UP", Nodes="node[1-4]", MaxTime="UNLIMITED")


def test_a_partition_in_use_cannot_be_deleted(c):
    c.add_partition("busy", "Nodes=node1")
    job = c.held("-p busy")
    c.refused("scontrol delete PartitionName=busy", "Partition is in use")
    c.out(f"scancel {job}")
    c.wait_empty()
    assert c.out("scontrol delete partition busy") == ""
    assert c.lines("sinfo -h -o %R") == ["main"]


@pytest.mark.parametrize(("state", "starts"), [("DRAIN", True), ("INACTIVE", False)])
def test_a_closed_partition_takes_no_new_jobs(c, state, starts):
    c.add_partition("closing", "Nodes=node1")
    blocker = c.running("-w node1 --exclusive", c.GATE)
    job = c.submit("-p closing")
    c.out(f"scontrol update PartitionName=closing State={state}")
    c.refused("sbatch -p closing --wrap true", "Required partition not available (inactive or drain)")
    c.open_gate()
    c.wait_state(blocker, "COMPLETED")
    if not starts:
        c.wait_pending(job, "PartitionInactive")
        c.out("scontrol update PartitionName=closing State=UP")
    c.wait_state(job, "COMPLETED")


def test_a_job_waits_until_the_partitions_limit_is_lifted(c):
    c.add_partition("small", "Nodes=node[1-2] MaxNodes=1")
    job = c.submit("-p small -N2")
    c.wait_pending(job, "PartitionNodeLimit")
    c.out("scontrol update PartitionName=small MaxNodes=UNLIMITED")
    c.wait_state(job, "COMPLETED")


def test_a_partition_gives_its_defaults(c):
    c.add_partition("frugal", "Nodes=node[3-4] DefaultTime=7 DefMemPerCPU=100 MinNodes=2")
    assert c.queue(c.running("-p frugal"), "%l %m %N") == "7:00 100M node[3-4]"


def test_running_jobs_outlast_a_change_of_nodes_and_limits(c):
    c.add_partition("moving", "Nodes=node1")
    job = c.running("-p moving -t 30")
    c.out("scontrol update PartitionName=moving Nodes=node2 MaxTime=5")
    assert c.out("srun -p moving printenv SLURMD_NODENAME") == "node2\n"
    assert c.queue(job, "%T %N %l") == "RUNNING node1 30:00"
    assert c.node("node2")["Partitions"] in ("main,moving", "moving,main")


def test_there_is_one_default_partition(c):
    c.add_partition("usual", "Nodes=node4")
    c.afterwards("scontrol update PartitionName=main Default=YES")
    c.out("scontrol update PartitionName=usual Default=YES")
    c.has(partition(c, "main"), Default="NO")
    assert c.queue(c.held(), "%P") == "usual"


def test_a_higher_tier_goes_first(c):
    c.add_partition("urgent", "Nodes=node1 PriorityTier=5")
    blocker = c.running("-w node1 --exclusive", c.GATE)
    jobs = [c.submit(f"-p {name} -w node1 --exclusive", f"echo {name} >> order") for name in ("main", "urgent")]
    c.open_gate()
    for job in (blocker, *jobs):
        c.wait_state(job, "COMPLETED")
    assert c.read("order").split() == ["urgent", "main"]


def test_resuming_a_node_that_is_in_service_is_an_error_but_resumes_the_others(c):
    c.set_node("node2", "DRAIN")
    c.refused("scontrol update NodeName=node[1-2] State=RESUME", "Invalid node state specified")
    assert c.lines("sinfo -h -R") == []
    c.out("scontrol update NodeName=node1 State=UNDRAIN")


def test_a_job_names_the_drained_node_that_it_waits_for(c):
    c.afterwards("scontrol update NodeName=node1 State=RESUME")
    c.out("scontrol update NodeName=node1 State=DRAIN Reason=fans")
    job = c.submit("-w node[1-2]")
    c.becomes(lambda: c.queue(job, "%R"), "(ReqNodeNotAvail, UnavailableNodes:node1)")
