//! How a forked process enters the job: its cgroup, its private directories, and last its user.

use std::fs::{self, File};
use std::io;
use std::sync::LazyLock;

use drover_model::StepId;
use drover_model::tasks::Assignment;
use nix::unistd::{self, Gid, Pid, Uid};

use super::child::{Complaint, failed_to};
use super::enclosure::{HELPERS, StepLimits};
use super::launch::Launcher;
use super::stdio::Stdio;
use crate::cgroups::Cgroup;

const SHIELD: &str = "/proc/self/oom_score_adj";

/// An agent may be shielded from the kernel's OOM killer. A job that inherited that would hang at its limit.
pub static IS_SHIELDED: LazyLock<bool> = LazyLock::new(|| fs::read(SHIELD).is_ok_and(|score| score.starts_with(b"-")));

impl Launcher {
    pub fn for_step(&self, id: StepId, limits: StepLimits) -> Launcher {
        let cgroup = self.enclosure.add_step(&self.assignment, id, limits).map_err(|error| error.to_string());
        Launcher { cgroup, ..self.clone() }
    }

    pub(super) fn make_cgroup(&self, name: &str) -> io::Result<Option<Cgroup>> {
        let parent = self.cgroup.as_ref().map_err(|why| io::Error::other(why.clone()))?;
        parent.as_ref().map(|parent| parent.child(name).create()).transpose()
    }

    /// For what runs as the user beside the tasks. It is let in even if the job has all the processes that it may.
    pub fn become_helper(&self) -> Result<(), Complaint> {
        let join = || self.make_cgroup(HELPERS)?.map_or(Ok(()), |cgroup| cgroup.take_in(Pid::this()));
        join().map_err(failed_to("enter the job's cgroup"))?;
        self.become_user(&[])
    }

    pub(super) fn become_user(&self, stdio: &[Stdio]) -> Result<(), Complaint> {
        self.hand_over_streams(stdio)?;
        self.enclosure.enter_private_dirs().map_err(failed_to("enter the private /tmp"))?;
        self.change_ids(unistd::setuid)
    }

    /// With the node's own `/tmp`.
    pub(super) fn become_user_outside(&self) -> Result<(), Complaint> {
        self.hand_over_streams(&[])?;
        self.change_ids(unistd::setuid)
    }

    /// Has only the user's rights to files, but keeps a way back that `keep_user` must close.
    pub(super) fn borrow_user(&self, stdio: &[Stdio]) -> Result<(), Complaint> {
        self.hand_over_streams(stdio)?;
        self.change_ids(unistd::seteuid)
    }

    pub(super) fn keep_user(&self) -> Result<(), Complaint> {
        let enter = || {
            unistd::seteuid(unistd::getuid())
                .map_err(io::Error::from)
                .and_then(|()| self.enclosure.enter_private_dirs())
        };
        enter().map_err(failed_to("enter the private /tmp"))?;
        self.change_ids(unistd::setuid)
    }

    fn change_ids(&self, set_uid: fn(Uid) -> nix::Result<()>) -> Result<(), Complaint> {
        let Assignment { account, launch, .. } = &*self.assignment;
        if *IS_SHIELDED {
            fs::write(SHIELD, "0").ok();
        }
        let change = || {
            if unistd::geteuid().is_root() {
                let groups: Vec<Gid> = account.groups.iter().map(|gid| Gid::from_raw(*gid)).collect();
                // In a user namespace that forbids changing groups, root can still run root's own jobs.
                unistd::setgroups(&groups).or_else(|error| if launch.owner.uid == 0 { Ok(()) } else { Err(error) })?;
                unistd::setgid(Gid::from_raw(account.gid))?;
            }
            set_uid(Uid::from_raw(launch.owner.uid))?;
            // This comes last, because a change of user clears it.
            nix::sys::prctl::set_pdeathsig(nix::sys::signal::SIGKILL)
        };
        change().map_err(failed_to(format!("become user {}", launch.owner.name)))
    }

    /// Opening `/dev/stdout` opens anew whatever is behind the descriptor. So the daemon's own streams must be gone
    /// before the user's paths are opened, and the pipes must be the user's.
    fn hand_over_streams(&self, stdio: &[Stdio]) -> Result<(), Complaint> {
        let hand_over = || {
            let null = File::options().read(true).write(true).open("/dev/null")?;
            unistd::dup2_stdin(&null).and(unistd::dup2_stdout(&null)).and(unistd::dup2_stderr(&null))?;
            let owner = Some(self.assignment.launch.owner.uid);
            stdio.iter().filter_map(Stdio::descriptor).try_for_each(|pipe| std::os::unix::fs::fchown(pipe, owner, None))
        };
        hand_over().map_err(failed_to("prepare the standard streams"))
    }
}
