//! Following a job as it changes.

use drover_model::api::Charge;
use drover_model::{Job, JobId};
use drover_proto::{Wire, v1};
use tokio::sync::watch;
use tokio_stream::StreamExt;
use tonic::{Response, Status, Streaming};

use super::{CallError, Client, Stub};

impl Client {
    /// Follows a job until it ends, however long the controller is away meanwhile.
    pub fn watch(&self, job: JobId) -> JobWatch {
        self.follow(move |mut stub| async move { stub.watch_job(v1::JobReference { job: job.0 }).await })
    }

    /// Like `watch`, and the controller cancels the charge when this process goes away.
    pub fn attend(&self, charge: Charge) -> JobWatch {
        self.follow(move |mut stub| async move {
            let charge: v1::Charge = charge.into_wire();
            stub.attend(tokio_stream::once(charge).chain(tokio_stream::pending())).await
        })
    }

    fn follow<F>(&self, open: impl Fn(Stub) -> F + Send + Sync + 'static) -> JobWatch
    where
        F: Future<Output = Result<Response<Streaming<v1::Job>>, Status>> + Send,
    {
        let (news, watch) = watch::channel(Ok(None));
        let client = self.clone().never_giving_up();
        tokio::spawn(async move {
            let relay = |stub| async {
                let mut updates = open(stub).await?.into_inner();
                while let Some(job) = updates.message().await? {
                    drop(news.send_replace(Ok(Some(Job::from_wire(job)?))));
                }
                Ok(())
            };
            tokio::select! {
                Err(error) = client.persist(true, relay) => drop(news.send_replace(Err(error))),
                () = news.closed() => {}
            }
        });
        JobWatch(watch)
    }
}

/// The latest news of a job.
#[derive(Clone)]
pub struct JobWatch(watch::Receiver<Result<Option<Job>, CallError>>);

impl JobWatch {
    pub fn latest(&self) -> Result<Option<Job>, CallError> {
        self.0.borrow().clone()
    }

    /// The job, once there is news that this watch has not given yet.
    pub async fn next(&mut self) -> Result<Job, CallError> {
        loop {
            let is_over = self.0.changed().await.is_err();
            match self.0.borrow_and_update().clone()? {
                Some(job) => return Ok(job),
                None if is_over => return Err(CallError::Unanswered("the job's updates ended".into())),
                None => {}
            }
        }
    }

    pub async fn until_ended(&mut self) -> Result<Job, CallError> {
        loop {
            let job = self.next().await?;
            if job.state().has_ended() {
                return Ok(job);
            }
        }
    }
}
