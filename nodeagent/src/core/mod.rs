//! The agent's state machine: orders and shepherds' news in, reports and commands out.
//!
//! It reads no clock and does no I/O. It stores nothing either: what must outlive the agent is kept by the shepherds,
//! which a new agent adopts.

mod attempts;
mod events;
mod inventory;
mod leases;
mod survivors;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use attempts::{PortCheck, Tracked};
use drover_model::devices::DeviceTree;
use drover_model::host::Equipment;
use drover_model::lease::{Testimony, Uptime};
use drover_model::link::{Command, Progress, Report, Stop};
use drover_model::survey::Survey;
use drover_model::{AttemptId, Cause, Check, Port, PortState, Resources, Verdict, Vitals};
pub use events::{Effect, Event, Machine, Now};
pub use leases::Epochs;
use leases::Leases;

/// A message is lost only with its connection, so the repeat is a safeguard and can be rare.
pub(crate) const INVENTORY_INTERVAL: Duration = Duration::from_secs(30);
/// A driver that hangs must not keep a job COMPLETING.
const CHECK_DEADLINE: Duration = Duration::from_secs(5);
/// Ticks are a second apart. Counting them keeps a pause of the whole machine from looking like a hang.
const TICKS_FOR_A_HUNG_DRIVER: u32 = 10;
/// How long a finished attempt is remembered, so that a repeated order does not start it again.
const MEMORY_OF_RELEASED: Duration = Duration::from_secs(600);

pub struct Core {
    machine: Machine,
    equipment: Option<Equipment>,
    devices: Option<Arc<DeviceTree>>,
    /// Adopted attempts whose shepherds have said nothing yet.
    unheard: BTreeSet<AttemptId>,
    ports: Vec<Port>,
    survey: Survey,
    ticks_without_ports: u32,
    vitals: Option<Vitals>,
    verdicts: BTreeMap<Check, Verdict>,
    attempts: BTreeMap<AttemptId, Tracked>,
    released: BTreeMap<AttemptId, Uptime>,
    leases: Leases,
    is_leaving: bool,
    last_inventory: Uptime,
    effects: Vec<Effect>,
}

impl Core {
    /// `adopted` are the attempts that an earlier agent left on the node.
    pub fn new(now: Now, machine: Machine, ports: Vec<Port>, adopted: &[AttemptId]) -> Core {
        let tracked = Tracked::new(PortCheck::Needed, 1);
        let attempts = adopted.iter().map(|attempt| (*attempt, tracked.clone())).collect();
        let mut core = Core {
            machine,
            equipment: None,
            devices: None,
            unheard: adopted.iter().copied().collect(),
            ports,
            survey: Survey::default(),
            ticks_without_ports: 0,
            vitals: None,
            verdicts: BTreeMap::new(),
            attempts,
            released: BTreeMap::new(),
            leases: Leases::new(now.uptime),
            is_leaving: false,
            last_inventory: now.uptime,
            effects: Vec::new(),
        };
        core.verdicts.extend(core.verdict_on_survivors().map(|verdict| (verdict.check, verdict)));
        core
    }

