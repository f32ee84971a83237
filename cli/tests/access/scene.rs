//! A real controller and a real agent, two more hosts whose keys the test holds, and a user's jobs.

use std::cell::RefCell;
use std::collections::HashMap;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::time::Duration;

use drover_model::api::*;
use drover_model::audit::{AuditQuery, Deed};
use drover_model::tasks::Access;
use drover_model::*;
use drover_proto::{Message, Wire, v1};
use drover_transport::daemon::GATEWAY_SOCKET;
use drover_transport::dial::{self, Address};
use drover_transport::tls::{self, Host, Identity};
use drover_transport::token::Token;
use prost::Message as _;
use tonic::metadata::MetadataMap;
use tonic::transport::Channel;
use tonic::{Status, Streaming};

use crate::raw;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Who {
    /// Has no certificate, and says that it is root.
    Stranger,
    User,
    /// Of the jobs that the requests name.
    Owner,
    /// The agent of the node `other`.
    Node,
    /// On the node `other`, which is not one of the `admin_hosts`.
    RootOnNode,
    /// The operator, on the node `other`.
    OperatorOnNode,
    /// Has the owner's uid under another name, as on a host whose users differ.
    Double,
    /// Of the owner's account.
    Coordinator,
    Operator,
    /// Root, through the controller's own gateway.
    Administrator,
}

impl Who {
    pub const ALL: &[Who] = {
        use Who::*;
        &[Stranger, User, Owner, Node, RootOnNode, OperatorOnNode, Double, Coordinator, Operator, Administrator]
    };

    /// Debian and its like have these.
    pub fn user(self) -> User {
        let name = match self {
            Who::User => "daemon",
            Who::Owner => "nobody",
            Who::Double => return User { name: "another".into(), ..Who::Owner.user() },
            Who::Coordinator => "sys",
            Who::Operator | Who::OperatorOnNode => "bin",
            _ => "root",
        };
        let entry = nix::unistd::User::from_name(name).unwrap().unwrap();
        User { uid: entry.uid.as_raw(), gid: entry.gid.as_raw(), name: entry.name }
    }
}

/// In the script, the environment and the command line of the owner's jobs.
pub const SECRET: &str = "s3cret";
/// Their name.
pub const JOB_NAME: &str = "the-owners-job";
pub const HELD: JobId = JobId(1);
/// An allocation on the node `real`.
pub const RUNNING: JobId = JobId(2);
pub const ENDED: JobId = JobId(3);
/// A batch job that has run on the node `real`.
pub const WITH_OUTPUT: JobId = JobId(4);

pub struct Scene {
    dir: tempfile::TempDir,
    daemons: Vec<Child>,
    controller: Address,
    /// By name.
    hosts: Vec<(&'static str, Identity)>,
    /// By caller, and by whether they lead to the agent.
    channels: RefCell<HashMap<(Who, bool), Channel>>,
    pub token: Option<Token>,
    /// The owner's, for measuring the running job.
    pub ticket: Option<Ticket>,
    /// The owner's, for a job's output.
    pub output: Option<drover_model::output::OutputTicket>,
}

pub fn name(text: &str) -> NodeName {
    text.parse().unwrap()
}

pub fn is_for_an_agent(rpc: &str) -> bool {
    ["Deputy/", "Tasks/", "Witnessing/"].iter().any(|service| rpc.starts_with(service))
}

pub fn held_job(key: &str) -> Submission {
    let spec = JobSpec { batch: Some(Batch::default()), ..JobSpec::default() };
    Submission { key: key.into(), spec, payload: Some(Payload::default()), hold: true, ..Submission::default() }
}

pub fn changing(job: JobId, edit: Edit) -> Vec<u8> {
    v1::JobChanges { changes: vec![JobChange::new(JobRef::whole(job), edit)].into_wire() }.encode_to_vec()
}

pub fn joining(token: &Token, name: &str, key: &[u8]) -> Vec<u8> {
    let mut request = v1::JoinRequest::default();
    (request.token, request.name, request.public_key) =
        (token.to_string(), name.into(), tls::public_key(key).unwrap().into());
    request.encode_to_vec()
}

pub fn token_for(node: Option<&str>) -> Vec<u8> {
    let mut request = v1::TokenRequest::default();
    (request.lifetime, request.node) = (3_600_000, node.map(String::from));
    request.encode_to_vec()
}

pub fn inventory() -> Vec<u8> {
    let mut inventory = v1::Inventory { boot_id: "boot".into(), address: "127.0.0.1:1".into(), ..Default::default() };
    inventory.resources = Resources { cpus: 1, memory: Megabytes(100), gpus: 0 }.into_wire();
    let report = v1::Report { kind: Some(v1::report::Kind::Inventory(Box::new(inventory))) };
    v1::FromAgent { report: Some(report), asked: None }.encode_to_vec()
}

pub async fn until<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let found = async {
        loop {
            match probe().await {
                Some(value) => return value,
                None => tokio::time::sleep(Duration::from_millis(10)).await,
            }
        }
    };
    tokio::time::timeout(Duration::from_secs(120), found).await.unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}

