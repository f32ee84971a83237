//! The service that agents call: joining, and the one stream that each keeps open.
//!
//! Heartbeats end here, and are answered with grants. A link that misses them is closed, so a node is silent exactly
//! when it has no link.

use std::sync::atomic::{AtomicU64, Ordering};

use drover_model::config::{HEARTBEAT, SILENCE};
use drover_model::link::{Action, PROTOCOL, Report, ToAgent};
use drover_model::{NodeName, Timestamp};
use drover_proto::v1::link_server::Link;
use drover_proto::{Wire, refused, v1};
use drover_transport::serve::Peer;
use drover_transport::{EPOCH_HEADER, lean};
use tokio::sync::mpsc;
use tokio::time::MissedTickBehavior;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::ReceiverStream;
use tonic::codegen::BoxStream;
use tonic::{Request, Response, Status, Streaming};

use super::{Api, access};
use crate::core::Event;
use crate::engine::{Input, Session};
use crate::now;

const MAX_QUEUED_ORDERS: usize = 65_536;

/// A channel sets room aside for dozens of items, and there are thousands of links.
type Outlet = mpsc::Sender<Box<Result<ToAgent, Status>>>;

static NEXT_SESSION: AtomicU64 = AtomicU64::new(0);

#[tonic::async_trait]
impl Link for Api {
    type OpenStream = BoxStream<v1::ToAgent>;

    async fn join(&self, request: Request<v1::JoinRequest>) -> Result<Response<v1::JoinReply>, Status> {
        self.admit(request.into_inner()).await.map(Response::new)
    }

    async fn check_in(&self, request: Request<()>) -> Result<Response<v1::CheckedIn>, Status> {
        let (name, peer) = access::agent(&request)?;
        self.take_check_in(name, peer).await.map(Response::new)
    }

    async fn open(&self, request: Request<Streaming<v1::FromAgent>>) -> Result<Response<Self::OpenStream>, Status> {
        let (node, peer) = access::agent(&request)?;
        let mut reports = request.into_inner();
        let first = tokio::time::timeout(SILENCE, reports.message()).await.unwrap_or(Ok(None))?;
        let asked = first.as_ref().and_then(|first| first.asked);
        let Some(Report::Inventory(inventory)) = first.map_or(Ok(None), |first| read(first, &peer))? else {
            return Err(Status::invalid_argument("a link must open with an inventory"));
        };
        if inventory.protocol.abs_diff(PROTOCOL) > 1 {
            return Err(Status::failed_precondition(format!(
                "the agent speaks version {} of the protocol and the controller {PROTOCOL}; they may be one apart",
                inventory.protocol
            )));
        }
        match self.engine.snapshot()?.node(&node) {
            None => return Err(Status::permission_denied(format!("{node} is not a node"))),
            Some(known) if known.key != peer.key => {
                return Err(Status::unavailable(format!("the jobs of the earlier {node} have yet to stop")));
            }
            Some(_) => {}
        }
        let session = NEXT_SESSION.fetch_add(1, Ordering::Relaxed);
        let (orders, queued) = mpsc::channel(MAX_QUEUED_ORDERS);
        let (to_agent, outgoing) = mpsc::channel(16);
        let api = self.clone();
        tokio::spawn(async move {
            api.engine.send(Input::LinkOpened { node: node.clone(), session, orders, inventory }).await;
            let mut heard = now();
            api.renew_leases(asked, &to_agent).ok();
            let why = tokio::select! {
                why = api.take_reports(&node, session, &peer, reports, &to_agent, &mut heard) => why,
                why = api.send_orders(queued, &to_agent) => why,
            };
            tracing::info!("the link to {node} has closed: {}", drover_transport::describe(&why));
            to_agent.try_send(Err(why).into()).ok();
            // A controller that was itself stalled must not count that time against the node.
            let event = Event::Silent { node: node.clone(), since: heard.max(now() - SILENCE) };
            api.engine.send(Input::FromLink { node, session, event }).await;
        });
        let outgoing = ReceiverStream::new(outgoing).map(|message| message.map(Wire::into_wire));
        let mut response = lean::respond(outgoing);
        response.metadata_mut().insert(EPOCH_HEADER, self.engine.epoch().0.into());
        Ok(response)
    }
}

impl Api {
    /// It does not queue behind orders, which may wait for the database.
    fn renew_leases(&self, asked: Option<u64>, to_agent: &Outlet) -> Result<(), Status> {
        if let (true, Some(asked)) = (self.engine.grants()?, asked) {
            to_agent.try_send(Ok(ToAgent::Grant(Wire::from_wire(asked)?)).into()).ok();
        }
        Ok(())
    }

    /// Returns why the link must close.
    async fn take_reports(
        &self,
        node: &NodeName,
        session: Session,
        peer: &Peer,
        mut reports: Streaming<v1::FromAgent>,
        to_agent: &Outlet,
        heard: &mut Timestamp,
    ) -> Status {
        // Counting beats and not seconds keeps a pause of this process from looking like the agent's silence.
        let mut missed = 0;
        let mut beats = tokio::time::interval_at(tokio::time::Instant::now() + HEARTBEAT, HEARTBEAT);
        beats.set_missed_tick_behavior(MissedTickBehavior::Delay);
        while HEARTBEAT * missed < SILENCE {
            let message = tokio::select! {
                message = reports.message() => message,
                _ = beats.tick() => {
                    missed += 1;
                    continue;
                }
            };
            (*heard, missed) = (now(), 0);
            beats.reset();
            let report = message.and_then(|message| {
                let message = message.ok_or_else(|| Status::cancelled("the agent closed it"))?;
                self.renew_leases(message.asked, to_agent).and_then(|()| read(message, peer))
            });
            match report {
                Ok(None) => {}
                Ok(Some(report)) => {
                    let Some(report) = self.engine.examiner.switchboard.intercept(node, report) else { continue };
                    let event = Event::Report { node: node.clone(), report };
                    self.engine.send(Input::FromLink { node: node.clone(), session, event }).await;
                }
                Err(status) => return status,
            }
        }
        Status::deadline_exceeded("no heartbeat")
    }

    /// Returns why the link must close.
    async fn send_orders(&self, mut queued: mpsc::Receiver<ToAgent>, to_agent: &Outlet) -> Status {
        while let Some(mut message) = queued.recv().await {
            if let ToAgent::Order(order) = &mut message
                && let Action::Start(launch) = &mut order.action
                && let Some(script) = &mut launch.script
            {
                // Boxed, so that an idle link does not carry the room for a query.
                let job = launch.element.map_or(order.attempt.job, |element| element.array);
                match Box::pin(self.engine.payloads.fetch(&self.store, job)).await {
                    Ok(payload) => script.payload = Some(payload),
                    Err(error) => return error.into(),
                }
            }
            if to_agent.send(Ok(message).into()).await.is_err() {
                return Status::cancelled("the agent is gone");
            }
        }
        Status::unavailable("the controller wants a new link")
    }
}

/// The report in a message, unless it is a mere heartbeat.
fn read(message: v1::FromAgent, peer: &Peer) -> Result<Option<Report>, Status> {
    let mut report = Option::<Report>::from_wire(message.report)?;
    report.iter().try_for_each(Report::check_limits).map_err(refused)?;
    if let Some(Report::Inventory(inventory)) = &mut report
        && inventory.address.ip().is_unspecified()
    {
        inventory.address.set_ip(peer.address.ip().to_canonical());
    }
    Ok(report)
}
