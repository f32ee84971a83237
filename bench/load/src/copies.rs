//! Multiplies the jobs in a database that no controller is using. Submitting millions would take most of an hour.

use std::ops::RangeInclusive;

use sqlx::{AnyConnection, AssertSqlSafe, Connection, raw_sql};

const DAY: u64 = 86_400_000;
/// Over which ended jobs are spread.
const DAYS: u64 = 100;

pub struct Copier {
    connection: AnyConnection,
    last_id: u64,
}

impl Copier {
    pub async fn open(url: &str, last_id: u64) -> anyhow::Result<Copier> {
        sqlx::any::install_default_drivers();
        let mut copier = Copier { connection: AnyConnection::connect(url).await?, last_id };
        if url.starts_with("sqlite:") {
            copier
                .run("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -2000000".into())
                .await?;
        }
        Ok(copier)
    }

    async fn run(&mut self, sql: String) -> anyhow::Result<()> {
        Ok(raw_sql(AssertSqlSafe(sql)).execute(&mut self.connection).await.map(drop)?)
    }

    /// Afterwards there are so many `times` as many. Ended ones move into the past, in the columns that searches use.
    pub async fn multiply(&mut self, ids: RangeInclusive<u64>, times: u64, have_ended: bool) -> anyhow::Result<()> {
        let (first, last) = ids.into_inner();
        for copy in 1..times {
            let (up, ago) = (self.last_id + 1 - first, if have_ended { copy * DAYS / times * DAY } else { 0 });
            let jobs = format!(
                r#"INSERT INTO jobs (id, name, uid, user_name, partition_name, account, state, restarts, submitted_at, ended_at, record)
                   SELECT id + {up}, name, uid, user_name, partition_name, account, state, restarts, submitted_at - {ago}, ended_at - {ago},
                          '{{"id":' || (id + {up}) || substr(record, length('{{"id":' || id) + 1)
                   FROM jobs WHERE id BETWEEN {first} AND {last} ORDER BY id;"#
            );
            let these = format!("WHERE job_id BETWEEN {first} AND {last}");
            let rest = match have_ended {
                true => format!(
                    "INSERT INTO attempts SELECT job_id + {up}, number, state, node_list, started_at - {ago},
                         ended_at - {ago}, exit_code, exit_signal, ending, record FROM attempts {these};
                     INSERT INTO steps SELECT job_id + {up}, attempt, step, name, state, node_list, started_at - {ago},
                         ended_at - {ago}, exit_code, exit_signal, record FROM steps {these}"
                ),
                false => format!(
                    "INSERT INTO submissions SELECT job_id + {up}, uid, submission_key || '-{copy}', script, arguments,
                         environment FROM submissions {these}"
                ),
            };
            self.run(format!("BEGIN; {jobs} {rest}; COMMIT")).await?;
            self.last_id = last + up;
        }
        Ok(())
    }

    /// Gives the highest id. Postgres is left as it is once it has caught up with its housekeeping.
    pub async fn close(mut self) -> anyhow::Result<u64> {
        self.run(format!("UPDATE controller SET last_job_id = {}", self.last_id)).await?;
        if self.connection.backend_name() != "SQLite" {
            self.run("VACUUM ANALYZE".into()).await?;
            self.run("CHECKPOINT".into()).await?;
        }
        self.connection.close().await?;
        nix::unistd::sync();
        Ok(self.last_id)
    }
}
