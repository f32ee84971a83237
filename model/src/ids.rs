//! The names of things.

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::SpellingError;
use crate::text::whole_number;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct JobId(pub u64);

impl JobId {
    /// The databases' integers are signed.
    pub const MAX: JobId = JobId(i64::MAX as u64);
}

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for JobId {
    type Err = SpellingError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let id = whole_number(text).map(JobId).filter(|id| *id <= JobId::MAX);
        id.ok_or_else(|| SpellingError::new(text, "a job id"))
    }
}

/// One run of a job. The first has number 0, and each requeue adds one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct AttemptId {
    pub job: JobId,
    pub number: u32,
}

impl fmt::Display for AttemptId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}-{}", self.job, self.number)
    }
}

impl FromStr for AttemptId {
    type Err = SpellingError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.split_once('-')
            .and_then(|(job, number)| Some(AttemptId { job: job.parse().ok()?, number: whole_number(number)? }))
            .ok_or_else(|| SpellingError::new(text, "an attempt"))
    }
}

/// The batch script, or one `srun`, within an attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StepId {
    Batch,
    Number(u32),
}

impl fmt::Display for StepId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            StepId::Batch => f.write_str("batch"),
            StepId::Number(number) => number.fmt(f),
        }
    }
}

impl FromStr for StepId {
    type Err = SpellingError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "batch" => Ok(StepId::Batch),
            _ => whole_number(text).map(StepId::Number).ok_or_else(|| SpellingError::new(text, "a step id")),
        }
    }
}

/// A node's name: valid in a certificate, a file name and a host list. `node2` sorts before `node10`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct NodeName(Arc<str>);

impl NodeName {
    pub const LONGEST: usize = 63;

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The name without its trailing digits, and those digits.
    pub fn split_number(&self) -> (&str, &str) {
        self.0.split_at(self.0.bytes().rposition(|byte| !byte.is_ascii_digit()).map_or(0, |last| last + 1))
    }
}

impl Ord for NodeName {
    fn cmp(&self, other: &Self) -> Ordering {
        if Arc::ptr_eq(&self.0, &other.0) {
            return Ordering::Equal;
        }
        let ((stem, digits), (other_stem, other_digits)) = (self.split_number(), other.split_number());
        (stem, digits.len(), digits).cmp(&(other_stem, other_digits.len(), other_digits))
    }
}

impl PartialOrd for NodeName {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for NodeName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for NodeName {
    type Err = SpellingError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_label = |label: &str| {
            let allowed = label.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-' || b == b'_');
            allowed && !label.is_empty() && !label.starts_with('-') && !label.ends_with('-')
        };
        if text.len() <= NodeName::LONGEST && text.split('.').all(is_label) {
            Ok(NodeName(text.into()))
        } else {
            Err(SpellingError::new(text, "a node name (up to 63 letters, digits, '_', and inner '-' and '.')"))
        }
    }
}

impl TryFrom<String> for NodeName {
    type Error = SpellingError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

/// A Unix user, as the kernel of the calling host reported it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct User {
    pub uid: u32,
    pub gid: u32,
    pub name: String,
}

impl User {
    /// Whether both are one person, though different hosts may have named them. A host that knows no name for a uid
    /// gives the number, and then cannot mean anybody else.
    pub fn is(&self, other: &User) -> bool {
        let is_nameless = |user: &User| user.name.parse() == Ok(user.uid);
        self.uid == other.uid && (self.name == other.name || is_nameless(self) || is_nameless(other))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_uid_under_two_names_is_two_people() {
        let user = |(uid, name): (u32, &str)| User { uid, gid: 0, name: name.into() };
        let is_ada = |other| user((1000, "ada")).is(&user(other));
        assert_eq!(
            [(1000, "ada"), (1000, "1000"), (1000, "bob"), (1001, "ada")].map(is_ada),
            [true, true, false, false]
        );
    }

    #[test]
    fn node_names_sort_by_number() {
        let mut names = ["node10", "gpu1", "node2", "node"].map(|name| name.parse::<NodeName>().unwrap());
        names.sort();
        assert_eq!(names.map(|name| name.to_string()), ["gpu1", "node", "node2", "node10"]);
    }

    #[test]
    fn node_names_cannot_be_paths_or_lists() {
        for text in ["", "..", "a/b", "a,b", "a b", "-a", "a.", "n[1]", &"x".repeat(64)] {
            assert!(text.parse::<NodeName>().is_err(), "{text}");
        }
    }
}
