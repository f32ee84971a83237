use super::words::{REQUEUE, assert_refused};
use super::*;

const NEVER: &str = "DependencyNeverSatisfied";

#[test]
fn each_kind_judges_each_end_alike_before_and_after_it() {
    let cases = [("afterany", [true; 3]), ("afterok", [true, false, false]), ("afternotok", [false, true, true])];
    for (kind, verdicts) in cases {
        for (code, is_met) in [Some(0), Some(1), None].into_iter().zip(verdicts) {
            let mut cluster = Cluster::new();
            cluster.sbatch("");
            cluster.sbatch(&format!("Dependency={kind}:1"));
            assert_eq!(cluster.squeue(), "1 R node1, 2 Dependency");
            cluster.restart_and_reconnect();
            if code.is_none() {
                cluster.change(OWNER, "1", Edit::Cancel).unwrap();
            }
            cluster.finish("1", code.unwrap_or(0));
            cluster.sbatch(&format!("Dependency={kind}:1"));
            let expected = if is_met { "2 R node1, 3 R node2".into() } else { format!("2 {NEVER}, 3 {NEVER}") };
            assert_eq!(cluster.squeue(), expected, "{kind} {code:?}");
        }
    }
}

#[test]
fn a_delay_counts_from_the_start_and_outlasts_a_restart() {
    let mut cluster = Cluster::new();
    cluster.sbatch("Hold");
    cluster.sbatch("Dependency=after:1");
    cluster.sbatch("Dependency=after:1+2");
    cluster.skip(600);
    cluster.change(OWNER, "1", Edit::Release).unwrap();
    cluster.restart_and_reconnect();
    cluster.skip(119);
    assert_eq!(cluster.squeue(), "1 R node1, 2 R node2, 3 Dependency");
    cluster.skip(1);
    assert_eq!(cluster.squeue(), "1 R node1, 2 R node2, 3 R node3");
}

#[test]
fn an_attempt_that_is_requeued_is_no_end() {
    let mut cluster = Cluster::new();
    cluster.sbatch("");
    cluster.sbatch("Dependency=afterany:1");
    cluster.change(OWNER, "1", REQUEUE).unwrap();
    cluster.finish("1", 0);
    assert_eq!(cluster.squeue(), "1 R node1, 2 Dependency");
}

#[test]
fn a_job_that_ended_within_the_same_commit_is_known() {
    let mut cluster = Cluster::new();
    cluster.sbatch("Hold");
    let change = JobChange::new(JobRef::whole(JobId(1)), Edit::Cancel);
    cluster.core.apply(cluster.now, Event::ChangeJob { by: OWNER, change, past: Precedents::default() }).unwrap();
    cluster.sbatch("Dependency=afternotok:1");
    assert_eq!(cluster.squeue(), "2 R node1");
}

#[test]
fn a_failure_early_in_an_array_is_remembered_until_its_end() {
    let mut cluster = Cluster::new();
    cluster.sbatch("Array=1-2");
    for dependency in ["afterok:1", "afternotok:1", "afterok:1_2"] {
        cluster.sbatch(&format!("Dependency={dependency}"));
    }
    cluster.finish("1_1", 1);
    assert_eq!(cluster.squeue(), "1_2 R node2, 3 Dependency, 4 Dependency, 5 Dependency");
    cluster.restart_and_reconnect();
    cluster.finish("1_2", 0);
    assert_eq!(cluster.squeue(), format!("3 {NEVER}, 4 R node1, 5 R node2"));
}

#[test]
fn a_success_hides_no_failure_that_comes_in_the_same_event() {
    let mut cluster = Cluster::new();
    cluster.sbatch("Array=1-3 OverSubscribe=OK NumNodes=2 Requeue=0");
    cluster.sbatch("Dependency=afterok:1");
    cluster.finish("1_1", 0);
    cluster.exit(1, cluster.job("1_3").attempt_id(), 0);
    cluster.change(OWNER, "1_2", Edit::Cancel).unwrap();
    cluster.stopped(1, cluster.job("1_2").attempt_id());
    cluster.connect(2, "next boot", &[]);
    assert_eq!(cluster.squeue(), format!("4 {NEVER}"));
}

