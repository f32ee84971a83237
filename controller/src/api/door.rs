//! Whether a host is still one of the cluster's, and whether it means the same person by a name as the cluster does.

use std::time::Duration;

use drover_model::text::excerpt;
use drover_model::{NodeName, Refusal, User};
use drover_transport::directory::Lookups;
use drover_transport::door::{Connections, Doorkeeper, Peer, Welcome};
use drover_transport::gateway::undelivered;
use drover_transport::tls::Host;
use tonic::Status;

use crate::core::State;
use crate::engine::Handle;

const CHECK_IN: &str = "/drover.v1.Link/CheckIn";
/// The check guards against accidents, so a directory that is slower than this is done without.
const LOOKUP_DEADLINE: Duration = Duration::from_secs(2);
const LOOKUP_LIFETIME: Duration = Duration::from_secs(60);

/// The name of the node or login host whose key the peer has just now.
pub fn recognise(state: &State, peer: &Peer) -> Result<NodeName, Status> {
    let void = format!("this certificate is no longer that of {}", peer.host);
    let host = if let Host::Node(name) = &peer.host { state.roster.hosts.get(name) } else { None };
    match host.map(|host| (host, &host.dismissal)) {
        Some((host, None)) if host.key == peer.key => Ok(host.name.clone()),
        Some((_, None)) => Err(drover_transport::dismissed(format!("{void}: another machine has taken the name"))),
        Some((_, Some(dismissal))) => Err(drover_transport::dismissed(format!("{void}: it was {dismissal}"))),
        None => Err(Status::unauthenticated(void)),
    }
}

pub struct Door {
    engine: Handle,
    uids: Lookups<String, Option<u32>>,
}

impl Door {
    pub fn new(engine: Handle) -> Door {
        let look_up = |name: &String| Ok(nix::unistd::User::from_name(name)?.map(|user| user.uid.as_raw()));
        Door { engine, uids: Lookups::new(look_up, LOOKUP_DEADLINE).remembered_for(LOOKUP_LIFETIME) }
    }
}

#[tonic::async_trait]
impl Doorkeeper for Door {
    fn connections(&self) -> &Connections {
        &self.engine.connections
    }

    fn welcome(&self, peer: &Peer) -> Welcome {
        let is_unknown =
            peer.host != Host::Controller && self.engine.snapshot().is_ok_and(|state| recognise(&state, peer).is_err());
        if is_unknown || peer.came_expired() { Welcome::Briefly } else { Welcome::Stay }
    }

    async fn vet(&self, peer: &Peer, method: &str, user: Option<User>) -> Result<(), Status> {
        let state = self.engine.snapshot_at_the_door()?;
        let host = match peer.host {
            Host::Controller => "a standby's host".into(),
            Host::Node(_) => recognise(&state, peer)?.to_string(),
        };
        if peer.came_expired() && method != CHECK_IN {
            return Err(undelivered(format!("the certificate of {host} has expired, and is yet to be renewed")));
        }
        // Accounts, roles and reservations go by name.
        let Some(User { name, uid, .. }) = user.filter(|_| state.config.hosts.controller_knows_users) else {
            return Ok(());
        };
        match self.uids.get(name.clone()).await {
            Ok(Some(known)) if known != uid => Err(drover_proto::refused(Refusal::Denied(format!(
                "{} has uid {uid} on {host}, but uid {known} on the controller's host",
                excerpt(&name)
            )))),
            _ => Ok(()),
        }
    }
}
