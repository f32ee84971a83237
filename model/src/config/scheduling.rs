//! What decides when and where jobs start: `[priority]`, preemption, and the `[switch]` tables.

use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;

use super::Config;
use super::file::File;
use super::source::{ConfigError, Source, Text, in_written_order};
use crate::switches::{Switch, SwitchTree};
use crate::time::{clock_seconds, parse_duration};
use crate::{SpellingError, hostlist};

const HOUR: Duration = Duration::from_secs(3600);

/// Each part of a job's priority counts as up to so much waiting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Weights {
    pub fair_share: Duration,
    pub short_job: Duration,
    pub size: Duration,
    pub partition: Duration,
}

impl Default for Weights {
    fn default() -> Self {
        Weights { fair_share: 48 * HOUR, short_job: 54 * HOUR, size: Duration::ZERO, partition: 12 * HOUR }
    }
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(super) struct PriorityTable {
    /// The waiting that it is worth to have used nothing, against having used everything. Default: `"48h"`
    fair_share: Option<Text>,
    /// The same for the shortest job. Default: `"54h"`
    short_job: Option<Text>,
    /// The same for a job that needs the whole cluster. Default: `0`
    size: Option<Text>,
    /// The same for the partition with the highest factor. Default: `"12h"`
    partition: Option<Text>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(super) struct SwitchTable {
    /// The nodes that are plugged into it, as a host list. Default: none
    nodes: Option<Text>,
    /// The switches beneath it, as a host list. Default: none
    switches: Option<Text>,
}

pub(super) fn duration_or_zero(text: &str) -> Result<Duration, SpellingError> {
    // `scontrol show config` prints a clock.
    let clock = (text == "0" || text.contains(':')).then(|| clock_seconds(text)).flatten();
    clock.map_or_else(|| parse_duration(text), |seconds| Ok(Duration::from_secs(seconds)))
}

impl Config {
    pub(super) fn read_scheduling(&mut self, source: &Source, file: &File) -> Result<(), ConfigError> {
        let (weights, table) = (&mut self.sharing.weights, &file.priority);
        source.set(&mut weights.fair_share, &table.fair_share, duration_or_zero)?;
        source.set(&mut weights.short_job, &table.short_job, duration_or_zero)?;
        source.set(&mut weights.size, &table.size, duration_or_zero)?;
        source.set(&mut weights.partition, &table.partition, duration_or_zero)?;
        self.backfill_depth = file.backfill_depth.unwrap_or(self.backfill_depth);
        source.set(&mut self.preemption.by, &file.preempt_by, str::parse)?;
        source.set(&mut self.preemption.mode, &file.preempt_mode, str::parse)?;
        source.set(&mut self.preemption.exempt_time, &file.preempt_exempt_time, duration_or_zero)?;
        source.set(&mut self.max_switch_wait, &file.max_switch_wait, duration_or_zero)?;
        if file.switch.is_empty() { Ok(()) } else { self.read_switches(source, file) }
    }

    fn read_switches(&mut self, source: &Source, file: &File) -> Result<(), ConfigError> {
        let (tables, mut switches) = (in_written_order(&file.switch), Vec::new());
        for (key, table) in &tables {
            let (mut switch, mut children) = (Switch { name: source.key(key)?, ..Switch::default() }, Vec::new());
            source.set(&mut switch.nodes, &table.nodes, hostlist::expand_set)?;
            source.set(&mut children, &table.switches, hostlist::expand_set)?;
            switch.switches = children.iter().map(ToString::to_string).collect();
            if switch.nodes.is_empty() && children.is_empty() {
                let message = format!("the switch {} has neither nodes nor switches", switch.name);
                return Err(source.error(key.span().start, message));
            }
            self.node_entries.insert(format!("switch.{}", switch.name), switch.nodes.clone());
            switches.push(switch);
        }
        let tree = SwitchTree::new(switches).map_err(|(index, why)| source.error(tables[index].0.span().start, why))?;
        self.switches = Arc::new(tree);
        Ok(())
    }
}
