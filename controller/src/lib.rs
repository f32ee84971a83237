//! The controller: it keeps the queue and the nodes, and tells agents what to run.

mod alerts;
mod api;
mod ca;
mod configuration;
pub mod core;
mod engine;
mod errands;
mod examiner;
mod journal;
mod leadership;
mod ledger;
mod planner;
mod retention;
mod serving;
mod statistics;
pub mod store;

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, ensure};
pub use api::{Desk, Guest};
pub use configuration::Source;
use drover_model::config::Config;
use drover_transport::web::WebPort;
use drover_transport::{daemon, now};

use crate::ca::Authority;
use crate::leadership::{Candidate, Deafness, Tenure};
use crate::serving::Office;
use crate::store::StoreError;

/// In the state directory: the links `sbatch`, `scontrol` and the rest, for hooks.
pub const COMMANDS_DIR: &str = "bin";

/// In the state directory: the certificate of the cluster's authority.
pub const AUTHORITY_FILE: &str = "authority.der";

/// In the state directory: all that a controller keeps outside its database.
pub const AUTHORITY_FILES: [&str; 2] = [ca::KEY_FILE, AUTHORITY_FILE];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Departure {
    Stopped,
    /// Another controller leads. This one can stand by in a new process.
    Deposed,
}

/// Starts the dashboard. It is the commands' own code that makes its pages, and so it comes from their crate.
pub type Dashboard = fn(WebPort, Desk) -> std::io::Result<()>;

pub fn database_url(config: &Config, state_dir: &Path) -> String {
    config.database.clone().unwrap_or_else(|| store::sqlite_url(&state_dir.join("state.db")))
}

/// Stands by for as long as another controller leads, and then serves. The caller holds the state directory's lock.
pub async fn run(source: Source, state_dir: &Path, is_new_authority: bool) -> anyhow::Result<Departure> {
    run_with(None, source, state_dir, is_new_authority).await
}

/// As [`run`], and with a dashboard unless the configuration turns that off.
pub async fn run_with(
    dashboard: Option<Dashboard>,
    source: Source,
    state_dir: &Path,
    is_new_authority: bool,
) -> anyhow::Result<Departure> {
    let config = source.load()?;
    configuration::missing_programs(&config).for_each(|doubt| tracing::warn!("{doubt}"));
    let (url, holder) = (database_url(&config, state_dir), daemon::unique_key()?);
    let mut office = Office::rent(source, config, state_dir, dashboard).await?;
    let mut stop = std::pin::pin!(daemon::stop_requested());
    if store::sqlite_file(&url).map_err(unusable)?.is_some() {
        office.furnish(Authority::open(state_dir)?)?;
        return tokio::select! {
            failure = office.serve(&url, &holder, Tenure::for_life()) => Err(failure),
            asked = stop => Ok(asked.map(|()| Departure::Stopped)?),
        };
    }

    let (mut candidate, last_authority) =
        Candidate::enter(&url, &holder, seat_of(state_dir)?).await.map_err(unusable)?;
    ensure!(is_new_authority || last_authority.is_empty() || state_dir.join(ca::KEY_FILE).exists(), ca::FOREIGN);
    let authority = Authority::open(state_dir)?;
    let (own, replaced) = (authority.fingerprint(), if is_new_authority { &last_authority } else { "" });
    office.furnish(authority)?;
    if !candidate.stand(&own, replaced).await? {
        office.stand_by()?;
        tokio::select! {
            won = candidate.stand_by(&own, replaced) => won?,
            asked = &mut stop => return Ok(asked.map(|()| Departure::Stopped)?),
        }
        tracing::info!("this controller takes over");
    }
    let tenure = candidate.tenure();
    let outcome = tokio::select! {
        deposed = candidate.keep_leading() => Err(deposed.into()),
        failure = office.serve(&url, &holder, tenure) => Err(failure),
        asked = stop => asked.map_err(anyhow::Error::from),
    };
    candidate.resign().await;
    match outcome {
        Err(error) if error.is::<Deafness>() || matches!(error.downcast_ref(), Some(StoreError::Replaced)) => {
            tracing::warn!("{error}");
            // Or it would be the first to find the seat empty.
            tokio::time::sleep(std::time::Duration::from_secs(error.is::<Deafness>().into())).await;
            Ok(Departure::Deposed)
        }
        outcome => outcome.map(|()| Departure::Stopped),
    }
}

fn unusable(error: StoreError) -> anyhow::Error {
    match error {
        StoreError::Replaced => error.into(),
        _ => anyhow::anyhow!("cannot open the database: {error}"),
    }
}

/// A copy of the directory has another, and so has the same directory seen from another host.
fn seat_of(state_dir: &Path) -> anyhow::Result<String> {
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").context("cannot read the boot id")?;
    let dir = state_dir.metadata()?;
    Ok(format!("{} {}:{}", boot.trim(), dir.dev(), dir.ino()))
}
