//! The contest for each place: a walk down the tree of accounts.
//!
//! Between accounts, the least usage for each share wins, so shares are kept exactly. Between the users of one account,
//! usage is only one part of a job's points, so that short jobs go first and no job waits for ever.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};
use std::time::Duration;

use drover_model::accounts::Shares;
use drover_model::insight::Merits;
use drover_model::sharing::{Billing, Favour};
use drover_model::{Job, Timestamp};
use foldhash::HashMap;

use super::merits::Scales;
use super::tree::{TOP, Tree};
use super::turns::Turn;
use super::{most_used_association, usage_factor_of};
use crate::Snapshot;
use crate::quota::Claimant;

/// A job that runs or is about to is charged so far ahead. Its time limit would reward people for lying.
const ADVANCE: Duration = Duration::from_secs(3600);
/// From so many waiting jobs on, their age must not let a user have the cluster alone.
pub const BACKLOG: u64 = 100;

/// A job of a user, or the best job beneath a branch. The least is next.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Entry {
    class: Reverse<Class>,
    /// The branch's usage per share, where that comes before points. Floats from zero up are in the order of their bits.
    load: Option<u64>,
    /// In milliseconds.
    points: Reverse<i64>,
    /// In the queue.
    index: usize,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Class {
    qos: u32,
    association: u32,
    /// Since when it holds on to the head of a line.
    holds_on: Option<Reverse<Timestamp>>,
}

/// What jobs with the same owner, account, QOS and partitions have in common.
#[derive(Clone, Copy)]
struct Lane {
    branch: usize,
    class: Class,
    usage_factor: f64,
    partition_part: f64,
}

/// What the contest keeps for a branch of the tree.
#[derive(Clone, Default)]
struct Corner {
    /// Of a user. An entry that has had its place is dropped when it comes to the top.
    jobs: BinaryHeap<Reverse<Entry>>,
    /// Of an account: how the branches in it stand.
    rivals: BTreeSet<Entry>,
    /// How it stands itself.
    standing: Option<Entry>,
    /// The jobs beneath it, counting each element of an array.
    waiting: u64,
    /// Of the branches in it that have any.
    rival_count: u32,
    rival_shares: f64,
    has_accounts: bool,
    has_users_without_backlog: bool,
}

pub struct Contest<'a> {
    tree: Tree<'a>,
    scales: Scales<'a>,
    is_by_fair_share: bool,
    /// In seconds.
    advance: f64,
    weight: f64,
    /// What the users who wait are running, on average and for each share.
    mean_rate: f64,
    pub fewest_cpus: u32,
    /// By job. It has no entry once it has had its place.
    lanes: Vec<Lane>,
    entries: Vec<Option<Entry>>,
    /// Its age, and its points but for fair share.
    ratings: Vec<(Duration, i64)>,
    corners: Vec<Corner>,
    /// The jobs before this have been let in, unless their priority was lowered.
    admitted: usize,
}

impl<'a> Contest<'a> {
    pub fn is_needed(Snapshot { config, accounts, .. }: &Snapshot) -> bool {
        config.sharing.is_by_fair_share
            || accounts.qos.values().any(|qos| qos.priority > 0)
            || accounts.associations.values().any(|association| association.priority.is_some())
    }

