//! Who sees what of other people. To a caller from whom it is hidden, a job does not exist.

use std::collections::BTreeSet;
use std::sync::Arc;

use drover_model::api::{NodeStatus, Statistics};
use drover_model::config::{Config, Private};
use drover_model::dependency::Dependency;
use drover_model::timeline::{Entry, TimelineQuery};
use drover_model::{Check, Job, JobId, JobRef, Node, Refusal, Reservation, Step, User};
use drover_proto::refused;
use tonic::Status;

use super::Api;
use super::access::Person;
use crate::core::State;

/// What these checks say is drawn from people's jobs: their ids, paths, processes and what hooks printed for them.
fn quotes_jobs(check: Check) -> bool {
    matches!(check, Check::Launch | Check::Hook | Check::Unkillable | Check::Lemon)
}

fn withheld(check: Check) -> String {
    format!("{} check (the details are private)", check.name())
}

impl Person {
    /// Whether the caller sees other people's as well as their own.
    ///
    /// Root on a node does, for its hooks. It could ask in the name of each user anyway.
    pub fn sees_all(&self, config: &Config, kind: Private) -> bool {
        !config.private_data.contains(&kind) || self.is_keeper() || self.is_operator()
    }

    fn sees_job_of(&self, state: &State, owner: &User, account: Option<&str>) -> bool {
        let is_coordinated = || account.is_some_and(|account| self.coordinates(&state.accounts, account));
        self.user.is(owner) || self.sees_all(&state.config, Private::Jobs) || is_coordinated()
    }

    pub fn sees(&self, state: &State, job: &Job) -> bool {
        self.sees_job_of(state, &job.owner, job.spec.account.as_deref())
    }

    /// Sums that can be had for any second tell as much as the jobs themselves.
    pub fn sees_usage_of(&self, state: &State, user: &drover_model::User, account: Option<&str>) -> bool {
        [Private::Jobs, Private::Usage].into_iter().all(|kind| self.sees_all(&state.config, kind))
            || self.user.is(user)
            || account.is_some_and(|account| self.coordinates(&state.accounts, account))
    }

    /// What keeps a job waiting tells of the limits and the usage of its owner and its account.
    pub fn sees_obstacles_of(&self, state: &State, job: &Job) -> bool {
        self.user.is(&job.owner)
            || job.spec.account.as_deref().is_some_and(|account| self.coordinates(&state.accounts, account))
            || [Private::Usage, Private::Users, Private::Accounts].iter().all(|it| self.sees_all(&state.config, *it))
    }

    /// A command line is as private as a script: `--wrap` and `--export` put one and its environment there.
    pub fn censor(&self, job: &mut Job, ended_steps: &mut [Step]) {
        if self.is_administrator() || (self.user.is(&job.owner) && self.may_act_as_owner_of(job).is_ok()) {
            return;
        }
        // Most jobs of a listing share a blank description, which is not worth copying.
        if !job.spec.submit_line.is_empty() {
            Arc::make_mut(&mut job.spec).submit_line.clear();
        }
        let steps = job.attempt.iter_mut().flat_map(|attempt| &mut attempt.steps);
        steps.chain(ended_steps).for_each(|step| step.submit_line.clear());
    }

    /// A job for a reader who has asked for it by its id.
    pub fn view(&self, state: &State, mut job: Job) -> Result<Job, Status> {
        self.censor(&mut job, &mut []);
        Some(job).filter(|job| self.sees(state, job)).ok_or_else(|| refused(Refusal::UnknownJob))
    }

    pub fn sees_reservation(&self, state: &State, reservation: &Reservation) -> bool {
        let named =
            reservation.accounts.iter().filter(|account| state.accounts.is_in_account(&self.user.name, account));
        let mut accounts = named.map(|account| Some(account.as_str())).chain([None]);
        self.sees_all(&state.config, Private::Reservations) || accounts.any(|it| reservation.admits(&self.user, it))
    }

