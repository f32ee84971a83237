//! Seeded clusters with lemons, run through the scheduler's plans and scores.
//!
//! `DROVER_LEMON_SEEDS=0..100` runs more seeds, and `DROVER_LEMON_CONFIG` takes the text of a `drover.toml`.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;
use std::time::Duration;

use drover_model::config::Config;
use drover_model::*;
use drover_scheduler::lemons::{Scores, end_of};
use drover_scheduler::{Snapshot, plan};
use fastrand::Rng;

/// Jobs run for one to four rounds.
const ROUND: Duration = Duration::from_secs(600);

#[derive(Clone, Copy)]
struct World {
    nodes: usize,
    jobs: u64,
    widest: u32,
    /// All of the first one's jobs fail, if there are others.
    users: u32,
    /// The share of all jobs that are the first user's.
    doomed_share: f64,
    /// The first user asks for the first nodes by name, and has other jobs that go well.
    piles_up: bool,
    own_failures: f64,
    lemons: usize,
    kill_rate: f64,
    /// The share of the nodes that jobs ask for at any time. Above one, there is a queue.
    load: f64,
}

const STANDARD: World = World {
    nodes: 200,
    jobs: 50_000,
    widest: 16,
    users: 20,
    doomed_share: 0.05,
    piles_up: false,
    own_failures: 0.03,
    lemons: 2,
    kill_rate: 0.3,
    load: 1.1,
};
const SHORT: World = World { jobs: 4000, ..STANDARD };

#[derive(Debug, Default)]
struct Tally {
    /// For each lemon, the jobs that it killed until it was first held, and whether it was.
    lemons: Vec<(u32, bool)>,
    healthy_held: usize,
    healthy_suspected: usize,
}

impl Tally {
    fn held_before(&self, kills: u32) -> usize {
        self.lemons.iter().filter(|(killed, is_held)| *is_held && *killed < kills).count()
    }
}

#[derive(Clone, Copy, Default)]
struct Truth {
    is_lemon: bool,
    killed: u32,
    was_held: bool,
    was_suspected: bool,
}

struct Run {
    world: World,
    rng: Rng,
    config: Config,
    now: Timestamp,
    nodes: Vec<Node>,
    truths: Vec<Truth>,
    index_of: HashMap<NodeName, usize>,
    scores: Scores,
    submitted: u64,
    queue: VecDeque<Job>,
    /// With the instant at which each ends.
    running: Vec<(Timestamp, Job)>,
}

impl Run {
    fn new(world: World, seed: u64) -> Run {
        let node = |number| Node {
            resources: Resources { cpus: 1, memory: Megabytes(1024), gpus: 0 },
            presence: Presence::default(),
            ..Node::joined(format!("node{number}").parse().unwrap(), String::new(), Timestamp(0))
        };
        let nodes: Vec<Node> = (0..world.nodes).map(node).collect();
        let (mut rng, mut truths) = (Rng::with_seed(seed), vec![Truth::default(); world.nodes]);
        rng.choose_multiple(0..world.nodes, world.lemons).into_iter().for_each(|index| truths[index].is_lemon = true);
        let index_of = nodes.iter().map(|node| node.name.clone()).zip(0..).collect();
        let config = Config::default().with_file(&std::env::var("DROVER_LEMON_CONFIG").unwrap_or_default()).unwrap();
        let (now, scores, submitted, queue, running) = Default::default();
        Run { world, rng, config, now, nodes, truths, index_of, scores, submitted, queue, running }
    }

    fn submit(&mut self) {
        let World { nodes, jobs, widest, users, doomed_share, piles_up, load, .. } = self.world;
        let all = self.queue.iter().chain(self.running.iter().map(|(_, job)| job));
        let mut asked: u32 = all.map(|job| job.spec.request.min_nodes()).sum();
        let wanted = nodes as f64 * load * (0.8 + 0.4 * self.rng.f64());
        while self.submitted < jobs && f64::from(asked) < wanted {
            let uid = if users == 1 || self.rng.f64() < doomed_share { 0 } else { self.rng.u32(1..users) };
            let mut request = Request::default();
            let mut width = self.rng.u32(1..=widest);
            if uid == 0 && piles_up && self.rng.bool() {
                (width, request.required) = (1, vec![self.nodes[self.rng.usize(..2)].name.clone()]);
            }
            request.nodes = Some(NodeCount { min: width, max: width });
            let time_limit = Some(TimeLimit::Minutes(60));
            let spec = JobSpec { partition: "main".into(), request, time_limit, ..JobSpec::default() };
            (self.submitted, asked) = (self.submitted + 1, asked + width);
            let owner = User { uid, gid: 0, name: String::new() };
            self.queue.push_back(Job::new(JobId(self.submitted), owner, spec, self.now));
        }
    }

