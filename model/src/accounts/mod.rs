//! The tree of accounts, its users, and the qualities of service.
//!
//! The names of accounts and QOS are kept in lower case. Users are known by their Unix names, as they are.

mod admission;
mod association;
mod dump;
mod edit;
mod limits;
mod qos;
mod selection;
#[cfg(test)]
mod tests;
mod tres;
mod values;
mod words;

use std::collections::{BTreeMap, BTreeSet};

pub use admission::Terms;
pub use association::{Association, AssociationKey, Chain, Shares};
pub use edit::{AccountChange, AccountReport, Edited, MAX_DUMP, UsageReset};
pub use limits::{Limit, Limits, Measure};
pub use qos::{Factor, Qos, QosFlag, QosList};
pub use selection::Selection;
pub use tres::{Resource, Tres};
pub use words::Entity;

use crate::{Job, JobSpec};

/// The name of the top account, and of the one user that it has from the start.
pub const ROOT: &str = "root";

/// Each account has an association of its own. The default is what a new cluster has.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Accounts {
    pub accounts: BTreeMap<String, Account>,
    pub users: BTreeMap<String, Member>,
    pub associations: BTreeMap<AssociationKey, Association>,
    pub qos: BTreeMap<String, Qos>,
    pub last_association_id: u32,
    pub last_qos_id: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Account {
    pub name: String,
    /// Only the root has none.
    pub parent: Option<String>,
    pub description: String,
    pub organization: String,
    /// The users who manage it and all beneath it.
    pub coordinators: BTreeSet<String>,
}

/// A user who has an association.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Member {
    pub name: String,
    pub default_account: String,
    pub level: AdminLevel,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum AdminLevel {
    #[default]
    None,
    Operator,
    Administrator,
}

impl AdminLevel {
    pub const ALL: [AdminLevel; 3] = [AdminLevel::None, AdminLevel::Operator, AdminLevel::Administrator];

    pub fn name(self) -> &'static str {
        match self {
            AdminLevel::None => "None",
            AdminLevel::Operator => "Operator",
            AdminLevel::Administrator => "Administrator",
        }
    }
}

impl Default for Accounts {
    fn default() -> Accounts {
        let usual = JobSpec::USUAL_QOS;
        let (description, organization) = ("default root account".into(), ROOT.into());
        let account = Account { name: ROOT.into(), description, organization, ..Account::default() };
        let user = Member { name: ROOT.into(), default_account: ROOT.into(), level: AdminLevel::Administrator };
        let only_usual = QosList::Exactly([usual.into()].into());
        let associations = [
            Association { id: 1, key: AssociationKey::of_account(ROOT), qos: only_usual, ..Association::default() },
            Association { id: 2, key: AssociationKey::of_user(ROOT, ROOT, None), ..Association::default() },
        ];
        let qos = Qos { id: 1, name: usual.into(), description: "Normal QOS default".into(), ..Qos::default() };
        Accounts {
            accounts: [(ROOT.into(), account)].into(),
            users: [(ROOT.into(), user)].into(),
            associations: associations.map(|association| (association.key.clone(), association)).into(),
            qos: [(usual.into(), qos)].into(),
            last_association_id: 2,
            last_qos_id: 1,
        }
    }
}

/// Each key whose value differs, with the old and the new one.
pub fn changed<'a, K: Ord, V: PartialEq>(
    before: &'a BTreeMap<K, V>,
    after: &'a BTreeMap<K, V>,
) -> impl Iterator<Item = (&'a K, Option<&'a V>, Option<&'a V>)> {
    let gone = before.keys().filter(|key| !after.contains_key(*key));
    after.keys().chain(gone).map(|key| (key, before.get(key), after.get(key))).filter(|(_, old, new)| old != new)
}

impl Accounts {
    /// The account, and then each one above it. Nothing if it is not known.
    pub fn lineage(&self, account: &str) -> impl Iterator<Item = &Account> {
        let upward = std::iter::successors(self.accounts.get(account), |at| self.accounts.get(at.parent.as_ref()?));
        // Tables that were edited by hand may hold a loop.
        upward.take(self.accounts.len())
    }

