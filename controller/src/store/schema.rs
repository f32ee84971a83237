//! The migrations, and which of them a database has had.

use sqlx::migrate::{Migration, MigrationType, Migrator};
use sqlx::{AnyConnection, SqlSafeStr, query_scalar};

use super::StoreError;

macro_rules! migrations {
    ($($name:literal),* $(,)?) => {
        [$([
            include_str!(concat!("../../../migrations/sqlite/", $name, ".sql")),
            include_str!(concat!("../../../migrations/postgres/", $name, ".sql")),
        ]),*]
    };
}

/// Each for SQLite and for Postgres. One that has been released is never edited, since databases keep its checksum.
const MIGRATIONS: &[[&str; 2]] = &migrations![
    "0001_start",
    "0002_arrays_and_site",
    "0003_searches",
    "0004_timeline",
    "0005_audit",
    "0006_roster",
    "0007_accounts",
    "0008_usage",
    "0009_past",
    "0010_preemption",
    "0011_leadership_and_restores",
];

pub const SCHEMA: i64 = MIGRATIONS.len() as i64;

pub(super) fn is_sqlite(connection: &AnyConnection) -> bool {
    connection.backend_name() == "SQLite"
}

pub(super) async fn has_table(connection: &mut AnyConnection, name: &str) -> Result<bool, StoreError> {
    let sql = match is_sqlite(connection) {
        true => "SELECT count(*) FROM sqlite_master WHERE type = 'table' AND name = $1",
        false => "SELECT count(to_regclass($1))",
    };
    Ok(query_scalar::<_, i64>(sql).bind(name).fetch_one(connection).await? > 0)
}

/// Zero for an empty database. One that this release does not know is an error.
pub(super) async fn version(connection: &mut AnyConnection) -> Result<i64, StoreError> {
    if !has_table(connection, "_sqlx_migrations").await? {
        return Ok(0);
    }
    match query_scalar("SELECT COALESCE(max(version), 0) FROM _sqlx_migrations").fetch_one(connection).await? {
        newer if newer > SCHEMA => Err(StoreError::Newer(newer)),
        version => Ok(version),
    }
}

/// Each migration is applied whole or not at all.
pub async fn migrate(connection: &mut AnyConnection, to: i64) -> Result<(), StoreError> {
    let dialect = usize::from(!is_sqlite(connection));
    let migration = |(sql, version): (&[&'static str; 2], i64)| {
        let name = format!("schema {version}").into();
        Migration::new(version, name, MigrationType::Simple, sql[dialect].into_sql_str(), false)
    };
    let migrator = Migrator::with_migrations(MIGRATIONS.iter().zip(1..=to).map(migration).collect());
    Ok(migrator.run_direct(None, connection, false).await?)
}
