//! What the signals that reach srun mean for its step.

use std::io;
use std::time::Duration;

use drover_model::Exit;
use drover_model::tasks::ToTasks;
use nix::sys::signal::{SigSet, Signal};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::stream::Broadcast;
use crate::failure::Failure;
use crate::output::complain;

const ENDING: [Signal; 4] = [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP, Signal::SIGQUIT];
const PASSED_ON: [Signal; 3] = [Signal::SIGUSR1, Signal::SIGUSR2, Signal::SIGALRM];

pub struct Signals(mpsc::UnboundedReceiver<Signal>);

impl Signals {
    pub fn listen() -> io::Result<Signals> {
        // With this blocked, an srun in the background finds the terminal's input closed and is not stopped.
        SigSet::from(Signal::SIGTTIN).thread_block()?;
        let (sender, receiver) = mpsc::unbounded_channel();
        for kind in ENDING.into_iter().chain(PASSED_ON).filter(|kind| !(*kind == Signal::SIGHUP && ignores_hangups())) {
            let (mut arrivals, sender) = (signal(SignalKind::from_raw(kind as i32))?, sender.clone());
            tokio::spawn(async move { while arrivals.recv().await.is_some() && sender.send(kind).is_ok() {} });
        }
        Ok(Signals(receiver))
    }

    /// Runs `work`, which comes before any task, unless srun is told to end first.
    pub async fn unless_ended<T>(&mut self, work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
        let mut work = std::pin::pin!(work);
        loop {
            tokio::select! {
                outcome = &mut work => return outcome,
                Some(signal) = self.0.recv() => if ENDING.contains(&signal) {
                    return Err(Failure::new(format!("given up on {signal}")));
                },
            }
        }
    }

    /// Acts on signals while the step runs. It returns, with a status, only if srun is to leave without the tasks.
    pub async fn forward(&mut self, nodes: &Broadcast) -> u8 {
        let mut last_interrupt: Option<Instant> = None;
        let mut times_told_to_end = 0;
        while let Some(signal) = self.0.recv().await {
            let is_first_interrupt = signal == Signal::SIGINT
                && times_told_to_end == 0
                && last_interrupt.replace(Instant::now()).is_none_or(|last| last.elapsed() > Duration::from_secs(1));
            if is_first_interrupt {
                complain("srun: interrupt (one more within 1 sec to abort)");
            } else if PASSED_ON.contains(&signal) {
                nodes.send(&ToTasks::Signal(signal as u8));
            } else {
                // Each further request is met with more force.
                times_told_to_end += 1;
                match (times_told_to_end, signal) {
                    (1, Signal::SIGINT) => nodes.send(&ToTasks::Signal(signal as u8)),
                    (1, _) => nodes.send(&ToTasks::Stop),
                    (2, _) => [ToTasks::Stop, ToTasks::Signal(Signal::SIGKILL as u8)]
                        .iter()
                        .for_each(|order| nodes.send(order)),
                    _ => return Exit::signal(signal as u8).shell_status(),
                }
            }
        }
        std::future::pending().await
    }
}

/// `nohup srun` must outlive its terminal, and installing a handler would undo that.
fn ignores_hangups() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    ignored.is_some_and(|mask| mask & 1 << (Signal::SIGHUP as u32 - 1) != 0)
}