    pub fn among(snapshot: &Snapshot<'a>, queue: &[Turn<'a>]) -> Contest<'a> {
        let (sharing, scales) = (&snapshot.config.sharing, Scales::of(snapshot));
        let mut tree = Tree::bare(snapshot.accounts);
        let lanes = lanes_of(snapshot, queue, &scales, &mut tree);
        if sharing.is_by_fair_share {
            tree.add_usage(snapshot, false);
        }
        let half_life = Some(sharing.half_life.0).filter(|half_life| !half_life.is_zero());
        let mut contest = Contest {
            corners: vec![Corner::default(); tree.branches.len()],
            tree,
            scales,
            is_by_fair_share: sharing.is_by_fair_share,
            advance: half_life.unwrap_or(ADVANCE).min(ADVANCE).as_secs_f64(),
            weight: sharing.weights.fair_share.as_secs_f64(),
            mean_rate: 0.0,
            fewest_cpus: queue.iter().map(|turn| turn.job.spec.request.min_cpus()).min().unwrap_or(1),
            lanes,
            entries: Vec::with_capacity(queue.len()),
            ratings: Vec::with_capacity(queue.len()),
            admitted: 0,
        };
        contest.count_rivals(snapshot, queue);
        contest.rate_jobs(queue);
        contest
    }

    fn count_rivals(&mut self, snapshot: &Snapshot, queue: &[Turn]) {
        for (turn, lane) in queue.iter().zip(&self.lanes).filter(|(turn, _)| turn.is_last) {
            let unseen = snapshot.unseen.get(&turn.job.id).copied().unwrap_or(0);
            self.corners[lane.branch].waiting += u64::from(turn.job.count()) + unseen;
        }
        let (mut users, mut rates) = (0.0, 0.0);
        for (index, branch) in self.tree.branches.iter().enumerate().rev() {
            let (waiting, is_user) = (self.corners[index].waiting, branch.key.user.is_some());
            let Some(arena) = branch.arena.filter(|_| waiting > 0).map(|arena| &mut self.corners[arena]) else {
                continue;
            };
            (arena.waiting, arena.rival_count) = (arena.waiting + waiting, arena.rival_count + 1);
            arena.rival_shares += f64::from(branch.shares.count().unwrap_or(1));
            arena.has_accounts |= !is_user;
            arena.has_users_without_backlog |= is_user && waiting < BACKLOG;
            if is_user {
                (users, rates) = (users + 1.0, rates + branch.rate_per_share());
            }
        }
        self.mean_rate = rates / f64::max(users, 1.0);
    }

    fn rate_jobs(&mut self, queue: &[Turn]) {
        // By user, among the jobs of lower priority: the greatest age, and the most points.
        let mut most = vec![(Duration::ZERO, i64::MIN); self.corners.len()];
        for (index, &Turn { job, .. }) in queue.iter().enumerate().rev() {
            let Lane { branch, mut class, partition_part, .. } = self.lanes[index];
            let (oldest, best) = &mut most[branch];
            let (mut age, mut points) = (Duration::ZERO, 0);
            if self.is_by_fair_share {
                age = self.scales.age(job, *oldest);
                *oldest = if job.favour() == Favour::Lowered { *oldest } else { age.max(*oldest) };
                class.holds_on = job.head_since.filter(|_| !self.is_crowding(branch)).map(Reverse);
                let parts = self.scales.parts(job, self.tree.branches[branch].pace, partition_part);
                points = (age.as_millis() as i64).saturating_add((parts.iter().sum::<f64>() * 1000.0) as i64);
            }
            *best = points.max(*best);
            // The order that a user has given their own jobs stands, but gains nothing against other users.
            let among_own = if job.spec.priority.is_some() { *best } else { points };
            self.entries.push(Some(Entry { class: Reverse(class), load: None, points: Reverse(among_own), index }));
            self.ratings.push((age, points));
        }
        self.entries.reverse();
        self.ratings.reverse();
    }

    /// Whether the queue's own order wins.
    pub fn is_foregone(&self) -> bool {
        self.lanes.iter().all(|lane| lane.branch == self.lanes[0].branch) && self.entries.is_sorted()
    }

    /// The index of the job that gets the place `turn`. A tier's jobs all compete for its first place, but one whose
    /// priority was lowered only from its own place on, and one whose priority was raised has its own place at the latest.
    pub fn pick(&mut self, queue: &[Turn], turn: usize) -> Option<usize> {
        while queue.get(self.admitted).is_some_and(|next| next.tier == queue[turn].tier) {
            if queue[self.admitted].job.favour() != Favour::Lowered {
                self.enter(self.admitted);
            }
            self.admitted += 1;
        }
        match queue[turn].job.favour() {
            Favour::Raised if self.entries[turn].is_some() => return Some(turn),
            Favour::Lowered => self.enter(turn),
            _ => {}
        }
        Some(self.best_in(TOP)?.index)
    }

    fn enter(&mut self, index: usize) {
        let (branch, Some(entry)) = (self.lanes[index].branch, self.entries[index]) else { return };
        self.corners[branch].jobs.push(Reverse(entry));
        if self.best_in(branch) == Some(entry) {
            self.refresh(branch, 0.0);
        }
    }

    fn best_in(&mut self, branch: usize) -> Option<Entry> {
        let Corner { jobs, rivals, .. } = &mut self.corners[branch];
        while jobs.peek().is_some_and(|Reverse(top)| self.entries[top.index] != Some(*top)) {
            jobs.pop();
        }
        jobs.peek().map(|top| top.0).or(rivals.first().copied())
    }

    /// Charges for the job that was picked.
    pub fn settle(&mut self, index: usize, billing: Billing, stays: bool) {
        let Lane { branch, usage_factor, class, .. } = self.lanes[index];
        let before = self.entries[index].take();
        if let Some(entry) = before.filter(|_| stays) {
            let next = Entry { class: Reverse(class), ..entry };
            self.entries[index] = Some(next);
            self.corners[branch].jobs.extend((next != entry).then_some(Reverse(next)));
        }
        self.refresh(branch, billing.rate() * usage_factor);
    }

    /// Adds `rate` to a branch and those above it, and has each stand for its best job.
    fn refresh(&mut self, mut at: usize, rate: f64) {
        while let Some(arena) = self.tree.branches[at].arena {
            self.tree.branches[at].rate += rate;
            let (load, corner) = (self.load(at), &self.corners[arena]);
            let is_strict = corner.has_accounts || !corner.has_users_without_backlog || load.is_infinite();
            let entry = self.best_in(at).map(|best| match is_strict || self.is_crowding(at) {
                true => Entry { load: Some(load.to_bits()), ..best },
                false => Entry {
                    points: Reverse(self.ratings[best.index].1.saturating_sub((self.penalty(at) * 1000.0) as i64)),
                    ..best
                },
            });
            if let Some(old) = std::mem::replace(&mut self.corners[at].standing, entry) {
                self.corners[arena].rivals.remove(&old);
            }
            self.corners[arena].rivals.extend(entry);
            at = arena;
        }
    }

    fn load(&self, branch: usize) -> f64 {
        let branch = &self.tree.branches[branch];
        match branch.shares {
            Shares::Parent => 0.0,
            Shares::Count(0) => f64::INFINITY,
            Shares::Count(shares) => (branch.usage + branch.rate * self.advance) / f64::from(shares),
        }
    }

    /// In seconds: the weight of fair share, times the branch's part of all that was used in its account.
    fn penalty(&self, branch: usize) -> f64 {
        let Some(arena) = self.tree.branches[branch].arena else { return 0.0 };
        let Corner { rival_count, rival_shares, .. } = self.corners[arena];
        let all = self.tree.branches[arena].usage + self.scales.cluster_cpus * self.advance;
        self.weight * self.load(branch) * (rival_shares / f64::from(rival_count.max(1))) / all
    }

    fn is_crowding(&self, branch: usize) -> bool {
        let own = &self.tree.branches[branch];
        // The mean of equal rates may be a little less than each.
        self.corners[branch].waiting >= BACKLOG
            && own.shares != Shares::Parent
            && own.rate_per_share() > self.mean_rate * 1.001
    }

    /// Before any pick. Fair share is that of the highest branch above the job that has a rival.
    pub fn merits(&self, index: usize, job: &Job) -> Merits {
        let (Lane { branch, class, partition_part, .. }, branches) = (self.lanes[index], &self.tree.branches);
        if !self.is_by_fair_share {
            return Merits { qos: class.qos, association: class.association, ..Merits::default() };
        }
        let [head_start, size, partition] =
            self.scales.parts(job, branches[branch].pace, partition_part).map(Duration::from_secs_f64);
        let upward = std::iter::successors(Some(branch), |at| branches[*at].arena);
        let contested =
            upward.filter(|at| branches[*at].arena.is_some_and(|arena| self.corners[arena].rival_count > 1));
        Merits {
            fair_share: Duration::from_secs_f64(
                (self.weight - self.penalty(contested.last().unwrap_or(branch))).max(0.0),
            ),
            holds_on: self.entries[index].is_some_and(|entry| entry.class.0.holds_on.is_some()),
            is_crowding: self.is_crowding(branch),
            qos: class.qos,
            association: class.association,
            age: self.ratings[index].0,
            head_start,
            size,
            partition,
            tier: 0,
        }
    }
}

