//! Joining a cluster, and what a node keeps of that.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, bail};
use drover_model::NodeName;
use drover_model::config::CONTROLLER_PORT;
use drover_proto::v1::link_client::LinkClient;
use drover_proto::v1::{JoinReply, JoinRequest};
use drover_transport::daemon::{read_or_create, write_private};
use drover_transport::dial::{self, Address};
use drover_transport::tls::{self, Host, Identity};
use drover_transport::token::Token;
use serde::{Deserialize, Serialize};

use crate::Options;

const MEMBERSHIP_FILE: &str = "membership.json";
const KEY_FILE: &str = "node.key";

/// With this an agent needs no options when it starts again.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Record {
    name: NodeName,
    controller: String,
    authority: Vec<u8>,
    certificate: Vec<u8>,
    credential_key: Vec<u8>,
}

pub struct Membership {
    pub name: NodeName,
    pub controller: Address,
    pub identity: Identity,
    pub credential_key: Vec<u8>,
}

impl Membership {
    /// Reads the membership, or joins if there is none or the options ask for another name or cluster.
    pub async fn establish(options: &Options) -> anyhow::Result<Membership> {
        let file = options.state_dir.join(MEMBERSHIP_FILE);
        let stored = read_record(&file).with_context(|| format!("cannot read {}", file.display()))?;
        let remembered = stored.as_ref().and_then(|record| Address::parse(&record.controller, CONTROLLER_PORT));
        let controller = options
            .controller
            .clone()
            .or(remembered)
            .context("this node has not joined yet: give --controller and --token")?;
        let name = match options.name.clone().or(stored.as_ref().map(|record| record.name.clone())) {
            Some(name) => name,
            None => short_host_name().context("the host name cannot serve as the node's name; give --name")?,
        };
        let key = read_or_create(&options.state_dir.join(KEY_FILE), tls::generate_key)?;

        let is_current = |record: &Record| {
            record.name == name
                && options.token.as_ref().is_none_or(|token| token.authority == tls::fingerprint(&record.authority))
        };
        let record = match (stored.clone().filter(is_current), &options.token) {
            (Some(record), _) => Record { controller: controller.to_string(), ..record },
            (None, Some(token)) => {
                let JoinReply { authority, certificate, credential_key } =
                    join(&controller, token, &name, &key).await?;
                Record { name, controller: controller.to_string(), authority, certificate, credential_key }
            }
            (None, None) => {
                bail!("{name} has not joined yet: give --token, which `drover token` prints on the controller's host")
            }
        };
        if stored.as_ref() != Some(&record) {
            write_private(&file, &serde_json::to_vec(&record)?)
                .with_context(|| format!("cannot write {}", file.display()))?;
        }
        let Record { name, authority, certificate, credential_key, .. } = record;
        Ok(Membership { name, controller, identity: Identity { authority, certificate, key }, credential_key })
    }
}

fn read_record(file: &Path) -> anyhow::Result<Option<Record>> {
    match fs::read(file) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        read => Ok(Some(serde_json::from_slice(&read?)?)),
    }
}

fn short_host_name() -> anyhow::Result<NodeName> {
    Ok(nix::unistd::gethostname()?.to_string_lossy().split('.').next().unwrap_or_default().parse()?)
}

/// Waits for a controller that cannot be reached, and gives up on one that says no.
pub async fn join(controller: &Address, token: &Token, name: &NodeName, key: &[u8]) -> anyhow::Result<JoinReply> {
    let mut client = LinkClient::new(dial::host(&Host::Controller, controller.clone(), tls::joining(token.authority)?));
    let request =
        JoinRequest { token: token.to_string(), name: name.to_string(), public_key: tls::public_key(key)?.into() };
    let mut last_complaint = String::new();
    loop {
        let status = match client.join(request.clone()).await {
            Ok(reply) => return Ok(reply.into_inner()),
            Err(status) => status,
        };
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
