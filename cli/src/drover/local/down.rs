//! Stops a local cluster, and leaves no process of it behind.

use std::time::{Duration, Instant};

use anyhow::ensure;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::layout::{CONTROLLER, Layout};

const KILL_AFTER: Duration = Duration::from_secs(10);
const GIVE_UP_AFTER: Duration = Duration::from_secs(30);

/// Jobs that were running are found lost at the next `up`, and are requeued as after any node failure.
pub async fn down(layout: &Layout) -> anyhow::Result<()> {
    ensure!(layout.settings().exists(), "there is no local cluster in {}", layout.dir.display());
    let _lock = layout.lock()?;
    let nodes = layout.nodes();
    // The daemons go first, so that nothing new starts.
    stop(|| nodes.iter().map(String::as_str).chain([CONTROLLER]).filter_map(|daemon| layout.process(daemon)).collect())
        .await?;
    stop(|| nodes.iter().flat_map(|node| drover_nodeagent::shepherds(&layout.state(node))).collect()).await?;
    // Without its socket, commands see at once that there is no controller to wait for.
    std::fs::remove_file(layout.gateway()).ok();
    Ok(())
}

async fn stop(running: impl Fn() -> Vec<Pid>) -> anyhow::Result<()> {
    let began = Instant::now();
    while let processes @ [first, ..] = running().as_slice() {
        ensure!(began.elapsed() < GIVE_UP_AFTER, "process {first} does not stop");
        let signal = if began.elapsed() < KILL_AFTER { Signal::SIGTERM } else { Signal::SIGKILL };
        for process in processes {
            kill(*process, signal).and_then(|()| kill(*process, Signal::SIGCONT)).ok();
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    Ok(())
}
