//! Starts one process as the job's user.
//!
//! Every path that the user named is touched only after the fork and as that user. So a link cannot lead anywhere that
//! they could not go themselves, and a file system that hangs holds up only that process.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, PipeReader, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use drover_model::tasks::Assignment;
use drover_model::text::printable;
use drover_model::variables::{self, Variable, unpack};
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::sys::stat::{Mode, umask};
use nix::unistd::{self, Gid, Pid, Uid};

use crate::processes;

const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// One of a process's three standard streams.
pub enum Stdio {
    Null,
    Pipe(OwnedFd),
    File(PathBuf),
}

pub struct Recipe<'a> {
    /// The first names the program.
    pub arguments: Vec<&'a [u8]>,
    pub environment: &'a [u8],
    pub variables: Vec<&'a Variable>,
    pub work_dir: &'a Path,
    pub umask: u32,
    /// Input, output and errors.
    pub stdio: [Stdio; 3],
    pub append: bool,
}

/// The user, and the node's part of a job's environment.
#[derive(Clone)]
pub struct Launcher {
    pub assignment: Assignment,
}

pub struct Launched {
    pub pid: Pid,
    complaint: PipeReader,
}

impl Launched {
    /// Why the process, which has ended, never became its program.
    pub fn failure(mut self) -> Option<String> {
        let mut complaint = Vec::new();
        self.complaint.read_to_end(&mut complaint).ok();
        (!complaint.is_empty()).then(|| printable(&String::from_utf8_lossy(&complaint)).into_owned())
    }
}

struct Failure {
    deed: String,
    error: io::Error,
}

fn failed_to<E: Into<io::Error>>(deed: impl Into<String>) -> impl FnOnce(E) -> Failure {
    |error| Failure { deed: deed.into(), error: error.into() }
}

pub fn set_nonblocking(pipe: &impl std::os::fd::AsFd) -> io::Result<()> {
    Ok(fcntl(pipe, FcntlArg::F_SETFL(OFlag::O_NONBLOCK)).map(drop)?)
}

impl Launcher {
    pub fn launch(&self, recipe: Recipe) -> io::Result<Launched> {
        let (complaint, mut complain) = io::pipe()?;
        set_nonblocking(&complaint)?;
        let pid = processes::fork(|| {
            let Err(Failure { deed, error }) = self.become_program(recipe);
            let reason =
                error.raw_os_error().map_or_else(|| error.to_string(), |code| nix::Error::from_raw(code).desc().into());
            // The cut keeps it within a pipe's buffer and, once escaped, within a report's limit.
            let deed: String = deed.chars().take(600).collect();
            write!(complain, "cannot {deed}: {reason}").ok();
            // As in Slurm, the exit code is the error's number.
            error.raw_os_error().map_or(1, |code| code as u8)
        })?;
        Ok(Launched { pid, complaint })
    }

    /// Adds a line to one of the user's files, without waiting for that.
    pub fn append_line(&self, file: &Path, line: &str) {
        let append = || {
            self.become_user().ok()?;
            create_output_file(file, true).ok()?.write_all(format!("{line}\n").as_bytes()).ok()
        };
        processes::fork(|| append().map_or(1, |()| 0)).ok();
    }

    fn become_user(&self) -> nix::Result<()> {
        let Assignment { account, launch, .. } = &self.assignment;
        if unistd::geteuid().is_root() {
            let groups: Vec<Gid> = account.groups.iter().map(|gid| Gid::from_raw(*gid)).collect();
            // In a user namespace that forbids changing groups, root can still run root's own jobs.
            unistd::setgroups(&groups).or_else(|error| if launch.owner.uid == 0 { Ok(()) } else { Err(error) })?;
            unistd::setgid(Gid::from_raw(account.gid))?;
        }
        unistd::setuid(Uid::from_raw(launch.owner.uid))?;
        // This comes last, because a change of user clears it.
        nix::sys::prctl::set_pdeathsig(nix::sys::signal::SIGKILL)
    }

    /// Opening `/dev/stdout` opens anew whatever is behind the descriptor. So the daemon's own streams must be gone
    /// before the user's paths are opened, and the pipes must be the user's.
    fn hand_over_streams(&self, stdio: &[Stdio]) -> io::Result<()> {
        let null = File::options().read(true).write(true).open("/dev/null")?;
        unistd::dup2_stdin(&null).and(unistd::dup2_stdout(&null)).and(unistd::dup2_stderr(&null))?;
        stdio.iter().try_for_each(|stream| match stream {
            Stdio::Pipe(pipe) => std::os::unix::fs::fchown(pipe, Some(self.assignment.launch.owner.uid), None),
            _ => Ok(()),
        })
    }

