//! Prologs and epilogs: the node's, which run as the agent's user, and the tasks', which run as the job's.

use std::ffi::OsStr;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use drover_hooks::{Call, Environment, Failure, Hook};
use drover_model::config::NodeHooks;
use drover_model::tasks::Assignment;
use drover_model::variables::{self, Variable, Variables};

use super::child::{Complaint, Launched};
use super::environment::entry;

/// A user's own epilog keeps the node from its next job, so it must be quick.
const TIME_FOR_A_USERS_EPILOG: Duration = Duration::from_secs(5);

#[derive(Clone, Debug)]
pub struct TimedHook {
    pub path: String,
    pub timeout: Duration,
}

impl TimedHook {
    pub fn run_as_epilog(&self, environment: &Environment) -> Result<(), Failure> {
        Hook::at(&self.path, self.timeout)?.run_all(&task_call("epilog_task", environment))
    }
}

/// What runs before and after each task, in order. The site's programs enclose the user's.
#[derive(Clone, Debug, Default)]
pub struct TaskHooks {
    pub prologs: Vec<TimedHook>,
    pub epilogs: Vec<TimedHook>,
}

impl TaskHooks {
    pub fn new(site: &NodeHooks, users_prolog: Option<&str>, users_epilog: Option<&str>) -> TaskHooks {
        let timed = |(path, timeout): (Option<&str>, Duration)| Some(TimedHook { path: path?.into(), timeout });
        let prologs = [site.task_prolog.as_deref(), users_prolog].map(|path| (path, site.prolog_timeout));
        let epilogs = [(users_epilog, TIME_FOR_A_USERS_EPILOG), (site.task_epilog.as_deref(), site.epilog_timeout)];
        TaskHooks {
            prologs: prologs.into_iter().filter_map(timed).collect(),
            epilogs: epilogs.into_iter().filter_map(timed).collect(),
        }
    }

    /// Each program sees what those before it have exported.
    pub fn run_prologs(&self, environment: &mut Environment) -> Result<(), Failure> {
        for TimedHook { path, timeout } in &self.prologs {
            let mut hook = Hook::at(path, *timeout)?;
            while let Some(output) = hook.run_next(&task_call("prolog_task", environment))? {
                output.stdout.split(|byte| *byte == b'\n').for_each(|line| obey(line, environment));
                output.stderr.lines().for_each(|line| drop(writeln!(io::stderr(), "{line}")));
            }
        }
        Ok(())
    }
}

fn task_call(context: &str, environment: &Environment) -> Call {
    let mut call = Call { environment: environment.clone(), ..Call::default() };
    call.environment.insert("SLURM_SCRIPT_CONTEXT".into(), context.into());
    call
}

/// One line of a task prolog's output.
fn obey(line: &[u8], environment: &mut Environment) {
    let line = line.trim_ascii_start();
    if let Some(text) = line.strip_prefix(b"print ") {
        nix::unistd::write(io::stdout(), &[text.trim_ascii_start(), b"\n"].concat()).ok();
    } else if let Some((name, value)) = line.strip_prefix(b"export ").and_then(entry).filter(|_| !line.contains(&0)) {
        environment.insert(OsStr::from_bytes(name.as_bytes().trim_ascii()).into(), value);
    } else if let Some(name) = line.strip_prefix(b"unset ") {
        environment.remove(OsStr::from_bytes(name.trim_ascii()));
    }
}

/// `None` if the site has none.
pub fn start_prolog(assignment: &Assignment) -> Option<io::Result<Launched>> {
    let NodeHooks { prolog, prolog_timeout, .. } = &assignment.launch.hooks;
    Some(start(assignment, prolog.as_ref()?, *prolog_timeout, "prolog_slurmd", Vec::new()))
}

pub fn start_epilog(assignment: &Assignment, outcome: Vec<Variable>) -> Option<io::Result<Launched>> {
    let NodeHooks { epilog, epilog_timeout, .. } = &assignment.launch.hooks;
    Some(start(assignment, epilog.as_ref()?, *epilog_timeout, "epilog_slurmd", outcome))
}

fn start(
    assignment: &Assignment,
    path: &str,
    timeout: Duration,
    context: &str,
    further: Vec<Variable>,
) -> io::Result<Launched> {
    Launched::fork(&[], || {
        let mut all = Variables([assignment.launch.hook_variables.clone(), further].concat());
        all.set(variables::GATEWAY, &assignment.gateway);
        let mut call = Call::with(context, all.0);
        // Sites' scripts call scontrol and squeue.
        let search_path = call.environment.entry("PATH".into()).or_default();
        *search_path = [assignment.commands.as_ref(), search_path.as_os_str()].join(":".as_ref());
        Hook::at(path, timeout).and_then(|hook| hook.run_all(&call)).map_err(Complaint::from)
    })
}

impl From<Failure> for Complaint {
    fn from(failure: Failure) -> Complaint {
        Complaint { text: failure.to_string(), status: failure.code.unwrap_or(1) }
    }
}
