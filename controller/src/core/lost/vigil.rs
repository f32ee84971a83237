//! For how long each node has certainly been silent, and what its witnesses have said.
//!
//! It counts only the time between ticks that came in their turn. So neither a stall of the controller nor a clock
//! that is set makes a lease seem to have ended.

use std::collections::BTreeMap;
use std::time::Duration;

use drover_model::config::SILENCE;
use drover_model::lease::{QUORUM, Summons, Testimony};
use drover_model::{NodeName, Timestamp};

/// Ticks come several times a second, so a gap this long means that the controller or its database stood still.
const STALL: Duration = Duration::from_secs(2);
const SUMMONS_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Default)]
struct Absence {
    /// As `Vigil::listened` then read.
    since: Duration,
    next_fence: Duration,
}

/// A witness renewed no lease for `length` up to `until`.
#[derive(Clone, Copy)]
struct Abstinence {
    until: Timestamp,
    length: Duration,
}

pub struct Vigil {
    last_tick: Timestamp,
    listened: Duration,
    skips: u32,
    /// No node is given up before this, because the controller itself was not listening.
    forbearance_until: Timestamp,
    /// A silent node without one has been so since the start.
    absences: BTreeMap<NodeName, Absence>,
    abstinences: BTreeMap<NodeName, Abstinence>,
    last_summons: Option<Timestamp>,
    /// Of a node that had been silent since the start.
    last_arrival: Option<Timestamp>,
}

impl Vigil {
    pub fn new(now: Timestamp) -> Vigil {
        let (listened, skips, absences, abstinences, last_summons, last_arrival) = Default::default();
        Vigil {
            last_tick: now,
            listened,
            skips,
            forbearance_until: now,
            absences,
            abstinences,
            last_summons,
            last_arrival,
        }
    }

    fn has_skipped(&self, now: Timestamp) -> bool {
        now < self.last_tick || now.since(self.last_tick) >= STALL
    }

    pub fn keep_time(&mut self, now: Timestamp, is_deaf: bool) {
        if self.has_skipped(now) {
            (self.skips, self.forbearance_until, self.last_summons) = (self.skips.wrapping_add(1), now + SILENCE, None);
            self.abstinences.clear();
        } else if is_deaf {
            // When the first node is heard again, the others get their whole patience to follow.
            self.absences.values_mut().for_each(|absence| absence.since = self.listened);
        } else {
            self.listened += now.since(self.last_tick);
        }
        self.last_tick = now;
    }

    /// Whether the node may just be in a line of agents that have all called at once.
    pub fn may_be_on_its_way(&self, node: &NodeName) -> bool {
        let is_recent = |at: Timestamp| at <= self.last_tick && self.last_tick.since(at) < SILENCE;
        !self.absences.contains_key(node) && self.last_arrival.is_some_and(is_recent)
    }

    pub fn is_forbearing(&self) -> bool {
        self.last_tick < self.forbearance_until
    }

    pub fn note(&mut self, now: Timestamp, node: &NodeName, silent_since: Option<Timestamp>) {
        if self.absences.remove(node).is_none() && silent_since.is_none() {
            self.last_arrival = Some(now);
        }
        let Some(since) = silent_since else { return };
        let since = match self.has_skipped(now) || self.is_forbearing() {
            true => self.listened + STALL.min(now.since(self.last_tick)),
            false => (self.listened + since.since(self.last_tick)).saturating_sub(self.last_tick.since(since)),
        };
        self.absences.insert(node.clone(), Absence { since, next_fence: Duration::ZERO });
    }

    /// As of the last tick.
    pub fn silence_of(&self, node: &NodeName) -> Duration {
        self.listened.saturating_sub(self.absences.get(node).copied().unwrap_or_default().since)
    }

    pub fn summons(&mut self) -> Option<Summons> {
        self.last_summons.take_if(|sent| self.last_tick.since(*sent) >= SUMMONS_INTERVAL);
        let is_due = self.last_summons.is_none();
        is_due.then(|| Summons { sent: *self.last_summons.insert(self.last_tick), skips: self.skips })
    }

    /// It was given at some instant between the summons and now, so that much of it does not count.
    pub fn take_testimony(&mut self, now: Timestamp, witness: &NodeName, Testimony { summons, heard_for }: Testimony) {
        let is_news = self.abstinences.get(witness).is_none_or(|known| known.until < summons.sent);
        if summons.skips == self.skips && !self.has_skipped(now) && summons.sent <= self.last_tick && is_news {
            let length = heard_for.saturating_sub(now.since(summons.sent));
            self.abstinences.insert(witness.clone(), Abstinence { until: summons.sent, length });
        }
    }

    /// Whether there is an instant before which the node had been silent for `wait`, and two of the witnesses had
    /// renewed nothing for `term`. The lease had lapsed by then, and only the controller could have revived it.
    pub fn has_lease_ended(&self, node: &NodeName, witnesses: &[NodeName], term: Duration, wait: Duration) -> bool {
        let said = || witnesses.iter().filter_map(|witness| self.abstinences.get(witness));
        said().map(|abstinence| abstinence.until).any(|instant| {
            let covers = |it: &&Abstinence| instant <= it.until && it.length >= term + it.until.since(instant);
            self.silence_of(node) >= wait + self.last_tick.since(instant) && said().filter(covers).count() >= QUORUM
        })
    }

    /// Says whether the node's turn has come, and sets the next.
    pub fn take_turn_to_fence(&mut self, node: &NodeName, again_after: Duration) -> bool {
        let absence = self.absences.entry(node.clone()).or_default();
        let is_due = absence.next_fence <= self.listened;
        if is_due {
            absence.next_fence = self.listened + again_after;
        }
        is_due
    }
}
