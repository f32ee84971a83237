//! The `Key=value` words of `sacctmgr` and of its dumps.

use super::{Limit, Measure};
use crate::text::{begins, excerpt};
use crate::{Refusal, SpellingError};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entity {
    Account,
    Association,
    Cluster,
    Coordinator,
    Qos,
    User,
}

impl Entity {
    pub fn named(word: &str) -> Option<Entity> {
        let known = [
            ("accounts", Entity::Account),
            ("acct", Entity::Account),
            ("associations", Entity::Association),
            ("clusters", Entity::Cluster),
            ("coordinators", Entity::Coordinator),
            ("qos", Entity::Qos),
            ("users", Entity::User),
        ];
        known.into_iter().find(|(name, _)| begins(word, name)).map(|(_, entity)| entity)
    }

    /// What a bare name stands for.
    pub(super) fn name_key(self) -> Key {
        match self {
            Entity::Account => Key::Account,
            Entity::Association => Key::Id,
            Entity::Cluster => Key::Cluster,
            Entity::Coordinator | Entity::User => Key::User,
            Entity::Qos => Key::Qos,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Key {
    Account,
    User,
    Cluster,
    Partition,
    Parent,
    Id,
    Description,
    Organization,
    DefaultAccount,
    AdminLevel,
    NewName,
    Coordinator,
    Shares,
    Priority,
    Qos,
    DefaultQos,
    Flags,
    UsageFactor,
    RawUsage,
    Preempt,
    PreemptMode,
    PreemptExemptTime,
    GraceTime,
    Limit(Limit),
    /// An older name for one resource of a limit.
    Part(Limit, &'static str),
    /// It is about something that Drover does not do.
    Foreign(&'static str),
}

/// An abbreviation means the first key that it begins: of these, of the limits, of `ALIASES`, and of `FOREIGN`.
const KEYS: [(&str, Key); 25] = [
    ("Accounts", Key::Account),
    ("Acct", Key::Account),
    ("AdminLevel", Key::AdminLevel),
    ("Clusters", Key::Cluster),
    ("Coordinators", Key::Coordinator),
    ("Descriptions", Key::Description),
    ("DefaultAccount", Key::DefaultAccount),
    ("DefaultQOS", Key::DefaultQos),
    ("FairShare", Key::Shares),
    ("Flags", Key::Flags),
    ("GraceTime", Key::GraceTime),
    ("IDs", Key::Id),
    ("NewName", Key::NewName),
    ("Organizations", Key::Organization),
    ("Parents", Key::Parent),
    ("Partitions", Key::Partition),
    ("Priority", Key::Priority),
    ("Preempt", Key::Preempt),
    ("PreemptMode", Key::PreemptMode),
    ("PreemptExemptTime", Key::PreemptExemptTime),
    ("QOSLevel", Key::Qos),
    ("RawUsage", Key::RawUsage),
    ("Shares", Key::Shares),
    ("Users", Key::User),
    ("UsageFactor", Key::UsageFactor),
];

const ALIASES: [(&str, Key); 25] = [
    ("MaxJobsPU", Key::Limit(Limit::MaxJobsPerUser)),
    ("MaxJobsPA", Key::Limit(Limit::MaxJobsPerAccount)),
    ("MaxSubmitPU", Key::Limit(Limit::MaxSubmitJobsPerUser)),
    ("MaxSubmitPA", Key::Limit(Limit::MaxSubmitJobsPerAccount)),
    ("MaxSubmitJobsPU", Key::Limit(Limit::MaxSubmitJobsPerUser)),
    ("MaxSubmitJobsPA", Key::Limit(Limit::MaxSubmitJobsPerAccount)),
    ("MaxTRESPJ", Key::Limit(Limit::MaxTresPerJob)),
    ("MaxTRESPN", Key::Limit(Limit::MaxTresPerNode)),
    ("MaxTRESPU", Key::Limit(Limit::MaxTresPerUser)),
    ("MaxTRESPA", Key::Limit(Limit::MaxTresPerAccount)),
    ("MaxTRESRunMinsPU", Key::Limit(Limit::MaxTresRunMinsPerUser)),
    ("MaxTRESRunMinsPA", Key::Limit(Limit::MaxTresRunMinsPerAccount)),
    ("GrpCPUs", Key::Part(Limit::GrpTres, "cpu")),
    ("GrpCPUMins", Key::Part(Limit::GrpTresMins, "cpu")),
    ("GrpCPURunMins", Key::Part(Limit::GrpTresRunMins, "cpu")),
    ("GrpMemory", Key::Part(Limit::GrpTres, "mem")),
    ("GrpNodes", Key::Part(Limit::GrpTres, "node")),
    ("MaxCPUsPerJob", Key::Part(Limit::MaxTresPerJob, "cpu")),
    ("MaxCPUsPerUser", Key::Part(Limit::MaxTresPerUser, "cpu")),
    ("MaxCPUsPU", Key::Part(Limit::MaxTresPerUser, "cpu")),
    ("MaxCPUMinsPerJob", Key::Part(Limit::MaxTresMinsPerJob, "cpu")),
    ("MaxNodesPerJob", Key::Part(Limit::MaxTresPerJob, "node")),
    ("MaxNodesPerUser", Key::Part(Limit::MaxTresPerUser, "node")),
    ("MaxNodesPU", Key::Part(Limit::MaxTresPerUser, "node")),
    ("MinCPUsPerJob", Key::Part(Limit::MinTresPerJob, "cpu")),
];

/// Each with the values, besides -1 and none, that ask for what is so anyway.
pub(super) const FOREIGN: &str = "Classification Comment DefaultWCKey Features Federation FedState \
    GrpJobsAccrue LimitFactor=1|1.000000 MaxJobsAccrue MaxJobsAccruePerAccount MaxJobsAccruePA MaxJobsAccruePerUser \
    MaxJobsAccruePU MinPrioThreshold UsageThreshold=0|0.000000 WCKeys Weight";

/// Of a QOS, and then of an account.
const FOREIGN_FLAGS: &str = "EnforceUsageThreshold NoReserve PartitionQOS Relative UsageFactorSafe UsersAreCoords";
const FOREIGN_RESOURCES: &str = "bb energy fs ic pages vmem";

fn foreign() -> impl Iterator<Item = (&'static str, &'static str)> {
    FOREIGN.split_whitespace().map(|entry| entry.split_once('=').unwrap_or((entry, "")))
}

impl Key {
    fn named(typed: &str, entity: Entity) -> Option<Key> {
        if begins(typed, "Names") {
            return Some(entity.name_key());
        }
        let limits = Limit::ALL.map(|limit| (limit.name(), Key::Limit(limit)));
        let all = KEYS.into_iter().chain(limits).chain(ALIASES);
        let mut all = all.chain(foreign().map(|(name, _)| (name, Key::Foreign(name))));
        let (_, key) = all.find(|(name, key)| begins(typed, name) && (entity, *key) != (Entity::User, Key::Parent))?;
        Some(match (entity, key) {
            (Entity::Qos, Key::Limit(Limit::MaxJobs)) => Key::Limit(Limit::MaxJobsPerUser),
            (Entity::Qos, Key::Limit(Limit::MaxSubmitJobs)) => Key::Limit(Limit::MaxSubmitJobsPerUser),
            _ => key,
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Word {
    pub key: Key,
    /// The key as it was typed.
    pub typed: String,
    /// Of `+=` or `-=`.
    pub sign: Option<char>,
    pub value: String,
}

impl Word {
    /// A word without a key gives names. `None` if the key is not known.
    pub fn read(entity: Entity, text: &str) -> Option<Word> {
        let (key, value) = text.split_once('=').unwrap_or(("Name", text));
        Word::new(entity, key, unquoted(value))
    }

    pub fn new(entity: Entity, key: &str, value: &str) -> Option<Word> {
        let sign = key.trim_end().chars().next_back().filter(|last| ['+', '-'].contains(last));
        let typed = key.trim().trim_end_matches(['+', '-']).trim_end();
        Some(Word { key: Key::named(typed, entity)?, typed: typed.into(), sign, value: value.trim().into() })
    }

    /// The items of a list.
    pub fn items(&self) -> impl Iterator<Item = &str> {
        self.value.split(',').map(unquoted).filter(|item| !item.is_empty())
    }

    pub fn clears(&self) -> bool {
        self.sign.is_none() && ["-1", ""].contains(&self.value.as_str())
    }

    pub fn unknown(&self) -> Refusal {
        unknown_option(&format!("{}={}", self.typed, self.value))
    }

    /// For a setting that is neither a list nor a limit.
    pub fn plain(&self) -> Result<&str, Refusal> {
        match self.sign {
            Some(sign) => Err(Refusal::invalid(format!("{} can only be set with =, not with {sign}=", self.typed))),
            None => Ok(&self.value),
        }
    }

    /// Whether each item of a list is to be added, or taken away. `None` if the list is to be just these.
    pub fn signed_items(&self) -> Result<Option<Vec<(bool, &str)>>, Refusal> {
        let (mut sign, mut signed) = (self.sign, Vec::new());
        for item in self.items() {
            sign = item.chars().next().filter(|first| ['+', '-'].contains(first)).or(sign);
            signed.extend(sign.map(|sign| (sign == '+', item.trim_start_matches(['+', '-']))));
        }
        match sign {
            None => Ok(None),
            Some(_) if signed.len() == self.items().count() => Ok(Some(signed)),
            Some(_) => Err(SpellingError::new(&self.value, "either a whole list or changes to one").into()),
        }
    }

    /// Takes out what Drover does not do, and gives its names. `None` if nothing is left.
    pub fn without_foreign(self) -> (Option<Word>, Vec<String>) {
        let is_among = |names: &str, item: &str| names.split([' ', '|']).any(|name| name.eq_ignore_ascii_case(item));
        let name_of = |item: &str| item.trim_start_matches(['+', '-']).split('=').next().unwrap_or(item).to_owned();
        let (kept, dropped): (Vec<&str>, Vec<&str>) = match self.key {
            Key::Foreign(name) => {
                let is_usual = foreign().any(|(its, usual)| its == name && is_among(usual, &self.value));
                return (None, Vec::from_iter((!is_usual && !self.clears()).then(|| name.to_owned())));
            }
            Key::Flags if self.value.eq_ignore_ascii_case("NoUsersAreCoords") => return (None, Vec::new()),
            Key::Flags => self.items().partition(|item| !is_among(FOREIGN_FLAGS, &name_of(item))),
            Key::Limit(limit) if limit.measure() == Measure::Resources => {
                self.items().partition(|item| !is_among(FOREIGN_RESOURCES, item.split(['/', '=']).next().unwrap_or("")))
            }
            _ => (Vec::new(), Vec::new()),
        };
        if dropped.is_empty() {
            return (Some(self), Vec::new());
        }
        let names = dropped.into_iter().map(|item| format!("{}={}", self.typed, excerpt(&name_of(item)))).collect();
        ((!kept.is_empty()).then(|| Word { value: kept.join(","), ..self.clone() }), names)
    }
}

pub(super) fn unknown_option(text: &str) -> Refusal {
    let typed = text.split(['=', '+', '-']).next().unwrap_or(text);
    let known = KEYS.into_iter().map(|(name, _)| name).chain(Limit::ALL.map(Limit::name));
    let others = known.filter(|_| Key::named(typed, Entity::Association).is_none());
    Refusal::invalid(format!("Unknown option: {}", excerpt(text))).suggesting(typed, others)
}

/// Scripts for Slurm often pass on quotes, which its `sacctmgr` takes off.
fn unquoted(text: &str) -> &str {
    let text = text.trim();
    let inner =
        |quote: char| text.strip_prefix(quote)?.strip_suffix(quote).filter(|inner: &&str| !inner.contains(quote));
    inner('\'').or_else(|| inner('"')).unwrap_or(text)
}
