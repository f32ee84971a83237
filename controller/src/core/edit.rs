//! What people do to a job: cancel, signal, hold, suspend, requeue and the like. The caller's right is checked before.

use drover_model::api::{Edit, JobChange, Requeue, SignalRequest};
use drover_model::dependency::Standing;
use drover_model::link::{Command, Signal, Target};
use drover_model::preemption::PreemptMode;
use drover_model::{Cause, Exit, Job, JobHold, JobState, NodeName, Refusal, StepId, limits};

use super::{Actor, Core, Outcome, ending};

const MAX_SIGNAL: u8 = 64;

/// What a change needs to know of the past.
#[derive(Clone, Debug, Default)]
pub struct Precedents {
    /// The ended jobs that are to be requeued.
    pub ended: Vec<Job>,
    /// The ended jobs that a new dependency names, or that of a job which is to be requeued.
    pub outcomes: Vec<Outcome>,
}

impl Core {
    /// Of an array, the parts that can be changed are, and it is refused only if none can.
    pub(super) fn change_jobs(&mut self, by: Actor, change: JobChange, past: Precedents) -> Result<(), Refusal> {
        let target = change.target();
        let is_current = |job: &Job| !self.effects.changes.jobs.contains_key(&job.id) && target.names(job);
        let just_ended = self.effects.changes.jobs.values().filter(|job| job.state().has_ended() && target.names(job));
        let mut jobs: Vec<Job> = self.state.jobs.named(&target).cloned().collect();
        if jobs.is_empty() && matches!(change.edit, Edit::Requeue(_)) {
            jobs.extend(past.ended.into_iter().filter(is_current).chain(just_ended.map(|job| Job::clone(job))));
        }
        let needs_outcomes = match &change.edit {
            Edit::Update(settings) => settings.dependency().is_some(),
            _ => jobs.iter().any(|job| job.state().has_ended() && job.dependency_standing() == Standing::Open),
        };
        let outcomes = if needs_outcomes { self.with_uncommitted(past.outcomes) } else { Vec::new() };
        let results: Vec<_> = jobs.into_iter().map(|job| self.change_job(job, by, &change, &outcomes)).collect();
        results.into_iter().reduce(Result::or).unwrap_or_else(|| Err(self.state.absence_of(&target)))
    }

    fn change_job(&mut self, job: Job, by: Actor, change: &JobChange, outcomes: &[Outcome]) -> Result<(), Refusal> {
        // The change to an earlier part of the array may have touched this one.
        let job = self.copy_of_job(job.id).unwrap_or(job);
        let throttle = |job: &Job| job.array.as_ref().map(|array| array.throttle);
        let (throttle_before, dependency_before) = (throttle(&job), job.dependency.clone());
        let (had_ended, name_before) = (job.state().has_ended(), job.spec.name.clone());
        let (mut job, rest) = match &change.indices {
            Some(indices) if job.count() > 1 => self.split(job, indices),
            _ => (job, None),
        };
        let own_hold = if by.is_administrator { JobHold::Administrator } else { JobHold::User };
        match &change.edit {
            Edit::Cancel => self.cancel(&mut job, by),
            Edit::CancelStep(step) => {
                check_step(&job, *step)?;
                self.stop_step(&mut job, *step, Cause::Cancelled(by.uid));
            }
            Edit::Signal(signal) => self.signal(&mut job, *signal)?,
            Edit::Hold => set_hold(&mut job, by, Some(own_hold))?,
            Edit::UserHold => set_hold(&mut job, by, Some(JobHold::User))?,
            Edit::Release => set_hold(&mut job, by, None)?,
            Edit::Requeue(requeue) => self.requeue(&mut job, by, *requeue)?,
            Edit::Update(settings) => self.update(&mut job, by, settings, outcomes)?,
            Edit::Suspend => self.suspend(&mut job)?,
            Edit::Resume => self.resume_job(&mut job)?,
            Edit::Top if job.state() == JobState::Pending => {}
            Edit::Top => return Err(Refusal::invalid("Job is no longer pending execution")),
            Edit::Notify(text) => self.notify(&job, text)?,
            Edit::Finish(exit) => self.finish(&mut job, *exit)?,
        }
        self.check_release(&job)?;
        if had_ended && job.state().has_ended() {
            return Ok(());
        }
        rest.into_iter().for_each(|rest| self.save_job(rest));
        self.save_job(job.clone());
        if let Some(new) = throttle(&job).filter(|new| Some(*new) != throttle_before) {
            self.edit_array(&job, |array| array.throttle = new);
            self.state.note_new_rules();
        }
        if change.edit == Edit::Top {
            self.put_on_top(&job);
        }
        // A job that was cancelled while it waited has missed what happened since. A singleton goes by its name.
        if job.dependency != dependency_before || had_ended || job.spec.name != name_before {
            self.review(job.id, outcomes);
        }
        Ok(())
    }

