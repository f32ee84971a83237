//! What goes up: from a shepherd to its agent, and from there to the controller.

use crate::lease::{Lapse, LeaseStanding, Testimony};
use crate::network::MAX_INTERFACES;
use crate::probe::{MAX_REMARK, ProbeEnd, Remark};
use crate::survey::Survey;
use crate::upkeep::ChoreEnd;
use crate::{AttemptId, Cause, Exit, Port, Refusal, Resources, StepId, Timestamp, Verdict, limits};
use std::net::SocketAddr;
use std::sync::Arc;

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
    /// The host is going down, and is to get no more work.
    ShuttingDown,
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
            Report::UsesFabric(_)
            | Report::Restarting
            | Report::ShuttingDown
            | Report::Lapse(_)
            | Report::Testimony(_) => &[],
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
