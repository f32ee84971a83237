//! The conversions for what commands ask the controller.

use super::*;

// controller.proto

structs! {
    Submission { key, spec, payload, hold, array, dependency }
    Submitted { job, warning }
    JobFilter {
        users, names, partitions, accounts, states, nodes, ended_since, submitted_until, jobs, without_steps,
        with_obstacles, with_forecasts, with_merits, without_repeats, search, most
    }
    HistoryQuery { filter, with_steps, with_earlier_attempts }
    JobRecord { job, steps }
    Charge { attempt, step }
    SignalRequest { number, target }
    Requeue { attempt, hold }
    JobChange { job, edit, indices }
    JobRefusal { refusal, job }
    StepRequest {
        job, from_attempt, key, name, request, exact, overlap, from_step, inherited, distribution, hosts, relative,
        time_limit, submit_line
    }
    Ticket { address, credential, exchange }
    Grant { cluster, job, step, tickets, mpi }
    NodeChange { nodes, edit }
    TokenRequest { lifetime, node }
    ArrayRequest { indices, throttle }
    Trial { job, start, cpus, nodes, partition }
    Visit { job, step, access }
}

oneofs! {
    Edit in edit {
        CancelStep, Signal, Requeue, Update, Notify, Finish; Cancel, Hold, UserHold, Release, Suspend, Resume, Top
    }
    Refusal in refusal { Denied, Invalid; UnknownJob, AlreadyEnded, Busy }
    NodeEdit in node_edit { Drain, Down, DrainItself, Reboot; Resume, ForceResume, ResumeItself, CancelReboot }
    Distribution in distribution { Plane; Block, Cyclic, Arbitrary, Packed }
}

enums! {
    JobState {
        Pending, Running, Completing, Completed, Cancelled, Failed, Timeout, NodeFail, Requeued, Configuring, Suspended,
        Deadline, Foreign, OutOfMemory, Preempted
    }
}

// site.proto

structs! {
    Partition {
        access, qos, priority_factor, preempt_mode, grace_time,
        name, nodes, is_default, max_time, default_time, patience, has_all_nodes, state, is_hidden, min_nodes,
        max_nodes, default_memory, portions, priority_tier, is_exclusive, requeue_on_hang
    }
    NodeStatus { node, allocated, completing, gpus_in_use, gres_in_use, warnings, upkeep }
    PartitionAccess { allow_groups, allow_accounts, deny_accounts, allow_qos, deny_qos }
    Cluster { name, listen, settings, partitions, nodes, reservations, licenses, containment, switches }
    Reservation { name, start, end, nodes, users, accounts, partition, comment, flags }
    LicenseUse { name, total, used }
    Setting { key, value }
    Settings { items }
    SiteChange { verb, kind, name, settings }
    Calls { name, count, total_micros }
    Statistics {
        since, submitted, started, completed, cancelled, failed, backfilled, pending, running, passes, last_pass,
        last_pass_micros, longest_pass_micros, total_pass_micros, last_queue_length, total_queue_length, calls_by_kind,
        calls_by_user
    }
}

enums! {
    PartitionState { Up, Down, Drain, Inactive }
    ReservationFlag { Maint, IgnoreJobs, Overlap, SpecNodes, AllNodes, Hourly, Daily, Weekday, Weekend, Weekly }
    Verb { Create, Update, Delete }
    SiteKind { Partition, Reservation, Node }
}

// sharing.proto

structs! {
    Portions {
        cpus_per_gpu, memory_per_gpu, max_memory, max_cpus_per_node, kept_cpus_per_gpu, kept_memory_per_gpu,
        billing_weights, bills_by_largest
    }
    FairShare {
        id, account, user, partition, parent, shares, part_of_shares, usage, part_of_all_usage, part_of_parents_usage,
        level, factor, most_minutes, used_minutes, promised_minutes
    }
}

// roster.proto

structs! {
    Enrolment { name, is_login_host, key, joined, token, certified_until, dismissal }
    Dismissal { at, by, is_revocation, reason }
    TokenRecord { digest, names, made, by, expires }
    VoidKey { since, name, key }
    DoorRules { now, void_keys, ssh_allow }
    HostStatus { enrolment, is_connected, address }
    HostListing { hosts, tokens }
    Removal { names, reason, force }
}

oneofs! {
    HostChange in host_change { Remove, Revoke, RevokeToken; }
}

// audit.proto

structs! {
    Deed { at, user, host, action, object, detail }
    AuditQuery { since, until, users, actions, last }
}
