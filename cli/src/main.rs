//! One binary for everything. Called as `sbatch`, or as `drover sbatch`, it is sbatch.

mod client;
mod drover;
mod failure;
mod options;
mod output;
mod signals;
mod slurm;
mod table;
mod views;
mod web;

use std::ffi::OsString;
use std::path::Path;

fn main() {
    let arguments: Vec<OsString> = std::env::args_os().collect();
    let named_at = |index: usize| {
        let name = Path::new(arguments.get(index)?).file_name()?;
        Some((slurm::COMMANDS.iter().find(|command| name == command.name)?, &arguments[index + 1..]))
    };
    let (name, outcome) = match named_at(0).or_else(|| named_at(1)) {
        Some((command, arguments)) => (command.name, (command.run)(arguments)),
        None => ("drover", drover::run()),
    };
    let status = outcome.unwrap_or_else(|failure| failure.report(name));
    std::process::exit(status.into());
}

/// Runs a command's one future. A single thread starts faster than a pool, and a command mostly waits.
fn block_on(command: impl Future<Output = failure::Outcome>) -> failure::Outcome {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(command);
    // Dropping it would wait for blocked threads, and close streams in a way that peers take for a goodbye.
    std::mem::forget(runtime);
    outcome
}
