//! Backups, and copies from one database to another. A backup is an SQLite file, whichever database it is of.

use std::fs::File;
use std::io;
use std::path::Path;

use drover_model::Timestamp;
use sqlx::{AnyConnection, Connection, query, query_as, query_scalar, raw_sql};

use super::StoreError;
use super::connect::{claim, connect, make_durable, sqlite_file, sqlite_url};
use super::leadership;
use super::schema::{has_table, migrate, version};
use super::tables::copy_tables;

const BACKUP_TABLES: &str = "CREATE TABLE backup (taken_at INTEGER NOT NULL); CREATE TABLE backup_files (name TEXT NOT NULL, content BLOB NOT NULL)";

pub(super) fn unsuitable<T>(why: impl Into<String>) -> Result<T, StoreError> {
    Err(StoreError::Unsuitable(why.into()))
}

pub(super) fn about(path: &Path) -> impl Fn(io::Error) -> StoreError {
    move |error| StoreError::File(path.into(), error)
}

/// Gives its schema too.
async fn open_source(url: &str) -> Result<(AnyConnection, i64), StoreError> {
    sqlite_file(url)?.map(|file| file.metadata().map_err(about(&file))).transpose()?;
    let mut source = connect(url).await?;
    match version(&mut source).await? {
        0 => unsuitable("it holds none of Drover's tables"),
        schema => Ok((source, schema)),
    }
}

pub(super) async fn count_jobs(connection: &mut AnyConnection) -> Result<u64, StoreError> {
    Ok(query_scalar::<_, i64>("SELECT count(*) FROM jobs").fetch_one(connection).await?.unsigned_abs())
}

/// Gives the number of jobs. `files` are kept along with the tables. The file appears whole or not at all.
pub async fn back_up(url: &str, file: &Path, files: &[(String, Vec<u8>)]) -> Result<u64, StoreError> {
    let file = &std::path::absolute(file).map_err(about(file))?;
    if file.exists() && Backup::open(file).await.is_err() {
        return unsuitable(format!("{} is there already, and is no backup", file.display()));
    }
    let (taken_at, (mut source, schema)) = (crate::now(), open_source(url).await?);
    let dir = file.parent().unwrap_or(file);
    let draft = tempfile::Builder::new().prefix(".drover-backup").tempfile_in(dir).map_err(about(dir))?;
    let mut target = connect(&sqlite_url(draft.path())).await?;
    raw_sql("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF").execute(&mut target).await?;
    migrate(&mut target, schema).await?;
    let mut transaction = target.begin().await?;
    copy_tables(&mut source, &mut transaction, schema).await?;
    raw_sql(BACKUP_TABLES).execute(&mut *transaction).await?;
    query("INSERT INTO backup VALUES ($1)").bind(taken_at.0).execute(&mut *transaction).await?;
    for (name, content) in files {
        query("INSERT INTO backup_files VALUES ($1, $2)").bind(name).bind(content).execute(&mut *transaction).await?;
    }
    transaction.commit().await?;
    let jobs = count_jobs(&mut target).await?;
    target.close().await?;
    let keep =
        || draft.as_file().sync_all().and_then(|()| Ok(draft.persist(file)?)).and_then(|_| File::open(dir)?.sync_all());
    keep().map(|()| jobs).map_err(about(file))
}

pub struct Backup {
    pub(super) connection: AnyConnection,
    pub(super) schema: i64,
    pub taken_at: Timestamp,
    pub files: Vec<(String, Vec<u8>)>,
}

impl Backup {
    pub async fn open(file: &Path) -> Result<Backup, StoreError> {
        let url = sqlite_url(&std::path::absolute(file).map_err(about(file))?) + "?mode=ro";
        let (mut connection, schema) = open_source(&url).await?;
        if !has_table(&mut connection, "backup").await? {
            return unsuitable(
                "`drover db backup` has not made it; `drover db backup --database` makes a backup of it",
            );
        }
        let verdict: String = query_scalar("PRAGMA quick_check(1)").fetch_one(&mut connection).await?;
        if verdict != "ok" {
            return unsuitable(format!("it is damaged: {verdict}"));
        }
        let taken_at = Timestamp(query_scalar("SELECT taken_at FROM backup").fetch_one(&mut connection).await?);
        let files = query_as("SELECT name, content FROM backup_files").fetch_all(&mut connection).await?;
        Ok(Backup { connection, schema, taken_at, files })
    }
}

/// For Postgres, where no lock on a file tells.
pub(super) async fn check_that_nobody_leads(connection: &mut AnyConnection) -> Result<(), StoreError> {
    if super::schema::is_sqlite(connection) || !has_table(connection, "leadership").await? {
        return Ok(());
    }
    let before = leadership::read(connection).await?;
    if !before.claim.holder.is_empty() {
        tokio::time::sleep(before.tenure).await;
    }
    match leadership::read(connection).await? == before {
        true => Ok(()),
        false => unsuitable("a controller is using the database; stop it and its standbys first"),
    }
}

pub(super) async fn is_unused(connection: &mut AnyConnection) -> Result<bool, StoreError> {
    let sql = "SELECT last_job_id + (SELECT count(*) FROM nodes) FROM controller";
    Ok(version(connection).await? == 0 || query_scalar::<_, i64>(sql).fetch_one(connection).await? == 0)
}

/// Gives the number of jobs. It leaves `from` as it is, and fills `to` whole or not at all.
pub async fn copy(from: &str, to: &str) -> Result<u64, StoreError> {
    let (mut source, schema) = open_source(from).await?;
    if has_table(&mut source, "backup").await? {
        return Err(StoreError::IsBackup);
    }
    // What a controller stored from now on would be lost.
    let _claim_of_source = claim(from)?;
    check_that_nobody_leads(&mut source).await?;
    let (to, _claim_of_target) = claim(to)?;
    let mut target = connect(&to).await?;
    if !is_unused(&mut target).await? || version(&mut target).await? > schema {
        return unsuitable("the database to copy to is not empty");
    }
    check_that_nobody_leads(&mut target).await?;
    make_durable(&mut target).await?;
    migrate(&mut target, schema).await?;
    let mut transaction = target.begin().await?;
    copy_tables(&mut source, &mut transaction, schema).await?;
    transaction.commit().await?;
    let jobs = count_jobs(&mut target).await?;
    target.close().await?;
    Ok(jobs)
}
