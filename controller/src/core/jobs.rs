//! The jobs that have not ended, with the indexes that are derived from them.

use std::sync::Arc;

use drover_model::{Job, JobId, JobState, NodeName};
use imbl::{OrdMap, OrdSet};

#[derive(Clone, Default)]
pub struct Jobs {
    all: OrdMap<JobId, Arc<Job>>,
    /// Pending and not held. A requeued job keeps its id, and so its place.
    queue: OrdSet<JobId>,
    on_node: OrdSet<(NodeName, JobId)>,
}

impl Jobs {
    pub fn get(&self, id: JobId) -> Option<&Arc<Job>> {
        self.all.get(&id)
    }

    /// In the order of their ids.
    pub fn all(&self) -> impl Iterator<Item = &Job> {
        self.all.values().map(Arc::as_ref)
    }

    pub fn queue(&self) -> impl Iterator<Item = &Job> {
        self.queue.iter().filter_map(|id| self.get(*id)).map(Arc::as_ref)
    }

    /// The jobs that have a share of `node` which is not cleared.
    pub fn on(&self, node: &NodeName) -> impl Iterator<Item = &Job> + use<'_> {
        let entries = self.on_node.range((node.clone(), JobId(0))..=(node.clone(), JobId::MAX));
        entries.filter_map(|(_, id)| self.get(*id)).map(Arc::as_ref)
    }

    /// Adds or replaces a job, or drops it if it has ended.
    pub(super) fn put(&mut self, job: Arc<Job>) {
        let (id, state) = (job.id, job.state());
        let before = if state.has_ended() { self.all.remove(&id) } else { self.all.insert(id, job.clone()) };
        match state == JobState::Pending && job.hold.is_none() {
            true => self.queue.insert(id),
            false => self.queue.remove(&id),
        };
        for left in
            before.iter().flat_map(|before| before.occupied()).filter(|share| job.share_on(&share.node).is_none())
        {
            self.on_node.remove(&(left.node.clone(), id));
        }
        for share in
            job.occupied().filter(|share| before.as_ref().is_none_or(|before| before.share_on(&share.node).is_none()))
        {
            self.on_node.insert((share.node.clone(), id));
        }
    }
}
