//! What associations and QOS have used.

use drover_model::accounts::Resource;
use drover_model::sharing::{Consumption, Payer};
use serde_json::{from_str, to_string};
use sqlx::{AnyConnection, query, query_as};

use super::write::column;
use super::{Store, StoreError};

impl Store {
    pub(super) async fn usage(&self) -> Result<Vec<(Payer, Consumption)>, StoreError> {
        let rows: Vec<(String, String)> =
            query_as("SELECT payer, record FROM usage").fetch_all(&self.readers()).await?;
        rows.iter().map(|(payer, record)| Ok((from_str(payer)?, from_str(record)?))).collect()
    }
}

pub(super) async fn put_usage(
    connection: &mut AnyConnection,
    payer: &Payer,
    used: Option<&Consumption>,
) -> Result<(), StoreError> {
    let Some(used) = used else {
        query("DELETE FROM usage WHERE payer = $1").bind(to_string(payer)?).execute(connection).await?;
        return Ok(());
    };
    let sql = "INSERT INTO usage (payer, account, user_name, qos, as_of, billing_seconds, record)
               VALUES ($1, $2, $3, $4, $5, $6, $7)
               ON CONFLICT (payer) DO UPDATE SET as_of = $5, billing_seconds = $6, record = $7";
    let (account, user, qos) = match payer {
        Payer::Association(key) => (Some(key.account.as_str()), key.user.as_deref(), None),
        Payer::Qos(name) => (None, None, Some(name.as_str())),
    };
    query(sql)
        .bind(to_string(payer)?)
        .bind(account.map(column))
        .bind(user.map(column))
        .bind(qos.map(column))
        .bind(used.at.0)
        .bind(used.of(Some(&Resource::Billing)) as i64)
        .bind(to_string(used)?)
        .execute(connection)
        .await?;
    Ok(())
}
