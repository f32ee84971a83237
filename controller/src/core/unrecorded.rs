//! After a restore: the attempts that began once the backup had been taken. They may finish, but are no jobs any more.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use drover_model::link::Progress;
use drover_model::timeline::{Entry, EntryKind};
use drover_model::{AttemptId, Job, JobId, Node, NodeName, Refusal, StepId, hostlist};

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
        if let Some(result) = progress.steps.iter().find(|result| result.step == StepId::Batch) {
            let text =
                format!("job {} started after the backup was taken, and has ended with {}", attempt.job, result.exit);
            let entry = Entry { node: Some(node.name.clone()), ..Entry::new(self.now, EntryKind::Warning, text) };
            self.record(Entry { attempt: Some(attempt), ..entry });
        }
        node.presence.unrecorded.retain(|other| *other != attempt || !progress.stopped);
    }
}
