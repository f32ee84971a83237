//! `squeue`: lists jobs, or their steps.

mod arrays;
mod jobs;
mod options;
mod selection;
mod steps;

use std::ffi::OsString;
use std::rc::Rc;
use std::sync::Arc;

use drover_model::api::Cluster;
use drover_model::time::short_clock;
use drover_model::{Job, TimeLimit, Timestamp};
use drover_transport::now;
use jobs::{JobRow, Listed};
use options::Options;
pub use options::outline;
use serde_json::{Value, json};
use steps::StepRow;

use super::accounting::units::Units;
use super::{json, summary};
use crate::client::Client;
use crate::failure::{Failure, Outcome};
use crate::table::{Cell, Format, Layout, ranked};

/// What is the same for all rows of a listing.
struct Scene {
    now: Timestamp,
    /// Absent unless something needs it, which spares most polls a call.
    site: Option<Cluster>,
    units: Units,
    expands_patterns: bool,
    longest_indices: usize,
}

impl Scene {
    fn cluster_name(&self) -> &str {
        self.site.as_ref().map_or("", |site| &site.name)
    }
}

pub async fn run(arguments: &[OsString]) -> Outcome {
    let mut options = options::read(arguments)?;
    options.own.selection.check(&Client::new()?).await?;
    if options.own.lists_steps { list_steps(&options).await } else { list_jobs(&options).await }
}

async fn list_jobs(options: &Options) -> Outcome {
    let layout = jobs::COLUMNS.layout(&job_format(options))?;
    let order = jobs::COLUMNS.order(options.sort.as_deref().unwrap_or(if options.own.start { "S" } else { "P,t,-Q" }));
    if !order.unknown.is_empty() {
        return Ok(1);
    }
    let page = async |client: &Client| {
        let (jobs, scene) = look(client, options, &layout).await?;
        let mut rows = job_rows(jobs, &scene, options);
        if let Some(notation) = options.notation {
            let body = jobs_body(&rows, &scene, options.own.only_states);
            return Ok(notation.document(scene.cluster_name(), "squeue", body));
        }
        order.sort(&mut rows);
        Ok(layout.render(&rows, !options.no_header))
    };
    options.show(("squeue", "slurm_load_jobs error"), page).await
}

async fn list_steps(options: &Options) -> Outcome {
    let usual = Format::Letters("%.15i %.8j %.9P %.8u %.9M %N".into());
    let layout = steps::COLUMNS.layout(options.format.as_ref().unwrap_or(&usual))?;
    let order = steps::COLUMNS.order(options.sort.as_deref().unwrap_or("P,i"));
    let page = async |client: &Client| {
        let (jobs, scene) = look(client, options, &layout).await?;
        let mut rows: Vec<StepRow> = jobs.into_iter().flat_map(|job| StepRow::all_of(job, &scene)).collect();
        rows.retain(|row| options.own.selection.admits_step(&row.job, row.step()));
        order.sort(&mut rows);
        Ok(match options.notation {
            Some(notation) => notation.document(scene.cluster_name(), "squeue", steps_body(&rows, &scene)),
            None => layout.render(&rows, !options.no_header),
        })
    };
    options.show(("squeue", "slurm_get_job_steps error"), page).await
}

fn job_format(options: &Options) -> Format {
    let letters = |format: &str| Format::Letters(format.into());
    match (&options.format, &options.inherited_format) {
        (Some(format), _) => format.clone(),
        _ if options.own.start => letters("%.18i %.9P %.8j %.8u %.2t %.19S %.6D %20Y %R"),
        _ if options.own.only_states => letters("%.18i %.2t"),
        _ if options.long => letters("%.18i %.9P %.8j %.8u %.8T %.10M %.9l %.6D %R"),
        (_, Some(format)) => format.clone(),
        _ => letters("%.18i %.9P %.8j %.8u %.2t %.10M %.6D %R"),
    }
}

