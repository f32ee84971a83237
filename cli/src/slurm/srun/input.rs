//! Sends srun's input to the tasks, no faster than the slowest node takes it.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::PathBuf;
use std::sync::{Arc, Condvar, Mutex, PoisonError};

use drover_model::tasks::{Input, ToTasks, WINDOW};

use super::stream::Broadcast;
use crate::failure::Failure;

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
    let mut source: Box<dyn Read + Send> = match file {
        Some(path) => Box::new(
            File::open(&path).map_err(|error| Failure::new(error).within(format!("cannot open {}", path.display())))?,
        ),
        None => Box::new(std::io::stdin()),
    };
    std::thread::Builder::new().spawn(move || {
        let (mut offset, mut buffer) = (0, vec![0; 64 << 10]);
        loop {
            pace.wait_for_room(offset);
            let count = match source.read(&mut buffer) {
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                read => read.unwrap_or(0),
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
