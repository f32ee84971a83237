//! The `Key=value` words of a command.

use drover_model::settings::Settings;
use drover_transport::now;
use jiff::tz::TimeZone;

use super::keys::Keys;
use crate::failure::Failure;
use crate::slurm::keywords::abbreviates;

/// Each key, with its value if it has one.
pub struct Words<'a>(Vec<(&'a str, Option<&'a str>)>);

impl<'a> Words<'a> {
    /// A command may begin as `job 12` in place of `job=12`, or with a bare `reservation`.
    pub fn read(typed: &[&'a str]) -> Words<'a> {
        let split = |word: &&'a str| word.split_once('=').map_or((*word, None), |(key, value)| (key, Some(value)));
        let mut words: Vec<_> = typed.iter().map(split).collect();
        match words[..] {
            [(entity, None), (name, None), ..] => drop(words.splice(..2, [(entity, Some(name))])),
            [(entity, None), ..] => words[0] = (entity, Some("")),
            _ => {}
        }
        Words(words)
    }

    /// Takes out each word whose key abbreviates `keyword`, and gives the last one's value.
    pub fn take(&mut self, keyword: &str) -> Option<&'a str> {
        let taken = self.0.extract_if(.., |(key, value)| value.is_some() && abbreviates(key, keyword));
        let value = taken.last()?.1?;
        Some(value.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(value))
    }

    /// Lets `key` stand alone, for an empty value.
    pub fn allow_bare(&mut self, key: &str) {
        for (_, value) in self.0.iter_mut().filter(|(typed, _)| typed.eq_ignore_ascii_case(key)) {
            value.get_or_insert("");
        }
    }

    /// Turns the key `other` into `key`, whatever its value or only if that is `value`.
    pub fn respell(&mut self, other: &str, value: Option<&str>, key: &'static str) {
        for (typed, given) in self.0.iter_mut().filter(|(typed, _)| typed.eq_ignore_ascii_case(other)) {
            if value.is_none_or(|value| given.is_some_and(|given| given.eq_ignore_ascii_case(value))) {
                *typed = key;
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The words that were not taken and that ask for something, each under the one of `keys` that it abbreviates.
    pub fn into_settings(self, keys: &Keys) -> Result<Settings, Failure> {
        let mut words = Vec::new();
        for (typed, value) in self.0 {
            let (key, sign) = typed.split_at(typed.trim_end_matches(['+', '-']).len());
            let signed = value.map(|value| format!("{sign}{value}"));
            if let Some(key) = keys.resolve(key, signed.as_deref())? {
                words.push(format!("{key}{sign}={}", value.unwrap_or_default()));
            }
        }
        Settings::read(words.iter().map(String::as_str), now(), &TimeZone::system())
            .map_err(|refusal| aborted(format!("Invalid input: {refusal}")))
    }
}

pub fn aborted(why: impl std::fmt::Display) -> Failure {
    Failure::new(format!("{why}\nRequest aborted"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::super::keys::OF_JOBS;
    use super::*;

    #[test]
    fn the_entity_may_stand_apart_from_its_name() {
        let mut words = Words::read(&["job", "12", "timel+=5"]);
        assert_eq!(words.take("JOBid"), Some("12"));
        let settings = words.into_settings(&OF_JOBS).unwrap().items;
        assert_eq!((settings[0].key.as_str(), settings[0].value.as_str()), ("TimeLimit", "+5"));
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), ..Config::default() })]

        #[test]
        fn no_word_is_dropped(rest in prop::collection::vec(r#"(nice|comm|start|é|)[+-]?=?(now|"|5|)"#, 0..4)) {
            let typed: Vec<&str> = ["job=1"].into_iter().chain(rest.iter().map(String::as_str)).collect();
            let mut words = Words::read(&typed);
            prop_assert_eq!(words.take("JOBid"), Some("1"));
            prop_assert!(words.into_settings(&OF_JOBS).map_or(true, |settings| settings.items.len() == rest.len()));
        }
    }
}
