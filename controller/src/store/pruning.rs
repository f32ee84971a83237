//! Deletes old records. Readers find them, so that the writer is held up only for a moment.

use drover_model::text::joined;
use drover_model::{JobId, Timestamp};
use sqlx::{AssertSqlSafe, query, query_scalar};

use super::read::sorted_ids;
use super::write::check_epoch;
use super::{Epoch, Store, StoreError, signed};

/// Each is checked again as it is deleted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Discard {
    Jobs {
        ids: Vec<JobId>,
        ended_before: Timestamp,
    },
    /// No submission up to that job uses them.
    Contents {
        digests: Vec<String>,
        unused_up_to: JobId,
    },
    Deeds {
        ids: Vec<i64>,
    },
}

/// A dependency on an array, and its last mail, go by all of its elements.
const IS_OVER: &str = "ended_at < $1 AND NOT EXISTS
    (SELECT 1 FROM jobs AS other WHERE other.ended_at IS NULL AND other.array_id = jobs.array_id)";

impl Store {
    pub async fn old_jobs(&self, ended_before: Timestamp) -> Result<Option<Discard>, StoreError> {
        let sql = format!(
            "SELECT id FROM jobs WHERE ended_at < $1 AND (array_id IS NULL OR array_id NOT IN
                 (SELECT array_id FROM jobs WHERE array_id IS NOT NULL AND COALESCE(ended_at, $1) >= $1)) LIMIT {}",
            Store::PAGE
        );
        let ids = sorted_ids(query_scalar(AssertSqlSafe(sql)).bind(ended_before.0).fetch_all(&self.readers()).await?);
        Ok((!ids.is_empty()).then_some(Discard::Jobs { ids, ended_before }))
    }

    pub async fn old_deeds(&self, before: Timestamp) -> Result<Option<Discard>, StoreError> {
        let select = query_scalar("SELECT id FROM audit WHERE happened_at < $1 LIMIT $2").bind(before.0);
        let ids = select.bind(Store::PAGE as i64).fetch_all(&self.readers()).await?;
        Ok((!ids.is_empty()).then_some(Discard::Deeds { ids }))
    }

    /// It reads every submission, which is cheaper than three more indexes that each of them would have to enter.
    pub async fn unused_contents(&self) -> Result<Vec<Discard>, StoreError> {
        let last: i64 = query_scalar("SELECT last_job_id FROM controller").fetch_one(&self.readers()).await?;
        let sql = "SELECT digest FROM contents EXCEPT SELECT script FROM submissions
                   EXCEPT SELECT arguments FROM submissions EXCEPT SELECT environment FROM submissions";
        let digests: Vec<String> = query_scalar(sql).fetch_all(&self.readers()).await?;
        let discard = |some: &[String]| Discard::Contents { digests: some.into(), unused_up_to: JobId(last as u64) };
        Ok(digests.chunks(Store::PAGE).map(discard).collect())
    }

    /// Only numbers and fixed text are put into the statements.
    pub async fn discard(&self, epoch: Epoch, discard: &Discard) -> Result<(), StoreError> {
        let mut transaction = self.writer().begin().await?;
        check_epoch(&mut transaction, epoch, 0).await?;
        let statements = match discard {
            Discard::Jobs { ids, ended_before } => {
                let ids = joined(ids.iter().map(|id| signed(id.0)), ",");
                let sql =
                    format!("DELETE FROM jobs WHERE id IN ({ids}) AND {IS_OVER} RETURNING COALESCE(array_id, id)");
                let delete = query_scalar::<_, i64>(AssertSqlSafe(sql)).persistent(false).bind(ended_before.0);
                let families = joined(delete.fetch_all(&mut *transaction).await?.into_iter().chain([0]), ",");
                let is_gone = "NOT EXISTS (SELECT 1 FROM jobs WHERE id = job_id)";
                vec![
                    format!("DELETE FROM attempts WHERE job_id IN ({ids}) AND {is_gone}"),
                    format!("DELETE FROM steps WHERE job_id IN ({ids}) AND {is_gone}"),
                    format!(
                        "DELETE FROM submissions WHERE job_id IN ({families}) AND {is_gone}
                         AND NOT EXISTS (SELECT 1 FROM jobs WHERE array_id = job_id)"
                    ),
                ]
            }
            Discard::Contents { digests, unused_up_to } => {
                let is_plain = |digest: &&String| digest.bytes().all(|byte| byte.is_ascii_hexdigit());
                let (digests, last) = (joined(digests.iter().filter(is_plain), "','"), signed(unused_up_to.0));
                vec![format!(
                    "DELETE FROM contents WHERE digest IN ('{digests}') AND NOT EXISTS
                     (SELECT 1 FROM submissions WHERE job_id > {last} AND digest IN (script, arguments, environment))"
                )]
            }
            Discard::Deeds { ids } => vec![format!("DELETE FROM audit WHERE id IN ({})", joined(ids, ","))],
        };
        for sql in statements {
            query(AssertSqlSafe(sql)).persistent(false).execute(&mut *transaction).await?;
        }
        Ok(transaction.commit().await?)
    }
}
