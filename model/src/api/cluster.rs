//! The cluster as commands see it.

use std::net::SocketAddr;
use std::time::Duration;

use crate::config::Partition;
use crate::{Node, NodeName, NodeState, Reservation, Resources, Timestamp};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cluster {
    pub name: String,
    pub containment: crate::config::Containment,
    /// Where agents reach the controller.
    pub listen: SocketAddr,
    /// The rest of the configuration, by name.
    pub settings: Vec<crate::variables::Variable>,
    pub partitions: Vec<Partition>,
    /// Sorted by name.
    pub nodes: Vec<NodeStatus>,
    pub reservations: Vec<Reservation>,
    pub licenses: Vec<LicenseUse>,
    /// Only with the nodes.
    pub switches: Vec<crate::switches::Switch>,
}

impl Cluster {
    /// The reservations that hold `node` at this time.
    pub fn reservations_of(&self, node: &NodeName, now: Timestamp) -> impl Iterator<Item = &Reservation> {
        self.reservations.iter().filter(move |reservation| reservation.is_active(now) && reservation.contains(node))
    }

    pub fn node(&self, name: &NodeName) -> Option<&NodeStatus> {
        self.nodes.get(self.nodes.binary_search_by(|status| status.node.name.cmp(name)).ok()?)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeStatus {
    pub node: Node,
    pub allocated: Resources,
    pub completing: bool,
    /// The numbers of the GPUs that jobs have.
    pub gpus_in_use: Vec<u32>,
    pub gres_in_use: Vec<crate::devices::Gres>,
    pub warnings: Vec<String>,
    /// Its reboot and its repairs, in sentences.
    pub upkeep: Vec<String>,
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

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LicenseUse {
    pub name: String,
    pub total: u32,
    pub used: u32,
}

/// What `sdiag` shows. The counts are since `since`, and are not stored.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Statistics {
    pub since: Timestamp,
    pub submitted: u64,
    pub started: u64,
    pub completed: u64,
    pub cancelled: u64,
    pub failed: u64,
    pub backfilled: u64,
    /// As of now, counting each element of an array.
    pub pending: u64,
    pub running: u64,
    /// Scheduling passes. Each also backfills.
    pub passes: u64,
    pub last_pass: Timestamp,
    pub last_pass_micros: u64,
    pub longest_pass_micros: u64,
    pub total_pass_micros: u64,
    /// The jobs that were ready to start, at the last pass and over all passes.
    pub last_queue_length: u64,
    pub total_queue_length: u64,
    pub calls_by_kind: Vec<Calls>,
    /// Named as `ada(1000)`.
    pub calls_by_user: Vec<Calls>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Calls {
    pub name: String,
    pub count: u64,
    pub total_micros: u64,
}

impl Statistics {
    pub fn note_pass(&mut self, at: Timestamp, took: Duration, queue_length: u64) {
        let micros = took.as_micros().try_into().unwrap_or(u64::MAX);
        (self.last_pass, self.last_pass_micros, self.last_queue_length) = (at, micros, queue_length);
        self.passes += 1;
        self.longest_pass_micros = self.longest_pass_micros.max(micros);
        self.total_pass_micros = self.total_pass_micros.saturating_add(micros);
        self.total_queue_length += queue_length;
    }
}
