//! Many users on one login host, whose gateway this stands in for. Each job is one call.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};

use drover_model::api::Submission;
use drover_model::{Batch, Gpus, JobSpec, Megabytes, Memory, NodeCount, Payload, Request, TimeLimit};
use drover_proto::Wire;
use drover_proto::v1::controller_client::ControllerClient;
use tokio::task::JoinSet;
use tonic::transport::Channel;

use crate::agents::NODE;

pub const FIRST_UID: u32 = 100_000;
/// How many different jobs each user has.
pub const SHAPES: u32 = 50;
const CALLS_AT_ONCE: u32 = 512;
static USUAL_VARIABLES: LazyLock<String> =
    LazyLock::new(|| (0..45).map(|it| format!("VARIABLE_{it}=/opt/software/package-{it}/bin\0")).collect());

#[derive(Clone)]
pub struct Users {
    channel: Channel,
    pub count: u32,
    pub submitted: Arc<AtomicU64>,
    serial: Arc<AtomicU64>,
}

/// Seven in eight are on one node, and half have GPUs.
fn spec(user: u32, shape: u32) -> JobSpec {
    let mut dice = fastrand::Rng::with_seed((user * SHAPES + shape).into());
    let (cpus, nodes) = (NODE.cpus >> dice.u32(..4), if dice.u32(..8) == 0 { 2 << dice.u32(..4) } else { 1 });
    let request = Request {
        nodes: Some(NodeCount { min: nodes, max: nodes }),
        cpus_per_task: Some(cpus),
        memory: Some(Memory::PerCpu(Megabytes(1024 << dice.u32(..3)))),
        gpus: dice.bool().then_some(Gpus::PerNode(cpus * NODE.gpus / NODE.cpus)),
        ..Request::default()
    };
    let (home, name) = (format!("/home/user{user}/project"), format!("train-{shape}"));
    JobSpec {
        request,
        time_limit: Some(TimeLimit::Minutes(dice.u32(30..1440))),
        command: Some(format!("{home}/{name}.sh")),
        submit_line: format!("sbatch {name}.sh"),
        submit_host: "login".into(),
        batch: Some(Batch { stdin: "/dev/null".into(), stdout: "slurm-%j.out".into(), ..Batch::default() }),
        submit_dir: home.clone(),
        work_dir: home,
        name,
        ..JobSpec::default()
    }
}

impl Users {
    pub fn new(channel: Channel, count: u32) -> Users {
        Users { channel, count, submitted: Arc::default(), serial: Arc::default() }
    }

    /// The users take turns, and no two jobs have the same environment.
    async fn submit(&self, serial: u64) -> anyhow::Result<()> {
        let (user, shape) = ((serial % u64::from(self.count)) as u32, (serial / u64::from(self.count)) as u32 % SHAPES);
        let payload = Payload {
            script: format!("#!/bin/sh\nsrun ./train --model {shape}\n").into(),
            arguments: Vec::new(),
            environment: format!("{}RUN={serial}\0", *USUAL_VARIABLES).into(),
        };
        let (key, spec, payload) = (format!("{:032x}", fastrand::u128(..)), spec(user, shape), Some(payload));
        let submission = Submission { key, spec, payload, hold: false, array: None, dependency: None };
        let (mut request, uid) = (tonic::Request::new(submission.into_wire()), FIRST_UID + user);
        request.metadata_mut().insert("drover-user", format!("{uid}:{uid}:user{user}").parse()?);
        ControllerClient::new(self.channel.clone()).submit(request).await?;
        self.submitted.fetch_add(1, Relaxed);
        Ok(())
    }

    /// For as long as `goes_on`, which is told how many have been begun.
    pub async fn submit_while(&self, goes_on: impl Fn(u64) -> bool) -> anyhow::Result<()> {
        let (mut calls, mut begun) = (JoinSet::new(), 0);
        loop {
            while calls.len() < CALLS_AT_ONCE as usize && goes_on(begun) {
                let (users, serial) = (self.clone(), self.serial.fetch_add(1, Relaxed));
                calls.spawn(async move { users.submit(serial).await });
                begun += 1;
            }
            let Some(outcome) = calls.join_next().await else { return Ok(()) };
            outcome??;
        }
    }

    pub async fn submit_each(&self, jobs: u32) -> anyhow::Result<()> {
        self.submit_while(|begun| begun < (self.count * jobs).into()).await
    }
}
