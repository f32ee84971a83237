//! Puts a real controller under load, and prints each figure as a line of JSON. See docs/performance.md.

mod agents;
mod copies;
mod scenario;
mod site;
mod stopwatch;
mod users;

use std::path::PathBuf;

use clap::Parser;

/// Measure a controller under agents that speak the real protocol over TLS and run nothing. Needs root.
#[derive(Parser)]
pub struct Options {
    /// The program to measure
    #[arg(long)]
    drover: PathBuf,
    /// An empty directory that everyone may enter, for the controller's state and log
    #[arg(long)]
    dir: PathBuf,
    /// The URL of an empty Postgres database [default: SQLite]
    #[arg(long, env = "DROVER_DATABASE", hide_env_values = true)]
    database: Option<String>,
    /// For every 10 there is a user, with 1,000 pending jobs
    #[arg(long, default_value_t = 10_000, value_parser = clap::value_parser!(u32).range(20..))]
    nodes: u32,
    /// How many ended jobs each user has
    #[arg(long, default_value_t = 5000, value_parser = clap::value_parser!(u32).range(10..))]
    history: u32,
    /// How long each rate is measured
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u64).range(1..))]
    seconds: u64,
    /// How many jobs end in the long run [default: twice as many as are pending]
    #[arg(long)]
    long_run: Option<u64>,
}

fn main() -> anyhow::Result<()> {
    let options = Options::parse();
    anyhow::ensure!(nix::unistd::geteuid().is_root(), "only a controller that runs as root serves many users");
    drover_transport::daemon::raise_descriptor_limit()?;
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(scenario::run(options))
}
