//! A node, and whether it is in service.

use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

use crate::config::NodeSettings;
use crate::constraint::{INFINIBAND, RDMA, ROCE};
use crate::{AttemptId, Check, Finding, Hold, LinkLayer, Megabytes, NodeName, Port, PortId, Timestamp};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Resources {
    pub cpus: u32,
    pub memory: Megabytes,
    pub gpus: u32,
}

impl std::iter::Sum for Resources {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Resources::default(), |total, part| Resources {
            cpus: total.cpus.saturating_add(part.cpus),
            memory: [total.memory, part.memory].into_iter().sum(),
            gpus: total.gpus.saturating_add(part.gpus),
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Node {
    pub name: NodeName,
    /// The public key that it joined with, in hexadecimal. No other key may use its name.
    pub key: String,
    /// Empty until the agent first reports.
    pub boot_id: String,
    /// Where the agent serves steps.
    pub address: Option<SocketAddr>,
    pub resources: Resources,
    /// `None` if its CPUs are only counted.
    #[serde(default)]
    pub geometry: Option<crate::binding::Geometry>,
    #[serde(default)]
    pub devices: std::sync::Arc<crate::devices::DeviceTree>,
    /// When a GPU last came or went, so that others got new numbers.
    #[serde(default)]
    pub gpus_renumbered: Option<Timestamp>,
    #[serde(default)]
    pub hardware: crate::host::Hardware,
    pub ports: Vec<Port>,
    /// The ports that have been live, each with its best rate, MTU and PCIe link. The node is judged against these.
    pub best_ports: Vec<Port>,
    #[serde(default)]
    pub gpu_links: Vec<crate::PcieLink>,
    #[serde(default)]
    pub best_gpu_links: Vec<crate::PcieLink>,
    /// Since when a node that has had live ports has none.
    pub cut_off_since: Option<Timestamp>,
    pub holds: Vec<Hold>,
    /// The holds that it would have, had their checks not drained too many nodes. It takes single-node jobs only.
    #[serde(default)]
    pub capped_holds: Vec<Hold>,
    /// What the checks have against it just now, whether or not that has led to a hold.
    #[serde(default)]
    pub findings: Vec<Finding>,
    /// Findings that an administrator has forced off. They count as warnings for as long as they last.
    #[serde(default)]
    pub accepted: Vec<Finding>,
    /// What probes have learned of its ports.
    #[serde(default)]
    pub fabric: Vec<crate::examination::PortRecord>,
    /// Set from a boot until the node is fit to serve.
    #[serde(default)]
    pub booting_since: Option<Timestamp>,
    #[serde(default)]
    pub upkeep: crate::upkeep::Upkeep,
    /// How often it has failed again soon after a recovery.
    pub relapses: u32,
    pub last_recovery: Option<Timestamp>,
    #[serde(default)]
    pub reputation: crate::Reputation,
    /// The agent said that it was stopping and would be back.
    pub restarting: bool,
    /// The version of the link's protocol that its agent speaks.
    #[serde(default)]
    pub protocol: u32,
    #[serde(skip)]
    pub settings: NodeSettings,
    #[serde(skip)]
    pub presence: Presence,
}

/// What the running controller knows of a node's agent. It is not stored.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Presence {
    /// `None` while the agent is connected and heard from.
    pub silent_since: Option<Timestamp>,
    /// Attempts that still run there although they were given up for lost.
    pub strays: Vec<AttemptId>,
    /// Attempts that began after the backup from which the database was restored. They may finish.
    pub unrecorded: Vec<AttemptId>,
    pub moved_counters: Vec<crate::survey::MovedCounter>,
    pub vitals: Option<Vitals>,
    /// When its last hold was lifted.
    pub returned: Option<Timestamp>,
    /// Its agent has said so, and is stopping its jobs.
    pub is_shutting_down: bool,
}

/// What a node says of itself that is not stored. It is up to half a minute old.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Vitals {
    pub architecture: String,
    pub system: String,
    pub booted: Timestamp,
    pub agent_started: Timestamp,
    /// The load average over five minutes, times 100.
    pub load: u32,
    pub free_memory: Megabytes,
    pub interfaces: Vec<crate::network::Interface>,
    /// The host's own name stands for a loopback address there.
    pub is_name_loopback: bool,
    /// How many bytes a job's process may lock, if there is a limit.
    pub locked_memory: Option<u64>,
    /// `None` if it can run probes.
    pub why_no_probe: Option<String>,
    pub means: Option<crate::containment::Means>,
}

