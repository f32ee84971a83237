//! What the options that only one of the commands has have set.

use std::time::Duration;

use drover_model::{ArrayRequest, JobId};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct BatchOptions {
    pub array: Option<ArrayRequest>,
    pub export_file: Option<String>,
    pub ignore_pbs: bool,
    pub parsable: bool,
    pub wait: bool,
    pub wrap: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct StepOptions {
    pub job: Option<JobId>,
    pub label: bool,
    pub unbuffered: bool,
    pub kill_on_bad_exit: Option<bool>,
    pub exact: bool,
    pub overlap: bool,
    /// `--whole`, which undoes the `--exact` that other options imply.
    pub whole: bool,
    pub relative: Option<u32>,
    /// How long the other tasks may go on after the first has ended.
    pub wait: Option<Duration>,
    pub on_interrupt: Interrupt,
    pub pty: bool,
    pub multi_prog: bool,
    pub preserve_env: bool,
    /// Empty for the default place.
    pub bcast: Option<String>,
    pub prolog: Option<String>,
    pub epilog: Option<String>,
    pub task_prolog: Option<String>,
    pub task_epilog: Option<String>,
    pub mpi: Option<drover_model::mpi::Mpi>,
    pub lists_mpi: bool,
}

/// What srun does on a first Ctrl-C.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Interrupt {
    #[default]
    Warn,
    PassOn,
    Quit,
}

/// For salloc, and the first also for srun.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct AllocationOptions {
    pub immediate: Option<Duration>,
    /// Without it, the bell rings after a long wait.
    pub bell: Option<bool>,
    /// The signal for the command if the job ends under it.
    pub kill_command: Option<u8>,
    pub no_shell: bool,
}
