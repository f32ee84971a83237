//! Who leads, and the epoch that lets only that controller commit.

use std::time::Duration;

use sqlx::{AnyConnection, query, query_as, query_scalar};

use super::connect::{connect, make_durable};
use super::schema::{self, SCHEMA, has_table};
use super::{Epoch, Store, StoreError, signed};

/// A leader that was paused or cut off within a commit would keep its locks for as long as that lasts.
const END_OTHER_WRITERS: &str = "SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity
    WHERE datname = current_database() AND application_name = 'drover writer ' || current_schema()
    AND pid <> pg_backend_pid() AND EXISTS (SELECT 1 FROM leadership WHERE holder = $1)";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Claim {
    /// A name that no other controller process has. It is empty while nobody leads.
    pub holder: String,
    pub seat: String,
    pub authority: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Leadership {
    pub claim: Claim,
    pub beat: i64,
    /// For so long after its last beat the holder may act.
    pub tenure: Duration,
}

/// A connection of its own for the beat, which no commit holds up.
pub struct Desk(AnyConnection);

impl Desk {
    /// It leaves the tables of a leader alone, which may be of an older release.
    pub async fn open(url: &str) -> Result<Desk, StoreError> {
        let mut connection = connect(url).await?;
        schema::version(&mut connection).await?;
        make_durable(&mut connection).await?;
        if !has_table(&mut connection, "leadership").await? {
            schema::migrate(&mut connection, SCHEMA).await?;
        }
        Ok(Desk(connection))
    }

    pub async fn read(&mut self) -> Result<Leadership, StoreError> {
        read(&mut self.0).await
    }

    /// Says whether it has won, which it has not if anything has changed since `seen`.
    pub async fn take_over(&mut self, seen: &Leadership, claim: &Claim, tenure: Duration) -> Result<bool, StoreError> {
        schema::version(&mut self.0).await?;
        let sql = "UPDATE leadership SET holder = $1, seat = $2, authority = $3, tenure = $4, beat = beat + 1
                   WHERE beat = $5";
        let update =
            [&claim.holder, &claim.seat, &claim.authority].into_iter().fold(query(sql), |it, text| it.bind(text));
        let has_won = update.bind(millis(tenure)).bind(seen.beat).execute(&mut self.0).await?.rows_affected() == 1;
        end_other_writers(&mut self.0, &claim.holder).await?;
        Ok(has_won)
    }

    pub async fn beat(&mut self, holder: &str, tenure: Duration) -> Result<(), StoreError> {
        let update = query("UPDATE leadership SET tenure = $1, beat = beat + 1 WHERE holder = $2");
        match update.bind(millis(tenure)).bind(holder).execute(&mut self.0).await?.rows_affected() {
            1 => Ok(()),
            _ => Err(StoreError::Replaced),
        }
    }

    pub async fn resign(&mut self, holder: &str) -> Result<(), StoreError> {
        let update = query("UPDATE leadership SET holder = '', beat = beat + 1 WHERE holder = $1");
        Ok(update.bind(holder).execute(&mut self.0).await.map(drop)?)
    }
}

pub(super) async fn read(connection: &mut AnyConnection) -> Result<Leadership, StoreError> {
    let select = query_as("SELECT holder, seat, authority, beat, tenure FROM leadership");
    let (holder, seat, authority, beat, tenure): (_, _, _, _, i64) = select.fetch_one(connection).await?;
    let tenure = Duration::from_millis(tenure.unsigned_abs());
    Ok(Leadership { claim: Claim { holder, seat, authority }, beat, tenure })
}

async fn end_other_writers(connection: &mut AnyConnection, holder: &str) -> Result<(), StoreError> {
    if !schema::is_sqlite(connection) {
        query(END_OTHER_WRITERS).bind(holder).execute(connection).await?;
    }
    Ok(())
}

fn millis(span: Duration) -> i64 {
    signed(span.as_millis() as u64)
}

impl Store {
    /// Takes the database over whoever leads, for a caller which knows that nobody else does.
    pub async fn lead(&self, holder: &str) -> Result<Epoch, StoreError> {
        query("UPDATE leadership SET holder = $1, beat = beat + 1").bind(holder).execute(&self.writer()).await?;
        self.lead_again(holder).await
    }

    /// Takes a new epoch, after a takeover or a doubtful commit, unless another controller leads by now.
    ///
    /// Each commit begins by locking this same row, so afterwards the doubtful one has either landed or never will.
    /// An epoch is no less than the time, so that it also rises when an older copy of the database is put in place.
    pub async fn lead_again(&self, holder: &str) -> Result<Epoch, StoreError> {
        let mut connection = self.writer().acquire().await?;
        end_other_writers(&mut connection, holder).await?;
        let sql = "UPDATE controller SET leader = $1, epoch = CASE WHEN epoch < $2 THEN $2 ELSE epoch + 1 END
                   WHERE EXISTS (SELECT 1 FROM leadership WHERE holder = $1) RETURNING epoch";
        let epochs = query_scalar(sql).bind(holder).bind(crate::now().0).fetch_all(&mut *connection).await?;
        epochs.first().map(|epoch| Epoch(*epoch)).ok_or(StoreError::Replaced)
    }
}
