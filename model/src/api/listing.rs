//! Asking for jobs.

use crate::{Job, JobRef, JobState, NodeName, Refusal, Step, Timestamp, limits};
use std::time::Duration;

/// How long an ended job stays in `squeue -t all`. By its id it can always be found.
pub const RECENT: Duration = Duration::from_secs(300);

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
    /// Each word must begin the job's id, be in its name, user, account or partition, or be its state or one of its nodes.
    pub search: Vec<String>,
    /// A listing stops at so many: first the oldest of the live jobs, and then the newest of those that have ended.
    pub most: Option<u32>,
}

impl JobFilter {
    /// These jobs, however long ago they ended.
    pub fn naming(jobs: Vec<JobRef>) -> JobFilter {
        JobFilter { jobs, ended_since: Some(Timestamp(0)), ..JobFilter::default() }
    }

    pub fn check_limits(&self) -> Result<(), Refusal> {
        let words = [&self.users, &self.names, &self.partitions, &self.accounts, &self.search].map(Vec::len);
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
            && self.search.iter().all(|word| is_found(word, job))
    }
}

fn is_found(word: &str, job: &Job) -> bool {
    let is_in = |text: &str| {
        word.is_empty() || text.as_bytes().windows(word.len()).any(|part| part.eq_ignore_ascii_case(word.as_bytes()))
    };
    [&job.spec.name, &job.owner.name, job.partition(), job.spec.account.as_deref().unwrap_or_default()]
        .into_iter()
        .any(is_in)
        || word.eq_ignore_ascii_case(job.state().name())
        || job.shares().iter().any(|share| share.node.as_str() == word)
        || (word.starts_with(|c: char| c.is_ascii_digit()) && job.label().starts_with(word))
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
