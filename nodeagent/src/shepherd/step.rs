//! A step's tasks on this node, from their launch to the step's result.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use drover_model::filename::{self, Subject};
use drover_model::link::{Script, StepResult};
use drover_model::tasks::{Assignment, CheckedAttach, Route, TaskEvent, TaskExit};
use drover_model::variables::{self, unpack};
use drover_model::{Cause, Exit, StepId, Timestamp};
use drover_transport::now;
use jiff::tz::TimeZone;
use nix::libc::SIGKILL;
use nix::unistd::Pid;

use super::connection::Connection;
use super::launch::{Launched, Launcher, Recipe, Stdio};
use super::streams::{Request, Streams};
use super::watch::{Ready, Watch};
use crate::processes;

/// How long a step that was stopped waits for `srun` to take its last output.
const LINGER: Duration = Duration::from_secs(5);

struct Task {
    rank: u32,
    process: Launched,
}

/// Who is told what becomes of the step.
enum Audience {
    /// The batch script's error file.
    File(PathBuf),
    Srun(Streams),
}

pub struct Step {
    id: StepId,
    launcher: Launcher,
    audience: Audience,
    /// Only the step's first node announces a cancellation.
    is_first_node: bool,
    running: Vec<Task>,
    /// Each task leads a session, by which its processes are found even after it has gone.
    sessions: Vec<Pid>,
    exit: Exit,
    launch_failure: Option<String>,
    is_stopped: bool,
    /// Whether to keep the last output for an srun that is out of reach. A time limit alone does not end that.
    awaits_srun: bool,
    interrupted: bool,
    kill_at: Option<Instant>,
    /// When the last task ended, and since when srun has had the chance to take the rest.
    ended: Option<(Timestamp, Instant)>,
}

impl Step {
    fn new(id: StepId, assignment: &Assignment, audience: Audience, is_first_node: bool) -> Step {
        Step {
            id,
            launcher: Launcher { assignment: assignment.clone() },
            audience,
            is_first_node,
            running: Vec::new(),
            sessions: Vec::new(),
            exit: Exit::SUCCESS,
            launch_failure: None,
            is_stopped: false,
            awaits_srun: true,
            interrupted: false,
            kill_at: None,
            ended: None,
        }
    }

    pub fn of_script(assignment: &Assignment, script: Script, path: &Path) -> Step {
        let Script { spec, variables, payload } = script;
        let (batch, payload) = (spec.batch.clone().unwrap_or_default(), payload.unwrap_or_default());
        let (work_dir, subject) = (Path::new(&spec.work_dir), subject(assignment, &spec.name));
        let files = [&batch.stdin, &batch.stdout, &batch.stderr]
            .map(|pattern| work_dir.join(filename::expand(pattern, &subject)));
        let mut step = Step::new(StepId::Batch, assignment, Audience::File(files[2].clone()), true);
        let launched = step.launcher.launch(Recipe {
            arguments: interpreter(&payload.script)
                .chain([path.as_os_str().as_bytes()])
                .chain(unpack(&payload.arguments))
                .collect(),
            environment: &payload.environment,
            variables: variables.iter().collect(),
            work_dir,
            umask: batch.umask,
            stdio: files.map(Stdio::File),
            append: batch.append.unwrap_or(assignment.attempt.number > 0),
        });
        step.add_task(0, launched);
        step
    }

    pub fn of_tasks(assignment: &Assignment, CheckedAttach { credential, program }: CheckedAttach) -> Step {
        let (work_dir, node_index) = (Path::new(&program.work_dir), credential.node_index);
        let mut step = Step::new(credential.step, assignment, Audience::Srun(Streams::default()), node_index == 0);
        for (local_rank, &rank) in credential.ranks.iter().enumerate() {
            let Audience::Srun(streams) = &mut step.audience else { break };
            let subject = Subject { step: credential.step, node_index, rank, ..subject(assignment, &program.job_name) };
            let mut connect = |route: &Route, pipe: fn(&mut Streams, u32) -> io::Result<Stdio>| match route {
                Route::SrunForRank(wanted) if *wanted != rank => Ok(Stdio::Null),
                Route::Srun | Route::SrunForRank(_) => pipe(streams, rank),
                Route::File(pattern) => Ok(Stdio::File(work_dir.join(filename::expand(pattern, &subject)))),
            };
            let own_variables = variables::for_task(&credential, local_rank);
            let mut launch = || {
                let stdin = connect(&program.stdin, Streams::open_stdin)?;
                let stdio = [
                    stdin,
                    connect(&program.stdout, Streams::open_stdout)?,
                    connect(&program.stderr, Streams::open_stderr)?,
                ];
                step.launcher.launch(Recipe {
                    arguments: unpack(&program.arguments).collect(),
                    environment: &program.environment,
                    variables: program.variables.iter().chain(&own_variables).collect(),
                    work_dir,
                    umask: program.umask,
                    stdio,
                    append: program.append,
                })
            };
            let launched = launch();
            step.add_task(rank, launched);
        }
        step
    }

