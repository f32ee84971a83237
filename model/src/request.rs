//! The resources that a job or a step asks for.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::constraint::Constraint;
use crate::sparse::sparse;
use crate::text::whole_number;
use crate::{Megabytes, NodeName, Refusal, SpellingError, limits};

sparse! {
    /// The resources asked for. What is `None` was not said, and stays out of the job's environment.
    #[derive(Clone, Debug, PartialEq, Eq)]
    pub struct Request {
        pub nodes: Option<NodeCount>,
        pub tasks: Option<u32>,
        pub tasks_per_node: Option<u32>,
        pub cpus_per_task: Option<u32>,
        pub memory: Option<Memory>,
        pub gpus: Option<Gpus>,
        pub constraint: Option<Constraint>,
        /// `--nodelist`. If it has more nodes than the request can use, they are the ones to choose from.
        pub required: Vec<NodeName>,
        pub excluded: Vec<NodeName>,
        pub exclusive: bool,
        /// `--mincpus`
        pub cpus_per_node: Option<u32>,
        pub cpus_per_gpu: Option<u32>,
        pub gpu_type: Option<String>,
        /// A node's GPUs come in groups of so many, each from a socket of its own.
        pub gpus_per_socket: Option<u32>,
        pub nearness: crate::devices::Nearness,
        /// On each node, besides GPUs.
        pub gres: Vec<crate::devices::Gres>,
        /// Any number of tasks may share the CPUs of one.
        pub overcommit: bool,
        /// Take as many nodes as there are tasks, where they can be had.
        pub spread: bool,
        /// Of a range of node counts, take the lowest that will do.
        pub fewest_nodes: bool,
        pub cores: crate::binding::CoreUse,
    }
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
    PerGpu(Megabytes),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Gpus {
    PerNode(u32),
    PerJob(u32),
    PerTask(u32),
}

impl Memory {
    pub fn amount(self) -> Megabytes {
        let (Memory::PerNode(amount) | Memory::PerCpu(amount) | Memory::PerGpu(amount)) = self;
        amount
    }
}

impl Gpus {
    pub fn count(self) -> u32 {
        let (Gpus::PerNode(count) | Gpus::PerJob(count) | Gpus::PerTask(count)) = self;
        count
    }
}

/// Reads `2` or `a100:2`, as after `--gpus`.
pub fn gpu_amount(text: &str) -> Result<(Option<String>, u32), SpellingError> {
    let (kind, count) = text.rsplit_once(':').map_or((None, text), |(kind, count)| (Some(kind), count));
    match whole_number(count).filter(|_| kind.is_none_or(crate::constraint::is_feature_name)) {
        Some(count) => Ok((kind.map(String::from), count)),
        None => Err(SpellingError::new(text, "a number of GPUs, as COUNT or TYPE:COUNT")),
    }
}

/// Reads `gpu`, `gpu:2`, `gpu:a100` or `gpu:a100:2`, as after `--gres`.
pub fn gres_amount(text: &str) -> Result<(Option<String>, u32), Refusal> {
    let bare = ["gres:", "gres/"].iter().find_map(|prefix| text.strip_prefix(prefix)).unwrap_or(text);
    let amount = match bare.split_once([':', '=']).unwrap_or((bare, "1")) {
        ("none" | "NONE" | "", _) => Some((None, 0)),
        ("gpu", rest) => gpu_amount(&rest.replace('=', ":")).or_else(|_| gpu_amount(&format!("{rest}:1"))).ok(),
        _ => None,
    };
    let error = || SpellingError::new(text, "gpu, gpu:COUNT or gpu:TYPE:COUNT");
    amount.ok_or_else(|| Refusal::invalid(format!("Invalid generic resource (gres) specification: {}", error())))
}

impl FromStr for NodeCount {
    type Err = SpellingError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (min, max) = text.split_once('-').unwrap_or((text, text));
        let number = |text: &str| match text.strip_suffix(['k', 'K']) {
            Some(digits) => whole_number::<u32>(digits)?.checked_mul(1024),
            None => whole_number(text),
        };
        match (number(min), number(max)) {
            (Some(min), Some(max)) if 1 <= min && min <= max => Ok(NodeCount { min, max }),
            _ => Err(SpellingError::new(text, "a node count such as 2 or 2-4")),
        }
    }
}

impl Request {
    pub fn task_cpus(&self) -> u32 {
        self.cpus_per_task.unwrap_or(1)
    }

    /// The CPUs that a task takes where cores have so many `threads`, with those that it leaves idle.
    pub fn task_width(&self, threads: u32) -> u32 {
        self.cores.task_width(self.task_cpus(), threads)
    }

