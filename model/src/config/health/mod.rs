//! The `[health]` table, and the tables beneath it.

mod events;
mod host;
mod hung;
mod lemons;
pub(super) mod ports;
mod probes;
pub mod upkeep;

use std::time::Duration;

pub use events::{Alerts, Retention, Webhook};
pub use hung::HungJobs;
pub use lemons::Lemons;
pub use ports::PortChecks;
pub use probes::{Probes, WhichJobs};
use serde::Deserialize;

use super::source::{ConfigError, Source, Text};
use crate::Check;
use crate::link::Checks;
use crate::text::{excerpt, whole_number};
use crate::time::parse_duration;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Health {
    /// How long a fault must stay away before the node returns. Each relapse doubles it.
    pub quiet_period: Duration,
    pub max_quiet_period: Duration,
    /// How long a node may have no working port before the jobs that need one are evicted.
    pub evict_after: Duration,
    pub lemons: Lemons,
    pub hung_jobs: HungJobs,
    /// Show faults, but place no hold and evict nothing.
    pub observe_only: bool,
    /// The same, for these checks alone.
    pub observe: Vec<Check>,
    pub ports: PortChecks,
    /// How many nodes one check may drain within `cap_window`.
    pub cap: Cap,
    pub cap_window: Duration,
    /// For so long after a boot, what is not up yet is not broken.
    pub boot_grace: Duration,
    pub host: host::Host,
    pub probes: Probes,
    pub reboot: upkeep::Reboots,
    pub repair: upkeep::Repairs,
    pub events: Retention,
    pub alerts: Alerts,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cap {
    Percent(u8),
    Nodes(usize),
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(super) struct HealthTable {
    /// How long a fault must stay away before the node returns. Default: `"5m"`
    quiet_period: Option<Text>,
    /// The cap as relapses double that. Default: `"4h"`
    max_quiet_period: Option<Text>,
    /// How long a node may have no live port before jobs are evicted. Default: `"30s"`
    evict_after: Option<Text>,
    #[serde(default)]
    lemons: lemons::LemonsTable,
    #[serde(default)]
    hung_jobs: hung::HungJobsTable,
    /// Show faults in `drover health`, but hold and evict nothing. Default: `false`
    observe_only: Option<bool>,
    /// The same for these [checks](health.md#the-checks) alone, as in `["lemon", "pcie"]`. Default: `[]`
    observe: Option<Vec<Text>>,
    #[serde(default)]
    ports: ports::PortsTable,
    /// [How many nodes](health.md#when-many-nodes-fail) one check may drain in `cap_window`: a percentage or a number. Default: `"10%"`
    cap: Option<Text>,
    /// The time over which that is counted. Default: `"10m"`
    cap_window: Option<Text>,
    /// For so long after a boot, a fault only means that the node is not ready. Default: `"5m"`
    boot_grace: Option<Text>,
    #[serde(default)]
    host: host::HostTable,
    #[serde(default)]
    mount: host::Tables<host::MountTable>,
    #[serde(default)]
    script: host::Tables<host::ScriptTable>,
    #[serde(default)]
    probes: probes::ProbesTable,
    #[serde(default)]
    reboot: upkeep::RebootTable,
    #[serde(default)]
    repair: upkeep::RepairTable,
    #[serde(default)]
    events: events::EventsTable,
    #[serde(default)]
    alerts: events::AlertsTable,
}

impl Default for Health {
    fn default() -> Self {
        Health {
            quiet_period: Duration::from_secs(5 * 60),
            max_quiet_period: Duration::from_secs(4 * 3600),
            evict_after: Duration::from_secs(30),
            lemons: Lemons::default(),
            hung_jobs: HungJobs::default(),
            observe_only: false,
            observe: Vec::new(),
            ports: PortChecks::default(),
            cap: Cap::Percent(10),
            cap_window: Duration::from_secs(10 * 60),
            boot_grace: Duration::from_secs(5 * 60),
            host: Default::default(),
            probes: Probes::default(),
            reboot: upkeep::Reboots::default(),
            repair: upkeep::Repairs::default(),
            events: Retention::default(),
            alerts: Alerts::default(),
        }
    }
}

impl Health {
    pub(super) fn read(&mut self, source: &Source, table: &HealthTable) -> Result<(), ConfigError> {
        source.set(&mut self.quiet_period, &table.quiet_period, parse_duration)?;
        source.set(&mut self.max_quiet_period, &table.max_quiet_period, parse_duration)?;
        source.set(&mut self.evict_after, &table.evict_after, parse_duration)?;
        self.lemons.read(source, &table.lemons)?;
        self.hung_jobs.read(source, &table.hung_jobs)?;
        self.observe_only = table.observe_only.unwrap_or(self.observe_only);
        if let Some(names) = &table.observe {
            self.observe = names.iter().map(|name| source.read(name, observable)).collect::<Result<_, _>>()?;
        }
        self.ports.read(source, &table.ports, self.quiet_period)?;
        source.set(&mut self.cap, &table.cap, cap)?;
        source.set(&mut self.cap_window, &table.cap_window, parse_duration)?;
        source.set(&mut self.boot_grace, &table.boot_grace, parse_duration)?;
        self.host.read(source, &table.host)?;
        self.host.add_mounts(source, &table.mount)?;
        self.host.add_scripts(source, &table.script)?;
        self.probes.read(source, &table.probes)?;
        self.reboot.read(source, &table.reboot)?;
        self.repair.read(source, &table.repair, &self.reboot)?;
        self.events.read(source, &table.events)?;
        self.alerts.read(source, &table.alerts)?;
        Ok(())
    }

    pub fn only_observes(&self, check: Check) -> bool {
        is_observable(check) && (self.observe_only || self.observe.contains(&check))
    }

    pub fn for_agents(&self) -> Checks {
        Checks { ports: self.ports.watch.clone(), host: self.host.checks.clone() }
    }

    /// The checks whose first verdict a node that has booted waits for.
    pub fn awaited_after_boot(&self) -> Vec<Check> {
        self.host.awaited_after_boot()
    }
}

impl Cap {
    /// A percentage of a small cluster still lets two nodes fail, if that is no more than half of them.
    pub fn of(self, nodes: usize) -> usize {
        match self {
            Cap::Percent(percent) => (nodes * usize::from(percent) / 100).max((nodes / 2).min(2)).max(1),
            Cap::Nodes(count) => count.max(1),
        }
    }
}

/// These holds state facts, and judge nothing.
fn is_observable(check: Check) -> bool {
    !matches!(check, Check::Silence | Check::Hook | Check::Reboot | Check::Boot | Check::Repair)
}

fn observable(text: &str) -> Result<Check, String> {
    Some(text.parse()?).filter(|check| is_observable(*check)).ok_or_else(|| format!("{text} cannot be only observed"))
}

fn cap(text: &str) -> Result<Cap, String> {
    let cap = match text.strip_suffix('%') {
        Some(percent) => whole_number(percent.trim_end()).filter(|percent| *percent <= 100).map(Cap::Percent),
        None => whole_number(text).map(Cap::Nodes),
    };
    cap.ok_or_else(|| format!("'{}' is neither a number of nodes nor a percentage such as \"10%\"", excerpt(text)))
}
