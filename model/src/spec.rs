//! What a user asks for when submitting a job.

use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::constraint::Constraint;
use crate::text::whole_number;
use crate::{Megabytes, NodeName, Refusal, SpellingError, TimeLimit};

/// The largest input that is accepted.
pub mod limits {
    /// Bytes in a name, a comment or a reason.
    pub const TEXT: usize = 1024;
    pub const PATH: usize = 4096;
    pub const SCRIPT: usize = 4 << 20;
    /// Bytes in an environment, and in a script's arguments together.
    pub const ENVIRONMENT: usize = 2 << 20;
    /// Nodes, tasks, CPUs or GPUs in one request.
    pub const COUNT: u32 = 10_000_000;
    pub const GPUS_PER_NODE: u32 = 1024;

    /// Text must fit its limit, and hold no NUL, which neither Postgres nor `exec` can take.
    pub fn check_text(what: &str, text: &str, limit: usize) -> Result<(), crate::Refusal> {
        check_size(what, text.len(), limit)?;
        match text.contains('\0') {
            true => Err(crate::Refusal::invalid(format!("The {what} contains a NUL character"))),
            false => Ok(()),
        }
    }

    pub fn check_size(what: &str, size: usize, limit: usize) -> Result<(), crate::Refusal> {
        match size > limit {
            true => Err(crate::Refusal::invalid(format!("The {what} is longer than the limit of {limit} bytes"))),
            false => Ok(()),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobSpec {
    pub name: String,
    /// Empty in a submission that wants the default partition.
    pub partition: String,
    pub account: Option<String>,
    pub comment: Option<String>,
    pub request: Request,
    /// `None` in a submission that wants the partition's default.
    pub time_limit: Option<TimeLimit>,
    pub no_requeue: bool,
    /// The job goes on when it loses a node other than its first.
    pub no_kill: bool,
    /// How long to wait for a silent node, if not as long as the site would.
    pub patience: Option<Duration>,
    pub work_dir: String,
    pub submit_dir: String,
    pub submit_host: String,
    /// The script's path, or the program that `srun` runs.
    pub command: Option<String>,
    /// `None` for a job that `srun` made for itself.
    pub batch: Option<Batch>,
}

/// How to run a batch script. The three streams are file name patterns.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Batch {
    pub stdin: String,
    pub stdout: String,
    pub stderr: String,
    /// `--open-mode`. Without it, the first attempt truncates and later ones append.
    pub append: Option<bool>,
    pub umask: u32,
}

/// The bulky and private parts of a batch job, which only the database and the job's first node hold.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Payload {
    pub script: Vec<u8>,
    /// Each argument ends in a NUL.
    pub arguments: Vec<u8>,
    /// Each `NAME=value` ends in a NUL.
    pub environment: Vec<u8>,
}

/// The resources asked for. What is `None` was not said, and stays out of the job's environment.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Request {
    pub nodes: Option<NodeCount>,
    pub tasks: Option<u32>,
    pub tasks_per_node: Option<u32>,
    pub cpus_per_task: Option<u32>,
    pub memory: Option<Memory>,
    pub gpus: Option<Gpus>,
    pub constraint: Option<Constraint>,
    pub required: Vec<NodeName>,
    pub excluded: Vec<NodeName>,
    pub exclusive: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeCount {
    pub min: u32,
    pub max: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Memory {
    /// Zero stands for all of the node's memory.
    PerNode(Megabytes),
    PerCpu(Megabytes),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Gpus {
    PerNode(u32),
    PerJob(u32),
}

impl FromStr for NodeCount {
    type Err = SpellingError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (min, max) = text.split_once('-').unwrap_or((text, text));
        match (whole_number(min), whole_number(max)) {
            (Some(min), Some(max)) if 1 <= min && min <= max => Ok(NodeCount { min, max }),
            _ => Err(SpellingError::new(text, "a node count such as 2 or 2-4")),
        }
    }
}

impl Request {
    pub fn task_cpus(&self) -> u32 {
        self.cpus_per_task.unwrap_or(1)
    }

    /// The fewest nodes that the request's own numbers allow.
    pub fn min_nodes(&self) -> u32 {
        let for_tasks = self.tasks.zip(self.tasks_per_node).map_or(1, |(tasks, each)| tasks.div_ceil(each.max(1)));
        self.nodes.map_or(1, |nodes| nodes.min).max(self.required.len() as u32).max(for_tasks)
    }

    /// The fewest tasks that the request's own numbers allow.
    pub fn min_tasks(&self) -> u32 {
        self.tasks.unwrap_or(self.min_nodes().saturating_mul(self.tasks_per_node.unwrap_or(1)))
    }

    pub fn min_cpus(&self) -> u32 {
        self.min_tasks().saturating_mul(self.task_cpus())
    }

    /// Sorts the node lists and refuses numbers that are out of range or contradict each other.
    pub fn normalise(&mut self) -> Result<(), Refusal> {
        for names in [&mut self.required, &mut self.excluded] {
            names.sort();
            names.dedup();
        }
        let counts = [
            ("nodes", self.nodes.map(|nodes| nodes.min)),
            ("tasks", self.tasks),
            ("tasks per node", self.tasks_per_node),
            ("CPUs per task", self.cpus_per_task),
        ];
        for (what, count) in counts {
            if count.is_some_and(|count| count == 0 || count > limits::COUNT) {
                return Err(Refusal::invalid(format!("The number of {what} must be from 1 to {}", limits::COUNT)));
            }
        }
        if let Some(name) = self.required.iter().find(|name| self.excluded.binary_search(name).is_ok()) {
            return Err(Refusal::unavailable(format!("{name} is both required and excluded")));
        }
        let least = self.min_nodes();
        if let Some(NodeCount { max, .. }) = self.nodes.filter(|nodes| nodes.max < least) {
            return Err(Refusal::unavailable(format!(
                "the tasks or node list need {least} nodes, but -N allows {max}"
            )));
        }
        match self.tasks.filter(|tasks| *tasks < least) {
            Some(tasks) => Err(Refusal::unavailable(format!("{least} nodes need a task each, but -n allows {tasks}"))),
            None => Ok(()),
        }
    }
}

impl JobSpec {
    pub fn check_limits(&self) -> Result<(), Refusal> {
        let streams = self.batch.iter().flat_map(|batch| [&batch.stdin, &batch.stdout, &batch.stderr]);
        for path in [&self.work_dir, &self.submit_dir].into_iter().chain(&self.command).chain(streams) {
            limits::check_text("path", path, limits::PATH)?;
        }
        let texts = [
            ("job name", Some(&self.name)),
            ("partition name", Some(&self.partition)),
            ("host name", Some(&self.submit_host)),
            ("account", self.account.as_ref()),
            ("comment", self.comment.as_ref()),
        ];
        for (what, text) in texts {
            limits::check_text(what, text.map_or("", String::as_str), limits::TEXT)?;
        }
        self.patience.map_or(Ok(()), |patience| crate::config::check_patience(patience).map_err(Refusal::Invalid))
    }
}

impl Payload {
    pub fn check_limits(&self) -> Result<(), Refusal> {
        limits::check_size("script", self.script.len(), limits::SCRIPT)?;
        limits::check_size("list of arguments", self.arguments.len(), limits::ENVIRONMENT)?;
        limits::check_size("environment", self.environment.len(), limits::ENVIRONMENT)
    }
}
