//! Associations: an account, or a user in an account, with its shares and limits.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Limits, QosList};

/// An account's own association sorts just before those of its users.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct AssociationKey {
    pub account: String,
    pub user: Option<String>,
    /// Only with a user.
    pub partition: Option<String>,
}

impl AssociationKey {
    pub fn of_account(account: &str) -> AssociationKey {
        AssociationKey { account: account.into(), user: None, partition: None }
    }

    pub fn of_user(account: &str, user: &str, partition: Option<&str>) -> AssociationKey {
        AssociationKey { account: account.into(), user: Some(user.into()), partition: partition.map(String::from) }
    }
}

impl fmt::Display for AssociationKey {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.user.iter().try_for_each(|user| write!(f, "user {user} in "))?;
        write!(f, "account {}", self.account)?;
        self.partition.iter().try_for_each(|partition| write!(f, " on partition {partition}"))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Association {
    /// Never given out twice.
    pub id: u32,
    pub key: AssociationKey,
    pub shares: Shares,
    /// Without it, the parent's holds. So it is with `default_qos`.
    pub priority: Option<u32>,
    pub qos: QosList,
    pub default_qos: Option<String>,
    pub limits: Limits,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shares {
    Count(u32),
    /// A user has the account's fair share. An account's children count as those of its parent.
    Parent,
}

impl Shares {
    pub fn count(self) -> Option<u32> {
        if let Shares::Count(count) = self { Some(count) } else { None }
    }
}

impl Default for Shares {
    fn default() -> Shares {
        Shares::Count(1)
    }
}

impl fmt::Display for Shares {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Shares::Count(count) => count.fmt(f),
            Shares::Parent => f.write_str("parent"),
        }
    }
}

/// An association, and then each one above it. The last is the root's.
#[derive(Clone, Debug)]
pub struct Chain<'a>(pub Vec<&'a Association>);

impl<'a> Chain<'a> {
    /// `None` if the chain begins at an account, as that of a user without an association does.
    pub fn of_user(&self) -> Option<&'a Association> {
        self.0.first().copied().filter(|first| first.key.user.is_some())
    }

    /// The nearest account.
    pub fn account(&self) -> &'a str {
        self.0.first().copied().map_or(super::ROOT, |first| first.key.account.as_str())
    }

    /// The first association's own limits, with those that it inherits.
    pub fn limits(&self) -> Limits {
        let mut limits = self.0.first().map(|first| first.limits.clone()).unwrap_or_default();
        self.0.iter().skip(1).for_each(|above| limits.inherit(&above.limits));
        limits
    }

    pub fn priority(&self) -> Option<u32> {
        self.0.iter().find_map(|link| link.priority)
    }

    pub fn allowed_qos(&self) -> BTreeSet<&'a str> {
        self.0.iter().rev().copied().fold(BTreeSet::new(), |inherited, link| link.qos.applied_to(inherited))
    }

    pub fn default_qos(&self) -> Option<&'a str> {
        self.0.iter().copied().find_map(|link| link.default_qos.as_deref())
    }
}
