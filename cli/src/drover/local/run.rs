//! Runs one script on a cluster that exists only for it.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use drover_model::api::Submission;
use drover_model::{Job, JobState, Reason};

use super::layout::Layout;
use super::{down, up};
use crate::client::Client;
use crate::failure::{Failure, Outcome};
use crate::signals::Signals;
use crate::slurm::sbatch;

const FOLLOW_INTERVAL: Duration = Duration::from_millis(50);

pub async fn run(script: PathBuf, mut arguments: Vec<OsString>) -> Outcome {
    let dir = tempfile::Builder::new().prefix("drover-").tempdir()?;
    let layout = Layout::at(dir.path())?;
    // A broken script is refused before anything is started.
    arguments.extend(["--".into(), script.into()]);
    let submission = prepare(&arguments, &layout)?;
    let outcome = Signals::listen()?.unless_ended(start_and_follow(&layout, submission)).await;
    let stopped = down::down(&layout).await;
    outcome.and_then(|status| Ok(stopped.map(|()| status)?))
}

/// The job finds this cluster's commands first, and leaves no output file behind unless it names one.
fn prepare(arguments: &[OsString], layout: &Layout) -> Result<Submission, Failure> {
    let path =
        [layout.bin().into(), std::env::var_os("PATH").unwrap_or_else(|| "/usr/bin:/bin".into())].join(":".as_ref());
    let environment = std::env::vars_os().filter(|(name, _)| name != "PATH").chain([("PATH".into(), path)]);
    let (mut submission, _) = sbatch::prepare(arguments, environment, io::stdin())?;
    let scratch = layout.dir.join("output").to_string_lossy().replace('%', "%%");
    for stream in submission.spec.batch.iter_mut().flat_map(|batch| [&mut batch.stdout, &mut batch.stderr]) {
        if stream == sbatch::DEFAULT_OUTPUT {
            stream.clone_from(&scratch);
        }
    }
    Ok(submission)
}

async fn start_and_follow(layout: &Layout, submission: Submission) -> Outcome {
    up::up(layout, super::settings::Wishes::default()).await?;
    let client = Client::at(&layout.gateway());
    let mut watch = client.watch(sbatch::submit(&client, submission).await?);
    let mut job = watch.next().await?;
    let (mut stdout, mut stderr) = (Tail::default(), Tail::default());
    loop {
        if let Some([_, output, errors]) = job.files().filter(|_| job.attempt.is_some()) {
            stdout.copy(&output, &job, io::stdout());
            if errors != output {
                stderr.copy(&errors, &job, io::stderr());
            }
        }
        match job.state() {
            state if state.has_ended() => return Ok(sbatch::final_status(&job)),
            JobState::Pending if job.hold.is_some() || job.reason == Reason::PartitionTimeLimit => {
                return Err(Failure::new(format!("the job would wait for ever: {}", job.reason_name())));
            }
            _ => job = tokio::time::timeout(FOLLOW_INTERVAL, watch.next()).await.unwrap_or(Ok(job))?,
        }
    }
}

/// Follows a file as it grows.
#[derive(Default)]
struct Tail(Option<File>);

impl Tail {
    fn copy(&mut self, path: &str, job: &Job, mut to: impl Write) {
        // Until the job has opened it, a file of that name holds the output of an earlier run.
        let is_this_jobs = |file: std::fs::Metadata| {
            let written = file.modified().map(drover_model::Timestamp::from);
            file.is_file() && written.is_ok_and(|written| written >= job.submitted - FOLLOW_INTERVAL)
        };
        if self.0.is_none() && std::fs::metadata(path).is_ok_and(is_this_jobs) {
            self.0 = File::open(path).ok();
        }
        if let Some(file) = &mut self.0 {
            io::copy(file, &mut to).and_then(|_| to.flush()).ok();
        }
    }
}
