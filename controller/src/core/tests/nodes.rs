use PortState::{Active, Down, Init};

use super::*;

#[test]
fn patience_follows_what_a_requeue_would_lose() {
    let asked = JobSpec { patience: Some(Duration::from_secs(7)), ..spec(1) };
    let cases = [
        (spec(1), 0, false, 20),
        (spec(1), 993, false, 100),
        (spec(1), 9000, false, 300),
        (JobSpec { no_requeue: true, ..spec(1) }, 0, false, 300),
        (spec(1), 0, true, 300),
        (JobSpec { no_requeue: true, ..asked.clone() }, 9000, false, 7),
        // No lease is shorter.
        (asked, 9000, false, 15),
    ];
    for (spec, run_time, announced, patience) in cases {
        let mut cluster = Cluster::new();
        let job = cluster.submit(spec);
        cluster.now = cluster.now + Duration::from_secs(run_time);
        cluster.wait(7);
        if announced {
            cluster.report(1, Report::Restarting);
        }
        cluster.silence(1);
        assert_eq!(cluster.time_until(|cluster| cluster.shows(job) != "RUNNING 0 node1"), patience);
    }
}

#[test]
fn a_node_that_is_shutting_down_takes_no_work_until_it_is_back() {
    let mut cluster = Cluster::new();
    cluster.report(1, Report::ShuttingDown);
    let job = cluster.submit(spec(1));
    assert_eq!(cluster.shows(job), "RUNNING 0 node2");
    cluster.connect(1, "next boot", &[]);
    assert!(cluster.node(1).takes_work());
}

#[test]
fn a_controller_that_was_away_counts_silence_from_its_start() {
    let mut cluster = Cluster::new();
    let job = cluster.submit(spec(1));
    cluster.restart(150);
    cluster.wait(19);
    cluster.connect(1, "boot", &[cluster.attempt(job)]);
    cluster.wait(100);
    assert_eq!(cluster.shows(job), "RUNNING 0 node1");
    assert_eq!((cluster.node(1).reason(), cluster.node(2).reason()), (None, Some("Not responding".into())));
}

#[test]
fn a_node_that_returns_with_a_stray_takes_no_work_until_that_is_gone() {
    let mut cluster = Cluster::new();
    let job = cluster.submit(spec(3));
    let first = cluster.attempt(job);
    cluster.silence(3);
    cluster.wait(20);
    [1, 2].into_iter().for_each(|node| cluster.stopped(node, first));
    cluster.connect(3, "boot", &[first]);
    assert_eq!(cluster.shows(job), "PENDING 1");
    cluster.stopped(3, first);
    assert_eq!(cluster.shows(job), "RUNNING 1 node[1-3]");
}

#[test]
fn a_reboot_clears_a_node_at_once_and_requeues_are_bounded() {
    let mut cluster = Cluster::configured("max_requeues = 2");
    let job = cluster.submit(spec(1));
    for (boot, shown) in [("b", "RUNNING 1 node1"), ("c", "RUNNING 2 node1"), ("d", "NODE_FAIL 2 node1")] {
        cluster.silence(1);
        cluster.connect(1, boot, &[]);
        assert_eq!(cluster.shows(job), shown);
    }
}

#[test]
fn a_job_with_no_kill_outlives_any_node_but_its_first() {
    let mut cluster = Cluster::new();
    let job = cluster.submit(JobSpec { no_kill: true, ..spec(2) });
    cluster.silence(2);
    cluster.wait(60);
    cluster.exit(1, cluster.attempt(job), 0);
    assert_eq!(cluster.shows(job), "COMPLETED 0 node[1-2]");
}

#[test]
fn only_a_port_that_was_live_can_be_lost() {
    let mut cluster = Cluster::configured("[health]\ncap = 3");
    cluster.ports(1, vec![port("mlx5_0", Active), port("mlx5_1", Down)]);
    cluster.ports(2, vec![port("renamed", Active)]);
    assert!(cluster.node(1).takes_work() && cluster.node(2).takes_work());
    cluster.ports(1, vec![port("mlx5_0", Down), port("mlx5_1", Down)]);
    cluster.ports(2, Vec::new());
    assert_eq!(cluster.node(1).reason().unwrap(), "mlx5_0 port 1 DOWN");
    assert_eq!(cluster.node(2).reason().unwrap(), "renamed port 1 MISSING (device gone)");
    assert_eq!(cluster.node(2).features(), ["rdma", "ib"]);
}

