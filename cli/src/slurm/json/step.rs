//! A running step, as squeue and scontrol give it.

use drover_model::{Job, Step, TimeLimit};
use serde_json::{Value, json};

use super::{all_of, instant, merged, minutes, or_empty, set, unset};
use crate::slurm::accounting::trackable::Amounts;
use crate::slurm::summary;

/// Slurm's array index for a job that is in no array.
const NO_INDEX: u32 = u32::MAX - 1;

pub fn step(job: &Job, step: &Step, cluster: &str) -> Value {
    let task_gpus = or_empty(step.gpus_per_task.map(|count| format!("gres/gpu={count}")));
    let (array, index) = job.element().map_or((0, NO_INDEX), |element| (element.array.0, element.index));
    let known = json!({
        "id": format!("{}.{}", job.id, step.id),
        "array": {"job_id": array, "task_id": index},
        "name": step.name,
        "cluster": cluster,
        "partition": job.partition(),
        "user": job.owner.name,
        "state": [step.state().name()],
        "nodes": step.node_list(),
        "number_cpus": step.cpus(),
        "number_tasks": step.tasks(),
        "submit_line": step.submit_line,
        "task": {"distribution": summary::layout(step).unwrap_or("Unknown")},
        "time": {
            "start": instant(Some(step.started)),
            "running": set(step.elapsed_seconds(drover_transport::now())),
            "limit": minutes(step.time_limit.unwrap_or(TimeLimit::Unlimited)),
        },
        "tres": {
            "allocation": Amounts::of_step(job, step).to_string(),
            "binding": "",
            "frequency": "",
            "per": merged([all_of("cpu memory node socket step", ""), json!({"task": task_gpus})]),
        },
    });
    let absent = json!({"cpu": {"frequency": all_of("min max governor", unset())}, "srun": {"host": "", "pid": 0}});
    merged([known, absent, all_of("container container_id network reserved_ports", "")])
}
