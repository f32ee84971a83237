//! The probes that nobody asks for: of new ports, of all ports now and then, and of nodes that are to return.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use drover_model::examination::{FabricTest, PortRecord};
use drover_model::probe::Depth;
use drover_model::{Check, Node, NodeName, Severity, Timestamp};

use super::examine;
use crate::core::{Occasion, State};
use crate::engine::Handle;
use crate::now;

const PAUSE: Duration = Duration::from_millis(500);
/// Nodes in one inquiry, which bounds what routine costs the controller and the fabric.
const BATCH: usize = 256;
/// A bad port is tried again after a tenth of the time that it has been bad, within these bounds.
const RETRIES: [Duration; 2] = [Duration::from_secs(5), Duration::from_secs(120)];

/// When each node was last a subject.
#[derive(Default)]
struct Diary(HashMap<NodeName, Timestamp>);

impl Diary {
    /// The first interval counts from when the node is first seen.
    fn is_due(&mut self, node: &Node, interval: Duration) -> bool {
        now().since(*self.0.entry(node.name.clone()).or_insert_with(now)) >= interval && !interval.is_zero()
    }

    /// The nodes that have waited longest.
    fn book(&mut self, state: &State, mut is_wanted: impl FnMut(&mut Diary, &Node) -> bool) -> Vec<NodeName> {
        let wanted = state.nodes().filter(|node| node.can_probe() && is_wanted(self, node));
        let mut nodes: Vec<NodeName> = wanted.map(|node| node.name.clone()).collect();
        nodes.sort_by_key(|name| self.0.get(name).copied());
        nodes.truncate(BATCH);
        nodes.sort();
        self.0.extend(nodes.iter().map(|name| (name.clone(), now())));
        nodes
    }
}

/// Each kind has a task, so that a long measurement holds up neither a return nor the search for black holes.
pub fn watch_over(engine: &Handle) {
    let mut diary = Diary::default();
    repeat(engine, Occasion::Routine, move |state| {
        let probes = &state.config.health.probes;
        let is_due = |diary: &mut Diary, node: &Node| {
            // A node that is resumed, or was only not ready, returns with no quiet period and so with no probe.
            (diary.is_due(node, probes.light_interval) || node.presence.returned > diary.0.get(&node.name).copied())
                && !has_bad_port(node)
        };
        (Depth::Light, diary.book(state, |diary, node| probes.automatic && is_due(diary, node)))
    });

    let (mut diary, mut booked) = (Diary::default(), HashSet::new());
    repeat(engine, Occasion::Routine, move |state| {
        let probes = &state.config.health.probes;
        let depth = if probes.full_interval.is_zero() { Depth::Light } else { Depth::Full };
        let is_due = |diary: &mut Diary, node: &Node| {
            let is_new = node.ports_in_use().any(|port| node.record_of(&port.id).is_none());
            // A light probe may have come to a new port first.
            let is_unmeasured = depth == Depth::Full
                && !booked.contains(&node.name)
                && node.fabric.iter().any(|record| record.speeds.is_none() && record.finding.is_none());
            let is_wanted = diary.is_due(node, probes.full_interval) || is_unmeasured;
            is_new || (is_wanted && state.jobs.on(&node.name).next().is_none())
        };
        let nodes = diary.book(state, |diary, node| probes.automatic && is_due(diary, node));
        booked.extend(nodes.iter().cloned());
        (depth, nodes)
    });

    let mut diary = Diary::default();
    repeat(engine, Occasion::Retry, move |state| {
        let nodes = diary.book(state, |diary, node| has_bad_port(node) && diary.is_due(node, retry_interval(node)));
        let mut records = nodes.iter().filter_map(|name| state.node(name)).flat_map(|node| &node.fabric);
        let is_any_slow = records.any(|record| record.severity() == Some(Severity::Degraded));
        (if is_any_slow { Depth::Full } else { Depth::Light }, nodes)
    });

    let mut diary = Diary::default();
    repeat(engine, Occasion::Return, move |state| {
        (Depth::Full, diary.book(state, |_, node| state.awaits_probe(node, now())))
    });
}

fn has_bad_port(node: &Node) -> bool {
    node.fabric.iter().any(PortRecord::has_fault)
}

fn retry_interval(node: &Node) -> Duration {
    let hold = node.holds.iter().chain(&node.capped_holds).find(|hold| hold.belongs_to(Check::Probe));
    hold.map_or(RETRIES[1], |hold| (now().since(hold.since) / 10).clamp(RETRIES[0], RETRIES[1]))
}

fn repeat(
    engine: &Handle,
    occasion: Occasion,
    mut choose: impl FnMut(&State) -> (Depth, Vec<NodeName>) + Send + 'static,
) {
    let engine = engine.clone();
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(PAUSE).await;
            if let Ok((depth, nodes)) = engine.snapshot().map(|state| choose(&state))
                && !nodes.is_empty()
            {
                examine(&engine, FabricTest { nodes, depth, partners: 1 }, occasion.clone(), |_, _| {}).await.ok();
            }
        }
    });
}
