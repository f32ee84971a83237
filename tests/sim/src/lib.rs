//! Both cores, joined by a network that loses and repeats messages, under crashes, reboots and port faults.
//!
//! Everything follows from the seed, so a failure can be replayed. The simulation can only exist because the cores do
//! no I/O and read no clock, and so it keeps them that way.

mod checks;
mod controller;
mod node;
mod wire;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use checks::Ledger;
use controller::Controller;
use drover_controller::core::{Actor, Answer, Event};
use drover_model::api::{Edit, JobChange, Requeue, Submission};
use drover_model::link::Report;
use drover_model::{Batch, JobId, JobSpec, NodeCount, Payload, Request, StepRequest, TimeLimit, Timestamp, User};
use fastrand::Rng;
use node::Machine;

const STEP: Duration = Duration::from_millis(500);
const STEPS_WITH_FAULTS: u32 = 1200;
/// Ample time for every job to end once the faults have stopped.
const STEPS_TO_SETTLE: u32 = 20_000;
const NODES: usize = 5;

/// What happened in a run, by which a test can tell that it was not an idle one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    pub jobs: usize,
    pub requeues: u32,
    pub controller_crashes: u32,
    pub lost_messages: u32,
    pub repeated_messages: u32,
    /// Of everything that was stored.
    pub digest: u64,
}

/// Panics if a promise is broken.
pub fn run(seed: u64) -> Summary {
    let now = Timestamp(1_000_000_000);
    let mut world = World {
        now,
        rng: Rng::with_seed(seed),
        has_faults: true,
        controller: Controller::new(now),
        machines: (1..=NODES).map(Machine::new).collect(),
        unanswered: Vec::new(),
        ledger: Ledger::default(),
        summary: Summary::default(),
    };
    (0..STEPS_WITH_FAULTS).for_each(|_| world.step());
    world.has_faults = false;
    let settled = (0..STEPS_TO_SETTLE).any(|_| {
        world.step();
        world.is_at_rest()
    });
    assert!(settled, "the cluster never came to rest: {:#?}", world.controller.store.live());
    world.ledger.check_outcomes(&world.controller.store);

    let jobs = &world.controller.store.jobs;
    let mut hasher = DefaultHasher::new();
    format!("{jobs:?}").hash(&mut hasher);
    Summary {
        jobs: jobs.len(),
        requeues: jobs.values().map(|job| job.restarts).sum(),
        digest: hasher.finish(),
        ..world.summary
    }
}

struct World {
    now: Timestamp,
    rng: Rng,
    has_faults: bool,
    controller: Controller,
    machines: Vec<Machine>,
    /// Submissions whose commands are still waiting for an answer.
    unanswered: Vec<Submission>,
    ledger: Ledger,
    summary: Summary,
}

impl World {
    /// True about once in `odds` times while faults last.
    fn strikes(&mut self, odds: u32) -> bool {
        self.has_faults && self.rng.u32(..odds) == 0
    }

    fn step(&mut self) {
        self.now = self.now + STEP;
        self.controller.restart_if_due(self.now);
        self.act_as_users();
        for index in 0..NODES {
            self.afflict(index);
            self.machines[index].step(self.now, &mut self.ledger);
            self.connect(index);
            self.deliver(index);
        }
        self.tell_controller(Event::Tick);
        if let Some(plan) = self.controller.state().map(|state| state.plan()) {
            self.tell_controller(Event::Plan(plan));
        }
        self.ledger.check_moment(&self.controller, &self.machines);
    }

    fn is_at_rest(&self) -> bool {
        let all_serve = self.controller.state().is_some_and(|state| state.nodes().all(|node| node.takes_work()));
        let nothing_runs = self.machines.iter().all(|machine| machine.shepherds.is_empty());
        all_serve && nothing_runs && self.unanswered.is_empty() && self.controller.store.live().jobs.is_empty()
    }

    /// Store, then tell. A crash may come before the commit, or between it and the telling.
    fn tell_controller(&mut self, event: Event) -> Option<Result<Answer, drover_model::Refusal>> {
        let (answer, effects) = self.controller.apply(self.now, event)?;
        let crashes = self.strikes(if effects.changes.is_empty() { 3000 } else { 100 });
        if !crashes || self.rng.bool() {
            self.controller.store.commit(effects.changes);
        }
        if crashes {
            self.summary.controller_crashes += 1;
            self.controller.crash(self.now + Duration::from_secs(self.rng.u64(1..40)));
            self.machines.iter_mut().for_each(|machine| machine.link = None);
            return None;
        }
        for (name, order) in effects.orders {
            let machine = self.machines.iter_mut().find(|machine| machine.name == name);
            machine
                .and_then(|machine| machine.link.as_mut())
                .into_iter()
                .for_each(|link| link.orders.send(self.now, order.clone()));
        }
        Some(answer)
    }

