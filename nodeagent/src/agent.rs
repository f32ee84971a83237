//! The loop that feeds the agent's core, and carries out its effects.

use std::sync::Arc;
use std::time::Duration;

use drover_model::link::{Action, Directive, Order, Report};
use drover_proto::Wire;
use drover_proto::v1::FromAgent;
use drover_transport::{daemon, now, uptime};
use tokio::sync::{Notify, mpsc, oneshot};

use crate::core::{Core, Effect, Event, Now};
use crate::door::Door;
use crate::flock::Flock;
use crate::meter::Meter;
use crate::probes::Probes;
use crate::witnessing::Witnesses;
use crate::{chores, health, host, shutdown};

const TIME_FOR_LAST_WORDS: Duration = Duration::from_millis(200);
/// For the controller to store that the agent restarts, which lengthens the leases.
const TIME_FOR_A_FAREWELL: Duration = Duration::from_secs(2);

/// Jobs and their epilogs get a few seconds each, and `docker stop` waits for ten.
const TIME_TO_EVACUATE: Duration = Duration::from_secs(8);
/// For the node to check itself after its jobs have stopped, and report.
const TIME_FOR_LAST_REPORTS: Duration = Duration::from_secs(1);

pub enum Input {
    Event(Event),
    Directive(Directive),
    /// A new link, to which reports go from now on.
    Link(mpsc::UnboundedSender<FromAgent>),
    /// Another node asks whether this one misses the controller.
    Vouch(oneshot::Sender<bool>),
}

/// How the agent's tasks and threads reach its core.
#[derive(Clone)]
pub struct Events(pub mpsc::UnboundedSender<Input>);

impl Events {
    pub fn send(&self, event: Event) {
        self.0.send(Input::Event(event)).ok();
    }
}

pub fn read_clocks() -> Now {
    Now { clock: now(), uptime: uptime() }
}

pub struct Agent {
    pub core: Core,
    pub chores: chores::Runner,
    pub door: Arc<Door>,
    pub flock: Flock,
    pub meter: Meter,
    pub probes: Probes,
    pub host: host::Host,
    pub checks: std::sync::mpsc::Sender<health::Request>,
    pub witnesses: Witnesses,
    /// Calls for a check-in, which saves the list of controllers.
    pub check_in: Arc<Notify>,
    pub link: Option<mpsc::UnboundedSender<FromAgent>>,
    pub is_whole_host: bool,
}

impl Agent {
    pub async fn serve(&mut self, mut inputs: mpsc::UnboundedReceiver<Input>) {
        let mut ticks = tokio::time::interval(Duration::from_secs(1));
        ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        let mut stop = std::pin::pin!(daemon::stop_requested());
        loop {
            tokio::select! {
                Some(input) = inputs.recv() => self.take(input),
                _ = ticks.tick() => self.apply(Event::Tick),
                _ = &mut stop => break,
            }
        }
        if self.core.has_live_attempts() && (self.is_whole_host || shutdown::is_under_way().await) {
            return self.evacuate(inputs).await;
        }
        self.apply(Event::Leaving);
        if let Some(link) = self.link.clone().filter(|_| self.core.holds_leases()) {
            let answered = async {
                while inputs.recv().await.is_some_and(|it| !matches!(it, Input::Directive(Directive::MayRestart))) {}
            };
            tokio::select! {
                biased;
                Ok(()) = tokio::time::timeout(TIME_FOR_A_FAREWELL, answered) => self.apply(Event::MayRestart),
                _ = tokio::time::timeout(TIME_FOR_A_FAREWELL, link.closed()) => {}
            }
        }
        tokio::time::sleep(TIME_FOR_LAST_WORDS).await;
    }

