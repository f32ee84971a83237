//! Figures about a job that squeue, sacct and scontrol all show.

use std::path::Path;

use drover_model::filename::{self, Subject};
use drover_model::{Gpus, Job, Megabytes, Memory, Resources, StepId};

/// What the job has, or while it has nothing, the least that it asks for.
pub fn resources(job: &Job) -> Resources {
    if job.attempt.is_some() { allocated(job) } else { requested(job) }
}

pub fn allocated(job: &Job) -> Resources {
    job.shares().iter().map(|share| share.resources()).sum()
}

pub fn requested(job: &Job) -> Resources {
    let request = &job.spec.request;
    let (cpus, nodes) = (request.min_cpus(), request.min_nodes());
    let memory = match request.memory {
        Some(Memory::PerNode(amount)) => amount.times(nodes),
        Some(Memory::PerCpu(amount)) => amount.times(cpus),
        None => Megabytes(0),
    };
    let gpus = match request.gpus {
        Some(Gpus::PerNode(count)) => count.saturating_mul(nodes),
        Some(Gpus::PerJob(count)) => count,
        None => 0,
    };
    Resources { cpus, memory, gpus }
}

pub fn nodes(job: &Job) -> u32 {
    if job.attempt.is_some() { job.shares().len() as u32 } else { job.spec.request.min_nodes() }
}

pub fn tasks(job: &Job) -> u32 {
    if job.attempt.is_some() {
        job.shares().iter().map(|share| share.tasks).sum()
    } else {
        job.spec.request.min_tasks()
    }
}

/// Earlier jobs come first, and a held job has none.
pub fn priority(job: &Job) -> u64 {
    if job.hold.is_some() { 0 } else { u64::from(u32::MAX).saturating_sub(job.id.0).max(1) }
}

/// The memory asked for, be it per node or per CPU.
pub fn memory_asked(job: &Job) -> Megabytes {
    job.spec.request.memory.map_or(Megabytes(0), |(Memory::PerNode(amount) | Memory::PerCpu(amount))| amount)
}

pub fn group_name(job: &Job) -> String {
    let group = nix::unistd::Group::from_gid(job.owner.gid.into()).ok().flatten();
    group.map_or_else(|| job.owner.gid.to_string(), |group| group.name)
}

/// The batch script's input, output and error files.
pub fn files(job: &Job) -> Option<[String; 3]> {
    let (spec, batch) = (&job.spec, job.spec.batch.as_ref()?);
    let node = job.script_node().map_or("%N", |node| node.as_str());
    let subject = Subject {
        job: job.id,
        job_name: &spec.name,
        user: &job.owner.name,
        step: StepId::Batch,
        node,
        node_index: 0,
        rank: 0,
    };
    let path =
        |pattern: &String| Path::new(&spec.work_dir).join(filename::expand(pattern, &subject)).display().to_string();
    Some([&batch.stdin, &batch.stdout, &batch.stderr].map(path))
}
