//! Gets srun its step, and first a job if it is not in one.

use std::time::Duration;

use drover_model::api::{Charge, Edit, Grant, JobChange};
use drover_model::{AttemptId, Job, JobId, JobSpec, JobState, Reason, Refusal, Request, StepRequest, variables};
use drover_transport::daemon::unique_key;
use tokio::time::{Instant, timeout, timeout_at};

use crate::client::{Client, JobWatch};
use crate::failure::Failure;
use crate::output::complain;
use crate::signals::Signals;
use crate::slurm::job_options::JobOptions;

/// A wait shorter than this, as for the last step or job to be wound up, is not worth a message.
const MOMENT: Duration = Duration::from_millis(500);

pub fn surrounding_job(options: &JobOptions) -> Result<Option<JobId>, Failure> {
    let inherited =
        ["SLURM_JOB_ID", "SLURM_JOBID"].iter().find_map(|name| std::env::var(name).ok().filter(|id| !id.is_empty()));
    match (options.step.job, inherited) {
        (None, Some(id)) => id.parse().map(Some).map_err(|error| Failure::new(error).within("SLURM_JOB_ID")),
        (job, _) => Ok(job),
    }
}

pub fn warn_of_job_options<'a>(long_names: impl Iterator<Item = &'a str>) {
    const OF_JOBS: [&str; 7] = ["account", "comment", "constraint", "hold", "no-kill", "partition", "patience"];
    for name in long_names.filter(|name| OF_JOBS.contains(name)) {
        complain(format_args!("srun: warning: --{name} has no effect within a job"));
    }
}

fn step_request(job: JobId, options: &JobOptions, spec: &JobSpec, request: Request) -> Result<StepRequest, Failure> {
    Ok(StepRequest {
        job,
        from_attempt: std::env::var(variables::ATTEMPT).ok().and_then(|attempt| attempt.parse().ok()),
        key: unique_key()?,
        name: spec.name.clone(),
        // As in Slurm, -c and --exclusive imply --exact.
        exact: options.step.exact || request.exclusive || request.cpus_per_task.is_some(),
        overlap: options.step.overlap,
        distribution: options.distribution.as_ref().map(|spreading| spreading.over_nodes.clone()).unwrap_or_default(),
        request,
        ..StepRequest::default()
    })
}

/// Waits for the job's other steps to make room, and for a controller that is away.
pub async fn within(
    job: JobId,
    client: &Client,
    options: &JobOptions,
    spec: &JobSpec,
) -> Result<(Grant, JobWatch), Failure> {
    let client = client.clone().never_giving_up();
    let request = step_request(job, options, spec, spec.request.clone())?;
    let (began, mut changes, mut has_said_so) = (Instant::now(), None, false);
    let grant = loop {
        let is_late = options.step.immediate.is_some_and(|limit| began.elapsed() >= limit);
        match client.create_step(request.clone()).await {
            Ok(grant) => break grant,
            Err(error) if error.is_busy() && !is_late => {}
            Err(error) => return Err(Failure::new(error).within(format!("Unable to create step for job {job}"))),
        }
        if began.elapsed() >= MOMENT && !options.quiet && !std::mem::replace(&mut has_said_so, true) {
            complain(format_args!("srun: Job {job} step creation temporarily disabled, retrying ({})", Refusal::Busy));
        }
        let longest_wait = if has_said_so && options.step.immediate.is_none() { 60 * MOMENT } else { MOMENT };
        timeout(longest_wait, changes.get_or_insert_with(|| client.watch(job)).next()).await.ok();
    };
    if has_said_so {
        complain(format_args!("srun: Step created for job {job}"));
    }
    let watch = client.attend(Charge { attempt: grant.job.attempt_id(), step: Some(grant.step.id) });
    Ok((grant, watch))
}

pub async fn alone(
    client: &Client,
    options: &JobOptions,
    spec: &JobSpec,
    signals: &mut Signals,
) -> Result<(Grant, JobWatch), Failure> {
    let unable = |failure: Failure| failure.within("Unable to allocate resources");
    let submission = options.submission(spec.clone(), None)?;
    let submitted = signals.unless_ended(async { Ok(client.submit(submission).await?) }).await.map_err(unable)?;
    submitted.warning.iter().for_each(|warning| complain(format_args!("srun: warning: {warning}")));
    let job = submitted.job;
    let mut watch = client.attend(Charge { attempt: AttemptId { job, number: 0 }, step: None });
    let allotted = async {
        await_start(job, &mut watch, options).await?;
        let request = step_request(job, options, spec, Request::default())?;
        Ok(client.clone().never_giving_up().create_step(request).await?)
    };
    match signals.unless_ended(allotted).await {
        Ok(grant) => Ok((grant, watch)),
        Err(failure) => {
            // Leaving would cancel the job too, but not before srun has returned.
            timeout(MOMENT, client.change_jobs(vec![JobChange { job, indices: None, edit: Edit::Cancel }])).await.ok();
            Err(unable(failure))
        }
    }
}

async fn await_start(id: JobId, watch: &mut JobWatch, options: &JobOptions) -> Result<(), Failure> {
    let mut decide_at = Some(Instant::now() + options.step.immediate.unwrap_or(MOMENT));
    let (mut is_overdue, mut has_said_so) = (false, false);
    let mut latest: Option<Job> = None;
    loop {
        match decide_at {
            Some(deadline) => match timeout_at(deadline, watch.next()).await {
                Ok(job) => latest = Some(job?),
                Err(_) => (decide_at, is_overdue) = (None, true),
            },
            None => latest = Some(watch.next().await?),
        }
        let Some(job) = &latest else { continue };
        let is_kept_waiting = is_overdue && (job.reason != Reason::None || job.hold.is_some());
        match job.state() {
            JobState::Pending if is_kept_waiting && options.step.immediate.is_some() => {
                return Err(Refusal::Busy.into());
            }
            JobState::Pending if is_kept_waiting && !options.quiet && !has_said_so => {
                complain(format_args!("srun: job {id} queued and waiting for resources"));
                has_said_so = true;
            }
            JobState::Pending | JobState::Configuring => {}
            JobState::Running => break,
            _ => {
                let detail = job
                    .cause()
                    .and_then(|cause| cause.detail())
                    .map(|detail| format!(": {detail}"))
                    .unwrap_or_default();
                return Err(Failure::new(format!("Job allocation {id} has been revoked{detail}")));
            }
        }
    }
    if has_said_so {
        complain(format_args!("srun: job {id} has been allocated resources"));
    }
    Ok(())
}