    /// Stops the node's jobs and says so. They then run elsewhere at once, and do not wait for a restart.
    async fn evacuate(&mut self, mut inputs: mpsc::UnboundedReceiver<Input>) {
        tracing::info!("the host is going down, so its jobs are stopped");
        self.apply(Event::ShuttingDown);
        self.flock.evict_all();
        let mut end = tokio::time::Instant::now() + TIME_TO_EVACUATE;
        while let Ok(Some(input)) = tokio::time::timeout_at(end, inputs.recv()).await {
            if !matches!(input, Input::Event(Event::Order(Order { action: Action::Start(_), .. }))) {
                self.take(input);
            }
            if !self.core.has_live_attempts() {
                end = end.min(tokio::time::Instant::now() + TIME_FOR_LAST_REPORTS);
            }
        }
    }

    fn take(&mut self, input: Input) {
        match input {
            Input::Event(event) => self.apply(event),
            Input::Directive(directive) => self.follow(directive),
            Input::Link(link) => {
                self.probes.stop_all();
                self.link = Some(link);
                self.apply(Event::Connected);
            }
            Input::Vouch(reply) => drop(reply.send(self.core.misses_the_controller(uptime()))),
        }
    }

    fn apply(&mut self, event: Event) {
        if let Event::Granted(_) = event {
            self.witnesses.channels.clear();
        }
        self.core.apply(read_clocks(), event).into_iter().for_each(|effect| self.carry_out(effect));
        self.host.note_cpus(self.core.cpus_in_use(), self.core.resources().cpus);
    }

    fn follow(&mut self, directive: Directive) {
        match directive {
            Directive::Configure(checks) => {
                self.host.configure(&checks.host);
                self.checks.send(health::Request::Configure(checks.ports)).ok();
            }
            Directive::IsDrained(is_drained) => self.host.note_drain(is_drained),
            Directive::ForgetErrors => {
                self.checks.send(health::Request::ForgetErrors).ok();
                self.host.forget_errors();
            }
            Directive::StartProbe(start) => {
                let Some(link) = self.link.clone() else { return };
                let allowance = self.meter.allow_for(&start);
                let report = move |report: Report| {
                    // It lasts as long as the probe can report.
                    let _held = &allowance;
                    link.send(message_with(report)).ok();
                };
                self.probes.start(start, self.core.has_live_attempts(), report);
            }
            Directive::Run(chore) => self.apply(Event::Chore(chore)),
            Directive::KeepDoor(rules) => self.door.follow(*rules),
            Directive::Shun(void) => self.door.shun(void),
            Directive::Relay(remark) => self.probes.relay(remark),
            Directive::StopProbe(probe) => self.probes.stop(probe),
            Directive::Testify(summons) => self.apply(Event::Summoned(summons)),
            Directive::MayRestart => self.apply(Event::MayRestart),
            Directive::Controllers(list) => {
                if self.witnesses.controllers.learn(&list.addresses) {
                    self.check_in.notify_one();
                }
            }
        }
    }

    fn carry_out(&mut self, effect: Effect) {
        match effect {
            Effect::Report(report) => drop(self.link.take_if(|link| link.send(message_with(report)).is_err())),
            Effect::StartShepherd(attempt, launch) => {
                self.probes.make_way_for_a_job();
                self.flock.start(attempt, *launch, |other| self.core.is_live(*other))
            }
            Effect::Run(chore) => self.chores.start(*chore),
            Effect::Tell(attempt, command) => self.flock.tell(attempt, command),
            Effect::CheckPorts(attempt) => drop(self.checks.send(health::Request::Check(attempt))),
            Effect::CheckHost(attempt) => self.host.check_afresh(attempt),
            Effect::TakePulse(attempt, request) => self.flock.take_pulse(attempt, request),
            Effect::InspectFabricUse(attempt) => self.flock.inspect_fabric_use(attempt),
            Effect::AskWitnesses(witnesses, asked) => self.witnesses.ask(witnesses, asked),
        }
    }
}

fn message_with(report: Report) -> FromAgent {
    FromAgent { report: report.into_wire(), asked: None }
}
