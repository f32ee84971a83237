//! Streams jobs to readers: live ones from a snapshot, ended ones from the database.

use std::collections::BTreeSet;
use std::sync::Arc;

use drover_model::api::{HistoryQuery, JobFilter};
use drover_model::{Job, JobId, Refusal};
use drover_proto::{Wire, refused, v1};
use tokio::sync::mpsc;
use tonic::Status;

use super::{Api, Stream};
use crate::store::{Store, Which};

/// The sending end of a stream of replies.
struct Sink<T>(mpsc::Sender<Result<T, Status>>);

impl<T> Sink<T> {
    async fn send(&self, item: T) -> Result<(), Status> {
        self.0.send(Ok(item)).await.map_err(|_| Status::cancelled("the reader is gone"))
    }
}

/// Runs `produce` for as long as someone reads. Its error ends the stream.
fn stream<T, F>(produce: impl FnOnce(Sink<T>) -> F) -> Stream<T>
where
    T: Send + 'static,
    F: Future<Output = Result<(), Status>> + Send + 'static,
{
    let (sender, receiver) = mpsc::channel(2);
    let producing = produce(Sink(sender.clone()));
    tokio::spawn(async move {
        let outcome = tokio::select! {
            outcome = producing => outcome,
            () = sender.closed() => return,
        };
        if let Err(status) = outcome {
            sender.send(Err(status)).await.ok();
        }
    });
    receiver.into()
}

impl Api {
    pub(super) fn job_pages(&self, filter: JobFilter) -> Stream<v1::JobPage> {
        let api = self.clone();
        stream(async move |pages| {
            // The snapshot comes first: a job that it lacks has by then been committed as ended, so none is missed.
            let state = api.engine.snapshot()?;
            let named: BTreeSet<JobId> = filter.ids.iter().copied().collect();
            let mut live: Vec<&Job> = match named.is_empty() {
                true => state.jobs.all().collect(),
                false => named.iter().filter_map(|id| state.jobs.get(*id)).map(Arc::as_ref).collect(),
            };
            live.retain(|job| filter.admits(job));
            for page in live.chunks(Store::PAGE) {
                pages.send(v1::JobPage { jobs: page.iter().map(|job| Job::clone(job).into_wire()).collect() }).await?;
            }

            let mut ended = match filter.ended_since {
                None => Vec::new(),
                Some(since) if named.is_empty() => api.store.jobs_ended_since(since).await?,
                Some(_) => named.into_iter().collect(),
            };
            ended.retain(|id| state.jobs.get(*id).is_none());
            for ids in ended.chunks(Store::PAGE) {
                let jobs = api.store.records(ids, Which::default()).await?.into_iter().map(|record| record.job);
                pages
                    .send(v1::JobPage { jobs: jobs.filter(|job| filter.admits(job)).map(Wire::into_wire).collect() })
                    .await?;
            }
            Ok(())
        })
    }

    pub(super) fn record_pages(&self, query: HistoryQuery) -> Stream<v1::RecordPage> {
        let api = self.clone();
        stream(async move |pages| {
            let HistoryQuery { filter, with_steps, with_earlier_attempts } = query;
            let state = api.engine.snapshot()?;
            let mut ids: BTreeSet<JobId> = filter.ids.iter().copied().collect();
            if ids.is_empty() {
                ids.extend(state.jobs.all().map(|job| job.id));
                if let Some(since) = filter.ended_since {
                    ids.extend(api.store.jobs_ended_since(since).await?);
                }
            }
            let which = Which { ended_steps: with_steps, earlier_attempts: with_earlier_attempts };
            for ids in Vec::from_iter(ids).chunks(Store::PAGE) {
                let mut records = api.store.records(ids, which).await?;
                records.retain(|record| filter.admits(&record.job));
                for record in &mut records {
                    record.job.reason = state.jobs.get(record.job.id).map(|live| live.reason).unwrap_or_default();
                    record.steps.retain(|_| with_steps);
                }
                pages.send(v1::RecordPage { records: records.into_wire() }).await?;
            }
            Ok(())
        })
    }

    pub(super) fn job_updates(&self, id: JobId) -> Stream<v1::Job> {
        let mut api = self.clone();
        stream(async move |updates| {
            let mut state = api.engine.snapshot()?;
            let mut last: Option<Arc<Job>> = None;
            while let Some(job) = state.jobs.get(id).cloned() {
                if last.replace(job.clone()).is_none_or(|last| !Arc::ptr_eq(&last, &job)) {
                    updates.send(job.into_wire()).await?;
                }
                state = api.engine.next_snapshot().await?;
            }
            let record = api.store.records(&[id], Which::default()).await?.pop();
            updates.send(record.ok_or_else(|| refused(Refusal::UnknownJob))?.job.into_wire()).await
        })
    }
}
