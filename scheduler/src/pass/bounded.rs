//! Placing a job within its limits and its partition's rules, and saying which of them are in its way.

use drover_model::accounts::Resource;
use drover_model::text::counted;
use drover_model::time::in_words;
use drover_model::{Gpus, Job, NodeCount, Reason, Request, Share, TimeLimit};

use super::Pass;
use crate::Room;
use crate::fair::LONG_WAIT;
use crate::place::{Candidate, place};
use crate::portions::{Allowance, keeps_strictly, kept_in_words};
use crate::quota::{Ask, Breach, Claimant};
use crate::slot::{Gone, Slot};
use crate::trust::Choice;
use crate::wish::{Wish, objections};

impl<'a> Pass<'_, 'a> {
    /// The job's wishes, each with the limits that hold for it.
    pub(super) fn wishes_of(&self, job: &'a Job) -> Result<Vec<Wish<'a>>, Reason> {
        let mut wishes = Wish::all_of(job, self.snapshot, self.tier)?;
        for wish in &mut wishes {
            let partition = wish.partition;
            wish.terms = self.tally.as_ref().map(|tally| tally.terms(Claimant::of(job, &partition.name)));
            if let Some(most) = wish.terms.as_ref().and_then(|terms| terms.max_wall()) {
                if job.spec.time_limit.is_none() || job.spec.has_usual_time {
                    wish.least_limit = wish.least_limit.min(most);
                }
                wish.limit = wish.limit.min(most).max(wish.least_limit);
            }
        }
        Ok(wishes)
    }

    /// Those that no limit rules out wherever the job would be placed.
    pub(super) fn open_wishes_of(&self, job: &'a Job) -> Result<Vec<Wish<'a>>, Reason> {
        without_breaches(self.wishes_of(job)?, |wish| self.breach_anywhere(wish))
    }

    fn breach_anywhere(&self, wish: &Wish<'a>) -> Option<Breach<'a>> {
        wish.terms.as_ref()?;
        self.grant(wish, &Ask::least(wish.spec, &wish.request, &wish.partition.portions, &[]), wish.limit).err()
    }

    /// The limit that would keep the job waiting even on idle nodes, or that other jobs have filled so far that it cannot
    /// take the room which there is.
    pub(super) fn breach_when_placed(&self, wish: &Wish<'a>) -> Option<Breach<'a>> {
        wish.terms.as_ref()?;
        let when_idle = self.place_within_limits(wish, |slot| wish.suits(slot), |slot| Some(slot.whole.clone()));
        let now = || self.try_to_fit(wish, &wish.span(self.snapshot.now, wish.least_limit), &Gone::default()).err()?;
        when_idle.err().flatten().or_else(|| now().filter(Breach::is_due_to_others))
    }

    /// A job that has long waited for others to free a limit gets what they free, or smaller ones would take it for ever.
    pub(super) fn save_limit_for(&mut self, job: &'a Job) {
        let has_waited_long = job.eligible().is_some_and(|since| self.snapshot.now.since(since) >= LONG_WAIT);
        let wish = has_waited_long.then(|| self.wishes_of(job).ok()?.into_iter().next()).flatten();
        let breach = wish.and_then(|wish| self.breach_anywhere(&wish).or_else(|| self.breach_when_placed(&wish)));
        if let Some((tally, breach)) = self.tally.as_mut().zip(breach) {
            tally.close(breach);
        }
    }

    pub(super) fn ask<'s>(&self, wish: &Wish<'a>, shares: &'s [Share]) -> Ask<'s> {
        Ask::placed(wish.spec, &wish.partition.portions, shares, |name| self.snapshot.node(name))
    }

    pub(super) fn grant(&self, wish: &Wish<'a>, ask: &Ask, longest: TimeLimit) -> Result<TimeLimit, Breach<'a>> {
        let limited = self.tally.as_ref().zip(wish.terms.as_ref());
        limited.map_or(Ok(longest), |(tally, terms)| tally.grant(terms, ask, (wish.least_limit, longest)))
    }

    /// Where its first placement breaks a limit, the job is tried on fewer nodes, on those that break none alone, and
    /// then without the type of GPU that is limited.
    pub(super) fn place_within_limits(
        &self,
        wish: &Wish<'a>,
        may_use: impl Fn(&Slot<'a>) -> bool,
        room: impl Fn(&Slot<'a>) -> Option<Room>,
    ) -> Result<Vec<Share>, Option<Breach<'a>>> {
        let shares = self.choice_of(wish).place(&may_use, &room).ok_or(None)?;
        let breach_by = |ask: Ask<'_>| self.grant(wish, &ask, wish.limit).err();
        let Some(breach) = wish.terms.as_ref().and_then(|_| breach_by(self.ask(wish, &shares))) else {
            return Ok(shares);
        };
        let fewest = Request { fewest_nodes: true, spread: false, ..Request::clone(&wish.request) };
        let least = one_task_of(&fewest);
        let retry = |without: Option<&Resource>| {
            let room = |slot: &Slot<'a>| {
                let is_barred = |kind: &str| without.is_some_and(|it| Resource::gpu_of_type(kind).counts_as(it));
                let mut room = room(slot)?;
                room.gpus.retain(|gpu| !slot.node.gpu_type(*gpu).is_some_and(is_barred));
                Some(room)
            };
            let is_affordable = |slot: &Slot<'a>| {
                let share =
                    room(slot).and_then(|room| place(&least, Candidate::new(slot.node, room, &least).into_iter()));
                share.is_some_and(|share| breach_by(self.ask(wish, &share).in_part()).is_none())
            };
            let choice = Choice { request: &fewest, ..self.choice_of(wish) };
            let shares = choice.place(|slot| may_use(slot) && is_affordable(slot), room);
            shares.filter(|shares| breach_by(self.ask(wish, shares)).is_none())
        };
        retry(None).or_else(|| retry(Some(breach.gpu_type()?))).ok_or(Some(breach))
    }

    pub(super) fn choice_of<'w>(&'w self, wish: &'w Wish<'a>) -> Choice<'w, 'a> {
        Choice {
            request: &wish.request,
            slots: &self.slots,
            distrusted: &self.distrusted,
            switches: &self.snapshot.config.switches,
            wide_job: self.snapshot.config.health.lemons.wide_job,
            has_waited_long: wish.has_waited_long,
            allowance: Allowance { portions: &wish.partition.portions, spares_gpus: wish.spares_gpus },
        }
    }

    /// Decides whether each wish must leave CPUs and memory for free GPUs.
    pub(super) fn spare_gpus(&self, wishes: &mut [Wish<'a>]) {
        for wish in wishes.iter_mut().filter(|wish| self.is_sparing && wish.request.min_gpus() == 0) {
            wish.spares_gpus = true;
            wish.spares_gpus = keeps_strictly(&wish.partition.portions) || self.fits_when_idle(wish);
        }
    }

    /// The limits and the site's rules that keep the job from starting now, a sentence each.
    pub fn obstacles(&self, job: &'a Job) -> Vec<String> {
        let mut wishes = self.wishes_of(job).unwrap_or_default();
        self.spare_gpus(&mut wishes);
        let mut sentences: Vec<String> = wishes.into_iter().filter_map(|wish| self.obstacle(wish)).collect();
        sentences.dedup();
        let qos = self.snapshot.accounts.qos_of(&job.spec);
        for partition in job.spec.partitions().filter_map(|name| self.snapshot.config.partition(name)) {
            let further =
                objections(&job.spec, &partition.for_qos(qos)).into_iter().filter(|(it, _)| *it != job.reason);
            sentences.extend(further.map(|(reason, words)| format!("{reason}: partition {} {words}.", partition.name)));
        }
        sentences
    }

    fn obstacle(&self, mut wish: Wish<'a>) -> Option<String> {
        if let Some(breach) = self.breach_anywhere(&wish).or_else(|| self.breach_when_placed(&wish)) {
            return Some(format!("{}: {breach}.", breach.reason()));
        }
        let (span, partition) = (wish.span(self.snapshot.now, wish.limit), wish.partition);
        if self.fit(&wish, &span).is_some() {
            return None;
        }
        if let Some(left) = self.exemption_against(&wish) {
            return Some(format!("A job that it may preempt is exempt from that for {} more.", in_words(left)));
        }
        if let Some((most, until)) = wish.switches.take()
            && self.fit(&wish, &span).is_some()
        {
            let (leaves, left) = (
                if most == 1 { "one switch".into() } else { format!("{most} switches") },
                until.since(self.snapshot.now),
            );
            return Some(format!(
                "It would fit now, but for {} more it waits for nodes under {leaves}.",
                in_words(left)
            ));
        }
        wish.spares_gpus = false;
        if let Some(shares) = self.fit(&wish, &span) {
            let allowance = self.choice_of(&wish).allowance;
            let slots = shares.iter().filter_map(|share| self.slots.get(*self.slot_of.get(&share.node)?));
            let (slot, kept) =
                slots.map(|slot| (slot, allowance.kept_on(slot))).find(|it| it.1 != Default::default())?;
            return Some(format!("It would fit now, but it asks for no GPU, and {}.", kept_in_words(slot.node, kept)));
        }
        let most = counted(partition.portions.max_cpus_per_node?, "CPU");
        self.lacking(&wish, &span, &Gone::default()).next().is_none().then_some(())?;
        self.choice_of(&wish)
            .place(|slot| wish.suits(slot), |slot| slot.room_during(&span, self.snapshot.now, &Gone::default()))?;
        Some(format!("It would fit now, but the jobs of partition {} may use only {most} of a node.", partition.name))
    }
}

/// The wishes that break no limit, or else the reason that the first gives.
pub fn without_breaches<'a>(
    mut wishes: Vec<Wish<'a>>,
    breach_of: impl Fn(&Wish<'a>) -> Option<Breach<'a>>,
) -> Result<Vec<Wish<'a>>, Reason> {
    let mut first = None;
    wishes.retain(|wish| breach_of(wish).map(|breach| *first.get_or_insert(breach.reason())).is_none());
    first.filter(|_| wishes.is_empty()).map_or(Ok(wishes), Err)
}

/// The least that the request takes of any of its nodes.
fn one_task_of(request: &Request) -> Request {
    Request {
        nodes: Some(NodeCount { min: 1, max: 1 }),
        tasks: None,
        tasks_per_node: None,
        gpus: request.gpus.map(|gpus| if let Gpus::PerJob(count) = gpus { Gpus::PerJob(count.min(1)) } else { gpus }),
        required: Vec::new(),
        ..request.clone()
    }
}
