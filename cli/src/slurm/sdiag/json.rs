//! `sdiag --json`.

use serde_json::{Value, json};

use super::Report;
use super::calls::Tally;
use crate::slurm::json::{all_of, instant, merged, set};

const ABSENT: &str = "server_thread_count agent_queue_size agent_count agent_thread_count dbd_agent_queue_size \
    gettimeofday_latency bf_backfilled_het_jobs bf_table_size bf_table_size_sum bf_table_size_mean";
const SCHEDULE_EXITS: &str = "end_job_queue default_queue_depth max_job_start max_rpc_cnt max_sched_time licenses";
const BACKFILL_EXITS: &str = "end_job_queue bf_max_job_start bf_max_job_test bf_max_time bf_node_space_size \
    state_changed";

pub fn body(report: &Report) -> Value {
    json!({"statistics": merged([jobs(report), passes(report), calls(report), all_of(ABSENT, 0)])})
}

fn jobs(Report { now, counts, .. }: &Report) -> Value {
    json!({
        "parts_packed": 1,
        "req_time": instant(Some(*now)),
        "req_time_start": instant(Some(counts.since)),
        "jobs_submitted": counts.submitted,
        "jobs_started": counts.started,
        "jobs_completed": counts.completed,
        "jobs_canceled": counts.cancelled,
        "jobs_failed": counts.failed,
        "jobs_pending": counts.pending,
        "jobs_running": counts.running,
        "job_states_ts": instant(Some(*now)),
    })
}

fn passes(report: &Report) -> Value {
    let counts = &report.counts;
    let mean_length = report.per_pass(counts.total_queue_length);
    merged([
        all_of("bf_backfilled_jobs bf_last_backfilled_jobs", counts.backfilled),
        all_of("schedule_cycle_total bf_cycle_counter", counts.passes),
        all_of("schedule_cycle_last bf_cycle_last", counts.last_pass_micros),
        all_of("schedule_cycle_max bf_cycle_max", counts.longest_pass_micros),
        all_of("schedule_cycle_sum bf_cycle_sum", counts.total_pass_micros),
        all_of("schedule_cycle_mean bf_cycle_mean", report.per_pass(counts.total_pass_micros)),
        all_of("schedule_queue_length bf_queue_len bf_last_depth bf_last_depth_try", counts.last_queue_length),
        all_of("schedule_cycle_depth bf_queue_len_sum bf_depth_sum bf_depth_try_sum", counts.total_queue_length),
        all_of("schedule_cycle_mean_depth bf_queue_len_mean bf_depth_mean bf_depth_mean_try", mean_length),
        json!({
            "schedule_cycle_per_minute": report.passes_per_minute().unwrap_or(0),
            "schedule_exit": all_of(SCHEDULE_EXITS, 0),
            "bf_active": false,
            "bf_exit": all_of(BACKFILL_EXITS, 0),
            "bf_when_last_cycle": instant(Some(counts.last_pass)),
        }),
    ])
}

fn calls(report: &Report) -> Value {
    let times =
        |it: &Tally| json!({"count": it.count, "total_time": it.total_micros, "average_time": set(it.mean_micros())});
    let of_kind = |it: &Tally| {
        let kind = json!({"type_id": it.id, "message_type": it.name});
        merged([kind, times(it), all_of("queued dropped cycle_last cycle_max", 0)])
    };
    let of_user = |it: &Tally| merged([json!({"user_id": it.id, "user": it.name}), times(it)]);
    json!({
        "rpcs_by_message_type": Value::from_iter(report.by_kind.iter().map(of_kind)),
        "rpcs_by_user": Value::from_iter(report.by_user.iter().map(of_user)),
        "pending_rpcs": [],
        "pending_rpcs_by_hostlist": [],
    })
}
