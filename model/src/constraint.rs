//! `--constraint`: the features that every node of a job must have.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::SpellingError;

/// The features that a node gets from its ports.
pub const RDMA: &str = "rdma";
pub const INFINIBAND: &str = "ib";
pub const ROCE: &str = "roce";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Constraint {
    /// `a&b`
    All(Vec<String>),
    /// `a|b`
    Any(Vec<String>),
}

pub fn is_feature_name(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|b| b.is_ascii_alphanumeric() || b"_-.=:".contains(&b))
}

impl Constraint {
    pub fn features(&self) -> &[String] {
        let (Constraint::All(features) | Constraint::Any(features)) = self;
        features
    }

    pub fn is_met_by(&self, features: &[String]) -> bool {
        self.holds_if(|feature| features.iter().any(|had| had == feature))
    }

    /// Whether only nodes with RDMA can meet it.
    pub fn needs_fabric(&self) -> bool {
        !self.holds_if(|feature| ![RDMA, INFINIBAND, ROCE].contains(&feature))
    }

    fn holds_if(&self, has: impl Fn(&str) -> bool) -> bool {
        match self {
            Constraint::All(features) => features.iter().all(|feature| has(feature)),
            Constraint::Any(features) => features.iter().any(|feature| has(feature)),
        }
    }
}

impl FromStr for Constraint {
    type Err = SpellingError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let constraint = match text.contains('|') {
            true => Constraint::Any(text.split('|').map(String::from).collect()),
            false => Constraint::All(text.split(['&', ',']).map(String::from).collect()),
        };
        match text.len() <= crate::limits::TEXT && constraint.features().iter().all(|name| is_feature_name(name)) {
            true => Ok(constraint),
            false => Err(SpellingError::new(text, "a list of features joined by either '&' or '|'")),
        }
    }
}

impl fmt::Display for Constraint {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.features().join(if matches!(self, Constraint::All(_)) { "&" } else { "|" }))
    }
}

impl TryFrom<String> for Constraint {
    type Error = SpellingError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<Constraint> for String {
    fn from(constraint: Constraint) -> String {
        constraint.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_constraints_that_rule_out_ethernet_need_the_fabric() {
        for (text, needs) in [("rdma", true), ("big&ib", true), ("ib|roce", true), ("ib|big", false), ("big", false)] {
            assert_eq!(text.parse::<Constraint>().unwrap().needs_fabric(), needs, "{text}");
        }
    }

    #[test]
    fn forms_that_are_not_implemented_are_refused() {
        for text in ["", "a&", "a&b|c", "[a|b]", "a*2"] {
            assert!(text.parse::<Constraint>().is_err(), "{text}");
        }
    }
}
