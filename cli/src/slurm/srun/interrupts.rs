//! What the signals that reach srun mean for its step.

use std::time::Duration;

use drover_model::Exit;
use drover_model::tasks::ToTasks;
use nix::sys::signal::Signal;
use tokio::time::Instant;

use super::stream::Broadcast;
use crate::output::complain;
use crate::signals::{PASSED_ON, Signals};

/// Acts on signals while the step runs. It returns, with a status, only if srun is to leave without the tasks.
pub async fn forward(signals: &mut Signals, nodes: &Broadcast) -> u8 {
    let mut last_interrupt: Option<Instant> = None;
    let mut times_told_to_end = 0;
    while let Some(signal) = signals.next().await {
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
                (2, _) => {
                    [ToTasks::Stop, ToTasks::Signal(Signal::SIGKILL as u8)].iter().for_each(|order| nodes.send(order))
                }
                _ => return Exit::signal(signal as u8).shell_status(),
            }
        }
    }
    std::future::pending().await
}
