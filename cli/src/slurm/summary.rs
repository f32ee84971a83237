//! Figures about a job that squeue, sacct and scontrol all show.

use std::cell::RefCell;
use std::collections::HashMap;

use drover_model::text::joined;
use drover_model::{Gpus, Job, JobState, Megabytes, Memory, Request, Resources, Timestamp};

/// What the job has, or while it has nothing, the least that it asks for.
pub fn resources(job: &Job) -> Resources {
    if job.attempt.is_some() { allocated(job) } else { requested(job) }
}

pub fn allocated(job: &Job) -> Resources {
    job.shares().iter().map(|share| share.resources()).sum()
}

pub fn requested(job: &Job) -> Resources {
    job.spec.request.least()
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

/// The fewest CPUs that a node must have.
pub fn cpus_per_node(request: &Request) -> u32 {
    let tasks = request.tasks_per_node.filter(|_| !request.overcommit).unwrap_or(1);
    request.task_cpus().saturating_mul(tasks).max(request.cpus_per_node.unwrap_or(0))
}

/// The memory asked for, be it per node or per CPU.
pub fn memory_asked(job: &Job) -> Megabytes {
    match job.spec.request.memory {
        Some(Memory::PerNode(amount) | Memory::PerCpu(amount)) => amount,
        Some(Memory::PerGpu(_)) | None => Megabytes(0),
    }
}

pub fn qos(job: &Job) -> &str {
    job.spec.qos.as_deref().unwrap_or("normal")
}

pub fn licenses(job: &Job) -> String {
    joined(&job.spec.licenses, ",")
}

/// When it started, or is expected to. A job that ended while it was pending started as it ended.
pub fn start(job: &Job) -> Option<Timestamp> {
    let forecast = job.forecast.as_ref().filter(|_| job.is_ready()).map(|forecast| forecast.start);
    job.started().or(job.ended()).or(forecast).or(job.deferred_until)
}

/// When it ended, or is expected to at the latest.
pub fn end(job: &Job) -> Option<Timestamp> {
    job.ended().or(job.limit_reached()).or_else(|| Some(start(job)? + job.time_limit().duration()?))
}

/// Where a pending job is expected to start.
pub fn scheduled_nodes(job: &Job) -> String {
    let forecast = job.forecast.iter().filter(|_| job.state() == JobState::Pending);
    drover_model::hostlist::compress(forecast.flat_map(|forecast| &forecast.nodes))
}

pub fn group_name(job: &Job) -> String {
    thread_local! {
        // A look-up may ask a directory server, and a listing has many jobs of each group.
        static NAMES: RefCell<HashMap<u32, String>> = RefCell::default();
    }
    let look_up = |gid: &u32| {
        let group = nix::unistd::Group::from_gid((*gid).into()).ok().flatten();
        group.map_or_else(|| gid.to_string(), |group| group.name)
    };
    NAMES.with_borrow_mut(|names| names.entry(job.owner.gid).or_insert_with_key(look_up).clone())
}

/// What a request counts for each job, node, task or GPU, as `gres/gpu:2`. Each is empty where nothing is.
pub struct TresPer {
    pub job: String,
    pub node: String,
    pub task: String,
    pub cpus_per_gpu: String,
    pub memory_per_gpu: String,
}

impl TresPer {
    pub fn of(request: &Request) -> TresPer {
        let gpus = |per: fn(u32) -> Gpus| {
            request.gpus.filter(|gpus| *gpus == per(gpus.count())).and_then(|_| request.gpu_text())
        };
        let task_gpus = gpus(Gpus::PerTask).and_then(|text| Some(joined(<[_; 2]>::from(text.rsplit_once(':')?), "=")));
        let task_cpus = request.cpus_per_task.map(|count| format!("cpu={count}"));
        TresPer {
            job: gpus(Gpus::PerJob).unwrap_or_default(),
            node: gpus(Gpus::PerNode).unwrap_or_default(),
            task: joined(task_cpus.into_iter().chain(task_gpus), ","),
            cpus_per_gpu: request.cpus_per_gpu.map(|count| format!("gres/gpu:{count}")).unwrap_or_default(),
            memory_per_gpu: match request.memory {
                Some(Memory::PerGpu(amount)) => format!("gres/gpu:{}", amount.0),
                _ => String::new(),
            },
        }
    }
}
