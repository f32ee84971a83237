//! A real controller, and peers over real TLS that are not what they claim or send what no agent would.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use drover_controller::Source;
use drover_model::api::*;
use drover_model::config::Config;
use drover_model::link::{Inventory, Report};
use drover_model::roster::{HostChange, Removal};
use drover_model::settings::{Setting, Settings};
use drover_model::{Batch, JobId, JobRef, JobSpec, Megabytes, Payload, Refusal, Resources};
use drover_proto::v1::controller_client::ControllerClient;
use drover_proto::v1::link_client::LinkClient;
use drover_proto::{Wire, v1};
use drover_transport::controllers::Controllers;
use drover_transport::daemon::GATEWAY_SOCKET;
use drover_transport::dial::{self, Address};
use drover_transport::gateway::Gateway;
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
        let source = Source(Arc::new(move || Ok(config.clone())));
        let state_dir = dir.path().to_owned();
        tokio::spawn(async move { drover_controller::run(source, &state_dir, false).await.unwrap() });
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
        Cluster::from_wire(self.admin.describe_cluster(v1::ClusterQuery::default()).await.unwrap().into_inner())
            .unwrap()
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
            is_login_host: false,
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
    let inventory = Inventory {
        protocol: 0,
        boot_id: "boot".into(),
        address,
        resources,
        geometry: None,
        devices: None,
        equipment: None,
        ports: Vec::new(),
        survey: None,
        attempts: Vec::new(),
        vitals: None,
        verdicts: Vec::new(),
    };
    v1::FromAgent { report: Report::Inventory(inventory.into()).into_wire(), asked: None }
}

const SOUND: Resources = Resources { cpus: 2, memory: Megabytes(100), gpus: 0 };

async fn open_link(channel: Channel, messages: Vec<v1::FromAgent>) -> Result<Streaming<v1::ToAgent>, Status> {
    Ok(LinkClient::new(channel).open(tokio_stream::iter(messages).chain(tokio_stream::pending())).await?.into_inner())
}

/// The error that ends a link. The node's settings may come before it.
async fn end_of(link: &mut Streaming<v1::ToAgent>) -> Status {
    loop {
        match link.message().await {
            Ok(message) => assert!(message.is_some(), "the link ended without an error"),
            Err(status) => return status,
        }
    }
}

#[tokio::test]
async fn without_a_certificate_one_can_only_join() {
    let mut site = Site::start().await;
    let token = site.token(None).await;
    let listing = ControllerClient::new(site.as_stranger(&token))
        .describe_cluster(claiming(own_uid(), v1::ClusterQuery::default()))
        .await;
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
    end_of(&mut link).await;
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
            NodeChange { nodes: vec![name.parse().unwrap()], edit: NodeEdit::ForceResume }.into_wire();
        let resumed = client.change_nodes(claiming(own_uid(), resume)).await;
        let expected = (!is_allowed).then_some(Code::PermissionDenied);
        assert_eq!([token.err(), resumed.err()].map(|error| error.map(|status| status.code())), [expected; 2]);
    }
}

