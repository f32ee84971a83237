//! The Unix socket that commands on a host talk to.
//!
//! The gateway reads no message. It asks the kernel who is calling, writes that into the call's headers, and passes the
//! call on: to the node that it names, or else to the controller.

mod caller;
mod crowd;

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::pin::Pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll};

pub(crate) use caller::user_in;
pub use caller::{Local, vouched_user};
use drover_model::NodeName;
use http::{Request, Response};
use rustls::ClientConfig;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::UnixListenerStream;
use tonic::Status;
use tonic::body::Body;
use tonic::metadata::MetadataMap;
use tonic::service::Routes;
use tonic::transport::Channel;
use tower::ServiceExt;

use crate::controllers::{Controllers, NOT_SERVING_HEADER};
use crate::dial;
use crate::nodes::NodeChannels;

const NODE_HEADER: &str = "drover-node";
const UNDELIVERED_HEADER: &str = "drover-undelivered";

/// Has the gateway send a call to a node's agent.
pub fn address_to(metadata: &mut MetadataMap, node: &NodeName, address: SocketAddr) {
    if let Ok(value) = format!("{node}@{address}").parse() {
        metadata.insert(NODE_HEADER, value);
    }
}

/// For a call that nobody has acted on, and that may succeed later. Any command repeats it.
pub fn undelivered(why: String) -> Status {
    let mut status = Status::unavailable(why);
    mark_undelivered(&mut status);
    status
}

/// Whether a failed call certainly reached nobody who could have acted on it.
pub fn was_undelivered(status: &Status) -> bool {
    status.metadata().contains_key(UNDELIVERED_HEADER) || dial::never_connected(status)
}

pub(crate) fn mark_undelivered(status: &mut Status) {
    status.metadata_mut().insert(UNDELIVERED_HEADER, 1.into());
}

/// Gives the services of a controller in this process, for as long as calls are to go to it.
type OwnController = Box<dyn Fn() -> Option<Routes> + Send + Sync>;

pub struct Gateway {
    own: OwnController,
    controllers: Controllers,
    tls: Arc<ClientConfig>,
    /// With the number of controllers that it was made for.
    upstream: Mutex<Option<(usize, Channel)>>,
    nodes: NodeChannels,
    names: caller::Names,
}

impl Gateway {
    pub fn new(controllers: Controllers, tls: Arc<ClientConfig>) -> Gateway {
        let (nodes, (upstream, names)) = (NodeChannels::new(tls.clone()), Default::default());
        Gateway { own: Box::new(|| None), controllers, tls, upstream, nodes, names }
    }

    pub fn preferring(self, own: impl Fn() -> Option<Routes> + Send + Sync + 'static) -> Gateway {
        Gateway { own: Box::new(own), ..self }
    }

    /// Binds the socket at once, and serves it when the result is awaited.
    pub fn listen(
        self,
        socket: &Path,
    ) -> io::Result<impl Future<Output = Result<(), tonic::transport::Error>> + use<>> {
        let listener = crate::socket::bind(socket, 0o666)?;
        listener.set_nonblocking(true)?;
        let incoming =
            UnixListenerStream::new(tokio::net::UnixListener::from_std(listener)?).then(
                async |accepted| match accepted {
                    Ok(stream) => Some(stream),
                    Err(error) => {
                        crate::serve::pause_after(error).await;
                        None
                    }
                },
            );
        let (gateway, crowd) = (Arc::new(self), Arc::new(crowd::Crowd::default()));
        let door = crowd.clone();
        let incoming = incoming.filter_map(move |stream| door.admit(stream?).map(Ok::<_, Infallible>));
        let service = tower::service_fn(move |request| {
            let (gateway, call) = (gateway.clone(), crowd.open_call(&request));
            let answer = async move { Ok(call?.lasting_for(gateway.pass_on(request).await?)) };
            async move { Ok::<_, Infallible>(answer.await.unwrap_or_else(Status::into_http)) }
        });
        Ok(crate::serve::server().serve_with_incoming(service, incoming))
    }

    async fn pass_on(&self, mut request: Request<Body>) -> Result<Response<Body>, Status> {
        self.names.vouch_for_caller(&mut request).await?;
        let node = request.headers_mut().remove(NODE_HEADER);
        let request = request.map(|body| Body::new(EndsCleanly(body)));
        match (node, (self.own)()) {
            (Some(node), own) => {
                let node = node.to_str().unwrap_or_default();
                let (name, address) =
                    read_node(node).ok_or_else(|| Status::invalid_argument("malformed drover-node header"))?;
                let channel = self.nodes.to(name, address, self.controllers.latest().filter(|_| own.is_none()));
                channel.oneshot(request).await.map_err(|error| unreached(node, &error))
            }
            (None, Some(routes)) => {
                let Ok(response) = routes.oneshot(request).await;
                Ok(response)
            }
            (None, None) => self.pass_to_leader(request).await,
        }
    }

    async fn pass_to_leader(&self, request: Request<Body>) -> Result<Response<Body>, Status> {
        let upstream = || self.upstream.lock().unwrap_or_else(PoisonError::into_inner);
        let count = self.controllers.all().len();
        if count == 0 {
            return Err(undelivered("this controller stands by, and `controllers` does not name the others".into()));
        }
        let channel = {
            let mut upstream = upstream();
            upstream.take_if(|(made_for, _)| *made_for != count);
            upstream.get_or_insert_with(|| (count, self.controllers.channel(self.tls.clone()))).1.clone()
        };
        let response = channel.oneshot(request).await;
        let response =
            response.map_err(|error| unreached(&format!("the controller at {}", self.controllers), &error))?;
        if count > 1 && response.headers().contains_key(NOT_SERVING_HEADER) {
            self.controllers.doubt_latest();
            *upstream() = None;
        }
        Ok(response)
    }
}

/// `NAME@ADDRESS`
fn read_node(header: &str) -> Option<(NodeName, SocketAddr)> {
    let (name, address) = header.split_once('@')?;
    Some((name.parse().ok()?, address.parse().ok()?))
}

fn unreached(target: &str, error: &tonic::transport::Error) -> Status {
    let why = format!("cannot reach {target}: {}", crate::with_causes(error));
    if dial::never_connected(error) { undelivered(why) } else { Status::unavailable(why) }
}

/// A command's side of a call. On a Unix socket it breaks only when the command has died, and passing that on as a
/// clean end lets the far side tell a dead command from a broken network.
struct EndsCleanly(Body);

impl http_body::Body for EndsCleanly {
    type Data = <Body as http_body::Body>::Data;
    type Error = Status;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context,
    ) -> Poll<Option<Result<http_body::Frame<Self::Data>, Status>>> {
        Pin::new(&mut self.0).poll_frame(context).map(|frame| frame.filter(Result::is_ok))
    }
}
