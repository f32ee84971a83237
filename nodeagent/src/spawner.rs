//! The spawner: a small process with one thread, which forks a shepherd for every connection from the agent.
//!
//! Forking it is cheap and safe, which forking the agent is not. It stays after its agent for as long as it has
//! shepherds, and kills whatever one of them leaves behind by dying.

use std::collections::HashSet;
use std::io;
use std::os::fd::AsFd;
use std::path::Path;

use drover_transport::socket;
use nix::libc::SIGKILL;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit, setrlimit};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::Pid;

use crate::spool::Spool;
use crate::{processes, shepherd};

/// The agent holds the other end of standard input, and waits for a line on standard output.
pub fn run(state_dir: &Path) -> anyhow::Result<()> {
    // A session of its own keeps a Ctrl-C that is meant for the agent from reaching the jobs.
    nix::unistd::setsid().ok();
    nix::sys::prctl::set_child_subreaper(true)?;
    processes::restore_default_signals()?;
    raise_locked_memory_limit()?;
    let signals = watch_signals()?;
    let spool = Spool::of(state_dir);
    let mut listener = Some(socket::bind(&spool.spawner_socket(), 0o600)?);
    println!("ready");

    let stdin = io::stdin();
    let mut shepherds: HashSet<Pid> = HashSet::new();
    loop {
        let mut orphans_possible = false;
        let has_children = processes::reap(|child| {
            orphans_possible |= !shepherds.remove(&child.pid) || child.exit.shell_status() != 0
        });
        if orphans_possible {
            kill_orphans(&shepherds);
        }
        if !has_children && listener.is_none() {
            return Ok(());
        }

        let watched =
            [Some(signals.as_fd()), listener.as_ref().map(AsFd::as_fd), listener.as_ref().map(|_| stdin.as_fd())];
        let mut watched: Vec<PollFd> =
            watched.into_iter().flatten().map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
        poll(&mut watched, PollTimeout::NONE).ok();
        let [has_caller, agent_is_gone] = [1, 2].map(|index| watched.get(index).and_then(|fd| fd.any()) == Some(true));

        while let Some(signal) = signals.read_signal()? {
            if signal.ssi_signo == Signal::SIGTERM as u32 {
                listener = None;
            }
        }
        if agent_is_gone {
            listener = None;
        }
        let accepted = listener.as_ref().filter(|_| has_caller).and_then(|listener| listener.accept().ok());
        if let Some((agent, _)) = accepted.filter(|(caller, _)| socket::is_same_user(caller)) {
            let forked = processes::fork(|| {
                listener = None;
                shepherd::run(agent, &spool)
            });
            shepherds.extend(forked.inspect_err(|error| tracing::error!("cannot fork a shepherd: {error}")));
        }
    }
}

/// The signals that the spawner and the shepherds act on, as something to poll.
pub(crate) fn watch_signals() -> nix::Result<SignalFd> {
    let watched = SigSet::from_iter([Signal::SIGCHLD, Signal::SIGTERM]);
    (watched | Signal::SIGPIPE).thread_block()?;
    SignalFd::with_flags(&watched, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)
}

/// RDMA registers memory by locking it, and jobs inherit this limit.
pub(crate) fn raise_locked_memory_limit() -> nix::Result<()> {
    let (_, hard) = getrlimit(Resource::RLIMIT_MEMLOCK)?;
    setrlimit(Resource::RLIMIT_MEMLOCK, RLIM_INFINITY, RLIM_INFINITY)
        .or_else(|_| setrlimit(Resource::RLIMIT_MEMLOCK, hard, hard))
}

/// Each orphan that dies hands its own children to the spawner, which brings it here again until none is left.
fn kill_orphans(shepherds: &HashSet<Pid>) {
    let mut tended = shepherds.clone();
    let orphans = processes::descendants(Pid::this()).into_iter().filter(|process| {
        let is_tended = tended.contains(&process.pid) || tended.contains(&process.parent);
        tended.extend(is_tended.then_some(process.pid));
        !is_tended
    });
    processes::signal(orphans.map(|process| process.pid), SIGKILL);
}
