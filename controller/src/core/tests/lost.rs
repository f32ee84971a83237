//! Leases, witnesses and fences, and what a restore leaves running.

use drover_model::lease::{Lapse, LeaseRenewal, RenewalKind, Uptime};

use super::*;

fn with_job(size: u32, settings: &str) -> (Cluster, JobId) {
    let mut cluster = Cluster::of(size, settings);
    let job = cluster.submit(spec(1));
    (cluster, job)
}

fn time_to_requeue(cluster: &mut Cluster, job: JobId) -> u64 {
    cluster.time_until(|cluster| cluster.attempt(job).number > 0)
}

fn witnesses(cluster: &Cluster, job: JobId) -> String {
    let (job, attempt) = (&cluster.jobs[&job], cluster.jobs[&job].attempt.as_ref().unwrap());
    hostlist::compress(attempt.witnesses_of(&job.shares()[0].node))
}

fn was_assumed(cluster: &Cluster) -> bool {
    cluster.timeline.iter().any(|entry| entry.text.contains("assumed to have stopped"))
}

#[test]
fn witnesses_are_far_apart_and_not_the_jobs_own_node_if_there_are_others() {
    let uneven = "[switch.a]\nnodes = 'node[1-7]'\n[switch.b]\nnodes = 'node8'\n[switch.c]\nnodes = 'node9'";
    let cases =
        [(2, "", ""), (3, "", "node[2-3,1]"), (4, "", "node[2-4]"), (9, "", "node[2,5,8]"), (9, uneven, "node[8-9,1]")];
    for (size, settings, expected) in cases {
        let (cluster, job) = with_job(size, settings);
        assert_eq!(witnesses(&cluster, job), expected);
    }
}

#[test]
fn a_witness_that_has_missed_the_controller_may_have_renewed_the_lease() {
    let (mut cluster, job) = with_job(3, "");
    cluster.silence(1);
    cluster.wait(15);
    cluster.heard_since.insert(name(2), cluster.now);
    assert_eq!((time_to_requeue(&mut cluster, job), was_assumed(&cluster)), (20, false));
}

#[test]
fn without_two_witnesses_a_job_waits_five_minutes_or_as_the_site_says() {
    for (size, settings, expected) in [(2, "", 300), (3, "", 300), (2, "assume_stopped_after = '1m'", 60)] {
        let (mut cluster, job) = with_job(size, settings);
        [1, 3].into_iter().filter(|node| *node <= size).for_each(|node| cluster.silence(node));
        assert_eq!((time_to_requeue(&mut cluster, job), was_assumed(&cluster)), (expected, true));
    }
}

#[test]
fn a_site_that_never_assumes_waits_for_the_node_or_an_administrator() {
    let (mut cluster, job) = with_job(2, "assume_stopped_after = 'never'");
    cluster.silence(1);
    cluster.wait(1000);
    assert_eq!(cluster.shows(job), "COMPLETING 0 node1");
    cluster.edit_node(1, NodeEdit::Down("it is off".into()));
    assert_eq!(cluster.shows(job), "RUNNING 1 node2");
}

#[test]
fn a_controller_that_hears_no_node_gives_no_job_up() {
    let (mut cluster, job) = with_job(3, "");
    (1..=3).for_each(|node| cluster.silence(node));
    cluster.wait(600);
    (2..=3).for_each(|node| cluster.connect(node, "boot", &[]));
    assert_eq!(time_to_requeue(&mut cluster, job), 20);
}

#[test]
fn after_a_start_no_node_is_overdue_while_others_keep_coming_in() {
    let mut cluster = Cluster::of(10, "");
    cluster.restart(1);
    for node in 1..=9 {
        cluster.connect(node, "boot", &[]);
        cluster.wait(4);
    }
    assert!(cluster.core.state().nodes().all(|node| node.holds.is_empty()));
    assert_eq!(cluster.time_until(|cluster| cluster.node(10).hold_of(Check::Silence).is_some()), 2);
}

#[test]
fn a_clock_that_is_set_ends_no_lease_early_and_delays_none_for_long() {
    for jump in [3_600_000, -3_600_000] {
        let (mut cluster, job) = with_job(3, "patience = '20s'");
        cluster.wait(30);
        cluster.silence(1);
        cluster.wait(5);
        cluster.now.0 += jump;
        cluster.heard_since.values_mut().for_each(|since| since.0 += jump);
        assert_eq!(time_to_requeue(&mut cluster, job), 16);
    }
}

#[test]
fn a_term_that_was_granted_is_waited_out_though_the_patience_is_cut() {
    let (mut cluster, job) = with_job(3, "");
    cluster.wait(1000);
    cluster.connect(1, "boot", &[cluster.attempt(job)]);
    cluster.apply(Event::Reconfigure(Config::default().with_file("patience = '6s'").unwrap().into())).unwrap();
    cluster.restart(1);
    (2..=3).for_each(|node| cluster.connect(node, "boot", &[]));
    assert_eq!(time_to_requeue(&mut cluster, job), 100);
}