/// Adds the branches of the jobs' owners to `tree`. For first come, first served, all jobs are the root's.
fn lanes_of<'a>(snapshot: &Snapshot<'a>, queue: &[Turn<'a>], scales: &Scales, tree: &mut Tree<'a>) -> Vec<Lane> {
    let (accounts, is_by_fair_share) = (snapshot.accounts, snapshot.config.sharing.is_by_fair_share);
    let (mut known, mut last) = (HashMap::default(), None);
    let lane = |&Turn { job, .. }: &Turn<'a>| {
        let claimant = Claimant::of(job, job.partition());
        let work_out = || {
            let of_association =
                job.spec.partitions().map(|name| accounts.chain_of(job, name).priority()).min().flatten();
            let qos = accounts.qos_of(&job.spec).map_or(0, |qos| qos.priority);
            Lane {
                branch: if is_by_fair_share { tree.branch(most_used_association(job, snapshot)) } else { TOP },
                class: Class { qos, association: of_association.unwrap_or(0), ..Class::default() },
                usage_factor: usage_factor_of(job, accounts),
                partition_part: scales.partition_part(job),
            }
        };
        let lane = match last {
            Some((same, lane)) if same == claimant => lane,
            _ => *known.entry(claimant).or_insert_with(work_out),
        };
        last = Some((claimant, lane));
        lane
    };
    queue.iter().map(lane).collect()
}
