//! Which model type travels as which message: always the one of the same name.

use drover_model::api::*;
use drover_model::config::Partition;
use drover_model::link::*;
use drover_model::tasks::*;
use drover_model::variables::Variable;
use drover_model::*;

use crate::wire::{enums, message, oneofs, structs};
use crate::{Malformed, Message, Wire, v1};

// job.proto

structs! {
    User { uid, gid, name }
    AttemptId { job, number }
    NodeCount { min, max }
    Request { nodes, tasks, tasks_per_node, cpus_per_task, memory, gpus, constraint, required, excluded, exclusive }
    Batch { stdin, stdout, stderr, append, umask }
    JobSpec {
        name, partition, account, comment, request, time_limit, no_requeue, no_kill, patience, work_dir, submit_dir,
        submit_host, command, batch,
    }
    Payload { script, arguments, environment }
    Variable { name, value }
    Exit { signal, code }
    Ending { at, cause }
    Share { node, tasks, cpus, memory, gpus, cleared }
    Fault { node, detail, noticed, over }
    StepShare { node, ranks, cpus, gpus, done }
    Step { id, name, key, started, shares, overlaps, reserves_gpus, exit, stop, interrupted, ending }
    Attempt { started, shares, steps, next_step, signals_sent, exit, derived_exit, last_failed_step, faults }
    Job { id, owner, spec, submitted, hold, restarts, node_failures, attempt, ending, reason }
}

oneofs! {
    StepId in step_id { Number; Batch }
    TimeLimit in time_limit { Minutes; Unlimited }
    Memory in memory { PerNode, PerCpu; }
    Gpus in gpus { PerNode, PerJob; }
    Cause in cause { Exited, LaunchFailed, Cancelled, NodeFailure; TimeLimit, Requeued }
    Target in target { Step; Steps, Everything }
}

enums! {
    JobHold { User, Administrator }
    Reason { None, Resources, Priority, ReqNodeNotAvail, PartitionTimeLimit, PartitionConfig }
}

// node.proto

structs! {
    Resources { cpus, memory, gpus }
    PortId { device, number }
    Port { id, state, physical_state, link_layer, megabits_per_second, width, interface, adapter, firmware }
    Hold { owner, reason, evidence, since, down, quiet_period, lifts_at }
    Presence { silent_since, strays }
    Node {
        name, key, boot_id, address, resources, ports, best_ports, cut_off_since, holds, relapses, last_recovery,
        restarting, site_features, presence,
    }
}

oneofs! {
    HoldOwner in hold_owner { Administrator, Check; }
}

enums! {
    PortState { Down, Init, Armed, Active, ActiveDefer, Unknown }
    LinkLayer { InfiniBand, Ethernet, Unknown }
    Check { Ports, Silence, Launch }
}

// controller.proto

structs! {
    Submission { key, spec, payload, hold }
    Submitted { job, warning }
    JobFilter { ids, users, names, partitions, accounts, states, nodes, ended_since, submitted_until }
    HistoryQuery { filter, with_steps, with_earlier_attempts }
    JobRecord { job, steps }
    Charge { attempt, step }
    SignalRequest { number, target }
    Requeue { attempt, hold }
    Update { name, comment, partition, time_limit, requeue }
    JobChange { job, edit }
    JobRefusal { job, refusal }
    StepRequest { job, from_attempt, key, name, request, distribution, exact, overlap }
    Ticket { address, credential }
    Grant { cluster, job, step, tickets }
    Partition { name, nodes, is_default, max_time, default_time, patience }
    NodeStatus { node, allocated, completing }
    Cluster { name, listen, settings, partitions, nodes }
    NodeChange { nodes, edit }
    TokenRequest { lifetime, node }
}

oneofs! {
    Edit in edit { CancelStep, Signal, Requeue, Update; Cancel, Hold, UserHold, Release }
    Refusal in refusal { Denied, Invalid; UnknownJob, AlreadyEnded, Busy }
    NodeEdit in node_edit { Drain, Down; Resume, ForceResume }
}

enums! {
    JobState { Pending, Running, Completing, Completed, Cancelled, Failed, Timeout, NodeFail, Requeued }
    Distribution { Block, Cyclic }
}

// link.proto

structs! {
    Inventory { boot_id, address, resources, ports, attempts }
    Ports { ports }
    AttemptReport { attempt, progress, sent, check }
    Progress { steps, trouble, is_node_unfit, stopped }
    StepResult { step, exit, interrupted, at }
    Order { attempt, action }
    Launch { owner, time_left, kill_wait, multi_node, script }
    Script { spec, variables, payload }
    TimeLeft { duration }
    Stop { cause, grace }
    Signal { serial, number, target }
    StoredSteps { steps }
}

oneofs! {
    Report in report { Inventory, Ports, Attempt, UsesFabric; Restarting }
    Action in action { Start, Tell; InspectFabricUse }
    Command in command { Stop, StopStep, Signal, SetTimeLeft, Acknowledge; Release }
}

// tasks.proto

structs! {
    Credential { attempt, step, uid, node, node_index, ranks, cpus, gpus }
    SignedCredential { credential, signature }
    Program { arguments, environment, variables, work_dir, umask, job_name, stdin, stdout, stderr, append }
    Attach { credential, program }
    Input { offset, data }
    Output { rank, is_stderr, data }
    TaskExit { rank, exit }
    NumberedEvent { number, event }
    Account { gid, groups, home, shell }
    Assignment { attempt, node, launch, account, gateway, commands }
    CheckedAttach { credential, program }
}

oneofs! {
    Route in route { SrunForRank, File; Srun }
    ToTasks in to_tasks { Attach, Input, Received, Signal; Stop }
    TaskEvent in task_event { Output, Exited, Notice; Done }
    FromTasks in from_tasks { Event, InputTaken; }
    ToShepherd in to_shepherd { Assign, Command, Serve; Adopt }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn submission() -> Submission {
        let request = Request {
            memory: Some(Memory::PerCpu(Megabytes(5))),
            constraint: "ib|roce".parse().ok(),
            required: vec!["node1".parse().unwrap()],
            ..Request::default()
        };
        let spec = JobSpec { request, time_limit: Some(TimeLimit::Unlimited), ..JobSpec::default() };
        Submission {
            key: "k".into(),
            spec,
            payload: Some(Payload { script: vec![0xff], ..Payload::default() }),
            hold: true,
        }
    }

    #[test]
    fn a_message_reads_back() {
        assert_eq!(Submission::from_bytes(&submission().into_bytes()), Ok(submission()));
    }

    #[test]
    fn errors_name_the_field() {
        let mut wire: v1::Submission = submission().into_wire();
        wire.spec.as_mut().unwrap().request.as_mut().unwrap().required = vec!["../x".into()];
        let error = Submission::from_wire(wire).unwrap_err().to_string();
        assert!(error.starts_with("malformed message: spec: request: required: '../x' is not a node name"), "{error}");
        assert_eq!(Submission::from_wire(v1::Submission::default()), Err(Malformed::new("spec: missing")));
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), ..Config::default() })]

        #[test]
        fn a_damaged_message_is_refused_or_valid(at: prop::sample::Index, byte: u8) {
            let mut bytes = submission().into_bytes();
            *at.get_mut(&mut bytes) = byte;
            if let Ok(read) = Submission::from_bytes(&bytes) {
                prop_assert_eq!(Submission::from_bytes(&read.clone().into_bytes()), Ok(read));
            }
        }
    }
}
