//! `show job` and `show step`.

use drover_model::api::{JobFilter, RECENT};
use drover_model::{Job, JobRef, Refusal, Timestamp};
use drover_transport::now;

use super::{job, print_document, print_records, sees_hidden, step};
use crate::failure::Failure;
use crate::slurm::scontrol::{Console, Done, during, job_list};
use crate::slurm::selector::Selector;
use crate::slurm::{json, summary};

pub async fn jobs(console: &mut Console, id: Option<&str>) -> Done {
    let invalid = |_| Failure::new(Refusal::UnknownJob).within("scontrol_print_job error");
    // Slurm takes an empty id, as from an unset variable, for none.
    let wanted: Option<JobRef> = id.filter(|id| !id.is_empty()).map(str::parse).transpose().map_err(invalid)?;
    let mut jobs = find_jobs(console, wanted.as_ref(), Some(now() - RECENT)).await?;
    // The part of an array that has the array's id comes first.
    jobs.sort_by_key(|job| wanted.as_ref().is_some_and(|wanted| wanted.id != job.id));
    if let Some(notation) = console.options.notation {
        let cluster = console.client.site().await?.name;
        return print_document(notation, &cluster, "jobs", jobs.iter().map(|job| json::job(job, &cluster)));
    }
    match (jobs.is_empty(), wanted) {
        (true, None) => console.remark("No jobs in the system"),
        (true, Some(wanted)) if wanted.indices.is_some() => console.not_found("Job", wanted),
        (true, Some(_)) => {
            console.object(format_args!("slurm_load_jobs error: {}", Refusal::UnknownJob));
            Ok(())
        }
        (false, _) => print_records(console, jobs.iter().map(|job| job::record(job, console.options.details))),
    }
}

pub async fn steps(console: &mut Console, id: Option<&str>) -> Done {
    let invalid = || Failure::new(Refusal::UnknownJob).within("slurm_get_job_steps error");
    let wanted: Option<Selector> = id.map(str::parse).transpose().map_err(|_| invalid())?;
    let jobs = find_jobs(console, wanted.as_ref().map(|wanted| &wanted.job), None).await?;
    let steps = jobs.iter().flat_map(|job| job.steps().iter().map(move |step| (job, step)));
    let steps: Vec<_> = steps.filter(|(_, step)| wanted.as_ref().is_none_or(|it| it.includes(step.id))).collect();
    if let Some(notation) = console.options.notation {
        let cluster = console.client.site().await?.name;
        let steps = steps.iter().map(|(job, step)| json::step(job, step, &cluster));
        return print_document(notation, &cluster, "steps", steps);
    }
    match (steps.is_empty(), id) {
        (true, None) => console.remark("No job steps in the system"),
        (true, Some(_)) if jobs.is_empty() => Err(invalid()),
        (true, Some(id)) => console.not_found("Job step", id),
        (false, _) => print_records(console, steps.iter().map(|(job, step)| step::record(job, step))),
    }
}

/// The wanted job, or else all that are in sight and live or ended since `ended_since`.
async fn find_jobs(
    console: &Console,
    wanted: Option<&JobRef>,
    ended_since: Option<Timestamp>,
) -> Result<Vec<Job>, Failure> {
    if let Some(wanted) = wanted {
        return job_list::load(console, JobFilter::naming(vec![wanted.clone()])).await;
    }
    let mut jobs = job_list::load(console, JobFilter { ended_since, ..JobFilter::default() }).await?;
    if !sees_hidden(console) {
        let partitions = console.client.site().await.map_err(during("slurm_load_jobs error"))?.partitions;
        jobs.retain(|job| !summary::is_hidden(job, &partitions));
    }
    Ok(jobs)
}
