//! Scenarios for the core. `Cluster` plays the store and the agents, and checks the whole state after every event.

mod jobs;
mod nodes;

use std::time::Duration;

use drover_model::api::{Edit, NodeEdit};
use drover_model::link::{AttemptReport, Inventory, Ports, Progress, StepResult};
use drover_model::*;

use super::*;

const OWNER: Actor = Actor { uid: 1000, is_administrator: false };

struct Cluster {
    core: Core,
    now: Timestamp,
    /// The last stored version of each job and node.
    jobs: BTreeMap<JobId, Arc<Job>>,
    nodes: BTreeMap<NodeName, Arc<Node>>,
    orders: Vec<(NodeName, Order)>,
}

fn name(node: u32) -> NodeName {
    format!("node{node}").parse().unwrap()
}

fn port(device: &str, state: PortState) -> Port {
    Port {
        id: PortId { device: device.into(), number: 1 },
        state,
        physical_state: None,
        link_layer: LinkLayer::InfiniBand,
        megabits_per_second: None,
        width: None,
        interface: None,
        adapter: None,
        firmware: None,
    }
}

fn ib(state: PortState) -> Vec<Port> {
    vec![port("mlx5_0", state)]
}

/// A batch job on this many whole nodes.
fn spec(nodes: u32) -> JobSpec {
    let request = Request { nodes: Some(NodeCount { min: nodes, max: nodes }), exclusive: true, ..Request::default() };
    JobSpec { request, batch: Some(Batch::default()), ..JobSpec::default() }
}

fn rdma_spec(nodes: u32) -> JobSpec {
    let mut spec = spec(nodes);
    spec.request.constraint = "rdma".parse().ok();
    spec
}

fn submission(key: &str, spec: JobSpec) -> Event {
    let owner = User { uid: OWNER.uid, gid: 1000, name: "ada".into() };
    let payload = spec.batch.as_ref().map(|_| Payload::default());
    Event::Submit {
        owner,
        submission: Box::new(Submission { key: key.into(), spec, payload, hold: false }),
        earlier: None,
    }
}

impl Cluster {
    /// Three nodes with one live port each.
    fn new() -> Cluster {
        Cluster::configured("")
    }

    fn configured(text: &str) -> Cluster {
        let now = Timestamp(1_000_000);
        let core = Core::restore(now, Arc::new(Config::default().with_file(text).unwrap()), Stored::default());
        let mut cluster = Cluster { core, now, jobs: BTreeMap::new(), nodes: BTreeMap::new(), orders: Vec::new() };
        for node in 1..=3 {
            cluster.apply(Event::Join { node: name(node), key: "key".into(), may_replace: false }).unwrap();
            cluster.connect(node, "boot", &[]);
        }
        cluster
    }

    fn apply(&mut self, event: Event) -> Result<Answer, Refusal> {
        let answer = self.core.apply(self.now, event);
        if answer.is_err() {
            let effects = self.core.take_effects();
            assert!(effects.changes.is_empty() && effects.orders.is_empty(), "a refusal had effects");
        }
        self.core.apply(self.now, Event::Plan(self.core.state().plan())).unwrap();
        let Effects { changes, orders } = self.core.take_effects();
        self.jobs.extend(changes.jobs);
        self.nodes.extend(changes.nodes);
        self.orders.extend(orders);

        let state = self.core.state();
        let live = state.jobs.all().map(|job| Job { reason: Reason::None, ..job.clone() });
        assert!(live.eq(self.stored().jobs), "the store and the core disagree");
        assert!(state.nodes().all(|node| state.status_of(node).allocated.cpus <= node.resources.cpus));
        answer
    }

    fn stored(&self) -> Stored {
        let live = self.jobs.values().filter(|job| !job.state().has_ended());
        Stored {
            last_job_id: self.jobs.len() as u64,
            jobs: live.map(|job| Job { reason: Reason::None, ..Job::clone(job) }).collect(),
            nodes: self.nodes.values().map(|node| Node::clone(node)).collect(),
        }
    }

