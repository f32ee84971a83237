//! Suspends, stops and kills all of an attempt's processes.

use std::time::{Duration, Instant};

use drover_model::{Cause, Ending};
use drover_transport::now;
use nix::libc::{SIGCONT, SIGKILL};
use nix::unistd::Pid;

use super::step::Step;
use super::{KILL_INTERVAL, Shepherd};
use crate::processes;

impl Shepherd {
    /// Every process but the prologs and epilogs, which have time limits of their own.
    pub(super) fn stoppable(&self) -> Vec<Pid> {
        if self.stage.runs_hook() {
            return Vec::new();
        }
        let spared: Vec<Pid> = self.steps.values().flat_map(Step::spared_sessions).collect();
        [processes::outside_sessions(&spared), self.logins.processes()].concat()
    }

    /// Stops the attempt for a cause that the controller has yet to hear of.
    pub(super) fn stop_for(&mut self, cause: Cause, grace: Duration) {
        if self.kill_at.is_none() {
            self.progress.trouble = Some(Ending { at: now(), cause: cause.clone() });
        }
        self.stop(&cause, grace);
    }

    /// A second order can shorten the grace, but not lengthen it.
    pub(super) fn stop(&mut self, cause: &Cause, grace: Duration) {
        // Without a lease it gets no time to save its work, which might overwrite that of the next attempt.
        self.lease().into_iter().for_each(|lease| lease.keep_time(drover_transport::uptime()));
        let grace = if self.has_lost_its_lease() { Duration::ZERO } else { grace };
        let kill_at = Instant::now() + grace.min(Duration::from_secs(u32::MAX.into()));
        self.logins.look();
        if self.kill_at.is_none() && (self.reap() || !self.logins.processes().is_empty()) {
            self.steps.values_mut().for_each(|step| step.pen.take_stock());
            if self.has_lost_its_lease() {
                processes::signal(processes::freeze(|| self.stoppable()), SIGKILL);
            }
            self.launcher.enclosure.freeze(false);
            processes::terminate(|| self.stoppable());
        }
        self.steps.values_mut().for_each(|step| step.note_stop(cause));
        if let Cause::Exited(exit) = cause {
            self.exits.of_job = Some(*exit);
        }
        self.kill_at = Some(self.kill_at.map_or(kill_at, |earlier| earlier.min(kill_at)));
    }

    pub(super) fn kill(&mut self, now: Instant) {
        let spares_helpers = self.steps.values().flat_map(Step::spared_sessions).next().is_some();
        self.launcher.enclosure.kill(spares_helpers);
        let victims = self.stoppable();
        let is_in_vain = self.siege.has_failed(&victims, self.launcher.assignment.launch.unkillable_after);
        self.kill_at = Some(now + KILL_INTERVAL * if victims.is_empty() || is_in_vain { 10 } else { 1 });
        processes::signal(victims.iter().copied(), SIGKILL);
        if is_in_vain {
            self.survivors.add(victims);
            self.steps.values_mut().for_each(Step::abandon_tasks);
        }
    }

    pub(super) fn freeze(&self) {
        processes::freeze(|| self.stoppable());
        self.launcher.enclosure.freeze(true);
    }

    pub(super) fn thaw(&self) {
        self.launcher.enclosure.freeze(false);
        processes::signal([processes::outside_sessions(&[]), self.logins.processes()].concat(), SIGCONT);
    }
}
