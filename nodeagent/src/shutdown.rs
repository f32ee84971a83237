//! Whether an agent that is told to stop will be back in a moment, or goes down with its host.

use std::time::Duration;

use tokio::process::Command;

const PATIENCE: Duration = Duration::from_secs(2);

/// systemd stops a unit in the same way for a restart as for a shutdown.
pub async fn is_under_way() -> bool {
    if std::env::var_os("INVOCATION_ID").is_none() {
        return false;
    }
    let mut question = Command::new("systemctl");
    let answer = tokio::time::timeout(PATIENCE, question.arg("is-system-running").kill_on_drop(true).output()).await;
    answer.is_ok_and(|answer| answer.is_ok_and(|answer| answer.stdout.trim_ascii() == b"stopping"))
}
