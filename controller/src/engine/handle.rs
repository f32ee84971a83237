//! How other tasks reach the engine and see the committed state.

use std::sync::Arc;

use drover_model::audit::Deed;
use drover_model::lease::Uptime;
use drover_model::link::{Directive, Inventory, ToAgent};
use drover_model::{NodeName, Refusal};
use drover_transport::controllers::not_serving;
use drover_transport::door::Connections;
use drover_transport::uptime;
use tokio::sync::{mpsc, oneshot, watch};
use tonic::Status;

use crate::core::{Answer, Event, State};
use crate::examiner::Examiner;
use crate::leadership::Tenure;
use crate::statistics::Counters;
use crate::store::{Discard, Epoch};

const WAITING: &str = "the controller is waiting for its database";

pub(super) type Reply = oneshot::Sender<Result<Answer, Refusal>>;

/// Tells one connection of an agent from the next.
pub type Session = u64;

pub enum Input {
    Event(Event, Option<Reply>),
    /// It changes no state, and is dropped if the node has no link.
    Direct(NodeName, Directive),
    LinkOpened {
        node: NodeName,
        session: Session,
        orders: mpsc::Sender<ToAgent>,
        inventory: Box<Inventory>,
    },
    /// Counts only while `session` is the node's latest.
    FromLink {
        node: NodeName,
        session: Session,
        event: Event,
    },
    /// It is done between commits, so that no job goes while it is being requeued.
    Discard(Discard, Reply),
}

/// The time from one loading of the state to the next.
#[derive(Clone, Copy)]
pub(super) struct Reign {
    pub epoch: Epoch,
    pub grants_from: Uptime,
}

#[derive(Clone)]
pub struct Handle {
    pub(super) inputs: mpsc::Sender<Input>,
    /// `None` while the state is being rebuilt.
    pub(super) snapshots: watch::Receiver<Option<State>>,
    pub(super) reign: watch::Receiver<Reign>,
    pub(super) tenure: Tenure,
    pub statistics: Counters,
    pub examiner: Arc<Examiner>,
    pub connections: Connections,
    pub payloads: super::payloads::Payloads,
}

fn unavailable() -> Status {
    Status::unavailable(WAITING)
}

impl Handle {
    pub async fn send(&self, input: Input) {
        self.inputs.send(input).await.ok();
    }

    /// Queues an event. The future that this gives resolves once the event's changes are on disk.
    pub async fn queue(&self, event: Event) -> impl Future<Output = Result<Result<Answer, Refusal>, Status>> + use<> {
        let (reply, answer) = oneshot::channel();
        self.send(Input::Event(event, Some(reply))).await;
        async { answer.await.map_err(|_| unavailable()) }
    }

    pub async fn apply(&self, event: Event) -> Result<Answer, Status> {
        self.queue(event).await.await?.map_err(drover_proto::refused)
    }

    /// The deed is committed with the change, and only if that is accepted.
    pub async fn apply_recorded(&self, deed: Deed, event: Event) -> Result<Answer, Status> {
        self.apply(event.recorded_as(Some(deed))).await
    }

    /// For a deed that changes nothing which is stored. It is to be done afterwards, so that it cannot go unrecorded.
    pub async fn record(&self, deed: Deed) -> Result<(), Status> {
        self.apply(Event::Recorded(Box::new(deed), None)).await.map(drop)
    }

    pub async fn discard(&self, discard: Discard) -> anyhow::Result<()> {
        let (reply, answer) = oneshot::channel();
        self.send(Input::Discard(discard, reply)).await;
        answer.await.map(drop).map_err(|_| anyhow::anyhow!(WAITING))
    }

    /// There is none while another controller might lead, and know better.
    pub fn snapshot(&self) -> Result<State, Status> {
        self.snapshots.borrow().clone().filter(|_| self.tenure.is_held()).ok_or_else(unavailable)
    }

    /// For a call that has yet to be acted on, and can be taken elsewhere.
    pub fn snapshot_at_the_door(&self) -> Result<State, Status> {
        self.snapshot().map_err(|_| not_serving(WAITING))
    }

    /// Waits for a snapshot that this handle has not yet given.
    pub async fn next_snapshot(&mut self) -> Result<State, Status> {
        tokio::select! {
            biased;
            () = self.tenure.lapsed() => return Err(unavailable()),
            changed = self.snapshots.changed() => changed.map_err(|_| unavailable())?,
        }
        self.snapshots.borrow_and_update().clone().ok_or_else(unavailable)
    }

    pub fn epoch(&self) -> Epoch {
        self.reign.borrow().epoch
    }

    /// Whether to renew a node's leases. A controller that cannot keep up with all nodes answers none, so that the
    /// witnesses step in.
    pub fn grants(&self) -> Result<bool, Status> {
        let is_steady = self.inputs.capacity() > 0 && self.reign.borrow().grants_from <= uptime();
        self.tenure.is_held().then_some(is_steady).ok_or_else(|| not_serving(WAITING))
    }
}
