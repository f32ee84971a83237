//! Reboots and repairs. Each is stored on its node before its program is ordered, and a node has one program at a time.

mod prospects;
mod reboots;
mod repairs;

use std::time::Duration;

use drover_model::config::SILENCE;
use drover_model::link::Directive;
use drover_model::upkeep::{Chore, ChoreEnd, RebootStage};
use drover_model::{Check, Hold, Node, Timestamp};
pub use prospects::Prospects;

use super::Core;

const MAX_EVIDENCE: usize = 64;

impl Core {
    pub(super) fn keep_up_nodes(&mut self) {
        self.review_chores();
        self.issue_reboots();
        self.begin_repairs();
    }

    /// What is under way: time limits, and nodes that have become fit since they booted.
    fn review_chores(&mut self) {
        let state = self.state.clone();
        for node in state.nodes().filter(|node| node.upkeep.reboot.is_some() || node.upkeep.chore.is_some()) {
            let issued = node.upkeep.reboot.as_ref().and_then(|reboot| reboot.issued).filter(|_| node.is_rebooting());
            // Whoever runs a repair program kills it on time, and needs a moment to say so.
            let repair_due = node.upkeep.chore.as_ref().map(|chore| chore.ordered + chore.timeout + SILENCE);
            let due = issued.map(|at| at + state.config.health.reboot.timeout).or(repair_due);
            if due.is_some_and(|due| self.has_waited_until(node, due)) {
                let mut node = node.clone();
                match issued {
                    Some(_) => self.time_reboot_out(&mut node),
                    None => self.end_repair(&mut node, Some("nothing was heard of it within its time limit".into())),
                }
                self.save_node(node);
            } else if node.reboot_stage() == Some(RebootStage::Booted) && reboots::is_no_worse(node) {
                let mut node = node.clone();
                node.upkeep.reboot = None;
                self.save_node(node);
            }
        }
    }

    /// A controller that was away gives the node time to report first.
    fn has_waited_until(&self, node: &Node, due: Timestamp) -> bool {
        let could_report = node.presence.silent_since.map_or(due, |since| since + 2 * SILENCE);
        self.now >= due.max(could_report) && !self.vigil.is_forbearing()
    }

    fn order_chore(&mut self, node: &mut Node, command: &[String], on_controller: bool, timeout: Duration, of: &Hold) {
        node.upkeep.chore = Some(Chore {
            node: node.name.clone(),
            ordered: self.now,
            boot_id: node.boot_id.clone(),
            command: command.to_vec(),
            timeout,
            on_controller,
            check: of.check().unwrap_or(Check::Reboot),
            reason: of.reason.clone(),
            evidence: of.evidence.iter().take(MAX_EVIDENCE).cloned().collect(),
        });
        self.send_chore(node);
    }

    /// The order or its answer may have been lost. Whoever runs the program knows whether it has run.
    pub(super) fn send_chore(&mut self, node: &Node) {
        match node.upkeep.chore.clone() {
            Some(chore) if chore.on_controller => self.effects.chores.push(chore),
            Some(chore) => self.direct(&node.name, Directive::Run(chore.into())),
            None => {}
        }
    }

    /// After a restart. The other nodes have theirs repeated when they report that they have not booted.
    pub(super) fn repeat_chores_for_silent_nodes(&mut self) {
        let is_timely = |chore: &Chore| chore.on_controller && self.now < chore.ordered + chore.timeout;
        let lost = self.state.nodes().filter(|node| node.hold_of(Check::Silence).is_some());
        self.effects.chores.extend(lost.filter_map(|node| node.upkeep.chore.clone().filter(is_timely)));
    }

    pub(super) fn finish_chore(&mut self, mut node: Node, end: ChoreEnd) {
        let Some(chore) = node.upkeep.chore.take_if(|chore| chore.ordered == end.ordered) else { return };
        match (chore.check, end.failure) {
            (Check::Reboot, Some(failure)) if !end.was_killed => self.fail_reboot(&mut node, "reboot failed", failure),
            (Check::Reboot, _) => {}
            (_, failure) => self.end_repair(&mut node, failure),
        }
        self.save_node(node);
    }

    /// A boot ends what ran on the node. A program on the controller may have more to do.
    pub(super) fn note_boot_for_upkeep(&mut self, node: &mut Node) {
        if node.upkeep.chore.as_ref().is_some_and(|chore| !chore.on_controller && chore.check != Check::Reboot) {
            self.end_repair(node, None);
        }
        self.complete_reboot(node);
    }
}
