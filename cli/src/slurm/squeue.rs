//! `squeue`: lists jobs, or their steps.

use std::ffi::OsString;
use std::rc::Rc;

use drover_model::api::{JobFilter, RECENT};
use drover_model::time::short_clock;
use drover_model::{Gpus, Job, JobState, Refusal, Step, TimeLimit, Timestamp, hostlist};
use drover_transport::now;

use super::summary;
use crate::client::Client;
use crate::failure::{Failure, Outcome};
use crate::options::values::{job_states, list, own_uid, some_nodes, some_words};
use crate::options::{Syntax, add, opt, set};
use crate::output::{date_line, or_null, print, trackable};
use crate::table::{self, Cell, Field, Format, field, instant, number, ranked, text};

#[derive(Default)]
struct Options {
    filter: JobFilter,
    format: Option<Format>,
    sort: Option<String>,
    long: bool,
    no_header: bool,
    steps: bool,
}

const SYNTAX: Syntax<Options> = Syntax {
    usage: "squeue [OPTION...]",
    options: &[&[
        opt("-A, --account=LIST", "only jobs of these accounts", |o, v| set(&mut o.filter.accounts, some_words(v)?)),
        opt("-a, --all", "all partitions (none is ever hidden)", |_, _| Ok(())),
        opt("-o, --format=FORMAT", "columns by letter, as '%i %.9P'", |o, v| {
            set(&mut o.format, Some(Format::Letters(v.into())))
        }),
        opt("-O, --Format=FORMAT", "columns by name, as JobID,Name:.9", |o, v| {
            set(&mut o.format, Some(Format::Names(v.into())))
        }),
        opt("-j, --jobs=LIST", "only these jobs", |o, v| add(&mut o.filter.ids, list(v)?)),
        opt("-l, --long", "more columns", |o, _| set(&mut o.long, true)),
        opt("--me", "only your own jobs", |o, _| set(&mut o.filter.users, vec![own_uid()])),
        opt("-n, --name=LIST", "only jobs with these names", |o, v| set(&mut o.filter.names, some_words(v)?)),
        opt("-w, --nodelist=NODES", "only jobs on these nodes", |o, v| set(&mut o.filter.nodes, some_nodes(v)?)),
        opt("-h, --noheader", "no titles", |o, _| set(&mut o.no_header, true)),
        opt("-p, --partition=LIST", "only jobs in these partitions", |o, v| {
            set(&mut o.filter.partitions, some_words(v)?)
        }),
        opt("-r, --array", "a line for each job (there are no arrays to fold)", |_, _| Ok(())),
        opt("-S, --sort=KEYS", "sort by these letters, as P,-t", |o, v| set(&mut o.sort, Some(v.into()))),
        opt("-t, --states=LIST", "only jobs in these states, or all", |o, v| set(&mut o.filter.states, job_states(v)?)),
        opt("-s, --steps", "list steps", |o, _| set(&mut o.steps, true)),
        opt("-u, --user=LIST", "only jobs of these users", |o, v| set(&mut o.filter.users, some_words(v)?)),
    ]],
    unimplemented: &[
        "array-unique clusters/M federation hide iterate/i json licenses/L local noconvert only-job-state priority/P \
        qos/q reservation/R sibling start verbose/v yaml",
    ],
    variables: "SQUEUE_ACCOUNT=account SQUEUE_FORMAT2=Format SQUEUE_FORMAT=format SQUEUE_NAMES=name \
        SQUEUE_PARTITION=partition SQUEUE_QOS=qos SQUEUE_SORT=sort SQUEUE_STATES=states SQUEUE_USERS=user",
    stops_at_operand: false,
    misuse_status: 1,
};

struct JobRow {
    job: Job,
    now: Timestamp,
}

