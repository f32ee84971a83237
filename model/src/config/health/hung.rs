//! The `[health.hung_jobs]` table.

use std::time::Duration;

use serde::Deserialize;

use crate::config::source::{ConfigError, Source, Text};
use crate::hang::hang_time;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HungJobs {
    /// How long a job's RDMA traffic may stop, unless the job says. Zero stands for any time.
    pub after: Duration,
    /// Bytes a second that a node's ports send and receive without any job.
    pub idle_rate: u32,
    /// Flag jobs, but requeue none.
    pub observe_only: bool,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(super) struct HungJobsTable {
    /// How long a job's RDMA traffic must have stopped. `0` watches only the jobs that give `--hang-time`. Default: `"15m"`
    after: Option<Text>,
    /// Bytes a second, sent and received, that do not count as traffic. Raise it if a file system or IP chatters over the fabric. Default: `200`
    idle_rate: Option<u32>,
    /// Flag, but requeue nothing. `observe_only` under `[health]` does the same. Default: `false`
    observe_only: Option<bool>,
}

impl Default for HungJobs {
    fn default() -> Self {
        HungJobs { after: Duration::from_secs(15 * 60), idle_rate: 200, observe_only: false }
    }
}

impl HungJobs {
    pub(super) fn read(&mut self, source: &Source, table: &HungJobsTable) -> Result<(), ConfigError> {
        self.idle_rate = table.idle_rate.unwrap_or(self.idle_rate);
        self.observe_only = table.observe_only.unwrap_or(self.observe_only);
        source.set(&mut self.after, &table.after, hang_time)
    }
}
