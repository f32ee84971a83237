//! What people submit, and what they do to their jobs.

use drover_controller::core::{Actor, Answer, Event, Past, Precedents};
use drover_model::api::{Edit, JobChange, Requeue, Submission};
use drover_model::{
    Batch, Indices, JobId, JobRef, JobSpec, JobState, License, NodeCount, Payload, Request, StepRequest, TimeLimit,
    User,
};

use crate::World;
use crate::site::{LICENSE, LICENSES, MAX_CPUS};

impl World {
    pub(crate) fn act_as_users(&mut self) {
        if self.happens(15) {
            let submission = self.random_submission();
            self.unanswered.push(submission);
        }
        for submission in std::mem::take(&mut self.unanswered) {
            // Jobs with one name have one owner, as `singleton` needs.
            let (uid, name) = if submission.spec.name == "0" { (1001, "bob") } else { (1000, "ada") };
            let (owner, past) = (User { uid, gid: uid, name: name.into() }, Past::default());
            let event = Event::Submit { owner, submission: Box::new(submission.clone()), past };
            match self.tell_leader(event).filter(|_| !self.strikes(5)) {
                Some(Ok(Answer::Submitted(submitted))) => self.ledger.acknowledged(&submission.key, submitted.job),
                Some(_) => {}
                None => self.unanswered.push(submission),
            }
        }
        if self.happens(15) {
            self.change_a_job();
        } else if self.happens(8) {
            self.run_step();
        }
    }

    /// So that the cluster can come to rest.
    pub(crate) fn let_every_job_go(&mut self) {
        for job in Vec::from_iter(self.store.live().map(|job| job.reference())) {
            self.change(job.clone(), Edit::Release);
            self.change(job, Edit::Resume);
        }
    }

    pub(crate) fn submit_a_job_that_needs_everything(&mut self) {
        let count = self.machines.len() as u32;
        let (nodes, cpus_per_task) = (Some(NodeCount { min: count, max: count }), Some((MAX_CPUS / count).min(4)));
        let spec = JobSpec {
            name: "everything".into(),
            request: Request { nodes, cpus_per_task, ..Request::default() },
            batch: Some(Batch::default()),
            licenses: vec![License { name: LICENSE.into(), count: LICENSES }],
            ..JobSpec::default()
        };
        let (key, payload) = ("last".into(), Some(Payload::default()));
        self.unanswered.push(Submission { key, spec, payload, ..Submission::default() });
    }

    /// Says whether it was done.
    fn change(&mut self, job: JobRef, edit: Edit) -> bool {
        let (by, change) = (Actor { uid: 0, is_administrator: true }, JobChange::new(job, edit));
        self.tell_leader(Event::ChangeJob { by, change, past: Precedents::default() }).is_some_and(|it| it.is_ok())
    }

    fn change_a_job(&mut self) {
        let mut live = Vec::from_iter(self.store.live());
        if self.rng.bool() {
            live.retain(|job| job.attempt.is_some() || job.hold.is_some());
        }
        let Some(job) = self.rng.choice(&live) else { return };
        let edit = match (self.rng.u32(..4), job.state()) {
            (0, _) => Edit::Cancel,
            (1, _) => Edit::Requeue(Requeue { attempt: job.restarts, hold: self.rng.u32(..4) == 0 }),
            (_, JobState::Running) => Edit::Suspend,
            (_, JobState::Suspended) => Edit::Resume,
            _ if job.hold.is_some() => Edit::Release,
            _ => Edit::Hold,
        };
        let index = job.array.as_ref().filter(|_| self.rng.bool()).map(|array| Indices::one(array.indices.last()));
        let id = if index.is_some() { job.family() } else { job.id };
        if self.change(JobRef { id, indices: index }, edit.clone()) {
            self.summary.count("suspensions", edit == Edit::Suspend);
            self.summary.count("holds", edit == Edit::Hold);
        }
    }

    fn random_submission(&mut self) -> Submission {
        let (rng, newest) = (&mut self.rng, self.store.jobs.len() as u64);
        let nodes = rng.u32(1..=3).min(self.machines.len() as u32);
        let request = Request {
            nodes: Some(NodeCount { min: nodes, max: nodes }),
            cpus_per_task: Some(rng.u32(1..=4)),
            constraint: "rdma".parse().ok().filter(|_| rng.bool()),
            ..Request::default()
        };
        let license = License { name: LICENSE.into(), count: rng.u32(1..=LICENSES) };
        let spec = JobSpec {
            name: rng.u32(..4).to_string(),
            request,
            time_limit: Some(if rng.u32(..6) == 0 { TimeLimit::Unlimited } else { TimeLimit::Minutes(1) }),
            no_requeue: rng.u32(..8) == 0,
            qos: ["idle", "urgent"].get(rng.usize(..5)).map(|name| name.to_string()),
            no_kill: rng.u32(..8) == 0,
            batch: Some(Batch::default()),
            licenses: Vec::from_iter((rng.u32(..4) == 0).then_some(license)),
            ..JobSpec::default()
        };
        let array = format!("0-{}%{}", rng.u32(..4), rng.u32(..3)).parse().ok().filter(|_| rng.u32(..4) == 0);
        let earlier = JobId(newest.saturating_sub(rng.u64(..8)));
        let dependency = match ["after", "afterany", "afterok", "afternotok", "aftercorr"].get(rng.usize(..6)) {
            Some(kind) => format!("{kind}:{earlier}"),
            None => "singleton".into(),
        };
        Submission {
            key: rng.u64(..).to_string(),
            spec,
            payload: Some(Payload::default()),
            hold: rng.u32(..12) == 0,
            array,
            dependency: dependency.parse().ok().filter(|_| newest >= 8 && rng.u32(..3) == 0),
        }
    }

    fn run_step(&mut self) {
        let live = Vec::from_iter(self.store.live());
        let Some(job) = self.rng.choice(&live) else { return };
        let request = StepRequest { job: job.id, key: self.rng.u64(..).to_string(), ..StepRequest::default() };
        if let Some(Ok(Answer::Step(job, step))) = self.tell_leader(Event::CreateStep(Box::new(request))) {
            for machine in &mut self.machines {
                let clock = machine.clocks(self.now).clock;
                machine.shepherds.get_mut(&job.attempt_id()).into_iter().for_each(|it| it.finish_step(clock, step));
            }
        }
    }
}
