//! A shepherd that keeps a real lease, and of its job only the time.

use std::time::Duration;

use drover_model::lease::{Lease, Uptime};
use drover_model::link::{Command, Launch, Progress, StepResult};
use drover_model::{Cause, Ending, Exit, StepId, Timestamp, Usage};
use drover_nodeagent::core::Now;

use crate::STEP;

#[derive(Default)]
pub struct Shepherd {
    pub progress: Progress,
    /// Whether the agent has yet to hear of it.
    pub has_news: bool,
    pub lease: Option<Lease>,
    /// How long the script has yet to run, and how it will exit.
    pub script: Option<(Duration, Exit)>,
    deadline: Option<Uptime>,
    pub is_suspended: bool,
    /// Set once it is stopping: when the last process will be gone.
    stops_at: Option<Uptime>,
}

impl Shepherd {
    pub fn new(now: Uptime, launch: Launch, script: (Duration, Exit)) -> Shepherd {
        let lease = launch.lease.map(|terms| Lease::new(now, terms, launch.last_grant));
        let mut shepherd =
            Shepherd { lease, script: launch.script.map(|_| script), has_news: true, ..Shepherd::default() };
        shepherd.obey(now, Command::SetTimeLeft(launch.time_left));
        shepherd
    }

    pub fn is_frozen(&self) -> bool {
        self.lease.as_ref().is_some_and(Lease::has_lapsed)
    }

    /// A suspended job counts, as a signal could wake it.
    pub fn is_running(&self) -> bool {
        !self.progress.stopped && !self.is_frozen()
    }

    pub fn obey(&mut self, now: Uptime, command: Command) {
        let was_frozen = self.is_frozen();
        match (command, &mut self.lease) {
            // Its processes ignore SIGTERM, which is the slowest case.
            (Command::Stop(stop), _) => self.stops_at = self.stops_at.into_iter().chain([now + stop.grace]).min(),
            (Command::SetTimeLeft(left), _) => {
                self.is_suspended = left.is_suspended;
                self.deadline = left.duration.filter(|_| !left.is_suspended).map(|left| now + left);
            }
            (Command::Acknowledge(stored), _) => {
                self.progress.steps.retain(|result| !stored.steps.contains(&result.step));
                self.has_news = true;
            }
            (Command::SetLease(terms), Some(lease)) => lease.terms = terms,
            (Command::Renew(renewal), Some(lease)) => lease.renew(now, renewal),
            _ => {}
        }
        self.has_news |= self.is_frozen() != was_frozen;
    }

    pub fn finish_step(&mut self, at: Timestamp, step: StepId) {
        if self.stops_at.is_none() {
            self.add_result(at, step, Exit::SUCCESS, false);
        }
    }

    fn add_result(&mut self, at: Timestamp, step: StepId, exit: Exit, interrupted: bool) {
        self.progress.steps.push(StepResult { step, exit, interrupted, at, usage: Usage::default() });
        self.has_news = true;
    }

    /// Gives the script's exit, if that has come.
    pub fn step(&mut self, Now { clock, uptime }: Now) -> Option<Exit> {
        if self.progress.stopped {
            return None;
        }
        let was_frozen = self.is_frozen();
        self.lease.iter_mut().for_each(|lease| lease.keep_time(uptime));
        self.has_news |= self.is_frozen() != was_frozen;
        if self.stops_at.is_none() && self.deadline.is_some_and(|deadline| deadline <= uptime) {
            (self.stops_at, self.progress.trouble) =
                (Some(uptime), Some(Ending { at: clock, cause: Cause::TimeLimit }));
        }
        let is_at_work = self.stops_at.is_none() && !self.is_suspended && !self.is_frozen();
        let exit = self.script.take_if(|(left, _)| {
            *left = left.saturating_sub(STEP * u32::from(is_at_work));
            is_at_work && left.is_zero()
        });
        if let Some((_, exit)) = exit {
            self.add_result(clock, StepId::Batch, exit, false);
            self.stops_at = Some(uptime);
        }
        if self.stops_at.is_some_and(|at| at <= uptime || self.is_frozen()) {
            self.script.take().into_iter().for_each(|_| self.add_result(clock, StepId::Batch, Exit::signal(9), true));
            (self.progress.stopped, self.has_news) = (true, true);
        }
        exit.map(|(_, exit)| exit)
    }
}
