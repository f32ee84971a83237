//! What the engine and the leadership do around a controller's core: stand by, take over, store, and then tell.

use std::time::Duration;

use drover_controller::core::{Answer, Core, Effects, Event, Fence, Outcome, State, Stored};
use drover_model::link::{Report, ToAgent};
use drover_model::{Refusal, Timestamp};

use crate::faults::Host;
use crate::node::Fault;
use crate::{Sabotage, World};

const TENURE: Duration = Duration::from_secs(3);
const CALM_BEFORE_GRANTS: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Controller {
    core: Option<Core>,
    pub epoch: u64,
    tenure_ends: Timestamp,
    pub grants_from: Timestamp,
    /// The leader's beat, and since when it has been that.
    seen: Option<(u64, Timestamp)>,
    /// It is down or paused.
    pub away_until: Timestamp,
    /// It was paused with these in hand.
    uncommitted: Option<Effects>,
    fences: Vec<(Timestamp, Fence)>,
    planned_for: Option<u64>,
    /// Milliseconds by which its clock is wrong.
    pub skew: i64,
}

impl Controller {
    pub fn clock(&self, now: Timestamp) -> Timestamp {
        Timestamp(now.0 + self.skew)
    }

    pub fn serves(&self, now: Timestamp) -> bool {
        self.core.is_some() && self.away_until <= now && now < self.tenure_ends && self.uncommitted.is_none()
    }

    /// A paused one has its connections still.
    pub fn has_links_of(&self, epoch: u64) -> bool {
        self.core.is_some() && self.epoch == epoch
    }

    pub fn crash(&mut self, until: Timestamp) {
        *self = Controller { away_until: until, skew: self.skew, ..Controller::default() };
    }
}

impl World {
    pub(crate) fn leader(&self) -> Option<usize> {
        let mut serving = (0..self.controllers.len()).filter(|index| self.controllers[*index].serves(self.now));
        let leader = serving.next();
        assert_eq!(serving.next(), None, "two controllers serve at once");
        leader
    }

    pub(crate) fn state(&self) -> Option<&State> {
        self.controllers[self.leader()?].core.as_ref().map(Core::state)
    }

    fn reaches_the_database(&self, index: usize) -> bool {
        self.partitions.are_joined(Host::Controller(index), Host::Database)
    }

    pub(crate) fn campaign(&mut self, index: usize) {
        if self.now < self.controllers[index].away_until {
            return;
        }
        // One that wakes goes on where it was, before it can find out that it has been deposed.
        if let Some(effects) = self.controllers[index].uncommitted.take() {
            self.store_then_tell(index, effects);
        }
        let (has_database, now) = (self.reaches_the_database(index), self.now);
        let (controller, store) = (&mut self.controllers[index], &mut self.store);
        if !has_database {
            controller.seen = None;
            return;
        }
        if store.holder != Some(index) {
            controller.core = None;
            controller.seen.take_if(|(beat, _)| *beat != store.beat);
            let (_, since) = controller.seen.get_or_insert((store.beat, now));
            if store.holder.is_some() && now.since(*since) < TENURE {
                return;
            }
            self.summary.count("takeovers", store.holder.is_some());
        }
        (store.holder, store.beat, controller.tenure_ends) = (Some(index), store.beat + 1, now + TENURE);
        if controller.core.is_none() {
            store.epoch += 1;
            let stored = Stored { accounts: self.site.accounts.clone(), ..store.load() };
            controller.core = Some(Core::restore(controller.clock(now), self.site.config.clone(), stored));
            (controller.epoch, controller.planned_for) = (store.epoch, None);
        }
    }

    /// As the real planner does, it plans only after a change.
    pub(crate) fn tick_and_plan(&mut self, index: usize) {
        self.finish_fences(index);
        self.tell(index, Event::Tick);
        let controller = &mut self.controllers[index];
        let (clock, serves) = (controller.clock(self.now), controller.serves(self.now));
        let Some(state) = controller.core.as_ref().filter(|_| serves).map(Core::state) else { return };
        if controller.planned_for.replace(state.plan_revision) != Some(state.plan_revision) && state.jobs.need_plans() {
            let plan = Event::Plan(state.plan(clock));
            self.tell(index, plan);
        }
    }

