//! The epilogs of a step's tasks. Their processes are the user's, so it is the shepherd that keeps their time.

use std::time::{Duration, Instant};

use nix::libc::SIGKILL;
use nix::unistd::Pid;

use super::child::Launched;
use super::launch::{Launcher, Setting};
use super::watch::Watch;
use crate::processes;

/// An epilog that has run out of time should say so itself, and gets a moment for that.
const MARGIN: Duration = Duration::from_secs(1);
/// A user could stall the site's epilog, and must not keep a node from its next job for long that way.
const LONGEST_AFTER_A_STOP: Duration = Duration::from_secs(60);

struct Running {
    process: Launched,
    /// Its hooks hold the task's further epilogs.
    setting: Setting,
    /// `None` once it has been killed.
    deadline: Option<Instant>,
}

#[derive(Default)]
pub struct Epilogs(Vec<Running>);

impl Epilogs {
    pub fn are_over(&self) -> bool {
        self.0.is_empty()
    }

    /// Starts the first that `setting` has left. Gives the reasons of any that could not be.
    pub fn start_next(&mut self, launcher: &Launcher, mut setting: Setting) -> Vec<String> {
        let mut failures = Vec::new();
        while !setting.hooks.epilogs.is_empty() {
            let epilog = setting.hooks.epilogs.remove(0);
            let deadline = Some(Instant::now() + epilog.timeout.min(Duration::from_secs(u32::MAX.into())) + MARGIN);
            match launcher.launch_epilog(&setting, &epilog) {
                Ok(process) => {
                    self.0.push(Running { process, setting, deadline });
                    break;
                }
                Err(error) => failures.push(format!("{} cannot be started: {error}", epilog.path)),
            }
        }
        failures
    }

    /// `None` if `pid` was none of them, and otherwise what has failed.
    pub fn note_exit(&mut self, launcher: &Launcher, pid: Pid) -> Option<Vec<String>> {
        let Running { process, setting, .. } = self.0.remove(self.0.iter().position(|it| it.process.pid == pid)?);
        processes::signal(processes::in_sessions(&[pid]), SIGKILL);
        Some(process.failure().into_iter().chain(self.start_next(launcher, setting)).collect())
    }

    pub fn keep_time(&mut self, is_stopped: bool) {
        let now = Instant::now();
        for Running { process, deadline, .. } in &mut self.0 {
            *deadline = deadline.map(|at| if is_stopped { at.min(now + LONGEST_AFTER_A_STOP) } else { at });
            if deadline.take_if(|at| *at <= now).is_some() {
                processes::signal(processes::in_sessions(&[process.pid]), SIGKILL);
            }
        }
    }

    pub fn watch(&self, watch: &mut Watch) {
        self.0.iter().for_each(|epilog| watch.until(epilog.deadline));
    }

    /// The sessions of those that are still within their time.
    pub fn sessions(&self) -> impl Iterator<Item = Pid> {
        self.0.iter().filter(|epilog| epilog.deadline.is_some()).map(|epilog| epilog.process.pid)
    }
}