    fn act_as_users(&mut self) {
        let owner = User { uid: 1000, gid: 1000, name: "ada".into() };
        if self.strikes(15) {
            let submission = self.random_submission();
            self.unanswered.push(submission);
        }
        for submission in std::mem::take(&mut self.unanswered) {
            let event = Event::Submit { owner: owner.clone(), submission: Box::new(submission.clone()), earlier: None };
            match self.tell_controller(event).filter(|_| !self.strikes(5)) {
                Some(Ok(Answer::Submitted(submitted))) => self.ledger.acknowledged(&submission.key, submitted.job),
                Some(_) => {}
                None => self.unanswered.push(submission),
            }
        }

        let live = self.controller.store.live().jobs;
        let Some(job) = self.rng.choice(&live) else { return };
        if self.strikes(60) {
            let edit = if self.rng.bool() {
                Edit::Cancel
            } else {
                Edit::Requeue(Requeue { attempt: job.restarts, hold: false })
            };
            let by = Actor { uid: owner.uid, is_administrator: false };
            self.tell_controller(Event::ChangeJob { by, change: JobChange { job: job.id, edit } });
        } else if self.strikes(5) {
            self.run_step(job.id);
        }
    }

    fn random_submission(&mut self) -> Submission {
        let nodes = self.rng.u32(1..=3);
        let request = Request {
            nodes: Some(NodeCount { min: nodes, max: nodes }),
            cpus_per_task: Some(self.rng.u32(1..=4)),
            constraint: "rdma".parse().ok().filter(|_| self.rng.bool()),
            ..Request::default()
        };
        let spec = JobSpec {
            request,
            time_limit: Some(TimeLimit::Minutes(1)),
            no_requeue: self.rng.u32(..8) == 0,
            no_kill: self.rng.u32(..8) == 0,
            batch: Some(Batch::default()),
            ..JobSpec::default()
        };
        Submission { key: self.rng.u64(..).to_string(), spec, payload: Some(Payload::default()), hold: false }
    }

    fn run_step(&mut self, job: JobId) {
        let (name, request, distribution) = Default::default();
        let key = self.rng.u64(..).to_string();
        let request =
            StepRequest { job, from_attempt: None, key, name, request, distribution, exact: false, overlap: false };
        if let Some(Ok(Answer::Step(job, step))) = self.tell_controller(Event::CreateStep(request)) {
            self.machines.iter_mut().for_each(|machine| machine.finish_step(self.now, job.attempt_id(), step));
        }
    }

    fn afflict(&mut self, index: usize) {
        let faults = [
            (1500, node::Fault::PowerCut),
            (3000, node::Fault::Isolation),
            (500, node::Fault::AgentCrash),
            (1000, node::Fault::PortDown),
        ];
        for (odds, fault) in faults {
            if self.strikes(odds) {
                let length = Duration::from_secs(self.rng.u64(1..fault.longest().as_secs()));
                self.machines[index].suffer(fault, self.now + length);
            }
        }
        if self.strikes(200) {
            self.machines[index].link = None;
        }
    }

    /// A link exists only once its inventory has arrived, and the controller learns of every link that ends.
    fn connect(&mut self, index: usize) {
        let node = self.machines[index].name.clone();
        let Some(state) = self.controller.state().filter(|_| self.machines[index].link.is_none()) else { return };
        match state.node(&node).map(|known| known.is_silent()) {
            None => drop(self.tell_controller(Event::Join { node, key: "key".into(), may_replace: false })),
            Some(false) => drop(self.tell_controller(Event::Silent { node, since: self.now })),
            Some(true) => {
                if let Some(inventory @ Report::Inventory(_)) = self.machines[index].dial(self.now) {
                    self.tell_controller(Event::Report { node, report: inventory });
                }
            }
        }
    }

    fn deliver(&mut self, index: usize) {
        let mut noise = wire::Noise { rng: self.rng.fork(), is_on: self.has_faults, lost: 0, repeated: 0 };
        while let Some(report) =
            self.machines[index].link.as_mut().and_then(|link| link.reports.receive(self.now, &mut noise))
        {
            self.tell_controller(Event::Report { node: self.machines[index].name.clone(), report });
        }
        while let Some(order) =
            self.machines[index].link.as_mut().and_then(|link| link.orders.receive(self.now, &mut noise))
        {
            self.machines[index].obey(self.now, order, &mut self.rng, &mut self.ledger);
        }
        self.summary.lost_messages += noise.lost;
        self.summary.repeated_messages += noise.repeated;
    }
}
