//! The service that commands call. Each method checks the caller, converts the request, and hands it on.

use drover_model::api::{Charge, Grant, HistoryQuery, JobChange, JobRefusal, NodeChange, Ticket, TokenRequest};
use drover_model::tasks::Credential;
use drover_model::{Job, JobId, Refusal, StepId, StepRequest};
use drover_proto::v1::controller_server::Controller;
use drover_proto::{Wire, refused, v1};
use tonic::{Request, Response, Status, Streaming};

use super::access::person;
use super::{Api, Stream, cluster, mismatch};
use crate::core::{Answer, Event, State};

type Reply<T> = Result<Response<T>, Status>;

fn read<W, T: Wire<W>>(request: Request<W>) -> Result<T, Status> {
    Ok(T::from_wire(request.into_inner())?)
}

fn reply<W>(answer: impl Wire<W>) -> Reply<W> {
    Ok(Response::new(answer.into_wire()))
}

#[tonic::async_trait]
impl Controller for Api {
    type ListJobsStream = Stream<v1::JobPage>;
    type HistoryStream = Stream<v1::RecordPage>;
    type WatchJobStream = Stream<v1::Job>;
    type AttendStream = Stream<v1::Job>;

    async fn submit(&self, request: Request<v1::Submission>) -> Reply<v1::Submitted> {
        let caller = person(&request)?;
        caller.may_submit().map_err(refused)?;
        match self.engine.apply(Event::Submit { owner: caller.user, submission: read(request)?, earlier: None }).await?
        {
            Answer::Submitted(submitted) => reply(submitted),
            _ => Err(mismatch()),
        }
    }

    async fn list_jobs(&self, request: Request<v1::JobFilter>) -> Reply<Self::ListJobsStream> {
        person(&request)?;
        Ok(Response::new(self.job_pages(read(request)?)))
    }

    async fn history(&self, request: Request<v1::HistoryQuery>) -> Reply<Self::HistoryStream> {
        person(&request)?;
        Ok(Response::new(self.record_pages(read::<_, HistoryQuery>(request)?)))
    }

    async fn watch_job(&self, request: Request<v1::JobReference>) -> Reply<Self::WatchJobStream> {
        person(&request)?;
        Ok(Response::new(self.job_updates(JobId::from_wire(request.into_inner().job)?)))
    }

    async fn attend(&self, request: Request<Streaming<v1::Charge>>) -> Reply<Self::AttendStream> {
        let caller = person(&request)?;
        let mut attendant = request.into_inner();
        let charge = Charge::from_wire(attendant.message().await?)?;
        if let Ok(job) = self.engine.snapshot()?.live_job(charge.attempt.job) {
            caller.may_act_as_owner_of(job).map_err(refused)?;
            tokio::spawn(self.clone().hold_charge(charge, attendant));
        }
        Ok(Response::new(self.job_updates(charge.attempt.job)))
    }

    async fn change_jobs(&self, request: Request<v1::JobChanges>) -> Reply<v1::JobRefusals> {
        let caller = person(&request)?;
        let state = self.engine.snapshot()?;
        let (mut answers, mut refusals) = (Vec::new(), Vec::new());
        // All are queued before any is awaited, so that they share commits.
        for change in Vec::<JobChange>::from_wire(request.into_inner().changes)? {
            let job = change.job;
            match state.live_job(job).and_then(|job| caller.may_change(job)) {
                Ok(by) => answers.push((job, self.engine.queue(Event::ChangeJob { by, change }).await)),
                Err(refusal) => refusals.push(JobRefusal { job, refusal }),
            }
        }
        for (job, answer) in answers {
            refusals.extend(answer.await?.err().map(|refusal| JobRefusal { job, refusal }));
        }
        Ok(Response::new(v1::JobRefusals { refusals: refusals.into_wire() }))
    }

    async fn create_step(&self, request: Request<v1::StepRequest>) -> Reply<v1::Grant> {
        let caller = person(&request)?;
        let step: StepRequest = read(request)?;
        self.engine.snapshot()?.live_job(step.job).and_then(|job| caller.may_act_as_owner_of(job)).map_err(refused)?;
        match self.engine.apply(Event::CreateStep(step)).await? {
            Answer::Step(job, step) => reply(self.grant(&self.engine.snapshot()?, &job, step).ok_or_else(mismatch)?),
            _ => Err(mismatch()),
        }
    }

    async fn describe_cluster(&self, request: Request<()>) -> Reply<v1::Cluster> {
        person(&request)?;
        reply(cluster::describe(&self.engine.snapshot()?))
    }

    async fn change_nodes(&self, request: Request<v1::NodeChange>) -> Reply<v1::NodeObjections> {
        let caller = person(&request)?;
        let change: NodeChange = read(request)?;
        caller.may_change_nodes(&change).map_err(refused)?;
        match self
            .engine
            .apply(Event::ChangeNodes { is_administrator: caller.is_administrator(), by: caller.user, change })
            .await?
        {
            Answer::Objections(objections) => Ok(Response::new(v1::NodeObjections { objections })),
            _ => Err(mismatch()),
        }
    }

    async fn create_token(&self, request: Request<v1::TokenRequest>) -> Reply<v1::Token> {
        person(&request)?.may_administer("make a token").map_err(refused)?;
        let TokenRequest { lifetime, node } = read(request)?;
        if lifetime.is_zero() {
            return Err(refused(Refusal::invalid("A token needs a lifetime above zero")));
        }
        Ok(Response::new(v1::Token { text: self.authority.token(crate::now() + lifetime, node.as_ref()).to_string() }))
    }
}

impl Api {
    fn grant(&self, state: &State, job: &Job, step: StepId) -> Option<Grant> {
        let step = job.attempt.as_ref()?.step(step)?;
        let tickets = step.shares.iter().zip(0..).map(|(share, node_index)| {
            let credential = self.authority.sign(Credential {
                attempt: job.attempt_id(),
                step: step.id,
                uid: job.owner.uid,
                node: share.node.clone(),
                node_index,
                ranks: share.ranks.clone(),
                cpus: share.cpus,
                gpus: share.gpus.clone(),
            });
            Some(Ticket { address: state.node(&share.node)?.address?, credential })
        });
        let tickets = tickets.collect::<Option<_>>()?;
        Some(Grant { cluster: state.config.cluster.clone(), job: job.clone(), step: step.clone(), tickets })
    }
}