    fn start_jobs(&mut self) {
        let (nodes, started) = (self.nodes.iter().collect(), self.running.iter().map(|(_, job)| job).collect());
        let (accounts, usage) = (&Default::default(), Vec::new());
        let snapshot = Snapshot {
            now: self.now,
            config: &self.config,
            reservations: &[],
            nodes,
            started,
            accounts,
            usage,
            unseen: Default::default(),
        };
        for start in plan(&snapshot, &self.queue).starts {
            let place = self.queue.iter().position(|job| job.id == start.attempt.job).unwrap();
            let mut job = self.queue.remove(place).unwrap();
            job.attempt = Some(Box::new(Attempt { started: self.now, shares: start.shares, ..Attempt::default() }));
            self.running.push((self.now + ROUND * self.rng.u32(1..=4), job));
        }
    }

    fn end(&mut self, mut job: Job) {
        let World { users, piles_up, own_failures, kill_rate, .. } = self.world;
        let is_doomed = job.owner.uid == 0 && users > 1 && piles_up != job.spec.request.required.is_empty();
        let mut has_failed = is_doomed || self.rng.f64() < own_failures;
        for share in job.shares() {
            let truth = &mut self.truths[self.index_of[&share.node]];
            // It counts as a kill even if the job would have failed anyway.
            if truth.is_lemon && self.rng.f64() < kill_rate {
                truth.killed += u32::from(!truth.was_held);
                has_failed = true;
            }
        }
        job.ending = Some(Ending { at: self.now, cause: Cause::Exited(Exit::code(has_failed.into())) });
        let due = self.scores.note(end_of(&job).unwrap(), &self.config.health.lemons);
        self.judge(due);
    }

    /// As the controller does.
    fn judge(&mut self, mut due: Vec<NodeName>) {
        let settings = &self.config.health.lemons;
        while let Some(name) = due.pop() {
            let (node, truth) = (&mut self.nodes[self.index_of[&name]], &mut self.truths[self.index_of[&name]]);
            node.findings = Vec::from_iter(self.scores.finding(&name, self.now, settings));
            truth.was_suspected |= !node.findings.is_empty();
            if let Some(lemon) = node.findings.pop_if(|finding| finding.is_fault()) {
                let probation = settings.probation_after(node.reputation.probations);
                node.reputation.probations += 1;
                let hold = Hold::new(HoldOwner::Check(Check::Lemon), lemon.reason, self.now);
                node.holds.push(Hold { lifts_at: Some(self.now + probation), ..hold });
                truth.was_held = true;
                due.extend(self.scores.wipe(&name, self.now, settings));
            }
        }
    }

    /// Nobody repairs a lemon: it comes back after each probation, to cast suspicion on its neighbours again.
    fn pass_a_round(&mut self) {
        let now = self.now + ROUND;
        self.now = now;
        let ended: Vec<_> = self.running.extract_if(.., |(end, _)| *end <= now).collect();
        ended.into_iter().for_each(|(_, job)| self.end(job));
        for node in &mut self.nodes {
            node.reputation.on_trial_until.take_if(|until| *until <= now);
            if node.has_hold_due(now) {
                node.holds.clear();
                node.reputation.on_trial_until = Some(now + self.config.health.lemons.after_repair);
            }
        }
        let suspects = self.nodes.iter().filter(|node| !node.findings.is_empty());
        self.judge(suspects.map(|node| node.name.clone()).collect());
    }
}

