//! The cluster and its jobs as the JSON API and `drover top --json` give them. Instants are seconds since 1970.

use drover_model::api::{Cluster, JobRecord, NodeStatus, Statistics};
use drover_model::{Job, JobState, Node, Resources, Step, Timestamp, Traffic, Usage};
use drover_transport::now;
use serde_json::{Value, json};

use crate::slurm::summary;

/// The states of a job that has nodes.
pub const STARTED: [JobState; 4] =
    [JobState::Configuring, JobState::Running, JobState::Suspended, JobState::Completing];

pub fn seconds(instant: Timestamp) -> i64 {
    instant.0 / 1000
}

/// What jobs have, and what there is.
pub fn use_of(cluster: &Cluster) -> (Resources, Resources) {
    let nodes = cluster.nodes.iter();
    (nodes.clone().map(|status| status.allocated).sum(), nodes.map(|status| status.node.resources).sum())
}

pub fn trouble(node: &Node) -> Option<String> {
    node.reason().or_else(|| node.is_silent().then(|| "not responding".into())).or_else(|| node.restriction())
}

fn amounts(Resources { cpus, memory, gpus }: Resources) -> Value {
    json!({ "cpus": cpus, "gpus": gpus, "memory_mb": memory })
}

pub fn cluster(cluster: &Cluster, counts: &Statistics) -> Value {
    let (allocated, total) = use_of(cluster);
    json!({
        "name": cluster.name,
        "running": counts.running,
        "pending": counts.pending,
        "allocated": amounts(allocated),
        "total": amounts(total),
        "nodes": Value::from_iter(cluster.nodes.iter().map(node)),
    })
}

pub fn node(status: &NodeStatus) -> Value {
    json!({
        "name": status.node.name,
        "state": status.state().name(),
        "silent": status.node.is_silent(),
        "trouble": trouble(&status.node),
        "allocated": amounts(status.allocated),
        "total": amounts(status.node.resources),
    })
}

pub fn job(job: &Job) -> Value {
    json!({
        "id": job.reference().to_string(),
        "label": job.label(),
        "count": job.count(),
        "name": job.spec.name,
        "user": job.owner.name,
        "account": job.spec.account,
        "partition": job.partition(),
        "state": job.state().name(),
        "ended": job.ended().filter(|_| job.state().has_ended()).map(seconds),
        "reason": Some(job.reason_name()).filter(|reason| reason != "None"),
        "submitted": seconds(job.submitted),
        "started": job.started().map(seconds),
        "elapsed": job.elapsed_seconds(now()),
        "time_limit": job.time_limit().duration().map(|limit| limit.as_secs()),
        "exit": job.attempt.as_ref().and_then(|attempt| attempt.exit),
        "nodes": job.node_list(),
        "node_count": summary::nodes(job),
        "resources": amounts(summary::resources(job)),
    })
}

fn usage(usage: &Usage) -> Value {
    let used = json!({
        "cpu_seconds": usage.cpu_millis.total as f64 / 1000.0,
        "peak_task_bytes": usage.resident_bytes.max,
        "read_bytes": usage.read_bytes.total,
        "written_bytes": usage.written_bytes.total,
    });
    if usage.tasks > 0 { used } else { Value::Null }
}

pub fn attempt(JobRecord { job: its, steps }: &JobRecord) -> Value {
    let step = |step: &Step| {
        json!({
            "id": step.id.to_string(),
            "name": step.name,
            "state": step.state().name(),
            "nodes": step.node_list(),
            "tasks": step.tasks(),
            "elapsed": step.elapsed_seconds(now()),
            "usage": usage(&step.usage),
        })
    };
    json!({
        "number": its.restarts,
        "job": job(its),
        "detail": its.cause().and_then(|cause| cause.detail()),
        "output": its.files().map(|[_, stdout, _]| stdout),
        "usage": its.attempt.as_ref().map(|attempt| usage(&attempt.usage)),
        "rdma_bytes": Traffic::total(its.traffic()).map(|traffic| traffic.sent_bytes),
        "steps": Value::from_iter(steps.iter().map(step)),
    })
}