    fn restart(&mut self, away: u64) {
        self.now = self.now + Duration::from_secs(away);
        self.core = Core::restore(self.now, self.core.state().config.clone(), self.stored());
    }

    fn wait(&mut self, seconds: u64) {
        for _ in 0..seconds {
            self.now = self.now + Duration::from_secs(1);
            self.apply(Event::Tick).unwrap();
        }
    }

    fn submit(&mut self, spec: JobSpec) -> JobId {
        match self.apply(submission(&self.jobs.len().to_string(), spec)) {
            Ok(Answer::Submitted(submitted)) => submitted.job,
            other => panic!("{other:?}"),
        }
    }

    fn edit(&mut self, job: JobId, edit: Edit) -> Result<Answer, Refusal> {
        self.apply(Event::ChangeJob { by: OWNER, change: JobChange { job, edit } })
    }

    fn edit_node(&mut self, node: u32, edit: NodeEdit) -> Answer {
        let by = User { uid: 0, gid: 0, name: "root".into() };
        self.apply(Event::ChangeNodes {
            by,
            is_administrator: true,
            change: NodeChange { nodes: vec![name(node)], edit },
        })
        .unwrap()
    }

    fn report(&mut self, node: u32, report: Report) {
        self.apply(Event::Report { node: name(node), report }).unwrap();
    }

    fn connect(&mut self, node: u32, boot_id: &str, attempts: &[AttemptId]) {
        let resources = Resources { cpus: 4, memory: Megabytes(8192), gpus: 0 };
        let (address, ports) = (([127, 0, 0, 1], 1).into(), ib(PortState::Active));
        let inventory = Inventory { boot_id: boot_id.into(), address, resources, ports, attempts: attempts.to_vec() };
        self.report(node, Report::Inventory(inventory));
    }

    fn silence(&mut self, node: u32) {
        self.apply(Event::Silent { node: name(node), since: self.now }).unwrap();
    }

    fn ports(&mut self, node: u32, ports: Vec<Port>) {
        self.report(node, Report::Ports(Ports { ports }));
    }

    fn progress(&mut self, node: u32, attempt: AttemptId, progress: Progress, check: Option<Vec<Port>>) {
        let check = check.map(|ports| Ports { ports });
        self.report(node, Report::Attempt(AttemptReport { attempt, progress, sent: self.now, check }));
    }

    fn result(&self, step: StepId, code: u8) -> StepResult {
        StepResult { step, exit: Exit::code(code), interrupted: false, at: self.now }
    }

    /// The script exits, and its node is clear.
    fn exit(&mut self, node: u32, attempt: AttemptId, code: u8) {
        let steps = vec![self.result(StepId::Batch, code)];
        self.progress(node, attempt, Progress { steps, stopped: true, ..Progress::default() }, None);
    }

    fn stopped(&mut self, node: u32, attempt: AttemptId) {
        self.progress(node, attempt, Progress { stopped: true, ..Progress::default() }, None);
    }

    fn attempt(&self, job: JobId) -> AttemptId {
        self.jobs[&job].attempt_id()
    }

    /// `RUNNING 1 node[1,3]`: the state, the attempt's number and its nodes.
    fn shows(&self, job: JobId) -> String {
        let job = &self.jobs[&job];
        format!("{} {} {}", job.state().name(), job.restarts, job.node_list()).trim_end().into()
    }

    fn node(&self, node: u32) -> &Node {
        self.core.state().node(&name(node)).unwrap()
    }

    /// Takes the orders so far, and gives the actions that were for `node`.
    fn take_orders(&mut self, node: u32) -> Vec<Action> {
        self.orders.drain(..).filter(|(to, _)| *to == name(node)).map(|(_, order)| order.action).collect()
    }
}
