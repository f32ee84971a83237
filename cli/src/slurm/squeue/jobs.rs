//! The columns of jobs.

use std::path::Path;
use std::rc::Rc;

use drover_model::binding::CoreUse;
use drover_model::{Job, JobState, Share};

use super::{Scene, arrays, clock, left_of};
use crate::output::or_null;
use crate::slurm::accounting::trackable::Amounts;
use crate::slurm::listing::Columns;
use crate::slurm::people::group_name;
use crate::slurm::summary::{self, TresPer};
use crate::table::{Cell, Field, field, instant, nodes, number, ranked, text};

/// One job of a listing. Jobs are large, and stay where they are while their rows are sorted.
pub struct Listed(pub Rc<Vec<Job>>, pub usize);

impl std::ops::Deref for Listed {
    type Target = Job;

    fn deref(&self) -> &Job {
        &self.0[self.1]
    }
}

pub struct JobRow {
    pub job: Listed,
    /// Of its partition, where that counts in sorting by priority.
    pub tier: u32,
    pub scene: Rc<Scene>,
}

pub const COLUMNS: Columns<JobRow> = Columns {
    command: "squeue",
    subject: "job",
    fields: FIELDS,
    all: "%a|%b|%c|%d|%e|%f|%g|%h|%i|%j|%k|%l|%m|%n|%o|%p|%q|%r|%t|%u|%v|%w|%x|%y|%z|\
        %A|%B|%C|%D|%E|%F|%G|%H|%I|%J|%K|%L|%M|%N|%O|%P|%Q|%R|%S|%T|%U|%V|%W|%X|%Y|%Z",
};

