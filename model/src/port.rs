//! RDMA ports.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct PortId {
    pub device: String,
    pub number: u32,
}

impl fmt::Display for PortId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} port {}", self.device, self.number)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Port {
    #[serde(flatten)]
    pub id: PortId,
    pub state: PortState,
    /// The kernel's word for the physical state, such as `LinkUp` or `Polling`.
    pub physical_state: Option<String>,
    pub link_layer: LinkLayer,
    pub megabits_per_second: Option<u32>,
    /// Lanes and generation, such as `4X QDR`.
    pub width: Option<String>,
    pub interface: Option<String>,
    pub adapter: Option<String>,
    pub firmware: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum PortState {
    Down,
    Init,
    Armed,
    Active,
    ActiveDefer,
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum LinkLayer {
    InfiniBand,
    Ethernet,
    Unknown,
}

/// A running total that a port keeps.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Counter {
    pub name: String,
    pub value: u64,
}

impl fmt::Display for PortState {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            PortState::Down => "DOWN",
            PortState::Init => "INIT",
            PortState::Armed => "ARMED",
            PortState::Active => "ACTIVE",
            PortState::ActiveDefer => "ACTIVE_DEFER",
            PortState::Unknown => "UNKNOWN",
        })
    }
}

impl Port {
    /// Whether traffic can flow. Drivers differ in their word for a good link, so only the kernel's bad ones count.
    pub fn is_live(&self) -> bool {
        const NOT_UP: [&str; 6] =
            ["Sleep", "Polling", "Disabled", "PortConfigurationTraining", "LinkErrorRecovery", "Phy Test"];
        self.state == PortState::Active && !self.physical_state.as_deref().is_some_and(|word| NOT_UP.contains(&word))
    }

    /// `mlx5_0 port 1 DOWN (Polling)`, for a port that reads as `now`.
    pub fn describe(id: &PortId, now: Option<&Port>) -> String {
        match now {
            None => format!("{id} MISSING (device gone)"),
            Some(port) if port.awaits_subnet_manager() => format!("{id} {} (no subnet manager)", port.state),
            Some(Port { state, physical_state: Some(physical), .. }) => format!("{id} {state} ({physical})"),
            Some(port) => format!("{id} {}", port.state),
        }
    }

    /// The link is up, and the subnet manager has yet to configure the port.
    pub fn awaits_subnet_manager(&self) -> bool {
        matches!(self.state, PortState::Init | PortState::Armed)
    }
}
