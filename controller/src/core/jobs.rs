//! The jobs that have not ended, with the indexes that are derived from them.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use drover_model::dependency::{Standing, Term};
use drover_model::{Job, JobId, JobRef, NodeName, Timestamp};
use imbl::OrdMap;

use super::alarms::alarm_of;
use super::headcount::Headcount;
use super::index::Index;
use super::queue::{DEEP, Queue};

#[derive(Clone)]
pub struct Jobs {
    all: OrdMap<JobId, Arc<Job>>,
    /// How many each uid has under each name.
    counts: OrdMap<(u32, String), usize>,
    pub(super) queue: Queue,
    started: Index<()>,
    /// Those that wait, and that `srun` or `salloc` made.
    awaited: Index<()>,
    /// Those that are suspended until their CPUs are free.
    dormant: Index<()>,
    on_node: Index<NodeName>,
    /// By array, and then by index where the job stands for just one.
    in_array: Index<(JobId, Option<u32>)>,
    /// By the ids that their open terms name.
    dependents: Index<JobId>,
    /// By uid and a hash of the name, and then in the order of submission.
    namesakes: Index<(u32, u32, JobId)>,
    /// Those with an open `singleton` term, by their arrays or their own ids.
    singletons: Index<JobId>,
    alarms: Index<Timestamp>,
    pub(super) headcount: Headcount,
}

impl Default for Jobs {
    fn default() -> Self {
        Jobs {
            all: OrdMap::new(),
            counts: OrdMap::new(),
            queue: Queue::default(),
            awaited: Index::new(|job| {
                Vec::from_iter((job.spec.batch.is_none() && job.attempt.is_none()).then_some(()))
            }),
            started: Index::new(|job| job.attempt.iter().map(drop).collect()),
            dormant: Index::new(|job| Vec::from_iter(job.is_dormant().then_some(()))),
            on_node: Index::new(|job| job.occupied().map(|share| share.node.clone()).collect()),
            in_array: Index::new(|job| {
                job.array.iter().map(|array| (array.id, (job.count() == 1).then(|| array.indices.first()))).collect()
            }),
            dependents: Index::new(awaited_ids),
            namesakes: Index::new(|job| vec![(job.owner.uid, name_hash(job), job.family())]),
            singletons: Index::new(|job| {
                Vec::from_iter(open_terms(job).any(|term| term.job.is_none()).then(|| job.family()))
            }),
            alarms: Index::new(|job| Vec::from_iter(alarm_of(job))),
            headcount: Headcount::default(),
        }
    }
}

/// The terms that the job still waits for.
pub(super) fn open_terms(job: &Job) -> impl Iterator<Item = &Term> {
    let waiting = job.dependency.iter().filter(|dependency| dependency.standing() == Standing::Open);
    waiting.flat_map(|dependency| &dependency.terms).filter(|term| term.standing == Standing::Open)
}

fn awaited_ids(job: &Job) -> Vec<JobId> {
    let mut ids: Vec<JobId> = open_terms(job).filter_map(|term| Some(term.job.as_ref()?.id)).collect();
    ids.sort();
    ids.dedup();
    ids
}

fn name_hash(job: &Job) -> u32 {
    let mut hasher = DefaultHasher::new();
    job.spec.name.hash(&mut hasher);
    hasher.finish() as u32
}

impl Jobs {
    /// The queue's indexes take as long as all the others, and get a thread of their own.
    pub(super) fn restore(jobs: &[Arc<Job>]) -> Jobs {
        let (mut restored, mut queue) = (Jobs::default(), Queue::default());
        std::thread::scope(|scope| {
            scope.spawn(|| jobs.iter().for_each(|job| queue.update(job.id, None, Some(job))));
            jobs.iter().for_each(|job| drop(restored.put_outside_the_queue(job)));
        });
        Jobs { queue, ..restored }
    }

    pub fn get(&self, id: JobId) -> Option<&Arc<Job>> {
        self.all.get(&id)
    }

    /// In the order of their ids.
    pub fn all(&self) -> impl Iterator<Item = &Job> {
        self.all.values().map(Arc::as_ref)
    }

    /// The jobs that are ready to start, in the order of their priority.
    pub fn queue(&self) -> impl Iterator<Item = &Job> {
        self.find(self.queue.ids())
    }

