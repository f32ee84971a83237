//! The directory in which the spawner and the shepherds can be found, also by an agent that has restarted.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use drover_model::AttemptId;

/// Files in an attempt's directory.
pub const SOCKET: &str = "socket";
pub const PID: &str = "pid";
pub const SCRIPT: &str = "slurm_script";

#[derive(Clone, Debug)]
pub struct Spool(PathBuf);

impl Spool {
    pub fn of(state_dir: &Path) -> Spool {
        Spool(state_dir.join("spool"))
    }

    /// Users must be able to reach their own scripts in it, but need not list it.
    pub fn create(&self) -> io::Result<()> {
        drover_transport::daemon::create_dir(&self.0, 0o711)
    }

    pub fn spawner_socket(&self) -> PathBuf {
        self.0.join("spawner.sock")
    }

    pub fn dir(&self, attempt: AttemptId) -> PathBuf {
        self.0.join(attempt.to_string())
    }

    pub fn attempts(&self) -> io::Result<Vec<AttemptId>> {
        let names = fs::read_dir(&self.0)?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()?;
        Ok(names.iter().filter_map(|name| name.to_str()?.parse().ok()).collect())
    }

    /// The process of the attempt's shepherd, if that lives.
    pub fn shepherd(&self, attempt: AttemptId) -> Option<nix::unistd::Pid> {
        drover_transport::daemon::PidFile::holder(&self.dir(attempt).join(PID))
    }
}
