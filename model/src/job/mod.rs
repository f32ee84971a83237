//! A job, its current attempt, and how it ends.

mod attempt;
mod billing;
mod state;

use std::sync::Arc;
use std::time::Duration;

pub use attempt::{Attempt, Cause, Ending, Exit, Fault, Share, Stage};
use serde::{Deserialize, Serialize};
pub use state::{Forecast, JobState, Reason};

use crate::dependency::{Dependency, Standing};
use crate::{Array, AttemptId, JobId, JobSpec, NodeName, Step, StepId, TimeLimit, Timestamp, User, hostlist};

/// The priority of a job with the id 0, as in Slurm.
const TOP_PRIORITY: i64 = 0xffff_0000;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Job {
    pub id: JobId,
    pub owner: User,
    pub spec: Arc<JobSpec>,
    pub submitted: Timestamp,
    pub hold: Option<JobHold>,
    /// The number of the current attempt, or of the next one while the job is pending.
    pub restarts: u32,
    /// How many attempts were requeued because a node failed, or because they hung.
    pub node_failures: u32,
    /// The node through which the attempt before this one failed.
    #[serde(default)]
    pub lost_to: Option<NodeName>,
    /// Attempts are stored in rows of their own. It is larger than all the rest, and most jobs have none.
    #[serde(skip)]
    pub attempt: Option<Box<Attempt>>,
    pub ending: Option<Ending>,
    /// Why the scheduler's last pass did not start the job.
    #[serde(skip)]
    pub reason: Reason,
    #[serde(skip)]
    pub forecast: Option<Forecast>,
    /// When it came to the head of a line, where it then stays.
    #[serde(skip)]
    pub head_since: Option<Timestamp>,
    /// Only in listings: the nodes that it asked for by name and waits for, because they are out of service.
    #[serde(skip)]
    pub unavailable_nodes: Vec<NodeName>,
    /// Only in listings: the priority that stands for its place in the queue, where that is not its own.
    #[serde(skip)]
    pub place: Option<u32>,
    /// Only in listings that ask for them: the limits and the site's rules that are in its way, a sentence each.
    #[serde(skip)]
    pub obstacles: Vec<String>,
    /// Likewise only in listings that ask for them.
    #[serde(skip)]
    pub insight: Option<Box<crate::insight::Insight>>,
    #[serde(skip)]
    pub merits: Option<Box<crate::insight::Merits>>,
    #[serde(default)]
    pub array: Option<Array>,
    #[serde(default)]
    pub dependency: Option<Dependency>,
    /// Set while the job waits for this instant.
    #[serde(default)]
    pub deferred_until: Option<Timestamp>,
    /// When it last stopped waiting for a hold, a dependency or an instant.
    #[serde(default)]
    pub freed: Option<Timestamp>,
    /// It was restored from a backup and has not started since, so it may have run unrecorded.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_restored: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JobHold {
    User,
    Administrator,
    /// A prolog failed. The owner may release it.
    LaunchFailure,
    /// Its reservation is gone. The owner may release it.
    ReservationDeleted,
}

impl Job {
    pub fn new(id: JobId, owner: User, spec: JobSpec, submitted: Timestamp) -> Job {
        Job {
            id,
            owner,
            spec: Arc::new(spec),
            submitted,
            hold: None,
            restarts: 0,
            node_failures: 0,
            lost_to: None,
            attempt: None,
            ending: None,
            reason: Reason::None,
            forecast: None,
            head_since: None,
            unavailable_nodes: Vec::new(),
            place: None,
            obstacles: Vec::new(),
            insight: None,
            merits: None,
            array: None,
            dependency: None,
            deferred_until: None,
            freed: None,
            is_restored: false,
        }
    }

    pub fn state(&self) -> JobState {
        let is_with_controller = !matches!(self.stage(), Stage::Work | Stage::Over);
        match (&self.ending, &self.attempt) {
            (None, None) => JobState::Pending,
            (None, Some(_)) if is_with_controller => JobState::Configuring,
            (None, Some(attempt)) if attempt.suspended_since.is_some() => JobState::Suspended,
            (None, Some(_)) => JobState::Running,
            (Some(_), _) if is_with_controller || self.occupied().next().is_some() => JobState::Completing,
            (Some(ending), _) => ending.cause.state(),
        }
    }

