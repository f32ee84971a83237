//! Checks in with the controller now and then, which renews the host's certificate when that is due.

use std::sync::Arc;
use std::time::Duration;

use drover_proto::v1::link_client::LinkClient;
use drover_transport::controllers::is_not_serving;
use drover_transport::tls::Renewable;
use drover_transport::token::Token;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};
use tonic::{Code, Status};

use super::Membership;

const DEADLINE: Duration = Duration::from_secs(30);
const LEAST_PAUSE: Duration = Duration::from_millis(200);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(2);

pub struct Renewal {
    pub membership: Membership,
    pub tls: Renewable,
    /// It is used if the controller turns out not to know this host, as after a removal or the loss of its database.
    pub token: Option<Token>,
    /// Calls for a check-in ahead of its time.
    pub urge: Arc<Notify>,
}

impl Renewal {
    /// It returns only if joining again is refused.
    pub async fn keep_up(mut self) -> anyhow::Result<()> {
        let mut last_complaint = None;
        loop {
            let (pause, complaint) = match self.check_in().await? {
                Ok(pause) => (pause, String::new()),
                Err(status) => (PAUSE_AFTER_FAILURE, drover_transport::describe(&status)),
            };
            if last_complaint.as_ref() != Some(&complaint) {
                let (name, controller) = (self.membership.name(), &self.membership.controllers);
                match complaint.as_str() {
                    "" => tracing::info!("{name} has checked in with the controller at {controller}"),
                    _ => tracing::warn!("cannot check in with the controller at {controller}: {complaint}"),
                }
                last_complaint = Some(complaint);
            }
            sleep(LEAST_PAUSE).await;
            timeout(pause.mul_f64(0.5 + fastrand::f64() / 2.0), self.urge.notified()).await.ok();
        }
    }

    /// Gives the time until the next one. Each has a connection of its own, which shows the current certificate.
    async fn check_in(&mut self) -> anyhow::Result<Result<Duration, Status>> {
        let channel = self.membership.controllers.channel(self.tls.client()?);
        let answer = timeout(DEADLINE, LinkClient::new(channel).check_in(())).await;
        let reply = match answer.unwrap_or_else(|_| Err(Status::deadline_exceeded("no answer"))) {
            Ok(reply) => reply.into_inner(),
            Err(status) => {
                if is_not_serving(&status) {
                    self.membership.controllers.doubt_latest();
                }
                let Some(token) = self.token.take_if(|_| status.code() == Code::Unauthenticated) else {
                    return Ok(Err(status));
                };
                self.membership.join_again(&token).await?;
                self.tls.replace(&self.membership.identity())?;
                return Ok(Ok(Duration::ZERO));
            }
        };
        // A host that is replaced or removed later on must not use its token to take the name back.
        self.token = None;
        let is_renewed = reply.certificate.is_some();
        if let Err(error) = self.membership.update(reply.certificate, reply.controllers).await {
            tracing::warn!("the certificate and the list of controllers are kept in memory only: {error:#}");
        }
        if is_renewed {
            self.tls.replace(&self.membership.identity())?;
        }
        Ok(Ok(Duration::from_millis(reply.again_after)))
    }
}
