//! What stands in for the controller in a replay: the jobs, the nodes and the usage, as events change them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use drover_model::config::Config;
use drover_model::sharing::{Consumption, Payer};
use drover_model::{
    Attempt, Cause, Ending, Exit, Job, JobId, JobSpec, Megabytes, Node, Presence, Request, Resources, TimeLimit,
    Timestamp, User,
};

use super::{LoggedJob, Run, Setup};
use crate::{Snapshot, Start, Wait, charge, charges_for, half_life_of, plan_starts};

/// Within an instant, they come in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    End(JobId),
    Failure(usize),
    Repair(usize),
    EndOfTrial(usize),
    /// A wide job has waited long enough to put up with doubted nodes.
    Impatience,
}

pub struct Machine<'r> {
    log: &'r [LoggedJob],
    setup: &'r Setup,
    config: Config,
    /// The scheduler's milliseconds to a second of the log.
    pace: i64,
    now: i64,
    submitted: usize,
    events: BTreeSet<(i64, Event)>,
    nodes: Vec<Node>,
    open_faults: Vec<u32>,
    queue: BTreeMap<JobId, Box<Job>>,
    /// The CPUs of each job in the queue.
    sizes: BTreeSet<(u32, JobId)>,
    /// Those that hold on to the head of the line.
    heads: BTreeSet<JobId>,
    running: BTreeMap<JobId, Box<Job>>,
    used_cpus: u32,
    uids: BTreeMap<&'r str, u32>,
    usage: BTreeMap<Payer, Consumption>,
    pub runs: Vec<Run>,
    pub over: usize,
}

