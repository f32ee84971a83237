//! What people do to a job: cancel, signal, hold, release, requeue and update. The caller's right is checked before.

use std::sync::Arc;

use drover_model::api::{Edit, JobChange, Requeue, SignalRequest, Update};
use drover_model::link::{Command, Signal, Target};
use drover_model::{Cause, Job, JobHold, JobSpec, JobState, NodeName, Reason, Refusal, StepId};

use super::{Actor, Core, ending};

const MAX_SIGNAL: u8 = 64;

impl Core {
    pub(super) fn change_job(&mut self, by: Actor, change: JobChange) -> Result<(), Refusal> {
        let mut job = self.copy_of_job(change.job)?;
        let own_hold = if by.is_administrator { JobHold::Administrator } else { JobHold::User };
        match change.edit {
            Edit::Cancel => self.cancel(&mut job, by),
            Edit::CancelStep(step) => {
                check_step(&job, step)?;
                self.stop_step(&mut job, step, Cause::Cancelled(by.uid));
            }
            Edit::Signal(signal) => self.signal(&mut job, signal)?,
            Edit::Hold => set_hold(&mut job, by, Some(own_hold))?,
            Edit::UserHold => set_hold(&mut job, by, Some(JobHold::User))?,
            Edit::Release => set_hold(&mut job, by, None)?,
            Edit::Requeue(requeue) => self.requeue(&mut job, by, requeue)?,
            Edit::Update(update) => self.update(&mut job, by, update)?,
        }
        self.save_job(job);
        Ok(())
    }

    fn cancel(&mut self, job: &mut Job, by: Actor) {
        let may_run_again = matches!(job.cause(), Some(Cause::Requeued | Cause::NodeFailure(_)))
            || ending::may_be_blamed_on_a_node(job);
        if may_run_again && (job.is_requeueable() || job.cause() == Some(&Cause::Requeued)) {
            job.ending = None;
        }
        self.end_now(job, Cause::Cancelled(by.uid));
    }

    fn signal(&mut self, job: &mut Job, request: SignalRequest) -> Result<(), Refusal> {
        let SignalRequest { number, target } = request;
        if number > MAX_SIGNAL {
            return Err(Refusal::invalid(format!("Invalid signal number {number}")));
        }
        if let Target::Step(step) = target {
            check_step(job, step)?;
        }
        let nodes: Vec<NodeName> = job.occupied().map(|share| share.node.clone()).collect();
        // A signal is not stored, so one that cannot be delivered now would be lost without a word.
        if let Some(silent) = nodes.iter().find(|name| self.state.node(name).is_none_or(|node| node.is_silent())) {
            return Err(Refusal::invalid(format!("Node {silent} is not responding, so no signal was sent")));
        }
        let attempt = job.attempt.as_mut().ok_or(Refusal::invalid("Job is pending execution"))?;
        attempt.signals_sent = attempt.signals_sent.saturating_add(1);
        let signal = Signal { serial: attempt.signals_sent, number, target };
        nodes.iter().for_each(|node| self.tell(node, job.attempt_id(), Command::Signal(signal)));
        Ok(())
    }

    fn requeue(&mut self, job: &mut Job, by: Actor, requeue: Requeue) -> Result<(), Refusal> {
        if !job.is_requeueable() {
            return Err(Refusal::invalid(
                "Requested operation is presently disabled: the job is not a requeueable batch job",
            ));
        }
        match job.cause() {
            _ if requeue.attempt < job.restarts => return Ok(()),
            None if job.attempt.is_none() && !requeue.hold => return Err(Refusal::invalid("Job is pending execution")),
            None | Some(Cause::Requeued) => {}
            Some(_) => return Err(Refusal::AlreadyEnded),
        }
        if requeue.hold {
            set_hold(job, by, Some(JobHold::User))?;
        }
        if job.attempt.is_some() {
            self.end_now(job, Cause::Requeued);
        }
        Ok(())
    }

    fn update(&mut self, job: &mut Job, by: Actor, update: Update) -> Result<(), Refusal> {
        let mut spec = JobSpec::clone(&job.spec);
        spec.name = update.name.unwrap_or(spec.name);
        spec.comment = update.comment.or(spec.comment).filter(|comment| !comment.is_empty());
        spec.no_requeue = update.requeue.map_or(spec.no_requeue, |requeue| !requeue);
        spec.time_limit = update.time_limit.or(spec.time_limit);
        spec.check_limits()?;
        if spec.time_limit > job.spec.time_limit && !by.is_administrator {
            return Err(Refusal::Denied("only an administrator may raise a time limit".into()));
        }
        if let Some(partition) = update.partition {
            if job.state() != JobState::Pending {
                return Err(Refusal::invalid("Job is no longer pending execution"));
            }
            spec.partition = partition;
            self.vet(&mut spec)?;
        }
        job.spec = Arc::new(spec);
        if update.time_limit.is_some() {
            for share in job.occupied() {
                self.tell(&share.node, job.attempt_id(), Command::SetTimeLeft(self.time_left_on(job, &share.node)));
            }
        }
        Ok(())
    }
}

fn check_step(job: &Job, step: StepId) -> Result<(), Refusal> {
    match (&job.attempt, step) {
        (Some(attempt), _) if attempt.step(step).is_some() => Ok(()),
        (Some(attempt), StepId::Number(number)) if number < attempt.next_step => Err(Refusal::AlreadyEnded),
        _ => Err(Refusal::UnknownJob),
    }
}

/// A hold on a running job takes effect if the job is requeued.
fn set_hold(job: &mut Job, by: Actor, hold: Option<JobHold>) -> Result<(), Refusal> {
    if job.hold == Some(JobHold::Administrator) && !by.is_administrator {
        return Err(Refusal::Denied("an administrator holds the job".into()));
    }
    if job.hold != hold {
        (job.hold, job.reason) = (hold, Reason::None);
    }
    Ok(())
}
