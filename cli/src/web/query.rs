//! What follows the `?` of a request. A parameter that its route does not know is an error.

use std::ops::RangeInclusive;

use drover_model::text::{excerpt, whole_number};

use super::problem::Problem;

pub struct Query(Vec<(String, String)>);

impl Query {
    pub fn read(text: &str, known: &[&str]) -> Result<Query, Problem> {
        let pairs = Vec::from_iter(url::form_urlencoded::parse(text.as_bytes()).into_owned());
        match pairs.iter().find(|(name, _)| !known.contains(&name.as_str())) {
            Some((name, _)) => Err(Problem::bad(format!("unknown parameter '{}'; known are {known:?}", excerpt(name)))),
            None => Ok(Query(pairs)),
        }
    }

    fn values(&self, name: &str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |pair| pair.0 == name).map(|pair| pair.1.as_str())
    }

    /// Of all its mentions, divided at commas and blanks.
    pub fn words(&self, name: &str) -> Vec<String> {
        let words = self.values(name).flat_map(|value| value.split(|c: char| c == ',' || c.is_whitespace()));
        words.filter(|word| !word.is_empty()).map(String::from).collect()
    }

    pub fn number(&self, name: &str, range: RangeInclusive<u32>) -> Result<Option<u32>, Problem> {
        let read = |text: &str| whole_number(text).filter(|number| range.contains(number));
        let out_of_range = || Problem::bad(format!("{name} must be from {} to {}", range.start(), range.end()));
        self.values(name).last().map(|text| read(text).ok_or_else(out_of_range)).transpose()
    }
}
