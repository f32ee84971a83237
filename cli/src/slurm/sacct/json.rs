//! `sacct --json`: records in the schema of Slurm's accounting, which is not that of its queue.

use drover_model::api::JobRecord;
use drover_model::{Cause, Job, Memory, Step, Timestamp};
use serde_json::{Value, json};

use super::row::{Flag, Row, View, reason};
use crate::slurm::accounting::rdma;
use crate::slurm::accounting::trackable::{Amounts, RDMA, Trackable};
use crate::slurm::accounting::usage::{INWARD, Measure, OUTWARD, StepRow, Summary, rdma_amount};
use crate::slurm::json::{exit, instant, merged, minutes, number, or_empty, set, unset};
use crate::slurm::{people, summary};

pub fn body(records: &[JobRecord], view: &View) -> Value {
    json!({"jobs": Value::from_iter(records.iter().map(|record| job(record, view)))})
}

fn job(record: &JobRecord, view: &View) -> Value {
    let row = Row::new(record, None, view);
    let steps = record.steps.iter().map(|it| {
        let row = Row::new(record, Some(it), view);
        merged([step(&row, it), rdma::json(row.rdma())])
    });
    merged([
        identity(&row),
        request(&row),
        outcome(&row),
        rdma::json(row.rdma()),
        json!({"steps": Value::from_iter(steps)}),
    ])
}

fn identity(row: &Row) -> Value {
    let (job, cluster) = (row.job, &row.view.cluster);
    let account = or_empty(job.spec.account.as_ref());
    json!({
        "account": account,
        "array": array(job),
        "association": {"account": account, "cluster": cluster, "partition": "", "user": job.owner.name, "id": 0},
        "cluster": cluster,
        "comment": {
            "administrator": or_empty(job.spec.admin_comment.as_ref()),
            "job": or_empty(job.spec.comment.as_ref()),
            "system": or_empty(job.system_comment()),
        },
        "extra": or_empty(job.spec.extra.as_ref()),
        "group": people::group_name(job.owner.gid),
        "het": {"job_id": 0, "job_offset": unset()},
        "job_id": job.id,
        "mcs": {"label": ""},
        "name": job.spec.name,
        "user": job.owner.name,
        "wckey": {"wckey": or_empty(job.spec.wckey.as_ref()), "flags": []},
    })
}

fn array(job: &Job) -> Value {
    let array = job.array.as_ref();
    json!({
        "job_id": array.map_or(0, |array| array.id.0),
        "limits": {"max": {"running": {"tasks": array.and_then(|array| array.throttle).unwrap_or(0)}}},
        "task_id": number(job.element().map(|element| element.index)),
        "task": or_empty(array.filter(|array| !array.is_element).map(|array| array.task_text())),
    })
}

fn request(row: &Row) -> Value {
    let (job, request) = (row.job, &row.job.spec.request);
    let (per_cpu, per_node) = match request.memory {
        Some(Memory::PerCpu(amount)) => (set(amount.0), unset()),
        Some(Memory::PerNode(amount)) => (unset(), set(amount.0)),
        Some(Memory::PerGpu(_)) | None => (unset(), unset()),
    };
    let ([input, output, errors], [input_path, output_path, errors_path]) = (row.files(false), row.files(true));
    json!({
        "block": "",
        "constraints": or_empty(request.constraint.clone().map(String::from)),
        "container": "",
        "hold": job.hold.is_some(),
        "licenses": summary::licenses(job),
        "partition": job.partition(),
        "priority": set(job.priority()),
        "qos": summary::qos(job),
        "qosreq": or_empty(job.spec.qos.as_ref()),
        "required": {"CPUs": request.min_cpus(), "memory_per_cpu": per_cpu, "memory_per_node": per_node},
        "reservation": {"id": 0, "name": or_empty(job.spec.reservation.as_ref())},
        "script": "",
        "stdin": input,
        "stdin_expanded": input_path,
        "stdout": output,
        "stdout_expanded": output_path,
        "stderr": errors,
        "stderr_expanded": errors_path,
        "submit_line": job.spec.submit_line,
        "working_directory": job.spec.work_dir,
    })
}

