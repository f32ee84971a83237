//! The span of time that a listing is about, and what it means for a job to fall into it.

use drover_model::text::joined;
use drover_model::{Job, JobState, Step, Timestamp};
use jiff::tz::TimeZone;

use super::row::{Times, recorded_state};
use super::selection::Selection;
use crate::failure::Failure;
use crate::output::long_date;

/// Whole seconds, since users see no finer times. Both ends belong to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    /// The first instant of its first second.
    pub start: Timestamp,
    /// The last instant of its last second.
    pub end: Timestamp,
}

fn whole_second(instant: Timestamp) -> Timestamp {
    Timestamp(instant.0 - instant.0.rem_euclid(1000))
}

impl Window {
    fn new(start: Timestamp, end: Timestamp) -> Window {
        Window { start: whole_second(start), end: Timestamp(whole_second(end).0.saturating_add(999)) }
    }

    /// Jobs that are named are looked for in all the past. A state is looked for at one instant, now by default.
    pub fn choose(selection: &Selection, now: Timestamp) -> Result<Window, Failure> {
        let (zone, has_states) = (TimeZone::system(), !selection.states.is_empty());
        let start = match selection.start {
            Some(start) => start,
            None if !selection.selectors.is_empty() => Timestamp(0),
            None if has_states => now,
            None => Timestamp::parse("today", now, &zone)?,
        };
        let end = selection.end.or(selection.start.filter(|_| has_states)).unwrap_or(now);
        let window = Window::new(start, end);
        if window.start > window.end {
            let [start, end] = [start, end].map(|instant| instant.format(&zone));
            return Err(Failure::new(format!("Start time ({start}) requested is after end time ({end}).")));
        }
        Ok(window)
    }

    pub fn describe(self, states: &[JobState]) -> String {
        let states = if states.is_empty() { "Eligible".into() } else { joined(states.iter().map(|s| s.name()), ",") };
        let [start, end] = [self.start, self.end].map(long_date);
        format!("Jobs {states} in the time window from {start} to {end}")
    }

    /// Whether something that began at `start` and is over at `end` touches the window.
    fn meets(self, start: Option<Timestamp>, end: Option<Timestamp>) -> bool {
        start.is_some_and(|start| start <= self.end) && end.is_none_or(|end| end >= self.start)
    }

    /// Like `meets`, for a state: one that was left in the window's first second does not count.
    fn sees(self, entered: Option<Timestamp>, left: Option<Timestamp>) -> bool {
        self.meets(entered, None) && left.is_none_or(|left| whole_second(left) > self.start)
    }

    pub fn has_step(self, step: &Step) -> bool {
        self.meets(Some(step.started), step.ended())
    }

    /// A job that never was eligible is listed only if it is named.
    pub fn has_job(self, job: &Job, is_named: bool) -> bool {
        let times = Times::of(job);
        self.meets(if is_named { Some(times.submitted) } else { times.eligible }, times.ended)
    }

    /// Whether the job was in `state` during the window, whatever it is in now.
    pub fn has_job_in(self, job: &Job, state: JobState) -> bool {
        let Times { eligible, started, ended, .. } = Times::of(job);
        match state {
            JobState::Pending => self.sees(eligible, started.or(ended)),
            JobState::Running => self.sees(started, job.attempt.as_ref().and_then(|its| its.suspended_since).or(ended)),
            // Of earlier suspensions only the total is known, so they count if the window holds the whole run.
            JobState::Suspended => job.attempt.as_ref().is_some_and(|attempt| {
                let holds_run = self.start <= attempt.started && self.meets(ended.or(started), None);
                self.sees(attempt.suspended_since, ended) || (holds_run && !attempt.suspended_for.is_zero())
            }),
            _ => recorded_state(job) == state && self.meets(ended, ended),
        }
    }

    /// For `--truncate`. What has not started or ended does so at the window's end.
    pub fn cut(self, start: Option<Timestamp>, end: Option<Timestamp>) -> (Timestamp, Timestamp) {
        let end = end.unwrap_or(self.end).min(self.end);
        (start.unwrap_or(end).max(self.start).min(end), end)
    }
}

#[cfg(test)]
mod tests {
    use drover_model::{Attempt, Cause, Ending, Exit, JobId, JobSpec, User};

    use super::*;
    use crate::slurm::selector::Selector;

    fn seconds(start: i64, end: i64) -> Window {
        Window::new(Timestamp(start * 1000), Timestamp(end * 1000))
    }

    /// It waits from second 10, runs from 20, and completes in 30.
    fn job() -> Job {
        let owner = User { uid: 1, gid: 1, name: "ada".into() };
        Job {
            attempt: Some(Box::new(Attempt { started: Timestamp(20_500), ..Attempt::default() })),
            ending: Some(Ending { at: Timestamp(30_500), cause: Cause::Exited(Exit::SUCCESS) }),
            ..Job::new(JobId(1), owner, JobSpec::default(), Timestamp(10_500))
        }
    }

    #[test]
    fn in_each_second_a_job_is_in_one_state() {
        let states = |second| {
            let all = JobState::ALL.into_iter();
            joined(all.filter(|state| seconds(second, second).has_job_in(&job(), *state)).map(JobState::name), ",")
        };
        let expected = ["", "PENDING", "PENDING", "RUNNING", "RUNNING", "COMPLETED", ""];
        assert_eq!([9, 10, 19, 20, 29, 30, 31].map(states), expected);
    }

    #[test]
    fn defaults_depend_on_jobs_and_states() {
        let choose = |names_jobs: bool, start: Option<i64>| {
            let selectors = if names_jobs { Selector::list("1").unwrap() } else { Vec::new() };
            let start = start.map(|second| Timestamp(second * 1000));
            let selection = Selection { selectors, start, states: vec![JobState::Running], ..Selection::default() };
            Window::choose(&selection, Timestamp(50_250)).unwrap()
        };
        assert_eq!([choose(false, None), choose(true, None)], [seconds(50, 50), seconds(0, 50)]);
        assert_eq!([choose(false, Some(7)), choose(true, Some(7))], [seconds(7, 7); 2]);
    }
}
