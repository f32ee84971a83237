//! Acts on the nodes' scores: suspects get a warning, and lemons probation. Nodes back from repair are on trial.
//!
//! The scores themselves are never written. A controller that starts works them out again from the ended attempts.

use std::collections::BTreeSet;
use std::time::Duration;

use drover_model::{Check, Finding, Job, JobEnd, Node, NodeName, Timestamp};
use drover_scheduler::lemons::{Scores, end_of};

use super::Core;

/// Scores fade, and trials and waits run out, with no event to tell of it.
const REVIEW_INTERVAL: Duration = Duration::from_secs(5);
/// Scores fade slowly, and take longer to work out.
const REVIEWS_FOR_ONE_OF_SCORES: u64 = 120;

#[derive(Default)]
pub(super) struct Lemons {
    scores: Scores,
    /// To be judged once the event in hand, which may hold a copy of them, has been dealt with.
    due: Vec<NodeName>,
    reviews: u64,
    last_review: Timestamp,
}

impl Core {
    /// `past` comes oldest first.
    pub fn recall_scores(&mut self, past: Vec<JobEnd>) {
        let (scores, settings) = (&mut self.lemons.scores, &self.state.config.health.lemons);
        for node in self.state.nodes() {
            node.reputation.clean_since.iter().for_each(|since| drop(scores.wipe(&node.name, *since, settings)));
        }
        let noteworthy: BTreeSet<NodeName> = past.into_iter().flat_map(|end| scores.note(end, settings)).collect();
        self.lemons.due.extend(noteworthy);
    }

    /// For an attempt whose nodes are all cleared.
    pub(super) fn score_nodes_of(&mut self, job: &Job) {
        if let Some(end) = end_of(job) {
            self.lemons.due.extend(self.lemons.scores.note(end, &self.state.config.health.lemons));
        }
    }

    pub(super) fn judge_scores(&mut self) {
        while let Some(name) = self.lemons.due.pop() {
            let Ok(mut node) = self.copy_of_node(&name) else { continue };
            let found = self.lemons.scores.finding(&name, self.now, &self.state.config.health.lemons);
            let known = node.findings_of(Check::Lemon).next();
            // A score that has only fallen is not worth a write.
            let is_no_news = |found: &Finding| {
                known.is_some_and(|known| known.is_same_as(found) && known.evidence.first() == found.evidence.first())
            };
            match found {
                Some(lemon) if lemon.is_fault() => self.hold_lemon(&mut node, lemon),
                Some(suspect) if is_no_news(&suspect) => continue,
                None if known.is_none() => continue,
                found => self.judge(&mut node, Check::Lemon, Vec::from_iter(found)),
            }
            self.save_node(node);
        }
    }

    fn hold_lemon(&mut self, node: &mut Node, finding: Finding) {
        let settings = &self.state.config.health.lemons;
        let is_repeat = node.reputation.clean_since.is_some_and(|last| self.now.since(last) < settings.memory());
        let earlier = if is_repeat { node.reputation.probations } else { 0 };
        self.put_on_probation(node, finding, settings.probation_after(earlier));
        // The check may only observe, or have reached its cap.
        if node.hold_of(Check::Lemon).is_some() {
            node.reputation.probations = earlier.saturating_add(1);
            self.close_case(node);
        }
    }

    fn close_case(&mut self, node: &mut Node) {
        node.reputation.clean_since = Some(self.now);
        self.lemons.due.extend(self.lemons.scores.wipe(&node.name, self.now, &self.state.config.health.lemons));
    }

    /// An administrator vouches for the node.
    pub(super) fn pardon(&mut self, node: &mut Node) {
        if self.state.node(&node.name).is_some_and(|saved| saved.findings_of(Check::Lemon).next().is_some()) {
            self.judge(node, Check::Lemon, Vec::new());
            self.close_case(node);
        }
        (node.reputation.on_trial_until, node.reputation.probations) = (None, 0);
    }

    /// For a node that is about to be saved. It is back from repair if a fault is over, or if it had died.
    pub(super) fn begin_trial_if_repaired(&self, node: &mut Node) {
        let Some(saved) = self.state.node(&node.name) else { return };
        let has_recovered = node.last_recovery.is_some() && node.last_recovery != saved.last_recovery;
        let had_died = saved.hold_of(Check::Silence).is_some() && !node.is_silent() && node.boot_id != saved.boot_id;
        if (has_recovered || had_died) && self.holds_trials() {
            node.reputation.on_trial_until = Some(self.now + self.state.config.health.lemons.after_repair);
        }
    }

    fn holds_trials(&self) -> bool {
        let health = &self.state.config.health;
        !health.lemons.after_repair.is_zero() && !health.only_observes(Check::Lemon)
    }

    pub(super) fn review_doubts(&mut self) {
        if self.now.since(self.lemons.last_review) < REVIEW_INTERVAL {
            return;
        }
        let (state, now, last) = (self.state.clone(), self.now, self.lemons.last_review);
        let settings = &state.config.health.lemons;
        let are_scores_due = self.lemons.reviews.is_multiple_of(REVIEWS_FOR_ONE_OF_SCORES);
        (self.lemons.last_review, self.lemons.reviews) = (now, self.lemons.reviews + 1);
        let mut has_doubts = false;
        for node in state.nodes().filter(|node| node.is_doubted()) {
            has_doubts = true;
            // A fault without a hold waits for the cap, or for the end of observing.
            if node.findings_of(Check::Lemon).any(|finding| are_scores_due || finding.is_fault()) {
                self.lemons.due.push(node.name.clone());
            }
            if node.reputation.on_trial_until.is_some_and(|until| until <= now || !self.holds_trials()) {
                let mut node = node.clone();
                node.reputation.on_trial_until = None;
                self.save_node(node);
            }
        }
        let has_just_waited_enough =
            |job: &Job| job.eligible().map(|at| at + settings.wide_job_wait).is_some_and(|at| last < at && at <= now);
        // A deep queue gets a new plan every second anyway.
        if has_doubts && !state.jobs.is_queue_deep() && state.jobs.queue().any(has_just_waited_enough) {
            self.state.note_change();
        }
    }
}
