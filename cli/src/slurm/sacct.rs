//! `sacct`: lists the records of jobs and their steps.

use std::ffi::OsString;
use std::rc::Rc;

use drover_model::api::{HistoryQuery, JobFilter, JobRecord};
use drover_model::time::long_clock;
use drover_model::{Cause, Job, JobId, JobState, Resources, SpellingError, Step, StepId, TimeLimit, Timestamp};
use drover_transport::now;
use jiff::tz::TimeZone;

use super::summary;
use crate::client::Client;
use crate::failure::{Failure, Outcome};
use crate::options::values::{job_states, own_uid, some_nodes, some_words};
use crate::options::{Syntax, add, opt, set};
use crate::output::{print, trackable};
use crate::table::{Cell, Field, Layout, instant, number, text};

#[derive(Default)]
struct Options {
    filter: JobFilter,
    selected: Vec<(JobId, Option<StepId>)>,
    format: Vec<String>,
    /// Whether each line ends in the delimiter, if there is one.
    parsable: Option<bool>,
    delimiter: Option<String>,
    all_users: bool,
    duplicates: bool,
    list_fields: bool,
    no_header: bool,
    no_steps: bool,
}

const SYNTAX: Syntax<Options> = Syntax {
    usage: "sacct [OPTION...]",
    options: &[&[
        opt("-A, --accounts=LIST", "only jobs of these accounts", |o, v| add(&mut o.filter.accounts, some_words(v)?)),
        opt("-X, --allocations", "jobs only, without steps", |o, _| set(&mut o.no_steps, true)),
        opt("-a, --allusers", "everybody's jobs", |o, _| set(&mut o.all_users, true)),
        opt("-b, --brief", "only id, state and exit code", |o, _| {
            set(&mut o.format, vec!["JobID,State,ExitCode".into()])
        }),
        opt("--delimiter=TEXT", "what -p and -P put between fields", |o, v| set(&mut o.delimiter, Some(v.into()))),
        opt("-D, --duplicates", "also attempts that were requeued", |o, _| set(&mut o.duplicates, true)),
        opt("-E, --endtime=TIME", "only jobs submitted by then", |o, v| {
            set(&mut o.filter.submitted_until, Some(time(v)?))
        }),
        opt("-o, --format=FIELDS", "columns, as JobID,JobName%30", |o, v| add(&mut o.format, vec![v.into()])),
        opt("-e, --helpformat", "list the fields", |o, _| set(&mut o.list_fields, true)),
        opt("-j, --jobs=LIST", "only these jobs or steps", |o, v| {
            add(&mut o.selected, some_words(v)?.iter().map(|word| job_or_step(word)).collect::<Result<_, _>>()?)
        }),
        opt("--name=LIST", "only jobs with these names", |o, v| add(&mut o.filter.names, some_words(v)?)),
        opt("-N, --nodelist=NODES", "only jobs that ran on these nodes", |o, v| {
            set(&mut o.filter.nodes, some_nodes(v)?)
        }),
        opt("-n, --noheader", "no titles", |o, _| set(&mut o.no_header, true)),
        opt("-p, --parsable", "a | after each field", |o, _| set(&mut o.parsable, Some(true))),
        opt("-P, --parsable2", "a | between fields", |o, _| set(&mut o.parsable, Some(false))),
        opt("-r, --partition=LIST", "only jobs in these partitions", |o, v| {
            add(&mut o.filter.partitions, some_words(v)?)
        }),
        opt("-S, --starttime=TIME", "only jobs not over by then (default: midnight)", |o, v| {
            set(&mut o.filter.ended_since, Some(time(v)?))
        }),
        opt("-s, --state=LIST", "only jobs in these states", |o, v| add(&mut o.filter.states, job_states(v)?)),
        opt("-u, --user=LIST", "only jobs of these users", |o, v| add(&mut o.filter.users, some_words(v)?)),
    ]],
    unimplemented: &[
        "allclusters/L associations/x batch-script/B clusters/M completion/c constraints/C env-vars federation \
        file/f flags/F gid/g group json local long/l ncpus/I nnodes/i noconvert qos/q reason/R timelimit-max/K \
        timelimit-min/k truncate/T uid units use-local-uid verbose/v wckeys/W whole-hetjob yaml",
    ],
    variables: "",
    stops_at_operand: false,
    misuse_status: 1,
};

fn time(text: &str) -> Result<Timestamp, SpellingError> {
    Timestamp::parse(text, now(), &TimeZone::system())
}