#[tokio::test]
async fn a_user_on_a_node_passes_neither_for_its_agent_nor_for_another_user() {
    let (site, identity) = Site::with_node("trusted").await;
    let socket = site.dir.path().join(Path::new("node.sock"));
    let gateway = Gateway::new(Controllers::at(vec![site.address.clone()]), identity.client().unwrap());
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

/// A controller without root serves no other user, but takes its own for an ordinary one on a host such as "other".
fn ordinary_uid() -> u32 {
    if own_uid() == 0 { 12345 } else { own_uid() }
}

fn settings(pairs: &[(&str, &str)]) -> Settings {
    Settings {
        items: pairs.iter().map(|(key, value)| Setting { key: (*key).into(), value: (*value).into() }).collect(),
    }
}

#[tokio::test]
async fn an_ordinary_user_changes_nothing_of_the_site() {
    let (mut site, identity) = Site::with_node("other").await;
    let mut client = ControllerClient::new(site.as_node(&identity));
    let reserving = |users| -> v1::SiteChange {
        let settings = settings(&[("StartTime", "now"), ("Duration", "5"), ("Nodes", "ALL"), ("Users", users)]);
        SiteChange { verb: Verb::Create, kind: SiteKind::Reservation, name: "r".into(), settings }.into_wire()
    };
    let deleting: v1::SiteChange =
        SiteChange { verb: Verb::Delete, kind: SiteKind::Partition, name: "main".into(), settings: settings(&[]) }
            .into_wire();
    let errors = [
        client.change_site(claiming(ordinary_uid(), reserving("root"))).await.err(),
        client.change_site(claiming(ordinary_uid(), deleting)).await.err(),
        client.reconfigure(claiming(ordinary_uid(), ())).await.err(),
        client.read_statistics(claiming(ordinary_uid(), v1::StatisticsQuery { reset: true })).await.err(),
    ];
    assert_eq!(errors.map(|error| error.map(|status| status.code())), [Some(Code::PermissionDenied); 4]);

    for users in ["root,no-such-user", "-no-such-user", "4000000001"] {
        let status = site.admin.change_site(reserving(users)).await.unwrap_err();
        assert!(status.message().starts_with("Invalid user id: the controller's host has no user"), "{status}");
    }
    site.admin.change_site(reserving("root,0")).await.unwrap();
    let cluster = site.cluster().await;
    assert_eq!((cluster.reservations.len(), cluster.partitions.len()), (1, 1));
}

#[tokio::test]
async fn an_ordinary_user_neither_suspends_nor_gains_priority_nor_touches_anothers_job() {
    let (mut site, identity) = Site::with_node("other").await;
    let _link = open_link(site.as_node(&identity), vec![inventory(SOUND)]).await.unwrap();
    let reports = async {
        while site.cluster().await.nodes[0].node.is_silent() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), reports).await.expect("the node did not report");
    let mut client = ControllerClient::new(site.as_node(&identity));
    let held = |key: &str, nice, priority| -> v1::Submission {
        let spec = JobSpec { batch: Some(Batch::default()), nice, priority, ..JobSpec::default() };
        let payload = Some(Payload::default());
        Submission { key: key.into(), spec, payload, hold: true, ..Submission::default() }.into_wire()
    };
    let status = client.submit(claiming(ordinary_uid(), held("a", -1, None))).await.unwrap_err();
    assert_eq!(status.code(), Code::PermissionDenied);
    let submitted = client.submit(claiming(ordinary_uid(), held("a", 0, Some(u32::MAX)))).await.unwrap();
    assert!(submitted.into_inner().warning.unwrap().contains("only an administrator may set a priority"));
    site.admin.submit(held("b", -1, None)).await.unwrap();

    let mut edits = vec![(1, Edit::Suspend), (1, Edit::Resume), (1, Edit::Update(settings(&[("Nice", "-1")])))];
    if ordinary_uid() != own_uid() {
        let (requeue, rename) = (Requeue { attempt: 0, hold: true }, settings(&[("Name", "mine")]));
        let others = [Edit::Cancel, Edit::Hold, Edit::Release, Edit::Top, Edit::Requeue(requeue), Edit::Update(rename)];
        edits.extend(others.map(|edit| (2, edit)));
        let script = client.read_payload(claiming(ordinary_uid(), v1::JobReference { job: 2 })).await;
        assert_eq!(script.unwrap_err().code(), Code::PermissionDenied);
    }
    for (job, edit) in edits {
        let changes = vec![JobChange::new(JobRef::whole(JobId(job)), edit.clone())].into_wire();
        let reply = client.change_jobs(claiming(ordinary_uid(), v1::JobChanges { changes })).await.unwrap();
        let refusals = Vec::<JobRefusal>::from_wire(reply.into_inner().refusals).unwrap();
        assert!(matches!(refusals[..], [JobRefusal { refusal: Refusal::Denied(_), .. }]), "{edit:?}: {refusals:?}");
    }
}

