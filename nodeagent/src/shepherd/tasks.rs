//! Turns a batch script, or what srun sent, into the tasks to launch on this node.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use drover_model::StepId;
use drover_model::filename::{self, Subject};
use drover_model::link::Script;
use drover_model::tasks::{Assignment, CheckedAttach, Program, Route, TaskEvent};
use drover_model::variables::{self, unpack};

use super::child::Launched;
use super::hooks::TaskHooks;
use super::launch::{Launcher, Recipe, Setting};
use super::pmi::{self, Pmi};
use super::stdio::{Rendezvous, Stdio};
use super::streams::Streams;
use crate::binding::binder::{StepBinding, TaskBinding};

/// The attempt to start one task.
pub struct Start {
    pub rank: u32,
    pub setting: Setting,
    pub launched: io::Result<Launched>,
}

/// Also gives the script's error file.
pub fn start_script(
    launcher: &Launcher,
    Script { spec, variables, payload }: Script,
    path: &Path,
    binding: &TaskBinding,
) -> (Start, PathBuf) {
    let assignment = &launcher.assignment;
    let (batch, payload) = (spec.batch.clone().unwrap_or_default(), payload.unwrap_or_default());
    let (work_dir, subject) = (PathBuf::from(&spec.work_dir), subject(assignment, &spec.name));
    let files =
        [&batch.stdin, &batch.stdout, &batch.stderr].map(|pattern| work_dir.join(filename::expand(pattern, &subject)));
    let setting = Setting {
        environment: payload.environment.into(),
        variables: [variables, pmi::no_variables(), binding.variables.clone()].concat(),
        work_dir,
        umask: batch.umask,
        logs_in: batch.logs_in,
        hooks: TaskHooks::new(&assignment.launch.hooks, None, None),
    };
    let command = interpreter(&payload.script).chain([path.as_os_str().as_bytes()]);
    let recipe = Recipe {
        rank: 0,
        is_script: true,
        arguments: command.chain(unpack(&payload.arguments)).collect(),
        stdio: files.clone().map(Stdio::File),
        append: batch.append.unwrap_or(assignment.attempt.number > 0),
        rendezvous: None,
        pmi: None,
        binding,
    };
    let [.., error_file] = files;
    (Start { rank: 0, launched: launcher.launch(&setting, recipe), setting }, error_file)
}

pub fn start_program(
    launcher: &Launcher,
    attach: &CheckedAttach,
    bound: &StepBinding,
    pmi_socket: PathBuf,
    streams: &mut Streams,
) -> Vec<Start> {
    let (assignment, CheckedAttach { credential, program }) = (&launcher.assignment, attach);
    let environment: Rc<[u8]> = program.environment.as_slice().into();
    let hooks =
        TaskHooks::new(&assignment.launch.hooks, program.task_prolog.as_deref(), program.task_epilog.as_deref());
    let truncates = !program.append && [&program.stdout, &program.stderr].iter().any(|to| matches!(to, Route::File(_)));
    let rendezvous = (truncates && credential.ranks.len() > 1).then(Rendezvous::new).and_then(Result::ok);
    let offer = Pmi::offer(launcher, attach, environment.clone(), pmi_socket).map(|pmi| streams.pmi = pmi);
    if let Some(warning) = &bound.warning {
        streams.push(TaskEvent::Notice(format!("slurmstepd: warning: {}: {warning}", assignment.node)));
    }
    let start = |(local_rank, &rank): (usize, &u32)| {
        let mut setting = Setting {
            environment: environment.clone(),
            variables: [
                program.variables.clone(),
                bound.variables.clone(),
                variables::for_task(credential, local_rank),
            ]
            .concat(),
            work_dir: program.work_dir.clone().into(),
            umask: program.umask,
            logs_in: false,
            hooks: hooks.clone(),
        };
        let (step, node_index) = (credential.step, credential.node_index);
        let subject = Subject { step, node_index, rank, ..subject(assignment, &program.job_name) };
        let arguments = unpack(program.arguments_by_task.get(local_rank).unwrap_or(&program.arguments)).collect();
        let launch = || {
            let binding = &bound.tasks.as_ref().map_err(|why| io::Error::other(why.clone()))?[local_rank];
            offer.as_ref().map_err(|error| io::Error::new(error.kind(), format!("no socket for PMI: {error}")))?;
            let ((variables, pmi), stdio) = (streams.pmi.equip(rank)?, connect(program, &subject, streams)?);
            setting.variables.extend(variables.into_iter().chain(binding.variables.clone()));
            launcher.launch(
                &setting,
                Recipe {
                    rank,
                    is_script: false,
                    arguments,
                    stdio,
                    append: program.append,
                    rendezvous: rendezvous.as_ref(),
                    pmi,
                    binding,
                },
            )
        };
        let launched = launch();
        Start { rank, setting, launched }
    };
    credential.ranks.iter().enumerate().map(start).collect()
}

fn connect(program: &Program, subject: &Subject, streams: &mut Streams) -> io::Result<[Stdio; 3]> {
    if let Some(terminal) = program.terminal.filter(|terminal| terminal.rank == subject.rank) {
        return streams.open_terminal(terminal);
    }
    let mut connect = |route: &Route, pipe: fn(&mut Streams, u32) -> io::Result<Stdio>| match route {
        Route::SrunForRank(wanted) if *wanted != subject.rank => Ok(Stdio::Null),
        Route::Srun | Route::SrunForRank(_) => pipe(streams, subject.rank),
        Route::File(pattern) => Ok(Stdio::File(Path::new(&program.work_dir).join(filename::expand(pattern, subject)))),
    };
    Ok([
        connect(&program.stdin, Streams::open_stdin)?,
        connect(
            &program.stdout,
            if program.is_unbuffered { Streams::open_unbuffered_stdout } else { Streams::open_stdout },
        )?,
        connect(&program.stderr, Streams::open_stderr)?,
    ])
}

/// The program on the `#!` line and its one argument, as the kernel reads them. Starting that directly also works
/// where the spool is on a file system mounted `noexec`.
fn interpreter(script: &[u8]) -> impl Iterator<Item = &[u8]> {
    let line = script.split(|byte| *byte == b'\n').next().and_then(|line| line.strip_prefix(b"#!")).unwrap_or_default();
    line.trim_ascii().splitn(2, u8::is_ascii_whitespace).map(<[u8]>::trim_ascii).filter(|word| !word.is_empty())
}

fn subject<'a>(assignment: &'a Assignment, job_name: &'a str) -> Subject<'a> {
    let (job, user, node) = (assignment.attempt.job, &assignment.launch.owner.name, assignment.node.as_str());
    Subject {
        job,
        element: assignment.launch.element,
        job_name,
        user,
        step: StepId::Batch,
        node,
        node_index: 0,
        rank: 0,
    }
}
