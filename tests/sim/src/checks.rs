//! The promises, checked against what really happened on the machines.

use std::collections::{BTreeMap, BTreeSet};

use drover_controller::core::State;
use drover_model::dependency::Condition;
use drover_model::{AttemptId, Cause, Exit, Job, JobId, JobState, NodeName, Reason, Resources};

use crate::World;
use crate::node::Machine;
use crate::site::{LICENSES, MAX_CPUS, MAX_JOBS};
use crate::store::{Store, job_as_stored, node_as_stored};

#[derive(Default)]
pub struct Ledger {
    acknowledged: BTreeMap<String, JobId>,
    starts: BTreeSet<(AttemptId, NodeName)>,
    exits: BTreeMap<AttemptId, Exit>,
    /// The jobs that have waited for a limit.
    pub limited: BTreeSet<JobId>,
    pub preempted: BTreeSet<AttemptId>,
    pub lapses: u32,
    /// What ran, and the state's epoch and revision, at the last check. Most moments change neither.
    checked: (Vec<JobId>, Option<(u64, u64)>),
}

impl Ledger {
    pub fn acknowledged(&mut self, key: &str, job: JobId) {
        self.acknowledged.insert(key.into(), job);
    }

    pub fn started(&mut self, attempt: AttemptId, node: &NodeName) {
        assert!(self.starts.insert((attempt, node.clone())), "{attempt} started twice on {node}");
    }

    pub fn script_exited(&mut self, attempt: AttemptId, exit: Exit) {
        self.exits.insert(attempt, exit);
    }

    pub fn check_outcomes(&self, store: &Store) {
        for (key, id) in &self.acknowledged {
            assert_eq!(store.keys.get(key), Some(id), "job {id} was acknowledged and lost");
        }
        for job in store.jobs.values() {
            if let Some(array) = &job.array {
                let parts = store.jobs.values().flat_map(|part| &part.array).filter(|part| part.id == array.id);
                let mut indices: Vec<u32> = parts.flat_map(|part| part.indices.iter()).collect();
                indices.sort_unstable();
                assert!(indices.into_iter().eq(0..array.shape.count), "{} lost an index or has one twice", array.id);
            }
            if let Some(Cause::Exited(exit)) = job.cause() {
                assert_eq!(
                    self.exits.get(&job.attempt_id()),
                    Some(exit),
                    "job {} has an exit that its script had not",
                    job.id
                );
            }
        }
    }
}

impl World {
    pub(crate) fn check_moment(&mut self) {
        let mut running = Vec::new();
        for machine in &self.machines {
            for (attempt, _) in machine.shepherds.iter().filter(|(_, shepherd)| shepherd.is_running()) {
                let job = self.store.jobs.get(&attempt.job).expect("a job runs that was never stored");
                let is_cleared = job.attempt_id() != *attempt || job.share_on(&machine.name).is_none();
                // This is stricter than the promise: the gate must not even open.
                let may_overlap = !job.is_requeueable() || self.store.assumed.contains(attempt);
                assert!(!is_cleared || may_overlap, "{attempt} runs on {}, which has been cleared of it", machine.name);
                running.extend((!is_cleared).then_some(job.id));
            }
        }
        running.sort_unstable();
        running.dedup();
        let moment = (running, self.state().map(|state| (self.store.epoch, state.revision)));
        if moment == self.ledger.checked {
            return;
        }
        let running: Vec<&Job> = moment.0.iter().map(|id| &*self.store.jobs[id]).collect();
        check_counts(&running);
        running.iter().for_each(|job| check_dependency(job, &running, &self.store));
        self.ledger.checked = moment;

        let Some(state) = self.state().cloned() else { return };
        check_state(&state, &self.store);
        let Ledger { limited, preempted, .. } = &mut self.ledger;
        limited.extend(state.jobs.queue().filter(|job| matches!(job.reason, Reason::Limit(_))).map(|job| job.id));
        preempted.extend(state.jobs.started().filter(|job| job.preemption().is_some()).map(Job::attempt_id));
    }

    pub(crate) fn check_that_no_job_was_disturbed(&mut self) {
        assert_eq!(self.ledger.lapses, 0, "a job was frozen though only controllers failed");
        let story = || Vec::from_iter(self.store.timeline.iter().map(|entry| format!("{entry:?}")));
        let were_spared = self.store.jobs.values().all(|job| job.node_failures == 0);
        assert!(were_spared, "a job was requeued for the controllers' faults: {:#?}", story());
        self.summary.count("long outages", true);
    }