fn outcome(row: &Row) -> Value {
    let (job, times) = (row.job, row.times);
    let seconds = |instant: Option<Timestamp>| instant.map_or(0, |instant| instant.0 / 1000);
    let instants = json!({
        "eligible": seconds(times.eligible),
        "end": seconds(times.ended),
        "limit": if row.has_time_limit() { minutes(job.time_limit()) } else { unset() },
        "planned": set(row.planned()),
        "start": seconds(times.started),
        "submission": seconds(Some(times.submitted)),
    });
    json!({
        "allocation_nodes": row.allocated_nodes(),
        "derived_exit_code": exit(row.derived_exit()),
        "exit_code": exit(row.exit()),
        "failed_node": or_empty(row.failed_node()),
        "flags": Value::from_iter(Flag::of(job).iter().map(|it| flag(*it))),
        "kill_request_user": canceller(job.cause()),
        "nodes": row.node_list(),
        "restart_cnt": job.restarts,
        "state": {"current": [row.state().name()], "reason": reason(job)},
        "time": merged([instants, durations(row)]),
        "tres": {"allocated": amounts(row.allocated()), "requested": amounts(Amounts::requested(job))},
        "used_gres": "",
    })
}

fn step(row: &Row, step: &Step) -> Value {
    let used = |measures| {
        let list = |summary| usage(row, summary, measures);
        json!({
            "average": list(Summary::Mean),
            "max": list(Summary::Most),
            "min": list(Summary::Least),
            "total": list(Summary::Total),
        })
    };
    let nodes = Value::from_iter(step.shares.iter().map(|share| share.node.as_str()));
    json!({
        "CPU": {"requested_frequency": {"min": unset(), "max": unset()}, "governor": "0"},
        "exit_code": exit(step.exit),
        "kill_request_user": canceller(step.ending.as_ref().map(|ending| &ending.cause)),
        "nodes": {"count": row.allocated_nodes(), "range": step.node_list(), "list": nodes},
        "pid": "",
        "state": [row.state().name()],
        "statistics": {"CPU": {"actual_frequency": 0}, "energy": {"consumed": set(0)}},
        "step": {"id": format!("{}.{}", row.job.id, step.id), "name": step.name},
        "task": {"distribution": row.layout()},
        "tasks": {"count": step.tasks()},
        "time": merged([json!({"start": instant(row.times.started), "end": instant(row.times.ended)}), durations(row)]),
        // The schema's names for what Slurm elsewhere calls "in" and "out".
        "tres": {"requested": used(INWARD), "consumed": used(OUTWARD), "allocated": amounts(row.allocated())},
    })
}

fn durations(row: &Row) -> Value {
    let cpu = |millis: u64| json!({"seconds": millis / 1000, "microseconds": millis % 1000 * 1000});
    let used = row.used();
    json!({
        "elapsed": row.elapsed(),
        "suspended": row.suspended(),
        "system": cpu(used.system_millis),
        "total": cpu(used.cpu_millis.total),
        "user": cpu(used.user_millis),
    })
}

fn counted(Trackable { kind, name, id }: Trackable, count: u64) -> Value {
    json!({"type": kind, "name": name, "id": id, "count": count})
}

fn amounts(Amounts(amounts): Amounts) -> Value {
    amounts.into_iter().map(|(what, count)| counted(what, count)).collect()
}

fn usage(row: &Row, summary: Summary, measures: &[Measure]) -> Value {
    let entry = |measure: &Measure| {
        let usage = row.usage()?;
        let mut entry = counted(measure.trackable(), summary.amount(*measure, usage));
        if let Some(rank) = summary.rank(*measure, usage) {
            entry = merged([entry, json!({"task": rank, "node": or_empty(row.step?.node_of(rank))})]);
        }
        Some(entry)
    };
    let rdma = rdma_amount(row, summary, measures).map(|bytes| counted(RDMA, bytes));
    measures.iter().filter_map(entry).chain(rdma).collect()
}

fn flag(flag: Flag) -> &'static str {
    match flag {
        Flag::Submit => "STARTED_ON_SUBMIT",
        Flag::Main => "STARTED_ON_SCHEDULE",
        Flag::Backfill => "STARTED_ON_BACKFILL",
        Flag::Started => "START_RECEIVED",
    }
}

fn canceller(cause: Option<&Cause>) -> String {
    if let Some(Cause::Cancelled(uid)) = cause { people::user_name(*uid) } else { String::new() }
}
