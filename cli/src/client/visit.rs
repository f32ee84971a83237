//! Calls to a job's nodes, which the gateway passes on.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use drover_model::api::{Grant, Visit};
use drover_model::tasks::{Access, Attach, FromTasks, Measurement, Process, Program, ToTasks};
use drover_model::{JobId, NodeName, NodeTraffic, StepId, Usage};
use drover_proto::v1::tasks_client::TasksClient;
use drover_proto::{MAX_MESSAGE, Wire, v1};
use drover_transport::{describe, gateway};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::{Request, Status, Streaming};

use super::Client;
use crate::failure::Failure;

/// What a running step has used so far.
pub struct Measured {
    pub usage: Usage,
    /// Those that still run.
    pub processes: BTreeMap<NodeName, Vec<Process>>,
    pub traffic: Vec<NodeTraffic>,
}

/// An open stream to one node.
pub struct NodeCall {
    pub node: NodeName,
    outgoing: mpsc::UnboundedSender<v1::ToTasks>,
    incoming: Streaming<v1::FromTasks>,
}

impl NodeCall {
    /// A stream that has broken shows in `next`.
    pub fn send(&self, message: ToTasks) {
        self.outgoing.send(message.into_wire()).ok();
    }

    /// Cancelling it loses nothing.
    pub async fn next(&mut self) -> Result<FromTasks, Status> {
        let message =
            self.incoming.message().await?.ok_or_else(|| Status::unavailable("the node closed the stream"))?;
        Ok(FromTasks::from_wire(message)?)
    }

    pub async fn next_within(&mut self, patience: Duration) -> Result<FromTasks, Failure> {
        let answer =
            timeout(patience, self.next()).await.unwrap_or_else(|_| Err(Status::deadline_exceeded("no answer")));
        answer.map_err(|status| failure_on(&self.node, &status))
    }
}

impl Client {
    pub async fn call_node(&self, node: &NodeName, address: SocketAddr, attach: Attach) -> Result<NodeCall, Status> {
        let (outgoing, queued) = mpsc::unbounded_channel();
        outgoing.send(ToTasks::Attach(Box::new(attach)).into_wire()).ok();
        let mut request = Request::new(UnboundedReceiverStream::new(queued));
        gateway::address_to(request.metadata_mut(), node, address);
        let mut tasks = TasksClient::new(self.channel.clone()).max_decoding_message_size(MAX_MESSAGE);
        Ok(NodeCall { node: node.clone(), outgoing, incoming: tasks.run(request).await?.into_inner() })
    }

    /// Calls all nodes of a visit on which the step still runs. Each comes with its index in the step.
    pub async fn call_nodes(&self, grant: &Grant) -> Result<Vec<(usize, NodeCall)>, Failure> {
        let running = grant.tickets.iter().zip(&grant.step.shares).enumerate().filter(|(_, (_, share))| !share.done);
        let calls = running.map(|(index, (ticket, share))| {
            let attach = Attach { credential: ticket.credential.clone(), program: Program::default() };
            let (client, node, address) = (self.clone(), share.node.clone(), ticket.address);
            async move {
                let call = client.in_time(client.call_node(&node, address, attach)).await;
                call.map(|call| (index, call)).map_err(|status| failure_on(&node, &status))
            }
        });
        JoinSet::from_iter(calls).join_all().await.into_iter().collect()
    }

    /// Without a step, only the RDMA bytes mean something, and are those of the whole job.
    pub async fn measure(&self, job: JobId, step: Option<StepId>) -> Result<Measured, Failure> {
        let grant = self.visit(Visit { job, step, access: Access::Measure }).await?;
        let of_job = grant.job.attempt.as_ref().filter(|_| step.is_none()).map(|attempt| &attempt.traffic);
        let traffic = of_job.unwrap_or(&grant.step.traffic).clone();
        let mut whole = Measured { usage: grant.step.usage, processes: BTreeMap::new(), traffic };
        for (_, mut call) in self.call_nodes(&grant).await? {
            if let FromTasks::Measured(measured) = call.next_within(self.patience).await? {
                let Measurement { usage, processes, traffic } = *measured;
                whole.usage = whole.usage.with(usage);
                traffic.into_iter().for_each(|traffic| NodeTraffic::record(&mut whole.traffic, &call.node, traffic));
                whole.processes.insert(call.node, processes);
            }
        }
        Ok(whole)
    }
}

fn failure_on(node: &NodeName, status: &Status) -> Failure {
    Failure::new(describe(status)).within(node)
}
