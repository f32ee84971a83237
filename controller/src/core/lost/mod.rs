//! Silent nodes. They get no work, and each job waits for them as long as its patience lasts.
//!
//! A job that may run again then still waits until it is known to have stopped there: its lease has ended, or the node
//! has been fenced. Only where nothing can show that is it assumed.

mod fencing;
mod leases;
mod panels;
mod vigil;

use std::collections::BTreeSet;
use std::time::Duration;

use drover_model::config::{Config, SILENCE};
use drover_model::lease::{QUORUM, TERM_OF_A_RESTART, Testimony};
use drover_model::link::Directive;
use drover_model::timeline::{Entry, EntryKind};
use drover_model::{Cause, Check, Hold, HoldOwner, Job, Node, NodeName, Timestamp};
pub use fencing::Fence;
pub(super) use panels::Panels;
pub(super) use vigil::Vigil;

use super::{Core, State};

const LEAST_PATIENCE: Duration = Duration::from_secs(20);
const MOST_PATIENCE: Duration = Duration::from_secs(300);
const NOT_RESPONDING: &str = "not responding";

/// What is to be done about a job on a silent node.
enum Finding {
    Wait,
    /// It has stopped there, or will never run elsewhere.
    Cleared,
    /// Enough of its witnesses can be asked.
    AskWitnesses,
    /// Nothing but a fence can show that it has stopped.
    Unknowable,
}

impl State {
    /// A controller that hears none of several nodes is more likely cut off itself.
    pub fn is_deaf(&self) -> bool {
        self.node_count() > 1 && self.nodes().all(Node::is_silent)
    }
}

impl Core {
    pub(super) fn note_silence(&mut self, name: &NodeName, since: Timestamp) {
        if let Ok(mut node) = self.copy_of_node(name) {
            node.presence.silent_since.get_or_insert(since);
            self.save_node(node);
        }
    }

    /// For a node that is about to be saved.
    pub(super) fn note_presence(&mut self, node: &Node) {
        let before = self.state.node(&node.name);
        if before.is_none_or(|before| panels::rank(before) != panels::rank(node)) {
            self.panels.forget();
        }
        if before.map(Node::is_silent) != Some(node.is_silent()) {
            self.vigil.note(self.now, &node.name, node.presence.silent_since);
        }
    }

    pub(super) fn run_out_of_patience(&mut self) {
        let state = self.state.clone();
        let silent: Vec<&Node> = state.nodes().filter(|node| node.is_silent()).collect();
        let is_deaf = state.is_deaf();
        // The power of a whole cluster must not go because the controller's own cable has.
        let missed = silent.iter().filter(|node| state.jobs.on(&node.name).next().is_some()).count();
        let may_fence = missed <= state.node_count() - silent.len();
        self.vigil.keep_time(self.now, is_deaf);
        if self.vigil.is_forbearing() {
            return;
        }
        let mut witnesses = BTreeSet::new();
        for node in silent {
            if self.vigil.may_be_on_its_way(&node.name) {
                continue;
            }
            if !is_deaf {
                witnesses.extend(self.review_jobs_on(node, may_fence));
            }
            self.mark_down_if_overdue(node);
        }
        if !witnesses.is_empty()
            && let Some(summons) = self.vigil.summons()
        {
            witnesses.iter().for_each(|witness| self.direct(witness, Directive::Testify(summons)));
        }
    }

    /// The next tick draws the conclusions.
    pub(super) fn take_testimony(&mut self, witness: &NodeName, testimony: Testimony) {
        self.vigil.take_testimony(self.now, witness, testimony);
    }

    /// Gives the witnesses whose word is wanted.
    fn review_jobs_on(&mut self, node: &Node, may_fence: bool) -> Vec<NodeName> {
        let (state, mut witnesses) = (self.state.clone(), Vec::new());
        for job in state.jobs.on(&node.name) {
            // The end of another job in this loop may have changed it.
            let copy = |core: &Core| core.copy_of_attempt(job.attempt_id());
            match self.judge_silence(job, node) {
                Finding::Wait => {}
                Finding::Cleared => {
                    copy(self).into_iter().for_each(|it| self.give_up_on(it, &node.name, NOT_RESPONDING))
                }
                Finding::AskWitnesses => witnesses.extend(witnesses_of(job, node).iter().cloned()),
                Finding::Unknowable => {
                    may_fence.then(|| self.fence_if_due(node));
                    copy(self).into_iter().for_each(|job| self.assume_if_due(job, &node.name));
                }
            }
        }
        witnesses
    }

