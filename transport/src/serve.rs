//! Serves gRPC over TLS, and tells each call which host it came from.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use rustls::ServerConfig;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use tokio_stream::wrappers::ReceiverStream;
use tonic::service::Routes;
use tonic::transport::Server;
use tonic::transport::server::{TcpConnectInfo, TlsConnectInfo};

use crate::tls::Host;
use crate::{CONNECTION_WINDOW, STREAM_WINDOW};

const HANDSHAKE_DEADLINE: Duration = Duration::from_secs(10);

/// The other end of a TLS connection that showed a certificate.
#[derive(Clone, Debug)]
pub struct Peer {
    pub host: Host,
    pub key: String,
    pub address: SocketAddr,
}

impl Peer {
    pub fn of(extensions: &http::Extensions) -> Option<Peer> {
        let connection = extensions.get::<TlsConnectInfo<TcpConnectInfo>>()?;
        let (host, key) = Host::of(connection.peer_certs()?.first()?)?;
        Some(Peer { host, key, address: connection.get_ref().remote_addr()? })
    }
}

pub(crate) fn server() -> Server {
    Server::builder().initial_stream_window_size(STREAM_WINDOW).initial_connection_window_size(CONNECTION_WINDOW)
}

pub async fn over_tls(
    listener: TcpListener,
    tls: Arc<ServerConfig>,
    routes: Routes,
) -> Result<(), tonic::transport::Error> {
    let (connections, incoming) = mpsc::channel(64);
    tokio::spawn(accept(listener, tls.into(), connections));
    server()
        .http2_keepalive_interval(Some(Duration::from_secs(10)))
        .http2_keepalive_timeout(Some(Duration::from_secs(20)))
        .serve_with_incoming(routes.prepare(), ReceiverStream::new(incoming))
        .await
}

async fn accept(listener: TcpListener, tls: TlsAcceptor, connections: mpsc::Sender<io::Result<TlsStream<TcpStream>>>) {
    loop {
        let (stream, address) = match listener.accept().await {
            Ok(accepted) => accepted,
            Err(error) => {
                pause_after(error).await;
                continue;
            }
        };
        let (tls, connections) = (tls.clone(), connections.clone());
        tokio::spawn(async move {
            stream.set_nodelay(true).ok();
            match tokio::time::timeout(HANDSHAKE_DEADLINE, tls.accept(stream)).await {
                Ok(Ok(stream)) => drop(connections.send(Ok(stream)).await),
                Ok(Err(error)) => tracing::warn!("refused a connection from {address}: {error}"),
                Err(_) => tracing::warn!("refused a connection from {address}: no TLS handshake"),
            }
        });
    }
}

/// Running out of descriptors passes, and must neither end the server nor make it spin.
pub(crate) async fn pause_after(error: io::Error) {
    tracing::warn!("cannot accept a connection: {error}");
    tokio::time::sleep(Duration::from_millis(200)).await;
}
