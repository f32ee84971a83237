//! Submission. One key makes one job, however often it is sent, and a job that could never run is refused.

use std::sync::Arc;

use drover_model::api::{Submission, Submitted};
use drover_model::config::Partition;
use drover_model::text::excerpt;
use drover_model::{Job, JobHold, JobId, JobSpec, Memory, Node, Reason, Refusal, User, limits};

use super::{Core, Receipt};

impl Core {
    pub(super) fn submit(
        &mut self,
        owner: User,
        submission: Submission,
        earlier: Option<JobId>,
    ) -> Result<Submitted, Refusal> {
        let Submission { key, mut spec, payload, hold } = submission;
        let uncommitted =
            self.effects.changes.submissions.iter().find(|receipt| receipt.uid == owner.uid && receipt.key == key);
        if let Some(job) = earlier.or(uncommitted.map(|receipt| receipt.job)) {
            return Ok(Submitted { job, warning: None });
        }
        limits::check_text("submission key", &key, 128)?;
        if key.is_empty() || spec.batch.is_some() != payload.is_some() {
            return Err(Refusal::invalid("A submission needs a key, and a script exactly if it is a batch job"));
        }
        payload.iter().try_for_each(|payload| payload.check_limits())?;
        let partition = self.vet(&mut spec)?;
        let warning = spec.time_limit.filter(|limit| *limit > partition.max_time).map(|limit| {
            let (name, most) = (&partition.name, partition.max_time);
            format!("the time limit {limit} is above the {most} of partition {name}, so the job will wait")
        });

        let id = self.state.next_job_id();
        self.effects.changes.submissions.push(Receipt { job: id, uid: owner.uid, key, payload });
        self.save_job(Job {
            id,
            owner,
            spec: Arc::new(spec),
            submitted: self.now,
            hold: hold.then_some(JobHold::User),
            restarts: 0,
            node_failures: 0,
            attempt: None,
            ending: None,
            reason: Reason::None,
        });
        Ok(Submitted { job: id, warning })
    }

    /// Fills in the site's defaults, and checks that the job's partition could run it.
    pub(super) fn vet(&self, spec: &mut JobSpec) -> Result<&Partition, Refusal> {
        spec.check_limits()?;
        spec.request.normalise()?;
        let config = &self.state.config;
        let unknown = || Refusal::invalid(format!("Invalid partition name specified: {}", excerpt(&spec.partition)));
        let partition = config.partition(&spec.partition).ok_or_else(unknown)?;
        spec.partition.clone_from(&partition.name);
        spec.time_limit = spec.time_limit.or(partition.default_time).or(Some(partition.max_time));
        spec.request.memory = spec.request.memory.or(config.default_memory_per_cpu.map(Memory::PerCpu));
        let nodes: Vec<&Node> = self.state.nodes().collect();
        drover_scheduler::check_possible(&spec.request, partition, &nodes)?;
        Ok(partition)
    }
}