    fn cancel(&mut self, job: &mut Job, by: Actor) {
        let may_run_again = matches!(
            job.cause(),
            Some(Cause::Requeued | Cause::NodeFailure(_) | Cause::PrologFailed(_) | Cause::Preempted)
        ) || super::faults::may_be_blamed_on_a_node(job);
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
        check_started(job)?;
        self.send_signal(job, number, target);
        Ok(())
    }

    pub(super) fn send_signal(&mut self, job: &mut Job, number: u8, target: Target) {
        let Some(attempt) = &mut job.attempt else { return };
        attempt.signals_sent = attempt.signals_sent.saturating_add(1);
        let signal = Signal { serial: attempt.signals_sent, number, target };
        job.occupied().for_each(|share| self.tell(&share.node, job.attempt_id(), Command::Signal(signal)));
    }

    fn requeue(&mut self, job: &mut Job, by: Actor, requeue: Requeue) -> Result<(), Refusal> {
        if job.spec.batch.is_none() {
            return Err(Refusal::invalid("Only batch jobs are accepted or processed"));
        }
        if !job.is_requeueable() {
            return Err(Refusal::invalid("Requested operation is presently disabled: the job is not requeueable"));
        }
        if requeue.attempt < job.restarts {
            return Ok(());
        }
        if job.state() == JobState::Pending && !requeue.hold {
            return Err(Refusal::invalid("Job is pending execution"));
        }
        if requeue.hold {
            set_hold(job, by, Some(JobHold::User))?;
        }
        match job.state() {
            JobState::Pending => {}
            state if state.has_ended() => {
                if !by.is_administrator {
                    self.state.check_return_of(job)?;
                }
                *job = ending::back_in_the_queue(job, self.now).ok_or(Refusal::AlreadyEnded)?;
                self.state.check_quotas(job, None)?;
                let sibling = self.state.jobs.of_array(job.family()).find_map(|other| other.array.as_ref());
                if let Some((own, current)) = job.array.as_mut().zip(sibling) {
                    (own.throttle, own.has_begun) = (current.throttle, current.has_begun);
                }
            }
            JobState::Completing => job.ending.iter_mut().for_each(|ending| ending.cause = Cause::Requeued),
            _ => self.end_now(job, Cause::Requeued),
        }
        Ok(())
    }

    pub(super) fn suspend(&mut self, job: &mut Job) -> Result<(), Refusal> {
        check_started(job)?;
        match job.state() {
            JobState::Running => job.attempt.iter_mut().for_each(|attempt| attempt.suspended_since = Some(self.now)),
            JobState::Suspended => {
                return Err(Refusal::invalid("Requested operation is presently disabled: the job is suspended"));
            }
            _ => return Err(Refusal::AlreadyEnded),
        }
        self.tell_time_left(job);
        Ok(())
    }

    pub(super) fn resume_job(&mut self, job: &mut Job) -> Result<(), Refusal> {
        check_started(job)?;
        let attempt = job.attempt.as_mut().filter(|_| job.ending.is_none()).ok_or(Refusal::AlreadyEnded)?;
        let since = attempt.suspended_since.take().ok_or(Refusal::invalid("Job is not suspended"))?;
        attempt.suspended_for += self.now.since(since);
        attempt.preemption.take_if(|it| it.mode == PreemptMode::Suspend);
        self.tell_time_left(job);
        self.state.note_new_rules();
        Ok(())
    }

    fn notify(&mut self, job: &Job, text: &str) -> Result<(), Refusal> {
        limits::check_text("message", text, limits::TEXT)?;
        check_started(job)?;
        job.occupied().for_each(|share| self.tell(&share.node, job.attempt_id(), Command::Notify(text.into())));
        Ok(())
    }

    fn finish(&mut self, job: &mut Job, exit: Exit) -> Result<(), Refusal> {
        if job.spec.allocation.is_none() {
            return Err(Refusal::invalid("Only a job that salloc made is finished by a command"));
        }
        check_started(job)?;
        job.attempt.iter_mut().for_each(|attempt| attempt.exit = attempt.exit.or(Some(exit)));
        self.end_now(job, Cause::Exited(exit));
        Ok(())
    }
}

fn check_started(job: &Job) -> Result<(), Refusal> {
    match job.state() {
        JobState::Pending | JobState::Configuring => Err(Refusal::invalid("Job is pending execution")),
        _ => Ok(()),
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
        job.hold = hold;
        job.forget_outlook();
    }
    Ok(())
}
