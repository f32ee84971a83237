//! Picks a number of CPUs that lie close together.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use drover_model::binding::{Cpu, CpuNeed};

use super::{cores, is_whole, threads_per_core};

/// How many hold a CPU already.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Load {
    pub owners: u32,
    pub sharers: u32,
}

/// Of sorted `cpus`: the least loaded, among those whole cores, and among those as few sockets and NUMA nodes as will do.
pub fn pick(cpus: &[Cpu], load: impl Fn(&Cpu) -> Load, need: CpuNeed) -> Vec<Cpu> {
    // Who needs less than a core takes the rest of one, which keeps the others whole.
    let wants_whole = need.count >= threads_per_core(cpus);
    let mut tiers: BTreeMap<(Load, bool), Vec<Cpu>> = BTreeMap::new();
    for core in cores(cpus) {
        let is_intact = is_whole(core) && core.iter().all(|cpu| load(cpu) == load(&core[0]));
        core.iter().for_each(|cpu| tiers.entry((load(cpu), is_intact != wants_whole)).or_default().push(*cpu));
    }
    let mut picked = Vec::new();
    for tier in tiers.values() {
        let count = tier.len().min(need.count as usize - picked.len());
        let per_socket = need.per_socket.map_or(usize::MAX, |most| most as usize);
        take(tier, count, need.per_task.max(1) as usize, per_socket, &LEVELS, &mut picked);
    }
    picked.sort();
    picked
}

const LEVELS: [fn(&Cpu) -> u32; 3] = [|cpu| cpu.socket, |cpu| cpu.numa_node, |cpu| cpu.core];

/// Takes `count` of `cpus` from the parts of the first level: if it can, at most `most` from each, and whole `unit`s.
fn take(cpus: &[Cpu], count: usize, unit: usize, most: usize, levels: &[fn(&Cpu) -> u32], picked: &mut Vec<Cpu>) {
    let Some((level, lower)) = levels.split_first() else { return picked.extend(&cpus[..count]) };
    let mut parts: Vec<&[Cpu]> = cpus.chunk_by(|a, b| level(a) == level(b)).collect();
    let room = |part: &[Cpu], (unit, most): (usize, usize)| part.len().min(most) / unit * unit;
    // A core is filled even by several tasks.
    let unit = if lower.is_empty() { 1 } else { unit };
    let terms = [(unit, most), (1, most), (unit, usize::MAX)]
        .into_iter()
        .find(|terms| parts.iter().map(|part| room(part, *terms)).sum::<usize>() >= count)
        .unwrap_or((1, usize::MAX));
    let mut left = count;
    while left > 0 {
        let indices = || 0..parts.len();
        let tightest = indices().filter(|i| room(parts[*i], terms) >= left).min_by_key(|i| parts[*i].len());
        let Some(index) = tightest.or_else(|| indices().min_by_key(|i| Reverse(room(parts[*i], terms)))) else { break };
        let part = parts.remove(index);
        let amount = room(part, terms).min(left);
        take(part, amount, unit, usize::MAX, lower, picked);
        left -= amount;
    }
}
