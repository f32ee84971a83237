//! `salloc`: gets a job, and keeps it for as long as a command runs on this host.

use std::ffi::OsString;
use std::io::{IsTerminal, Write, stdin};
use std::os::unix::process::ExitStatusExt;
use std::time::{Duration, Instant};

use drover_model::api::{Edit, JobChange};
use drover_model::variables::{self, Variable};
use drover_model::{Allocation, Cause, Exit, Job};
use nix::sys::signal::{Signal, kill};
use nix::unistd::{self, Pid};
use tokio::process::Child;

use super::allocation::{self, IMMEDIATE};
use super::job_options::variables::SALLOC;
use super::job_options::{
    BINDING, Command, HINTS, JobOptions, Reading, SHARED, SHARED_UNIMPLEMENTED, with_chosen_status,
};
use crate::client::{Client, JobWatch};
use crate::failure::{Failure, Outcome};
use crate::options::{Bad, Syntax, opt, set, values};
use crate::output::complain;
use crate::signals::Signals;

const WAIT_WORTH_A_BELL: Duration = Duration::from_secs(10);

pub const SYNTAX: Syntax<JobOptions> = Syntax {
    usage: "salloc [OPTION...] [COMMAND [ARGUMENT...]]",
    options: &[
        SHARED,
        BINDING,
        HINTS,
        &[
            opt("--bell", "ring the terminal's bell when the job starts", |o, _| {
                set(&mut o.allocation.bell, Some(true))
            }),
            IMMEDIATE,
            opt("-K, --kill-command[=SIGNAL]", "signal the command if the job ends under it", kill_command),
            opt("--no-bell", "do not ring even after a long wait", |o, _| set(&mut o.allocation.bell, Some(false))),
            opt("--no-shell", "run nothing, and keep the job until it is cancelled", |o, _| {
                set(&mut o.allocation.no_shell, true)
            }),
        ],
    ],
    unimplemented: &[SHARED_UNIMPLEMENTED, "get-user-env"],
    variables: SALLOC,
    stops_at_operand: true,
    misuse_status: 255,
};

pub fn outline() -> clap::Command {
    SYNTAX.outline()
}

fn kill_command(options: &mut JobOptions, text: &str) -> Result<(), Bad> {
    // An interactive shell ignores SIGTERM.
    let usual = if stdin().is_terminal() { "HUP" } else { "TERM" };
    set(&mut options.allocation.kill_command, Some(values::signal(if text.is_empty() { usual } else { text })?))
}

pub async fn run(arguments: &[OsString]) -> Outcome {
    with_chosen_status(allocate_and_run(arguments).await)
}

async fn allocate_and_run(arguments: &[OsString]) -> Outcome {
    let Reading { options, command_line, .. } = Reading::new(Command::Salloc, &SYNTAX, arguments)?;
    let no_shell = options.allocation.no_shell;
    let words = match command_line.operands {
        operands if operands.is_empty() => vec![shell()],
        _ if no_shell => return Err(Failure::new("--no-shell takes no command")),
        operands => operands,
    };
    // Frameworks tell by this name that no srun has started them.
    let mut spec = options.complete_spec(if no_shell { "no-shell" } else { "interactive" })?;
    spec.allocation = Some(if no_shell { Allocation::Detached } else { Allocation::Attended });
    spec.command = (!no_shell).then(|| words[0].to_string_lossy().into());
    let dir = &spec.work_dir;
    std::env::set_current_dir(dir).map_err(|error| Failure::new(error).within(format!("chdir({dir})")))?;

    let (client, mut signals, began) = (Client::new()?, Signals::listen()?, Instant::now());
    let cluster = client.check_clusters(options.clusters.as_deref().unwrap_or("all")).await?;
    let (job, watch) = allocation::obtain(&client, &options, spec, &mut signals).await?;
    options.inform(format_args!("Granted job allocation {}", job.id));
    let mut stdout = std::io::stdout();
    if options.allocation.bell.unwrap_or(began.elapsed() > WAIT_WORTH_A_BELL) && stdout.is_terminal() {
        stdout.write_all(b"\x07").and_then(|()| stdout.flush()).ok();
    }
    if no_shell {
        return Ok(0);
    }

    let mut holder = Holder { options: &options, watch, is_revoked: false };
    let ended = match start(&words, [variables::for_allocation(&cluster, &job), options.told()].concat()) {
        Ok(child) => holder.accompany(child, &mut signals).await,
        Err(failure) => Err(failure),
    };
    if !holder.is_revoked {
        options.inform(format_args!("Relinquishing job allocation {}", job.id));
        let edit = Edit::Finish(*ended.as_ref().unwrap_or(&Exit::code(1)));
        let finish = async { Ok(client.change_jobs(vec![JobChange { job: job.id, indices: None, edit }]).await?) };
        if let Err(failure) = signals.unless_ended(finish).await {
            options.warn(format_args!("the job will be recorded as cancelled: {}", failure.message));
        }
    }
    status(ended?, &words[0])
}

