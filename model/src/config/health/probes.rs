//! `[health.probes]`: when the controller probes the fabric, and what counts as slow.

use std::time::Duration;

use serde::Deserialize;

use crate::config::source::{ConfigError, Source, Text};
use crate::text::{excerpt, whole_number};
use crate::time::parse_duration;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Probes {
    /// Without it, only `drover fabric test` probes, and the nodes that it has found bad are tried again.
    pub automatic: bool,
    /// Zero stands for never.
    pub light_interval: Duration,
    pub full_interval: Duration,
    pub before_jobs: WhichJobs,
    pub after_failures: bool,
    /// A port is slow below this percentage of what is expected of it.
    pub least_bandwidth: u32,
    /// Or above this many times the expected latency.
    pub latency_factor: u32,
}

/// Of those that have several nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WhichJobs {
    None,
    /// Their constraint needs RDMA.
    Rdma,
    All,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(super) struct ProbesTable {
    /// With `false`, only `drover fabric test` probes, and ports that it has blamed are tried again. Default: `true`
    automatic: Option<bool>,
    /// How often routine light probes run; `"0s"` for never. Default: `"1m"`
    light_interval: Option<Text>,
    /// The same for full probes. Default: `"10m"`
    full_interval: Option<Text>,
    /// Which multi-node jobs are checked first: `"all"`, `"rdma"` for those whose constraint needs it, or `"none"`. Default: `"all"`
    before_jobs: Option<Text>,
    /// Whether a multi-node job's failure is followed by probes. Default: `true`
    after_failures: Option<bool>,
    /// A port is slow below this share of what is expected. Default: `"50%"`
    least_bandwidth: Option<Text>,
    /// Or above this many times its baseline's latency. Default: `10`
    latency_factor: Option<Text>,
}

impl Default for Probes {
    fn default() -> Self {
        Probes {
            automatic: true,
            light_interval: Duration::from_secs(60),
            full_interval: Duration::from_secs(10 * 60),
            before_jobs: WhichJobs::All,
            after_failures: true,
            least_bandwidth: 50,
            latency_factor: 10,
        }
    }
}

impl Probes {
    pub(super) fn read(&mut self, source: &Source, table: &ProbesTable) -> Result<(), ConfigError> {
        self.automatic = table.automatic.unwrap_or(self.automatic);
        source.set(&mut self.light_interval, &table.light_interval, parse_duration)?;
        source.set(&mut self.full_interval, &table.full_interval, parse_duration)?;
        source.set(&mut self.before_jobs, &table.before_jobs, which_jobs)?;
        self.after_failures = table.after_failures.unwrap_or(self.after_failures);
        source.set(&mut self.least_bandwidth, &table.least_bandwidth, percentage)?;
        source.set(&mut self.latency_factor, &table.latency_factor, factor)
    }
}

fn which_jobs(text: &str) -> Result<WhichJobs, String> {
    match text {
        "none" => Ok(WhichJobs::None),
        "rdma" => Ok(WhichJobs::Rdma),
        "all" => Ok(WhichJobs::All),
        _ => Err(format!("'{}' is not one of none, rdma and all", excerpt(text))),
    }
}

fn percentage(text: &str) -> Result<u32, String> {
    let percent = crate::text::percent(text);
    let percent = percent.filter(|percent| (1..=95).contains(percent));
    percent.ok_or_else(|| format!("'{}' is not a percentage from \"1%\" to \"95%\"", excerpt(text)))
}

fn factor(text: &str) -> Result<u32, String> {
    let factor = whole_number(text).filter(|factor| *factor >= 2);
    factor.ok_or_else(|| format!("'{}' is not a whole number of at least 2", excerpt(text)))
}
