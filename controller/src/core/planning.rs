//! What the scheduler is shown, and what is kept of its last plan.

use std::sync::Arc;
use std::time::Duration;

use drover_model::{Job, Reason, Timestamp};
use drover_scheduler::{Places, Plan, Snapshot, Wait};

use super::State;
use super::queue::{Bookmark, rank};

/// A deep queue is swept even while nothing happens.
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

/// A plan, and the rules under which it was made.
#[derive(Clone, Debug)]
pub struct Proposal {
    pub plan: Plan,
    pub(super) rules_revision: u64,
    pub(super) bookmark: Option<Bookmark>,
}

#[derive(Clone, Default)]
pub(super) struct LastPlan {
    places: Arc<Places>,
    stale_at: Option<Timestamp>,
    bookmark: Option<Bookmark>,
}

impl State {
    pub(super) fn snapshot(&self, now: Timestamp) -> Snapshot<'_> {
        let (config, reservations) = (&self.config, &self.site.reservations);
        let (nodes, started) = (self.nodes().collect(), self.jobs.started().collect());
        let usage = self.usage.iter().map(|(payer, used)| (payer, &**used)).collect();
        Snapshot {
            now,
            config,
            reservations,
            nodes,
            started,
            accounts: &self.accounts,
            usage,
            unseen: Default::default(),
        }
    }

    /// The cluster, and as much of the queue as one pass takes. `wanted` is among that if it is in the queue.
    pub(super) fn view(&self, now: Timestamp, wanted: Option<&Job>) -> (Snapshot<'_>, Vec<&Job>, Option<Bookmark>) {
        if !self.jobs.is_queue_deep() {
            return (self.snapshot(now), self.jobs.queue().collect(), None);
        }
        let mut window = self.jobs.queue.window(self.last_plan.bookmark);
        window.ids.extend(wanted.map(|job| job.id));
        window.ids.sort_unstable();
        window.ids.dedup();
        let jobs = window.ids.into_iter().filter_map(|id| self.jobs.get(id)).map(Arc::as_ref);
        let mut queue = Vec::from_iter(jobs.filter(|job| job.is_ready()));
        queue.sort_by_cached_key(|job| rank(job));
        (Snapshot { unseen: window.unseen, ..self.snapshot(now) }, queue, window.next)
    }

    pub fn plan(&self, now: Timestamp) -> Proposal {
        let rules_revision = self.rules_revision;
        if !self.jobs.need_plans() {
            return Proposal { plan: Plan::default(), rules_revision, bookmark: None };
        }
        let (snapshot, queue, bookmark) = self.view(now, None);
        let mut plan = drover_scheduler::plan(&snapshot, queue);
        if self.jobs.is_queue_deep() {
            let says_nothing_new = |wait: &Wait| {
                (wait.reason, &wait.forecast, wait.head_since) == (Reason::Priority, &None, None)
                    && self
                        .jobs
                        .get(wait.attempt.job)
                        .is_some_and(|job| job.reason == Reason::None && job.head_since.is_none())
            };
            plan.waits.retain(|wait| !says_nothing_new(wait));
            plan.stale_at = plan.stale_at.into_iter().chain([now + SWEEP_INTERVAL]).min();
        }
        Proposal { plan, rules_revision, bookmark }
    }

    /// The priority of the job's place in the queue, if fair share has moved it and it has not changed since.
    pub fn place_of(&self, job: &Job) -> Option<u32> {
        let place = self.last_plan.places.get(&job.id);
        place.filter(|(own, _)| job.is_ready() && *own == job.priority()).map(|(_, place)| *place)
    }

    /// Deep in a queue, a job that no pass has come to yet waits for those ahead of it.
    pub fn reason_of(&self, job: &Job) -> Reason {
        let is_unseen = job.reason == Reason::None && self.jobs.is_queue_deep() && job.is_ready();
        if is_unseen { Reason::Priority } else { job.reason }
    }

    pub fn is_changed_by(&self, plan: &Plan) -> bool {
        let Plan { victims, starts, resumes, waits, places, stale_at } = plan;
        !(victims.is_empty() && starts.is_empty() && resumes.is_empty() && waits.is_empty())
            || (places, stale_at) != (&self.last_plan.places, &self.last_plan.stale_at)
    }

    pub(super) fn note_plan(&mut self, Proposal { plan, bookmark, .. }: &Proposal) {
        let next = LastPlan { places: plan.places.clone(), stale_at: plan.stale_at, bookmark: *bookmark };
        let last = std::mem::replace(&mut self.last_plan, next);
        self.revision +=
            u64::from(!plan.places.is_empty() || !last.places.is_empty() || plan.stale_at != last.stale_at);
    }

    pub(super) fn note_stale_plan(&mut self, now: Timestamp) {
        if self.last_plan.stale_at.take_if(|at| *at <= now).is_some() {
            self.note_change();
        }
    }
}
