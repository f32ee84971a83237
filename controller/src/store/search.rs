//! Finds jobs by the columns alone, without reading their records.

use drover_model::api::JobFilter;
use drover_model::text::joined;
use drover_model::{JobId, JobRef, JobState, Timestamp, User};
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
        let (sql, texts) = ended_since(since, filter);
        let query = query_scalar(AssertSqlSafe(sql)).persistent(false);
        let query = texts.iter().fold(query, |query, text| query.bind(text.as_str()));
        Ok(sorted_ids(query.fetch_all(&self.readers()).await?))
    }

    /// It may give jobs of an array whose indices lie between those that are named.
    pub async fn ids_named(&self, references: &[JobRef]) -> Result<Vec<JobId>, StoreError> {
        let mut ids = Vec::new();
        for references in references.chunks(AT_ONCE) {
            let sql = AssertSqlSafe(naming(references));
            ids.extend(query_scalar::<_, i64>(sql).persistent(false).fetch_all(&self.readers()).await?);
        }
        let mut ids = sorted_ids(ids);
        ids.dedup();
        Ok(ids)
    }

    /// The owner, without a group, and the account of each of these jobs that there is.
    pub async fn owners(&self, ids: &[JobId]) -> Result<Vec<(JobId, User, Option<String>)>, StoreError> {
        let mut rows: Vec<(i64, i64, String, Option<String>)> = Vec::new();
        for ids in ids.chunks(Store::PAGE) {
            let ids = joined(ids.iter().map(|id| signed(id.0)), ", ");
            let sql = format!("SELECT id, uid, user_name, account FROM jobs WHERE id IN ({ids})");
            rows.extend(query_as(AssertSqlSafe(sql)).persistent(false).fetch_all(&self.readers()).await?);
        }
        let owned = |(id, uid, name, account)| (JobId(id as u64), User { uid: uid as u32, gid: 0, name }, account);
        Ok(rows.into_iter().map(owned).collect())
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
            rows.extend(query_as(AssertSqlSafe(sql)).persistent(false).fetch_all(&self.readers()).await?);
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

/// A statement that selects ids, and the texts to bind to it. Only numbers and fixed text are put into it.
fn ended_since(since: Timestamp, filter: &JobFilter) -> (String, &[String]) {
    // The databases and Rust agree on the case of ASCII letters only.
    let is_plain = |text: &String| text.is_ascii() && !text.contains('\0');
    let is_usable = |list: &[String]| (1..=AT_ONCE).contains(&list.len()) && list.iter().all(is_plain);
    let until = filter.submitted_until.map_or(i64::MAX, |until| until.0);
    let select = format!("SELECT id FROM jobs WHERE ended_at >= {} AND submitted_at <= {until}", since.0);
    let (conditions, texts): (Vec<String>, &[String]) = if is_usable(&filter.names) {
        ((1..=filter.names.len()).map(|number| format!("lower(name) = lower(${number})")).collect(), &filter.names)
    } else if is_usable(&filter.users) {
        let uids = filter.users.iter().filter_map(|user| user.parse::<u32>().ok()).map(|uid| format!("uid = {uid}"));
        ((1..=filter.users.len()).map(|number| format!("user_name = ${number}")).chain(uids).collect(), &filter.users)
    } else {
        return (select, &[]);
    };
    (joined(conditions.iter().map(|condition| format!("{select} AND {condition}")), " UNION "), texts)
}

/// A statement that selects ids. Only numbers and fixed text are put into it.
pub(super) fn naming(references: &[JobRef]) -> String {
    let select = |JobRef { id, indices }: &JobRef| {
        let (id, all) = (signed(id.0), "SELECT id FROM jobs WHERE");
        match indices.as_ref().map(|indices| (indices.first(), indices.last())) {
            None => format!("{all} id = {id} UNION {all} array_id = {id}"),
            // The `+ 0` keeps the second search off the index of the first, where it would walk most of the array.
            Some((first, last)) => format!(
                "{all} array_id = {id} AND first_index BETWEEN {first} AND {last} UNION
                 {all} array_id = {id} AND first_index < last_index AND {first} BETWEEN first_index + 0 AND last_index"
            ),
        }
    };
    joined(references.iter().map(select), " UNION ")
}
