//! A cluster with accounts, usage and running jobs.

use std::time::Duration;

use drover_model::accounts::{
    Account, Association, AssociationKey, Limit, Limits, Measure, Member, Qos, Resource, Shares,
};
use drover_model::preemption::{PreemptMode, Preemption};

use super::*;

pub struct Site {
    pub config: Config,
    pub nodes: Vec<Node>,
    pub reservations: Vec<Reservation>,
    pub accounts: Accounts,
    pub usage: Vec<(Payer, Consumption)>,
    pub running: Vec<Job>,
    pub queue: Vec<Job>,
    pub now: Timestamp,
    last_id: u64,
}

/// `MaxJobs=2 GrpTRES=cpu=4`, with times in minutes.
pub fn limits(words: &str) -> Limits {
    let mut limits = Limits::default();
    for (name, value) in words.split_whitespace().filter_map(|word| word.split_once('=')) {
        let limit = if name == "MaxWall" { Limit::MaxWall } else { Limit::named(name).unwrap() };
        match limit.measure() {
            Measure::Resources => limits.amounts.entry(limit).or_default().amend(value).unwrap(),
            _ => drop(limits.counts.insert(limit, value.parse().unwrap())),
        }
    }
    limits
}

impl Site {
    pub fn new(file: &str) -> Site {
        let config = Config::default().with_file(file).unwrap().handed_down();
        let (reservations, accounts, usage, running, queue) = Default::default();
        Site {
            config,
            nodes: four_nodes(),
            reservations,
            accounts,
            usage,
            running,
            queue,
            now: Timestamp(0),
            last_id: 0,
        }
    }

    fn associate(&mut self, key: AssociationKey, shares: u32, words: &str) {
        let association = Association {
            key: key.clone(),
            shares: Shares::Count(shares),
            limits: limits(words),
            ..Default::default()
        };
        self.accounts.associations.insert(key, association);
    }

    pub fn account(&mut self, name: &str, parent: &str, shares: u32, limits: &str) {
        self.accounts
            .accounts
            .insert(name.into(), Account { name: name.into(), parent: Some(parent.into()), ..Default::default() });
        self.associate(AssociationKey::of_account(name), shares, limits);
    }

    pub fn user(&mut self, name: &str, account: &str, limits: &str) {
        self.accounts
            .users
            .insert(name.into(), Member { name: name.into(), default_account: account.into(), ..Default::default() });
        self.associate(AssociationKey::of_user(account, name, None), 1, limits);
    }

    pub fn qos(&mut self, name: &str, words: &str) -> &mut Qos {
        self.accounts.qos.insert(name.into(), Qos { name: name.into(), limits: limits(words), ..Default::default() });
        self.accounts.qos.get_mut(name).unwrap()
    }

    pub fn has_used(&mut self, user: &str, account: &str, seconds: f64) {
        let seconds = [(Resource::Billing, seconds), (Resource::Cpu, seconds)].into();
        let payer = Payer::Association(AssociationKey::of_user(account, user, None));
        self.usage.push((payer, Consumption { at: self.now, seconds, ..Default::default() }));
    }

    /// Queues so many jobs, and gives the last one's spec to change.
    pub fn submit(&mut self, user: &str, count: usize, words: &str) -> &mut JobSpec {
        for _ in 0..count {
            self.last_id += 1;
            let owner = User { uid: user.bytes().map(u32::from).sum(), gid: 1, name: user.into() };
            self.queue.push(Job { owner, submitted: self.now, ..job_of(self.last_id, words) });
        }
        Arc::make_mut(&mut self.queue.last_mut().unwrap().spec)
    }

