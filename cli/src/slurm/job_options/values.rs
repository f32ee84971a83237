//! The values of the shared options. Where Slurm has its own words or exit status for a bad one, they are kept.

use std::io::Read;
use std::time::Duration;

use drover_model::binding::Dealing;
use drover_model::constraint::Constraint;
use drover_model::dependency::Dependency;
use drover_model::text::{excerpt, joined, whole_number};
use drover_model::{Distribution, NodeCount, NodeName, SpellingError, Timestamp, Warning, hostlist, limits};

use super::{Command, Spreading};
use crate::failure::Failure;
use crate::options::Bad;
use crate::options::values::{count, signal, yes_or_no};

/// An empty value, as an unset shell variable gives, takes the option back.
pub fn optional(text: &str) -> Option<String> {
    (!text.is_empty()).then(|| text.into())
}

pub fn file(text: &str) -> Result<String, SpellingError> {
    optional(text).ok_or_else(|| SpellingError::new(text, "a file name"))
}

/// What templates and shared scripts have for an address: `$USER@site.edu`, `%u@site.edu`, `<email>`.
pub fn is_placeholder(address: &str) -> bool {
    address.starts_with(['$', '%', '<', '{', '[']) && !address.contains(['(', '`'])
}

pub fn number(option: &str, text: &str) -> Result<u32, Bad> {
    count(text.trim()).map_err(|_| {
        let (text, most) = (excerpt(text), limits::COUNT);
        Bad::Other(Failure::new(format!("Invalid numeric value \"{text}\" for --{option}. It goes from 1 to {most}")))
    })
}

pub fn nodes(text: &str) -> Result<NodeCount, Bad> {
    text.trim().parse().map_err(|_| {
        let ends = text.split_once('-').and_then(|(min, max)| whole_number::<u32>(min).zip(whole_number::<u32>(max)));
        let message = match ends {
            Some((min, max)) if max < min => format!("Maximum node count {max} is less than minimum node count {min}"),
            _ => format!("\"{}\" is not a valid node count, such as 2 or 2-4", excerpt(text)),
        };
        Bad::Other(Failure::new(message).with_status(255))
    })
}

pub fn instant(text: &str) -> Result<Timestamp, SpellingError> {
    Timestamp::parse_ahead(text, drover_transport::now(), &jiff::tz::TimeZone::system())
}

pub fn constraint(command: Command, text: &str) -> Result<Option<Constraint>, Bad> {
    let refusal = |error| Bad::Other(command.refusal(format!("Invalid feature specification: {error}")));
    optional(text).map(|text| text.parse().map_err(refusal)).transpose()
}

pub fn dependency(command: Command, text: &str) -> Result<Option<Dependency>, Bad> {
    let refusal = |error| Bad::Other(command.refusal(format!("Job dependency problem: {error}")));
    optional(text).filter(|text| text != "0").map(|text| text.parse().map_err(refusal)).transpose()
}

/// A host list, or the path of a file that holds one.
pub fn hosts(command: Command, text: &str) -> Result<Vec<NodeName>, Bad> {
    let refusal = |error| Bad::Other(command.refusal(format!("Invalid node name specified: {error}")));
    if text.contains('/') { host_file(text) } else { hostlist::expand(text).map_err(refusal) }
}

/// Host lists, with `#` for comments, and `NAME*3` for a name that comes three times.
pub fn host_file(path: &str) -> Result<Vec<NodeName>, Bad> {
    let mut text = String::new();
    let read =
        std::fs::File::open(path).and_then(|file| file.take(limits::SCRIPT as u64 + 1).read_to_string(&mut text));
    let bad = |why: &dyn std::fmt::Display| Bad::Value(format!("{}: {why}", excerpt(path)));
    limits::check_size("file", read.map_err(|error| bad(&error))?, limits::SCRIPT).map_err(|error| bad(&error))?;
    let mut names = Vec::new();
    for (line, number) in text.trim_start_matches('\u{feff}').lines().zip(1..) {
        for item in drover_model::text::items(line.split('#').next().unwrap_or_default()) {
            let (list, times) = item.split_once('*').unwrap_or((item, "1"));
            let read = hostlist::expand(list).and_then(|listed| Ok((listed, count(times)? as usize)));
            let (listed, times) = read.map_err(|error| bad(&format_args!("line {number}: {error}")))?;
            if names.len() + listed.len() * times > limits::COUNT as usize {
                return Err(bad(&format_args!("it has more than {} names", limits::COUNT)));
            }
            names.extend(listed.into_iter().flat_map(|name| std::iter::repeat_n(name, times)));
        }
    }
    if names.is_empty() { Err(bad(&"it names no node")) } else { Ok(names) }
}

