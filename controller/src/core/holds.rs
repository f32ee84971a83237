//! An administrator's holds on nodes. Resuming a node does not put a broken one back, unless it is forced.

use drover_model::api::{NodeChange, NodeEdit};
use drover_model::link::{Command, Directive, Stop};
use drover_model::timeline::EntryKind;
use drover_model::{Cause, Check, Finding, Hold, HoldOwner, Node, Refusal, User, limits};

use super::Core;

impl Core {
    pub(super) fn change_nodes(
        &mut self,
        by: User,
        is_administrator: bool,
        change: NodeChange,
    ) -> Result<Vec<String>, Refusal> {
        if let NodeEdit::Drain(reason) | NodeEdit::Down(reason) | NodeEdit::DrainItself(reason) = &change.edit {
            limits::check_text("reason", reason, limits::TEXT)?;
            if reason.trim().is_empty() {
                return Err(Refusal::invalid("You must specify a reason when DOWNING or DRAINING a node"));
            }
        }
        let nodes = change.nodes.iter().map(|name| self.copy_of_node(name)).collect::<Result<Vec<_>, _>>()?;
        match &change.edit {
            NodeEdit::Reboot(wish) => return self.request_reboots(by, nodes, wish),
            NodeEdit::CancelReboot => return Ok(self.cancel_reboots(&by, nodes)),
            _ => {}
        }
        let mut objections = Vec::new();
        for mut node in nodes {
            let is_by_hand = |hold: &Hold| matches!(hold.owner, HoldOwner::Administrator(_));
            let is_by_node =
                !is_administrator || matches!(change.edit, NodeEdit::DrainItself(_) | NodeEdit::ResumeItself);
            node.holds.retain(|hold| is_by_node || !is_by_hand(hold));
            let hold = |reason: &String| Hold::new(HoldOwner::Administrator(by.clone()), reason.clone(), self.now);
            match &change.edit {
                _ if is_by_node => objections.extend(self.edit_own_drain(&mut node, &by, &change.edit)),
                NodeEdit::Drain(reason) | NodeEdit::DrainItself(reason) => node.holds.insert(0, hold(reason)),
                NodeEdit::Down(reason) => {
                    node.holds.insert(0, Hold { down: true, ..hold(reason) });
                    self.fail_jobs_if_set_down(&node);
                }
                NodeEdit::Reboot(_) | NodeEdit::CancelReboot => {}
                NodeEdit::Resume | NodeEdit::ForceResume | NodeEdit::ResumeItself => {
                    self.resume_upkeep(&mut node, change.edit == NodeEdit::ForceResume);
                    self.resume(&mut node, change.edit == NodeEdit::ForceResume);
                    if self.state.node(&node.name) != Some(&node) {
                        let manner = if change.edit == NodeEdit::ForceResume { ", as it now is" } else { "" };
                        self.record_of(&node, EntryKind::Resume, None, format!("resumed by {}{manner}", by.name));
                    }
                    let still = node.reason().map(|reason| format!("stays out of service: {reason}"));
                    objections.extend(still.or(node.restriction()).map(|still| format!("{} {still}", node.name)));
                }
            }
            self.save_node(node);
        }
        Ok(objections)
    }

    /// Setting a silent node down is the administrator's word that nothing runs there, which clears it.
    pub(super) fn fail_jobs_if_set_down(&mut self, node: &Node) {
        let Some(hold) = node.holds.iter().find(|hold| hold.down && matches!(hold.owner, HoldOwner::Administrator(_)))
        else {
            return;
        };
        let detail = &format!("set down by {}: {}", hold.owner_name(), hold.reason);
        for attempt in &node.presence.unrecorded {
            let stop = Stop { cause: Cause::NodeFailure(detail.clone()), grace: self.state.config.kill_wait };
            self.tell(&node.name, *attempt, Command::Stop(stop));
        }
        for mut job in self.copies_of_jobs_on(&node.name) {
            if node.is_silent() {
                self.give_up_on(job, &node.name, detail);
            } else {
                self.fail_on(&mut job, &node.name, detail, self.now);
                self.save_job(job);
            }
        }
    }

    /// A fault that is over need not sit out its quiet period once someone has looked at the node.
    pub(super) fn resume(&mut self, node: &mut Node, force: bool) {
        self.drop_remembered_findings(node);
        if force {
            self.accept_as_it_is(node);
        }
        self.lift_holds(node, |hold, _| hold.lifts_at.is_some() || hold.belongs_to(Check::Hook));
        if force {
            (node.relapses, node.last_recovery) = (0, None);
            self.pardon(node);
        }
        self.direct(&node.name, Directive::ForgetErrors);
    }

    /// The agent is about to forget them too.
    fn drop_remembered_findings(&mut self, node: &mut Node) {
        while let Some(check) = node.findings.iter().find(|finding| finding.is_remembered).map(|finding| finding.check)
        {
            let lasting = node.findings_of(check).filter(|finding| !finding.is_remembered).cloned().collect();
            self.judge(node, check, lasting);
        }
    }

    /// What the node is now becomes its best, and what is still found against it becomes a warning.
    fn accept_as_it_is(&mut self, node: &mut Node) {
        self.accept_links(node);
        node.cut_off_since = None;
        self.accept_hardware(node);
        self.accept_fabric(node);

        node.holds.retain(|hold| !hold.belongs_to(Check::Boot));
        for check in
            Check::ALL.into_iter().filter(|check| node.findings_of(*check).any(Finding::is_fault)).collect::<Vec<_>>()
        {
            let lasting: Vec<Finding> =
                node.findings_of(check).filter(|_| check.is_made_on_the_node()).cloned().collect();
            node.accepted.extend(lasting.iter().filter(|finding| finding.is_fault()).cloned());
            self.judge(node, check, lasting);
        }
    }
}