#[test]
fn corresponding_elements_follow_their_partners_and_the_others_follow_the_whole() {
    let mut cluster = Cluster::new();
    cluster.sbatch("Array=1-3");
    cluster.finish("1_2", 1);
    cluster.sbatch("Array=1-4 Dependency=aftercorr:1");
    cluster.finish("1_3", 0);
    assert_eq!(cluster.squeue(), format!("1_1 R node1, 4_[1,4] Dependency, 4_2 {NEVER}, 4_3 R node2"));
    cluster.finish("1_1", 0);
    assert_eq!(cluster.squeue(), format!("4_1 R node1, 4_2 {NEVER}, 4_3 R node2, 4_[4] {NEVER}"));
}

#[test]
fn singletons_take_turns_and_a_new_name_is_a_new_line() {
    let mut cluster = Cluster::new();
    (0..4).for_each(|_| drop(cluster.sbatch("Name=a Dependency=singleton")));
    cluster.finish("1", 1);
    assert_eq!(cluster.squeue(), "2 R node1, 3 Dependency, 4 Dependency");
    cluster.update(OWNER, "4", "Name=b").unwrap();
    assert_eq!(cluster.squeue(), "2 R node1, 3 Dependency, 4 R node2");
    cluster.update(OWNER, "2", "Name=c").unwrap();
    assert_eq!(cluster.squeue(), "2 R node1, 3 R node3, 4 R node2");
    cluster.sbatch("Array=0-1 Name=a Dependency=singleton");
    cluster.update(OWNER, "5_0", "Name=d").unwrap();
    assert!(cluster.squeue().ends_with("5_0 Resources, 5_[1] Dependency"));
}

#[test]
fn one_failure_cancels_a_whole_chain() {
    let mut cluster = Cluster::configured("kill_on_invalid_dependency = true");
    cluster.sbatch("");
    (1..50).for_each(|before| drop(cluster.sbatch(&format!("Dependency=afterok:{before}"))));
    cluster.sbatch("Dependency=afterany:50");
    cluster.finish("1", 1);
    assert_eq!((cluster.squeue().as_str(), cluster.job("50").reason_name().as_str()), ("51 R node1", NEVER));
}

#[test]
fn circles_and_jobs_that_never_were_are_refused() {
    let mut cluster = Cluster::new();
    assert_refused(cluster.try_sbatch("Dependency=afterany:1"), "Circular job dependency");
    assert_refused(cluster.try_sbatch("Dependency=afterok:9"), "Job dependency problem: there is no job 9");
    cluster.sbatch("Hold Array=1-2");
    cluster.sbatch("Dependency=afterok:1_2");
    cluster.sbatch("Dependency=after:2");
    assert_refused(cluster.update(OWNER, "1_2", "Dependency=afterany:3"), "Circular job dependency");
    cluster.update(OWNER, "1_1", "Dependency=afterany:3").unwrap();
}

#[test]
fn a_dependency_that_failed_can_be_replaced() {
    let mut cluster = Cluster::new();
    cluster.sbatch("");
    cluster.sbatch("Dependency=afterok:1");
    cluster.finish("1", 1);
    cluster.update(OWNER, "2", "Dependency=afterok:1?afternotok:1").unwrap();
    assert_eq!(cluster.squeue(), "2 R node1");
}

#[test]
fn a_cancelled_job_that_is_requeued_hears_what_it_missed() {
    let mut cluster = Cluster::new();
    cluster.sbatch("");
    cluster.sbatch("Dependency=afterok:1");
    cluster.change(OWNER, "2", Edit::Cancel).unwrap();
    cluster.finish("1", 0);
    cluster.change(OWNER, "2", REQUEUE).unwrap();
    assert_eq!(cluster.squeue(), "2 R node1");
}
