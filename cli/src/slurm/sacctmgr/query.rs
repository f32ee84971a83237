//! What can be listed, and the words that narrow a listing.

use drover_model::api::Cluster;
use drover_model::text::excerpt;

use super::rows::{self, Row};
use crate::failure::Failure;
use crate::options::values::words;
use crate::slurm::keywords::{among, begins, meaning};

const OTHER_ENTITIES: &str = "configuration coordinators events federations instances problems reservations resources \
    runawayjobs stats transactions wckeys";

/// Words that add to or take from a listing what no listing has here.
const MODIFIERS: &str = "where onlydefaults withcoord withdeleted withfed withrawqoslevel withsubaccounts \
    wolimits wopinfo woplimits";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entity {
    Account,
    Association,
    Cluster,
    Qos,
    Trackable,
    User,
}

impl Entity {
    pub fn named(word: &str) -> Result<Entity, Failure> {
        let known = [
            ("accounts", Entity::Account),
            ("acct", Entity::Account),
            ("associations", Entity::Association),
            ("clusters", Entity::Cluster),
            ("qos", Entity::Qos),
            ("tres", Entity::Trackable),
            ("users", Entity::User),
        ];
        meaning(word, &known).ok_or_else(|| match among(word, OTHER_ENTITIES) {
            Some(name) => Failure::new(format!("listing {name} is not implemented in Drover")),
            None => {
                Failure::new("No valid entity in list command: name account, association, cluster, qos, tres or user")
            }
        })
    }

    /// The title of what a name stands for.
    fn name_title(self) -> &'static str {
        match self {
            Entity::Account => "Account",
            Entity::Association => "ID",
            Entity::Cluster => "Cluster",
            Entity::Qos | Entity::Trackable => "Name",
            Entity::User => "User",
        }
    }
}

/// The keys of conditions, with the titles of the cells that they are about.
const KEYS: &[(&str, &str)] = &[
    ("users", "User"),
    ("accounts", "Account"),
    ("acct", "Account"),
    ("adminlevel", "Admin"),
    ("clusters", "Cluster"),
    ("defaultaccount", "Def Acct"),
    ("defaultqos", "Def QOS"),
    ("defaultwckey", "Def WCKey"),
    ("descriptions", "Descr"),
    ("ids", "ID"),
    ("organizations", "Org"),
    ("partitions", "Partition"),
    ("parents", "ParentName"),
    ("preemptmode", "PreemptMode"),
    ("qoslevel", "QOS"),
    ("type", "Type"),
];

pub struct Query {
    entity: Entity,
    pub with_associations: bool,
    is_tree: bool,
    formats: Vec<String>,
    /// The title of a cell, and the values that it may have.
    conditions: Vec<(&'static str, Vec<String>)>,
}

impl Query {
    pub fn read(entity: Entity, given: &[String]) -> Result<Query, Failure> {
        let mut query =
            Query { entity, with_associations: false, is_tree: false, formats: Vec::new(), conditions: Vec::new() };
        let bare_title = if entity == Entity::Trackable { "Type" } else { entity.name_title() };
        for word in given {
            // Short words are names, or a user called `w` could not be asked for.
            let is = |keyword: &str| word.len() >= keyword.len().min(5) && begins(word, keyword);
            match word.split_once('=') {
                None if is("withassociations") => query.with_associations = true,
                None if is("tree") => query.is_tree = true,
                None if MODIFIERS.split_whitespace().any(is) => {}
                None => query.allow(bare_title, word),
                Some((key, fields)) if begins(key, "format") => query.formats.push(fields.into()),
                Some((key, names)) if begins(key, "names") => query.allow(entity.name_title(), names),
                Some((key, names)) if begins(key, "qoslevel") && entity == Entity::Qos => query.allow("Name", names),
                Some((key, values)) => {
                    let unknown = || Failure::new(format!("Unknown condition: {}", excerpt(word)));
                    query.allow(meaning(key, KEYS).ok_or_else(unknown)?, values);
                }
            }
        }
        Ok(query)
    }

    fn allow(&mut self, title: &'static str, values: &str) {
        match self.conditions.iter_mut().find(|(known, _)| *known == title) {
            Some((_, allowed)) => allowed.extend(words(values)),
            None => self.conditions.push((title, words(values))),
        }
    }

