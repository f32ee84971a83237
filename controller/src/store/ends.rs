//! How the latest attempts have ended, from which a controller that starts works out the nodes' scores.

use drover_model::{Ending, JobEnd, JobId, Timestamp, hostlist};
use sqlx::query_as;

use super::{Store, StoreError};

/// These bound the time that a start takes.
const MOST_JOBS: i64 = 100_000;
const MOST_SHARES: usize = 1_000_000;

/// The job's id, owner and partition, and the attempt's nodes, start and ending.
type Row = (i64, i64, String, String, i64, String);

impl Store {
    /// Oldest first.
    pub async fn job_ends(&self, since: Timestamp) -> Result<Vec<JobEnd>, StoreError> {
        let sql = "SELECT id, uid, partition_name, node_list, started_at, ending FROM (
                       SELECT * FROM (
                           SELECT id, uid, partition_name FROM jobs WHERE ended_at >= $1 ORDER BY ended_at DESC LIMIT $2
                       ) AS ended
                       UNION ALL SELECT id, uid, partition_name FROM jobs WHERE ended_at IS NULL AND restarts > 0
                   ) AS latest JOIN attempts ON job_id = id
                   WHERE ending IS NOT NULL AND state <> 'COMPLETING' AND ended_at >= $1
                   ORDER BY ended_at DESC, id DESC";
        let rows: Vec<Row> = query_as(sql).bind(since.0).bind(MOST_JOBS).fetch_all(&self.readers()).await?;
        let (mut ends, mut shares) = (Vec::new(), 0);
        for (job, uid, partition, nodes, started, ending) in rows {
            let Ending { at: ended, cause } = serde_json::from_str(&ending)?;
            let (Ok(uid), Ok(nodes)) = (uid.try_into(), hostlist::expand(&nodes)) else { continue };
            shares += nodes.len();
            if shares > MOST_SHARES {
                break;
            }
            let (job, started) = (JobId(job.unsigned_abs()), Timestamp(started));
            ends.extend(JobEnd { job, uid, partition, nodes, started, ended, has_failed: false }.ending_in(&cause));
        }
        ends.reverse();
        Ok(ends)
    }
}
