//! The database: SQLite or Postgres, with the same statements for both.

mod accounts;
mod audit;
mod backup;
mod connect;
mod ends;
mod leadership;
mod past;
mod pruning;
mod read;
mod records;
mod restore;
mod roster;
mod rows;
mod schema;
mod search;
mod submissions;
mod tables;
mod tally;
mod timeline;
mod usage;
mod write;
mod writer;

pub use backup::{Backup, back_up, copy};
pub use connect::{sqlite_file, sqlite_url};
use drover_model::JobId;
pub use leadership::{Claim, Desk, Leadership};
pub use pruning::Discard;
pub use read::Which;
pub use restore::{Restored, Wishes};
pub use schema::{SCHEMA, migrate};
pub use tally::Tally;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("{0}")]
    Database(#[from] sqlx::Error),
    #[error("cannot bring the tables up to date: {0}")]
    Migration(#[from] sqlx::migrate::MigrateError),
    #[error("a stored record cannot be read: {0}")]
    Record(#[from] serde_json::Error),
    #[error("the tables of accounts cannot be read: {0}")]
    Accounts(String),
    #[error("{0}: {1}")]
    File(std::path::PathBuf, std::io::Error),
    #[error("the script of job {0} is not stored")]
    NoPayload(JobId),
    #[error("no answer from the database in time")]
    Timeout,
    #[error("another controller has taken over the database")]
    Replaced,
    #[error("a newer release of Drover has written it: its schema is {0}, and this release knows only up to {SCHEMA}")]
    Newer(i64),
    #[error("it is a backup, which `drover db restore` makes a database of")]
    IsBackup,
    #[error("{0}")]
    Unsuitable(String),
}

/// The right to commit, until the same or another controller takes the next one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Epoch(pub i64);

#[derive(Clone)]
pub struct Store {
    database: std::sync::Arc<connect::Database>,
    is_ahead_of_readers: bool,
    kept: Option<writer::Kept>,
}

/// Numbers that do not fit have been refused long before.
fn signed(number: u64) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}
