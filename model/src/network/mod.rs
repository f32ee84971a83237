//! The nodes' network interfaces, and what jobs are told of them and of the RDMA ports.

mod guidance;
#[cfg(test)]
mod tests;

use std::fmt;
use std::net::{IpAddr, Ipv4Addr};
use std::str::FromStr;

pub use guidance::{for_libraries, for_libraries_near};

use crate::config::Config;
use crate::text::joined;
use crate::variables::{Variable, Variables};
use crate::{Node, Port, SpellingError};

pub const MAX_INTERFACES: usize = 256;

/// One address of an interface that is up.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Interface {
    pub name: String,
    pub address: IpAddr,
    pub prefix: u8,
    /// It has hardware below it, with a link. `docker0` has not.
    pub is_wired: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Subnet {
    first: Ipv4Addr,
    prefix: u8,
}

/// The site's word on which interface jobs should use.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum InterfaceChoice {
    Name(String),
    /// For nodes whose interfaces have different names.
    Subnet(Subnet),
}

impl Subnet {
    fn around(address: IpAddr, prefix: u8) -> Option<Subnet> {
        let IpAddr::V4(address) = address else { return None };
        let mask = u32::MAX.checked_shl(32u32.checked_sub(prefix.into())?).unwrap_or(0);
        Some(Subnet { first: (u32::from(address) & mask).into(), prefix })
    }

    fn contains(self, address: IpAddr) -> bool {
        Subnet::around(address, self.prefix) == Some(self)
    }
}

impl fmt::Display for Subnet {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}", self.first, self.prefix)
    }
}

impl Interface {
    pub fn subnet(&self) -> Option<Subnet> {
        Subnet::around(self.address, self.prefix)
    }
}

impl InterfaceChoice {
    fn on<'a>(&self, node: &'a Node) -> Option<&'a Interface> {
        node.interfaces().iter().find(|interface| match self {
            InterfaceChoice::Name(name) => interface.name == *name,
            InterfaceChoice::Subnet(subnet) => subnet.contains(interface.address),
        })
    }
}

impl FromStr for InterfaceChoice {
    type Err = SpellingError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let subnet = |(address, prefix): (&str, &str)| Subnet::around(address.parse().ok()?, prefix.parse().ok()?);
        let is_name = is_plain(text) && text.len() < 16 && text.parse::<IpAddr>().is_err();
        let choice = text.split_once('/').and_then(subnet).map(InterfaceChoice::Subnet);
        choice
            .or_else(|| is_name.then(|| InterfaceChoice::Name(text.into())))
            .ok_or_else(|| SpellingError::new(text, "an interface's name or an IPv4 subnet such as 10.0.0.0/24"))
    }
}

impl fmt::Display for InterfaceChoice {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            InterfaceChoice::Name(name) => f.write_str(name),
            InterfaceChoice::Subnet(subnet) => subnet.fmt(f),
        }
    }
}

/// Whether the name of a device can stand in the libraries' lists.
fn is_plain(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte))
}

/// `mlx5_0:1`, as UCX and NCCL spell it.
pub(crate) fn port_name(port: &Port) -> Option<String> {
    is_plain(&port.id.device).then(|| format!("{}:{}", port.id.device, port.id.number))
}

/// What is wrong with a limit on locked memory, in bytes, on a node with `memory`.
pub fn locked_memory_warning(limit: Option<u64>, memory: crate::Megabytes) -> Option<String> {
    let limit = limit.filter(|limit| limit >> 20 < memory.0)?;
    Some(format!(
        "jobs may lock only {} KiB of memory, which is too little for RDMA; \
         start the agent after `ulimit -l unlimited`, or with systemd's LimitMEMLOCK set to infinity",
        limit >> 10
    ))
}

impl Node {
    pub fn interfaces(&self) -> &[Interface] {
        self.presence.vitals.as_ref().map_or(&[], |vitals| &vitals.interfaces)
    }

    /// The interface that the site names, or else the one with the agent's address. An agent on the controller's host
    /// may be known by a loopback address, and then it is the one that leads to the other nodes.
    pub fn cluster_interface<'a>(
        &self,
        config: &Config,
        cluster: impl Iterator<Item = &'a Node>,
    ) -> Option<&Interface> {
        let address_of = |node: &Node| node.address.map(|address| address.ip());
        let own = address_of(self)?;
        let towards =
            |peer: IpAddr| self.interfaces().iter().find(|it| it.subnet().is_some_and(|it| it.contains(peer)));
        let mut peers = cluster.take_while(|_| own.is_loopback()).filter_map(address_of).filter(|it| !it.is_loopback());
        let chosen = config.network_interface.as_ref().and_then(|choice| choice.on(self));
        chosen.or_else(|| peers.find_map(towards)).or_else(|| self.interfaces().iter().find(|it| it.address == own))
    }

    /// What may trouble jobs, but is no reason to keep them away.
    pub fn warnings(&self, config: &Config) -> Vec<String> {
        let Some(vitals) = &self.presence.vitals else { return Vec::new() };
        let of_memory = locked_memory_warning(vitals.locked_memory, self.resources.memory);
        let missing = config.network_interface.as_ref().filter(|choice| choice.on(self).is_none());
        let of_interface =
            missing.map(|choice| format!("no interface that is up matches network_interface '{choice}'"));
        of_memory.filter(|_| !self.best_ports.is_empty()).into_iter().chain(of_interface).collect()
    }
}

/// What the processes of a job on `node` are told of that node.
pub fn for_node(node: &Node, interface: Option<&Interface>) -> Vec<Variable> {
    let mut variables = Variables::default();
    variables
        .set("DROVER_RDMA_PORTS", joined(node.ports.iter().filter(|port| port.is_live()).flat_map(port_name), ","));
    variables.set_or_remove("DROVER_INTERFACE", interface.map(|interface| &interface.name));
    variables.set_or_remove("DROVER_ADDRESS", interface.map(|interface| interface.address));
    variables.0
}