    fn judge_silence(&self, job: &Job, node: &Node) -> Finding {
        let silence = self.vigil.silence_of(&node.name);
        let patience = patience(&self.state.config, job, node.presence.silent_since.unwrap_or(self.now));
        let patience = if node.restarting { patience.max(TERM_OF_A_RESTART) } else { patience };
        let may_run_again = job.is_requeueable() || job.cause() == Some(&Cause::Requeued);
        let term = job.attempt.as_ref().and_then(|attempt| attempt.lease.as_ref()).map(|lease| lease.term);
        let wait = patience.max(term.filter(|_| may_run_again).unwrap_or_default());
        let witnesses = witnesses_of(job, node);
        let heard = witnesses.iter().filter(|name| self.state.node(name).is_some_and(|it| !it.is_silent())).count();
        match term {
            _ if silence < wait => Finding::Wait,
            _ if !may_run_again => Finding::Cleared,
            Some(term) if self.vigil.has_lease_ended(&node.name, witnesses, term, wait) => Finding::Cleared,
            Some(_) if heard >= QUORUM => Finding::AskWitnesses,
            // Witnesses that fell silent along with the node may be back in a moment.
            Some(_) if silence < wait + SILENCE => Finding::Wait,
            _ => Finding::Unknowable,
        }
    }

    fn assume_if_due(&mut self, mut job: Job, node: &NodeName) {
        let (silence, after) = (self.vigil.silence_of(node), self.state.config.reliability.assume_stopped_after);
        let has_failed = job.attempt.iter().flat_map(|it| &it.faults).any(|it| it.node == *node && it.check.is_none());
        if after.is_some_and(|after| silence >= after) {
            let text =
                format!("job {} is assumed to have stopped there, though no lease or fence shows it", job.label());
            let entry = Entry { node: Some(node.clone()), ..Entry::new(self.now, EntryKind::Warning, text) };
            self.tell_of_job(Entry { attempt: Some(job.attempt_id()), check: Some(Check::Silence), ..entry });
            self.give_up_on(job, node, NOT_RESPONDING);
        } else if silence >= MOST_PATIENCE && !has_failed {
            // Its other nodes need not wait too.
            self.fail_on(&mut job, node, NOT_RESPONDING, self.now);
            self.save_job(job);
        }
    }

    fn mark_down_if_overdue(&mut self, node: &Node) {
        let Some(since) = node.presence.silent_since else { return };
        let allowed = if node.restarting { MOST_PATIENCE } else { LEAST_PATIENCE };
        if self.now.since(since) >= allowed && node.hold_of(Check::Silence).is_none() && !node.is_rebooting() {
            let Ok(mut node) = self.copy_of_node(&node.name) else { return };
            let hold = Hold::new(HoldOwner::Check(Check::Silence), "Not responding".into(), since);
            node.holds.push(Hold { down: true, ..hold });
            self.save_node(node);
        }
    }
}

fn witnesses_of<'a>(job: &'a Job, node: &Node) -> &'a [NodeName] {
    job.attempt.as_ref().map_or(&[], |attempt| attempt.witnesses_of(&node.name))
}

/// The more work a requeue would throw away, the longer the wait.
fn patience(config: &Config, job: &Job, silent_since: Timestamp) -> Duration {
    let of_partition = config.partition(job.partition()).and_then(|partition| partition.patience);
    let usual = match job.is_requeueable() {
        true => (silent_since.since(job.started().unwrap_or(silent_since)) / 10).clamp(LEAST_PATIENCE, MOST_PATIENCE),
        false => MOST_PATIENCE,
    };
    job.spec.patience.or(of_partition).or(config.patience).unwrap_or(usual)
}
