//! Opens a database so that a commit survives a power cut, and brings its tables up to date.

use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};
use std::time::Duration;

use drover_transport::daemon::{PidFile, create_dir};
use sqlx::any::AnyPoolOptions;
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{AnyConnection, AnyPool, Connection, raw_sql};

use super::schema::{self, SCHEMA, has_table};
use super::{Store, StoreError};

const CONNECT_DEADLINE: Duration = Duration::from_secs(10);
const SQLITE_SETUP: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL";
/// Every setting but `off` flushes before it answers, and a site may have chosen a stronger one than `on`.
const POSTGRES_SETUP: &str = "SET client_min_messages = warning;
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";
/// Keys and digests are random, so each commit touches pages all over their indexes. A longer log lets many commits
/// share the writing back of one.
const SQLITE_WRITER: &str = "PRAGMA cache_size = -65536; PRAGMA wal_autocheckpoint = 8192; PRAGMA temp_store = MEMORY";
/// By this name the next leader finds the sessions that may hold locks.
const NAME_THE_WRITER: &str = "SELECT set_config('application_name', 'drover writer ' || current_schema(), false)";

/// The URL of the SQLite file at an absolute path.
pub fn sqlite_url(file: &Path) -> String {
    let escape = |byte: &u8| match byte.is_ascii_alphanumeric() || b"/._-".contains(byte) {
        true => char::from(*byte).to_string(),
        false => format!("%{byte:02X}"),
    };
    format!("sqlite://{}", file.as_os_str().as_bytes().iter().map(escape).collect::<String>())
}

/// `None` for Postgres.
pub fn sqlite_file(url: &str) -> Result<Option<PathBuf>, StoreError> {
    let file = || Ok(url.parse::<SqliteConnectOptions>()?.get_filename().to_owned());
    url.starts_with("sqlite:").then(file).transpose()
}

/// It changes nothing in the database.
pub(super) async fn connect(url: &str) -> Result<AnyConnection, StoreError> {
    sqlx::any::install_default_drivers();
    let connected = tokio::time::timeout(CONNECT_DEADLINE, AnyConnection::connect(url)).await;
    Ok(connected.map_err(|_| StoreError::Timeout)??)
}

pub(super) async fn make_durable(connection: &mut AnyConnection) -> Result<(), sqlx::Error> {
    let setup = if schema::is_sqlite(connection) { SQLITE_SETUP } else { POSTGRES_SETUP };
    raw_sql(setup).execute(connection).await.map(drop)
}

/// Keeps a second controller off an SQLite file, which has no use for a standby. A file that is missing is made.
pub(super) fn claim(url: &str) -> Result<(String, Option<PidFile>), StoreError> {
    let Some(file) = sqlite_file(url)? else { return Ok((url.into(), None)) };
    claim_sqlite_file(&file).map(|(url, claim)| (url, Some(claim))).map_err(|error| StoreError::File(file, error))
}

/// It will hold users' environments, so only its owner may read it. SQLite gives its side files the same mode.
fn claim_sqlite_file(file: &Path) -> std::io::Result<(String, PidFile)> {
    let file = std::path::absolute(file)?;
    file.parent().map_or(Ok(()), |dir| create_dir(dir, 0o700))?;
    for suffix in ["", "-wal", "-shm"] {
        let mut path = file.clone().into_os_string();
        path.push(suffix);
        drover_transport::secrets::keep_private(path.as_ref())?;
    }
    // Closing any handle to a file drops this process's locks on it, so one that exists is left alone.
    if !file.exists() {
        File::options().append(true).create(true).mode(0o600).open(&file)?;
    }
    Ok((sqlite_url(&file), PidFile::claim(&file.with_added_extension("pid"))?))
}

pub(super) struct Database {
    url: String,
    pools: RwLock<Pools>,
    claim: Option<PidFile>,
}

impl Database {
    pub(super) fn pools(&self) -> RwLockReadGuard<'_, Pools> {
        self.pools.read().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(super) struct Pools {
    /// A single connection, so that no number of readers can keep a commit waiting.
    pub(super) writer: AnyPool,
    readers: AnyPool,
}

impl Pools {
    fn new(url: &str) -> Result<Pools, sqlx::Error> {
        let pool = |is_writer: bool| {
            AnyPoolOptions::new()
                .max_connections(if is_writer { 1 } else { 4 })
                .acquire_timeout(CONNECT_DEADLINE)
                .test_before_acquire(false)
                .after_connect(move |connection, _| {
                    Box::pin(async move {
                        if is_writer {
                            let setup = if schema::is_sqlite(connection) { SQLITE_WRITER } else { NAME_THE_WRITER };
                            raw_sql(setup).execute(&mut *connection).await?;
                        }
                        make_durable(connection).await
                    })
                })
                .connect_lazy(url)
        };
        Ok(Pools { writer: pool(true)?, readers: pool(false)? })
    }
}

impl Store {
    pub async fn open(url: &str) -> Result<Store, StoreError> {
        let (url, claim) = claim(url)?;
        // Not a pool's, which would hide why it cannot connect, and change the file before it has been looked at.
        let mut connection = connect(&url).await?;
        schema::version(&mut connection).await?;
        if schema::is_sqlite(&connection) && has_table(&mut connection, "backup").await? {
            return Err(StoreError::IsBackup);
        }
        make_durable(&mut connection).await?;
        schema::migrate(&mut connection, SCHEMA).await?;
        connection.close().await?;
        let database = Database { pools: Pools::new(&url)?.into(), url, claim };
        Ok(Store { database: Arc::new(database), is_ahead_of_readers: false, kept: None })
    }

    /// Gives up every connection to Postgres, since one that died without a word would hang for minutes.
    pub fn reconnect(&self) -> Result<(), StoreError> {
        if !self.is_sqlite() {
            *self.database.pools.write().unwrap_or_else(PoisonError::into_inner) = Pools::new(&self.database.url)?;
        }
        Ok(())
    }

    /// Reads through the writer's connection, and so never waits behind people's queries.
    pub fn ahead_of_readers(self) -> Store {
        Store { is_ahead_of_readers: true, ..self }
    }

    pub fn is_sqlite(&self) -> bool {
        self.database.claim.is_some()
    }

    pub(super) fn readers(&self) -> AnyPool {
        if self.is_ahead_of_readers { self.writer() } else { self.database.pools().readers.clone() }
    }
}