#[test]
fn a_fence_clears_a_node_unless_it_fails_or_the_node_has_been_back() {
    let (mut cluster, job) = with_job(2, "fence_program = '/fence'");
    let fence_after_silence = |cluster: &mut Cluster| {
        cluster.silence(1);
        (cluster.time_until(|cluster| !cluster.fences.is_empty()), cluster.fences.remove(0))
    };
    let (wait, stale) = fence_after_silence(&mut cluster);
    assert_eq!(wait, 20);
    cluster.connect(1, "boot", &[cluster.attempt(job)]);
    let (_, fence) = fence_after_silence(&mut cluster);
    cluster.apply(Event::Fenced { fence: stale, failure: None }).unwrap();
    cluster.apply(Event::Fenced { fence: fence.clone(), failure: Some("no answer".into()) }).unwrap();
    assert_eq!(cluster.shows(job), "RUNNING 0 node1");
    assert_eq!(fence_after_silence(&mut cluster), (90, fence.clone()));
    cluster.apply(Event::Fenced { fence, failure: None }).unwrap();
    assert_eq!(cluster.shows(job), "RUNNING 1 node2");
}

#[test]
fn a_controller_that_hears_fewer_nodes_than_it_misses_fences_none() {
    let mut cluster = Cluster::of(4, "fence_program = '/fence'");
    cluster.submit(spec(4));
    (1..=3).for_each(|node| cluster.silence(node));
    cluster.wait(100);
    assert_eq!(cluster.fences, []);
}

#[test]
fn a_controller_that_loses_its_nodes_one_just_after_the_other_fences_none() {
    let (mut cluster, _) = with_job(2, "fence_program = '/fence'\npatience = '6s'");
    cluster.silence(1);
    cluster.wait(7);
    cluster.silence(2);
    cluster.wait(100);
    assert_eq!(cluster.fences, []);
}

#[test]
fn a_node_that_witnesses_can_answer_for_is_not_fenced() {
    let (mut cluster, job) = with_job(3, "fence_program = '/fence'");
    cluster.silence(1);
    assert_eq!((time_to_requeue(&mut cluster, job), cluster.fences.len()), (20, 0));
}

fn is_thawed(cluster: &mut Cluster, attempt: AttemptId) -> bool {
    let asked = Uptime(Duration::from_secs(7));
    cluster.take_orders(1);
    cluster.report(1, Report::Lapse(Lapse { attempt, asked }));
    cluster.take_orders(1) == [Action::Tell(Command::Renew(LeaseRenewal { asked, kind: RenewalKind::Thaw }))]
}

#[test]
fn only_the_current_attempt_is_thawed() {
    let (mut cluster, job) = with_job(3, "");
    let first = cluster.attempt(job);
    assert!(is_thawed(&mut cluster, first));
    cluster.silence(1);
    cluster.wait(20);
    cluster.connect(1, "boot", &[first]);
    assert!(!is_thawed(&mut cluster, first));
}

#[test]
fn after_a_restore_nothing_is_started_again_and_what_began_since_may_finish() {
    let mut cluster = Cluster::of(2, "");
    let [goes_on, has_ended, has_begun] = [(); 3].map(|()| cluster.submit(spec(1)));
    for job in cluster.jobs.values_mut().map(Arc::make_mut) {
        (job.hold, job.is_restored) = (Some(JobHold::Administrator), true);
    }
    let stored = Stored { skipped_ids: vec![JobId(4)..=JobId(9)], ..cluster.stored() };
    cluster.core = Core::restore(cluster.now, cluster.core.state().file.clone(), stored);
    let [begun, unknown] = [has_begun, JobId(4)].map(|job| AttemptId { job, number: 0 });
    cluster.orders.clear();
    cluster.connect(1, "boot", &[cluster.attempt(goes_on), begun, unknown]);
    assert!(cluster.change(ROOT, "3", Edit::Release).unwrap_err().to_string().contains("node2 has yet to say"));
    cluster.connect(2, "boot", &[]);
    let is_drastic = |action: &Action| matches!(action, Action::Start(_) | Action::Tell(Command::Stop(_)));
    assert!(!cluster.orders.iter().any(|(node, order)| *node == name(1) && is_drastic(&order.action)));
    assert!(!cluster.orders.iter().any(|(_, order)| matches!(order.action, Action::Start(_))));
    assert_eq!([goes_on, has_ended].map(|job| cluster.shows(job)), ["RUNNING 0 node1", "PENDING 1"]);
    assert!(is_thawed(&mut cluster, unknown) && !cluster.node(1).takes_work());

    let refusal = cluster.change(ROOT, "3", Edit::Release).unwrap_err();
    assert!(refusal.to_string().contains("still runs on node1"), "{refusal}");
    [begun, unknown].into_iter().for_each(|attempt| cluster.exit(1, attempt, 3));
    assert!(cluster.timeline.last().unwrap().text.ends_with("has ended with 3:0") && cluster.node(1).takes_work());
    cluster.change(ROOT, "3", Edit::Release).unwrap();
    assert_eq!(cluster.shows(has_begun), "RUNNING 1 node2");
}

#[test]
fn the_end_of_an_unrecorded_script_stops_its_other_nodes() {
    let mut cluster = Cluster::of(2, "");
    let stored = Stored { skipped_ids: vec![JobId(1)..=JobId(9)], ..cluster.stored() };
    cluster.core = Core::restore(cluster.now, cluster.core.state().file.clone(), stored);
    let attempt = AttemptId { job: JobId(4), number: 0 };
    (1..=2).for_each(|node| cluster.connect(node, "boot", &[attempt]));
    cluster.exit(1, attempt, 0);
    assert!(matches!(cluster.take_orders(2)[..], [Action::Tell(Command::Stop(_))]));
}
