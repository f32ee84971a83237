//! What happened in a run, by which a test can tell that it was not an idle one.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use drover_model::Job;

use crate::World;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    pub counts: BTreeMap<&'static str, u64>,
    /// Of how the jobs ended.
    pub digest: u64,
}

impl Summary {
    pub(crate) fn count(&mut self, what: &'static str, has_happened: bool) {
        if has_happened {
            *self.counts.entry(what).or_default() += 1;
        }
    }

    pub fn and(mut self, other: Summary) -> Summary {
        other.counts.into_iter().for_each(|(what, count)| *self.counts.entry(what).or_default() += count);
        self
    }
}

impl World {
    pub(crate) fn sum_up(mut self) -> Summary {
        let jobs = &self.store.jobs;
        let ran = |has: fn(&Job) -> bool| jobs.values().filter(|job| job.attempt.is_some() && has(job)).count();
        let totals = [
            ("jobs", jobs.len()),
            ("requeues", jobs.values().map(|job| job.restarts as usize).sum()),
            ("elements", ran(|job| job.array.is_some())),
            ("dependents", ran(|job| job.dependency.is_some())),
            ("licensed", ran(|job| !job.spec.licenses.is_empty())),
            ("limited", self.ledger.limited.len()),
            ("preemptions", self.ledger.preempted.len()),
            ("lapses", self.ledger.lapses as usize),
            ("assumptions", self.store.assumed.len()),
        ];
        self.summary.counts.extend(totals.map(|(what, count)| (what, count as u64)));
        let mut hasher = DefaultHasher::new();
        jobs.values().for_each(|job| (job.restarts, job.state().name(), job.ended().map(|at| at.0)).hash(&mut hasher));
        Summary { digest: hasher.finish(), ..self.summary }
    }
}
