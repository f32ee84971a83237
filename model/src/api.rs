//! What commands ask the controller, and what it answers.

use std::net::SocketAddr;
use std::time::Duration;

use crate::config::Partition;
use crate::link::Target;
use crate::tasks::SignedCredential;
use crate::{
    Job, JobId, JobSpec, JobState, Node, NodeName, NodeState, Payload, Refusal, Resources, Step, StepId, TimeLimit,
    Timestamp,
};

/// How long an ended job stays in `squeue -t all`. By its id it can always be found.
pub const RECENT: Duration = Duration::from_secs(300);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Submission {
    /// Chosen by the command, so that a repeated submission finds the job that the first made.
    pub key: String,
    pub spec: JobSpec,
    pub payload: Option<Payload>,
    pub hold: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Submitted {
    pub job: JobId,
    pub warning: Option<String>,
}

/// Selects jobs. An empty list allows everything.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct JobFilter {
    pub ids: Vec<JobId>,
    /// Names or uids.
    pub users: Vec<String>,
    pub names: Vec<String>,
    pub partitions: Vec<String>,
    pub accounts: Vec<String>,
    pub states: Vec<JobState>,
    pub nodes: Vec<NodeName>,
    /// Jobs that ended before this are left out. `None` leaves out all ended jobs.
    pub ended_since: Option<Timestamp>,
    pub submitted_until: Option<Timestamp>,
}

impl JobFilter {
    /// These jobs, however long ago they ended.
    pub fn by_ids(ids: Vec<JobId>) -> JobFilter {
        JobFilter { ids, ended_since: Some(Timestamp(0)), ..JobFilter::default() }
    }

    /// Checks all but the ids, which are looked up and not searched for.
    pub fn admits(&self, job: &Job) -> bool {
        fn allows<T>(list: &[T], matches: impl Fn(&T) -> bool) -> bool {
            list.is_empty() || list.iter().any(matches)
        }
        let state = job.state();
        allows(&self.users, |user| *user == job.owner.name || user.parse() == Ok(job.owner.uid))
            && allows(&self.names, |name| *name == job.spec.name)
            && allows(&self.partitions, |name| *name == job.spec.partition)
            && allows(&self.accounts, |name| Some(name) == job.spec.account.as_ref())
            && allows(&self.states, |wanted| *wanted == state)
            && allows(&self.nodes, |node| job.attempt.as_ref().is_some_and(|run| run.share_index(node).is_some()))
            && (!state.has_ended() || self.ended_since.is_some_and(|since| job.ended() >= Some(since)))
            && self.submitted_until.is_none_or(|until| job.submitted <= until)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HistoryQuery {
    pub filter: JobFilter,
    pub with_steps: bool,
    /// Also the attempts that were requeued.
    pub with_earlier_attempts: bool,
}

/// A job as of one attempt, with all of that attempt's steps.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JobRecord {
    pub job: Job,
    pub steps: Vec<Step>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JobChange {
    pub job: JobId,
    pub edit: Edit,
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
    Update(Update),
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

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Update {
    pub name: Option<String>,
    pub comment: Option<String>,
    pub partition: Option<String>,
    pub time_limit: Option<TimeLimit>,
    pub requeue: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JobRefusal {
    pub job: JobId,
    pub refusal: Refusal,
}

/// What an `srun` looks after: its step, or the whole job if it made that itself. If srun dies, that is cancelled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Charge {
    pub attempt: crate::AttemptId,
    pub step: Option<StepId>,
}

/// A step that may now be launched.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Grant {
    pub cluster: String,
    pub job: Job,
    pub step: Step,
    /// One for each of the step's shares.
    pub tickets: Vec<Ticket>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ticket {
    pub address: SocketAddr,
    pub credential: SignedCredential,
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
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TokenRequest {
    pub lifetime: Duration,
    /// The token is for this name alone, and may take it over from an earlier machine.
    pub node: Option<NodeName>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cluster {
    pub name: String,
    /// Where agents reach the controller.
    pub listen: SocketAddr,
    /// The rest of the configuration, by name.
    pub settings: Vec<crate::variables::Variable>,
    pub partitions: Vec<Partition>,
    /// Sorted by name.
    pub nodes: Vec<NodeStatus>,
}

impl Cluster {
    pub fn node(&self, name: &NodeName) -> Option<&NodeStatus> {
        self.nodes.get(self.nodes.binary_search_by(|status| status.node.name.cmp(name)).ok()?)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeStatus {
    pub node: Node,
    pub allocated: Resources,
    pub completing: bool,
}

impl NodeStatus {
    pub fn state(&self) -> NodeState {
        match self.node.holds.as_slice() {
            [] => self.use_state(),
            holds if holds.iter().any(|hold| hold.down) => NodeState::Down,
            _ if self.use_state() == NodeState::Idle => NodeState::Drained,
            _ => NodeState::Draining,
        }
    }

    /// The state that it would have without its holds.
    pub fn use_state(&self) -> NodeState {
        match self.allocated.cpus {
            _ if self.completing => NodeState::Completing,
            0 => NodeState::Idle,
            cpus if cpus < self.node.resources.cpus => NodeState::Mixed,
            _ => NodeState::Allocated,
        }
    }
}