    pub fn format(&self) -> String {
        let format = match (self.entity, self.with_associations) {
            _ if !self.formats.is_empty() => return self.formats.join(","),
            (Entity::Account, false) => "Account,Descr,Org",
            (Entity::Account, true) => {
                "Account,Descr,Org,Cluster,ParentName,User,Share,Priority,GrpJobs,GrpNodes,GrpCPUs,GrpMem,GrpSubmit,\
                GrpWall,GrpCPUMins,MaxJobs,MaxNodes,MaxCPUs,MaxSubmit,MaxWall,MaxCPUMins,QOS,DefaultQOS"
            }
            (Entity::Association, _) => {
                "Cluster,Account,User,Partition,Share,Priority,GrpJobs,GrpTRES,GrpSubmit,GrpWall,GrpTRESMins,MaxJobs,\
                MaxTRES,MaxTRESPerNode,MaxSubmit,MaxWall,MaxTRESMins,QOS,DefaultQOS,GrpTRESRunMins"
            }
            (Entity::Cluster, _) => {
                "Cluster,ControlHost,ControlPort,RPC,Share,GrpJobs,GrpTRES,GrpSubmit,MaxJobs,MaxTRES,MaxSubmit,\
                MaxWall,QOS,DefaultQOS"
            }
            (Entity::Qos, _) => {
                "Name,Priority,GraceTime,Preempt,PreemptExemptTime,PreemptMode,Flags%40,UsageThres,UsageFactor,\
                GrpTRES,GrpTRESMins,GrpTRESRunMins,GrpJobs,GrpSubmit,GrpWall,MaxTRES,MaxTRESPerNode,MaxTRESMins,\
                MaxWall,MaxTRESPU,MaxJobsPU,MaxSubmitPU,MaxTRESPA,MaxJobsPA,MaxSubmitPA,MinTRES"
            }
            (Entity::Trackable, _) => "Type,Name%15,ID",
            (Entity::User, false) => "User,DefaultAccount,Admin",
            (Entity::User, true) => {
                "User,DefaultAccount,Admin,Cluster,Account,Partition,Share,Priority,MaxJobs,MaxNodes,MaxCPUs,\
                MaxSubmit,MaxWall,MaxCPUMins,QOS,DefaultQOS"
            }
        };
        format.into()
    }

    pub fn rows(&self, cluster: &Cluster) -> Vec<Row> {
        // A user or an account may be asked for by what only their associations say.
        let any_is_admitted = rows::of(self.entity, true, cluster).iter().any(|row| self.admits(row));
        let mut rows = rows::of(self.entity, self.with_associations, cluster);
        let is_summary = matches!(self.entity, Entity::Account | Entity::User) && !self.with_associations;
        rows.retain(|row| if is_summary { any_is_admitted } else { self.admits(row) });
        for row in rows.iter_mut().filter(|row| self.is_tree && row.contains_key("User")) {
            row.entry("Account").and_modify(|account| account.insert(0, ' '));
        }
        rows
    }

    fn admits(&self, row: &Row) -> bool {
        let is_among = |allowed: &[String], cell: &String| allowed.iter().any(|it| it.eq_ignore_ascii_case(cell));
        self.conditions.iter().all(|(title, allowed)| row.get(title).is_some_and(|cell| is_among(allowed, cell)))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::super::fields;
    use super::*;

    #[test]
    fn every_default_format_names_known_fields() {
        for name in ["account", "assoc", "cluster", "qos", "tres", "user"] {
            for given in [vec![], vec!["WithAssoc".to_owned()]] {
                let query = Query::read(Entity::named(name).unwrap(), &given).unwrap();
                assert_eq!(fields::columns(&fields::all(), &query.format()).err(), None, "{name}");
            }
        }
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), ..Config::default() })]

        #[test]
        fn a_cluster_is_admitted_if_any_word_names_it(names in prop::collection::vec("(n=|Name=)?[abé]{1,2}", 1..4)) {
            let query = Query::read(Entity::Cluster, &names).unwrap();
            let is_named = names.iter().any(|word| word.rsplit('=').next() == Some("ab"));
            prop_assert_eq!(query.admits(&Row::from([("Cluster", "AB".into())])), is_named);
        }
    }
}