/// `12` or `12.0`.
pub fn job_or_step(text: &str) -> Result<(JobId, Option<StepId>), SpellingError> {
    match text.split_once('.') {
        Some((job, step)) => Ok((job.parse()?, Some(step.parse()?))),
        None => Ok((text.parse()?, None)),
    }
}

struct Row {
    cluster: Rc<str>,
    job: Rc<Job>,
    /// `None` in the row of the job itself.
    step: Option<Step>,
    now: Timestamp,
}

impl Row {
    /// For fields that are blank in a step's row.
    fn of_job(&self, cell: fn(&Job) -> Cell) -> Cell {
        self.either(cell, |_| text(""))
    }

    fn either(&self, of_job: impl Fn(&Job) -> Cell, of_step: impl Fn(&Step) -> Cell) -> Cell {
        self.step.as_ref().map_or_else(|| of_job(&self.job), of_step)
    }

    fn id(&self) -> Cell {
        self.either(|job| text(job.id), |step| text(format!("{}.{}", self.job.id, step.id)))
    }

    fn cpus(&self) -> u32 {
        self.step.as_ref().map_or_else(|| summary::resources(&self.job).cpus, Step::cpus)
    }

    fn elapsed(&self) -> u64 {
        self.step.as_ref().map_or_else(|| self.job.elapsed_seconds(self.now), |step| step.elapsed_seconds(self.now))
    }

    fn nodes(&self) -> Cell {
        self.either(|job| number(summary::nodes(job)), |step| number(step.shares.len() as u64))
    }
}

/// Accounting has no COMPLETING: until its nodes are cleared, a job's end is not final.
fn state(job: &Job) -> Cell {
    match (job.state(), job.cause()) {
        (JobState::Completing, _) => text(JobState::Running.name()),
        (_, Some(Cause::Cancelled(uid))) => text(format!("CANCELLED by {uid}")),
        (state, _) => text(state.name()),
    }
}

fn step_resources(step: &Step) -> Cell {
    let gpus = step.shares.iter().map(|share| share.gpus.len() as u32).sum();
    text(trackable(Resources { cpus: step.cpus(), gpus, ..Resources::default() }, step.shares.len()))
}

const fn column(title: &'static str, width: i32, cell: fn(&Row) -> Cell) -> Field<Row> {
    Field { names: title, title, width, cell }
}

const FIELDS: &[Field<Row>] = &[
    column("Account", 10, |r| text(r.job.spec.account.as_deref().unwrap_or_default())),
    column("AllocCPUS", 10, |r| number(r.cpus())),
    column("AllocNodes", 10, Row::nodes),
    column("AllocTRES", 10, |r| {
        r.either(|job| text(trackable(summary::allocated(job), job.shares().len())), step_resources)
    }),
    column("Cluster", 10, |r| text(&r.cluster)),
    column("Comment", 14, |r| r.of_job(|job| text(job.spec.comment.as_deref().unwrap_or_default()))),
    column("Constraints", 19, |r| {
        r.of_job(|job| text(job.spec.request.constraint.clone().map(String::from).unwrap_or_default()))
    }),
    column("CPUTime", 10, |r| text(long_clock(r.elapsed() * u64::from(r.cpus())))),
    column("CPUTimeRAW", 10, |r| number(r.elapsed() * u64::from(r.cpus()))),
    column("DerivedExitCode", 15, |r| {
        r.of_job(|job| text(job.attempt.as_ref().map(|attempt| attempt.derived_exit).unwrap_or_default()))
    }),
    column("Elapsed", 10, |r| text(long_clock(r.elapsed()))),
    column("ElapsedRaw", 10, |r| number(r.elapsed())),
    column("End", 19, |r| {
        r.either(
            |job| instant(job.ended().filter(|_| job.state().has_ended()), "Unknown"),
            |step| instant(step.ended(), "Unknown"),
        )
    }),
    column("ExitCode", 8, |r| r.either(|job| text(job.exit()), |step| text(step.exit))),
    column("GID", 6, |r| r.of_job(|job| number(job.owner.gid))),
    column("Group", 9, |r| r.of_job(|job| text(summary::group_name(job)))),
    column("JobID", -12, Row::id),
    column("JobIDRaw", -12, Row::id),
    column("JobName", 10, |r| r.either(|job| text(&job.spec.name), |step| text(&step.name))),
    column("NCPUS", 10, |r| number(r.cpus())),
    column("NNodes", 8, Row::nodes),
    column("NodeList", 15, |r| {
        r.either(
            |job| text(if job.attempt.is_some() { job.node_list() } else { "None assigned".into() }),
            |step| text(step.node_list()),
        )
    }),
    column("NTasks", 8, |r| r.either(|_| text(""), |step| number(step.tasks()))),
    column("Partition", 10, |r| r.of_job(|job| text(&job.spec.partition))),
    column("Reason", 22, |r| r.of_job(|job| text(job.reason_name()))),
    column("ReqCPUS", 8, |r| r.either(|job| number(job.spec.request.min_cpus()), |step| number(step.cpus()))),
    column("ReqMem", 10, |r| r.of_job(|job| text(summary::requested(job).memory))),
    column("ReqNodes", 8, |r| r.either(|job| number(job.spec.request.min_nodes()), |_| r.nodes())),
    column("ReqTRES", 10, |r| {
        r.of_job(|job| text(trackable(summary::requested(job), job.spec.request.min_nodes() as usize)))
    }),
    column("Restarts", 8, |r| r.of_job(|job| number(job.restarts))),
    column("Start", 19, |r| r.either(|job| instant(job.started(), "Unknown"), |step| instant(Some(step.started), ""))),
    column("State", 10, |r| r.either(state, |step| text(step.state().name()))),
    column("Submit", 19, |r| r.either(|job| instant(Some(job.submitted), ""), |step| instant(Some(step.started), ""))),
    column("SystemComment", 14, |r| r.of_job(|job| text(job.cause().and_then(Cause::detail).unwrap_or_default()))),
    column("Timelimit", 10, |r| r.of_job(|job| text(job.time_limit()))),
    column("TimelimitRaw", 12, |r| {
        r.of_job(
            |job| if let TimeLimit::Minutes(minutes) = job.time_limit() { number(minutes) } else { text("UNLIMITED") },
        )
    }),
    column("UID", 6, |r| r.of_job(|job| number(job.owner.uid))),
    column("User", 9, |r| r.of_job(|job| text(&job.owner.name))),
    column("WorkDir", 20, |r| r.of_job(|job| text(&job.spec.work_dir))),
];

