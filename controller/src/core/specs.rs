//! A deep queue is mostly made by loops, whose jobs can share one description.

use std::collections::HashMap;
use std::hash::BuildHasher;
use std::sync::Arc;

use drover_model::{Job, JobSpec};

const FEW: usize = 1024;
const RECENT: usize = 100_000;

#[derive(Default)]
pub struct Specs {
    by_hash: HashMap<u64, Arc<JobSpec>>,
    /// How many were left when those that no job has were last dropped.
    in_use: usize,
}

impl Specs {
    /// Those of the latest jobs, which are the likeliest to come again.
    pub(super) fn of(jobs: &mut [Job]) -> Specs {
        let mut specs = Specs::default();
        jobs.iter_mut().rev().take(RECENT).for_each(|job| specs.share(job));
        specs
    }

    pub fn share(&mut self, job: &mut Job) {
        if self.by_hash.len() >= 2 * self.in_use.max(FEW) {
            self.by_hash.retain(|_, spec| Arc::strong_count(spec) > 1);
            self.in_use = self.by_hash.len();
        }
        let JobSpec { name, work_dir, submit_line, submit_session, .. } = &*job.spec;
        let hash = self.by_hash.hasher().hash_one((job.owner.uid, name, work_dir, submit_line, submit_session));
        match self.by_hash.get(&hash) {
            Some(known) if *known == job.spec => job.spec = known.clone(),
            _ => drop(self.by_hash.insert(hash, job.spec.clone())),
        }
    }
}