    /// The fewest nodes that the request's own numbers allow.
    pub fn min_nodes(&self) -> u32 {
        let for_tasks = self.tasks.zip(self.tasks_per_node).map_or(1, |(tasks, each)| tasks.div_ceil(each.max(1)));
        self.nodes.map_or(1, |nodes| nodes.min).max(self.usable_of_node_list()).max(for_tasks)
    }

    fn usable_of_node_list(&self) -> u32 {
        self.nodes.map(|nodes| nodes.max).into_iter().chain(self.tasks).fold(self.required.len() as u32, u32::min)
    }

    /// Whether `required` has nodes to choose from, and not nodes that must all be had.
    pub fn chooses_from_node_list(&self) -> bool {
        self.usable_of_node_list() < self.required.len() as u32
    }

    /// For a request that is normalised.
    pub fn allows(&self, node: &NodeName) -> bool {
        self.excluded.binary_search(node).is_err()
            && (!self.chooses_from_node_list() || self.required.binary_search(node).is_ok())
    }

    /// The fewest tasks that the request's own numbers allow.
    pub fn min_tasks(&self) -> u32 {
        self.tasks.unwrap_or(self.min_nodes().saturating_mul(self.tasks_per_node.unwrap_or(1)))
    }

    pub fn min_cpus(&self) -> u32 {
        let busy = if self.overcommit { self.min_nodes() } else { self.min_tasks() };
        let for_gpus = self.min_gpus().saturating_mul(self.cpus_per_gpu.unwrap_or(0));
        let for_nodes = self.min_nodes().saturating_mul(self.cpus_per_node.unwrap_or(0));
        busy.saturating_mul(self.task_cpus()).max(for_gpus).max(for_nodes)
    }

    pub fn min_gpus(&self) -> u32 {
        match self.gpus {
            Some(Gpus::PerNode(count)) => count.saturating_mul(self.min_nodes()),
            Some(Gpus::PerTask(count)) => count.saturating_mul(self.min_tasks()),
            Some(Gpus::PerJob(count)) => count,
            None => 0,
        }
    }

    /// The least that the request comes to in all.
    pub fn least(&self) -> crate::Resources {
        let (cpus, gpus) = (self.min_cpus(), self.min_gpus());
        let memory = match self.memory {
            Some(Memory::PerNode(amount)) => amount.times(self.min_nodes()),
            Some(Memory::PerCpu(amount)) => amount.times(cpus),
            Some(Memory::PerGpu(amount)) => amount.times(gpus),
            None => Megabytes(0),
        };
        crate::Resources { cpus, memory, gpus }
    }

    /// `gres/gpu:a100:2`, for whatever the count is per.
    pub fn gpu_text(&self) -> Option<String> {
        let kind = self.gpu_type.as_ref().map(|kind| format!("{kind}:")).unwrap_or_default();
        self.gpus.map(|gpus| format!("gres/gpu:{kind}{}", gpus.count()))
    }

    /// Names the limit on tasks in a refusal that it may have caused.
    pub fn explain_crowding(&self, refusal: Refusal) -> Refusal {
        let most = limits::TASKS_PER_NODE;
        match refusal {
            Refusal::Invalid(why) if self.overcommit && self.min_tasks() > most => {
                Refusal::Invalid(format!("{why}; --overcommit puts at most {most} tasks on a node"))
            }
            refusal => refusal,
        }
    }

    pub fn check_limits(&self) -> Result<(), Refusal> {
        limits::check_count("nodes named", self.required.len().max(self.excluded.len()), crate::hostlist::MAX_NAMES)
    }

    /// Sorts the node lists and refuses numbers that are out of range or contradict each other.
    pub fn normalise(&mut self) -> Result<(), Refusal> {
        for names in [&mut self.required, &mut self.excluded] {
            names.sort();
            names.dedup();
        }
        limits::check_text("GPU type", self.gpu_type.as_deref().unwrap_or_default(), limits::TEXT)?;
        crate::devices::Gres::check(&self.gres)?;
        let counts = [
            ("nodes", self.nodes.map(|nodes| nodes.min)),
            ("tasks", self.tasks),
            ("tasks per node", self.tasks_per_node),
            ("CPUs per task", self.cpus_per_task),
            ("CPUs per node", self.cpus_per_node),
            ("CPUs per GPU", self.cpus_per_gpu),
            ("GPUs per socket", self.gpus_per_socket),
            ("threads per core", self.cores.threads_per_core),
            ("tasks per core", self.cores.tasks_per_core),
            ("tasks per socket", self.cores.tasks_per_socket),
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
