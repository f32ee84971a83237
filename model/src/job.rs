//! A job, its current attempt, and how it ends.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{
    AttemptId, JobId, JobSpec, Megabytes, NodeName, Resources, SpellingError, Step, StepId, TimeLimit, Timestamp, User,
    hostlist,
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Job {
    pub id: JobId,
    pub owner: User,
    pub spec: Arc<JobSpec>,
    pub submitted: Timestamp,
    pub hold: Option<JobHold>,
    /// The number of the current attempt, or of the next one while the job is pending.
    pub restarts: u32,
    /// How many attempts were requeued because a node failed.
    pub node_failures: u32,
    /// Attempts are stored in rows of their own.
    #[serde(skip)]
    pub attempt: Option<Attempt>,
    pub ending: Option<Ending>,
    /// Why the scheduler's last pass did not start the job.
    #[serde(skip)]
    pub reason: Reason,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JobHold {
    User,
    Administrator,
}

/// One run of a job on a set of nodes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attempt {
    pub started: Timestamp,
    /// Sorted by node. The first runs the batch script.
    pub shares: Vec<Share>,
    /// The steps that have not ended. They are stored in rows of their own.
    #[serde(skip)]
    pub steps: Vec<Step>,
    pub next_step: u32,
    /// Numbers the signals, so that a repeated order does not signal twice.
    pub signals_sent: u32,
    /// How the step that the job exists for ended: the batch script, or the step of a lone `srun`.
    pub exit: Option<Exit>,
    /// The worst exit of any `srun` step.
    pub derived_exit: Exit,
    pub last_failed_step: Option<Timestamp>,
    /// The latest fault of each of its nodes.
    pub faults: Vec<Fault>,
}

/// The part of one node that an attempt was given.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Share {
    pub node: NodeName,
    pub tasks: u32,
    pub cpus: u32,
    pub memory: Megabytes,
    pub gpus: Vec<u32>,
    /// Nothing of the attempt runs on this node any more.
    pub cleared: bool,
}

/// A fatal fault on one of an attempt's nodes, which may turn out to explain its failure.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fault {
    pub node: NodeName,
    pub detail: String,
    pub noticed: Timestamp,
    pub over: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ending {
    pub at: Timestamp,
    pub cause: Cause,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// It exited by itself.
    Exited(Exit),
    LaunchFailed(String),
    /// By the user with this uid.
    Cancelled(u32),
    TimeLimit,
    NodeFailure(String),
    /// By a person, with `scontrol requeue`.
    Requeued,
}

/// An exit code, or the signal that ended a process. A signal counts as worse than any code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Exit {
    pub signal: u8,
    pub code: u8,
}

impl Exit {
    pub const SUCCESS: Exit = Exit::code(0);

    pub const fn code(code: u8) -> Exit {
        Exit { signal: 0, code }
    }

    pub const fn signal(signal: u8) -> Exit {
        Exit { signal, code: 0 }
    }

    /// What `$?` would be.
    pub fn shell_status(self) -> u8 {
        if self.signal == 0 { self.code } else { self.signal | 128 }
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", self.code, self.signal)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum JobState {
    Pending,
    Running,
    Completing,
    Completed,
    Cancelled,
    Failed,
    Timeout,
    NodeFail,
    /// Only ever the state of an earlier attempt.
    Requeued,
}

impl JobState {
    pub const ALL: [JobState; 9] = {
        use JobState::*;
        [Pending, Running, Completing, Completed, Cancelled, Failed, Timeout, NodeFail, Requeued]
    };

    fn spellings(self) -> (&'static str, &'static str) {
        match self {
            JobState::Pending => ("PENDING", "PD"),
            JobState::Running => ("RUNNING", "R"),
            JobState::Completing => ("COMPLETING", "CG"),
            JobState::Completed => ("COMPLETED", "CD"),
            JobState::Cancelled => ("CANCELLED", "CA"),
            JobState::Failed => ("FAILED", "F"),
            JobState::Timeout => ("TIMEOUT", "TO"),
            JobState::NodeFail => ("NODE_FAIL", "NF"),
            JobState::Requeued => ("REQUEUED", "RQ"),
        }
    }

    pub fn name(self) -> &'static str {
        self.spellings().0
    }

    pub fn abbreviation(self) -> &'static str {
        self.spellings().1
    }

    pub fn has_ended(self) -> bool {
        self > JobState::Completing
    }
}

impl FromStr for JobState {
    type Err = SpellingError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let upper = text.to_uppercase();
        let state = JobState::ALL.into_iter().find(|state| upper == state.name() || upper == state.abbreviation());
        state.ok_or_else(|| SpellingError::new(text, "a job state"))
    }
}

/// Why the scheduler left a job pending. The names are Slurm's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Reason {
    #[default]
    None,
    Resources,
    Priority,
    ReqNodeNotAvail,
    PartitionTimeLimit,
    PartitionConfig,
}

