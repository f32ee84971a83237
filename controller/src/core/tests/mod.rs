//! Scenarios for the core. `Cluster` plays the store and the agents, and checks the whole state after every event.

mod accounts;
mod arrays;
mod deep;
mod dependencies;
mod gpus;
mod hangs;
mod hosts;
mod jobs;
mod lemons;
mod links;
mod lost;
mod nodes;
mod outbreaks;
mod preemption;
mod probes;
mod random;
mod reboots;
mod repairs;
mod roster;
mod sharing;
mod site;
mod story;
mod waiting;
mod words;

use std::time::Duration;

use drover_model::api::{Edit, NodeEdit};
use drover_model::link::{AttemptReport, Inventory, Ports, Progress, StepResult};
use drover_model::sharing::{Consumption, Payer};
use drover_model::timeline::Entry;
use drover_model::upkeep::Chore;
use drover_model::*;

use super::*;

const OWNER: Actor = Actor { uid: 1000, is_administrator: false };
const ROOT: Actor = Actor { uid: 0, is_administrator: true };

struct Cluster {
    core: Core,
    now: Timestamp,
    /// The last stored version of each job and node.
    jobs: BTreeMap<JobId, Arc<Job>>,
    nodes: BTreeMap<NodeName, Arc<Node>>,
    roster: RosterChanges,
    site: Site,
    usage: BTreeMap<Payer, Arc<Consumption>>,
    orders: Vec<(NodeName, Order)>,
    notices: Vec<Notice>,
    /// What nodes say of themselves when they connect.
    vitals: Option<Vitals>,
    /// For agents and for the controller.
    chores: Vec<Chore>,
    timeline: Vec<Entry>,
    fences: Vec<Fence>,
    /// Since when each node has heard from the controller, as it will tell when it is summoned.
    heard_since: BTreeMap<NodeName, Timestamp>,
}

fn name(node: u32) -> NodeName {
    format!("node{node}").parse().unwrap()
}

