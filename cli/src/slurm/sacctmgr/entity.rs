//! What can be listed, and the words that narrow a listing.

use drover_model::api::Cluster;
use drover_model::text::excerpt;

use super::fields::Row;
use crate::failure::Failure;
use crate::options::values::words;
use crate::slurm::accounting::ruled::abbreviates;
use crate::slurm::accounting::trackable::{self, GPU, Trackable};

const USUAL_QOS: &str = "normal";

const OTHER_ENTITIES: &str = "configuration coordinators events federations instances problems reservations resources \
    runawayjobs stats transactions wckeys";

/// Words that add to or take from a listing what no listing has here.
const MODIFIERS: &str = "where onlydefaults tree withcoord withdeleted withfed withrawqoslevel withsubaccounts \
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
        let entity = known.into_iter().find(|(name, _)| abbreviates(word, name)).map(|(_, entity)| entity);
        entity.ok_or_else(|| match OTHER_ENTITIES.split_whitespace().find(|name| abbreviates(word, name)) {
            Some(name) => Failure::new(format!("listing {name} is not implemented in Drover")),
            None => {
                Failure::new("No valid entity in list command: name account, association, cluster, qos, tres or user")
            }
        })
    }

    /// The keys of its conditions. A word without a key is a value for the first.
    fn keys(self) -> &'static str {
        match self {
            Entity::Cluster => "names clusters",
            Entity::Trackable => "type names ids",
            Entity::Qos => "names qoslevel descriptions ids preemptmode",
            Entity::Account | Entity::Association | Entity::User => {
                "names users accounts acct clusters partitions parents qoslevel ids adminlevel defaultaccount \
                defaultqos defaultwckey descriptions organizations"
            }
        }
    }
}

pub struct Query {
    entity: Entity,
    pub with_associations: bool,
    formats: Vec<String>,
    /// Each key as `Entity::keys` spells it, with the values that it allows.
    conditions: Vec<(&'static str, Vec<String>)>,
}

impl Query {
    pub fn read(entity: Entity, given: &[String]) -> Result<Query, Failure> {
        let mut query = Query { entity, with_associations: false, formats: Vec::new(), conditions: Vec::new() };
        let mut keys = entity.keys().split_whitespace().peekable();
        let first_key = keys.peek().copied().unwrap_or_default();
        for word in given {
            // Short words are names, or a user called `w` could not be asked for.
            let is = |keyword: &str| word.len() >= keyword.len().min(5) && abbreviates(word, keyword);
            match word.split_once('=') {
                None if is("withassociations") => query.with_associations = true,
                None if MODIFIERS.split_whitespace().any(is) => {}
                None => query.allow(first_key, word),
                Some((key, fields)) if abbreviates(key, "format") => query.formats.push(fields.into()),
                Some((typed, values)) => {
                    let key = keys.clone().find(|key| abbreviates(typed, key));
                    query.allow(
                        key.ok_or_else(|| Failure::new(format!("Unknown condition: {}", excerpt(word))))?,
                        values,
                    );
                }
            }
        }
        Ok(query)
    }

    fn allow(&mut self, key: &'static str, values: &str) {
        match self.conditions.iter_mut().find(|(known, _)| *known == key) {
            Some((_, allowed)) => allowed.extend(words(values)),
            None => self.conditions.push((key, words(values))),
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

    pub fn rows(&self, cluster: Cluster) -> Vec<Row> {
        let has_gpus = cluster.nodes.iter().any(|status| status.node.resources.gpus > 0);
        let value = |what: Trackable, key: &str| match key {
            "type" => what.kind.into(),
            "names" => what.name.into(),
            _ => what.id.to_string(),
        };
        match self.entity {
            Entity::Cluster if self.admits(|_| cluster.name.clone()) => vec![Row::Cluster(Box::new(cluster))],
            Entity::Qos
                if self.admits(|key| if ["names", "qoslevel"].contains(&key) { USUAL_QOS } else { "" }.into()) =>
            {
                vec![Row::Qos(USUAL_QOS)]
            }
            Entity::Trackable => {
                let counted = trackable::ALL.into_iter().filter(|what| *what != GPU || has_gpus);
                counted.filter(|what| self.admits(|key| value(*what, key))).map(Row::Trackable).collect()
            }
            _ => Vec::new(),
        }
    }

    fn admits(&self, value_of: impl Fn(&str) -> String) -> bool {
        self.conditions.iter().all(|(key, allowed)| allowed.iter().any(|it| it.eq_ignore_ascii_case(&value_of(key))))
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
            prop_assert_eq!(query.admits(|_| "AB".into()), is_named);
        }
    }
}
