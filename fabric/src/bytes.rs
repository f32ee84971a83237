//! How many bytes a port has carried, by whichever counters its driver keeps.

use std::io;
use std::path::Path;

use drover_model::{PortId, PortState, Traffic};
use serde::{Deserialize, Serialize};

use crate::{Sysfs, line, spelling};

/// The files for sent and received, and the bytes in their unit, best first. InfiniBand counts words of four bytes.
const BYTE_COUNTERS: [([&str; 2], u64); 4] = [
    (["counters_ext/port_xmit_data_64", "counters_ext/port_rcv_data_64"], 4),
    (["counters/port_xmit_data", "counters/port_rcv_data"], 4),
    (["hw_counters/tx_bytes", "hw_counters/rx_bytes"], 1),
    (["hw_counters/sent_bytes", "hw_counters/rcvd_bytes"], 1),
];
const PACKET_COUNTERS: [&str; 2] = ["hw_counters/sent_pkts", "hw_counters/rcvd_pkts"];
const INTERFACE_COUNTERS: [&str; 2] = ["statistics/tx_bytes", "statistics/rx_bytes"];
/// With a VLAN tag.
const ETHERNET_HEADER: u64 = 18;
/// RoCE's largest payload with all its headers.
const LARGEST_PACKET: u64 = 4096 + 128;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reading {
    pub port: PortId,
    /// `None` for an active port that has no usable counter.
    pub counts: Option<Counts>,
}

/// Each pair is what was sent and what was received.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Counts {
    Data {
        units: [u64; 2],
        unit: u64,
    },
    /// The port's packets, and the bytes of its network interface, which carries other traffic too.
    Packets {
        packets: [u64; 2],
        bytes: [u64; 2],
        largest: u64,
    },
}

impl Counts {
    pub fn since(self, earlier: Counts) -> Traffic {
        self.since_with(earlier, &mut [0; 2])
    }

    /// An interface is read after its port, so in mid-transfer it has bytes whose packets show only in the next reading.
    /// `surplus` carries the bytes that no packet has held over to that one, and no further.
    pub(crate) fn since_with(self, earlier: Counts, surplus: &mut [u64; 2]) -> Traffic {
        let mut is_incomplete = false;
        let mut rise = |now: [u64; 2], then: [u64; 2]| {
            [0, 1].map(|way| {
                // A counter that has fallen was reset. One that is full stays so, and does not wrap.
                is_incomplete |= now[way] < then[way] || [u32::MAX.into(), u64::MAX].contains(&now[way]);
                now[way].checked_sub(then[way]).unwrap_or(now[way])
            })
        };
        let ([sent_bytes, received_bytes], is_estimated) = match (self, earlier) {
            (Counts::Data { units, unit }, Counts::Data { units: then, unit: was }) if unit == was => {
                (rise(units, then).map(|units| units.saturating_mul(unit)), false)
            }
            (Counts::Packets { packets, bytes, largest }, Counts::Packets { packets: then, bytes: was, .. }) => {
                let (packets, bytes) = (rise(packets, then), rise(bytes, was));
                let held = [0, 1].map(|way| {
                    let offered = bytes[way].saturating_add(surplus[way]);
                    let held = offered.min(packets[way].saturating_mul(largest));
                    surplus[way] = bytes[way].min(offered - held);
                    held
                });
                (held, packets != [0, 0])
            }
            _ => return Traffic::unknown(),
        };
        Traffic { sent_bytes, received_bytes, is_estimated, is_incomplete, is_shared: false }
    }
}

impl Sysfs {
    /// Every port that has counters or is active.
    pub fn readings(&self) -> io::Result<Vec<Reading>> {
        let mut readings = Vec::new();
        for port in self.port_ids()? {
            let counts = self.counts(&port)?;
            let state = || line(&self.directory_of(&port).join("state"));
            if counts.is_some() || spelling::state(state()?.as_deref()) == PortState::Active {
                readings.push(Reading { port, counts });
            }
        }
        Ok(readings)
    }

    fn counts(&self, id: &PortId) -> io::Result<Option<Counts>> {
        let port = self.directory_of(id);
        for (files, unit) in BYTE_COUNTERS {
            if let Some(units) = pair(&port, files)? {
                return Ok(Some(Counts::Data { units, unit }));
            }
        }
        let Some(packets) = pair(&port, PACKET_COUNTERS)? else { return Ok(None) };
        let Some(interface) = self.interface_of(id)?.map(|name| self.interfaces.join(name)) else { return Ok(None) };
        let frame = number(&interface.join("mtu"))?.map(|mtu| mtu.saturating_add(ETHERNET_HEADER));
        let largest = frame.map_or(LARGEST_PACKET, |frame| frame.min(LARGEST_PACKET));
        Ok(pair(&interface, INTERFACE_COUNTERS)?.map(|bytes| Counts::Packets { packets, bytes, largest }))
    }
}

fn number(file: &Path) -> io::Result<Option<u64>> {
    Ok(line(file)?.and_then(|text| text.parse().ok()))
}

fn pair(directory: &Path, [sent, received]: [&str; 2]) -> io::Result<Option<[u64; 2]>> {
    Ok(number(&directory.join(sent))?.zip(number(&directory.join(received))?).map(Into::into))
}
