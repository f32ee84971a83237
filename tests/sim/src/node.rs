//! A machine: the agent's core, one RDMA port, and the shepherds.

use std::collections::BTreeMap;
use std::time::Duration;

use drover_model::lease::Uptime;
use drover_model::link::{Command, Launch, Progress, Report};
use drover_model::upkeep::Chore;
use drover_model::{AttemptId, Exit, LinkLayer, Megabytes, NodeName, Port, PortId, PortState, Resources, Timestamp};
use drover_nodeagent::core::{self, Core, Effect, Epochs, Event, Now};
use fastrand::Rng;

use crate::checks::Ledger;
use crate::links::{FromAgent, Link, Session};
use crate::shepherd::Shepherd;
use crate::wire::Wire;

const TIME_FOR_A_FAREWELL: Duration = Duration::from_secs(2);
/// The core takes a driver for hung that has not answered in ten ticks.
const PORT_INTERVAL: u64 = 5;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    PowerCut,
    AgentCrash,
    /// It says that it will be back.
    AgentRestart,
    /// The shepherds go on, and what was sent to it waits.
    AgentPause,
    PortDown,
}

pub struct Machine {
    pub name: NodeName,
    pub link: Option<Link>,
    pub session: Option<Session>,
    pub shepherds: BTreeMap<AttemptId, Shepherd>,
    agent: Option<(Core, Epochs)>,
    leaves_at: Option<Timestamp>,
    pub boots: u32,
    booted: Timestamp,
    /// Milliseconds by which its clock is wrong.
    pub skew: i64,
    /// With the time at which each is over.
    faults: BTreeMap<Fault, Timestamp>,
    checks: Vec<AttemptId>,
    /// To witnesses, and their answers.
    pub calls: Vec<(NodeName, Uptime)>,
    pub vouches: Wire<(NodeName, Uptime)>,
}

impl Machine {
    pub fn new(number: usize, booted: Timestamp) -> Machine {
        let name = format!("node{number}").parse().expect("the name is valid");
        let (link, session, shepherds, agent, leaves_at, boots, skew, faults, checks, calls) = Default::default();
        let vouches = Wire::new();
        Machine {
            name,
            link,
            session,
            shepherds,
            agent,
            leaves_at,
            boots,
            booted,
            skew,
            faults,
            checks,
            calls,
            vouches,
        }
    }

    pub fn clocks(&self, now: Timestamp) -> Now {
        Now { clock: Timestamp(now.0 + self.skew), uptime: Uptime(now.since(self.booted)) }
    }

    pub fn suffer(&mut self, fault: Fault, now: Timestamp, until: Timestamp) {
        match fault {
            Fault::PowerCut => {
                self.end_agent();
                (self.shepherds, self.boots, self.booted) = (BTreeMap::new(), self.boots + 1, now);
            }
            Fault::AgentCrash => self.end_agent(),
            Fault::AgentRestart if self.is_serving() => {
                // On a real link no inventory can come after these last words.
                self.link.iter_mut().for_each(|link| link.reports = Wire::new());
                self.tell_agent(now, Event::Leaving);
                self.leaves_at = Some(now + TIME_FOR_A_FAREWELL);
            }
            Fault::AgentRestart | Fault::AgentPause | Fault::PortDown => {}
        }
        self.faults.entry(fault).or_insert(until);
    }

    pub fn recover(&mut self, now: Timestamp) {
        self.faults.values_mut().for_each(|until| *until = now);
        let scripts = self.shepherds.values_mut().flat_map(|shepherd| &mut shepherd.script);
        scripts.for_each(|(left, _)| *left = Duration::from_secs(40).min(*left));
    }

    pub fn prolong_scripts(&mut self, by: Duration) {
        self.shepherds.values_mut().flat_map(|shepherd| &mut shepherd.script).for_each(|(left, _)| *left += by);
    }

    fn end_agent(&mut self) {
        (self.link, self.agent, self.leaves_at, self.vouches) = (None, None, None, Wire::new());
    }

    pub fn has_no_power(&self) -> bool {
        self.faults.contains_key(&Fault::PowerCut)
    }

    pub fn is_awake(&self) -> bool {
        self.agent.is_some() && !self.faults.contains_key(&Fault::AgentPause)
    }

    pub fn is_serving(&self) -> bool {
        self.is_awake() && self.leaves_at.is_none()
    }

    /// `None` if its agent does not answer.
    pub fn misses_the_controller(&self, now: Timestamp) -> Option<bool> {
        let (agent, _) = self.agent.as_ref().filter(|_| self.is_serving())?;
        Some(agent.misses_the_controller(self.clocks(now).uptime))
    }

    pub fn cpus_in_use(&self) -> u32 {
        self.agent.as_ref().map_or(0, |(agent, _)| agent.cpus_in_use())
    }

    fn ports(&self) -> Vec<Port> {
        let state = if self.faults.contains_key(&Fault::PortDown) { PortState::Down } else { PortState::Active };
        let (id, link_layer) = (PortId { device: "mlx5_0".into(), number: 1 }, LinkLayer::InfiniBand);
        vec![Port { id, state, link_layer, ..Port::default() }]
    }

