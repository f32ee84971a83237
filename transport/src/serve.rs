//! Serves gRPC over TLS, and tells each call which host it came from.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use rustls::ServerConfig;
use tokio::io::Interest;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, mpsc};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use tokio_stream::wrappers::ReceiverStream;
use tonic::body::Body;
use tonic::service::Routes;
use tonic::transport::Server;
use tower::ServiceExt;

pub use crate::door::Peer;
use crate::door::{Doorkeeper, Visit};
use crate::gateway::user_in;
use crate::{CONNECTION_WINDOW, STREAM_WINDOW, lean};

const HANDSHAKE_DEADLINE: Duration = Duration::from_secs(10);
/// When a whole cluster calls at once, handshakes that all went on together would all run out of time together.
static HANDSHAKES: Semaphore = Semaphore::const_new(256);
/// One that takes longer goes on without holding others up.
const TURN_OF_A_HANDSHAKE: Duration = Duration::from_millis(250);

pub(crate) fn server() -> Server {
    Server::builder().initial_stream_window_size(STREAM_WINDOW).initial_connection_window_size(CONNECTION_WINDOW)
}

pub async fn over_tls(
    listener: TcpListener,
    tls: Arc<ServerConfig>,
    routes: Routes,
    keeper: Arc<dyn Doorkeeper>,
) -> Result<(), tonic::transport::Error> {
    let (connections, incoming) = mpsc::channel(64);
    tokio::spawn(accept(listener, tls.into(), keeper.clone(), connections));
    let routes = routes.prepare();
    let service = tower::service_fn(move |request: http::Request<Body>| {
        let (routes, keeper) = (routes.clone(), keeper.clone());
        async move {
            let (peer, user) = (Peer::of(request.extensions()), user_in(request.headers()));
            let method = request.uri().path().to_owned();
            if let Some(peer) = peer
                && let Err(status) = keeper.vet(&peer, &method, user).await
            {
                return Ok::<_, Infallible>(status.into_http::<Body>());
            }
            routes.oneshot(request).await.map(lean::put_in_place)
        }
    });
    server()
        .http2_keepalive_interval(Some(Duration::from_secs(10)))
        .http2_keepalive_timeout(Some(Duration::from_secs(20)))
        .serve_with_incoming(service, ReceiverStream::new(incoming))
        .await
}

async fn accept(
    listener: TcpListener,
    tls: TlsAcceptor,
    keeper: Arc<dyn Doorkeeper>,
    connections: mpsc::Sender<io::Result<Visit>>,
) {
    loop {
        let (stream, address) = match listener.accept().await {
            Ok(accepted) => accepted,
            Err(error) => {
                pause_after(error).await;
                continue;
            }
        };
        let (tls, keeper, connections) = (tls.clone(), keeper.clone(), connections.clone());
        tokio::spawn(async move {
            stream.set_nodelay(true).ok();
            match tokio::time::timeout(HANDSHAKE_DEADLINE, shake_hands(&tls, stream)).await {
                Ok(Ok(None)) => {}
                Ok(Ok(Some(stream))) => match Visit::begin(stream, address, &*keeper) {
                    Ok(visit) => drop(connections.send(Ok(visit)).await),
                    Err(why) => tracing::warn!("refused a connection from {address}: {why}"),
                },
                Ok(Err(error)) => tracing::warn!("refused a connection from {address}: {error}"),
                Err(_) => tracing::warn!("refused a connection from {address}: no TLS handshake"),
            }
        });
    }
}

/// `None` if the caller has given up while it waited for its turn.
async fn shake_hands(tls: &TlsAcceptor, stream: TcpStream) -> io::Result<Option<TlsStream<TcpStream>>> {
    stream.readable().await?;
    let turn = HANDSHAKES.acquire().await;
    if stream.ready(Interest::READABLE).await?.is_read_closed() {
        return Ok(None);
    }
    let mut handshake = tls.accept(stream);
    if let Ok(outcome) = tokio::time::timeout(TURN_OF_A_HANDSHAKE, &mut handshake).await {
        return outcome.map(Some);
    }
    drop(turn);
    handshake.await.map(Some)
}

/// Running out of descriptors passes, and must neither end the server nor make it spin.
pub(crate) async fn pause_after(error: io::Error) {
    tracing::warn!("cannot accept a connection: {error}");
    tokio::time::sleep(Duration::from_millis(200)).await;
}
