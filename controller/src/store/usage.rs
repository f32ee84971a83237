//! What associations and QOS have used.

use drover_model::accounts::Resource;
use drover_model::sharing::{Consumption, Payer};
use serde_json::{from_str, to_string};
use sqlx::{AnyConnection, query, query_as};

use super::rows::{Cell, OnConflict, Table, json, number, text};
use super::write::column;
use super::{Store, StoreError};
use crate::core::Changes;

const USAGE: Table<7> = Table {
    name: "usage",
    columns: ["payer", "account", "user_name", "qos", "as_of", "billing_seconds", "record"],
    on_conflict: OnConflict::Update { key: "payer", columns: &["as_of", "billing_seconds", "record"] },
};

impl Store {
    pub(super) async fn usage(&self) -> Result<Vec<(Payer, Consumption)>, StoreError> {
        let rows: Vec<(String, String)> =
            query_as("SELECT payer, record FROM usage").fetch_all(&self.readers()).await?;
        rows.iter().map(|(payer, record)| Ok((from_str(payer)?, from_str(record)?))).collect()
    }
}

pub(super) async fn put_usage(connection: &mut AnyConnection, changes: &Changes) -> Result<(), StoreError> {
    let mut rows = Vec::new();
    for (payer, used) in &changes.usage {
        match used {
            Some(used) => rows.push(usage_row(payer, used)?),
            None => {
                query("DELETE FROM usage WHERE payer = $1").bind(to_string(payer)?).execute(&mut *connection).await?;
            }
        }
    }
    USAGE.put(connection, rows, Ok).await
}

fn usage_row(payer: &Payer, used: &Consumption) -> Result<[Cell<'static>; 7], StoreError> {
    let (account, user, qos) = match payer {
        Payer::Association(key) => (Some(key.account.as_str()), key.user.as_deref(), None),
        Payer::Qos(name) => (None, None, Some(name.as_str())),
    };
    let [account, user, qos] = [account, user, qos].map(|name| text(name.map(column)));
    let billed = number(used.of(Some(&Resource::Billing)) as i64);
    Ok([json(payer)?, account, user, qos, number(used.at.0), billed, json(used)?])
}
