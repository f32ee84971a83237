//! The shepherd: one process with one thread for each attempt on each node.
//!
//! It is a subreaper, so every process of the job stays below it, even one that daemonises. It depends on neither the
//! agent nor the controller: it enforces the time limit itself, and keeps results until they are acknowledged.

mod connection;
mod home;
mod launch;
mod step;
mod streams;
mod watch;

use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use connection::Connection;
use drover_model::link::{Command, Progress, Signal, StepResult, Stop, Target, TimeLeft};
use drover_model::tasks::{Assignment, CheckedAttach, ToShepherd};
use drover_model::{Cause, Ending, Exit, StepId};
use drover_transport::now;
use home::Home;
pub use launch::create_output_file;
use nix::libc::{SIGKILL, SIGTERM};
use nix::sys::signalfd::SignalFd;
use nix::unistd::Pid;
use step::Step;
use watch::Watch;

use crate::processes;
use crate::spool::Spool;

/// The time between SIGTERM and SIGKILL for what a job leaves behind when its main step is over.
const GRACE_OF_LEFTOVERS: Duration = Duration::from_secs(2);
/// A result that is not acknowledged by then goes to disk, where it outlasts a reboot.
const SAVE_AFTER: Duration = Duration::from_secs(1);
const KILL_INTERVAL: Duration = Duration::from_millis(100);

/// Takes an assignment from `agent`, sees it through, and returns the process's exit status.
pub fn run(agent: UnixStream, spool: &Spool) -> u8 {
    nix::sys::prctl::set_name(c"drover-shepherd").ok();
    let outcome = Shepherd::settle(agent, spool).and_then(|shepherd| shepherd.map_or(Ok(()), Shepherd::tend));
    outcome.inspect_err(|error| tracing::error!("a shepherd failed: {error:#}")).map_or(1, |()| 0)
}

struct Shepherd {
    assignment: Box<Assignment>,
    home: Home,
    signals: SignalFd,
    agent: Option<Connection>,
    /// Connections that have yet to say what they are for.
    newcomers: Vec<Connection>,
    steps: BTreeMap<StepId, Step>,
    /// A credential is good for one launch.
    finished_steps: BTreeSet<StepId>,
    progress: Progress,
    told: Option<Progress>,
    deadline: Option<Instant>,
    /// Set once the attempt is stopping: when whatever is left gets SIGKILL, next.
    kill_at: Option<Instant>,
    last_signal: u32,
    save_at: Option<Instant>,
    is_saved: bool,
    is_released: bool,
}

impl Shepherd {
    /// `None` if there is nothing for this process to do after all.
    fn settle(agent: UnixStream, spool: &Spool) -> anyhow::Result<Option<Shepherd>> {
        nix::sys::prctl::set_child_subreaper(true)?;
        let mut agent = Connection::new(agent)?;
        let Some(ToShepherd::Assign(assignment)) = agent.wait_for_message() else { return Ok(None) };
        let home = match Home::claim(spool, &assignment) {
            Ok(Some(home)) => home,
            Ok(None) => return Ok(None),
            Err(error) => {
                agent.send(Progress::unfit(now(), format!("cannot write to the agent's spool: {error}")));
                return Ok(None);
            }
        };
        // A new agent may have looked for shepherds before this one could be found, and must not be proved wrong.
        agent.transfer();
        if agent.is_closed() {
            home.remove();
            return Ok(None);
        }
        Ok(Some(Shepherd {
            deadline: deadline(assignment.launch.time_left),
            assignment,
            home,
            signals: crate::spawner::watch_signals()?,
            agent: Some(agent),
            newcomers: Vec::new(),
            steps: BTreeMap::new(),
            finished_steps: BTreeSet::new(),
            progress: Progress::default(),
            told: None,
            kill_at: None,
            last_signal: 0,
            save_at: None,
            is_saved: false,
            is_released: false,
        }))
    }

    fn tend(mut self) -> anyhow::Result<()> {
        if let Some(script) = self.assignment.launch.script.take() {
            self.steps.insert(StepId::Batch, Step::of_script(&self.assignment, script, &self.home.script()));
        }
        let mut is_evicted = false;
        loop {
            while let Some(signal) = self.signals.read_signal()? {
                is_evicted |= signal.ssi_signo == SIGTERM as u32;
            }
            if is_evicted {
                self.stop_for(Cause::NodeFailure("was shut down".into()), GRACE_OF_LEFTOVERS);
            }
            self.take_messages();
            self.keep_time();
            self.gather_results();
            self.tell_agent();
            if self.is_released {
                self.home.remove();
                return Ok(());
            }
            if self.progress.stopped {
                let save_at = *self.save_at.get_or_insert_with(|| Instant::now() + SAVE_AFTER);
                if !self.is_saved && (is_evicted || save_at <= Instant::now()) {
                    self.is_saved = true;
                    // Without its directory no agent can find it. A full disk is no reason to leave.
                    is_evicted |=
                        self.home.save(self.progress.clone()).is_err_and(|error| error.kind() == ErrorKind::NotFound);
                }
                if is_evicted {
                    return Ok(());
                }
            }
            self.wait();
        }
    }

    fn wait(&mut self) {
        let mut watch = Watch::default();
        watch.read(&self.signals);
        watch.read(self.home.listener());
        self.agent.iter().chain(&self.newcomers).for_each(|connection| connection.watch(&mut watch));
        self.steps.values().for_each(|step| step.watch(&mut watch));
        match self.progress.stopped {
            true => watch.until(self.save_at.filter(|_| !self.is_saved)),
            false => watch.until(self.kill_at.or(self.deadline)),
        }
        let ready = watch.wait();
        self.steps.values_mut().for_each(|step| step.transfer(&ready));
    }

