//! Reads the live state at a start, and ended jobs when someone asks.

use std::collections::{BTreeMap, VecDeque};

use drover_model::api::JobRecord;
use drover_model::text::joined;
use drover_model::{Job, JobId, JobState, Step};
use serde::de::DeserializeOwned;
use serde_json::from_str;
use sqlx::{AssertSqlSafe, query_as, query_scalar};

use super::{Store, StoreError, signed};
use crate::core::{Site, Specs, Stored};

const PAGES_AT_ONCE: usize = 4;

/// How much of each job to read.
#[derive(Clone, Copy, Debug, Default)]
pub struct Which {
    pub ended_steps: bool,
    pub earlier_attempts: bool,
}

impl Store {
    /// How many jobs to ask `records` for at once.
    pub const PAGE: usize = 500;

    pub async fn load(&self) -> Result<Stored, StoreError> {
        let last_job_id: i64 = query_scalar("SELECT last_job_id FROM controller").fetch_one(&self.readers()).await?;
        let nodes = self.all("SELECT record FROM nodes ORDER BY name").await?;
        let mut site = Site {
            amendments: self.all("SELECT record FROM amendments ORDER BY position").await?,
            reservations: self.all("SELECT record FROM reservations").await?,
        };
        site.reservations.sort_by(|a, b| a.name.cmp(&b.name));
        let jobs = self.load_jobs().await?;
        let accounts = self.accounts().await?.into();
        let skipped: Vec<(i64, i64)> =
            query_as("SELECT first_skipped_id, last_skipped_id FROM restores").fetch_all(&self.readers()).await?;
        let ids = |(first, last): (i64, i64)| JobId(first.unsigned_abs())..=JobId(last.unsigned_abs());
        Ok(Stored {
            skipped_ids: skipped.into_iter().map(ids).collect(),
            last_job_id: last_job_id.unsigned_abs(),
            jobs,
            usage: self.usage().await?,
            nodes,
            roster: self.roster().await?,
            site,
            accounts,
        })
    }

    pub(super) async fn all<T: DeserializeOwned>(&self, sql: &'static str) -> Result<Vec<T>, StoreError> {
        let records: Vec<String> = query_scalar(sql).fetch_all(&self.readers()).await?;
        Ok(records.iter().map(|record| from_str(record)).collect::<Result<_, _>>()?)
    }

    pub async fn live_jobs(&self) -> Result<Vec<JobId>, StoreError> {
        Ok(sorted_ids(query_scalar("SELECT id FROM jobs WHERE ended_at IS NULL").fetch_all(&self.readers()).await?))
    }

    /// Several pages are read at once, which keeps the database and more than one core busy.
    async fn load_jobs(&self) -> Result<Vec<Job>, StoreError> {
        let ids = self.live_jobs().await?;
        let (mut jobs, mut specs, mut reading) = (Vec::with_capacity(ids.len()), Specs::default(), VecDeque::new());
        let mut pages = ids.chunks(Store::PAGE).map(|page| {
            let (store, page) = (self.clone(), page.to_vec());
            tokio::spawn(async move { store.page_of_jobs(&page).await })
        });
        reading.extend(pages.by_ref().take(PAGES_AT_ONCE));
        while let Some(page) = reading.pop_front() {
            for mut job in page.await.map_err(|_| sqlx::Error::WorkerCrashed)?? {
                specs.share(&mut job);
                jobs.push(job);
            }
            reading.extend(pages.next());
        }
        Ok(jobs)
    }

