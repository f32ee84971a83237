//! Commits.

use drover_model::text::joined;
use drover_model::{AttemptId, Job, Node, Step, hostlist};
use drover_transport::tls::{fingerprint, hex};
use sqlx::{AnyConnection, query};

use super::accounts::put_accounts;
use super::timeline::put_entry;
use super::usage::put_usage;
use super::{Epoch, Store, StoreError, signed};
use crate::core::{Changes, Receipt, Site};

impl Store {
    /// Stores all of the changes or none, and returns once they are on disk.
    pub async fn commit(&self, epoch: Epoch, changes: &Changes) -> Result<(), StoreError> {
        let mut transaction = self.writer().begin().await?;
        check_epoch(&mut transaction, epoch, changes.jobs.keys().next_back().map_or(0, |id| id.0)).await?;
        for receipt in &changes.submissions {
            put_submission(&mut transaction, receipt).await?;
        }
        for job in changes.jobs.values() {
            put_job(&mut transaction, job).await?;
        }
        for job in changes.attempts.values() {
            put_attempt(&mut transaction, job).await?;
        }
        for ((attempt, _), step) in &changes.steps {
            put_step(&mut transaction, *attempt, step).await?;
        }
        super::roster::put_roster(&mut transaction, &changes.roster).await?;
        for (payer, used) in &changes.usage {
            put_usage(&mut transaction, payer, used.as_deref()).await?;
        }
        for node in changes.nodes.values() {
            put_node(&mut transaction, node).await?;
        }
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

async fn put_submission(connection: &mut AnyConnection, receipt: &Receipt) -> Result<(), StoreError> {
    let sql = "INSERT INTO submissions (job_id, uid, submission_key, script, arguments, environment)
               VALUES ($1, $2, $3, $4, $5, $6)";
    let mut insert = query(sql).bind(signed(receipt.job.0)).bind(i64::from(receipt.uid)).bind(receipt.key.as_str());
    let parts =
        receipt.payload.as_ref().map(|payload| [&payload.script, &payload.arguments, &payload.environment].map(Some));
    for part in parts.unwrap_or_default() {
        let digest = part.map(|content| hex(&fingerprint(content)));
        if let Some((digest, content)) = digest.as_deref().zip(part) {
            let sql = "INSERT INTO contents (digest, content) VALUES ($1, $2) ON CONFLICT DO NOTHING";
            query(sql).bind(digest).bind(content.as_slice()).execute(&mut *connection).await?;
        }
        insert = insert.bind(digest);
    }
    insert.execute(connection).await?;
    Ok(())
}

async fn put_job(connection: &mut AnyConnection, job: &Job) -> Result<(), StoreError> {
    let sql = "INSERT INTO jobs
                   (id, name, uid, user_name, partition_name, account, state, restarts, submitted_at, ended_at, record,
                    array_id, array_indices, first_index, last_index)
               VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15)
               ON CONFLICT (id) DO UPDATE
               SET name = $2, partition_name = $5, account = $6, state = $7, restarts = $8, ended_at = $10,
                   record = $11, array_indices = $13, first_index = $14, last_index = $15";
    let indices = job.array.as_ref().map(|array| &array.indices);
    query(sql)
        .bind(signed(job.id.0))
        .bind(column(&job.spec.name))
        .bind(i64::from(job.owner.uid))
        .bind(column(&job.owner.name))
        .bind(column(job.partition()))
        .bind(job.spec.account.as_deref().map(column))
        .bind(job.state().name())
        .bind(i64::from(job.restarts))
        .bind(job.submitted.0)
        .bind(job.ended().filter(|_| job.state().has_ended()).map(|at| at.0))
        .bind(serde_json::to_string(job)?)
        .bind(job.array.as_ref().map(|array| signed(array.id.0)))
        .bind(indices.cloned().map(String::from))
        .bind(indices.map(|indices| i64::from(indices.first())))
        .bind(indices.map(|indices| i64::from(indices.last())))
        .execute(connection)
        .await?;
    Ok(())
}

async fn put_attempt(connection: &mut AnyConnection, job: &Job) -> Result<(), StoreError> {
    let Some(attempt) = &job.attempt else { return Ok(()) };
    let sql = "INSERT INTO attempts
                   (job_id, number, state, node_list, started_at, ended_at, exit_code, exit_signal, ending, record)
               VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)
               ON CONFLICT (job_id, number) DO UPDATE
               SET state = $3, ended_at = $6, exit_code = $7, exit_signal = $8, ending = $9, record = $10";
    query(sql)
        .bind(signed(job.id.0))
        .bind(i64::from(job.restarts))
        .bind(job.state().name())
        .bind(job.node_list())
        .bind(attempt.started.0)
        .bind(job.ended().map(|at| at.0))
        .bind(i64::from(job.exit().code))
        .bind(i64::from(job.exit().signal))
        .bind(job.ending.as_ref().map(serde_json::to_string).transpose()?)
        .bind(serde_json::to_string(attempt)?)
        .execute(connection)
        .await?;
    Ok(())
}

async fn put_step(connection: &mut AnyConnection, attempt: AttemptId, step: &Step) -> Result<(), StoreError> {
    let sql = "INSERT INTO steps
                   (job_id, attempt, step, name, state, node_list, started_at, ended_at, exit_code, exit_signal, record)
               VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)
               ON CONFLICT (job_id, attempt, step) DO UPDATE
               SET state = $5, ended_at = $8, exit_code = $9, exit_signal = $10, record = $11";
    query(sql)
        .bind(signed(attempt.job.0))
        .bind(i64::from(attempt.number))
        .bind(step.id.to_string())
        .bind(column(&step.name))
        .bind(step.state().name())
        .bind(step.node_list())
        .bind(step.started.0)
        .bind(step.ended().map(|at| at.0))
        .bind(i64::from(step.exit.code))
        .bind(i64::from(step.exit.signal))
        .bind(serde_json::to_string(step)?)
        .execute(connection)
        .await?;
    Ok(())
}

async fn put_node(connection: &mut AnyConnection, node: &Node) -> Result<(), StoreError> {
    let sql = "INSERT INTO nodes (name, cpus, memory_mb, gpus, features, reason, record)
               VALUES ($1, $2, $3, $4, $5, $6, $7)
               ON CONFLICT (name) DO UPDATE
               SET cpus = $2, memory_mb = $3, gpus = $4, features = $5, reason = $6, record = $7";
    query(sql)
        .bind(node.name.as_str())
        .bind(i64::from(node.resources.cpus))
        .bind(signed(node.resources.memory.0))
        .bind(i64::from(node.resources.gpus))
        .bind(joined(node.features(), ","))
        .bind(node.reason().as_deref().map(column))
        .bind(serde_json::to_string(node)?)
        .execute(connection)
        .await?;
    Ok(())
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
