//! Snapshot in, plan out. Jobs start in the order of fair share and priority, and later ones fill the gaps.
//!
//! A plan is only a proposal: the cluster may have changed while it was made, so the controller checks it again.

mod compact;
mod fair;
pub mod lemons;
mod limits;
mod near;
mod pass;
mod place;
mod portions;
mod quota;
mod remedies;
pub mod replay;
mod room;
mod slot;
mod spread;
mod step;
#[cfg(test)]
mod tests;
mod trust;
mod wish;

use std::collections::HashMap;
use std::sync::Arc;

use drover_model::accounts::Accounts;
use drover_model::config::Config;
use drover_model::insight::Insight;
use drover_model::preemption::PreemptTerms;
use drover_model::sharing::{Consumption, Payer};
use drover_model::{
    AttemptId, Forecast, Job, JobId, JobSpec, Node, NodeName, Reason, Reservation, Share, TimeLimit, Timestamp,
};
pub use fair::{BACKLOG, Places, charge, charges_for, fair_shares, half_life_of, merits};
pub use limits::check_possible;
use pass::{Pass, Reach};
pub use portions::bend;
pub use quota::{Ask, Breach, Claimant, Tally, Terms};
pub use room::Room;
pub use step::lay_out_step;
pub use wish::{check_partition, variants};

/// How many waiting jobs a plan foresees the starts of, besides those that it promises one.
const USUAL_FORECASTS: usize = 16;
/// A plan ends after so many, so that the first need not wait for the last. The next one goes on from there.
pub const MAX_STARTS: usize = 1000;

/// The cluster at one instant.
#[derive(Clone)]
pub struct Snapshot<'a> {
    pub now: Timestamp,
    pub config: &'a Config,
    pub reservations: &'a [Reservation],
    /// Sorted by name.
    pub nodes: Vec<&'a Node>,
    /// The jobs that have started and are not over.
    pub started: Vec<&'a Job>,
    pub accounts: &'a Accounts,
    /// What the attempts that are over have used.
    pub usage: Vec<(&'a Payer, &'a Consumption)>,
    /// Where a pass is given only part of the queue: at least how many were left out behind some of its jobs.
    pub unseen: HashMap<JobId, u64>,
}

impl<'a> Snapshot<'a> {
    pub fn node(&self, name: &NodeName) -> Option<&'a Node> {
        self.nodes.binary_search_by(|node| node.name.cmp(name)).ok().map(|index| self.nodes[index])
    }

    /// Fewer in a large cluster, where those who want more ask for them.
    fn usual_forecasts(&self) -> usize {
        (16_000 / self.nodes.len().max(1)).min(USUAL_FORECASTS)
    }

    /// For someone who asks. Each forecast looks at every node.
    fn most_forecasts(&self) -> usize {
        (200_000 / self.nodes.len().max(1)).clamp(USUAL_FORECASTS, 256)
    }
}

/// Its parts are carried out in their order.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Plan {
    pub victims: Vec<Victim>,
    /// An array comes once for each of its elements that is to start.
    pub starts: Vec<Start>,
    /// Jobs that were suspended for others, and whose CPUs are free again.
    pub resumes: Vec<AttemptId>,
    /// Only for jobs whose outlook has changed.
    pub waits: Vec<Wait>,
    pub places: Arc<Places>,
    /// When a new plan may differ even if nothing has happened.
    pub stale_at: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Start {
    pub attempt: AttemptId,
    /// What the job wanted when it was placed.
    pub spec: Arc<JobSpec>,
    pub partition: String,
    pub time_limit: TimeLimit,
    pub shares: Vec<Share>,
    pub is_backfill: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Wait {
    pub attempt: AttemptId,
    pub reason: Reason,
    pub forecast: Option<Forecast>,
    pub head_since: Option<Timestamp>,
}

/// A running job that is to make way.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Victim {
    pub attempt: AttemptId,
    pub terms: PreemptTerms,
    /// The job that needs the room, and what it wanted then.
    pub by: AttemptId,
    pub spec: Arc<JobSpec>,
}

/// `queue` comes in the order of priority, here and below.
pub fn plan<'a>(snapshot: &Snapshot<'a>, queue: impl IntoIterator<Item = &'a Job>) -> Plan {
    let mut pass = Pass::over(snapshot, queue, Reach::Plan);
    pass.forecast(snapshot.usual_forecasts());
    pass.into_plan()
}

/// The same starts as `plan` has, however many, with no word on the jobs behind the first that must wait.
pub fn plan_starts<'a>(snapshot: &Snapshot<'a>, queue: impl IntoIterator<Item = &'a Job>) -> Plan {
    Pass::over(snapshot, queue, Reach::Starts).into_plan()
}

/// Those of `plan`, and many more. The `deferred` jobs, which are not in the queue yet, are placed after those.
pub fn forecasts<'a>(
    snapshot: &Snapshot<'a>,
    queue: impl IntoIterator<Item = &'a Job>,
    deferred: &[&'a Job],
) -> HashMap<JobId, Forecast> {
    let mut pass = Pass::over(snapshot, queue, Reach::Whole);
    pass.forecast(snapshot.most_forecasts());
    pass.into_forecasts(&deferred[..deferred.len().min(USUAL_FORECASTS)])
}

/// For each of `jobs`, the limits and the site's rules that keep it from starting now.
pub fn obstacles<'a>(snapshot: &Snapshot<'a>, jobs: &[&'a Job]) -> Vec<Vec<String>> {
    let pass = Pass::new(snapshot);
    jobs.iter().map(|job| pass.obstacles(job)).collect()
}

/// What `forecasts` would say of `job` if it joined `queue`. `None` if it needs nodes that are out of service.
pub fn foresee<'a>(
    snapshot: &Snapshot<'a>,
    queue: impl IntoIterator<Item = &'a Job>,
    job: &'a Job,
) -> Option<(Timestamp, Start)> {
    let mut queue = Vec::from_iter(queue);
    if job.deferred_until.is_none() {
        queue.insert(queue.partition_point(|other| other.priority() >= job.priority()), job);
    }
    let mut pass = Pass::watching(snapshot, queue, job.id);
    pass.forecast(snapshot.most_forecasts());
    pass.foresee(job)
}

/// Why `job`, which is in `queue`, cannot start now. `admit` makes of a changed job what the controller would.
pub fn explain<'a>(
    snapshot: &Snapshot<'a>,
    queue: &[&'a Job],
    job: &'a Job,
    admit: impl Fn(Job) -> Option<Job>,
) -> Insight {
    let census = Pass::over(snapshot, queue.iter().copied(), Reach::Before(job.id)).census(job);
    Insight { remedies: remedies::find(snapshot, queue, job, admit), ..census }
}
