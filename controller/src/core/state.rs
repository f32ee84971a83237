//! The live state. A clone is a snapshot, and costs next to nothing.

use std::sync::Arc;

use drover_model::api::NodeStatus;
use drover_model::config::Config;
use drover_model::{Job, JobId, Node, NodeName, Presence, Reason, Refusal, Timestamp};
use drover_scheduler::{Plan, Room};
use imbl::OrdMap;

use super::Stored;
use super::jobs::Jobs;

#[derive(Clone)]
pub struct State {
    pub config: Arc<Config>,
    pub jobs: Jobs,
    nodes: OrdMap<NodeName, Arc<Node>>,
    last_job_id: u64,
    /// Rises with every change.
    pub revision: u64,
    /// Rises with every change that a new plan could depend on.
    pub plan_revision: u64,
}

impl State {
    pub(super) fn restore(now: Timestamp, config: Arc<Config>, stored: Stored) -> State {
        let Stored { last_job_id, jobs, nodes } = stored;
        let mut state =
            State { config, jobs: Jobs::default(), nodes: OrdMap::new(), last_job_id, revision: 0, plan_revision: 0 };
        jobs.into_iter().for_each(|job| state.put_job(Arc::new(job)));
        for node in nodes {
            let presence = Presence { silent_since: Some(now), strays: Vec::new() };
            state.put_node(Arc::new(Node { presence, site_features: state.config.features_of(&node.name), ..node }));
        }
        state
    }

    pub fn live_job(&self, id: JobId) -> Result<&Arc<Job>, Refusal> {
        let was_given_out = (1..=self.last_job_id).contains(&id.0);
        self.jobs.get(id).ok_or(if was_given_out { Refusal::AlreadyEnded } else { Refusal::UnknownJob })
    }

    pub fn node(&self, name: &NodeName) -> Option<&Node> {
        self.nodes.get(name).map(Arc::as_ref)
    }

    /// Sorted by name.
    pub fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.nodes.values().map(Arc::as_ref)
    }

    pub fn room_on(&self, node: &Node) -> Room {
        Room::of(node, self.jobs.on(&node.name).filter_map(|job| job.share_on(&node.name)))
    }

    pub fn status_of(&self, node: &Node) -> NodeStatus {
        let jobs = || self.jobs.on(&node.name);
        NodeStatus {
            node: node.clone(),
            allocated: jobs().filter_map(|job| job.share_on(&node.name)).map(|share| share.resources()).sum(),
            completing: jobs().any(|job| job.ending.is_some()),
        }
    }

    pub fn plan(&self) -> Plan {
        if self.jobs.queue().next().is_none() {
            return Plan::default();
        }
        drover_scheduler::plan(&self.config, self.nodes().map(|node| (node, self.room_on(node))), self.jobs.queue())
    }

    pub(super) fn next_job_id(&self) -> JobId {
        JobId(self.last_job_id + 1)
    }

    pub(super) fn put_job(&mut self, job: Arc<Job>) {
        self.last_job_id = self.last_job_id.max(job.id.0);
        self.jobs.put(job);
        self.note_change();
    }

    /// A reason is the result of a plan, so it calls for no new one.
    pub(super) fn set_reason(&mut self, job: Job, reason: Reason) {
        self.jobs.put(Arc::new(Job { reason, ..job }));
        self.revision += 1;
    }

    pub(super) fn put_node(&mut self, node: Arc<Node>) {
        self.nodes.insert(node.name.clone(), node);
        self.note_change();
    }

    fn note_change(&mut self) {
        self.revision += 1;
        self.plan_revision += 1;
    }
}