impl<'r> Machine<'r> {
    pub fn new(log: &'r [LoggedJob], setup: &'r Setup) -> Machine<'r> {
        let mut config = Config { partitions: Config::default().partitions, ..setup.config.clone() };
        // Time limits are whole minutes, and a log's need not be. First come, first served decides alike at any pace,
        // so there a second counts as a minute and the result is exact. Otherwise limits are rounded up, as by sbatch.
        let pace = if config.sharing.is_by_fair_share { 1000 } else { 60_000 };
        config.health.lemons.wide_job_wait = config.health.lemons.wide_job_wait.saturating_mul(pace as u32 / 1000);
        let node = |index: u32| {
            let cpus = setup.cpus_per_node.min(setup.cpus - index * setup.cpus_per_node);
            let node = Node::joined(format!("n{index}").parse().ok()?, String::new(), Timestamp(0));
            let resources = Resources { cpus, memory: Megabytes(1024).times(cpus), gpus: 0 };
            Some(Node { resources, presence: Presence::default(), ..node })
        };
        let faults =
            setup.outages.iter().flat_map(|it| [(it.start, Event::Failure(it.node)), (it.end, Event::Repair(it.node))]);
        Machine {
            log,
            setup,
            config,
            pace,
            now: 0,
            submitted: 0,
            events: faults.collect(),
            nodes: (0..setup.node_count()).filter_map(node).collect(),
            open_faults: vec![0; setup.node_count() as usize],
            queue: BTreeMap::new(),
            sizes: BTreeSet::new(),
            heads: BTreeSet::new(),
            running: BTreeMap::new(),
            used_cpus: 0,
            uids: BTreeMap::new(),
            usage: BTreeMap::new(),
            runs: Vec::with_capacity(log.len()),
            over: 0,
        }
    }

    /// Goes to the next instant, unless all jobs are over or nothing more can happen.
    pub fn advance(&mut self) -> bool {
        let next =
            self.events.first().map(|(at, _)| *at).into_iter().chain(self.log.get(self.submitted).map(|it| it.submit));
        let Some(now) = next.min().filter(|_| self.over < self.log.len()) else { return false };
        self.now = now;
        while let Some((_, event)) = self.events.first().copied().filter(|(at, _)| *at == now) {
            self.events.pop_first();
            match event {
                Event::End(id) => self.end(id, Cause::Exited(Exit::SUCCESS)),
                Event::Failure(node) => self.fail(node),
                Event::Repair(node) => self.repair(node),
                Event::EndOfTrial(node) => self.end_trial(node),
                Event::Impatience => {}
            }
        }
        while self.log.get(self.submitted).is_some_and(|job| job.submit == now) {
            self.submit();
        }
        // A pass that can start nothing could only give a job the head of the line.
        let (free, is_headless) =
            (self.setup.cpus - self.used_cpus, self.config.sharing.is_by_fair_share && self.heads.is_empty());
        if self.sizes.first().is_some_and(|(least, _)| *least <= free || is_headless) {
            self.schedule();
        }
        true
    }

    fn instant(&self) -> Timestamp {
        Timestamp(self.now * self.pace)
    }

    fn after(&self, time: Duration) -> i64 {
        self.now.saturating_add_unsigned(time.as_secs())
    }

    fn submit(&mut self) {
        let (logged, next_uid) = (&self.log[self.submitted], self.uids.len() as u32);
        let minutes = |seconds: u32| (u64::from(seconds) * self.pace as u64).div_ceil(60_000) as u32;
        let spec = JobSpec {
            partition: self.config.partitions[0].name.clone(),
            account: logged.account.clone(),
            request: Request { tasks: Some(logged.cpus), ..Request::default() },
            time_limit: Some(logged.limit.map_or(TimeLimit::Unlimited, |it| TimeLimit::Minutes(minutes(it)))),
            ..JobSpec::default()
        };
        let owner = User { uid: *self.uids.entry(&logged.user).or_insert(next_uid), gid: 0, name: logged.user.clone() };
        self.enqueue(Job::new(JobId(self.submitted as u64), owner, spec, self.instant()));
        self.submitted += 1;
    }

    fn enqueue(&mut self, job: Job) {
        if !self.setup.outages.is_empty() && job.spec.request.min_cpus() > self.setup.cpus / 3 {
            self.events.insert((self.after(self.setup.config.health.lemons.wide_job_wait), Event::Impatience));
        }
        self.sizes.insert((job.spec.request.min_cpus(), job.id));
        self.queue.insert(job.id, Box::new(job));
    }

    fn schedule(&mut self) {
        let snapshot = Snapshot {
            now: self.instant(),
            config: &self.config,
            reservations: &[],
            nodes: self.nodes.iter().collect(),
            started: self.running.values().map(Box::as_ref).collect(),
            accounts: &self.setup.accounts,
            usage: self.usage.iter().collect(),
            unseen: Default::default(),
        };
        let plan = plan_starts(&snapshot, self.queue.values().map(Box::as_ref));
        plan.starts.into_iter().for_each(|start| self.start(start));
        for Wait { attempt, head_since, .. } in plan.waits {
            self.heads.extend(head_since.map(|_| attempt.job));
            self.queue.entry(attempt.job).and_modify(|job| job.head_since = head_since);
        }
    }

    fn start(&mut self, Start { attempt, shares, is_backfill: is_backfilled, .. }: Start) {
        let Some(mut job) = self.queue.remove(&attempt.job) else { return };
        let logged = &self.log[job.id.0 as usize];
        self.sizes.remove(&(logged.cpus, job.id));
        self.heads.remove(&job.id);
        job.forget_outlook();
        self.used_cpus += logged.cpus;
        self.events.insert((self.now + i64::from(logged.run), Event::End(job.id)));
        job.attempt = Some(Box::new(Attempt { started: self.instant(), shares, is_backfilled, ..Attempt::default() }));
        self.running.insert(job.id, job);
    }

    fn end(&mut self, id: JobId, cause: Cause) {
        let Some(mut job) = self.running.remove(&id) else { return };
        let (logged, now, is_lost) = (&self.log[id.0 as usize], self.instant(), cause != Cause::Exited(Exit::SUCCESS));
        let start = job.started().unwrap_or(now).0 / self.pace;
        self.events.remove(&(start + i64::from(logged.run), Event::End(id)));
        self.used_cpus -= logged.cpus;
        self.runs.push(Run { job: id.0 as usize, start, end: self.now, nodes: job.shares().len() as u32, is_lost });
        job.ending = Some(Ending { at: now, cause });
        if self.config.sharing.is_by_fair_share {
            for (payer, used) in charges_for(&job, &self.setup.accounts, &self.config, now) {
                let half_life = half_life_of(&payer, &self.setup.accounts, &self.config);
                charge(self.usage.entry(payer).or_default(), &used, &job, half_life, now);
            }
        }
        match is_lost && job.restarts < self.config.max_requeues {
            true => {
                let (restarts, head_since) = (job.restarts + 1, job.former_head_since());
                self.heads.extend(head_since.map(|_| id));
                self.enqueue(Job { restarts, head_since, attempt: None, ending: None, freed: Some(now), ..*job })
            }
            false => self.over += 1,
        }
    }

    fn fail(&mut self, index: usize) {
        self.open_faults[index] += 1;
        self.nodes[index].presence.silent_since = Some(self.instant());
        let name = &self.nodes[index].name;
        let struck = Vec::from_iter(self.running.values().filter(|job| job.share_on(name).is_some()).map(|job| job.id));
        struck.into_iter().for_each(|id| self.end(id, Cause::NodeFailure(String::new())));
    }

    fn repair(&mut self, index: usize) {
        self.open_faults[index] -= 1;
        let until = self.after(self.config.health.lemons.after_repair);
        if self.open_faults[index] == 0 {
            self.nodes[index].presence.silent_since = None;
            self.nodes[index].reputation.on_trial_until = Some(Timestamp(until.saturating_mul(self.pace)));
            self.events.insert((until, Event::EndOfTrial(index)));
        }
    }

    fn end_trial(&mut self, index: usize) {
        let now = self.instant();
        self.nodes[index].reputation.on_trial_until.take_if(|until| *until <= now);
    }
}
