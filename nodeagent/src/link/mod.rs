//! The one stream between the agent and the controller, which the agent opens again whenever it breaks.

mod join;
mod renewal;

use std::sync::Arc;
use std::time::Duration;

use drover_model::NodeName;
use drover_model::config::HEARTBEAT;
use drover_model::link::ToAgent;
use drover_proto::v1::FromAgent;
use drover_proto::v1::link_client::LinkClient;
use drover_proto::{MAX_MESSAGE, Wire};
use drover_transport::controllers::{Controllers, is_not_serving, not_serving};
use drover_transport::gateway::was_undelivered;
use drover_transport::tls::ClientConfig;
use drover_transport::{EPOCH_HEADER, dial, uptime};
pub use join::{Application, Membership, joined_as};
pub use renewal::Renewal;
use tokio::sync::{Notify, mpsc};
use tokio_stream::StreamExt;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::transport::Channel;
use tonic::{Code, Status};

use crate::core::{Epochs, Event};
use crate::{Events, Input};

const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// When the controller turns the node away, `renewal` is urged to see whether it can put that right.
pub async fn keep_open(
    name: NodeName,
    controllers: Controllers,
    tls: Arc<ClientConfig>,
    renewal: Arc<Notify>,
    events: Events,
) {
    let (mut pause, mut last_complaint) = (Duration::ZERO, String::new());
    let mut epochs = Epochs::default();
    loop {
        let mut has_opened = false;
        let Err(status) = converse(controllers.channel(tls.clone()), &events, &mut epochs, || {
            let leader = controllers.latest().map(|address| address.to_string()).unwrap_or_default();
            tracing::info!("{name} is connected to the controller at {leader}");
            has_opened = true;
        })
        .await;
        if has_opened {
            (pause, last_complaint) = (Duration::ZERO, String::new());
        }
        if drover_transport::is_dismissal(&status) {
            events.send(Event::Dismissed);
        }
        if is_not_serving(&status) {
            controllers.doubt_latest();
        } else if status.code() == Code::Unauthenticated
            || (was_undelivered(&status) && !dial::never_connected(&status))
        {
            renewal.notify_one();
        }
        let complaint = drover_transport::describe(&status);
        if complaint != last_complaint {
            tracing::warn!("no link to the controller at {controllers}: {complaint}");
            last_complaint = complaint;
        }
        // The jitter keeps a whole cluster from calling at the same instant.
        pause = (pause * 2 + Duration::from_millis(50)).min(LONGEST_PAUSE);
        tokio::time::sleep(pause.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
    }
}

async fn converse(
    channel: Channel,
    events: &Events,
    epochs: &mut Epochs,
    on_open: impl FnOnce(),
) -> Result<std::convert::Infallible, Status> {
    let (reports, outgoing) = mpsc::unbounded_channel();
    events.0.send(Input::Link(reports.clone())).ok();
    let mut client = LinkClient::new(channel).max_decoding_message_size(2 * MAX_MESSAGE);
    // The inventory asks for a grant as well, so that one comes before the first launch.
    let mut is_first = true;
    let stamped = move |message: FromAgent| {
        let asks = std::mem::take(&mut is_first) || message.report.is_none();
        FromAgent { asked: asks.then(uptime).into_wire(), ..message }
    };
    let answer = client.open(UnboundedReceiverStream::new(outgoing).map(stamped)).await?;
    let epoch = answer.metadata().get(EPOCH_HEADER).and_then(|epoch| epoch.to_str().ok()?.parse().ok()).unwrap_or(0);
    if !epochs.admit(uptime(), epoch) {
        return Err(not_serving("another controller has taken over from it"));
    }
    let mut orders = answer.into_inner();
    on_open();
    let mut beats = tokio::time::interval(HEARTBEAT);
    beats.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            _ = beats.tick() => drop(reports.send(FromAgent::default())),
            order = orders.message() => {
                match ToAgent::from_wire(order?.ok_or_else(|| Status::cancelled("it closed the link"))?) {
                    Ok(ToAgent::Grant(asked)) => {
                        epochs.admit(uptime(), epoch);
                        events.send(Event::Granted(asked));
                    }
                    Ok(ToAgent::Order(order)) => events.send(Event::Order(order)),
                    Ok(ToAgent::Directive(directive)) => drop(events.0.send(Input::Directive(directive))),
                    Err(error) => tracing::error!("ignored an order: {error}"),
                }
            }
        }
    }
}
