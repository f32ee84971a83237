//! The calls between an agent that misses the controller and its witnesses.

use std::collections::BTreeSet;
use std::time::Duration;

use drover_model::lease::{Uptime, Witness};
use drover_proto::v1;
use drover_proto::v1::witnessing_client::WitnessingClient;
use drover_proto::v1::witnessing_server::Witnessing;
use drover_transport::controllers::Controllers;
use drover_transport::gateway::vouched_user;
use drover_transport::nodes::NodeChannels;
use tokio::sync::oneshot;
use tokio::time::timeout;
use tonic::{Request, Response, Status};

use crate::core::Event;
use crate::{Events, Input};

const DEADLINE: Duration = Duration::from_secs(5);

pub struct WitnessStand(pub Events);

#[tonic::async_trait]
impl Witnessing for WitnessStand {
    async fn vouch(&self, request: Request<()>) -> Result<Response<v1::Vouched>, Status> {
        if vouched_user(request.metadata())?.is_some() {
            return Err(Status::unauthenticated("this call must come from the agent of a node"));
        }
        let (reply, answer) = oneshot::channel();
        self.0.0.send(Input::Vouch(reply)).ok();
        let misses_the_controller = answer.await.map_err(|_| Status::unavailable("the agent is stopping"))?;
        Ok(Response::new(v1::Vouched { misses_the_controller }))
    }
}

pub struct Witnesses {
    pub channels: NodeChannels,
    pub controllers: Controllers,
    pub events: Events,
}

impl Witnesses {
    pub fn ask(&self, witnesses: BTreeSet<Witness>, asked: Uptime) {
        for Witness { node, address } in witnesses {
            let mut client = WitnessingClient::new(self.channels.to(node.clone(), address, self.controllers.latest()));
            let events = self.events.clone();
            tokio::spawn(async move {
                if let Ok(Ok(answer)) = timeout(DEADLINE, client.vouch(())).await
                    && answer.get_ref().misses_the_controller
                {
                    events.send(Event::Vouched(node, asked));
                }
            });
        }
    }
}
