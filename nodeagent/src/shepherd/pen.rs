//! The processes of one step on this node: which they are, what they have used, and whether memory has run out for them.
//!
//! Each task has a cgroup where the node has them. Otherwise it is known by the session that it leads, by which its
//! processes are found even after it has gone.

use drover_model::tasks::{Measurement, Process};
use drover_model::{Exit, Usage};
use nix::libc::SIGKILL;
use nix::unistd::Pid;

use super::child::Launched;
use super::usage::{self, Tally};
use crate::cgroups::Cgroup;
use crate::processes::{self, Reaped};

struct Member {
    rank: u32,
    leader: Pid,
    cgroup: Option<Cgroup>,
    /// As of its end or the last signal. A shell that dies of one has not waited for its children, and does not
    /// account for them.
    used: Tally,
    has_ended: bool,
    /// Without a cgroup: the shepherd has found one of its processes over a limit.
    has_exceeded: bool,
}

impl Member {
    fn processes(&self, descendants: &[processes::Process]) -> Vec<Pid> {
        self.cgroup.as_ref().map_or_else(|| processes::members_of(&[self.leader], descendants), Cgroup::processes)
    }

    fn usage(&self, tally: Tally) -> Usage {
        self.cgroup.as_ref().map_or(tally, |cgroup| tally.corrected_by(cgroup)).of_rank(self.rank)
    }
}

/// How a step has run out of memory.
#[derive(Clone, Copy)]
pub enum Shortage {
    /// So many processes were killed.
    Kills(u64),
    /// A process had so many bytes resident, and ended before it was found.
    Peak(u64),
}

pub struct Pen {
    cgroup: Option<Cgroup>,
    members: Vec<Member>,
    /// The shepherd's own findings, where there is no cgroup.
    kills: u64,
    excessive_peak: Option<u64>,
    /// What is left cannot be killed, and is no longer the step's concern.
    is_abandoned: bool,
}

fn kills_in(cgroup: &Cgroup) -> u64 {
    cgroup.figure("memory.events", "oom_kill").unwrap_or(0)
}

impl Pen {
    pub fn new(cgroup: Option<Cgroup>) -> Pen {
        Pen { cgroup, members: Vec::new(), kills: 0, excessive_peak: None, is_abandoned: false }
    }

    pub fn cgroup(&self) -> Option<&Cgroup> {
        self.cgroup.as_ref()
    }

    pub fn add(&mut self, rank: u32, task: &Launched) {
        let (leader, cgroup) = (task.pid, task.cgroup.clone());
        self.members.push(Member {
            rank,
            leader,
            cgroup,
            used: Tally::default(),
            has_ended: false,
            has_exceeded: false,
        });
    }

    /// What `Member::processes` looks through.
    fn descendants(&self) -> Vec<processes::Process> {
        if self.cgroup.is_some() { Vec::new() } else { processes::descendants(Pid::this()) }
    }

    fn task_cgroups(&self) -> impl Iterator<Item = &Cgroup> {
        self.members.iter().filter_map(|member| member.cgroup.as_ref())
    }

    pub fn processes(&self) -> Vec<Pid> {
        match &self.cgroup {
            _ if self.is_abandoned => Vec::new(),
            Some(_) => self.task_cgroups().flat_map(Cgroup::processes).collect(),
            None => self.among(&self.descendants()),
        }
    }

    /// By their sessions.
    pub fn among(&self, descendants: &[processes::Process]) -> Vec<Pid> {
        processes::members_of(&self.members.iter().map(|member| member.leader).collect::<Vec<_>>(), descendants)
    }

    pub fn signal(&self, number: i32) {
        match &self.cgroup {
            Some(_) if number == SIGKILL => self.task_cgroups().for_each(Cgroup::kill),
            _ => processes::signal(self.processes(), number),
        }
    }

    /// They may be suspended, and must run to use their grace.
    pub fn terminate(&self) {
        self.task_cgroups().for_each(|cgroup| cgroup.freeze(false));
        processes::terminate(|| self.processes());
    }

    pub fn abandon(&mut self) {
        self.is_abandoned = true;
    }

    /// For before the tasks get a signal.
    pub fn take_stock(&mut self) {
        if self.members.iter().any(|member| !member.has_ended) {
            let all = self.descendants();
            for member in self.members.iter_mut().filter(|member| !member.has_ended) {
                member.used = member.used.max(usage::of_running(&member.processes(&all)));
            }
        }
    }

    /// The shepherd is about to kill a process for its memory. One that has left its task counts for the step alone.
    pub fn note_kill(&mut self, victim: Pid, descendants: &[processes::Process]) {
        self.take_stock();
        self.kills += 1;
        let owner = self.members.iter_mut().find(|member| member.processes(descendants).contains(&victim));
        owner.into_iter().for_each(|member| member.has_exceeded = true);
    }

    /// `ended`, or a child that it waited for, had more resident than is allowed.
    pub fn note_peak(&mut self, ended: Pid, bytes: u64) {
        self.excessive_peak = self.excessive_peak.max(Some(bytes));
        self.members.iter_mut().filter(|member| member.leader == ended).for_each(|member| member.has_exceeded = true);
    }

    /// Gives the exit that the task is said to have, which is not its own if any of its processes has run out of memory.
    pub fn note_exit(&mut self, task: &Reaped) -> Exit {
        let is_meant = |member: &&mut Member| member.leader == task.pid && !member.has_ended;
        let Some(member) = self.members.iter_mut().find(is_meant) else { return task.exit };
        (member.used, member.has_ended) = (usage::of_ended(&task.usage).max(member.used), true);
        let has_run_out = member.has_exceeded || member.cgroup.as_ref().is_some_and(|cgroup| kills_in(cgroup) > 0);
        if has_run_out { Exit::OUT_OF_MEMORY } else { task.exit }
    }

    pub fn shortage(&self) -> Option<Shortage> {
        // With the mount option `memory_localevents`, a cgroup does not count its children's.
        let of_step = self.cgroup.as_ref().map_or(self.kills, kills_in);
        let kills = if of_step > 0 { of_step } else { self.task_cgroups().map(kills_in).sum() };
        (kills > 0).then_some(Shortage::Kills(kills)).or(self.excessive_peak.map(Shortage::Peak))
    }

    pub fn usage(&self) -> Usage {
        self.members.iter().fold(Usage::default(), |whole, member| whole.with(member.usage(member.used)))
    }

    pub fn measure(&self) -> Measurement {
        let (all, mut whole) = (self.descendants(), Measurement::default());
        for member in &self.members {
            let living = if member.has_ended { Vec::new() } else { member.processes(&all) };
            let tally = if member.has_ended { member.used } else { usage::of_running(&living) };
            whole.usage = whole.usage.with(member.usage(tally));
            let rank = |pid| (pid == member.leader).then_some(member.rank);
            whole.processes.extend(living.into_iter().map(|pid| Process { pid: pid.as_raw() as u32, rank: rank(pid) }));
        }
        whole
    }
}
