//! Finds the first rank of an MPI program to fail. The others would wait for it for ever.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use drover_model::Exit;
use drover_model::mpi::Abort;
use drover_model::tasks::{TaskEvent, TaskExit};
use nix::libc::{SIGABRT, SIGPIPE};

use super::printer::describe;

/// Ranks that notice a crash abort, and the news of that can overtake the news of the crash.
const TIME_FOR_OTHER_NEWS: Duration = Duration::from_millis(300);
/// Some programs never call `MPI_Finalize`, so after an exit with success the other ranks may be about to follow.
const TIME_TO_FOLLOW: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Left,
    Aborted,
    Failed,
    /// By a signal that another rank's end does not explain.
    Crashed,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Casualty {
    pub rank: u32,
    /// What the step ends with.
    pub exit: Exit,
    /// It follows the rank's name.
    pub reason: String,
    kind: Kind,
    /// Counting from one, the program that it has let down.
    program: u32,
}

/// A task may run several MPI programs, one after another, and all tasks run the same number.
#[derive(Clone, Copy, Default)]
struct Programs {
    begun: u32,
    ended: u32,
    last_vanished: bool,
}

impl Programs {
    fn is_in_one(self) -> bool {
        self.begun > self.ended
    }
}

#[derive(Default)]
pub struct Vigil {
    /// Of the tasks that have not exited.
    ranks: HashMap<u32, Programs>,
    /// The most that any rank has begun.
    begun: u32,
    /// The worst of the exits that leave nobody waiting, unless another program begins.
    early_exit: Option<TaskExit>,
    /// The likeliest first cause so far, and when that is final.
    suspect: Option<(Casualty, Instant)>,
    is_over: bool,
}

impl Vigil {
    pub fn note(&mut self, now: Instant, event: &TaskEvent) {
        let casualty = match event {
            TaskEvent::Joined(rank) => self.note_beginning(*rank),
            TaskEvent::Finalized(rank) => self.note_end(*rank, false),
            TaskEvent::Vanished(rank) => self.note_end(*rank, true),
            TaskEvent::Aborted(Abort { rank, status, reason }) => Some(Casualty {
                rank: *rank,
                exit: Exit::code(*status),
                reason: reason.clone(),
                kind: Kind::Aborted,
                program: self.begun,
            }),
            // Tasks that were told to stop keep their grace.
            TaskEvent::Exited(end) if end.was_stopped => {
                (self.is_over, self.suspect) = (true, None);
                None
            }
            TaskEvent::Exited(end) => self.note_exit(*end),
            _ => None,
        };
        if let Some(casualty) = casualty.filter(|_| !self.is_over) {
            self.consider(now, casualty);
        }
    }

    fn note_beginning(&mut self, rank: u32) -> Option<Casualty> {
        let programs = self.ranks.entry(rank).or_default();
        programs.begun = programs.begun.saturating_add(1);
        let is_first = programs.begun > self.begun;
        self.begun = self.begun.max(programs.begun);
        self.early_exit.take_if(|_| is_first).map(|end| self.of_exit(end, "before MPI_Init"))
    }

    fn note_end(&mut self, rank: u32, has_vanished: bool) -> Option<Casualty> {
        let programs = self.ranks.get_mut(&rank).filter(|programs| programs.is_in_one())?;
        (programs.ended, programs.last_vanished) = (programs.begun, has_vanished);
        let (reason, program) = ("ended without MPI_Finalize".into(), programs.begun);
        has_vanished.then_some(Casualty { rank, exit: Exit::code(1), reason, kind: Kind::Left, program })
    }

    fn note_exit(&mut self, end: TaskExit) -> Option<Casualty> {
        match self.ranks.remove(&end.rank).unwrap_or_default() {
            programs if programs.begun < self.begun => Some(self.of_exit(end, "before MPI_Init")),
            programs if programs.is_in_one() || programs.last_vanished => {
                Some(self.of_exit(end, "without MPI_Finalize"))
            }
            _ => {
                self.early_exit = self.early_exit.filter(|first| first.exit != Exit::SUCCESS).or(Some(end));
                None
            }
        }
    }

