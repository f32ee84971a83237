//! The site's remedies for a check's hold. None lifts the hold: only the check says whether the node is well.

use drover_model::config::health::upkeep::Remedy;
use drover_model::text::counted;
use drover_model::time::in_words;
use drover_model::timeline::EntryKind;
use drover_model::upkeep::{RebootWish, Repair};
use drover_model::{Check, Hold, HoldOwner, Node};

use super::prospects::{Obstacle, Prospects, Treatment};
use crate::core::Core;

pub fn described(remedy: Remedy) -> String {
    match remedy {
        Remedy::OnNode(command) => command.join(" "),
        Remedy::Reboot => "a reboot".into(),
        Remedy::OnController(command) => format!("{} on the controller", command.join(" ")),
    }
}

impl Core {
    pub(super) fn begin_repairs(&mut self) {
        if self.state.config.health.repair.is_empty() || self.vigil.is_forbearing() {
            return;
        }
        let state = self.state.clone();
        let mut held: Vec<&Node> = state.nodes().filter(|node| !node.holds.is_empty()).collect();
        if held.is_empty() {
            return;
        }
        // Under the cluster's limit, a node that no repair helps must not keep the others from theirs.
        held.sort_by_key(|node| node.upkeep.repairs.last().map(|repair| repair.began));
        let mut prospects = Prospects::of(&state, self.now);
        for node in held {
            match prospects.of_repair(node) {
                Some((hold, Ok(treatment))) => {
                    prospects.count_repair(treatment.remedy);
                    self.begin_repair(node.clone(), hold, treatment);
                }
                Some((hold, Err(Obstacle::NodeLimit(_)))) => self.give_up_repairs(node, hold),
                _ => {}
            }
        }
    }

    fn begin_repair(&mut self, mut node: Node, hold: &Hold, Treatment { check, remedy, command }: Treatment) {
        let (settings, action) = (&self.state.config.health.repair, described(remedy));
        let (memory, timeout) = (settings.node_window.max(settings.cluster_window), settings.timeout);
        node.upkeep.repairs.retain(|repair| self.now.since(repair.began) < memory);
        self.record_of(&node, EntryKind::Repair, Some(check), format!("trying {action} for: {}", hold.reason));
        let repair = Repair { check, action, began: self.now, ended: None, failure: None, is_the_last: false };
        node.upkeep.repairs.push(repair);
        if remedy == Remedy::Reboot {
            let wish = RebootWish { asap: true, reason: Some("Repair".into()), ..RebootWish::default() };
            node.upkeep.reboot = Some(self.new_reboot(HoldOwner::Check(check), wish));
            self.issue_reboot(&mut node, command);
        } else {
            // The check may lift its own hold while the program is still at work.
            node.holds.push(Hold::new(HoldOwner::Check(Check::Repair), "Repair in progress".into(), self.now));
            self.order_chore(&mut node, command, matches!(remedy, Remedy::OnController(_)), timeout, hold);
        }
        self.save_node(node);
    }

    /// Of a repair by a program.
    pub(super) fn end_repair(&mut self, node: &mut Node, failure: Option<String>) {
        node.upkeep.chore = None;
        node.holds.retain(|hold| !hold.belongs_to(Check::Repair));
        let Some(repair) = node.upkeep.repairs.last_mut() else { return };
        let (kind, text) = match &failure {
            Some(failure) => (EntryKind::RepairFailed, format!("the repair has failed: {failure}")),
            None => (EntryKind::Repair, format!("{} is done; the check decides whether it helped", repair.action)),
        };
        (repair.ended, repair.failure) = (Some(self.now), failure);
        let check = Some(repair.check);
        self.record_of(node, kind, check, text);
    }

    pub(super) fn close_repair_by_reboot(&self, node: &mut Node, failure: Option<String>) {
        if node.is_rebooting()
            && let Some(repair) = node.upkeep.repairs.last_mut().filter(|repair| repair.ended.is_none())
        {
            (repair.ended, repair.failure) = (Some(self.now), failure);
        }
    }

    fn give_up_repairs(&mut self, node: &Node, hold: &Hold) {
        if node.upkeep.repairs.last().is_none_or(|repair| repair.is_the_last) {
            return;
        }
        let mut node = node.clone();
        node.upkeep.repairs.last_mut().into_iter().for_each(|repair| repair.is_the_last = true);
        let settings = &self.state.config.health.repair;
        let (most, window) = (counted(settings.per_node, "repair"), in_words(settings.node_window));
        let text = format!("has had its {most} in {window}, and needs a person: {}", hold.reason);
        self.record_of(&node, EntryKind::RepairFailed, hold.check(), text);
        self.save_node(node);
    }
}
