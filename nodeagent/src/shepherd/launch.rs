//! Starts one process as the job's user.
//!
//! Every path that the user named is touched only after the fork and as that user. So a link cannot lead anywhere that
//! they could not go themselves, and a file system that hangs holds up only that process.

use std::cell::RefCell;
use std::ffi::OsStr;
use std::io::{self, Write};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use drover_hooks::Environment;
use drover_model::tasks::Assignment;
use drover_model::variables::Variable;
use nix::fcntl::{FcntlArg, fcntl};
use nix::sys::stat::{Mode, umask};
use nix::unistd::Pid;

use super::child::{Complaint, Launched, failed_to};
use super::enclosure::Enclosure;
use super::hooks::{TaskHooks, TimedHook};
use super::stdio::{Rendezvous, Stdio, open_streams};
use super::{affinity, environment, private};
use crate::binding::binder::TaskBinding;
use crate::cgroups::Cgroup;
use crate::forking;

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
            umask(Mode::from_bits_truncate(setting.umask));
            open_streams(recipe.stdio, recipe.append, recipe.rendezvous)?;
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
