//! What was submitted: the key that keeps a repeat from making a second job, and the script and environment.

use std::collections::{BTreeMap, HashMap};

use drover_model::text::joined;
use drover_model::{JobId, Payload};
use drover_transport::tls::{fingerprint, hex};
use sqlx::{AnyConnection, AssertSqlSafe, query_as};

use super::rows::{Cell, OnConflict, Table, number, text};
use super::{Store, StoreError, signed};
use crate::core::Receipt;

const KEYS_AT_ONCE: usize = 32;

const SUBMISSIONS: Table<6> = Table {
    name: "submissions",
    columns: ["job_id", "uid", "submission_key", "script", "arguments", "environment"],
    on_conflict: OnConflict::Fail,
};

/// Equal ones are stored once.
const CONTENTS: Table<2> = Table { name: "contents", columns: ["digest", "content"], on_conflict: OnConflict::Keep };

pub(super) async fn put_submissions(connection: &mut AnyConnection, receipts: &[Receipt]) -> Result<(), StoreError> {
    let (mut contents, mut rows) = (BTreeMap::new(), Vec::new());
    for Receipt { job, uid, key, payload } in receipts {
        let parts = payload.as_ref().map(|it| [&it.script, &it.arguments, &it.environment].map(Some));
        let [script, arguments, environment] = parts.unwrap_or_default().map(|part| {
            let digest = part.map(|content| hex(&fingerprint(content)));
            contents.extend(digest.clone().zip(part));
            text(digest)
        });
        rows.push([number(signed(job.0)), number(i64::from(*uid)), text(key.clone()), script, arguments, environment]);
    }
    CONTENTS.put(connection, contents, |(digest, content)| Ok([text(digest), Cell::Bytes(content)])).await?;
    SUBMISSIONS.put(connection, rows, Ok).await
}

impl Store {
    pub async fn job_with_key(&self, uid: u32, key: &str) -> Result<Option<JobId>, StoreError> {
        Ok(self.jobs_with_keys(&[(uid, key)]).await?.pop().flatten())
    }

    /// For each uid and key, the job that was submitted under it.
    pub async fn jobs_with_keys(&self, keys: &[(u32, &str)]) -> Result<Vec<Option<JobId>>, StoreError> {
        let mut found = HashMap::new();
        for keys in Vec::from_iter(keys.iter().filter(|(_, key)| !key.contains('\0'))).chunks(KEYS_AT_ONCE) {
            // Some are asked for twice, so that there are few statements to prepare.
            let count = keys.len().next_power_of_two();
            let select = "SELECT uid, submission_key, job_id FROM submissions WHERE";
            let select = |it: usize| format!("{select} uid = ${} AND submission_key = ${}", 2 * it + 1, 2 * it + 2);
            let query = query_as(AssertSqlSafe(joined((0..count).map(select), " UNION ALL ")));
            let query = keys.iter().cycle().take(count).fold(query, |query, it| query.bind(i64::from(it.0)).bind(it.1));
            let rows: Vec<(i64, String, i64)> =
                self.with_writer(async |connection| Ok(query.fetch_all(connection).await?)).await?;
            found.extend(rows.into_iter().map(|(uid, key, job)| ((uid, key), JobId(job.unsigned_abs()))));
        }
        Ok(keys.iter().map(|(uid, key)| found.get(&(i64::from(*uid), key.to_string())).copied()).collect())
    }

    pub async fn payload(&self, job: JobId) -> Result<Payload, StoreError> {
        self.payloads(&[job]).await?.remove(&job).ok_or(StoreError::NoPayload(job))
    }

    /// Of those that have one. `jobs` must not be empty.
    pub async fn payloads(&self, jobs: &[JobId]) -> Result<HashMap<JobId, Payload>, StoreError> {
        let count = jobs.len().next_power_of_two();
        let sql = format!(
            "SELECT job_id, s.content, a.content, e.content FROM submissions
             JOIN contents s ON s.digest = script
             JOIN contents a ON a.digest = arguments
             JOIN contents e ON e.digest = environment
             WHERE job_id IN (${})",
            joined(1..=count, ", $")
        );
        let query =
            jobs.iter().cycle().take(count).fold(query_as(AssertSqlSafe(sql)), |it, job| it.bind(signed(job.0)));
        let rows: Vec<(i64, _, _, _)> = query.fetch_all(&self.readers()).await?;
        let payload =
            |(job, script, arguments, environment)| (JobId(job as u64), Payload { script, arguments, environment });
        Ok(rows.into_iter().map(payload).collect())
    }
}
