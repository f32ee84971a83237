//! Submission. One key makes one job, however often it is sent.

use drover_model::api::{Submission, Submitted};
use drover_model::{JobId, Refusal, User, limits};

use super::{Core, Outcome, Receipt};

/// What a submission needs to know of the past.
#[derive(Clone, Debug, Default)]
pub struct Past {
    /// The job that the store knows under the submission's key.
    pub earlier: Option<JobId>,
    /// The ended jobs that its dependency names.
    pub outcomes: Vec<Outcome>,
}

impl Core {
    pub(super) fn submit(&mut self, owner: User, mut submission: Submission, past: Past) -> Result<Submitted, Refusal> {
        let (key, payload) = (std::mem::take(&mut submission.key), submission.payload.take());
        let uncommitted =
            self.effects.changes.submissions.iter().find(|receipt| receipt.uid == owner.uid && receipt.key == key);
        if let Some(job) = past.earlier.or(uncommitted.map(|receipt| receipt.job)) {
            return Ok(Submitted { job, warning: None });
        }
        limits::check_text("submission key", &key, 128)?;
        if key.is_empty() || submission.spec.batch.is_some() != payload.is_some() {
            return Err(Refusal::invalid("A submission needs a key, and a script exactly if it is a batch job"));
        }
        payload.iter().try_for_each(|payload| payload.check_limits())?;
        self.check_room_for(&owner)?;
        let (mut job, warning) = self.state.admit(owner, submission, self.now)?;
        let (id, has_dependency) = (job.id, job.dependency.is_some());
        let outcomes = if has_dependency { self.with_uncommitted(past.outcomes) } else { Vec::new() };
        self.check_dependency(&job, &outcomes)?;

        self.effects.changes.submissions.push(Receipt { job: id, uid: job.owner.uid, key, payload });
        self.specs.share(&mut job);
        self.give_up_if_too_late(&mut job);
        self.save_job(job);
        if has_dependency {
            self.review(id, &outcomes);
        }
        Ok(Submitted { job: id, warning })
    }

    /// The queue is held in memory, so it needs a bound, and one user must not be able to reach that alone.
    fn check_room_for(&self, owner: &User) -> Result<(), Refusal> {
        let (config, (all, own)) = (&self.state.config, self.state.jobs.counts_with(owner.uid));
        let why = if own >= config.max_jobs_per_user as usize {
            format!("{} has {own} jobs in the queue, which is max_jobs_per_user", owner.name)
        } else if all >= config.max_jobs as usize {
            format!("there are {all} jobs in the queue, which is max_jobs")
        } else {
            return Ok(());
        };
        Err(Refusal::invalid(format!("Resource temporarily unavailable: {why}; an array counts as one while it waits")))
    }
}
