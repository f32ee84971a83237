//! The live state. A clone is a snapshot, and costs next to nothing.

use std::sync::{Arc, OnceLock};

use drover_model::accounts::Accounts;
use drover_model::api::NodeStatus;
use drover_model::config::Config;
use drover_model::sharing::{Consumption, Payer};
use drover_model::{Job, JobId, JobRef, Node, NodeName, Presence, Refusal, Reservation, Share, Timestamp};
use drover_scheduler::{Room, Wait};
use imbl::OrdMap;

use super::jobs::Jobs;
use super::planning::LastPlan;
use super::{Roster, Site, Stored};

/// Of each kind of node, so many stand for all.
const SPECIMENS: usize = 32;

#[derive(Clone)]
pub struct State {
    /// What is in force: `file` with the site's amendments.
    pub config: Arc<Config>,
    pub file: Arc<Config>,
    pub site: Arc<Site>,
    pub accounts: Arc<Accounts>,
    /// Whether any association or QOS has one.
    pub(super) has_limits: bool,
    pub jobs: Jobs,
    pub roster: Roster,
    /// Of the attempts that are over.
    pub(super) usage: OrdMap<Payer, Arc<Consumption>>,
    pub(super) last_plan: LastPlan,
    nodes: OrdMap<NodeName, Arc<Node>>,
    specimens: Arc<OnceLock<Vec<Arc<Node>>>>,
    last_job_id: u64,
    /// Rises with every change.
    pub revision: u64,
    /// Rises with every change that a new plan could depend on.
    pub plan_revision: u64,
    /// Rises with every change that voids the plans made before it.
    pub(super) rules_revision: u64,
}

impl State {
    pub(super) fn restore(now: Timestamp, file: Arc<Config>, stored: Stored) -> State {
        let Stored { last_job_id, jobs, usage, nodes, roster, site, accounts, skipped_ids: _ } = stored;
        let jobs = Vec::from_iter(jobs.into_iter().map(Arc::new));
        let mut state = State {
            config: file.clone(),
            file,
            site: Arc::new(site),
            has_limits: drover_scheduler::Tally::is_needed_for(&accounts),
            accounts,
            jobs: Jobs::restore(&jobs),
            roster: Roster::restore(roster, &nodes),
            usage: usage.into_iter().map(|(payer, used)| (payer, Arc::new(used))).collect(),
            last_plan: LastPlan::default(),
            specimens: Arc::default(),
            nodes: OrdMap::new(),
            last_job_id: jobs.iter().map(|job| job.id.0).fold(last_job_id, u64::max),
            revision: 0,
            plan_revision: 0,
            rules_revision: 0,
        };
        for node in nodes {
            let presence = Presence { silent_since: Some(now), ..Presence::default() };
            state.put_node(Arc::new(Node { presence, settings: state.config.settings_of(&node.name), ..node }), true);
        }
        state
    }

    pub fn live_job(&self, id: JobId) -> Result<&Arc<Job>, Refusal> {
        self.jobs.get(id).ok_or_else(|| self.absence_of(&JobRef::whole(id)))
    }

    /// Why no live job answers to `reference`.
    pub fn absence_of(&self, reference: &JobRef) -> Refusal {
        let is_beyond_the_array = |job: &Job| {
            let (wanted, shape) = (reference.indices.as_ref()?, job.array.as_ref().map(|array| array.shape));
            Some(shape.is_none_or(|shape| wanted.last() < shape.min || shape.max < wanted.first()))
        };
        let sibling = self.jobs.named(&JobRef::whole(reference.id)).next().and_then(is_beyond_the_array);
        if self.has_given_out(reference.id) && sibling != Some(true) {
            Refusal::AlreadyEnded
        } else {
            Refusal::UnknownJob
        }
    }

    pub fn has_given_out(&self, id: JobId) -> bool {
        (1..=self.last_job_id).contains(&id.0)
    }

    pub fn reservation(&self, name: &str) -> Result<&Reservation, Refusal> {
        let found = self.site.reservations.iter().find(|reservation| reservation.name == name);
        let are_public = !self.config.private_data.contains(&drover_model::config::Private::Reservations);
        let known = self.site.reservations.iter().filter(|_| are_public).map(|reservation| reservation.name.as_str());
        found.ok_or_else(|| Refusal::unknown_reservation(name).suggesting(name, known))
    }