    /// For a job that is no longer the one which the scheduler judged.
    pub fn forget_outlook(&mut self) {
        (self.reason, self.forecast, self.head_since) = (Reason::None, None, None);
    }

    /// For `head_since`, should it lose its nodes: unless it was backfilled, it is ahead of those who came after it.
    pub fn former_head_since(&self) -> Option<Timestamp> {
        let attempt = self.attempt.as_ref().filter(|attempt| !attempt.is_backfilled)?;
        Some(attempt.started - Duration::from_millis(1))
    }

    pub fn stage(&self) -> Stage {
        self.attempt.as_ref().map(|attempt| attempt.stage).unwrap_or_default()
    }

    pub fn is_being_checked(&self) -> bool {
        self.stage() == Stage::Check
    }

    pub fn dependency_standing(&self) -> Standing {
        self.dependency.as_ref().map_or(Standing::Met, Dependency::standing)
    }

    /// Whether nothing but the scheduler keeps it from starting.
    pub fn is_ready(&self) -> bool {
        self.state() == JobState::Pending
            && self.hold.is_none()
            && self.deferred_until.is_none()
            && self.dependency_standing() == Standing::Met
    }

    /// Slurm's `EligibleTime`: since when it could have started, or from when it can.
    pub fn eligible(&self) -> Option<Timestamp> {
        let is_blocked = self.hold.is_some() || self.dependency_standing() != Standing::Met;
        match self.attempt.is_none() && is_blocked {
            true => self.deferred_until,
            false => self.deferred_until.or(self.freed).or(Some(self.submitted)),
        }
    }

    /// Earlier jobs have more, and a held job has none. A job keeps it when it is requeued.
    pub fn priority(&self) -> u32 {
        let earned = TOP_PRIORITY - self.family().0 as i64 - i64::from(self.spec.nice);
        match self.hold {
            Some(_) => 0,
            None => self.place.or(self.spec.priority).unwrap_or(earned.clamp(1, i64::from(u32::MAX) - 2) as u32),
        }
    }

    /// The one that it runs in, or else all that it asked for.
    pub fn partition(&self) -> &str {
        self.attempt.as_ref().and_then(|attempt| attempt.partition.as_deref()).unwrap_or(&self.spec.partition)
    }

    pub fn attempt_id(&self) -> AttemptId {
        AttemptId { job: self.id, number: self.restarts }
    }

    pub fn cause(&self) -> Option<&Cause> {
        self.ending.as_ref().map(|ending| &ending.cause)
    }

    pub fn shares(&self) -> &[Share] {
        self.attempt.as_ref().map_or(&[], |attempt| &attempt.shares)
    }

    /// The shares on which something may still run.
    pub fn occupied(&self) -> impl Iterator<Item = &Share> + Clone {
        self.shares().iter().filter(|share| !share.cleared)
    }

    /// The job's share of `node`, unless that is cleared.
    pub fn share_on(&self, node: &NodeName) -> Option<&Share> {
        let attempt = self.attempt.as_ref()?;
        attempt.shares.get(attempt.share_index(node)?).filter(|share| !share.cleared)
    }

    /// What the job keeps others from having of one of its shares. As in Slurm, a suspended job gives up its CPUs.
    pub fn in_use(&self, share: &Share) -> Share {
        match self.state() {
            JobState::Suspended => Share { cpus: 0, numa_cpus: Vec::new(), ..share.clone() },
            _ => share.clone(),
        }
    }

    pub fn steps(&self) -> &[Step] {
        self.attempt.as_ref().map_or(&[], |attempt| &attempt.steps)
    }

    pub fn node_list(&self) -> String {
        hostlist::compress(self.shares().iter().map(|share| &share.node))
    }

    /// The node that runs the batch script.
    pub fn script_node(&self) -> Option<&NodeName> {
        self.shares().first().filter(|_| self.spec.batch.is_some()).map(|share| &share.node)
    }

