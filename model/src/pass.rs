//! Passes, with which browsers and programs act as a user of the commands.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Timestamp;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PassKind {
    /// It can be traded once for a browser's session.
    SignIn,
    Api,
    /// It reads the metrics and nothing else, and so need not expire.
    Metrics,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PassRequest {
    pub kind: PassKind,
    /// Only for the API.
    pub lifetime: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct IssuedPass {
    /// Of the dashboard, without a slash at the end.
    pub url: String,
    pub secret: String,
    pub expires: Option<Timestamp>,
}
