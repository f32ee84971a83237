//! What a daemon keeps on its own host: a pid file, secrets, and the default places for them.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use nix::fcntl::{FcntlArg, fcntl};
use nix::libc;
use nix::unistd::{Pid, geteuid};

/// The name of a daemon's gateway socket in its state directory.
pub const GATEWAY_SOCKET: &str = "gateway.sock";

const SYSTEM_STATE: &str = "/var/lib/drover";

#[derive(Clone, Copy)]
pub enum Role {
    Controller,
    Agent,
}

impl Role {
    /// Where this daemon keeps its state unless told otherwise.
    pub fn default_state_dir(self) -> PathBuf {
        self.users_state_dir().unwrap_or_else(|| self.system_state_dir())
    }

    fn system_state_dir(self) -> PathBuf {
        Path::new(SYSTEM_STATE).join(if let Role::Controller = self { "controller" } else { "agent" })
    }

    /// `None` for root. A home directory is often shared by all nodes, so each agent's has its host in its name.
    fn users_state_dir(self) -> Option<PathBuf> {
        let state_home = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from);
        let state_home =
            state_home.or_else(|| Some(std::env::home_dir()?.join(".local/state"))).filter(|_| !geteuid().is_root())?;
        Some(state_home.join("drover").join(match self {
            Role::Controller => "controller".into(),
            Role::Agent => format!("agent-{}", nix::unistd::gethostname().ok()?.to_string_lossy()),
        }))
    }
}

/// The gateway of this host's daemons: the user's own before the system's, and a controller's before an agent's.
pub fn default_gateway() -> PathBuf {
    let socket_in = |dir: Option<PathBuf>| dir.map(|dir| dir.join(GATEWAY_SOCKET)).filter(|socket| socket.exists());
    let [controller, agent] = [Role::Controller, Role::Agent].map(|role| socket_in(role.users_state_dir()));
    // In a shared home the controller's socket shows on every host, and answers on one.
    let controller =
        controller.filter(|socket| agent.is_none() || std::os::unix::net::UnixStream::connect(socket).is_ok());
    let of_system =
        || [Role::Controller, Role::Agent].into_iter().find_map(|role| socket_in(Some(role.system_state_dir())));
    controller.or(agent).or_else(of_system).unwrap_or_else(|| Role::Controller.default_state_dir().join(GATEWAY_SOCKET))
}

/// A file that names a process and is locked for as long as that process lives, so it never names another by mistake.
pub struct PidFile {
    _locked: File,
}

fn whole_file_lock() -> libc::flock {
    libc::flock { l_type: libc::F_WRLCK as _, l_whence: libc::SEEK_SET as _, l_start: 0, l_len: 0, l_pid: 0 }
}

impl PidFile {
    pub fn claim(path: &Path) -> io::Result<PidFile> {
        let mut file = File::options().write(true).create(true).truncate(false).mode(0o600).open(path)?;
        if let Err(error) = fcntl(&file, FcntlArg::F_SETLK(&whole_file_lock())) {
            let running = |pid| {
                io::Error::new(
                    io::ErrorKind::ResourceBusy,
                    format!("in use by process {pid}, which is already running"),
                )
            };
            return Err(PidFile::holder(path).map_or(error.into(), running));
        }
        // ext4 writes a file to disk at once if it has been truncated, even from nothing.
        if file.metadata()?.len() > 0 {
            file.set_len(0)?;
        }
        file.write_all(format!("{}\n", std::process::id()).as_bytes())?;
        Ok(PidFile { _locked: file })
    }

    /// The process that has claimed `path`. It must not ask about itself: closing any handle to a file drops its lock.
    pub fn holder(path: &Path) -> Option<Pid> {
        let mut lock = whole_file_lock();
        fcntl(File::open(path).ok()?, FcntlArg::F_GETLK(&mut lock)).ok()?;
        (i32::from(lock.l_type) != libc::F_UNLCK && lock.l_pid > 0).then(|| Pid::from_raw(lock.l_pid))
    }
}

/// Creates a directory and any missing parents, with permissions that do not depend on the umask.
pub fn create_dir(path: &Path, mode: u32) -> io::Result<()> {
    if let Some(parent) = path.parent().filter(|parent| !parent.as_os_str().is_empty() && !parent.exists()) {
        create_dir(parent, 0o755)?;
    }
    match fs::create_dir(path) {
        Err(_) if path.is_dir() => Ok(()),
        created => created.and_then(|()| fs::set_permissions(path, fs::Permissions::from_mode(mode))),
    }
}

/// Keeps the descriptors that this process inherited from the programs that it starts. A daemon that held on to one
/// could keep its starter's pipe open, or hand it to a job.
#[allow(unsafe_code)]
pub fn withhold_inherited_descriptors() {
    let entries = fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    for descriptor in entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).filter(|number| *number > 2)
    {
        // SAFETY: setting this flag touches no memory, and changes nothing before the next exec.
        unsafe { libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC) };
    }
}

/// Each agent, command and task takes descriptors, and the usual limit is a thousand.
pub fn raise_descriptor_limit() -> nix::Result<()> {
    use nix::sys::resource::{Resource, getrlimit, setrlimit};
    let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, hard.min(1 << 17).max(soft), hard)
}

/// Like `File::create`, and a new file is its owner's alone whatever the umask.
pub fn create_private(path: &Path) -> io::Result<File> {
    File::options().write(true).create(true).truncate(true).mode(0o600).open(path)
}

/// Writes a file that only its owner can read. After a crash it is there whole or not at all.
pub fn write_private(path: &Path, contents: &[u8]) -> io::Result<()> {
    let draft = path.with_added_extension("new");
    // One that was left behind would keep its mode.
    fs::remove_file(&draft).ok();
    let mut file = File::options().write(true).create_new(true).mode(0o600).open(&draft)?;
    file.write_all(contents)?;
    file.sync_all()?;
    fs::rename(draft, path)?;
    path.parent().map_or(Ok(()), |dir| File::open(dir)?.sync_all())
}

/// Reads a private file, after writing it with what `make` gives if there is none.
pub fn read_or_create(path: &Path, make: impl FnOnce() -> io::Result<Vec<u8>>) -> io::Result<Vec<u8>> {
    crate::secrets::keep_private(path)?;
    let read = match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            make().and_then(|contents| write_private(path, &contents).map(|()| contents))
        }
        read => read,
    };
    read.map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", path.display())))
}

/// Resolves when the process is asked to stop.
pub async fn stop_requested() -> io::Result<()> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    tokio::select! {
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
    }
}

/// Thirty-two hexadecimal digits that nobody else will draw.
pub fn unique_key() -> io::Result<String> {
    Ok(crate::tls::hex(&secret()?[..16]))
}

pub fn secret() -> io::Result<[u8; 32]> {
    Ok(ring::rand::generate(&ring::rand::SystemRandom::new()).map_err(|_| io::Error::other("no randomness"))?.expose())
}
