//! Freezes the attempt when its lease lapses, since the controller may then start the job elsewhere.

use std::io;
use std::time::{Duration, Instant};

use drover_model::lease::Lease;
use drover_model::link::Launch;
use drover_transport::uptime;
use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};

use super::Shepherd;

/// Without a cgroup, a timer of its own can wake a process that was stopped.
const FREEZE_AGAIN_AFTER: Duration = Duration::from_secs(1);

pub struct Leasehold {
    pub lease: Lease,
    /// Unlike the timeout of a poll, it rings as soon as a suspended host wakes.
    pub timer: TimerFd,
    frozen_at: Option<Instant>,
}

impl Leasehold {
    pub fn of(launch: &Launch) -> io::Result<Option<Leasehold>> {
        let Some(terms) = launch.lease.clone() else { return Ok(None) };
        let timer = TimerFd::new(ClockId::CLOCK_BOOTTIME, TimerFlags::TFD_CLOEXEC)?;
        Ok(Some(Leasehold { lease: Lease::new(uptime(), terms, launch.last_grant), timer, frozen_at: None }))
    }

    /// For a shepherd that is about to sleep.
    pub fn set_timer(&self) {
        let left = if self.lease.has_lapsed() { FREEZE_AGAIN_AFTER } else { self.lease.ends().since(uptime()) };
        // Zero would turn it off.
        let left = left.clamp(Duration::from_millis(1), Duration::from_secs(3600));
        self.timer.set(Expiration::OneShot(left.into()), TimerSetTimeFlags::empty()).ok();
    }
}

impl Shepherd {
    pub(super) fn lease(&mut self) -> Option<&mut Lease> {
        self.leasehold.as_mut().map(|held| &mut held.lease)
    }

    pub(super) fn has_lost_its_lease(&self) -> bool {
        self.leasehold.as_ref().is_some_and(|held| held.lease.has_lapsed())
    }

    /// Nothing of the job may start or go on.
    pub(super) fn stands_still(&self) -> bool {
        self.clock.is_suspended() || self.has_lost_its_lease()
    }

    pub(super) fn keep_lease(&mut self) {
        let (Some(held), now) = (&mut self.leasehold, Instant::now()) else { return };
        held.lease.keep_time(uptime());
        let attempt = self.launcher.assignment.attempt;
        if !held.lease.has_lapsed() {
            if held.frozen_at.take().is_some() && !self.clock.is_suspended() {
                tracing::info!("job {} has a lease again, and goes on", attempt.job);
                self.thaw();
            }
        } else if held.frozen_at.is_none_or(|at| now - at >= FREEZE_AGAIN_AFTER) && !self.progress.stopped {
            let is_news = held.frozen_at.replace(now).is_none();
            match &mut self.kill_at {
                Some(at) => *at = now.min(*at),
                None => self.freeze(),
            }
            if is_news {
                tracing::warn!("job {} is frozen: no controller and no two witnesses renew its lease", attempt.job);
            }
        }
    }
}
