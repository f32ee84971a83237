//! The agent's state machine: orders and shepherds' news in, reports and commands out.
//!
//! It reads no clock and does no I/O. It stores nothing either: what must outlive the agent is kept by the shepherds,
//! which a new agent adopts.

mod leases;
mod survivors;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use drover_model::devices::DeviceTree;
use drover_model::hang::{Pulse, PulseRequest};
use drover_model::host::Equipment;
use drover_model::lease::{LeaseStanding, Summons, Testimony, Uptime, Witness};
use drover_model::link::{
    Action, AttemptReport, Command, Inventory, Launch, Order, PROTOCOL, Ports, Progress, Report, Stop,
};
use drover_model::survey::Survey;
use drover_model::upkeep::{Chore, ChoreEnd};
use drover_model::{AttemptId, Cause, Check, Exit, NodeName, Port, PortState, Resources, Timestamp, Verdict, Vitals};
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

/// The clock is only reported, since it may be set. All waiting goes by the uptime.
#[derive(Clone, Copy, Debug, Default)]
pub struct Now {
    pub clock: Timestamp,
    pub uptime: Uptime,
}

#[derive(Clone, Debug)]
pub struct Machine {
    pub boot_id: String,
    pub address: SocketAddr,
    pub resources: Resources,
    pub geometry: Option<drover_model::binding::Geometry>,
}

#[derive(Clone, Debug)]
pub enum Event {
    /// A new link to the controller is opening.
    Connected,
    /// The node has been removed, revoked or replaced, and its jobs will run elsewhere.
    Dismissed,
    Order(Order),
    Progress(AttemptId, Progress),
    /// The attempt has no shepherd, and no process of it is left. This is all that can still be learned of it.
    Unattended(AttemptId, Progress),
    /// The ports as just read, on behalf of the attempts in `checked` among others.
    Ports {
        ports: Vec<Port>,
        checked: Vec<AttemptId>,
    },
    Survey(Survey),
    UsesFabric(AttemptId),
    /// What the machine is found to have. The resources that it offers follow.
    Equipment(Equipment),
    Devices(Arc<DeviceTree>),
    /// The verdicts on the GPUs and the file systems are newer than the attempt's end.
    HostChecked(AttemptId),
    /// The processes that outlast SIGKILL, of an attempt that has lost its shepherd.
    Survivors(AttemptId, Vec<String>),
    Pulse(Pulse),
    /// It is reported only if it is news.
    Verdict(Verdict),
    /// They go out with the next inventory.
    Vitals(Vitals),
    Chore(Box<Chore>),
    ChoreEnded(ChoreEnd),
    /// The controller has answered the heartbeat of this instant.
    Granted(Uptime),
    /// A witness that was asked at this instant misses the controller too.
    Vouched(NodeName, Uptime),
    Summoned(Summons),
    /// The agent is about to stop.
    Leaving,
    MayRestart,
    Tick,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Effect {
    /// Dropped if there is no link.
    Report(Report),
    StartShepherd(AttemptId, Box<Launch>),
    Tell(AttemptId, Command),
    CheckPorts(AttemptId),
    CheckHost(AttemptId),
    InspectFabricUse(AttemptId),
    /// It may have been run before.
    Run(Box<Chore>),
    TakePulse(AttemptId, PulseRequest),
    AskWitnesses(BTreeSet<Witness>, Uptime),
}

/// The fresh look at the ports that a multi-node attempt's last report must bring. For any attempt that has failed,
/// one at the GPUs and the file systems comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum PortCheck {
    Unneeded,
    Needed,
    AskedAt(Uptime),
    Done,
}

#[derive(Clone, Debug)]
struct Tracked {
    progress: Progress,
    check: PortCheck,
    has_failed: bool,
    /// One, if that is not known.
    cpus: u32,
}

