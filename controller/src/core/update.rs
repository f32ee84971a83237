//! `scontrol update` and `scontrol top`. A job's owner may only ever make it wait longer or stop sooner.

use std::sync::Arc;

use drover_model::settings::Settings;
use drover_model::{Job, JobHold, JobSpec, JobState, Reason, Refusal};

use super::{Actor, Core, Outcome};

impl Core {
    pub(super) fn update(
        &mut self,
        job: &mut Job,
        by: Actor,
        settings: &Settings,
        outcomes: &[Outcome],
    ) -> Result<(), Refusal> {
        let before = job.clone();
        settings.items.iter().try_for_each(|setting| job.set(setting, self.now))?;
        job.spec.check_limits()?;
        match by.is_administrator {
            true if before.hold.is_none() && job.hold.is_some() => job.hold = Some(JobHold::Administrator),
            true => {}
            false => check_modesty(&before, job)?,
        }
        if job.dependency != before.dependency {
            self.check_dependency(job, outcomes)?;
        }
        if needs_of(&job.spec) != needs_of(&before.spec) {
            self.state.vet(Arc::make_mut(&mut job.spec), &job.owner)?;
        }
        (job.reason, job.forecast) = (Reason::None, None);
        if job.time_limit() != before.time_limit() {
            self.tell_time_left(job);
        }
        self.state.note_new_rules();
        Ok(())
    }

    /// The owner's pending jobs keep the places that they have among other people's, in a new order.
    pub(super) fn put_on_top(&mut self, job: &mut Job) -> Result<(), Refusal> {
        if job.state() != JobState::Pending {
            return Err(Refusal::invalid("Job is no longer pending execution"));
        }
        let is_ahead = |other: &&Job| {
            (other.owner.uid, &other.spec.partition, other.state())
                == (job.owner.uid, &job.spec.partition, JobState::Pending)
                && other.priority() > job.priority()
        };
        let mut ahead: Vec<Job> =
            self.state.jobs.all().filter(|_| job.hold.is_none()).filter(is_ahead).cloned().collect();
        ahead.sort_by_key(Job::priority);
        let mut vacant = job.priority();
        for mut other in ahead {
            vacant = set_priority(&mut other, vacant);
            self.save_job(other);
        }
        if job.hold.is_none() {
            set_priority(job, vacant);
        }
        Ok(())
    }
}

/// Gives the one that it had.
fn set_priority(job: &mut Job, priority: u32) -> u32 {
    let before = job.priority();
    Arc::make_mut(&mut job.spec).priority = Some(priority);
    before
}

/// All that decides whether the job could ever run.
fn needs_of(spec: &JobSpec) -> impl PartialEq {
    (&spec.request, &spec.partition, &spec.reservation, &spec.licenses, &spec.account, spec.time_min, spec.deadline)
}

fn check_modesty(before: &Job, after: &Job) -> Result<(), Refusal> {
    let unheld = |job: &Job| Job { hold: None, ..job.clone() }.priority();
    let deed = if after.time_limit() > before.time_limit() {
        "raise a time limit"
    } else if unheld(after) > unheld(before) || after.spec.nice < before.spec.nice {
        "raise a priority"
    } else if after.spec.admin_comment != before.spec.admin_comment {
        "set AdminComment"
    } else if before.hold == Some(JobHold::Administrator) && after.hold != before.hold {
        "release a job that an administrator holds"
    } else {
        return Ok(());
    };
    Err(Refusal::Denied(format!("only an administrator may {deed}")))
}
