//! `drover wait`: waits for jobs and arrays, and shows how far they are.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use drover_model::api::JobFilter;
use drover_model::text::joined;
use drover_model::time::parse_duration;
use drover_model::{Job, JobRef, JobState, Refusal};
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::{Value, json};

use crate::client::Client;
use crate::failure::{Failure, Outcome};
use crate::output::print;
use crate::slurm::sbatch::exit_status;

/// As with timeout(1).
const TIMED_OUT: u8 = 124;
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Arguments {
    /// Such as 12, 12_3 or 12_[1-9]
    #[arg(value_name = "JOB", required = true, value_parser = JobRef::list)]
    jobs: Vec<std::vec::Vec<JobRef>>,
    /// Give up after so long, with the status 124. The jobs go on
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    timeout: Option<Duration>,
    /// Print nothing
    #[arg(short, long, conflicts_with = "json")]
    quiet: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(Arguments { jobs: named, timeout, quiet, json }: Arguments) -> Outcome {
    let (client, named) = (Client::new()?, named.concat());
    let all = JobFilter { without_steps: true, ..JobFilter::naming(named.clone()) };
    let (patient, bar) =
        (client.clone().never_giving_up(), if quiet { ProgressBar::hidden() } else { ProgressBar::new(0) });
    bar.set_style(ProgressStyle::with_template("{wide_bar} {pos} of {len} ended, {msg}, {elapsed}")?);
    let outcome = tokio::time::timeout(timeout.unwrap_or(Duration::MAX), follow(&patient, &all, &bar)).await;
    bar.finish_and_clear();
    let has_ended = outcome.ok().transpose()?.is_some();

    let jobs = match if has_ended { patient } else { client.with_patience(LONGEST_PAUSE) }.jobs(all).await {
        Ok(jobs) => jobs,
        Err(error) if has_ended => return Err(error.into()),
        Err(error) => {
            Failure::from(error).report("drover");
            return Ok(TIMED_OUT);
        }
    };
    let tallies = named.iter().map(|it| (it, tally(jobs.iter().filter(|job| it.names(job)))));
    let line = |(named, tally): (&JobRef, BTreeMap<&str, u64>)| {
        let is_single = tally.values().sum::<u64>() == 1;
        let part = |(state, count): (&str, u64)| if is_single { state.into() } else { format!("{count} {state}") };
        format!("{named}: {}\n", joined(tally.into_iter().map(part), ", "))
    };
    if json {
        let entries = tallies.map(|(named, tally)| json!({ "job": named.to_string(), "states": tally }));
        print(format!("{:#}\n", Value::from_iter(entries)))?;
    } else if !quiet {
        print(tallies.map(line).collect::<String>())?;
    }
    Ok(if has_ended { jobs.iter().map(exit_status).max().unwrap_or(1) } else { TIMED_OUT })
}

fn count<'a>(jobs: impl IntoIterator<Item = &'a Job>) -> u64 {
    jobs.into_iter().map(|job| u64::from(job.count())).sum()
}

fn tally<'a>(jobs: impl Iterator<Item = &'a Job>) -> BTreeMap<&'static str, u64> {
    let mut tally = BTreeMap::new();
    jobs.for_each(|job| *tally.entry(job.state().name()).or_default() += u64::from(job.count()));
    tally
}

/// After a first look it asks only for what is left, which for an array is little however large that is.
async fn follow(client: &Client, all: &JobFilter, bar: &ProgressBar) -> Result<(), Failure> {
    let found = client.jobs(all.clone()).await?;
    if let Some(unknown) = all.jobs.iter().find(|it| !found.iter().any(|job| it.names(job))) {
        return Err(Failure::from(Refusal::UnknownJob).within(unknown));
    }
    bar.set_length(count(&found));
    let (began, live) = (Instant::now(), JobFilter { ended_since: None, ..all.clone() });
    loop {
        let asked = Instant::now();
        let left = client.jobs(live.clone()).await?;
        if left.is_empty() {
            return Ok(());
        }
        let waiting = count(left.iter().filter(|job| job.state() == JobState::Pending));
        bar.set_message(format!("{} running", count(&left) - waiting));
        bar.set_position(bar.length().unwrap_or(0).saturating_sub(count(&left)));
        tokio::time::sleep((began.elapsed() / 20).clamp(SHORTEST_PAUSE, LONGEST_PAUSE).max(10 * asked.elapsed())).await;
    }
}
