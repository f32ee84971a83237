//! Slurm's commands, a module each.

mod accounting;
mod allocation;
mod gres;
pub mod job_options;
mod json;
mod keywords;
mod listing;
mod node_summary;
pub mod people;
mod prompt;
mod sacct;
mod sacctmgr;
mod salloc;
mod sattach;
pub mod sbatch;
mod sbcast;
mod scancel;
mod scontrol;
mod sdiag;
mod seff;
mod selector;
mod sinfo;
mod sprio;
mod squeue;
mod sreport;
mod srun;
mod sshare;
mod sstat;
pub mod summary;
mod task_streams;

use std::ffi::OsString;
use std::io;
use std::path::Path;

use crate::block_on;
use crate::failure::Outcome;

pub struct Command {
    pub name: &'static str,
    pub summary: &'static str,
    pub run: fn(&[OsString]) -> Outcome,
    /// Its options, for the manual pages and the shells.
    pub outline: fn() -> clap::Command,
}

macro_rules! commands {
    ($($name:ident: $summary:literal,)*) => {
        &[$(Command {
            name: stringify!($name),
            summary: $summary,
            run: |arguments| block_on($name::run(arguments)),
            outline: $name::outline,
        }),*]
    };
}

pub const COMMANDS: &[Command] = commands! {
    sacct: "List the records of jobs and their steps",
    sacctmgr: "List and change accounts, users, QOS and limits",
    salloc: "Get nodes, and run a shell or a command meanwhile",
    sattach: "Follow the input and output of a running step",
    sbatch: "Submit a script",
    sbcast: "Copy a file to a job's nodes",
    scancel: "Cancel or signal jobs and steps",
    scontrol: "Show and change jobs, nodes, partitions and reservations",
    sdiag: "Show the controller's counts and timings",
    seff: "Say how well a job used its CPUs and memory",
    sinfo: "List partitions and nodes",
    sprio: "Show what the priorities of waiting jobs are made of",
    squeue: "List the jobs that wait or run",
    sreport: "Sum up who has used the cluster",
    srun: "Run a program as parallel tasks",
    sshare: "Show the shares and usage of accounts and users",
    sstat: "Show what a running step has used so far",
};

/// Fills `dir` with links to this binary, under each name that it answers to.
pub fn link_commands(dir: &Path) -> io::Result<()> {
    drover_transport::daemon::create_dir(dir, 0o755)?;
    let binary = std::env::current_exe()?;
    for name in COMMANDS.iter().map(|command| command.name).chain(["drover"]) {
        // Jobs may be running the old link this very moment, so it is replaced in one step.
        let draft = dir.join(format!(".{name}"));
        std::fs::remove_file(&draft).ok();
        std::os::unix::fs::symlink(&binary, &draft)?;
        std::fs::rename(draft, dir.join(name))?;
    }
    Ok(())
}
