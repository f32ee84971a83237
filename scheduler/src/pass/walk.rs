//! The walk through the queue: each job in its turn starts, or is told why it waits.

use drover_model::{Job, JobId, Reason, Timestamp};
use foldhash::HashMap;

use super::{Outlook, Pass};
use crate::fair::{LONG_WAIT, Order, Turn};
use crate::{MAX_STARTS, Plan, Snapshot, Wait};

/// How far a walk goes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    Whole,
    /// The whole, unless a plan is full before.
    Plan,
    /// For as long as a job might start.
    Starts,
    Before(JobId),
    Through(JobId),
}

impl<'s, 'a> Pass<'s, 'a> {
    pub fn over(snapshot: &'s Snapshot<'a>, queue: impl IntoIterator<Item = &'a Job>, reach: Reach) -> Self {
        let mut pass = Pass::new(snapshot);
        let order = Order::new(snapshot, queue);
        pass.walk(if reach == Reach::Plan { order } else { order.without_places() }, reach);
        pass
    }

    /// Keeps the start of `job`, be it now or later.
    pub fn watching(snapshot: &'s Snapshot<'a>, queue: impl IntoIterator<Item = &'a Job>, job: JobId) -> Self {
        let mut pass = Pass { watched: Some(job), ..Pass::new(snapshot) };
        pass.walk(Order::new(snapshot, queue).without_places(), Reach::Whole);
        pass
    }

    fn walk(&mut self, mut order: Order<'a>, reach: Reach) {
        // What was found out about a job before its last turn.
        let mut earlier: HashMap<JobId, Outlook> = HashMap::default();
        let has_preemption = self.has_preemption;
        for job in order.jobs().take_while(|_| has_preemption).filter(|job| reach != Reach::Before(job.id)) {
            earlier.extend(self.go_on_preempting(job).map(|outlook| (job.id, outlook)));
        }
        while let Some(Turn { job, tier, is_last }) = order.pick().filter(|turn| reach != Reach::Before(turn.job.id)) {
            if std::mem::replace(&mut self.tier, tier) != tier {
                self.last_misfits.clear();
            }
            if reach == Reach::Starts && self.has_only_backfill_left() {
                if self.snapshot.config.backfill_depth == 0 || self.free_cpus < order.fewest_cpus.into() {
                    break;
                } else if self.free_cpus < job.spec.request.min_cpus().into() {
                    order.note_wait(Reason::Priority);
                    continue;
                }
            }
            let is_placed = (tier.is_some() || has_preemption) && self.placed.get(&job.id) == Some(&job.count());
            match if is_placed { Err((Reason::None, None)) } else { self.start(job) } {
                Ok(billing) => order.note_start(billing, self.note_placed(job)),
                Err(outlook) => {
                    let goes_on = outlook.0 == Reason::Preempting && self.note_placed(job);
                    if goes_on {
                        order.note_start(job.billed(), true)
                    } else {
                        order.note_wait(outlook.0)
                    }
                    let known = (!earlier.is_empty()).then(|| earlier.remove(&job.id)).flatten();
                    match known.into_iter().chain((!is_placed).then_some(outlook)).reduce(nearer) {
                        Some(outlook) if is_last && !goes_on => self.waiting.push((job, outlook)),
                        outlook => earlier.extend(outlook.map(|outlook| (job.id, outlook))),
                    }
                }
            }
            let is_full = reach == Reach::Plan && self.plan.starts.len() >= MAX_STARTS;
            if is_full || (is_last && reach == Reach::Through(job.id)) {
                break;
            }
        }
        (self.tier, self.plan.places) = (None, order.into_places().into());
    }

    /// Gives whether the job has more elements.
    fn note_placed(&mut self, job: &Job) -> bool {
        *self.placed.entry(job.id).and_modify(|count| *count += 1).or_insert(1) < job.count()
    }

    /// Before any other job, each takes the room that it has made, and only that. Or its victims would take it back.
    fn go_on_preempting(&mut self, job: &'a Job) -> Option<Outlook> {
        self.only_on = Some(&job.forecast.as_ref().filter(|_| job.reason == Reason::Preempting)?.nodes);
        let mut outlook = None;
        loop {
            let mut wishes = self.check_counts(job).and_then(|()| self.open_wishes_of(job)).unwrap_or_default();
            self.spare_gpus(&mut wishes);
            match self.take_room(job, &wishes) {
                Some(Ok(_)) => {}
                Some(Err(new @ (Reason::Preempting, _))) => outlook = outlook.into_iter().chain([new]).reduce(nearer),
                _ => break,
            }
            if !self.note_placed(job) {
                break;
            }
        }
        self.only_on = None;
        outlook
    }

    /// Whether a job that does not fit now can make no difference to any other.
    fn has_only_backfill_left(&self) -> bool {
        let config = self.snapshot.config;
        self.contended.len() == config.partitions.len()
            && !(self.has_promises_left() || self.has_preemption || self.tally.is_some())
            && self.snapshot.reservations.is_empty()
            && config.licenses.is_empty()
    }

    pub fn starts(&self, job: JobId) -> bool {
        self.plan.starts.iter().any(|start| start.attempt.job == job)
    }

    pub fn into_plan(mut self) -> Plan {
        self.plan.resumes = self.resumes();
        let waiting = std::mem::take(&mut self.waiting);
        let news = |(job, (reason, forecast)): (&Job, Outlook)| {
            let head_since = self.head_since(job);
            let is_new = (reason, &forecast, head_since) != (job.reason, &job.forecast, job.head_since);
            is_new.then(|| Wait { attempt: job.attempt_id(), reason, forecast, head_since })
        };
        Plan { waits: waiting.into_iter().filter_map(news).collect(), ..self.plan }
    }

    /// A job that has come to the head of a line stays there, or the room that it waits for would never gather.
    fn head_since(&self, job: &Job) -> Option<Timestamp> {
        let (now, spec) = (self.snapshot.now, &job.spec);
        let needs_several = || {
            let counts =
                spec.licenses.iter().map(|it| it.count).chain([spec.request.min_cpus(), spec.request.min_gpus()]);
            spec.request.exclusive || counts.max() > Some(1)
        };
        // A job of several partitions may be first in a line that nobody else stands in.
        let is_due = || {
            (needs_several() && !spec.partition.contains(',')) || now.since(job.eligible().unwrap_or(now)) >= LONG_WAIT
        };
        let arrives = || self.snapshot.config.sharing.is_by_fair_share && self.firsts.contains(&job.id) && is_due();
        job.head_since.filter(|_| !self.starts(job.id)).or_else(|| arrives().then_some(now))
    }
}

/// Of two outlooks for one job. The elements of an array that make way keep the nodes of them all.
fn nearer(first: Outlook, second: Outlook) -> Outlook {
    let distance = |(reason, forecast): &Outlook| {
        let start = forecast.as_ref().map_or(i64::MAX, |it| it.start.0);
        (*reason != Reason::Preempting, start, !matches!(reason, Reason::Resources | Reason::Priority))
    };
    match (first, second) {
        ((Reason::Preempting, Some(mut all)), (Reason::Preempting, Some(more))) => {
            for node in more.nodes {
                all.nodes.binary_search(&node).err().into_iter().for_each(|at| all.nodes.insert(at, node.clone()));
            }
            (Reason::Preempting, Some(all))
        }
        (first, second) => std::cmp::min_by_key(first, second, distance),
    }
}
