//! The variables that keep UCX, Open MPI, NCCL and Gloo from a wrong choice, the same on all of a job's nodes.
//!
//! A library that would choose well is told nothing, as each variable also rules out good choices that it might make.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use super::{Interface, is_plain, port_name};
use crate::config::Config;
use crate::text::joined;
use crate::variables::{Variable, Variables};
use crate::{Node, Port, PortState};

/// One node's part of the job's network.
struct Host<'a> {
    node: &'a Node,
    /// The cluster's interface.
    own: Option<&'a Interface>,
    /// The interfaces that lead to other nodes, and those that only seem to.
    good: Vec<&'a Interface>,
    bad: Vec<&'a Interface>,
    ports: BTreeSet<String>,
}

/// For a job on `nodes`, each of which comes with its cluster interface.
pub fn for_libraries(config: &Config, nodes: &[(&Node, Option<&Interface>)]) -> Vec<Variable> {
    for_libraries_near(config, nodes, &BTreeSet::new())
}

/// For a job with GPUs. `nearest` names the ports that are nearest to them on any of its nodes.
pub fn for_libraries_near(
    config: &Config,
    nodes: &[(&Node, Option<&Interface>)],
    nearest: &BTreeSet<String>,
) -> Vec<Variable> {
    if nodes.len() < 2 || !config.network_variables {
        return Vec::new();
    }
    let is_chosen = config.network_interface.as_ref().is_some_and(|it| nodes.iter().all(|on| it.on(on.0).is_some()));
    let mut hosts = survey(nodes, is_chosen);
    let has_bad_ports = leave_out_uneven_ports(&mut hosts) | leave_out_far_ports(&mut hosts, nearest);
    let has_bad_interfaces = hosts.iter().any(|host| !host.bad.is_empty()) && hosts.iter().all(|it| it.own.is_some());
    let ports: BTreeSet<&String> = hosts.iter().flat_map(|host| &host.ports).collect();
    let mut variables = Variables::default();

    if (has_bad_ports || has_bad_interfaces)
        && let Some(names) = names(&hosts, |host| host.good.clone())
    {
        variables.set("UCX_NET_DEVICES", joined(ports.iter().copied().chain(names.iter().copied()), ","));
        // UCX warns in every rank of a listed device that its node lacks.
        let has_all = |host: &Host| host.ports.len() == ports.len() && names.iter().all(|name| host.has(name));
        if !hosts.iter().all(has_all) {
            variables.set("UCX_WARN_INVALID_CONFIG", "n");
        }
    }
    // With Soft-RoCE's IPv4 GID, UCX drops its own datagrams until it times out. The first GID crosses no router.
    if is_soft_roce_on_one_subnet(&hosts) {
        variables.set("UCX_IB_GID_INDEX", 0);
    }
    if has_bad_interfaces && let Some(list) = common_networks(&hosts) {
        variables.set("OMPI_MCA_btl_tcp_if_include", &list);
        variables.set("OMPI_MCA_oob_tcp_if_include", list);
    }
    // NCCL takes RDMA wherever it finds some, and then cannot connect to a rank that has none.
    if !ports.is_empty() && hosts.iter().any(|host| host.ports.is_empty()) {
        variables.set("NCCL_IB_DISABLE", 1);
    } else if has_bad_ports && !ports.is_empty() {
        variables.set("NCCL_IB_HCA", format!("={}", joined(ports, ",")));
    }
    let own_names = names(&hosts, |host| Vec::from_iter(host.own));
    if let Some(names) = own_names.as_ref().filter(|_| hosts.iter().any(Host::misleads_nccl)) {
        variables.set("NCCL_SOCKET_IFNAME", format!("={}", joined(names, ",")));
    }
    // Gloo takes the address of the host's name, and needs every interface that it is given on every node.
    let misleads_gloo = |host: &Host| {
        let is_name_loopback = host.node.presence.vitals.as_ref().is_some_and(|vitals| vitals.is_name_loopback);
        is_name_loopback && host.own.is_some_and(|own| !own.address.is_loopback())
    };
    if let Some(names) = own_names.filter(|names| names.len() == 1 && (is_chosen || hosts.iter().any(misleads_gloo))) {
        variables.set("GLOO_SOCKET_IFNAME", joined(names, ","));
    }
    variables.0
}

