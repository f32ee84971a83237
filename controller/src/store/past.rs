//! What nodes have offered, and the reservations that are over.

use drover_model::report::Availability;
use drover_model::{Reservation, Timestamp};
use sqlx::{AnyConnection, query, query_as, query_scalar};

use super::write::column;
use super::{Store, StoreError};
use crate::core::Changes;

pub(super) async fn put_past(connection: &mut AnyConnection, changes: &Changes) -> Result<(), StoreError> {
    for record in &changes.availability {
        put_availability(connection, record).await?;
    }
    for reservation in &changes.past_reservations {
        put_past_reservation(connection, reservation).await?;
    }
    Ok(())
}

async fn put_availability(connection: &mut AnyConnection, it: &Availability) -> Result<(), StoreError> {
    let sql = "INSERT INTO availability (node, since, resources, in_service) VALUES ($1, $2, $3, $4)
               ON CONFLICT (node, since) DO UPDATE SET resources = $3, in_service = $4";
    let insert = query(sql).bind(it.node.as_str()).bind(it.since.0).bind(it.size.to_string());
    insert.bind(i64::from(it.is_in_service)).execute(connection).await?;
    Ok(())
}

async fn put_past_reservation(connection: &mut AnyConnection, it: &Reservation) -> Result<(), StoreError> {
    let sql = "INSERT INTO past_reservations (name, starts_at, ends_at, record) VALUES ($1, $2, $3, $4)";
    let insert = query(sql).bind(column(&it.name)).bind(it.start.0).bind(it.end.0);
    insert.bind(serde_json::to_string(it)?).execute(connection).await?;
    Ok(())
}

impl Store {
    /// The records that bear on the period, by node and then by time.
    pub async fn availability(&self, start: Timestamp, end: Timestamp) -> Result<Vec<Availability>, StoreError> {
        let sql = "SELECT node, since, resources, in_service FROM availability a WHERE since < $2 AND NOT EXISTS
                       (SELECT 1 FROM availability b WHERE b.node = a.node AND b.since > a.since AND b.since <= $1)
                   ORDER BY node, since";
        let rows: Vec<(String, i64, String, i64)> =
            query_as(sql).bind(start.0).bind(end.0).fetch_all(&self.readers()).await?;
        let record = |(node, since, size, in_service): (String, i64, String, i64)| {
            Ok(Availability {
                node: node.parse()?,
                since: Timestamp(since),
                size: size.parse()?,
                is_in_service: in_service != 0,
            })
        };
        let records = rows.into_iter().map(record).collect::<Result<_, drover_model::SpellingError>>();
        records.map_err(|error| StoreError::Record(serde::de::Error::custom(error)))
    }

    /// Those that touch the period, be they over or not.
    pub async fn reservations_in(&self, start: Timestamp, end: Timestamp) -> Result<Vec<Reservation>, StoreError> {
        let sql = "SELECT record FROM past_reservations WHERE ends_at > $1 AND starts_at < $2 UNION ALL
                   SELECT record FROM reservations WHERE ends_at > $1 AND starts_at < $2";
        let records: Vec<String> = query_scalar(sql).bind(start.0).bind(end.0).fetch_all(&self.readers()).await?;
        let mut all = records.iter().map(|it| serde_json::from_str(it)).collect::<Result<Vec<Reservation>, _>>()?;
        all.sort_by(|a, b| (a.start, &a.name).cmp(&(b.start, &b.name)));
        Ok(all)
    }
}
