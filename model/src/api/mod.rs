//! What commands ask the controller, and what it answers.

mod cluster;

use std::net::SocketAddr;
use std::time::Duration;

pub use cluster::{Calls, Cluster, LicenseUse, NodeStatus, Statistics};

use crate::dependency::Dependency;
use crate::link::Target;
use crate::settings::Settings;
use crate::tasks::{Access, SignedCredential};
use crate::{
    Array, ArrayRequest, Exit, Indices, Job, JobHold, JobId, JobRef, JobSpec, JobState, NodeName, Payload, Refusal,
    Step, StepId, Timestamp, User, limits,
};

/// How long an ended job stays in `squeue -t all`. By its id it can always be found.
pub const RECENT: Duration = Duration::from_secs(300);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Submission {
    /// Chosen by the command, so that a repeated submission finds the job that the first made.
    pub key: String,
    pub spec: JobSpec,
    pub payload: Option<Payload>,
    pub hold: bool,
    pub array: Option<ArrayRequest>,
    pub dependency: Option<Dependency>,
}

impl Submission {
    pub fn check_limits(&self) -> Result<(), Refusal> {
        let terms = self.dependency.as_ref().map_or(0, |dependency| dependency.terms.len());
        limits::check_count("dependencies", terms, limits::DEPENDENCY_TERMS)?;
        self.payload.iter().try_for_each(Payload::check_limits)?;
        self.spec.check_limits()
    }

    pub fn into_job(self, id: JobId, owner: User, now: Timestamp) -> Job {
        Job {
            hold: self.hold.then_some(JobHold::User),
            array: self.array.map(|request| Array::new(id, request)),
            dependency: self.dependency.map(Dependency::unjudged),
            deferred_until: self.spec.begin.filter(|begin| *begin > now),
            ..Job::new(id, owner, self.spec, now)
        }
    }

    /// Takes over what was changed of the job that it would make.
    pub fn follow(&mut self, job: Job) {
        (self.hold, self.dependency) = (job.hold.is_some(), job.dependency);
        self.array = job.array.map(|array| ArrayRequest { indices: array.indices, throttle: array.throttle });
        self.spec = std::sync::Arc::unwrap_or_clone(job.spec);
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Submitted {
    pub job: JobId,
    /// A line each.
    pub warning: Option<String>,
}

/// What would become of a submission.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Trial {
    pub job: JobId,
    pub start: Timestamp,
    pub cpus: u32,
    pub nodes: Vec<NodeName>,
    pub partition: String,
}

/// Selects jobs. An empty list allows everything.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct JobFilter {
    pub jobs: Vec<JobRef>,
    /// Names or uids.
    pub users: Vec<String>,
    /// In any case.
    pub names: Vec<String>,
    pub partitions: Vec<String>,
    pub accounts: Vec<String>,
    pub states: Vec<JobState>,
    pub nodes: Vec<NodeName>,
    /// Jobs that ended before this are left out. `None` leaves out all ended jobs.
    pub ended_since: Option<Timestamp>,
    pub submitted_until: Option<Timestamp>,
    /// The jobs come without their running steps, which list every task.
    pub without_steps: bool,
    /// The pending ones among `jobs` come with what is in their way.
    pub with_obstacles: bool,
    /// Starts are foreseen much further down the queue than plans do by themselves.
    pub with_forecasts: bool,
    pub with_merits: bool,
    /// The reader can fill in a description that an earlier job of the listing had.
    pub without_repeats: bool,
}

impl JobFilter {
    /// These jobs, however long ago they ended.
    pub fn naming(jobs: Vec<JobRef>) -> JobFilter {
        JobFilter { jobs, ended_since: Some(Timestamp(0)), ..JobFilter::default() }
    }

    pub fn check_limits(&self) -> Result<(), Refusal> {
        let words = [&self.users, &self.names, &self.partitions, &self.accounts].map(Vec::len);
        let words = words.into_iter().sum::<usize>() + self.states.len();
        limits::check_count("users, names, partitions, accounts and states", words, limits::SEARCH_WORDS)?;
        limits::check_count("nodes named", self.nodes.len(), crate::hostlist::MAX_NAMES)?;
        limits::check_count("jobs named", self.jobs.len(), limits::SEARCH_JOBS)
    }

