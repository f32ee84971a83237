//! Chooses a job's nodes, and what it gets on each.

use std::cmp::Reverse;

use drover_model::{Gpus, Megabytes, Memory, Node, Request, Share};

use crate::Room;
use crate::spread::{deal, fill_in_order};

/// A node with room for some of a job's tasks.
pub struct Candidate<'a> {
    node: &'a Node,
    room: &'a Room,
    /// How many tasks fit.
    pub tasks: u32,
}

impl<'a> Candidate<'a> {
    pub fn new(node: &'a Node, room: &'a Room, request: &Request) -> Option<Candidate<'a>> {
        let all = node.resources;
        let cpus_with_memory = match request.memory {
            Some(Memory::PerCpu(Megabytes(each @ 1..))) => room.memory.0 / each,
            None => room.memory.0.checked_div(fair_memory_per_cpu(node).0).unwrap_or(u64::MAX),
            _ => u64::MAX,
        };
        let cpus = cpus_with_memory.min(room.cpus.into()) as u32;
        let tasks = (cpus / request.task_cpus().max(1)).min(request.tasks_per_node.unwrap_or(u32::MAX));
        let needed = if request.tasks.is_some() { 1 } else { request.tasks_per_node.unwrap_or(1) };
        let fits = tasks >= needed
            && (!request.exclusive || room.cpus == all.cpus)
            && memory_for(node, request, if request.exclusive { all.cpus } else { 0 }) <= room.memory
            && least_gpus(request) as usize <= room.gpus.len();
        fits.then_some(Candidate { node, room, tasks })
    }

    pub fn gpus(&self) -> u32 {
        self.room.gpus.len() as u32
    }
}

fn fair_memory_per_cpu(node: &Node) -> Megabytes {
    Megabytes(node.resources.memory.0 / u64::from(node.resources.cpus.max(1)))
}

fn memory_for(node: &Node, request: &Request, cpus: u32) -> Megabytes {
    match request.memory {
        Some(Memory::PerNode(Megabytes(0)) | Memory::PerCpu(Megabytes(0))) => node.resources.memory,
        Some(Memory::PerNode(amount)) => amount,
        // An exclusive job gets CPUs that it did not ask for, and there may not be memory for all of them.
        Some(Memory::PerCpu(each)) => each.times(cpus).min(node.resources.memory),
        None => fair_memory_per_cpu(node).times(cpus),
    }
}

/// The GPUs that each of the job's nodes must give it.
fn least_gpus(request: &Request) -> u32 {
    match request.gpus {
        Some(Gpus::PerNode(count)) => count,
        Some(Gpus::PerJob(count)) => count.min(1),
        None => 0,
    }
}

pub fn total_gpus(request: &Request) -> u32 {
    if let Some(Gpus::PerJob(count)) = request.gpus { count } else { 0 }
}

/// The most nodes that the job can be spread over: each needs a task, and a GPU if the job has a total of them.
pub fn max_nodes(request: &Request) -> u32 {
    let gpus = Some(total_gpus(request)).filter(|count| *count > 0);
    [request.nodes.map(|nodes| nodes.max), request.tasks, gpus]
        .into_iter()
        .flatten()
        .min()
        .unwrap_or(request.min_nodes())
}

/// The shares of a job on some of `candidates`, which are sorted by name.
pub fn place<'a>(request: &Request, candidates: impl Iterator<Item = Candidate<'a>>) -> Option<Vec<Share>> {
    let mut chosen = choose(request, candidates)?;
    chosen.sort_by(|a, b| a.node.name.cmp(&b.node.name));
    let tasks = match request.tasks {
        Some(tasks) if request.exclusive => {
            deal(tasks, &chosen.iter().map(|candidate| candidate.tasks).collect::<Vec<_>>())?
        }
        Some(tasks) => fill_in_order(tasks, chosen.iter().map(|candidate| candidate.tasks)),
        None => vec![request.tasks_per_node.unwrap_or(1); chosen.len()],
    };
    let gpus = match total_gpus(request) {
        0 => vec![least_gpus(request); chosen.len()],
        total => fill_in_order(total, chosen.iter().map(Candidate::gpus)),
    };
    let shares = chosen.iter().zip(tasks).zip(gpus).map(|((candidate, tasks), gpus)| {
        let Candidate { node, room, .. } = candidate;
        let cpus = if request.exclusive { room.cpus } else { tasks * request.task_cpus() };
        let gpus = room.gpus.iter().copied().take(if request.exclusive { usize::MAX } else { gpus as usize }).collect();
        Share { node: node.name.clone(), tasks, cpus, memory: memory_for(node, request, cpus), gpus, cleared: false }
    });
    Some(shares.collect())
}

/// The required nodes, and then the fewest others that will do; or the most allowed, if the job gave a range.
fn choose<'a>(request: &Request, mut candidates: impl Iterator<Item = Candidate<'a>>) -> Option<Vec<Candidate<'a>>> {
    let (least, most) = (request.min_nodes() as usize, max_nodes(request) as usize);
    let (tasks, gpus) = (request.tasks.unwrap_or(0), total_gpus(request));
    let is_required = |candidate: &Candidate| request.required.binary_search(&candidate.node.name).is_ok();
    if least == 1 && most == 1 {
        let allowed = |candidate: &Candidate| request.required.is_empty() || is_required(candidate);
        return candidates.find(|c| allowed(c) && c.tasks >= tasks && c.gpus() >= gpus).map(|only| vec![only]);
    }
    let (required, mut others): (Vec<_>, Vec<_>) = candidates.partition(is_required);
    if required.len() < request.required.len() || least > most {
        return None;
    }
    // Room beyond what one node could be given counts for nothing, so that equals keep the order of their names.
    let useful = |has: u32, total: u32| has.min(total.saturating_sub(least as u32 - 1));
    let by_gpus = |c: &Candidate| Reverse((useful(c.gpus(), gpus), useful(c.tasks, tasks)));
    let by_tasks = |c: &Candidate| Reverse((useful(c.tasks, tasks), useful(c.gpus(), gpus)));
    let how_many_others = |others: &[Candidate]| {
        let (mut with_tasks, mut with_gpus) = (0u32, 0u32);
        let mut counts = required.iter().chain(others).take(most).zip(1..).filter_map(|(candidate, count)| {
            with_tasks = with_tasks.saturating_add(candidate.tasks);
            with_gpus = with_gpus.saturating_add(candidate.gpus());
            (count >= least && with_tasks >= tasks && with_gpus >= gpus).then(|| count - required.len())
        });
        if request.nodes.is_some() { counts.last() } else { counts.next() }
    };
    others.sort_by_key(by_gpus);
    let count = how_many_others(&others).or_else(|| {
        others.sort_by_key(by_tasks);
        how_many_others(&others)
    })?;
    others.truncate(count);
    others.extend(required);
    Some(others)
}
