//! What the node says of itself: each change as it comes, and now and then the whole.

use drover_model::link::{Inventory, PROTOCOL, Ports, Report};
use drover_model::{AttemptId, Port, Verdict};

use super::{Core, Effect, Machine, Now};

impl Core {
    pub(super) fn take_verdict(&mut self, verdict: Verdict) {
        if self.verdicts.insert(verdict.check, verdict.clone()).as_ref() != Some(&verdict) {
            self.effects.push(Effect::Report(Report::Verdict(verdict)));
        }
    }

    pub(super) fn take_ports(&mut self, ports: Vec<Port>) {
        if self.ports != ports {
            self.ports = ports;
            self.effects.push(Effect::Report(Report::Ports(Ports { ports: self.ports.clone() })));
        }
    }

    pub(super) fn report_everything(&mut self, now: Now) {
        // The controller would take an inventory for the end of the restart, and no longer wait out its leases.
        if self.is_leaving {
            return;
        }
        let Machine { boot_id, address, geometry, .. } = self.machine.clone();
        let attempts: Vec<AttemptId> = self.attempts.keys().copied().collect();
        let inventory = Inventory {
            protocol: PROTOCOL,
            boot_id,
            address,
            resources: self.resources(),
            geometry,
            equipment: self.equipment,
            devices: self.devices.clone(),
            ports: self.ports.clone(),
            survey: Some(self.survey.clone()),
            attempts: attempts.clone(),
            vitals: self.vitals.clone(),
            verdicts: self.verdicts.values().cloned().collect(),
        };
        self.effects.push(Effect::Report(Report::Inventory(inventory.into())));
        attempts.into_iter().for_each(|attempt| self.report(now, attempt));
        self.last_inventory = now.uptime;
    }
}
