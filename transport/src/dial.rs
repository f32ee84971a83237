//! Channels to other hosts and to the gateway. They connect when first used, and again after a break.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use hyper_util::rt::TokioIo;
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tonic::body::Body;
use tonic::transport::{Channel, Endpoint};

use crate::tls::Host;
use crate::{CONNECTION_WINDOW, STREAM_WINDOW};

const CONNECT_DEADLINE: Duration = Duration::from_secs(5);

/// An IP address or a host name, and a port.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    pub host: String,
    pub port: u16,
}

impl Address {
    /// Reads `HOST`, `HOST:PORT`, an IPv6 address or `[IPV6]:PORT`.
    pub fn parse(text: &str, default_port: u16) -> Option<Address> {
        let (host, port) = match text.rsplit_once(':') {
            Some((host, port)) if !host.contains(':') || host.ends_with(']') => (host, port.parse().ok()?),
            _ => (text, default_port),
        };
        let host = host.trim_start_matches('[').trim_end_matches(']');
        ServerName::try_from(host).is_ok().then(|| Address { host: host.into(), port })
    }
}

impl std::fmt::Display for Address {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self.host.contains(':') {
            true => write!(f, "[{}]:{}", self.host, self.port),
            false => write!(f, "{}:{}", self.host, self.port),
        }
    }
}

fn endpoint() -> Endpoint {
    Endpoint::from_static("http://drover")
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
}

pub(crate) type Connection = TokioIo<tokio_rustls::client::TlsStream<TcpStream>>;

pub(crate) async fn connect(host: Host, address: Address, tls: Arc<ClientConfig>) -> io::Result<Connection> {
    let connecting = async {
        let stream = TcpStream::connect((address.host, address.port)).await?;
        stream.set_nodelay(true)?;
        let name = ServerName::try_from(host.certificate_name()).map_err(io::Error::other)?;
        TlsConnector::from(tls).connect(name, stream).await.map(TokioIo::new)
    };
    // tonic's own deadline would not count as a failure to connect.
    tokio::time::timeout(CONNECT_DEADLINE, connecting).await?
}

/// Pings notice a connection that died without a word, as when this host's address changes.
pub(crate) fn remote_endpoint() -> Endpoint {
    endpoint().http2_keep_alive_interval(Duration::from_secs(2)).keep_alive_timeout(Duration::from_secs(5))
}

/// Whoever answers at `address` must prove to be `host`.
pub fn host(host: &Host, address: Address, tls: Arc<ClientConfig>) -> Channel {
    let host = host.clone();
    let connector = tower::service_fn(move |_| connect(host.clone(), address.clone(), tls.clone()));
    remote_endpoint().connect_with_connector_lazy(connector)
}

/// A channel, or a way to services in this very process.
pub type Line = tower::util::BoxCloneSyncService<http::Request<Body>, http::Response<Body>, tonic::transport::Error>;

pub fn gateway(socket: &Path) -> Channel {
    let socket = socket.to_owned();
    endpoint().connect_with_connector_lazy(tower::service_fn(move |_| {
        let socket = socket.clone();
        async move { crate::socket::connect(&socket).await.map(TokioIo::new) }
    }))
}

/// Whether an error means that no connection was made, so that nothing can have been delivered.
pub fn never_connected(error: &(dyn std::error::Error + 'static)) -> bool {
    std::iter::successors(Some(error), |error| error.source()).any(|error| error.is::<tonic::ConnectError>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_with_and_without_a_port() {
        let read = |text| Address::parse(text, 7).map(|address| address.to_string());
        for (text, full) in
            [("10.0.0.1", "10.0.0.1:7"), ("head:9", "head:9"), ("::1", "[::1]:7"), ("[::1]:9", "[::1]:9")]
        {
            assert_eq!(read(text).as_deref(), Some(full));
        }
        assert_eq!(["", "head:x", "https://head", "a b"].map(read), [None, None, None, None]);
    }
}
