//! Which nodes are listed, and which of them share a row.

use std::collections::HashMap;
use std::rc::Rc;

use drover_model::api::{Cluster, NodeStatus};
use drover_model::config::Partition;
use drover_model::{Node, Timestamp};

use super::fields;
use super::options::{Options, Own};
use crate::slurm::node_summary::Standing;
use crate::table::Field;

pub struct Row {
    /// `None` for nodes that are in no partition.
    pub partition: Option<Rc<Placed>>,
    /// Sorted by name.
    pub members: Vec<Rc<Member>>,
}

pub struct Placed {
    pub partition: Partition,
    /// In the configuration.
    pub place: usize,
}

pub struct Member {
    pub status: NodeStatus,
    pub standing: Standing,
    /// Empty unless one holds the node now.
    pub reservation: String,
}

impl Row {
    /// The least and the most of a figure, among the nodes of which it is known.
    pub fn range(&self, figure: fn(&Node) -> Option<u64>) -> Option<(u64, u64)> {
        let figures = || self.members.iter().filter_map(|member| figure(&member.status.node));
        figures().min().zip(figures().max())
    }

    /// Allocated, idle, other, and all.
    pub fn cpu_tally(&self) -> [u64; 4] {
        self.tally(|status| (status.allocated.cpus, status.node.resources.cpus))
    }

    pub fn node_tally(&self) -> [u64; 4] {
        self.tally(|status| ((status.allocated.cpus > 0 || status.completing).into(), 1))
    }

    /// `amounts` gives what a node has in use, and in all.
    fn tally(&self, amounts: fn(&NodeStatus) -> (u32, u32)) -> [u64; 4] {
        self.members.iter().fold([0; 4], |[allocated, idle, other, total], member| {
            let (used, all) = amounts(&member.status);
            let (used, all, rest) = (u64::from(used), u64::from(all), u64::from(all.saturating_sub(used)));
            let (more_idle, more_other) = if member.status.node.takes_work() { (rest, 0) } else { (0, rest) };
            [allocated + used, idle + more_idle, other + more_other, total + all]
        })
    }
}

pub fn gather(cluster: &Cluster, options: &Options, shown: &[&Field<Row>], now: Timestamp) -> Vec<Row> {
    let (own, members) = (&options.own, members(cluster, &options.own, now));
    let is_wanted = |partition: &Partition| match &own.partitions {
        Some(names) => names.contains(&partition.name),
        None => !(partition.is_hidden && options.hides_partitions()),
    };
    let shows_partition = shown.iter().any(|field| field.title == "PARTITION");
    let mut singles = Vec::new();
    for (place, partition) in cluster.partitions.iter().enumerate().filter(|(_, partition)| is_wanted(partition)) {
        let placed = Rc::new(Placed { partition: partition.clone(), place });
        let row = |members| Row { partition: Some(placed.clone()), members };
        let count_before = singles.len();
        let inside = members.iter().filter(|member| partition.contains(&member.status.node.name));
        singles.extend(inside.map(|member| row(vec![member.clone()])));
        if singles.len() == count_before && shows_partition && !own.by_node {
            singles.push(row(Vec::new()));
        }
    }
    if own.reasons && own.partitions.is_none() {
        let is_placed = |node: &Node| cluster.partitions.iter().any(|partition| partition.contains(&node.name));
        let outside = members.iter().filter(|member| !is_placed(&member.status.node));
        singles.extend(outside.map(|member| Row { partition: None, members: vec![member.clone()] }));
    }
    if own.by_node { singles } else { merge(singles, shown, own.exact) }
}

fn members(cluster: &Cluster, own: &Own, now: Timestamp) -> Vec<Rc<Member>> {
    let member = |status: &NodeStatus| {
        let (node, standing) = (&status.node, Standing::of(status, cluster, now));
        let is_admitted = own.nodes.as_ref().is_none_or(|names| names.binary_search(&node.name).is_ok())
            && own.states.as_ref().map_or(!own.reasons || !node.holds.is_empty(), |states| states.admits(standing))
            && !(if standing.is_silent { own.only_responding } else { own.only_silent });
        let reservation =
            cluster.reservations_of(&node.name, now).next().map(|its| its.name.clone()).unwrap_or_default();
        is_admitted.then(|| Rc::new(Member { status: status.clone(), standing, reservation }))
    };
    cluster.nodes.iter().filter_map(member).collect()
}

fn merge(singles: Vec<Row>, shown: &[&Field<Row>], exact: bool) -> Vec<Row> {
    let splitting: Vec<_> = shown.iter().filter(|field| fields::splits_rows(field, exact)).collect();
    let mut rows: Vec<Row> = Vec::new();
    let mut places: HashMap<Vec<String>, usize> = HashMap::new();
    for single in singles {
        let looks = splitting.iter().map(|field| (field.cell)(&single).text.into_string()).collect();
        let place = *places.entry(looks).or_insert(rows.len());
        match rows.get_mut(place) {
            Some(row) => row.members.extend(single.members),
            None => rows.push(single),
        }
    }
    for row in &mut rows {
        row.members.sort_by(|a, b| a.status.node.name.cmp(&b.status.node.name));
        row.members.dedup_by(|a, b| Rc::ptr_eq(a, b));
    }
    rows
}
