//! Channels to the agents of other nodes.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, PoisonError};

use drover_model::NodeName;
use rustls::ClientConfig;
use tonic::transport::Channel;

use crate::dial::{self, Address};
use crate::tls::Host;

/// Callers choose the nodes, so the cache needs a bound.
const MAX_CACHED: usize = 20_000;

pub struct NodeChannels {
    tls: Arc<ClientConfig>,
    cached: Mutex<HashMap<(NodeName, String, u16), Channel>>,
}

impl NodeChannels {
    pub fn new(tls: Arc<ClientConfig>) -> NodeChannels {
        NodeChannels { tls, cached: Mutex::default() }
    }

    /// `address` is as the controller sees it. A node on its loopback is on its host, wherever that is from here.
    pub fn to(&self, node: NodeName, address: SocketAddr, controller: Option<Address>) -> Channel {
        let host = controller.filter(|_| address.ip().is_loopback()).map_or(address.ip().to_string(), |it| it.host);
        let mut cached = self.cached.lock().unwrap_or_else(PoisonError::into_inner);
        if cached.len() >= MAX_CACHED {
            cached.clear();
        }
        let dial = |(node, host, port): &(NodeName, String, u16)| {
            dial::host(&Host::Node(node.clone()), Address { host: host.clone(), port: *port }, self.tls.clone())
        };
        cached.entry((node, host, address.port())).or_insert_with_key(dial).clone()
    }

    /// Closes the connections that no call uses.
    pub fn clear(&self) {
        self.cached.lock().unwrap_or_else(PoisonError::into_inner).clear();
    }
}
