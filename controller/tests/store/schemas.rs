//! Databases of earlier and of later releases.

use drover_controller::store::{self, SCHEMA, migrate, sqlite_file};
use drover_model::timeline::{Entry, EntryKind};
use drover_transport::tls::{fingerprint, hex};

use super::*;

const MIGRATIONS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../migrations");
/// Whoever adds a migration adds the rows of the schema before it.
const LAST_STORED: (i64, &str) = (10, include_str!("schema-10.sql"));

#[test]
fn no_migration_has_been_edited_or_taken_away() {
    let listed = std::fs::read_to_string(format!("{MIGRATIONS}/checksums")).unwrap();
    for (sum, file) in listed.lines().map(|line| line.split_once("  ").unwrap()) {
        assert_eq!(hex(&fingerprint(&std::fs::read(format!("{MIGRATIONS}/{file}")).unwrap())), sum, "{file}");
    }
    assert_eq!(listed.lines().count() as i64, 2 * SCHEMA, "add the new migration to migrations/checksums");
}

async fn create(url: &str, schema: i64) -> AnyConnection {
    if let Some(file) = sqlite_file(url).unwrap() {
        std::fs::create_dir_all(file.parent().unwrap()).unwrap();
        std::fs::File::create(file).unwrap();
    }
    let mut connection = connect(url).await;
    migrate(&mut connection, schema).await.unwrap();
    connection
}

/// The stored rows, in as many tables and columns as `schema` has.
pub async fn stored_database(dir: &std::path::Path, schema: i64) -> String {
    let [whole, cut] = ["whole", "cut"].map(|name| dir.join(format!("{name}-{schema}.db")));
    sqlx::raw_sql(LAST_STORED.1).execute(&mut create(&sqlite_url(&whole), LAST_STORED.0).await).await.unwrap();
    let mut connection = create(&sqlite_url(&cut), schema).await;
    let sql = "SELECT 'DELETE FROM ' || tables.name || '; INSERT INTO ' || tables.name || ' SELECT ' || group_concat(own.name)
                   || ' FROM whole.' || tables.name || ';'
               FROM sqlite_master AS tables, pragma_table_info(tables.name) AS own
               WHERE tables.type = 'table' AND tables.name NOT IN ('_sqlx_migrations', 'sqlite_sequence') GROUP BY tables.name";
    let fills: Vec<String> = sqlx::query_scalar(sql).fetch_all(&mut connection).await.unwrap();
    let sql = format!("ATTACH '{}' AS whole; {}", whole.display(), fills.concat());
    sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut connection).await.unwrap();
    sqlite_url(&cut)
}

pub async fn every_earlier_schema_opens_whole(url: &str) {
    assert_eq!(LAST_STORED.0, SCHEMA - 1, "store a database of the schema before the newest");
    let dir = tempfile::tempdir().unwrap();
    for schema in 1..SCHEMA {
        let mut old = stored_database(dir.path(), schema).await;
        if sqlite_file(url).unwrap().is_none() {
            let source = std::mem::replace(&mut old, new_postgres_database().await);
            store::copy(&source, &old).await.unwrap();
        }
        assert_eq!(count(&old, "_sqlx_migrations").await, schema);
        let (store, epoch) = open(&old).await;
        let stored = store.load().await.unwrap();
        let jobs =
            Vec::from_iter(stored.jobs.iter().map(|job| (job.spec.name.as_str(), job.count(), job.steps().len())));
        assert_eq!(jobs, [("held", 1, 0), ("array", 5, 0), ("waits", 1, 0), ("runs", 1, 2)], "schema {schema}");
        assert_eq!((stored.last_job_id, stored.nodes[1].reason()), (5, Some("fans".into())));
        assert_eq!(
            (stored.site.amendments.len(), stored.site.reservations.len()),
            if schema < 2 { (0, 0) } else { (1, 1) }
        );
        assert_eq!(stored.accounts.qos.contains_key("quick"), schema >= 7);
        let ended = store.records(&[JobId(1)], Which { ended_steps: true, earlier_attempts: true }).await.unwrap();
        assert_eq!((ended[0].job.exit(), ended[0].steps.len()), (Exit::code(3), 2));
        assert!(store.payload(JobId(5)).await.unwrap().script.ends_with(b"srun sleep 60\n"));
        let timeline = vec![Entry::new(Timestamp(1), EntryKind::Join, "")];
        store.commit(epoch, &Changes { timeline, ..saving(&[running(6)]) }).await.unwrap();
    }
}

pub async fn a_database_of_a_newer_release_is_refused_untouched(url: &str) {
    create(url, 1).await.close().await.unwrap();
    execute(url, "INSERT INTO _sqlx_migrations SELECT 9999, description, installed_on, success, checksum, 0 FROM _sqlx_migrations").await;
    let bytes = || sqlite_file(url).unwrap().map(|file| std::fs::read(file).unwrap());
    let before = bytes();
    assert!(matches!(Store::open(url).await, Err(StoreError::Newer(9999))));
    assert!(matches!(store::Desk::open(url).await, Err(StoreError::Newer(9999))));
    assert!(bytes() == before && count(url, "_sqlx_migrations").await == 2);
}

/// The rows are those that the first schema wrote for `sample`. They are never edited: a renamed field must fail here.
pub async fn the_first_schema_still_opens(url: &str) {
    create(url, 1).await;
    execute(url, include_str!("schema-1.sql")).await;

    let (store, epoch) = open(url).await;
    assert_eq!(store.load().await.unwrap(), sample().1);
    assert_eq!(store.job_with_key(1, "b").await.unwrap(), Some(JobId(2)));
    let over = ended(running(2), 4000, Cause::Exited(Exit::SUCCESS));
    store.commit(epoch, &saving(std::slice::from_ref(&over))).await.unwrap();
    assert_eq!(store.outcomes(&[JobRef::whole(JobId(2))]).await.unwrap(), Vec::from_iter(Outcome::of(&over)));
}
