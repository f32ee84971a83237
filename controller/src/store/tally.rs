//! How the jobs of an array have ended, summed up by the database.

use drover_model::{JobId, JobState};
use sqlx::query_as;

use super::{Store, StoreError, signed};

/// The jobs that ended in one state.
pub struct Tally {
    pub state: JobState,
    pub lowest_code: i64,
    pub highest_code: i64,
    pub highest_signal: i64,
    pub has_restarts: bool,
}

impl Store {
    pub async fn tallies(&self, array: JobId) -> Result<Vec<Tally>, StoreError> {
        let sql = "SELECT jobs.state, min(COALESCE(exit_code, 0)), max(COALESCE(exit_code, 0)),
                          max(COALESCE(exit_signal, 0)), max(restarts)
                   FROM jobs LEFT JOIN attempts ON job_id = id AND number = restarts
                   WHERE array_id = $1 AND jobs.ended_at IS NOT NULL GROUP BY jobs.state";
        let rows = query_as(sql).bind(signed(array.0)).fetch_all(&self.readers()).await?;
        let tally = |(state, lowest_code, highest_code, highest_signal, restarts): (String, i64, i64, i64, i64)| {
            let state = state.parse().ok()?;
            Some(Tally { state, lowest_code, highest_code, highest_signal, has_restarts: restarts > 0 })
        };
        Ok(rows.into_iter().filter_map(tally).collect())
    }
}
