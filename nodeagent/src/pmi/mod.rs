//! The PMI server of one step on one node, through which the ranks of an MPI program find each other.
//!
//! It is a process of its own that runs as the job's user, and the shepherd forks it only when a rank or a neighbour
//! first speaks. So nothing that a rank sends reaches the shepherd, and tasks that need no PMI pay for no server.

mod exchange;
mod line;
mod lone;
mod peers;
mod pmix;
mod server;
mod sockets;
mod store;
#[cfg(test)]
mod tests;
mod wire;

use std::io::{self, Write};
use std::net::TcpListener;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::time::Duration;

use drover_model::mpi::{Abort, World, tree};
use drover_model::tasks::{Credential, TaskEvent};
use drover_proto::frame;
use nix::sys::signal::{SigSet, Signal};
pub use pmix::client_variables;
use server::Server;
use tokio::io::AsyncReadExt;
use tokio::sync::{mpsc, oneshot};

/// How long the server outlasts its ranks, to see its last letters arrive.
const LINGER: Duration = Duration::from_secs(2);

/// What a server is started with.
pub struct Post {
    pub credential: Credential,
    pub world: World,
    pub gateway: PathBuf,
    /// The tasks' own, packed.
    pub environment: std::rc::Rc<[u8]>,
    /// For PMI-1 and PMI-2, by rank.
    pub ranks: Vec<(u32, UnixStream)>,
    pub pmix_clients: Option<TcpListener>,
    pub children: Option<UnixListener>,
}

/// The name of the step's store of keys, and of its namespace in PMIx.
pub fn world_name(credential: &Credential) -> String {
    format!("drover.{}.{}.{}", credential.attempt.job, credential.attempt.number, credential.step)
}

enum Event {
    Request(u32, wire::Version, wire::Message, oneshot::Sender<wire::Message>),
    Garbled(u32, &'static str),
    /// The process that spoke PMI for this rank has ended.
    Gone(u32),
    PmixClient(tokio::net::TcpStream),
    PmixClientLeft,
    Pmix(pmix::Call),
    /// A new connection to this neighbour.
    Connected(u32, line::Wire),
    Piece(u32, line::Piece),
    /// The server cannot do its work, for this reason.
    Broken(String),
}

#[derive(Clone)]
struct Events(mpsc::UnboundedSender<Event>);

impl Events {
    fn send(&self, event: Event) {
        self.0.send(event).ok();
    }
}

/// The shepherd's end of this takes the news of the ranks, and closes when they have all exited.
struct Shepherd(UnixStream);

impl Shepherd {
    /// It blocks, so that the news is there before the rank, which waits for its reply, can exit.
    fn tell(&mut self, event: TaskEvent) {
        self.0.write_all(&frame::encode(event)).ok();
    }
}

fn called_abort(rank: u32, status: i32, message: &str) -> Abort {
    let message: String = message.trim().chars().take(500).collect();
    let colon = if message.is_empty() { "" } else { ": " };
    // MPICH aborts with a number of its own when a call fails.
    let deed = if status.unsigned_abs() > 1 << 16 { "was aborted by MPI with error" } else { "called MPI_Abort with" };
    Abort {
        rank,
        status: (status as u8).max(u8::from(status != 0)),
        reason: format!("{deed} {status}{colon}{message}"),
    }
}

/// The process must have one thread so far. It serves until `leash` is closed, and writes the ranks' news to `news`.
pub fn serve(post: Post, news: UnixStream, leash: UnixStream) -> io::Result<()> {
    nix::sys::prctl::set_name(c"drover-pmi").ok();
    // Ranks that are told to end may still need their server to write a checkpoint together.
    SigSet::from_iter([Signal::SIGPIPE, Signal::SIGTERM]).thread_block()?;
    pmix::prepare_process();
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let (events, mut inbox) = mpsc::unbounded_channel();
        let (mut leash, mut server) = (asynchronous(leash)?, start(post, Shepherd(news), Events(events))?);
        loop {
            tokio::select! {
                Some(event) = inbox.recv() => server.handle(event),
                _ = leash.read_u8() => break,
            }
        }
        let settle = async {
            while !server.is_settled()
                && let Some(event) = inbox.recv().await
            {
                server.handle(event);
            }
        };
        tokio::time::timeout(LINGER, settle).await.ok();
        Ok(())
    })
}

fn asynchronous(socket: UnixStream) -> io::Result<tokio::net::UnixStream> {
    socket.set_nonblocking(true).and_then(|()| tokio::net::UnixStream::from_std(socket))
}

fn start(post: Post, shepherd: Shepherd, events: Events) -> io::Result<Server> {
    let Post { credential, world, gateway, environment, ranks, pmix_clients, children } = post;
    for (rank, socket) in ranks {
        tokio::spawn(sockets::serve_rank(rank, asynchronous(socket)?, events.clone()));
    }
    if let Some(listener) = pmix_clients {
        listener.set_nonblocking(true)?;
        tokio::spawn(sockets::await_pmix_clients(tokio::net::TcpListener::from_std(listener)?, events.clone()));
    }
    if let Some(listener) = children {
        listener.set_nonblocking(true)?;
        tokio::spawn(sockets::await_children(tokio::net::UnixListener::from_std(listener)?, events.clone()));
    }
    let own_index = credential.node_index;
    if let Some((parent, parent_index)) = world.parent.zip(tree::parent(own_index)) {
        tokio::spawn(sockets::Uplink { gateway, parent, parent_index, own_index, events: events.clone() }.keep_open());
    }
    let nodes = world.placement.node_names().map_err(io::Error::other)?;
    let site = pmix::Site { node_of_rank: world.placement.node_of_each_rank(), credential, nodes, environment };
    Ok(Server::new(site, &world.placement, shepherd, events))
}
