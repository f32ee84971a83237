//! Chooses a job's nodes, and what it gets on each.

use std::cmp::Reverse;

use drover_model::binding::Geometry;
use drover_model::devices::Gres;
use drover_model::{Gpus, Megabytes, Memory, Node, Request, Share, limits};

use crate::Room;
use crate::near::{Prospect, SPARE_NODES, least_loss, order_by_loss};
use crate::spread::{deal, fill_in_order};

/// A node with room for some of a job's tasks.
#[derive(Clone)]
pub struct Candidate<'a> {
    pub node: &'a Node,
    room: Room,
    /// How many tasks fit.
    pub tasks: u32,
    /// How many of the free GPUs the job could use.
    pub gpus: u32,
}

impl<'a> Candidate<'a> {
    pub fn new(node: &'a Node, room: Room, request: &Request) -> Option<Candidate<'a>> {
        let (all, Geometry { sockets, threads_per_core: threads, .. }) = (node.resources, node.geometry());
        let within =
            |has: u64, each: u64| has.checked_div(each).map_or(u32::MAX, |count| count.try_into().unwrap_or(u32::MAX));
        let (memory_per_cpu, memory_per_gpu) = match request.memory {
            Some(Memory::PerCpu(each)) => (each.0, 0),
            Some(Memory::PerGpu(each)) => (0, each.0),
            Some(Memory::PerNode(_)) => (0, 0),
            None => (fair_memory_per_cpu(node).0, 0),
        };
        let with_memory = within(room.memory.0, memory_per_cpu);
        let cpus = room.cpus.min(match request.memory {
            Some(_) => request.cores.most_taken(with_memory, threads),
            None => with_memory,
        });
        let prospect = Prospect { node, room: &room, request };
        let gpus = prospect
            .usable_gpus()
            .min(within(room.memory.0, memory_per_gpu))
            .min(within(cpus.into(), gpu_width(request, threads).into()));
        let tasks = match cpus / request.task_width(threads) {
            fit @ 1.. if request.overcommit => fit.max(limits::TASKS_PER_NODE),
            tasks => tasks,
        };
        let tasks =
            tasks.min(request.tasks_per_node.unwrap_or(u32::MAX)).min(within(gpus.into(), task_gpus(request).into()));
        let tasks = tasks.min(request.cores.tasks_per_socket.map_or(u32::MAX, |each| each.saturating_mul(sockets)));
        let tasks = prospect.tasks_within_reach(tasks, gpus);
        let needed = if request.tasks.is_some() { 1 } else { request.tasks_per_node.unwrap_or(1) };
        let fits = tasks >= needed
            && cpus >= request.cpus_per_node.unwrap_or(0)
            && (!request.exclusive || room.cpus == all.cpus)
            && memory_for(node, request, if request.exclusive { all.cpus } else { 0 }, 0) <= room.memory
            && least_gpus(request) <= gpus
            && Gres::pick(&room.gres, &request.gres).is_some();
        fits.then_some(Candidate { node, room, tasks, gpus })
    }

    fn loss(&self, request: &Request) -> (u32, u32) {
        Prospect { node: self.node, room: &self.room, request }.loss(self.tasks, self.gpus)
    }

    fn into_share(self, request: &Request, tasks: u32, gpus: u32) -> Share {
        let Candidate { node, mut room, .. } = self;
        let threads_per_core = node.geometry().threads_per_core;
        if !request.exclusive {
            room.cpus = cpus_for(request, threads_per_core, tasks, gpus);
            (room.gpus, room.numa_cpus) = Prospect { node, room: &room, request }.give(tasks, room.cpus, gpus);
            room.gres = Gres::pick(&room.gres, &request.gres).unwrap_or_default();
        }
        let memory = memory_for(node, request, room.cpus, gpus);
        Share {
            node: node.name.clone(),
            tasks,
            cpus: room.cpus,
            memory,
            gpus: room.gpus,
            gres: room.gres,
            numa_cpus: room.numa_cpus,
            cleared: false,
            threads_per_core,
        }
    }
}

/// The CPUs that so many tasks and GPUs take on one node.
pub fn cpus_for(request: &Request, threads: u32, tasks: u32, gpus: u32) -> u32 {
    let for_tasks = if request.overcommit { 1 } else { tasks }.saturating_mul(request.task_width(threads));
    for_tasks.max(gpus.saturating_mul(gpu_width(request, threads))).max(request.cpus_per_node.unwrap_or(0))
}

pub fn gpu_width(request: &Request, threads: u32) -> u32 {
    request.cores.taken_for(request.cpus_per_gpu.unwrap_or(0), threads)
}

fn fair_memory_per_cpu(node: &Node) -> Megabytes {
    Megabytes(node.usable_memory().0 / u64::from(node.resources.cpus.max(1)))
}

fn memory_for(node: &Node, request: &Request, cpus: u32, gpus: u32) -> Megabytes {
    match request.memory {
        Some(memory) if memory.amount() == Megabytes(0) => node.usable_memory(),
        Some(Memory::PerNode(amount)) => amount,
        // An exclusive job gets CPUs that it did not ask for, and there may not be memory for all of them.
        Some(Memory::PerCpu(each)) => {
            each.times(request.cores.used_of(cpus, node.geometry().threads_per_core)).min(node.usable_memory())
        }
        Some(Memory::PerGpu(each)) => each.times(gpus),
        None => fair_memory_per_cpu(node).times(cpus),
    }
}

/// The GPUs that each of the job's nodes must give it.
pub fn least_gpus(request: &Request) -> u32 {
    match request.gpus {
        Some(Gpus::PerNode(count) | Gpus::PerTask(count)) => count,
        Some(Gpus::PerJob(count)) => count.min(1),
        None => 0,
    }
}

pub fn task_gpus(request: &Request) -> u32 {
    if let Some(Gpus::PerTask(count)) = request.gpus { count } else { 0 }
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

/// Whether the job wants as many nodes as it may have, and not as few as will do.
pub fn takes_most_nodes(request: &Request) -> bool {
    request.spread || (request.nodes.is_some() && !request.fewest_nodes)
}

/// The shares of a job on some of `candidates`, of which earlier ones are preferred.
pub fn place<'a>(request: &Request, candidates: impl Iterator<Item = Candidate<'a>>) -> Option<Vec<Share>> {
    let mut chosen = choose(request, candidates)?;
    chosen.sort_by(|a, b| a.node.name.cmp(&b.node.name));
    let tasks = match request.tasks {
        Some(tasks) if request.exclusive || request.spread || request.overcommit => {
            deal(tasks, &chosen.iter().map(|candidate| candidate.tasks).collect::<Vec<_>>())?
        }
        Some(tasks) => fill_in_order(tasks, chosen.iter().map(|candidate| candidate.tasks)),
        None => vec![request.tasks_per_node.unwrap_or(1); chosen.len()],
    };
    let gpus = match request.gpus {
        Some(Gpus::PerJob(total @ 1..)) => fill_in_order(total, chosen.iter().map(|candidate| candidate.gpus)),
        Some(Gpus::PerTask(each)) => tasks.iter().map(|tasks| tasks * each).collect(),
        _ => vec![least_gpus(request); chosen.len()],
    };
    let parts = chosen.into_iter().zip(tasks).zip(gpus);
    Some(parts.map(|((candidate, tasks), gpus)| candidate.into_share(request, tasks, gpus)).collect())
}

/// The required nodes, and then the fewest others that will do; or the most allowed, if the job gave a range.
fn choose<'a>(request: &Request, candidates: impl Iterator<Item = Candidate<'a>>) -> Option<Vec<Candidate<'a>>> {
    let (least, most) = (request.min_nodes() as usize, max_nodes(request) as usize);
    let (tasks, gpus) = (request.tasks.unwrap_or(0), total_gpus(request));
    let named = if request.chooses_from_node_list() { &[][..] } else { &request.required };
    let is_required = |candidate: &Candidate| named.binary_search(&candidate.node.name).is_ok();
    let weigh_alike = |a: &Candidate, b: &Candidate| a.node.settings.weight == b.node.settings.weight;
    if least == 1 && most == 1 {
        let allowed = |candidate: &Candidate| named.is_empty() || is_required(candidate);
        let fitting = candidates.filter(|c| allowed(c) && c.tasks >= tasks && c.gpus >= gpus);
        return least_loss(fitting, weigh_alike, |c| c.loss(request)).map(|only| vec![only]);
    }
    // Room beyond what one node could be given counts for nothing, so that equals keep the order of their names.
    let useful = |has: u32, total: u32| has.min(total.saturating_sub(least as u32 - 1));
    let by_gpus = |c: &Candidate| Reverse((useful(c.gpus, gpus), useful(c.tasks, tasks)));
    let by_tasks = |c: &Candidate| Reverse((useful(c.tasks, tasks), useful(c.gpus, gpus)));
    // Once there are enough that none could beat, the rest of a large cluster need not be looked at.
    let best = Reverse((useful(u32::MAX, gpus), useful(request.tasks_per_node.unwrap_or(u32::MAX), tasks)));
    let (mut required, mut others, mut unbeatable) = (Vec::new(), Vec::new(), 0);
    for candidate in candidates {
        unbeatable += usize::from(by_gpus(&candidate) == best);
        if is_required(&candidate) { &mut required } else { &mut others }.push(candidate);
        if named.is_empty() && unbeatable >= most + SPARE_NODES {
            break;
        }
    }
    if required.len() < named.len() || least > most {
        return None;
    }
    let how_many_others = |others: &[Candidate]| {
        let (mut with_tasks, mut with_gpus) = (0u32, 0u32);
        let mut counts = required.iter().chain(others).take(most).zip(1..).filter_map(|(candidate, count)| {
            with_tasks = with_tasks.saturating_add(candidate.tasks);
            with_gpus = with_gpus.saturating_add(candidate.gpus);
            (count >= least && with_tasks >= tasks && with_gpus >= gpus).then(|| count - required.len())
        });
        if takes_most_nodes(request) { counts.last() } else { counts.next() }
    };
    others.sort_by_key(by_gpus);
    let count = how_many_others(&others).or_else(|| {
        others.sort_by_key(by_tasks);
        how_many_others(&others)
    })?;
    order_by_loss(&mut others, count, |a, b| weigh_alike(a, b) && by_gpus(a) == by_gpus(b), |c| c.loss(request));
    others.truncate(count);
    others.extend(required);
    Some(others)
}
