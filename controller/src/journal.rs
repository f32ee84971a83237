//! Logs the committed changes that an administrator would want to read about.

use drover_model::text::printable;
use drover_model::{Cause, Check, JobState, NodeName};

use crate::core::Changes;

pub fn log(changes: &Changes) {
    for entry in &changes.timeline {
        let (kind, line, check) = (entry.kind.name(), entry.line(), entry.check.map(Check::name));
        let (node, job) = (entry.node.as_ref().map(NodeName::as_str), entry.attempt.map(|attempt| attempt.job.0));
        match entry.kind.is_bad_news() {
            true => tracing::warn!(kind, node, job, check, "[{kind}] {}", printable(&line)),
            false => tracing::info!(kind, node, job, check, "[{kind}] {}", printable(&line)),
        }
    }
    for deed in &changes.deeds {
        let (user, action) = (deed.user.name.as_str(), deed.action.as_str());
        tracing::info!(kind = "audit", user, action, "[audit] {}", printable(&deed.line()));
    }
    for job in changes.attempts.values().filter(|job| job.state() != JobState::Completing) {
        let (id, user, state) = (job.id.0, job.owner.name.as_str(), job.state().name());
        tracing::debug!(kind = "attempt", job = id, user, state, "job {id} is {state} on {}", job.node_list());
        // That is the job's own doing, and so not in the timeline.
        if let Some(Cause::LaunchFailed(detail)) = job.cause() {
            tracing::warn!(job = id, user, "job {id} could not be launched: {}", printable(detail));
        }
    }
}
