//! Streams jobs to readers: live ones from a snapshot, ended ones from the database.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use drover_model::api::{HistoryQuery, JobFilter, JobRecord};
use drover_model::{Indices, Job, JobId, JobRef, Reason, Refusal};
use drover_proto::{PageWriter, Wire, refused, v1};
use drover_transport::turns::Turn;
use tokio::sync::mpsc;
use tonic::Status;

use super::access::Person;
use super::waiting::Additions;
use super::{Api, Stream};
use crate::core::State;
use crate::store::{Store, Which};

/// The sending end of a stream of replies.
pub(super) struct Sink<T>(mpsc::Sender<Result<T, Status>>, Option<Arc<Turn>>);

impl<T> Sink<T> {
    pub(super) async fn send(&self, item: T) -> Result<(), Status> {
        let sending = async { self.0.send(Ok(item)).await.map_err(|_| Status::cancelled("the reader is gone")) };
        match &self.1 {
            Some(turn) => turn.step_aside(sending).await,
            None => sending.await,
        }
    }
}

/// Runs `produce`, in its caller's turns, for as long as someone reads. Its error ends the stream.
pub(super) fn stream<T, F>(produce: impl FnOnce(Sink<T>) -> F) -> Stream<T>
where
    T: Send + 'static,
    F: Future<Output = Result<(), Status>> + Send + 'static,
{
    let (sender, receiver) = mpsc::channel(2);
    let producing = produce(Sink(sender.clone(), Turn::current()));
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

/// The live jobs that are `wanted`, in the order of their ids. A long search lets other calls by.
async fn find_live<'a>(state: &'a State, filter: &JobFilter, wanted: impl Fn(&Job) -> bool) -> Vec<&'a Job> {
    let most = filter.most.map_or(usize::MAX, |most| most as usize);
    let candidates: Box<dyn Iterator<Item = &Job> + Send> = if !filter.jobs.is_empty() {
        let named = filter.jobs.iter().flat_map(|named| state.jobs.named(named));
        Box::new(BTreeMap::from_iter(named.map(|job| (job.id, job))).into_values())
    } else if !filter.users.is_empty() {
        Box::new(state.jobs.of_users(&filter.users))
    } else {
        Box::new(state.jobs.all())
    };
    let mut found = Vec::new();
    for (job, count) in candidates.zip(1usize..) {
        if found.len() == most {
            break;
        }
        found.extend(wanted(job).then_some(job));
        if count.is_multiple_of(4 * Store::PAGE) {
            tokio::task::yield_now().await;
        }
    }
    found
}

/// Which nodes a job waits for changes with no change to the job, so it is looked up when someone asks.
fn as_listed(job: &Job, state: &State) -> Job {
    let required = job.spec.request.required.iter().filter(|_| job.reason == Reason::ReqNodeNotAvail);
    let is_open = |node: &drover_model::Node| match job.spec.request.min_nodes() {
        1 => node.takes_work(),
        _ => node.takes_multi_node_work(),
    };
    let unavailable = required.filter(|name| !state.node(name).is_some_and(is_open));
    let (unavailable_nodes, place, reason) =
        (unavailable.cloned().collect(), state.place_of(job), state.reason_of(job));
    Job { unavailable_nodes, place, reason, ..job.clone() }
}

/// The references of a filter by their ids. Without any, it selects everything.
struct Selection<'a>(BTreeMap<JobId, Vec<&'a JobRef>>);

impl Selection<'_> {
    fn of(filter: &JobFilter) -> Selection<'_> {
        let mut by_id: BTreeMap<JobId, Vec<&JobRef>> = BTreeMap::new();
        filter.jobs.iter().for_each(|named| by_id.entry(named.id).or_default().push(named));
        Selection(by_id)
    }

    /// As much of the job as is named.
    fn narrow(&self, job: Job) -> Option<Job> {
        if self.0.is_empty() {
            return Some(job);
        }
        let references = [job.id, job.family()].into_iter().filter_map(|id| self.0.get(&id)).flatten();
        let references: Vec<&&JobRef> = references.filter(|named| named.names(&job)).collect();
        if references.iter().any(|named| named.indices.is_none()) {
            return Some(job);
        }
        let array = job.array.as_ref()?;
        let parts: Vec<Indices> =
            references.iter().filter_map(|named| array.indices.common(named.indices.as_ref()?)).collect();
        let indices = match <[Indices; 1]>::try_from(parts) {
            Ok([only]) => only,
            Err(parts) => Indices::collect(parts.iter().flat_map(Indices::iter).collect::<BTreeSet<u32>>())?,
        };
        Some(Job { array: Some(array.part(indices)), ..job })
    }
}

impl Sink<v1::JobPage> {
    async fn send_jobs(
        &self,
        jobs: Vec<Job>,
        writer: &mut PageWriter,
        filter: &JobFilter,
        caller: &Person,
    ) -> Result<(), Status> {
        let lighten = |job: &mut Job| {
            job.attempt.iter_mut().filter(|_| filter.without_steps).for_each(|attempt| attempt.steps.clear());
            caller.censor(job, &mut []);
        };
        for page in writer.write(jobs, lighten) {
            self.send(page).await?;
        }
        Ok(())
    }
}

