//! Starts attempts. A plan was made on a snapshot, so each of its starts is checked against the state as it is now.

use std::time::Duration;

use drover_model::link::{Action, Launch, Script, TimeLeft};
use drover_model::{Attempt, Exit, Job, JobState, NodeName, Reason, Share, Step, StepId, StepShare, variables};
use drover_scheduler::{Plan, Start};

use super::Core;

/// The script's node is the first to see the time limit, so that the script learns of it before its steps die.
const LAG_OF_OTHER_NODES: Duration = Duration::from_secs(2);

impl Core {
    pub(super) fn follow_plan(&mut self, plan: Plan) {
        let is_waiting = |job: &Job| job.state() == JobState::Pending && job.hold.is_none();
        for Start { attempt, spec, shares } in plan.starts {
            let job = self.copy_of_attempt(attempt).filter(|job| is_waiting(job) && job.spec == spec);
            if let Some(job) = job.filter(|_| shares.iter().all(|share| self.is_free(share))) {
                self.start(job, shares);
            }
        }
        for (attempt, reason) in plan.reasons {
            if let Some(job) = self.copy_of_attempt(attempt).filter(is_waiting) {
                self.state.set_reason(job, reason);
            }
        }
    }

    fn is_free(&self, share: &Share) -> bool {
        self.state.node(&share.node).is_some_and(|node| node.takes_work() && self.state.room_on(node).holds(share))
    }

    fn start(&mut self, mut job: Job, shares: Vec<Share>) {
        let script_share = shares.first().filter(|_| job.spec.batch.is_some()).cloned();
        job.reason = Reason::None;
        job.attempt = Some(Attempt { started: self.now, shares, ..Attempt::default() });
        if let Some(Share { node, cpus, gpus, .. }) = script_share {
            let shares = vec![StepShare { node, ranks: vec![0], cpus, gpus, done: false }];
            let step = self.new_step(StepId::Batch, "batch".into(), shares);
            self.save_step(&mut job, step);
        }
        for share in job.shares() {
            self.order_start(&job, &share.node);
        }
        self.save_job(job);
    }

    pub(super) fn new_step(&self, id: StepId, name: String, shares: Vec<StepShare>) -> Step {
        Step {
            id,
            name,
            key: String::new(),
            started: self.now,
            shares,
            overlaps: false,
            reserves_gpus: false,
            exit: Exit::SUCCESS,
            stop: None,
            interrupted: false,
            ending: None,
        }
    }

    pub(super) fn order_start(&mut self, job: &Job, node: &NodeName) {
        let config = &self.state.config;
        let script =
            || Script { spec: job.spec.clone(), variables: variables::for_script(&config.cluster, job), payload: None };
        let launch = Launch {
            owner: job.owner.clone(),
            time_left: self.time_left_on(job, node),
            kill_wait: config.kill_wait,
            multi_node: job.shares().len() > 1,
            script: (job.script_node() == Some(node)).then(script),
        };
        self.order(node, job.attempt_id(), Action::Start(Box::new(launch)));
    }

    pub(super) fn time_left_on(&self, job: &Job, node: &NodeName) -> TimeLeft {
        let lag =
            if job.script_node().is_some_and(|first| first != node) { LAG_OF_OTHER_NODES } else { Duration::ZERO };
        TimeLeft { duration: job.time_left(self.now).map(|left| left + lag) }
    }
}
