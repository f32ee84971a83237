//! Agents that join, keep a link with its heartbeats, and answer orders. They run nothing.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::Context;
use drover_model::config::{AGENT_PORT, HEARTBEAT};
use drover_model::link::{
    Action, AttemptReport, Command, Inventory, Order, PROTOCOL, Progress, Report, StepResult, ToAgent,
};
use drover_model::{AttemptId, Exit, Megabytes, Resources, StepId};
use drover_proto::Wire;
use drover_proto::v1::link_client::LinkClient;
use drover_proto::v1::{FromAgent, JoinReply, JoinRequest};
use drover_transport::dial::{self, Address};
use drover_transport::tls::{self, ClientConfig, Host, Identity};
use drover_transport::token::Token;
use drover_transport::{now, uptime};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, MissedTickBehavior, interval_at};
use tokio_stream::wrappers::UnboundedReceiverStream;

pub const NODE: Resources = Resources { cpus: 64, memory: Megabytes(512 << 10), gpus: 8 };

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Conduct {
    KeepJobs,
    EndJobs,
    /// While there is no controller to measure.
    Sleep,
}

#[derive(Default)]
pub struct Tally {
    pub links: AtomicU64,
    /// One for each node of a job.
    pub launches: AtomicU64,
    /// Jobs whose end the controller has stored.
    pub ends: AtomicU64,
}

/// Gives what the host then connects with.
pub async fn join(address: Address, token: &Token, name: String) -> anyhow::Result<Arc<ClientConfig>> {
    let key = tls::generate_key()?;
    let (public_key, is_login_host) = (tls::public_key(&key)?.into(), name == "login");
    let mut client = LinkClient::new(dial::host(&Host::Controller, address, tls::joining(token.authority)?));
    let request = JoinRequest { token: token.to_string(), name, public_key, is_login_host };
    let JoinReply { authority, certificate, .. } = client.join(request).await?.into_inner();
    Ok(Identity { authority, certificate, key }.client()?)
}

struct Work {
    has_script: bool,
    is_over: bool,
}

pub struct Agent {
    number: u32,
    conduct: watch::Receiver<Conduct>,
    tally: Arc<Tally>,
    attempts: BTreeMap<AttemptId, Work>,
}

impl Agent {
    pub fn new(number: u32, conduct: watch::Receiver<Conduct>, tally: Arc<Tally>) -> Agent {
        Agent { number, conduct, tally, attempts: BTreeMap::new() }
    }

    /// It calls again as often as a real one does.
    pub async fn run(mut self, address: Address, tls: Arc<ClientConfig>) {
        let mut pause = Duration::ZERO;
        while self.conduct.wait_for(|conduct| *conduct != Conduct::Sleep).await.is_ok() {
            let mut was_open = false;
            self.converse(address.clone(), tls.clone(), &mut was_open).await.ok();
            self.tally.links.fetch_sub(was_open.into(), Relaxed);
            pause = (if was_open { Duration::ZERO } else { pause * 2 } + Duration::from_millis(50))
                .min(Duration::from_secs(1));
            tokio::time::sleep(pause.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
        }
    }

    async fn converse(
        &mut self,
        to: Address,
        tls: Arc<ClientConfig>,
        is_open: &mut bool,
    ) -> anyhow::Result<Infallible> {
        let (sender, outgoing) = mpsc::unbounded_channel();
        let send = |report: Option<Report>| {
            let asks = !matches!(report, Some(Report::Attempt(_)));
            sender.send(FromAgent { report: report.into_wire(), asked: asks.then(uptime).into_wire() }).ok();
        };
        send(Some(self.inventory()));
        self.attempts.iter().filter(|(_, work)| work.is_over).for_each(|(id, work)| send(Some(end_of(*id, work))));
        let mut client = LinkClient::new(dial::host(&Host::Controller, to, tls));
        let mut orders = client.open(UnboundedReceiverStream::new(outgoing)).await?.into_inner();
        *is_open = true;
        self.tally.links.fetch_add(1, Relaxed);
        // Real agents have clocks of their own. These share a thread, each stall of which would bunch their beats for good.
        let mut beats = interval_at(Instant::now() + HEARTBEAT.mul_f64(fastrand::f64()), HEARTBEAT);
        beats.set_missed_tick_behavior(MissedTickBehavior::Skip);
        loop {
            let stopped = tokio::select! {
                _ = beats.tick() => {
                    send(None);
                    None
                }
                changed = self.conduct.changed() => changed.map(|()| None)?,
                message = orders.message() => match ToAgent::from_wire(message?.context("the link has closed")?)? {
                    ToAgent::Order(order) => self.obey(order),
                    ToAgent::Grant(_) | ToAgent::Directive(_) => None,
                },
            };
            let ends_jobs = *self.conduct.borrow() == Conduct::EndJobs;
            for (id, work) in &mut self.attempts {
                if !work.is_over && (Some(*id) == stopped || (ends_jobs && work.has_script)) {
                    work.is_over = true;
                    send(Some(end_of(*id, work)));
                }
            }
        }
    }

    /// Gives the attempt that is to stop.
    fn obey(&mut self, Order { attempt, action }: Order) -> Option<AttemptId> {
        match action {
            Action::Start(launch) if !self.attempts.contains_key(&attempt) => {
                self.attempts.insert(attempt, Work { has_script: launch.script.is_some(), is_over: false });
                self.tally.launches.fetch_add(1, Relaxed);
            }
            Action::Tell(Command::Stop(_)) => {
                self.attempts.entry(attempt).or_insert(Work { has_script: false, is_over: false });
                return Some(attempt);
            }
            Action::Tell(Command::Release) => {
                let had_script = self.attempts.remove(&attempt).is_some_and(|work| work.has_script);
                self.tally.ends.fetch_add(had_script.into(), Relaxed);
            }
            _ => {}
        }
        None
    }

    fn inventory(&self) -> Report {
        Report::Inventory(Box::new(Inventory {
            protocol: PROTOCOL,
            boot_id: "first".into(),
            // Nobody calls it. On loopback it would count as sharing its host with the others.
            address: SocketAddr::from((Ipv4Addr::from_bits(0x0a00_0000 + self.number), AGENT_PORT)),
            resources: NODE,
            geometry: None,
            devices: None,
            equipment: None,
            ports: Vec::new(),
            survey: None,
            attempts: self.attempts.keys().copied().collect(),
            vitals: None,
            verdicts: Vec::new(),
        }))
    }
}

fn end_of(attempt: AttemptId, work: &Work) -> Report {
    let result = StepResult { interrupted: false, ..StepResult::cut_short(StepId::Batch, Exit::SUCCESS, now()) };
    let progress =
        Progress { steps: Vec::from_iter(work.has_script.then_some(result)), stopped: true, ..Progress::default() };
    Report::Attempt(AttemptReport { attempt, progress, sent: now(), check: None })
}
