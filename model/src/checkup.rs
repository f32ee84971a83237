//! What `drover doctor` asks of the controller and of each node.

use crate::{NodeName, Refusal, Timestamp, limits};

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// A node looks for no file but one whose name begins so.
pub const MARKER_PREFIX: &str = ".drover-doctor-";

pub const VERBS_LIBRARY: &str = "libibverbs.so.1";
pub const PMIX_LIBRARY: &str = "libpmix.so.2";

/// A daemon's version and clock.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Greeting {
    pub version: String,
    pub now: Timestamp,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CheckupRequest {
    pub users: Vec<String>,
    pub names: Vec<NodeName>,
    /// A file that the caller has just made, which a node sees if its directory is shared.
    pub marker: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Checkup {
    pub greeting: Greeting,
    /// Those of the users whom the node knows.
    pub users: Vec<crate::User>,
    /// The names that lead nowhere, or only to loopback.
    pub unresolved: Vec<NodeName>,
    /// `None` if the node may not look, or the file system does not answer.
    pub sees_marker: Option<bool>,
    pub missing_libraries: Vec<String>,
    /// It is open for a few seconds, as those of a job's ranks would be.
    pub spare_port: Option<u16>,
}

impl Greeting {
    pub fn at(now: Timestamp) -> Greeting {
        Greeting { version: VERSION.into(), now }
    }
}

impl CheckupRequest {
    pub const MAX_USERS: usize = 1000;
    pub const MAX_NAMES: usize = 32;

    pub fn check_limits(&self) -> Result<(), Refusal> {
        limits::check_count("users", self.users.len(), CheckupRequest::MAX_USERS)?;
        limits::check_count("names", self.names.len(), CheckupRequest::MAX_NAMES)?;
        let is_marker = |path: &String| path.rsplit_once('/').is_some_and(|(_, name)| name.starts_with(MARKER_PREFIX));
        match self.marker.iter().all(is_marker) {
            true => Ok(()),
            false => Err(Refusal::invalid(format!("A marker's name begins with {MARKER_PREFIX}"))),
        }
    }
}
