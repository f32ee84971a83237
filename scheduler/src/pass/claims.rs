//! What is taken of nodes and licences: at first by the running jobs, and then by those that the pass places.

use std::time::Duration;

use drover_model::preemption::PreemptMode;
use drover_model::{Job, JobState, License, Share, Timestamp};

use super::Pass;
use crate::Snapshot;
use crate::quota::Tally;
use crate::slot::{Claim, Gone, HORIZON, Slot, Span, overlap};
use crate::trust::Trust;
use crate::wish::Wish;

/// How long a job that should be over is expected to stay.
pub const MOMENT: Duration = Duration::from_secs(1);

impl<'s, 'a> Pass<'s, 'a> {
    pub fn new(snapshot: &'s Snapshot<'a>) -> Self {
        let config = snapshot.config;
        let slot = |node| Slot {
            trust: Trust::of(node, &config.health),
            kept: crate::portions::most_kept(node, config),
            leaf: config.switches.leaf_of(&node.name),
            ..Slot::new(node)
        };
        let slots: Vec<Slot> = snapshot.nodes.iter().copied().filter(|node| node.takes_work()).map(slot).collect();
        let mut pass = Pass {
            snapshot,
            slot_of: slots.iter().map(|slot| &slot.node.name).zip(0..).collect(),
            distrusted: Vec::new(),
            is_sparing: slots.iter().any(|slot| slot.kept != Default::default()),
            free_cpus: slots.iter().map(|slot| u64::from(slot.free.cpus)).sum(),
            slots,
            tier: None,
            tally: Tally::of(snapshot),
            licenses: Vec::new(),
            running_elements: Default::default(),
            contended: Default::default(),
            contended_licenses: Default::default(),
            later_lines: Default::default(),
            firsts: Default::default(),
            vague_promises: 0,
            promised: Default::default(),
            misfits: 0,
            shapes: Default::default(),
            last_misfits: Default::default(),
            has_preemption: config.has_preemption(snapshot.accounts),
            preempted: Default::default(),
            preemptors: 0,
            only_on: None,
            waiting: Vec::new(),
            placed: Default::default(),
            watched: None,
            foreseen: None,
            plan: Default::default(),
        };
        for reservation in snapshot.reservations {
            let indices = reservation.nodes.iter().filter_map(|name| pass.slot_of.get(name));
            indices.for_each(|index| pass.slots[*index].reservations.push(reservation));
        }
        let (dormant, others): (Vec<&Job>, Vec<&Job>) =
            snapshot.started.iter().copied().partition(|job| job.is_dormant());
        others.into_iter().chain(dormant).for_each(|job| pass.add_running(job));
        pass.put_fullest_first();
        pass
    }

    fn add_running(&mut self, job: &'a Job) {
        let (now, state) = (self.snapshot.now, job.state());
        let end = match state {
            JobState::Completing => now,
            JobState::Suspended => self.end_if_dormant(job).unwrap_or(HORIZON),
            _ => job.limit_reached().unwrap_or(HORIZON),
        };
        let own = self.snapshot.reservations.iter().find(|own| Some(&own.name) == job.spec.reservation.as_ref());
        let end =
            own.map(|own| own.end).into_iter().chain(job.grace_ends()).fold(end, Timestamp::min).max(now + MOMENT);
        if let Some(preemption) = job.preemption() {
            let mode = if state == JobState::Completing { PreemptMode::Cancel } else { preemption.mode };
            self.preempted.insert(job.id, (mode, end));
        }
        // A job that was suspended for another lends its CPUs only to those that may preempt it.
        let lends_cpus = state == JobState::Suspended && !job.is_dormant();
        self.occupy(
            job,
            job.partition(),
            end,
            job.occupied().map(|it| if lends_cpus { job.in_use(it) } else { it.clone() }),
        );
    }

    /// It goes on at the latest when all that runs on its nodes has ended.
    fn end_if_dormant(&self, job: &Job) -> Option<Timestamp> {
        let (now, slots) = (self.snapshot.now, job.occupied().filter_map(|share| self.slot_of.get(&share.node)));
        let left = job.time_left(now).filter(|_| job.is_dormant())?;
        let resumed = slots.flat_map(|index| &self.slots[*index].claims).map(|claim| claim.span.end).max();
        Some((resumed.unwrap_or(now) + left).min(HORIZON))
    }

    fn put_fullest_first(&mut self) {
        let rank = |slot: &Slot| {
            let is_partly_used = slot.free.cpus > 0 && !slot.claims.is_empty();
            (slot.node.settings.weight, if is_partly_used { slot.free.cpus } else { u32::MAX })
        };
        if !self.slots.is_sorted_by_key(rank) {
            self.slots.sort_by_cached_key(rank);
            self.slot_of.extend(self.slots.iter().map(|slot| &slot.node.name).zip(0..));
        }
        self.distrusted = (0..self.slots.len()).filter(|index| self.slots[*index].trust != Trust::Full).collect();
    }

    pub(super) fn occupy(
        &mut self,
        job: &'a Job,
        partition: &'a str,
        until: Timestamp,
        shares: impl Iterator<Item = Share>,
    ) {
        self.claim(job, partition, &(self.snapshot.now..until), shares);
        if let Some(array) = &job.array {
            *self.running_elements.entry(array.id).or_default() += 1;
        }
    }

    /// Takes the shares and the job's licences.
    pub(super) fn claim(&mut self, job: &'a Job, partition: &'a str, span: &Span, shares: impl Iterator<Item = Share>) {
        let holder = job.attempt.as_ref().map(|_| job.id);
        self.licenses.extend(job.spec.licenses.iter().map(|license| (span.clone(), license, holder)));
        for share in shares {
            let Some(slot) = self.slot_of.get(&share.node).map(|index| &mut self.slots[*index]) else { continue };
            let (share, free_before) = (slot.node.claim_of(job, share), slot.free.cpus);
            slot.claim(Claim { span: span.clone(), share, partition, holder }, self.snapshot.now);
            self.free_cpus -= u64::from(free_before - slot.free.cpus);
        }
    }

    pub(super) fn licenses_in_all(&self, asked: &License) -> u32 {
        self.snapshot.config.licenses.iter().find(|all| all.name == asked.name).map_or(0, |all| all.count)
    }

    /// The licences of which too few are free at some time during `span`.
    pub(super) fn lacking(&self, wish: &Wish<'a>, span: &Span, gone: &Gone) -> impl Iterator<Item = &'a License> {
        wish.spec.licenses.iter().filter(move |asked| {
            let is_freed = |job| gone.get(&job).is_some_and(|mode| *mode != PreemptMode::Suspend);
            let claims = self.licenses.iter().filter(|(its, held, holder)| {
                held.name == asked.name && overlap(its, span) && !holder.is_some_and(is_freed)
            });
            let used_at =
                |at| claims.clone().filter(|it| it.0.contains(&at)).map(|it| u64::from(it.1.count)).sum::<u64>();
            let later = claims.clone().map(|it| it.0.start).filter(|at| *at > span.start);
            let most_used = later.map(used_at).fold(used_at(span.start), u64::max);
            most_used + u64::from(asked.count) > self.licenses_in_all(asked).into()
        })
    }
}
