//! Drover's vocabulary as plain data. Nothing here reads a clock or does I/O.

pub mod api;
pub mod config;
pub mod constraint;
pub mod filename;
pub mod hostlist;
mod ids;
mod job;
pub mod link;
mod memory;
mod node;
mod port;
mod refusal;
mod spec;
mod step;
pub mod tasks;
pub mod text;
pub mod time;
pub mod variables;

pub use ids::{AttemptId, JobId, NodeName, StepId, User};
pub use job::{Attempt, Cause, Ending, Exit, Fault, Job, JobHold, JobState, Reason, Share};
pub use memory::Megabytes;
pub use node::{Check, Hold, HoldOwner, Node, NodeState, Presence, Resources};
pub use port::{Counter, LinkLayer, Port, PortId, PortState};
pub use refusal::{Refusal, SpellingError};
pub use spec::{Batch, Gpus, JobSpec, Memory, NodeCount, Payload, Request, limits};
pub use step::{Distribution, Step, StepRequest, StepShare};
pub use time::{TimeLimit, Timestamp};

/// The same cases on every run, so that a failure can be repeated.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() }
}
