//! What sinfo and scontrol both show of a node.

use drover_model::api::{Cluster, NodeStatus};
use drover_model::{Node, NodeState, ReservationFlag, Timestamp, hostlist};

/// The release of Slurm that Drover answers as.
pub const RELEASE: &str = "24.11.0";

/// A node's state as Slurm divides it: how much of it is in use, and flags.
#[derive(Clone, Copy, Debug)]
pub struct Standing {
    pub base: Base,
    pub is_drain: bool,
    pub is_completing: bool,
    pub is_silent: bool,
    pub is_in_maintenance: bool,
    pub is_reserved: bool,
}

/// The numbers are Slurm's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Base {
    Down = 1,
    Idle = 2,
    Allocated = 3,
    Mixed = 5,
}

impl Standing {
    pub fn of(status: &NodeStatus, cluster: &Cluster, now: Timestamp) -> Standing {
        let node = &status.node;
        let reservations = || cluster.reservations_of(&node.name, now);
        Standing {
            base: match status.allocated.cpus {
                _ if status.state() == NodeState::Down => Base::Down,
                0 => Base::Idle,
                cpus if cpus < node.resources.cpus => Base::Mixed,
                _ => Base::Allocated,
            },
            is_drain: node.holds.iter().any(|hold| !hold.down),
            is_completing: status.completing,
            is_silent: node.is_silent(),
            is_in_maintenance: reservations().any(|reservation| reservation.has(ReservationFlag::Maint)),
            is_reserved: reservations().next().is_some(),
        }
    }

    /// Those that are set, each with its name and Slurm's number.
    fn flags(self) -> impl Iterator<Item = (&'static str, u32)> {
        let flags = [
            (self.is_completing, "COMPLETING", 0x400),
            (self.is_drain, "DRAIN", 0x200),
            (self.is_in_maintenance, "MAINTENANCE", 0x8000),
            (self.is_reserved, "RESERVED", 0x20),
            (self.is_silent, "NOT_RESPONDING", 0x800),
        ];
        flags.into_iter().filter(|flag| flag.0).map(|(_, name, number)| (name, number))
    }

    /// `IDLE`, `DRAIN`, `RESERVED`.
    pub fn names(self) -> Vec<String> {
        let base = format!("{:?}", self.base).to_uppercase();
        [base].into_iter().chain(self.flags().map(|(name, _)| name.into())).collect()
    }

    /// What states sort by.
    pub fn number(self) -> u32 {
        self.base as u32 + self.flags().map(|(_, number)| number).sum::<u32>()
    }
}

/// `gpu:a100:4`, or nothing.
pub fn gres(node: &Node) -> String {
    gpus(node, node.resources.gpus).unwrap_or_default()
}

/// `gpu:1` or `gpu:a100:1(IDX:0)`, or nothing for a node without GPUs.
pub fn gres_used(status: &NodeStatus) -> String {
    let numbers: Vec<String> = status.gpus_in_use.iter().map(u32::to_string).collect();
    match (gpus(&status.node, status.allocated.gpus), &status.node.settings.gpu_type) {
        (Some(gpus), Some(_)) if numbers.is_empty() => format!("{gpus}(IDX:N/A)"),
        (Some(gpus), Some(_)) => format!("{gpus}(IDX:{})", hostlist::ranges(&numbers)),
        (gpus, _) => gpus.unwrap_or_default(),
    }
}

fn gpus(node: &Node, count: u32) -> Option<String> {
    let kind = node.settings.gpu_type.as_ref().map(|kind| format!("{kind}:")).unwrap_or_default();
    (node.resources.gpus > 0).then(|| format!("gpu:{kind}{count}"))
}