    fn add_task(&mut self, rank: u32, launched: io::Result<Launched>) {
        match launched {
            Ok(process) => {
                self.sessions.push(process.pid);
                self.running.push(Task { rank, process });
            }
            Err(error) => self.end_task(rank, Exit::code(1), Some(format!("cannot start a process: {error}"))),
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
        if let Audience::Srun(streams) = &self.audience {
            watch.until(
                self.ended.filter(|_| self.is_stopped && streams.is_attached()).map(|(_, since)| since + LINGER),
            );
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

    pub fn signal(&self, number: u8) {
        processes::signal(processes::in_sessions(&self.sessions), number.into());
    }

    /// Stops this step alone.
    pub fn cancel(&mut self) {
        if !self.is_stopped && !self.running.is_empty() {
            processes::terminate(|| processes::in_sessions(&self.sessions));
            self.kill_at = Instant::now().checked_add(self.launcher.assignment.launch.kill_wait);
        }
        self.note_stop(&Cause::Cancelled(self.launcher.assignment.launch.owner.uid));
    }

    /// The step's processes have been sent SIGTERM.
    pub fn note_stop(&mut self, cause: &Cause) {
        self.awaits_srun &= *cause == Cause::TimeLimit;
        if std::mem::replace(&mut self.is_stopped, true) || self.running.is_empty() {
            return;
        }
        self.interrupted = true;
        let Assignment { attempt, node, .. } = &self.launcher.assignment;
        let what = if self.id == StepId::Batch {
            format!("JOB {}", attempt.job)
        } else {
            format!("STEP {}.{}", attempt.job, self.id)
        };
        let why = match cause {
            Cause::TimeLimit => " DUE TO TIME LIMIT".into(),
            Cause::Requeued => " DUE TO JOB REQUEUE".into(),
            Cause::NodeFailure(detail) => format!(" DUE TO NODE FAILURE ({})", drover_model::text::printable(detail)),
            _ => String::new(),
        };
        if self.is_first_node {
            self.announce(&format!("*** {what} ON {node} CANCELLED AT {}{why} ***", now().format(&TimeZone::system())));
        }
    }

    fn announce(&mut self, text: &str) {
        let line = format!("slurmstepd: error: {text}");
        match &mut self.audience {
            Audience::File(file) => self.launcher.append_line(file, &line),
            Audience::Srun(streams) => streams.push(TaskEvent::Notice(line)),
        }
    }

    pub fn note_exit(&mut self, pid: Pid, exit: Exit) {
        if let Some(index) = self.running.iter().position(|task| task.process.pid == pid) {
            let Task { rank, process } = self.running.remove(index);
            self.end_task(rank, exit, process.failure());
        }
    }

    fn end_task(&mut self, rank: u32, exit: Exit, failure: Option<String>) {
        self.exit = self.exit.max(exit);
        // All of a node's tasks tend to fail alike, and once is enough to say so.
        if let Some(failure) = failure.filter(|failure| self.launch_failure.as_ref() != Some(failure)) {
            self.announce(&format!("{}: {failure}", self.launcher.assignment.node));
            self.launch_failure = Some(failure);
        }
        if let Audience::Srun(streams) = &mut self.audience {
            streams.drain(|of_rank| of_rank == rank);
            streams.push(TaskEvent::Exited(TaskExit { rank, exit }));
        }
    }

    /// Does what is due, and gives the result once the tasks have ended and nothing is left to deliver.
    pub fn advance(&mut self, job_has_processes: bool) -> Option<StepResult> {
        while let Audience::Srun(streams) = &mut self.audience
            && let Some(request) = streams.next_request()
        {
            match request {
                Request::Signal(number) => self.signal(number),
                Request::Stop => self.cancel(),
            }
        }
        if self.kill_at.take_if(|at| *at <= Instant::now()).is_some() {
            self.signal(SIGKILL as u8);
        }
        if self.running.is_empty() && self.ended.is_none() {
            self.wind_up(job_has_processes);
        }
        let (at, since) = self.ended?;
        let is_delivered = match &self.audience {
            Audience::File(_) => true,
            Audience::Srun(streams) if streams.is_delivered() => true,
            Audience::Srun(streams) if streams.is_attached() => self.is_stopped && since.elapsed() >= LINGER,
            Audience::Srun(_) => !self.awaits_srun,
        };
        is_delivered.then_some(StepResult { step: self.id, exit: self.exit, interrupted: self.interrupted, at, usage: Default::default() })
    }

    fn wind_up(&mut self, job_has_processes: bool) {
        self.ended = Some((now(), Instant::now()));
        if let Audience::Srun(streams) = &mut self.audience {
            // While the whole attempt stops, what the tasks started keeps its grace.
            let keeps_grace = self.interrupted && self.kill_at.is_none();
            if job_has_processes && !keeps_grace {
                processes::signal(processes::in_sessions(&self.sessions), SIGKILL);
            }
            streams.finish();
        }
    }

    pub fn into_launch_failure(self) -> Option<String> {
        self.launch_failure
    }
}

/// The program on the `#!` line and its one argument, as the kernel reads them. Starting that directly also works
/// where the spool is on a file system mounted `noexec`.
fn interpreter(script: &[u8]) -> impl Iterator<Item = &[u8]> {
    let line = script.split(|byte| *byte == b'\n').next().and_then(|line| line.strip_prefix(b"#!")).unwrap_or_default();
    line.trim_ascii().splitn(2, u8::is_ascii_whitespace).map(<[u8]>::trim_ascii).filter(|word| !word.is_empty())
}

fn subject<'a>(assignment: &'a Assignment, job_name: &'a str) -> Subject<'a> {
    let (job, user, node) = (assignment.attempt.job, &assignment.launch.owner.name, assignment.node.as_str());
    Subject { job, element: assignment.launch.element, job_name, user, step: StepId::Batch, node, node_index: 0, rank: 0 }
}
