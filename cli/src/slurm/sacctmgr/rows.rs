//! What there is to list: the cluster, and what a new accounting database of Slurm's begins with.

use std::collections::BTreeMap;

use drover_model::api::Cluster;
use drover_model::hostlist;

use super::query::Entity;
use crate::slurm::accounting::trackable::{self, Amounts, GPU, Trackable};
use crate::slurm::accounting::units::Units;
use crate::slurm::summary::USUAL_QOS;

/// The cells that are not blank, by their titles.
pub type Row = BTreeMap<&'static str, String>;

const ROOT: &str = "root";

pub fn of(entity: Entity, with_associations: bool, cluster: &Cluster) -> Vec<Row> {
    let associations = associations(cluster).into_iter();
    let joined = |own: Row, associations: Vec<Row>| match with_associations {
        true => {
            associations.into_iter().map(|association| association.into_iter().chain(own.clone()).collect()).collect()
        }
        false => vec![own],
    };
    match entity {
        Entity::Account => joined(account(), associations.collect()),
        Entity::Association => associations.collect(),
        Entity::Cluster => vec![cluster_row(cluster)],
        Entity::Qos => vec![qos()],
        Entity::Trackable => trackables(cluster),
        Entity::User => joined(user(), associations.filter(|row| row.contains_key("User")).collect()),
    }
}

fn row<const N: usize>(cells: [(&'static str, &str); N]) -> Row {
    cells.into_iter().map(|(title, text)| (title, text.into())).collect()
}

fn account() -> Row {
    row([("Account", ROOT), ("Descr", "default root account"), ("Org", ROOT)])
}

fn user() -> Row {
    row([("User", ROOT), ("Def Acct", ROOT), ("Admin", "Administrator")])
}

/// That of the account, and that of its one user.
fn associations(cluster: &Cluster) -> [Row; 2] {
    let shared = [("Cluster", cluster.name.as_str()), ("Account", ROOT), ("Share", "1"), ("QOS", USUAL_QOS)];
    [row([("ID", "1")]), row([("ID", "2"), ("User", ROOT)])].map(|own| own.into_iter().chain(row(shared)).collect())
}

fn qos() -> Row {
    row([
        ("Name", USUAL_QOS),
        ("ID", "1"),
        ("Descr", "Normal QOS default"),
        ("Priority", "0"),
        ("GraceTime", "00:00:00"),
        ("PreemptMode", "cluster"),
        ("UsageFactor", "1.000000"),
    ])
}

fn cluster_row(cluster: &Cluster) -> Row {
    let nodes = || cluster.nodes.iter().map(|status| &status.node);
    row([
        ("Cluster", &cluster.name),
        ("ControlHost", &cluster.listen.ip().to_string()),
        ("ControlPort", &cluster.listen.port().to_string()),
        ("NodeCount", &cluster.nodes.len().to_string()),
        ("NodeNames", &hostlist::compress(nodes().map(|node| &node.name))),
        ("QOS", USUAL_QOS),
        // The version of Slurm's protocol, of which the controller speaks none.
        ("RPC", "0"),
        ("Share", "1"),
        ("TRES", &Amounts::of_nodes(nodes()).text(Units::Fitting)),
    ])
}

fn trackables(cluster: &Cluster) -> Vec<Row> {
    let has_gpus = cluster.nodes.iter().any(|status| status.node.resources.gpus > 0);
    let counted = trackable::ALL.into_iter().filter(|what| *what != GPU || has_gpus);
    counted.map(|Trackable { kind, name, id }| row([("Type", kind), ("Name", name), ("ID", &id.to_string())])).collect()
}
