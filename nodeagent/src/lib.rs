//! The node agent: it reports the node to the controller, and has shepherds run the jobs that it is given.

mod accounts;
mod admission;
mod agent;
mod binding;
mod cgroups;
mod chores;
pub mod core;
mod deputy;
mod door;
mod flock;
mod forking;
mod frames;
mod hardware;
mod health;
mod host;
mod idle;
pub mod interfaces;
mod link;
pub mod login_host;
mod meter;
mod pmi;
mod probes;
mod processes;
mod pulse;
mod shepherd;
mod shutdown;
pub mod spawner;
mod spool;
mod startup;
mod steps;
mod witnessing;

use std::path::Path;

pub use accounts::groups_of;
pub use admission::admit_login;
pub use cgroups::CgroupChoice;
pub use deputy::{read_part, run_errand};
pub use door::stored_rules;
use drover_model::NodeName;
pub use host::describe_gpus;
pub use link::{Application, joined_as};
pub use probes::PROBE_VARIABLE;
pub use processes::signal;
pub use shepherd::create_output_file;
pub use startup::{Options, run};

use crate::agent::{Events, Input};
use crate::link::Membership;
use crate::spool::Spool;

/// Holds the join token, where other users of the host cannot see it as they can a command line.
pub const TOKEN_VARIABLE: &str = "DROVER_TOKEN";

/// Makes the host a member without serving, and gives its name. The caller holds the state directory's lock.
pub async fn join(state_dir: &Path, application: &Application, is_login_host: bool) -> anyhow::Result<NodeName> {
    Ok(Membership::establish(state_dir, application, is_login_host).await?.name().clone())
}

/// The processes of the shepherds of the agent with this state directory, whether or not the agent runs.
pub fn shepherds(state_dir: &Path) -> Vec<nix::unistd::Pid> {
    let spool = Spool::of(state_dir);
    spool.attempts().unwrap_or_default().into_iter().filter_map(|attempt| spool.shepherd(attempt)).collect()
}