const JOB_FIELDS: &[Field<JobRow>] = &[
    field("a Account", "ACCOUNT", |r| text(or_null(r.job.spec.account.as_ref()))),
    field("A i JobID JobArrayID", "JOBID", |r| number(r.job.id.0)),
    field("b tres-per-node", "TRES_PER_NODE", |r| match r.job.spec.request.gpus {
        Some(Gpus::PerNode(count)) => text(format!("gres:gpu:{count}")),
        _ => text("N/A"),
    }),
    field("B BatchHost", "EXEC_HOST", |r| text(r.job.shares().first().map_or("n/a", |share| share.node.as_str()))),
    field("c MinCpus", "MIN_CPUS", |r| number(r.job.spec.request.task_cpus())),
    field("C NumCPUs", "CPUS", |r| number(summary::resources(&r.job).cpus)),
    field("D NumNodes", "NODES", |r| number(summary::nodes(&r.job))),
    field("e EndTime", "END_TIME", |r| {
        instant(r.job.ended().or(r.job.deadline()), if r.job.attempt.is_some() { "NONE" } else { "N/A" })
    }),
    field("f Feature", "FEATURES", |r| text(or_null(r.job.spec.request.constraint.as_ref()))),
    field("F ArrayJobID", "ARRAY_JOB_ID", |r| number(r.job.id.0)),
    field("g GroupName", "GROUP", |r| text(summary::group_name(&r.job))),
    field("G GroupID", "GROUP", |r| number(r.job.owner.gid)),
    field("h OverSubscribe", "OVER_SUBSCRIBE", |r| text(if r.job.spec.request.exclusive { "NO" } else { "OK" })),
    field("j Name", "NAME", |r| text(&r.job.spec.name)),
    field("k Comment", "COMMENT", |r| text(or_null(r.job.spec.comment.as_ref()))),
    field("K ArrayTaskID", "ARRAY_TASK_ID", |_| text("N/A")),
    field("l TimeLimit", "TIME_LIMIT", |r| clock(r.job.time_limit(), 0)),
    field("L TimeLeft", "TIME_LEFT", |r| clock(r.job.time_limit(), r.job.elapsed_seconds(r.now))),
    field("m MinMemory", "MIN_MEMORY", |r| ranked(summary::memory_asked(&r.job).0, summary::memory_asked(&r.job))),
    field("M TimeUsed", "TIME", |r| ranked(r.job.elapsed_seconds(r.now), short_clock(r.job.elapsed_seconds(r.now)))),
    field("n ReqNodes", "REQ_NODES", |r| text(hostlist::compress(&r.job.spec.request.required))),
    field("N NodeList", "NODELIST", |r| text(nodes_in_use(&r.job))),
    field("o Command", "COMMAND", |r| text(or_null(r.job.spec.command.as_ref()))),
    field("p Priority", "PRIORITY", |r| {
        ranked(summary::priority(&r.job), format!("{:.14}", summary::priority(&r.job) as f64 / f64::from(u32::MAX)))
    }),
    field("P Partition", "PARTITION", |r| text(&r.job.spec.partition)),
    field("Q PriorityLong", "PRIORITY", |r| number(summary::priority(&r.job))),
    field("r Reason", "REASON", |r| text(r.job.reason_name())),
    field("R ReasonList", "NODELIST(REASON)", |r| match r.job.state() {
        JobState::Pending | JobState::Failed | JobState::Timeout => text(format!("({})", r.job.reason_name())),
        _ => text(nodes_in_use(&r.job)),
    }),
    field("S StartTime", "START_TIME", |r| instant(r.job.started(), "N/A")),
    field("t StateCompact", "ST", |r| text(r.job.state().abbreviation())),
    field("T State", "STATE", |r| text(r.job.state().name())),
    field("u UserName", "USER", |r| text(&r.job.owner.name)),
    field("U UserID", "UID", |r| number(r.job.owner.uid)),
    field("V SubmitTime", "SUBMIT_TIME", |r| instant(Some(r.job.submitted), "")),
    field("x ExcNodes", "EXC_NODES", |r| text(hostlist::compress(&r.job.spec.request.excluded))),
    field("Z WorkDir", "WORK_DIR", |r| text(&r.job.spec.work_dir)),
    field("cpus-per-task", "CPUS_PER_TASK", |r| number(r.job.spec.request.task_cpus())),
    field("NumTasks", "TASKS", |r| number(summary::tasks(&r.job))),
    field("Requeue", "REQUEUE", |r| number(r.job.is_requeueable())),
    field("RestartCnt", "RESTART_COUNT", |r| number(r.job.restarts)),
    field("StdIn", "STDIN", |r| text(or_null(summary::files(&r.job).map(|[stdin, ..]| stdin)))),
    field("StdOut", "STDOUT", |r| text(or_null(summary::files(&r.job).map(|[_, stdout, _]| stdout)))),
    field("StdErr", "STDERR", |r| text(or_null(summary::files(&r.job).map(|[.., stderr]| stderr)))),
    field("tres-alloc", "TRES_ALLOC", |r| text(trackable(summary::resources(&r.job), summary::nodes(&r.job) as usize))),
];

