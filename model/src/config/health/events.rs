//! `[health.events]` and `[health.alerts]`: how much of the timeline is kept, and who is told of it.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::Deserialize;
use url::Url;

use crate::config::source::{ConfigError, Source, Text};
use crate::config::values::{program, timeout};
use crate::text::{excerpt, whole_number};
use crate::time::parse_duration;
use crate::timeline::EntryKind;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retention {
    pub keep: Duration,
    /// The most entries that are kept.
    pub limit: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Alerts {
    pub webhook: Option<Webhook>,
    /// The authorities that may vouch for the webhook, in place of the system's.
    pub ca_file: Option<String>,
    pub program: Option<String>,
    pub kinds: Vec<EntryKind>,
    /// How long an entry waits for others that can share its alert.
    pub gather: Duration,
    /// For each try.
    pub timeout: Duration,
    pub retry_for: Duration,
}

/// Whoever knows such a URL can post to it, so only its scheme, host and port are ever shown.
#[derive(Clone, PartialEq, Eq)]
pub struct Webhook(Url);

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(super) struct EventsTable {
    /// Older events are deleted, once a minute. Default: `"90d"`
    keep: Option<Text>,
    /// So are the oldest beyond this number. Default: `1000000`
    limit: Option<Text>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(super) struct AlertsTable {
    /// An `https://` or `http://` URL to post to. `USER:PASSWORD@` in it becomes basic authentication. Default: none
    webhook: Option<Text>,
    /// A PEM file of the only authorities that may vouch for the webhook. Default: the system's authorities
    ca_file: Option<Text>,
    /// A file, directory or pattern, as for [hooks](hooks.md). Default: none
    program: Option<Text>,
    /// The kinds of event that raise an alert. Default: [as listed](events.md)
    kinds: Option<Vec<Text>>,
    /// How long an event waits for others that can share its alert. Default: `"10s"`
    gather: Option<Text>,
    /// For each try; in a test at most 15 s. Default: `"10s"`
    timeout: Option<Text>,
    /// For how long after it was raised an alert is tried again. Default: `"15m"`
    retry_for: Option<Text>,
}

impl Default for Retention {
    fn default() -> Self {
        Retention { keep: Duration::from_secs(90 * 86_400), limit: 1_000_000 }
    }
}

impl Default for Alerts {
    fn default() -> Self {
        use EntryKind::*;
        Alerts {
            webhook: None,
            ca_file: None,
            program: None,
            kinds: vec![Hold, Drain, Return, Outbreak, OutbreakOver, Hung, RepairFailed],
            gather: Duration::from_secs(10),
            timeout: Duration::from_secs(10),
            retry_for: Duration::from_secs(15 * 60),
        }
    }
}

impl Retention {
    pub(super) fn read(&mut self, source: &Source, table: &EventsTable) -> Result<(), ConfigError> {
        source.set(&mut self.keep, &table.keep, |text| match parse_duration(text) {
            Ok(Duration::ZERO) => Err("events must be kept for some time".into()),
            other => other.map_err(|error| error.to_string()),
        })?;
        source.set(&mut self.limit, &table.limit, |text| {
            let limit = whole_number(text).filter(|limit| *limit > 0);
            limit.ok_or_else(|| format!("'{}' is not a number of events above zero", excerpt(text)))
        })
    }
}

impl Alerts {
    pub(super) fn read(&mut self, source: &Source, table: &AlertsTable) -> Result<(), ConfigError> {
        source.set(&mut self.webhook, &table.webhook, |text| (!text.is_empty()).then(|| text.parse()).transpose())?;
        source.set(&mut self.ca_file, &table.ca_file, program)?;
        source.set(&mut self.program, &table.program, program)?;
        if let Some(names) = &table.kinds {
            self.kinds = names.iter().map(|name| source.read(name, str::parse)).collect::<Result<_, _>>()?;
        }
        source.set(&mut self.gather, &table.gather, parse_duration)?;
        source.set(&mut self.timeout, &table.timeout, timeout)?;
        source.set(&mut self.retry_for, &table.retry_for, parse_duration)
    }

    pub fn are_wanted(&self) -> bool {
        self.webhook.is_some() || self.program.is_some()
    }
}

impl Webhook {
    pub fn secret_url(&self) -> &Url {
        &self.0
    }
}

impl FromStr for Webhook {
    type Err = String;

    fn from_str(text: &str) -> Result<Webhook, String> {
        if !["http://", "https://"].iter().any(|scheme| text.starts_with(scheme)) {
            return Err("the webhook must be a URL that starts with https:// or http://".into());
        }
        // The parser would drop or escape them, and the alerts go to a URL that nobody meant.
        if text.contains(|c: char| c.is_whitespace() || c.is_control()) {
            return Err("the webhook's URL has a blank in it".into());
        }
        Url::parse(text).map(Webhook).map_err(|error| format!("the webhook's URL cannot be read: {error}"))
    }
}

impl fmt::Display for Webhook {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0.origin().ascii_serialization())
    }
}

impl fmt::Debug for Webhook {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use crate::config::Config;

    fn read(lines: &str) -> Result<Config, String> {
        Config::default().with_file(lines).map_err(|error| error.to_string())
    }

    #[test]
    fn a_webhook_shows_only_its_origin_and_can_be_taken_away() {
        let config = read("[health.alerts]\nwebhook = 'https://ada:s3cr3t@chat.example:8443/s3cr3t?s3cr3t'").unwrap();
        assert_eq!(config.health.alerts.webhook.as_ref().unwrap().to_string(), "https://chat.example:8443");
        assert!(!format!("{config:?}").contains("s3cr3t"));
        assert_eq!(config.with_file("[health.alerts]\nwebhook = ''"), Ok(Config::default()));
    }

    #[test]
    fn errors_name_the_cause_and_never_the_url() {
        let cases = [
            ("[health.alerts]\nwebhook = 'chat.example/s3cr3t'", "starts with https:// or http://"),
            ("[health.alerts]\nwebhook = 'https://chat.example:port/s3cr3t'", "invalid port number"),
            ("[health.alerts]\nwebhook = 'https://chat.example/s3cr3t x'", "has a blank"),
            ("[health.alerts]\nwebhook = https://chat.example/s3cr3t", "in straight quotes"),
            ("[health.alerts]\nprogram = 'https://chat.example/s3cr3t'", "not an absolute path"),
            ("[health]\nalerts = 'https://chat.example/s3cr3t'", "expected a table"),
            ("webhook = 'https://chat.example/s3cr3t'", "belongs under [health.alerts]"),
            ("[health.alerts]\nkinds = ['holds']", "'holds' is not a kind of event"),
            ("[health.alerts]\ntimeout = '0s'", "above zero"),
            ("[health.events]\nlimit = 0", "above zero"),
            ("[health.events]\nkeep = '0d'", "for some time"),
        ];
        for (lines, words) in cases {
            let error = read(lines).unwrap_err();
            assert!(error.contains(words) && !error.contains("s3cr3t"), "{error}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_damaged_line_never_shows_the_secret(at in 0usize..32, cut in 0usize..3, added in "[ -~]{0,2}") {
            let head = "webhook = \"https://chat.example/hooks/";
            let line = format!("{}{added}{}s3cr3t\"", &head[..at], &head[at + cut..]);
            let outcome = format!("{:?}", read(&format!("[health.alerts]\n{line}")));
            prop_assert!(!outcome.contains("s3cr3t"), "{line}: {outcome}");
        }
    }
}
