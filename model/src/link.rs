//! What the controller, the agents and the shepherds tell each other. Every message is safe to repeat.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use crate::lease::{Lapse, LeaseRenewal, LeaseStanding, LeaseTerms, Summons, Testimony, Uptime};
use crate::network::MAX_INTERFACES;
use crate::probe::{MAX_REMARK, ProbeEnd, ProbeStart, Remark};
use crate::survey::{PortWatch, Survey};
use crate::upkeep::{Chore, ChoreEnd};
use crate::variables::Variable;
use crate::{
    AttemptId, Cause, Exit, JobSpec, Payload, Port, Refusal, Resources, StepId, Timestamp, User, Verdict, limits,
};

/// It rises when one side learns something that the other must not count on from an older one. The two may be one apart.
pub const PROTOCOL: u32 = 1;
pub const PROTOCOL_WITH_LEASES: u32 = 1;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ToAgent {
    /// The answer to the heartbeat of this instant. It renews the node's leases.
    Grant(Uptime),
    Order(Order),
    Directive(Directive),
}

/// About the node itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Directive {
    /// It answers every inventory, and follows every change of the configuration.
    Configure(Box<Checks>),
    /// An administrator has resumed the node: drop the errors that are only remembered, and check again.
    ForgetErrors,
    /// For scripts that are not to run on a drained node.
    IsDrained(bool),
    StartProbe(ProbeStart),
    Relay(Remark),
    StopProbe(u64),
    Run(Box<Chore>),
    /// It answers every inventory, and takes the place of all earlier ones and of `Shun`.
    KeepDoor(Box<crate::roster::DoorRules>),
    Shun(crate::roster::VoidKey),
    Testify(Summons),
    /// The answer to `Report::Restarting`.
    MayRestart,
    Controllers(ControllerList),
}

/// Each as `HOST[:PORT]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ControllerList {
    pub addresses: Vec<String>,
}

/// The settings of the checks that the agent makes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Checks {
    pub ports: PortWatch,
    pub host: crate::host::HostChecks,
}

/// About one attempt.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Order {
    pub attempt: AttemptId,
    pub action: Action,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    Start(Box<Launch>),
    /// Say whether the attempt's processes hold an RDMA device open.
    InspectFabricUse,
    TakePulse(crate::hang::PulseRequest),
    Tell(Command),
}

