//! Copies every table from one database to another of the same schema, whichever kind each is.

use drover_model::text::joined;
use sqlx::any::AnyRow;
use sqlx::{AnyConnection, AssertSqlSafe, Row, query, query_as, query_scalar, raw_sql};
use tokio_stream::StreamExt;

use super::StoreError;
use super::connect::connect;
use super::schema::{is_sqlite, migrate};

const ROWS_AT_ONCE: usize = 200;
/// Scripts and environments may be megabytes each.
const CONTENTS_AT_ONCE: usize = 16;
/// Postgres draws their ids from a sequence.
const NUMBERED: [&str; 2] = ["timeline", "audit"];

struct Table {
    name: String,
    /// Each with its type in SQLite.
    columns: Vec<(String, String)>,
}

/// From the migrations themselves, so that none is forgotten and no table of the site's own is taken along.
async fn tables_of(schema: i64) -> Result<Vec<Table>, StoreError> {
    let mut model = connect("sqlite::memory:").await?;
    migrate(&mut model, schema).await?;
    let sql = "SELECT name FROM sqlite_master WHERE type = 'table'
               AND name NOT IN ('_sqlx_migrations', 'sqlite_sequence', 'leadership')";
    let mut tables = Vec::new();
    for name in query_scalar::<_, String>(sql).fetch_all(&mut model).await? {
        let columns =
            query_as("SELECT name, type FROM pragma_table_info($1)").bind(&name).fetch_all(&mut model).await?;
        tables.push(Table { name, columns });
    }
    Ok(tables)
}

/// It reads one instant of `source`, while others go on writing, and replaces what `target` holds. The caller has
/// begun a transaction there.
pub(super) async fn copy_tables(
    source: &mut AnyConnection,
    target: &mut AnyConnection,
    schema: i64,
) -> Result<(), StoreError> {
    let begin = if is_sqlite(source) { "BEGIN" } else { "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY" };
    raw_sql(begin).execute(&mut *source).await?;
    for table in tables_of(schema).await? {
        let name = &table.name;
        raw_sql(AssertSqlSafe(format!("DELETE FROM {name}"))).execute(&mut *target).await?;
        let at_once = if name == "contents" { CONTENTS_AT_ONCE } else { ROWS_AT_ONCE };
        let select = AssertSqlSafe(format!("SELECT {} FROM {name}", table.column_list()));
        let (mut rows, mut batch) = (query(select).fetch(&mut *source), Vec::new());
        while let Some(row) = rows.try_next().await? {
            batch.push(row);
            if batch.len() == at_once {
                table.insert(target, &std::mem::take(&mut batch)).await?;
            }
        }
        table.insert(target, &batch).await?;
        if NUMBERED.contains(&name.as_str()) && !is_sqlite(target) {
            let sql = format!("SELECT setval(pg_get_serial_sequence('{name}', 'id'), max(id)) FROM {name}");
            raw_sql(AssertSqlSafe(sql)).execute(&mut *target).await?;
        }
    }
    Ok(raw_sql("COMMIT").execute(source).await.map(drop)?)
}

impl Table {
    fn column_list(&self) -> String {
        joined(self.columns.iter().map(|(name, _)| name), ", ")
    }

    async fn insert(&self, target: &mut AnyConnection, rows: &[AnyRow]) -> Result<(), StoreError> {
        if rows.is_empty() {
            return Ok(());
        }
        let width = self.columns.len();
        let places = |row: usize| joined((1..=width).map(|column| format!("${}", row * width + column)), ",");
        let values = joined((0..rows.len()).map(places), "),(");
        let overriding = if is_sqlite(target) { "" } else { "OVERRIDING SYSTEM VALUE" };
        let sql = format!("INSERT INTO {} ({}) {overriding} VALUES ({values})", self.name, self.column_list());
        let mut insert = query(AssertSqlSafe(sql));
        for row in rows {
            for (index, (_, kind)) in self.columns.iter().enumerate() {
                insert = match kind.as_str() {
                    "INTEGER" => insert.bind(row.try_get::<Option<i64>, _>(index)?),
                    "REAL" => insert.bind(row.try_get::<Option<f64>, _>(index)?),
                    "BLOB" => insert.bind(row.try_get::<Option<Vec<u8>>, _>(index)?),
                    _ => insert.bind(row.try_get::<Option<String>, _>(index)?),
                };
            }
        }
        Ok(insert.execute(target).await.map(drop)?)
    }
}