    pub fn apply(&mut self, now: Now, event: Event) -> Vec<Effect> {
        match event {
            Event::Connected => {
                // Orders are repeated only within a link. A restored database may give an attempt's number anew.
                self.released.clear();
                self.report_everything(now);
            }
            Event::Dismissed => {
                let cause = Cause::NodeFailure("the node is no longer part of the cluster".into());
                let stop = Command::Stop(Stop { cause, grace: Duration::ZERO });
                let live = self.attempts.iter().filter(|(_, tracked)| !tracked.progress.stopped);
                self.effects.extend(live.map(|(attempt, _)| Effect::Tell(*attempt, stop.clone())));
            }
            Event::Order(order) => self.obey(now, order),
            Event::Progress(attempt, mut progress) => {
                let standing = progress.lease.take();
                if self.is_live(attempt) {
                    self.leases.note(attempt, standing);
                }
                self.advance(now, attempt, progress);
            }
            Event::Unattended(attempt, last) => {
                if let Some(known) = self.attempts.get(&attempt).map(|tracked| tracked.progress.clone()) {
                    let steps = if last.steps.is_empty() { known.steps } else { last.steps };
                    self.advance(now, attempt, Progress { steps, trouble: known.trouble.or(last.trouble), ..last });
                }
            }
            Event::Ports { ports, checked } => {
                self.ticks_without_ports = 0;
                self.take_ports(ports);
                checked.into_iter().for_each(|attempt| self.finish_check(now, attempt));
            }
            Event::Survey(survey) => {
                self.survey = survey.clone();
                self.effects.push(Effect::Report(Report::Survey(survey)));
            }
            Event::Pulse(pulse) => self.effects.push(Effect::Report(Report::Pulse(pulse))),
            Event::UsesFabric(attempt) => self.effects.push(Effect::Report(Report::UsesFabric(attempt))),
            Event::Verdict(verdict) => self.take_verdict(verdict),
            Event::Equipment(equipment) => {
                self.equipment = Some(equipment);
                self.report_everything(now);
            }
            Event::Devices(tree) => {
                self.devices = Some(tree);
                self.report_everything(now);
            }
            Event::HostChecked(attempt) => self.effects.push(Effect::CheckPorts(attempt)),
            Event::Survivors(attempt, survivors) => {
                if let Some(known) = self.attempts.get(&attempt).map(|tracked| tracked.progress.clone()) {
                    self.advance(now, attempt, Progress { survivors, ..known });
                }
            }
            Event::Vitals(vitals) => self.vitals = Some(vitals),
            Event::Chore(chore) if chore.boot_id == self.machine.boot_id => self.effects.push(Effect::Run(chore)),
            Event::Chore(_) => {}
            Event::ChoreEnded(end) => self.effects.push(Effect::Report(Report::Ran(end))),
            Event::Granted(asked) => self.effects.extend(self.leases.take_grant(now.uptime, asked)),
            Event::Vouched(witness, asked) => self.effects.extend(self.leases.take_vouch(witness, asked)),
            Event::Summoned(summons) => {
                let testimony = Testimony { summons, heard_for: self.leases.heard_for(now.uptime) };
                self.effects.push(Effect::Report(Report::Testimony(testimony)));
            }
            Event::Leaving => {
                self.is_leaving = true;
                self.effects.push(Effect::Report(Report::Restarting));
            }
            Event::ShuttingDown => {
                self.is_leaving = true;
                self.effects.push(Effect::Report(Report::ShuttingDown));
            }
            Event::MayRestart if self.is_leaving => self.effects.extend(self.leases.extend_for_a_restart()),
            Event::MayRestart => {}
            Event::Tick => self.tick(now),
        }
        std::mem::take(&mut self.effects)
    }

    /// What this node says as a witness.
    pub fn misses_the_controller(&self, now: Uptime) -> bool {
        self.leases.misses_the_controller(now)
    }

    pub fn holds_leases(&self) -> bool {
        self.leases.are_held()
    }

    /// Whether the attempt may still have processes on the node.
    pub fn is_live(&self, attempt: AttemptId) -> bool {
        self.attempts.get(&attempt).is_some_and(|tracked| !tracked.progress.stopped)
    }

    pub fn has_live_attempts(&self) -> bool {
        self.attempts.values().any(|tracked| !tracked.progress.stopped)
    }

    pub fn cpus_in_use(&self) -> u32 {
        self.attempts.values().filter(|tracked| !tracked.progress.stopped).map(|tracked| tracked.cpus).sum()
    }

    pub fn resources(&self) -> Resources {
        self.equipment.map_or(self.machine.resources, |equipment| equipment.offered(self.machine.resources.cpus))
    }

    fn tick(&mut self, now: Now) {
        self.ticks_without_ports = self.ticks_without_ports.saturating_add(1);
        if self.ticks_without_ports == TICKS_FOR_A_HUNG_DRIVER {
            let unread = |port: &Port| Port {
                state: PortState::Unknown,
                physical_state: Some("sysfs hangs".into()),
                ..port.clone()
            };
            self.take_ports(self.ports.iter().map(unread).collect());
        }
        let is_overdue =
            |check| matches!(check, PortCheck::AskedAt(asked) if now.uptime.since(asked) >= CHECK_DEADLINE);
        let overdue: Vec<AttemptId> = self
            .attempts
            .iter()
            .filter(|(_, tracked)| is_overdue(tracked.check))
            .map(|(attempt, _)| *attempt)
            .collect();
        overdue.into_iter().for_each(|attempt| self.finish_check(now, attempt));
        self.released.retain(|_, at| now.uptime.since(*at) < MEMORY_OF_RELEASED);
        self.effects.extend(self.leases.tick(now.uptime));
        if now.uptime.since(self.last_inventory) >= INVENTORY_INTERVAL {
            self.report_everything(now);
        }
    }
}
