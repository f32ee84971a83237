//! A process that the shepherd has forked, and its way of telling why it failed.

use std::io::{self, PipeReader, Read, Write};
use std::os::fd::{AsRawFd, RawFd};

use drover_model::text::printable;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::sys::signal::SigSet;
use nix::unistd::{self, Pid};

use crate::cgroups::Cgroup;
use crate::processes;

/// Why a process did not do what it was forked for, and the status that it exits with.
pub struct Complaint {
    pub text: String,
    pub status: u8,
}

/// As in Slurm, the exit code is the error's number.
pub fn failed_to<E: Into<io::Error>>(deed: impl Into<String>) -> impl FnOnce(E) -> Complaint {
    |error| {
        let error = error.into();
        let reason =
            error.raw_os_error().map_or_else(|| error.to_string(), |code| nix::Error::from_raw(code).desc().into());
        let deed: String = deed.into().chars().take(500).collect();
        Complaint {
            text: format!("cannot {deed}: {reason}"),
            status: error.raw_os_error().map_or(1, |code| code as u8),
        }
    }
}

pub struct Launched {
    pub pid: Pid,
    pub cgroup: Option<Cgroup>,
    complaint: PipeReader,
}

impl Launched {
    /// Does `work` in a process that leads a new session, and has of the shepherd's descriptors only those `kept`.
    pub fn fork(kept: &[RawFd], work: impl FnOnce() -> Result<(), Complaint>) -> io::Result<Launched> {
        Launched::fork_into(None, kept, work)
    }

    pub(super) fn fork_into(
        cgroup: Option<Cgroup>,
        kept: &[RawFd],
        work: impl FnOnce() -> Result<(), Complaint>,
    ) -> io::Result<Launched> {
        let (complaint, mut complain) = io::pipe()?;
        set_nonblocking(&complaint)?;
        let child = || {
            processes::close_descriptors_except(&[kept, &[complain.as_raw_fd()]].concat());
            // The spawner has undone all that was ignored, and since then signals have only been blocked.
            let prepared = unistd::setsid().and_then(|_| SigSet::empty().thread_set_mask());
            let Err(Complaint { text, status }) = prepared.map_err(failed_to("start a session")).and_then(|()| work())
            else {
                return 0;
            };
            // The cut keeps it within a pipe's buffer and, once escaped, within a report's limit.
            complain.write_all(text.chars().take(700).collect::<String>().as_bytes()).ok();
            status
        };
        let pid = match &cgroup {
            Some(cgroup) => processes::fork_into(cgroup, child).inspect_err(|_| _ = cgroup.remove())?,
            None => processes::fork(child)?,
        };
        Ok(Launched { pid, cgroup, complaint })
    }

    /// The complaint of the process, which has ended.
    pub fn failure(&self) -> Option<String> {
        let mut complaint = Vec::new();
        (&self.complaint).read_to_end(&mut complaint).ok();
        (!complaint.is_empty()).then(|| printable(&String::from_utf8_lossy(&complaint)).into_owned())
    }
}

pub fn set_nonblocking(pipe: &impl std::os::fd::AsFd) -> io::Result<()> {
    Ok(fcntl(pipe, FcntlArg::F_SETFL(OFlag::O_NONBLOCK)).map(drop)?)
}
