//! `scancel`: cancels or signals jobs and steps.

mod options;

use std::ffi::OsString;

use drover_model::api::{Edit, JobChange, JobFilter, JobRefusal, SignalRequest};
use drover_model::link::Target;
use drover_model::text::printable;
use drover_model::{Job, JobState, Refusal, StepId};
use options::Options;
pub use options::outline;

use super::selector::{Selector, StepName};
use crate::client::Client;
use crate::failure::{Failure, Outcome};
use crate::output::{complain, print};

const KILL: u8 = 9;

/// Slurm's scancel exits with the low byte of its error's number.
const DENIED: u8 = 210;
const UNKNOWN_STEP: u8 = 225;

/// A job that is going to be cancelled or signalled, or one step of it.
#[derive(Clone, Copy)]
struct Victim<'a> {
    job: &'a Job,
    step: Option<StepId>,
}

pub async fn run(arguments: &[OsString]) -> Outcome {
    let options = Options::read(arguments)?;
    let client = Client::new()?;
    if let Some(clusters) = &options.clusters {
        client.check_clusters(clusters).await?;
    }
    if options.only_names_jobs() {
        let changes = Selector::jobs(&options.selectors).into_iter().map(|job| JobChange::new(job, Edit::Cancel));
        return options.send(&client, changes.collect()).await;
    }

    let named = JobFilter { jobs: Selector::jobs(&options.selectors), ..JobFilter::default() };
    let mut jobs = client.jobs(if named.jobs.is_empty() { options.filter.common.clone() } else { named }).await?;
    jobs.retain(|job| job.ending.is_none());
    let (mut victims, status) = options.victims(&jobs);
    if victims.is_empty() && options.verbosity > 0 && !options.filter.is_empty() {
        let filter = options.filter.describe();
        Failure::new(format!("No active jobs match ALL job filters, including: {filter}")).report("scancel");
    }
    // Those that wait go first, or they would start on what the others set free.
    victims.sort_by_key(|victim| victim.job.state() != JobState::Pending);
    let mut changes = Vec::new();
    for victim in victims {
        if !options.interactive || victim.is_confirmed()? {
            changes.push(JobChange::new(victim.job.reference(), options.edit(victim)));
        }
    }
    Ok(status.max(options.send(&client, changes).await?))
}

impl Options {
    /// Then nothing needs to be looked up first.
    fn only_names_jobs(&self) -> bool {
        let is_plain = self.signal.is_none() && !self.batch && !self.full && !self.interactive;
        is_plain && self.filter.is_empty() && self.selectors.iter().all(|selector| selector.step.is_none())
    }

    fn kills(&self) -> bool {
        self.signal.is_none_or(|signal| signal == KILL)
    }

