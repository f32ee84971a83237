//! Why something was not accepted.

use crate::text::{excerpt, likely};

/// Text that does not spell what it should.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("'{text}' is not {expected}")]
pub struct SpellingError {
    text: String,
    expected: String,
}

impl SpellingError {
    pub fn new(text: &str, expected: impl Into<String>) -> Self {
        SpellingError { text: excerpt(text), expected: expected.into() }
    }
}

/// The controller's answer to a request that it did not carry out. Nothing has changed.
///
/// Each text begins with Slurm's words for the case, because programs match them.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("Invalid job id specified")]
    UnknownJob,
    #[error("Job/step already completing or completed")]
    AlreadyEnded,
    #[error("Access/permission denied: {0}")]
    Denied(String),
    /// The same request may succeed once other steps have ended.
    #[error("Requested nodes are busy")]
    Busy,
    #[error("{0}")]
    Invalid(String),
}

impl Refusal {
    pub fn invalid(text: impl Into<String>) -> Self {
        Refusal::Invalid(text.into())
    }

    /// A request that the nodes could never meet, with the limit that it exceeds.
    pub fn unavailable(limit: impl std::fmt::Display) -> Self {
        Refusal::Invalid(format!("Requested node configuration is not available: {limit}"))
    }

    /// Adds the one of `known` that `typed` is probably a slip for.
    pub fn suggesting<'a>(self, typed: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        match (self, likely(typed, known)) {
            (Refusal::Invalid(text), Some(meant)) => Refusal::Invalid(format!("{text}; did you mean '{meant}'?")),
            (refusal, _) => refusal,
        }
    }

    pub fn unknown_partition(name: &str) -> Self {
        Refusal::Invalid(format!("Invalid partition name specified: {}", excerpt(name)))
    }

    pub fn unknown_reservation(name: &str) -> Self {
        Refusal::Invalid(format!("Requested reservation is invalid: there is none named {}", excerpt(name)))
    }

    pub fn unknown_node(name: impl std::fmt::Display) -> Self {
        Refusal::Invalid(format!("Invalid node name specified: {name}"))
    }
}

impl From<SpellingError> for Refusal {
    fn from(error: SpellingError) -> Refusal {
        Refusal::Invalid(error.to_string())
    }
}
