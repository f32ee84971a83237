//! Queues that are longer than a pass looks at, and clusters that are larger than a submission looks at.

use drover_scheduler::MAX_STARTS;

use super::*;

const DEPTH: u64 = 14_000;

fn short(nodes: u32) -> JobSpec {
    JobSpec { time_limit: Some(TimeLimit::Minutes(5)), partition: "main".into(), ..spec(nodes) }
}

/// Past the store, whose checks would take long. `job` gives a uid and a description for each id.
fn fill(cluster: &mut Cluster, job: impl Fn(u64) -> (u32, JobSpec)) {
    for id in cluster.core.state.next_job_id().0..=DEPTH {
        let (uid, spec) = job(id);
        let owner = User { uid, gid: uid, name: format!("user{uid}") };
        cluster.core.state.put_job(Job::new(JobId(id), owner, spec, cluster.now).into());
    }
}

fn starts_of_a_pass(cluster: &mut Cluster) -> Vec<u64> {
    let proposal = cluster.core.state.plan(cluster.now);
    let starts = proposal.plan.starts.iter().map(|start| start.attempt.job.0).collect();
    cluster.core.apply(cluster.now, Event::Plan(proposal)).unwrap();
    starts
}

/// The first node is taken for good, and all jobs but `small` need it.
fn blocked_but_for(small: u64, uid: u32) -> Cluster {
    let mut cluster = Cluster::new();
    cluster.submit(spec(1));
    fill(&mut cluster, |id| if id == small { (uid, short(1)) } else { (1, short(3)) });
    cluster
}

#[test]
fn the_newest_job_and_the_first_of_each_user_are_in_every_pass() {
    assert_eq!(starts_of_a_pass(&mut blocked_but_for(DEPTH, 1)), [DEPTH]);
    assert_eq!(starts_of_a_pass(&mut blocked_but_for(9000, 2)), [9000]);
}

#[test]
fn the_sweep_comes_to_every_job_though_nothing_happens() {
    let mut cluster = blocked_but_for(9000, 1);
    let state = cluster.core.state().clone();
    assert_eq!(state.reason_of(state.jobs.get(JobId(9000)).unwrap()), Reason::Priority);
    let passes = Vec::from_iter((0..5).map(|_| {
        let starts = starts_of_a_pass(&mut cluster);
        let revision = cluster.core.state.plan_revision;
        cluster.now = cluster.now + Duration::from_secs(1);
        cluster.core.apply(cluster.now, Event::Tick).unwrap();
        assert!(cluster.core.state.plan_revision > revision, "no further pass is called for");
        starts
    }));
    assert_eq!(passes, [vec![], vec![], vec![], vec![], vec![9000]]);
}

#[test]
fn a_job_outside_the_window_is_explained_all_the_same() {
    let cluster = blocked_but_for(DEPTH, 1);
    let (state, job) = (cluster.core.state(), JobId(9000));
    let holds_it = |wanted| state.view(cluster.now, wanted).1.iter().any(|other| other.id == job);
    assert!(!holds_it(None) && holds_it(state.jobs.get(job).map(Arc::as_ref)));
}

#[test]
fn first_come_is_first_served_however_much_room_there_is() {
    let mut cluster = Cluster::of(1, "queue_order = 'first_come'");
    let resources = Resources { cpus: 20_000, memory: Megabytes(1 << 30), gpus: 0 };
    cluster.core.state.put_node(Node { resources, ..cluster.node(1).clone() }.into(), true);
    fill(&mut cluster, |id| (id as u32 / 1000, JobSpec { request: Request::default(), ..short(1) }));
    let starts = cluster.core.state.plan(cluster.now).plan.starts;
    assert!(starts.iter().map(|start| start.attempt.job.0).eq(1..=MAX_STARTS as u64));
}

#[test]
fn a_users_jobs_are_found_by_name_and_by_uid() {
    let cluster = blocked_but_for(9000, 2);
    let found = |users: &[&str]| {
        let users = Vec::from_iter(users.iter().map(|user| user.to_string()));
        Vec::from_iter(cluster.core.state.jobs.of_users(&users).map(|job| job.id.0))
    };
    assert_eq!(
        [found(&["user2"]), found(&["2", "ada", "user2"]), found(&["eve"])],
        [vec![9000], vec![1, 9000], vec![]]
    );
}

#[test]
fn like_jobs_share_a_description_until_one_is_changed() {
    let mut cluster = Cluster::new();
    let jobs = [spec(3), spec(3), spec(3), spec(2)].map(|spec| cluster.submit(spec));
    let share =
        |cluster: &Cluster, a: usize, b: usize| Arc::ptr_eq(&cluster.jobs[&jobs[a]].spec, &cluster.jobs[&jobs[b]].spec);
    assert!(share(&cluster, 1, 2) && !share(&cluster, 2, 3));
    cluster.edit(jobs[3], Edit::Top).unwrap();
    assert!(cluster.jobs[&jobs[0]].spec.priority.is_none() && !share(&cluster, 1, 2));
}

#[test]
fn a_job_may_be_wider_than_the_specimens_or_fit_only_the_last_node() {
    let mut cluster = Cluster::of(40, "");
    let large = |cpus| JobSpec { request: Request { cpus_per_task: Some(cpus), ..Request::default() }, ..spec(1) };
    assert!(cluster.apply(submission("a", large(8))).is_err() && cluster.apply(submission("b", spec(41))).is_err());
    let resources = Resources { cpus: 8, ..cluster.node(40).resources };
    cluster.core.save_node(Node { resources, ..cluster.node(40).clone() });
    assert_eq!(cluster.core.state.specimens().count(), 33);
    let (large, wide) = (cluster.submit(large(8)), cluster.submit(spec(39)));
    assert_eq!([cluster.shows(large), cluster.shows(wide)], ["RUNNING 0 node40", "RUNNING 0 node[1-39]"]);
}

#[test]
fn reports_that_come_together_do_what_they_do_one_by_one() {
    let outcome = |are_together: bool| {
        let mut cluster = Cluster::of(4, "");
        let (wide, narrow) = (cluster.submit(spec(3)), cluster.submit(spec(1)));
        let report = |(node, job, code): (u32, JobId, Option<u8>)| {
            let steps = Vec::from_iter(code.map(|code| cluster.result(StepId::Batch, code)));
            let progress = Progress { steps, stopped: true, ..Progress::default() };
            (name(node), AttemptReport { attempt: cluster.attempt(job), progress, sent: cluster.now, check: None })
        };
        let reports = [(1, wide, Some(3)), (4, narrow, Some(0)), (2, wide, None), (1, wide, Some(9)), (3, wide, None)];
        for reports in reports.map(report).chunks(if are_together { 5 } else { 1 }) {
            cluster.apply(Event::Progress(reports.to_vec())).unwrap();
        }
        let releases = cluster.orders.iter().filter(|(_, order)| order.action == Action::Tell(Command::Release));
        assert_eq!((releases.count(), cluster.jobs[&wide].exit()), (5, Exit::code(3)));
        assert_eq!([cluster.shows(wide), cluster.shows(narrow)], ["FAILED 0 node[1-3]", "COMPLETED 0 node4"]);
        cluster.jobs
    };
    assert_eq!(outcome(true), outcome(false));
}
