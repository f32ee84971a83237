//! What goes into the core, and what comes out.

use drover_model::devices::DeviceTree;
use drover_model::hang::{Pulse, PulseRequest};
use drover_model::host::Equipment;
use drover_model::lease::{Summons, Uptime, Witness};
use drover_model::link::{Command, Launch, Order, Progress, Report};
use drover_model::survey::Survey;
use drover_model::upkeep::{Chore, ChoreEnd};
use drover_model::{AttemptId, NodeName, Port, Resources, Timestamp, Verdict, Vitals};
use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::sync::Arc;

/// The clock is only reported, since it may be set. All waiting goes by the uptime.
#[derive(Clone, Copy, Debug, Default)]
pub struct Now {
    pub clock: Timestamp,
    pub uptime: Uptime,
}

#[derive(Clone, Debug)]
pub struct Machine {
    pub boot_id: String,
    pub address: SocketAddr,
    pub resources: Resources,
    pub geometry: Option<drover_model::binding::Geometry>,
}

#[derive(Clone, Debug)]
pub enum Event {
    /// A new link to the controller is opening.
    Connected,
    /// The node has been removed, revoked or replaced, and its jobs will run elsewhere.
    Dismissed,
    Order(Order),
    Progress(AttemptId, Progress),
    /// The attempt has no shepherd, and no process of it is left. This is all that can still be learned of it.
    Unattended(AttemptId, Progress),
    /// The ports as just read, on behalf of the attempts in `checked` among others.
    Ports {
        ports: Vec<Port>,
        checked: Vec<AttemptId>,
    },
    Survey(Survey),
    UsesFabric(AttemptId),
    /// What the machine is found to have. The resources that it offers follow.
    Equipment(Equipment),
    Devices(Arc<DeviceTree>),
    /// The verdicts on the GPUs and the file systems are newer than the attempt's end.
    HostChecked(AttemptId),
    /// The processes that outlast SIGKILL, of an attempt that has lost its shepherd.
    Survivors(AttemptId, Vec<String>),
    Pulse(Pulse),
    /// It is reported only if it is news.
    Verdict(Verdict),
    /// They go out with the next inventory.
    Vitals(Vitals),
    Chore(Box<Chore>),
    ChoreEnded(ChoreEnd),
    /// The controller has answered the heartbeat of this instant.
    Granted(Uptime),
    /// A witness that was asked at this instant misses the controller too.
    Vouched(NodeName, Uptime),
    Summoned(Summons),
    /// The agent is about to stop.
    Leaving,
    /// So is its host.
    ShuttingDown,
    MayRestart,
    Tick,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Effect {
    /// Dropped if there is no link.
    Report(Report),
    StartShepherd(AttemptId, Box<Launch>),
    Tell(AttemptId, Command),
    CheckPorts(AttemptId),
    CheckHost(AttemptId),
    InspectFabricUse(AttemptId),
    /// It may have been run before.
    Run(Box<Chore>),
    TakePulse(AttemptId, PulseRequest),
    AskWitnesses(BTreeSet<Witness>, Uptime),
}
