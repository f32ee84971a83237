//! What goes wrong, and when.

use std::time::Duration;

use drover_model::Timestamp;

use crate::World;
use crate::node::Fault;
use crate::site::NODES_PER_RACK;

const LONG_OUTAGE: u64 = 600;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Weather {
    AllFails,
    /// Only the controllers and the database do, at the end for ten minutes. That must disturb no job.
    ControllersFail,
    Calm,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Host {
    Node(usize),
    Controller(usize),
    Database,
}

/// What a partition may lie across.
#[derive(PartialEq, Eq)]
enum Way {
    BetweenNodes,
    ToControllers,
    ToTheDatabase,
}

const EVERY_WAY: &[Way] = &[Way::BetweenNodes, Way::ToControllers, Way::ToTheDatabase];

struct Partition {
    inside: Vec<Host>,
    blocks_outward: bool,
    blocks_inward: bool,
    ways: &'static [Way],
    until: Timestamp,
}

#[derive(Default)]
pub struct Partitions(Vec<Partition>);

impl Partitions {
    pub fn let_through(&self, from: Host, to: Host) -> bool {
        let way = match (from, to) {
            (Host::Node(_), Host::Node(_)) => Way::BetweenNodes,
            (Host::Database, _) | (_, Host::Database) => Way::ToTheDatabase,
            _ => Way::ToControllers,
        };
        let blocks = |cut: &Partition| match (cut.inside.contains(&from), cut.inside.contains(&to)) {
            (true, false) => cut.blocks_outward,
            (false, true) => cut.blocks_inward,
            _ => false,
        };
        !self.0.iter().any(|cut| cut.ways.contains(&way) && blocks(cut))
    }

    pub fn are_joined(&self, one: Host, other: Host) -> bool {
        self.let_through(one, other) && self.let_through(other, one)
    }
}

impl World {
    /// True about once in `odds` times while everything may fail.
    pub(crate) fn strikes(&mut self, odds: u32) -> bool {
        self.weather == Weather::AllFails && self.rng.u32(..odds) == 0
    }

    /// The same for as long as anything may.
    pub(crate) fn happens(&mut self, odds: u32) -> bool {
        self.weather != Weather::Calm && self.rng.u32(..odds) == 0
    }

    fn within(&mut self, seconds: u64) -> Timestamp {
        self.now + Duration::from_secs(self.rng.u64(1..seconds))
    }

    pub(crate) fn afflict(&mut self) {
        self.partitions.0.retain(|cut| self.now < cut.until);
        for index in 0..self.machines.len() {
            let faults = [
                (1200, Fault::PowerCut, 90, "power cuts"),
                (600, Fault::AgentCrash, 25, "agent crashes"),
                (900, Fault::AgentRestart, 60, "agent restarts"),
                (1200, Fault::AgentPause, 60, "agent pauses"),
                (1200, Fault::PortDown, 60, "dead ports"),
            ];
            for (odds, fault, longest, name) in faults {
                if self.strikes(odds) {
                    let until = self.within(longest);
                    self.machines[index].suffer(fault, self.now, until);
                    self.summary.count(name, true);
                }
            }
            if self.strikes(300) {
                self.machines[index].link = None;
            }
            if self.strikes(1500) {
                self.machines[index].skew += self.jump();
            }
        }
        let (node, controller) = (self.rng.usize(..self.machines.len()), self.rng.usize(..self.controllers.len()));
        if self.strikes(250) {
            self.controllers[controller].skew += self.jump();
        }
        if self.strikes(150) {
            let ways = if self.rng.bool() { EVERY_WAY } else { &[Way::ToControllers] };
            self.cut_off(vec![Host::Node(node)], ways);
        }
        if self.strikes(250) {
            let rack = (0..self.machines.len()).filter(|other| other / NODES_PER_RACK == node / NODES_PER_RACK);
            // A controller may be in it.
            let inside = rack.map(Host::Node).chain((self.rng.u32(..4) == 0).then_some(Host::Controller(controller)));
            self.cut_off(inside.collect(), EVERY_WAY);
        }
        if self.happens(300) {
            let ways = [EVERY_WAY, &[Way::ToControllers], &[Way::ToTheDatabase]][self.rng.usize(..3)];
            self.cut_off(vec![Host::Controller(controller)], ways);
        }
        if self.happens(600) {
            self.cut_off(vec![Host::Database], EVERY_WAY);
        }
    }

    fn jump(&mut self) -> i64 {
        self.summary.count("clock jumps", true);
        if self.rng.u32(..4) == 0 { 3_600_000 } else { self.rng.i64(-60_000..60_000) }
    }

    fn cut_off(&mut self, inside: Vec<Host>, ways: &'static [Way]) {
        let (blocks_outward, blocks_inward) =
            [(true, true), (true, true), (true, false), (false, true)][self.rng.usize(..4)];
        let until = self.within(90);
        self.partitions.0.push(Partition { inside, blocks_outward, blocks_inward, ways, until });
        self.summary.count("partitions", true);
        self.summary.count("one-way partitions", blocks_outward != blocks_inward);
    }

    pub(crate) fn end_the_faults(&mut self) {
        if std::mem::replace(&mut self.weather, Weather::Calm) == Weather::ControllersFail {
            let until = self.now + Duration::from_secs(LONG_OUTAGE);
            self.controllers.iter_mut().for_each(|controller| controller.crash(until));
            self.machines.iter_mut().for_each(|machine| machine.prolong_scripts(Duration::from_secs(LONG_OUTAGE)));
            (0..LONG_OUTAGE + 30).for_each(|_| self.step());
            self.check_that_no_job_was_disturbed();
        }
        self.partitions.0.clear();
        self.controllers.iter_mut().for_each(|controller| controller.away_until = self.now);
        self.machines.iter_mut().for_each(|machine| machine.recover(self.now));
    }
}
