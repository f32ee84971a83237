//! Sums up a period from the database, a page of jobs at a time.

use std::collections::BTreeSet;

use drover_model::api::JobFilter;
use drover_model::report::{JobGroup, UsageQuery, UsageReport};
use drover_model::{Job, JobId, Timestamp, limits};
use drover_proto::{Wire, pages, refused, v1};
use tonic::Status;

use super::access::Person;
use super::listing::stream;
use super::{Api, Stream};
use crate::ledger::Ledger;
use crate::store::{Store, Which};

impl Api {
    pub(super) fn usage_pages(&self, caller: Person, query: UsageQuery) -> Stream<v1::UsageReport> {
        let api = self.clone();
        stream(async move |sink| {
            let v1::UsageReport { groups, capacities, reservations } = api.usage(&caller, query).await?.into_wire();
            for groups in pages(groups) {
                sink.send(v1::UsageReport { groups, ..Default::default() }).await?;
            }
            for reservations in pages(reservations) {
                sink.send(v1::UsageReport { reservations, ..Default::default() }).await?;
            }
            sink.send(v1::UsageReport { capacities, ..Default::default() }).await
        })
    }

    async fn usage(&self, caller: &Person, query: UsageQuery) -> Result<UsageReport, Status> {
        let UsageQuery { start, end, jobs, parts } = query;
        limits::check_count("parts of a period", parts as usize, UsageQuery::MAX_PARTS as usize).map_err(refused)?;
        let (asked, now) = (start.max(Timestamp(0))..end.max(Timestamp(0)), crate::now());
        let (start, end) = (asked.start.min(asked.end).min(now), asked.end.min(now));
        let is_of_all_jobs = jobs == JobFilter::default();
        let filter = JobFilter { ended_since: Some(start), submitted_until: Some(end), ..jobs };
        let state = self.engine.snapshot()?;
        let (history, reservations) = match parts {
            0 => (self.store.availability(start, end).await?, self.store.reservations_in(start, end).await?),
            _ => Default::default(),
        };
        let step = asked.end.since(asked.start) / parts.max(1);
        let bound = |number: u32| if number < parts.max(1) { (start + step * number).min(end) } else { end };
        let open = |part| Ledger::new(bound(part)..bound(part + 1), &state.accounts, &history, &reservations);
        let mut ledgers = Vec::from_iter((0..parts.max(1)).map(open));
        let is_named = |job: &Job| filter.jobs.is_empty() || filter.jobs.iter().any(|named| named.names(job));
        // The sums for the whole cluster tell nothing of one person, but those of chosen jobs would.
        let counts =
            |job: &Job| is_of_all_jobs || caller.sees_usage_of(&state, &job.owner, job.spec.account.as_deref());
        // Jobs that have only waited count towards no group, and may be a million.
        let have_run = state.jobs.all().filter(|job| job.attempt.is_some() || job.restarts > 0);
        let live = (parts > 0).then(|| have_run.map(|job| job.id).collect());
        for ids in self.jobs_of_period(start, &filter, live).await?.chunks(Store::PAGE) {
            let records = self.store.records(ids, Which { earlier_attempts: true, ended_steps: false }).await?;
            let jobs = records.iter().map(|record| &record.job);
            for job in jobs.filter(|job| filter.admits(job) && is_named(job) && counts(job)) {
                ledgers.iter_mut().for_each(|ledger| ledger.add(job));
            }
        }
        let mut reports = ledgers.into_iter().map(Ledger::into_report);
        let mut report = reports.next().unwrap_or_default();
        for (later, part) in reports.zip(1..) {
            report.groups.extend(later.groups.into_iter().map(|group| JobGroup { part, ..group }));
        }
        report.groups.retain(|group| caller.sees_usage_of(&state, &group.user, Some(group.account())));
        report.reservations.retain(|it| caller.sees_reservation(&state, &it.reservation));
        Ok(report)
    }

    /// Without `live`, it takes all jobs that have not ended.
    async fn jobs_of_period(
        &self,
        start: Timestamp,
        filter: &JobFilter,
        live: Option<Vec<JobId>>,
    ) -> Result<Vec<JobId>, Status> {
        if !filter.jobs.is_empty() {
            return Ok(self.store.ids_named(&filter.jobs).await?);
        }
        // In this order, a job that ends meanwhile is found twice, and not never.
        let mut ids = BTreeSet::from_iter(match live {
            Some(ids) => ids,
            None => self.store.live_jobs().await?,
        });
        ids.extend(self.store.jobs_ended_since(start, filter).await?);
        Ok(ids.into_iter().collect())
    }
}