const FIELDS: &[Field<JobRow>] = &[
    field("a Account", "ACCOUNT", |r| optional(r.job.spec.account.as_ref())),
    field("A JobID", "JOBID", |r| number(r.job.id.0)),
    field("b tres-per-node Gres", "TRES_PER_NODE", |r| applicable(r.per().node)),
    field("B BatchHost", "EXEC_HOST", |r| text(r.job.shares().first().map_or("n/a", |share| share.node.as_str()))),
    field("c MinCpus", "MIN_CPUS", |r| number(summary::cpus_per_node(&r.job.spec.request))),
    field("C NumCPUs", "CPUS", |r| r.count(|share| share.cpus, r.job.spec.request.min_cpus())),
    field("D NumNodes", "NODES", |r| r.count(|_| 1, summary::nodes(&r.job))),
    field("e EndTime", "END_TIME", |r| match summary::end(&r.job) {
        None if r.job.attempt.is_none() => ranked(0, "N/A"),
        end => instant(end, "NONE"),
    }),
    field("E Dependency", "DEPENDENCY", |r| optional(summary::dependency(&r.job))),
    field("f Feature", "FEATURES", |r| optional(r.job.spec.request.constraint.as_ref())),
    field("F ArrayJobID", "ARRAY_JOB_ID", |r| number(r.job.family().0)),
    field("g GroupName", "GROUP", |r| text(group_name(r.job.owner.gid))),
    field("G GroupID", "GROUP", |r| number(r.job.owner.gid)),
    field("h OverSubscribe", "OVER_SUBSCRIBE", |r| text(if r.job.spec.request.exclusive { "NO" } else { "OK" })),
    field("i JobArrayID", "JOBID", |r| ranked(arrays::rank(&r.job), arrays::label(&r.job, r.scene.longest_indices))),
    field("j Name", "NAME", |r| text(&r.job.spec.name)),
    field("k Comment", "COMMENT", |r| optional(r.job.spec.comment.as_ref())),
    field("K ArrayTaskID", "ARRAY_TASK_ID", |r| match &r.job.array {
        Some(array) => ranked(array.indices.first(), arrays::task_text(array, r.scene.longest_indices)),
        None => text("N/A"),
    }),
    field("l TimeLimit", "TIME_LIMIT", |r| left_of(r.job.time_limit(), 0)),
    field("L TimeLeft", "TIME_LEFT", |r| left_of(r.job.time_limit(), r.job.elapsed_seconds(r.scene.now))),
    field("m MinMemory", "MIN_MEMORY", |r| {
        let memory = summary::memory_asked(&r.job);
        ranked(memory.0, r.scene.units.memory(memory))
    }),
    field("M TimeUsed", "TIME", |r| clock(r.job.elapsed_seconds(r.scene.now))),
    field("n ReqNodes", "REQ_NODES", |r| nodes(&r.job.spec.request.required)),
    field("N NodeList", "NODELIST", JobRow::node_list),
    field("o Command", "COMMAND", |r| optional(r.job.spec.command.as_ref())),
    field("p Priority", "PRIORITY", |r| {
        ranked(r.precedence(), format!("{:.14}", f64::from(r.job.priority()) / f64::from(u32::MAX)))
    }),
    field("P Partition", "PARTITION", |r| text(r.job.partition())),
    field("q QOS", "QOS", |r| text(summary::qos(&r.job))),
    field("Q PriorityLong", "PRIORITY", |r| ranked(r.precedence(), r.job.priority())),
    field("r Reason", "REASON", |r| text(r.job.reason_name())),
    field("R ReasonList", "NODELIST(REASON)", |r| match r.job.state() {
        JobState::Pending | JobState::Failed | JobState::Timeout | JobState::Deadline | JobState::OutOfMemory => {
            text(format_args!("({})", r.job.reason_name()))
        }
        _ => r.node_list(),
    }),
    field("S StartTime", "START_TIME", |r| instant(summary::start(&r.job), "N/A")),
    field("t StateCompact", "ST", |r| text(r.job.state().abbreviation())),
    field("T State", "STATE", |r| text(r.job.state().name())),
    field("u UserName", "USER", |r| text(&r.job.owner.name)),
    field("U UserID", "UID", |r| number(r.job.owner.uid)),
    field("v Reservation", "RESERVATION", |r| optional(r.job.spec.reservation.as_ref())),
    field("V SubmitTime", "SUBMIT_TIME", |r| instant(Some(r.job.submitted), "")),
    field("w WCKey", "WCKEY", |r| optional(r.job.spec.wckey.as_ref())),
    field("W Licenses", "LICENSES", |r| optional(Some(summary::licenses(&r.job)))),
    field("x ExcNodes", "EXC_NODES", |r| nodes(&r.job.spec.request.excluded)),
    field("y Nice", "NICE", |r| number(r.job.spec.nice)),
    field("Y SchedNodes", "SCHEDNODES", |r| optional(Some(summary::scheduled_nodes(&r.job)))),
    field("Z WorkDir", "WORK_DIR", |r| text(&r.job.spec.work_dir)),
    field("AccrueTime", "ACCRUE_TIME", |r| instant(r.job.eligible(), "N/A")),
    field("admin_comment", "ADMIN_COMMENT", |r| optional(r.job.spec.admin_comment.as_ref())),
    field("AllocNodes", "ALLOC_NODES", |r| text(&r.job.spec.submit_host)),
    field("AllocSID", "ALLOC_SID", |r| number(r.job.spec.submit_session)),
    field("BatchFlag", "BATCH_FLAG", |r| number(r.job.spec.batch.is_some())),
    field("Cluster", "CLUSTER", |r| text(r.scene.cluster_name())),
    field("cpus-per-task", "CPUS_PER_TASK", |r| number(r.job.spec.request.task_cpus())),
    field("cpus-per-tres", "CPUS_PER_TRES", |r| applicable(r.per().cpus_per_gpu)),
    field("Deadline", "DEADLINE", |r| instant(r.job.spec.deadline, "N/A")),
    field("DerivedEC", "DERIVED_EC", |r| text(summary::derived_exit(&r.job))),
    field("EligibleTime", "ELIGIBLE_TIME", |r| instant(r.job.eligible(), "N/A")),
    field("exit_code", "EXIT_CODE", |r| text(r.job.exit())),
    field("LastSchedEval", "LAST_SCHED_EVAL", |r| instant(Some(summary::last_considered(&r.job)), "")),
    field("LicensesAlloc", "LICENSES_ALLOC", |r| optional(r.job.attempt.as_ref().map(|_| summary::licenses(&r.job)))),
    field("MaxCPUs", "MAX_CPUS", |r| number(summary::resources(&r.job).cpus)),
    field("MaxNodes", "MAX_NODES", |r| {
        let range = r.job.spec.request.nodes.filter(|_| r.job.attempt.is_none());
        number(range.map_or_else(|| summary::nodes(&r.job), |range| range.max))
    }),
    field("mem-per-tres", "MEM_PER_TRES", |r| applicable(r.per().memory_per_gpu)),
    field("MinTime", "TIME_MIN", |r| r.job.spec.time_min.map_or_else(|| clock(0), |least| left_of(least, 0))),
    field("NTPerNode", "NTASKS_PER_NODE", |r| number(r.job.spec.request.tasks_per_node.unwrap_or(0))),
    field("NumTasks", "TASKS", |r| number(summary::tasks(&r.job))),
    field("PendingTime", "PENDING_TIME", |r| {
        number(r.job.started().or(r.job.ended()).unwrap_or(r.scene.now).seconds_since(r.job.submitted))
    }),
    field("Prefer", "PREFER", |r| optional(r.job.spec.prefer.as_ref())),
    field("Requeue", "REQUEUE", |r| number(r.job.is_requeueable())),
    field("RestartCnt", "RESTART_COUNT", |r| number(r.job.restarts)),
    field("StdIn", "STDIN", |r| r.file(0)),
    field("StdOut", "STDOUT", |r| r.file(1)),
    field("StdErr", "STDERR", |r| r.file(2)),
    field("tres-alloc tres", "TRES_ALLOC", |r| {
        text(if r.job.attempt.is_some() { Amounts::allocated(&r.job) } else { Amounts::requested(&r.job) })
    }),
    field("tres-per-job", "TRES_PER_JOB", |r| applicable(r.per().job)),
    field("tres-per-task", "TRES_PER_TASK", |r| applicable(r.per().task)),
    // The rest is about things that Drover does not have, and reads as in Slurm when they are unset.
    field("d MinTmpDisk", "MIN_TMP_DISK", |_| number(0)),
    field("H Sockets", "SOCKETS_PER_NODE", |_| text("*")),
    field("I Cores", "CORES_PER_SOCKET", |_| text("*")),
    field("J Threads", "THREADS_PER_CORE", |r| {
        r.job.spec.request.cores.thread_limit(CoreUse::ALL_THREADS).map_or(text("*"), number)
    }),
    field("O Contiguous", "CONTIGUOUS", |_| number(0)),
    field("s SelectJobInfo", "", |_| text("")),
    field("X CoreSpec", "CORE_SPEC", |_| text("N/A")),
    field("z SCT", "S:C:T", |_| text("*:*:*")),
    field("AssocID", "ASSOC_ID", |_| number(0)),
    field("BoardsPerNode", "BOARDS_PER_NODE", |_| number(0)),
    field("BurstBuffer", "BURST_BUFFER", |_| text("(null)")),
    field("BurstBufferState", "BURST_BUFFER_STATE", |_| text("(null)")),
    field("ClusterFeature", "CLUSTER_FEATURES", |_| text("(null)")),
    field("Container", "CONTAINER", |_| text("(null)")),
    field("ContainerID", "CONTAINERID", |_| text("(null)")),
    field("CronJob", "CRON_JOB", |_| text("No")),
    field("DelayBoot", "DELAY_BOOT", |_| clock(0)),
    field("HetJobID PackJobID", "HET_JOB_ID", |_| text("N/A")),
    field("HetJobIDSet PackJobIDSet", "HET_JOB_ID_SET", |_| text("N/A")),
    field("HetJobOffset PackJobOffset", "HET_JOB_OFFSET", |_| text("N/A")),
    field("MCSLabel", "MCSLABEL", |_| text("(null)")),
    field("Network", "NETWORK", |_| text("(null)")),
    field("NTPerBoard", "NTASKS_PER_BOARD", |_| number(0)),
    field("NTPerCore", "NTASKS_PER_CORE", |r| r.job.spec.request.cores.tasks_per_core.map_or(text("N/A"), number)),
    field("NTPerSocket", "NTASKS_PER_SOCKET", |r| {
        r.job.spec.request.cores.tasks_per_socket.map_or(text("N/A"), number)
    }),
    field("Origin", "ORIGIN", |_| text("NA")),
    field("OriginRaw", "ORIGIN_RAW", |_| text("NA")),
    field("PreemptTime", "PREEMPT_TIME", |r| instant(r.job.preemption().map(|it| it.at), "N/A")),
    field("Profile", "PROFILE", |_| text("NotSet")),
    field("Reboot", "REBOOT", |_| number(0)),
    field("ReqSwitch", "REQ_SWITCH", |r| number(r.job.spec.switches.map_or(0, |limit| limit.count))),
    field("ResizeTime", "RESIZE_TIME", |_| text("N/A")),
    field("SegmentSize", "SEGMENT_SIZE", |_| number(0)),
    field("SiblingsActive", "ACTIVE_SIBLINGS", |_| text("NA")),
    field("SiblingsActiveRaw", "ACTIVE_SIBLINGS_RAW", |_| text("NA")),
    field("SiblingsViable", "VIABLE_SIBLINGS", |_| text("NA")),
    field("SiblingsViableRaw", "VIABLE_SIBLINGS_RAW", |_| text("NA")),
    field("SPerBoard", "SOCKETS_PER_BOARD", |_| number(0)),
    field("system_comment", "SYSTEM_COMMENT", |r| optional(r.job.system_comment())),
    field("tres-bind", "TRES_BIND", |_| text("N/A")),
    field("tres-freq", "TRES_FREQ", |_| text("N/A")),
    field("tres-per-socket", "TRES_PER_SOCKET", |r| applicable(r.per().socket)),
    field("Wait4Switch", "WAIT4SWITCH", |r| clock(summary::switch_wait(&r.job))),
];

