//! Steps: allotting them, stopping them, and gathering their nodes' results. The main step's end is the job's.

use drover_model::api::Charge;
use drover_model::link::{Command, StepResult};
use drover_model::{
    Cause, Ending, Exit, Gpus, Job, JobState, NodeName, NodeTraffic, Refusal, Step, StepId, StepRequest, limits,
};

use super::{Answer, Core};

/// Each live step is copied with its job, so their number needs a bound.
const MAX_LIVE_STEPS: usize = 10_000;
const SIGKILL: u8 = 9;

impl Core {
    pub(super) fn create_step(&mut self, mut request: StepRequest) -> Result<Answer, Refusal> {
        let mut job = self.copy_of_job(request.job)?;
        // An srun left over from an attempt that was given up must not start work in the next.
        let is_stale = request.from_attempt.is_some_and(|from| from.job == job.id && from != job.attempt_id());
        match job.state() {
            JobState::Pending if !is_stale => return Err(Refusal::invalid("Job is pending execution")),
            JobState::Configuring | JobState::Suspended if !is_stale => return Err(Refusal::Busy),
            JobState::Running if !is_stale => {}
            _ => return Err(Refusal::AlreadyEnded),
        }
        limits::check_text("step name", &request.name, limits::TEXT)?;
        limits::check_text("command line", &request.submit_line, limits::PATH)?;
        limits::check_text("step key", &request.key, 128)?;
        limits::check_count("nodes named", request.hosts.len(), limits::COUNT as usize)?;
        request.request.check_limits().and(request.inherited.check_limits())?;
        let repeated = job.steps().iter().find(|step| !request.key.is_empty() && step.key == request.key);
        let id = match repeated {
            Some(step) => step.id,
            None if job.steps().len() >= MAX_LIVE_STEPS => return Err(Refusal::Busy),
            None => {
                let is_inside = request.from_attempt == Some(job.attempt_id());
                request.from_step =
                    request.from_step.filter(|step| is_inside && job.steps().iter().any(|live| live.id == *step));
                let shares = drover_scheduler::lay_out_step(&job, &request, |name| self.state.node(name))?;
                let attempt = job.attempt.as_mut().ok_or(Refusal::AlreadyEnded)?;
                let id = StepId::Number(attempt.next_step);
                let most = self.state.config.max_steps_per_job;
                if attempt.next_step >= most {
                    let why = format!("Step limit reached for this job: max_steps_per_job is {most}");
                    return Err(Refusal::invalid(why));
                }
                attempt.next_step += 1;
                let gpus = request.request.gpus.or(job.spec.request.gpus);
                let gpus_per_task = gpus.filter(|gpus| matches!(gpus, Gpus::PerTask(_))).map(Gpus::count);
                let step = Step {
                    name: request.name,
                    key: request.key,
                    overlaps: request.overlap,
                    reserves_gpus: request.request.gpus.is_some() || gpus_per_task.is_some(),
                    parent: request.from_step,
                    time_limit: request.time_limit,
                    gpus_per_task,
                    memory: request.request.memory,
                    distribution: request.distribution.name().into(),
                    submit_line: request.submit_line,
                    ..Step::new(id, self.now, shares)
                };
                self.save_step(&mut job, step);
                self.save_job(job);
                id
            }
        };
        Ok(Answer::Step(self.state.live_job(request.job)?.clone(), id))
    }

    pub(super) fn stop_step(&mut self, job: &mut Job, id: StepId, cause: Cause) {
        let Some(mut step) = copy_of_step(job, id).filter(|step| step.stop.is_none()) else { return };
        for share in step.shares.iter().filter(|share| !share.done) {
            self.tell(&share.node, job.attempt_id(), Command::StopStep(id));
        }
        step.stop = Some(cause);
        self.save_step(job, step);
    }

    /// An srun that ends normally also gives up its charge. That stops nothing, as its tasks have all exited.
    pub(super) fn abandon(&mut self, charge: Charge) {
        let Some(mut job) = self.copy_of_attempt(charge.attempt) else { return };
        let cause = Cause::Cancelled(job.owner.uid);
        match charge.step.or(job.main_step()).and_then(|step| copy_of_step(&job, step)) {
            Some(step) => self.stop_step(&mut job, step.id, cause),
            None if charge.step.is_none() => self.end_now(&mut job, cause),
            None => {}
        }
        self.save_job(job);
    }

