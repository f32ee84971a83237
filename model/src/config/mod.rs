//! `drover.toml`: the one file that configures a cluster.

mod read;
#[cfg(test)]
mod tests;

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

pub use read::{ConfigError, database_url};

use crate::{Megabytes, NodeName, TimeLimit};

pub const CONTROLLER_PORT: u16 = 7817;
pub const AGENT_PORT: u16 = 7818;

pub const HEARTBEAT: Duration = Duration::from_secs(1);
/// An agent that is not heard from for this long gets no new work.
pub const SILENCE: Duration = Duration::from_secs(6);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Config {
    pub cluster: String,
    /// `None` stands for SQLite in the controller's state directory.
    pub database: Option<String>,
    pub listen: SocketAddr,
    /// Users besides root who may act on every job and node.
    pub administrators: Vec<String>,
    /// Nodes, besides the controller's host, from which root and administrators are accepted.
    pub admin_hosts: Vec<NodeName>,
    /// Without it, a job gets the same fraction of a node's memory as of its CPUs.
    pub default_memory_per_cpu: Option<Megabytes>,
    /// The time between SIGTERM and SIGKILL.
    pub kill_wait: Duration,
    /// How often a job is requeued after node failures.
    pub max_requeues: u32,
    pub patience: Option<Duration>,
    /// Never empty, and exactly one is the default.
    pub partitions: Vec<Partition>,
    pub features: Vec<Feature>,
    pub health: Health,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Partition {
    pub name: String,
    /// Sorted. Empty stands for every node that joins.
    pub nodes: Vec<NodeName>,
    pub is_default: bool,
    pub max_time: TimeLimit,
    pub default_time: Option<TimeLimit>,
    pub patience: Option<Duration>,
}

/// A feature that the site gives to some nodes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Feature {
    pub name: String,
    /// Sorted.
    pub nodes: Vec<NodeName>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Health {
    /// How long a node's ports must stay well before it returns. Each relapse doubles it.
    pub quiet_period: Duration,
    pub max_quiet_period: Duration,
    /// How long a node may have no live port before the jobs that need one are evicted.
    pub evict_after: Duration,
    /// Show port faults, but place no hold and evict nothing.
    pub observe_only: bool,
}

impl Default for Config {
    fn default() -> Self {
        Config {
            cluster: "drover".into(),
            database: None,
            listen: (Ipv4Addr::UNSPECIFIED, CONTROLLER_PORT).into(),
            administrators: Vec::new(),
            admin_hosts: Vec::new(),
            default_memory_per_cpu: None,
            kill_wait: Duration::from_secs(30),
            max_requeues: 5,
            patience: None,
            partitions: vec![Partition { is_default: true, ..Partition::named("main") }],
            features: Vec::new(),
            health: Health {
                quiet_period: Duration::from_secs(5 * 60),
                max_quiet_period: Duration::from_secs(4 * 3600),
                evict_after: Duration::from_secs(30),
                observe_only: false,
            },
        }
    }
}

impl Config {
    /// The partition with this name, or the default one for an empty name.
    pub fn partition(&self, name: &str) -> Option<&Partition> {
        self.partitions.iter().find(|partition| partition.name == name || (name.is_empty() && partition.is_default))
    }

    pub fn features_of(&self, node: &NodeName) -> Vec<String> {
        let given = self.features.iter().filter(|feature| feature.nodes.binary_search(node).is_ok());
        given.map(|feature| feature.name.clone()).collect()
    }
}

impl Partition {
    fn named(name: &str) -> Partition {
        Partition {
            name: name.into(),
            nodes: Vec::new(),
            is_default: false,
            max_time: TimeLimit::Unlimited,
            default_time: None,
            patience: None,
        }
    }

    pub fn contains(&self, node: &NodeName) -> bool {
        self.nodes.is_empty() || self.nodes.binary_search(node).is_ok()
    }
}

/// With less patience than this, a node that merely reconnects would lose its jobs.
pub fn check_patience(patience: Duration) -> Result<(), String> {
    match patience < SILENCE {
        true => Err(format!("the patience with a silent node must be at least {}s", SILENCE.as_secs())),
        false => Ok(()),
    }
}
