//! Reading a batch job's output from the node that wrote it.

use std::net::SocketAddr;

use crate::tasks::SignedCredential;
use crate::{JobId, NodeName, User};

/// The most that one call reads.
pub const CHUNK: u64 = 1 << 20;

/// It begins what the controller signs, and no step's credential begins so.
pub const PERMIT_MARK: &[u8] = b"output\0";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OutputVisit {
    pub job: JobId,
    pub is_stderr: bool,
}

/// Lets a user read one file on one node, with their own rights.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OutputPermit {
    pub owner: User,
    pub node: NodeName,
    pub path: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OutputTicket {
    pub node: NodeName,
    pub address: SocketAddr,
    pub permit: SignedCredential,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OutputQuery {
    pub permit: SignedCredential,
    pub offset: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct OutputChunk {
    pub data: Vec<u8>,
    /// Of the whole file.
    pub size: u64,
    /// Why it could not be read.
    pub failure: Option<String>,
}