pub fn distribution(text: &str) -> Result<Spreading, SpellingError> {
    let bad = || SpellingError::new(text, "block, cyclic, plane=SIZE or arbitrary, as in cyclic or block:block");
    let lower = text.to_lowercase();
    let (methods, packing) = lower.split_once(',').map_or((lower.as_str(), None), |(all, last)| (all, Some(last)));
    let (methods, packing) =
        if ["pack", "nopack"].contains(&methods) { ("*", Some(methods)) } else { (methods, packing) };
    let levels: Vec<&str> = methods.split(':').collect();
    let (name, size) = levels[0].split_once('=').map_or((levels[0], None), |(name, size)| (name, Some(size.into())));
    let over_nodes = match (name, size) {
        ("*" | "block", None) if packing == Some("pack") => Distribution::Packed,
        ("*" | "block", None) => Distribution::Block,
        ("cyclic", None) => Distribution::Cyclic,
        ("arbitrary" | "hostfile", None) => Distribution::Arbitrary,
        ("plane", size) => {
            let size: Option<String> = size.or_else(|| std::env::var("SLURM_DIST_PLANESIZE").ok());
            Distribution::Plane(size.and_then(|size| count(&size).ok()).ok_or_else(bad)?)
        }
        _ => return Err(bad()),
    };
    let within_nodes = &levels[1..];
    if within_nodes.len() > 2
        || within_nodes.iter().any(|level| !["*", "block", "cyclic", "fcyclic"].contains(level))
        || packing.is_some_and(|packing| !["pack", "nopack"].contains(&packing))
    {
        return Err(bad());
    }
    // Cores are dealt as sockets are, unless they have a method of their own.
    let usual = within_nodes.first().copied().filter(|level| *level != "*").unwrap_or("cyclic");
    let named = within_nodes.iter().map(|level| if *level == "*" { usual } else { level });
    let [over_sockets, over_cores] = [0, 1].map(|level| match *within_nodes.get(level)? {
        "block" => Some(Dealing::Block),
        "cyclic" => Some(Dealing::Cyclic),
        "fcyclic" => Some(Dealing::FullCyclic),
        _ => None,
    });
    Ok(Spreading {
        text: joined([over_nodes.name()].into_iter().chain(named), ":"),
        over_nodes,
        over_sockets,
        over_cores,
    })
}

pub fn exclusive(text: &str) -> Result<bool, SpellingError> {
    match text.to_lowercase().as_str() {
        "" | "exclusive" | "user" => Ok(true),
        "oversubscribe" => Ok(false),
        "mcs" | "topo" => Err(SpellingError::new(text, "implemented in Drover")),
        other => yes_or_no(other).map_err(|_| SpellingError::new(text, "user")),
    }
}

pub fn no_kill(text: &str) -> Result<bool, SpellingError> {
    match text.to_lowercase().as_str() {
        "" | "set" | "on" => Ok(true),
        "off" => Ok(false),
        other => yes_or_no(other).map_err(|_| SpellingError::new(text, "off")),
    }
}

pub fn appends(text: &str) -> Result<bool, SpellingError> {
    match text.to_lowercase().as_str() {
        word if !word.is_empty() && "append".starts_with(word) => Ok(true),
        word if !word.is_empty() && "truncate".starts_with(word) => Ok(false),
        _ => Err(SpellingError::new(text, "append or truncate")),
    }
}

pub fn nice(text: &str) -> Result<i32, SpellingError> {
    const MOST: u32 = 2_147_483_645;
    let nice = if text.is_empty() { Some(100) } else { text.parse::<i32>().ok() };
    nice.filter(|nice| nice.unsigned_abs() <= MOST)
        .ok_or_else(|| SpellingError::new(text, format!("a number from -{MOST} to {MOST}")))
}

pub fn priority(text: &str) -> Result<u32, SpellingError> {
    const TOP: u32 = u32::MAX - 2;
    let priority = if text.eq_ignore_ascii_case("top") { Some(TOP) } else { whole_number(text) };
    priority.filter(|priority| *priority <= TOP).ok_or_else(|| SpellingError::new(text, "TOP or a number from 0 up"))
}

/// `R:` lets a job overlap a kind of reservation that Drover does not have, so it asks for nothing.
pub fn warning(command: Command, text: &str) -> Result<Warning, SpellingError> {
    let (flags, rest) = text.split_once(':').unwrap_or(("", text));
    let (name, seconds) = rest.split_once('@').unwrap_or((rest, "60"));
    let is_for_shell = flags.contains(['B', 'b']);
    if is_for_shell && command != Command::Sbatch {
        return Err(SpellingError::new(text, "possible here: B: is for the shell of a batch job"));
    }
    match (signal(name)?, whole_number::<u16>(seconds)) {
        (signal @ 1.., Some(seconds)) if flags.chars().all(|flag| "BbRr".contains(flag)) => {
            Ok(Warning { signal, before: Duration::from_secs(seconds.into()), is_for_shell })
        }
        _ => Err(SpellingError::new(text, "a signal and up to 65535 seconds, as USR1@90 or B:TERM@300")),
    }
}
