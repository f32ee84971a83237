//! What the signals that reach srun mean for its step.

use std::time::Duration;

use drover_model::Exit;
use drover_model::tasks::ToTasks;
use nix::sys::signal::Signal;
use tokio::time::Instant;

use crate::output::complain;
use crate::signals::{PASSED_ON, Signals};
use crate::slurm::job_options::Interrupt;
use crate::slurm::task_streams::Broadcast;

const GRACE_AFTER_AN_INTERRUPT: Duration = Duration::from_secs(3);

/// Acts on signals while the step runs. It returns, with a status, only if srun is to leave without the tasks.
pub async fn forward(signals: &mut Signals, nodes: &Broadcast, on_interrupt: Interrupt) -> u8 {
    let mut last_interrupt: Option<Instant> = None;
    let mut times_told_to_end = 0;
    while let Some(signal) = signals.next().await {
        let is_first_interrupt = signal == Signal::SIGINT
            && times_told_to_end == 0
            && on_interrupt != Interrupt::Quit
            && last_interrupt.replace(Instant::now()).is_none_or(|last| last.elapsed() > Duration::from_secs(1));
        if is_first_interrupt && on_interrupt == Interrupt::Warn {
            complain("srun: interrupt (one more within 1 sec to abort)");
        } else if is_first_interrupt || PASSED_ON.contains(&signal) {
            nodes.send(&ToTasks::Signal(signal as u8));
        } else {
            // Each further request is met with more force.
            times_told_to_end += 1;
            match (times_told_to_end, signal) {
                (1, Signal::SIGINT) if on_interrupt == Interrupt::Warn => nodes.send(&ToTasks::Signal(signal as u8)),
                (1, Signal::SIGINT) => interrupt_and_stop(nodes.clone()),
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

/// A stop is a SIGTERM. Sent at once, it would race with the interrupt, and cut short a task that handles that.
fn interrupt_and_stop(nodes: Broadcast) {
    nodes.send(&ToTasks::Signal(Signal::SIGINT as u8));
    tokio::spawn(async move {
        tokio::time::sleep(GRACE_AFTER_AN_INTERRUPT).await;
        nodes.send(&ToTasks::Stop);
    });
}
