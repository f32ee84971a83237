//! The conversions for deputy.proto.

use drover_model::checkup::*;
use drover_model::output::*;

use crate::wire::{message, structs};
use crate::{Malformed, Message, Wire, v1};

structs! {
    Greeting { version, now }
    CheckupRequest { users, names, marker }
    Checkup { greeting, users, unresolved, sees_marker, missing_libraries, spare_port }
    OutputVisit { job, is_stderr }
    OutputPermit { owner, node, path }
    OutputTicket { node, address, permit }
    OutputQuery { permit, offset }
    OutputChunk { data, size, failure }
}
