//! Starts one process as the job's user.
//!
//! Every path that the user named is touched only after the fork and as that user. So a link cannot lead anywhere that
//! they could not go themselves, and a file system that hangs holds up only that process.

use std::cell::RefCell;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use drover_hooks::Environment;
use drover_model::tasks::Assignment;
use drover_model::text::printable;
use drover_model::variables::Variable;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::sys::signal::SigSet;
use nix::sys::stat::{Mode, umask};
use nix::unistd::{self, Pid};

use super::enclosure::Enclosure;
use super::hooks::{TaskHooks, TimedHook};
use super::{affinity, environment, private, terminal};
use crate::binding::binder::TaskBinding;
use crate::cgroups::Cgroup;
use crate::{forking, processes};

/// One of a process's three standard streams.
pub enum Stdio {
    Null,
    Pipe(OwnedFd),
    /// It becomes the controlling terminal.
    Terminal(OwnedFd),
    File(PathBuf),
}

impl Stdio {
    pub fn descriptor(&self) -> Option<&OwnedFd> {
        match self {
            Stdio::Pipe(descriptor) | Stdio::Terminal(descriptor) => Some(descriptor),
            Stdio::Null | Stdio::File(_) => None,
        }
    }
}

/// What a task has in common with its prologs and epilogs.
#[derive(Clone)]
pub struct Setting {
    pub environment: Rc<[u8]>,
    pub variables: Vec<Variable>,
    pub work_dir: PathBuf,
    pub umask: u32,
    /// Start from the environment of a login.
    pub logs_in: bool,
    pub hooks: TaskHooks,
}

pub struct Recipe<'a> {
    pub rank: u32,
    pub is_script: bool,
    /// The first names the program.
    pub arguments: Vec<&'a [u8]>,
    /// Input, output and errors.
    pub stdio: [Stdio; 3],
    pub append: bool,
    pub rendezvous: Option<&'a Rendezvous>,
    /// The socket that `PMI_FD` is to name.
    pub pmi: Option<OwnedFd>,
    pub binding: &'a TaskBinding,
}

/// Holds tasks that may share a file until all have opened it, so that none truncates what another has written.
pub struct Rendezvous {
    arrivals: PipeReader,
    absence: PipeWriter,
}

impl Rendezvous {
    /// The shepherd must drop it once it has forked the tasks.
    pub fn new() -> io::Result<Rendezvous> {
        io::pipe().map(|(arrivals, absence)| Rendezvous { arrivals, absence })
    }

    fn descriptors(&self) -> [RawFd; 2] {
        [self.arrivals.as_raw_fd(), self.absence.as_raw_fd()]
    }

    /// In a forked process, which never drops its copy.
    fn meet(&self) {
        unistd::close(self.absence.as_raw_fd()).ok();
        (&self.arrivals).read_to_end(&mut Vec::new()).ok();
    }
}

/// Why a process did not do what it was forked for, and the status that it exits with.
pub struct Complaint {
    pub text: String,
    pub status: u8,
}

/// As in Slurm, the exit code is the error's number.
pub fn failed_to<E: Into<io::Error>>(deed: impl Into<String>) -> impl FnOnce(E) -> Complaint {
    |error| {
        let error = error.into();
        let reason =
            error.raw_os_error().map_or_else(|| error.to_string(), |code| nix::Error::from_raw(code).desc().into());
        let deed: String = deed.into().chars().take(500).collect();
        Complaint {
            text: format!("cannot {deed}: {reason}"),
            status: error.raw_os_error().map_or(1, |code| code as u8),
        }
    }
}

pub struct Launched {
    pub pid: Pid,
    pub cgroup: Option<Cgroup>,
    complaint: PipeReader,
}

impl Launched {
    /// Does `work` in a process that leads a new session, and has of the shepherd's descriptors only those `kept`.
    pub fn fork(kept: &[RawFd], work: impl FnOnce() -> Result<(), Complaint>) -> io::Result<Launched> {
        Launched::fork_into(None, kept, work)
    }

    fn fork_into(
        cgroup: Option<Cgroup>,
        kept: &[RawFd],
        work: impl FnOnce() -> Result<(), Complaint>,
    ) -> io::Result<Launched> {
        let (complaint, mut complain) = io::pipe()?;
        set_nonblocking(&complaint)?;
        let child = || {
            processes::close_descriptors_except(&[kept, &[complain.as_raw_fd()]].concat());
            // The spawner has undone all that was ignored, and since then signals have only been blocked.
            let prepared = unistd::setsid().and_then(|_| SigSet::empty().thread_set_mask());
            let Err(Complaint { text, status }) = prepared.map_err(failed_to("start a session")).and_then(|()| work())
            else {
                return 0;
            };
            // The cut keeps it within a pipe's buffer and, once escaped, within a report's limit.
            complain.write_all(text.chars().take(700).collect::<String>().as_bytes()).ok();
            status
        };
        let pid = match &cgroup {
            Some(cgroup) => processes::fork_into(cgroup, child).inspect_err(|_| _ = cgroup.remove())?,
            None => processes::fork(child)?,
        };
        Ok(Launched { pid, cgroup, complaint })
    }

    /// The complaint of the process, which has ended.
    pub fn failure(&self) -> Option<String> {
        let mut complaint = Vec::new();
        (&self.complaint).read_to_end(&mut complaint).ok();
        (!complaint.is_empty()).then(|| printable(&String::from_utf8_lossy(&complaint)).into_owned())
    }
}

pub fn set_nonblocking(pipe: &impl std::os::fd::AsFd) -> io::Result<()> {
    Ok(fcntl(pipe, FcntlArg::F_SETFL(OFlag::O_NONBLOCK)).map(drop)?)
}

