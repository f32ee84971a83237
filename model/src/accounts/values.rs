//! Reads the settings of associations and QOS, and spells them again.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use super::words::{Entity, Key, Word};
use super::{AdminLevel, Association, Factor, Limit, Limits, Measure, Qos, QosFlag, QosList, ROOT, Shares, Tres};
use crate::preemption::{PreemptMode, exempt_time, grace_time};
use crate::text::begins;
use crate::text::{excerpt, joined, whole_number};
use crate::{JobSpec, Refusal, SpellingError, TimeLimit, limits};

pub const LONGEST_NAME: usize = 256;
/// How Slurm's dumps spell `parent`.
pub(super) const SHARES_OF_PARENT: u32 = i32::MAX as u32;

/// A name must survive in a list, in a dump and in a parsable listing.
pub(super) fn name(what: &str, text: &str) -> Result<String, Refusal> {
    let is_odd = |c: char| c.is_control() || "'\",|=".contains(c);
    if text.is_empty() || text.len() > LONGEST_NAME || text.contains(is_odd) || text.starts_with(['+', '-']) {
        let rule = format!("up to {LONGEST_NAME} bytes, with no leading sign and none of ' \" , | =");
        return Err(SpellingError::new(text, format!("the name of {what} ({rule})")).into());
    }
    Ok(text.trim().into())
}

pub(super) fn text(word: &Word) -> Result<String, Refusal> {
    limits::check_text(&word.typed, word.plain()?, limits::TEXT)?;
    match word.value.contains(char::is_control) || super::dump::quoted(&word.value).is_none() {
        true => Err(SpellingError::new(&word.value, "one line of text that can be put in quotes").into()),
        false => Ok(word.value.clone()),
    }
}

fn number(word: &Word) -> Result<Option<u32>, Refusal> {
    let bad = || SpellingError::new(&word.value, format!("a number for {}, or -1 to clear it", word.typed));
    Ok(if word.plain()? == "-1" { None } else { Some(whole_number(&word.value).ok_or_else(bad)?) })
}

impl Limit {
    /// Unlike that of a job, a time limit of zero allows no time.
    fn read_count(self, text: &str) -> Result<Option<u64>, SpellingError> {
        match self.measure() {
            _ if ["-1", "unlimited", "infinite"].contains(&text.to_lowercase().as_str()) => Ok(None),
            Measure::Minutes => match text.parse()? {
                TimeLimit::Minutes(minutes) => Ok(Some(minutes.into())),
                TimeLimit::Unlimited => Ok(Some(0)),
            },
            _ => match whole_number::<u32>(text) {
                Some(count) => Ok(Some(count.into())),
                None => Err(SpellingError::new(text, format!("a number for {}, or -1 to clear it", self.name()))),
            },
        }
    }
}

impl Limits {
    /// -1 clears a limit, or one resource of it. Resources that are not named stay.
    pub fn set(&mut self, limit: Limit, text: &str) -> Result<(), SpellingError> {
        if limit.measure() != Measure::Resources {
            match limit.read_count(text)? {
                Some(count) => self.counts.insert(limit, count),
                None => self.counts.remove(&limit),
            };
            return Ok(());
        }
        let mut amounts = self.amounts.remove(&limit).unwrap_or_default();
        if !["-1", ""].contains(&text) {
            amounts.amend(text)?;
            self.amounts.extend((!amounts.is_empty()).then_some((limit, amounts)));
        }
        Ok(())
    }

    /// Each limit that is set, as `set` reads it.
    pub fn spelt(&self) -> impl Iterator<Item = (Limit, String)> {
        let spell =
            move |limit| self.count(limit).map(|count| count.to_string()).or(self.tres(limit).map(Tres::to_string));
        Limit::ALL.into_iter().filter_map(move |limit| Some((limit, spell(limit)?)))
    }

