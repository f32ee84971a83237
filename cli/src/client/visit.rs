//! Calls to a job's nodes, which the gateway passes on.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use drover_model::api::{Grant, Visit};
use drover_model::tasks::{Access, Attach, FromTasks, Measurement, Program, ToTasks};
use drover_model::{JobId, NodeName, StepId, Usage};
use drover_proto::v1::tasks_client::TasksClient;
use drover_proto::{MAX_MESSAGE, Wire, v1};
use drover_transport::{describe, gateway};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::{Request, Status, Streaming};

use super::Client;
use crate::failure::Failure;

/// An open stream to one node.
pub struct NodeCall {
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
        let message = self.incoming.message().await?.ok_or_else(|| Status::unavailable("the node closed the stream"))?;
        Ok(FromTasks::from_wire(message)?)
    }
}

impl Client {
    pub async fn call_node(&self, node: &NodeName, address: SocketAddr, attach: Attach) -> Result<NodeCall, Status> {
        let (outgoing, queued) = mpsc::unbounded_channel();
        outgoing.send(ToTasks::Attach(Box::new(attach)).into_wire()).ok();
        let mut request = Request::new(UnboundedReceiverStream::new(queued));
        gateway::address_to(request.metadata_mut(), node, address);
        let mut tasks = TasksClient::new(self.channel.clone()).max_decoding_message_size(MAX_MESSAGE);
        Ok(NodeCall { outgoing, incoming: tasks.run(request).await?.into_inner() })
    }

    /// Holds one conversation with each node of a visit on which the step still runs, all at once.
    pub fn on_each_node<T, F>(
        &self,
        grant: &Grant,
        converse: impl FnOnce(NodeName, NodeCall) -> F + Clone + Send + 'static,
    ) -> JoinSet<Result<T, Failure>>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, Status>> + Send,
    {
        let running = grant.tickets.iter().zip(&grant.step.shares).filter(|(_, share)| !share.done);
        let conversations = running.map(|(ticket, share)| {
            let attach = Attach { credential: ticket.credential.clone(), program: Program::default() };
            let (client, converse, node, address) = (self.clone(), converse.clone(), share.node.clone(), ticket.address);
            async move {
                let failed = |status| Failure::new(describe(&status)).within(&node);
                let call = client.in_time(client.call_node(&node, address, attach)).await.map_err(failed)?;
                converse(node.clone(), call).await.map_err(failed)
            }
        });
        conversations.collect()
    }

    /// What the tasks of a running step have used so far, and by node the process ids of those that still run.
    pub async fn measure(&self, job: JobId, step: StepId) -> Result<(Usage, BTreeMap<NodeName, Vec<u32>>), Failure> {
        let grant = self.visit(Visit { job, step: Some(step), access: Access::Measure }).await?;
        let client = self.clone();
        let ask = async move |node, mut call: NodeCall| Ok((node, client.in_time(call.next()).await?));
        let (mut whole, mut by_node) = (grant.step.usage, BTreeMap::new());
        for answer in self.on_each_node(&grant, ask).join_all().await {
            if let (node, FromTasks::Measured(Measurement { usage, pids })) = answer? {
                whole = whole.with(usage);
                by_node.insert(node, pids);
            }
        }
        Ok((whole, by_node))
    }
}