/// What is left of `limit` after `spent` seconds.
fn clock(limit: TimeLimit, spent: u64) -> Cell {
    let left = limit.duration().map(|limit| limit.as_secs().saturating_sub(spent));
    left.map_or_else(|| ranked(u64::MAX, "UNLIMITED"), |left| ranked(left, short_clock(left)))
}

/// Of a job that is completing, the nodes that it still waits for.
fn nodes_in_use(job: &Job) -> String {
    if job.state().has_ended() { job.node_list() } else { hostlist::compress(job.occupied().map(|share| &share.node)) }
}

struct StepRow {
    job: Rc<Job>,
    step: Step,
    now: Timestamp,
}

const STEP_FIELDS: &[Field<StepRow>] = &[
    field("A NumTasks", "TASKS", |r| number(r.step.tasks())),
    field("i StepID", "STEPID", |r| ranked(r.job.id.0, format!("{}.{}", r.job.id, r.step.id))),
    field("j StepName Name", "NAME", |r| text(&r.step.name)),
    field("M TimeUsed", "TIME", |r| ranked(r.step.elapsed_seconds(r.now), short_clock(r.step.elapsed_seconds(r.now)))),
    field("N NodeList Nodes", "NODELIST", |r| text(r.step.node_list())),
    field("P Partition", "PARTITION", |r| text(&r.job.spec.partition)),
    field("S StartTime", "START_TIME", |r| instant(Some(r.step.started), "")),
    field("u UserName", "USER", |r| text(&r.job.owner.name)),
    field("U UserID", "UID", |r| number(r.job.owner.uid)),
];

pub async fn run(arguments: &[OsString]) -> Outcome {
    let mut options = Options::default();
    SYNTAX.refuse_operands(&SYNTAX.read(arguments, &mut options)?)?;
    let jobs = find_jobs(options.filter.clone()).await.map_err(|failure| failure.led_by("slurm_load_jobs error"))?;
    let now = now();
    let table = if options.steps {
        let steps =
            |job: Rc<Job>| job.steps().to_vec().into_iter().map(move |step| StepRow { job: job.clone(), step, now });
        let rows = jobs.into_iter().map(Rc::new).flat_map(steps).collect();
        options.render(STEP_FIELDS, rows, "%.15i %.8j %.9P %.8u %.9M %N", "P,i")?
    } else {
        let usual = match options.long {
            true => "%.18i %.9P %.8j %.8u %.8T %.10M %.9l %.6D %R",
            false => "%.18i %.9P %.8j %.8u %.2t %.10M %.6D %R",
        };
        options.render(JOB_FIELDS, jobs.into_iter().map(|job| JobRow { job, now }).collect(), usual, "P,t,-Q")?
    };
    let date = if options.long && !options.no_header { date_line() } else { String::new() };
    print(date + &table).map(|()| 0)
}

async fn find_jobs(mut filter: JobFilter) -> Result<Vec<Job>, Failure> {
    let client = Client::new()?;
    if filter.states.iter().any(|state| state.has_ended()) {
        filter.ended_since = Some(if filter.ids.is_empty() { now() - RECENT } else { Timestamp(0) });
    }
    let jobs = client.jobs(filter.clone()).await?;
    // As in Slurm, an unknown id is an error only where it is the only one.
    if jobs.is_empty() && filter.ids.len() == 1 && client.jobs(JobFilter::by_ids(filter.ids)).await?.is_empty() {
        return Err(Refusal::UnknownJob.into());
    }
    Ok(jobs)
}

impl Options {
    fn render<R>(
        &self,
        fields: &[Field<R>],
        mut rows: Vec<R>,
        usual_format: &str,
        usual_order: &str,
    ) -> Result<String, Failure> {
        let format = self.format.clone().unwrap_or_else(|| Format::Letters(usual_format.into()));
        let layout =
            format.layout(fields).map_err(|error| Failure::new(error).within("Invalid job format specification"))?;
        let order = self.sort.as_deref().unwrap_or(usual_order);
        table::sort(&mut rows, fields, order)
            .map_err(|error| Failure::new(error).within("Invalid sort specification"))?;
        Ok(layout.render(&rows, !self.no_header))
    }
}