fn port(device: &str, state: PortState) -> Port {
    Port {
        id: PortId { device: device.into(), number: 1 },
        state,
        link_layer: LinkLayer::InfiniBand,
        ..Port::default()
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
    submitting(Submission { key: key.into(), spec, ..Submission::default() })
}

fn submitting(mut submission: Submission) -> Event {
    submission.payload = submission.spec.batch.as_ref().map(|_| Payload::default());
    let owner = User { uid: OWNER.uid, gid: 1000, name: "ada".into() };
    Event::Submit { owner, submission: Box::new(submission), past: Past::default() }
}

/// Without what only the running controller knows.
fn as_stored(job: &Job) -> Job {
    let attempt = job.attempt.clone().filter(|_| !job.is_being_checked());
    Job { reason: Reason::None, forecast: None, head_since: None, attempt, ..job.clone() }
}

impl Cluster {
    /// Three nodes with one live port each.
    fn new() -> Cluster {
        Cluster::configured("")
    }

    fn configured(text: &str) -> Cluster {
        Cluster::of(3, text)
    }

    fn of(size: u32, text: &str) -> Cluster {
        let now = Timestamp(1_800_000_000_000);
        let core = Core::restore(now, Arc::new(Config::default().with_file(text).unwrap()), Stored::default());
        let (jobs, usage, nodes, roster, site, orders, notices, chores, timeline) = Default::default();
        let (fences, heard_since) = Default::default();
        let mut cluster = Cluster {
            core,
            now,
            jobs,
            usage,
            nodes,
            roster,
            site,
            orders,
            notices,
            chores,
            timeline,
            vitals: None,
            fences,
            heard_since,
        };
        for node in 1..=size {
            cluster.apply(Event::Roster(RosterEvent::Join(Applicant::new(name(node), "key".into())))).unwrap();
            cluster.connect(node, "boot", &[]);
        }
        cluster
    }

    fn apply(&mut self, mut event: Event) -> Result<Answer, Refusal> {
        self.look_up_the_past(&mut event);
        let answer = self.core.apply(self.now, event);
        if answer.is_err() {
            let effects = self.core.take_effects();
            assert!(effects.changes.is_empty() && effects.orders.is_empty(), "a refusal had effects");
        }
        // A start can meet a dependency, and so call for another plan.
        let mut planned_for = None;
        while planned_for.replace(self.core.state().plan_revision) != Some(self.core.state().plan_revision) {
            self.core.apply(self.now, Event::Plan(self.core.state().plan(self.now))).unwrap();
        }
        let Effects { changes, orders, notices, directives, chores, fences } = self.core.take_effects();
        self.fences.extend(fences);
        let summoned = directives.iter().filter_map(|(node, it)| match it {
            Directive::Testify(summons) => Some((node.clone(), *summons, *self.heard_since.get(node)?)),
            _ => None,
        });
        let summoned = Vec::from_iter(summoned);
        let for_agents =
            directives.into_iter().filter_map(|(_, it)| if let Directive::Run(it) = it { Some(*it) } else { None });
        self.chores.extend(for_agents.chain(chores));
        self.jobs.extend(changes.jobs);
        self.nodes.retain(|name, _| !changes.roster.gone_nodes.contains(name));
        self.usage.retain(|payer, _| !changes.usage.contains_key(payer));
        self.usage.extend(changes.usage.into_iter().filter_map(|(payer, used)| Some((payer, used?))));
        self.nodes.extend(changes.nodes);
        self.roster.hosts.extend(changes.roster.hosts);
        self.roster.tokens.extend(changes.roster.tokens);
        self.roster.void_keys.extend(changes.roster.void_keys);
        changes.site.iter().for_each(|site| self.site = Site::clone(site));
        self.orders.extend(orders);
        self.notices.extend(notices);
        self.timeline.extend(changes.timeline);
        self.check_that_a_restart_would_change_nothing();
        for (node, summons, since) in &summoned {
            let report = Report::Testimony(lease::Testimony { summons: *summons, heard_for: self.now.since(*since) });
            self.apply(Event::Report { node: node.clone(), report }).unwrap();
        }
        if !summoned.is_empty() {
            self.apply(Event::Tick).unwrap();
        }
        answer
    }

    fn look_up_the_past(&self, event: &mut Event) {
        let outcomes = || self.jobs.values().filter_map(|job| Outcome::of(job)).collect();
        match event {
            Event::Submit { past, .. } => past.outcomes = outcomes(),
            Event::ChangeJob { past, .. } => {
                let ended = self.jobs.values().filter(|job| job.state().has_ended()).map(|job| as_stored(job));
                *past = Precedents { ended: ended.collect(), outcomes: outcomes() };
            }
            _ => {}
        }
    }

    fn check_that_a_restart_would_change_nothing(&self) {
        let state = self.core.state();
        let restored = Core::restore(self.now, state.file.clone(), self.stored());
        assert_eq!(restored.effects.changes.site, None, "an amendment was lost");
        assert_eq!(restored.state().usage, state.usage, "usage was not stored");
        let mut state = state.clone();
        let being_checked: Vec<Job> = state.jobs.all().filter(|job| job.is_being_checked()).map(as_stored).collect();
        being_checked.into_iter().for_each(|job| state.put_job(job.into()));
        assert_eq!(restored.effects.changes.timeline, [], "a restart would be news");
        let essence = |state: &State| {
            let queue: Vec<JobId> = state.jobs.queue().map(|job| job.id).collect();
            let jobs: Vec<Job> = state.jobs.all().map(as_stored).collect();
            let rooms: Vec<_> = state.nodes().map(|node| (node.settings.clone(), state.room_on(node))).collect();
            (jobs, queue, rooms, state.next_job_id(), state.config.partitions.clone(), state.site.clone())
        };
        assert_eq!(essence(restored.state()), essence(&state), "the store and the core disagree");

        let state = self.core.state();
        for node in state.nodes() {
            let shares = || state.jobs.on(&node.name).filter_map(|job| Some((job, job.share_on(&node.name)?)));
            // A job that is resumed takes its CPUs back even if they have been lent.
            let was_suspended = |run: &Attempt| run.suspended_since.is_some() || !run.suspended_for.is_zero();
            let cpus = shares()
                .filter(|(job, _)| !job.attempt.as_deref().is_some_and(was_suspended))
                .map(|(_, share)| share.cpus);
            let status = state.status_of(node);
            assert!(cpus.sum::<u32>() <= node.resources.cpus && status.allocated.memory <= node.resources.memory);
            assert!(status.gpus_in_use.is_sorted_by(|a, b| a < b), "a GPU was given twice");
        }
    }

    fn stored(&self) -> Stored {
        Stored {
            last_job_id: self.jobs.len() as u64,
            skipped_ids: Vec::new(),
            jobs: self.jobs.values().filter(|job| !job.state().has_ended()).map(|job| as_stored(job)).collect(),
            usage: self.usage.iter().map(|(payer, used)| (payer.clone(), Consumption::clone(used))).collect(),
            nodes: self.nodes.values().map(|node| Node::clone(node)).collect(),
            roster: StoredRoster {
                hosts: self.roster.hosts.values().flatten().cloned().collect(),
                tokens: self.roster.tokens.values().flatten().cloned().collect(),
                void_keys: self.roster.void_keys.iter().filter(|void| *void.1).map(|void| void.0.clone()).collect(),
            },
            site: self.site.clone(),
            accounts: self.core.state().accounts.clone(),
        }
    }

    fn restart(&mut self, away: u64) {
        self.now = self.now + Duration::from_secs(away);
        self.heard_since.clear();
        self.core = Core::restore(self.now, self.core.state().file.clone(), self.stored());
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
        self.change(OWNER, &job.to_string(), edit)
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
        let resources = Resources { cpus: 4, memory: Megabytes(8192), gpus: 2 };
        let (address, ports) = (([127, 0, 0, 1], 1).into(), ib(PortState::Active));
        let inventory = Inventory {
            protocol: link::PROTOCOL,
            boot_id: boot_id.into(),
            address,
            resources,
            geometry: None,
            devices: None,
            equipment: None,
            ports,
            survey: None,
            attempts: attempts.to_vec(),
            vitals: self.vitals.clone(),
            verdicts: Vec::new(),
        };
        self.heard_since.entry(name(node)).or_insert(self.now);
        self.report(node, Report::Inventory(inventory.into()));
    }

    /// How many seconds pass before `is_over` holds.
    fn time_until(&mut self, is_over: impl Fn(&Cluster) -> bool) -> u64 {
        let is_reached = |_: &u64| {
            is_over(self) || {
                self.wait(1);
                false
            }
        };
        (0..20_000).find(is_reached).expect("it never happened")
    }

    fn silence(&mut self, node: u32) {
        self.heard_since.remove(&name(node));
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
        StepResult { step, exit: Exit::code(code), interrupted: false, at: self.now, usage: Usage::default() }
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
