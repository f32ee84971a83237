//! A real controller, and peers over real TLS that are not what they claim or send what no agent would.

use std::path::Path;
use std::time::Duration;

use drover_model::api::{Cluster, NodeChange, NodeEdit, Submission, TokenRequest};
use drover_model::config::Config;
use drover_model::link::{Inventory, Report};
use drover_model::{Megabytes, Resources};
use drover_proto::v1::controller_client::ControllerClient;
use drover_proto::v1::link_client::LinkClient;
use drover_proto::{Wire, v1};
use drover_transport::daemon::GATEWAY_SOCKET;
use drover_transport::dial::{self, Address};
use drover_transport::gateway::{Controller, Gateway};
use drover_transport::tls::{self, Host, Identity};
use drover_transport::token::Token;
use tokio_stream::StreamExt;
use tonic::transport::Channel;
use tonic::{Code, Request, Status, Streaming};

struct Site {
    dir: tempfile::TempDir,
    admin: ControllerClient<Channel>,
    address: Address,
}

impl Site {
    async fn start() -> Site {
        let dir = tempfile::tempdir().unwrap();
        let config = Config::default().with_file("listen = '127.0.0.1:0'\nadmin_hosts = 'trusted'").unwrap();
        let state_dir = dir.path().to_owned();
        tokio::spawn(async move { drover_controller::run(config, &state_dir).await.unwrap() });
        let socket = dir.path().join(GATEWAY_SOCKET);
        let appears = async {
            while !socket.exists() {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
        };
        tokio::time::timeout(Duration::from_secs(60), appears).await.expect("the controller did not start");
        let mut site = Site {
            dir,
            admin: ControllerClient::new(dial::gateway(&socket)),
            address: Address::parse("127.0.0.1", 0).unwrap(),
        };
        site.address.port = site.cluster().await.listen.port();
        site
    }

    async fn cluster(&mut self) -> Cluster {
        Cluster::from_wire(self.admin.describe_cluster(()).await.unwrap().into_inner()).unwrap()
    }

    async fn token(&mut self, node: Option<&str>) -> Token {
        let request: v1::TokenRequest =
            TokenRequest { lifetime: Duration::from_secs(600), node: node.map(|name| name.parse().unwrap()) }
                .into_wire();
        self.admin.create_token(request).await.unwrap().into_inner().text.parse().unwrap()
    }

    fn as_stranger(&self, token: &Token) -> Channel {
        dial::host(&Host::Controller, self.address.clone(), tls::joining(token.authority).unwrap())
    }

    fn as_node(&self, identity: &Identity) -> Channel {
        dial::host(&Host::Controller, self.address.clone(), identity.client().unwrap())
    }

    async fn join(&self, token: &Token, name: &str) -> Result<Identity, Status> {
        let key = tls::generate_key().unwrap();
        let request = v1::JoinRequest {
            token: token.to_string(),
            name: name.into(),
            public_key: tls::public_key(&key).unwrap().into(),
        };
        let reply = LinkClient::new(self.as_stranger(token)).join(request).await?.into_inner();
        Ok(Identity { authority: reply.authority, certificate: reply.certificate, key })
    }

    async fn with_node(name: &str) -> (Site, Identity) {
        let mut site = Site::start().await;
        let token = site.token(Some(name)).await;
        let identity = site.join(&token, name).await.unwrap();
        (site, identity)
    }
}

fn claiming<T>(uid: u32, message: T) -> Request<T> {
    let mut request = Request::new(message);
    request.metadata_mut().insert("drover-user", format!("{uid}:0:someone").parse().unwrap());
    request
}

fn own_uid() -> u32 {
    nix::unistd::geteuid().as_raw()
}

fn inventory(resources: Resources) -> v1::FromAgent {
    let address = ([0, 0, 0, 0], 7818).into();
    let inventory = Inventory { boot_id: "boot".into(), address, resources, ports: Vec::new(), attempts: Vec::new() };
    v1::FromAgent { report: Report::Inventory(inventory).into_wire() }
}

const SOUND: Resources = Resources { cpus: 2, memory: Megabytes(100), gpus: 0 };

async fn open_link(channel: Channel, messages: Vec<v1::FromAgent>) -> Result<Streaming<v1::Order>, Status> {
    Ok(LinkClient::new(channel).open(tokio_stream::iter(messages).chain(tokio_stream::pending())).await?.into_inner())
}

#[tokio::test]
async fn without_a_certificate_one_can_only_join() {
    let mut site = Site::start().await;
    let token = site.token(None).await;
    let listing = ControllerClient::new(site.as_stranger(&token)).describe_cluster(claiming(own_uid(), ())).await;
    assert_eq!(listing.unwrap_err().code(), Code::Unauthenticated);
    assert_eq!(
        open_link(site.as_stranger(&token), vec![inventory(SOUND)]).await.unwrap_err().code(),
        Code::Unauthenticated
    );

    let forged = Token { proof: [0; 32], ..token.clone() };
    assert_eq!(site.join(&forged, "a").await.err().unwrap().code(), Code::PermissionDenied);
    assert_eq!(site.join(&token, "trusted").await.err().unwrap().code(), Code::PermissionDenied);
    assert_eq!(site.join(&token, "../a").await.err().unwrap().code(), Code::InvalidArgument);
    assert_eq!(site.cluster().await.nodes, []);
}

#[tokio::test]
async fn a_name_is_taken_over_only_with_its_own_token_and_the_old_key_is_then_void() {
    let (mut site, old) = Site::with_node("a").await;
    let (open, named) = (site.token(None).await, site.token(Some("a")).await);
    assert!(site.join(&open, "a").await.err().unwrap().message().contains("another machine has joined as a"));
    let mut link = open_link(site.as_node(&old), vec![inventory(SOUND)]).await.unwrap();
    let new = site.join(&named, "a").await.unwrap();
    assert!(link.message().await.is_err());
    assert_eq!(open_link(site.as_node(&old), vec![inventory(SOUND)]).await.unwrap_err().code(), Code::Unauthenticated);
    open_link(site.as_node(&new), vec![inventory(SOUND)]).await.unwrap();
}

#[tokio::test]
async fn only_an_admin_host_vouches_for_an_administrator() {
    for (name, is_allowed) in [("trusted", true), ("other", false)] {
        let (site, identity) = Site::with_node(name).await;
        let mut client = ControllerClient::new(site.as_node(&identity));
        let token = client.create_token(claiming(own_uid(), v1::TokenRequest { lifetime: 1, node: None })).await;
        let resume: v1::NodeChange =
            NodeChange { nodes: vec![name.parse().unwrap()], edit: NodeEdit::Resume }.into_wire();
        let resumed = client.change_nodes(claiming(own_uid(), resume)).await;
        let expected = (!is_allowed).then_some(Code::PermissionDenied);
        assert_eq!([token.err(), resumed.err()].map(|error| error.map(|status| status.code())), [expected; 2]);
    }
}

#[tokio::test]
async fn a_user_on_a_node_passes_neither_for_its_agent_nor_for_another_user() {
    let (site, identity) = Site::with_node("trusted").await;
    let socket = site.dir.path().join(Path::new("node.sock"));
    let gateway =
        Gateway::new(Controller::At(site.address.clone(), site.as_node(&identity)), identity.client().unwrap());
    tokio::spawn(gateway.listen(&socket).unwrap());
    assert_eq!(
        open_link(dial::gateway(&socket), vec![inventory(SOUND)]).await.unwrap_err().code(),
        Code::Unauthenticated
    );

    let drain: v1::NodeChange =
        NodeChange { nodes: vec!["trusted".parse().unwrap()], edit: NodeEdit::Drain("x".into()) }.into_wire();
    ControllerClient::new(dial::gateway(&socket)).change_nodes(claiming(12345, drain)).await.unwrap();
    let mut site = site;
    assert_ne!(site.cluster().await.nodes[0].node.holds[0].owner_name(), "someone");
}

#[tokio::test]
async fn a_malformed_message_gets_its_cause_and_changes_nothing() {
    let (mut site, identity) = Site::with_node("a").await;
    let mut bad_port = v1::Ports { ports: vec![v1::Port::default()] };
    bad_port.ports[0].state = 99;
    let bad_reports = [
        (inventory(Resources { gpus: u32::MAX, ..SOUND }), "up to 1024 GPUs"),
        (v1::FromAgent { report: Some(v1::Report::default()) }, "unknown kind of Report"),
        (
            v1::FromAgent { report: Some(v1::Report { kind: Some(v1::report::Kind::Ports(bad_port)) }) },
            "ports: id: missing",
        ),
    ];
    for (report, cause) in bad_reports {
        let mut link = open_link(site.as_node(&identity), vec![inventory(SOUND), report]).await.unwrap();
        let status = link.message().await.unwrap_err();
        assert!(status.message().contains(cause), "{status}");
    }

    let keyless: v1::Submission =
        Submission { key: String::new(), spec: Default::default(), payload: None, hold: false }.into_wire();
    for (submission, cause) in [(v1::Submission::default(), "spec: missing"), (keyless, "needs a key")] {
        let status = site.admin.submit(submission).await.unwrap_err();
        assert!(status.message().contains(cause), "{status}");
    }
    let node = site.cluster().await.nodes.remove(0).node;
    assert_eq!((node.resources, node.holds, node.address), (SOUND, Vec::new(), Some(([127, 0, 0, 1], 7818).into())));
}
