//! Drover's own commands.

mod alert;
mod audit;
mod daemons;
mod db;
mod doctor;
pub mod events;
pub mod fabric;
mod generate;
pub mod health;
mod hosts;
mod import;
mod installation;
mod joining;
mod local;
mod logging;
mod logs;
mod pam;
mod setup;
mod sim;
mod token;
mod top;
mod topology;
mod wait;
mod web;
pub mod why;

use std::path::PathBuf;

use clap::{Parser, Subcommand};

use crate::block_on;
use crate::failure::Outcome;
use crate::output::print;

/// A cluster workload manager that answers to Slurm's commands.
#[derive(Parser)]
#[command(
    name = "drover",
    version,
    after_help = "Slurm's commands: drover sbatch | srun | salloc | sattach | sbcast | squeue | sinfo | scancel |\n                  \
                  scontrol | sacct | sacctmgr | sstat | sdiag | sprio | sshare | sreport | seff"
)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a whole cluster on this host
    #[command(subcommand)]
    Local(local::Command),
    /// Make this machine the head of a cluster, and print the command that joins the others
    Setup(setup::Arguments),
    /// Join this machine to a cluster, and keep its agent running
    Join(setup::JoinArguments),
    /// Find what is wrong with the set-up, and say how to put it right
    Doctor(doctor::Arguments),
    /// Watch the nodes and the queue in the terminal
    Top(top::Arguments),
    /// Print a link that signs you in to the dashboard, or a token for its API
    Web(web::Arguments),
    /// Print a batch job's output, from whichever node has it
    Logs(logs::Arguments),
    /// Wait until jobs have ended, and exit with the worst of their statuses
    Wait(wait::Arguments),
    /// Run the controller, which keeps the queue
    Controller(daemons::ControllerArguments),
    /// Run the agent, which makes this machine a node
    Agent(daemons::AgentArguments),
    /// Serve the commands on this machine, and run no jobs
    LoginHost(daemons::LoginHostArguments),
    /// Back the database up, restore it, or copy it to another
    #[command(subcommand)]
    Db(db::Command),
    /// Print a token with which machines can join the cluster, or list or revoke tokens
    Token(token::Arguments),
    /// List the nodes and login hosts, or remove or revoke some
    Hosts(hosts::Arguments),
    /// Show the nodes' ports, faults and holds, and what to try next
    Health(health::Arguments),
    /// Show the timeline of faults, holds, failed attempts, probes and returns
    Events(events::Arguments),
    /// Show what administrators, operators and coordinators have done
    Audit(audit::Arguments),
    /// Test the RDMA fabric
    #[command(subcommand)]
    Fabric(fabric::Command),
    /// Say in plain words how a job or a node stands, and what to do about it
    Why(why::Arguments),
    /// Draw a node's sockets, PCIe switches, GPUs and ports, with link speeds and who holds what
    Topology(topology::Arguments),
    /// Replay a log of jobs through the scheduler, to try a policy before using it
    Sim(sim::Arguments),
    /// Try the set-up of alerts
    #[command(subcommand)]
    Alert(alert::Command),
    /// Print a drover.toml that is made from a slurm.conf, or the switches that ibnetdiscover has found
    Import(import::Arguments),
    /// For pam_exec: let only those log in to a node who have a job there, and put them into it
    Pam(pam::Arguments),
    /// Give sbatch and the other commands their own names in a directory, unless Slurm has them
    Link(setup::LinkArguments),
    /// Write the manual pages, or the completions for a shell
    #[command(subcommand)]
    Generate(generate::Command),
    /// Started by the controller
    #[command(hide = true)]
    Prepare { cluster: String },
    /// Started by the agent
    #[command(hide = true)]
    Deputy,
    /// Started by the agent
    #[command(hide = true)]
    Spawner { state_dir: PathBuf },
    /// Started by the agent
    #[command(hide = true)]
    Gpus,
}

pub fn run() -> Outcome {
    match Arguments::parse().command {
        Command::Local(command) => block_on(local::run(command)),
        Command::Setup(arguments) => block_on(setup::run(arguments)),
        Command::Join(arguments) => block_on(setup::join(arguments)),
        Command::Doctor(arguments) => block_on(doctor::run(arguments)),
        Command::Top(arguments) => block_on(top::run(arguments)),
        Command::Web(arguments) => block_on(web::run(arguments)),
        Command::Logs(arguments) => block_on(logs::run(arguments)),
        Command::Wait(arguments) => block_on(wait::run(arguments)),
        Command::Controller(arguments) => daemons::controller(arguments),
        Command::Agent(arguments) => daemons::agent(arguments),
        Command::LoginHost(arguments) => daemons::login_host(arguments),
        Command::Db(command) => block_on(db::run(command)),
        Command::Token(arguments) => block_on(token::run(arguments)),
        Command::Hosts(arguments) => block_on(hosts::run(arguments)),
        Command::Health(arguments) => block_on(health::run(arguments)),
        Command::Events(arguments) => block_on(events::run(arguments)),
        Command::Audit(arguments) => block_on(audit::run(arguments)),
        Command::Fabric(command) => block_on(fabric::run(command)),
        Command::Why(arguments) => block_on(why::run(arguments)),
        Command::Topology(arguments) => block_on(topology::run(arguments)),
        Command::Sim(arguments) => sim::run(arguments),
        Command::Alert(command) => block_on(alert::run(command)),
        Command::Import(arguments) => import::run(arguments),
        Command::Pam(arguments) => pam::run(arguments),
        Command::Link(arguments) => setup::link(arguments),
        Command::Generate(command) => generate::run(command),
        Command::Prepare { cluster } => crate::web::prepare(&cluster),
        Command::Deputy => Ok(drover_nodeagent::run_errand().map(|()| 0)?),
        Command::Gpus => Ok(print(drover_nodeagent::describe_gpus()).map(|()| 0)?),
        Command::Spawner { state_dir } => daemons::spawner(&state_dir),
    }
}
