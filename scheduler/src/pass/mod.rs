//! One pass over the queue.
//!
//! The first jobs that cannot start are promised the earliest start that the time limits of others allow. A later job
//! starts now only where it breaks no promise.

mod alike;
mod bounded;
mod census;
mod claims;
mod forecast;
mod preempt;
mod shapes;
mod victims;
mod wait;
mod walk;

use std::collections::BTreeSet;

use drover_model::sharing::Billing;
use drover_model::{Forecast, Job, JobId, License, NodeName, Reason, Share, TimeLimit, Timestamp};
use foldhash::{HashMap, HashSet};
use preempt::Way;
pub use walk::Reach;

use crate::place::least_gpus;
use crate::quota::{Breach, Tally};
use crate::slot::{Gone, HORIZON, Slot, Span};
use crate::wish::{Line, Wish, whole_minutes};
use crate::{Plan, Snapshot, Start};

/// Jobs of so many shapes may fail to fit before a pass gives up on the rest. Each looks at every node, so beyond
/// `MANY_NODES` they are fewer.
const MAX_MISFITS: usize = 1000;
const MANY_NODES: usize = 2000;

pub struct Pass<'s, 'a> {
    snapshot: &'s Snapshot<'a>,
    /// The nodes that take work: those of least weight first, and then the fullest, so that whole nodes stay free.
    slots: Vec<Slot<'a>>,
    slot_of: HashMap<&'a NodeName, usize>,
    distrusted: Vec<usize>,
    /// Whether any node keeps something for its free GPUs.
    is_sparing: bool,
    free_cpus: u64,
    /// Only partitions of this tier are being filled.
    tier: Option<u32>,
    tally: Option<Tally<'a>>,
    /// Each with the job that holds it, if that had started before this pass.
    licenses: Vec<(Span, &'a License, Option<JobId>)>,
    running_elements: HashMap<JobId, u32>,
    /// Where, and for which licences, some job already waits.
    contended: HashSet<Line<'a>>,
    contended_licenses: HashSet<&'a str>,
    later_lines: HashSet<Line<'a>>,
    /// The jobs that were the first in one of those lines.
    firsts: HashSet<JobId>,
    promised: HashSet<JobId>,
    /// How many of those got no date, and so use up none of `backfill_depth`.
    vague_promises: usize,
    misfits: usize,
    shapes: shapes::Shapes<'a>,
    /// By uid, with how many jobs had been started by then.
    last_misfits: HashMap<u32, (&'a Job, Reason, usize)>,
    has_preemption: bool,
    /// The jobs that have been preempted, before or in this pass, and when each will be gone.
    preempted: HashMap<JobId, (drover_model::preemption::PreemptMode, Timestamp)>,
    preemptors: usize,
    /// Set while a job goes on with the nodes on which it has made way.
    only_on: Option<&'a [NodeName]>,
    /// In their turns.
    waiting: Vec<(&'a Job, Outlook)>,
    /// How many elements of each job have been started, or have had room made for them.
    placed: HashMap<JobId, u32>,
    /// The job whose start is asked for, and that start once it is known.
    watched: Option<JobId>,
    foreseen: Option<(Timestamp, Start)>,
    plan: Plan,
}

type Outlook = (Reason, Option<Forecast>);

impl<'a> Pass<'_, 'a> {
    /// Starts the job, or one more of the elements that it stands for.
    fn start(&mut self, job: &'a Job) -> Result<Billing, Outlook> {
        if let Some(reason) = self.reason_of_the_like(job) {
            return Err((reason, None));
        }
        let mut wishes = self.open_wishes_of(job).map_err(|reason| {
            if let Reason::Limit(_) = reason {
                self.note_misfit(job, reason);
            }
            (reason, None)
        })?;
        self.check_counts(job).map_err(|reason| (reason, None))?;
        if self.is_beyond_backfill(&wishes) {
            return Err((Reason::Priority, None));
        }
        self.spare_gpus(&mut wishes);
        self.take_room(job, &wishes).unwrap_or_else(|| {
            let outlook = self.wait(job, wishes);
            self.note_misfit(job, outlook.0);
            self.misfits += 1;
            Err(outlook)
        })
    }

    fn is_beyond_backfill(&self, wishes: &[Wish<'a>]) -> bool {
        let is_behind = |wish: &Wish<'a>| self.contended.contains(&wish.line());
        let is_in_some_line = |wish: &Wish<'a>| {
            let mut licenses = wish.spec.licenses.iter();
            is_behind(wish)
                || self.later_lines.contains(&wish.line())
                || licenses.any(|license| self.contended_licenses.contains(license.name.as_str()))
        };
        (self.snapshot.config.backfill_depth == 0 && wishes.iter().all(is_behind))
            || (self.misfits * self.slots.len().max(MANY_NODES) >= MAX_MISFITS * MANY_NODES
                && wishes.iter().all(is_in_some_line))
    }

    /// `None` if there is no room for the job, and none can be made.
    fn take_room(&mut self, job: &'a Job, wishes: &[Wish<'a>]) -> Option<Result<Billing, Outlook>> {
        let free = wishes.iter().find_map(|wish| Some(Way::Open(wish, self.start_now(job, wish)?)));
        Some(match free.or_else(|| self.make_way(job, wishes))? {
            Way::Open(wish, start) => self.begin(job, wish, start),
            Way::Opening(forecast) => Err((Reason::Preempting, Some(forecast))),
        })
    }

    fn begin(&mut self, job: &'a Job, wish: &Wish<'a>, mut start: Start) -> Result<Billing, Outlook> {
        let (ask, partition) = (self.ask(wish, &start.shares), wish.partition);
        start.time_limit = self.grant(wish, &ask, start.time_limit).map_err(|breach| (breach.reason(), None))?;
        if let Some((tally, terms)) = self.tally.as_mut().zip(wish.terms.as_ref()) {
            tally.add(terms, &ask, start.time_limit);
        }
        let (billing, until) = (ask.billing, wish.span(self.snapshot.now, start.time_limit).end.min(HORIZON));
        self.occupy(job, &partition.name, until, start.shares.iter().cloned());
        self.note_foreseen(self.snapshot.now, &start);
        self.plan.starts.push(start);
        Ok(billing)
    }

    fn check_counts(&self, job: &Job) -> Result<(), Reason> {
        let running = || self.running_elements.get(&job.family()).copied().unwrap_or(0);
        if job.array.as_ref().and_then(|array| array.throttle).is_some_and(|most| running() >= most) {
            return Err(Reason::JobArrayTaskLimit);
        }
        // The configuration may have changed, and a job that waits for the next change holds nobody up.
        let exists = |asked: &License| self.licenses_in_all(asked) >= asked.count;
        if job.spec.licenses.iter().all(exists) { Ok(()) } else { Err(Reason::Licenses) }
    }

    fn start_now(&self, job: &Job, wish: &Wish<'a>) -> Option<Start> {
        let now = self.snapshot.now;
        if u64::from(wish.request.min_cpus()) > self.free_cpus {
            return None;
        }
        let try_for = |limit| Some(self.start_of(job, wish, limit, self.fit(wish, &wish.span(now, limit))?));
        try_for(wish.limit).or_else(|| {
            (wish.least_limit < wish.limit).then(|| try_for(wish.least_limit))??;
            let claims = self.slots.iter().flat_map(|slot| &slot.claims).map(|claim| claim.span.start);
            let turns = self.snapshot.reservations.iter().map(|reservation| reservation.start);
            let beginnings = claims.chain(turns).chain(self.licenses.iter().map(|(span, ..)| span.start));
            let limits: BTreeSet<TimeLimit> =
                beginnings.map(|at| whole_minutes(now, at)).chain([wish.least_limit]).collect();
            limits.range(wish.least_limit..wish.limit).rev().find_map(|limit| try_for(*limit))
        })
    }

    fn start_of(&self, job: &Job, wish: &Wish<'a>, time_limit: TimeLimit, shares: Vec<Share>) -> Start {
        let partition = wish.partition.name.clone();
        let is_backfill = self.contended.contains(&wish.line());
        Start { attempt: job.attempt_id(), spec: job.spec.clone(), partition, time_limit, shares, is_backfill }
    }

    fn fit(&self, wish: &Wish<'a>, span: &Span) -> Option<Vec<Share>> {
        self.try_to_fit(wish, span, &Gone::default()).ok()
    }

    /// Where only a limit is in the way, it gives that.
    fn try_to_fit(&self, wish: &Wish<'a>, span: &Span, gone: &Gone) -> Result<Vec<Share>, Option<Breach<'a>>> {
        let shares = self.fit_under_any_switches(wish, span, gone)?;
        match wish.switches.filter(|(_, until)| span.start < *until) {
            Some((most, _)) if self.switches_under(&shares) > most => Err(None),
            _ => Ok(shares),
        }
    }

    fn fit_under_any_switches(
        &self,
        wish: &Wish<'a>,
        span: &Span,
        gone: &Gone,
    ) -> Result<Vec<Share>, Option<Breach<'a>>> {
        if wish.reservation.is_some_and(|own| !own.is_active(span.start))
            || self.lacking(wish, span, gone).next().is_some()
        {
            return Err(None);
        }
        let may_use = |slot: &Slot<'a>| {
            self.only_on.is_none_or(|nodes| nodes.binary_search(&slot.node.name).is_ok())
                && wish.suits(slot)
                && wish.barriers(slot, span).next().is_none()
        };
        // Most nodes of a busy cluster are ruled out by a count, which takes no copy of their room.
        let (cpus, gpus, now) = (wish.request.task_cpus(), least_gpus(&wish.request), self.snapshot.now);
        let worth_a_look =
            if span.start <= now && gone.is_empty() { self.slots_worth_a_look(wish) } else { &self.slots };
        if worth_a_look.is_empty() {
            return Err(None);
        }
        let may_do = |slot: &Slot<'a>| {
            worth_a_look.as_ptr_range().contains(&std::ptr::from_ref(slot))
                && (!gone.is_empty() || slot.has_at(span.start, now, cpus, gpus))
        };
        self.place_within_limits(wish, may_use, |slot| may_do(slot).then(|| self.room_for(wish, slot, span, gone))?)
    }

    fn room_for(&self, wish: &Wish<'a>, slot: &Slot<'a>, span: &Span, gone: &Gone) -> Option<crate::Room> {
        let mut room = slot.room_during(span, self.snapshot.now, gone)?;
        if let Some(most) = wish.partition.portions.max_cpus_per_node {
            room.cpus = room.cpus.min(most.saturating_sub(slot.cpus_of(&wish.partition.name, span, gone)));
        }
        Some(room)
    }

    fn switches_under(&self, shares: &[Share]) -> u32 {
        BTreeSet::from_iter(shares.iter().map(|share| self.snapshot.config.switches.leaf_of(&share.node))).len() as u32
    }

    /// Whether the job would fit on these nodes if they were empty.
    fn could_fit(&self, wish: &Wish<'a>, is_allowed: impl Fn(&Slot<'a>) -> bool) -> bool {
        self.choice_of(wish)
            .place(|slot| wish.suits(slot) && is_allowed(slot), |slot| Some(slot.whole.clone()))
            .is_some()
    }

    fn review_at(&mut self, instant: Timestamp) {
        if instant > self.snapshot.now {
            self.plan.stale_at = Some(self.plan.stale_at.map_or(instant, |earlier| earlier.min(instant)));
        }
    }
}
