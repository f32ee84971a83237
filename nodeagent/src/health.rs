//! Watches the node's RDMA ports, on a thread of its own, so that a driver that hangs delays no heartbeat.

use std::io;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use drover_fabric::Sysfs;
use drover_model::{AttemptId, Port, PortState};

use crate::Events;
use crate::core::Event;

const INTERVAL: Duration = Duration::from_secs(1);
const SECOND_LOOK: Duration = Duration::from_millis(50);

/// A state that cannot be read may be one that is just changing, so it gets a second look before it drains the node.
pub fn read_ports(sysfs: &Sysfs) -> io::Result<Vec<Port>> {
    let ports = sysfs.ports()?;
    if ports.iter().all(|port| port.state != PortState::Unknown) {
        return Ok(ports);
    }
    std::thread::sleep(SECOND_LOOK);
    sysfs.ports()
}

/// Reads the ports every second, and at once for each attempt that is sent to the returned channel.
pub fn watch(sysfs: Sysfs, events: Events) -> io::Result<mpsc::Sender<AttemptId>> {
    let (requests, requested) = mpsc::channel();
    let watch = move || {
        loop {
            let checked = match requested.recv_timeout(INTERVAL) {
                Ok(first) => [first].into_iter().chain(requested.try_iter()).collect(),
                Err(RecvTimeoutError::Timeout) => Vec::new(),
                Err(RecvTimeoutError::Disconnected) => return,
            };
            match read_ports(&sysfs) {
                Ok(ports) => events.send(Event::Ports { ports, checked }),
                Err(error) => tracing::warn!("cannot read the ports just now: {error}"),
            }
        }
    };
    std::thread::Builder::new().name("ports".into()).spawn(watch)?;
    Ok(requests)
}
