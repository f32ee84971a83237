//! Settles the difference between what a node runs and what it should.

use std::time::Duration;

use drover_model::link::{Command, Directive, Inventory, Stop};
use drover_model::{AttemptId, Cause, Check, Hold, HoldOwner, Job, Node, NodeName, Presence, Stage};

use super::Core;

impl Core {
    pub(super) fn take_inventory(&mut self, mut node: Node, inventory: Inventory) {
        let devices = inventory.devices.clone().unwrap_or_default();
        node.gpus_renumbered = devices.renumbers(&node.devices).then_some(self.now).or(node.gpus_renumbered);
        (node.devices, node.protocol) = (devices, inventory.protocol);
        let Inventory {
            boot_id,
            address,
            resources,
            geometry,
            equipment,
            ports,
            survey,
            attempts,
            vitals,
            verdicts,
            ..
        } = inventory;
        let name = node.name.clone();
        node.hardware.now = equipment;
        if boot_id != node.boot_id {
            // Of an attempt that it still lists, the node has a record, which may say that the job was done in time.
            let lost = self.copies_of_jobs_on(&name).into_iter().filter(|job| !attempts.contains(&job.attempt_id()));
            lost.for_each(|job| self.give_up_on(job, &name, "rebooted"));
            self.note_boot_for_upkeep(&mut node);
            self.note_boot(&mut node);
        } else {
            self.send_chore(&node);
        }
        // A start that the backup shows as ordered may have run to its end since.
        let is_gone = |job: &&Job| job.is_restored && !attempts.contains(&job.attempt_id());
        for job in Vec::from_iter(self.state.jobs.on(&name).filter(is_gone).cloned()) {
            self.give_up_on(job, &name, "ended after the backup was taken, and how is not known");
        }
        let is_expected = |attempt: &AttemptId| {
            self.state
                .jobs
                .get(attempt.job)
                .is_some_and(|job| job.attempt_id() == *attempt && job.share_on(&name).is_some())
        };
        let unexpected = attempts.iter().filter(|attempt| !is_expected(attempt));
        let (unrecorded, strays): (Vec<AttemptId>, _) = unexpected.partition(|attempt| self.is_unrecorded(**attempt));
        for stray in &strays {
            let cause = Cause::NodeFailure(format!("{name}: was given up for lost"));
            self.tell(&name, *stray, Command::Stop(Stop { cause, grace: Duration::ZERO }));
        }
        for job in self.state.jobs.handles_on(&name) {
            self.repeat_orders(&job, &name, attempts.contains(&job.attempt_id()));
        }
        node.holds.retain(|hold| !hold.belongs_to(Check::Silence));
        let presence = Presence {
            silent_since: None,
            strays,
            unrecorded,
            moved_counters: Vec::new(),
            vitals,
            returned: node.presence.returned,
            is_shutting_down: false,
        };
        let mut node =
            Node { boot_id, address: Some(address), resources, geometry, restarting: false, presence, ..node };
        self.fail_jobs_if_set_down(&node);
        self.judge_hardware(&mut node);
        self.tell_scripts_of_drain(&node);
        self.direct(&name, Directive::Configure(self.state.config.health.for_agents().into()));
        self.send_door_rules(&name);
        self.name_controllers(&node);
        verdicts.into_iter().for_each(|verdict| self.take_verdict(&mut node, verdict));
        super::links::take_survey(&mut node, survey.unwrap_or_default());
        self.judge_ports(node, ports);
    }

    /// A node that boots serves only once its checks have answered.
    fn note_boot(&self, node: &mut Node) {
        node.booting_since = Some(self.now);
        node.holds.retain(|hold| !hold.belongs_to(Check::Boot));
        let mut awaited = self.state.config.health.awaited_after_boot();
        awaited.extend(node.hardware.now.filter(|now| now.found.gpus > 0).map(|_| Check::Gpu));
        if !awaited.is_empty() {
            let hold = Hold::new(HoldOwner::Check(Check::Boot), "Starting: not checked yet".into(), self.now);
            node.holds.push(Hold { evidence: awaited.iter().map(|check| check.name().into()).collect(), ..hold });
        }
    }

    /// Any order may have been lost, and all that matter can be told from the job.
    fn repeat_orders(&mut self, job: &Job, node: &NodeName, has_started_there: bool) {
        if job.ending.is_some() {
            return self.order_stop(job, node);
        }
        match has_started_there {
            true => {
                self.update_lease(job, node);
                self.tell(node, job.attempt_id(), Command::SetTimeLeft(self.time_left_on(job, node)));
            }
            false if matches!(job.stage(), Stage::Check | Stage::Prolog) => {}
            false => self.order_start(job, node),
        }
        for step in job.steps().iter().filter(|step| step.stop.is_some() && step.share_on(node).is_some()) {
            self.tell(node, job.attempt_id(), Command::StopStep(step.id));
        }
    }
}