    /// Gives `false` if the word is not about a limit that `suits`.
    fn take(&mut self, word: &Word, suits: fn(Limit) -> bool) -> Result<bool, Refusal> {
        let (limit, text) = match word.key {
            Key::Limit(limit) if suits(limit) => (limit, word.value.clone()),
            Key::Part(limit, resource) if suits(limit) => (limit, format!("{resource}={}", word.value)),
            _ => return Ok(false),
        };
        match word.sign {
            None => self.set(limit, &text)?,
            Some(sign) => self.set(limit, &self.shifted(limit, sign, &text)?)?,
        }
        Ok(true)
    }

    /// The value that `+=` or `-=` comes to.
    fn shifted(&self, limit: Limit, sign: char, text: &str) -> Result<String, Refusal> {
        let shift = |own: Option<u64>, by: Option<u64>| {
            let (own, by) = own.zip(by)?;
            if sign == '+' { own.checked_add(by) } else { own.checked_sub(by) }
        };
        let shifted = match limit.measure() {
            Measure::Resources => {
                let own = |resource| self.tres(limit)?.get(resource);
                let changes: Tres = text.parse()?;
                let amounts =
                    changes.iter().map(|(resource, by)| Some((resource.clone(), shift(own(resource), Some(by))?)));
                amounts.collect::<Option<Tres>>().filter(|all| !all.is_empty()).map(|all| all.to_string())
            }
            _ => shift(self.count(limit), limit.read_count(text)?).map(|count| count.to_string()),
        };
        let why = "it is not set there, or would fall below zero";
        shifted
            .ok_or_else(|| Refusal::invalid(format!("{}{sign}={} is not possible: {why}", limit.name(), excerpt(text))))
    }
}

impl Association {
    /// Gives `false` if the word is not about an association. The names of QOS are checked afterwards.
    pub(super) fn take(&mut self, word: &Word) -> Result<bool, Refusal> {
        match word.key {
            Key::Shares if word.plain()?.eq_ignore_ascii_case("parent") => self.shares = Shares::Parent,
            Key::Shares => {
                self.shares = match number(word)? {
                    Some(SHARES_OF_PARENT) => Shares::Parent,
                    count => count.map_or_else(Shares::default, Shares::Count),
                }
            }
            Key::Priority => self.priority = number(word)?,
            Key::DefaultQos if word.clears() => self.default_qos = None,
            Key::DefaultQos => self.default_qos = Some(name("a QOS", &word.plain()?.to_lowercase())?),
            Key::Qos if word.clears() && self.key.user.is_none() && self.key.account == ROOT => {
                self.qos = QosList::Exactly([JobSpec::USUAL_QOS.into()].into());
            }
            Key::Qos => {
                self.qos.amend(word)?;
                self.check_has_a_qos()?;
            }
            _ => return self.limits.take(word, Limit::suits_associations),
        }
        Ok(true)
    }

    /// An empty list is spelt like one that takes its parent's, which would allow more and not less.
    pub(super) fn check_has_a_qos(&self) -> Result<(), Refusal> {
        match &self.qos {
            QosList::Exactly(names) if names.is_empty() => {
                Err(Refusal::invalid(format!("That would leave {} without any QOS; give it another first", self.key)))
            }
            _ => Ok(()),
        }
    }
}

impl QosList {
    fn amend(&mut self, word: &Word) -> Result<(), Refusal> {
        let lower = |item: &str| name("a QOS", &item.to_lowercase());
        if word.clears() {
            *self = QosList::default();
            return Ok(());
        }
        let Some(changes) = word.signed_items()? else {
            *self = QosList::Exactly(word.items().map(lower).collect::<Result<_, _>>()?);
            return Ok(());
        };
        for (is_added, item) in changes {
            let name = lower(item)?;
            self.forget(&name);
            match (&mut *self, is_added) {
                (QosList::Exactly(_), false) => {}
                (QosList::Exactly(names) | QosList::Inherited { added: names, .. }, true)
                | (QosList::Inherited { removed: names, .. }, false) => drop(names.insert(name)),
            }
        }
        Ok(())
    }