#[tokio::test]
async fn a_malformed_message_gets_its_cause_and_changes_nothing() {
    let (mut site, identity) = Site::with_node("a").await;
    let mut bad_port = v1::Ports { ports: vec![v1::Port::default()] };
    bad_port.ports[0].state = 99;
    let bad_reports = [
        (inventory(Resources { gpus: u32::MAX, ..SOUND }), "up to 1024 GPUs"),
        (v1::FromAgent { report: Some(v1::Report::default()), asked: None }, "unknown kind of Report"),
        (
            v1::FromAgent { report: Some(v1::Report { kind: Some(v1::report::Kind::Ports(bad_port)) }), asked: None },
            "ports: id: missing",
        ),
    ];
    for (report, cause) in bad_reports {
        let mut link = open_link(site.as_node(&identity), vec![inventory(SOUND), report]).await.unwrap();
        let status = end_of(&mut link).await;
        assert!(status.message().contains(cause), "{status}");
    }

    let keyless: v1::Submission = Submission::default().into_wire();
    for (submission, cause) in [(v1::Submission::default(), "spec: missing"), (keyless, "needs a key")] {
        let status = site.admin.submit(submission).await.unwrap_err();
        assert!(status.message().contains(cause), "{status}");
    }
    let node = site.cluster().await.nodes.remove(0).node;
    assert_eq!((node.resources, node.holds, node.address), (SOUND, Vec::new(), Some(([127, 0, 0, 1], 7818).into())));
}

impl Site {
    /// For the same key and name. With no `last_year` it is as an earlier version made them.
    fn recertified(&self, identity: &Identity, name: &str, last_year: Option<i32>) -> Identity {
        let key_in = |der: &[u8]| rcgen::KeyPair::try_from(der).unwrap();
        let mut authority = rcgen::CertificateParams::default();
        authority.distinguished_name.push(rcgen::DnType::CommonName, "Drover cluster authority");
        let issuer =
            rcgen::Issuer::new(authority, key_in(&std::fs::read(self.dir.path().join("authority.key")).unwrap()));
        let mut params = rcgen::CertificateParams::new([format!("{name}.node.drover")]).unwrap();
        params.not_after = last_year.map_or(params.not_after, |year| rcgen::date_time_ymd(year, 1, 1));
        let certificate = params.signed_by(&key_in(&identity.key), &issuer).unwrap().der().to_vec();
        Identity { authority: identity.authority.clone(), certificate, key: identity.key.clone() }
    }

    async fn renewed(&self, identity: &Identity) -> Option<Identity> {
        let reply = LinkClient::new(self.as_node(identity)).check_in(()).await.unwrap().into_inner();
        Some(Identity {
            authority: identity.authority.clone(),
            certificate: reply.certificate?,
            key: identity.key.clone(),
        })
    }
}

#[tokio::test]
async fn an_expired_certificate_serves_only_to_get_a_new_one_and_an_endless_one_is_exchanged() {
    let (mut site, fresh) = Site::with_node("a").await;
    assert!(site.renewed(&fresh).await.is_none());
    let (expired, endless) = (site.recertified(&fresh, "a", Some(2001)), site.recertified(&fresh, "a", None));
    let mut client = ControllerClient::new(site.as_node(&expired));
    let listing = client.describe_cluster(claiming(own_uid(), v1::ClusterQuery::default())).await;
    assert!(listing.unwrap_err().message().contains("the certificate of a has expired"));
    assert!(open_link(site.as_node(&expired), vec![inventory(SOUND)]).await.is_err());
    open_link(site.as_node(&endless), vec![inventory(SOUND)]).await.unwrap();
    for old in [&expired, &endless] {
        let new = site.renewed(old).await.unwrap();
        assert!(site.renewed(&new).await.is_none());
        open_link(site.as_node(&new), vec![inventory(SOUND)]).await.unwrap();
    }

    let revocation: v1::HostChange =
        HostChange::Revoke(Removal { names: vec!["a".parse().unwrap()], ..Removal::default() }).into_wire();
    site.admin.change_hosts(revocation).await.unwrap();
    for old in [&fresh, &expired, &endless] {
        assert!(drover_transport::is_dismissal(&LinkClient::new(site.as_node(old)).check_in(()).await.unwrap_err()));
    }
}

#[tokio::test]
async fn a_host_on_which_a_name_has_another_uid_does_not_speak_for_that_name() {
    let (site, identity) = Site::with_node("trusted").await;
    let mut request = Request::new(v1::ClusterQuery::default());
    request.metadata_mut().insert("drover-user", "12345:0:root".parse().unwrap());
    let status = ControllerClient::new(site.as_node(&identity)).describe_cluster(request).await.unwrap_err();
    assert!(
        status.message().ends_with("root has uid 12345 on trusted, but uid 0 on the controller's host"),
        "{status}"
    );
}