async fn look<R>(client: &Client, options: &Options, layout: &Layout<'_, R>) -> Result<(Vec<Job>, Rc<Scene>), Failure> {
    let (own, selection) = (&options.own, &options.own.selection);
    let mut jobs = if own.lists_steps {
        selection.jobs_with_steps(client).await?
    } else {
        selection.jobs(client, options.notation.is_none()).await?
    };
    let hides = options.hides_partitions() && !selection.reaches_hidden_partitions();
    let shows_cluster = layout.columns.iter().any(|column| column.field.title == "CLUSTER");
    let needs_site = options.notation.is_some() || (!jobs.is_empty() && (hides || shows_cluster || own.by_partition));
    let site = if needs_site { Some(client.site().await?) } else { None };
    if let Some(site) = site.as_ref().filter(|_| hides) {
        jobs.retain(|job| !summary::is_hidden(job, &site.partitions));
    }
    let (units, expands_patterns) = (own.units, own.expands_patterns);
    let scene = Scene { now: now(), site, units, expands_patterns, longest_indices: arrays::longest_indices() };
    Ok((jobs, Rc::new(scene)))
}

fn job_rows(mut jobs: Vec<Job>, scene: &Rc<Scene>, options: &Options) -> Vec<JobRow> {
    let own = &options.own;
    if own.unfolds {
        jobs = jobs.iter().flat_map(Job::unfolded).collect();
    } else if !own.keeps_elements_apart && options.notation.is_none() {
        jobs = arrays::fold(jobs);
    }
    let mut partitions = &[][..];
    if own.by_partition {
        jobs = jobs.iter().flat_map(|job| in_each_partition(job, &own.selection)).collect();
        partitions = scene.site.as_ref().map_or(partitions, |site| &site.partitions);
    }
    let jobs = Rc::new(jobs);
    let row = |(place, job): (usize, &Job)| {
        let tier = partitions.iter().find(|its| its.name == job.partition()).map_or(0, |its| its.priority_tier);
        JobRow { job: Listed(jobs.clone(), place), tier, scene: scene.clone() }
    };
    let mut rows = Vec::from_iter(jobs.iter().enumerate().map(row));
    rows.sort_by_key(|row| arrays::rank(&row.job));
    rows
}

fn in_each_partition(job: &Job, selection: &selection::Selection) -> impl Iterator<Item = Job> {
    job.partition().split(',').filter(|name| selection.admits_partition(name)).map(|name| {
        let mut job = job.clone();
        if job.partition() != name {
            Arc::make_mut(&mut job.spec).partition = name.into();
        }
        job
    })
}

fn jobs_body(rows: &[JobRow], scene: &Scene, only_states: bool) -> Value {
    let (cluster, now) = (scene.cluster_name(), json::instant(Some(scene.now)));
    if only_states {
        let state = |row: &JobRow| json!({"job_id": row.job.label(), "state": json::job_state(&row.job)});
        json!({"jobs": Value::from_iter(rows.iter().map(state))})
    } else {
        let jobs = Value::from_iter(rows.iter().map(|row| json::job(&row.job, cluster)));
        Value::from_iter([("jobs", jobs), ("last_backfill", now.clone()), ("last_update", now)])
    }
}

fn steps_body(rows: &[StepRow], scene: &Scene) -> Value {
    let cluster = scene.cluster_name();
    let steps = Value::from_iter(rows.iter().map(|row| json::step(&row.job, row.step(), cluster)));
    json!({"steps": steps, "last_update": json::instant(Some(scene.now))})
}

fn clock(seconds: u64) -> Cell {
    ranked(seconds, short_clock(seconds))
}

/// What is left of `limit` after `spent` seconds.
fn left_of(limit: TimeLimit, spent: u64) -> Cell {
    let left = limit.duration().map(|limit| limit.as_secs().saturating_sub(spent));
    left.map_or_else(|| ranked(u64::MAX, "UNLIMITED"), clock)
}
