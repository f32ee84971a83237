//! A node as one pass sees it: what is taken of it, from when to when.

use std::ops::Range;

use drover_model::preemption::PreemptMode;
use drover_model::{JobId, Node, Reservation, Share, TimeLimit, Timestamp};

use crate::Room;
use crate::trust::Trust;

/// When running jobs without a time limit are taken to end. A job that waits for them has its turn then.
pub const HORIZON: Timestamp = Timestamp(i64::MAX / 2);
/// When a job without a time limit would end if it started, which is after any turn.
pub const NEVER: Timestamp = Timestamp(i64::MAX);

pub type Span = Range<Timestamp>;

/// The running jobs that are thought away, and how each would go.
pub type Gone = foldhash::HashMap<JobId, PreemptMode>;

pub fn span(start: Timestamp, limit: TimeLimit) -> Span {
    start..limit.duration().map_or(NEVER, |limit| start + limit)
}

pub fn overlap(a: &Span, b: &Span) -> bool {
    a.start < b.end && b.start < a.end
}

/// Of a running job, or of a waiting one that has been given a start.
pub struct Claim<'a> {
    pub span: Span,
    pub share: Share,
    pub partition: &'a str,
    /// The job, if it had started before this pass.
    pub holder: Option<JobId>,
}

impl Claim<'_> {
    fn fate(&self, gone: &Gone) -> Option<PreemptMode> {
        self.holder.filter(|_| !gone.is_empty()).and_then(|job| gone.get(&job).copied())
    }
}

pub struct Slot<'a> {
    pub node: &'a Node,
    pub features: Vec<String>,
    pub trust: Trust,
    pub whole: Room,
    /// The most that any of its partitions keeps for each free GPU.
    pub kept: crate::portions::Kept,
    /// What is left of it at present.
    pub free: Room,
    pub claims: Vec<Claim<'a>>,
    pub reservations: Vec<&'a Reservation>,
    /// The switch that it is plugged into.
    pub leaf: usize,
}

impl<'a> Slot<'a> {
    pub fn new(node: &'a Node) -> Slot<'a> {
        let whole = Room::of(node, []);
        Slot {
            node,
            features: node.features(),
            trust: Trust::Full,
            kept: Default::default(),
            free: whole.clone(),
            whole,
            claims: Vec::new(),
            reservations: Vec::new(),
            leaf: 0,
        }
    }

    pub fn claim(&mut self, claim: Claim<'a>, now: Timestamp) {
        if claim.span.start <= now {
            self.free.take(&claim.share);
        }
        self.claims.push(claim);
    }

    /// The most CPUs that the jobs of `partition` have at once during `span`.
    pub fn cpus_of(&self, partition: &str, span: &Span, gone: &Gone) -> u32 {
        let counts = |it: &&Claim| it.partition == partition && overlap(&it.span, span) && it.fate(gone).is_none();
        let claims = || self.claims.iter().filter(counts);
        let at = |instant: Timestamp| claims().filter(|it| it.span.contains(&instant)).map(|it| it.share.cpus).sum();
        claims().map(|claim| at(claim.span.start.max(span.start))).max().unwrap_or(0)
    }

    /// It may say yes wrongly, but never no.
    pub fn has_at(&self, instant: Timestamp, now: Timestamp, cpus: u32, gpus: u32) -> bool {
        if instant <= now {
            return self.free.cpus >= cpus && self.free.gpus.len() >= gpus as usize;
        }
        let claims = self.claims.iter().filter(|claim| claim.span.contains(&instant));
        claims.fold(self.whole.cpus, |left, claim| left.saturating_sub(claim.share.cpus)) >= cpus
    }

    /// What stays free throughout `span`, or `None` if it is plain that nothing does.
    pub fn room_during(&self, span: &Span, now: Timestamp, gone: &Gone) -> Option<Room> {
        let is_as_now = span.start <= now && (gone.is_empty() || self.claims.iter().all(|it| it.fate(gone).is_none()));
        if is_as_now && self.free.cpus == 0 {
            return None;
        }
        // Room only shrinks where a claim begins.
        let later = self.claims.iter().map(|it| it.span.start).filter(|at| span.start < *at && *at < span.end);
        let at_first = if is_as_now { self.free.clone() } else { self.room_at(span.start, gone) };
        Some(later.map(|at| self.room_at(at, gone)).fold(at_first, Room::common))
    }

    fn room_at(&self, instant: Timestamp, gone: &Gone) -> Room {
        let mut room = self.whole.clone();
        for claim in self.claims.iter().filter(|claim| claim.span.contains(&instant)) {
            match claim.fate(gone) {
                None => room.take(&claim.share),
                Some(PreemptMode::Suspend) => {
                    room.take(&Share { cpus: 0, numa_cpus: Vec::new(), ..claim.share.clone() })
                }
                Some(_) => {}
            }
        }
        room
    }

    /// Adds by how much its free CPUs change at each instant, beginning from none. Claims may come to more than it has.
    pub fn add_changes(&self, now: Timestamp, gone: &Gone, changes: &mut Vec<(Timestamp, i64)>) {
        let first = changes.len();
        changes.push((now, self.whole.cpus.into()));
        for Claim { span, share, .. } in self.claims.iter().filter(|claim| claim.fate(gone).is_none()) {
            changes.extend((span.start > now).then_some((span.start, -i64::from(share.cpus))));
            changes[first].1 -= if span.start > now { 0 } else { share.cpus.into() };
            changes.push((span.end, share.cpus.into()));
        }
        changes[first..].sort_unstable();
        let mut free = 0;
        for (_, change) in &mut changes[first..] {
            let before = std::cmp::max(free, 0);
            free += *change;
            *change = free.max(0) - before;
        }
    }
}
