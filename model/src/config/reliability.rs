//! The settings about standby controllers, lost nodes and old records.

use std::time::Duration;

use super::file::File;
use super::source::{ConfigError, NameList, Source};
use super::values::{program, timeout};
use crate::text::excerpt;
use crate::time::parse_duration;

const MOST_CONTROLLERS: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reliability {
    /// The leader and its standbys, each as `HOST[:PORT]`.
    pub controllers: Vec<String>,
    pub fence_program: Option<String>,
    pub fence_timeout: Duration,
    /// When a job is taken to have stopped on a silent node though nothing shows it. `None` stands for never.
    pub assume_stopped_after: Option<Duration>,
    /// `None` stands for ever.
    pub keep_jobs: Option<Duration>,
    pub keep_audit: Option<Duration>,
}

impl Default for Reliability {
    fn default() -> Reliability {
        Reliability {
            controllers: Vec::new(),
            fence_program: None,
            fence_timeout: Duration::from_secs(60),
            assume_stopped_after: Some(Duration::from_secs(300)),
            keep_jobs: None,
            keep_audit: None,
        }
    }
}

impl Reliability {
    pub(super) fn read(&mut self, source: &Source, file: &File) -> Result<(), ConfigError> {
        if let Some(list) = &file.controllers {
            self.controllers = controllers(list.get_ref()).map_err(|error| source.error(list.span().start, error))?;
        }
        source.set(&mut self.fence_program, &file.fence_program, program)?;
        source.set(&mut self.fence_timeout, &file.fence_timeout, timeout)?;
        source.set(&mut self.assume_stopped_after, &file.assume_stopped_after, |text| span_or("never", text))?;
        source.set(&mut self.keep_jobs, &file.keep_jobs, lifetime)?;
        source.set(&mut self.keep_audit, &file.keep_audit, lifetime)
    }
}

fn span_or(endless: &str, text: &str) -> Result<Option<Duration>, String> {
    let span = (!text.eq_ignore_ascii_case(endless)).then(|| parse_duration(text));
    span.transpose().map_err(|error| format!("{error}, or \"{endless}\""))
}

/// A job's key goes with its record, and must outlast a command that still repeats the submission.
fn lifetime(text: &str) -> Result<Option<Duration>, String> {
    match span_or("forever", text)? {
        Some(span) if span < Duration::from_secs(3600) => Err("records are kept for at least 1h".into()),
        span => Ok(span),
    }
}

fn controllers(list: &NameList) -> Result<Vec<String>, String> {
    let addresses: Vec<&str> = match list {
        NameList::Joined(text) => text.split(',').map(str::trim).filter(|address| !address.is_empty()).collect(),
        NameList::Apart(addresses) => addresses.iter().map(|address| address.trim()).collect(),
    };
    match addresses.iter().find(|address| !is_address(address)) {
        Some(odd) => Err(format!("'{}' is not an IP address or a host name, with or without :PORT", excerpt(odd))),
        None if addresses.len() > MOST_CONTROLLERS => Err(format!("there are at most {MOST_CONTROLLERS} controllers")),
        None => Ok(addresses.into_iter().map(String::from).collect()),
    }
}

fn is_address(text: &str) -> bool {
    let (host, port) = text.split_once(':').unwrap_or((text, "1"));
    let is_label = |label: &str| !label.is_empty() && label.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'-');
    let is_named = host.len() < 254 && host.split('.').all(is_label) && port.parse::<u16>().is_ok();
    is_named || text.parse::<std::net::IpAddr>().is_ok() || text.parse::<std::net::SocketAddr>().is_ok()
}

#[cfg(test)]
mod tests {
    use crate::config::Config;

    #[test]
    fn controllers_are_a_list_or_joined_and_mistakes_name_their_line() {
        let read = |text| Config::default().with_file(text).map(|it| it.reliability).map_err(|it| it.to_string());
        let expected = ["head1", "10.0.0.2:9", "[::1]:9"];
        assert_eq!(read("controllers = ['head1', '10.0.0.2:9', '[::1]:9']").unwrap().controllers, expected);
        assert_eq!(read("controllers = 'head1, 10.0.0.2:9,[::1]:9'").unwrap().controllers, expected);
        assert_eq!(read("assume_stopped_after = 'never'\nkeep_jobs = 'forever'").unwrap().assume_stopped_after, None);
        for (text, words) in [
            ("\ncontrollers = ['head:x']", "line 2: 'head:x' is not"),
            ("keep_jobs = '5m'", "at least 1h"),
            ("assume_stopped_after = 'no'", "\"never\""),
        ] {
            assert!(read(text).is_err_and(|error| error.contains(words)), "{:?}", read(text));
        }
    }
}
