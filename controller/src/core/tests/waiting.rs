//! What makes a job wait or stand still: holds, instants, licences, priorities, suspension and the controller's hooks.

use drover_model::api::Requeue;
use drover_model::link::TimeLeft;

use super::words::{REQUEUE, assert_refused};
use super::*;

#[test]
fn an_owner_cannot_get_out_of_an_administrators_hold() {
    let mut cluster = Cluster::new();
    cluster.sbatch("Hold");
    cluster.change(ROOT, "1", Edit::Hold).unwrap();
    for edit in [Edit::Release, Edit::Hold, Edit::UserHold, Edit::Requeue(Requeue { attempt: 0, hold: true })] {
        assert_refused(cluster.change(OWNER, "1", edit), "an administrator holds the job");
    }
    assert_refused(cluster.update(OWNER, "1", "Priority=5"), "release a job that an administrator holds");
    assert_refused(cluster.update(OWNER, "1", "Priority=5 Priority=0"), "release a job that an administrator holds");
    cluster.change(OWNER, "1", Edit::Cancel).unwrap();
    cluster.change(OWNER, "1", REQUEUE).unwrap();
    assert_eq!(cluster.squeue(), "1 JobHeldAdmin");
    cluster.change(ROOT, "1", Edit::UserHold).unwrap();
    cluster.change(OWNER, "1", Edit::Release).unwrap();
    assert_eq!(cluster.squeue(), "1 R node1");
}

#[test]
fn an_owner_may_give_priority_away_and_take_back_a_nice_but_gain_none() {
    let mut cluster = Cluster::new();
    cluster.sbatch("Hold");
    for words in ["Nice=-1", "Priority=4294967000", "AdminComment=fine"] {
        assert!(matches!(cluster.update(OWNER, "1", words), Err(Refusal::Denied(_))), "{words}");
    }
    for words in ["Nice=50", "Nice=0", "Priority=9 Priority=0"] {
        cluster.update(OWNER, "1", words).unwrap();
    }
    assert_refused(cluster.update(OWNER, "1", "Priority=10"), "raise a priority");
    cluster.update(ROOT, "1", "Priority=10 Nice=-1 AdminComment=fine").unwrap();
    assert_eq!(cluster.job("1").priority(), 10);
}

#[test]
fn top_reorders_only_the_owners_jobs() {
    let mut cluster = Cluster::new();
    cluster.sbatch("NumNodes=3");
    cluster.sbatch("");
    let Event::Submit { submission, past, .. } = submission("other", spec(1)) else { unreachable!() };
    cluster.apply(Event::Submit { owner: User { uid: 7, gid: 7, name: "bob".into() }, submission, past }).unwrap();
    cluster.sbatch("");
    cluster.sbatch("");
    cluster.change(OWNER, "5", Edit::Top).unwrap();
    assert_eq!(cluster.core.state().jobs.queue().map(|job| job.id.0).collect::<Vec<_>>(), [5, 3, 2, 4]);
    assert_refused(cluster.change(OWNER, "1", Edit::Top), "no longer pending");
}

#[test]
fn a_job_begins_no_sooner_than_it_asked() {
    let mut cluster = Cluster::new();
    cluster.sbatch("StartTime=now+60");
    cluster.sbatch("StartTime=now+1hour");
    cluster.restart_and_reconnect();
    cluster.skip(59);
    assert_eq!(cluster.squeue(), "1 BeginTime, 2 BeginTime");
    cluster.skip(1);
    cluster.update(OWNER, "2", "StartTime=now").unwrap();
    assert_eq!(cluster.squeue(), "1 R node1, 2 R node2");
}

#[test]
fn a_deadline_removes_a_job_that_is_too_late_and_shortens_one_that_may_give() {
    let mut cluster = Cluster::new();
    cluster.sbatch("NumNodes=3");
    cluster.sbatch("Deadline=now+1hour TimeLimit=50");
    cluster.sbatch("Deadline=now+1hour TimeLimit=50 TimeMin=10");
    cluster.sbatch("Dependency=afternotok:2");
    cluster.skip(599);
    assert_eq!(cluster.job("2").state(), JobState::Pending);
    cluster.skip(1201);
    cluster.finish("1", 0);
    assert_eq!((cluster.job("2").state(), cluster.job("3").time_limit()), (JobState::Deadline, TimeLimit::Minutes(30)));
    assert_eq!(cluster.squeue(), "3 R node1, 4 R node2");
}

#[test]
fn licences_are_handed_out_in_order_and_come_back_when_the_nodes_are_cleared() {
    let mut cluster = Cluster::configured("[licenses]\nsolver = 3");
    assert_refused(cluster.try_sbatch("Licenses=solver:4"), "the cluster has only 3 of solver");
    assert_refused(cluster.try_sbatch("Licenses=other"), "Invalid license specification");
    for words in ["Licenses=solver:2", "Licenses=solver:3", "Licenses=solver", ""] {
        cluster.sbatch(words);
    }
    cluster.restart_and_reconnect();
    cluster.change(OWNER, "1", Edit::Cancel).unwrap();
    assert_eq!(cluster.squeue(), "1 CG node1, 2 Licenses, 3 Licenses, 4 R node2");
    cluster.reconfigure("[licenses]\nsolver = 2");
    cluster.finish("1", 0);
    assert_eq!(cluster.squeue(), "2 Licenses, 3 R node1, 4 R node2");
}

