//! The jobs that are ready to start, and the part of a deep queue that one pass looks at.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::Bound;

use drover_model::{Job, JobId};
use drover_scheduler::{BACKLOG, Claimant, MAX_STARTS};

use super::index::Index;

/// A pass looks at all of a queue up to this length, and at about as many jobs of a longer one.
pub const DEEP: usize = 10_000;
/// More than a plan can start, so that none from further down is taken while these would do.
const FIRST: usize = MAX_STARTS + 1500;
const OF_ALL_LANES: usize = 5000;
const SWEPT: usize = 2000;
const LAST: usize = 500;

/// Priority, array and index.
type Rank = (Reverse<u32>, JobId, u32);

/// Where in the queue the sweep goes on.
pub type Bookmark = (Rank, JobId);

#[derive(Clone)]
pub struct Queue {
    all: Index<Rank>,
    /// By a hash of all that decides a job's limits and line, and then by priority.
    lanes: Index<(u64, Reverse<u32>)>,
    /// Those that head a line or have a start foreseen, which only a pass can take from them.
    expectant: Index<()>,
}

#[derive(Default)]
pub struct Window {
    /// Some come twice.
    pub ids: Vec<JobId>,
    pub unseen: HashMap<JobId, u64>,
    pub next: Option<Bookmark>,
}

pub fn rank(job: &Job) -> Rank {
    (Reverse(job.priority()), job.family(), job.array.as_ref().map_or(0, |array| array.indices.first()))
}

fn lane(job: &Job) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one((Claimant::of(job, job.partition()), &job.spec.reservation))
}

impl Default for Queue {
    fn default() -> Queue {
        Queue {
            all: Index::new(|job| vec![rank(job)]),
            lanes: Index::new(|job| vec![(lane(job), Reverse(job.priority()))]),
            expectant: Index::new(|job| {
                Vec::from_iter((job.head_since.is_some() || job.forecast.is_some()).then_some(()))
            }),
        }
    }
}

impl Queue {
    pub fn update(&mut self, id: JobId, before: Option<&Job>, after: Option<&Job>) {
        let [before, after] = [before, after].map(|job| job.filter(|job| job.is_ready()));
        self.all.update(id, before, after);
        self.lanes.update(id, before, after);
        self.expectant.update(id, before, after);
    }

    pub fn len(&self) -> usize {
        self.all.entries.len()
    }

    pub fn ids(&self) -> impl Iterator<Item = JobId> {
        self.all.all()
    }

    /// The first jobs of all and of each lane, the last, which are the newest, and a stretch that moves on with each
    /// pass. So every job is looked at sooner or later.
    pub fn window(&self, from: Option<Bookmark>) -> Window {
        let mut sweep = self.all.entries.range((from.map_or(Bound::Unbounded, Bound::Included), Bound::Unbounded));
        let mut ids = Vec::from_iter(sweep.by_ref().take(SWEPT).map(|(_, id)| *id));
        ids.extend(self.ids().take(FIRST).chain(self.all.all().rev().take(LAST)).chain(self.expectant.all()));

        let (top, bottom) = (Reverse(u32::MAX), Reverse(0));
        let lane_from = |least: u64| self.lanes.entries.get_next(&((least, top), JobId(0))).map(|((lane, _), _)| *lane);
        let lanes = Vec::from_iter(std::iter::successors(lane_from(0), |lane| lane_from(lane.checked_add(1)?)));
        let (each, mut unseen) = (OF_ALL_LANES.div_ceil(lanes.len().max(1)), HashMap::new());
        for lane in lanes {
            let mut jobs = self.lanes.between((lane, top), (lane, bottom));
            ids.extend(jobs.by_ref().take(each));
            unseen.extend(ids.last().map(|last| (*last, jobs.take(BACKLOG as usize).count() as u64)));
        }
        Window { ids, unseen, next: sweep.next().copied() }
    }
}
