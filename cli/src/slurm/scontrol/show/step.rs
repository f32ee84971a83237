//! A step's record.

use drover_model::{Job, Step, StepId, TimeLimit};

use super::Record;
use crate::output::local_time;

pub fn record(job: &Job, step: &Step) -> Record {
    let (started, limit) = (local_time(step.started), step.time_limit.unwrap_or(TimeLimit::Unlimited));
    let (nodes, cpus) = (step.shares.len(), step.cpus());
    let gpus = match step.shares.iter().map(|share| share.gpus.len()).sum() {
        0_usize => String::new(),
        count => format!("gres/gpu={count},"),
    };
    vec![
        format!("StepId={}.{} UserId={} StartTime={started} TimeLimit={limit}", job.label(), step.id, job.owner.uid),
        format!("State={} Partition={} NodeList={}", step.state().name(), job.partition(), step.node_list()),
        format!("Nodes={nodes} CPUs={cpus} Tasks={} Name={} Network=(null)", step.tasks(), step.name),
        format!("TRES=cpu={cpus},{gpus}node={nodes}"),
        "ResvPorts=(null)".into(),
        format!("CPUFreqReq=Default{}", distribution(step)),
        "SrunHost:Pid=(null):0".into(),
    ]
}

fn distribution(step: &Step) -> &'static str {
    match step.distribution.split([':', '=', ',']).next() {
        _ if step.id == StepId::Batch => "",
        Some("cyclic") => " Dist=Cyclic",
        Some("plane") => " Dist=Plane",
        Some("arbitrary") => " Dist=Arbitrary",
        _ => " Dist=Block",
    }
}
