//! Deals a step's CPUs to its tasks on one node.

use std::collections::BTreeMap;

use drover_model::binding::{Binding, CoreUse, Cpu, CpuBind, Dealing, hex_mask};

use super::{cores, distinct, ids, threads_per_core};

/// The CPUs of each task. Both sets are sorted. Lists may name any CPU of the job, and get only those.
pub fn lay_out(of_job: &[Cpu], of_step: &[Cpu], tasks: usize, binding: &Binding) -> Result<Vec<Vec<u32>>, String> {
    let listed = |is_named: &dyn Fn(usize, &Cpu) -> bool| {
        let outside =
            || format!("CPU binding outside of job step allocation, allocated CPUs are: {}", hex_mask(&ids(of_job)));
        let of_task = |task| Some(ids(of_job.iter().filter(|cpu| is_named(task, cpu)))).filter(|ids| !ids.is_empty());
        (0..tasks).map(|task| of_task(task).ok_or_else(outside)).collect()
    };
    let limit = binding.cores.threads_per_core.map_or(usize::MAX, |limit| limit.max(1) as usize);
    let usable: Vec<Cpu> = cores(of_step).flat_map(|core| core.iter().take(limit)).copied().collect();
    let in_turn = |sets: Vec<Vec<u32>>| Ok(sets.into_iter().cycle().take(tasks).collect());
    let widened = |part: fn(&Cpu) -> u32, whole_cores: bool| {
        let widen = |own: Vec<Cpu>| {
            let parts = distinct(&own, part);
            ids(usable.iter().filter(|cpu| parts.contains(&part(cpu))))
        };
        in_turn(Deck::new(of_step, binding, whole_cores).deal(tasks).map(widen).collect())
    };
    match binding.cpu.clone().or_else(|| automatic(of_step, tasks, binding)) {
        None => in_turn(vec![ids(&usable)]),
        Some(CpuBind::None) => in_turn(vec![ids(of_job)]),
        Some(CpuBind::Threads) => widened(|cpu| cpu.id, false),
        Some(CpuBind::Cores) => {
            let each = binding.cpus_per_task.unwrap_or(1).div_ceil(threads_per_core(of_step)) as usize;
            widened(|cpu| cpu.core, tasks * each <= cores(of_step).count())
        }
        Some(CpuBind::Sockets) => widened(|cpu| cpu.socket, false),
        Some(CpuBind::NumaNodes) => widened(|cpu| cpu.numa_node, false),
        Some(CpuBind::Rank) => in_turn(usable.iter().map(|cpu| vec![cpu.id]).collect()),
        Some(CpuBind::RankNumaNode) => {
            let cpus_of = |node| ids(usable.iter().filter(|cpu| cpu.numa_node == node));
            in_turn(distinct(&usable, |cpu| cpu.numa_node).into_iter().map(cpus_of).collect())
        }
        Some(CpuBind::Cpus(list)) => listed(&|task, cpu| list.of_task(task).contains(&cpu.id)),
        Some(CpuBind::CpusOfNumaNodes(list)) => listed(&|task, cpu| list.of_task(task).contains(&cpu.numa_node)),
    }
}

pub fn task_width(cpus: &[Cpu], binding: &Binding) -> u32 {
    binding.cores.task_width(binding.cpus_per_task.unwrap_or(1), threads_per_core(cpus))
}

/// Without `--cpu-bind`. `None` where it is not plain which CPUs are whose, so that the tasks share the step's.
fn automatic(cpus: &[Cpu], tasks: usize, binding: &Binding) -> Option<CpuBind> {
    let needed = tasks.saturating_mul(task_width(cpus, binding) as usize);
    let sockets: Vec<usize> = cpus.chunk_by(|a, b| a.socket == b.socket).map(<[Cpu]>::len).collect();
    let fills_sockets = sockets.len() == tasks && sockets.iter().all(|size| *size == sockets[0]);
    // A lone task may be a launcher, such as mpiexec's proxy, whose children need all of the CPUs.
    if (tasks == 1 && !binding.has_own_count) || needed > cpus.len() {
        None
    } else if needed == cpus.len() || binding.cpus_per_task.is_some() || binding.cores.tasks_per_core.is_some() {
        Some(CpuBind::Threads)
    } else if tasks == cores(cpus).count() {
        Some(CpuBind::Cores)
    } else if binding.cores.tasks_per_socket.is_some() || (fills_sockets && binding.over_sockets == Dealing::Cyclic) {
        Some(CpuBind::Sockets)
    } else {
        None
    }
}

