//! Logs the committed changes that an administrator would want to read about.

use drover_model::text::printable;
use drover_model::{JobState, Node};

use crate::core::{Changes, State};

pub fn log(before: &State, changes: &Changes) {
    for node in changes.nodes.values() {
        match (before.node(&node.name).map(Node::reason), node.reason()) {
            (None, _) => tracing::info!("{} has joined", node.name),
            (Some(was), now) if was == now => {}
            (_, Some(reason)) => tracing::warn!("{} is out of service: {}", node.name, printable(&reason)),
            (_, None) => tracing::info!("{} is back in service", node.name),
        }
    }
    for job in changes.attempts.values().filter(|job| job.state() != JobState::Completing) {
        if let Some(detail) = job.cause().and_then(|cause| cause.detail()) {
            tracing::warn!(
                "attempt {} of job {} is {}: {}",
                job.restarts,
                job.id,
                job.state().name(),
                printable(detail)
            );
        }
    }
}
