//! The calls of `drover doctor` and `drover logs`, which reach a node without a step.

use std::net::SocketAddr;

use drover_model::NodeName;
use drover_model::checkup::{Checkup, CheckupRequest, Greeting};
use drover_model::output::{OutputChunk, OutputQuery, OutputTicket, OutputVisit};
use drover_proto::v1::deputy_client::DeputyClient;
use drover_proto::{Wire, v1};
use drover_transport::gateway;
use tonic::{Request, Status};

use super::{CallError, Client, decode};

fn addressed<W>(message: W, node: &NodeName, address: SocketAddr) -> Request<W> {
    let mut request = Request::new(message);
    gateway::address_to(request.metadata_mut(), node, address);
    request
}

impl Client {
    pub async fn greet(&self) -> Result<Greeting, CallError> {
        decode(self.ask(true, (), async |mut stub, ()| stub.greet(()).await).await?)
    }

    pub async fn check_up(
        &self,
        node: &NodeName,
        address: SocketAddr,
        asked: CheckupRequest,
    ) -> Result<Checkup, Status> {
        let request: Request<v1::CheckupRequest> = addressed(asked.into_wire(), node, address);
        let answer = self.in_time(DeputyClient::new(self.channel.clone()).check_up(request)).await?;
        Ok(Checkup::from_wire(answer.into_inner())?)
    }

    pub async fn visit_output(&self, visit: OutputVisit) -> Result<OutputTicket, CallError> {
        let request: v1::OutputVisit = visit.into_wire();
        decode(self.ask(true, request, async |mut stub, request| stub.visit_output(request).await).await?)
    }

    pub async fn read_output(&self, ticket: &OutputTicket, offset: u64) -> Result<OutputChunk, Status> {
        let query: v1::OutputQuery = OutputQuery { permit: ticket.permit.clone(), offset }.into_wire();
        let mut deputy = DeputyClient::new(self.channel.clone());
        let answer = self.in_time(deputy.read_output(addressed(query, &ticket.node, ticket.address))).await?;
        Ok(OutputChunk::from_wire(answer.into_inner())?)
    }
}