fn simulate(title: &str, world: World, seeds: Range<u64>) -> Tally {
    let mut tally = Tally::default();
    let truths_of = |seed| {
        let mut run = Run::new(world, seed);
        while run.submitted < world.jobs || !run.queue.is_empty() || !run.running.is_empty() {
            run.submit();
            run.start_jobs();
            run.pass_a_round();
        }
        run.truths
    };
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let truths: Vec<Truth> = std::thread::scope(|scope| {
        let shares = (0..cores).map(|core| seeds.clone().skip(core).step_by(cores));
        let threads: Vec<_> =
            shares.map(|seeds| scope.spawn(|| seeds.flat_map(truths_of).collect::<Vec<_>>())).collect();
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });
    for Truth { is_lemon, killed, was_held, was_suspected } in truths {
        tally.lemons.extend(is_lemon.then_some((killed, was_held)));
        tally.healthy_held += usize::from(was_held && !is_lemon);
        tally.healthy_suspected += usize::from(was_suspected && !is_lemon);
    }
    tally.lemons.sort_unstable();
    let kills = |share: usize| tally.lemons.get((tally.lemons.len().max(1) - 1) * share / 100).map_or(0, |it| it.0);
    println!(
        "{title}: of {} lemons, {} held, {} before 25 kills; kills: median {}, 95% {}, most {}; \
         healthy nodes: {} held, {} ever suspects",
        tally.lemons.len(),
        tally.held_before(u32::MAX),
        tally.held_before(25),
        kills(50),
        kills(95),
        kills(100),
        tally.healthy_held,
        tally.healthy_suspected
    );
    tally
}

fn seeds() -> Range<u64> {
    let seeds = std::env::var("DROVER_LEMON_SEEDS").unwrap_or("0..1".into());
    let (first, end) = seeds.split_once("..").expect("DROVER_LEMON_SEEDS is FIRST..END");
    first.parse().unwrap()..end.parse().unwrap()
}

/// A tenth as many.
fn some_seeds() -> Range<u64> {
    seeds().start..seeds().start + (seeds().count() as u64).div_ceil(10)
}

#[test]
fn lemons_are_held_before_25_kills_and_healthy_nodes_are_not() {
    let tally = simulate("standard", STANDARD, seeds());
    assert!(100 * tally.held_before(25) >= 95 * tally.lemons.len(), "{tally:?}");
    assert!(tally.healthy_held <= 2 * seeds().count() / 100, "{tally:?}");
}

fn assert_held<const N: usize>(percent_of_lemons: usize, worlds: [(&str, World); N]) {
    for (title, tally) in worlds.map(|(title, world)| (title, simulate(title, world, some_seeds()))) {
        assert!(100 * tally.held_before(u32::MAX) >= percent_of_lemons * tally.lemons.len(), "{title}: {tally:?}");
        assert_eq!(tally.healthy_held, 0, "{title}");
    }
}

#[test]
fn in_other_clusters_most_lemons_are_held_and_no_healthy_node() {
    assert_held(
        90,
        [
            ("kills all", World { kill_rate: 1.0, ..SHORT }),
            ("a long queue", World { load: 3.0, jobs: 6000, ..SHORT }),
            ("8 nodes and 4 users", World { nodes: 8, jobs: 1500, widest: 3, users: 4, lemons: 1, ..SHORT }),
        ],
    );
}

#[test]
#[ignore = "it takes minutes in a debug build, so `tests/run --long` runs it"]
fn where_the_evidence_is_faint_most_lemons_are_held_in_the_end() {
    assert_held(
        75,
        [
            ("kills 10%", World { kill_rate: 0.1, ..STANDARD }),
            ("15% fail by themselves", World { own_failures: 0.15, ..STANDARD }),
            ("a third of the jobs are doomed", World { doomed_share: 0.33, ..STANDARD }),
            ("ten lemons", World { lemons: 10, ..STANDARD }),
        ],
    );
}

#[test]
fn where_nodes_are_to_spare_a_lemon_does_little_harm_even_if_it_stays_a_suspect() {
    let tally = simulate("70% load", World { load: 0.7, jobs: 10_000, ..SHORT }, some_seeds());
    assert!(tally.lemons.iter().all(|(killed, _)| *killed < 25) && tally.healthy_held == 0, "{tally:?}");
}

#[test]
fn a_user_whose_failures_pile_onto_two_nodes_gets_neither_held() {
    let world = World { piles_up: true, doomed_share: 0.1, lemons: 0, ..SHORT };
    assert_eq!(simulate("piling up", world, some_seeds()).healthy_held, 0);
}

#[test]
fn with_one_user_no_node_is_judged() {
    let tally = simulate("one user", World { users: 1, ..SHORT }, some_seeds());
    assert_eq!((tally.held_before(u32::MAX), tally.healthy_held, tally.healthy_suspected), (0, 0, 0));
}