    fn finish_fences(&mut self, index: usize) {
        let now = self.now;
        for (_, fence) in Vec::from_iter(self.controllers[index].fences.extract_if(.., |(due, _)| *due <= now)) {
            let failure = self.strikes(3).then(|| "the BMC does not answer".into());
            if let Some(machine) = self.machines.iter_mut().find(|it| failure.is_none() && it.name == fence.node) {
                machine.suffer(Fault::PowerCut, now, now + Duration::from_secs(self.rng.u64(1..20)));
                self.summary.count("fences", true);
            }
            self.tell(index, Event::Fenced { fence, failure });
        }
    }

    pub(crate) fn tell_leader(&mut self, event: Event) -> Option<Result<Answer, Refusal>> {
        self.tell(self.leader()?, event)
    }

    /// `None` if no answer comes.
    pub(crate) fn tell(&mut self, index: usize, mut event: Event) -> Option<Result<Answer, Refusal>> {
        let controller = Some(&mut self.controllers[index]).filter(|it| it.serves(self.now))?;
        let (clock, core) = (controller.clock(self.now), controller.core.as_mut()?);
        match &mut event {
            Event::Submit { submission, past, .. } => {
                past.earlier = self.store.keys.get(&submission.key).copied();
                let all = self.store.jobs.values().filter(|_| submission.dependency.is_some());
                past.outcomes = all.filter_map(|job| Outcome::of(job)).collect();
            }
            Event::Report { report: Report::Attempt(report), .. }
                if self.sabotage == Some(Sabotage::IgnoredAttemptNumber) =>
            {
                report.attempt = core.state().jobs.get(report.attempt.job).map_or(report.attempt, |it| it.attempt_id());
            }
            _ => {}
        }
        let (answer, effects) = (core.apply(clock, event), core.take_effects());
        let is_told = match self.happens(if effects.changes.is_empty() { 8000 } else { 250 }) {
            true => {
                self.controllers[index].away_until = self.now + Duration::from_secs(self.rng.u64(1..30));
                self.controllers[index].uncommitted = Some(effects);
                self.summary.count("controller pauses", true);
                false
            }
            false => self.store_then_tell(index, effects),
        };
        (is_told || self.sabotage == Some(Sabotage::ReplyBeforeCommit)).then_some(answer)
    }

    /// A commit that fails may have landed all the same, and a crash may come before it or after.
    fn store_then_tell(&mut self, index: usize, effects: Effects) -> bool {
        let Effects { changes, orders, directives, fences, .. } = effects;
        let is_empty = changes.is_empty();
        let crashes = self.happens(if is_empty { 8000 } else { 250 });
        let fails = !is_empty && self.happens(250);
        let is_current = self.controllers[index].epoch == self.store.epoch;
        let may_commit =
            (is_current || self.sabotage == Some(Sabotage::UncheckedEpoch)) && self.reaches_the_database(index);
        if !is_empty && may_commit && (!(crashes || fails) || self.rng.bool()) {
            self.store.commit(changes);
        }
        self.summary.count("controller crashes", crashes);
        self.summary.count("failed commits", fails);
        self.summary.count("stale commits", !is_empty && !is_current);
        let controller = &mut self.controllers[index];
        if crashes {
            controller.crash(self.now + Duration::from_secs(self.rng.u64(1..40)));
        } else if fails || !(is_empty || may_commit) || controller.tenure_ends <= self.now {
            (controller.core, controller.grants_from) = (None, self.now + CALM_BEFORE_GRANTS);
        }
        if controller.core.is_none() {
            return false;
        }
        let due = |fence| (self.now + Duration::from_secs(self.rng.u64(1..15)), fence);
        controller.fences.extend(fences.into_iter().map(due));
        let directives = directives.into_iter().map(|(name, it)| (name, ToAgent::Directive(it)));
        for (name, order) in directives.chain(orders.into_iter().map(|(name, it)| (name, ToAgent::Order(it)))) {
            let machine = self.machines.iter_mut().find(|machine| machine.name == name);
            let link = machine.and_then(|machine| machine.link.as_mut());
            link.filter(|link| link.epoch == controller.epoch)
                .into_iter()
                .for_each(|it| it.order(self.now, order.clone()));
        }
        true
    }
}
