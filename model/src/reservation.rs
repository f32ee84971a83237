//! Reservations: whole nodes that are kept for some people, or for maintenance, for a while.

use serde::{Deserialize, Serialize};

use crate::{NodeName, Timestamp, User};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reservation {
    pub name: String,
    pub start: Timestamp,
    pub end: Timestamp,
    /// Sorted.
    pub nodes: Vec<NodeName>,
    /// Names or uids. With a `-` before each, everyone but these.
    pub users: Vec<String>,
    /// Likewise. A job must pass both lists.
    pub accounts: Vec<String>,
    /// Where its nodes were chosen from.
    pub partition: Option<String>,
    pub comment: Option<String>,
    /// Sorted.
    pub flags: Vec<ReservationFlag>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReservationFlag {
    /// Its nodes show as in maintenance, and it may overlap other reservations.
    Maint,
    /// It may be made over running jobs.
    IgnoreJobs,
    /// It may overlap other reservations.
    Overlap,
    /// Its nodes were named.
    SpecNodes,
    AllNodes,
}

impl ReservationFlag {
    pub const ALL: [ReservationFlag; 5] = {
        use ReservationFlag::*;
        [Maint, IgnoreJobs, Overlap, SpecNodes, AllNodes]
    };

    pub fn name(self) -> &'static str {
        match self {
            ReservationFlag::Maint => "MAINT",
            ReservationFlag::IgnoreJobs => "IGNORE_JOBS",
            ReservationFlag::Overlap => "OVERLAP",
            ReservationFlag::SpecNodes => "SPEC_NODES",
            ReservationFlag::AllNodes => "ALL_NODES",
        }
    }
}

impl Reservation {
    pub fn has(&self, flag: ReservationFlag) -> bool {
        self.flags.contains(&flag)
    }

    pub fn is_active(&self, now: Timestamp) -> bool {
        (self.start..self.end).contains(&now)
    }

    pub fn contains(&self, node: &NodeName) -> bool {
        self.nodes.binary_search(node).is_ok()
    }

    pub fn admits(&self, user: &User, account: Option<&str>) -> bool {
        let passes = |list: &[String], is_me: &dyn Fn(&str) -> bool| {
            let is_listed = list.iter().any(|item| is_me(item.trim_start_matches('-')));
            list.first().is_none_or(|first| is_listed != first.starts_with('-'))
        };
        passes(&self.users, &|name| name == user.name || name.parse() == Ok(user.uid))
            && passes(&self.accounts, &|name| Some(name) == account)
    }
}
