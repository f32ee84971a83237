//! The database, in memory.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use drover_controller::core::{Changes, Stored};
use drover_model::timeline::Entry;
use drover_model::{AttemptId, Job, JobId, Node, NodeName, Presence, Reason};

#[derive(Default)]
pub struct Store {
    pub jobs: BTreeMap<JobId, Arc<Job>>,
    live: BTreeSet<JobId>,
    pub keys: BTreeMap<String, JobId>,
    pub nodes: BTreeMap<NodeName, Arc<Node>>,
    /// The attempts that the timeline says were given up without proof.
    pub assumed: BTreeSet<AttemptId>,
    /// For the message of a failure.
    pub timeline: Vec<Entry>,
    pub epoch: u64,
    /// The controller that leads, and how often leaders have said so.
    pub holder: Option<usize>,
    pub beat: u64,
}

impl Store {
    pub fn commit(&mut self, changes: Changes) {
        for receipt in changes.submissions {
            assert!(!self.jobs.contains_key(&receipt.job), "job id {} was given out twice", receipt.job);
            assert_eq!(self.keys.insert(receipt.key, receipt.job), None, "one submission made two jobs");
        }
        for job in changes.jobs.values() {
            // An element starts from what was stored of its array.
            let before = self.jobs.get(&job.id).or(self.jobs.get(&job.family()));
            let was_free = before.is_some_and(|was| was.attempt.is_some() || was.hold.is_none());
            assert!(job.attempt.is_none() || was_free, "held job {} began", job.id);
            match job.state().has_ended() {
                true => self.live.remove(&job.id),
                false => self.live.insert(job.id),
            };
        }
        self.jobs.extend(changes.jobs);
        self.nodes.extend(changes.nodes);
        let assumptions = changes.timeline.iter().filter(|entry| entry.text.contains("assumed to have stopped"));
        self.assumed.extend(assumptions.filter_map(|entry| entry.attempt));
        self.timeline.extend(changes.timeline);
    }

    pub fn live(&self) -> impl Iterator<Item = &Job> {
        self.live.iter().map(|id| &*self.jobs[id])
    }

    pub fn load(&self) -> Stored {
        Stored {
            last_job_id: self.jobs.len() as u64,
            jobs: self.live().map(job_as_stored).collect(),
            nodes: self.nodes.values().map(|node| node_as_stored(node)).collect(),
            ..Stored::default()
        }
    }
}

/// These two leave out what a real store does not keep.
pub fn job_as_stored(job: &Job) -> Job {
    Job { reason: Reason::None, forecast: None, head_since: None, ..job.clone() }
}

pub fn node_as_stored(node: &Node) -> Node {
    Node { presence: Presence::default(), ..node.clone() }
}
