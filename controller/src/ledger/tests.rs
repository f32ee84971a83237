use drover_model::report::Capacity;
use drover_model::{Attempt, Cause, Ending, Exit, JobId, JobSpec, Megabytes, Share, User};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn at(second: i64) -> Timestamp {
    Timestamp(second * 1000)
}

fn offer(node: &str, since: i64, cpus: u64, is_in_service: bool) -> Availability {
    let size = [(Resource::Cpu, cpus)].into_iter().collect();
    Availability { node: node.parse().unwrap(), since: at(since), size, is_in_service }
}

/// It asks for one CPU at `submitted`.
fn job(node: &str, cpus: u32, submitted: i64, ran: Span) -> Job {
    let share = Share {
        node: node.parse().unwrap(),
        tasks: 1,
        cpus,
        memory: Megabytes(0),
        gpus: Vec::new(),
        gres: Vec::new(),
        numa_cpus: Vec::new(),
        cleared: true,
        threads_per_core: 1,
    };
    let owner = User { uid: 7, gid: 7, name: "ada".into() };
    Job {
        attempt: Some(Box::new(Attempt { started: at(ran.start), shares: vec![share], ..Attempt::default() })),
        ending: Some(Ending { at: at(ran.end), cause: Cause::Exited(Exit::SUCCESS) }),
        ..Job::new(JobId(1), owner, JobSpec::default(), at(submitted))
    }
}

fn report(period: Span, history: &[Availability], reservations: &[Reservation], jobs: &[Job]) -> UsageReport {
    let accounts = Accounts::default();
    let mut ledger = Ledger::new(at(period.start)..at(period.end), &accounts, history, reservations);
    jobs.iter().for_each(|job| ledger.add(job));
    ledger.into_report()
}

fn figures(it: &Capacity) -> [u64; 6] {
    [it.reported, it.allocated, it.down, it.planned_down, it.planned, it.idle()]
}

#[test]
fn a_draining_node_is_down_only_as_far_as_it_is_unused() {
    let history = [offer("a", 0, 4, true), offer("a", 150, 4, false), offer("a", 180, 4, true)];
    let report = report(100..200, &history, &[], &[job("a", 3, 0, 50..160)]);
    assert_eq!(figures(&report.capacities[0]), [400, 180, 90, 0, 0, 130]);
    assert_eq!((report.groups[0].used(&Resource::Cpu), report.groups[0].account()), (180, "root"));
}

#[test]
fn a_node_counts_from_its_joining_to_its_removal() {
    let history = [offer("a", 120, 4, true), offer("b", 0, 2, true), offer("b", 110, 0, false)];
    let report = report(100..200, &history, &[], &[]);
    assert_eq!((report.capacities[0].reported, report.capacities[0].count), (340, 4));
}

#[test]
fn maintenance_is_planned_and_a_reservation_counts_its_own_jobs() {
    let (nodes, flags) = (vec!["a".parse().unwrap()], vec![ReservationFlag::Maint]);
    let fix = Reservation { name: "fix".into(), start: at(150), end: at(900), nodes, flags, ..Reservation::default() };
    let mut own = job("a", 1, 160, 160..170);
    own.spec = JobSpec { reservation: Some("fix".into()), ..JobSpec::default() }.into();
    let history = [offer("a", 0, 2, true), offer("a", 190, 2, false)];
    let report = report(100..200, &history, &[fix], &[own, job("a", 1, 140, 140..155)]);
    assert_eq!(figures(&report.capacities[0]), [200, 25, 0, 85, 0, 90]);
    assert_eq!(figures(&report.reservations[0].capacities[0]), [100, 10, 20, 0, 0, 70]);
}

#[test]
fn cpus_are_planned_only_in_hours_in_which_they_were_both_free_and_wanted() {
    let jobs = [job("a", 2, 0, 0..3600), job("a", 2, 1800, 4000..4100)];
    let report = report(0..7200, &[offer("a", 0, 2, true)], &[], &jobs);
    assert_eq!(figures(&report.capacities[0]), [14_400, 7400, 0, 0, 400, 6600]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn two_periods_add_up_to_the_whole(
        outages in prop::collection::btree_map(1i64..20_000, any::<bool>(), 0..5),
        runs in prop::collection::vec((0i64..20_000, 0i64..9000), 0..8),
        cut in 0i64..20_000,
    ) {
        let changes = [(0, true)].into_iter().chain(outages);
        let history = Vec::from_iter(changes.map(|(since, is_up)| offer("a", since, 8, is_up)));
        let jobs = Vec::from_iter(runs.iter().map(|&(start, length)| job("a", 1, start, start..start + length)));
        let sums = |period: Span| {
            let report = report(period, &history, &[], &jobs);
            let used: u64 = report.groups.iter().map(|it| it.used(&Resource::Cpu)).sum();
            let figures = report.capacities.first().map(figures).unwrap_or_default();
            assert_eq!((figures[1], figures[0]), (used, figures[1..].iter().sum()));
            figures
        };
        let (first, second) = (sums(0..cut), sums(cut..20_000));
        prop_assert_eq!(sums(0..20_000), std::array::from_fn::<u64, 6, _>(|index| first[index] + second[index]));
    }
}