pub async fn run(arguments: &[OsString]) -> Outcome {
    let mut options = Options::default();
    SYNTAX.refuse_operands(&SYNTAX.read(arguments, &mut options)?)?;
    if options.list_fields {
        return print(FIELDS.iter().map(|field| format!("{}\n", field.title)).collect::<String>()).map(|()| 0);
    }
    let format =
        Some(options.format.join(",")).filter(|format| !format.is_empty()).or(std::env::var("SACCT_FORMAT").ok());
    let format = format.as_deref().unwrap_or("JobID,JobName,Partition,Account,AllocCPUS,State,ExitCode");
    let mut layout =
        Layout::ruled(FIELDS, format).map_err(|error| Failure::new(error).within("Invalid field requested"))?;
    if let Some(ends_line) = options.parsable {
        layout = layout.delimited(options.delimiter.as_deref().unwrap_or("|"), ends_line);
    }

    let client = Client::new()?;
    let shows_cluster = layout.columns.iter().any(|column| column.field.title == "Cluster");
    let cluster: Rc<str> = if shows_cluster { client.cluster().await?.name.into() } else { "".into() };
    let (mut rows, now) = (Vec::new(), now());
    for JobRecord { job, steps } in client.history(options.query()?).await? {
        let job = Rc::new(job);
        let parts =
            [None].into_iter().chain(steps.into_iter().map(Some)).filter(|step| options.selects(job.id, step.as_ref()));
        rows.extend(parts.map(|step| Row { cluster: cluster.clone(), job: job.clone(), step, now }));
    }
    print(layout.render(&rows, !options.no_header)).map(|()| 0)
}

impl Options {
    fn query(&self) -> Result<HistoryQuery, Failure> {
        let mut filter = JobFilter { ids: self.selected.iter().map(|(job, _)| *job).collect(), ..self.filter.clone() };
        filter.ended_since =
            filter.ended_since.or(Some(if filter.ids.is_empty() { time("midnight")? } else { Timestamp(0) }));
        if filter.users.is_empty() && filter.ids.is_empty() && !self.all_users && !nix::unistd::geteuid().is_root() {
            filter.users.push(own_uid());
        }
        if filter.states.contains(&JobState::Running) {
            filter.states.push(JobState::Completing);
        }
        Ok(HistoryQuery { filter, with_steps: !self.no_steps, with_earlier_attempts: self.duplicates })
    }

    fn selects(&self, job: JobId, step: Option<&Step>) -> bool {
        let mut wanted = self.selected.iter().filter(|(id, _)| *id == job).map(|(_, step)| *step);
        self.selected.is_empty() || wanted.any(|wanted| wanted.is_none() || wanted == step.map(|step| step.id))
    }
}
