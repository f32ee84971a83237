//! Mail about jobs. The program is called as Slurm calls it, `PROGRAM -s SUBJECT RECIPIENT`, one message at a time.

use std::sync::Arc;
use std::time::Duration;

use drover_hooks::{Call, Hook};
use drover_model::config::Config;
use drover_model::mail::MailEvent;
use drover_model::text::{joined, printable};
use drover_model::time::long_clock;
use drover_model::variables::Variables;
use drover_model::{Job, JobRef, JobState};
use tokio::sync::mpsc;
use tokio::task::spawn_blocking;

use super::{Errand, variables_of};
use crate::core::{Happening, Notice, Outcome};
use crate::now;
use crate::store::Store;

const MAX_QUEUED: usize = 100_000;
const TIMEOUT: Duration = Duration::from_secs(60);

pub struct Post(mpsc::Sender<Errand>);

/// Slurm's word for the event, and what follows it in the subject.
type Headline = (String, String);

impl Post {
    pub fn open(store: Store) -> Post {
        let (sender, mut queued) = mpsc::channel::<Errand>(MAX_QUEUED);
        tokio::spawn(async move {
            while let Some((Notice { happening, job }, config)) = queued.recv().await {
                let headlines = match (happening, is_summarised(&job)) {
                    (Happening::EndedArray, _) => Vec::from_iter(of_array(
                        &job,
                        &store.outcomes(&[JobRef::whole(job.family())]).await.unwrap_or_default(),
                    )),
                    (Happening::Began, true) => vec![("Began".into(), String::new())],
                    _ => of_job(happening, &job),
                };
                spawn_blocking(move || headlines.into_iter().for_each(|headline| send(&job, headline, &config)))
                    .await
                    .ok();
            }
        });
        Post(sender)
    }

    pub fn consider(&self, notice: Notice, config: Arc<Config>) {
        let Notice { happening, job } = &notice;
        let is_due = match (happening, &job.array) {
            _ if job.spec.mail.events.is_empty() || config.mail_program.is_none() => false,
            (Happening::Began, Some(array)) if is_summarised(job) => {
                !array.has_begun && job.spec.mail.wants(MailEvent::Begin)
            }
            (Happening::EndedArray, _) => is_summarised(job),
            (Happening::Ended | Happening::Requeued, _) => !is_summarised(job),
            _ => true,
        };
        if is_due && self.0.try_send((notice, config)).is_err() {
            tracing::warn!("a mail was dropped, because {MAX_QUEUED} are waiting to be sent");
        }
    }
}

/// Whether one message speaks for the whole array.
fn is_summarised(job: &Job) -> bool {
    job.array.is_some() && !job.spec.mail.wants(MailEvent::ArrayTasks)
}

fn of_job(happening: Happening, job: &Job) -> Vec<Headline> {
    let ran = format!(", Run time {}", long_clock(job.elapsed_seconds(now())));
    let one =
        |event, word: &str, rest: &str| Vec::from_iter(job.spec.mail.wants(event).then(|| (word.into(), rest.into())));
    match happening {
        Happening::Began => one(MailEvent::Begin, "Began", &format!(", Queued time {}", queued_time(job))),
        Happening::Requeued => one(MailEvent::Requeue, "Requeued", &ran),
        Happening::NeverSatisfied => one(MailEvent::InvalidDependency, "Invalid dependency", ""),
        Happening::Used(percent) => vec![(format!("Reached {percent}% of time limit"), ran)],
        Happening::Ended => {
            let has_failed = !matches!(job.state(), JobState::Completed | JobState::Cancelled);
            let rest = format!("{ran}, {}, ExitCode {}", job.state().name(), job.exit().code);
            let timeout = one(MailEvent::TimeLimit, "Reached time limit", &ran).into_iter();
            timeout.filter(|_| job.state() == JobState::Timeout).chain(of_end(job, has_failed, rest)).collect()
        }
        Happening::EndedArray | Happening::NeedsHook => Vec::new(),
    }
}

fn of_array(job: &Job, outcomes: &[Outcome]) -> Option<Headline> {
    let codes = || outcomes.iter().map(|outcome| outcome.exit_code);
    let state = match outcomes.iter().filter(|outcome| outcome.succeeded).count() {
        0 => job.state().name(),
        count if count == outcomes.len() => JobState::Completed.name(),
        _ => "Mixed",
    };
    let has_failed = !["COMPLETED", "CANCELLED"].contains(&state);
    of_end(job, has_failed, format!(", {state}, ExitCode [{}-{}]", codes().min()?, codes().max()?))
}

fn of_end(job: &Job, has_failed: bool, rest: String) -> Option<Headline> {
    match (has_failed && job.spec.mail.wants(MailEvent::Fail), job.spec.mail.wants(MailEvent::End)) {
        (true, _) => Some(("Failed".into(), rest)),
        (false, wants_end) => wants_end.then(|| ("Ended".into(), rest)),
    }
}

fn queued_time(job: &Job) -> String {
    long_clock(job.started().map_or(0, |started| started.seconds_since(job.submitted)))
}

fn send(job: &Job, (word, rest): Headline, config: &Config) {
    let Some(program) = &config.mail_program else { return };
    let what = match &job.array {
        None => format!("Job_id={}", job.id),
        Some(array) if is_summarised(job) => format!("Array Summary Job_id={0}_* ({0})", array.id),
        Some(_) => format!("Array Task Job_id={} ({})", job.label(), job.id),
    };
    let subject = format!("Slurm {what} Name={} {word}{rest}", printable(&job.spec.name));
    let recipients =
        job.spec.mail.user.as_ref().unwrap_or(&job.owner.name).split(',').map(|user| match &config.mail_domain {
            Some(domain) if !user.contains('@') => format!("{user}@{domain}"),
            _ => user.into(),
        });
    let mut variables = Variables(variables_of(job, config));
    variables.set("SLURM_JOB_MAIL_TYPE", &word);
    variables.set("SLURM_JOB_STATE", job.state().name());
    variables.set("SLURM_JOB_QUEUED_TIME", queued_time(job));
    variables.set("SLURM_JOB_RUN_TIME", long_clock(job.elapsed_seconds(now())));
    variables.set_or_remove("SLURM_JOB_EXIT_CODE_MAX", job.ending.as_ref().map(|_| job.exit().code));
    let arguments = vec!["-s".into(), subject.into(), joined(recipients, ",").into()];
    let call = Call { arguments, ..Call::with("mail_prog", variables.0) };
    if let Err(failure) = Hook::at(program, TIMEOUT).and_then(|hook| hook.run_all(&call)) {
        tracing::warn!("no mail for job {}: {failure}", job.id);
    }
}
