//! Jobs and nodes to store.

use super::*;

pub fn node_name() -> NodeName {
    "node1".parse().unwrap()
}

pub fn pending(id: u64) -> Job {
    let request = Request {
        nodes: Some(NodeCount { min: 1, max: 2 }),
        memory: Some(Memory::PerCpu(Megabytes(5))),
        gpus: Some(Gpus::PerJob(1)),
        constraint: "ib|roce".parse().ok(),
        ..Request::default()
    };
    let (time_limit, patience) = (Some(TimeLimit::Minutes(9)), Some(Duration::from_secs(90)));
    let spec = JobSpec {
        name: "job".into(),
        request,
        time_limit,
        patience,
        batch: Some(Batch::default()),
        ..JobSpec::default()
    };
    let owner = User { uid: 4_000_000_000, gid: 7, name: "ada".into() };
    Job { hold: Some(JobHold::User), ..Job::new(JobId(id), owner, spec, Timestamp(1000)) }
}

/// The part of array 1 that stands for these indices.
pub fn part_of_array(indices: &str, job: Job) -> Job {
    Job { array: Some(Array::new(JobId(1), "0-99%3".parse().unwrap()).part(indices.parse().unwrap())), ..job }
}

pub fn step(id: StepId, ending: Option<Ending>) -> Step {
    let shares = vec![StepShare {
        node: node_name(),
        ranks: vec![0],
        cpus: 1,
        gpus: vec![1],
        gres: Vec::new(),
        done: ending.is_some(),
    }];
    Step {
        name: "step".into(),
        key: "key".into(),
        reserves_gpus: true,
        ending,
        ..Step::new(id, Timestamp(2000), shares)
    }
}

pub fn running(id: u64) -> Job {
    let shares = vec![Share {
        node: node_name(),
        tasks: 1,
        cpus: 1,
        memory: Megabytes(5),
        gpus: vec![1],
        gres: Vec::new(),
        numa_cpus: Vec::new(),
        cleared: false,
        threads_per_core: 0,
    }];
    let steps = [StepId::Batch, StepId::Number(2), StepId::Number(10)].map(|id| step(id, None)).into();
    let faults = vec![Fault { detail: "down".into(), ..Fault::new(&node_name(), "", Timestamp(2500)) }];
    Job {
        attempt: Some(Box::new(Attempt { started: Timestamp(2000), shares, steps, faults, ..Attempt::default() })),
        ..pending(id)
    }
}

pub fn ended(mut job: Job, at: i64, cause: Cause) -> Job {
    let attempt = job.attempt.as_mut().unwrap();
    (attempt.shares[0].cleared, attempt.steps) = (true, Vec::new());
    Job { ending: Some(Ending { at: Timestamp(at), cause }), ..job }
}

pub fn drained_node() -> Node {
    let port = Port {
        id: PortId { device: "mlx5_0".into(), number: 1 },
        state: PortState::Active,
        physical_state: Some("LinkUp".into()),
        link_layer: LinkLayer::InfiniBand,
        megabits_per_second: Some(2500),
        ..Port::default()
    };
    Node {
        address: Some(([127, 0, 0, 1], 7818).into()),
        best_ports: vec![port],
        holds: vec![Hold::new(HoldOwner::Check(Check::Ports), "gone".into(), Timestamp(5))],
        presence: Presence::default(),
        ..Node::joined(node_name(), "00ff".into(), Timestamp(0))
    }
}

/// What the core gives the store when it has saved these jobs.
pub fn saving(jobs: &[Job]) -> Changes {
    let mut changes = Changes::default();
    for job in jobs.iter().cloned().map(Arc::new) {
        changes.steps.extend(job.steps().iter().map(|step| ((job.attempt_id(), step.id), step.clone())));
        changes.attempts.extend(job.attempt.as_ref().map(|_| (job.attempt_id(), job.clone())));
        changes.jobs.insert(job.id, job);
    }
    changes
}

pub fn receipt(job: u64, uid: u32, key: &str) -> Receipt {
    Receipt { job: JobId(job), uid, key: key.into(), payload: None }
}

pub fn sample() -> (Changes, Stored) {
    let jobs = vec![pending(1), running(2)];
    let nodes = [(node_name(), Arc::new(drained_node()))].into();
    let changes = Changes { submissions: vec![receipt(1, 1, "a"), receipt(2, 1, "b")], nodes, ..saving(&jobs) };
    (changes, Stored { last_job_id: 2, jobs, nodes: vec![drained_node()], ..Stored::default() })
}
