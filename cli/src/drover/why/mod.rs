//! `drover why JOB|NODE`: how it stands, in plain words, and what to do about it.

mod explanation;
mod job;
mod losses;
mod node;
mod room;
mod waiting;

use drover_model::api::{Cluster, JobFilter, NodeStatus};
use drover_model::text::{excerpt, joined, likely};
use drover_model::{Job, JobRef, hostlist};
use serde_json::Value;

use crate::client::{CallError, Client};
use crate::failure::{Failure, Outcome};
use crate::output::print;

#[derive(clap::Args)]
pub struct Arguments {
    /// A node, or a job such as 12 or 12_3
    #[arg(value_name = "JOB|NODE")]
    name: String,
    /// Take the name for a job's
    #[arg(long, conflicts_with = "node")]
    job: bool,
    /// Take the name for a node's
    #[arg(long)]
    node: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(arguments: Arguments) -> Outcome {
    let (client, name) = (Client::new()?, arguments.name.as_str());
    let cluster = client.cluster().await?;
    let status = name.parse().ok().filter(|_| !arguments.job).and_then(|name| cluster.node(&name));
    let reference: Option<JobRef> = name.parse().ok().filter(|_| !arguments.node);
    let jobs = match &reference {
        Some(named) => look_up(&client, named.clone(), None).await?,
        None => Vec::new(),
    };
    let explanation = match (status, reference.filter(|_| !jobs.is_empty())) {
        (Some(status), None) => node::explain(&client, &cluster, status).await?,
        (None, Some(reference)) => job::explain(&client, &cluster, reference, &jobs).await?,
        (Some(_), Some(_)) => {
            return Err(Failure::new(format!("{name} is both a job and a node; add --job or --node")));
        }
        (None, None) => {
            let sought = match arguments {
                Arguments { job: true, .. } => "job",
                Arguments { node: true, .. } => "node",
                _ => "job or node",
            };
            let hint = hint(&client, &cluster, &arguments).await?.map(|hint| format!("; {hint}"));
            return Err(Failure::new(format!("there is no {sought} '{}'{}", excerpt(name), hint.unwrap_or_default())));
        }
    };
    print(if arguments.json { format!("{:#}\n", explanation.json()) } else { explanation.text() }).map(|()| 0)
}

/// The job, or the parts of an array, with all that an explanation needs.
pub async fn look_up(client: &Client, named: JobRef, most: Option<u32>) -> Result<Vec<Job>, CallError> {
    let filter = JobFilter { most, ..JobFilter::naming(vec![named]) };
    client.jobs(JobFilter { without_steps: true, with_obstacles: true, with_forecasts: true, ..filter }).await
}

/// What `--json` prints.
pub async fn of_job(client: &Client, cluster: &Cluster, named: JobRef, parts: &[Job]) -> Result<Value, CallError> {
    Ok(job::explain(client, cluster, named, parts).await?.json())
}

pub async fn of_node(client: &Client, cluster: &Cluster, status: &NodeStatus) -> Result<Value, CallError> {
    Ok(node::explain(client, cluster, status).await?.json())
}

/// What may have been meant by a name that is nobody's.
async fn hint(client: &Client, cluster: &Cluster, arguments: &Arguments) -> Result<Option<String>, Failure> {
    let name = arguments.name.as_str();
    if !arguments.node {
        if let Some(job) = name.split_once('.').and_then(|(job, _)| job.parse::<JobRef>().ok()) {
            return Ok(Some(format!("for a step, ask about its job, {job}")));
        }
        let called = client.jobs(JobFilter { names: vec![name.into()], without_steps: true, ..Default::default() });
        let ids = joined(called.await?.iter().take(5).map(|job| job.reference()), ", ");
        if !ids.is_empty() {
            return Ok(Some(format!("give the id of a job with that name: {ids}")));
        }
    }
    if arguments.job || name.parse::<JobRef>().is_ok() {
        return Ok(None);
    }
    if hostlist::expand_set(name).is_ok_and(|names| names.len() > 1) {
        return Ok(Some("name one at a time, or list nodes with `drover health`".into()));
    }
    let known = cluster.nodes.iter().map(|status| status.node.name.as_str());
    Ok(likely(name, known).map(|meant| format!("did you mean '{meant}'?")))
}
