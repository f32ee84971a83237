//! The controller's state machine: events in, changes and orders out.
//!
//! It reads no clock, draws no random number and does no I/O. Its caller must commit the changes before anyone sees
//! an answer, an order or the new state. An operation edits a copy of a job or node and saves it last, so one that is
//! refused changes nothing.

mod edit;
mod ending;
mod holds;
mod inventory;
mod jobs;
mod ports;
mod progress;
mod silence;
mod start;
mod state;
mod steps;
mod submit;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;

use drover_model::api::{Charge, JobChange, NodeChange, Submission, Submitted};
use drover_model::config::Config;
use drover_model::link::{Action, Command, Order, Report};
use drover_model::{
    AttemptId, Job, JobId, Node, NodeName, Payload, Refusal, Step, StepId, StepRequest, Timestamp, User,
};
use drover_scheduler::Plan;
pub use state::State;

#[derive(Clone, Debug)]
pub enum Event {
    /// `earlier` is the job that the store knows under the submission's key.
    Submit {
        owner: User,
        submission: Box<Submission>,
        earlier: Option<JobId>,
    },
    ChangeJob {
        by: Actor,
        change: JobChange,
    },
    CreateStep(StepRequest),
    /// The `srun` that had this charge is gone.
    Abandoned(Charge),
    ChangeNodes {
        by: User,
        is_administrator: bool,
        change: NodeChange,
    },
    Join {
        node: NodeName,
        key: String,
        may_replace: bool,
    },
    Report {
        node: NodeName,
        report: Report,
    },
    Silent {
        node: NodeName,
        since: Timestamp,
    },
    Plan(Plan),
    Tick,
}

/// Someone who has been found to have the right to change a job.
#[derive(Clone, Copy, Debug)]
pub struct Actor {
    pub uid: u32,
    pub is_administrator: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    Done,
    Submitted(Submitted),
    Step(Arc<Job>, StepId),
    /// A sentence for each node that stays out of service.
    Objections(Vec<String>),
}

/// What must be stored. Of several changes to one thing only the last is kept.
#[derive(Clone, Debug, Default)]
pub struct Changes {
    pub submissions: Vec<Receipt>,
    pub jobs: BTreeMap<JobId, Arc<Job>>,
    /// The job as of each attempt that changed.
    pub attempts: BTreeMap<AttemptId, Arc<Job>>,
    pub steps: BTreeMap<(AttemptId, StepId), Step>,
    pub nodes: BTreeMap<NodeName, Arc<Node>>,
}

impl Changes {
    /// Submissions, attempts and steps change only together with their job.
    pub fn is_empty(&self) -> bool {
        self.jobs.is_empty() && self.nodes.is_empty()
    }
}

#[derive(Clone, Debug)]
pub struct Receipt {
    pub job: JobId,
    pub uid: u32,
    pub key: String,
    pub payload: Option<Payload>,
}

#[derive(Debug, Default)]
pub struct Effects {
    pub changes: Changes,
    pub orders: Vec<(NodeName, Order)>,
}

/// What the store holds of the live state.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Stored {
    pub last_job_id: u64,
    pub jobs: Vec<Job>,
    pub nodes: Vec<Node>,
}

pub struct Core {
    state: State,
    effects: Effects,
    /// The time of the event in hand.
    now: Timestamp,
    last_tick: Timestamp,
    /// No node is given up before this, because the controller itself was not listening.
    forbearance_until: Timestamp,
    last_fabric_inspection: Timestamp,
}

impl Core {
    /// Every node counts as silent from `now` until its agent reports.
    pub fn restore(now: Timestamp, config: Arc<Config>, stored: Stored) -> Core {
        Core {
            state: State::restore(now, config, stored),
            effects: Effects::default(),
            now,
            last_tick: now,
            forbearance_until: now,
            last_fabric_inspection: now,
        }
    }

