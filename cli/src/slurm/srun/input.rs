//! Sends srun's input to the tasks, no faster than the slowest node takes it.

use std::fs::File;
use std::io::{self, ErrorKind, IsTerminal, Read};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use drover_model::tasks::{Input, ToTasks, WINDOW};
use nix::sys::signal::{SigSet, Signal};

use crate::failure::Failure;
use crate::output::complain;
use crate::slurm::task_streams::Broadcast;

const RETRY_INTERVAL: Duration = Duration::from_millis(100);

/// How much of the input each node has taken.
pub struct Pace {
    taken: Mutex<Vec<u64>>,
    advanced: Condvar,
}

impl Pace {
    pub fn new(nodes: usize) -> Arc<Pace> {
        Arc::new(Pace { taken: Mutex::new(vec![0; nodes]), advanced: Condvar::new() })
    }

    pub fn note(&self, node_index: usize, taken: u64) {
        self.taken.lock().unwrap_or_else(PoisonError::into_inner)[node_index] = taken;
        self.advanced.notify_one();
    }

    fn wait_for_room(&self, sent: u64) {
        let taken = self.taken.lock().unwrap_or_else(PoisonError::into_inner);
        drop(self.advanced.wait_while(taken, |taken| taken.iter().any(|taken| sent.saturating_sub(*taken) >= WINDOW)));
    }
}

/// Reads `file`, or else standard input, on a thread that ends with the process.
pub fn forward(file: Option<PathBuf>, nodes: Broadcast, pace: Arc<Pace>) -> Result<(), Failure> {
    let name = file.as_ref().map_or_else(|| "standard input".into(), |path| path.display().to_string());
    let mut source = open(file).map_err(|error| Failure::new(error).within(format!("cannot read {name}")))?;
    std::thread::Builder::new().spawn(move || {
        // Reading the terminal from the background then fails, and does not stop srun and with it the step's output.
        SigSet::from(Signal::SIGTTIN).thread_block().ok();
        let (mut offset, mut buffer) = (0, vec![0; 64 << 10]);
        loop {
            pace.wait_for_room(offset);
            let count = match source.read(&mut buffer) {
                Ok(count) => count,
                Err(error)
                    if matches!(error.kind(), ErrorKind::Interrupted | ErrorKind::WouldBlock)
                        || source.is_terminal() =>
                {
                    std::thread::sleep(RETRY_INTERVAL);
                    continue;
                }
                // nohup leaves a descriptor that cannot be read, which stands for no input.
                Err(error) if error.raw_os_error() == Some(nix::libc::EBADF) => 0,
                Err(error) => {
                    complain(format_args!("srun: error: cannot read {name}: {error}"));
                    return nodes.send(&ToTasks::Stop);
                }
            };
            nodes.send(&ToTasks::Input(Input { offset, data: buffer[..count].to_vec() }));
            offset += count as u64;
            if count == 0 {
                return;
            }
        }
    })?;
    Ok(())
}

fn open(file: Option<PathBuf>) -> io::Result<File> {
    let file = file.map_or_else(|| io::stdin().as_fd().try_clone_to_owned().map(File::from), File::open)?;
    if file.metadata()?.is_dir() { Err(ErrorKind::IsADirectory.into()) } else { Ok(file) }
}
