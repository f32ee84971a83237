//! Asking for a change to jobs, nodes or the site.

use crate::link::Target;
use crate::settings::Settings;
use crate::{Exit, Indices, JobId, JobRef, NodeName, Refusal, StepId};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JobChange {
    pub job: JobId,
    /// With these, `job` is an array. Without them, an array's id stands for all of it.
    pub indices: Option<Indices>,
    pub edit: Edit,
}

impl JobChange {
    pub fn new(JobRef { id, indices }: JobRef, edit: Edit) -> JobChange {
        JobChange { job: id, indices, edit }
    }

    pub fn target(&self) -> JobRef {
        JobRef { id: self.job, indices: self.indices.clone() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Edit {
    Cancel,
    CancelStep(StepId),
    Signal(SignalRequest),
    /// As an administrator if the caller is one.
    Hold,
    /// As the job's owner would, so that they may release it.
    UserHold,
    Release,
    Requeue(Requeue),
    Update(Settings),
    Suspend,
    Resume,
    /// Put it before its owner's other pending jobs.
    Top,
    Notify(String),
    /// From `salloc`, whose command has ended so.
    Finish(Exit),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SignalRequest {
    pub number: u8,
    pub target: Target,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Requeue {
    /// The attempt to end, so that a repeated request does not end the next one too.
    pub attempt: u32,
    pub hold: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JobRefusal {
    pub job: JobRef,
    pub refusal: Refusal,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeChange {
    pub nodes: Vec<NodeName>,
    pub edit: NodeEdit,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NodeEdit {
    Drain(String),
    /// Drain, and fail the jobs that run there.
    Down(String),
    Resume,
    /// Resume, and accept the node's ports as they now are.
    ForceResume,
    /// From a health script, which has only its node's rights even where an administrator runs it.
    DrainItself(String),
    ResumeItself,
    Reboot(crate::upkeep::RebootWish),
    CancelReboot,
}

/// What `scontrol` does to a partition, a reservation or the settings of nodes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SiteChange {
    pub verb: Verb,
    pub kind: SiteKind,
    /// A host list for nodes. A new reservation may leave it empty.
    pub name: String,
    pub settings: Settings,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Create,
    Update,
    Delete,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SiteKind {
    Partition,
    Reservation,
    Node,
}
