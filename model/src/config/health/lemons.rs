//! The `[health.lemons]` table.

use std::time::Duration;

use serde::Deserialize;

use crate::config::source::{ConfigError, Source, Text};
use crate::text::{excerpt, whole_number};
use crate::time::parse_duration;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lemons {
    /// Scores are natural logarithms of odds.
    pub suspect_score: u32,
    pub hold_score: u32,
    /// By so much a lemon must stand out from the nodes that ran the same jobs.
    pub lead: u32,
    /// Of a job's end as evidence.
    pub half_life: Duration,
    /// Each repeat doubles it.
    pub probation: Duration,
    /// For so long, a node that is back from repair is treated as a suspect.
    pub after_repair: Duration,
    /// Suspects are kept from jobs of so many nodes and more. Zero keeps them from none.
    pub wide_job: u32,
    /// After so long in the queue, a job that needs most of the trusted nodes takes suspects too.
    pub wide_job_wait: Duration,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(super) struct LemonsTable {
    /// The [score](lemons.md) from which a node is a suspect. Default: `5`
    suspect_score: Option<Text>,
    /// The score from which it is held. Default: `11`
    hold_score: Option<Text>,
    /// The lead that a hold needs over the nodes that ran the same jobs. Default: `5`
    lead: Option<Text>,
    /// Of a job's end as evidence. It is forgotten after four. Default: `"14d"`
    half_life: Option<Text>,
    /// How long a first hold lasts. Default: `"1d"`
    probation: Option<Text>,
    /// How long a repaired node is doubted; `"0s"` for not at all. Default: `"1d"`
    after_repair: Option<Text>,
    /// The fewest nodes of a wide job; `0` keeps doubted nodes from none. Default: `4`
    wide_job: Option<Text>,
    /// How long a job that needs most trusted nodes waits for them. Default: `"15m"`
    wide_job_wait: Option<Text>,
}

impl Default for Lemons {
    fn default() -> Self {
        Lemons {
            suspect_score: 5,
            hold_score: 11,
            lead: 5,
            half_life: Duration::from_secs(14 * 24 * 3600),
            probation: Duration::from_secs(24 * 3600),
            after_repair: Duration::from_secs(24 * 3600),
            wide_job: 4,
            wide_job_wait: Duration::from_secs(15 * 60),
        }
    }
}

impl Lemons {
    /// For a node that has had so many before.
    pub fn probation_after(&self, earlier: u32) -> Duration {
        const MOST_DOUBLINGS: u32 = 3;
        self.probation.saturating_mul(1 << earlier.min(MOST_DOUBLINGS))
    }

    pub(super) fn read(&mut self, source: &Source, table: &LemonsTable) -> Result<(), ConfigError> {
        source.set(&mut self.suspect_score, &table.suspect_score, score)?;
        source.set(&mut self.hold_score, &table.hold_score, score)?;
        source.set(&mut self.lead, &table.lead, score)?;
        source.set(&mut self.half_life, &table.half_life, period)?;
        source.set(&mut self.probation, &table.probation, period)?;
        source.set(&mut self.after_repair, &table.after_repair, parse_duration)?;
        source.set(&mut self.wide_job, &table.wide_job, wide_job)?;
        source.set(&mut self.wide_job_wait, &table.wide_job_wait, parse_duration)
    }

    /// After this, a job's end has all but faded, and is forgotten.
    pub fn memory(&self) -> Duration {
        self.half_life.saturating_mul(4)
    }
}

fn period(text: &str) -> Result<Duration, String> {
    let period = parse_duration(text).map_err(|error| error.to_string())?;
    Some(period).filter(|period| !period.is_zero()).ok_or_else(|| "this period must be above zero".into())
}

fn score(text: &str) -> Result<u32, String> {
    whole_number(text).filter(|score| *score > 0).ok_or_else(|| format!("'{}' is not a score from 1 up", excerpt(text)))
}

fn wide_job(text: &str) -> Result<u32, String> {
    let nodes = whole_number(text).filter(|nodes| *nodes != 1);
    nodes.ok_or_else(|| format!("'{}' is neither a number of nodes from 2 up, nor 0 for none", excerpt(text)))
}
