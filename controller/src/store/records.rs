//! The rows of jobs, attempts, steps and nodes: each has its whole record, and some columns to search by.

use drover_model::text::joined;
use drover_model::{AttemptId, Job, Node, Step};

use super::rows::{Cell, OnConflict, Table, json, number, text};
use super::write::column;
use super::{StoreError, signed};

type Row<const COLUMNS: usize> = Result<[Cell<'static>; COLUMNS], StoreError>;

#[rustfmt::skip]
pub const JOBS: Table<15> = Table {
    name: "jobs",
    columns: [
        "id", "name", "uid", "user_name", "partition_name", "account", "state", "restarts", "submitted_at", "ended_at",
        "record", "array_id", "array_indices", "first_index", "last_index",
    ],
    on_conflict: OnConflict::Update {
        key: "id",
        columns: &[
            "name", "partition_name", "account", "state", "restarts", "ended_at", "record", "array_indices",
            "first_index", "last_index",
        ],
    },
};

pub fn job_row(job: &Job) -> Row<15> {
    let indices = job.array.as_ref().map(|array| &array.indices);
    Ok([
        number(signed(job.id.0)),
        text(column(&job.spec.name)),
        number(i64::from(job.owner.uid)),
        text(column(&job.owner.name)),
        text(column(job.partition())),
        text(job.spec.account.as_deref().map(column)),
        text(job.state().name().to_owned()),
        number(i64::from(job.restarts)),
        number(job.submitted.0),
        number(job.ended().filter(|_| job.state().has_ended()).map(|at| at.0)),
        json(job)?,
        number(job.array.as_ref().map(|array| signed(array.id.0))),
        text(indices.cloned().map(String::from)),
        number(indices.map(|indices| i64::from(indices.first()))),
        number(indices.map(|indices| i64::from(indices.last()))),
    ])
}

#[rustfmt::skip]
pub const ATTEMPTS: Table<10> = Table {
    name: "attempts",
    columns: [
        "job_id", "number", "state", "node_list", "started_at", "ended_at", "exit_code", "exit_signal", "ending",
        "record",
    ],
    on_conflict: OnConflict::Update {
        key: "job_id, number",
        columns: &["state", "ended_at", "exit_code", "exit_signal", "ending", "record"],
    },
};

/// For a job that has one.
pub fn attempt_row(job: &Job) -> Row<10> {
    Ok([
        number(signed(job.id.0)),
        number(i64::from(job.restarts)),
        text(job.state().name().to_owned()),
        text(job.node_list()),
        number(job.started().map(|at| at.0)),
        number(job.ended().map(|at| at.0)),
        number(i64::from(job.exit().code)),
        number(i64::from(job.exit().signal)),
        text(job.ending.as_ref().map(serde_json::to_string).transpose()?),
        json(&job.attempt)?,
    ])
}

#[rustfmt::skip]
pub const STEPS: Table<11> = Table {
    name: "steps",
    columns: [
        "job_id", "attempt", "step", "name", "state", "node_list", "started_at", "ended_at", "exit_code", "exit_signal",
        "record",
    ],
    on_conflict: OnConflict::Update {
        key: "job_id, attempt, step",
        columns: &["state", "ended_at", "exit_code", "exit_signal", "record"],
    },
};

pub fn step_row(attempt: AttemptId, step: &Step) -> Row<11> {
    Ok([
        number(signed(attempt.job.0)),
        number(i64::from(attempt.number)),
        text(step.id.to_string()),
        text(column(&step.name)),
        text(step.state().name().to_owned()),
        text(step.node_list()),
        number(step.started.0),
        number(step.ended().map(|at| at.0)),
        number(i64::from(step.exit.code)),
        number(i64::from(step.exit.signal)),
        json(step)?,
    ])
}

pub const NODES: Table<7> = Table {
    name: "nodes",
    columns: ["name", "cpus", "memory_mb", "gpus", "features", "reason", "record"],
    on_conflict: OnConflict::Update {
        key: "name",
        columns: &["cpus", "memory_mb", "gpus", "features", "reason", "record"],
    },
};

pub fn node_row(node: &Node) -> Row<7> {
    Ok([
        text(node.name.to_string()),
        number(i64::from(node.resources.cpus)),
        number(signed(node.resources.memory.0)),
        number(i64::from(node.resources.gpus)),
        text(joined(node.features(), ",")),
        text(node.reason().as_deref().map(column)),
        json(node)?,
    ])
}
