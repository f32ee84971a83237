//! Joining a cluster, and what a host keeps of that.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, bail};
use drover_model::NodeName;
use drover_model::config::CONTROLLER_PORT;
use drover_model::text::joined;
use drover_proto::v1::link_client::LinkClient;
use drover_proto::v1::{JoinReply, JoinRequest};
use drover_transport::controllers::{Controllers, is_not_serving};
use drover_transport::daemon::{read_or_create, write_private};
use drover_transport::dial::Address;
use drover_transport::secrets::keep_private;
use drover_transport::tls::{self, Host, Identity};
use drover_transport::token::Token;
use serde::{Deserialize, Serialize};

const MEMBERSHIP_FILE: &str = "membership.json";
const KEY_FILE: &str = "node.key";
/// The key of a join that is under way. It is kept, so that one whose answer was lost can be repeated.
const NEXT_KEY_FILE: &str = "next.key";

/// What the command line says of the cluster. All of it is needed only the first time.
pub struct Application {
    pub controllers: Vec<Address>,
    pub token: Option<Token>,
    pub name: Option<NodeName>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Record {
    name: NodeName,
    /// Those of the command line, with commas between them.
    controller: String,
    /// Those that the cluster's configuration names.
    #[serde(default)]
    learned_controllers: Vec<String>,
    authority: Vec<u8>,
    certificate: Vec<u8>,
    credential_key: Vec<u8>,
    #[serde(default)]
    is_login_host: bool,
}

#[derive(Clone)]
pub struct Membership {
    dir: PathBuf,
    pub controllers: Controllers,
    record: Record,
    key: Vec<u8>,
}

impl Membership {
    /// Reads the membership, or joins if there is none or the application is for another name, role or cluster.
    pub async fn establish(dir: &Path, application: &Application, is_login_host: bool) -> anyhow::Result<Membership> {
        let Application { controllers, token, name } = application;
        let stored: Option<Record> = read(&dir.join(MEMBERSHIP_FILE), |bytes| Ok(serde_json::from_slice(&bytes)?))?;
        let key = read(&dir.join(KEY_FILE), |key| Ok((tls::hex(&tls::public_key(&key)?), key)))?;
        let remembered = stored.iter().flat_map(|record| record.controller.split(','));
        let remembered = remembered.filter_map(|text| Address::parse(text, CONTROLLER_PORT));
        let given: Vec<Address> = if controllers.is_empty() { remembered.collect() } else { controllers.clone() };
        anyhow::ensure!(!given.is_empty(), "this node has not joined yet: give --controller and --token");
        let (controller, controllers) = (joined(&given, ","), Controllers::at(given));
        let name = match name.clone().or(stored.as_ref().map(|record| record.name.clone())) {
            Some(name) => name,
            None => short_host_name().context("the host name cannot serve as the node's name; give --name")?,
        };
        let current = stored.zip(key).filter(|(record, (public_key, _))| {
            Host::of(&record.certificate.as_slice().into()).is_some_and(|(_, certified)| certified == *public_key)
                && record.name == name
                && token.as_ref().is_none_or(|token| token.authority == tls::fingerprint(&record.authority))
        });
        match (current, token) {
            (Some((record, (_, key))), _) if record.is_login_host == is_login_host => {
                let has_moved = record.controller != controller;
                controllers.learn(&record.learned_controllers);
                let membership =
                    Membership { dir: dir.into(), controllers, record: Record { controller, ..record }, key };
                if has_moved { membership.save().map(|()| membership) } else { Ok(membership) }
            }
            (_, Some(token)) => Membership::join(dir, (controller, controllers), token, name, is_login_host).await,
            (Some(_), None) if is_login_host => bail!("{name} has joined as a node: run `drover agent`"),
            (Some(_), None) => bail!("{name} has joined as a login host: run `drover login-host`"),
            (None, None) => {
                bail!("{name} has not joined yet: give --token, which `drover token` prints on the controller's host")
            }
        }
    }

