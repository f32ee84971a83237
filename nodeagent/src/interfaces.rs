//! The node's network interfaces, as a library that looks for one would find them.

use std::fs;
use std::net::IpAddr;
use std::path::Path;

use drover_model::network::{Interface, MAX_INTERFACES};
use nix::ifaddrs::{InterfaceAddress, getifaddrs};
use nix::net::if_::InterfaceFlags;
use nix::sys::socket::SockaddrStorage;

/// A VLAN on a bridge on a bond on an adapter, with room to spare.
const DEEPEST_STACK: u32 = 6;

/// IPv4 addresses come first.
pub fn all() -> Vec<Interface> {
    let mut all: Vec<Interface> = getifaddrs().into_iter().flatten().filter_map(describe).collect();
    all.sort_by_key(|interface| (interface.address.is_ipv6(), !interface.is_wired));
    all.truncate(MAX_INTERFACES);
    all
}

fn describe(found: InterfaceAddress) -> Option<Interface> {
    let address = ip(found.address?).filter(|ip| !matches!(ip, IpAddr::V6(ip) if ip.is_unicast_link_local()))?;
    let prefix = match ip(found.netmask?)? {
        IpAddr::V4(mask) => mask.to_bits().count_ones(),
        IpAddr::V6(mask) => mask.to_bits().count_ones(),
    };
    // `eth0:1` is a label on one of the addresses of `eth0`.
    let name = found.interface_name.split(':').next().filter(|name| !name.contains(char::is_control))?;
    let is_wired = found.flags.contains(InterfaceFlags::IFF_RUNNING)
        && has_hardware(&Path::new("/sys/class/net").join(name), DEEPEST_STACK);
    let interface = Interface { name: name.into(), address, prefix: prefix as u8, is_wired };
    found.flags.contains(InterfaceFlags::IFF_UP).then_some(interface)
}

fn ip(address: SockaddrStorage) -> Option<IpAddr> {
    address.as_sockaddr_in().map(|it| it.ip().into()).or_else(|| address.as_sockaddr_in6().map(|it| it.ip().into()))
}

fn has_hardware(interface: &Path, depth: u32) -> bool {
    let entries = fs::read_dir(interface).into_iter().flatten().flatten();
    let mut below = entries.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b"lower_"));
    interface.join("device").exists() || (depth > 0 && below.any(|lower| has_hardware(&lower.path(), depth - 1)))
}

/// Debian and Ubuntu put the host's name at 127.0.1.1. A name server is not asked, as it might not answer.
pub fn is_name_loopback(name: &str) -> bool {
    let hosts = fs::read_to_string("/etc/hosts").unwrap_or_default();
    let address_of_name = |line: &str| {
        let mut words = line.split('#').next()?.split_whitespace();
        let address: IpAddr = words.next()?.parse().ok()?;
        words.any(|word| word.eq_ignore_ascii_case(name)).then_some(address)
    };
    hosts.lines().find_map(address_of_name).is_some_and(|address| address.is_loopback())
}
