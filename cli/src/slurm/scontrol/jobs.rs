//! The commands that act on jobs.

use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;

use drover_model::api::{Edit, JobChange, JobRefusal, Requeue};
use drover_model::text::excerpt;
use drover_model::{Job, JobState, Refusal};

use super::{Console, Done, during, job_list, not_implemented};
use crate::failure::Failure;
use crate::output::print_foreign;

#[derive(Clone, Copy, PartialEq)]
pub enum Action {
    Hold,
    UserHold,
    Release,
    Requeue { hold: bool },
    Suspend,
    Resume,
    Top,
}

impl Action {
    fn edit(self, job: &Job) -> Edit {
        match self {
            Action::Hold => Edit::Hold,
            Action::UserHold => Edit::UserHold,
            Action::Release => Edit::Release,
            Action::Requeue { hold } => Edit::Requeue(Requeue { attempt: job.restarts, hold }),
            Action::Suspend => Edit::Suspend,
            Action::Resume => Edit::Resume,
            Action::Top => Edit::Top,
        }
    }
}

pub async fn act(console: &mut Console, action: Action, words: &[&str]) -> Done {
    let is_requeue = matches!(action, Action::Requeue { .. });
    let (mut wanted, mut only_incomplete) = (Vec::new(), false);
    for word in words {
        match word.to_lowercase().as_str() {
            "incomplete" if is_requeue => only_incomplete = true,
            "state=specialexit" | "state=se" if is_requeue => return Err(not_implemented(word)),
            _ => wanted.extend(job_list::read(word)),
        }
    }
    if wanted.is_empty() {
        return Err(Failure::new("too few arguments for keyword:requeue"));
    }
    let mut jobs = job_list::find(console, &wanted, is_requeue).await?;
    if only_incomplete {
        jobs.retain(|job| job.attempt.is_some() && job.ending.is_none());
    }
    // Each goes before all the others, so the first must go last.
    if action == Action::Top {
        jobs.reverse();
    }
    change(console, &jobs, |job| action.edit(job)).await
}

/// Makes an edit to each job, and objects to each that is refused.
pub async fn change(console: &mut Console, jobs: &[Job], edit: impl Fn(&Job) -> Edit) -> Done {
    let (mut changes, mut refusals) = (Vec::new(), Vec::new());
    for job in jobs {
        let edit = edit(job);
        match job.state().has_ended().then(|| too_late(&edit)).flatten() {
            Some(refusal) => refusals.push(JobRefusal { job: job.reference(), refusal }),
            None => changes.push(JobChange::new(job.reference(), edit)),
        }
    }
    refusals.extend(console.client.change_jobs(changes).await.map_err(during("slurm_update error"))?);
    refusals.iter().for_each(|refusal| console.object(sentence(refusal)));
    Ok(())
}

/// Why an ended job cannot take this edit.
fn too_late(edit: &Edit) -> Option<Refusal> {
    match edit {
        Edit::Requeue(_) => None,
        Edit::Suspend | Edit::Resume => Some(Refusal::AlreadyEnded),
        Edit::Top => Some(Refusal::invalid("Job is no longer pending execution")),
        _ => Some(Refusal::invalid("Job has already finished")),
    }
}

/// Programs match `... for job 12`, so what Drover adds to Slurm's words comes after that.
fn sentence(JobRefusal { job, refusal }: &JobRefusal) -> String {
    let text = refusal.to_string();
    let (words, detail) = text.split_at(text.find(": ").unwrap_or(text.len()));
    match &job.indices {
        Some(indices) => format!("{}_{indices}: {text}", job.id),
        None => format!("{words} for job {job}{detail}"),
    }
}

pub async fn notify(console: &Console, id: &str, message: &str) -> Done {
    let send = async {
        let job = job_list::one(console, id).await?;
        let refusal = match job.state() {
            JobState::Pending => {
                Some(Refusal::invalid("Requested operation is presently disabled: the job is pending"))
            }
            state if state.has_ended() => Some(Refusal::AlreadyEnded),
            _ => {
                let change = JobChange::new(job.reference(), Edit::Notify(message.into()));
                console.client.change_jobs(vec![change]).await?.pop().map(|refused| refused.refusal)
            }
        };
        refusal.map_or(Ok(()), |refusal| Err(Failure::new(refusal)))
    };
    send.await.map_err(|failure| failure.within("job notify failure"))
}

pub async fn write_script(console: &Console, id: &str, file: Option<&str>) -> Done {
    let fetch = async {
        let job = job_list::one(console, id).await?;
        Ok::<_, Failure>(console.client.payload(job.id).await?.script)
    };
    let script = fetch.await.map_err(|failure| failure.within("job script retrieval failed"))?;
    let (is_named, file) = (file.is_some(), file.map_or_else(|| format!("slurm-{id}.sh"), String::from));
    if file == "-" {
        return print_foreign(&script).map(drop);
    }
    // An administrator may be standing in the user's directory, where the usual name could be a link to anything.
    let created = match is_named {
        true => drover_transport::daemon::create_private(file.as_ref()),
        false => {
            std::fs::remove_file(&file).ok();
            std::fs::File::options().write(true).create_new(true).mode(0o600).open(&file)
        }
    };
    created
        .and_then(|mut created| created.write_all(&script))
        .map_err(during(format!("failed to open file `{}`", excerpt(&file))))?;
    console.remark(format_args!("batch script for job {id} written to {file}"))
}
