//! Chooses witnesses that are far from each other, so that a rack which is cut off takes at most one with it.

use std::collections::BTreeMap;

use drover_model::lease::{NODES_PER_PANEL, WITNESSES};
use drover_model::link::PROTOCOL_WITH_LEASES;
use drover_model::{Check, Node, NodeName, Share};

use crate::core::State;

/// The nodes that can be witnesses, by rack, and each rack's and all racks in the order of their first names.
#[derive(Default)]
pub struct Panels(Option<Vec<Vec<NodeName>>>);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    Unfit,
    /// As all are for a moment after the controller has started.
    Silent,
    Heard,
}

pub fn rank(node: &Node) -> Rank {
    match node.protocol >= PROTOCOL_WITH_LEASES && node.hold_of(Check::Silence).is_none() && !node.key.is_empty() {
        false => Rank::Unfit,
        true if node.is_silent() => Rank::Silent,
        true => Rank::Heard,
    }
}

fn racks(state: &State) -> Vec<Vec<NodeName>> {
    let at_least = |least| state.nodes().filter(move |node| rank(node) >= least).map(|node| &node.name);
    let heard = at_least(Rank::Heard).count();
    let are_most_heard = heard >= WITNESSES && 2 * heard > at_least(Rank::Silent).count();
    let candidates = || at_least(if are_most_heard { Rank::Heard } else { Rank::Silent });
    let mut by_switch: BTreeMap<usize, Vec<NodeName>> = BTreeMap::new();
    candidates().for_each(|node| by_switch.entry(state.config.switches.leaf_of(node)).or_default().push(node.clone()));
    let mut racks: Vec<_> = match by_switch.len() >= WITNESSES {
        true => by_switch.into_values().collect(),
        // Names that are far apart mostly stand for nodes that are.
        false => candidates().map(|node| vec![node.clone()]).collect(),
    };
    racks.sort();
    racks
}

impl Panels {
    pub fn forget(&mut self) {
        self.0 = None;
    }

    /// `None` in a cluster that is too small. Each node has witnesses of its own, which spreads the calls.
    pub fn choose(&mut self, state: &State, shares: &[Share]) -> Option<Vec<NodeName>> {
        let racks = &*self.0.get_or_insert_with(|| racks(state));
        let count = Some(racks.len()).filter(|count| *count >= WITNESSES)?;
        let panel = |node: &NodeName| {
            let own = racks.partition_point(|rack| rack[0] <= *node).saturating_sub(1);
            let seat = racks[own].partition_point(|other| other < node);
            let away = move |third: usize| &racks[(own + (count / 6).max(1) + third * count / WITNESSES) % count];
            (0..WITNESSES).map(away).map(move |rack| rack[seat % rack.len()].clone())
        };
        Some(shares.iter().step_by(NODES_PER_PANEL).flat_map(|share| panel(&share.node)).collect())
    }
}