    fn take_messages(&mut self) {
        self.newcomers.extend(std::iter::from_fn(|| self.home.accept()));
        for mut connection in std::mem::take(&mut self.newcomers) {
            connection.transfer();
            match connection.next_message() {
                Some(ToShepherd::Adopt) => (self.agent, self.told) = (Some(connection), None),
                Some(ToShepherd::Serve(attach)) => self.serve(connection, *attach),
                None if !connection.is_closed() => self.newcomers.push(connection),
                _ => {}
            }
        }
        self.agent.iter_mut().for_each(Connection::transfer);
        while let Some(ToShepherd::Command(command)) = self.agent.as_mut().and_then(Connection::next_message) {
            self.obey(command);
        }
        self.agent.take_if(|agent| agent.is_closed());
    }

    fn serve(&mut self, connection: Connection, attach: CheckedAttach) {
        let id = attach.credential.step;
        if let Some(step) = self.steps.get_mut(&id) {
            step.attach(connection);
        } else if self.kill_at.is_some() || self.finished_steps.contains(&id) {
            streams::turn_away(connection);
        } else {
            self.steps.entry(id).or_insert(Step::of_tasks(&self.assignment, attach)).attach(connection);
        }
    }

    fn obey(&mut self, command: Command) {
        match command {
            Command::Stop(Stop { cause, grace }) => self.stop(&cause, grace),
            Command::StopStep(id) => match self.steps.get_mut(&id) {
                Some(step) => step.cancel(),
                // It was never launched here, and now never will be.
                None if self.finished_steps.insert(id) => {
                    self.progress.steps.push(StepResult::cut_short(id, Exit::SUCCESS, now()));
                }
                None => {}
            },
            Command::Signal(signal) => self.signal(signal),
            Command::SetTimeLeft(time_left) => self.deadline = deadline(time_left),
            Command::Acknowledge(stored) => self.progress.steps.retain(|result| !stored.steps.contains(&result.step)),
            Command::Notify(_) => {}
            Command::Release => self.is_released = self.progress.stopped,
        }
    }

    fn signal(&mut self, Signal { serial, number, target }: Signal) {
        if serial <= std::mem::replace(&mut self.last_signal, serial) {
            return;
        }
        for (id, step) in &self.steps {
            match (target, *id) {
                (Target::Step(StepId::Batch), StepId::Batch) => processes::signal(step.running_tasks(), number.into()),
                (Target::Step(wanted), id) if wanted == id => step.signal(number),
                (Target::Steps, StepId::Number(_)) | (Target::Everything, _) => step.signal(number),
                _ => {}
            }
        }
    }

    fn keep_time(&mut self) {
        let now = Instant::now();
        if self.deadline.take_if(|deadline| *deadline <= now).is_some() {
            self.stop_for(Cause::TimeLimit, self.assignment.launch.kill_wait);
        }
        if !self.progress.stopped && self.kill_at.is_some_and(|at| at <= now) {
            processes::signal(descendants(), SIGKILL);
            self.kill_at = Some(now + KILL_INTERVAL);
        }
    }

    /// Stops the attempt for a cause that the controller has yet to hear of.
    fn stop_for(&mut self, cause: Cause, grace: Duration) {
        if self.kill_at.is_none() {
            self.progress.trouble = Some(Ending { at: now(), cause: cause.clone() });
        }
        self.stop(&cause, grace);
    }

    /// A second order can shorten the grace, but not lengthen it.
    fn stop(&mut self, cause: &Cause, grace: Duration) {
        let kill_at = Instant::now() + grace.min(Duration::from_secs(u32::MAX.into()));
        if self.kill_at.is_none() && self.reap() {
            processes::terminate(descendants);
        }
        self.steps.values_mut().for_each(|step| step.note_stop(cause));
        self.kill_at = Some(self.kill_at.map_or(kill_at, |earlier| earlier.min(kill_at)));
    }

    /// Says whether any process is left.
    fn reap(&mut self) -> bool {
        processes::reap(|pid, exit| self.steps.values_mut().for_each(|step| step.note_exit(pid, exit)))
    }

    fn gather_results(&mut self) {
        let has_processes = self.reap();
        let results: Vec<StepResult> = self.steps.values_mut().filter_map(|step| step.advance(has_processes)).collect();
        for result in results {
            let failure = self.steps.remove(&result.step).and_then(Step::into_launch_failure);
            self.finished_steps.insert(result.step);
            self.progress.steps.push(result);
            match (result.step, failure) {
                (StepId::Batch, Some(failure)) => self.stop_for(Cause::LaunchFailed(failure), GRACE_OF_LEFTOVERS),
                (StepId::Batch, None) if self.kill_at.is_none() => {
                    self.stop(&Cause::Exited(result.exit), GRACE_OF_LEFTOVERS)
                }
                _ => {}
            }
        }
        self.progress.stopped = self.kill_at.is_some() && self.steps.is_empty() && !self.reap();
    }

    fn tell_agent(&mut self) {
        if let Some(agent) = &mut self.agent
            && self.told.as_ref() != Some(&self.progress)
        {
            agent.send(self.progress.clone());
            self.told = Some(self.progress.clone());
        }
    }
}

fn deadline(time_left: TimeLeft) -> Option<Instant> {
    Instant::now().checked_add(time_left.duration?)
}

fn descendants() -> Vec<Pid> {
    processes::descendants(Pid::this()).into_iter().map(|process| process.pid).collect()
}