    fn consider(&mut self, now: Instant, casualty: Casualty) {
        let due = now + if casualty.kind == Kind::Left { TIME_TO_FOLLOW } else { TIME_FOR_OTHER_NEWS };
        let (suspect, final_at) = self.suspect.get_or_insert((casualty.clone(), due));
        *final_at = due.min(*final_at);
        let is_likelier = match (suspect.kind, casualty.kind) {
            (Kind::Left, Kind::Failed | Kind::Crashed) | (Kind::Failed, Kind::Crashed) => true,
            (Kind::Aborted, Kind::Crashed) => casualty.rank != suspect.rank,
            _ => false,
        };
        if is_likelier {
            *suspect = casualty;
        }
    }

    fn of_exit(&self, TaskExit { rank, exit, .. }: TaskExit, missed: &str) -> Casualty {
        let kind = match i32::from(exit.signal) {
            _ if exit == Exit::SUCCESS => Kind::Left,
            0 | SIGABRT | SIGPIPE => Kind::Failed,
            _ => Kind::Crashed,
        };
        let reason = format!("ended {missed} ({})", describe(exit));
        Casualty {
            rank,
            exit: if kind == Kind::Left { Exit::code(1) } else { exit },
            reason,
            kind,
            program: self.begun,
        }
    }

    pub fn verdict_due(&self) -> Option<Instant> {
        self.suspect.as_ref().map(|(_, final_at)| *final_at)
    }

    /// There is at most one.
    pub fn verdict(&mut self, now: Instant) -> Option<Casualty> {
        let (casualty, _) = self.suspect.take_if(|(_, final_at)| *final_at <= now)?;
        let waits = |programs: &Programs| programs.is_in_one() && programs.begun == casualty.program;
        self.is_over = casualty.kind != Kind::Left || self.ranks.values().any(waits);
        self.is_over.then_some(casualty)
    }

    /// For when every task has ended before a verdict was due.
    pub fn last_verdict(&mut self) -> Option<Casualty> {
        self.suspect.take().map(|(casualty, _)| casualty).filter(|casualty| casualty.kind != Kind::Left)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn exited(rank: u32, exit: Exit) -> TaskEvent {
        TaskEvent::Exited(TaskExit { rank, exit, was_stopped: false })
    }

    fn blamed(events: &[TaskEvent]) -> Option<(u32, Exit)> {
        let (mut vigil, start) = (Vigil::default(), Instant::now());
        events.iter().for_each(|event| vigil.note(start, event));
        vigil.verdict(start + TIME_TO_FOLLOW).map(|casualty| (casualty.rank, casualty.exit))
    }

    #[test]
    fn a_crash_is_the_cause_of_an_abort_that_overtakes_it() {
        let (joined, crash) = (TaskEvent::Joined(0), Exit::signal(11));
        let abort = TaskEvent::Aborted(Abort { rank: 0, status: 15, reason: String::new() });
        assert_eq!(blamed(&[joined.clone(), abort.clone(), exited(1, crash)]), Some((1, crash)));
        assert_eq!(blamed(&[joined, abort, exited(0, crash), exited(1, Exit::signal(6))]), Some((0, Exit::code(15))));
    }

    #[test]
    fn exits_count_only_in_an_mpi_program_and_before_finalising() {
        let early = [exited(2, Exit::SUCCESS), exited(1, Exit::code(3))];
        assert_eq!(blamed(&early), None);
        assert_eq!(blamed(&[&early[..], &[TaskEvent::Joined(0)]].concat()), Some((1, Exit::code(3))));
        assert_eq!(blamed(&[TaskEvent::Joined(0), TaskEvent::Finalized(0), exited(0, Exit::code(3))]), None);
    }

    #[test]
    fn a_rank_counts_only_if_another_waits_for_it() {
        let both = [TaskEvent::Joined(0), TaskEvent::Joined(1)];
        let after = |events: &[TaskEvent]| blamed(&[&both[..], events].concat());
        assert_eq!(after(&[TaskEvent::Vanished(1)]), Some((1, Exit::code(1))));
        assert_eq!(after(&[TaskEvent::Vanished(1), TaskEvent::Vanished(0), TaskEvent::Joined(0)]), None);
        let between =
            [TaskEvent::Finalized(0), TaskEvent::Finalized(1), exited(1, Exit::code(5)), TaskEvent::Joined(0)];
        assert_eq!(after(&between), Some((1, Exit::code(5))));
    }
}
