//! What runs on this host: `listpids`, `pidinfo` and `show aliases`.

use drover_model::api::{Cluster, JobFilter};
use drover_model::tasks::Process;
use drover_model::text::{excerpt, joined, whole_number};
use drover_model::{Job, NodeName, Refusal, Step};
use drover_transport::now;

use super::{Console, Done, during, job_list};
use crate::failure::Failure;
use crate::options::values::own_uid;
use crate::output::{local_time, print};
use crate::slurm::selector::Selector;
use crate::slurm::{node_summary, people};

/// A process, and the job and step that it belongs to.
struct Sighting<'a> {
    job: &'a Job,
    step: &'a Step,
    node: NodeName,
    process: Process,
}

pub async fn list(console: &Console, wanted: Option<&str>, node: Option<&str>) -> Done {
    let wanted: Option<Selector> = wanted.filter(|text| *text != "*").map(str::parse).transpose()?;
    let nodes = match node {
        Some(name) => vec![name.parse()?],
        None => nodes_here(console).await?,
    };
    let jobs = jobs_on(console, &nodes, wanted.as_ref()).await?;
    let seen = look(console, &jobs, &nodes, wanted.as_ref()).await?;
    print(line(["PID", "JOBID", "STEPID", "LOCALID", "GLOBALID"].map(String::from)))?;
    print(seen.iter().map(|sighting| line(sighting.cells())).collect::<String>())?;
    let place = joined(&nodes, ",");
    match (seen.is_empty(), wanted) {
        (false, _) => Ok(()),
        (true, None) => Err(Failure::new(format!("No job steps exist on node {place}."))),
        (true, Some(wanted)) => Err(Failure::new(format!("There are no steps for job {wanted} on node {place}."))),
    }
}

pub async fn owner_of(console: &Console, pid: &str) -> Done {
    let pid: u32 = whole_number(pid).ok_or_else(|| Failure::new(format!("Invalid process id: {}", excerpt(pid))))?;
    let nodes = nodes_here(console).await?;
    let jobs = jobs_on(console, &nodes, None).await?;
    let seen = look(console, &jobs, &nodes, None).await?;
    let found = seen.iter().find(|sighting| sighting.process.pid == pid);
    let job = found.ok_or(Refusal::UnknownJob).map_err(during("slurm_pid2jobid error"))?.job;
    print(match job.limit_reached().zip(job.time_left(now())) {
        Some((end, left)) => {
            format!("Slurm job id {} ends at {}\nslurm_get_rem_time is {}\n", job.id, local_time(end), left.as_secs())
        }
        None => format!("Slurm job id {} has no time limit\n", job.id),
    })
}

pub async fn aliases(console: &Console, host: Option<&str>) -> Done {
    let cluster = cluster(console).await?;
    let nodes = match host.filter(|host| node_summary::this_host().is_none_or(|own| own.as_str() != *host)) {
        Some(host) => Vec::from_iter(host.parse().ok().filter(|name| cluster.node(name).is_some())),
        None => node_summary::nodes_here(&cluster),
    };
    if nodes.is_empty() { Ok(()) } else { print(joined(nodes, " ") + "\n") }
}

async fn cluster(console: &Console) -> Result<Cluster, Failure> {
    console.client.cluster().await.map_err(during("slurm_load_node error"))
}

async fn nodes_here(console: &Console) -> Result<Vec<NodeName>, Failure> {
    let nodes = node_summary::nodes_here(&cluster(console).await?);
    Some(nodes).filter(|nodes| !nodes.is_empty()).ok_or_else(|| Failure::new("This host is no node of the cluster"))
}

/// Unless a job is named, only root is shown other people's.
async fn jobs_on(console: &Console, nodes: &[NodeName], wanted: Option<&Selector>) -> Result<Vec<Job>, Failure> {
    let jobs = Vec::from_iter(wanted.map(|wanted| wanted.job.clone()));
    let users = Vec::from_iter((wanted.is_none() && !people::is_root()).then(own_uid));
    job_list::load(console, JobFilter { jobs, users, nodes: nodes.to_vec(), ..JobFilter::default() }).await
}

async fn look<'a>(
    console: &Console,
    jobs: &'a [Job],
    nodes: &[NodeName],
    wanted: Option<&Selector>,
) -> Result<Vec<Sighting<'a>>, Failure> {
    let is_wanted = |step: &&Step| {
        wanted.is_none_or(|wanted| wanted.includes(step.id)) && nodes.iter().any(|node| step.share_on(node).is_some())
    };
    let mut seen = Vec::new();
    for (job, step) in jobs.iter().flat_map(|job| job.steps().iter().filter(is_wanted).map(move |step| (job, step))) {
        let by_node = match console.client.measure(job.id, Some(step.id)).await {
            Ok(measured) => measured.processes,
            // It has ended since it was listed.
            Err(failure) if failure.message == Refusal::UnknownJob.to_string() => continue,
            Err(failure) => return Err(failure.within(format_args!("StepId={}.{}", job.id, step.id))),
        };
        for (node, processes) in by_node.into_iter().filter(|(node, _)| nodes.contains(node)) {
            seen.extend(processes.into_iter().map(|process| Sighting { job, step, node: node.clone(), process }));
        }
    }
    Ok(seen)
}

impl Sighting<'_> {
    fn cells(&self) -> [String; 5] {
        let Sighting { job, step, node, process } = self;
        let ranks = step.share_on(node).map_or(&[][..], |share| &share.ranks);
        let place = ranks.iter().position(|rank| Some(*rank) == process.rank);
        let [local, global] = [place.map(|place| place.to_string()), process.rank.map(|rank| rank.to_string())]
            .map(|id| id.unwrap_or_else(|| "-".into()));
        [process.pid.to_string(), job.id.to_string(), step.id.to_string(), local, global]
    }
}

fn line([pid, job, step, local, global]: [String; 5]) -> String {
    format!("{pid:8} {job:8} {step:8} {local:7} {global:8}\n")
}
