//! The deputy's side: it reads one errand, becomes its user, and writes the answer.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::net::ToSocketAddrs;
use std::os::unix::fs::OpenOptionsExt;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use anyhow::Context;
use drover_model::checkup::{Checkup, CheckupRequest, PMIX_LIBRARY, VERBS_LIBRARY};
use drover_model::output::{CHUNK, OutputChunk};
use drover_model::{NodeName, User};
use drover_proto::v1::errand::Kind;
use drover_proto::{Message, Wire, v1};
use nix::unistd::{self, Gid, Uid};

/// A name server or a file system that takes longer is no use to a job either.
const PATIENCE: Duration = Duration::from_secs(3);

pub fn run_errand() -> anyhow::Result<()> {
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes)?;
    let v1::Errand { uid, gid, groups, kind } = prost::Message::decode(&bytes[..])?;
    if unistd::geteuid().is_root() && uid != 0 {
        let become_user = || {
            unistd::setgroups(&Vec::from_iter(groups.into_iter().map(Gid::from_raw)))?;
            unistd::setgid(Gid::from_raw(gid)).and_then(|()| unistd::setuid(Uid::from_raw(uid)))
        };
        become_user().with_context(|| format!("cannot become uid {uid}"))?;
    }
    let answer = match kind.context("no errand")? {
        Kind::CheckUp(request) => check_up(CheckupRequest::from_wire(request)?).into_bytes(),
        Kind::Read(v1::FilePart { path, offset }) => read_part(&path, offset).into_bytes(),
    };
    Ok(io::stdout().write_all(&answer).and_then(|()| io::stdout().flush())?)
}

/// Only of a regular file: opening a pipe would wait, and reading it would take what is another's.
pub fn read_part(path: &str, offset: u64) -> OutputChunk {
    let read = || {
        if !std::fs::metadata(path)?.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        let mut file = File::options().read(true).custom_flags(nix::libc::O_NONBLOCK).open(path)?;
        let (size, mut data) = (file.metadata()?.len(), Vec::new());
        file.seek(SeekFrom::Start(offset.min(size)))?;
        file.take(CHUNK.min(size.saturating_sub(offset))).read_to_end(&mut data)?;
        Ok(OutputChunk { data, size, failure: None })
    };
    read().unwrap_or_else(|error| OutputChunk { failure: Some(format!("{path}: {error}")), ..OutputChunk::default() })
}

/// Starts `work` on a thread. The result waits for it, but not past `end`.
fn meanwhile<T: Send + 'static>(end: Instant, work: impl FnOnce() -> T + Send + 'static) -> impl FnOnce() -> Option<T> {
    let (sender, receiver) = mpsc::channel();
    std::thread::Builder::new().spawn(move || sender.send(work()).ok()).ok();
    move || receiver.recv_timeout(end.saturating_duration_since(Instant::now())).ok()
}

fn check_up(CheckupRequest { users, names, marker }: CheckupRequest) -> Checkup {
    let end = Instant::now() + PATIENCE;
    let lookups = Vec::from_iter(names.into_iter().map(|name| (name.clone(), meanwhile(end, move || resolves(&name)))));
    let sight = meanwhile(end, move || match std::fs::symlink_metadata(marker?) {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => None,
        found => Some(found.is_ok()),
    });
    let account = |name: String| {
        let entry = unistd::User::from_name(&name).ok()??;
        Some(User { uid: entry.uid.as_raw(), gid: entry.gid.as_raw(), name })
    };
    Checkup {
        users: users.into_iter().filter_map(account).collect(),
        missing_libraries: [VERBS_LIBRARY, PMIX_LIBRARY]
            .into_iter()
            .filter(|it| !loads(it))
            .map(String::from)
            .collect(),
        unresolved: lookups.into_iter().filter_map(|(name, found)| (found() != Some(true)).then_some(name)).collect(),
        sees_marker: sight().flatten(),
        ..Checkup::default()
    }
}

/// Programs take the first address.
fn resolves(name: &NodeName) -> bool {
    (name.as_str(), 0).to_socket_addrs().is_ok_and(|mut found| found.next().is_some_and(|it| !it.ip().is_loopback()))
}

#[allow(unsafe_code)]
fn loads(library: &str) -> bool {
    // SAFETY: it is the system's own, none of its functions is called, and it stays until the process ends.
    unsafe { libloading::Library::new(library) }.map(std::mem::forget).is_ok()
}
