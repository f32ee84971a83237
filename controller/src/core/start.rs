//! Starts attempts. A plan was made on a snapshot, so each of its starts is checked against the state as it is now.

use std::time::Duration;

use drover_model::accounts::Tres;
use drover_model::config::Partition;
use drover_model::devices::Allotment;
use drover_model::link::{Action, Command, Launch, Script, TimeLeft};
use drover_model::sharing::Billing;
use drover_model::{
    Attempt, AttemptId, Cause, Indices, Job, JobState, Node, NodeName, Share, Stage, Step, StepId, StepShare, variables,
};
use drover_scheduler::{Ask, Claimant, Start, Tally};

use super::{Core, Happening, Proposal};

/// The script's node is the first to see the time limit, so that the script learns of it before its steps die.
const LAG_OF_OTHER_NODES: Duration = Duration::from_secs(2);

impl Core {
    pub(super) fn follow_plan(&mut self, proposal: Proposal) {
        if proposal.rules_revision != self.state.rules_revision {
            return;
        }
        self.state.note_plan(&proposal);
        let plan = proposal.plan;
        plan.victims.into_iter().for_each(|victim| self.preempt(victim));
        let before = self.state.clone();
        let mut tally =
            plan.starts.first().filter(|_| before.has_limits).and_then(|_| Tally::of(&before.snapshot(self.now)));
        for start in plan.starts {
            let job = self.copy_of_attempt(start.attempt).filter(|job| job.is_ready() && job.spec == start.spec);
            let Some(job) = job.filter(|_| self.are_free(&start.shares)) else { continue };
            let Some(partition) = before.config.partition(&start.partition) else { continue };
            let ask = Ask::placed(&start.spec, &partition.portions, &start.shares, |name| before.node(name));
            if !self.has_cpus_left(partition, &start.shares) {
                self.state.note_change();
                continue;
            }
            if let Some((tally, queued)) = tally.as_mut().zip(before.jobs.get(job.id)) {
                let terms = tally.terms(Claimant::of(queued, &partition.name));
                if tally.grant(&terms, &ask, (start.time_limit, start.time_limit)).ok() != Some(start.time_limit) {
                    self.state.note_change();
                    continue;
                }
                tally.add(&terms, &ask, start.time_limit);
            }
            let bill = (ask.held, ask.billing);
            self.start(job, start, bill);
        }
        plan.resumes.into_iter().for_each(|attempt| self.wake(attempt));
        for wait in plan.waits {
            if let Some(job) = self.copy_of_attempt(wait.attempt).filter(Job::is_ready) {
                self.state.set_outlook(job, wait);
            }
        }
    }

    fn are_free(&self, shares: &[Share]) -> bool {
        let is_open = if shares.len() > 1 { Node::takes_multi_node_work } else { Node::takes_work };
        let is_free = |node, share| is_open(node) && self.state.room_on(node).holds(share);
        shares.iter().all(|share| self.state.node(&share.node).is_some_and(|node| is_free(node, share)))
    }

    fn has_cpus_left(&self, partition: &Partition, shares: &[Share]) -> bool {
        let Some(most) = partition.portions.max_cpus_per_node else { return true };
        shares.iter().all(|share| {
            let others = self.state.jobs.on(&share.node).filter(|job| job.partition() == partition.name);
            let used: u32 = others.filter_map(|job| Some(job.in_use(job.share_on(&share.node)?).cpus)).sum();
            used + share.cpus <= most
        })
    }

    /// Of an array, it starts the first index.
    fn start(&mut self, job: Job, start: Start, (held, billing): (Tres, Billing)) {
        let first = Indices::one(job.array.as_ref().map_or(0, |array| array.indices.first()));
        let (mut job, rest) = self.split(job, &first);
        rest.into_iter().for_each(|rest| self.save_job(Job { head_since: None, ..rest }));
        job.forget_outlook();
        job.attempt = Some(Box::new(Attempt {
            started: self.now,
            network: self.library_variables(&start.shares),
            shares: start.shares,
            partition: Some(start.partition).filter(|name| *name != job.spec.partition),
            time_limit: Some(start.time_limit).filter(|limit| Some(*limit) != job.spec.time_limit),
            is_backfilled: start.is_backfill,
            held,
            billing: Some(billing),
            stage: Stage::Check,
            ..Attempt::default()
        }));
        if self.state.checks_before(&job) { self.save_job(job) } else { self.begin(job) }
    }

