//! Steps: the batch script, and each `srun` within a job.

use serde::{Deserialize, Serialize};

use crate::{AttemptId, Cause, Ending, Exit, JobId, JobState, NodeName, Request, StepId, Timestamp, hostlist};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Step {
    pub id: StepId,
    pub name: String,
    /// Chosen by `srun`, so that a repeated request finds this step.
    pub key: String,
    pub started: Timestamp,
    /// Sorted by node.
    pub shares: Vec<StepShare>,
    /// It shares its CPUs with other steps.
    pub overlaps: bool,
    /// It asked for its GPUs, so no other step that asks gets them.
    pub reserves_gpus: bool,
    /// The worst exit of its tasks so far.
    pub exit: Exit,
    /// Why it was told to stop.
    pub stop: Option<Cause>,
    /// The order to stop reached a task that still ran.
    pub interrupted: bool,
    pub ending: Option<Ending>,
}

/// The part of a step that runs on one node.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StepShare {
    pub node: NodeName,
    pub ranks: Vec<u32>,
    pub cpus: u32,
    pub gpus: Vec<u32>,
    pub done: bool,
}

/// How ranks are dealt to nodes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Distribution {
    #[default]
    Block,
    Cyclic,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StepRequest {
    pub job: JobId,
    /// The attempt that the asking process belongs to, if it runs inside one.
    pub from_attempt: Option<AttemptId>,
    pub key: String,
    pub name: String,
    /// What it leaves unsaid comes from the job.
    pub request: Request,
    pub distribution: Distribution,
    /// Take only the CPUs that the tasks need, and leave the rest to other steps.
    pub exact: bool,
    pub overlap: bool,
}

impl Step {
    pub fn state(&self) -> JobState {
        match self.ending.as_ref().map(|ending| &ending.cause) {
            None => JobState::Running,
            Some(cause @ (Cause::Exited(_) | Cause::LaunchFailed(_))) => cause.state(),
            Some(_) => JobState::Cancelled,
        }
    }

    pub fn ended(&self) -> Option<Timestamp> {
        self.ending.as_ref().map(|ending| ending.at)
    }

    pub fn elapsed_seconds(&self, now: Timestamp) -> u64 {
        self.ended().unwrap_or(now).seconds_since(self.started)
    }

    pub fn tasks(&self) -> u32 {
        self.shares.iter().map(|share| share.ranks.len() as u32).sum()
    }

    pub fn cpus(&self) -> u32 {
        self.shares.iter().map(|share| share.cpus).sum()
    }

    pub fn node_list(&self) -> String {
        hostlist::compress(self.shares.iter().map(|share| &share.node))
    }

    pub fn share_index(&self, node: &NodeName) -> Option<usize> {
        self.shares.binary_search_by(|share| share.node.cmp(node)).ok()
    }

    /// The step's share of `node`, unless its tasks there are done.
    pub fn share_on(&self, node: &NodeName) -> Option<&StepShare> {
        self.shares.get(self.share_index(node)?).filter(|share| !share.done)
    }
}
