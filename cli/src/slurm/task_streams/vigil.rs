//! Notices the first rank of an MPI program to fail. The others would wait for it for ever.

use std::collections::HashSet;

use drover_model::Exit;
use drover_model::mpi::Abort;
use drover_model::tasks::{TaskEvent, TaskExit};

use super::printer::describe;

#[derive(Clone, Debug, PartialEq)]
pub struct Casualty {
    pub rank: u32,
    /// What the step ends with.
    pub exit: Exit,
    /// It follows the rank's name.
    pub reason: String,
    /// It exited with success, as the others may be about to. Some programs never call `MPI_Finalize`.
    pub may_be_harmless: bool,
}

#[derive(Default)]
pub struct Vigil {
    joined: HashSet<u32>,
    finalized: HashSet<u32>,
    /// It came while no rank had used PMI, so that the step might have been no MPI program.
    early_exit: Option<TaskExit>,
    has_casualty: bool,
}

impl Vigil {
    /// It finds at most one casualty, and none among tasks that were stopped.
    pub fn note(&mut self, event: &TaskEvent) -> Option<Casualty> {
        let casualty = match event {
            TaskEvent::Joined(rank) => {
                self.joined.insert(*rank);
                self.finalized.remove(rank);
                self.early_exit.take().map(|end| self.of_exit(end))
            }
            TaskEvent::Finalized(rank) => {
                self.finalized.insert(*rank);
                None
            }
            TaskEvent::Aborted(Abort { rank, status, reason }) => Some(Casualty {
                rank: *rank,
                exit: Exit::code(*status),
                reason: reason.clone(),
                may_be_harmless: false,
            }),
            TaskEvent::Exited(end) if end.was_stopped => {
                self.has_casualty = true;
                None
            }
            TaskEvent::Exited(end) if self.joined.is_empty() => {
                self.early_exit.get_or_insert(*end);
                None
            }
            TaskEvent::Exited(end) if !self.finalized.contains(&end.rank) => Some(self.of_exit(*end)),
            _ => None,
        };
        casualty.filter(|_| !std::mem::replace(&mut self.has_casualty, true))
    }

    fn of_exit(&self, TaskExit { rank, exit, .. }: TaskExit) -> Casualty {
        let missed = if self.joined.contains(&rank) { "without MPI_Finalize" } else { "before MPI_Init" };
        let may_be_harmless = exit == Exit::SUCCESS;
        let reason = format!("ended {missed} ({})", describe(exit));
        Casualty { rank, exit: if may_be_harmless { Exit::code(1) } else { exit }, reason, may_be_harmless }
    }
}
