//! `drover db`: backs the database up, restores it, and moves it. It runs on a controller's host.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use drover_controller::AUTHORITY_FILES;
use drover_controller::store::{self, Backup, Wishes};
use drover_model::JobId;
use drover_model::config::database_url;
use drover_model::text::counted;
use drover_transport::daemon::{PidFile, Role, create_dir, write_private};

use super::installation::Installation;
use crate::failure::Outcome;
use crate::output::{complain, local_time, print};

#[derive(clap::Args)]
pub struct Place {
    #[command(flatten)]
    installation: Installation,
    /// The controller's [default: under /var/lib/drover, or without root ~/.local/state/drover]
    #[arg(long, value_name = "DIR")]
    state_dir: Option<PathBuf>,
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write the database and the cluster's keys to a file, also while the controller runs
    Backup {
        file: PathBuf,
        #[command(flatten)]
        place: Place,
    },
    /// Make the database of a stopped controller from a backup, with its jobs held for review
    Restore {
        file: PathBuf,
        /// Replace a database that has jobs or nodes, and the keys of another cluster
        #[arg(long)]
        force: bool,
        /// The id of the next job [default: above any that can have been given out]
        #[arg(long, value_name = "ID", value_parser = clap::value_parser!(u64).range(1..1 << 62))]
        next_job_id: Option<u64>,
        #[command(flatten)]
        place: Place,
    },
    /// Copy the database of a stopped controller into an empty one, as from SQLite to Postgres
    Copy {
        /// postgres://... or sqlite://PATH; PGPASSWORD or ~/.pgpass keeps a password off the command line
        #[arg(value_name = "URL")]
        to: String,
        #[command(flatten)]
        place: Place,
    },
}

impl Place {
    /// The state directory and the database's URL.
    fn find(self) -> anyhow::Result<(PathBuf, String)> {
        let state_dir = std::path::absolute(self.state_dir.unwrap_or_else(|| Role::Controller.default_state_dir()))?;
        let config = (self.installation.into_source(&state_dir, None)?.0)()?;
        let url = drover_controller::database_url(&config, &state_dir);
        Ok((state_dir, url))
    }
}

/// A store's error quotes its cause, which would otherwise be said twice.
fn failed(what: String) -> impl FnOnce(store::StoreError) -> anyhow::Error {
    move |error| anyhow::anyhow!("{what}: {error}")
}

pub async fn run(command: Command) -> Outcome {
    let report = match command {
        Command::Backup { file, place } => back_up(&file, place).await?,
        Command::Restore { file, force, next_job_id, place } => {
            restore(&file, force, next_job_id.map(JobId), place).await?
        }
        Command::Copy { to, place } => {
            let (to, (_, from)) = (database_url(&to).map_err(anyhow::Error::msg)?, place.find()?);
            let jobs = store::copy(&from, &to).await.map_err(failed("cannot copy the database".into()))?;
            format!("Copied {}. Set `database` to the new URL, and start the controller.\n", counted(jobs, "job"))
        }
    };
    print(report).map(|()| 0)
}

async fn back_up(file: &Path, place: Place) -> anyhow::Result<String> {
    let (state_dir, url) = place.find()?;
    let read = |name: &&str| std::fs::read(state_dir.join(name)).map(|content| (name.to_string(), content));
    let keys = AUTHORITY_FILES.iter().map(read).collect::<Result<Vec<_>, _>>();
    let jobs = store::back_up(&url, file, keys.as_deref().unwrap_or_default()).await;
    let jobs = jobs.map_err(failed("cannot back the database up".into()))?;
    if let Err(error) = keys {
        complain(format!("drover: warning: the backup lacks the cluster's keys: {}: {error}", state_dir.display()));
    }
    Ok(format!("Wrote {} to {}.\n", counted(jobs, "job"), file.display()))
}

async fn restore(file: &Path, force: bool, next_job_id: Option<JobId>, place: Place) -> anyhow::Result<String> {
    let (state_dir, url) = place.find()?;
    let backup = Backup::open(file).await.map_err(failed(format!("cannot restore {}", file.display())))?;
    create_dir(&state_dir, 0o711).with_context(|| format!("cannot create {}", state_dir.display()))?;
    let _claim = PidFile::claim(&state_dir.join("pid")).context("stop the controller first")?;
    let keys: Vec<_> =
        backup.files.iter().filter(|(name, _)| AUTHORITY_FILES.contains(&name.as_str())).cloned().collect();
    let differs =
        |(name, content): &(String, Vec<u8>)| std::fs::read(state_dir.join(name)).is_ok_and(|it| it != *content);
    if keys.iter().any(differs) && !force {
        bail!("{} has the keys of another cluster; --force replaces them", state_dir.display());
    }
    let (taken, wishes) =
        (local_time(backup.taken_at), Wishes { replaces: force, next_job_id, scratch_dir: &state_dir });
    let restored = backup.restore(&url, wishes).await.map_err(failed(format!("cannot restore {}", file.display())))?;
    for (name, content) in keys {
        write_private(&state_dir.join(&name), &content).with_context(|| format!("cannot write {name}"))?;
    }
    Ok(format!(
        "Restored the backup of {taken}. The next job id is {}.\n\
         Held for review: {}, which may have run or been cancelled since. `scontrol release` lets one go.\n",
        restored.next_job_id,
        counted(restored.held_jobs, "job")
    ))
}
