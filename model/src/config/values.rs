//! The spellings that only the configuration file has.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use super::mistakes::is_invisible;
use super::{CONTROLLER_PORT, check_patience};
use crate::constraint::is_feature_name;
use crate::text::{excerpt, whole_number};
use crate::time::parse_duration;
use crate::{Indices, Megabytes, NodeName, SpellingError, hostlist};

pub fn name(text: &str) -> Result<String, String> {
    match is_feature_name(text) && text.len() <= 64 {
        true => Ok(text.into()),
        false => Err(format!("'{}' is not a name of up to 64 letters, digits and signs (_-.=:)", excerpt(text))),
    }
}

/// The message leaves the URL out, because it may hold a password.
pub fn database_url(text: &str) -> Result<String, &'static str> {
    match ["sqlite://", "postgres://", "postgresql://"].iter().any(|scheme| text.starts_with(scheme)) {
        true => Ok(text.into()),
        false => Err("the database must be a URL that starts with sqlite:// or postgres://"),
    }
}

pub fn address(text: &str) -> Result<SocketAddr, String> {
    let with_default_port = |_| text.parse().map(|ip: IpAddr| (ip, CONTROLLER_PORT).into());
    text.parse()
        .or_else(with_default_port)
        .map_err(|_| format!("'{}' is not an address such as 0.0.0.0:7817", excerpt(text)))
}

pub fn some_nodes(text: &str) -> Result<Vec<NodeName>, String> {
    let nodes = hostlist::expand_set(text).map_err(|error| error.to_string())?;
    Some(nodes).filter(|nodes| !nodes.is_empty()).ok_or_else(|| "name some nodes, or say \"ALL\"".into())
}

/// An empty text takes away what an earlier file has set.
pub fn program(text: &str) -> Result<Option<String>, String> {
    match text {
        "" => Ok(None),
        _ if text.starts_with('/') && !text.contains(|c: char| c.is_control() || is_invisible(c)) => {
            Ok(Some(text.into()))
        }
        _ => Err(format!("'{}' is not an absolute path", excerpt(text))),
    }
}

pub fn timeout(text: &str) -> Result<Duration, String> {
    let timeout = parse_duration(text).map_err(|error| error.to_string())?;
    Some(timeout).filter(|timeout| !timeout.is_zero()).ok_or_else(|| "a timeout must be above zero".into())
}

/// Commands give up on an answer after 20 s, and could then not say what became of the job.
pub fn filter_timeout(text: &str) -> Result<Duration, String> {
    let is_bearable = |timeout: &Duration| *timeout <= Duration::from_secs(15);
    Some(timeout(text)?).filter(is_bearable).ok_or_else(|| "commands wait for a submit filter for at most 15s".into())
}

/// Zero stands for no default, as in Slurm.
pub fn default_memory(text: &str) -> Result<Option<Megabytes>, SpellingError> {
    Ok(Some(text.parse()?).filter(|amount| *amount > Megabytes(0)))
}

pub fn array_size(text: &str) -> Result<u32, String> {
    let most = Indices::LARGEST + 1;
    whole_number(text)
        .filter(|size| *size <= most)
        .ok_or_else(|| format!("'{}' is not a size up to {most}", excerpt(text)))
}

pub fn ceiling(text: &str) -> Result<u32, SpellingError> {
    let count = whole_number(text).filter(|count| *count > 0);
    count.ok_or_else(|| SpellingError::new(text, format!("a number from 1 to {}", u32::MAX)))
}

/// The priority that a job is shown with falls with its id, from about four thousand million.
pub fn first_job_id(text: &str) -> Result<u32, SpellingError> {
    const HIGHEST: u32 = 2_000_000_000;
    let id = whole_number(text).filter(|id| (1..=HIGHEST).contains(id));
    id.ok_or_else(|| SpellingError::new(text, format!("a job id from 1 to {HIGHEST}")))
}

pub fn patience(text: &str) -> Result<Option<Duration>, String> {
    let patience = parse_duration(text).map_err(|error| error.to_string())?;
    check_patience(patience).map(|()| Some(patience))
}