    /// From here on the attempt counts.
    pub(super) fn begin(&mut self, mut job: Job) {
        let has_prolog = self.state.config.controller_prolog.is_some();
        let lease = self.new_lease(&job);
        job.is_restored = false;
        if let Some(attempt) = &mut job.attempt {
            attempt.lease = lease;
            (attempt.started, attempt.stage) = (self.now, if has_prolog { Stage::Prolog } else { Stage::Work });
        }
        self.note_standing_faults(&mut job);
        if !has_prolog {
            self.launch(&mut job);
        }
        let first_of_array = job.array.as_ref().is_some_and(|array| !array.has_begun).then(|| job.clone());
        self.save_job(job);
        first_of_array.iter().for_each(|job| self.edit_array(job, |array| array.has_begun = true));
    }

    fn launch(&mut self, job: &mut Job) {
        if let Some(Share { node, cpus, gpus, gres, .. }) =
            job.shares().first().filter(|_| job.spec.batch.is_some()).cloned()
        {
            let shares = vec![StepShare { node, ranks: vec![0], cpus, gpus, gres, done: false }];
            self.save_step(job, Step::new(StepId::Batch, self.now, shares));
        }
        for share in job.occupied() {
            self.order_start(job, &share.node);
        }
    }

    /// A failed epilog is only logged.
    pub(super) fn finish_hook(&mut self, attempt: AttemptId, stage: Stage, failure: Option<String>) {
        let Some(mut job) = self.copy_of_attempt(attempt).filter(|job| job.stage() == stage) else { return };
        let next = if stage == Stage::Prolog { Stage::Work } else { Stage::Over };
        job.attempt.iter_mut().for_each(|attempt| attempt.stage = next);
        match failure {
            _ if job.ending.is_some() => {}
            Some(failure) => self.end_now(&mut job, Cause::PrologFailed(format!("the controller's prolog {failure}"))),
            None => self.launch(&mut job),
        }
        self.save_job(job);
    }

    /// How a hook or a probe went that an earlier controller started cannot be known.
    pub(super) fn repeat_unfinished_hooks(&mut self) {
        let state = self.state.clone();
        for (job, errand) in state.jobs.started().filter_map(|job| Some((job, Happening::due_in(job.stage())?))) {
            self.announce(errand, &job.clone().into());
        }
    }

    pub(super) fn order_start(&mut self, job: &Job, node: &NodeName) {
        let config = &self.state.config;
        let script =
            || Script { spec: job.spec.clone(), variables: variables::for_script(&config.cluster, job), payload: None };
        let has_hooks = config.node_hooks.prolog.is_some() || config.node_hooks.epilog.is_some();
        let (request, sockets) = (&job.spec.request, self.state.node(node).map_or(1, |node| node.geometry().sockets));
        let cpus = job.share_on(node).map(|share| {
            request.cores.need(share.cpus, share.tasks, request.task_width(share.threads_per_core), sockets)
        });
        let devices = self.state.node(node).zip(job.share_on(node)).map(|(node, share)| Allotment::of(node, share));
        let devices = devices.unwrap_or_default();
        let launch = Launch {
            owner: job.owner.clone(),
            time_left: self.time_left_on(job, node),
            kill_wait: config.kill_wait,
            unkillable_after: config.health.host.unkillable_after,
            bounds: drover_model::containment::Bounds {
                rules: config.containment.clone(),
                memory: job.share_on(node).map(|share| share.memory).unwrap_or_default(),
                work_dir: job.spec.work_dir.clone(),
            },
            multi_node: job.shares().len() > 1,
            cpus: cpus.unwrap_or_default(),
            network: self.network_variables(job, node),
            script: (job.script_node() == Some(node)).then(script),
            element: job.element(),
            warning: job.spec.warning,
            hooks: config.node_hooks.clone(),
            hook_variables: if has_hooks {
                // The site's programs can open every device.
                [variables::for_hook(&config.cluster, job, job.share_on(node)), devices.variables(false)].concat()
            } else {
                Vec::new()
            },
            devices,
            lease: self.lease_terms(job, node),
            last_grant: None,
        };
        self.order(node, job.attempt_id(), Action::Start(Box::new(launch)));
    }

    pub(super) fn tell_time_left(&mut self, job: &Job) {
        for share in job.occupied() {
            self.tell(&share.node, job.attempt_id(), Command::SetTimeLeft(self.time_left_on(job, &share.node)));
        }
    }

    pub(super) fn time_left_on(&self, job: &Job, node: &NodeName) -> TimeLeft {
        let lag =
            if job.script_node().is_some_and(|first| first != node) { LAG_OF_OTHER_NODES } else { Duration::ZERO };
        TimeLeft {
            duration: job.time_left(self.now).map(|left| left + lag),
            is_suspended: job.state() == JobState::Suspended,
        }
    }
}
