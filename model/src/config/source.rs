//! Reads values from the configuration's text, and knows the line on which each stands.

use std::collections::BTreeMap;

use serde::Deserialize;
use toml::Spanned;

use super::file::File;
use super::values::name;
use crate::text::{excerpt, nearest};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {message}")]
pub struct ConfigError {
    pub line: usize,
    pub message: String,
}

/// A value that has a spelling of its own. A bare number is taken as its digits, so `max_time = 60` works.
pub type Text = Spanned<Scalar>;

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected text in quotes")]
pub enum Scalar {
    Text(String),
    Number(u64),
}

pub type Names = Spanned<NameList>;

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a list of names in quotes")]
pub enum NameList {
    Joined(String),
    Apart(Vec<String>),
}

/// The file's text, in which each value has a place.
pub struct Source<'a>(&'a str);

impl<'a> Source<'a> {
    pub fn parse(text: &'a str) -> Result<(Source<'a>, File), ConfigError> {
        let source = Source(text.trim_start_matches('\u{feff}'));
        let file = toml::from_str(source.0)
            .map_err(|error| source.error(error.span().map_or(0, |span| span.start), explain(error.message())))?;
        Ok((source, file))
    }

    pub fn error(&self, offset: usize, message: impl ToString) -> ConfigError {
        let line = 1 + self.0.bytes().take(offset).filter(|byte| *byte == b'\n').count();
        ConfigError { line, message: message.to_string() }
    }

    pub fn key(&self, key: &Spanned<String>) -> Result<String, ConfigError> {
        name(key.get_ref()).map_err(|message| self.error(key.span().start, message))
    }

    /// Changes `setting` if the file has a value for it.
    pub fn set<T, E: ToString>(
        &self,
        setting: &mut T,
        value: &Option<Text>,
        parse: impl Fn(&str) -> Result<T, E>,
    ) -> Result<(), ConfigError> {
        if let Some(value) = value {
            *setting = self.read(value, parse)?;
        }
        Ok(())
    }

    pub fn read<T, E: ToString>(
        &self,
        value: &Text,
        parse: impl FnOnce(&str) -> Result<T, E>,
    ) -> Result<T, ConfigError> {
        let parsed = match value.get_ref() {
            Scalar::Text(text) => parse(text.trim()),
            Scalar::Number(number) => parse(&number.to_string()),
        };
        parsed.map_err(|error| self.error(value.span().start, error))
    }
}

pub fn in_written_order<T>(tables: &BTreeMap<Spanned<String>, T>) -> Vec<(&Spanned<String>, &T)> {
    let mut tables: Vec<_> = tables.iter().collect();
    tables.sort_by_key(|(key, _)| key.span().start);
    tables
}

/// Turns serde's "unknown field `a`, expected one of `b`, `c`" into a suggestion.
fn explain(message: &str) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    match quoted
        .next()
        .filter(|_| message.starts_with("unknown field"))
        .and_then(|key| Some((key, nearest(key, quoted)?)))
    {
        Some((key, known)) => format!("unknown key '{}'; the nearest known key is '{known}'", excerpt(key)),
        None => message
            .replace("expected u32", "expected a whole number")
            .replace("expected a boolean", "expected true or false"),
    }
}
