//! A step's tasks on this node, from their launch to the step's result.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use drover_model::link::{Script, StepResult};
use drover_model::tasks::{CheckedAttach, TaskEvent, TaskExit};
use drover_model::text::printable;
use drover_model::variables::Variable;
use drover_model::{Cause, Exit, Megabytes, StepId, Timestamp, Usage};
use drover_transport::now;
use nix::libc::{SIGHUP, SIGINT, SIGKILL, SIGTERM};
use nix::unistd::Pid;

use super::audience::{Audience, cancellation, lack_of_memory, lack_of_processes};
use super::child::Launched;
use super::connection::Connection;
use super::enclosure::StepLimits;
use super::epilogs::Epilogs;
use super::launch::{Launcher, Setting};
use super::pen::Pen;
use super::streams::Request;
use super::survivors::{Siege, Survivors};
use super::tasks::{self, Start};
use super::watch::{Ready, Watch};
use crate::binding::binder::{StepBinding, TaskBinding};
use crate::processes::{self, Reaped};

/// How long a step that was stopped waits for `srun` to take its last output, and any step for `sattach`.
const LINGER: Duration = Duration::from_secs(5);
const GRACE_AFTER_A_FAILED_RANK: Duration = Duration::from_secs(3);

struct Task {
    rank: u32,
    process: Launched,
    setting: Setting,
}

pub struct Step {
    id: StepId,
    launcher: Launcher,
    audience: Audience,
    /// Only the step's first node announces a cancellation.
    is_first_node: bool,
    running: Vec<Task>,
    epilogs: Epilogs,
    pub pen: Pen,
    /// What it has asked for of the job's.
    pub memory: Option<Megabytes>,
    /// The job's count when the step began.
    refused_forks: u64,
    exit: Exit,
    /// The exit of the rank that has ended the step.
    failure: Option<Exit>,
    /// Set once the tasks have ended.
    usage: Usage,
    launch_failure: Option<String>,
    was_signalled: bool,
    /// srun has passed on a Ctrl-C. A task that dies of it is cancelled, and has not failed.
    has_had_ctrl_c: bool,
    /// Such a task may be a wrapper, whose program gets the same grace as on a cancellation.
    has_died_of_a_signal: bool,
    is_stopped: bool,
    /// Whether to keep the last output for an srun that is out of reach. A time limit alone does not end that.
    awaits_srun: bool,
    interrupted: bool,
    /// Its own time limit, as a reading of `Clock::worked`.
    limit: Option<Duration>,
    kill_at: Option<Instant>,
    siege: Siege,
    /// When the last task ended, and since when srun has had the chance to take the rest.
    ended: Option<(Timestamp, Instant)>,
}

impl Step {
    fn new(id: StepId, launcher: &Launcher, audience: Audience, is_first_node: bool, starts: Vec<Start>) -> Step {
        let mut step = Step {
            id,
            launcher: launcher.clone(),
            audience,
            is_first_node,
            running: Vec::new(),
            epilogs: Epilogs::default(),
            pen: Pen::new(launcher.cgroup.clone().unwrap_or_default()),
            memory: None,
            refused_forks: 0,
            exit: Exit::SUCCESS,
            failure: None,
            usage: Usage::default(),
            launch_failure: None,
            was_signalled: false,
            has_had_ctrl_c: false,
            has_died_of_a_signal: false,
            is_stopped: false,
            awaits_srun: true,
            interrupted: false,
            limit: None,
            kill_at: None,
            siege: Siege::default(),
            ended: None,
        };
        for Start { rank, setting, launched } in starts {
            match launched {
                Ok(process) => {
                    step.pen.add(rank, &process);
                    step.running.push(Task { rank, process, setting });
                }
                Err(error) => step.end_task(rank, Exit::code(1), Some(format!("cannot start a process: {error}"))),
            }
        }
        step
    }

    pub fn of_script(launcher: &Launcher, script: Script, path: &Path, binding: &TaskBinding) -> Step {
        let launcher = &launcher.for_step(StepId::Batch, StepLimits::default());
        let (start, error_file) = tasks::start_script(launcher, script, path, binding);
        Step::new(StepId::Batch, launcher, Audience::File(error_file), true, vec![start])
    }