    pub(super) fn take_step_result(&mut self, job: &mut Job, node: &NodeName, result: StepResult) {
        let key = (job.attempt_id(), result.step);
        let mut steps = job.attempt.iter_mut().flat_map(|attempt| &mut attempt.steps);
        let Some(live) = steps.find(|step| step.id == result.step) else { return };
        let Some(index) = live.share_index(node).filter(|index| !live.shares[*index].done) else { return };
        // Both are changed in place, since a copy for each node of a wide step would add up.
        let stored = self.effects.changes.steps.entry(key).or_insert_with(|| live.clone());
        if let Some(traffic) = live.traffic.iter().find(|it| it.node == *node) {
            NodeTraffic::record(&mut stored.traffic, node, traffic.traffic);
        }
        for step in [&mut *live, stored] {
            step.shares[index].done = true;
            step.exit = step.exit.max(result.exit);
            step.usage = step.usage.with(result.usage);
            step.interrupted |= result.interrupted;
        }
        if !live.shares.iter().all(|share| share.done) {
            return;
        }
        let mut step = live.clone();
        let cause = match step.interrupted {
            true => {
                // The script's own exit says nothing of a step that it left running.
                let of_job = job.cause().filter(|cause| !matches!(cause, Cause::Exited(_)));
                step.stop.as_ref().or(of_job).cloned().unwrap_or(Cause::Cancelled(job.owner.uid))
            }
            false if step.exit == Exit::OUT_OF_MEMORY => Cause::OutOfMemory,
            false => Cause::Exited(step.exit),
        };
        let ending = Ending { at: result.at.max(step.started), cause };
        self.note_end_of(job, &step, &ending);
        step.ending = Some(ending);
        self.save_step(job, step);
    }

    /// Ends the steps' parts on a node that will report no more of them.
    pub(super) fn interrupt_steps_on(&mut self, job: &mut Job, node: &NodeName) {
        for step in job.steps().iter().map(|step| step.id).collect::<Vec<_>>() {
            let result = StepResult::cut_short(step, Exit::signal(SIGKILL), self.now);
            self.take_step_result(job, node, result);
        }
    }

    fn note_end_of(&mut self, job: &mut Job, step: &Step, ending: &Ending) {
        let is_main = Some(step.id) == job.main_step();
        let Some(attempt) = &mut job.attempt else { return };
        attempt.usage = attempt.usage.with(step.usage);
        if step.id != StepId::Batch && step.exit != Exit::SUCCESS {
            attempt.derived_exit = attempt.derived_exit.max(step.exit);
            attempt.last_failed_step = Some(ending.at);
        }
        if is_main {
            attempt.exit = Some(step.exit);
            // News of success may come after news of a fault that it preceded, and the work must not be done again.
            let succeeded = ending.cause == Cause::Exited(Exit::SUCCESS);
            let was_too_late = |known: &Ending| {
                matches!(known.cause, Cause::NodeFailure(_) | Cause::Preempted) && ending.at < known.at
            };
            job.ending.take_if(|known| succeeded && was_too_late(known));
            self.end(job, ending.clone());
        }
    }

    /// Stores the step, and keeps it with its job for as long as it runs. The job must be saved afterwards.
    pub(super) fn save_step(&mut self, job: &mut Job, step: Step) {
        self.effects.changes.steps.insert((job.attempt_id(), step.id), step.clone());
        let Some(attempt) = &mut job.attempt else { return };
        attempt.steps.retain(|other| other.id != step.id);
        if step.ending.is_none() {
            attempt.steps.insert(attempt.steps.partition_point(|other| other.id < step.id), step);
        }
    }
}

/// A job has not done its work if a step has run out of memory, whatever its script has made of that. The news of the
/// step may come after the script's.
pub(super) fn note_lack_of_memory(job: &mut Job) {
    if let (Some(attempt), Some(ending)) = (&mut job.attempt, &mut job.ending)
        && matches!(ending.cause, Cause::Exited(_))
        && attempt.derived_exit == Exit::OUT_OF_MEMORY
    {
        (ending.cause, attempt.exit) = (Cause::OutOfMemory, Some(Exit::OUT_OF_MEMORY));
    }
}

fn copy_of_step(job: &Job, id: StepId) -> Option<Step> {
    job.attempt.as_ref()?.step(id).cloned()
}
