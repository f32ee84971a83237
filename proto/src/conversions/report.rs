//! The conversions for report.proto.

use drover_model::report::*;

use crate::wire::{message, structs};
use crate::{Malformed, Message, Wire, v1};

structs! {
    UsageQuery { start, end, jobs, parts }
    UsageReport { groups, capacities, reservations }
    JobGroup { user, lineage, qos, wckey, size, jobs, seconds, part }
    Capacity { resource, count, reported, allocated, down, planned_down, planned }
    ReservationUse { reservation, capacities }
}
