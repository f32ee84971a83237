//! The promises, checked against what really happened on the machines.

use std::collections::{BTreeMap, BTreeSet};

use drover_model::{AttemptId, Cause, Exit, JobId, NodeName};

use crate::controller::{Controller, Store, as_stored};
use crate::node::Machine;

#[derive(Default)]
pub struct Ledger {
    acknowledged: BTreeMap<String, JobId>,
    starts: BTreeSet<(AttemptId, NodeName)>,
    exits: BTreeMap<AttemptId, Exit>,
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

    pub fn check_moment(&self, controller: &Controller, machines: &[Machine]) {
        let mut running: BTreeMap<JobId, u32> = BTreeMap::new();
        for (attempt, shepherd) in machines.iter().flat_map(|machine| &machine.shepherds) {
            if !shepherd.progress.stopped && !shepherd.was_isolated {
                let other = *running.entry(attempt.job).or_insert(attempt.number);
                assert_eq!(other, attempt.number, "two attempts of job {} run at once", attempt.job);
            }
        }
        let Some(state) = controller.state() else { return };
        for node in state.nodes() {
            assert!(state.status_of(node).allocated.cpus <= node.resources.cpus, "{} is oversubscribed", node.name);
        }
        let stored = controller.store.live();
        assert_eq!(as_stored(stored.last_job_id, state.jobs.all(), state.nodes()), stored, "a change was not stored");
    }

    pub fn check_outcomes(&self, store: &Store) {
        for (key, id) in &self.acknowledged {
            assert_eq!(store.keys.get(key), Some(id), "job {id} was acknowledged and lost");
        }
        for job in store.jobs.values() {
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
