//! The job that an `srun` or an `salloc` makes for itself, and the wait for it to start.

use std::fmt::Display;
use std::time::Duration;

use drover_model::api::{Charge, Edit, JobChange};
use drover_model::text::{printable, whole_number};
use drover_model::{Allocation, AttemptId, Job, JobId, JobSpec, JobState, Reason, Refusal, SpellingError};
use tokio::time::{Instant, timeout, timeout_at};

use super::job_options::{Command, JobOptions};
use crate::client::{Client, JobWatch};
use crate::failure::Failure;
use crate::options::{Opt, opt, set};
use crate::output::complain;
use crate::signals::Signals;

/// A wait shorter than this, as for the last step or job to be wound up, is not worth a message.
pub const MOMENT: Duration = Duration::from_millis(500);

pub const IMMEDIATE: Opt<JobOptions> =
    opt("-I, --immediate[=SECONDS]", "give up unless resources are free by then", |o, v| {
        set(
            &mut o.allocation.immediate,
            Some(seconds(if v.is_empty() { "1" } else { v })?).filter(|wait| !wait.is_zero()),
        )
    });

pub fn seconds(text: &str) -> Result<Duration, SpellingError> {
    let seconds = whole_number::<u32>(text).ok_or_else(|| SpellingError::new(text, "a number of seconds"))?;
    Ok(Duration::from_secs(seconds.into()))
}

impl JobOptions {
    pub fn inform(&self, message: impl Display) {
        if !self.quiet {
            complain(format_args!("{}: {message}", self.command.name()));
        }
    }
}

/// For when `--immediate` has run out.
pub fn busy() -> Failure {
    let chosen = std::env::var("SLURM_EXIT_IMMEDIATE").ok().and_then(|text| whole_number(&text));
    Failure::new(Refusal::Busy).with_status(chosen.filter(|status| *status > 0).unwrap_or(1))
}

pub fn revoked(job: JobId) -> String {
    format!("Job allocation {job} has been revoked.")
}

/// Gives the job once it runs. Unless it is detached, it is cancelled when this process goes away.
pub async fn obtain(
    client: &Client,
    options: &JobOptions,
    spec: JobSpec,
    signals: &mut Signals,
) -> Result<(Job, JobWatch), Failure> {
    let is_detached = spec.allocation == Some(Allocation::Detached);
    let submission = options.submission(spec, None)?;
    let submit = async { client.submit(submission).await.map_err(|error| options.command.refusal(error)) };
    let submitted = signals.unless_ended(submit).await?;
    for warning in submitted.warning.iter().flat_map(|text| text.lines()) {
        complain(format_args!("{}: warning: {}", options.command.name(), printable(warning)));
    }
    let id = submitted.job;
    let charge = Charge { attempt: AttemptId { job: id, number: 0 }, step: None };
    let mut watch = if is_detached { client.watch(id) } else { client.attend(charge) };
    let started = signals.unless_ended(async { Ok(await_start(id, &mut watch, options).await) }).await;
    match started.unwrap_or_else(|_| Err(Failure::new(revoked(id)).led_by(options.command.name()))) {
        Ok(job) => Ok((job, watch)),
        Err(failure) => Err(give_up(client, id, failure).await),
    }
}

/// Leaving would cancel an attended job too, but not before the command has returned.
pub async fn give_up(client: &Client, job: JobId, failure: Failure) -> Failure {
    timeout(4 * MOMENT, client.change_jobs(vec![JobChange { job, indices: None, edit: Edit::Cancel }])).await.ok();
    failure
}

async fn await_start(id: JobId, watch: &mut JobWatch, options: &JobOptions) -> Result<Job, Failure> {
    let immediate = options.allocation.immediate;
    let mut decide_at = Some(Instant::now() + immediate.unwrap_or(MOMENT));
    let (mut latest, mut has_said_so) = (None, false);
    loop {
        match decide_at {
            Some(deadline) => match timeout_at(deadline, watch.next()).await {
                Ok(job) => latest = Some(job?),
                Err(_) => decide_at = None,
            },
            None => latest = Some(watch.next().await?),
        }
        let Some(job) = &latest else { continue };
        let is_kept_waiting = decide_at.is_none() && (job.reason != Reason::None || job.hold.is_some());
        match job.state() {
            JobState::Pending if is_kept_waiting && immediate.is_some() => {
                return Err(busy().within("Unable to allocate resources"));
            }
            JobState::Pending if is_kept_waiting && !std::mem::replace(&mut has_said_so, true) => {
                if options.command == Command::Salloc {
                    options.inform(format_args!("Pending job allocation {id}"));
                }
                options.inform(format_args!("job {id} queued and waiting for resources"));
            }
            JobState::Pending | JobState::Configuring => {}
            JobState::Running | JobState::Suspended => {
                if has_said_so {
                    options.inform(format_args!("job {id} has been allocated resources"));
                }
                return Ok(job.clone());
            }
            _ => {
                let detail = job.cause().and_then(|cause| cause.detail()).unwrap_or_default();
                return Err(Failure::new(format!("{}\n{detail}", revoked(id))).led_by(options.command.name()));
            }
        }
    }
}
