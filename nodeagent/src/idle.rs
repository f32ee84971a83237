//! Shepherds that have seen an attempt through, and wait a moment for another. Making a new one costs more than a short
//! job does.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::frames::{Reader, Writer};

const LONGEST_WAIT: Duration = Duration::from_secs(2);

pub type Line = (Reader, Writer);

struct Waiting {
    /// Its memory has held this user's environment, so it serves no other.
    uid: u32,
    since: Instant,
    line: Line,
}

#[derive(Clone, Default)]
pub struct IdleShepherds(Arc<Mutex<Vec<Waiting>>>);

impl IdleShepherds {
    fn all(&self) -> MutexGuard<'_, Vec<Waiting>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// It exits when its line is dropped.
    pub fn keep(&self, uid: u32, line: Line) {
        self.all().push(Waiting { uid, since: Instant::now(), line });
        let idle = self.clone();
        tokio::spawn(async move {
            tokio::time::sleep(LONGEST_WAIT).await;
            idle.all().retain(|waiting| waiting.since.elapsed() < LONGEST_WAIT);
        });
    }

    /// The latest, so that those which are not needed run out.
    pub fn take(&self, uid: u32) -> Option<Line> {
        let mut all = self.all();
        let latest = || all.iter().rposition(|waiting| waiting.uid == uid).map(|index| all.remove(index).line);
        std::iter::from_fn(latest).find(|(reader, _)| reader.is_quiet())
    }
}
