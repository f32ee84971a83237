//! The conversions for jobs and their steps.

use std::sync::Arc;

use super::*;

// job.proto

/// Like `structs`, but the description can be left out, as in a listing that has sent it already.
macro_rules! job {
    ($($field:ident),*) => {
        pub(crate) fn job_into_wire(job: Job, with_spec: bool) -> v1::Job {
            v1::Job { spec: with_spec.then(|| job.spec.into_wire()), $($field: job.$field.into_wire()),* }
        }

        pub(crate) fn job_from_wire(wire: v1::Job, known_spec: Option<Arc<JobSpec>>) -> Result<Job, Malformed> {
            Ok(Job {
                spec: known_spec.map_or_else(|| Wire::from_wire(wire.spec), Ok).map_err(|error| error.within("spec"))?,
                $($field: Wire::from_wire(wire.$field).map_err(|error| error.within(stringify!($field)))?),*
            })
        }
    };
}

job! {
    id, owner, submitted, hold, restarts, node_failures, attempt, ending, reason, forecast, array, dependency,
    unavailable_nodes, lost_to, place, obstacles, insight, merits, head_since, deferred_until, freed, is_restored
}

message!(Job);

impl Wire<v1::Job> for Job {
    fn into_wire(self) -> v1::Job {
        job_into_wire(self, true)
    }

    fn from_wire(wire: v1::Job) -> Result<Job, Malformed> {
        job_from_wire(wire, None)
    }
}

structs! {
    User { uid, gid, name }
    AttemptId { job, number }
    NodeCount { min, max }
    Request {
        nodes, tasks, tasks_per_node, cpus_per_task, memory, gpus, constraint, required, excluded, exclusive,
        cpus_per_node, cpus_per_gpu, gpu_type, overcommit, spread, fewest_nodes, cores, gpus_per_socket, nearness, gres
    }
    Batch { stdin, stdout, stderr, append, umask, logs_in }
    JobSpec {
        name, partition, account, comment, request, time_limit, no_requeue, no_kill, patience, work_dir, submit_dir,
        submit_host, command, batch, allocation, qos, wckey, admin_comment, extra, prefer, licenses, reservation, begin,
        deadline, time_min, warning, mail, nice, priority, kill_on_invalid_dependency, submit_line, submit_session,
        favour, billing, has_usual_time,
        asks_for_requeue, nodes_for_cpus, hang_time, requeue_on_hang, switches
    }
    Payload { script, arguments, environment }
    Variable { name, value }
    Exit { signal, code }
    Ending { at, cause }
    Share { node, tasks, cpus, memory, gpus, cleared, threads_per_core, gres, numa_cpus }
    Fault { node, detail, noticed, over, check, is_of_outbreak }
    StepShare { node, ranks, cpus, gpus, done, gres }
    Step {
        id, name, key, started, shares, overlaps, reserves_gpus, exit, stop, interrupted, ending, usage, parent, traffic,
        time_limit, gpus_per_task, distribution, submit_line, memory
    }
    LeaseRecord { term, witnesses }
    Attempt {
        held, billing,
        started, shares, steps, next_step, signals_sent, exit, derived_exit, last_failed_step, faults, partition,
        time_limit, is_backfilled, stage, suspended_since, suspended_for, mailed_percent, usage, network, traffic,
        hang, preemption, lease
    }
    Hang { since, summary, evidence }
    License { name, count }
    Warning { signal, before, is_for_shell }
    Mail { events, user }
    Forecast { start, nodes }
    Shape { count, min, max, step }
    Array { id, indices, is_element, throttle, shape, has_begun }
    Element { array, index }
    JobRef { id, indices }
    Term { condition, job, standing, saw_failure, is_of_array }
    Dependency { is_any, terms }
    Spread { total, min, min_rank, max, max_rank }
    Traffic { sent_bytes, received_bytes, is_shared, is_estimated, is_incomplete }
    NodeTraffic { node, traffic }
    Usage {
        tasks, user_millis, system_millis, cpu_millis, resident_bytes, virtual_bytes, major_faults, read_bytes,
        written_bytes
    }
}

oneofs! {
    StepId in step_id { Number; Batch }
    TimeLimit in time_limit { Minutes; Unlimited }
    Memory in memory { PerNode, PerCpu, PerGpu; }
    Gpus in gpus { PerNode, PerJob, PerTask; }
    Cause in cause {
        Exited, LaunchFailed, Cancelled, NodeFailure, PrologFailed; TimeLimit, Requeued, Deadline, OutOfMemory,
        Preempted
    }
    Target in target { Step; Steps, Everything }
    Condition in condition { After; AfterAny, AfterOk, AfterNotOk, AfterCorr, Singleton }
    Standing in standing { DueAt; Open, Met, Failed }
}

enums! {
    JobHold { User, Administrator, LaunchFailure, ReservationDeleted }
    Reason {
        None, Resources, Priority, ReqNodeNotAvail, PartitionTimeLimit, PartitionConfig, PartitionDown,
        PartitionInactive, PartitionNodeLimit, JobArrayTaskLimit, Licenses, Reservation, Maintenance, MaxMemPerLimit,
        Preempting; Limit(Bound)
    }
    Favour { Raised, Plain, Lowered }
    Allocation { Attended, Detached }
    Stage { Work, Prolog, Epilog, Over, Check, Inquest }
    MailEvent {
        InvalidDependency, Begin, End, Fail, Requeue, StageOut, TimeLimit, TimeLimit90, TimeLimit80, TimeLimit50,
        ArrayTasks
    }
}

// scheduling.proto

structs! {
    Merits { tier, qos, association, holds_on, is_crowding, age, fair_share, head_start, size, partition }
    Insight { exclusions, open_nodes, open_tasks, open_gpus, reservations, fitting_limit, ahead, first_ahead, remedies }
    Exclusion { cause, nodes }
    Remedy { words, setting }
    Preemption { by, mode, at, until }
    QosPreemption { victims, mode, grace, exempt_time }
    Switch { name, nodes, switches, level }
    SwitchLimit { count, wait }
}

enums! {
    PreemptMode { Off, Requeue, Cancel, Suspend }
}

// binding.proto

structs! {
    Geometry { sockets, cores_per_socket, threads_per_core }
    Cpu { socket, numa_node, core, id, core_threads }
    CoreUse { threads_per_core, tasks_per_core, tasks_per_socket, spreads }
    CpuNeed { count, per_task, per_socket }
    Binding {
        cpu, reports_cpus, memory, reports_memory, only_prefers_memory, cores, over_sockets, over_cores, cpus_per_task,
        has_own_count, overlaps, hides_warnings, gpu, reports_gpus
    }
}

enums! {
    Dealing { Cyclic, Block, FullCyclic }
}
