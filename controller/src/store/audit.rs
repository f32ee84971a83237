//! The table of administrators' deeds.

use drover_model::audit::{AuditQuery, Deed};
use drover_model::text::joined;
use sqlx::{AnyConnection, AssertSqlSafe, query, query_as};

use super::write::column;
use super::{Store, StoreError};

pub(super) async fn put_deed(connection: &mut AnyConnection, deed: &Deed) -> Result<(), StoreError> {
    let sql = "INSERT INTO audit (happened_at, uid, user_name, host, action, object, detail, record)
               VALUES ($1, $2, $3, $4, $5, $6, $7, $8)";
    let insert = query(sql).bind(deed.at.0).bind(i64::from(deed.user.uid));
    let texts = [&deed.user.name, &deed.host, &deed.action, &deed.object, &deed.detail];
    let insert = texts.into_iter().fold(insert, |insert, text| insert.bind(column(text)));
    insert.bind(serde_json::to_string(deed)?).execute(connection).await?;
    Ok(())
}

impl Store {
    /// The id after which the answer to `wanted` begins.
    pub async fn audit_start(&self, wanted: &AuditQuery) -> Result<i64, StoreError> {
        let Some(last) = wanted.last else { return Ok(0) };
        let too_old = self.audit_rows(wanted, 0, &format!("DESC LIMIT 1 OFFSET {last}")).await?;
        Ok(too_old.first().map_or(0, |row| row.0))
    }

    /// The first deeds after an id, each with its own.
    pub async fn audit_page(&self, wanted: &AuditQuery, after: i64) -> Result<Vec<(i64, Deed)>, StoreError> {
        let rows = self.audit_rows(wanted, after, &format!("LIMIT {}", Store::PAGE)).await?;
        rows.into_iter().map(|(id, record)| Ok((id, serde_json::from_str(&record)?))).collect()
    }

    /// Only numbers and fixed text are put into the statement.
    async fn audit_rows(&self, wanted: &AuditQuery, after: i64, cut: &str) -> Result<Vec<(i64, String)>, StoreError> {
        let mut texts: Vec<String> = wanted.users.iter().map(|user| column(user)).collect();
        let users = joined((1..=texts.len()).map(|number| format!("user_name = ${number}")), " OR ");
        let first = texts.len() + 1;
        texts.extend(wanted.actions.iter().map(|words| pattern_for(words)));
        let has_words = |number| format!("' ' || lower(action) || ' ' LIKE ${number} ESCAPE '!'");
        let actions = joined((first..=texts.len()).map(has_words), " OR ");
        let conditions = [
            Some(format!("id > {after}")),
            wanted.since.map(|since| format!("happened_at >= {}", since.0)),
            wanted.until.map(|until| format!("happened_at <= {}", until.0)),
            (!users.is_empty()).then(|| format!("({users})")),
            (!actions.is_empty()).then(|| format!("({actions})")),
        ];
        let conditions = joined(conditions.into_iter().flatten(), " AND ");
        let sql = format!("SELECT id, record FROM audit WHERE {conditions} ORDER BY id {cut}");
        let select = query_as(AssertSqlSafe(sql)).persistent(false);
        let select = texts.iter().fold(select, |select, text| select.bind(text.as_str()));
        Ok(select.fetch_all(&self.readers()).await?)
    }
}

fn pattern_for(words: &str) -> String {
    format!("% {} %", column(words).to_lowercase().replace('!', "!!").replace('%', "!%").replace('_', "!_"))
}
