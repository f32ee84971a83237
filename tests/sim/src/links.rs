//! The links between agents and controllers, and the calls to witnesses. Each end gives a link up by itself.

use std::time::Duration;

use drover_controller::core::{Applicant, Event, RosterEvent};
use drover_model::Timestamp;
use drover_model::config::SILENCE;
use drover_model::lease::Uptime;
use drover_model::link::{Directive, Report, ToAgent};
use drover_nodeagent::core::Event as AgentEvent;

use crate::faults::{Host, Weather};
use crate::wire::Wire;
use crate::{Sabotage, World};

/// For so long an agent's pings go unanswered before it dials again.
const PING_DEADLINE: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub enum FromAgent {
    Heartbeat(Uptime),
    Report(Box<Report>),
}

/// The agent's end.
pub struct Link {
    controller: usize,
    pub epoch: u64,
    pub reports: Wire<FromAgent>,
    orders: Wire<ToAgent>,
    last_pong: Timestamp,
    /// By the controller. What it has sent may still arrive.
    is_closed: bool,
}

impl Link {
    pub fn order(&mut self, now: Timestamp, order: ToAgent) {
        if !self.is_closed {
            self.orders.send(now, order);
        }
    }
}

/// A controller's end, which may outlast the agent's.
#[derive(Clone, Copy)]
pub struct Session {
    controller: usize,
    epoch: u64,
    /// By the controller's clock.
    heard: Timestamp,
    missed: u64,
}

impl World {
    pub(crate) fn carry_messages(&mut self, index: usize) {
        self.dial(index);
        self.watch_session(index);
        self.deliver_reports(index);
        self.deliver_orders(index);
        let (now, machine) = (self.now, &mut self.machines[index]);
        let is_awake = machine.is_awake();
        machine.link.take_if(|link| {
            let controller = &self.controllers[link.controller];
            let is_joined = self.partitions.are_joined(Host::Node(index), Host::Controller(link.controller));
            let is_answered = is_joined && controller.away_until <= now;
            link.last_pong = if is_answered { now } else { link.last_pong };
            let is_refused = link.is_closed || !controller.has_links_of(link.epoch) || !controller.serves(now);
            is_awake && ((is_answered && is_refused) || now.since(link.last_pong) >= PING_DEADLINE)
        });
    }

    fn dial(&mut self, index: usize) {
        let machine = &self.machines[index];
        let is_in_reach = |leader: &usize| self.partitions.are_joined(Host::Node(index), Host::Controller(*leader));
        let Some(controller) =
            self.leader().filter(|it| machine.link.is_none() && machine.is_serving() && is_in_reach(it))
        else {
            return;
        };
        let (node, epoch, now) = (machine.name.clone(), self.controllers[controller].epoch, self.now);
        if self.state().is_some_and(|state| state.node(&node).is_none()) {
            return drop(self.tell(controller, Event::Roster(RosterEvent::Join(Applicant::new(node, "key".into())))));
        }
        let (reports, orders) = (Wire::new(), Wire::new());
        let link = Link { controller, epoch, reports, orders, last_pong: now, is_closed: false };
        let Some((inventory, asked)) = self.machines[index].open(now, link) else { return };
        let heard = self.controllers[controller].clock(now);
        self.machines[index].session = Some(Session { controller, epoch, heard, missed: 0 });
        self.grant(index, asked);
        self.tell(controller, Event::Report { node, report: inventory });
    }

    fn grant(&mut self, index: usize, asked: Uptime) {
        let is_granted = |link: &&mut Link| self.controllers[link.controller].grants_from <= self.now;
        self.machines[index]
            .link
            .as_mut()
            .filter(is_granted)
            .into_iter()
            .for_each(|it| it.order(self.now, ToAgent::Grant(asked)));
    }

    /// It counts beats, as the real one does, so a pause of the controller is not held against the node.
    fn watch_session(&mut self, index: usize) {
        let machine = &mut self.machines[index];
        machine.session.take_if(|session| !self.controllers[session.controller].has_links_of(session.epoch));
        let Some(session) = machine.session.as_mut().filter(|it| self.controllers[it.controller].serves(self.now))
        else {
            return;
        };
        session.missed += 1;
        let is_reset = machine.link.is_none() && self.rng.bool();
        if let Some(Session { controller, heard, .. }) =
            machine.session.take_if(|it| is_reset || it.missed > SILENCE.as_secs())
        {
            machine.link.iter_mut().for_each(|link| link.is_closed = true);
            let (node, since) =
                (machine.name.clone(), heard.max(self.controllers[controller].clock(self.now) - SILENCE));
            self.tell(controller, Event::Silent { node, since });
        }
    }

    fn deliver_reports(&mut self, index: usize) {
        loop {
            let machine = &mut self.machines[index];
            let (Some(link), Some(session)) = (&mut machine.link, &mut machine.session) else { return };
            let (to, controller) = (session.controller, &self.controllers[session.controller]);
            let is_open =
                controller.serves(self.now) && self.partitions.let_through(Host::Node(index), Host::Controller(to));
            let noise = (self.weather == Weather::AllFails).then_some(&mut self.rng);
            let Some(message) = is_open.then(|| link.reports.receive(self.now, noise, &mut self.summary)).flatten()
            else {
                return;
            };
            (session.heard, session.missed) = (controller.clock(self.now), 0);
            match message {
                FromAgent::Heartbeat(asked) => self.grant(index, asked),
                FromAgent::Report(report) => {
                    let node = machine.name.clone();
                    self.tell(to, Event::Report { node, report: *report });
                }
            }
        }
    }

    fn deliver_orders(&mut self, index: usize) {
        while self.machines[index].is_awake()
            && let Some(link) = &mut self.machines[index].link
            && self.partitions.let_through(Host::Controller(link.controller), Host::Node(index))
            && let noise = (self.weather == Weather::AllFails).then_some(&mut self.rng)
            && let Some(order) = link.orders.receive(self.now, noise, &mut self.summary)
        {
            let event = match order {
                ToAgent::Grant(asked) => AgentEvent::Granted(asked),
                ToAgent::Order(order) => AgentEvent::Order(order),
                ToAgent::Directive(Directive::Testify(summons)) => AgentEvent::Summoned(summons),
                ToAgent::Directive(Directive::MayRestart) => AgentEvent::MayRestart,
                ToAgent::Directive(directive) => {
                    self.follow(index, directive);
                    continue;
                }
            };
            let longest_run = if self.weather == Weather::Calm { 4 } else { 70 };
            self.machines[index].obey(self.now, event, (&mut self.rng, longest_run), &mut self.ledger);
        }
    }

    pub(crate) fn call_witnesses(&mut self, index: usize) {
        for (witness, asked) in std::mem::take(&mut self.machines[index].calls) {
            let Some(other) = self.machines.iter().position(|machine| machine.name == witness) else { continue };
            let is_careless = self.sabotage == Some(Sabotage::CarelessWitness);
            let vouches = self.machines[other].misses_the_controller(self.now).is_some_and(|it| it || is_careless);
            if vouches && self.partitions.are_joined(Host::Node(index), Host::Node(other)) {
                self.machines[index].vouches.send(self.now, (witness, asked));
            }
        }
        while self.machines[index].is_serving()
            && let noise = (self.weather == Weather::AllFails).then_some(&mut self.rng)
            && let Some((witness, asked)) = self.machines[index].vouches.receive(self.now, noise, &mut self.summary)
        {
            self.machines[index].tell_agent(self.now, AgentEvent::Vouched(witness, asked));
            self.summary.count("vouches", true);
        }
    }
}