    /// A job that waits is in one column, which is read far faster than a record with its attempts.
    async fn page_of_jobs(&self, ids: &[JobId]) -> Result<Vec<Job>, StoreError> {
        let (list, pending) = (joined(ids.iter().map(|id| signed(id.0)), ","), JobState::Pending.name());
        let sql = format!("SELECT record FROM jobs WHERE id IN ({list}) AND state = '{pending}' ORDER BY id");
        let records: Vec<String> =
            query_scalar(AssertSqlSafe(sql)).persistent(false).fetch_all(&self.readers()).await?;
        let mut jobs = records.iter().map(|record| from_str(record)).collect::<Result<Vec<Job>, _>>()?;
        let has_started = |id: &JobId| jobs.binary_search_by_key(id, |job| job.id).is_err();
        let started = Vec::from_iter(ids.iter().copied().filter(has_started));
        jobs.extend(self.records(&started, Which::default()).await?.into_iter().map(|record| record.job));
        jobs.sort_by_key(|job| job.id);
        Ok(jobs)
    }

    /// The records of those of `ids` that exist, by id and then by attempt.
    pub async fn records(&self, ids: &[JobId], which: Which) -> Result<Vec<JobRecord>, StoreError> {
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        // Only numbers and fixed text are put into these statements.
        let ids = joined(ids.iter().map(|id| signed(id.0)), ",");
        let attempts = if which.earlier_attempts { "" } else { "AND number = restarts" };
        let sql = format!(
            "SELECT jobs.record, number, ending, attempts.record, jobs.ended_at FROM jobs
             LEFT JOIN attempts ON job_id = id {attempts} WHERE id IN ({ids}) ORDER BY id, number"
        );
        let rows: Vec<AttemptRow> = query_as(AssertSqlSafe(sql)).persistent(false).fetch_all(&self.readers()).await?;
        // A job that is over has no step that runs.
        let has_steps = which.ended_steps || rows.iter().any(|row| row.1.is_some() && row.4.is_none());
        let mut steps = if has_steps { self.steps(&ids, which).await? } else { BTreeMap::new() };

        let mut records = Vec::new();
        for rows in rows.chunk_by(|a, b| a.0 == b.0) {
            let current: Job = from_str(&rows[0].0)?;
            let mut is_listed = false;
            for (_, number, ending, attempt, _) in rows {
                let (Some(number), Some(attempt)) = (number, attempt) else { continue };
                let mut job = Job { attempt: Some(from_str(attempt)?), ..current.clone() };
                job.restarts = (*number).try_into().unwrap_or(u32::MAX);
                job.ending = ending.as_deref().map(from_str).transpose()?;
                let steps = steps.remove(&(signed(job.id.0), *number)).unwrap_or_default();
                if let Some(attempt) = &mut job.attempt {
                    attempt.steps = steps.iter().filter(|step| step.ending.is_none()).cloned().collect();
                }
                is_listed |= job.restarts == current.restarts;
                records.push(JobRecord { job, steps });
            }
            if !is_listed {
                records.push(JobRecord { job: current, steps: Vec::new() });
            }
        }
        Ok(records)
    }

    /// By job and attempt.
    async fn steps(&self, ids: &str, which: Which) -> Result<BTreeMap<(i64, i64), Vec<Step>>, StoreError> {
        let only_live = if which.ended_steps { "" } else { "AND ended_at IS NULL" };
        let sql = format!("SELECT job_id, attempt, record FROM steps WHERE job_id IN ({ids}) {only_live}");
        let rows: Vec<(i64, i64, String)> =
            query_as(AssertSqlSafe(sql)).persistent(false).fetch_all(&self.readers()).await?;
        let mut steps: BTreeMap<_, Vec<Step>> = BTreeMap::new();
        for (job, attempt, record) in rows {
            steps.entry((job, attempt)).or_default().push(from_str(&record)?);
        }
        steps.values_mut().for_each(|steps| steps.sort_by_key(|step| step.id));
        Ok(steps)
    }
}

/// A job's record, the number, ending and record of one of its attempts, and when the job ended.
type AttemptRow = (String, Option<i64>, Option<String>, Option<String>, Option<i64>);

pub(super) fn sorted_ids(mut ids: Vec<i64>) -> Vec<JobId> {
    ids.sort_unstable();
    ids.into_iter().map(|id| JobId(id.unsigned_abs())).collect()
}