    /// Whether `account` is `ancestor` or lies beneath it.
    pub fn is_within(&self, account: &str, ancestor: &str) -> bool {
        self.lineage(account).any(|above| above.name == ancestor)
    }

    /// The associations of the account's own users.
    pub fn users_of<'a>(&'a self, account: &'a str) -> impl Iterator<Item = &'a Association> {
        let onward = self.associations.range(AssociationKey::of_account(account)..).map(|(_, found)| found);
        onward.take_while(move |found| found.key.account == account).filter(|found| found.key.user.is_some())
    }

    /// Each association with its depth. An account comes before its users, and they before its subaccounts.
    pub fn in_tree_order(&self) -> Vec<(usize, &Association)> {
        let mut children: BTreeMap<Option<&str>, Vec<&str>> = BTreeMap::new();
        for account in self.accounts.values() {
            children.entry(account.parent.as_deref()).or_default().push(&account.name);
        }
        let (mut ordered, mut open) = (Vec::new(), vec![(0, ROOT)]);
        while let Some((depth, name)) = open.pop() {
            ordered.extend(self.associations.get(&AssociationKey::of_account(name)).map(|own| (depth, own)));
            ordered.extend(self.users_of(name).map(|user| (depth + 1, user)));
            open.extend(children.remove(&Some(name)).into_iter().flatten().rev().map(|child| (depth + 1, child)));
        }
        ordered
    }

    /// For any partition.
    pub fn is_in_account(&self, user: &str, account: &str) -> bool {
        let next = self.associations.range(AssociationKey::of_user(account, user, None)..).next();
        next.is_some_and(|(key, _)| key.account == account && key.user.as_deref() == Some(user))
    }

    /// The user's association for that partition, or else the one for any.
    pub fn association(&self, account: &str, user: &str, partition: &str) -> Option<&Association> {
        let find = |partition| self.associations.get(&AssociationKey::of_user(account, user, partition));
        find(Some(partition)).or_else(|| find(None))
    }

    pub fn chain_from<'a>(&'a self, association: &'a Association) -> Chain<'a> {
        let own = Some(association).filter(|own| own.key.user.is_some());
        Chain(own.into_iter().chain(self.above(&association.key.account)).collect())
    }

    fn above(&self, account: &str) -> impl Iterator<Item = &Association> {
        self.lineage(account).filter_map(|above| self.associations.get(&AssociationKey::of_account(&above.name)))
    }

    /// What a job counts against. Where the account that it names leads to no association, its owner's default account
    /// is tried, and then the root stands in.
    pub fn chain(&self, user: &str, account: Option<&str>, partition: &str) -> Chain<'_> {
        let usual = self.users.get(user).map(|member| member.default_account.as_str());
        match account.into_iter().chain(usual).find_map(|account| self.association(account, user, partition)) {
            Some(association) => self.chain_from(association),
            None => Chain(self.above(ROOT).collect()),
        }
    }

    /// `partition` is one of the job's.
    pub fn chain_of(&self, job: &Job, partition: &str) -> Chain<'_> {
        self.chain(&job.owner.name, job.spec.account.as_deref(), partition)
    }

    /// The usual one stands in for a name that is only a label.
    pub fn qos_of(&self, spec: &JobSpec) -> Option<&Qos> {
        self.qos.get(spec.qos()).or_else(|| self.qos.get(JobSpec::USUAL_QOS))
    }

    pub fn level_of(&self, user: &str) -> AdminLevel {
        self.users.get(user).map_or(AdminLevel::None, |member| member.level)
    }

    /// Whether the user is a coordinator of the account, or of one above it.
    pub fn is_coordinator(&self, user: &str, account: &str) -> bool {
        self.lineage(account).any(|above| above.coordinators.contains(user))
    }
}
