//! `drover.toml`: the one file that configures a cluster.

mod amend;
mod containment;
mod devices;
mod file;
pub mod health;
mod hosts;
pub mod mistakes;
mod partition;
mod partition_access;
mod portions;
mod privacy;
mod read;
#[cfg(test)]
mod reference;
mod reliability;
mod scheduling;
mod sharing;
mod source;
#[cfg(test)]
mod tests;
mod values;
mod web;

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

pub use amend::Amendment;
pub use containment::Containment;
pub use health::{Health, Lemons};
pub use hosts::Hosts;
pub use partition::{Partition, PartitionState};
pub use partition_access::PartitionAccess;
pub use portions::Portions;
pub use privacy::Private;
pub use reliability::Reliability;
pub use scheduling::Weights;
pub use sharing::Sharing;
pub use source::ConfigError;
pub use values::database_url;
pub use web::{WEB_PORT, Web, WebEndpoint};

use crate::{License, Megabytes, NodeName, Refusal};

pub const CONTROLLER_PORT: u16 = 7817;
pub const AGENT_PORT: u16 = 7818;

const HOOK_TIMEOUT: Duration = Duration::from_secs(3600);

pub const HEARTBEAT: Duration = Duration::from_secs(1);
/// An agent that is not heard from for this long gets no new work.
pub const SILENCE: Duration = Duration::from_secs(6);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Config {
    pub cluster: String,
    /// `None` stands for SQLite in the controller's state directory.
    pub database: Option<String>,
    pub listen: SocketAddr,
    /// The controller's, from its command line. Its hooks find the gateway and the commands there.
    pub state_dir: PathBuf,
    /// Users besides root who may act on every job and node.
    pub administrators: Vec<String>,
    /// Their uids and the directory's spelling of their names, which the controller looks up when it reads the file.
    pub administrator_accounts: Vec<(u32, String)>,
    /// Nodes, besides the controller's host, from which root and administrators are accepted.
    pub admin_hosts: Vec<NodeName>,
    pub hosts: Hosts,
    pub web: Web,
    /// No new job gets a lower id.
    pub first_job_id: u32,
    /// Without it, a job gets the same fraction of a node's memory as of its CPUs.
    pub default_memory_per_cpu: Option<Megabytes>,
    pub sharing: Sharing,
    /// The time between SIGTERM and SIGKILL.
    pub kill_wait: Duration,
    /// How often a job is requeued after node failures.
    pub max_requeues: u32,
    pub patience: Option<Duration>,
    pub reliability: Reliability,
    /// At most one is the default.
    pub partitions: Vec<Partition>,
    pub nodes: BTreeMap<NodeName, NodeSettings>,
    /// The nodes that each entry of `[features]` and `[node]` names.
    pub node_entries: BTreeMap<String, Vec<NodeName>>,
    pub licenses: Vec<License>,
    pub health: Health,
    pub network_interface: Option<crate::network::InterfaceChoice>,
    /// Whether jobs get defaults for their communication libraries.
    pub network_variables: bool,
    /// Whether users who are in no account are refused.
    pub require_association: bool,
    /// One more than the highest index.
    pub max_array_size: u32,
    /// How many jobs may be in the queue, in all and of one user. What waits of an array counts as one.
    pub max_jobs: u32,
    pub max_jobs_per_user: u32,
    pub max_steps_per_job: u32,
    /// Sorted.
    pub private_data: Vec<Private>,
    /// Cancel a job whose dependency can never be met, unless it says otherwise.
    pub kill_on_invalid_dependency: bool,
    /// Whether a batch job that says nothing may be requeued.
    pub requeue: bool,
    /// How many waiting jobs keep later ones off the resources that they will start on. Zero turns backfill off.
    pub backfill_depth: u32,
    pub preemption: crate::preemption::PreemptRules,
    pub switches: Arc<crate::switches::SwitchTree>,
    /// The longest that a job waits for the switches that it asked for.
    pub max_switch_wait: Duration,
    /// The controller's. Reservations repeat by its clock.
    pub zone: jiff::tz::TimeZone,
    /// What `srun` offers its tasks without `--mpi`.
    pub mpi: crate::mpi::Mpi,
    pub node_hooks: NodeHooks,
    pub containment: Containment,
    pub controller_prolog: Option<String>,
    pub controller_epilog: Option<String>,
    pub hold_on_prolog_failure: bool,
    pub submit_filter: Option<String>,
    pub submit_filter_timeout: Duration,
    pub mail_program: Option<String>,
    /// Added to recipients that are bare user names.
    pub mail_domain: Option<String>,
}

