//! What lets a command reach a job's nodes.

use crate::tasks::{Access, SignedCredential};
use crate::{Job, JobId, Step, StepId};
use std::net::SocketAddr;

/// What an `srun` or `salloc` looks after: a step, or the job that it made. If the command dies, that is cancelled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Charge {
    pub attempt: crate::AttemptId,
    pub step: Option<StepId>,
}

/// A step that may now be launched.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Grant {
    pub cluster: String,
    pub job: Job,
    pub step: Step,
    /// One for each of the step's shares.
    pub tickets: Vec<Ticket>,
    /// The site's default.
    pub mpi: crate::mpi::Mpi,
}

/// Asks for tickets to a job's nodes that start nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Visit {
    pub job: JobId,
    /// Without it, the grant is for all of the job's nodes.
    pub step: Option<StepId>,
    pub access: Access,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ticket {
    pub address: SocketAddr,
    pub credential: SignedCredential,
    /// For the node's children in the step's tree, if it has any.
    pub exchange: Option<SignedCredential>,
}
