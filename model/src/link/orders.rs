//! What comes down: from the controller to an agent, and from there to a shepherd.

use crate::lease::{LeaseRenewal, LeaseTerms, Summons, Uptime};
use crate::probe::{ProbeStart, Remark};
use crate::survey::PortWatch;
use crate::upkeep::Chore;
use crate::variables::Variable;
use crate::{AttemptId, Cause, JobSpec, Payload, StepId, User};
use std::sync::Arc;
use std::time::Duration;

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