    pub fn apply(&mut self, now: Timestamp, event: Event) -> Result<Answer, Refusal> {
        self.now = now;
        match event {
            Event::Submit { owner, submission, earlier } => {
                return self.submit(owner, *submission, earlier).map(Answer::Submitted);
            }
            Event::CreateStep(request) => return self.create_step(request),
            Event::ChangeNodes { by, is_administrator, change } => {
                return self.change_nodes(by, is_administrator, change).map(Answer::Objections);
            }
            Event::ChangeJob { by, change } => self.change_job(by, change)?,
            Event::Abandoned(charge) => self.abandon(charge),
            Event::Join { node, key, may_replace } => self.join(node, key, may_replace)?,
            Event::Report { node, report } => self.take_report(&node, report)?,
            Event::Silent { node, since } => self.note_silence(&node, since),
            Event::Plan(plan) => self.follow_plan(plan),
            Event::Tick => {
                self.run_out_of_patience();
                self.lift_quiet_holds();
                self.evict_doomed_jobs();
            }
        }
        Ok(Answer::Done)
    }

    /// The effects of all events since the last call.
    pub fn take_effects(&mut self) -> Effects {
        std::mem::take(&mut self.effects)
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    fn take_report(&mut self, name: &NodeName, report: Report) -> Result<(), Refusal> {
        let node = self.copy_of_node(name)?;
        match report {
            Report::Inventory(inventory) => self.take_inventory(node, inventory),
            Report::Ports(read) => self.judge_ports(node, read.ports),
            Report::Attempt(report) => self.take_progress(node, report),
            Report::UsesFabric(attempt) => self.evict_if_doomed(&node, attempt),
            Report::Restarting => self.save_node(Node { restarting: true, ..node }),
        }
        Ok(())
    }

    fn copy_of_job(&self, id: JobId) -> Result<Job, Refusal> {
        self.state.live_job(id).map(|job| Job::clone(job))
    }

    /// The job, if `attempt` is its current or coming attempt. Messages about any other are stale.
    fn copy_of_attempt(&self, attempt: AttemptId) -> Option<Job> {
        self.copy_of_job(attempt.job).ok().filter(|job| job.attempt_id() == attempt)
    }

    fn copies_of_jobs_on(&self, node: &NodeName) -> Vec<Job> {
        self.state.jobs.on(node).cloned().collect()
    }

    fn copy_of_node(&self, name: &NodeName) -> Result<Node, Refusal> {
        self.state.node(name).cloned().ok_or_else(|| Refusal::unknown_node(name))
    }

    /// Every change to a job ends here, and so passes the requeue gate.
    fn save_job(&mut self, mut job: Job) {
        if self.state.jobs.get(job.id).is_some_and(|saved| **saved == job) {
            return;
        }
        let is_over = job.attempt.is_some() && job.state().has_ended();
        if is_over {
            ending::blame_faults(&mut job);
        }
        let mut job = Arc::new(job);
        if job.attempt.is_some() {
            self.effects.changes.attempts.insert(job.attempt_id(), job.clone());
        }
        if is_over && let Some(requeued) = ending::requeued(&job, &self.state.config) {
            job = Arc::new(requeued);
        }
        self.effects.changes.jobs.insert(job.id, job.clone());
        self.state.put_job(job);
    }

    fn save_node(&mut self, node: Node) {
        let saved = self.state.node(&node.name);
        if saved == Some(&node) {
            return;
        }
        let only_presence_changed =
            saved.is_some_and(|saved| Node { presence: node.presence.clone(), ..saved.clone() } == node);
        let node = Arc::new(node);
        if !only_presence_changed {
            self.effects.changes.nodes.insert(node.name.clone(), node.clone());
        }
        self.state.put_node(node);
    }

    fn order(&mut self, node: &NodeName, attempt: AttemptId, action: Action) {
        self.effects.orders.push((node.clone(), Order { attempt, action }));
    }

    fn tell(&mut self, node: &NodeName, attempt: AttemptId, command: Command) {
        self.order(node, attempt, Action::Tell(command));
    }
}
