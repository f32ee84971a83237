//! Where an attempt stands on this node. The site's prolog comes before all of the user's processes, and its epilog
//! after them. Neither is cut short by anything but its own time limit, or the node's shutdown.

use std::io;

use drover_model::link::StepResult;
use drover_model::variables::{self, Variable};
use drover_model::{Exit, StepId};

use super::child::Launched;
use crate::processes::Reaped;

pub enum Stage {
    Prolog(HookRun),
    /// The prolog has passed, but a job that was suspended meanwhile does not start yet.
    Ready,
    Work,
    Epilog(HookRun),
    Over,
}

pub enum HookRun {
    Running(Launched),
    /// With the reason, if it failed.
    Ended(Option<String>),
}

impl HookRun {
    pub fn new(started: Option<io::Result<Launched>>) -> HookRun {
        match started {
            Some(Ok(process)) => HookRun::Running(process),
            Some(Err(error)) => HookRun::Ended(Some(format!("cannot be started: {error}"))),
            None => HookRun::Ended(None),
        }
    }
}

impl Stage {
    pub fn note_exit(&mut self, child: &Reaped) {
        if let Stage::Prolog(run) | Stage::Epilog(run) = self
            && let HookRun::Running(process) = run
            && process.pid == child.pid
        {
            let killed = || (child.exit != Exit::SUCCESS).then(|| "was killed".into());
            *run = HookRun::Ended(process.failure().or_else(killed));
        }
    }

    /// Leaves a running hook to be killed like any other process, and holds nothing against it.
    pub fn abandon_hook(&mut self) {
        if let Stage::Prolog(run @ HookRun::Running(_)) | Stage::Epilog(run @ HookRun::Running(_)) = self {
            *run = HookRun::Ended(None);
        }
    }

    pub fn runs_hook(&self) -> bool {
        matches!(self, Stage::Prolog(HookRun::Running(_)) | Stage::Epilog(HookRun::Running(_)))
    }
}

/// What this node knows of how the job ended, for its epilog.
#[derive(Default)]
pub struct Exits {
    pub of_job: Option<Exit>,
    worst_step: Exit,
}

impl Exits {
    pub fn note(&mut self, result: &StepResult) {
        match result.step {
            StepId::Batch => self.of_job = Some(result.exit),
            StepId::Number(_) => self.worst_step = self.worst_step.max(result.exit),
        }
    }

    pub fn variables(&self) -> Vec<Variable> {
        variables::for_exit(self.of_job.unwrap_or(self.worst_step), self.worst_step)
    }
}
