//! The shepherd: one process with one thread for each attempt on each node. Afterwards it may be given another.
//!
//! It is a subreaper, so every process of the job stays below it, even one that daemonises. It depends on neither the
//! agent nor the controller: it enforces the time limit itself, and keeps results until they are acknowledged.

mod affinity;
mod audience;
mod child;
mod clock;
mod connection;
mod enclosure;
mod entry;
mod environment;
mod epilogs;
mod files;
mod home;
mod hooks;
mod launch;
mod leasehold;
mod logins;
mod memory;
mod network;
mod notices;
mod orders;
mod pen;
mod pmi;
mod private;
mod sinks;
mod stage;
mod stdio;
mod step;
mod stopping;
mod streams;
mod survivors;
mod tasks;
mod terminal;
mod usage;
mod waking;
mod watch;
mod watchers;

use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use clock::Clock;
use connection::Connection;
use drover_model::link::{Progress, Script, StepResult};
use drover_model::tasks::{CheckedAttach, ToShepherd};
use drover_model::{Cause, Ending, StepId};
use drover_transport::now;
use enclosure::Enclosure;
use home::{Home, Vacancy};
use launch::Launcher;
use leasehold::Leasehold;
use logins::Logins;
use memory::MemoryWatch;
use nix::libc::SIGTERM;
use nix::sys::signalfd::SignalFd;
pub use private::remove_private_tmp;
use stage::{Exits, HookRun, Stage};
pub use stdio::create_output_file;
use step::Step;
use survivors::{Siege, Survivors};

use crate::binding::binder::Binder;
use crate::cgroups::Cgroup;
use crate::processes;
use crate::spool::Spool;

/// The time between SIGTERM and SIGKILL for what a job leaves behind when its main step is over.
const GRACE_OF_LEFTOVERS: Duration = Duration::from_secs(2);
/// A result that is not acknowledged by then goes to disk, where it outlasts a reboot.
const SAVE_AFTER: Duration = Duration::from_secs(1);
/// What a node that is being shut down leaves to a prolog or an epilog.
const TIME_FOR_LAST_HOOKS: Duration = Duration::from_secs(5);
const KILL_INTERVAL: Duration = Duration::from_millis(100);

/// Takes assignments from `agent`, sees each through, and returns the process's exit status.
pub fn run(agent: UnixStream, spool: &Spool) -> u8 {
    nix::sys::prctl::set_name(c"drover-shepherd").ok();
    serve(agent, spool).inspect_err(|error| tracing::error!("a shepherd failed: {error:#}")).map_or(1, |()| 0)
}

fn serve(agent: UnixStream, spool: &Spool) -> anyhow::Result<()> {
    nix::sys::prctl::set_child_subreaper(true)?;
    std::sync::LazyLock::force(&entry::IS_SHIELDED);
    let (mut agent, mut vacancy) = (Connection::new(agent)?, Vacancy::none());
    while let Some(shepherd) = Shepherd::settle(agent, vacancy, spool)?
        && let Some(same) = shepherd.tend(spool)?
    {
        (agent, vacancy) = same;
        agent.send(Progress::default());
    }
    Ok(())
}

struct Shepherd {
    launcher: Launcher,
    binder: Binder,
    /// Until it is started.
    script: Option<Script>,
    stage: Stage,
    home: Home,
    signals: SignalFd,
    agent: Option<Connection>,
    /// By a later agent, which may be of another version.
    is_adopted: bool,
    /// Connections that have yet to say what they are for.
    newcomers: Vec<Connection>,
    /// Those that wait for the prolog, for the end of a suspension, or for the step that they came to watch.
    guests: Vec<(Connection, CheckedAttach)>,
    steps: BTreeMap<StepId, Step>,
    /// A credential is good for one launch.
    finished_steps: BTreeSet<StepId>,
    /// The cgroups of those steps, for as long as a process keeps them from being removed.
    spent_cgroups: Vec<Cgroup>,
    logins: Logins,
    /// Only where no cgroup limits the memory.
    memory_watch: Option<MemoryWatch>,
    progress: Progress,
    told: Option<Progress>,
    exits: Exits,
    clock: Clock,
    leasehold: Option<Leasehold>,
    /// Set once the attempt is stopping: when whatever is left gets SIGKILL, next.
    kill_at: Option<Instant>,
    siege: Siege,
    survivors: Survivors,
    hooks_end_at: Option<Instant>,
    last_signal: u32,
    save_at: Option<Instant>,
    is_saved: bool,
    is_released: bool,
}

