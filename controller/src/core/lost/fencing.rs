//! The site's fence program, for a silent node of which no witnesses can tell that it has stopped its jobs.

use std::time::Duration;

use drover_model::config::SILENCE;
use drover_model::timeline::EntryKind;
use drover_model::{Check, Node, NodeName, Timestamp};

use crate::core::{Core, State};

const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fence {
    pub node: NodeName,
    silent_since: Option<Timestamp>,
}

impl Fence {
    /// A node that has been heard from meanwhile may have started other jobs.
    pub fn concerns(&self, state: &State) -> bool {
        state.node(&self.node).is_some_and(|node| node.presence.silent_since == self.silent_since)
    }
}

impl Core {
    pub(super) fn fence_if_due(&mut self, node: &Node) {
        let rules = &self.state.config.reliability;
        let again_after = rules.fence_timeout.saturating_add(PAUSE_AFTER_FAILURE);
        // If it is the controller that is cut off, the other nodes have fallen silent too by then.
        let is_alone = self.vigil.silence_of(&node.name) >= 2 * SILENCE;
        if rules.fence_program.is_some() && is_alone && self.vigil.take_turn_to_fence(&node.name, again_after) {
            self.effects.fences.push(Fence { node: node.name.clone(), silent_since: node.presence.silent_since });
        }
    }

    pub(in crate::core) fn finish_fence(&mut self, fence: Fence, failure: Option<String>) {
        let Some(node) = self.copy_of_node(&fence.node).ok().filter(|_| fence.concerns(&self.state)) else { return };
        if let Some(failure) = failure {
            let text = format!("could not be fenced: {failure}");
            return self.record_of(&node, EntryKind::RepairFailed, Some(Check::Silence), text);
        }
        self.record_of(&node, EntryKind::Repair, Some(Check::Silence), "has been fenced".into());
        for job in self.copies_of_jobs_on(&node.name) {
            self.give_up_on(job, &node.name, "not responding, and fenced");
        }
    }
}
