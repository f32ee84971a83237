//! Accounting's kind of table, what it counts, and the fields about what steps have used.

pub mod rdma;
pub mod ruled;
pub mod trackable;
pub mod units;
pub mod usage;
