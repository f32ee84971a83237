//! Offers PMI to a step's tasks, and forks the server once one of them, or another node, takes up the offer.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::rc::Rc;

use drover_model::mpi::{Abort, Mpi, tree};
use drover_model::tasks::{CheckedAttach, Credential, TaskEvent};
use drover_model::variables::{Variable, Variables};
use drover_transport::socket;
use nix::sys::socket::{MsgFlags, recv, setsockopt, sockopt};
use nix::unistd::Pid;

use super::child::{Launched, failed_to};
use super::connection::Connection;
use super::launch::Launcher;
use super::watch::{Ready, Watch};
use crate::pmi::{self, Post};

#[derive(Default)]
enum State {
    #[default]
    Absent,
    Offered(Box<Post>, Launcher),
    Serving {
        server: Pid,
        news: Connection,
        /// The server ends when this is closed.
        _leash: UnixStream,
    },
}

#[derive(Default)]
pub struct Pmi {
    state: State,
    /// Whom a failure of the server is blamed on.
    first_rank: u32,
    socket: Option<PathBuf>,
}

/// What a process that is no rank must not inherit from the rank that submitted or started it.
pub fn no_variables() -> Vec<Variable> {
    variables(None)
}

#[derive(Clone, Copy)]
struct Offer<'a> {
    credential: &'a Credential,
    rank: u32,
    /// Without it, PMI-1 and PMI-2 are not offered.
    size: Option<u32>,
    pmi_port: Option<SocketAddr>,
    pmix_port: Option<SocketAddr>,
}

fn variables(offer: Option<Offer>) -> Vec<Variable> {
    let (mut variables, pmi) = (Variables::default(), offer.filter(|offer| offer.size.is_some()));
    variables.set_or_remove("PMI_FD", None::<u32>);
    variables.set_or_remove("PMI_PORT", pmi.and_then(|offer| offer.pmi_port));
    variables.set_or_remove("PMI_ID", pmi.and_then(|offer| offer.pmi_port.and(Some(offer.rank))));
    variables.set_or_remove("PMI_JOBID", pmi.map(|offer| pmi::world_name(offer.credential)));
    variables.set_or_remove("PMI_RANK", pmi.map(|offer| offer.rank));
    variables.set_or_remove("PMI_SIZE", pmi.and_then(|offer| offer.size));
    pmi::client_variables(&mut variables, offer.and_then(|it| Some((it.pmix_port?, it.credential, it.rank))));
    variables.0
}

impl Pmi {
    /// `socket` is where the agent brings this node's children in the tree.
    pub fn offer(
        launcher: &Launcher,
        attach: &CheckedAttach,
        environment: Rc<[u8]>,
        socket: PathBuf,
    ) -> io::Result<Pmi> {
        let (credential, Some(world)) = (attach.credential.clone(), attach.program.world.clone()) else {
            return Ok(Pmi::default());
        };
        let node_count = world.placement.runs.iter().map(|run| run.first.saturating_add(run.nodes)).max().unwrap_or(1);
        let socket = Some(socket).filter(|_| !tree::children(credential.node_index, node_count).is_empty());
        let post = Post {
            children: socket.as_ref().map(|path| socket::bind(path, 0o600)).transpose()?,
            pmix_clients: world
                .mpi
                .offers(Mpi::Pmix)
                .then(|| TcpListener::bind((Ipv4Addr::LOCALHOST, 0)))
                .transpose()?,
            ranks: Vec::new(),
            gateway: launcher.assignment.gateway.clone().into(),
            credential,
            world,
            environment,
        };
        let first_rank = post.credential.ranks.first().copied().unwrap_or(0);
        Ok(Pmi { state: State::Offered(Box::new(post), launcher.clone()), first_rank, socket })
    }