    pub fn step(&mut self, now: Timestamp, ledger: &mut Ledger) {
        let clocks = self.clocks(now);
        self.faults.retain(|_, until| now < *until);
        for (attempt, shepherd) in &mut self.shepherds {
            let was_frozen = shepherd.is_frozen();
            shepherd.step(clocks).into_iter().for_each(|exit| ledger.script_exited(*attempt, exit));
            ledger.lapses += u32::from(shepherd.is_frozen() && !was_frozen);
        }
        if self.leaves_at.is_some_and(|at| at <= now) {
            self.end_agent();
        }
        if self.agent.is_none() && self.faults.keys().all(|fault| *fault >= Fault::AgentPause) {
            self.start_agent(clocks);
        }
        if !self.is_serving() {
            return;
        }
        let mut events = Vec::new();
        if !self.checks.is_empty() || clocks.uptime.0.as_secs().is_multiple_of(PORT_INTERVAL) {
            events.push(Event::Ports { ports: self.ports(), checked: std::mem::take(&mut self.checks) });
        }
        for (attempt, shepherd) in self.shepherds.iter_mut().filter(|(_, shepherd)| shepherd.has_news) {
            let lease = shepherd.lease.as_ref().filter(|_| !shepherd.progress.stopped).map(|lease| lease.standing());
            events.push(Event::Progress(*attempt, Progress { lease, ..shepherd.progress.clone() }));
            shepherd.has_news = false;
        }
        events.into_iter().chain([Event::Tick]).for_each(|event| drop(self.tell_agent(now, event)));
        self.link.iter_mut().for_each(|link| link.reports.send(now, FromAgent::Heartbeat(clocks.uptime)));
    }

    fn start_agent(&mut self, now: Now) {
        let resources = Resources { cpus: 4, memory: Megabytes(4096), gpus: 0 };
        let (boot_id, address) = (self.boots.to_string(), ([127, 0, 0, 1], 1).into());
        let adopted = Vec::from_iter(self.shepherds.keys().copied());
        let core =
            Core::new(now, core::Machine { boot_id, address, resources, geometry: None }, self.ports(), &adopted);
        self.agent = Some((core, Epochs::default()));
        for shepherd in self.shepherds.values_mut() {
            shepherd.lease.iter_mut().for_each(|lease| lease.note_adoption(now.uptime));
            shepherd.has_news = true;
        }
    }

    /// Gives the link's first report, and when that was sent.
    pub fn open(&mut self, now: Timestamp, mut link: Link) -> Option<(Report, Uptime)> {
        let clocks = self.clocks(now);
        let (agent, epochs) = self.agent.as_mut()?;
        assert!(epochs.admit(clocks.uptime, link.epoch), "a deposed leader has let {} in", self.name);
        let mut reports = agent.apply(clocks, Event::Connected).into_iter().filter_map(|effect| match effect {
            Effect::Report(report) => Some(report),
            _ => None,
        });
        let first = reports.next()?;
        reports.for_each(|report| link.reports.send(now, FromAgent::Report(report.into())));
        self.link = Some(link);
        Some((first, clocks.uptime))
    }

    pub fn obey(&mut self, now: Timestamp, event: Event, (rng, longest_run): (&mut Rng, u64), ledger: &mut Ledger) {
        if self.leaves_at.is_some() && !matches!(event, Event::MayRestart) {
            return;
        }
        for (attempt, launch) in self.tell_agent(now, event) {
            ledger.started(attempt, &self.name);
            // A job without a short limit runs long enough for its lease to grow.
            let is_long = launch.time_left.duration.is_none() && longest_run > 10;
            let run_time = Duration::from_secs(if is_long { 280 } else { rng.u64(..longest_run) });
            let shepherd = Shepherd::new(self.clocks(now).uptime, launch, (run_time, Exit::code(rng.u8(..3))));
            self.shepherds.insert(attempt, shepherd);
        }
    }

    /// Whether the agent would run it.
    pub fn accepts(&mut self, now: Timestamp, chore: Box<Chore>) -> bool {
        let clocks = self.clocks(now);
        let effects = self.agent.as_mut().map(|(agent, _)| agent.apply(clocks, Event::Chore(chore)));
        matches!(effects.as_deref(), Some([Effect::Run(_)]))
    }

    /// Carries out the effects, but for the launches, which it gives back.
    pub fn tell_agent(&mut self, now: Timestamp, event: Event) -> Vec<(AttemptId, Launch)> {
        let (clocks, mut launches) = (self.clocks(now), Vec::new());
        for effect in self.agent.as_mut().map(|(agent, _)| agent.apply(clocks, event)).unwrap_or_default() {
            match effect {
                Effect::Report(report) => {
                    if let Some(link) = &mut self.link {
                        link.reports.send(now, FromAgent::Report(report.into()));
                    }
                }
                Effect::StartShepherd(attempt, launch) => launches.push((attempt, *launch)),
                Effect::CheckPorts(attempt) => self.checks.push(attempt),
                Effect::InspectFabricUse(attempt) if attempt.job.0 % 2 == 0 => {
                    drop(self.tell_agent(now, Event::UsesFabric(attempt)))
                }
                Effect::CheckHost(attempt) => drop(self.tell_agent(now, Event::HostChecked(attempt))),
                Effect::AskWitnesses(witnesses, asked) => {
                    self.calls.extend(witnesses.into_iter().map(|it| (it.node, asked)))
                }
                Effect::InspectFabricUse(_) | Effect::TakePulse(..) | Effect::Run(_) => {}
                Effect::Tell(attempt, Command::Release) => {
                    let is_over = self.shepherds.remove(&attempt).is_none_or(|shepherd| shepherd.progress.stopped);
                    assert!(is_over, "{attempt} was forgotten while it ran");
                }
                Effect::Tell(attempt, command) => {
                    if let Some(shepherd) = self.shepherds.get_mut(&attempt) {
                        shepherd.obey(clocks.uptime, command);
                    }
                }
            }
        }
        launches
    }
}