#[test]
fn the_quiet_period_doubles_with_each_relapse_up_to_the_cap_and_is_forgiven() {
    let mut cluster = Cluster::configured("[health]\nquiet_period = '10s'\nmax_quiet_period = '50s'");
    for (calm, quiet) in [(0, 10), (0, 20), (0, 40), (0, 50), (50, 10)] {
        cluster.wait(calm);
        cluster.ports(1, ib(Down));
        cluster.wait(100);
        cluster.ports(1, ib(Init));
        cluster.ports(1, ib(Active));
        assert_eq!(cluster.time_until(|cluster| cluster.node(1).takes_work()), quiet);
    }
}

#[test]
fn a_port_that_only_awaits_the_subnet_manager_needs_no_quiet_period() {
    let mut cluster = Cluster::new();
    cluster.ports(1, ib(Init));
    assert_eq!(cluster.node(1).reason().unwrap(), "mlx5_0 port 1 INIT (no subnet manager)");
    cluster.ports(1, ib(Active));
    assert!(cluster.node(1).takes_work());
}

#[test]
fn each_hold_is_lifted_by_its_owner_or_by_force() {
    let mut cluster = Cluster::new();
    cluster.edit_node(1, NodeEdit::Drain("new fans".into()));
    cluster.ports(1, ib(Down));
    cluster.ports(1, ib(Active));
    cluster.wait(300);
    assert_eq!(cluster.node(1).reason().unwrap(), "new fans");

    cluster.ports(1, ib(Down));
    let objection = "node1 stays out of service: mlx5_0 port 1 DOWN".into();
    assert_eq!(cluster.edit_node(1, NodeEdit::Resume), Answer::Objections(vec![objection]));
    assert_eq!(cluster.edit_node(1, NodeEdit::ForceResume), Answer::Objections(Vec::new()));
    cluster.ports(1, ib(Down));
    assert!(cluster.node(1).takes_work() && cluster.node(1).features().is_empty());
}

#[test]
fn a_job_that_needs_the_fabric_rides_out_a_short_drop_and_is_evicted_by_a_long_one() {
    let mut cluster = Cluster::new();
    let job = cluster.submit(rdma_spec(2));
    for state in [Down, Active, Down] {
        cluster.ports(2, ib(state));
        cluster.wait(29);
    }
    assert_eq!(cluster.shows(job), "RUNNING 0 node[1-2]");
    cluster.wait(1);
    let first = cluster.attempt(job);
    [1, 2].into_iter().for_each(|node| cluster.stopped(node, first));
    assert_eq!(cluster.shows(job), "RUNNING 1 node[1,3]");
}

#[test]
fn jobs_that_a_dead_port_does_not_doom_or_that_cannot_run_again_go_on() {
    let (no_kill, no_requeue) =
        (JobSpec { no_kill: true, ..rdma_spec(2) }, JobSpec { no_requeue: true, ..rdma_spec(2) });
    for spec in [rdma_spec(1), spec(2), no_kill, no_requeue] {
        let mut cluster = Cluster::new();
        let job = cluster.submit(spec);
        cluster.ports(1, ib(Down));
        cluster.wait(60);
        assert_eq!(cluster.jobs[&job].state(), JobState::Running);
    }
}

#[test]
fn a_second_live_port_spares_the_job() {
    let mut cluster = Cluster::new();
    cluster.ports(1, vec![port("mlx5_0", Active), port("mlx5_1", Active)]);
    let job = cluster.submit(rdma_spec(2));
    cluster.ports(1, vec![port("mlx5_0", Down), port("mlx5_1", Active)]);
    cluster.wait(60);
    assert_eq!((cluster.shows(job).as_str(), cluster.node(1).takes_work()), ("RUNNING 0 node[1-2]", false));
}

#[test]
fn a_job_that_holds_the_device_open_is_evicted_too() {
    let mut cluster = Cluster::new();
    let job = cluster.submit(spec(2));
    cluster.ports(1, ib(Down));
    cluster.wait(30);
    assert_eq!(cluster.take_orders(1).last(), Some(&Action::InspectFabricUse));
    cluster.report(1, Report::UsesFabric(cluster.attempt(job)));
    assert_eq!(cluster.jobs[&job].cause(), Some(&Cause::NodeFailure("node1: mlx5_0 port 1 DOWN".into())));
}