/// An order that an attempt's shepherd carries out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Command {
    Stop(Stop),
    StopStep(StepId),
    Signal(Signal),
    SetTimeLeft(TimeLeft),
    SetLease(LeaseTerms),
    Renew(LeaseRenewal),
    /// A line for the job's user to read.
    Notify(String),
    /// These steps' results are stored.
    Acknowledge(StoredSteps),
    /// The end of the attempt on this node is stored: forget it.
    Release,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Launch {
    pub owner: User,
    pub time_left: TimeLeft,
    /// The time between SIGTERM and SIGKILL.
    pub kill_wait: Duration,
    /// How long a process may survive SIGKILL before it holds the node.
    pub unkillable_after: Duration,
    pub bounds: crate::containment::Bounds,
    pub multi_node: bool,
    pub cpus: crate::binding::CpuNeed,
    pub devices: crate::devices::Allotment,
    /// What the node's tasks are told of its network, and defaults for their libraries.
    pub network: Vec<Variable>,
    /// Only for the first node of a batch job.
    pub script: Option<Script>,
    pub element: Option<crate::Element>,
    pub warning: Option<crate::Warning>,
    pub hooks: crate::config::NodeHooks,
    /// What the node's prolog and epilog are told of the job.
    pub hook_variables: Vec<Variable>,
    pub lease: Option<LeaseTerms>,
    /// The node's last heartbeat that a controller has answered, which the agent adds.
    pub last_grant: Option<Uptime>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Script {
    pub spec: Arc<JobSpec>,
    pub variables: Vec<Variable>,
    /// The core does not hold payloads: this is filled in from the store as the order leaves.
    pub payload: Option<Payload>,
}

/// Relative, so that the clocks of controller and node need not agree.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TimeLeft {
    pub duration: Option<Duration>,
    /// The job's clock stands still, and so must its processes.
    pub is_suspended: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stop {
    pub cause: Cause,
    /// The time between SIGTERM and SIGKILL.
    pub grace: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Signal {
    pub serial: u32,
    pub number: u8,
    pub target: Target,
}

/// The processes that a signal is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// The tasks of every step but the batch script.
    Steps,
    /// Of the batch step, only the shell.
    Step(StepId),
    /// All steps, and the batch script with its children.
    Everything,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredSteps {
    pub steps: Vec<StepId>,
}

/// From an agent to the controller.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Report {
    Inventory(Box<Inventory>),
    Ports(Ports),
    Survey(Survey),
    Attempt(AttemptReport),
    UsesFabric(AttemptId),
    Pulse(crate::hang::Pulse),
    /// The agent is stopping on purpose, and its jobs go on.
    Restarting,
    Verdict(Verdict),
    Remark(Remark),
    Probed(ProbeEnd),
    Ran(ChoreEnd),
    Lapse(Lapse),
    Testimony(Testimony),
}

impl Report {
    /// Bounds what one node can make the controller keep.
    pub fn check_limits(&self) -> Result<(), Refusal> {
        const MAX_PORTS: usize = 1024;
        let ports = match self {
            Report::Inventory(inventory) => {
                let Inventory { boot_id, resources, ports, survey, vitals, verdicts, .. } = &**inventory;
                survey.iter().try_for_each(Survey::check_limits)?;
                inventory.devices.iter().try_for_each(|tree| tree.check_limits())?;
                limits::check_size("list of verdicts", verdicts.len(), crate::Check::ALL.len())?;
                verdicts.iter().try_for_each(Verdict::check_limits)?;
                limits::check_text("boot id", boot_id, limits::TEXT)?;
                for text in
                    vitals.iter().flat_map(|it| [&it.architecture, &it.system].into_iter().chain(&it.why_no_probe))
                {
                    limits::check_text("description of a node", text, limits::TEXT)?;
                }
                vitals.iter().flat_map(|it| &it.means).try_for_each(crate::containment::Means::check_limits)?;
                let interfaces = vitals.as_ref().map_or(&[][..], |vitals| &vitals.interfaces);
                if interfaces.len() > MAX_INTERFACES {
                    return Err(Refusal::invalid(format!("A node reports at most {MAX_INTERFACES} addresses")));
                }
                interfaces.iter().try_for_each(|it| limits::check_text("name of an interface", &it.name, 64))?;
                if !(1..=limits::COUNT).contains(&resources.cpus)
                    || resources.memory.0 == 0
                    || resources.gpus > limits::GPUS_PER_NODE
                {
                    let (cpus, gpus) = (limits::COUNT, limits::GPUS_PER_NODE);
                    return Err(Refusal::invalid(format!(
                        "A node has 1 to {cpus} CPUs, some memory, and up to {gpus} GPUs"
                    )));
                }
                ports.as_slice()
            }
            Report::Attempt(AttemptReport { progress, check, .. }) => {
                let detail = progress.trouble.as_ref().and_then(|trouble| trouble.cause.detail());
                limits::check_size("cause", detail.map_or(0, str::len), MAX_TROUBLE)?;
                limits::check_size("cause", progress.epilog_failure.as_ref().map_or(0, String::len), MAX_TROUBLE)?;
                check.as_ref().map_or(&[][..], |read| &read.ports)
            }
            Report::Ports(read) => &read.ports,
            Report::Survey(survey) => return survey.check_limits(),
            Report::Pulse(pulse) => return pulse.check_limits(),
            Report::Verdict(verdict) => return verdict.check_limits(),
            Report::Remark(remark) => return limits::check_text("remark of a probe", &remark.text, MAX_REMARK),
            Report::Probed(ProbeEnd { outcome, .. }) => {
                return limits::check_text("outcome of a probe", outcome.trouble().unwrap_or_default(), MAX_REMARK);
            }
            Report::Ran(ChoreEnd { failure, .. }) => {
                return limits::check_text(
                    "failure of a program",
                    failure.as_deref().unwrap_or_default(),
                    limits::TEXT,
                );
            }
            Report::UsesFabric(_) | Report::Restarting | Report::Lapse(_) | Report::Testimony(_) => &[],
        };
        if ports.len() > MAX_PORTS {
            return Err(Refusal::invalid(format!("A node has at most {MAX_PORTS} ports")));
        }
        ports.iter().try_for_each(|port| {
            let texts = [&port.physical_state, &port.width, &port.interface, &port.adapter, &port.firmware];
            let texts = texts.into_iter().chain([&port.board, &port.driver, &port.uverbs]).flatten();
            let mut texts = texts.chain([&port.id.device]).chain(port.pcie.iter().map(|link| &link.address));
            texts.try_for_each(|text| limits::check_text("description of a port", text, limits::TEXT))
        })
    }
}

/// Bytes in the description of an attempt's trouble.
pub const MAX_TROUBLE: usize = 8192;

/// All that a node is and runs. It opens every connection, and is repeated now and then.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Inventory {
    pub protocol: u32,
    pub boot_id: String,
    pub address: SocketAddr,
    pub resources: Resources,
    pub geometry: Option<crate::binding::Geometry>,
    pub devices: Option<Arc<crate::devices::DeviceTree>>,
    /// `None` if the resources are only counted.
    pub equipment: Option<crate::host::Equipment>,
    pub ports: Vec<Port>,
    pub survey: Option<Survey>,
    pub attempts: Vec<AttemptId>,
    pub vitals: Option<crate::Vitals>,
    /// Of the checks that have answered since the agent started.
    pub verdicts: Vec<Verdict>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ports {
    pub ports: Vec<Port>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AttemptReport {
    pub attempt: AttemptId,
    pub progress: Progress,
    /// The node's clock as it sent this, against which the times in `progress` are read.
    pub sent: Timestamp,
    /// The ports as read afresh after a multi-node attempt stopped.
    pub check: Option<Ports>,
}

/// All that a shepherd has to tell and has not had acknowledged.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    pub steps: Vec<StepResult>,
    /// The node ended the attempt of its own accord.
    pub trouble: Option<crate::Ending>,
    /// The trouble would meet any job that came to this node.
    pub is_node_unfit: bool,
    pub epilog_failure: Option<String>,
    /// The RDMA bytes of what has ended, which the agent adds.
    pub traffic: Vec<crate::Metered>,
    /// The processes that SIGKILL has not ended. Only the agent is told.
    pub survivors: Vec<String>,
    /// Likewise.
    pub lease: Option<LeaseStanding>,
    /// No process is left, and none will start.
    pub stopped: bool,
}

impl Progress {
    /// Of an attempt that has nothing running on the node, and never will.
    pub fn failed(at: Timestamp, cause: Cause) -> Progress {
        Progress { trouble: Some(crate::Ending { at, cause }), stopped: true, ..Progress::default() }
    }

    pub fn unfit(at: Timestamp, detail: String) -> Progress {
        Progress { is_node_unfit: true, ..Progress::failed(at, Cause::NodeFailure(detail)) }
    }
}

/// How a step's tasks on one node ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StepResult {
    pub step: StepId,
    pub exit: Exit,
    /// It was stopped before it could end by itself.
    pub interrupted: bool,
    pub at: Timestamp,
    pub usage: crate::Usage,
}

impl StepResult {
    /// Of a step that was stopped, and of whose tasks no more is known.
    pub fn cut_short(step: StepId, exit: Exit, at: Timestamp) -> StepResult {
        StepResult { step, exit, interrupted: true, at, usage: crate::Usage::default() }
    }
}
