//! After a restore: the attempts that began once the backup had been taken. They may finish, but are no jobs any more.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use drover_model::link::{Command, Progress, Stop};
use drover_model::timeline::{Entry, EntryKind};
use drover_model::{AttemptId, Cause, Check, Job, JobId, Node, NodeName, Refusal, StepId, hostlist};

use super::Core;

pub(super) struct Unrecorded {
    skipped_ids: Vec<RangeInclusive<JobId>>,
    nodes: BTreeMap<JobId, BTreeSet<NodeName>>,
}

impl Unrecorded {
    pub fn among(skipped_ids: Vec<RangeInclusive<JobId>>) -> Unrecorded {
        Unrecorded { skipped_ids, nodes: BTreeMap::new() }
    }

    /// For a node that is about to be saved.
    pub fn follow(&mut self, before: Option<&Node>, node: &Node) {
        for attempt in before.iter().flat_map(|before| &before.presence.unrecorded) {
            self.nodes.entry(attempt.job).or_default().remove(&node.name);
        }
        for attempt in &node.presence.unrecorded {
            self.nodes.entry(attempt.job).or_default().insert(node.name.clone());
        }
    }
}

impl Core {
    /// For an attempt that a node runs and should not. Once its job has been released or cancelled, it is a stray.
    pub(super) fn is_unrecorded(&self, attempt: AttemptId) -> bool {
        match self.state.jobs.get(attempt.job) {
            Some(job) => job.is_restored && job.hold.is_some() && attempt.number >= job.restarts,
            None => self.unrecorded.skipped_ids.iter().any(|skipped| skipped.contains(&attempt.job)),
        }
    }

    /// `job` has just been edited.
    pub(super) fn check_release(&self, job: &Job) -> Result<(), Refusal> {
        let is_released = job.is_restored && job.hold.is_none() && job.ending.is_none();
        let is_awaited = |node: &&Node| node.is_silent() && node.hold_of(Check::Silence).is_none();
        if let Some(node) = self.state.nodes().take_while(|_| is_released && job.attempt.is_none()).find(is_awaited) {
            let why = "has yet to say what it runs; ask again in a moment";
            return Err(Refusal::invalid(format!("Job {} is from a backup, and {} {why}", job.label(), node.name)));
        }
        match self.unrecorded.nodes.get(&job.id).filter(|nodes| is_released && !nodes.is_empty()) {
            Some(nodes) => Err(Refusal::invalid(format!(
                "Job {} started after the backup was taken, and still runs on {}; wait for it, or cancel it",
                job.label(),
                hostlist::compress(nodes)
            ))),
            None => Ok(()),
        }
    }

    pub(super) fn note_unrecorded_progress(&mut self, node: &mut Node, attempt: AttemptId, progress: &Progress) {
        if !node.presence.unrecorded.contains(&attempt) {
            return;
        }
        let others = self.unrecorded.nodes.get(&attempt.job).into_iter().flatten().filter(|other| **other != node.name);
        let others = Vec::from_iter(others.cloned());
        if let Some(result) = progress.steps.iter().find(|result| result.step == StepId::Batch) {
            let text =
                format!("job {} started after the backup was taken, and has ended with {}", attempt.job, result.exit);
            let entry = Entry { node: Some(node.name.clone()), ..Entry::new(self.now, EntryKind::Warning, text) };
            self.record(Entry { attempt: Some(attempt), ..entry });
            let stop = Stop { cause: Cause::Exited(result.exit), grace: self.state.config.kill_wait };
            others.iter().for_each(|other| self.tell(other, attempt, Command::Stop(stop.clone())));
        }
        // Its nodes would take another start under this number for a repeat.
        let is_spent = |job: &Job| progress.stopped && others.is_empty() && job.attempt.is_none();
        if let Some(job) = self.copy_of_job(attempt.job).ok().filter(is_spent) {
            self.save_job(Job { restarts: job.restarts.max(attempt.number + 1), ..job });
        }
        node.presence.unrecorded.retain(|other| *other != attempt || !progress.stopped);
    }
}
