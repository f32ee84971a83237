//! What the cluster offered in a period, and who used it. Times are whole seconds, as accounting shows them.

use crate::accounts::{Resource, Tres};
use crate::api::JobFilter;
use crate::{NodeName, Reservation, Timestamp, User};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct UsageQuery {
    pub start: Timestamp,
    /// The first instant after the period.
    pub end: Timestamp,
    pub jobs: JobFilter,
    /// If not 0, the report has only groups, apart for each of so many equal parts of the period.
    pub parts: u32,
}

impl UsageQuery {
    pub const MAX_PARTS: u32 = 60;
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct UsageReport {
    pub groups: Vec<JobGroup>,
    pub capacities: Vec<Capacity>,
    pub reservations: Vec<ReservationUse>,
}

/// The attempts that are alike in all but their times.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JobGroup {
    pub user: User,
    /// From the root down to their account, as the tree is now.
    pub lineage: Vec<String>,
    pub qos: String,
    pub wckey: String,
    /// What each had.
    pub size: Tres,
    pub jobs: u64,
    pub seconds: u64,
    /// Which part of the period this is of, from 0.
    pub part: u32,
}

impl JobGroup {
    pub fn account(&self) -> &str {
        self.lineage.last().map_or("", String::as_str)
    }

    pub fn count_of(&self, resource: &Resource) -> u64 {
        self.size.count(resource)
    }

    pub fn used(&self, resource: &Resource) -> u64 {
        self.count_of(resource).saturating_mul(self.seconds)
    }
}

/// What became of one resource of some nodes. All but `count` are amounts times seconds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Capacity {
    pub resource: Resource,
    /// How much of it there was at the end.
    pub count: u64,
    pub reported: u64,
    pub allocated: u64,
    /// Unused on nodes that were out of service.
    pub down: u64,
    /// Unused on nodes that were reserved for maintenance.
    pub planned_down: u64,
    /// Unused while jobs were waiting for it.
    pub planned: u64,
}

impl Capacity {
    pub fn idle(&self) -> u64 {
        [self.allocated, self.down, self.planned_down, self.planned]
            .into_iter()
            .fold(self.reported, u64::saturating_sub)
    }

    /// A node may shrink under its jobs.
    pub fn overcommitted(&self) -> u64 {
        self.allocated.saturating_sub(self.reported)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReservationUse {
    pub reservation: Reservation,
    pub capacities: Vec<Capacity>,
}

/// What a node offers, from one instant until its next such record. One that is gone offers nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Availability {
    pub node: NodeName,
    pub since: Timestamp,
    pub size: Tres,
    pub is_in_service: bool,
}
