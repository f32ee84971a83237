//! What a shepherd sleeps until, and what it does because the time has come.

use std::time::Instant;

use drover_model::link::Target;
use drover_model::{Cause, StepId};
use nix::libc::SIGTSTP;

use super::Shepherd;
use super::clock::Alarm;
use super::memory::MemoryWatch;
use super::stage::Stage;
use super::step::Step;
use super::watch::Watch;
use crate::processes;

impl Shepherd {
    pub(super) fn wait(&mut self) {
        let mut watch = Watch::default();
        watch.read(&self.signals);
        watch.read(self.home.listener());
        self.agent.iter().chain(&self.newcomers).for_each(|connection| connection.watch(&mut watch));
        self.guests.iter().filter(|(guest, _)| guest.has_room()).for_each(|(guest, _)| guest.watch(&mut watch));
        self.steps.values().for_each(|step| step.watch(&mut watch));
        watch.until(
            self.steps.values().filter_map(Step::limit).min().and_then(|limit| self.clock.when_it_has_worked(limit)),
        );
        match self.progress.stopped {
            true => watch.until(self.save_at.filter(|_| !self.is_saved)),
            false if self.kill_at.is_none() => watch.until(self.clock.next_alarm()),
            false if self.stage.runs_hook() => watch.until(self.hooks_end_at),
            false => watch.until(self.kill_at),
        }
        if matches!(self.stage, Stage::Work) {
            watch.until(self.logins.next_look(self.kill_at.is_some()));
            watch.until(self.memory_watch.as_ref().filter(|_| !self.clock.is_suspended()).map(MemoryWatch::next_look));
        }
        if let Some(held) = self.leasehold.as_ref().filter(|_| !self.progress.stopped) {
            held.set_timer();
            watch.read(&held.timer);
        }
        watch.until(self.survivors.next_look());
        let ready = watch.wait();
        self.steps.values_mut().for_each(|step| step.transfer(&ready));
    }

    pub(super) fn keep_time(&mut self) {
        let now = Instant::now();
        while self.kill_at.is_none()
            && let Some(alarm) = self.clock.take_due(now)
        {
            match alarm {
                Alarm::TimeLimit => self.stop_for(Cause::TimeLimit, self.launcher.assignment.launch.kill_wait),
                Alarm::Warn(warning) if warning.is_for_shell => {
                    self.signal(Target::Step(StepId::Batch), warning.signal)
                }
                Alarm::Warn(warning) => self.signal(Target::Steps, warning.signal),
                Alarm::Pause if self.stoppable().iter().any(|pid| processes::catches(*pid, SIGTSTP)) => {
                    processes::signal(self.stoppable(), SIGTSTP)
                }
                Alarm::Pause | Alarm::Freeze => self.freeze(),
                Alarm::Thaw if self.has_lost_its_lease() => {}
                Alarm::Thaw => self.thaw(),
            }
        }
        self.steps.values_mut().for_each(|step| step.keep_limit(self.clock.worked(now)));
        self.logins.keep_time(now);
        if let (Stage::Work, Some(watch)) = (&self.stage, &mut self.memory_watch)
            && watch.next_look() <= now
        {
            watch.look(&mut self.steps, &self.logins.processes());
        }
        if !self.progress.stopped && self.kill_at.is_some_and(|at| at <= now) {
            self.kill(now);
        }
    }
}
