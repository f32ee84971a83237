//! One run of a job, and how it ends.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::sparse::sparse;
use crate::{JobState, Megabytes, NodeName, Resources, Step, StepId, TimeLimit, Timestamp, Usage};

sparse! {
    /// One run of a job on a set of nodes.
    #[derive(Clone, Debug, PartialEq, Eq)]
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
        /// The latest fault of each of its nodes, for each check.
        pub faults: Vec<Fault>,
        /// Which of several partitions it runs in.
        pub partition: Option<String>,
        /// The limit that it was started with, where that is not the job's own.
        pub time_limit: Option<TimeLimit>,
        /// It started ahead of a job that was waiting.
        pub is_backfilled: bool,
        /// What it counts against limits, and what it is billed, as things stood at its start.
        pub held: crate::accounts::Tres,
        pub billing: Option<crate::sharing::Billing>,
        pub stage: Stage,
        pub suspended_since: Option<Timestamp>,
        /// The length of all earlier suspensions.
        pub suspended_for: Duration,
        /// The highest percentage of the time limit that mail has told of.
        pub mailed_percent: u8,
        /// Of the steps that have ended.
        pub usage: Usage,
        /// The defaults for communication libraries, on all its nodes.
        pub network: Vec<crate::variables::Variable>,
        /// Of the nodes with RDMA on which it has stopped.
        pub traffic: Vec<crate::NodeTraffic>,
        pub hang: Option<crate::hang::Hang>,
        pub preemption: Option<crate::preemption::Preemption>,
        pub lease: Option<crate::lease::LeaseRecord>,
    }
}

/// Where an attempt stands with the controller's probes, prolog and epilog.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    /// Its ports are probed. It is not stored and no node knows of it, so it can still be dropped without a trace.
    Check,
    Prolog,
    #[default]
    Work,
    /// It has failed, and its ports are probed for a cause.
    Inquest,
    Epilog,
    Over,
}

/// The part of one node that an attempt was given.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Share {
    pub node: NodeName,
    pub tasks: u32,
    pub cpus: u32,
    pub memory: Megabytes,
    pub gpus: Vec<u32>,
    #[serde(default)]
    pub gres: Vec<crate::devices::Gres>,
    /// Where its CPUs are, on a node on which some are nearer to a GPU than others.
    #[serde(default)]
    pub numa_cpus: Vec<crate::devices::NumaCpus>,
    /// Nothing of the attempt runs on this node any more.
    pub cleared: bool,
    /// The node's, by which steps count their CPUs. Zero is as good as one.
    #[serde(default)]
    pub threads_per_core: u32,
}

/// A fatal fault on one of an attempt's nodes, which may turn out to explain its failure.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fault {
    pub node: NodeName,
    pub detail: String,
    pub noticed: Timestamp,
    pub over: Option<Timestamp>,
    /// `None` if the node failed the job in some other way.
    #[serde(default)]
    pub check: Option<crate::Check>,
    /// Many nodes failed together, which costs the job no retry.
    #[serde(default)]
    pub is_of_outbreak: bool,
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
    /// It could no longer end by its `--deadline`.
    Deadline,
    PrologFailed(String),
    /// It ended by itself, after one of its processes had run out of memory.
    OutOfMemory,
    /// The attempt says for which job.
    Preempted,
}

/// An exit code, or the signal that ended a process. A signal counts as worse than any code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Exit {
    pub signal: u8,
    pub code: u8,
}

impl Exit {
    pub const SUCCESS: Exit = Exit::code(0);
    /// Slurm's mark, which is no real signal. It is worse than any that is.
    pub const OUT_OF_MEMORY: Exit = Exit::signal(125);

    pub const fn code(code: u8) -> Exit {
        Exit { signal: 0, code }
    }

    pub const fn signal(signal: u8) -> Exit {
        Exit { signal, code: 0 }
    }

    /// What `$?` would be.
    pub fn shell_status(self) -> u8 {
        match self {
            Exit { signal: 0, code } => code,
            // As with Slurm's srun.
            Exit::OUT_OF_MEMORY => 1,
            Exit { signal, .. } => signal | 128,
        }
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", self.code, self.signal)
    }
}

impl Cause {
    pub fn state(&self) -> JobState {
        match self {
            Cause::Exited(Exit::SUCCESS) => JobState::Completed,
            Cause::Exited(_) | Cause::LaunchFailed(_) => JobState::Failed,
            Cause::Deadline => JobState::Deadline,
            Cause::Cancelled(_) | Cause::PrologFailed(_) => JobState::Cancelled,
            Cause::TimeLimit => JobState::Timeout,
            Cause::NodeFailure(_) => JobState::NodeFail,
            Cause::Requeued => JobState::Requeued,
            Cause::OutOfMemory => JobState::OutOfMemory,
            Cause::Preempted => JobState::Preempted,
        }
    }

    /// What went wrong, where the state alone does not say.
    pub fn detail(&self) -> Option<&str> {
        match self {
            Cause::LaunchFailed(detail) | Cause::NodeFailure(detail) | Cause::PrologFailed(detail) => Some(detail),
            _ => None,
        }
    }
}

impl Fault {
    pub fn new(node: &NodeName, reason: &str, noticed: Timestamp) -> Fault {
        let detail = format!("{node}: {reason}");
        Fault { node: node.clone(), detail, noticed, over: None, check: None, is_of_outbreak: false }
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
