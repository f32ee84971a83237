//! What `sacct`, `sstat` and `sacctmgr` share: their kind of table, and the fields about what steps have used.

pub mod ruled;
pub mod trackable;
pub mod units;
pub mod usage;
