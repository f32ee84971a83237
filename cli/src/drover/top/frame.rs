//! One screen of `drover top`. It has colours only on a terminal, and says the same without them.

use std::collections::BTreeMap;

use console::{Color, style, truncate_str};
use drover_model::api::{Cluster, NodeStatus, Statistics};
use drover_model::text::{counted, joined, printable};
use drover_model::time::short_clock;
use drover_model::{Job, NodeName, NodeState, Resources, hostlist};
use drover_transport::now;

use crate::drover::health::grid::grid;
use crate::output::local_time;
use crate::slurm::summary;
use crate::views;

const BAR: usize = 30;
const MAP_LINES: usize = 6;
const TROUBLE_LINES: usize = 5;
const NAME_WIDTH: usize = 24;

pub struct Scene {
    pub cluster: Cluster,
    pub counts: Statistics,
    pub started: Vec<Job>,
    pub pending: Vec<Job>,
    /// The one whose jobs these are.
    pub user: Option<String>,
}

fn mark(state: NodeState) -> String {
    let (sign, colour) = match state {
        NodeState::Down => ('X', Color::Red),
        NodeState::Draining => ('d', Color::Yellow),
        NodeState::Drained => ('D', Color::Yellow),
        NodeState::Completing => ('c', Color::Blue),
        NodeState::Mixed => ('+', Color::Cyan),
        NodeState::Allocated => ('#', Color::Blue),
        NodeState::Idle => ('.', Color::Green),
    };
    style(sign).fg(colour).bold().to_string()
}

fn bar(title: &str, used: u64, all: u64, unit: &str) -> Option<String> {
    let filled = (used.min(all) * BAR as u64).div_ceil(all.max(1)) as usize;
    let bar = format!("{}{}", style("|".repeat(filled)).cyan(), " ".repeat(BAR - filled));
    (all > 0).then(|| format!("{title:7}[{bar}] {used} of {all}{unit}"))
}

impl Scene {
    pub fn draw(&self, (rows, columns): (usize, usize)) -> Vec<String> {
        let Statistics { running, pending, .. } = self.counts;
        let title = format!("{}  {}", style(&self.cluster.name).bold(), local_time(now()));
        let mut lines = vec![format!("{title}  {running} running, {pending} pending")];
        let (used, all): (Resources, Resources) = views::use_of(&self.cluster);
        lines.extend(bar("CPUs", used.cpus.into(), all.cpus.into(), ""));
        lines.extend(bar("GPUs", used.gpus.into(), all.gpus.into(), ""));
        lines.extend(bar("Memory", used.memory.0 >> 10, all.memory.0 >> 10, " GB"));
        lines.push(String::new());
        lines.extend(self.map(columns).into_iter().chain(self.troubles()));
        lines.push(String::new());
        lines.extend(self.jobs(rows.saturating_sub(lines.len())));
        lines.into_iter().take(rows).map(|line| truncate_str(&line, columns, "").into_owned()).collect()
    }

    /// Where a mark stands for several nodes, it is that of the one that is worst off.
    fn map(&self, columns: usize) -> Vec<String> {
        let states = Vec::from_iter(self.cluster.nodes.iter().map(NodeStatus::state));
        let tally = NodeState::ALL.into_iter().rev().filter_map(|state| {
            let count = states.iter().filter(|its| **its == state).count();
            (count > 0).then(|| format!("{} {count} {}", mark(state), state.name()))
        });
        let to_a_mark = states.len().div_ceil(MAP_LINES * columns.max(1)).max(1);
        let scale = if to_a_mark > 1 { format!(", {to_a_mark} to a mark") } else { String::new() };
        let title = format!("{}{scale}:  {}", counted(states.len() as u64, "node"), joined(tally, "   "));
        let marks = Vec::from_iter(states.chunks(to_a_mark).filter_map(|some| some.iter().copied().min()).map(mark));
        [title].into_iter().chain(marks.chunks(columns.max(1)).map(<[String]>::concat)).collect()
    }

    fn troubles(&self) -> Vec<String> {
        let mut groups: BTreeMap<String, Vec<&NodeName>> = BTreeMap::new();
        for node in self.cluster.nodes.iter().map(|status| &status.node) {
            views::trouble(node).into_iter().for_each(|reason| groups.entry(reason).or_default().push(&node.name));
        }
        let more = groups.len().checked_sub(TROUBLE_LINES + 1).map(|_| "`drover health` has more".to_owned());
        let line = |(reason, names): (String, Vec<_>)| {
            format!("{}  {}", style(hostlist::compress(names)).yellow(), printable(&reason))
        };
        groups.into_iter().take(TROUBLE_LINES).map(line).chain(more).collect()
    }

    /// Those that wait get a third of the room, if they need it.
    fn jobs(&self, room: usize) -> Vec<String> {
        let room = room.saturating_sub(1);
        let started = self.started.iter().take(room - self.pending.len().min(room / 3));
        let row = |job: &Job| {
            let resources = summary::resources(job);
            [
                job.label(),
                job.owner.name.clone(),
                job.spec.name.chars().take(NAME_WIDTH).collect(),
                job.state().name().into(),
                short_clock(job.elapsed_seconds(now())),
                resources.cpus.to_string(),
                Some(resources.gpus).filter(|count| *count > 0).map(|count| count.to_string()).unwrap_or_default(),
                if job.attempt.is_some() { job.node_list() } else { format!("({})", job.reason_name()) },
            ]
        };
        let titles = ["JOB", "USER", "NAME", "STATE", "TIME", "CPUS", "GPUS", "NODES (REASON)"];
        let table = grid(titles, started.chain(&self.pending).take(room).map(row));
        match table.split_once('\n') {
            Some((head, rest)) => {
                [style(head).bold().to_string()].into_iter().chain(rest.lines().map(String::from)).collect()
            }
            None => vec![format!(
                "{} no jobs.",
                self.user.as_ref().map_or("The queue has".into(), |it| format!("{} has", printable(it)))
            )],
        }
    }
}