impl Tracked {
    fn new(check: PortCheck, cpus: u32) -> Tracked {
        Tracked { progress: Progress::default(), check, has_failed: false, cpus: cpus.max(1) }
    }
}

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

    fn take_verdict(&mut self, verdict: Verdict) {
        if self.verdicts.insert(verdict.check, verdict.clone()).as_ref() != Some(&verdict) {
            self.effects.push(Effect::Report(Report::Verdict(verdict)));
        }
    }

    fn take_ports(&mut self, ports: Vec<Port>) {
        if self.ports != ports {
            self.ports = ports;
            self.effects.push(Effect::Report(Report::Ports(Ports { ports: self.ports.clone() })));
        }
    }

    fn obey(&mut self, now: Now, Order { attempt, action }: Order) {
        // It may have failed on another node, for a fault of this one.
        if let Action::Tell(Command::Stop(Stop { cause: Cause::Exited(exit), .. })) = &action
            && let Some(tracked) = self.attempts.get_mut(&attempt)
        {
            tracked.has_failed |= *exit != Exit::SUCCESS;
        }
        match (action, self.attempts.contains_key(&attempt)) {
            (Action::Start(mut launch), false) if !self.released.contains_key(&attempt) => {
                launch.last_grant = self.leases.last_grant;
                let standing = |witnesses| LeaseStanding { witnesses, has_lapsed: false };
                self.leases.note(attempt, launch.lease.as_ref().map(|terms| standing(terms.witnesses.clone())));
                let check = if launch.multi_node { PortCheck::Needed } else { PortCheck::Unneeded };
                self.attempts.insert(attempt, Tracked::new(check, launch.cpus.count));
                self.effects.push(Effect::StartShepherd(attempt, launch));
            }
            // Its start never came, and now never counts.
            (Action::Tell(Command::Stop(_)), false) => {
                self.attempts.insert(attempt, Tracked::new(PortCheck::Needed, 1));
                self.advance(now, attempt, Progress { stopped: true, ..Progress::default() });
            }
            (Action::Tell(Command::Release), true) => {
                if self.attempts.get(&attempt).is_some_and(|tracked| tracked.progress.stopped) {
                    self.attempts.remove(&attempt);
                    self.released.insert(attempt, now.uptime);
                    self.effects.push(Effect::Tell(attempt, Command::Release));
                }
            }
            (Action::Tell(command), true) => self.effects.push(Effect::Tell(attempt, command)),
            (Action::InspectFabricUse, true) => self.effects.push(Effect::InspectFabricUse(attempt)),
            (Action::TakePulse(request), true) => self.effects.push(Effect::TakePulse(attempt, request)),
            (Action::Start(_), _) | (_, false) => {}
        }
    }

    fn advance(&mut self, now: Now, attempt: AttemptId, progress: Progress) {
        let is_open = |tracked: &&mut Tracked| !tracked.progress.stopped;
        let Some(tracked) = self.attempts.get_mut(&attempt).filter(is_open) else { return };
        let known = std::mem::replace(&mut tracked.progress, progress);
        let Progress { steps, trouble, stopped, .. } = &tracked.progress;
        let is_news = *stopped || *trouble != known.trouble || steps.iter().any(|result| !known.steps.contains(result));
        tracked.has_failed |= steps.iter().any(|result| result.exit != Exit::SUCCESS && !result.interrupted);
        let concerns_survivors = self.unheard.remove(&attempt) || tracked.progress.survivors != known.survivors;
        if *stopped {
            self.leases.note(attempt, None);
        }
        if *stopped && tracked.has_failed {
            tracked.check = PortCheck::AskedAt(now.uptime);
            self.effects.push(Effect::CheckHost(attempt));
        } else if *stopped && tracked.check == PortCheck::Needed {
            tracked.check = PortCheck::AskedAt(now.uptime);
            self.effects.push(Effect::CheckPorts(attempt));
        } else if is_news {
            self.report(now, attempt);
        }
        if concerns_survivors && let Some(verdict) = self.verdict_on_survivors() {
            // The node is held before anything that frees it for another job is heard.
            let reports = std::mem::take(&mut self.effects);
            self.take_verdict(verdict);
            self.effects.extend(reports);
        }
    }

    fn finish_check(&mut self, now: Now, attempt: AttemptId) {
        if let Some(tracked) =
            self.attempts.get_mut(&attempt).filter(|tracked| matches!(tracked.check, PortCheck::AskedAt(_)))
        {
            tracked.check = PortCheck::Done;
            self.report(now, attempt);
        }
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

    fn report_everything(&mut self, now: Now) {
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

    fn report(&mut self, now: Now, attempt: AttemptId) {
        let Some(Tracked { progress, check, .. }) = self.attempts.get(&attempt) else { return };
        if *progress != Progress::default() && !matches!(check, PortCheck::AskedAt(_)) {
            let check = (*check == PortCheck::Done).then(|| Ports { ports: self.ports.clone() });
            let report = AttemptReport { attempt, progress: progress.clone(), sent: now.clock, check };
            self.effects.push(Effect::Report(Report::Attempt(report)));
        }
    }
}