    pub fn of_tasks(
        launcher: &Launcher,
        attach: CheckedAttach,
        bound: &StepBinding,
        pmi_socket: PathBuf,
        worked: Duration,
    ) -> Step {
        let refused_forks = launcher.enclosure.refused_forks();
        let (mut streams, memory) = (Box::default(), attach.credential.memory);
        let limits = StepLimits { cpus: &bound.cpus, cpu_count: attach.credential.cpus, memory };
        let launcher = &launcher.for_step(attach.credential.step, limits);
        let starts = tasks::start_program(launcher, &attach, bound, pmi_socket, &mut streams);
        let CheckedAttach { credential, program } = attach;
        let step = Step::new(credential.step, launcher, Audience::Srun(streams), credential.node_index == 0, starts);
        Step { limit: program.time_limit.and_then(|limit| worked.checked_add(limit)), memory, refused_forks, ..step }
    }

    pub fn limit(&self) -> Option<Duration> {
        self.limit
    }

    pub fn keep_limit(&mut self, worked: Duration) {
        if self.limit.take_if(|limit| *limit <= worked).is_some() {
            self.stop(&Cause::TimeLimit);
        }
    }

    pub fn admit_watcher(&mut self, connection: Connection) {
        if let Audience::Srun(streams) = &mut self.audience {
            streams.watchers.admit(connection);
        }
    }

    pub fn attach(&mut self, connection: Connection) {
        if let Audience::Srun(streams) = &mut self.audience {
            streams.attach(connection);
            self.ended = self.ended.map(|(at, _)| (at, Instant::now()));
        }
    }

