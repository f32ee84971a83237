//! An attempt on this node, from its order to its last report.

use drover_model::lease::{LeaseStanding, Uptime};
use drover_model::link::{Action, AttemptReport, Command, Order, Ports, Progress, Report, Stop};
use drover_model::{AttemptId, Cause, Exit};

use super::{Core, Effect, Now};

/// The fresh look at the ports that a multi-node attempt's last report must bring. For any attempt that has failed,
/// one at the GPUs and the file systems comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum PortCheck {
    Unneeded,
    Needed,
    AskedAt(Uptime),
    Done,
}

#[derive(Clone, Debug)]
pub(super) struct Tracked {
    pub progress: Progress,
    pub check: PortCheck,
    pub has_failed: bool,
    /// One, if that is not known.
    pub cpus: u32,
}

impl Tracked {
    pub fn new(check: PortCheck, cpus: u32) -> Tracked {
        Tracked { progress: Progress::default(), check, has_failed: false, cpus: cpus.max(1) }
    }
}

impl Core {
    pub(super) fn obey(&mut self, now: Now, Order { attempt, action }: Order) {
        // It may have failed on another node, for a fault of this one.
        if let Action::Tell(Command::Stop(Stop { cause: Cause::Exited(exit), .. })) = &action
            && let Some(tracked) = self.attempts.get_mut(&attempt)
        {
            tracked.has_failed |= *exit != Exit::SUCCESS;
        }
        match (action, self.attempts.contains_key(&attempt)) {
            (Action::Start(mut launch), false) if !self.released.contains_key(&attempt) => {
                launch.last_grant = self.leases.last_grant;
                let standing = |witnesses| LeaseStanding { witnesses, has_lapsed: false };
                self.leases.note(attempt, launch.lease.as_ref().map(|terms| standing(terms.witnesses.clone())));
                let check = if launch.multi_node { PortCheck::Needed } else { PortCheck::Unneeded };
                self.attempts.insert(attempt, Tracked::new(check, launch.cpus.count));
                self.effects.push(Effect::StartShepherd(attempt, launch));
            }
            // Its start never came, and now never counts.
            (Action::Tell(Command::Stop(_)), false) => {
                self.attempts.insert(attempt, Tracked::new(PortCheck::Needed, 1));
                self.advance(now, attempt, Progress { stopped: true, ..Progress::default() });
            }
            (Action::Tell(Command::Release), true) => {
                if self.attempts.get(&attempt).is_some_and(|tracked| tracked.progress.stopped) {
                    self.attempts.remove(&attempt);
                    self.released.insert(attempt, now.uptime);
                    self.effects.push(Effect::Tell(attempt, Command::Release));
                }
            }
            (Action::Tell(command), true) => self.effects.push(Effect::Tell(attempt, command)),
            (Action::InspectFabricUse, true) => self.effects.push(Effect::InspectFabricUse(attempt)),
            (Action::TakePulse(request), true) => self.effects.push(Effect::TakePulse(attempt, request)),
            (Action::Start(_), _) | (_, false) => {}
        }
    }

    pub(super) fn advance(&mut self, now: Now, attempt: AttemptId, progress: Progress) {
        let is_open = |tracked: &&mut Tracked| !tracked.progress.stopped;
        let Some(tracked) = self.attempts.get_mut(&attempt).filter(is_open) else { return };
        let known = std::mem::replace(&mut tracked.progress, progress);
        let Progress { steps, trouble, stopped, .. } = &tracked.progress;
        let is_news = *stopped || *trouble != known.trouble || steps.iter().any(|result| !known.steps.contains(result));
        tracked.has_failed |= steps.iter().any(|result| result.exit != Exit::SUCCESS && !result.interrupted);
        let concerns_survivors = self.unheard.remove(&attempt) || tracked.progress.survivors != known.survivors;
        if *stopped {
            self.leases.note(attempt, None);
        }
        if *stopped && tracked.has_failed {
            tracked.check = PortCheck::AskedAt(now.uptime);
            self.effects.push(Effect::CheckHost(attempt));
        } else if *stopped && tracked.check == PortCheck::Needed {
            tracked.check = PortCheck::AskedAt(now.uptime);
            self.effects.push(Effect::CheckPorts(attempt));
        } else if is_news {
            self.report(now, attempt);
        }
        if concerns_survivors && let Some(verdict) = self.verdict_on_survivors() {
            // The node is held before anything that frees it for another job is heard.
            let reports = std::mem::take(&mut self.effects);
            self.take_verdict(verdict);
            self.effects.extend(reports);
        }
    }

    pub(super) fn finish_check(&mut self, now: Now, attempt: AttemptId) {
        if let Some(tracked) =
            self.attempts.get_mut(&attempt).filter(|tracked| matches!(tracked.check, PortCheck::AskedAt(_)))
        {
            tracked.check = PortCheck::Done;
            self.report(now, attempt);
        }
    }

    pub(super) fn report(&mut self, now: Now, attempt: AttemptId) {
        let Some(Tracked { progress, check, .. }) = self.attempts.get(&attempt) else { return };
        if *progress != Progress::default() && !matches!(check, PortCheck::AskedAt(_)) {
            let check = (*check == PortCheck::Done).then(|| Ports { ports: self.ports.clone() });
            let report = AttemptReport { attempt, progress: progress.clone(), sent: now.clock, check };
            self.effects.push(Effect::Report(Report::Attempt(report)));
        }
    }
}
