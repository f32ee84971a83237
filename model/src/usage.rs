//! What a step's tasks have used.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    /// How many tasks were measured. With none, the rest means nothing.
    pub tasks: u32,
    pub user_millis: u64,
    pub system_millis: u64,
    /// User and system time together.
    pub cpu_millis: Spread,
    /// The most that a task has had resident.
    pub resident_bytes: Spread,
    /// Known only while the step runs.
    pub virtual_bytes: Spread,
    pub major_faults: Spread,
    pub read_bytes: Spread,
    pub written_bytes: Spread,
}

/// One measure over all tasks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spread {
    pub total: u64,
    pub min: u64,
    pub min_rank: u32,
    pub max: u64,
    pub max_rank: u32,
}

impl Spread {
    pub fn of(rank: u32, value: u64) -> Spread {
        Spread { total: value, min: value, min_rank: rank, max: value, max_rank: rank }
    }

    fn with(self, other: Spread) -> Spread {
        let (min, min_rank) = (self.min, self.min_rank).min((other.min, other.min_rank));
        let (max, max_rank) =
            if other.max > self.max { (other.max, other.max_rank) } else { (self.max, self.max_rank) };
        Spread { total: self.total.saturating_add(other.total), min, min_rank, max, max_rank }
    }
}

impl Usage {
    /// The use of both sets of tasks.
    pub fn with(self, other: Usage) -> Usage {
        if self.tasks == 0 || other.tasks == 0 {
            return if self.tasks == 0 { other } else { self };
        }
        Usage {
            tasks: self.tasks.saturating_add(other.tasks),
            user_millis: self.user_millis.saturating_add(other.user_millis),
            system_millis: self.system_millis.saturating_add(other.system_millis),
            cpu_millis: self.cpu_millis.with(other.cpu_millis),
            resident_bytes: self.resident_bytes.with(other.resident_bytes),
            virtual_bytes: self.virtual_bytes.with(other.virtual_bytes),
            major_faults: self.major_faults.with(other.major_faults),
            read_bytes: self.read_bytes.with(other.read_bytes),
            written_bytes: self.written_bytes.with(other.written_bytes),
        }
    }
}
