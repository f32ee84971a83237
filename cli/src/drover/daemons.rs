//! `drover controller` and `drover agent`.

use std::io::Read;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};

use anyhow::Context;
use drover_controller::Departure;
use drover_model::Megabytes;
use drover_model::config::{AGENT_PORT, mistakes};
use drover_transport::daemon::{self, PidFile, Role};
use drover_transport::secrets;

use super::installation::Installation;
use super::joining::Joining;
use super::logging::start_logging;
use crate::failure::Outcome;
use crate::options::values::count;
use crate::output::complain;

/// Holds the database's URL, where other users of the host cannot see its password as they can a command line.
pub const DATABASE_VARIABLE: &str = "DROVER_DATABASE";
const MAX_CONFIG: u64 = 16 << 20;

#[derive(Default, clap::Args)]
pub struct Home {
    /// Where to keep keys and state [default: under /var/lib/drover, or without root ~/.local/state/drover]
    #[arg(long, value_name = "DIR")]
    state_dir: Option<PathBuf>,
    /// Also write the process id here
    #[arg(long, value_name = "FILE")]
    pid_file: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct ControllerArguments {
    #[command(flatten)]
    installation: Installation,
    /// Lead although the Postgres database is of a cluster with other keys; every host must then join anew
    #[arg(long)]
    new_authority: bool,
    /// Where agents connect, in place of the configuration's [default: 0.0.0.0:7817]
    #[arg(long, value_name = "IP:PORT")]
    listen: Option<SocketAddr>,
    #[command(flatten)]
    home: Home,
}

#[derive(clap::Args)]
pub struct AgentArguments {
    #[command(flatten)]
    joining: Joining,
    /// Where srun connects
    #[arg(long, value_name = "IP:PORT", default_value_t = (Ipv4Addr::UNSPECIFIED, AGENT_PORT).into())]
    listen: SocketAddr,
    /// Offer this many CPUs [default: all]
    #[arg(long, value_parser = count)]
    cpus: Option<u32>,
    /// Other nodes run on this host's CPUs too, so bind no job to any
    #[arg(long)]
    shares_host: bool,
    /// This host, such as a container, ends with the agent, so stop its jobs then and have them run elsewhere
    #[arg(long)]
    whole_host: bool,
    /// Offer this much memory [default: all]
    #[arg(long, value_parser = some_memory)]
    mem: Option<Megabytes>,
    /// Offer this many GPUs, numbered from 0 [default: all that NVML or sysfs shows]
    #[arg(long, value_parser = gpu_count())]
    gpus: Option<u32>,
    /// The cgroup beneath which jobs are contained: auto (the agent's, if it is delegated), own, none, a unit, or a directory
    #[arg(long, env = "DROVER_CGROUP", default_value = "auto")]
    cgroup: drover_nodeagent::CgroupChoice,
    /// The CPUs, memory and GPUs offered are not this machine's, so miss none and check no GPU
    #[arg(long)]
    only_counts: bool,
    /// Read the GPU drivers' errors from this device, or from a file that grows
    #[arg(long, value_name = "FILE", default_value = "/dev/kmsg")]
    kernel_log: PathBuf,
    /// Read RDMA ports from ROOT/class/infiniband, GPU drivers from ROOT, and CPUs from ROOT/devices/system if there
    #[arg(long, value_name = "ROOT", default_value = "/sys")]
    sysfs: PathBuf,
    /// The program that probes RDMA ports [default: drover-probe, beside this one or on PATH]
    #[arg(long, env = drover_nodeagent::PROBE_VARIABLE, value_name = "FILE")]
    probe: Option<PathBuf>,
    #[command(flatten)]
    home: Home,
}

#[derive(clap::Args)]
pub struct LoginHostArguments {
    #[command(flatten)]
    joining: Joining,
    #[command(flatten)]
    home: Home,
}

pub fn some_memory(text: &str) -> anyhow::Result<Megabytes> {
    Some(text.parse()?).filter(|amount| *amount > Megabytes(0)).context("a node needs some memory")
}

pub fn gpu_count() -> clap::builder::RangedI64ValueParser<u32> {
    clap::value_parser!(u32).range(..=i64::from(drover_model::limits::GPUS_PER_NODE))
}

impl Home {
    fn state_dir(&self, role: Role) -> std::io::Result<PathBuf> {
        std::path::absolute(self.state_dir.clone().unwrap_or_else(|| role.default_state_dir()))
    }