    pub fn known_node(&self, name: &NodeName) -> Result<&Node, Refusal> {
        self.node(name).ok_or_else(|| Refusal::unknown_node(name))
    }

    pub fn node(&self, name: &NodeName) -> Option<&Node> {
        self.nodes.get(name).map(Arc::as_ref)
    }

    /// Sorted by name.
    pub fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.nodes.values().map(Arc::as_ref)
    }

    /// Some of each kind, sorted by name. They spare most submissions a look at all.
    pub(super) fn specimens(&self) -> impl Iterator<Item = &Node> {
        let choose = || {
            let mut counts = std::collections::HashMap::new();
            let is_wanted = |node: &&Arc<Node>| {
                let partitions = Vec::from_iter(self.config.partitions.iter().map(|it| it.contains(&node.name)));
                let size = (node.resources.cpus, node.usable_memory().0, node.resources.gpus);
                let kind = (size, node.gpu_type(0).map(String::from), node.features(), partitions);
                *counts.entry(kind).and_modify(|count| *count += 1).or_insert(1) <= SPECIMENS
            };
            self.nodes.values().filter(is_wanted).cloned().collect()
        };
        self.specimens.get_or_init(choose).iter().map(Arc::as_ref)
    }

    /// All nodes, beginning at `first` and going round.
    pub fn nodes_from(&self, first: &NodeName) -> impl Iterator<Item = &Node> {
        self.nodes.range(first.clone()..).chain(self.nodes.range(..first.clone())).map(|(_, node)| node.as_ref())
    }

    pub fn node_count(&self) -> usize {
        self.nodes.len()
    }

    fn in_use_on(&self, node: &Node) -> Vec<Share> {
        self.jobs.on(&node.name).filter_map(|job| Some(job.in_use(job.share_on(&node.name)?))).collect()
    }

    pub fn room_on(&self, node: &Node) -> Room {
        let claim = |job: &Job| Some(node.claim_of(job, job.in_use(job.share_on(&node.name)?)));
        Room::of(node, &Vec::from_iter(self.jobs.on(&node.name).filter_map(claim)))
    }

    pub fn status_of(&self, node: &Node) -> NodeStatus {
        let shares = self.in_use_on(node);
        let mut gpus_in_use: Vec<u32> = shares.iter().flat_map(|share| &share.gpus).copied().collect();
        gpus_in_use.sort_unstable();
        NodeStatus {
            node: node.clone(),
            allocated: shares.iter().map(Share::resources).sum(),
            completing: self.jobs.on(&node.name).any(|job| job.ending.is_some()),
            gpus_in_use,
            gres_in_use: shares.iter().flat_map(|share| &share.gres).cloned().collect(),
            upkeep: Vec::new(),
            warnings: node.warnings(&self.config),
        }
    }

    pub(super) fn next_job_id(&self) -> JobId {
        JobId(u64::from(self.config.first_job_id).max(self.last_job_id + 1))
    }

    pub(super) fn put_job(&mut self, job: Arc<Job>) {
        self.last_job_id = self.last_job_id.max(job.id.0);
        self.jobs.put(job);
        self.note_change();
    }

    /// An outlook is the result of a plan, so it calls for no new one.
    pub(super) fn set_outlook(&mut self, job: Job, Wait { reason, forecast, head_since, .. }: Wait) {
        self.jobs.put(Arc::new(Job { reason, forecast, head_since, ..job }));
        self.revision += 1;
    }

    pub(super) fn put_node(&mut self, node: Arc<Node>, matters_to_plans: bool) {
        self.nodes.insert(node.name.clone(), node);
        self.revision += 1;
        if matters_to_plans {
            (self.plan_revision, self.specimens) = (self.plan_revision + 1, Arc::default());
        }
    }

    pub(super) fn remove_node(&mut self, name: &NodeName) {
        self.nodes.remove(name);
        self.note_new_rules();
    }

    pub(super) fn note_new_rules(&mut self) {
        (self.rules_revision, self.specimens) = (self.rules_revision + 1, Arc::default());
        self.note_change();
    }

    pub(super) fn note_change(&mut self) {
        self.revision += 1;
        self.plan_revision += 1;
    }
}
