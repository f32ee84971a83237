//! The signals that a command which has something to wind up must not die of.

use std::io;

use drover_model::Exit;
use nix::sys::signal::Signal;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;

use crate::failure::Failure;

const ENDING: [Signal; 4] = [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP, Signal::SIGQUIT];
pub const PASSED_ON: [Signal; 3] = [Signal::SIGUSR1, Signal::SIGUSR2, Signal::SIGALRM];

pub struct Signals(mpsc::UnboundedReceiver<Signal>);

impl Signals {
    pub fn listen() -> io::Result<Signals> {
        let (sender, receiver) = mpsc::unbounded_channel();
        for kind in ENDING.into_iter().chain(PASSED_ON).filter(|kind| !(*kind == Signal::SIGHUP && ignores_hangups())) {
            let (mut arrivals, sender) = (signal(SignalKind::from_raw(kind as i32))?, sender.clone());
            tokio::spawn(async move { while arrivals.recv().await.is_some() && sender.send(kind).is_ok() {} });
        }
        Ok(Signals(receiver))
    }

    /// Runs `work` unless the command is told to end first.
    pub async fn unless_ended<T>(&mut self, work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
        let mut work = std::pin::pin!(work);
        loop {
            tokio::select! {
                outcome = &mut work => return outcome,
                Some(signal) = self.0.recv() => if ENDING.contains(&signal) {
                    let status = Exit::signal(signal as u8).shell_status();
                    return Err(Failure::new(format!("given up on {signal}")).with_status(status));
                },
            }
        }
    }

    pub async fn next(&mut self) -> Option<Signal> {
        self.0.recv().await
    }
}

/// A command under `nohup` must outlive its terminal, and installing a handler would undo that.
fn ignores_hangups() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    ignored.is_some_and(|mask| mask & 1 << (Signal::SIGHUP as u32 - 1) != 0)
}
