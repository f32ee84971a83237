//! The timeline's table. One connection writes, so a reader that has seen an id has seen all before it.

use drover_model::Timestamp;
use drover_model::text::joined;
use drover_model::timeline::{Entry, TimelinePage, TimelineQuery};
use sqlx::{AnyConnection, AssertSqlSafe, query, query_as, query_scalar};

use super::search::naming;
use super::write::column;
use super::{Store, StoreError, signed};

/// Few enough that a commit does not wait long for them.
const FORGOTTEN_AT_ONCE: u64 = 1000;

pub(super) async fn put_entry(connection: &mut AnyConnection, entry: &Entry) -> Result<(), StoreError> {
    let sql = "INSERT INTO timeline (happened_at, kind, node, job_id, check_name, description, record)
               VALUES ($1, $2, $3, $4, $5, $6, $7)";
    query(sql)
        .bind(entry.at.0)
        .bind(entry.kind.name())
        .bind(entry.node.as_ref().map(ToString::to_string))
        .bind(entry.attempt.map(|attempt| signed(attempt.job.0)))
        .bind(entry.check.map(|check| check.name().to_owned()))
        .bind(column(&entry.text))
        .bind(serde_json::to_string(entry)?)
        .execute(connection)
        .await?;
    Ok(())
}

impl Store {
    /// The ids between which the answer to `wanted` lies just now: above the first, and up to the second.
    pub async fn timeline_span(&self, wanted: &TimelineQuery) -> Result<(u64, u64), StoreError> {
        let end: i64 = query_scalar("SELECT COALESCE(max(id), 0) FROM timeline").fetch_one(&self.readers()).await?;
        let end = end.unsigned_abs();
        let Some(last) = wanted.last else { return Ok((wanted.after, end)) };
        let conditions = conditions(wanted, (wanted.after, end));
        let sql = format!("SELECT id FROM timeline WHERE {conditions} ORDER BY id DESC LIMIT 1 OFFSET {last}");
        let too_old: Option<i64> =
            query_scalar(AssertSqlSafe(sql)).persistent(false).fetch_optional(&self.readers()).await?;
        Ok((too_old.map_or(wanted.after, i64::unsigned_abs), end))
    }

    /// The first entries in `span`. There are no more once the page ends where the span does.
    pub async fn timeline_page(&self, wanted: &TimelineQuery, span: (u64, u64)) -> Result<TimelinePage, StoreError> {
        let conditions = conditions(wanted, span);
        let sql = format!("SELECT id, record FROM timeline WHERE {conditions} ORDER BY id LIMIT {}", Store::PAGE);
        let rows: Vec<(i64, String)> =
            query_as(AssertSqlSafe(sql)).persistent(false).fetch_all(&self.readers()).await?;
        Ok(TimelinePage {
            entries: rows.iter().map(|row| serde_json::from_str(&row.1)).collect::<Result<_, _>>()?,
            end: rows.get(Store::PAGE - 1).map_or(span.1, |row| row.0.unsigned_abs()),
        })
    }

    /// Deletes the entries from before `instant`, and all but the newest `limit`.
    pub async fn trim_timeline(&self, instant: Timestamp, limit: u64) -> Result<(), StoreError> {
        let (_, end) = self.timeline_span(&TimelineQuery::default()).await?;
        let old = "DELETE FROM timeline WHERE id IN (SELECT id FROM timeline WHERE happened_at < $1 LIMIT $2)";
        let surplus = "DELETE FROM timeline WHERE id IN (SELECT id FROM timeline WHERE id <= $1 ORDER BY id LIMIT $2)";
        for (sql, bound) in [(old, instant.0), (surplus, signed(end.saturating_sub(limit)))] {
            let writer = self.writer();
            let some = || query(sql).bind(bound).bind(signed(FORGOTTEN_AT_ONCE)).execute(&writer);
            while some().await?.rows_affected() == FORGOTTEN_AT_ONCE {}
        }
        Ok(())
    }
}

/// Only numbers, fixed words and the names of nodes, which hold no quotes, are put into it.
fn conditions(wanted: &TimelineQuery, (after, end): (u64, u64)) -> String {
    let among =
        |column: &str, words: Vec<&str>| (!words.is_empty()).then(|| format!("{column} IN ('{}')", words.join("', '")));
    let conditions = [
        Some(format!("id > {} AND id <= {}", signed(after), signed(end))),
        among("node", wanted.nodes.iter().map(|node| node.as_str()).collect()),
        among("check_name", wanted.checks.iter().map(|check| check.name()).collect()),
        among("kind", wanted.kinds.iter().map(|kind| kind.name()).collect()),
        (!wanted.jobs.is_empty()).then(|| format!("job_id IN ({})", naming(&wanted.jobs))),
        wanted.only_jobs.then(|| "job_id IS NOT NULL".into()),
        wanted.owner.map(|uid| format!("(job_id IS NULL OR (SELECT uid FROM jobs WHERE jobs.id = job_id) = {uid})")),
        wanted.since.map(|since| format!("happened_at >= {}", since.0)),
    ];
    joined(conditions.into_iter().flatten(), " AND ")
}
