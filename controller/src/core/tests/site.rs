//! Partitions, reservations and settings of nodes that are made at run time.

use super::words::{REQUEUE, assert_refused};
use super::*;

#[test]
fn a_partition_is_made_changed_and_deleted() {
    let mut cluster = Cluster::new();
    cluster.scontrol("create partition p Nodes=node2 MaxTime=10 State=DOWN").unwrap();
    cluster.sbatch("Partition=p NumNodes=1 TimeLimit=20");
    for (words, queue) in [
        ("Nodes+=node3", "1 PartitionDown"),
        ("State=UP", "1 PartitionTimeLimit"),
        ("Nodes-=node2 MaxTime=20", "1 R node3"),
    ] {
        cluster.scontrol(&format!("update partition p {words}")).unwrap();
        assert_eq!(cluster.squeue(), queue);
    }
    assert_refused(cluster.scontrol("delete partition p"), "Partition is in use");
    assert_refused(cluster.scontrol("update partition p MaxTime=5 Nodes=node9"), "Invalid node name specified: node9");
    cluster.finish("1", 0);
    cluster.scontrol("delete partition p").unwrap();
    assert_eq!(cluster.site, Site::default());
}

#[test]
fn the_files_default_partition_comes_back_when_the_chosen_one_goes() {
    let default = |cluster: &Cluster| cluster.core.state().config.partition("").map(|it| it.name.clone());
    for undoing in ["delete partition p", "update partition p Default=NO"] {
        let mut cluster = Cluster::new();
        cluster.scontrol("create partition o Nodes=ALL Default=YES").unwrap();
        cluster.scontrol("create partition p Nodes=ALL Default=YES").unwrap();
        cluster.scontrol("update partition main Default=NO").unwrap();
        assert_eq!(default(&cluster).unwrap(), "p");
        cluster.scontrol(undoing).unwrap();
        assert_eq!(default(&cluster).unwrap(), "main");
        cluster.restart_and_reconnect();
        assert_eq!(default(&cluster).unwrap(), "main");
        cluster.scontrol("update partition main Default=NO").unwrap();
        assert_refused(cluster.try_sbatch(""), "No partition specified");
    }
}

#[test]
fn a_change_wins_until_that_setting_changes_in_the_file() {
    let file = |limit, usual| format!("[partition.main]\ndefault = true\nmax_time = {limit}\ndefault_time = {usual}");
    let mut cluster = Cluster::configured(&file(60, 5));
    cluster.scontrol("update partition main MaxTime=30").unwrap();
    for (text, limit) in [(file(60, 6), 30), (file(90, 6), 90), (file(60, 5), 60)] {
        cluster.reconfigure(&text);
        assert_eq!(cluster.core.state().config.partitions[0].max_time, TimeLimit::Minutes(limit));
    }
}

#[test]
fn features_and_weights_steer_jobs() {
    let mut cluster = Cluster::new();
    assert_refused(cluster.try_sbatch("Features=big"), "Invalid feature specification");
    cluster.scontrol("update node node[1,3] Features=big").unwrap();
    cluster.scontrol("update node node1 Weight=9").unwrap();
    for words in ["Features=big&rdma", "Prefer=big", "Prefer=big"] {
        cluster.sbatch(words);
    }
    assert_eq!(cluster.squeue(), "1 R node3, 2 R node1, 3 R node2");
}

#[test]
fn a_reservation_keeps_others_out_and_ends_its_own_jobs() {
    let mut cluster = Cluster::new();
    cluster.scontrol("create reservation r Users=ada Nodes=ALL StartTime=now+600 Duration=10").unwrap();
    for words in ["TimeLimit=11", "TimeLimit=10", "Reservation=r", "Reservation=r NumNodes=3"] {
        cluster.sbatch(words);
    }
    assert_eq!(cluster.squeue(), "1 Resources, 2 R node1, 3 Reservation, 4 Reservation");
    cluster.finish("2", 0);
    cluster.restart_and_reconnect();

    // The job without a time limit does not get in the way of the one that is promised the node afterwards.
    cluster.skip(600);
    assert_eq!(cluster.squeue(), "1 Resources, 3 R node1, 4 Resources");
    assert_refused(cluster.scontrol("delete reservation r"), "Requested reservation is in use");
    cluster.skip(600);
    assert_eq!(cluster.squeue(), "1 R node2, 3 CG node1, 4 ReservationDeleted");
    cluster.finish("3", 0);
    assert_eq!(cluster.job("3").state(), JobState::Timeout);
    cluster.change(OWNER, "3", REQUEUE).unwrap();
    cluster.change(OWNER, "4", Edit::Cancel).unwrap();
    assert_eq!(cluster.squeue(), "1 R node2, 3 ReservationDeleted");
    cluster.change(OWNER, "3", Edit::Release).unwrap();
    assert_eq!(cluster.squeue(), "1 R node2, 3 R node1");
}

#[test]
fn only_those_on_its_lists_use_a_reservation() {
    let mut cluster = Cluster::new();
    cluster.scontrol("create reservation r Users=ada,bob Accounts=lab NodeCnt=1 StartTime=now Duration=10").unwrap();
    assert_refused(cluster.try_sbatch("Reservation=r"), "Access denied to requested reservation");
    assert_refused(cluster.try_sbatch("Reservation=r Account=lab NumNodes=2"), "does not fit on the nodes of");
    cluster.sbatch("Reservation=r Account=lab Hold");
    assert_refused(cluster.update(OWNER, "1", "Account=other"), "Access denied to requested reservation");
    cluster.scontrol("update reservation r Users-=ada").unwrap();
    cluster.change(OWNER, "1", Edit::Release).unwrap();
    assert_eq!(cluster.squeue(), "1 Reservation");
    cluster.scontrol("update reservation r Users+=1000").unwrap();
    assert_eq!(cluster.squeue(), "1 R node1");
}

#[test]
fn a_reservation_takes_only_nodes_that_are_free_and_suit_it() {
    let mut cluster = Cluster::new();
    cluster.sbatch("TimeLimit=10");
    let mut reserve = |words| cluster.scontrol(&format!("create reservation {words} Users=ada Duration=30"));
    assert_refused(reserve("a StartTime=now Nodes=node1"), "Requested nodes are busy");
    assert_refused(reserve("a StartTime=now NodeCnt=3"), "only 2 are free");
    assert_refused(reserve("a StartTime=now Nodes=node2 Features=big"), "node2 lacks the features");
    reserve("a StartTime=now+600 Nodes=node[1-2]").unwrap();
    assert_refused(reserve("b StartTime=now Nodes=node2"), "overlaps with another reservation");
    reserve("b StartTime=now NodeCnt=1").unwrap();
    reserve("c StartTime=now Nodes=ALL Flags=MAINT,IGNORE_JOBS").unwrap();
    assert_eq!(cluster.core.state().reservation("b").unwrap().nodes, [name(3)]);

    // Where reservations share a node, maintenance wins.
    cluster.sbatch("Reservation=b");
    cluster.sbatch("Reservation=c");
    assert_eq!(cluster.squeue(), "1 R node1, 2 ReqNodeNotAvail, Reserved for maintenance, 3 R node2");
}