    fn become_program(&self, recipe: Recipe) -> Result<Infallible, Failure> {
        unistd::setsid().map_err(failed_to("start a session"))?;
        processes::restore_default_signals().map_err(failed_to("reset signals"))?;
        self.hand_over_streams(&recipe.stdio).map_err(failed_to("prepare the standard streams"))?;
        self.become_user().map_err(failed_to(format!("become user {}", self.assignment.launch.owner.name)))?;
        umask(Mode::from_bits_truncate(recipe.umask));

        let mut environment = self.environment(&recipe);
        let [stdin, stdout, stderr] = recipe.stdio;
        unistd::dup2_stdout(open_output(stdout, recipe.append)?).map_err(failed_to("redirect output"))?;
        unistd::dup2_stderr(open_output(stderr, recipe.append)?).map_err(failed_to("redirect errors"))?;
        unistd::dup2_stdin(open_input(stdin)?).map_err(failed_to("redirect input"))?;

        // Nodes need not share a file system, so a missing directory is worth a warning and no more.
        let work_dir = std::env::set_current_dir(recipe.work_dir).map(|()| recipe.work_dir).or_else(|error| {
            let (node, dir) = (&self.assignment.node, recipe.work_dir.display());
            writeln!(
                io::stderr(),
                "slurmstepd: error: {node}: couldn't chdir to `{dir}': {error}: going to /tmp instead"
            )
            .ok();
            std::env::set_current_dir("/tmp").map(|()| Path::new("/tmp")).map_err(failed_to("change to /tmp"))
        })?;
        environment.insert("PWD".into(), work_dir.into());

        let mut arguments = recipe.arguments.into_iter().map(OsStr::from_bytes);
        let program = Path::new(arguments.next().unwrap_or_default());
        let exec = |program: &Path| Command::new(program).args(arguments.clone()).env_clear().envs(&environment).exec();
        let error = match exec(program) {
            error if error.kind() == io::ErrorKind::NotFound && program.is_file() => {
                exec(&Path::new(".").join(program))
            }
            error => error,
        };
        Err(failed_to(format!("execute {}", program.display()))(error))
    }

    fn environment(&self, recipe: &Recipe) -> BTreeMap<OsString, OsString> {
        let Assignment { attempt, account, launch, gateway, commands, .. } = &self.assignment;
        let (name, home) = (launch.owner.name.as_str(), account.home.as_str());
        let defaults =
            [("USER", name), ("LOGNAME", name), ("HOME", home), ("SHELL", &account.shell), ("TMPDIR", "/tmp")];
        let mut environment: BTreeMap<OsString, OsString> =
            defaults.map(|(name, value)| (name.into(), value.into())).into();
        for entry in unpack(recipe.environment) {
            if let Some(equals @ 1..) = entry.iter().position(|byte| *byte == b'=') {
                environment
                    .insert(OsStr::from_bytes(&entry[..equals]).into(), OsStr::from_bytes(&entry[equals + 1..]).into());
            }
        }
        for Variable { name, value } in &recipe.variables {
            match value {
                Some(value) => environment.insert(name.into(), value.into()),
                None => environment.remove(OsStr::new(name)),
            };
        }
        environment.insert("SLURM_TASK_PID".into(), std::process::id().to_string().into());
        environment.insert(variables::GATEWAY.into(), gateway.into());
        environment.insert(variables::ATTEMPT.into(), attempt.to_string().into());
        // A script finds `srun` even on a node that has nothing but the one binary.
        let path = environment.entry("PATH".into()).or_insert_with(|| format!("{commands}:{DEFAULT_PATH}").into());
        if !std::env::split_paths(path).any(|dir| dir.join("srun").exists()) {
            path.push(format!(":{commands}"));
        }
        environment
    }
}

fn open_input(stdio: Stdio) -> Result<OwnedFd, Failure> {
    let path = match stdio {
        Stdio::Pipe(pipe) => return Ok(pipe),
        Stdio::File(path) => path,
        Stdio::Null => "/dev/null".into(),
    };
    File::open(&path).map(OwnedFd::from).map_err(failed_to(format!("open input file {}", path.display())))
}

fn open_output(stdio: Stdio, append: bool) -> Result<OwnedFd, Failure> {
    let path = match stdio {
        Stdio::Pipe(pipe) => return Ok(pipe),
        Stdio::File(path) => path,
        Stdio::Null => "/dev/null".into(),
    };
    create_output_file(&path, append)
        .map(OwnedFd::from)
        .map_err(failed_to(format!("open output file {}", path.display())))
}

/// Creates missing directories too. Writes always go to the end, so that several writers do not overwrite each other.
pub fn create_output_file(path: &Path, append: bool) -> io::Result<File> {
    use std::os::unix::fs::OpenOptionsExt;
    let open =
        || File::options().write(true).create(true).truncate(!append).custom_flags(OFlag::O_APPEND.bits()).open(path);
    open().or_else(|error| match path.parent() {
        Some(parent) if error.kind() == io::ErrorKind::NotFound => fs::create_dir_all(parent).and_then(|()| open()),
        _ => Err(error),
    })
}
