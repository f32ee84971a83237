//! Finds jobs by the columns alone, without reading their records.

use drover_model::api::JobFilter;
use drover_model::text::joined;
use drover_model::{JobId, JobRef, JobState, Timestamp};
use sqlx::{AssertSqlSafe, query_as, query_scalar};

use super::read::sorted_ids;
use super::{Store, StoreError, signed};
use crate::core::Outcome;

/// How many references go into one statement.
const AT_ONCE: usize = 200;

/// An id, the array's id and the indices, the state, the exit code, and when the job started or was given up.
type OutcomeRow = (i64, Option<i64>, Option<String>, String, Option<i64>, i64);

impl Store {
    /// It may give more than the filter admits, and never less.
    pub async fn jobs_ended_since(&self, since: Timestamp, filter: &JobFilter) -> Result<Vec<JobId>, StoreError> {
        // Workflow engines poll for the jobs of one name or one user.
        fn only(list: &[String]) -> Option<&str> {
            list.first()
                .filter(|first| list.len() == 1 && first.is_ascii() && !first.contains('\0'))
                .map(String::as_str)
        }
        let (name, user) = (only(&filter.names).unwrap_or_default(), only(&filter.users).unwrap_or_default());
        let sql = "SELECT id FROM jobs WHERE ended_at >= $1 AND ($2 = '' OR lower(name) = lower($2))
                   AND ($3 = '' OR user_name = $3 OR uid = $4)";
        let uid = user.parse::<u32>().map_or(-1, i64::from);
        Ok(sorted_ids(query_scalar(sql).bind(since.0).bind(name).bind(user).bind(uid).fetch_all(&self.readers).await?))
    }

    /// It may give jobs of an array whose indices lie between those that are named.
    pub async fn ids_named(&self, references: &[JobRef]) -> Result<Vec<JobId>, StoreError> {
        let mut ids = Vec::new();
        for references in references.chunks(AT_ONCE) {
            let sql = AssertSqlSafe(naming(references));
            ids.extend(query_scalar::<_, i64>(sql).persistent(false).fetch_all(&self.readers).await?);
        }
        let mut ids = sorted_ids(ids);
        ids.dedup();
        Ok(ids)
    }

    /// Of those among `ids_named` that have ended.
    pub async fn outcomes(&self, references: &[JobRef]) -> Result<Vec<Outcome>, StoreError> {
        let mut rows: Vec<OutcomeRow> = Vec::new();
        for references in references.chunks(AT_ONCE) {
            let sql = format!(
                "SELECT id, array_id, array_indices, jobs.state, exit_code, COALESCE(started_at, jobs.ended_at) FROM jobs
                 LEFT JOIN attempts ON job_id = id AND number = restarts
                 WHERE id IN ({}) AND jobs.ended_at IS NOT NULL",
                naming(references)
            );
            rows.extend(query_as(AssertSqlSafe(sql)).persistent(false).fetch_all(&self.readers).await?);
        }
        let outcome = |(id, array, indices, state, code, began): OutcomeRow| Outcome {
            id: JobId(id.unsigned_abs()),
            array: array
                .zip(indices.and_then(|text| text.parse().ok()))
                .map(|(id, all)| (JobId(id.unsigned_abs()), all)),
            succeeded: state == JobState::Completed.name(),
            exit_code: code.unwrap_or(0) as u8,
            began: Timestamp(began),
        };
        Ok(rows.into_iter().map(outcome).collect())
    }
}

/// A statement that selects ids. Only numbers and fixed text are put into it.
fn naming(references: &[JobRef]) -> String {
    let select = |JobRef { id, indices }: &JobRef| match (signed(id.0), indices) {
        (id, None) => format!("SELECT id FROM jobs WHERE id = {id} UNION SELECT id FROM jobs WHERE array_id = {id}"),
        (id, Some(indices)) => format!(
            "SELECT id FROM jobs WHERE array_id = {id} AND first_index <= {} AND last_index >= {}",
            indices.last(),
            indices.first()
        ),
    };
    joined(references.iter().map(select), " UNION ")
}