fn optional(value: Option<impl ToString>) -> Cell {
    text(or_null(value))
}

fn applicable(value: String) -> Cell {
    if value.is_empty() { text("N/A") } else { text(value) }
}

impl JobRow {
    fn per(&self) -> TresPer {
        TresPer::of(&self.job.spec.request)
    }

    fn precedence(&self) -> u64 {
        u64::from(self.tier) << 32 | u64::from(self.job.priority())
    }

    /// Of a job that is completing, those that it still waits for.
    fn shares(&self) -> impl Iterator<Item = &Share> {
        let has_ended = self.job.state().has_ended();
        self.job.shares().iter().filter(move |share| has_ended || !share.cleared)
    }

    fn count(&self, of_share: fn(&Share) -> u32, asked: u32) -> Cell {
        number(if self.job.attempt.is_some() { self.shares().map(of_share).sum() } else { asked })
    }

    fn node_list(&self) -> Cell {
        nodes(self.shares().map(|share| &share.node)).overflowing()
    }

    /// Slurm shows a pattern that the user wrote as it was written.
    fn file(&self, stream: usize) -> Cell {
        let spec = &self.job.spec;
        let pattern = spec.batch.as_ref().map(|batch| [&batch.stdin, &batch.stdout, &batch.stderr][stream].as_str());
        match pattern {
            Some(pattern) if !self.scene.expands_patterns && !matches!(pattern, "slurm-%j.out" | "slurm-%A_%a.out") => {
                text(Path::new(&spec.work_dir).join(pattern).display())
            }
            _ => optional(self.job.files().as_ref().map(|files| &files[stream])),
        }
    }
}