impl Cause {
    pub fn state(&self) -> JobState {
        match self {
            Cause::Exited(Exit::SUCCESS) => JobState::Completed,
            Cause::Exited(_) | Cause::LaunchFailed(_) => JobState::Failed,
            Cause::Cancelled(_) => JobState::Cancelled,
            Cause::TimeLimit => JobState::Timeout,
            Cause::NodeFailure(_) => JobState::NodeFail,
            Cause::Requeued => JobState::Requeued,
        }
    }

    /// What went wrong, where the state alone does not say.
    pub fn detail(&self) -> Option<&str> {
        match self {
            Cause::LaunchFailed(detail) | Cause::NodeFailure(detail) => Some(detail),
            _ => None,
        }
    }
}

impl Share {
    pub fn resources(&self) -> Resources {
        Resources { cpus: self.cpus, memory: self.memory, gpus: self.gpus.len() as u32 }
    }
}

impl Attempt {
    pub fn share_index(&self, node: &NodeName) -> Option<usize> {
        self.shares.binary_search_by(|share| share.node.cmp(node)).ok()
    }

    pub fn step(&self, id: StepId) -> Option<&Step> {
        self.steps.iter().find(|step| step.id == id)
    }
}

impl Job {
    pub fn state(&self) -> JobState {
        match &self.ending {
            None if self.attempt.is_none() => JobState::Pending,
            None => JobState::Running,
            Some(_) if self.occupied().next().is_some() => JobState::Completing,
            Some(ending) => ending.cause.state(),
        }
    }

    pub fn attempt_id(&self) -> AttemptId {
        AttemptId { job: self.id, number: self.restarts }
    }

    pub fn cause(&self) -> Option<&Cause> {
        self.ending.as_ref().map(|ending| &ending.cause)
    }

    pub fn shares(&self) -> &[Share] {
        self.attempt.as_ref().map_or(&[], |attempt| &attempt.shares)
    }

    /// The shares on which something may still run.
    pub fn occupied(&self) -> impl Iterator<Item = &Share> {
        self.shares().iter().filter(|share| !share.cleared)
    }

    /// The job's share of `node`, unless that is cleared.
    pub fn share_on(&self, node: &NodeName) -> Option<&Share> {
        let attempt = self.attempt.as_ref()?;
        attempt.shares.get(attempt.share_index(node)?).filter(|share| !share.cleared)
    }

    pub fn steps(&self) -> &[Step] {
        self.attempt.as_ref().map_or(&[], |attempt| &attempt.steps)
    }

    pub fn node_list(&self) -> String {
        hostlist::compress(self.shares().iter().map(|share| &share.node))
    }

    /// The node that runs the batch script.
    pub fn script_node(&self) -> Option<&NodeName> {
        self.shares().first().filter(|_| self.spec.batch.is_some()).map(|share| &share.node)
    }

    /// The step whose end is the job's end.
    pub fn main_step(&self) -> StepId {
        if self.spec.batch.is_some() { StepId::Batch } else { StepId::Number(0) }
    }

    /// Only a stored script can be run again.
    pub fn is_requeueable(&self) -> bool {
        self.spec.batch.is_some() && !self.spec.no_requeue
    }

    pub fn time_limit(&self) -> TimeLimit {
        self.spec.time_limit.unwrap_or(TimeLimit::Unlimited)
    }

    pub fn started(&self) -> Option<Timestamp> {
        self.attempt.as_ref().map(|attempt| attempt.started)
    }

    pub fn ended(&self) -> Option<Timestamp> {
        self.ending.as_ref().map(|ending| ending.at)
    }

    pub fn deadline(&self) -> Option<Timestamp> {
        Some(self.started()? + self.time_limit().duration()?)
    }

    pub fn time_left(&self, now: Timestamp) -> Option<Duration> {
        self.deadline().map(|deadline| deadline.since(now))
    }

    pub fn elapsed_seconds(&self, now: Timestamp) -> u64 {
        self.started().map_or(0, |started| self.ended().unwrap_or(now).seconds_since(started))
    }

    pub fn exit(&self) -> Exit {
        self.attempt.as_ref().and_then(|attempt| attempt.exit).unwrap_or_default()
    }

    /// Slurm's `Reason` field.
    pub fn reason_name(&self) -> String {
        let name = match (self.cause(), self.hold) {
            (Some(Cause::Exited(Exit { signal: 0, code: 1.. })), _) => "NonZeroExitCode",
            (Some(Cause::Exited(Exit { signal: 1.., .. })), _) => "RaisedSignal",
            (Some(Cause::LaunchFailed(_)), _) => "JobLaunchFailure",
            (Some(Cause::TimeLimit), _) => "TimeLimit",
            (Some(Cause::NodeFailure(_)), _) => "NodeDown",
            (Some(_), _) => "None",
            (None, Some(JobHold::User)) => "JobHeldUser",
            (None, Some(JobHold::Administrator)) => "JobHeldAdmin",
            (None, None) => return format!("{:?}", self.reason),
        };
        name.into()
    }
}
