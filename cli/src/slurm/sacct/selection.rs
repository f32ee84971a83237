//! Which jobs and steps are listed.

use std::ops::RangeInclusive;

use drover_model::api::{HistoryQuery, JobFilter, JobRecord};
use drover_model::{Job, JobState, NodeName, Step, TimeLimit, Timestamp};

use super::row::{Flag, Row, View, reason};
use super::window::Window;
use crate::options::values::own_uid;
use crate::slurm::selector::Selector;
use crate::slurm::{people, summary};

/// An empty list allows everything.
#[derive(Default)]
pub struct Selection {
    pub selectors: Vec<Selector>,
    pub start: Option<Timestamp>,
    pub end: Option<Timestamp>,
    pub states: Vec<JobState>,
    pub users: Vec<String>,
    pub all_users: bool,
    pub groups: Vec<u32>,
    pub names: Vec<String>,
    pub accounts: Vec<String>,
    pub partitions: Vec<String>,
    pub qos: Vec<String>,
    pub wckeys: Vec<String>,
    pub features: Vec<String>,
    pub reasons: Vec<&'static str>,
    pub flags: Vec<Flag>,
    pub nodes: Vec<NodeName>,
    pub node_count: Option<RangeInclusive<u32>>,
    pub cpus: Option<RangeInclusive<u32>>,
    pub shortest_limit: Option<TimeLimit>,
    pub longest_limit: Option<TimeLimit>,
    pub no_steps: bool,
    pub duplicates: bool,
    pub unfolds_arrays: bool,
}

/// Those that a record can be in.
pub fn state_names() -> impl Iterator<Item = &'static str> {
    let is_recorded = |state: &JobState| !matches!(state, JobState::Configuring | JobState::Completing);
    JobState::ALL.into_iter().filter(is_recorded).map(JobState::name)
}

fn allows<T>(list: &[T], matches: impl Fn(&T) -> bool) -> bool {
    list.is_empty() || list.iter().any(matches)
}

impl Selection {
    /// What the controller can sort out. `pick` does the rest.
    pub fn query(&self, window: Window) -> HistoryQuery {
        let users = match self.users.is_empty() {
            _ if self.all_users => Vec::new(),
            true if self.selectors.is_empty() && !people::is_root() => vec![own_uid()],
            _ => self.users.clone(),
        };
        let filter = JobFilter {
            jobs: Selector::jobs(&self.selectors),
            users,
            names: self.names.clone(),
            partitions: self.partitions.clone(),
            accounts: self.accounts.clone(),
            nodes: self.nodes.clone(),
            ended_since: Some(window.start),
            submitted_until: self.end.map(|_| window.end),
            ..JobFilter::default()
        };
        // The attempt that was in a state need not be the last.
        let with_earlier_attempts = self.duplicates || !self.states.is_empty();
        HistoryQuery { filter, with_steps: !self.no_steps, with_earlier_attempts }
    }

    /// In the order of submission, with an array's elements by index and those that still wait after them.
    pub fn pick(&self, mut records: Vec<JobRecord>, window: Window) -> Vec<JobRecord> {
        records.retain(|record| self.is_in_time(&record.job, window) && self.admits(&record.job));
        if self.unfolds_arrays {
            records = records.into_iter().flat_map(unfolded).collect();
        }
        let place = |job: &Job| (job.family(), job.element().map_or(u32::MAX, |element| element.index), job.id);
        records.sort_by_key(|record| (place(&record.job), record.job.restarts));
        if !self.duplicates {
            records.reverse();
            records.dedup_by_key(|record| place(&record.job));
            records.reverse();
        }
        for JobRecord { job, steps } in &mut records {
            steps.retain(|step| window.has_step(step) && self.admits_step(job, step));
        }
        records
    }

    /// The job's own row is left out where only steps of it were named.
    pub fn rows<'a>(&self, record: &'a JobRecord, view: &'a View) -> impl Iterator<Item = Row<'a>> + use<'a> {
        let is_wanted = |selector: &Selector| selector.step.is_none() && selector.job.names(&record.job);
        let own = (self.no_steps || allows(&self.selectors, is_wanted)).then_some(None);
        own.into_iter().chain(record.steps.iter().map(Some)).map(move |step| Row::new(record, step, view))
    }

    fn is_in_time(&self, job: &Job, window: Window) -> bool {
        match self.states.as_slice() {
            [] => window.has_job(job, !self.selectors.is_empty()),
            states => states.iter().any(|state| window.has_job_in(job, *state)),
        }
    }

    fn admits(&self, job: &Job) -> bool {
        let limits = self.shortest_limit.map(|shortest| shortest..=self.longest_limit.unwrap_or(shortest));
        allows(&self.groups, |gid| *gid == job.owner.gid)
            && allows(&self.qos, |name| name.eq_ignore_ascii_case(summary::qos(job)))
            && allows(&self.wckeys, |name| job.spec.wckey.as_ref().is_some_and(|its| its.eq_ignore_ascii_case(name)))
            && allows(&self.reasons, |wanted| *wanted == reason(job))
            && allows(&self.flags, |wanted| Flag::of(job).contains(wanted))
            && self.features.iter().all(|feature| asks_for(job, feature))
            && self.node_count.as_ref().is_none_or(|range| range.contains(&(job.shares().len() as u32)))
            && self.cpus.as_ref().is_none_or(|range| range.contains(&summary::allocated(job).cpus))
            && limits.is_none_or(|range| range.contains(&job.time_limit()))
    }

    fn admits_step(&self, job: &Job, step: &Step) -> bool {
        allows(&self.selectors, |selector| selector.includes(step.id) && selector.job.names(job))
            && allows(&self.nodes, |node| step.share_index(node).is_some())
    }
}

fn unfolded(record: JobRecord) -> Vec<JobRecord> {
    match record.job.array.as_ref().is_some_and(|array| !array.is_element) {
        true => record.job.unfolded().into_iter().map(|job| JobRecord { job, steps: Vec::new() }).collect(),
        false => vec![record],
    }
}

fn asks_for(job: &Job, feature: &str) -> bool {
    let asked = job.spec.request.constraint.clone().map(String::from).unwrap_or_default();
    asked == feature || asked.split(['&', '|', ',', '(', ')', '[', ']', '*']).any(|name| name == feature)
}
