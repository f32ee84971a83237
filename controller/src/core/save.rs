//! Every change to a job or a node ends here. So a job passes the requeue gate, and each turn in its life is noticed.

use std::sync::Arc;

use drover_model::{Cause, Job, JobHold, JobState, Node, Stage};

use super::{Core, State, ending, faults};

/// A turn in a job's life. It leaves the core after the commit, and may call for a program to be run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Notice {
    pub happening: Happening,
    pub job: Arc<Job>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Happening {
    Began,
    /// So many percent of its time limit.
    Used(u8),
    Requeued,
    Ended,
    /// It was the last of its array to end.
    EndedArray,
    NeverSatisfied,
    /// The controller's prolog or epilog, as the job's stage says. The core waits to hear how it went.
    NeedsHook,
    /// Between its nodes. The core waits to hear what they show.
    NeedsProbes,
}

impl Happening {
    pub(super) fn due_in(stage: Stage) -> Option<Happening> {
        match stage {
            Stage::Prolog | Stage::Epilog => Some(Happening::NeedsHook),
            Stage::Check | Stage::Inquest => Some(Happening::NeedsProbes),
            Stage::Work | Stage::Over => None,
        }
    }
}

impl Core {
    pub(super) fn announce(&mut self, happening: Happening, job: &Arc<Job>) {
        self.effects.notices.push(Notice { happening, job: job.clone() });
    }

    pub(super) fn save_job(&mut self, mut job: Job) {
        let before = self.state.jobs.get(job.id).cloned();
        let has_lost_its_reservation = |job: &Job, state: &State| {
            job.spec.reservation.as_ref().is_some_and(|name| state.reservation(name).is_err())
        };
        if before.as_deref() == Some(&job) && !has_lost_its_reservation(&job, &self.state) {
            return;
        }
        if job.stage() == Stage::Check && job.ending.is_some() {
            (job.head_since, job.attempt) = (job.former_head_since(), None);
            job.ending.take_if(|ending| matches!(ending.cause, Cause::NodeFailure(_) | Cause::Requeued));
        }
        if job.is_ready() && before.as_ref().is_some_and(|before| !before.is_ready() && !before.is_being_checked()) {
            job.freed = Some(self.now);
        }
        super::steps::note_lack_of_memory(&mut job);
        super::preemption::blame_preemption(&mut job);
        let was_at_work =
            before.as_ref().is_some_and(|before| before.attempt.is_some() && before.stage() == Stage::Work);
        if was_at_work && job.state().has_ended() && self.state.holds_inquest_on(&job) {
            job.attempt.iter_mut().for_each(|attempt| attempt.stage = Stage::Inquest);
        }
        if job.attempt.is_some() && job.state().has_ended() {
            faults::blame_faults(&mut job);
            let has_epilog = self.state.config.controller_epilog.is_some();
            if let Some(attempt) = job.attempt.as_mut().filter(|attempt| has_epilog && attempt.stage == Stage::Work) {
                attempt.stage = Stage::Epilog;
            }
        }
        let mut job = Arc::new(job);
        if job.attempt.is_some() && !job.is_being_checked() {
            self.effects.changes.attempts.insert(job.attempt_id(), job.clone());
        }
        if job.attempt.is_some() && job.state().has_ended() {
            let requeued = ending::requeued(&job, &self.state.config, self.now);
            self.bill(&job);
            self.score_nodes_of(&job);
            self.tell_of_ending(&job, requeued.as_ref());
            if let Some(requeued) = requeued {
                self.announce(Happening::Requeued, &job);
                job = Arc::new(requeued);
            }
        }
        if job.state() == JobState::Pending && has_lost_its_reservation(&job, &self.state) {
            // Released, it runs as any other job does.
            let job = Arc::make_mut(&mut job);
            job.hold = job.hold.or(Some(JobHold::ReservationDeleted));
            Arc::make_mut(&mut job.spec).reservation = None;
        }
        let stored =
            if job.is_being_checked() { Job { attempt: None, ..Job::clone(&job) }.into() } else { job.clone() };
        self.effects.changes.jobs.insert(job.id, stored);
        self.state.put_job(job.clone());
        self.notice_turns(before, job);
    }

    fn notice_turns(&mut self, before: Option<Arc<Job>>, job: Arc<Job>) {
        let was_pending =
            before.as_ref().is_none_or(|before| before.state() == JobState::Pending || before.is_being_checked());
        if was_pending && job.attempt.is_some() && !job.is_being_checked() {
            self.announce(Happening::Began, &job);
            self.tell_of_start(&job);
            self.newsworthy.push(job.clone());
        }
        if let Some(errand) = Happening::due_in(job.stage())
            && before.as_ref().is_none_or(|before| before.stage() != job.stage())
        {
            self.announce(errand, &job);
        }
        if job.state().has_ended() {
            self.announce(Happening::Ended, &job);
            if job.array.is_some() && self.state.jobs.of_array(job.family()).next().is_none() {
                self.announce(Happening::EndedArray, &job);
            }
            self.newsworthy.push(job);
        } else if let Some(before) = before.filter(|was| was.spec.name != job.spec.name || was.restarts != job.restarts)
        {
            // A singleton may have waited only for the name that this job had, or for its attempt.
            self.newsworthy.push(before);
        }
    }

    pub(super) fn save_node(&mut self, mut node: Node) {
        node.booting_since.take_if(|_| node.holds.is_empty());
        self.begin_trial_if_repaired(&mut node);
        let saved = self.state.node(&node.name);
        if saved == Some(&node) {
            return;
        }
        if node.holds.is_empty() && saved.is_some_and(|saved| !saved.holds.is_empty()) {
            node.presence.returned = Some(self.now);
        }
        let only_presence_changed =
            saved.is_some_and(|saved| Node { presence: node.presence.clone(), ..saved.clone() } == node);
        let matters_to_plans =
            !only_presence_changed || saved.is_some_and(|saved| saved.takes_work() != node.takes_work());
        self.unrecorded.follow(saved, &node);
        self.note_presence(&node);
        let node = Arc::new(node);
        if !only_presence_changed {
            self.tell_of_node(&node);
            self.note_availability(&node.name, Some(&node));
            self.effects.changes.nodes.insert(node.name.clone(), node.clone());
        }
        self.state.put_node(node, matters_to_plans);
    }
}
