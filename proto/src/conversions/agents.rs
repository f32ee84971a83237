//! The conversions for what agents exchange with the controller and with `srun`.

use super::*;

// link.proto

structs! {
    Inventory {
        protocol, boot_id, address, resources, ports, survey, attempts, vitals, geometry, equipment, verdicts, devices,
    }
    ControllerList { addresses }
    Checks { ports, host }
    Ports { ports }
    AttemptReport { attempt, progress, sent, check }
    Progress { steps, trouble, is_node_unfit, stopped, epilog_failure, traffic, survivors, lease }
    Metered { step, traffic }
    StepResult { step, exit, interrupted, at, usage }
    Order { attempt, action }
    Launch {
        devices,
        owner, time_left, kill_wait, multi_node, script, element, warning, hooks, hook_variables, cpus, network,
        unkillable_after, bounds, lease, last_grant,
    }
    Script { spec, variables, payload }
    TimeLeft { duration, is_suspended }
    Stop { cause, grace }
    Signal { serial, number, target }
    StoredSteps { steps }
    NodeHooks { prolog, epilog, task_prolog, task_epilog, prolog_timeout, epilog_timeout }
}

oneofs! {
    Report in report {
        Inventory, Ports, Survey, Attempt, UsesFabric, Verdict, Remark, Probed, Ran, Pulse, Lapse, Testimony;
        Restarting, ShuttingDown
    }
    ToAgent in to_agent { Order, Directive, Grant; }
    Directive in directive {
        Configure, IsDrained, StartProbe, Relay, StopProbe, Run, KeepDoor, Shun, Testify, Controllers;
        ForgetErrors, MayRestart
    }
    Action in action { Start, TakePulse, Tell; InspectFabricUse }
    Command in command { Stop, StopStep, Signal, SetTimeLeft, SetLease, Renew, Acknowledge, Notify; Release }
}

// lease.proto

structs! {
    Witness { node, address }
    LeaseTerms { term, witnesses }
    LeaseRenewal { asked, kind }
    LeaseStanding { witnesses, has_lapsed }
    Lapse { attempt, asked }
    Summons { sent, skips }
    Testimony { summons, heard_for }
}

enums! {
    RenewalKind { Usual, Thaw, Restart }
}

// pulse.proto

structs! {
    PulseRequest { steps }
    Pulse { attempt, traffic, is_bystander, ranks }
    Ranks { groups }
    RankGroup { step, activity, ranks }
}

enums! {
    Activity { Stopped, Uninterruptible, Gone, Blocked, Spinning }
}

// tasks.proto

structs! {
    Credential { attempt, step, uid, node, node_index, ranks, cpus, gpus, gpus_per_task, gres, access, memory }
    SignedCredential { credential, signature }
    Program {
        arguments, environment, variables, work_dir, umask, job_name, stdin, stdout, stderr, append, arguments_by_task,
        terminal, task_prolog, task_epilog, is_unbuffered, time_limit, world, binding
    }
    Attach { credential, program }
    Input { offset, data }
    Output { rank, is_stderr, data }
    TaskExit { rank, exit, was_stopped }
    NumberedEvent { number, event }
    Account { gid, groups, home, shell }
    Assignment { attempt, node, launch, account, gateway, commands, cpus, owns_cpus, means, cgroup }
    CheckedAttach { credential, program }
    Terminal { rank, rows, columns }
    Interjection { rank, data }
    FileHeader { path, mode, replaces, modified, accessed }
    Measurement { usage, processes, traffic }
    Process { pid, rank }
}

oneofs! {
    Route in route { SrunForRank, File; Srun }
    ToTasks in to_tasks { Attach, Input, Received, Signal, Resize, Interject, File, Fail, Neighbour; Stop }
    TaskEvent in task_event { Output, Exited, Notice, Joined, Finalized, Aborted, Vanished; Done }
    FromTasks in from_tasks { Event, InputTaken, Measured, Exchanged; }
    ToShepherd in to_shepherd { Assign, Command, Serve, Admit; Adopt }
}

enums! {
    Access { Run, Watch, Measure, Files, Exchange }
}

// mpi.proto

structs! {
    World { mpi, placement, parent }
    Parent { node, address, credential }
    Placement { nodes, runs, tasks }
    Run { first, nodes, each }
    Abort { rank, status, reason }
    Fence { name, round, members, data }
    Question { from, to, id, query }
    Service { name, port }
    Answer { to, id, data }
}

oneofs! {
    Letter in letter { Gather, Release, Ask, Answer; }
    Query in query { DataOf, Publish, LookUp, Withdraw; }
}

enums! {
    Mpi { Auto, None, Pmi2, Pmix }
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
            array: "1-9:2%2".parse().ok(),
            dependency: "afterok:1_2?singleton".parse().ok(),
        }
    }

    #[test]
    fn a_message_reads_back() {
        assert_eq!(Submission::from_bytes(&submission().into_bytes()), Ok(submission()));
    }

    #[test]
    fn pages_keep_every_item_and_stay_small() {
        let items = || (0..100).map(|number| v1::Token { text: number.to_string().repeat(50_000) });
        assert!(crate::pages(items()).all(|page| page.len() <= 3));
        assert!(crate::pages(items()).flatten().eq(items()));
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
