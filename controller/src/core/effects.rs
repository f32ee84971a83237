//! What leaves the core, and what it is rebuilt from.

use std::collections::BTreeMap;
use std::sync::Arc;

use drover_model::accounts::Accounts;
use drover_model::audit::Deed;
use drover_model::link::{Directive, Order};
use drover_model::sharing::{Consumption, Payer};
use drover_model::timeline::Entry;
use drover_model::upkeep::Chore;
use drover_model::{AttemptId, Job, JobId, Node, NodeName, Payload, Step, StepId};

use super::{Notice, Revision, RosterChanges, Site, StoredRoster};

/// What must be stored. Of several changes to one thing only the last is kept.
#[derive(Clone, Debug, Default)]
pub struct Changes {
    pub submissions: Vec<Receipt>,
    pub jobs: BTreeMap<JobId, Arc<Job>>,
    /// The job as of each attempt that changed.
    pub attempts: BTreeMap<AttemptId, Arc<Job>>,
    pub steps: BTreeMap<(AttemptId, StepId), Step>,
    /// `None` for a payer that is gone.
    pub usage: BTreeMap<Payer, Option<Arc<Consumption>>>,
    pub nodes: BTreeMap<NodeName, Arc<Node>>,
    pub roster: RosterChanges,
    pub accounts: Option<Revision>,
    pub site: Option<Arc<Site>>,
    /// These two change only together with a node or the site.
    pub availability: Vec<drover_model::report::Availability>,
    pub past_reservations: Vec<drover_model::Reservation>,
    pub timeline: Vec<Entry>,
    pub deeds: Vec<Deed>,
}

impl Changes {
    /// Submissions, attempts and steps change only together with their job.
    pub fn is_empty(&self) -> bool {
        self.deeds.is_empty()
            && self.jobs.is_empty()
            && self.usage.is_empty()
            && self.nodes.is_empty()
            && self.roster.is_empty()
            && self.accounts.is_none()
            && self.site.is_none()
            && self.timeline.is_empty()
    }
}

#[derive(Clone, Debug)]
pub struct Receipt {
    pub job: JobId,
    pub uid: u32,
    pub key: String,
    pub payload: Option<Payload>,
}

#[derive(Debug, Default)]
pub struct Effects {
    pub changes: Changes,
    pub orders: Vec<(NodeName, Order)>,
    pub directives: Vec<(NodeName, Directive)>,
    pub notices: Vec<Notice>,
    /// Those that run on the controller. The end of each comes back as its node's `Report::Ran`.
    pub chores: Vec<Chore>,
    pub fences: Vec<super::Fence>,
}

/// What the store holds of the live state.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Stored {
    pub last_job_id: u64,
    /// At each restore from a backup.
    pub skipped_ids: Vec<std::ops::RangeInclusive<JobId>>,
    pub jobs: Vec<Job>,
    pub usage: Vec<(Payer, Consumption)>,
    pub nodes: Vec<Node>,
    pub roster: StoredRoster,
    pub accounts: Arc<Accounts>,
    pub site: Site,
}
