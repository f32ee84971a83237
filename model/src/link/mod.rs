//! What the controller, the agents and the shepherds tell each other. Every message is safe to repeat.

mod orders;
mod reports;

pub use orders::*;
pub use reports::*;

/// It rises when one side learns something that the other must not count on from an older one. The two may be one apart.
pub const PROTOCOL: u32 = 1;
pub const PROTOCOL_WITH_LEASES: u32 = 1;
