//! Leases, by which a node that is cut off stops a job before the controller starts it again elsewhere.
//!
//! A lease counts from the instant at which the node asked, on the node's own clock. So no delay can lengthen it, and
//! no two clocks need agree.

use std::net::SocketAddr;
use std::ops::Add;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Attempt, AttemptId, NodeName, Timestamp};

/// A lease ends so long before its term, which leaves time to freeze the job.
pub const MARGIN: Duration = Duration::from_secs(5);
/// A shorter lease would end before the witnesses have missed the controller.
pub const LEAST_TERM: Duration = Duration::from_secs(15);
/// The term of all of a node's leases while its agent restarts.
pub const TERM_OF_A_RESTART: Duration = Duration::from_secs(300);
pub const WITNESSES: usize = 3;
/// Those who renew a lease and those who say that it has ended always have a witness in common.
pub const QUORUM: usize = 2;
/// A wide job has further witnesses, so that none is called by thousands of nodes at once.
pub const NODES_PER_PANEL: usize = 256;

/// The time since a host booted, with the time that it was suspended. Nobody can set it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Uptime(pub Duration);

impl Uptime {
    pub fn since(self, earlier: Uptime) -> Duration {
        self.0.saturating_sub(earlier.0)
    }
}

impl Add<Duration> for Uptime {
    type Output = Uptime;

    fn add(self, span: Duration) -> Uptime {
        Uptime(self.0.saturating_add(span))
    }
}

/// What the controller stores of an attempt's leases. Renewals are not stored.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LeaseRecord {
    /// The longest that a node may have been told. It never falls.
    pub term: Duration,
    /// One panel after another.
    pub witnesses: Vec<NodeName>,
}

impl Attempt {
    /// Empty if the attempt has no leases.
    pub fn witnesses_of(&self, node: &NodeName) -> &[NodeName] {
        let panel = |(lease, index): (_, usize)| <[_]>::chunks(lease, WITNESSES).nth(index / NODES_PER_PANEL);
        let all = self.lease.as_ref().map(|lease| lease.witnesses.as_slice());
        all.zip(self.share_index(node)).and_then(panel).unwrap_or_default()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Witness {
    pub node: NodeName,
    pub address: SocketAddr,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LeaseTerms {
    pub term: Duration,
    pub witnesses: Vec<Witness>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LeaseRenewal {
    pub asked: Uptime,
    pub kind: RenewalKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RenewalKind {
    Usual,
    /// The controller has looked at this very attempt, and wants it to go on.
    Thaw,
    /// The controller has stored that the agent is restarting.
    Restart,
}

/// What a shepherd tells its agent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LeaseStanding {
    pub witnesses: Vec<Witness>,
    pub has_lapsed: bool,
}

/// An attempt is frozen on a node, which asks whether it may go on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lapse {
    pub attempt: AttemptId,
    pub asked: Uptime,
}

/// The controller asks a witness for how long it has heard from controllers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Summons {
    pub sent: Timestamp,
    /// How often the controller's clock had skipped by then.
    pub skips: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Testimony {
    pub summons: Summons,
    /// For so long the witness has renewed nobody's lease.
    pub heard_for: Duration,
}

/// An attempt's right to run on one node, as its shepherd keeps it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lease {
    pub terms: LeaseTerms,
    ends: Uptime,
    has_lapsed: bool,
}

impl Lease {
    /// `asked` is the node's last request that a controller has answered. An order that comes late starts nothing.
    pub fn new(now: Uptime, terms: LeaseTerms, asked: Option<Uptime>) -> Lease {
        let ends = asked.map_or(now, |asked| asked + terms.term.saturating_sub(MARGIN));
        Lease { terms, ends, has_lapsed: ends <= now }
    }

    /// Once it has lapsed, only a thaw brings it back.
    pub fn keep_time(&mut self, now: Uptime) {
        self.has_lapsed |= self.ends <= now;
    }

    pub fn renew(&mut self, now: Uptime, LeaseRenewal { asked, kind }: LeaseRenewal) {
        self.keep_time(now);
        let term = if kind == RenewalKind::Restart { self.terms.term.max(TERM_OF_A_RESTART) } else { self.terms.term };
        let ends = asked + term.saturating_sub(MARGIN);
        if !self.has_lapsed || (kind == RenewalKind::Thaw && now < ends) {
            (self.ends, self.has_lapsed) = (self.ends.max(ends), false);
        }
    }

    /// The controller forgets a restart once it hears from the new agent.
    pub fn note_adoption(&mut self, now: Uptime) {
        self.ends = self.ends.min(now + self.terms.term.saturating_sub(MARGIN));
    }

    pub fn has_lapsed(&self) -> bool {
        self.has_lapsed
    }

    pub fn ends(&self) -> Uptime {
        self.ends
    }

    pub fn standing(&self) -> LeaseStanding {
        LeaseStanding { witnesses: self.terms.witnesses.clone(), has_lapsed: self.has_lapsed }
    }
}

#[cfg(test)]
mod tests {
    use RenewalKind::*;
    use proptest::prelude::*;

    use super::*;

    fn at(second: u64) -> Uptime {
        Uptime(Duration::from_secs(second))
    }

    fn lease(now: u64, asked: Option<u64>) -> Lease {
        Lease::new(at(now), LeaseTerms { term: Duration::from_secs(20), witnesses: Vec::new() }, asked.map(at))
    }

    #[test]
    fn a_lease_counts_from_the_request_and_not_from_the_order() {
        assert_eq!((lease(110, Some(100)).ends(), lease(110, Some(100)).has_lapsed()), (at(115), false));
        assert!(lease(115, Some(100)).has_lapsed() && lease(115, None).has_lapsed());
    }

    #[test]
    fn only_a_fresh_thaw_ends_a_lapse() {
        let mut lease = lease(100, Some(100));
        for (asked, kind, has_lapsed) in
            [(114, Usual, true), (129, Restart, true), (115, Thaw, true), (129, Thaw, false)]
        {
            lease.renew(at(130), LeaseRenewal { asked: at(asked), kind });
            assert_eq!(lease.has_lapsed(), has_lapsed, "{kind:?}");
        }
    }

    #[test]
    fn the_term_of_a_restart_ends_with_the_adoption() {
        let mut lease = lease(100, Some(100));
        lease.renew(at(101), LeaseRenewal { asked: at(101), kind: Restart });
        assert_eq!(lease.ends(), at(396));
        lease.note_adoption(at(200));
        assert_eq!(lease.ends(), at(215));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_job_runs_only_within_the_term_of_some_request(renewals: Vec<(u8, u8, bool)>) {
            let (mut lease, mut now, mut latest) = (lease(100, Some(100)), 100, 100);
            for (pause, delay, thaws) in renewals {
                now += u64::from(pause % 12);
                let asked = now - u64::from(delay % 30);
                latest = latest.max(asked);
                lease.renew(at(now), LeaseRenewal { asked: at(asked), kind: if thaws { Thaw } else { Usual } });
                prop_assert!(lease.has_lapsed() || now < latest + 15);
            }
        }
    }
}