/// The CPUs that no task has yet.
struct Deck<'a> {
    binding: &'a Binding,
    /// What is left of each core.
    cores: Vec<&'a [Cpu]>,
    /// A task gets so many threads of a core at once, and nobody gets the others.
    whole_cores: Option<usize>,
    per_task: usize,
    tasks_on_sockets: BTreeMap<u32, u32>,
    last_socket: Option<u32>,
}

impl<'a> Deck<'a> {
    fn new(cpus: &'a [Cpu], binding: &'a Binding, whole_cores: bool) -> Deck<'a> {
        let limit = binding.cores.thread_limit(threads_per_core(cpus));
        let per_task = if limit.is_some() { binding.cpus_per_task.unwrap_or(1) } else { task_width(cpus, binding) };
        let takes_all = whole_cores || binding.cores.tasks_per_core == Some(1);
        Deck {
            binding,
            cores: cores(cpus).collect(),
            whole_cores: limit.map(|limit| limit as usize).or(takes_all.then_some(usize::MAX)),
            per_task: per_task.max(1) as usize,
            tasks_on_sockets: BTreeMap::new(),
            last_socket: None,
        }
    }

    /// It ends early when no CPU is left.
    fn deal(mut self, tasks: usize) -> impl Iterator<Item = Vec<Cpu>> {
        std::iter::from_fn(move || self.next_task()).take(tasks)
    }

    fn next_task(&mut self) -> Option<Vec<Cpu>> {
        let mut own: Vec<Cpu> = Vec::new();
        while own.len() < self.per_task
            && let Some(index) = self.next_core(own.last(), self.per_task - own.len())
        {
            let core = self.cores[index];
            let (taken, left) = core.split_at(if self.whole_cores.is_some() { core.len() } else { 1 });
            own.extend(taken.iter().take(self.whole_cores.unwrap_or(1)));
            (self.cores[index], self.last_socket) = (left, Some(core[0].socket));
        }
        *self.tasks_on_sockets.entry(own.first()?.socket).or_default() += 1;
        Some(own)
    }

    /// For a task that lacks `missing` CPUs, and whose latest is `last`.
    fn next_core(&self, last: Option<&Cpu>, missing: usize) -> Option<usize> {
        let Binding { over_sockets, over_cores, cores: CoreUse { tasks_per_socket, .. }, .. } = *self.binding;
        let left =
            || self.cores.iter().enumerate().filter_map(|(index, core)| Some((index, core.first()?, core.len())));
        let (mut in_socket, mut in_numa_node) = (BTreeMap::<u32, usize>::new(), BTreeMap::<u32, usize>::new());
        for (_, cpu, threads) in left() {
            let usable = threads.min(self.whole_cores.unwrap_or(threads));
            *in_socket.entry(cpu.socket).or_default() += usable;
            *in_numa_node.entry(cpu.numa_node).or_default() += usable;
        }
        let stays = last.filter(|_| over_sockets != Dealing::FullCyclic);
        let best = left().min_by_key(|(_, cpu, threads)| {
            let leaves = |part: fn(&Cpu) -> u32| stays.is_some_and(|last| part(last) != part(cpu));
            let is_cramped = |room: usize| over_sockets != Dealing::FullCyclic && room < missing;
            let is_full = tasks_per_socket.is_some_and(|most| self.tasks_on_sockets.get(&cpu.socket) >= Some(&most));
            let has_had_its_turn = over_sockets != Dealing::Block && Some(cpu.socket) <= self.last_socket;
            let socket = (leaves(|cpu| cpu.socket), is_full, is_cramped(in_socket[&cpu.socket]), has_had_its_turn);
            let numa_node = (leaves(|cpu| cpu.numa_node), is_cramped(in_numa_node[&cpu.numa_node]));
            let leaves_core = over_cores != Dealing::FullCyclic && last.is_none_or(|last| last.core != cpu.core);
            let fills = over_cores == Dealing::Block && self.whole_cores.is_none();
            let gone = if fills { 0 } else { (cpu.core_threads as usize).saturating_sub(*threads) };
            (socket, cpu.socket, numa_node, leaves_core, gone)
        });
        best.map(|(index, ..)| index)
    }
}
