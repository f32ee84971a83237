//! The controller's state machine: events in, changes and orders out.
//!
//! It reads no clock, draws no random number and does no I/O. Its caller must commit the changes before anyone sees
//! an answer, an order or the new state. An operation edits a copy of a job or node and saves it last, so one that is
//! refused changes nothing.

mod accounts;
mod alarms;
mod arrays;
mod deeds;
mod dependencies;
mod edit;
mod effects;
mod ending;
mod eviction;
mod faults;
mod findings;
mod hangs;
mod hardware;
mod headcount;
mod holds;
mod index;
mod insight;
mod inventory;
mod jobs;
mod launches;
mod lemons;
mod links;
mod lost;
mod network;
mod outbreaks;
mod own_drains;
mod past;
mod planning;
mod ports;
mod preemption;
mod probes;
mod progress;
mod queue;
mod quotas;
mod reservations;
mod roster;
mod save;
mod site;
mod specs;
mod start;
mod state;
mod steps;
mod story;
mod submit;
#[cfg(test)]
mod tests;
mod unrecorded;
mod update;
mod upkeep;
mod usage;
mod vet;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use accounts::Revision;
pub use dependencies::Outcome;
use drover_model::accounts::UsageReset;
use drover_model::api::{Charge, JobChange, NodeChange, SiteChange, Submission, Submitted};
use drover_model::audit::Deed;
use drover_model::config::Config;
use drover_model::examination::Conclusion;
use drover_model::link::{Action, AttemptReport, Command, Directive, Order, Report};
use drover_model::{
    AttemptId, Check, Job, JobId, Node, NodeName, Refusal, Stage, StepId, StepRequest, Timestamp, User,
};
pub use edit::Precedents;
pub use effects::{Changes, Effects, Receipt, Stored};
pub use lost::Fence;
pub use planning::Proposal;
pub use probes::Occasion;
pub use roster::{Applicant, Leave, Roster, RosterChanges, RosterEvent, StoredRoster};
pub use save::{Happening, Notice};
pub use site::Site;
pub use specs::Specs;
pub use state::State;
pub use submit::Past;
pub use upkeep::Prospects;

#[derive(Clone, Debug)]
pub enum Event {
    Submit {
        owner: User,
        submission: Box<Submission>,
        past: Past,
    },
    ChangeJob {
        by: Actor,
        change: JobChange,
        past: Precedents,
    },
    CreateStep(Box<StepRequest>),
    /// The `srun` that had this charge is gone.
    Abandoned(Charge),
    ChangeNodes {
        by: User,
        is_administrator: bool,
        change: NodeChange,
    },
    Roster(RosterEvent),
    Report {
        node: NodeName,
        report: Report,
    },
    /// Reports on attempts, which came one after another.
    Progress(Vec<(NodeName, AttemptReport)>),
    Silent {
        node: NodeName,
        since: Timestamp,
    },
    Fenced {
        fence: Fence,
        failure: Option<String>,
    },
    ChangeSite(SiteChange),
    ChangeAccounts(Revision, UsageReset),
    /// The configuration file as it now reads.
    Reconfigure(Arc<Config>),
    /// The controller's prolog or epilog has run.
    HookEnded {
        attempt: AttemptId,
        stage: Stage,
        failure: Option<String>,
    },
    /// `subjects` were probed, and others as their partners.
    Examined {
        occasion: Occasion,
        subjects: Vec<NodeName>,
        conclusions: Vec<Conclusion>,
    },
    /// Something for the audit record, with the change that it stands for if there is one.
    Recorded(Box<Deed>, Option<Box<Event>>),
    Plan(Proposal),
    Tick,
}

/// Someone who has been found to have the right to change a job.
#[derive(Clone, Copy, Debug)]
pub struct Actor {
    pub uid: u32,
    pub is_administrator: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    Done,
    Submitted(Submitted),
    Step(Arc<Job>, StepId),
    /// A sentence for each node that stays out of service.
    Objections(Vec<String>),
    /// Of the partition or reservation that was changed.
    Name(String),
}

pub struct Core {
    state: State,
    effects: Effects,
    specs: Specs,
    story: story::Story,
    lemons: lemons::Lemons,
    hangs: hangs::Hangs,
    /// The time of the event in hand.
    now: Timestamp,
    vigil: lost::Vigil,
    panels: lost::Panels,
    unrecorded: unrecorded::Unrecorded,
    last_fabric_inspection: Timestamp,
    calendar_read: Timestamp,
    usage_moved: Timestamp,
    launches: launches::Launches,
    /// Since when each outbreak has had no more nodes than the cap allows.
    waning_outbreaks: BTreeMap<Check, Timestamp>,
    /// The jobs that have started or ended during this event, of which their dependents have yet to hear.
    newsworthy: Vec<Arc<Job>>,
}

impl Core {
    /// Every node counts as silent from `now` until its agent reports.
    pub fn restore(now: Timestamp, file: Arc<Config>, mut stored: Stored) -> Core {
        let mut core = Core {
            specs: Specs::of(&mut stored.jobs),
            unrecorded: unrecorded::Unrecorded::among(stored.skipped_ids.clone()),
            state: State::restore(now, file.clone(), stored),
            effects: Effects::default(),
            story: story::Story::default(),
            lemons: lemons::Lemons::default(),
            hangs: hangs::Hangs::default(),
            now,
            vigil: lost::Vigil::new(now),
            panels: lost::Panels::default(),
            last_fabric_inspection: now,
            calendar_read: now,
            usage_moved: now,
            launches: Default::default(),
            waning_outbreaks: BTreeMap::new(),
            newsworthy: Vec::new(),
        };
        core.story = story::Story::resume(&core.state);
        core.reconfigure(file);
        core.repeat_unfinished_hooks();
        core.repeat_chores_for_silent_nodes();
        core
    }

