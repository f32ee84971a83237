//! The agent's two parts in leases: it gets renewals for its own shepherds, and is a witness for other nodes.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use drover_model::config::SILENCE;
use drover_model::lease::{Lapse, LeaseRenewal, LeaseStanding, QUORUM, RenewalKind, Uptime, Witness};
use drover_model::link::{Command, Report};
use drover_model::{AttemptId, NodeName};

use super::Effect;

/// Early enough for the connections to be open when the witnesses begin to vouch.
const ASK_WITNESSES_AFTER: Duration = Duration::from_secs(3);
/// No deposed leader serves for this long. A database that was begun afresh may have a lower epoch.
const MEMORY_OF_AN_EPOCH: Duration = Duration::from_secs(60);

pub struct Leases {
    held: BTreeMap<AttemptId, LeaseStanding>,
    /// The latest request that a controller has answered, and that each witness has.
    pub last_grant: Option<Uptime>,
    vouches: BTreeMap<NodeName, Uptime>,
    /// When the last grant came, or the agent started.
    last_heard: Uptime,
    /// Since when grants have come without a gap in which this node would have vouched.
    heard_since: Option<Uptime>,
}

impl Leases {
    pub fn new(now: Uptime) -> Leases {
        let (held, vouches) = Default::default();
        Leases { held, last_grant: None, vouches, last_heard: now, heard_since: None }
    }

    pub fn misses_the_controller(&self, now: Uptime) -> bool {
        now.since(self.last_heard) >= SILENCE
    }

    pub fn heard_for(&self, now: Uptime) -> Duration {
        self.heard_since.filter(|_| !self.misses_the_controller(now)).map_or(Duration::ZERO, |since| now.since(since))
    }

    pub fn note(&mut self, attempt: AttemptId, standing: Option<LeaseStanding>) {
        match standing {
            Some(standing) => self.held.insert(attempt, standing),
            None => self.held.remove(&attempt),
        };
    }

    pub fn are_held(&self) -> bool {
        !self.held.is_empty()
    }

    pub fn take_grant(&mut self, now: Uptime, asked: Uptime) -> Vec<Effect> {
        self.heard_since = self.heard_since.filter(|_| !self.misses_the_controller(now)).or(Some(now));
        (self.last_heard, self.last_grant) = (now, self.last_grant.max(Some(asked)));
        self.vouches.clear();
        let answer = |(attempt, standing): (&AttemptId, &LeaseStanding)| match standing.has_lapsed {
            true => Effect::Report(Report::Lapse(Lapse { attempt: *attempt, asked: now })),
            false => renewal(*attempt, asked, RenewalKind::Usual),
        };
        self.held.iter().map(answer).collect()
    }

    pub fn take_vouch(&mut self, witness: NodeName, asked: Uptime) -> Vec<Effect> {
        let latest = self.vouches.entry(witness).or_default();
        *latest = asked.max(*latest);
        let renewed = |(attempt, standing): (&AttemptId, &LeaseStanding)| {
            let mut vouched: Vec<_> = standing.witnesses.iter().filter_map(|it| self.vouches.get(&it.node)).collect();
            vouched.sort();
            let agreed = vouched.into_iter().nth_back(QUORUM - 1).filter(|agreed| **agreed == asked)?;
            Some(renewal(*attempt, *agreed, RenewalKind::Usual))
        };
        self.held.iter().filter_map(renewed).collect()
    }

    pub fn extend_for_a_restart(&self) -> Vec<Effect> {
        let extension = |attempt: &AttemptId| Some(renewal(*attempt, self.last_grant?, RenewalKind::Restart));
        self.held.keys().filter_map(extension).collect()
    }

    pub fn tick(&self, now: Uptime) -> Option<Effect> {
        let is_due = self.last_grant.is_none_or(|asked| now.since(asked) >= ASK_WITNESSES_AFTER);
        let living = self.held.values().filter(|standing| is_due && !standing.has_lapsed);
        let witnesses: BTreeSet<Witness> = living.flat_map(|standing| &standing.witnesses).cloned().collect();
        (!witnesses.is_empty()).then_some(Effect::AskWitnesses(witnesses, now))
    }
}

fn renewal(attempt: AttemptId, asked: Uptime, kind: RenewalKind) -> Effect {
    Effect::Tell(attempt, Command::Renew(LeaseRenewal { asked, kind }))
}

/// The newest epoch that the agent has met, and when.
#[derive(Default)]
pub struct Epochs(Option<(u64, Uptime)>);

impl Epochs {
    /// Whether the orders of a controller with this epoch count.
    pub fn admit(&mut self, now: Uptime, epoch: u64) -> bool {
        let is_stale = self.0.is_some_and(|(newest, met)| epoch < newest && now.since(met) < MEMORY_OF_AN_EPOCH);
        if !is_stale {
            self.0 = Some((epoch, now));
        }
        !is_stale
    }
}
