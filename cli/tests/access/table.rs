//! Who is served by each RPC, and who leaves a line in the audit record. Every RPC needs a row, and may have several.

use Who::*;
use drover_model::accounts::AccountChange;
use drover_model::api::*;
use drover_model::output::{OutputPermit, OutputQuery, OutputVisit, PERMIT_MARK};
use drover_model::pass::{PassKind, PassRequest};
use drover_model::roster::{HostChange, Removal};
use drover_model::settings::{Setting, Settings};
use drover_model::tasks::{Access, Attach, Program, SignedCredential, ToTasks};
use drover_model::timeline::TimelineQuery;
use drover_model::{AttemptId, JobId, JobRef, StepId, Timestamp};
use drover_proto::{Message, Wire, v1};
use drover_transport::tls;
use drover_transport::token::Token;
use prost::Message as _;

use crate::scene::*;

/// Each caller makes the request in turn, so it must bear repeating.
type Request = fn(&Scene, Who) -> Vec<u8>;

pub struct Row {
    pub rpc: &'static str,
    pub served: &'static [Who],
    pub trace: Trace,
    pub request: Request,
}

pub enum Trace {
    /// It changes nothing, or only what is the caller's own.
    Unrecorded,
    /// With this action, for everyone who is served and is not acting on a job of their own.
    Recorded(&'static str),
}

use Trace::*;

const PEOPLE: &[Who] = &[User, Owner, RootOnNode, OperatorOnNode, Double, Coordinator, Operator, Administrator];
const SUBMITTERS: &[Who] = &[User, Owner, OperatorOnNode, Double, Coordinator, Operator, Administrator];
const MANAGERS: &[Who] = &[Owner, Coordinator, Operator, Administrator];
const OPERATORS: &[Who] = &[Operator, Administrator];
const ADMINISTRATORS: &[Who] = &[Administrator];
const OWNER_AND_ADMINISTRATORS: &[Who] = &[Owner, Administrator];

const fn row(rpc: &'static str, served: &'static [Who], trace: Trace, request: Request) -> Row {
    Row { rpc, served, trace, request }
}

pub const TABLE: &[Row] = &[
    row("Controller/Submit", SUBMITTERS, Unrecorded, |_, who| held_job(&format!("{who:?}")).into_bytes()),
    row("Controller/Submit", ADMINISTRATORS, Recorded("submit job"), |_, _| {
        let mut submission = held_job("favoured");
        submission.spec.nice = -1;
        submission.into_bytes()
    }),
    row("Controller/TrySubmission", SUBMITTERS, Unrecorded, |_, _| held_job("trial").into_bytes()),
    row("Controller/ReadPayload", OWNER_AND_ADMINISTRATORS, Recorded("read script"), |_, _| reference(HELD)),
    row("Controller/ReadPayload", OWNER_AND_ADMINISTRATORS, Recorded("read script"), |_, _| reference(ENDED)),
    row("Controller/CreateStep", &[Owner], Unrecorded, |_, _| step()),
    row("Controller/ListJobs", PEOPLE, Unrecorded, |_, _| every_job().into_bytes()),
    row("Controller/ListJobs", PEOPLE, Unrecorded, |_, _| {
        JobFilter::naming([HELD, RUNNING, ENDED].map(JobRef::whole).into()).into_bytes()
    }),
    row("Controller/History", PEOPLE, Unrecorded, |_, _| {
        HistoryQuery { filter: every_job(), with_steps: true, with_earlier_attempts: true }.into_bytes()
    }),
    row("Controller/ReportUsage", PEOPLE, Unrecorded, |_, _| drover_model::report::UsageQuery::default().into_bytes()),
    row("Controller/ReadTimeline", PEOPLE, Unrecorded, |_, _| TimelineQuery::default().into_bytes()),
    row("Controller/ReadAudit", OPERATORS, Unrecorded, nothing),
    row("Controller/TryAlerts", ADMINISTRATORS, Recorded("test alerts"), nothing),
    row("Controller/WatchJob", PEOPLE, Unrecorded, |_, _| reference(RUNNING)),
    row("Controller/WatchJob", PEOPLE, Unrecorded, |_, _| reference(ENDED)),
    row("Controller/Attend", &[Owner], Unrecorded, |_, _| {
        Charge { attempt: AttemptId { job: RUNNING, number: 0 }, step: Some(StepId::Number(99)) }.into_bytes()
    }),
    row("Controller/ChangeJobs", MANAGERS, Recorded("hold job"), |_, _| changing(HELD, Edit::UserHold)),
    row("Controller/ChangeJobs", MANAGERS, Recorded("notify job"), |_, _| {
        changing(RUNNING, Edit::Notify("hello".into()))
    }),
    row("Controller/ChangeJobs", OWNER_AND_ADMINISTRATORS, Recorded("update job"), |_, _| {
        changing(HELD, Edit::Update(setting("StdOut", "/tmp/elsewhere")))
    }),
    row("Controller/ChangeJobs", OPERATORS, Recorded("update job"), |_, _| {
        changing(HELD, Edit::Update(setting("Nice", "-5")))
    }),
    row("Controller/VisitJob", OWNER_AND_ADMINISTRATORS, Unrecorded, |_, _| visit(Access::Measure)),
    row("Controller/VisitJob", &[Owner], Unrecorded, |_, _| visit(Access::Watch)),
    row("Controller/VisitJob", &[Owner], Unrecorded, |_, _| visit(Access::Files)),
    row("Controller/VisitJob", &[], Unrecorded, |_, _| visit(Access::Run)),
    row("Controller/VisitOutput", &[Owner], Unrecorded, |_, _| {
        OutputVisit { job: WITH_OUTPUT, is_stderr: true }.into_bytes()
    }),
    row("Controller/Greet", PEOPLE, Unrecorded, nothing),
    row("Controller/CreatePass", PEOPLE, Unrecorded, |_, _| pass(PassKind::SignIn)),
    row("Controller/CreatePass", ADMINISTRATORS, Recorded("make web token"), |_, _| pass(PassKind::Metrics)),
    row("Controller/DescribeCluster", PEOPLE, Unrecorded, nothing),
    row("Controller/ChangeSite", ADMINISTRATORS, Recorded("update partition"), |_, _| {
        let settings = setting("MaxTime", "90");
        SiteChange { verb: Verb::Update, kind: SiteKind::Partition, name: "main".into(), settings }.into_bytes()
    }),
    row("Controller/ChangeSite", OPERATORS, Recorded("create reservation"), |_, _| {
        let words = ["StartTime=now+1day", "Duration=5", "Nodes=real", "Accounts=lab", "Flags=OVERLAP,IGNORE_JOBS"];
        let settings = Settings::read(words, drover_transport::now(), &jiff::tz::TimeZone::UTC).unwrap();
        SiteChange { verb: Verb::Create, kind: SiteKind::Reservation, name: String::new(), settings }.into_bytes()
    }),
    row("Controller/ListAccounts", PEOPLE, Unrecorded, nothing),
    row("Controller/ChangeAccounts", OPERATORS, Recorded("modify cluster"), |_, who| {
        AccountChange::of(&format!("modify cluster set maxjobs=100{}", who as u8)).into_bytes()
    }),
    row("Controller/ChangeAccounts", &[Coordinator, Operator, Administrator], Recorded("add user"), |_, who| {
        AccountChange::of(&format!("add user guest{} account=lab", who as u8)).into_bytes()
    }),
    row("Controller/ChangeAccounts", ADMINISTRATORS, Recorded("add user"), |_, _| {
        AccountChange::of("add user chief account=lab adminlevel=admin").into_bytes()
    }),
    row("Controller/Reconfigure", ADMINISTRATORS, Recorded("reconfigure"), nothing),
    row("Controller/ListFairShares", PEOPLE, Unrecorded, nothing),
    row("Controller/ReadStatistics", PEOPLE, Unrecorded, nothing),
    row("Controller/ReadStatistics", ADMINISTRATORS, Recorded("reset statistics"), |_, _| {
        v1::StatisticsQuery { reset: true }.encode_to_vec()
    }),
    row("Controller/TestFabric", ADMINISTRATORS, Recorded("test fabric"), |_, _| {
        v1::FabricTest { partners: 1, depth: v1::Depth::Light.into(), ..Default::default() }.encode_to_vec()
    }),
    row("Controller/ChangeNodes", ADMINISTRATORS, Recorded("drain node"), |_, _| draining("trusted")),
    row("Controller/ChangeNodes", &[RootOnNode, Administrator], Recorded("drain node"), |_, _| draining("other")),
    row("Controller/ChangeNodes", ADMINISTRATORS, Recorded("drain node"), |_, _| {
        NodeChange { nodes: vec![name("trusted")], edit: NodeEdit::DrainItself("fans".into()) }.into_bytes()
    }),
    row("Controller/CreateToken", ADMINISTRATORS, Recorded("create token"), |_, _| token_for(None)),
    row("Controller/ListHosts", ADMINISTRATORS, Unrecorded, nothing),
    row("Link/CheckIn", &[Node], Unrecorded, nothing),
    // The token counts, and not who brings it.
    row("Link/Join", Who::ALL, Unrecorded, |scene, who| join(scene.token.clone().unwrap(), &format!("new-{who:?}"))),
    row("Link/Join", &[], Unrecorded, |scene, _| join(scene.token.clone().unwrap(), "real")),
    row("Link/Join", &[], Unrecorded, |scene, _| join(Token { proof: [0; 32], ..scene.token.clone().unwrap() }, "x")),
    row("Controller/ChangeHosts", ADMINISTRATORS, Recorded("remove host"), |_, _| {
        HostChange::Remove(Removal { names: vec![name("new-user")], ..Removal::default() }).into_bytes()
    }),
    row("Controller/ChangeHosts", ADMINISTRATORS, Recorded("revoke host"), |_, _| {
        HostChange::Revoke(Removal { names: vec![name("new-user")], ..Removal::default() }).into_bytes()
    }),
    row("Link/Open", &[Node], Unrecorded, |_, _| inventory()),
    row("Witnessing/Vouch", &[Node], Unrecorded, nothing),
    row("Deputy/CheckUp", PEOPLE, Unrecorded, nothing),
    row("Deputy/ReadOutput", &[Owner], Unrecorded, |scene, _| reading(scene.output.clone().unwrap().permit)),
    row("Deputy/ReadOutput", &[], Unrecorded, |scene, _| reading(scene.ticket.clone().unwrap().credential)),
    row("Deputy/ReadOutput", &[], Unrecorded, |scene, who| {
        let (signed, path) = (scene.output.clone().unwrap(), "/etc/passwd".into());
        let forged = OutputPermit { owner: who.user(), node: signed.node, path }.into_bytes();
        reading(SignedCredential { credential: [PERMIT_MARK, &forged].concat(), ..signed.permit })
    }),
    // A credential names a uid. Only the owner is ever given one.
    row("Tasks/Run", &[Owner, Double], Unrecorded, |scene, _| attach(scene, |_| {})),
    row("Tasks/Run", &[], Unrecorded, |scene, who| {
        attach(scene, |credential| (credential.uid, credential.access) = (who.user().uid, Access::Files))
    }),
];

fn nothing(_: &Scene, _: Who) -> Vec<u8> {
    Vec::new()
}

fn reference(job: JobId) -> Vec<u8> {
    v1::JobReference { job: job.0 }.encode_to_vec()
}

fn every_job() -> JobFilter {
    JobFilter { ended_since: Some(Timestamp(0)), ..JobFilter::default() }
}

pub fn setting(key: &str, value: &str) -> Settings {
    Settings { items: vec![Setting { key: key.into(), value: value.into() }] }
}

pub fn step() -> Vec<u8> {
    let (name, submit_line) = (JOB_NAME.into(), format!("srun {SECRET}"));
    let (request, distribution) = (drover_model::Request::default(), drover_model::Distribution::Block.into_wire());
    let (request, inherited) = (request.clone().into_wire(), request.into_wire());
    let step = v1::StepRequest { name, submit_line, request, inherited, distribution, ..Default::default() };
    v1::StepRequest { job: RUNNING.0, overlap: true, ..step }.encode_to_vec()
}

fn pass(kind: PassKind) -> Vec<u8> {
    PassRequest { kind, lifetime: Default::default() }.into_bytes()
}

fn reading(permit: SignedCredential) -> Vec<u8> {
    OutputQuery { permit, offset: 0 }.into_bytes()
}

fn visit(access: Access) -> Vec<u8> {
    Visit { job: RUNNING, step: None, access }.into_bytes()
}

fn draining(node: &str) -> Vec<u8> {
    NodeChange { nodes: vec![name(node)], edit: NodeEdit::Drain("fans".into()) }.into_bytes()
}

fn join(token: Token, name: &str) -> Vec<u8> {
    joining(&token, &name.to_lowercase(), &tls::generate_key().unwrap())
}

/// With the owner's ticket, whose signature stays as it is.
fn attach(scene: &Scene, alter: impl FnOnce(&mut drover_model::tasks::Credential)) -> Vec<u8> {
    let mut signed = scene.ticket.clone().unwrap().credential;
    let mut credential = Message::from_bytes(&signed.credential).unwrap();
    alter(&mut credential);
    signed.credential = credential.into_bytes();
    ToTasks::Attach(Box::new(Attach { credential: signed, program: Program::default() })).into_bytes()
}