    pub fn status_of(&self, state: &State, node: &Node) -> NodeStatus {
        if self.sees_all(&state.config, Private::Jobs) {
            return state.status_of(node);
        }
        let mut node = node.clone();
        let withhold = |check: Option<Check>, reason: &mut String, evidence: &mut Vec<String>| {
            if let Some(check) = check.filter(|check| quotes_jobs(*check)) {
                (*reason, *evidence) = (withheld(check), Vec::new());
            }
        };
        for hold in node.holds.iter_mut().chain(&mut node.capped_holds) {
            withhold(hold.check(), &mut hold.reason, &mut hold.evidence);
        }
        for finding in node.findings.iter_mut().chain(&mut node.accepted) {
            withhold(Some(finding.check), &mut finding.reason, &mut finding.evidence);
            finding.key.take_if(|_| quotes_jobs(finding.check));
        }
        if let Some(chore) = &mut node.upkeep.chore {
            withhold(Some(chore.check), &mut chore.reason, &mut chore.evidence);
        }
        state.status_of(&node)
    }

    pub fn narrow_timeline(&self, config: &Config, query: &mut TimelineQuery) {
        let sees_events = self.sees_all(config, Private::Events);
        query.only_jobs |= !sees_events;
        if !sees_events || !self.sees_all(config, Private::Jobs) {
            query.owner = Some(self.user.uid);
        }
    }

    pub fn censor_statistics(&self, config: &Config, statistics: &mut Statistics) {
        if ![Private::Jobs, Private::Usage, Private::Users].into_iter().all(|kind| self.sees_all(config, kind)) {
            let own = format!("{}({})", self.user.name, self.user.uid);
            statistics.calls_by_user.retain(|calls| calls.name == own);
        }
    }
}

impl Api {
    /// One of these jobs, live or ended, that is hidden from the caller.
    async fn hidden_among(&self, state: &State, caller: &Person, ids: Vec<JobId>) -> Result<Option<JobId>, Status> {
        if caller.sees_all(&state.config, Private::Jobs) {
            return Ok(None);
        }
        let mut ended = Vec::new();
        for id in BTreeSet::from_iter(ids) {
            match state.jobs.named(&JobRef::whole(id)).next() {
                Some(job) if caller.sees(state, job) => {}
                Some(_) => return Ok(Some(id)),
                None => ended.push(id),
            }
        }
        let owners = self.store.owners(&ended).await?;
        let hidden = owners.iter().find(|(_, owner, account)| !caller.sees_job_of(state, owner, account.as_deref()));
        Ok(hidden.map(|(id, ..)| *id))
    }

    /// For what `narrow_timeline` has let through. That goes by the uid, which another host may give to someone else.
    pub(super) async fn censor_entries(
        &self,
        state: &State,
        caller: &Person,
        entries: &mut Vec<Entry>,
    ) -> Result<(), Status> {
        if caller.sees_all(&state.config, Private::Jobs) {
            return Ok(());
        }
        let ids = Vec::from_iter(entries.iter().flat_map(|entry| entry.attempt).map(|attempt| attempt.job));
        let owners = self.store.owners(&ids).await?;
        let is_own = |job| owners.iter().any(|(id, owner, _)| *id == job && caller.user.is(owner));
        entries.retain(|entry| entry.attempt.is_none_or(|attempt| is_own(attempt.job)));
        for entry in entries.iter_mut().filter(|entry| entry.attempt.is_none()) {
            if let Some(check) = entry.check.filter(|check| quotes_jobs(*check)) {
                (entry.text, entry.evidence) = (withheld(check), Vec::new());
            }
        }
        Ok(())
    }

    /// It comes before any other check, whose refusal would tell whose the job is, or whether it has ended.
    pub(super) async fn hides(&self, state: &State, caller: &Person, job: JobId) -> Result<bool, Status> {
        Ok(self.hidden_among(state, caller, vec![job]).await?.is_some())
    }

    /// A snapshot in which the caller may ask about this job.
    pub(super) async fn snapshot_showing(&self, caller: &Person, job: JobId) -> Result<State, Status> {
        let state = self.engine.snapshot()?;
        if self.hides(&state, caller, job).await? { Err(refused(Refusal::UnknownJob)) } else { Ok(state) }
    }

    /// Waiting for a job would tell when and how it ends.
    pub(super) async fn screen_dependency(
        &self,
        state: &State,
        caller: &Person,
        dependency: Option<&Dependency>,
    ) -> Result<Result<(), Refusal>, Status> {
        let ids = dependency.into_iter().flat_map(Dependency::jobs).map(|named| named.id).collect();
        let hidden = self.hidden_among(state, caller, ids).await?;
        Ok(hidden.map_or(Ok(()), |id| Err(Refusal::invalid(format!("Job dependency problem: there is no job {id}")))))
    }
}