#[test]
fn a_job_that_lost_a_node_is_ahead_of_those_that_waited_behind_it() {
    let mut cluster = Cluster::new();
    let (job, later) = (cluster.submit(rdma_spec(2)), cluster.submit(spec(2)));
    let first = cluster.attempt(job);
    cluster.ports(2, ib(Down));
    cluster.wait(30);
    [2, 1].into_iter().for_each(|node| cluster.stopped(node, first));
    assert_eq!([cluster.shows(job), cluster.shows(later)], ["RUNNING 1 node[1,3]", "PENDING 0"]);
}

#[test]
fn a_failure_that_arrives_before_its_cause_is_the_nodes_fault() {
    let cases =
        [(1, Down, "RUNNING 1 node[1,3]"), (1, Active, "FAILED 0 node[1-2]"), (0, Down, "COMPLETED 0 node[1-2]")];
    for (code, state, shown) in cases {
        let mut cluster = Cluster::new();
        let job = cluster.submit(spec(2));
        let first = cluster.attempt(job);
        cluster.exit(1, first, code);
        assert_eq!(cluster.shows(job), "COMPLETING 0 node[1-2]");
        cluster.progress(2, first, Progress { stopped: true, ..Progress::default() }, Some(ib(state)));
        assert_eq!(cluster.shows(job), shown);
    }
}

#[test]
fn a_fault_that_is_long_over_excuses_no_failure_and_a_cancellation_never_converts() {
    let mut cluster = Cluster::configured("[health.lemons]\nafter_repair = '0s'");
    let failed = cluster.submit(spec(2));
    cluster.ports(2, ib(Down));
    cluster.ports(2, ib(Active));
    cluster.wait(301);
    cluster.exit(1, cluster.attempt(failed), 1);
    cluster.stopped(2, cluster.attempt(failed));
    assert_eq!(cluster.shows(failed), "FAILED 0 node[1-2]");

    let cancelled = cluster.submit(spec(2));
    cluster.ports(2, ib(Down));
    cluster.edit(cancelled, Edit::Cancel).unwrap();
    [1, 2].into_iter().for_each(|node| cluster.stopped(node, cluster.attempt(cancelled)));
    assert_eq!(cluster.shows(cancelled), "CANCELLED 0 node[1-2]");
}

#[test]
fn observing_only_drains_and_evicts_nothing() {
    let mut cluster = Cluster::configured("[health]\nobserve_only = true");
    let job = cluster.submit(rdma_spec(2));
    cluster.ports(1, ib(Down));
    cluster.wait(60);
    assert_eq!((cluster.shows(job).as_str(), cluster.node(1).reason()), ("RUNNING 0 node[1-2]", None));
    assert_eq!(cluster.node(1).lost_ports().count(), 1);
}

#[test]
fn a_controller_that_stood_still_listens_before_it_gives_a_node_up() {
    let mut cluster = Cluster::new();
    let job = cluster.submit(spec(1));
    cluster.silence(1);
    cluster.now = cluster.now + Duration::from_secs(60);
    cluster.wait(2);
    cluster.connect(1, "boot", &[cluster.attempt(job)]);
    cluster.wait(60);
    assert_eq!(cluster.shows(job), "RUNNING 0 node1");
}

#[test]
fn a_job_that_was_done_before_a_reboot_is_not_run_again() {
    let mut cluster = Cluster::new();
    let job = cluster.submit(spec(1));
    cluster.restart(100);
    cluster.connect(1, "next boot", &[cluster.attempt(job)]);
    cluster.exit(1, cluster.attempt(job), 0);
    assert_eq!(cluster.shows(job), "COMPLETED 0 node1");
}

#[test]
fn a_fault_that_was_accepted_excuses_no_later_failure() {
    let mut cluster = Cluster::new();
    let job = cluster.submit(spec(2));
    cluster.ports(2, ib(Down));
    cluster.edit_node(2, NodeEdit::ForceResume);
    cluster.wait(31);
    cluster.exit(1, cluster.attempt(job), 1);
    cluster.stopped(2, cluster.attempt(job));
    assert_eq!(cluster.shows(job), "FAILED 0 node[1-2]");
}

#[test]
fn a_node_that_was_set_down_is_told_again_to_stop_a_job_that_goes_on_without_it() {
    let mut cluster = Cluster::new();
    let job = cluster.submit(JobSpec { no_kill: true, ..spec(2) });
    cluster.edit_node(2, NodeEdit::Down("fire".into()));
    cluster.take_orders(2);
    cluster.connect(2, "boot", &[cluster.attempt(job)]);
    assert!(matches!(cluster.take_orders(2).last(), Some(Action::Tell(Command::Stop(_)))));
}