/// Starts processes as the job's user.
#[derive(Clone)]
pub struct Launcher {
    pub assignment: Rc<Assignment>,
    pub enclosure: Rc<Enclosure>,
    /// The step's or else the attempt's, beneath which the processes go. Or why a step has none.
    pub cgroup: Result<Option<Cgroup>, String>,
    /// The processes that may still be adding a line to the script's error file.
    pub writers: Rc<RefCell<Vec<Pid>>>,
}

impl Launcher {
    pub fn launch(&self, setting: &Setting, recipe: Recipe) -> io::Result<Launched> {
        let mut kept: Vec<RawFd> = recipe.stdio.iter().filter_map(Stdio::descriptor).map(AsRawFd::as_raw_fd).collect();
        kept.extend(recipe.rendezvous.into_iter().flat_map(Rendezvous::descriptors));
        kept.extend(recipe.pmi.as_ref().map(AsRawFd::as_raw_fd));
        // What a script writes to the node's /tmp must outlast the job's own.
        let is_hidden = |stream: &Stdio| matches!(stream, Stdio::File(path) if private::is_hidden(path));
        let opens_outside = recipe.is_script && self.enclosure.has_private_dirs() && recipe.stdio.iter().any(is_hidden);
        Launched::fork_into(self.make_cgroup(&format!("task_{}", recipe.rank))?, &kept, || {
            match opens_outside {
                true => self.borrow_user(&recipe.stdio)?,
                false => self.become_user(&recipe.stdio)?,
            }
            open_streams(setting, recipe.stdio, recipe.append, recipe.rendezvous)?;
            opens_outside.then(|| self.keep_user()).transpose()?;
            let mut environment = self.move_in(setting)?;
            affinity::apply(recipe.binding, self.assignment.node.as_str());
            let prologs = setting.hooks.run_prologs(&mut environment).map_err(Complaint::from);
            prologs.map_err(|failed| Complaint { text: format!("TaskProlog failed: {}", failed.text), ..failed })?;
            if let Some(socket) = &recipe.pmi {
                // The copy outlasts the exec, and is above the numbers that scripts redirect.
                let number = fcntl(socket, FcntlArg::F_DUPFD(20)).map_err(failed_to("pass on the PMI socket"))?;
                environment.insert("PMI_FD".into(), number.to_string().into());
            }
            environment::apply_limits(&mut environment);
            Err(execute(&recipe.arguments, &environment))
        })
    }

    pub fn launch_epilog(&self, setting: &Setting, epilog: &TimedHook) -> io::Result<Launched> {
        Launched::fork(&[], || {
            self.become_helper()?;
            umask(Mode::from_bits_truncate(setting.umask));
            let environment = self.move_in(setting)?;
            Ok(epilog.run_as_epilog(&environment)?)
        })
    }

    /// Takes on the directory, and gives the environment.
    fn move_in(&self, setting: &Setting) -> Result<Environment, Complaint> {
        // Nodes need not share a file system, so a missing directory is worth a warning and no more.
        let wanted = setting.work_dir.as_path();
        let work_dir = std::env::set_current_dir(wanted).map(|()| wanted).or_else(|error| {
            let (node, dir) = (&self.assignment.node, wanted.display());
            writeln!(
                io::stderr(),
                "slurmstepd: error: {node}: couldn't chdir to `{dir}': {error}: going to /tmp instead"
            )
            .ok();
            std::env::set_current_dir("/tmp").map(|()| Path::new("/tmp")).map_err(failed_to("change to /tmp"))
        })?;
        let mut environment = environment::compose(&self.assignment, setting);
        environment.insert("PWD".into(), work_dir.into());
        Ok(environment)
    }
}

/// Returns only if it fails. A program that is not on the PATH is looked for in the working directory.
fn execute(arguments: &[&[u8]], environment: &Environment) -> Complaint {
    let program = Path::new(OsStr::from_bytes(arguments.first().copied().unwrap_or_default()));
    let error = match forking::exec(arguments, environment) {
        error if error.kind() == io::ErrorKind::NotFound && program.is_file() => {
            let here = Path::new(".").join(program);
            forking::exec(&[&[here.as_os_str().as_bytes()], &arguments[1..]].concat(), environment)
        }
        error => error,
    };
    failed_to(format!("execute {}", program.display()))(error)
}

fn open_streams(
    setting: &Setting,
    [stdin, stdout, stderr]: [Stdio; 3],
    append: bool,
    rendezvous: Option<&Rendezvous>,
) -> Result<(), Complaint> {
    umask(Mode::from_bits_truncate(setting.umask));
    unistd::dup2_stdout(open_output(stdout, append)?).map_err(failed_to("redirect output"))?;
    unistd::dup2_stderr(open_output(stderr, append)?).map_err(failed_to("redirect errors"))?;
    rendezvous.into_iter().for_each(Rendezvous::meet);
    unistd::dup2_stdin(open_input(stdin)?).map_err(failed_to("redirect input"))
}

fn open_input(stdio: Stdio) -> Result<OwnedFd, Complaint> {
    let path = match stdio {
        Stdio::Pipe(pipe) => return Ok(pipe),
        Stdio::Terminal(end) => {
            return terminal::take_control(&end).map(|()| end).map_err(failed_to("use the terminal"));
        }
        Stdio::File(path) => path,
        Stdio::Null => "/dev/null".into(),
    };
    File::open(&path).map(OwnedFd::from).map_err(failed_to(format!("open input file {}", path.display())))
}

fn open_output(stdio: Stdio, append: bool) -> Result<OwnedFd, Complaint> {
    let path = match stdio {
        Stdio::Pipe(end) | Stdio::Terminal(end) => return Ok(end),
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