    pub fn apply(&mut self, now: Timestamp, event: Event) -> Result<Answer, Refusal> {
        self.now = now;
        let answer = self.handle(event);
        self.review_dependents();
        self.judge_scores();
        self.finish_story();
        answer
    }

    fn handle(&mut self, event: Event) -> Result<Answer, Refusal> {
        match event {
            Event::Submit { owner, submission, past } => {
                return self.submit(owner, *submission, past).map(Answer::Submitted);
            }
            Event::Recorded(deed, event) => return self.take_deed(*deed, event),
            Event::CreateStep(request) => return self.create_step(*request),
            Event::ChangeNodes { by, is_administrator, change } => {
                return self.change_nodes(by, is_administrator, change).map(Answer::Objections);
            }
            Event::ChangeSite(change) => return self.change_site(change).map(Answer::Name),
            Event::ChangeJob { by, change, past } => self.change_jobs(by, change, past)?,
            Event::ChangeAccounts(revision, reset) => self.change_accounts(revision, reset)?,
            Event::Abandoned(charge) => self.abandon(charge),
            Event::Roster(event) => return self.change_roster(event),
            Event::Report { node, report } => self.take_report(&node, report)?,
            Event::Progress(reports) => self.take_progress(reports),
            Event::Silent { node, since } => self.note_silence(&node, since),
            Event::Fenced { fence, failure } => self.finish_fence(fence, failure),
            Event::Reconfigure(file) => self.reconfigure(file),
            Event::HookEnded { attempt, stage, failure } => self.finish_hook(attempt, stage, failure),
            Event::Examined { occasion, subjects, conclusions } => {
                self.take_conclusions(occasion, &subjects, &conclusions)
            }
            Event::Plan(proposal) => {
                // A node in a busy cluster is idle only until the next plan.
                self.issue_reboots();
                self.follow_plan(proposal);
            }
            Event::Tick => {
                self.run_out_of_patience();
                self.tend_roster();
                self.lift_quiet_holds();
                self.review_outbreaks();
                self.evict_doomed_jobs();
                self.keep_up_nodes();
                self.ring_alarms();
                self.review_doubts();
                self.watch_for_hangs();
                self.follow_the_calendar();
                self.let_usage_move();
                self.state.note_stale_plan(self.now);
            }
        }
        Ok(Answer::Done)
    }

    /// The effects of all events since the last call.
    pub fn take_effects(&mut self) -> Effects {
        std::mem::take(&mut self.effects)
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    fn take_report(&mut self, name: &NodeName, report: Report) -> Result<(), Refusal> {
        let mut node = self.copy_of_node(name)?;
        match report {
            // It was on its way when the machine's key was voided.
            _ if node.key.is_empty() => {}
            Report::Inventory(inventory) => self.take_inventory(node, *inventory),
            Report::Ports(read) => self.judge_ports(node, read.ports),
            Report::Survey(survey) => {
                links::take_survey(&mut node, survey);
                self.judge_links(&mut node);
                self.save_node(node);
            }
            Report::Attempt(report) => self.take_progress(vec![(node.name, report)]),
            Report::UsesFabric(attempt) => self.evict_if_doomed(&node, attempt),
            Report::Ran(end) => self.finish_chore(node, end),
            Report::Pulse(pulse) => self.take_pulse(name, pulse),
            Report::Restarting => self.note_restart(node),
            Report::ShuttingDown => {
                node.presence.is_shutting_down = true;
                self.save_node(node);
            }
            Report::Lapse(lapse) => self.review_lapse(&node, lapse),
            Report::Testimony(testimony) => self.take_testimony(name, testimony),
            Report::Verdict(verdict) => {
                self.take_verdict(&mut node, verdict);
                self.save_node(node);
            }
            // The examiner takes them before they get here.
            Report::Remark(_) | Report::Probed(_) => {}
        }
        Ok(())
    }

    fn copy_of_job(&self, id: JobId) -> Result<Job, Refusal> {
        self.state.live_job(id).map(|job| Job::clone(job))
    }

    /// The job, if `attempt` is its current or coming attempt. Messages about any other are stale.
    fn copy_of_attempt(&self, attempt: AttemptId) -> Option<Job> {
        self.copy_of_job(attempt.job).ok().filter(|job| job.attempt_id() == attempt)
    }

    fn copies_of_jobs_on(&self, node: &NodeName) -> Vec<Job> {
        self.state.jobs.on(node).cloned().collect()
    }

    fn copy_of_node(&self, name: &NodeName) -> Result<Node, Refusal> {
        self.state.known_node(name).cloned()
    }

    fn order(&mut self, node: &NodeName, attempt: AttemptId, action: Action) {
        self.effects.orders.push((node.clone(), Order { attempt, action }));
    }

    fn direct(&mut self, node: &NodeName, directive: Directive) {
        self.effects.directives.push((node.clone(), directive));
    }

    fn tell(&mut self, node: &NodeName, attempt: AttemptId, command: Command) {
        self.order(node, attempt, Action::Tell(command));
    }
}
