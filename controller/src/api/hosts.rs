//! Tokens, joining, the renewal of certificates, and the list of hosts.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use drover_model::api::TokenRequest;
use drover_model::roster::{Enrolment, FOREVER, HostListing, HostStatus, TokenRecord, token_id};
use drover_model::{NodeName, Refusal, Timestamp, hostlist};
use drover_proto::{Wire, refused, v1};
use drover_transport::serve::Peer;
use drover_transport::tls::{Host, hex};
use drover_transport::token::Token;
use tonic::Status;

use super::Api;
use super::access::Person;
use crate::core::{Applicant, Event, Leave, RosterEvent, State};
use crate::engine::Input;
use crate::now;

/// A login host has no link, so its check-ins are all that shows it to be there.
const LOGIN_HOST_INTERVAL: Duration = Duration::from_secs(10);
const NODE_INTERVAL: Duration = Duration::from_secs(600);

/// When and from where each login host last checked in. Like heartbeats, that stays outside the core and the store.
#[derive(Default)]
pub struct Sightings(Mutex<HashMap<NodeName, (Instant, IpAddr)>>);

impl Sightings {
    fn all(&self) -> MutexGuard<'_, HashMap<NodeName, (Instant, IpAddr)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn status_of(&self, state: &State, host: &Enrolment) -> HostStatus {
        let (is_connected, address) = match state.node(&host.name) {
            _ if host.dismissal.is_some() => (false, None),
            Some(node) => (!node.is_silent(), node.address.map(|address| address.ip())),
            None => {
                let last = self.all().get(&host.name).copied();
                (last.is_some_and(|last| last.0.elapsed() < 2 * LOGIN_HOST_INTERVAL), last.map(|last| last.1))
            }
        };
        HostStatus { enrolment: host.clone(), is_connected, address }
    }
}

impl Api {
    pub(super) async fn make_token(&self, caller: &Person, request: TokenRequest) -> Result<Token, Status> {
        let (lifetime, made) = (request.lifetime, now());
        let names = request.node.as_deref().map(hostlist::expand_set).transpose();
        let names = names.map_err(|error| refused(error.into()))?;
        let complaint = match &names {
            _ if lifetime.is_zero() => Some("A token needs a lifetime above zero"),
            Some(names) if names.is_empty() => Some("The list of names is empty"),
            None if lifetime == FOREVER => Some("A token that never expires must be for named hosts; give --node"),
            _ => None,
        };
        complaint.map_or(Ok(()), |complaint| Err(refused(Refusal::invalid(complaint))))?;
        let token = self.authority.token(made + lifetime)?;
        let (names, expires) = (names.as_ref().map(hostlist::compress), (lifetime != FOREVER).then_some(token.expires));
        let record = TokenRecord { digest: token.digest(), names, made, by: caller.user.name.clone(), expires };
        let span = expires.map_or("never".into(), |_| format!("{}s", lifetime.as_secs()));
        let detail = format!("Lifetime={span} Id={}", record.id());
        let deed = caller.deed("create token", record.names.as_deref().unwrap_or_default(), detail);
        self.engine.apply_recorded(deed, Event::Roster(RosterEvent::AddToken(record))).await?;
        Ok(token)
    }

    /// Gives the token's id too.
    fn check_token(&self, state: &State, token: &Token, name: &NodeName) -> Result<(Leave, Option<String>), Refusal> {
        let deny = |why: &str| Err(Refusal::Denied(why.into()));
        let digest = token.digest();
        let record = state.roster.tokens.get(token_id(&digest)).filter(|record| record.digest == digest);
        if token.expires < now() || record.is_some_and(|record| record.has_expired(now())) {
            return deny("the token has expired; get a new one with `drover token`");
        }
        let Some(record) = record else {
            let leave = self.authority.check_signed_token(token, name);
            return leave.map_or(deny("the token has been revoked, or is damaged"), |leave| Ok((leave, None)));
        };
        let leave = match record.names.as_deref().map(hostlist::expand).transpose()? {
            None => Leave::AnyNewName,
            Some(names) if !names.contains(name) => return deny(&format!("the token is for a node other than {name}")),
            Some(names) if names.len() == 1 => Leave::ThisName,
            Some(_) => Leave::OneOfSeveral,
        };
        Ok((leave, Some(record.id().into())))
    }

