//! The gRPC services. Every call passes one interceptor, which finds out who is calling.

mod access;
mod accounts;
mod attendance;
mod audit;
mod cluster;
mod commands;
mod desk;
mod door;
mod fabric;
mod grants;
mod groups;
mod hosts;
mod link;
mod listing;
mod metrics;
mod passes;
mod privacy;
mod readiness;
mod reports;
mod roles;
mod sharing;
mod submitting;
mod timeline;
mod users;
mod waiting;

use std::sync::Arc;

use access::Policy;
pub use desk::{Desk, Guest};
pub use door::Door;
use drover_model::Timestamp;
use drover_proto::MAX_MESSAGE;
use drover_proto::v1::controller_server::ControllerServer;
use drover_proto::v1::link_server::LinkServer;
use drover_transport::turns::InTurns;
use tonic::Status;
use tonic::service::Routes;
use tonic::service::interceptor::InterceptedService;

use crate::Source;
use crate::ca::Authority;
use crate::engine::Handle;
use crate::store::{Store, StoreError};

#[derive(Clone)]
pub struct Api {
    engine: Handle,
    /// Held while the accounts are changed.
    accounts_desk: Arc<tokio::sync::Mutex<()>>,
    store: Store,
    authority: Arc<Authority>,
    attendance: Arc<attendance::Attendance>,
    sightings: Arc<hosts::Sightings>,
    links: Arc<passes::Links>,
    /// `None` if the dashboard is turned off.
    web_url: Option<String>,
    source: Source,
    started: Timestamp,
}

type Stream<T> = tokio_stream::wrappers::ReceiverStream<Result<T, Status>>;

/// Also starts the task that cancels what no `srun` looks after.
pub fn open(
    engine: Handle,
    store: Store,
    authority: Authority,
    source: Source,
    web_url: Option<String>,
) -> (Routes, Desk) {
    let policy = Policy { own_uid: nix::unistd::geteuid().as_raw() };
    let api = Api {
        engine: engine.clone(),
        accounts_desk: Arc::default(),
        store,
        authority: Arc::new(authority),
        attendance: Arc::default(),
        sightings: Arc::default(),
        links: Arc::default(),
        web_url,
        source,
        started: crate::now(),
    };
    tokio::spawn(attendance::sweep(api.clone()));
    let readiness = readiness::service(engine.clone());
    let authenticate = move |request| policy.authenticate(&engine.snapshot_at_the_door()?, request);
    let commands = ControllerServer::new(api.clone()).max_decoding_message_size(MAX_MESSAGE);
    let commands = InTurns::new(commands, access::name_in_line);
    let routes = Routes::new(InterceptedService::new(commands, authenticate.clone()))
        .add_service(InterceptedService::new(LinkServer::new(api.clone()), authenticate))
        .add_service(readiness);
    (routes.clone(), Desk { api, policy, routes: routes.prepare(), runtime: tokio::runtime::Handle::current() })
}

impl From<StoreError> for Status {
    fn from(error: StoreError) -> Status {
        tracing::error!("cannot read the database: {error}");
        Status::unavailable(format!("the controller cannot read its database: {error}"))
    }
}

/// For an answer from the core that does not belong to the event that it was given.
fn mismatch() -> Status {
    Status::data_loss("the controller gave an answer of the wrong kind")
}