/// A node's state as `sinfo` names it, in the order that it lists them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum NodeState {
    Down,
    Draining,
    Drained,
    Completing,
    Mixed,
    Allocated,
    Idle,
}

impl NodeState {
    pub const ALL: [NodeState; 7] = {
        use NodeState::*;
        [Down, Draining, Drained, Completing, Mixed, Allocated, Idle]
    };

    fn spellings(self) -> (&'static str, &'static str) {
        match self {
            NodeState::Down => ("down", "down"),
            NodeState::Draining => ("draining", "drng"),
            NodeState::Drained => ("drained", "drain"),
            NodeState::Completing => ("completing", "comp"),
            NodeState::Mixed => ("mixed", "mix"),
            NodeState::Allocated => ("allocated", "alloc"),
            NodeState::Idle => ("idle", "idle"),
        }
    }

    pub fn name(self) -> &'static str {
        self.spellings().0
    }

    pub fn abbreviation(self) -> &'static str {
        self.spellings().1
    }
}

impl Node {
    pub fn joined(name: NodeName, key: String, now: Timestamp) -> Node {
        Node {
            name,
            key,
            boot_id: String::new(),
            address: None,
            resources: Resources::default(),
            geometry: None,
            devices: Default::default(),
            gpus_renumbered: None,
            hardware: Default::default(),
            ports: Vec::new(),
            best_ports: Vec::new(),
            gpu_links: Vec::new(),
            best_gpu_links: Vec::new(),
            cut_off_since: None,
            holds: Vec::new(),
            capped_holds: Vec::new(),
            findings: Vec::new(),
            accepted: Vec::new(),
            fabric: Vec::new(),
            booting_since: None,
            upkeep: Default::default(),
            relapses: 0,
            last_recovery: None,
            reputation: crate::Reputation::default(),
            restarting: false,
            protocol: 0,
            settings: NodeSettings::default(),
            presence: Presence { silent_since: Some(now), ..Presence::default() },
        }
    }

    pub fn is_silent(&self) -> bool {
        self.presence.silent_since.is_some()
    }

    pub fn takes_work(&self) -> bool {
        let Presence { strays, unrecorded, is_shutting_down, .. } = &self.presence;
        self.holds.is_empty() && !self.is_silent() && !is_shutting_down && strays.is_empty() && unrecorded.is_empty()
    }

    /// What to say of a node that is beyond a check's cap.
    pub fn restriction(&self) -> Option<String> {
        let reasons = crate::text::joined(self.capped_holds.iter().map(|hold| &hold.reason), "; ");
        (!self.capped_holds.is_empty()).then(|| format!("takes single-node jobs only: {reasons}"))
    }

    pub fn takes_multi_node_work(&self) -> bool {
        self.takes_work() && self.capped_holds.is_empty()
    }

    /// Whether a hold has sat out its quiet period.
    pub fn has_hold_due(&self, now: Timestamp) -> bool {
        self.holds.iter().any(|hold| hold.lifts_at.is_some_and(|at| at <= now))
    }

    pub fn findings_of(&self, check: Check) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(move |finding| finding.check == check)
    }

    pub fn hold_of(&self, check: Check) -> Option<&Hold> {
        self.holds.iter().find(|hold| hold.belongs_to(check))
    }

    /// Each port that was live at the node's best and is not now, with how it reads now unless it has vanished.
    pub fn lost_ports(&self) -> impl Iterator<Item = (&PortId, Option<&Port>)> {
        let now = self.best_ports.iter().map(|best| (&best.id, self.ports.iter().find(|port| port.id == best.id)));
        now.filter(|(_, port)| !port.is_some_and(Port::is_live))
    }

    /// They follow the node's best ports, so that a job which needs RDMA waits for a drained node and is not refused.
    pub fn features(&self) -> Vec<String> {
        let has = |layer| self.best_ports.iter().any(|port| port.link_layer == layer);
        let found = [
            (RDMA, !self.best_ports.is_empty()),
            (INFINIBAND, has(LinkLayer::InfiniBand)),
            (ROCE, has(LinkLayer::Ethernet)),
        ];
        let mut features: Vec<String> = found.into_iter().filter(|found| found.1).map(|found| found.0.into()).collect();
        for feature in &self.settings.features {
            if !features.contains(feature) {
                features.push(feature.clone());
            }
        }
        features
    }

    /// Slurm's drain reason: the reasons of all holds.
    pub fn reason(&self) -> Option<String> {
        (!self.holds.is_empty()).then(|| crate::text::joined(self.holds.iter().map(|hold| &hold.reason), "; "))
    }
}
