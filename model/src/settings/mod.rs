//! `Key=value` words, in which `scontrol` and the submit filter say what to change.

mod job;
mod reservation;
#[cfg(test)]
mod tests;

use jiff::tz::TimeZone;
pub use job::JOB_KEYS;
pub use reservation::{NodeChoice, RESERVATION_KEYS};

use crate::text::{excerpt, whole_number};
use crate::{Refusal, SpellingError, Timestamp, limits};

const MAX_SETTINGS: usize = 256;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Settings {
    pub items: Vec<Setting>,
}

/// `Key+=value` is kept as `Key=+value`, and likewise with `-`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Setting {
    pub key: String,
    pub value: String,
}

impl Settings {
    /// Instants are pinned as they are read, so that the controller's clock and zone do not matter.
    pub fn read<'a>(
        words: impl IntoIterator<Item = &'a str>,
        now: Timestamp,
        zone: &TimeZone,
    ) -> Result<Settings, Refusal> {
        let read = |word: &str| {
            let (key, value) = word.split_once('=').ok_or_else(|| SpellingError::new(word, "Key=value"))?;
            let (key, sign) = key.split_at(key.trim_end_matches(['+', '-']).len());
            let value = value.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(value);
            // `Sta` may yet be a `State`.
            let is_instant = key.len() > 3 && canonical(key, "StartTime EndTime EligibleTime Deadline").is_ok();
            let value = match is_instant && !value.is_empty() {
                true => Timestamp::parse_ahead(value, now, zone)?.unambiguous(),
                false => format!("{sign}{value}"),
            };
            Ok(Setting { key: key.into(), value })
        };
        let items = words.into_iter().take(MAX_SETTINGS + 1).map(read).collect::<Result<Vec<_>, Refusal>>()?;
        Settings { items }.checked()
    }

    pub fn checked(self) -> Result<Settings, Refusal> {
        match self.items.len() > MAX_SETTINGS {
            true => Err(Refusal::invalid(format!("There are more than the limit of {MAX_SETTINGS} settings"))),
            false => Ok(self),
        }
    }

    /// The dependency that they would give a job, if it can be read.
    pub fn dependency(&self) -> Option<crate::dependency::Dependency> {
        self.items.iter().rfind(|setting| canonical(&setting.key, JOB_KEYS) == Ok("Dependency"))?.value.parse().ok()
    }

    /// Whether doing it twice differs from doing it once.
    pub fn is_relative(&self) -> bool {
        self.items.iter().any(|setting| setting.value.starts_with(['+', '-']))
    }
}

/// The one of `keys` that `typed` is, or else the only one that it begins. Case does not matter.
pub fn canonical(typed: &str, keys: &'static str) -> Result<&'static str, Refusal> {
    let begins = |key: &&str| key.get(..typed.len()).is_some_and(|start| start.eq_ignore_ascii_case(typed));
    let candidates: Vec<&str> = keys.split_whitespace().filter(begins).collect();
    match (candidates.iter().find(|key| key.len() == typed.len()), &candidates[..]) {
        (Some(key), _) | (None, [key]) => Ok(key),
        (None, several) => {
            let unknown = format!("Update of this parameter is not supported: {}", excerpt(typed));
            Err(match several.is_empty() || typed.is_empty() {
                true => Refusal::invalid(unknown).suggesting(typed, keys.split_whitespace()),
                false => Refusal::invalid(format!("{unknown}; it could be {}", several.join(" or "))),
            })
        }
    }
}

pub(crate) fn number(text: &str) -> Result<u32, Refusal> {
    Ok(whole_number(text).ok_or_else(|| SpellingError::new(text, "a number"))?)
}

pub(crate) fn unless_unlimited<T>(text: &str, read: fn(&str) -> Result<T, Refusal>) -> Result<Option<T>, Refusal> {
    let is_unlimited = ["unlimited", "infinite"].iter().any(|word| word.eq_ignore_ascii_case(text));
    (!is_unlimited).then(|| read(text)).transpose()
}

/// An empty value takes the setting away.
pub(crate) fn text(what: &str, value: &str) -> Result<Option<String>, Refusal> {
    limits::check_text(what, value, limits::TEXT)?;
    Ok(Some(value.to_owned()).filter(|value| !value.is_empty()))
}

fn instant(value: &str, now: Timestamp) -> Result<Timestamp, Refusal> {
    Ok(Timestamp::parse_ahead(value, now, &TimeZone::UTC)?)
}

/// `list` after `a,b`, `+c` or `-a`.
pub fn changed_list<T: Ord + Clone>(
    list: &[T],
    value: &str,
    read: impl Fn(&str) -> Result<Vec<T>, Refusal>,
) -> Result<Vec<T>, Refusal> {
    let mut changed = if value.starts_with(['+', '-']) { list.to_vec() } else { Vec::new() };
    let mut is_removing = false;
    for item in crate::text::items(value) {
        is_removing = item.starts_with('-') || (is_removing && !item.starts_with('+'));
        let mut named = read(item.trim_start_matches(['+', '-']))?;
        named.sort();
        changed.retain(|known| named.binary_search(known).is_err());
        changed.extend(named.into_iter().filter(|_| !is_removing));
        if changed.len() > crate::hostlist::MAX_NAMES {
            return Err(Refusal::invalid("The list is too long"));
        }
    }
    changed.sort();
    changed.dedup();
    Ok(changed)
}
