//! Snapshot in, plan out. The policy is first come, first served.
//!
//! A plan is only a proposal: the cluster may have changed while it was made, so the controller checks it again.

mod limits;
mod place;
mod room;
mod spread;
mod step;
#[cfg(test)]
mod tests;

use std::collections::HashMap;

use drover_model::config::{Config, Partition};
use drover_model::{AttemptId, Job, Node, Reason, Request, Share};
pub use limits::check_possible;
use place::{Candidate, place};
pub use room::Room;
pub use step::lay_out_step;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Plan {
    pub starts: Vec<Start>,
    /// Only for jobs whose reason has changed.
    pub reasons: Vec<(AttemptId, Reason)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Start {
    pub attempt: AttemptId,
    /// The partition and resources that the job wanted when it was placed.
    pub spec: std::sync::Arc<drover_model::JobSpec>,
    pub shares: Vec<Share>,
}

/// A node as one pass sees it.
struct Slot<'a> {
    node: &'a Node,
    features: Vec<String>,
    whole: Room,
    free: Room,
    /// An earlier job waits for it, so no later one may have it.
    awaited: bool,
}

impl Slot<'_> {
    fn new<'a>(node: &'a Node, free: Room) -> Slot<'a> {
        Slot { node, features: node.features(), whole: Room::of(node, []), free, awaited: false }
    }

    fn suits(&self, partition: &Partition, request: &Request) -> bool {
        partition.contains(&self.node.name)
            && request.excluded.binary_search(&self.node.name).is_err()
            && request.constraint.as_ref().is_none_or(|constraint| constraint.is_met_by(&self.features))
    }
}

/// Plans for `queue`, in its order, on `nodes`, which are sorted by name and come with what is free on them.
pub fn plan<'a>(
    config: &Config,
    nodes: impl IntoIterator<Item = (&'a Node, Room)>,
    queue: impl IntoIterator<Item = &'a Job>,
) -> Plan {
    let mut slots: Vec<Slot> =
        nodes.into_iter().filter(|(node, _)| node.takes_work()).map(|(node, free)| Slot::new(node, free)).collect();
    let mut plan = Plan::default();
    // Deep queues are mostly runs of like jobs, and what stopped one stops the next.
    let mut last_stopped: HashMap<&str, (&Request, Reason)> = HashMap::new();
    for job in queue {
        let request = &job.spec.request;
        let reason = match (config.partition(&job.spec.partition), last_stopped.get(job.spec.partition.as_str())) {
            (None, _) => Reason::PartitionConfig,
            (Some(partition), _) if job.time_limit() > partition.max_time => Reason::PartitionTimeLimit,
            (_, Some((same, Reason::Resources))) if *same == request => Reason::Priority,
            (_, Some((same, reason))) if *same == request => *reason,
            (Some(partition), _) => match start_or_await(&mut slots, partition, request) {
                Ok(shares) => {
                    plan.starts.push(Start { attempt: job.attempt_id(), spec: job.spec.clone(), shares });
                    continue;
                }
                Err(reason) => {
                    last_stopped.insert(&job.spec.partition, (request, reason));
                    reason
                }
            },
        };
        if reason != job.reason {
            plan.reasons.push((job.attempt_id(), reason));
        }
    }
    plan
}

/// Takes the job's shares out of `slots`, or keeps later jobs off the nodes that it waits for.
fn start_or_await(slots: &mut [Slot], partition: &Partition, request: &Request) -> Result<Vec<Share>, Reason> {
    let suited = || slots.iter().filter(|slot| slot.suits(partition, request));
    let free = suited().filter(|slot| !slot.awaited).filter_map(|slot| Candidate::new(slot.node, &slot.free, request));
    if let Some(shares) = place(request, free) {
        for share in &shares {
            if let Ok(index) = slots.binary_search_by(|slot| slot.node.name.cmp(&share.node)) {
                slots[index].free.take(share);
            }
        }
        return Ok(shares);
    }
    // A job that must wait for a repair holds nobody up.
    let usable = || suited().filter_map(|slot| Candidate::new(slot.node, &slot.whole, request));
    let eventually = place(request, usable()).ok_or(Reason::ReqNodeNotAvail)?;
    let needs_only_named_nodes = eventually.len() == request.required.len();
    let mut first_in_line = true;
    for slot in slots.iter_mut().filter(|slot| slot.suits(partition, request)) {
        let wanted = match needs_only_named_nodes {
            true => request.required.binary_search(&slot.node.name).is_ok(),
            false => Candidate::new(slot.node, &slot.whole, request).is_some(),
        };
        first_in_line &= !(wanted && slot.awaited);
        slot.awaited |= wanted;
    }
    Err(if first_in_line { Reason::Resources } else { Reason::Priority })
}
