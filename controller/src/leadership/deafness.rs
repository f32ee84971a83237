//! A leader that has the database and has lost all its nodes lets a standby try.

use std::time::Duration;

use crate::engine::Handle;

const SECONDS_TO_GIVE_WAY: u32 = 10;

#[derive(Debug, thiserror::Error)]
#[error("this controller hears none of its nodes any more, and gives way")]
pub struct Deafness;

/// One that has never heard a node stays, or two would take turns for as long as the nodes are off.
pub async fn notice_deafness(engine: Handle) -> Deafness {
    let mut deaf_for: Option<u32> = None;
    while deaf_for < Some(SECONDS_TO_GIVE_WAY) {
        tokio::time::sleep(Duration::from_secs(1)).await;
        deaf_for = match engine.snapshot() {
            Ok(state) if state.is_deaf() && state.config.reliability.controllers.len() > 1 => deaf_for.map(|it| it + 1),
            Ok(_) => Some(0),
            Err(_) => deaf_for.map(|_| 0),
        };
    }
    Deafness
}
