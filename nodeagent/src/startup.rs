//! Puts the agent's parts together, and adopts the jobs that an earlier agent has left.

use crate::agent::{Agent, Events};
use crate::binding::topology::Topology;
use crate::cgroups::Territory;
use crate::core::{Core, Machine};
use crate::door::Door;
use crate::flock::{Flock, Pasture};
use crate::host::Premises;
use crate::link::{Membership, Renewal};
use crate::meter::Meter;
use crate::probes::{Probes, Program};
use crate::spool::Spool;
use crate::witnessing::{WitnessStand, Witnesses};
use crate::{Application, CgroupChoice, agent, chores, deputy, hardware, health, host, link, spawner, steps};
use anyhow::Context;
use drover_fabric::Sysfs;
use drover_model::host::Amounts;
use drover_model::network::locked_memory_warning;
use drover_model::{Megabytes, Resources};
use drover_proto::v1::deputy_server::DeputyServer;
use drover_proto::v1::witnessing_server::WitnessingServer;
use drover_transport::daemon::GATEWAY_SOCKET;
use drover_transport::gateway::Gateway;
use drover_transport::nodes::NodeChannels;
use drover_transport::serve;
use drover_transport::tls::{Renewable, Strangers};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use tokio::net::TcpListener;
use tokio::sync::{Notify, mpsc};

pub struct Options {
    /// Absolute, and it exists.
    pub state_dir: PathBuf,
    /// A directory in which jobs find `srun` and the other commands.
    pub commands_dir: PathBuf,
    pub application: Application,
    pub listen: SocketAddr,
    pub cpus: Option<u32>,
    /// Other nodes use the same CPUs.
    pub shares_host: bool,
    /// The host, such as a container, ends when the agent does.
    pub is_whole_host: bool,
    pub memory: Option<Megabytes>,
    pub gpus: Option<u32>,
    /// The resources are not the machine's, which is neither measured nor checked for GPUs.
    pub only_counts: bool,
    pub cgroup: CgroupChoice,
    /// Stands for `/dev/kmsg`.
    pub kernel_log: PathBuf,
    /// Stands for `/sys`.
    pub sysfs: PathBuf,
    /// Absolute. It is run in place of `drover-probe`.
    pub probe: Option<PathBuf>,
}

/// Serves until the process is asked to stop. The node's jobs go on after that.
pub async fn run(options: Options) -> anyhow::Result<()> {
    let resources = Resources {
        cpus: options.cpus.map_or_else(hardware::cpus, Ok)?,
        memory: options.memory.map_or_else(hardware::memory, Ok)?,
        gpus: options.gpus.unwrap_or(0),
    };
    let topology = Topology::find(&options.sysfs, resources.cpus, options.shares_host);
    let geometry = topology.geometry();
    let listener =
        TcpListener::bind(options.listen).await.with_context(|| format!("cannot listen on {}", options.listen))?;
    let address = listener.local_addr()?;
    let membership = Membership::establish(&options.state_dir, &options.application, false).await?;
    let (name, controllers) = (membership.name().clone(), membership.controllers.clone());
    let (identity, urge) = (Renewable::new(&membership.identity())?, Arc::new(Notify::new()));
    let door = Door::open(&options.state_dir, urge.clone());

    let spool = Spool::of(&options.state_dir);
    let (spool_id, is_new_spool) = spool.open()?;
    // A node that has lost its spool no longer knows what it started, so to its jobs that is a reboot.
    let machine = Machine { boot_id: format!("{}/{spool_id}", hardware::boot_id()?), address, resources, geometry };
    let sysfs = Sysfs::under(&options.sysfs);
    let meter = Meter::start(sysfs.clone(), spool.ledger(), &spool.attempts()?);
    let steps = steps::Steps {
        node: name.clone(),
        credential_key: membership.credential_key().into(),
        spool: spool.clone(),
        meter: meter.clone(),
        streams: Default::default(),
    };
    let (events, inputs) = mpsc::unbounded_channel();
    let events = Events(events);
    let credential_key = steps.credential_key.clone();
    let deputies = deputy::Deputies { node: name.clone(), ip: address.ip(), credential_key, busy: Default::default() };
    let routes = steps.into_routes().add_service(WitnessingServer::new(WitnessStand(events.clone())));
    let routes = routes.add_service(DeputyServer::new(deputies));
    let steps = serve::over_tls(listener, identity.server(Strangers::Refused)?, routes, door.clone());
    let socket = options.state_dir.join(GATEWAY_SOCKET);
    let commands = Gateway::new(controllers.clone(), identity.client()?).listen(&socket)?;

    let territory = Territory::claim(&options.cgroup, &name, &options.state_dir, resources.cpus)?;
    territory.sweep(&spool);

    let text = |path: &Path| path.to_str().map(String::from).context("the state directory's path is not valid UTF-8");
    let mut flock = Flock::new(
        Pasture {
            node: name.clone(),
            state_dir: options.state_dir.clone(),
            gateway: text(&socket)?,
            commands: text(&options.commands_dir)?,
            events: events.clone(),
            meter: meter.clone(),
            territory: territory.clone(),
        },
        topology.clone(),
    )
    .await?;
    if is_new_spool {
        flock.kill_all_jobs().await;
    }
    let adopted = spool.attempts()?;
    adopted.iter().for_each(|attempt| flock.adopt(*attempt));
    spawner::raise_locked_memory_limit()?;
    let probe = Program::new(options.probe.clone(), &options.sysfs);
    let probes = Probes::new(name.clone(), probe.clone());
    hardware::watch_vitals(events.clone(), probe, territory.means)?;
    let ports = health::read_ports(&sysfs, &[])?;
    if let Some(warning) =
        locked_memory_warning(hardware::locked_memory(), resources.memory).filter(|_| !ports.is_empty())
    {
        tracing::warn!("{warning}");
    }
    let chores = chores::Runner::new(&options, events.clone());
    let chosen = Amounts { cpus: options.cpus, memory: options.memory, gpus: options.gpus };
    let premises = Premises {
        node: name.clone(),
        state_dir: options.state_dir,
        commands_dir: options.commands_dir,
        gateway: socket.clone(),
        sysfs: options.sysfs,
        kernel_log: options.kernel_log,
        boot_id: hardware::boot_id()?,
        chosen: (!options.only_counts).then_some(chosen),
        topology,
    };
    let host = host::Host::start(premises, events.clone())?;
    let core = Core::new(agent::read_clocks(), machine, ports.clone(), &adopted);
    let channels = NodeChannels::new(identity.client()?);
    let mut agent = Agent {
        core,
        chores,
        door,
        flock,
        host,
        meter,
        probes,
        checks: health::watch(sysfs, ports, events.clone())?,
        witnesses: Witnesses { channels, controllers: controllers.clone(), events: events.clone() },
        check_in: urge.clone(),
        link: None,
        is_whole_host: options.is_whole_host,
    };

    let link = link::keep_open(name, controllers, identity.client()?, urge.clone(), events);
    let renewal = Renewal { membership, tls: identity, token: options.application.token, urge };
    tokio::select! {
        () = agent.serve(inputs) => {}
        served = steps => served?,
        served = commands => served?,
        () = link => {}
        kept = renewal.keep_up() => kept?,
    }
    Ok(())
}