#[test]
fn a_suspended_job_lends_its_cpus_and_keeps_its_memory_its_gpus_and_its_time() {
    let mut cluster = Cluster::new();
    let on_node1 = |words| format!("ReqNodeList=node1 OverSubscribe=OK {words}");
    cluster.sbatch(&on_node1("CPUsPerTask=4 MinMemoryNode=6G Gres=gpu:2 TimeLimit=10"));
    cluster.skip(60);
    cluster.change(ROOT, "1", Edit::Suspend).unwrap();
    assert_refused(cluster.change(ROOT, "1", Edit::Suspend), "the job is suspended");
    for words in ["MinMemoryNode=1G TimeLimit=1", "MinMemoryNode=3G", "MinMemoryNode=1G Gres=gpu:1"] {
        cluster.sbatch(&on_node1(words));
    }
    assert_eq!(cluster.squeue(), "1 S node1, 2 R node1, 3 Resources, 4 Priority");

    cluster.skip(3600);
    let told = |is_suspended| {
        Action::Tell(Command::SetTimeLeft(TimeLeft { duration: Some(Duration::from_secs(540)), is_suspended }))
    };
    cluster.take_orders(1);
    cluster.restart_and_reconnect();
    assert!(cluster.take_orders(1).contains(&told(true)));
    cluster.change(ROOT, "1", Edit::Resume).unwrap();
    assert_eq!((cluster.take_orders(1), cluster.job("1").elapsed_seconds(cluster.now)), (vec![told(false)], 60));
    assert_refused(cluster.change(ROOT, "1", Edit::Resume), "Job is not suspended");
}

#[test]
fn a_suspended_job_gets_no_step_and_is_requeued_awake() {
    let mut cluster = Cluster::new();
    cluster.sbatch("");
    cluster.change(ROOT, "1", Edit::Suspend).unwrap();
    let step = Box::new(StepRequest { job: JobId(1), ..StepRequest::default() });
    assert_eq!(cluster.apply(Event::CreateStep(step)), Err(Refusal::Busy));
    cluster.change(OWNER, "1", REQUEUE).unwrap();
    cluster.finish("1", 0);
    assert_eq!(cluster.shows(JobId(1)), "RUNNING 1 node1");
}

#[test]
fn an_ended_job_is_requeued_once_however_often_that_is_asked() {
    let mut cluster = Cluster::new();
    cluster.sbatch("");
    for _ in 0..2 {
        cluster.finish("1", 3);
        cluster.change(OWNER, "1", REQUEUE).unwrap();
    }
    assert_eq!(cluster.shows(JobId(1)), "FAILED 1 node1");
    cluster.sbatch("Requeue=0");
    assert_refused(cluster.change(OWNER, "2", REQUEUE), "not requeueable");
}

#[test]
fn nodes_hear_nothing_before_the_prolog_and_dependents_nothing_before_the_epilog() {
    let mut cluster = Cluster::configured("controller_prolog = '/bin/true'\ncontroller_epilog = '/bin/true'");
    let hook_ends = |cluster: &mut Cluster, stage| {
        cluster.apply(Event::HookEnded { attempt: cluster.attempt(JobId(1)), stage, failure: None }).unwrap();
    };
    cluster.sbatch("");
    cluster.sbatch("Dependency=afterok:1");
    cluster.notices.clear();
    cluster.restart_and_reconnect();
    assert_eq!(cluster.notices.iter().map(|notice| notice.happening).collect::<Vec<_>>(), [Happening::NeedsHook]);
    assert_eq!((cluster.take_orders(1), cluster.squeue()), (Vec::new(), "1 CF node1, 2 Dependency".into()));
    hook_ends(&mut cluster, Stage::Prolog);
    assert!(matches!(cluster.take_orders(1)[..], [Action::Start(_)]));
    cluster.finish("1", 0);
    assert_eq!(cluster.squeue(), "1 CG node1, 2 Dependency");
    hook_ends(&mut cluster, Stage::Epilog);
    assert_eq!(cluster.squeue(), "2 CF node1");
}

#[test]
fn a_trial_tells_the_start_behind_the_queue_and_makes_no_job() {
    let mut cluster = Cluster::new();
    cluster.sbatch("NumNodes=3 TimeLimit=10");
    cluster.sbatch("NumNodes=3 TimeLimit=20");
    let Event::Submit { owner, submission, .. } = submission("", spec(2)) else { unreachable!() };
    let trial = cluster.core.state().try_out(owner, *submission, cluster.now).unwrap();
    assert_eq!((trial.job, trial.start.since(cluster.now).as_secs(), trial.cpus), (JobId(3), 1800, 8));
    assert_eq!(cluster.sbatch(""), "3");
}