impl Shepherd {
    /// `None` if there is nothing for this process to do after all.
    fn settle(mut agent: Connection, vacancy: Vacancy, spool: &Spool) -> anyhow::Result<Option<Shepherd>> {
        let Some(ToShepherd::Assign(mut assignment)) = agent.wait_for_message() else { return Ok(None) };
        let home = match vacancy.claim(spool, &assignment) {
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
        let enclosure = match Enclosure::build(&assignment, home.dir()) {
            Ok(enclosure) => enclosure,
            Err(error) => {
                agent.send(Progress::unfit(now(), format!("cannot contain a job: {error}")));
                home.remove();
                return Ok(None);
            }
        };
        let mut binder = Binder::new(assignment.cpus.clone(), assignment.owns_cpus, assignment.launch.devices.clone());
        if enclosure.filters_devices {
            binder.note_device_filter();
        }
        Ok(Some(Shepherd {
            memory_watch: MemoryWatch::new(&assignment.launch.bounds).filter(|_| enclosure.cgroup.is_none()),
            signals: crate::spawner::watch_signals()?,
            clock: Clock::new(Instant::now(), assignment.launch.time_left, assignment.launch.warning),
            leasehold: Leasehold::of(&assignment.launch)?,
            script: assignment.launch.script.take(),
            stage: Stage::Prolog(HookRun::new(hooks::start_prolog(&assignment))),
            binder,
            launcher: Launcher {
                writers: Default::default(),
                assignment: assignment.into(),
                cgroup: Ok(enclosure.cgroup.clone()),
                enclosure: enclosure.into(),
            },
            home,
            agent: Some(agent),
            is_adopted: false,
            newcomers: Vec::new(),
            guests: Vec::new(),
            exits: Exits::default(),
            steps: BTreeMap::new(),
            finished_steps: BTreeSet::new(),
            spent_cgroups: Vec::new(),
            logins: Logins::default(),
            progress: Progress::default(),
            told: None,
            kill_at: None,
            siege: Siege::default(),
            survivors: Survivors::default(),
            hooks_end_at: None,
            last_signal: 0,
            save_at: None,
            is_saved: false,
            is_released: false,
        }))
    }

    /// Gives the line to the agent back, if it is fit for another attempt.
    fn tend(mut self, spool: &Spool) -> anyhow::Result<Option<(Connection, Vacancy)>> {
        let mut is_evicted = false;
        loop {
            while let Some(signal) = self.signals.read_signal()? {
                is_evicted |= signal.ssi_signo == SIGTERM as u32;
            }
            if is_evicted {
                self.stop_for(Cause::NodeFailure("was shut down".into()), GRACE_OF_LEFTOVERS);
                if *self.hooks_end_at.get_or_insert_with(|| Instant::now() + TIME_FOR_LAST_HOOKS) <= Instant::now() {
                    self.stage.abandon_hook();
                }
            }
            self.take_messages();
            self.keep_lease();
            self.keep_time();
            while self.advance() {}
            self.tell_agent();
            self.spent_cgroups.retain(|cgroup| !cgroup.remove());
            if self.is_released {
                let vacancy = self.home.vacate(spool);
                return Ok(self.agent.filter(|_| !self.is_adopted && !is_evicted).map(|agent| (agent, vacancy)));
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
                    return Ok(None);
                }
            }
            self.wait();
        }
    }

    /// Says whether any process is left.
    fn reap(&mut self) -> bool {
        processes::reap(|child| {
            if let (Stage::Work, Some(watch)) = (&self.stage, &self.memory_watch) {
                watch.judge_end(&mut self.steps, &child);
            }
            self.stage.note_exit(&child);
            self.steps.values_mut().for_each(|step| step.note_exit(&child));
        })
    }

    /// Says whether it has come to a new stage.
    fn advance(&mut self) -> bool {
        self.serve_guests();
        let has_processes = self.reap();
        self.gather_results(has_processes);
        let (is_stopping, stands_still) = (self.kill_at.is_some(), self.stands_still());
        let is_empty = is_stopping && self.steps.is_empty() && !self.reap() && self.logins.processes().is_empty();
        self.stage = match &mut self.stage {
            Stage::Prolog(HookRun::Ended(failure)) => {
                if let Some(failure) = failure.take() {
                    self.stop(&Cause::PrologFailed(failure.clone()), GRACE_OF_LEFTOVERS);
                    // Even if the job has ended meanwhile, the controller must hear that the node is at fault.
                    self.progress.trouble = Some(Ending { at: now(), cause: Cause::PrologFailed(failure) });
                }
                Stage::Ready
            }
            Stage::Ready if is_stopping || !stands_still => {
                if let Some(script) = self.script.take().filter(|_| !is_stopping) {
                    let step = Step::of_script(&self.launcher, script, &self.home.script(), &self.binder.bind_script());
                    self.steps.insert(StepId::Batch, step);
                }
                Stage::Work
            }
            Stage::Work if is_empty => {
                self.launcher.enclosure.dismantle();
                Stage::Epilog(HookRun::new(hooks::start_epilog(&self.launcher.assignment, self.exits.variables())))
            }
            Stage::Epilog(HookRun::Ended(failure)) => {
                (self.progress.epilog_failure, self.kill_at) = (failure.take(), Some(Instant::now()));
                Stage::Over
            }
            Stage::Over => {
                self.progress.stopped = is_empty;
                return false;
            }
            _ => return false,
        };
        true
    }

    fn gather_results(&mut self, has_processes: bool) {
        let advance = |step: &mut Step| step.advance(has_processes, &mut self.survivors);
        let results: Vec<StepResult> = self.steps.values_mut().filter_map(advance).collect();
        for result in results {
            self.spent_cgroups.extend(self.steps.get(&result.step).and_then(|step| step.pen.cgroup().cloned()));
            let failure = self.steps.remove(&result.step).and_then(Step::into_launch_failure);
            self.finished_steps.insert(result.step);
            self.progress.steps.push(result);
            self.exits.note(&result);
            match (result.step, failure) {
                (StepId::Batch, Some(failure)) => self.stop_for(Cause::LaunchFailed(failure), GRACE_OF_LEFTOVERS),
                (StepId::Batch, None) if self.kill_at.is_none() => {
                    self.stop(&Cause::Exited(result.exit), GRACE_OF_LEFTOVERS)
                }
                _ => {}
            }
        }
    }

    fn tell_agent(&mut self) {
        self.progress.survivors = self.survivors.describe();
        self.progress.lease = self.leasehold.as_ref().filter(|_| !self.progress.stopped).map(|it| it.lease.standing());
        if let Some(agent) = &mut self.agent
            && self.told.as_ref() != Some(&self.progress)
        {
            agent.send(self.progress.clone());
            self.told = Some(self.progress.clone());
        }
    }
}