    /// Also complains of what was named and is not there, and gives the exit status for that.
    fn victims<'a>(&self, jobs: &'a [Job]) -> (Vec<Victim<'a>>, u8) {
        let can_be_reached = |job: &Job| self.kills() || job.attempt.is_some();
        if self.selectors.is_empty() {
            let chosen = jobs.iter().filter(|job| self.filter.admits(job) && can_be_reached(job));
            return (chosen.map(|job| Victim { job, step: None }).collect(), 0);
        }
        let (mut victims, mut status) = (Vec::new(), 0);
        for selector in &self.selectors {
            let mut named: Vec<&Job> = jobs.iter().filter(|job| selector.job.names(job)).collect();
            let step = match selector.step {
                None if !named.is_empty() => None,
                Some(StepName::Id(step)) if !named.is_empty() => Some(step),
                _ => {
                    if self.verbosity >= 0 {
                        mention(selector, &Refusal::UnknownJob);
                    }
                    status = 1;
                    continue;
                }
            };
            // What is meant for an array's running elements spares those that wait.
            if (step.is_some() || !self.kills()) && named.iter().any(|job| job.attempt.is_some()) {
                named.retain(|job| job.attempt.is_some());
            }
            victims.extend(named.into_iter().filter(|job| self.filter.admits(job)).map(|job| Victim { job, step }));
        }
        (victims, status)
    }

    fn edit(&self, Victim { job, step }: Victim) -> Edit {
        let signal = |target| Edit::Signal(SignalRequest { number: self.signal.unwrap_or(KILL), target });
        match step {
            Some(step) if self.signal.is_none() => Edit::CancelStep(step),
            Some(step) => signal(Target::Step(step)),
            None if self.kills() && (!self.batch || self.full || job.attempt.is_none()) => Edit::Cancel,
            None if self.full => signal(Target::Everything),
            None if self.batch && job.attempt.is_some() => signal(Target::Step(StepId::Batch)),
            None => signal(Target::Steps),
        }
    }

    async fn send(&self, client: &Client, changes: Vec<JobChange>) -> Outcome {
        if self.verbosity > 0 {
            changes.iter().for_each(|change| complain(format_args!("scancel: {}", self.describe(change))));
        }
        let refusals = client.change_jobs(changes).await?;
        Ok(refusals.into_iter().map(|refusal| self.report(refusal)).max().unwrap_or(0))
    }

    fn describe(&self, change: &JobChange) -> String {
        let job = change.target();
        let what = match change.edit {
            Edit::Signal(SignalRequest { target: Target::Step(StepId::Batch), .. }) => format!("batch job {job}"),
            Edit::Signal(SignalRequest { target: Target::Step(step), .. }) | Edit::CancelStep(step) => {
                format!("step {job}.{step}")
            }
            _ if self.full => format!("full job {job}"),
            _ => format!("job {job}"),
        };
        match self.signal.filter(|_| !self.kills()) {
            Some(signal) => format!("Signal {signal} to {what}"),
            None => format!("Terminating {what}"),
        }
    }

    /// As in Slurm, it is no failure that a job which was to be cancelled is not there.
    fn report(&self, JobRefusal { job, refusal }: JobRefusal) -> u8 {
        let step = self.selectors.iter().find(|selector| selector.job.id == job.id).and_then(|selector| selector.step);
        let (is_mentioned, status) = match refusal {
            // A filter that names no user means "those that I may cancel".
            Refusal::Denied(_) if self.selectors.is_empty() && self.filter.common.users.is_empty() => (false, 0),
            Refusal::Denied(_) => (true, DENIED),
            Refusal::UnknownJob if step.is_some() => (self.verbosity >= 0, UNKNOWN_STEP),
            Refusal::UnknownJob | Refusal::AlreadyEnded if self.kills() || self.selectors.is_empty() => {
                (self.verbosity > 0, 0)
            }
            Refusal::UnknownJob | Refusal::AlreadyEnded => (self.verbosity >= 0, 1),
            _ => (true, 1),
        };
        if is_mentioned {
            mention(&Selector { job, step }, &refusal);
        }
        status
    }
}

fn mention(selector: &Selector, refusal: &Refusal) {
    let kind = if selector.step.is_some() { "job step" } else { "job" };
    Failure::new(format!("Kill job error on {kind} id {selector}: {refusal}")).report("scancel");
}

impl Victim<'_> {
    /// Asks until the answer is yes or no. The end of the input is a no.
    fn is_confirmed(self) -> Result<bool, Failure> {
        let job = self.job;
        let id = match self.step {
            Some(step) => format!("step_id={}.{step}", job.label()),
            None => format!("job_id={}", job.label()),
        };
        loop {
            print(format!("Cancel {id} name={} partition={} [y/n]? ", printable(&job.spec.name), job.partition()))?;
            let mut answer = String::new();
            std::io::stdin().read_line(&mut answer)?;
            match answer.chars().next() {
                Some('y' | 'Y') => return Ok(true),
                Some('n' | 'N') | None => return Ok(false),
                Some(_) => {}
            }
        }
    }
}