    /// Each is a name or a uid. It may give some more, all in the order of their ids.
    pub fn of_users<'a>(&'a self, users: &[String]) -> impl Iterator<Item = &'a Job> + use<'a> {
        let is_meant = |(uid, name): &&(u32, String)| users.iter().any(|user| user == name || user.parse() == Ok(*uid));
        let of_uid =
            |(uid, _): &(u32, String)| self.namesakes.between((*uid, 0, JobId(0)), (*uid, u32::MAX, JobId::MAX));
        self.find(
            std::collections::BTreeSet::from_iter(self.counts.keys().filter(is_meant).flat_map(of_uid)).into_iter(),
        )
    }

    /// All that a running command may be in charge of.
    pub fn attended(&self) -> impl Iterator<Item = &Job> {
        self.find(self.started.all().chain(self.awaited.all()))
    }

    /// How many there are in all, and how many of them are this user's.
    pub(super) fn counts_with(&self, uid: u32) -> (usize, usize) {
        (
            self.all.len(),
            self.counts
                .range((uid, String::new())..)
                .take_while(|((its, _), _)| *its == uid)
                .map(|(_, count)| count)
                .sum(),
        )
    }

    pub fn queue_length(&self) -> usize {
        self.queue.len()
    }

    /// Whether a pass looks at only part of the queue.
    pub fn is_queue_deep(&self) -> bool {
        self.queue.len() > DEEP
    }

    pub fn need_plans(&self) -> bool {
        self.queue.len() > 0 || !self.dormant.entries.is_empty()
    }

    pub fn started(&self) -> impl Iterator<Item = &Job> {
        self.find(self.started.all())
    }

    /// The jobs that have a share of `node` which is not cleared.
    pub fn on(&self, node: &NodeName) -> impl Iterator<Item = &Job> + use<'_> {
        self.find(self.on_node.under(node.clone()))
    }

    /// For a caller that changes the state while it goes through them.
    pub(super) fn handles_on(&self, node: &NodeName) -> Vec<Arc<Job>> {
        self.on_node.under(node.clone()).filter_map(|id| self.get(id)).cloned().collect()
    }

    pub fn named<'a, 'r>(&'a self, reference: &'r JobRef) -> impl Iterator<Item = &'a Job> + use<'a, 'r> {
        let alone = self.get(reference.id).filter(|job| job.array.as_ref().is_none_or(|array| array.id != job.id));
        let (id, (first, last)) =
            (reference.id, reference.indices.as_ref().map_or((0, u32::MAX), |all| (all.first(), all.last())));
        let parts = self.in_array.between((id, Some(first)), (id, Some(last))).chain(self.in_array.under((id, None)));
        alone.map(Arc::as_ref).into_iter().chain(self.find(parts)).filter(|job| reference.names(job))
    }

    pub(super) fn of_array(&self, id: JobId) -> impl Iterator<Item = &Job> {
        self.find(self.in_array.between((id, None), (id, Some(u32::MAX))))
    }

    pub(super) fn waiting_for(&self, id: JobId) -> impl Iterator<Item = JobId> {
        self.dependents.under(id)
    }

    pub(super) fn singletons_in(&self, family: JobId) -> impl Iterator<Item = JobId> {
        self.singletons.under(family)
    }

    /// The jobs with the owner and name of `job`, in the order of their submission.
    pub(super) fn namesakes_of<'a>(&'a self, job: &'a Job) -> impl Iterator<Item = &'a Job> {
        let (uid, hash) = (job.owner.uid, name_hash(job));
        let alike = self.find(self.namesakes.between((uid, hash, JobId(0)), (uid, hash, JobId::MAX)));
        alike.filter(|other| other.spec.name == job.spec.name)
    }

    pub(super) fn due(&self, now: Timestamp) -> impl Iterator<Item = JobId> {
        self.alarms.between(Timestamp(i64::MIN), now)
    }

    fn find<'a, I: Iterator<Item = JobId>>(&'a self, ids: I) -> impl Iterator<Item = &'a Job> + use<'a, I> {
        ids.filter_map(|id| self.get(id)).map(Arc::as_ref)
    }

    /// Adds or replaces a job, or drops it if it has ended.
    pub(super) fn put(&mut self, job: Arc<Job>) {
        let before = self.put_outside_the_queue(&job);
        self.queue.update(job.id, before.as_deref(), Some(&job));
    }

    /// Gives the job as it was.
    fn put_outside_the_queue(&mut self, job: &Arc<Job>) -> Option<Arc<Job>> {
        let (id, is_live) = (job.id, !job.state().has_ended());
        let replaced = if is_live { self.all.insert(id, job.clone()) } else { self.all.remove(&id) };
        let (before, after) = (replaced.as_deref(), is_live.then_some(&**job));
        if before.is_some() != is_live {
            let count = self.counts.entry((job.owner.uid, job.owner.name.clone())).or_default();
            *count = if is_live { *count + 1 } else { *count - 1 };
        }
        self.started.update(id, before, after);
        self.awaited.update(id, before, after);
        self.dormant.update(id, before, after);
        self.on_node.update(id, before, after);
        self.in_array.update(id, before, after);
        self.dependents.update(id, before, after);
        self.namesakes.update(id, before, after);
        self.singletons.update(id, before, after);
        self.alarms.update(id, before, after);
        self.headcount.update(before, after);
        replaced
    }
}