/// The site's programs that run on a job's nodes. Each is a file, a directory, or a pattern.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeHooks {
    pub prolog: Option<String>,
    pub epilog: Option<String>,
    pub task_prolog: Option<String>,
    pub task_epilog: Option<String>,
    /// For every prolog, the controller's too.
    pub prolog_timeout: Duration,
    pub epilog_timeout: Duration,
}

/// What the site says of a node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeSettings {
    pub features: Vec<String>,
    /// It should have so many live ports, at no less than so many megabits a second.
    pub rdma_ports: Option<u32>,
    pub rdma_rate: Option<u32>,
    /// Nodes with less are used first.
    pub weight: u32,
    /// For the system.
    pub reserved_memory: Option<Megabytes>,
    pub gpu_type: Option<String>,
    /// A device file for each GPU, for those that the agent does not find.
    pub gpu_files: Vec<String>,
    pub gres: Vec<crate::devices::Gres>,
    pub comment: Option<String>,
    pub extra: Option<String>,
    /// With less, it is drained.
    pub expected: crate::host::Amounts,
}

impl Default for NodeSettings {
    fn default() -> Self {
        NodeSettings {
            features: Vec::new(),
            rdma_ports: None,
            rdma_rate: None,
            weight: 1,
            reserved_memory: None,
            gpu_type: None,
            gpu_files: Vec::new(),
            gres: Vec::new(),
            comment: None,
            extra: None,
            expected: Default::default(),
        }
    }
}

impl Default for Config {
    fn default() -> Self {
        Config {
            cluster: "drover".into(),
            database: None,
            listen: (Ipv4Addr::UNSPECIFIED, CONTROLLER_PORT).into(),
            state_dir: PathBuf::new(),
            administrators: Vec::new(),
            administrator_accounts: Vec::new(),
            admin_hosts: Vec::new(),
            hosts: Hosts::default(),
            web: Web::default(),
            first_job_id: 1,
            default_memory_per_cpu: None,
            sharing: Sharing::default(),
            kill_wait: Duration::from_secs(30),
            max_requeues: 5,
            patience: None,
            reliability: Reliability::default(),
            partitions: vec![Partition { is_default: true, ..Partition::named("main") }],
            nodes: BTreeMap::new(),
            node_entries: BTreeMap::new(),
            licenses: Vec::new(),
            network_interface: None,
            network_variables: true,
            require_association: false,
            max_array_size: 1_000_001,
            max_jobs: 1_000_000,
            max_jobs_per_user: 250_000,
            max_steps_per_job: 10_000_000,
            private_data: Vec::new(),
            kill_on_invalid_dependency: false,
            requeue: true,
            backfill_depth: 1,
            preemption: Default::default(),
            switches: Arc::default(),
            max_switch_wait: Duration::from_secs(300),
            zone: jiff::tz::TimeZone::UTC,
            mpi: crate::mpi::Mpi::Auto,
            node_hooks: NodeHooks {
                prolog_timeout: HOOK_TIMEOUT,
                epilog_timeout: HOOK_TIMEOUT,
                ..NodeHooks::default()
            },
            containment: Containment::default(),
            controller_prolog: None,
            controller_epilog: None,
            hold_on_prolog_failure: true,
            submit_filter: None,
            submit_filter_timeout: Duration::from_secs(10),
            mail_program: None,
            mail_domain: None,
            health: Health::default(),
        }
    }
}

impl Config {
    /// The partition with this name, or the default one for an empty name.
    pub fn partition(&self, name: &str) -> Option<&Partition> {
        self.partitions.iter().find(|partition| partition.name == name || (name.is_empty() && partition.is_default))
    }

    pub fn unknown_partition(&self, name: &str) -> Refusal {
        Refusal::unknown_partition(name).suggesting(name, self.partitions.iter().map(|known| known.name.as_str()))
    }

    pub fn settings_of(&self, node: &NodeName) -> NodeSettings {
        let own = self.nodes.get(node).cloned().unwrap_or_default();
        NodeSettings { reserved_memory: own.reserved_memory.or(self.sharing.reserved_memory), ..own }
    }
}

/// With less patience than this, a node that merely reconnects would lose its jobs.
pub fn check_patience(patience: Duration) -> Result<(), String> {
    match patience < SILENCE {
        true => Err(format!("the patience with a silent node must be at least {}s", SILENCE.as_secs())),
        false => Ok(()),
    }
}