impl Api {
    pub(super) fn job_pages(&self, caller: Person, filter: JobFilter) -> Stream<v1::JobPage> {
        let api = self.clone();
        stream(async move |pages: Sink<v1::JobPage>| {
            // The snapshot comes first: a job that it lacks has by then been committed as ended, so none is missed.
            let state = api.engine.snapshot()?;
            let selection = Selection::of(&filter);
            let is_listed = |job: &Job| filter.admits(job) && caller.sees(&state, job);
            let (live, mut writer) =
                (find_live(&state, &filter, is_listed).await, PageWriter::new(filter.without_repeats));
            let mut additions = Additions::for_jobs(&state, &caller, &filter, &live, pages.1.clone()).await?;
            for page in live.chunks(Store::PAGE) {
                let mut jobs: Vec<Job> =
                    page.iter().filter_map(|job| selection.narrow(as_listed(job, &state))).collect();
                jobs.iter_mut().for_each(|job| additions.add_to(job));
                pages.send_jobs(jobs, &mut writer, &filter, &caller).await?;
            }

            let mut room = filter.most.map_or(usize::MAX, |most| most as usize - live.len());
            let has_ended_ones = filter.ended_since.is_some() && room > 0;
            let mut ended = if has_ended_ones { api.stored_candidates(&state, &filter).await? } else { Vec::new() };
            if filter.most.is_some() {
                ended.reverse();
            }
            for ids in ended.chunks(Store::PAGE) {
                let jobs = api.store.records(ids, Which::default()).await?.into_iter().map(|record| record.job);
                let mut jobs = Vec::from_iter(jobs.filter(is_listed).filter_map(|job| selection.narrow(job)));
                jobs.drain(..jobs.len().saturating_sub(room));
                room -= jobs.len();
                pages.send_jobs(jobs, &mut writer, &filter, &caller).await?;
                if room == 0 {
                    break;
                }
            }
            Ok(())
        })
    }

    pub(super) fn record_pages(&self, caller: Person, query: HistoryQuery) -> Stream<v1::RecordPage> {
        let api = self.clone();
        stream(async move |pages| {
            let HistoryQuery { filter, with_steps, with_earlier_attempts } = query;
            if filter.most.is_some() {
                return Err(refused(Refusal::invalid("Only a listing of jobs can be cut short")));
            }
            let state = api.engine.snapshot()?;
            let selection = Selection::of(&filter);
            // An earlier attempt may match where the present one does not.
            let of_any_attempt =
                JobFilter { states: Vec::new(), nodes: Vec::new(), partitions: Vec::new(), ..filter.clone() };
            let live = find_live(&state, &filter, |job| of_any_attempt.admits(job)).await;
            let mut ids: BTreeSet<JobId> = live.into_iter().map(|job| job.id).collect();
            ids.extend(api.stored_candidates(&state, &filter).await?);
            let which = Which { ended_steps: with_steps, earlier_attempts: with_earlier_attempts };
            // Read again later, what waits of an array could lack indices that have left it meanwhile.
            let in_memory = |id: &JobId| {
                let has_past = |job: &Job| {
                    job.count() == 1
                        && (with_steps && job.attempt.is_some() || with_earlier_attempts && job.restarts > 0)
                };
                state.jobs.get(*id).filter(|job| !has_past(job))
            };
            for ids in Vec::from_iter(ids).chunks(Store::PAGE) {
                let stored: Vec<JobId> = ids.iter().copied().filter(|id| in_memory(id).is_none()).collect();
                let mut found = api.store.records(&stored, which).await?;
                found.extend(
                    ids.iter().filter_map(in_memory).map(|job| JobRecord { job: Job::clone(job), steps: Vec::new() }),
                );
                found.retain(|record| caller.sees(&state, &record.job));
                found.sort_by_key(|record| record.job.id);
                let mut records: Vec<v1::JobRecord> = Vec::new();
                for JobRecord { mut job, steps } in found {
                    job.reason = state.jobs.get(job.id).map(|live| state.reason_of(live)).unwrap_or_default();
                    job.place = state.place_of(&job);
                    job.attempt.iter_mut().for_each(|attempt| attempt.steps.clear());
                    let mut steps = if with_steps { steps } else { Vec::new() };
                    caller.censor(&mut job, &mut steps);
                    let job = Some(job).filter(|job| filter.admits(job)).and_then(|job| selection.narrow(job));
                    records.extend(job.map(|job| JobRecord { job, steps }.into_wire()));
                }
                for records in drover_proto::pages(records) {
                    pages.send(v1::RecordPage { records }).await?;
                }
            }
            Ok(())
        })
    }

    /// The jobs that had ended when `state` was taken.
    async fn stored_candidates(&self, state: &State, filter: &JobFilter) -> Result<Vec<JobId>, Status> {
        let is_all_in_memory = |named: &&JobRef| state.jobs.get(named.id).is_some_and(|job| job.array.is_none());
        let named: Vec<JobRef> = filter.jobs.iter().filter(|named| !is_all_in_memory(named)).cloned().collect();
        let mut ids = match filter.ended_since {
            Some(since) if filter.jobs.is_empty() => self.store.jobs_ended_since(since, filter).await?,
            _ => self.store.ids_named(&named).await?,
        };
        // What has left an array since then is listed as part of that.
        ids.retain(|id| state.jobs.get(*id).is_none() && state.has_given_out(*id));
        Ok(ids)
    }

    pub(super) fn job_updates(&self, caller: Person, id: JobId) -> Stream<v1::Job> {
        let mut api = self.clone();
        stream(async move |updates| {
            let mut state = api.engine.snapshot()?;
            let mut last: Option<Arc<Job>> = None;
            while let Some(job) = state.jobs.get(id).cloned() {
                if last.replace(job.clone()).is_none_or(|last| !Arc::ptr_eq(&last, &job)) {
                    updates.send(caller.view(&state, Job::clone(&job))?.into_wire()).await?;
                }
                state = api.engine.next_snapshot().await?;
            }
            let record = api.store.records(&[id], Which::default()).await?.pop();
            updates
                .send(caller.view(&state, record.ok_or_else(|| refused(Refusal::UnknownJob))?.job)?.into_wire())
                .await
        })
    }
}