    /// Makes the state directory this process's alone, for as long as the pid files are kept.
    pub fn move_in(&self, role: Role) -> anyhow::Result<(PathBuf, Vec<PidFile>)> {
        daemon::withhold_inherited_descriptors();
        daemon::raise_descriptor_limit()?;
        let dir = self.state_dir(role)?;
        // Users must be able to reach the gateway and the commands in it.
        daemon::create_dir(&dir, 0o711).with_context(|| format!("cannot create {}", dir.display()))?;
        secrets::guard_directory(&dir)?;
        if ![0, nix::unistd::geteuid().as_raw()].contains(&dir.metadata()?.uid()) {
            complain(format_args!("drover: warning: other users can replace the keys and state in {}", dir.display()));
        }
        let claim = |path: &PathBuf| PidFile::claim(path).with_context(|| format!("cannot claim {}", path.display()));
        let claims = [dir.join("pid")].iter().chain(&self.pid_file).map(claim).collect::<Result<_, _>>()?;
        Ok((dir, claims))
    }
}

pub fn read_config_text(path: &Path) -> anyhow::Result<String> {
    let mut bytes = Vec::new();
    let read = std::fs::File::open(path).and_then(|file| file.take(MAX_CONFIG + 1).read_to_end(&mut bytes));
    read.with_context(|| format!("cannot read {}", path.display()))?;
    anyhow::ensure!(
        bytes.len() as u64 <= MAX_CONFIG,
        "{} is longer than the limit of {MAX_CONFIG} bytes",
        path.display()
    );
    mistakes::decode(&bytes).with_context(|| path.display().to_string())
}

pub fn controller(arguments: ControllerArguments) -> Outcome {
    let ControllerArguments { installation, new_authority, listen, home } = arguments;
    start_logging()?;
    let (state_dir, program) = (home.state_dir(Role::Controller)?, std::env::current_exe()?);
    let source = installation.into_source(&state_dir, listen)?;
    // A mistake is reported before any directory is made.
    source.load()?;

    let (_, _claims) = home.move_in(Role::Controller)?;
    crate::slurm::link_commands(&state_dir.join(drover_controller::COMMANDS_DIR))?;
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome =
        runtime.block_on(drover_controller::run_with(Some(crate::web::start), source, &state_dir, new_authority));
    // Winding down would close streams in a way that looks as if their commands had died.
    std::mem::forget(runtime);
    if outcome? == Departure::Stopped {
        return Ok(0);
    }
    // Starting afresh leaves no task or connection of the old leader behind.
    let (mut command, mut arguments) = (std::process::Command::new(program), std::env::args_os());
    let error = command.arg0(arguments.next().unwrap_or_default()).args(arguments).exec();
    Err(anyhow::Error::from(error).context("cannot start again as a standby").into())
}

pub fn agent(arguments: AgentArguments) -> Outcome {
    let AgentArguments {
        joining,
        listen,
        cpus,
        shares_host,
        whole_host: is_whole_host,
        mem: memory,
        gpus,
        only_counts,
        cgroup,
        kernel_log,
        sysfs,
        probe,
        home,
    } = arguments;
    start_logging()?;
    let application = joining.into_application()?;
    let probe = probe.map(std::path::absolute).transpose()?;
    let (state_dir, _claims) = home.move_in(Role::Agent)?;
    let commands_dir = state_dir.join("bin");
    crate::slurm::link_commands(&commands_dir)?;
    let options = drover_nodeagent::Options {
        state_dir,
        commands_dir,
        application,
        listen,
        cpus,
        shares_host,
        is_whole_host,
        memory,
        gpus,
        only_counts,
        cgroup,
        kernel_log,
        sysfs,
        probe,
    };
    crate::block_on(async { Ok(drover_nodeagent::run(options).await.map(|()| 0)?) })
}

pub fn login_host(LoginHostArguments { joining, home }: LoginHostArguments) -> Outcome {
    start_logging()?;
    let application = joining.into_application()?;
    let (state_dir, _claims) = home.move_in(Role::Agent)?;
    crate::slurm::link_commands(&state_dir.join("bin"))?;
    crate::block_on(async { Ok(drover_nodeagent::login_host::run(&state_dir, application).await.map(|()| 0)?) })
}

pub fn spawner(state_dir: &Path) -> Outcome {
    start_logging()?;
    Ok(drover_nodeagent::spawner::run(state_dir).map(|()| 0)?)
}