    /// Always with a new key, since an earlier one may be void.
    async fn join(
        dir: &Path,
        (controller, controllers): (String, Controllers),
        token: &Token,
        name: NodeName,
        is_login_host: bool,
    ) -> anyhow::Result<Membership> {
        let key = read_or_create(&dir.join(NEXT_KEY_FILE), tls::generate_key)?;
        let public_key = tls::public_key(&key)?.into();
        let request = JoinRequest { token: token.to_string(), name: name.to_string(), public_key, is_login_host };
        let JoinReply { authority, certificate, credential_key } = apply(&controllers, token, request).await?;
        let learned_controllers = Vec::new();
        let record =
            Record { name, controller, learned_controllers, authority, certificate, credential_key, is_login_host };
        let membership = Membership { dir: dir.into(), controllers, record, key };
        membership.save()?;
        fs::rename(dir.join(NEXT_KEY_FILE), dir.join(KEY_FILE)).and_then(|()| fs::File::open(dir)?.sync_all())?;
        Ok(membership)
    }

    pub async fn join_again(&mut self, token: &Token) -> anyhow::Result<()> {
        let (controllers, name) = ((self.record.controller.clone(), self.controllers.clone()), self.name().clone());
        *self = Membership::join(&self.dir, controllers, token, name, self.record.is_login_host).await?;
        Ok(())
    }

    /// Takes in the answer to a check-in, which holds even if it cannot be saved.
    pub async fn update(&mut self, certificate: Option<Vec<u8>>, controllers: Vec<String>) -> anyhow::Result<()> {
        self.controllers.learn(&controllers);
        let before = self.record.clone();
        self.record.certificate = certificate.unwrap_or_else(|| before.certificate.clone());
        self.record.learned_controllers = controllers;
        if self.record == before {
            return Ok(());
        }
        // The agent's heartbeat must not wait for a disk.
        let copy = self.clone();
        tokio::task::spawn_blocking(move || copy.save()).await?
    }

    pub fn name(&self) -> &NodeName {
        &self.record.name
    }

    pub fn credential_key(&self) -> &[u8] {
        &self.record.credential_key
    }

    pub fn identity(&self) -> Identity {
        let Record { authority, certificate, .. } = self.record.clone();
        Identity { authority, certificate, key: self.key.clone() }
    }

    fn save(&self) -> anyhow::Result<()> {
        let file = self.dir.join(MEMBERSHIP_FILE);
        write_private(&file, &serde_json::to_vec(&self.record)?)
            .with_context(|| format!("cannot write {}", file.display()))
    }
}

/// The authority's certificate and the public key under which the host with this state directory has joined.
pub fn joined_as(dir: &Path) -> Option<(Vec<u8>, String)> {
    let record: Record = serde_json::from_slice(&fs::read(dir.join(MEMBERSHIP_FILE)).ok()?).ok()?;
    Some((record.authority, tls::hex(&tls::public_key(&fs::read(dir.join(KEY_FILE)).ok()?).ok()?)))
}

fn read<T>(file: &Path, parse: impl FnOnce(Vec<u8>) -> anyhow::Result<T>) -> anyhow::Result<Option<T>> {
    keep_private(file)?;
    match fs::read(file) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        read => {
            let parsed = read.map_err(anyhow::Error::from).and_then(parse);
            parsed.map(Some).with_context(|| format!("cannot read {}", file.display()))
        }
    }
}

fn short_host_name() -> anyhow::Result<NodeName> {
    Ok(nix::unistd::gethostname()?.to_string_lossy().split('.').next().unwrap_or_default().parse()?)
}

/// Waits for a controller that cannot be reached, and gives up on one that says no.
async fn apply(controller: &Controllers, token: &Token, request: JoinRequest) -> anyhow::Result<JoinReply> {
    let mut last_complaint = String::new();
    loop {
        let mut client = LinkClient::new(controller.channel(tls::joining(token.authority)?));
        let status = match client.join(request.clone()).await {
            Ok(reply) => return Ok(reply.into_inner()),
            Err(status) => status,
        };
        if is_not_serving(&status) {
            controller.doubt_latest();
        }
        let complaint = drover_transport::describe(&status);
        if complaint.contains(tls::OTHER_CLUSTER) {
            bail!("cannot join the controller at {controller}: {}", tls::OTHER_CLUSTER);
        } else if !drover_transport::is_transient(&status) {
            bail!("cannot join the controller at {controller}: {complaint}");
        } else if complaint != last_complaint {
            tracing::warn!("waiting for the controller at {controller}: {complaint}");
            last_complaint = complaint;
        }
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
}