    pub fn snapshot(&self) -> Snapshot<'_> {
        Snapshot {
            now: self.now,
            config: &self.config,
            reservations: &self.reservations,
            nodes: self.nodes.iter().collect(),
            started: self.running.iter().collect(),
            accounts: &self.accounts,
            usage: self.usage.iter().map(|(payer, used)| (payer, used)).collect(),
            unseen: Default::default(),
        }
    }

    /// Makes a plan and follows it.
    pub fn pass(&mut self) -> Plan {
        self.queue.sort_by_key(|job| (std::cmp::Reverse(job.priority()), job.id));
        let plan = plan(&self.snapshot(), &self.queue);
        for Victim { attempt, terms, by, .. } in &plan.victims {
            let (mode, now, attempt) = (terms.mode, self.now, self.attempt_of(attempt.job));
            attempt.preemption = Some(Preemption { by: by.job, mode, at: now, until: now + terms.grace });
            attempt.suspended_since = (mode == PreemptMode::Suspend).then_some(now);
        }
        for resumed in &plan.resumes {
            let (now, attempt) = (self.now, self.attempt_of(resumed.job));
            attempt.suspended_for += now.since(attempt.suspended_since.take().unwrap());
            attempt.preemption = None;
        }
        for start in &plan.starts {
            let job = self.queue.iter().find(|job| job.id == start.attempt.job).unwrap().clone();
            let (snapshot, portions) = (self.snapshot(), &self.config.partition(&start.partition).unwrap().portions);
            let Ask { held, billing, .. } = Ask::placed(&job.spec, portions, &start.shares, |name| snapshot.node(name));
            let attempt = Attempt {
                started: self.now,
                shares: start.shares.clone(),
                partition: Some(start.partition.clone()),
                time_limit: Some(start.time_limit),
                held,
                billing: Some(billing),
                ..Attempt::default()
            };
            self.running.push(Job { attempt: Some(attempt.into()), ..job });
        }
        self.queue.retain(|job| plan.starts.iter().all(|start| start.attempt.job != job.id));
        let waits: std::collections::HashMap<_, _> = plan.waits.iter().map(|wait| (wait.attempt.job, wait)).collect();
        for job in &mut self.queue {
            waits.get(&job.id).into_iter().for_each(|wait| {
                (job.reason, job.forecast, job.head_since) = (wait.reason, wait.forecast.clone(), wait.head_since)
            });
        }
        plan
    }

    fn attempt_of(&mut self, job: JobId) -> &mut Attempt {
        self.running.iter_mut().find(|other| other.id == job).unwrap().attempt.as_mut().unwrap()
    }

    /// The jobs whose time or grace is up by then are gone.
    pub fn skip(&mut self, minutes: u64) {
        let now = self.now + Duration::from_secs(60 * minutes);
        self.running
            .retain(|job| job.time_left(now) != Some(Duration::ZERO) && job.grace_ends().is_none_or(|end| end > now));
        self.now = now;
    }

    pub fn check_that_all_fits(&self) {
        for node in &self.nodes {
            let mut room = Room::of(node, []);
            for share in self.running.iter().filter_map(|job| Some(job.in_use(job.share_on(&node.name)?))) {
                assert!(room.holds(&share), "something of {} was given twice", node.name);
                room.take(&share);
            }
        }
    }

    pub fn insight(&self, index: usize) -> Insight {
        let admit = |mut job: Job| Arc::make_mut(&mut job.spec).request.normalise().ok().map(|()| job);
        explain(&self.snapshot(), &Vec::from_iter(&self.queue), &self.queue[index], admit)
    }

    /// `2 out of service; 1 ahead; with --nodes=2`
    pub fn explained(&self, index: usize) -> String {
        let Insight { exclusions, ahead, remedies, .. } = self.insight(index);
        let causes = joined(exclusions.iter().map(|it| format!("{} {}", it.nodes.len(), it.cause)), ", ");
        format!("{causes}; {ahead} ahead; {}", joined(remedies.iter().map(|it| &it.words), ", "))
    }

    /// The ids that a pass starts, in their order.
    pub fn starts(&mut self) -> Vec<u64> {
        self.pass().starts.iter().map(|start| start.attempt.job.0).collect()
    }

    /// After a pass, the reason of each job that waits.
    pub fn reasons(&mut self) -> Vec<String> {
        self.pass();
        self.queue.iter().map(Job::reason_name).collect()
    }

    pub fn running_of(&self, user: &str) -> usize {
        self.running.iter().filter(|job| job.owner.name == user).count()
    }

    pub fn obstacles(&self) -> String {
        obstacles(&self.snapshot(), &[&self.queue[0]]).concat().join(" ")
    }

    pub fn refusal(&self, words: &str) -> String {
        let checked = check_possible(&job_of(1, words).spec, &self.config.partitions[0], &Vec::from_iter(&self.nodes));
        checked.err().map(|refusal| refusal.to_string()).unwrap_or_default()
    }
}
