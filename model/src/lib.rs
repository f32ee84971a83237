//! Drover's vocabulary as plain data. Nothing here reads a clock or does I/O.

pub mod accounts;
pub mod api;
mod array;
pub mod audit;
pub mod binding;
pub mod checkup;
pub mod config;
pub mod constraint;
pub mod containment;
pub mod dependency;
pub mod devices;
pub mod examination;
pub mod filename;
pub mod hang;
mod health;
pub mod host;
pub mod hostlist;
mod ids;
mod indices;
pub mod insight;
mod job;
pub mod lease;
mod license;
pub mod limits;
pub mod link;
pub mod mail;
mod memory;
pub mod mpi;
pub mod network;
mod node;
pub mod output;
pub mod pass;
mod pcie;
mod port;
pub mod preemption;
pub mod probe;
mod refusal;
pub mod report;
mod reputation;
mod request;
mod reservation;
pub mod roster;
pub mod settings;
pub mod sharing;
mod sparse;
mod spec;
mod step;
pub mod survey;
pub mod switches;
pub mod tasks;
pub mod text;
pub mod time;
pub mod timeline;
mod traffic;
pub mod upkeep;
mod usage;
pub mod variables;

pub use array::{Array, ArrayRequest, Element, JobRef, Shape};
pub use health::{Check, Finding, Hold, HoldOwner, Severity, Verdict};
pub use ids::{AttemptId, JobId, NodeName, StepId, User};
pub use indices::Indices;
pub use job::{Attempt, Cause, Ending, Exit, Fault, Forecast, Job, JobHold, JobState, Reason, Share, Stage};
pub use license::License;
pub use memory::Megabytes;
pub use node::{Node, NodeState, Presence, Resources, Vitals};
pub use pcie::PcieLink;
pub use port::{Counter, LinkLayer, Port, PortId, PortState, device_list, gigabits};
pub use refusal::{Refusal, SpellingError};
pub use reputation::{JobEnd, Reputation};
pub use request::{Gpus, Memory, NodeCount, Request, gpu_amount, gres_amount};
pub use reservation::{Reservation, ReservationFlag};
pub use spec::{Allocation, Batch, JobSpec, Payload, Warning};
pub use step::{Distribution, Step, StepRequest, StepShare};
pub use time::{TimeLimit, Timestamp};
pub use traffic::{Metered, NodeTraffic, Traffic};
pub use usage::{Spread, Usage};

/// The same cases on every run, so that a failure can be repeated.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() }
}
