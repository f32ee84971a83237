//! Makes a database of a backup, which knows nothing of what has happened since it was taken.

use std::path::Path;
use std::sync::Arc;

use drover_model::timeline::{Entry, EntryKind};
use drover_model::{Job, JobHold, JobId};
use sqlx::{AnyConnection, Connection, query, query_as, raw_sql};

use super::backup::{about, check_that_nobody_leads, is_unused, unsuitable};
use super::connect::{claim, connect, make_durable, sqlite_file, sqlite_url};
use super::schema::{SCHEMA, migrate, version};
use super::tables::copy_tables;
use super::{Backup, Store, StoreError, signed};
use crate::core::Changes;
use crate::now;

/// More than a controller can give out.
const IDS_PER_SECOND: u64 = 20_000;
const LEAST_SKIP: u64 = 1_000_000;
/// A job that has gone on has used numbers for steps and signals which its shepherds would not take again.
const SKIPPED_STEPS_AND_SIGNALS: u32 = 100_000;

pub struct Wishes<'a> {
    /// Even a database that has jobs or nodes.
    pub replaces: bool,
    pub next_job_id: Option<JobId>,
    /// Has room for a copy of the backup.
    pub scratch_dir: &'a Path,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Restored {
    pub held_jobs: u64,
    pub next_job_id: JobId,
}

fn for_review(mut job: Job) -> Job {
    // The job of a lone srun ends with its step 0.
    let is_lone_srun = job.spec.batch.is_none() && job.spec.allocation.is_none();
    if let Some(attempt) = &mut job.attempt {
        attempt.signals_sent = attempt.signals_sent.saturating_add(SKIPPED_STEPS_AND_SIGNALS);
        if attempt.next_step > 0 || !is_lone_srun {
            attempt.next_step = attempt.next_step.saturating_add(SKIPPED_STEPS_AND_SIGNALS);
        }
    }
    Job { hold: job.hold.or(Some(JobHold::Administrator)), is_restored: true, ..job }
}

impl Backup {
    /// The database changes in one transaction, once the backup has been seen to load.
    pub async fn restore(mut self, url: &str, wishes: Wishes<'_>) -> Result<Restored, StoreError> {
        let (url, _claim) = claim(url)?;
        let look = async {
            let mut target = connect(&url).await?;
            Ok((!is_unused(&mut target).await?, target))
        };
        let (is_in_use, mut target) = match (look.await, sqlite_file(&url)?) {
            (Err(StoreError::Database(error)), Some(file)) => {
                let advice = "move it aside, with its -wal and -shm files";
                return unsuitable(format!("{} cannot be read ({error}); {advice}", file.display()));
            }
            (outcome, _) => outcome?,
        };
        check_that_nobody_leads(&mut target).await?;
        if is_in_use && !wishes.replaces {
            return unsuitable("the database has jobs or nodes; --force replaces them");
        }
        let next_job_id = self.next_job_id(is_in_use.then_some(&mut target), wishes.next_job_id).await?;

        let scratch = tempfile::tempdir_in(wishes.scratch_dir).map_err(about(wishes.scratch_dir))?;
        let draft = sqlite_url(&scratch.path().join("restore.db"));
        let held_jobs = self.prepare(&draft, next_job_id).await?;
        make_durable(&mut target).await?;
        migrate(&mut target, SCHEMA).await?;
        let mut transaction = target.begin().await?;
        copy_tables(&mut connect(&draft).await?, &mut transaction, SCHEMA).await?;
        raw_sql("UPDATE leadership SET holder = '', authority = '', beat = beat + 1")
            .execute(&mut *transaction)
            .await?;
        transaction.commit().await?;
        target.close().await?;
        Ok(Restored { held_jobs, next_job_id })
    }

    /// The database that is replaced knows it, unless that was begun afresh. Otherwise only time bounds it.
    async fn next_job_id(
        &mut self,
        replaced: Option<&mut AnyConnection>,
        wish: Option<JobId>,
    ) -> Result<JobId, StoreError> {
        let sql = "SELECT last_job_id, (SELECT COALESCE(min(submitted_at), -1) FROM jobs) FROM controller";
        let (backed_up, _): (i64, i64) = query_as(sql).fetch_one(&mut self.connection).await?;
        let (later, first_submitted): (i64, i64) = match replaced {
            Some(replaced) => query_as(sql).fetch_one(replaced).await?,
            None => (0, -1),
        };
        let last_known = backed_up.max(later).unsigned_abs();
        let goes_on_from_the_backup = later >= backed_up && (0..=self.taken_at.0).contains(&first_submitted);
        let skip = (now().since(self.taken_at).as_secs() * IDS_PER_SECOND).max(LEAST_SKIP);
        match wish {
            Some(wish) if wish.0 <= last_known => unsuitable(format!("job ids up to {last_known} have been given out")),
            Some(wish) => Ok(wish),
            None if goes_on_from_the_backup => Ok(JobId(last_known + 1)),
            None => Ok(JobId((last_known + skip).next_multiple_of(LEAST_SKIP))),
        }
    }

    /// Gives the number of jobs that it has held.
    async fn prepare(&mut self, draft: &str, next_job_id: JobId) -> Result<u64, StoreError> {
        let mut connection = connect(&format!("{draft}?mode=rwc")).await?;
        migrate(&mut connection, self.schema).await?;
        let mut transaction = connection.begin().await?;
        copy_tables(&mut self.connection, &mut transaction, self.schema).await?;
        transaction.commit().await?;
        debug_assert_eq!(version(&mut connection).await?, self.schema);
        connection.close().await?;

        let store = Store::open(draft).await?;
        let (epoch, stored) = (store.lead("restore").await?, store.load().await?);
        let held_jobs = stored.jobs.iter().map(|job| u64::from(job.count())).sum();
        let jobs = Vec::from_iter(stored.jobs.into_iter().map(for_review).map(Arc::new));
        let taken = self.taken_at.format(&jiff::tz::TimeZone::system());
        let text = format!("the database was restored from a backup of {taken}, and its jobs are held for review");
        let changes = Changes {
            attempts: jobs
                .iter()
                .filter(|job| job.attempt.is_some())
                .map(|job| (job.attempt_id(), job.clone()))
                .collect(),
            jobs: jobs.into_iter().map(|job| (job.id, job)).collect(),
            timeline: vec![Entry::new(now(), EntryKind::Warning, text)],
            ..Changes::default()
        };
        store.commit(epoch, &changes).await?;
        let (first, last) = (signed(stored.last_job_id + 1), signed(next_job_id.0 - 1));
        let insert = query("INSERT INTO restores VALUES ($1, $2, $3, $4)").bind(now().0).bind(self.taken_at.0);
        insert.bind(first).bind(last).execute(&store.writer()).await?;
        query("UPDATE controller SET last_job_id = $1").bind(last).execute(&store.writer()).await?;
        Ok(held_jobs)
    }
}
