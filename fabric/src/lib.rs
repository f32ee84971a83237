//! RDMA ports, their counters and PCIe links, read from sysfs.
//!
//! Drivers differ in which files they have and how they spell them. What is absent or unreadable is left out, and is
//! never an error: a machine without RDMA simply has no ports.

mod bytes;
mod counters;
mod errors;
mod ledger;
mod pcie;
mod seats;
mod spelling;
mod window;

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

pub use bytes::{Counts, Reading};
pub use counters::{counts_errors, full_counters};
use drover_model::{LinkLayer, Port, PortId};
pub use errors::ErrorLog;
pub use ledger::Ledger;

/// A directory that is laid out like `/sys/class/infiniband`.
#[derive(Clone, Debug)]
pub struct Sysfs {
    devices: PathBuf,
    interfaces: PathBuf,
    verbs: PathBuf,
    bus: PathBuf,
    /// Only the machine's own `/sys` goes with its `/dev`.
    device_files: Option<PathBuf>,
}

impl Sysfs {
    /// `root` stands for `/sys`.
    pub fn under(root: &Path) -> Sysfs {
        Sysfs {
            devices: root.join("class/infiniband"),
            interfaces: root.join("class/net"),
            verbs: root.join("class/infiniband_verbs"),
            bus: root.join("bus/pci/devices"),
            device_files: (root == Path::new("/sys")).then(|| "/dev/infiniband".into()),
        }
    }

    /// Every port, sorted by device and number.
    ///
    /// It fails only if this process is short of descriptors or memory, which says nothing about the ports.
    pub fn ports(&self) -> io::Result<Vec<Port>> {
        let (mut ports, uverbs) = (Vec::new(), self.uverbs()?);
        for ids in self.port_ids()?.chunk_by(|a, b| a.device == b.device) {
            let device = &ids[0].device;
            let adapter = Port { uverbs: uverbs.get(device).cloned(), ..self.adapter(device)? };
            for id in ids {
                ports.push(self.port(id.clone(), adapter.clone())?);
            }
        }
        Ok(ports)
    }

    /// It asks no driver, and so cannot hang.
    pub fn has_no_devices(&self) -> bool {
        entries(&self.devices).is_ok_and(|devices| devices.is_empty())
    }

    fn port_ids(&self) -> io::Result<Vec<PortId>> {
        let mut ports = Vec::new();
        for device in entries(&self.devices)? {
            for number in entries(&self.devices.join(&device).join("ports"))? {
                if let Ok(number) = number.parse() {
                    ports.push(PortId { device: device.clone(), number });
                }
            }
        }
        ports.sort();
        Ok(ports)
    }

    /// What a device's ports have in common.
    fn adapter(&self, device: &str) -> io::Result<Port> {
        let folder = self.devices.join(device);
        Ok(Port {
            adapter: line(&folder.join("hca_type"))?,
            board: line(&folder.join("board_id"))?,
            firmware: line(&folder.join("fw_ver"))?,
            driver: unless_absent(fs::read_link(folder.join("device/driver")))?.map(|path| pcie::name_of(&path)),
            pcie: pcie::link_of(&folder.join("device"), true)?,
            ..Port::default()
        })
    }

    /// Each device's `uverbs` file, unless that is missing from `/dev`.
    fn uverbs(&self) -> io::Result<BTreeMap<String, String>> {
        let mut files = BTreeMap::new();
        for name in entries(&self.verbs)? {
            let is_there = self.device_files.as_ref().is_none_or(|folder| folder.join(&name).exists());
            files
                .extend(line(&self.verbs.join(&name).join("ibdev"))?.filter(|_| is_there).map(|device| (device, name)));
        }
        Ok(files)
    }

    fn port(&self, id: PortId, adapter: Port) -> io::Result<Port> {
        let folder = self.directory_of(&id);
        let read = |file: &str| line(&folder.join(file));
        let (megabits_per_second, width) = read("rate")?.as_deref().map(spelling::rate).unwrap_or_default();
        let link_layer = spelling::link_layer(read("link_layer")?.as_deref());
        let lid = |file| match link_layer {
            LinkLayer::InfiniBand => read(file).map(|text| text.as_deref().and_then(spelling::lid)),
            _ => Ok(None),
        };
        let interface = self.interface_of(&id)?;
        Ok(Port {
            state: spelling::state(read("state")?.as_deref()),
            physical_state: read("phys_state")?.map(|text| spelling::word(&text).into()),
            link_layer,
            megabits_per_second,
            width,
            lid: lid("lid")?,
            sm_lid: lid("sm_lid")?,
            mtu: interface.as_deref().map_or(Ok(None), |name| self.mtu_of(name))?,
            interface,
            id,
            ..adapter
        })
    }

    /// Until it is up, an IPoIB interface shows the adapter's largest MTU and not the subnet's.
    fn mtu_of(&self, interface: &str) -> io::Result<Option<u32>> {
        let folder = self.interfaces.join(interface);
        let is_up = line(&folder.join("operstate"))?.is_none_or(|state| ["up", "unknown"].contains(&state.as_str()));
        Ok(line(&folder.join("mtu"))?.and_then(|text| text.parse().ok()).filter(|_| is_up))
    }

    /// A RoCE port names its interface with its first GID. An IPoIB interface names its port, counting from zero.
    fn interface_of(&self, id: &PortId) -> io::Result<Option<String>> {
        if let Some(interface) = line(&self.directory_of(id).join("gid_attrs/ndevs/0"))? {
            return Ok(Some(interface));
        }
        let interfaces = self.devices.join(&id.device).join("device/net");
        for interface in entries(&interfaces)? {
            let index = line(&interfaces.join(&interface).join("dev_port"))?.and_then(|text| text.parse::<u32>().ok());
            if index.is_some() && index == id.number.checked_sub(1) {
                return Ok(Some(interface));
            }
        }
        Ok(None)
    }

    fn directory_of(&self, id: &PortId) -> PathBuf {
        self.devices.join(&id.device).join("ports").join(id.number.to_string())
    }
}

/// Treats every failure as absence, except for those that are this process's own.
fn unless_absent<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    const ENOMEM_ENFILE_EMFILE: [i32; 3] = [12, 23, 24];
    match result {
        Err(error) if error.raw_os_error().is_some_and(|code| ENOMEM_ENFILE_EMFILE.contains(&code)) => Err(error),
        result => Ok(result.ok()),
    }
}

fn entries(directory: &Path) -> io::Result<Vec<String>> {
    let listing = unless_absent(fs::read_dir(directory))?.into_iter().flatten().flatten();
    let mut names: Vec<String> = listing.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.sort();
    Ok(names)
}

/// The first line of a file, unless that is empty.
fn line(file: &Path) -> io::Result<Option<String>> {
    // Sysfs gives a whole attribute in one read.
    let mut bytes = [0; 200];
    let Some(length) = unless_absent(fs::File::open(file).and_then(|mut file| file.read(&mut bytes)))? else {
        return Ok(None);
    };
    let text = String::from_utf8_lossy(&bytes[..length]).replace(['\0', '\u{feff}'], "");
    Ok(text.trim().lines().next().map(|line| line.trim().to_owned()))
}
