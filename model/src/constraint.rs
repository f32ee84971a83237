//! `--constraint`: the features that a job's nodes must have.
//!
//! As in Slurm, `&` and `|` are read from left to right unless there are parentheses, and `[a|b]` wants all nodes to
//! have the same one of the two.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::SpellingError;

/// The features that a node gets from its ports.
pub const RDMA: &str = "rdma";
pub const INFINIBAND: &str = "ib";
pub const ROCE: &str = "roce";

const DEEPEST: usize = 16;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Constraint {
    text: String,
    /// One for each choice between brackets. All of a job's nodes must meet the same.
    alternatives: Vec<Expression>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Expression {
    Feature(String),
    Both(Box<[Expression; 2]>),
    Either(Box<[Expression; 2]>),
}

impl Expression {
    fn holds_if(&self, has: &dyn Fn(&str) -> bool) -> bool {
        match self {
            Expression::Feature(name) => has(name),
            Expression::Both(sides) => sides.iter().all(|side| side.holds_if(has)),
            Expression::Either(sides) => sides.iter().any(|side| side.holds_if(has)),
        }
    }

    /// Reads up to the end of `text` or a closing parenthesis, and gives the rest.
    fn read(text: &str, depth: usize) -> Option<(Expression, &str)> {
        let (mut whole, mut rest) = Expression::read_operand(text, depth)?;
        while let Some((operator @ ("&" | "," | "|"), after)) = rest.split_at_checked(1) {
            let (next, after) = Expression::read_operand(after, depth)?;
            let join = if operator == "|" { Expression::Either } else { Expression::Both };
            (whole, rest) = (join(Box::new([whole, next])), after);
        }
        Some((whole, rest))
    }

    fn read_operand(text: &str, depth: usize) -> Option<(Expression, &str)> {
        if let Some(inner) = text.strip_prefix('(') {
            let (expression, rest) = Expression::read(inner, depth.checked_sub(1)?)?;
            return Some((expression, rest.strip_prefix(')')?));
        }
        let (name, rest) = text.split_at(text.find(['&', ',', '|', ')']).unwrap_or(text.len()));
        is_feature_name(name).then(|| (Expression::Feature(name.into()), rest))
    }
}

pub fn is_feature_name(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|b| b.is_ascii_alphanumeric() || b"_-.=:".contains(&b))
}

impl Constraint {
    pub fn is_met_by(&self, features: &[String]) -> bool {
        self.holds_if(&|feature| features.iter().any(|had| had == feature))
    }

    /// The features that it mentions.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.text.split(['&', '|', ',', '(', ')', '[', ']']).filter(|name| is_feature_name(name))
    }

    /// Whether only nodes with RDMA can meet it.
    pub fn needs_fabric(&self) -> bool {
        !self.holds_if(&|feature| ![RDMA, INFINIBAND, ROCE].contains(&feature))
    }

    /// The constraints of which all of a job's nodes must meet one and the same.
    pub fn alternatives(&self) -> impl ExactSizeIterator<Item = Constraint> {
        self.alternatives.iter().map(|one| Constraint { text: self.text.clone(), alternatives: vec![one.clone()] })
    }

    /// Met by the nodes that meet both.
    pub fn and(&self, other: &Constraint) -> Constraint {
        let both = |a: &Expression, b: &Expression| Expression::Both(Box::new([a.clone(), b.clone()]));
        let pairs = self.alternatives.iter().flat_map(|a| other.alternatives.iter().map(move |b| both(a, b)));
        Constraint { text: format!("({self})&({other})"), alternatives: pairs.take(256).collect() }
    }

    fn holds_if(&self, has: &dyn Fn(&str) -> bool) -> bool {
        self.alternatives.iter().any(|alternative| alternative.holds_if(has))
    }
}

/// Splits at each `|` outside parentheses.
fn choices(text: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    text.split(move |c| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        c == '|' && depth == 0
    })
}

impl FromStr for Constraint {
    type Err = SpellingError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let whole = |text: &str| Expression::read(text, DEEPEST).filter(|(_, rest)| rest.is_empty()).map(|read| read.0);
        let read = || match text.split_once('[') {
            None => Some(vec![whole(text)?]),
            Some((before, rest)) => {
                let (inside, after) = rest.split_once(']')?;
                choices(inside).map(|choice| whole(&format!("{before}({choice}){after}"))).collect()
            }
        };
        let expected = match text.contains('*') {
            true => "implemented in Drover: a feature cannot have a count of nodes",
            false => "a list of features joined by '&' and '|'",
        };
        let alternatives = (text.len() <= crate::limits::TEXT).then(read).flatten();
        Ok(Constraint {
            text: text.into(),
            alternatives: alternatives.ok_or_else(|| SpellingError::new(text, expected))?,
        })
    }
}

impl fmt::Display for Constraint {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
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
        constraint.text
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn only_constraints_that_rule_out_ethernet_need_the_fabric() {
        for (text, needs) in [("rdma", true), ("big&ib", true), ("ib|roce", true), ("ib|big", false), ("big", false)] {
            assert_eq!(text.parse::<Constraint>().unwrap().needs_fabric(), needs, "{text}");
        }
    }

    #[test]
    fn operators_go_from_left_to_right() {
        for (text, is_met) in [("a|b&c", false), ("a|(b&c)", true), ("b&c|a", true), ("[b|a]&a", true), ("a,b", false)]
        {
            assert_eq!(text.parse::<Constraint>().unwrap().is_met_by(&["a".into()]), is_met, "{text}");
        }
        assert_eq!("x&[a|(b|c)]".parse::<Constraint>().unwrap().alternatives().len(), 2);
    }

    #[test]
    fn broken_forms_and_counts_are_refused() {
        for text in ["", "a&", "(a", "a)", "[a|b", "[a]&[b]", "a*2", &format!("{}a{}", "(".repeat(99), ")".repeat(99))]
        {
            assert!(text.parse::<Constraint>().is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn whatever_is_accepted_is_met_by_a_node_with_every_feature(text in r"([(\[]?[abé][)\]]?[&|]?){1,5}") {
            if let Ok(constraint) = text.parse::<Constraint>() {
                prop_assert!(constraint.holds_if(&|_| true) && !constraint.holds_if(&|_| false));
            }
        }
    }
}
