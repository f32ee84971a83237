//! The scripts and environments that were last submitted or launched, which spares most launches a query.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use drover_model::{JobId, Payload};

use crate::store::{Store, StoreError};

const MOST_BYTES: usize = 16 << 20;
const READ_AT_ONCE: usize = 32;

#[derive(Default)]
struct Kept {
    by_job: HashMap<JobId, Payload>,
    oldest_first: VecDeque<JobId>,
    bytes: usize,
    /// By launches that wait for their turn to read.
    wanted: VecDeque<JobId>,
}

#[derive(Clone, Default)]
pub struct Payloads {
    kept: Arc<Mutex<Kept>>,
    reading: Arc<tokio::sync::Mutex<()>>,
}

fn size(payload: &Payload) -> usize {
    size_of::<Payload>() + payload.script.len() + payload.arguments.len() + payload.environment.len()
}

impl Payloads {
    fn kept(&self) -> MutexGuard<'_, Kept> {
        self.kept.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whoever has to ask the store also asks for those who wait behind.
    pub async fn fetch(&self, store: &Store, job: JobId) -> Result<Payload, StoreError> {
        if let Some(payload) = self.get(job) {
            return Ok(payload);
        }
        self.kept().wanted.push_back(job);
        let _turn = self.reading.lock().await;
        let jobs = {
            let Kept { by_job, wanted, .. } = &mut *self.kept();
            if let Some(payload) = by_job.get(&job) {
                return Ok(payload.clone());
            }
            let others = std::iter::from_fn(|| wanted.pop_front()).filter(|other| !by_job.contains_key(other));
            Vec::from_iter(others.take(READ_AT_ONCE).chain([job]))
        };
        let found = store.payloads(&jobs).await?;
        let own = found.get(&job).cloned().ok_or(StoreError::NoPayload(job));
        found.into_iter().for_each(|(job, payload)| self.keep(job, payload));
        own
    }

    fn get(&self, job: JobId) -> Option<Payload> {
        self.kept().by_job.get(&job).cloned()
    }

    /// Only for one that has been committed. Until then its id could go to another job.
    pub fn keep(&self, job: JobId, payload: Payload) {
        let kept = &mut *self.kept();
        kept.bytes += size(&payload);
        match kept.by_job.insert(job, payload) {
            Some(same) => kept.bytes -= size(&same),
            None => kept.oldest_first.push_back(job),
        }
        while kept.bytes > MOST_BYTES
            && let Some(oldest) = kept.oldest_first.pop_front()
        {
            kept.bytes -= kept.by_job.remove(&oldest).as_ref().map_or(0, size);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_make_room_and_one_that_is_kept_twice_counts_once() {
        let (payloads, large) =
            (Payloads::default(), |job| Payload { script: vec![job; 5 << 20], ..Payload::default() });
        [1, 2, 2, 2, 3, 4].into_iter().for_each(|job| payloads.keep(JobId(job.into()), large(job)));
        assert_eq!(
            [1, 2, 3, 4].map(|job| payloads.get(JobId(job)).map(|it| it.script[0])),
            [None, Some(2), Some(3), Some(4)]
        );
    }
}
