//! Gathers the facts: from this machine, from the controller, and from each node.

use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use drover_model::api::Cluster;
use drover_model::checkup::{Checkup, CheckupRequest, Greeting, MARKER_PREFIX};
use drover_model::config::Config;
use drover_model::{Node, NodeName, Timestamp};
use drover_transport::now;
use nix::unistd::{User, geteuid};
use tokio::net::TcpStream;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::timeout;
use tonic::{Code, Status};

use crate::client::{CallError, Client};
use crate::failure::Failure;
use crate::slurm::people::is_root;

const NODES_AT_ONCE: usize = 64;
/// Longer than a node gives its deputy.
const PATIENCE: Duration = Duration::from_secs(15);
const TIME_TO_CONNECT: Duration = Duration::from_secs(3);
/// What distributions give to people.
const PEOPLES_UIDS: std::ops::RangeInclusive<u32> = 1000..=60_000;

pub struct Facts {
    /// `None` if it is too old to say.
    pub controller: Option<Reading>,
    pub patients: Vec<Patient>,
    /// Of all nodes, as the others reach them. It is empty for a cluster on one machine.
    pub addresses: Vec<(NodeName, IpAddr)>,
    /// As this machine knows them.
    pub users: Vec<(String, u32)>,
    pub shared_dir: PathBuf,
    /// Why no file could be made there.
    pub no_marker: Option<String>,
}

/// A daemon's greeting, and this machine's clock before and after it.
pub struct Reading {
    pub greeting: Greeting,
    pub between: (Timestamp, Timestamp),
}

pub struct Patient {
    pub node: Node,
    /// `None` for a silent node, which is not called.
    pub visit: Option<Result<Visit, Status>>,
}

pub struct Visit {
    pub checkup: Checkup,
    pub reading: Reading,
    pub is_spare_port_closed: bool,
}

pub async fn make(
    client: &Client,
    cluster: Cluster,
    chosen: &[NodeName],
    shared: Option<PathBuf>,
) -> Result<Facts, Failure> {
    let asked = now();
    let controller = match client.greet().await {
        Err(CallError::Refused(status)) if status.code() == Code::Unimplemented => None,
        greeting => Some(Reading { greeting: greeting?, between: (asked, now()) }),
    };
    let home = std::env::home_dir().filter(|_| !is_root()).unwrap_or("/home".into());
    let shared_dir = std::path::absolute(shared.unwrap_or(home))?;
    let marker = tempfile::Builder::new().prefix(MARKER_PREFIX).rand_bytes(16).tempfile_in(&shared_dir);
    let nodes = Vec::from_iter(cluster.nodes.into_iter().map(|status| status.node));
    let (addresses, users) = (addresses(&nodes), users_here());
    let sample = addresses.iter().step_by(addresses.len().div_ceil(CheckupRequest::MAX_NAMES).max(1));
    let request = CheckupRequest {
        users: users.iter().map(|(name, _)| name.clone()).collect(),
        names: sample.map(|(name, _)| name.clone()).collect(),
        marker: marker.as_ref().ok().map(|file| file.path().to_string_lossy().into()),
    };

    let (client, seats) = (client.clone().with_patience(PATIENCE), Arc::new(Semaphore::new(NODES_AT_ONCE)));
    let calls = nodes.into_iter().filter(|node| chosen.is_empty() || chosen.contains(&node.name)).map(|node| {
        let (client, request, seats) = (client.clone(), request.clone(), seats.clone());
        let ip = addresses.binary_search_by(|(name, _)| name.cmp(&node.name)).ok().map(|index| addresses[index].1);
        async move {
            let _seat = seats.acquire().await;
            let visit = match node.address.filter(|_| !node.is_silent()) {
                Some(address) => Some(visit(&client, &node.name, (address, ip), request).await),
                None => None,
            };
            Patient { node, visit }
        }
    });
    let mut patients = JoinSet::from_iter(calls).join_all().await;
    patients.sort_by(|a, b| a.node.name.cmp(&b.node.name));
    let no_marker = marker.err().map(|error| error.kind().to_string());
    Ok(Facts { controller, patients, addresses, users, shared_dir, no_marker })
}

async fn visit(
    client: &Client,
    node: &NodeName,
    (address, ip): (SocketAddr, Option<IpAddr>),
    request: CheckupRequest,
) -> Result<Visit, Status> {
    let asked = now();
    let checkup = client.check_up(node, address, request).await?;
    let reading = Reading { greeting: checkup.greeting.clone(), between: (asked, now()) };
    let is_spare_port_closed = match ip.zip(checkup.spare_port) {
        Some(spare) => !timeout(TIME_TO_CONNECT, TcpStream::connect(spare)).await.is_ok_and(|made| made.is_ok()),
        None => false,
    };
    Ok(Visit { checkup, reading, is_spare_port_closed })
}

fn addresses(nodes: &[Node]) -> Vec<(NodeName, IpAddr)> {
    let usual = Config::default();
    let address = |node: &Node| match node.address?.ip() {
        ip if ip.is_loopback() => {
            Some(node.cluster_interface(&usual, nodes.iter())?.address).filter(|it| !it.is_loopback())
        }
        ip => Some(ip),
    };
    nodes.iter().filter_map(|node| Some((node.name.clone(), address(node)?))).collect()
}

/// The caller, and for root every person in this machine's own list.
fn users_here() -> Vec<(String, u32)> {
    let own = User::from_uid(geteuid()).ok().flatten().map(|user| (user.name, user.uid.as_raw()));
    let list = is_root().then(|| std::fs::read(Path::new("/etc/passwd")).ok()).flatten().unwrap_or_default();
    let person = |line: &str| match Vec::from_iter(line.trim_end().split(':'))[..] {
        [name, _, uid, .., shell] if !shell.ends_with("nologin") && !shell.ends_with("false") => {
            Some((name.to_owned(), uid.parse().ok().filter(|uid| PEOPLES_UIDS.contains(uid))?))
        }
        _ => None,
    };
    own.into_iter()
        .chain(String::from_utf8_lossy(&list).lines().filter_map(person))
        .take(CheckupRequest::MAX_USERS)
        .collect()
}