    /// The step whose end is the job's end.
    pub fn main_step(&self) -> Option<StepId> {
        let step = if self.spec.batch.is_some() { StepId::Batch } else { StepId::Number(0) };
        self.spec.allocation.is_none().then_some(step)
    }

    /// Only a stored script can be run again.
    pub fn is_requeueable(&self) -> bool {
        self.spec.batch.is_some() && !self.spec.no_requeue
    }

    pub fn time_limit(&self) -> TimeLimit {
        let granted = self.attempt.as_ref().and_then(|attempt| attempt.time_limit);
        granted.or(self.spec.time_limit).unwrap_or(TimeLimit::Unlimited)
    }

    pub fn started(&self) -> Option<Timestamp> {
        self.attempt.as_ref().map(|attempt| attempt.started)
    }

    pub fn ended(&self) -> Option<Timestamp> {
        self.ending.as_ref().map(|ending| ending.at)
    }

    /// When it reaches its time limit, not counting a suspension that still lasts.
    pub fn limit_reached(&self) -> Option<Timestamp> {
        let attempt = self.attempt.as_ref()?;
        Some(attempt.started + attempt.suspended_for + self.time_limit().duration()?)
    }

    pub fn time_left(&self, now: Timestamp) -> Option<Duration> {
        let now = self.attempt.as_ref()?.suspended_since.unwrap_or(now);
        self.limit_reached().map(|limit| limit.since(now))
    }

    /// Without the time that it was suspended.
    pub fn elapsed_seconds(&self, now: Timestamp) -> u64 {
        self.attempt.as_ref().map_or(0, |attempt| {
            let until = attempt.suspended_since.or(self.ended()).unwrap_or(now);
            until.seconds_since(attempt.started + attempt.suspended_for)
        })
    }

    pub fn suspended_seconds(&self, now: Timestamp) -> u64 {
        let span = self.started().map_or(0, |started| self.ended().unwrap_or(now).seconds_since(started));
        span.saturating_sub(self.elapsed_seconds(now))
    }

    pub fn exit(&self) -> Exit {
        self.attempt.as_ref().and_then(|attempt| attempt.exit).unwrap_or_default()
    }

    /// Slurm's `Reason` field. A job that is cancelled while it waits keeps the one that it had.
    pub fn reason_name(&self) -> String {
        let name = match (self.cause(), self.hold) {
            (Some(Cause::Exited(Exit { signal: 0, code: 1.. })), _) => "NonZeroExitCode",
            (Some(Cause::Exited(Exit { signal: 1.., .. })), _) => "RaisedSignal",
            (Some(Cause::Deadline), _) => "DeadLine",
            (Some(Cause::LaunchFailed(_) | Cause::PrologFailed(_)), _) => "JobLaunchFailure",
            (Some(Cause::TimeLimit), _) => "TimeLimit",
            (Some(Cause::OutOfMemory), _) => "OutOfMemory",
            (Some(Cause::NodeFailure(_)), _) => "NodeDown",
            _ if self.attempt.is_some() => "None",
            (Some(_), _) if self.dependency_standing() == Standing::Failed => "DependencyNeverSatisfied",
            (_, Some(JobHold::User)) => "JobHeldUser",
            (_, Some(JobHold::Administrator)) => "JobHeldAdmin",
            (_, Some(JobHold::LaunchFailure)) => "launch failed requeued held",
            (_, Some(JobHold::ReservationDeleted)) => "ReservationDeleted",
            _ if self.dependency_standing() == Standing::Failed => "DependencyNeverSatisfied",
            _ if self.dependency_standing() == Standing::Open => "Dependency",
            _ if self.deferred_until.is_some() => "BeginTime",
            _ if self.reason == Reason::Maintenance => "ReqNodeNotAvail, Reserved for maintenance",
            (Some(_), None) => "None",
            (None, None) if !self.unavailable_nodes.is_empty() => {
                return format!(
                    "ReqNodeNotAvail, UnavailableNodes:{}",
                    crate::hostlist::compress(&self.unavailable_nodes)
                );
            }
            (None, None) => return self.reason.to_string(),
        };
        name.into()
    }
}
