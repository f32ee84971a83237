//! The directory in which the spawner and the shepherds can be found, also by an agent that has restarted.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use drover_model::{AttemptId, StepId};
use drover_transport::daemon;

/// Files in an attempt's directory.
pub const SOCKET: &str = "socket";
pub const PID: &str = "pid";
/// The last `Progress` of a shepherd that had to wait for its acknowledgement.
pub const RESULT: &str = "result";
/// Room for that, which is taken before the job can fill the disk.
pub const RESERVE: &str = "reserve";
/// The numbers of the attempt's own CPUs, with commas between them.
pub const CPUS: &str = "cpus";
/// A link to the directory that holds the attempt's private `/tmp`.
pub const PRIVATE_TMP: &str = "tmp";
pub const SCRIPT: &str = "slurm_script";

const VACANCY: &str = "vacant.";

/// Where the PMI server of a step meets its children in the tree.
pub fn pmi_socket(step: StepId) -> String {
    format!("pmi-{step}")
}

#[derive(Clone, Debug)]
pub struct Spool(PathBuf);

impl Spool {
    pub fn of(state_dir: &Path) -> Spool {
        Spool(state_dir.join("spool"))
    }

    /// Creates the spool if need be. Gives what tells it from any earlier one, and whether it is new.
    pub fn open(&self) -> io::Result<(String, bool)> {
        // Users must be able to reach their own scripts in it, but need not list it.
        daemon::create_dir(&self.0, 0o711)?;
        self.sweep_vacancies()?;
        let is_new = !self.0.join("id").exists();
        let id = daemon::read_or_create(&self.0.join("id"), || daemon::unique_key().map(String::into_bytes))?;
        Ok((String::from_utf8_lossy(&id).into(), is_new))
    }

    /// Those of shepherds that were killed between attempts. One that still lives has lost its agent, and is leaving.
    fn sweep_vacancies(&self) -> io::Result<()> {
        let is_vacancy = |entry: &fs::DirEntry| entry.file_name().as_encoded_bytes().starts_with(VACANCY.as_bytes());
        fs::read_dir(&self.0)?.flatten().filter(is_vacancy).for_each(|entry| _ = fs::remove_dir_all(entry.path()));
        Ok(())
    }

    /// Where this process keeps its directory while that is no attempt's.
    pub fn vacancy(&self) -> PathBuf {
        self.0.join(format!("{VACANCY}{}", std::process::id()))
    }

    pub fn spawner_socket(&self) -> PathBuf {
        self.0.join("spawner.sock")
    }

    /// The RDMA bytes of the attempts so far.
    pub fn ledger(&self) -> PathBuf {
        self.0.join("ledger")
    }

    pub fn dir(&self, attempt: AttemptId) -> PathBuf {
        self.0.join(attempt.to_string())
    }

    pub fn attempts(&self) -> io::Result<Vec<AttemptId>> {
        let names = fs::read_dir(&self.0)?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()?;
        Ok(names.iter().filter_map(|name| name.to_str()?.parse().ok()).collect())
    }

    pub fn cpus(&self, attempt: AttemptId) -> Vec<u32> {
        let text = fs::read_to_string(self.dir(attempt).join(CPUS)).unwrap_or_default();
        text.split(',').filter_map(|id| id.parse().ok()).collect()
    }

    /// The process of the attempt's shepherd, if that lives.
    pub fn shepherd(&self, attempt: AttemptId) -> Option<nix::unistd::Pid> {
        daemon::PidFile::holder(&self.dir(attempt).join(PID))
    }
}