    /// For a cluster at rest. A last job needs every node, every licence, and nearly all that the limits allow.
    pub(crate) fn check_that_nothing_has_leaked(&mut self) {
        let state = self.state().expect("a cluster at rest has a leader");
        assert!(state.nodes().all(|node| state.status_of(node).allocated == Resources::default()), "a share is left");
        assert!(self.machines.iter().all(|machine| machine.cpus_in_use() == 0), "an agent counts a job that is gone");
        self.submit_a_job_that_needs_everything();
        self.settle();
        let last = self.store.jobs.values().next_back().filter(|job| job.spec.name == "everything");
        assert!(last.is_some_and(|job| matches!(job.cause(), Some(Cause::Exited(_)))), "the last job: {last:#?}");
    }
}

fn check_state(state: &State, store: &Store) {
    for node in state.nodes() {
        let shares = || state.jobs.on(&node.name).filter_map(|job| Some((job, job.share_on(&node.name)?)));
        // A job that is resumed takes its CPUs back even if they have been lent.
        let cpus: u32 = shares().filter(|(job, _)| !was_suspended(job)).map(|(_, share)| share.cpus).sum();
        let memory: u64 = shares().map(|(_, share)| share.memory.0).sum();
        assert!(cpus <= node.resources.cpus && memory <= node.resources.memory.0, "{} is oversubscribed", node.name);
        let stored = &*store.nodes[&node.name];
        let is_stored = std::ptr::eq(node, stored) || node_as_stored(node) == node_as_stored(stored);
        assert!(is_stored, "a change of {} was not stored", node.name);
    }
    assert!(state.jobs.all().map(|job| job.id).eq(store.live().map(|job| job.id)), "the store has other live jobs");
    for (job, stored) in state.jobs.all().zip(store.live()).filter(|(job, stored)| !std::ptr::eq(*job, *stored)) {
        assert_eq!(job_as_stored(job), job_as_stored(stored), "a change was not stored");
    }
}

fn was_suspended(job: &Job) -> bool {
    job.attempt.iter().any(|attempt| attempt.suspended_since.is_some() || !attempt.suspended_for.is_zero())
}

fn check_counts(running: &[&Job]) {
    let licenses: u32 = running.iter().flat_map(|job| &job.spec.licenses).map(|license| license.count).sum();
    assert!(licenses <= LICENSES, "{licenses} licences are in use");
    let cpus: u32 = running.iter().flat_map(|job| job.shares()).map(|share| share.cpus).sum();
    assert!(cpus <= MAX_CPUS, "{cpus} CPUs are in use");
    for job in running {
        let jobs = running.iter().filter(|other| other.owner == job.owner).count();
        assert!(jobs <= MAX_JOBS, "{jobs} jobs of {} run", job.owner.name);
    }
    for array in running.iter().flat_map(|job| &job.array) {
        let elements = running.iter().filter(|job| job.family() == array.id).count() as u32;
        assert!(array.throttle.is_none_or(|most| elements <= most), "{elements} elements of {} run", array.id);
    }
}

/// Nobody here requeues a job that has ended, so what held when `job` started still does.
fn check_dependency(job: &Job, running: &[&Job], store: &Store) {
    for term in job.dependency.iter().flat_map(|dependency| &dependency.terms) {
        let is_named = |other: &&Job| match &term.job {
            Some(named) => named.names(other),
            None => other.spec.name == job.spec.name && other.family() < job.family(),
        };
        let mut named: Vec<&Job> = store.jobs.values().map(|other| &**other).filter(is_named).collect();
        let is_partner = |other: &Job| {
            other.array.as_ref().zip(job.element()).is_some_and(|(array, own)| array.indices.contains(own.index))
        };
        if term.condition == Condition::AfterCorr && named.iter().any(|other| is_partner(other)) {
            named.retain(|other| is_partner(other));
        }
        let are_over =
            named.iter().all(|other| other.state().has_ended() && running.iter().all(|it| it.id != other.id));
        let succeeded = named.iter().all(|other| other.state() == JobState::Completed);
        let holds = match term.condition {
            Condition::After(_) => named.iter().all(|other| other.state() != JobState::Pending || other.restarts > 0),
            Condition::AfterAny | Condition::Singleton => are_over,
            Condition::AfterOk | Condition::AfterCorr => are_over && succeeded,
            Condition::AfterNotOk => are_over && !succeeded,
        };
        assert!(holds, "job {} runs in spite of {term}", job.label());
    }
}

/// Orders are lost and come late, but in a while each node does what the controller means.
pub fn check_suspensions(store: &Store, machines: &[Machine]) {
    for (attempt, shepherd) in machines.iter().flat_map(|machine| &machine.shepherds) {
        let job = &store.jobs[&attempt.job];
        if job.attempt_id() == *attempt && job.ending.is_none() && !shepherd.progress.stopped {
            assert!(!shepherd.is_frozen(), "{attempt} was never thawed");
            assert_eq!(shepherd.is_suspended, job.state() == JobState::Suspended, "the suspension of {attempt}");
        }
    }
}
