//! Ids of jobs by a key that is derived from each.

use std::cmp::Ordering;

use drover_model::{Job, JobId};
use imbl::OrdSet;

/// A job may have any number of keys.
#[derive(Clone)]
pub struct Index<K> {
    pub entries: OrdSet<(K, JobId)>,
    /// Sorted.
    pub keys_of: fn(&Job) -> Vec<K>,
}

impl<K: Ord + Clone> Index<K> {
    pub fn new(keys_of: fn(&Job) -> Vec<K>) -> Self {
        Index { entries: OrdSet::new(), keys_of }
    }

    pub fn update(&mut self, id: JobId, before: Option<&Job>, after: Option<&Job>) {
        let keys = |job: Option<&Job>| job.map(self.keys_of).unwrap_or_default().into_iter().peekable();
        let (mut before, mut after) = (keys(before), keys(after));
        loop {
            let order = match (before.peek(), after.peek()) {
                (Some(old), Some(new)) => old.cmp(new),
                (Some(_), None) => Ordering::Less,
                (None, Some(_)) => Ordering::Greater,
                (None, None) => return,
            };
            match (before.next_if(|_| order.is_le()), after.next_if(|_| order.is_ge())) {
                (Some(old), None) => drop(self.entries.remove(&(old, id))),
                (None, Some(new)) => drop(self.entries.insert((new, id))),
                _ => {}
            }
        }
    }

    pub fn between(&self, first: K, last: K) -> impl Iterator<Item = JobId> + use<'_, K> {
        self.entries.range((first, JobId(0))..=(last, JobId::MAX)).map(|(_, id)| *id)
    }

    pub fn under(&self, key: K) -> impl Iterator<Item = JobId> + use<'_, K> {
        self.between(key.clone(), key)
    }

    pub fn all(&self) -> impl DoubleEndedIterator<Item = JobId> {
        self.entries.iter().map(|(_, id)| *id)
    }
}
