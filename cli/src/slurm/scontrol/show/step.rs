//! A step's record.

use drover_model::{Job, Step, TimeLimit};

use super::Record;
use crate::output::local_time;
use crate::slurm::accounting::trackable::Amounts;
use crate::slurm::accounting::units::Units;
use crate::slurm::summary;

pub fn record(job: &Job, step: &Step) -> Record {
    let (started, limit) = (local_time(step.started), step.time_limit.unwrap_or(TimeLimit::Unlimited));
    let (nodes, cpus) = (step.shares.len(), step.cpus());
    let layout = summary::layout(step).map(|name| format!(" Dist={name}")).unwrap_or_default();
    vec![
        format!("StepId={}.{} UserId={} StartTime={started} TimeLimit={limit}", job.label(), step.id, job.owner.uid),
        format!("State={} Partition={} NodeList={}", step.state().name(), job.partition(), step.node_list()),
        format!("Nodes={nodes} CPUs={cpus} Tasks={} Name={} Network=(null)", step.tasks(), step.name),
        format!("TRES={}", Amounts::of_step(job, step).text(Units::Fitting)),
        "ResvPorts=(null)".into(),
        format!("CPUFreqReq=Default{layout}"),
        "SrunHost:Pid=(null):0".into(),
    ]
}
