//! Who is told what becomes of a step, and in which words.

use std::path::PathBuf;

use drover_model::tasks::{Assignment, TaskEvent};
use drover_model::text::printable;
use drover_model::{Cause, StepId};
use drover_transport::now;
use jiff::tz::TimeZone;

use super::launch::Launcher;
use super::streams::Streams;

pub enum Audience {
    /// The batch script's error file.
    File(PathBuf),
    Srun(Box<Streams>),
}

impl Audience {
    pub fn announce(&mut self, launcher: &Launcher, text: &str) {
        let line = format!("slurmstepd: error: {text}");
        match self {
            Audience::File(file) => launcher.append_line(file, &line),
            Audience::Srun(streams) => streams.push(TaskEvent::Notice(line)),
        }
    }
}

/// Slurm's line, which people search their logs for.
pub fn cancellation(Assignment { attempt, node, .. }: &Assignment, step: StepId, cause: &Cause) -> String {
    let what = match step {
        StepId::Batch => format!("JOB {}", attempt.job),
        StepId::Number(number) => format!("STEP {}.{number}", attempt.job),
    };
    let why = match cause {
        Cause::TimeLimit => " DUE TO TIME LIMIT".into(),
        Cause::Requeued => " DUE TO JOB REQUEUE".into(),
        Cause::NodeFailure(detail) => format!(" DUE TO NODE FAILURE ({})", printable(detail)),
        _ => String::new(),
    };
    format!("*** {what} ON {node} CANCELLED AT {}{why} ***", now().format(&TimeZone::system()))
}