    pub(super) fn forget(&mut self, name: &str) {
        match self {
            QosList::Exactly(names) => names.remove(name),
            QosList::Inherited { added, removed } => added.remove(name) || removed.remove(name),
        };
    }

    /// Each QOS that it names, after its sign.
    pub fn items(&self) -> Vec<(&'static str, &str)> {
        fn signed<'a>(sign: &'static str, names: &'a BTreeSet<String>) -> Vec<(&'static str, &'a str)> {
            names.iter().map(|name| (sign, name.as_str())).collect()
        }
        match self {
            QosList::Exactly(names) => signed("", names),
            QosList::Inherited { added, removed } => [signed("+", added), signed("-", removed)].concat(),
        }
    }
}

/// `a,b` or `+a,-b`
impl fmt::Display for QosList {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&joined(self.items().into_iter().map(|(sign, name)| format!("{sign}{name}")), ","))
    }
}

impl FromStr for QosList {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut list = QosList::default();
        Word::new(Entity::Association, "QOS", text).iter().try_for_each(|word| list.amend(word))?;
        Ok(list)
    }
}

impl Qos {
    /// Gives `false` if the word is not about a QOS.
    pub(super) fn take(&mut self, word: &Word) -> Result<bool, Refusal> {
        match word.key {
            Key::Description => self.description = text(word)?,
            Key::Priority => self.priority = number(word)?.unwrap_or(0),
            Key::UsageFactor if word.clears() => self.usage_factor = Factor::default(),
            Key::UsageFactor => self.usage_factor = word.plain()?.parse()?,
            Key::Flags if word.clears() => self.flags.clear(),
            Key::Flags => match word.signed_items()? {
                None => self.flags = word.items().map(str::parse).collect::<Result<_, _>>()?,
                Some(changes) => {
                    for (is_added, item) in changes {
                        let flag: QosFlag = item.parse()?;
                        self.flags.remove(&flag);
                        self.flags.extend(is_added.then_some(flag));
                    }
                }
            },
            Key::Preempt => {
                let victims = &mut self.preemption.victims;
                let changes = word.signed_items()?.unwrap_or_else(|| {
                    victims.clear();
                    word.items().map(|item| (true, item)).collect()
                });
                for (is_added, item) in changes {
                    victims.remove(&item.to_lowercase());
                    victims.extend(is_added.then(|| item.to_lowercase()));
                }
                victims.retain(|_| !word.clears());
            }
            Key::PreemptMode => self.preemption.mode = PreemptMode::read_own(word.plain()?)?,
            Key::GraceTime if word.clears() => self.preemption.grace = Default::default(),
            Key::GraceTime => self.preemption.grace = grace_time(word.plain()?)?,
            Key::PreemptExemptTime if word.clears() => self.preemption.exempt_time = None,
            Key::PreemptExemptTime => self.preemption.exempt_time = Some(exempt_time(word.plain()?)?),
            _ => return self.limits.take(word, Limit::suits_qos),
        }
        Ok(true)
    }

    pub fn flag_list(&self) -> String {
        joined(self.flags.iter().map(|flag| flag.name()), ",")
    }
}

impl FromStr for QosFlag {
    type Err = SpellingError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let expected = || format!("one of the flags {}", QosFlag::ALL.map(QosFlag::name).join(", "));
        match Vec::from_iter(QosFlag::ALL.into_iter().filter(|flag| begins(text, flag.name())))[..] {
            [flag] => Ok(flag),
            _ => Err(SpellingError::new(text, expected())),
        }
    }
}

impl FromStr for AdminLevel {
    type Err = SpellingError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let level = AdminLevel::ALL.into_iter().find(|level| begins(text, level.name()));
        let level = level.or(begins(text, "SuperUser").then_some(AdminLevel::Administrator));
        level.ok_or_else(|| SpellingError::new(text, "one of the levels None, Operator and Administrator"))
    }
}
