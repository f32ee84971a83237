//! A job that cannot start now: its reason, and the earliest start that it could be promised.

use std::collections::BTreeSet;

use drover_model::{Forecast, Job, Reason, Reservation, ReservationFlag, Share, Timestamp};

use super::bounded::without_breaches;
use super::{Outlook, Pass};
use crate::slot::{Gone, HORIZON, NEVER};
use crate::wish::Wish;

/// Up to so many possible starts are tried one by one, and more by bisection.
const FEW_INSTANTS: usize = 16;
/// So many jobs may be promised a start behind jobs without a time limit, beside `backfill_depth`.
const MAX_VAGUE_PROMISES: usize = 16;
/// So many turns of a repeating reservation are looked through for a gap.
const TURNS: usize = 8;

impl<'a> Pass<'_, 'a> {
    pub(super) fn wait(&mut self, job: &'a Job, mut wishes: Vec<Wish<'a>>) -> Outlook {
        let now = self.snapshot.now;
        // A job that must wait for a repair, or for a limit, holds nobody up.
        wishes.retain(|wish| self.fits_when_idle(wish));
        let wishes = match without_breaches(wishes, |wish| self.breach_when_placed(wish)) {
            Ok(open) => open,
            Err(reason) => return (reason, None),
        };
        let Some(first) = wishes.first() else { return (Reason::ReqNodeNotAvail, None) };
        first.switches.into_iter().for_each(|(_, until)| self.review_at(until));
        let meets_maintenance = |wish: &Wish<'a>| {
            let span = wish.span(now, wish.least_limit);
            !self.snapshot.reservations.is_empty()
                && !self.could_fit(wish, |slot| !wish.barriers(slot, &span).any(|it| it.has(ReservationFlag::Maint)))
        };
        let lacking = Vec::from_iter(self.lacking(first, &first.span(now, first.least_limit), &Gone::default()));
        let lines_before = self.contended.len() + self.contended_licenses.len();
        let reason = if first.reservation.is_some_and(|own| !own.is_active(now)) {
            Reason::Reservation
        } else if wishes.iter().all(meets_maintenance) {
            Reason::Maintenance
        } else if wishes.iter().all(|wish| self.is_too_long_for_the_gaps(wish)) {
            return (Reason::ReqNodeNotAvail, None);
        } else if !lacking.is_empty() {
            self.contended_licenses.extend(lacking.iter().map(|license| license.name.as_str()));
            Reason::Licenses
        } else {
            self.contended.extend(wishes.iter().map(Wish::line));
            Reason::Priority
        };
        // The first in each line gets its promise however many other lines have used up.
        let is_first = self.contended.len() + self.contended_licenses.len() > lines_before;
        let reason = if is_first && reason == Reason::Priority { Reason::Resources } else { reason };
        if is_first || (!self.is_too_long_for_the_gaps(first) && self.is_first_of_its_kind(reason, first)) {
            self.firsts.insert(job.id);
        } else if !self.has_promises_left() {
            return (reason, None);
        }
        let forecast = self.book(job, wishes, now, reason);
        self.promised.insert(job.id);
        self.vague_promises += usize::from(forecast.is_none());
        (reason, forecast)
    }

    pub(super) fn has_promises_left(&self) -> bool {
        self.promised.len().saturating_sub(self.vague_promises.min(MAX_VAGUE_PROMISES))
            < self.snapshot.config.backfill_depth as usize
    }

    /// Whether repeating reservations keep it off so many nodes that it can never start.
    fn is_too_long_for_the_gaps(&self, wish: &Wish<'a>) -> bool {
        let span = wish.span(self.snapshot.now, wish.least_limit);
        let bars = |other: &Reservation| other.longest_gap().is_some_and(|gap| gap < span.end.since(span.start));
        self.snapshot.reservations.iter().any(bars)
            && !self.could_fit(wish, |slot| !wish.barriers(slot, &span).any(bars))
    }

    /// The first job that waits for maintenance or for its reservation heads a line that forms later.
    fn is_first_of_its_kind(&mut self, reason: Reason, wish: &Wish<'a>) -> bool {
        matches!(reason, Reason::Maintenance | Reason::Reservation) && self.later_lines.insert(wish.line())
    }

    /// Claims the earliest room for the job.
    pub(super) fn book(
        &mut self,
        job: &'a Job,
        wishes: Vec<Wish<'a>>,
        from: Timestamp,
        why: Reason,
    ) -> Option<Forecast> {
        let (start, wish, shares) = self.earliest(wishes, from)?;
        let nodes = shares.iter().map(|share| share.node.clone()).collect();
        if self.watched == Some(job.id) {
            self.note_foreseen(start, &self.start_of(job, &wish, wish.limit, shares.clone()));
        }
        // No node is kept idle for licences that may never come.
        let shares = shares.into_iter().filter(|_| start < HORIZON || why != Reason::Licenses);
        self.claim(job, &wish.partition.name, &wish.span(start, wish.limit), shares);
        (start < HORIZON).then_some(Forecast { start, nodes })
    }

    pub(super) fn earliest(&self, wishes: Vec<Wish<'a>>, from: Timestamp) -> Option<(Timestamp, Wish<'a>, Vec<Share>)> {
        let starts = wishes.into_iter().filter_map(|wish| {
            let gone = self.all_that_would_go_for(&wish);
            let try_at = |at: &Timestamp| Some((*at, self.try_to_fit(&wish, &wish.span(*at, wish.limit), &gone).ok()?));
            let (instants, edges) = self.possible_starts(&wish, from, &gone);
            // Bisection may pass over a gap between promises or reservations, but what it finds does fit.
            let (first, rest) = instants.split_at(instants.len().min(FEW_INSTANTS));
            let later = || {
                let bisected = rest.get(rest.partition_point(|at| try_at(at).is_none())).and_then(try_at);
                let at_an_edge = rest.iter().filter(|at| edges.contains(at)).take(FEW_INSTANTS).find_map(try_at);
                bisected.into_iter().chain(at_an_edge).min_by_key(|(at, _)| *at)
            };
            let (at, shares) = first.iter().find_map(try_at).or_else(later)?;
            Some((at, wish, shares))
        });
        starts.min_by_key(|(at, ..)| *at)
    }

    /// Room appears only where a claim or a reservation ends, or the job's own begins. Counting CPUs rules most out.
    /// The edges of reservations are also given apart.
    fn possible_starts(&self, wish: &Wish<'a>, from: Timestamp, gone: &Gone) -> (Vec<Timestamp>, BTreeSet<Timestamp>) {
        let mut changes = Vec::new();
        self.slots
            .iter()
            .filter(|slot| wish.suits(slot))
            .for_each(|slot| slot.add_changes(self.snapshot.now, gone, &mut changes));
        let others = self.licenses.iter().map(|(span, ..)| span.end).chain(wish.switches.map(|(_, until)| until));
        changes.extend(others.chain([from]).map(|at| (at, 0)));
        changes.sort_unstable();
        let edges = self.edges_of_reservations(wish, changes.iter().map(|(at, _)| *at));
        changes.extend(edges.iter().map(|at| (*at, 0)));
        changes.sort();

        let (mut free, needed) = (0, i64::from(wish.request.min_cpus()));
        let mut starts: Vec<Timestamp> = Vec::new();
        for together in changes.chunk_by(|a, b| a.0 == b.0) {
            let at = together[0].0;
            free += together.iter().map(|(_, change)| change).sum::<i64>();
            if free < needed {
                starts.truncate(starts.partition_point(|start| wish.span(*start, wish.limit).end <= at));
            } else if (from..NEVER).contains(&at) && wish.reservation.is_none_or(|own| own.is_active(at)) {
                starts.push(at);
            }
        }
        (starts, edges)
    }

    /// Nodes may come free at any of `instants`, which are sorted, and then too close to a turn.
    fn edges_of_reservations(
        &self,
        wish: &Wish<'a>,
        instants: impl Iterator<Item = Timestamp> + Clone,
    ) -> BTreeSet<Timestamp> {
        let mut edges = BTreeSet::from_iter(wish.reservation.map(|own| own.start));
        for reservation in self.snapshot.reservations {
            let next_end = |at: &Timestamp| Some(reservation.turn_after(*at, wish.zone)?.end);
            edges.extend(std::iter::successors(Some(reservation.end), next_end).take(TURNS));
            let mut last = reservation.end;
            for at in instants.clone().take_while(|_| reservation.period().is_some()) {
                last = Some(at).filter(|at| *at >= last).as_ref().and_then(next_end).unwrap_or(last);
                edges.insert(last);
            }
        }
        edges
    }
}
