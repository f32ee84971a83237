//! Writes many rows with one statement, since each statement is a round trip to a server or a thread.

use drover_model::text::joined;
use sqlx::{AnyConnection, AssertSqlSafe, query};

use super::StoreError;
use super::schema::is_sqlite;

/// The numbers of rows that a statement may have. They are few, so that all stay prepared.
const SIZES: [usize; 4] = [128, 16, 4, 1];

pub enum Cell<'a> {
    Number(Option<i64>),
    Text(Option<String>),
    Bytes(&'a [u8]),
}

pub fn number<'a>(number: impl Into<Option<i64>>) -> Cell<'a> {
    Cell::Number(number.into())
}

pub fn text<'a>(text: impl Into<Option<String>>) -> Cell<'a> {
    Cell::Text(text.into())
}

pub fn json<'a>(record: &impl serde::Serialize) -> Result<Cell<'a>, StoreError> {
    Ok(text(serde_json::to_string(record)?))
}

pub struct Table<const COLUMNS: usize> {
    pub name: &'static str,
    pub columns: [&'static str; COLUMNS],
    pub on_conflict: OnConflict,
}

pub enum OnConflict {
    Fail,
    Keep,
    /// No two rows of one call may have the same key.
    Update {
        key: &'static str,
        columns: &'static [&'static str],
    },
}

impl<const COLUMNS: usize> Table<COLUMNS> {
    pub async fn put<'a, T>(
        &self,
        connection: &mut AnyConnection,
        items: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator>,
        row_of: fn(T) -> Result<[Cell<'a>; COLUMNS], StoreError>,
    ) -> Result<(), StoreError> {
        let mut rows = items.into_iter();
        while let Some(size) = SIZES.into_iter().find(|size| *size <= rows.len()) {
            let mut insert = query(AssertSqlSafe(self.statement(size, is_sqlite(connection))));
            for row in rows.by_ref().take(size) {
                insert = row_of(row)?.into_iter().fold(insert, |insert, cell| match cell {
                    Cell::Number(number) => insert.bind(number),
                    Cell::Text(text) => insert.bind(text),
                    Cell::Bytes(bytes) => insert.bind(bytes),
                });
            }
            insert.execute(&mut *connection).await?;
        }
        Ok(())
    }

    fn statement(&self, rows: usize, is_for_sqlite: bool) -> String {
        // SQLite takes `$1` for a name, and searches all names for each.
        let values = match is_for_sqlite {
            true => vec![["?"; COLUMNS].join(","); rows].join("),("),
            false => joined(
                (0..rows).map(|row| format!("${}", joined((1..=COLUMNS).map(|it| row * COLUMNS + it), ",$"))),
                "),(",
            ),
        };
        let on_conflict = match self.on_conflict {
            OnConflict::Fail => String::new(),
            OnConflict::Keep => "ON CONFLICT DO NOTHING".into(),
            OnConflict::Update { key, columns } => {
                let changes = joined(columns.iter().map(|column| format!("{column} = excluded.{column}")), ", ");
                format!("ON CONFLICT ({key}) DO UPDATE SET {changes}")
            }
        };
        format!("INSERT INTO {} ({}) VALUES ({values}) {on_conflict}", self.name, self.columns.join(", "))
    }
}
