//! An administrator who has nodes rebooted, and the promises about that.

use std::collections::BTreeMap;
use std::time::Duration;

use drover_controller::core::{Answer, Event};
use drover_model::api::{NodeChange, NodeEdit};
use drover_model::link::Directive;
use drover_model::upkeep::RebootWish;
use drover_model::{Timestamp, User};

use crate::World;
use crate::node::{Fault, Machine};

pub const AT_ONCE: usize = 2;
const MOST_NODES: usize = 6;

/// By the machine's index.
#[derive(Default)]
pub struct Reboots {
    /// A request has been made, and no order has been carried out since.
    may_reboot: [bool; MOST_NODES],
    /// The boot that the controller knew when it last acknowledged a request.
    owed: BTreeMap<usize, String>,
    down_until: [Timestamp; MOST_NODES],
}

impl World {
    pub(crate) fn ask_for_reboots(&mut self) {
        if !self.strikes(300) {
            return;
        }
        for index in self.rng.usize(..self.machines.len())..self.machines.len() {
            let name = self.machines[index].name.clone();
            let Some(node) = self.state().and_then(|state| state.node(&name)) else { continue };
            let boot_id = node.boot_id.clone();
            self.reboots.may_reboot[index] |= node.coming_reboot().is_none();
            let edit = NodeEdit::Reboot(RebootWish { asap: self.rng.bool(), ..RebootWish::default() });
            let (by, change) = (User { uid: 0, gid: 0, name: "root".into() }, NodeChange { nodes: vec![name], edit });
            let answer = self.tell_leader(Event::ChangeNodes { by, is_administrator: true, change });
            if answer == Some(Ok(Answer::Objections(Vec::new()))) {
                self.reboots.owed.insert(index, boot_id);
            }
        }
    }

    pub(crate) fn follow(&mut self, index: usize, directive: Directive) {
        let (Directive::Run(chore), machine) = (directive, &mut self.machines[index]) else { return };
        if !machine.accepts(self.now, chore) {
            return;
        }
        let name = machine.name.clone();
        assert!(std::mem::take(&mut self.reboots.may_reboot[index]), "{name} is rebooted twice for one request");
        let is_wanted = |attempt: &drover_model::AttemptId| {
            let job = &self.store.jobs[&attempt.job];
            job.attempt_id() == *attempt && job.share_on(&name).is_some()
        };
        let is_idle = machine.shepherds.iter().all(|(attempt, it)| it.progress.stopped || !is_wanted(attempt));
        assert!(is_idle, "{name} is rebooted under a job");
        // The end of the faults brings all machines back early.
        let is_down = |(machine, until): &(&Machine, Timestamp)| self.now < *until && machine.has_no_power();
        let others = self.machines.iter().zip(self.reboots.down_until).filter(is_down).count();
        assert!(others < AT_ONCE, "{name} is rebooted while {others} others are");

        self.reboots.down_until[index] = self.now + Duration::from_secs(self.rng.u64(1..30));
        self.machines[index].suffer(Fault::PowerCut, self.now, self.reboots.down_until[index]);
        self.summary.count("reboots", true);
    }

    pub(crate) fn check_that_no_reboot_was_lost(&self) {
        for (index, boot_id) in &self.reboots.owed {
            let machine = &self.machines[*index];
            assert_ne!(machine.boots.to_string(), *boot_id, "the reboot of {} was lost", machine.name);
        }
    }
}