    pub fn watch<'a>(&'a self, watch: &mut Watch<'a>) {
        watch.until(self.kill_at);
        self.epilogs.watch(watch);
        if let Audience::Srun(streams) = &self.audience {
            watch.until(self.ended.map(|(_, since)| since + LINGER).filter(|until| *until > Instant::now()));
            streams.watch(watch);
        }
    }

    pub fn transfer(&mut self, ready: &Ready) {
        if let Audience::Srun(streams) = &mut self.audience {
            streams.transfer(ready);
        }
    }

    pub fn running_tasks(&self) -> impl Iterator<Item = Pid> {
        self.running.iter().map(|task| task.process.pid)
    }

    /// The epilogs and the PMI server, which outlast the tasks.
    pub fn spared_sessions(&self) -> impl Iterator<Item = Pid> {
        let server = if let Audience::Srun(streams) = &self.audience { streams.pmi.session() } else { None };
        self.epilogs.sessions().chain(server)
    }

    pub fn signal(&mut self, number: u8) {
        self.pen.take_stock();
        self.was_signalled = true;
        self.pen.signal(number.into());
    }

    /// The ranks that are left cannot go on, and their ends say nothing.
    fn fail(&mut self, exit: Exit) {
        if !self.is_stopped && self.failure.replace(exit).is_none() {
            self.signal(SIGTERM as u8);
            self.kill_at = Some(Instant::now() + GRACE_AFTER_A_FAILED_RANK);
        }
    }

    pub fn cancel(&mut self) {
        self.stop(&Cause::Cancelled(self.launcher.assignment.launch.owner.uid));
    }

    /// Stops this step alone.
    fn stop(&mut self, cause: &Cause) {
        if !self.is_stopped && self.ended.is_none() {
            self.pen.take_stock();
            self.pen.terminate();
            self.kill_at = Instant::now().checked_add(self.launcher.assignment.launch.kill_wait);
        }
        self.note_stop(cause);
    }

    /// The step's processes have been sent SIGTERM.
    pub fn note_stop(&mut self, cause: &Cause) {
        self.awaits_srun &= *cause == Cause::TimeLimit;
        if std::mem::replace(&mut self.is_stopped, true) || self.running.is_empty() {
            return;
        }
        self.interrupted = true;
        // An interactive shell ignores SIGTERM.
        if matches!(&self.audience, Audience::Srun(streams) if streams.has_terminal()) {
            processes::signal(self.running_tasks(), SIGHUP);
        }
        if self.is_first_node {
            self.announce(&cancellation(&self.launcher.assignment, self.id, cause));
        }
    }

    /// From `scontrol notify`.
    pub fn notify(&mut self, text: &str) {
        if self.is_first_node && self.ended.is_none() {
            self.announce(&printable(text));
        }
    }

    fn announce(&mut self, text: &str) {
        self.audience.announce(&self.launcher, text);
    }

    pub fn note_exit(&mut self, child: &Reaped) {
        let failures = match self.running.iter().position(|task| task.process.pid == child.pid) {
            Some(index) => {
                let Task { rank, process, mut setting } = self.running.remove(index);
                let exit = self.pen.note_exit(child);
                // A launch that fails for lack of the job's own memory says nothing of the node.
                self.end_task(rank, exit, process.failure().filter(|_| exit != Exit::OUT_OF_MEMORY));
                setting.variables.push(Variable { name: "SLURM_TASK_PID".into(), value: Some(child.pid.to_string()) });
                self.epilogs.start_next(&self.launcher, setting)
            }
            None => self.epilogs.note_exit(&self.launcher, child.pid).unwrap_or_default(),
        };
        for failure in failures {
            self.announce(&format!("{}: TaskEpilog failed: {failure}", self.launcher.assignment.node));
        }
    }

    /// The step ends without its processes that cannot be killed, so that srun and the job's other nodes need not wait.
    pub fn abandon_tasks(&mut self) {
        self.pen.abandon();
        for Task { rank, .. } in std::mem::take(&mut self.running) {
            self.announce(&format!("{}: task {rank} survives SIGKILL", self.launcher.assignment.node));
            self.end_task(rank, Exit::signal(SIGKILL as u8), None);
        }
    }

    fn end_task(&mut self, rank: u32, exit: Exit, failure: Option<String>) {
        self.exit = self.exit.max(exit);
        self.has_died_of_a_signal |= self.was_signalled && exit.signal != 0;
        self.interrupted |= self.has_had_ctrl_c && exit == Exit::signal(SIGINT as u8);
        // All of a node's tasks tend to fail alike, and once is enough to say so.
        if let Some(failure) = failure.filter(|failure| self.launch_failure.as_ref() != Some(failure)) {
            self.announce(&format!("{}: {failure}", self.launcher.assignment.node));
            self.launch_failure = Some(failure);
        }
        if let Audience::Srun(streams) = &mut self.audience {
            streams.drain(|of_rank| of_rank == rank);
            streams.push(TaskEvent::Exited(TaskExit { rank, exit, was_stopped: self.is_stopped }));
        }
    }

    /// Does what is due, and gives the result once the tasks have ended and nothing is left to deliver.
    pub fn advance(&mut self, job_has_processes: bool, survivors: &mut Survivors) -> Option<StepResult> {
        while let Audience::Srun(streams) = &mut self.audience
            && let Some(request) = streams.next_request()
        {
            match request {
                Request::Signal(number) => {
                    self.has_had_ctrl_c |= number == SIGINT as u8;
                    self.signal(number);
                }
                Request::Stop => self.cancel(),
                Request::Fail(exit) => self.fail(exit),
            }
        }
        if self.kill_at.take_if(|at| *at <= Instant::now()).is_some() {
            self.signal(SIGKILL as u8);
            self.kill_at = self.ended.is_none().then(|| Instant::now() + super::KILL_INTERVAL);
            let victims = self.pen.processes();
            if self.siege.has_failed(&victims, self.launcher.assignment.launch.unkillable_after) {
                survivors.add(victims);
                self.abandon_tasks();
            }
        }
        self.epilogs.keep_time(self.is_stopped);
        if self.running.is_empty() && self.epilogs.are_over() && self.ended.is_none() {
            self.wind_up(job_has_processes);
        }
        let (at, since) = self.ended?;
        let is_delivered = match &self.audience {
            Audience::File(_) => true,
            Audience::Srun(streams) if streams.is_delivered() => {
                streams.watchers.have_everything() || since.elapsed() >= LINGER
            }
            Audience::Srun(streams) if streams.is_attached() => self.is_stopped && since.elapsed() >= LINGER,
            Audience::Srun(_) => !self.awaits_srun,
        };
        is_delivered.then_some(StepResult {
            step: self.id,
            exit: self.failure.filter(|_| self.exit != Exit::OUT_OF_MEMORY).unwrap_or(self.exit),
            interrupted: self.interrupted,
            at,
            usage: self.usage,
        })
    }

    /// What the tasks have left behind is killed, unless it has been told to end and still has grace. Until then, its
    /// output is read.
    fn wind_up(&mut self, job_has_processes: bool) {
        if matches!(self.audience, Audience::Srun(_)) && job_has_processes && !self.pen.processes().is_empty() {
            if self.interrupted || self.has_died_of_a_signal {
                self.kill_at = self.kill_at.or(Instant::now().checked_add(self.launcher.assignment.launch.kill_wait));
                return;
            }
            self.pen.signal(SIGKILL);
        }
        if let Some(shortage) = self.pen.shortage() {
            self.exit = Exit::OUT_OF_MEMORY;
            self.announce(&lack_of_memory(&self.launcher.assignment, self.id, shortage));
        }
        if self.launcher.enclosure.refused_forks() > self.refused_forks {
            self.announce(&lack_of_processes(&self.launcher.assignment));
        }
        if let Audience::Srun(streams) = &mut self.audience {
            streams.finish();
        }
        (self.usage, self.ended) = (self.pen.usage(), Some((now(), Instant::now())));
    }

    pub fn into_launch_failure(self) -> Option<String> {
        self.launch_failure
    }
}