    /// Checks all but `jobs`, which are looked up and not searched for.
    pub fn admits(&self, job: &Job) -> bool {
        fn allows<T>(list: &[T], matches: impl Fn(&T) -> bool) -> bool {
            list.is_empty() || list.iter().any(matches)
        }
        let state = job.state();
        allows(&self.users, |user| *user == job.owner.name || user.parse() == Ok(job.owner.uid))
            && allows(&self.names, |name| name.eq_ignore_ascii_case(&job.spec.name))
            && allows(&self.partitions, |name| job.partition().split(',').any(|its| its == name))
            && allows(&self.accounts, |name| {
                job.spec.account.as_ref().is_some_and(|its| its.eq_ignore_ascii_case(name))
            })
            && allows(&self.states, |wanted| *wanted == state)
            && allows(&self.nodes, |node| job.attempt.as_ref().is_some_and(|run| run.share_index(node).is_some()))
            && (!state.has_ended() || self.ended_since.is_some_and(|since| job.ended() >= Some(since)))
            && self.submitted_until.is_none_or(|until| job.submitted <= until)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HistoryQuery {
    pub filter: JobFilter,
    pub with_steps: bool,
    /// Also the attempts that were requeued.
    pub with_earlier_attempts: bool,
}

/// A job as of one attempt, with all of that attempt's steps.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JobRecord {
    pub job: Job,
    pub steps: Vec<Step>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JobChange {
    pub job: JobId,
    /// With these, `job` is an array. Without them, an array's id stands for all of it.
    pub indices: Option<Indices>,
    pub edit: Edit,
}

impl JobChange {
    pub fn new(JobRef { id, indices }: JobRef, edit: Edit) -> JobChange {
        JobChange { job: id, indices, edit }
    }

    pub fn target(&self) -> JobRef {
        JobRef { id: self.job, indices: self.indices.clone() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Edit {
    Cancel,
    CancelStep(StepId),
    Signal(SignalRequest),
    /// As an administrator if the caller is one.
    Hold,
    /// As the job's owner would, so that they may release it.
    UserHold,
    Release,
    Requeue(Requeue),
    Update(Settings),
    Suspend,
    Resume,
    /// Put it before its owner's other pending jobs.
    Top,
    Notify(String),
    /// From `salloc`, whose command has ended so.
    Finish(Exit),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SignalRequest {
    pub number: u8,
    pub target: Target,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Requeue {
    /// The attempt to end, so that a repeated request does not end the next one too.
    pub attempt: u32,
    pub hold: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JobRefusal {
    pub job: JobRef,
    pub refusal: Refusal,
}

/// What an `srun` or `salloc` looks after: a step, or the job that it made. If the command dies, that is cancelled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Charge {
    pub attempt: crate::AttemptId,
    pub step: Option<StepId>,
}

/// A step that may now be launched.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Grant {
    pub cluster: String,
    pub job: Job,
    pub step: Step,
    /// One for each of the step's shares.
    pub tickets: Vec<Ticket>,
    /// The site's default.
    pub mpi: crate::mpi::Mpi,
}

/// Asks for tickets to a job's nodes that start nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Visit {
    pub job: JobId,
    /// Without it, the grant is for all of the job's nodes.
    pub step: Option<StepId>,
    pub access: Access,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ticket {
    pub address: SocketAddr,
    pub credential: SignedCredential,
    /// For the node's children in the step's tree, if it has any.
    pub exchange: Option<SignedCredential>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeChange {
    pub nodes: Vec<NodeName>,
    pub edit: NodeEdit,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NodeEdit {
    Drain(String),
    /// Drain, and fail the jobs that run there.
    Down(String),
    Resume,
    /// Resume, and accept the node's ports as they now are.
    ForceResume,
    /// From a health script, which has only its node's rights even where an administrator runs it.
    DrainItself(String),
    ResumeItself,
    Reboot(crate::upkeep::RebootWish),
    CancelReboot,
}

/// What `scontrol` does to a partition, a reservation or the settings of nodes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SiteChange {
    pub verb: Verb,
    pub kind: SiteKind,
    /// A host list for nodes. A new reservation may leave it empty.
    pub name: String,
    pub settings: Settings,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Create,
    Update,
    Delete,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SiteKind {
    Partition,
    Reservation,
    Node,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TokenRequest {
    /// It may be `roster::FOREVER`.
    pub lifetime: Duration,
    /// A host list. The token is for these names alone, and may take them over from earlier machines.
    pub node: Option<String>,
}
