//! A whole cluster under a seed: the cores of a controller, its standby and the agents, and the shepherds' leases.
//!
//! Everything follows from the seed, so a failure can be replayed. The simulation can only exist because the cores do
//! no I/O and read no clock, and so it keeps them that way.

mod checks;
mod controller;
mod faults;
mod links;
mod node;
mod reboots;
mod shepherd;
mod site;
mod store;
mod summary;
mod users;
mod wire;

use std::time::Duration;

use checks::Ledger;
use controller::Controller;
use drover_model::Timestamp;
use drover_model::api::Submission;
use fastrand::Rng;
use faults::{Partitions, Weather};
use node::Machine;
use site::Site;
use store::Store;
pub use summary::Summary;

const STEP: Duration = Duration::from_secs(1);
const STEPS_WITH_FAULTS: u32 = 300;
/// Long enough for the last late message to arrive, and for every node to send its inventory after that.
const STEPS_TO_CATCH_UP: u32 = 75;
/// Ample time for every job to end once the faults have stopped.
const STEPS_TO_SETTLE: u32 = 20_000;

/// A fault that is planted on purpose, to show that the checks would find it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sabotage {
    ReplyBeforeCommit,
    IgnoredAttemptNumber,
    UncheckedEpoch,
    /// Witnesses vouch although they hear from the controller.
    CarelessWitness,
}

/// Panics if a promise is broken.
pub fn run(seed: u64, sabotage: Option<Sabotage>) -> Summary {
    let mut world = World::new(seed, sabotage);
    (0..STEPS_WITH_FAULTS).for_each(|_| world.step());
    world.end_the_faults();
    (0..STEPS_TO_CATCH_UP).for_each(|_| world.step());
    (0..world.machines.len()).for_each(|index| world.carry_messages(index));
    checks::check_suspensions(&world.store, &world.machines);
    world.let_every_job_go();
    world.settle();
    world.check_that_nothing_has_leaked();
    world.ledger.check_outcomes(&world.store);
    world.check_that_no_reboot_was_lost();
    world.sum_up()
}

struct World {
    /// The true time, which no host's clock need show.
    now: Timestamp,
    rng: Rng,
    weather: Weather,
    sabotage: Option<Sabotage>,
    site: Site,
    store: Store,
    controllers: [Controller; 2],
    machines: Vec<Machine>,
    partitions: Partitions,
    /// Submissions whose commands are still waiting for an answer.
    unanswered: Vec<Submission>,
    ledger: Ledger,
    reboots: reboots::Reboots,
    summary: Summary,
}

impl World {
    fn new(seed: u64, sabotage: Option<Sabotage>) -> World {
        let (now, mut rng) = (Timestamp(1_000_000_000), Rng::with_seed(seed));
        let weather = if rng.u32(..20) == 0 { Weather::ControllersFail } else { Weather::AllFails };
        let site = Site::draw(&mut rng);
        let machines = (1..=site.nodes).map(|number| Machine::new(number, now)).collect();
        let (store, controllers, partitions, unanswered, ledger, reboots, summary) = Default::default();
        World {
            now,
            rng,
            weather,
            sabotage,
            site,
            store,
            controllers,
            machines,
            partitions,
            unanswered,
            ledger,
            reboots,
            summary,
        }
    }

    fn step(&mut self) {
        self.now = self.now + STEP;
        self.afflict();
        for index in 0..self.machines.len() {
            self.machines[index].step(self.now, &mut self.ledger);
        }
        (0..self.controllers.len()).for_each(|index| self.campaign(index));
        self.act_as_users();
        self.ask_for_reboots();
        for index in 0..self.machines.len() {
            self.carry_messages(index);
            self.call_witnesses(index);
        }
        (0..self.controllers.len()).for_each(|index| self.tick_and_plan(index));
        self.check_moment();
    }

    fn settle(&mut self) {
        let is_at_rest = (0..STEPS_TO_SETTLE).any(|_| {
            self.step();
            self.is_at_rest()
        });
        let nodes = || self.state().map(|state| Vec::from_iter(state.nodes().map(|it| (&it.holds, &it.presence))));
        assert!(is_at_rest, "the cluster never came to rest: {:#?} {:#?}", Vec::from_iter(self.store.live()), nodes());
    }

    fn is_at_rest(&self) -> bool {
        let serves = |node: &drover_model::Node| node.takes_work() && node.upkeep.reboot.is_none();
        self.store.live().next().is_none()
            && self.unanswered.is_empty()
            && self.machines.iter().all(|machine| machine.shepherds.is_empty())
            && self.state().is_some_and(|state| state.node_count() == self.machines.len() && state.nodes().all(serves))
    }
}
