//! `drover local`: a real cluster on one host, on loopback.

mod down;
mod layout;
mod run;
mod settings;
mod starter;
mod up;

use std::ffi::OsString;
use std::path::PathBuf;

use layout::Layout;

use crate::failure::Outcome;
use crate::output::print;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Start the cluster, or whatever of it is not running
    Up {
        /// Where the cluster keeps everything; source DIR/env to use it
        #[arg(long)]
        dir: PathBuf,
        #[command(flatten)]
        wishes: settings::Wishes,
    },
    /// Stop the cluster and its running jobs; the queue is kept
    Down {
        #[arg(long)]
        dir: PathBuf,
    },
    /// Start a cluster, run one script on it, show its output, and stop the cluster
    Run {
        script: PathBuf,
        /// Options for sbatch
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        sbatch_options: Vec<OsString>,
    },
}

pub async fn run(command: Command) -> Outcome {
    match command {
        Command::Up { dir, wishes } => {
            let layout = Layout::at(&dir)?;
            let nodes = up::up(&layout, wishes).await?;
            print(format!("{nodes} up. To use the cluster: . {}\n", layout::quoted(&layout.env())?)).map(|()| 0)
        }
        Command::Down { dir } => Ok(down::down(&Layout::at(&dir)?).await.map(|()| 0)?),
        Command::Run { script, sbatch_options } => run::run(script, sbatch_options).await,
    }
}