fn shell() -> OsString {
    let of_account = || Some(unistd::User::from_uid(unistd::getuid()).ok()??.shell.into());
    std::env::var_os("SHELL").or_else(of_account).filter(|shell| !shell.is_empty()).unwrap_or_else(|| "/bin/sh".into())
}

fn start(words: &[OsString], variables: Vec<Variable>) -> Result<Child, Failure> {
    let mut command = tokio::process::Command::new(&words[0]);
    for Variable { name, value } in variables {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    let failed = |error| Failure::new(error).within(format!("Unable to exec command \"{}\"", words[0].display()));
    command.args(&words[1..]).spawn().map_err(failed)
}

/// As in Slurm, the signals by which people end a shell are no failure.
fn status(exit: Exit, program: &OsString) -> Outcome {
    match Signal::try_from(i32::from(exit.signal)) {
        _ if exit.signal == 0 => Ok(exit.code),
        Ok(Signal::SIGHUP | Signal::SIGINT | Signal::SIGQUIT | Signal::SIGKILL) => Ok(0),
        _ => Err(Failure::new(format!("Command \"{}\" was terminated by signal {}", program.display(), exit.signal))),
    }
}

struct Holder<'a> {
    options: &'a JobOptions,
    watch: JobWatch,
    is_revoked: bool,
}

impl Holder<'_> {
    /// Waits for the command, which outlives the job unless `--kill-command` says otherwise.
    async fn accompany(&mut self, mut child: Child, signals: &mut Signals) -> Result<Exit, Failure> {
        let pid = Pid::from_raw(child.id().ok_or_else(|| Failure::new("the command is gone"))? as i32);
        let mut has_news = true;
        loop {
            tokio::select! {
                status = child.wait() => {
                    let status = status?;
                    let exited = || Exit::code(status.code().unwrap_or(1) as u8);
                    return Ok(status.signal().map_or_else(exited, |signal| Exit::signal(signal as u8)));
                }
                Some(signal) = signals.next() => match signal {
                    Signal::SIGHUP => return Err(Failure::new("given up on SIGHUP")),
                    // The terminal has sent these to the command too.
                    Signal::SIGINT | Signal::SIGQUIT if unistd::tcgetpgrp(stdin()) == Ok(unistd::getpgrp()) => {}
                    signal => drop(kill(pid, signal)),
                },
                job = self.watch.next(), if has_news => {
                    job.iter().for_each(|job| self.note(job, pid));
                    has_news = job.is_ok() && !self.is_revoked;
                }
            }
        }
    }

    fn note(&mut self, job: &Job, command: Pid) {
        let Some(cause) = job.cause() else { return };
        self.is_revoked = true;
        match cause {
            Cause::TimeLimit => complain(format_args!(
                "salloc: Job {} has exceeded its time limit and its allocation has been revoked.",
                job.id
            )),
            _ => {
                let message = format!("{}\n{}", allocation::revoked(job.id), cause.detail().unwrap_or_default());
                Failure::new(message).led_by("salloc").report("salloc");
            }
        }
        if let Some(number) = self.options.allocation.kill_command {
            drover_nodeagent::signal([command], number.into());
        }
    }
}