    /// A task's variables, and its end of the socket for PMI-1 and PMI-2.
    pub fn equip(&mut self, rank: u32) -> io::Result<(Vec<Variable>, Option<OwnedFd>)> {
        let State::Offered(post, _) = &mut self.state else { return Ok((no_variables(), None)) };
        // A socket serves one MPICH program, and none that Python starts, which closes it. A lone task is often such a
        // script, so it gets a port.
        let is_alone = post.world.mpi == Mpi::Auto && post.world.placement.tasks == 1;
        let (own, of_task) =
            (post.world.mpi.offers(Mpi::Pmi2) && !is_alone).then(UnixStream::pair).transpose()?.unzip();
        own.iter().try_for_each(|socket| setsockopt(socket, sockopt::PassCred, &true))?;
        post.ranks.extend(own.map(|socket| (rank, socket)));
        let address = post.pmix_clients.as_ref().map(TcpListener::local_addr).transpose()?;
        let offer = Offer {
            credential: &post.credential,
            rank,
            size: post.world.mpi.offers(Mpi::Pmi2).then_some(post.world.placement.tasks),
            pmi_port: address.filter(|_| is_alone),
            pmix_port: address,
        };
        Ok((variables(Some(offer)), of_task.map(OwnedFd::from)))
    }

    pub fn session(&self) -> Option<Pid> {
        if let State::Serving { server, .. } = self.state { Some(server) } else { None }
    }

    pub fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        match &self.state {
            State::Absent => {}
            State::Offered(post, _) => {
                post.ranks.iter().for_each(|(_, socket)| watch.read(socket));
                post.pmix_clients.iter().for_each(|listener| watch.read(listener));
                post.children.iter().for_each(|listener| watch.read(listener));
            }
            State::Serving { news, .. } => news.watch(watch),
        }
    }

    /// Gives the news of the ranks.
    pub fn transfer(&mut self, ready: &Ready) -> Vec<TaskEvent> {
        match std::mem::take(&mut self.state) {
            State::Offered(mut post, launcher) => match is_called(&mut post, ready) {
                true => match start_server(&launcher, *post) {
                    Ok(serving) => self.state = serving,
                    Err(error) => return vec![self.failure(&format!("it cannot be started: {error}"))],
                },
                false => self.state = State::Offered(post, launcher),
            },
            other => self.state = other,
        }
        match &self.state {
            State::Serving { news, .. } if ready.has(&news.descriptor()) => self.drain(),
            _ => Vec::new(),
        }
    }

    /// The server is the user's process, so it is believed only about ranks.
    pub fn drain(&mut self) -> Vec<TaskEvent> {
        let State::Serving { news, .. } = &mut self.state else { return Vec::new() };
        news.transfer();
        let is_about_tasks =
            |event: &TaskEvent| matches!(event, TaskEvent::Output(_) | TaskEvent::Exited(_) | TaskEvent::Done);
        let mut events: Vec<TaskEvent> =
            std::iter::from_fn(|| news.next_message()).filter(|it| !is_about_tasks(it)).collect();
        if news.is_closed() {
            self.state = State::Absent;
            events.push(self.failure("it has died"));
        }
        events
    }

    fn failure(&self, why: &str) -> TaskEvent {
        TaskEvent::Aborted(Abort { rank: self.first_rank, status: 1, reason: format!("has no PMI server: {why}") })
    }
}

impl Drop for Pmi {
    fn drop(&mut self) {
        self.socket.iter().for_each(|path| drop(std::fs::remove_file(path)));
    }
}

/// A task that only closes its socket, as by exiting, is forgotten.
fn is_called(post: &mut Post, ready: &Ready) -> bool {
    let peek = |socket: &UnixStream| recv(socket.as_raw_fd(), &mut [0], MsgFlags::MSG_PEEK | MsgFlags::MSG_DONTWAIT);
    post.ranks.retain(|(_, socket)| !ready.has(socket) || peek(socket) == Ok(1));
    descriptors(post).iter().any(|descriptor| ready.has(descriptor))
}

fn descriptors(post: &Post) -> Vec<RawFd> {
    let listeners =
        [post.pmix_clients.as_ref().map(AsRawFd::as_raw_fd), post.children.as_ref().map(AsRawFd::as_raw_fd)];
    post.ranks.iter().map(|(_, socket)| socket.as_raw_fd()).chain(listeners.into_iter().flatten()).collect()
}

fn start_server(launcher: &Launcher, post: Post) -> io::Result<State> {
    let ((news, its_news), (leash, its_leash)) = (UnixStream::pair()?, UnixStream::pair()?);
    let kept = [descriptors(&post), vec![its_news.as_raw_fd(), its_leash.as_raw_fd()]].concat();
    let server = Launched::fork(&kept, || {
        launcher.become_helper()?;
        pmi::serve(post, its_news, its_leash).map_err(failed_to("serve PMI"))
    })?;
    Ok(State::Serving { server: server.pid, news: Connection::new(news)?, _leash: leash })
}
