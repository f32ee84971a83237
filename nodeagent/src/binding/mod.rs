//! Which CPUs an attempt, a step and a task get. The controller only counts them; the node picks them.

pub mod binder;
mod layout;
mod pick;
#[cfg(test)]
mod tests;
pub mod topology;

use std::collections::BTreeMap;

use drover_model::binding::{Cpu, CpuNeed};

/// Who holds which of some CPUs: attempts those of a node, or steps those of an attempt.
pub struct Ledger<Holder> {
    /// Sorted.
    cpus: Vec<Cpu>,
    holdings: BTreeMap<Holder, Holding>,
}

struct Holding {
    ids: Vec<u32>,
    /// Others may have them too, once no free ones are left.
    is_shared: bool,
}

impl<Holder: Ord> Ledger<Holder> {
    pub fn new(mut cpus: Vec<Cpu>) -> Self {
        cpus.sort();
        Ledger { cpus, holdings: BTreeMap::new() }
    }

    pub fn cpus(&self) -> &[Cpu] {
        &self.cpus
    }

    pub fn record(&mut self, holder: Holder, ids: Vec<u32>, is_shared: bool) {
        self.holdings.insert(holder, Holding { ids, is_shared });
    }

    pub fn set_shared(&mut self, holder: &Holder, is_shared: bool) {
        self.holdings.get_mut(holder).into_iter().for_each(|holding| holding.is_shared = is_shared);
    }

    pub fn keep_only(&mut self, is_live: impl Fn(&Holder) -> bool) {
        self.holdings.retain(|holder, _| is_live(holder));
    }

    /// Free CPUs as far as there are any, and then the least held: a step shares those of the step that called it.
    pub fn give(&mut self, holder: Holder, need: CpuNeed, is_shared: bool) -> Vec<Cpu> {
        let mut loads: BTreeMap<u32, pick::Load> = BTreeMap::new();
        for Holding { ids, is_shared } in self.holdings.values() {
            for id in ids {
                let load = loads.entry(*id).or_default();
                *(if *is_shared { &mut load.sharers } else { &mut load.owners }) += 1;
            }
        }
        let given = pick::pick(&self.cpus, |cpu| loads.get(&cpu.id).copied().unwrap_or_default(), need);
        self.record(holder, ids(&given), is_shared);
        given
    }
}

/// Rising.
pub fn ids<'a>(cpus: impl IntoIterator<Item = &'a Cpu>) -> Vec<u32> {
    distinct(cpus, |cpu| cpu.id)
}

fn distinct<'a>(cpus: impl IntoIterator<Item = &'a Cpu>, part: fn(&Cpu) -> u32) -> Vec<u32> {
    std::collections::BTreeSet::from_iter(cpus.into_iter().map(part)).into_iter().collect()
}

fn threads_per_core(cpus: &[Cpu]) -> u32 {
    cpus.iter().map(|cpu| cpu.core_threads).max().unwrap_or(1)
}

/// `cpus` are sorted.
fn cores(cpus: &[Cpu]) -> impl Iterator<Item = &[Cpu]> {
    cpus.chunk_by(|a, b| a.core == b.core)
}

fn is_whole(core: &[Cpu]) -> bool {
    core.iter().all(|cpu| cpu.core_threads as usize == core.len())
}
