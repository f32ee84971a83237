//! What readers may ask the scheduler about waiting jobs. Each answer takes a pass of its own.

use std::collections::HashMap;
use std::sync::Arc;

use drover_model::insight::{Insight, Merits};
use drover_model::{Forecast, Job, JobId, Timestamp};

use super::State;

impl State {
    pub fn forecasts(&self, deferred: &[&Job], now: Timestamp) -> HashMap<JobId, Forecast> {
        let (snapshot, queue, _) = self.view(now, None);
        drover_scheduler::forecasts(&snapshot, queue, deferred)
    }

    pub fn merits(&self, now: Timestamp) -> HashMap<JobId, Merits> {
        drover_scheduler::merits(&self.snapshot(now), self.jobs.queue())
    }

    /// For each of `jobs`, the limits and the site's rules that keep it from starting now.
    pub fn obstacles(&self, jobs: &[&Job], now: Timestamp) -> Vec<Vec<String>> {
        drover_scheduler::obstacles(&self.snapshot(now), jobs)
    }

    /// For a job that is ready. Only changes that its owner would be allowed to make are suggested.
    pub fn insight(&self, job: &Job, now: Timestamp) -> Insight {
        let admit = |mut changed: Job| {
            let (keeps_qos, spec) = (self.keeps_qos(job, &changed), Arc::make_mut(&mut changed.spec));
            self.charge(spec, &job.owner, keeps_qos).and_then(|()| self.vet(spec, &job.owner)).ok()?;
            self.check_quotas(&changed, Some(job)).ok().map(|_| changed)
        };
        let (snapshot, queue, _) = self.view(now, Some(job));
        drover_scheduler::explain(&snapshot, &queue, job, admit)
    }
}