impl Scene {
    pub async fn set(settings: &str) -> Scene {
        let (dir, controller) = (tempfile::tempdir().unwrap(), Address::parse("127.0.0.1", 0).unwrap());
        let mut scene = Scene {
            dir,
            daemons: Vec::new(),
            controller,
            hosts: Vec::new(),
            channels: RefCell::default(),
            token: None,
            ticket: None,
            output: None,
        };
        let config = format!("{settings}\nadmin_hosts = 'trusted'\n[health.alerts]\nprogram = '/bin/true'");
        std::fs::write(scene.path("drover.toml"), config).unwrap();
        scene.start("controller", &["--config", scene.path("drover.toml").to_str().unwrap()]);
        scene.controller.port = until("the controller", async || scene.cluster().await).await.listen.port();

        let token = scene.new_token(None).await;
        let (address, text) = (scene.controller.to_string(), token.to_string());
        let shape = ["--name", "real", "--cpus", "4", "--mem", "4G", "--only-counts", "--shares-host"];
        let sysfs = scene.path("sysfs").display().to_string();
        scene.start("agent", &[&["--controller", &address, "--token", &text, "--sysfs", &sysfs], &shape[..]].concat());
        scene.token = Some(token);
        for host in ["other", "trusted"] {
            let key = tls::generate_key().unwrap();
            let request = joining(&scene.new_token(Some(host)).await, host, &key);
            let reply = scene.call(Who::Stranger, "Link/Join", request).await.unwrap();
            let reply = v1::JoinReply::decode(&reply[..]).unwrap();
            scene.hosts.push((host, Identity { authority: reply.authority, certificate: reply.certificate, key }));
        }
        let has_reported = |cluster: &Cluster| cluster.node(&name("real")).is_some_and(|it| it.node.takes_work());
        until("the agent", async || scene.cluster().await.filter(has_reported)).await;
        scene.add_accounts().await;
        scene.submit_jobs().await;
        scene
    }

    async fn add_accounts(&self) {
        for words in [
            "add account lab,office",
            "add user nobody,sys account=lab",
            "add coordinator sys account=lab",
            "add user daemon account=office",
            "add user bin account=office adminlevel=operator",
        ] {
            let change = accounts::AccountChange::of(words).into_bytes();
            self.call(Who::Administrator, "Controller/ChangeAccounts", change).await.unwrap();
        }
    }

    async fn submit_jobs(&mut self) {
        let secret = SECRET.as_bytes().to_vec();
        let mut batch = held_job("");
        batch.payload = Some(Payload { script: secret.clone(), arguments: secret.clone(), environment: secret });
        let mut allocation = Submission::default();
        (allocation.spec.allocation, allocation.spec.request.required) =
            (Some(Allocation::Detached), vec![name("real")]);
        let mut brief = Submission { hold: false, ..held_job("") };
        let [stdin, stdout, stderr] = ["/dev/null"; 3].map(String::from);
        (brief.spec.batch, brief.spec.work_dir) =
            (Some(Batch { stdin, stdout, stderr, ..Batch::default() }), "/".into());
        brief.spec.request.required = vec![name("real")];
        brief.payload = Some(Payload { script: b"#!/bin/true\n".into(), ..Payload::default() });
        let submit = async |mut submission: Submission, job: JobId| {
            (submission.key, submission.spec.name) = (job.to_string(), JOB_NAME.into());
            submission.spec.submit_line = format!("sbatch --wrap {SECRET}");
            let reply = self.call(Who::Owner, "Controller/Submit", submission.into_bytes()).await.unwrap();
            assert_eq!(Submitted::from_bytes(&reply).unwrap().job, job);
        };
        for (submission, job) in [(batch.clone(), HELD), (allocation, RUNNING), (batch, ENDED)] {
            submit(submission, job).await;
        }
        self.call(Who::Owner, "Controller/ChangeJobs", changing(ENDED, Edit::Cancel)).await.unwrap();
        submit(brief, WITH_OUTPUT).await;
        let live = JobFilter { jobs: vec![JobRef::whole(WITH_OUTPUT)], ..JobFilter::default() }.into_bytes();
        let is_gone = |listing: &Vec<u8>| !crate::holds(listing, JOB_NAME);
        until("its end", async || {
            self.call(Who::Owner, "Controller/ListJobs", live.clone()).await.ok().filter(is_gone)
        })
        .await;
        let visit = Visit { job: RUNNING, step: None, access: Access::Measure }.into_bytes();
        let grant = until("the job", async || self.call(Who::Owner, "Controller/VisitJob", visit.clone()).await.ok());
        self.ticket = Grant::from_bytes(&grant.await).unwrap().tickets.pop();
        let visit = drover_model::output::OutputVisit { job: WITH_OUTPUT, is_stderr: false }.into_bytes();
        let ticket = self.call(Who::Owner, "Controller/VisitOutput", visit).await.unwrap();
        self.output = Some(Message::from_bytes(&ticket).unwrap());
    }

    fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// Only daemons that take themselves for root serve several users.
    fn start(&mut self, role: &str, options: &[&str]) {
        let mut command = Command::new(if nix::unistd::geteuid().is_root() { "env" } else { "unshare" });
        command.args((!nix::unistd::geteuid().is_root()).then_some("--map-root-user"));
        command.args([env!("CARGO_BIN_EXE_drover"), role, "--listen", "127.0.0.1:0"]).args(options);
        command.arg("--state-dir").arg(self.path(role)).env_remove("DROVER_DATABASE");
        command.stderr(std::fs::File::create(self.path(&format!("{role}.log"))).unwrap());
        self.daemons.push(command.spawn().unwrap());
    }

    pub fn gateway(&self) -> Channel {
        dial::gateway(&self.path("controller").join(GATEWAY_SOCKET))
    }

    async fn new_token(&self, node: Option<&str>) -> Token {
        let reply = self.call(Who::Administrator, "Controller/CreateToken", token_for(node)).await.unwrap();
        v1::Token::decode(&reply[..]).unwrap().text.parse().unwrap()
    }

    pub async fn cluster(&self) -> Option<Cluster> {
        let reply = self.call(Who::Administrator, "Controller/DescribeCluster", Vec::new()).await.ok()?;
        Some(Cluster::from_bytes(&reply).unwrap())
    }

    pub async fn deeds(&self) -> Vec<Deed> {
        let reply = self.call(Who::Administrator, "Controller/ReadAudit", AuditQuery::default().into_bytes()).await;
        Wire::from_wire(v1::AuditPage::decode(&reply.unwrap()[..]).unwrap().deeds).unwrap()
    }

    pub async fn job(&self, id: JobId) -> Job {
        let reference = v1::JobReference { job: id.0 }.encode_to_vec();
        Job::from_bytes(&self.call(Who::Administrator, "Controller/WatchJob", reference).await.unwrap()).unwrap()
    }

    pub async fn open(&self, who: Who, rpc: &str, messages: Vec<Vec<u8>>) -> Result<Streaming<Vec<u8>>, Status> {
        let mut headers = MetadataMap::new();
        if who != Who::Node {
            let User { uid, gid, name } = who.user();
            headers.insert("drover-user", format!("{uid}:{gid}:{name}").parse().unwrap());
        }
        let agent: Option<SocketAddr> = self.ticket.as_ref().map(|it| it.address).filter(|_| is_for_an_agent(rpc));
        let (host, address) = match agent {
            Some(at) => (Host::Node(name("real")), Address { host: at.ip().to_string(), port: at.port() }),
            None => (Host::Controller, self.controller.clone()),
        };
        let from = |wanted| self.hosts.iter().find(|(name, _)| *name == wanted).unwrap().1.client().unwrap();
        if let Some(at) = agent.filter(|_| who == Who::Administrator) {
            drover_transport::gateway::address_to(&mut headers, &name("real"), at);
        }
        let dial = || match who {
            Who::Administrator => self.gateway(),
            Who::Stranger => dial::host(&host, address, tls::joining(self.token.as_ref().unwrap().authority).unwrap()),
            Who::User | Who::Coordinator | Who::Operator => dial::host(&host, address, from("trusted")),
            _ => dial::host(&host, address, from("other")),
        };
        let channel = self.channels.borrow_mut().entry((who, agent.is_some())).or_insert_with(dial).clone();
        raw::open(channel, headers, rpc, messages).await
    }

    /// All of the answer, or the first message of one that has no end.
    pub async fn call(&self, who: Who, rpc: &str, message: Vec<u8>) -> Result<Vec<u8>, Status> {
        let is_endless = ["Controller/WatchJob", "Controller/Attend", "Link/Open", "Tasks/Run"].contains(&rpc);
        let call = async {
            let (mut replies, mut bytes) = (self.open(who, rpc, vec![message]).await?, Vec::new());
            while let Some(reply) = replies.message().await? {
                bytes.extend(reply);
                if is_endless {
                    break;
                }
            }
            Ok(bytes)
        };
        tokio::time::timeout(Duration::from_secs(120), call).await.unwrap_or_else(|_| panic!("no answer to {rpc}"))
    }
}

impl Drop for Scene {
    fn drop(&mut self) {
        for daemon in &mut self.daemons {
            daemon.kill().ok();
            daemon.wait().ok();
        }
        // A shepherd outlives its agent.
        let has_shepherds = || !drover_nodeagent::shepherds(&self.path("agent")).is_empty();
        drover_nodeagent::signal(drover_nodeagent::shepherds(&self.path("agent")), nix::libc::SIGTERM);
        (0..1000).take_while(|_| has_shepherds()).for_each(|_| std::thread::sleep(Duration::from_millis(10)));
        for log in ["controller.log", "agent.log"].into_iter().filter(|_| std::thread::panicking()) {
            eprintln!("{}", std::fs::read_to_string(self.path(log)).unwrap_or_default());
        }
    }
}