    pub(super) async fn admit(&self, request: v1::JoinRequest) -> Result<v1::JoinReply, Status> {
        let v1::JoinRequest { token, name, public_key, is_login_host } = request;
        let (name, state) = (NodeName::from_wire(name)?, self.engine.snapshot()?);
        let token = token.parse::<Token>().map_err(|error| Status::invalid_argument(error.to_string()))?;
        let (leave, token) = self.check_token(&state, &token, &name).map_err(refused)?;
        let (certificate, until) = self.certify(&state, &name, &public_key)?;
        let key = hex(&public_key);
        let taken = || {
            Status::unavailable(format!(
                "{name} belongs to a machine that is connected, or whose jobs have yet to stop"
            ))
        };
        let rival = state.roster.member(&name).filter(|host| host.is_login_host && is_login_host && host.key != key);
        let is_too_soon_to_tell = now().since(self.started) < 2 * LOGIN_HOST_INTERVAL;
        let may_be_there =
            |host: &Enrolment| is_too_soon_to_tell || self.sightings.status_of(&state, host).is_connected;
        if leave == Leave::OneOfSeveral && rival.is_some_and(may_be_there) {
            return Err(taken());
        }
        let applicant =
            Applicant { name: name.clone(), key, is_login_host, leave, token, certified_until: Some(until) };
        match self.engine.queue(Event::Roster(RosterEvent::Join(applicant))).await.await? {
            Err(Refusal::Busy) => Err(taken()),
            Err(refusal) => Err(refused(refusal)),
            Ok(_) => Ok(v1::JoinReply {
                authority: self.authority.certificate().to_vec(),
                certificate,
                credential_key: self.authority.credential_key().to_vec(),
            }),
        }
    }

    fn certify(&self, state: &State, name: &NodeName, key: &[u8]) -> Result<(Vec<u8>, Timestamp), Status> {
        let key = key.try_into().map_err(|_| Status::invalid_argument("the key is not Ed25519"))?;
        // A certificate counts in whole seconds.
        let until = Timestamp((now().0 / 1000 + 1) * 1000) + state.config.hosts.certificate_lifetime;
        let certificate = self.authority.certify(&Host::Node(name.clone()), key, Some(until));
        Ok((certificate.map_err(|error| Status::invalid_argument(format!("cannot certify {name}: {error}")))?, until))
    }

    /// The controller alone decides what is due, so no other host's clock matters.
    pub(super) async fn take_check_in(&self, name: NodeName, peer: Peer) -> Result<v1::CheckedIn, Status> {
        let state = self.engine.snapshot()?;
        let is_login_host = state.roster.member(&name).is_some_and(|host| host.is_login_host);
        if is_login_host {
            self.sightings.all().insert(name.clone(), (Instant::now(), peer.address.ip().to_canonical()));
        }
        let lifetime = state.config.hosts.certificate_lifetime;
        let mut certificate = None;
        if is_due(peer.expires.since(now()), lifetime) {
            let (renewed, until) = self.certify(&state, &name, &peer.public_key())?;
            self.engine.send(Input::Event(Event::Roster(RosterEvent::Renewed { name, until }), None)).await;
            certificate = Some(renewed);
        }
        let again_after = (lifetime / 8).min(if is_login_host { LOGIN_HOST_INTERVAL } else { NODE_INTERVAL });
        let controllers = state.config.reliability.controllers.clone();
        Ok(v1::CheckedIn { certificate, again_after: again_after.into_wire(), controllers })
    }

    pub(super) fn host_listing(&self, state: &State) -> HostListing {
        let mut tokens: Vec<_> = state.roster.tokens.values().filter(|it| !it.has_expired(now())).cloned().collect();
        tokens.sort_by_key(|token| token.made);
        let hosts = state.roster.hosts.values().map(|host| self.sightings.status_of(state, host)).collect();
        HostListing { hosts, tokens }
    }
}

/// One with too long to go has no end, or is from before the lifetime was cut or the clock set back.
fn is_due(left: Duration, lifetime: Duration) -> bool {
    left < lifetime / 2 || left > lifetime + lifetime / 2
}
