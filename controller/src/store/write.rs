//! Commits.

use drover_model::hostlist;
use sqlx::{AnyConnection, Connection, query};

use super::accounts::put_accounts;
use super::records::{ATTEMPTS, JOBS, NODES, STEPS, attempt_row, job_row, node_row, step_row};
use super::submissions::put_submissions;
use super::timeline::put_entry;
use super::usage::put_usage;
use super::{Epoch, Store, StoreError, signed};
use crate::core::{Changes, Site};

impl Store {
    /// Stores all of the changes or none, and returns once they are on disk.
    pub async fn commit(&self, epoch: Epoch, changes: &Changes) -> Result<(), StoreError> {
        self.with_writer(async |connection| put_changes(connection, epoch, changes).await).await
    }
}

async fn put_changes(connection: &mut AnyConnection, epoch: Epoch, changes: &Changes) -> Result<(), StoreError> {
    let mut transaction = connection.begin().await?;
    check_epoch(&mut transaction, epoch, changes.jobs.keys().next_back().map_or(0, |id| id.0)).await?;
    put_submissions(&mut transaction, &changes.submissions).await?;
    JOBS.put(&mut transaction, changes.jobs.values(), |job| job_row(job)).await?;
    ATTEMPTS.put(&mut transaction, changes.attempts.values(), |job| attempt_row(job)).await?;
    STEPS.put(&mut transaction, &changes.steps, |((attempt, _), step)| step_row(*attempt, step)).await?;
    super::roster::put_roster(&mut transaction, &changes.roster).await?;
    put_usage(&mut transaction, changes).await?;
    NODES.put(&mut transaction, changes.nodes.values(), |node| node_row(node)).await?;
    if let Some(revision) = &changes.accounts {
        put_accounts(&mut transaction, revision).await?;
    }
    if let Some(site) = &changes.site {
        put_site(&mut transaction, site).await?;
    }
    super::past::put_past(&mut transaction, changes).await?;
    for entry in &changes.timeline {
        put_entry(&mut transaction, entry).await?;
    }
    for deed in &changes.deeds {
        super::audit::put_deed(&mut transaction, deed).await?;
    }
    Ok(transaction.commit().await?)
}

/// It begins every transaction, and notes the highest job id in it.
pub(super) async fn check_epoch(connection: &mut AnyConnection, epoch: Epoch, job_id: u64) -> Result<(), StoreError> {
    let sql = "UPDATE controller SET last_job_id = CASE WHEN last_job_id < $1 THEN $1 ELSE last_job_id END
               WHERE epoch = $2";
    match query(sql).bind(signed(job_id)).bind(epoch.0).execute(connection).await?.rows_affected() {
        1 => Ok(()),
        _ => Err(StoreError::Replaced),
    }
}

/// Postgres refuses NUL in text, and one refused row would fail everyone's commit. The record keeps it, escaped.
pub(super) fn column(text: &str) -> String {
    text.replace('\0', "\u{fffd}")
}

/// It is small and seldom changes, so it is written whole.
async fn put_site(connection: &mut AnyConnection, site: &Site) -> Result<(), StoreError> {
    for sql in ["DELETE FROM amendments", "DELETE FROM reservations"] {
        query(sql).execute(&mut *connection).await?;
    }
    for (amendment, position) in site.amendments.iter().zip(0i64..) {
        query("INSERT INTO amendments (position, name, setting, value, record) VALUES ($1, $2, $3, $4, $5)")
            .bind(position)
            .bind(column(&amendment.name))
            .bind(column(&amendment.key))
            .bind(column(&amendment.value))
            .bind(serde_json::to_string(amendment)?)
            .execute(&mut *connection)
            .await?;
    }
    for reservation in &site.reservations {
        query("INSERT INTO reservations (name, starts_at, ends_at, node_list, record) VALUES ($1, $2, $3, $4, $5)")
            .bind(column(&reservation.name))
            .bind(reservation.start.0)
            .bind(reservation.end.0)
            .bind(hostlist::compress(&reservation.nodes))
            .bind(serde_json::to_string(reservation)?)
            .execute(&mut *connection)
            .await?;
    }
    Ok(())
}
