//! The port check. A node is judged against its own best: a port that was live and no longer is drains it at once.

use std::time::Duration;

use drover_model::link::Action;
use drover_model::text::joined;
use drover_model::{AttemptId, Check, Hold, HoldOwner, Job, Node, Port, Timestamp};

use super::{Core, ending};

const PORTS_NAMED_IN_A_REASON: usize = 4;
const INSPECTION_INTERVAL: Duration = Duration::from_secs(2);

impl Core {
    pub(super) fn judge_ports(&mut self, mut node: Node, ports: Vec<Port>) {
        node.ports = ports;
        node.best_ports = best_ports(&node);
        let is_cut_off = !node.best_ports.is_empty() && !node.ports.iter().any(Port::is_live);
        node.cut_off_since = is_cut_off.then(|| node.cut_off_since.unwrap_or(self.now));

        let evidence: Vec<String> = node.lost_ports().map(|(id, now)| Port::describe(id, now)).collect();
        if self.state.config.health.observe_only {
            node.holds.retain(|hold| !hold.belongs_to(Check::Ports));
        } else if evidence.is_empty() {
            self.begin_quiet_period(&mut node);
        } else {
            self.hold_for(&mut node, evidence);
        }
        self.save_node(node);
    }

    fn hold_for(&mut self, node: &mut Node, evidence: Vec<String>) {
        let mut reason = joined(evidence.iter().take(PORTS_NAMED_IN_A_REASON), ", ");
        if let Some(more @ 1..) = evidence.len().checked_sub(PORTS_NAMED_IN_A_REASON) {
            reason += &format!(" and {more} more");
        }
        for mut job in self.copies_of_jobs_on(&node.name).into_iter().filter(|job| job.shares().len() > 1) {
            ending::note_fault(&mut job, &node.name, &format!("{}: {reason}", node.name), self.now);
            self.save_job(job);
        }

        let before = node.hold_of(Check::Ports).cloned();
        let earned = before.as_ref().map_or(Duration::ZERO, |hold| hold.quiet_period);
        let was_recovering = before.as_ref().is_some_and(|hold| hold.lifts_at.is_some());
        // A port that waits for the subnet manager is not broken, only not ready.
        let is_broken = !node.lost_ports().all(|(_, now)| now.is_some_and(Port::awaits_subnet_manager));
        let quiet_period = match is_broken && (earned.is_zero() || was_recovering) {
            true => self.next_quiet_period(node, was_recovering),
            false => earned,
        };
        let since = before.map_or(self.now, |hold| hold.since);
        let hold = Hold { evidence, quiet_period, ..Hold::new(HoldOwner::Check(Check::Ports), reason, since) };
        match node.holds.iter_mut().find(|hold| hold.belongs_to(Check::Ports)) {
            Some(place) => *place = hold,
            None => node.holds.push(hold),
        }
    }

    /// A fault is a relapse if it comes during the quiet period, or within the longest one after the node's return.
    fn next_quiet_period(&self, node: &mut Node, was_recovering: bool) -> Duration {
        let health = &self.state.config.health;
        let came_soon = node.last_recovery.is_some_and(|recovery| self.now.since(recovery) < health.max_quiet_period);
        node.relapses = if was_recovering || came_soon { node.relapses.saturating_add(1) } else { 0 };
        let doubled = health.quiet_period.saturating_mul(2u32.saturating_pow(node.relapses));
        doubled.min(health.max_quiet_period).max(health.quiet_period)
    }

    fn begin_quiet_period(&mut self, node: &mut Node) {
        let is_fresh = |hold: &&mut Hold| hold.belongs_to(Check::Ports) && hold.lifts_at.is_none();
        let Some(hold) = node.holds.iter_mut().find(is_fresh) else { return };
        hold.lifts_at = Some(self.now + hold.quiet_period);
        hold.reason += ", since recovered";
        node.holds.retain(|hold| !(hold.belongs_to(Check::Ports) && hold.quiet_period.is_zero()));
        self.note_faults_over(&node.name);
    }

    /// Nobody knows how the ports of a silent node are, so its hold stays.
    pub(super) fn lift_quiet_holds(&mut self) {
        let now = self.now;
        let is_due = |hold: &Hold| hold.lifts_at.is_some_and(|at| at <= now);
        let due: Vec<Node> =
            self.state.nodes().filter(|node| !node.is_silent() && node.holds.iter().any(is_due)).cloned().collect();
        for mut node in due {
            node.last_recovery = node.hold_of(Check::Ports).is_some_and(is_due).then_some(now).or(node.last_recovery);
            node.holds.retain(|hold| !is_due(hold));
            self.save_node(node);
        }
    }

    /// Evicts the jobs that asked for the fabric, and asks the node which of the others use it.
    pub(super) fn evict_doomed_jobs(&mut self) {
        let state = self.state.clone();
        let may_inspect = self.now.since(self.last_fabric_inspection) >= INSPECTION_INTERVAL;
        for node in state.nodes().filter(|node| node.cut_off_since.is_some()) {
            for job in state.jobs.on(&node.name) {
                if job.spec.request.constraint.as_ref().is_some_and(|constraint| constraint.needs_fabric()) {
                    self.evict_if_doomed(node, job.attempt_id());
                } else if may_inspect && self.may_evict(node, job) {
                    self.order(&node.name, job.attempt_id(), Action::InspectFabricUse);
                    self.last_fabric_inspection = self.now;
                }
            }
        }
    }

    /// For an attempt that is known to need the fabric.
    pub(super) fn evict_if_doomed(&mut self, node: &Node, attempt: AttemptId) {
        if let Some(mut job) = self.copy_of_attempt(attempt).filter(|job| self.may_evict(node, job))
            && let Some(hold) = node.hold_of(Check::Ports)
        {
            self.fail_on(&mut job, &node.name, &hold.reason, self.now);
            self.save_job(job);
        }
    }

    /// RDMA rides out short drops, and a job that cannot run again is better off waiting for the repair.
    fn may_evict(&self, node: &Node, job: &Job) -> bool {
        let config = &self.state.config;
        let is_long_enough = |since: Timestamp| self.now.since(since) >= config.health.evict_after;
        let is_cut_off =
            !node.is_silent() && node.hold_of(Check::Ports).is_some() && node.cut_off_since.is_some_and(is_long_enough);
        let runs_across = job.ending.is_none() && job.shares().len() > 1 && job.share_on(&node.name).is_some();
        is_cut_off
            && runs_across
            && job.is_requeueable()
            && job.node_failures < config.max_requeues
            && !job.spec.no_kill
    }
}

/// The live ports, and the lost ones. A new port stands in for a lost one of its kind: a cable was moved, or the
/// kernel has renamed a device.
fn best_ports(node: &Node) -> Vec<Port> {
    let mut best: Vec<Port> = node.ports.iter().filter(|port| port.is_live()).cloned().collect();
    let is_among = |ports: &[Port], port: &Port| ports.iter().any(|other| other.id == port.id);
    let mut new: Vec<_> =
        best.iter().filter(|port| !is_among(&node.best_ports, port)).map(|port| port.link_layer).collect();
    for lost in node.best_ports.iter().filter(|port| !is_among(&best, port)).collect::<Vec<_>>() {
        match new.iter().position(|layer| *layer == lost.link_layer) {
            Some(index) => drop(new.swap_remove(index)),
            None => best.push(lost.clone()),
        }
    }
    best.sort_by(|a, b| a.id.cmp(&b.id));
    best
}
