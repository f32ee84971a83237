//! Random mixtures of everything that users and administrators do, with restarts between.

use std::collections::BTreeSet;

use drover_model::api::Requeue;
use drover_model::dependency::{Condition, Standing};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use super::*;

const SUBMISSION: &str = "(Array=0-[0-4](%[12])? )?(Hold )?(KillOnInvalid )?(Name=[ab] )?(OverSubscribe=OK )?\
    (NumNodes=[12] )?(Gres=gpu:[12] )?(TimeLimit=[1-5] )?(Licenses=solver:[1-3] )?(StartTime=now\\+90 |Deadline=now\\+400 )?\
    (Partition=p |Reservation=r | | )\
    (Dependency=(singleton|after:[1-6]\\+1|after(any|ok|notok|corr):[1-6](_[0-2])?([,?]afterok:[1-9])?))?";
const UPDATE: &str = "Name=[ab]|Nice=[0-9]|TimeLimit=[1-5]|Dependency=(singleton|afterany:[1-9]|)|Partition=(p|main)";
const SITE_CHANGE: &str = "(create|update) partition p Nodes=node[1-3]( Default=(YES|NO))?( PriorityTier=2)?\
    |update partition (p|main) (State=(UP|DOWN)|Default=YES|MaxTime=[39])|delete partition p|delete reservation r\
    |(create|update) reservation r Users=ada NodeCnt=[12] StartTime=now(\\+120)? Duration=[2-9]( Flags=MAINT)?";

#[derive(Clone, Debug)]
enum Deed {
    Submit(String),
    /// To one of the jobs so far, or to the index of its array that is given.
    Edit(Index, Option<u32>, Edit),
    Update(Index, Option<u32>, String),
    ChangeSite(String),
    Finish(Index, u8),
    Wait(u64),
    Restart,
}

fn any_deed() -> impl Strategy<Value = Deed> {
    let requeue = Edit::Requeue(Requeue { attempt: u32::MAX, hold: false });
    let edits = vec![Edit::Cancel, Edit::Hold, Edit::Release, Edit::Suspend, Edit::Resume, Edit::Top, requeue];
    let target = || (any::<Index>(), prop::option::of(0..4u32));
    prop_oneof![
        6 => SUBMISSION.prop_map(Deed::Submit),
        6 => (target(), prop::sample::select(edits)).prop_map(|((job, index), edit)| Deed::Edit(job, index, edit)),
        2 => (target(), UPDATE).prop_map(|((job, index), words)| Deed::Update(job, index, words)),
        3 => SITE_CHANGE.prop_map(Deed::ChangeSite),
        5 => (any::<Index>(), 0..2u8).prop_map(|(job, code)| Deed::Finish(job, code)),
        2 => (1..200u64).prop_map(Deed::Wait),
        1 => Just(Deed::Restart),
    ]
}

impl Cluster {
    /// Much of it is refused, and must then change nothing.
    fn attempt_deed(&mut self, deed: Deed) {
        let ids = self.jobs.len().max(1);
        let target = |job: Index, index: Option<u32>| {
            JobRef { id: JobId(job.index(ids) as u64 + 1), indices: index.map(Indices::one) }.to_string()
        };
        let started: Vec<Job> = self.core.state().jobs.started().cloned().collect();
        match deed {
            Deed::Submit(words) => drop(self.try_sbatch(&words)),
            Deed::Edit(job, index, edit) => drop(self.change(ROOT, &target(job, index), edit)),
            Deed::Update(job, index, words) => drop(self.update(ROOT, &target(job, index), &words)),
            Deed::ChangeSite(line) => drop(self.scontrol(&line)),
            Deed::Finish(job, code) if !started.is_empty() => self.finish_job(job.get(&started), code),
            Deed::Finish(..) => {}
            Deed::Wait(seconds) => self.skip(seconds),
            Deed::Restart => self.restart_and_reconnect(),
        }
        // A suspension that took no time would leave no trace.
        self.now = self.now + Duration::from_secs(1);
    }

    fn check_counts(&self) {
        let live = &self.core.state().jobs;
        assert!(live.started().flat_map(|job| &job.spec.licenses).map(|license| license.count).sum::<u32>() <= 3);
        for (id, array) in self.jobs.values().filter_map(|job| Some((job.id, job.array.as_ref()?))) {
            let running = live.started().filter(|job| job.family() == array.id).count() as u32;
            assert!(array.throttle.is_none_or(|most| running <= most), "{id} is beyond its throttle");
            let parts = self.jobs.values().filter(|job| job.family() == array.id).flat_map(|job| &job.array);
            let mut indices: Vec<u32> = parts.flat_map(|part| part.indices.iter()).collect();
            indices.sort_unstable();
            assert!(indices.into_iter().eq(0..array.shape.count), "{id} has lost an index or has one twice");
        }
    }

    /// No job waits for something that is over, and none has started that had to wait.
    fn check_waiting(&self) {
        let live = &self.core.state().jobs;
        for job in live.all() {
            assert!(job.attempt.is_none() || job.dependency_standing() == Standing::Met && job.count() == 1);
            assert!(job.started().is_none_or(|started| job.spec.begin.is_none_or(|begin| begin <= started)));
            for term in crate::core::jobs::open_terms(job) {
                let has_cause = match (&term.job, term.condition) {
                    (Some(named), Condition::After(_)) => live.named(named).any(|other| other.attempt.is_none()),
                    (Some(named), _) => live.named(named).next().is_some(),
                    (None, _) => live.all().filter(|other| other.spec.name == job.spec.name).any(|other| {
                        other.family() < job.family() || (other.family() > job.family() && other.attempt.is_some())
                    }),
                };
                assert!(has_cause, "{} waits for {term} in vain: {}", job.label(), self.squeue());
            }
        }
    }

    /// A job starts outside a reservation only if its limit keeps it clear of those that there are.
    fn check_starts(&mut self) {
        let began = self.notices.drain(..).filter(|notice| notice.happening == Happening::Began);
        for job in began.map(|notice| notice.job) {
            let nodes: BTreeSet<&NodeName> = job.shares().iter().map(|share| &share.node).collect();
            assert!(job.hold.is_none());
            for reservation in &self.site.reservations {
                let is_over = job.limit_reached().is_some_and(|end| end <= reservation.start)
                    || Some(reservation.end) <= job.started();
                match job.spec.reservation {
                    Some(_) => assert!(nodes.iter().all(|node| reservation.contains(node))),
                    None => assert!(is_over || !nodes.iter().any(|node| reservation.contains(node))),
                }
            }
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_rules_hold_whatever_people_do(deeds in prop::collection::vec(any_deed(), 1..60)) {
        let mut cluster = Cluster::configured("[licenses]\nsolver = 3");
        for deed in deeds {
            cluster.attempt_deed(deed);
            cluster.check_counts();
            cluster.check_waiting();
            cluster.check_starts();
        }
    }
}
