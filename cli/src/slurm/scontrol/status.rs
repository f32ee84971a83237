//! The commands that ask how things stand: `ping`, `completing` and `wait_job`.

use std::time::{Duration, Instant};

use drover_model::api::{Cluster, JobFilter};
use drover_model::time::long_clock;
use drover_model::{Job, JobState, NodeName, NodeState, hostlist};
use drover_transport::now;
use serde_json::json;

use super::{Console, Done, Voice, during, job_list, show};
use crate::failure::Failure;
use crate::output::{complain, local_time, print};

/// Monitors ping, and want to hear of an absence sooner than a command that waits out a restart.
const PING_PATIENCE: Duration = Duration::from_secs(5);

pub async fn ping(console: &mut Console) -> Done {
    let began = Instant::now();
    let answer = match tokio::time::timeout(PING_PATIENCE, console.client.site()).await {
        Ok(answer) => answer.map_err(|error| error.to_string()),
        Err(_) => Err(format!("Unable to contact slurm controller: no answer in {} s", PING_PATIENCE.as_secs())),
    };
    let site = answer.inspect_err(|why| console.object(why)).ok();
    let Some(notation) = console.options.notation else { return print(controller_line(site.as_ref())) };
    let ping = json!({
        "hostname": site.as_ref().map(|site| site.listen.to_string()).unwrap_or_default(),
        "pinged": if site.is_some() { "UP" } else { "DOWN" },
        "responding": site.is_some(),
        "latency": began.elapsed().as_micros() as u64,
        "mode": "primary",
        "primary": true,
    });
    show::print_document(notation, &site.map(|site| site.name).unwrap_or_default(), "pings", [ping].into_iter())
}

/// Only the controller knows its address, so without an answer there is none to show.
pub fn controller_line(site: Option<&Cluster>) -> String {
    match site {
        Some(site) => format!("Slurmctld(primary) at {} is UP\n", site.listen),
        None => "Slurmctld(primary) at (null) is DOWN\n".into(),
    }
}

pub async fn completing(console: &Console) -> Done {
    let jobs =
        job_list::load(console, JobFilter { states: vec![JobState::Completing], ..JobFilter::default() }).await?;
    let cluster = console.client.cluster().await.map_err(during("slurm_load_node error"))?;
    print(jobs.iter().map(|job| completing_line(job, &cluster)).collect::<String>())
}

fn completing_line(job: &Job, cluster: &Cluster) -> String {
    let is_down = |name: &&NodeName| cluster.node(name).is_none_or(|status| status.state() == NodeState::Down);
    let (down, busy): (Vec<_>, Vec<_>) = job.occupied().map(|share| &share.node).partition(is_down);
    let ended = job.ended().unwrap_or_else(now);
    let waited = long_clock(now().seconds_since(ended));
    let mut line = format!("JobId={} EndTime={} CompletingTime={waited} ", job.id, local_time(ended));
    for (state, nodes) in [("COMPLETING", busy), ("DOWN", down)] {
        if !nodes.is_empty() {
            line += &format!("Nodes({state})={} ", hostlist::compress(nodes));
        }
    }
    line + "\n"
}

/// Like Slurm's, it waits for the nodes of a job that has them, and not for a pending job to start.
pub async fn wait_job(console: &Console, id: &str) -> Done {
    let job = job_list::one(console, id).await;
    let mut job = job.map_err(|failure| failure.within(format_args!("scontrol: Problem running job {id}")))?;
    if job.state() == JobState::Configuring {
        let mut watch = console.client.watch(job.id);
        while job.state() == JobState::Configuring {
            job = watch.next().await?;
        }
    }
    match job.state() {
        JobState::Running | JobState::Suspended if console.options.voice == Voice::Quiet => {}
        JobState::Running | JobState::Suspended => complain(format_args!("scontrol: Nodes are ready for job {id}")),
        state => return Err(Failure::new(format!("scontrol: Job {id} no longer running: it is {}", state.name()))),
    }
    Ok(())
}
