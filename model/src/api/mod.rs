//! What commands ask the controller, and what it answers.

mod changes;
mod cluster;
mod grants;
mod listing;
mod submission;

use std::time::Duration;

pub use changes::{
    Edit, JobChange, JobRefusal, NodeChange, NodeEdit, Requeue, SignalRequest, SiteChange, SiteKind, Verb,
};
pub use cluster::{Calls, Cluster, LicenseUse, NodeStatus, Statistics};
pub use grants::{Charge, Grant, Ticket, Visit};
pub use listing::{HistoryQuery, JobFilter, JobRecord, RECENT};
pub use submission::{Submission, Submitted, Trial};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TokenRequest {
    /// It may be `roster::FOREVER`.
    pub lifetime: Duration,
    /// A host list. The token is for these names alone, and may take them over from earlier machines.
    pub node: Option<String>,
}