fn survey<'a>(nodes: &[(&'a Node, Option<&'a Interface>)], is_chosen: bool) -> Vec<Host<'a>> {
    let mut owners: BTreeMap<IpAddr, usize> = BTreeMap::new();
    for interface in nodes.iter().flat_map(|(node, _)| node.interfaces()) {
        *owners.entry(interface.address).or_default() += 1;
    }
    // On one host, every address leads to every rank.
    let own_addresses: BTreeSet<_> = nodes.iter().map(|(_, own)| own.map(|own| own.address)).collect();
    let is_one_host = own_addresses.len() == 1 && !is_chosen;
    let host = |&(node, own): &(&'a Node, Option<&'a Interface>)| {
        let is_own = |interface: &Interface| own.is_some_and(|own| own.name == interface.name);
        let leads_out = |it: &Interface| !is_chosen && it.is_wired && owners.get(&it.address) == Some(&1);
        let candidates = node.interfaces().iter().filter(|it| is_own(it) || !it.address.is_loopback());
        let (good, bad) = candidates.partition(|it| is_one_host || is_own(it) || leads_out(it));
        let ports = node.ports.iter().filter(|port| port.is_live()).filter_map(port_name).collect();
        Host { node, own, good, bad, ports }
    };
    nodes.iter().map(host).collect()
}

/// The libraries pass over a port that is not ACTIVE, but only on its own node: the ranks of the others still count on
/// that rail. Says whether there is a port that they would use and should not.
fn leave_out_uneven_ports(hosts: &mut [Host]) -> bool {
    let dead: Vec<&Port> = hosts.iter().flat_map(|host| &host.node.ports).filter(|port| !port.is_live()).collect();
    let names: BTreeSet<String> = dead.iter().copied().filter_map(port_name).collect();
    // Nodes may simply be cabled differently, and none must lose its last port.
    if hosts.iter().any(|host| !host.ports.is_empty() && host.ports.is_subset(&names)) {
        return false;
    }
    let is_uneven = hosts.iter().any(|host| !host.ports.is_disjoint(&names));
    hosts.iter_mut().for_each(|host| host.ports.retain(|port| !names.contains(port)));
    is_uneven || dead.iter().any(|port| port.state == PortState::Active)
}

/// The other ports are nearest to other jobs' GPUs. Every node keeps the same ones, as rails may not be joined.
/// Says whether any is left out.
fn leave_out_far_ports(hosts: &mut [Host], nearest: &BTreeSet<String>) -> bool {
    let leaves_out = hosts.iter().all(|host| !host.ports.is_disjoint(nearest))
        && hosts.iter().any(|host| !host.ports.is_subset(nearest));
    hosts.iter_mut().filter(|_| leaves_out).for_each(|host| host.ports.retain(|port| nearest.contains(port)));
    leaves_out
}

fn is_soft_roce_on_one_subnet(hosts: &[Host]) -> bool {
    let subnets = hosts.iter().flat_map(|Host { node, .. }| {
        node.ports.iter().filter(|port| port.is_live()).map(|port| {
            let name = port.interface.as_ref().filter(|_| port.id.device.starts_with("rxe"))?;
            node.interfaces().iter().find(|interface| interface.name == *name)?.subnet()
        })
    });
    let subnets = BTreeSet::from_iter(subnets);
    subnets.len() == 1 && !subnets.contains(&None)
}

/// The names of what `pick` takes on each host, unless one list of them would not do for all hosts.
fn names<'a>(hosts: &[Host<'a>], pick: fn(&Host<'a>) -> Vec<&'a Interface>) -> Option<BTreeSet<&'a String>> {
    let all: BTreeSet<&String> = hosts.iter().flat_map(pick).map(|interface| &interface.name).collect();
    let suits = |host: &Host<'a>| {
        !pick(host).is_empty() && !host.bad.iter().any(|bad| all.contains(&bad.name) && !host.has(&bad.name))
    };
    (hosts.iter().all(suits) && all.iter().all(|name| is_plain(name))).then_some(all)
}

/// Open MPI complains of an entry that a node lacks. Subnets come first, as they are alike where names differ.
fn common_networks(hosts: &[Host]) -> Option<String> {
    let common = |spell: fn(&Interface) -> Option<String>| {
        let each = hosts.iter().map(|host| host.good.iter().filter_map(|it| spell(it)).collect::<BTreeSet<_>>());
        each.reduce(|a, b| &a & &b).filter(|common| !common.is_empty()).map(|common| joined(common, ","))
    };
    common(|it| Some(it.subnet()?.to_string())).or_else(|| common(|it| is_plain(&it.name).then(|| it.name.clone())))
}

impl Host<'_> {
    fn has(&self, name: &str) -> bool {
        self.good.iter().any(|interface| interface.name == name)
    }

    /// NCCL takes the interfaces named `ib*`, or without any, all but `docker*` and `lo*`.
    fn misleads_nccl(&self) -> bool {
        let has_ib = self.good.iter().chain(&self.bad).any(|interface| interface.name.starts_with("ib"));
        self.bad.iter().any(|Interface { name, .. }| match has_ib {
            true => name.starts_with("ib"),
            false => !name.starts_with("docker") && !name.starts_with("lo"),
        })
    }
}
