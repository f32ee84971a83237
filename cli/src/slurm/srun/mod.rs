//! `srun`: runs a program as a step, within the job that it is called from or in one that it makes for itself.

mod allot;
mod input;
mod interrupts;
mod printer;
mod stream;

use std::ffi::OsString;
use std::path::Path;
use std::time::Duration;

use drover_model::api::Grant;
use drover_model::filename::{self, Subject, varies_by_task};
use drover_model::tasks::{Attach, Program, Route, ToTasks};
use drover_model::text::whole_number;
use drover_model::variables::{self, pack};
use drover_model::{JobSpec, SpellingError, limits};
use stream::{Broadcast, NodeStream};
use tokio::sync::mpsc;

use super::job_options::{Command, HINTS, JobOptions, LAUNCH, Reading, SHARED, SHARED_UNIMPLEMENTED, current_umask};
use crate::client::{Client, JobWatch};
use crate::failure::{Failure, Outcome};
use crate::options::values::yes_or_no;
use crate::options::{Bad, Syntax, opt, set};
use crate::output::complain;
use crate::signals::Signals;

const SYNTAX: Syntax<JobOptions> = Syntax {
    usage: "srun [OPTION...] PROGRAM [ARGUMENT...]",
    options: &[
        SHARED,
        LAUNCH,
        HINTS,
        &[
            opt("--exact", "leave the job's other CPUs to other steps", |o, _| set(&mut o.step.exact, true)),
            opt("-I, --immediate[=SECONDS]", "give up unless resources are free by then", |o, v| {
                set(&mut o.step.immediate, Some(seconds(v)?))
            }),
            opt("--jobid=JOB", "run within this job", |o, v| set(&mut o.step.job, Some(v.parse()?))),
            opt("-K, --kill-on-bad-exit[=0|1]", "end the step when a task fails", |o, v| {
                set(&mut o.step.kill_on_bad_exit, v.is_empty() || yes_or_no(v)?)
            }),
            opt("-l, --label", "put the rank before each line", |o, _| set(&mut o.step.label, true)),
            opt("--mpi=none", "offer ranks no PMI (always so)", |_, v| match v {
                "none" => Ok(()),
                _ => Err(Bad::Value("only --mpi=none is implemented in Drover".into())),
            }),
            opt("--overlap", "share CPUs with other steps", |o, _| set(&mut o.step.overlap, true)),
            opt("-u, --unbuffered", "pass output on without waiting for whole lines", |o, _| {
                set(&mut o.step.unbuffered, true)
            }),
        ],
    ],
    unimplemented: &[
        SHARED_UNIMPLEMENTED,
        "accel-bind bcast bcast-exclude compress cpu-bind disable-status/X epilog external-launcher het-group \
         msg-timeout multi-prog no-allocate/Z preserve-env/E prolog pty quit-on-interrupt relative/r \
         send-libs slurmd-debug task-epilog task-prolog threads/T wait/W whole",
    ],
    variables: "SLURM_KILL_BAD_EXIT=kill-on-bad-exit SLURM_LABELIO=label SLURM_OVERLAP=overlap \
        SLURM_UNBUFFEREDIO=unbuffered SRUN_CPUS_PER_TASK=cpus-per-task SRUN_EXPORT_ENV=export",
    stops_at_operand: true,
    misuse_status: 255,
};

fn seconds(text: &str) -> Result<Duration, SpellingError> {
    let seconds = if text.is_empty() { Some(1) } else { whole_number::<u32>(text) };
    seconds
        .map(|seconds| Duration::from_secs(seconds.into()))
        .ok_or_else(|| SpellingError::new(text, "a number of seconds"))
}

pub async fn run(arguments: &[OsString]) -> Outcome {
    let Reading { options, command_line: given, .. } = Reading::new(Command::Srun, &SYNTAX, arguments)?;
    let executable = Path::new(given.operands.first().ok_or(Failure::new("No command given to execute"))?);
    let mut spec = options.complete_spec(&executable.file_name().unwrap_or_default().to_string_lossy())?;
    spec.command = Some(executable.to_string_lossy().into());
    let arguments = pack(given.operands.iter().map(|word| word.as_encoded_bytes()));
    let environment = options.exported(std::env::vars_os());
    limits::check_size("list of arguments", arguments.len(), limits::ENVIRONMENT)?;
    limits::check_size("environment", environment.len(), limits::ENVIRONMENT)?;

    let mut signals = Signals::listen()?;
    let client = Client::new()?;
    options.named_cluster(&client).await?;
    if options.test_only {
        return super::job_options::try_out(Command::Srun, &client, options.submission(spec, None)?).await;
    }
    let (grant, mut watch) = match allot::surrounding_job(&options)? {
        Some(job) => {
            allot::warn_of_job_options(given.long_names());
            signals.unless_ended(allot::within(job, &client, &options, &spec)).await?
        }
        None => allot::alone(&client, &options, &spec, &mut signals).await?,
    };
    let ends = Ends { options: &options, spec: &spec, grant: &grant };
    let program = Program {
        arguments,
        environment,
        variables: variables::for_step(&grant.cluster, &grant.job, &grant.step, &spec.request),
        work_dir: spec.work_dir.clone(),
        umask: current_umask(),
        job_name: grant.job.spec.name.clone(),
        stdin: ends.input_route(),
        stdout: ends.output_route(options.output.as_deref()),
        stderr: ends.output_route(options.error.as_deref().or(options.output.as_deref())),
        append: ends.appends(),
        ..Program::default()
    };
    let outcome = launch(&client, &ends, program, watch.clone(), signals).await;
    // The controller frees a step that never ran when its srun leaves, provided that it has seen that srun arrive.
    if outcome.is_err() && matches!(watch.latest(), Ok(None)) {
        tokio::time::timeout(Duration::from_secs(2), watch.next()).await.ok();
    }
    outcome
}

/// Decides where the tasks' streams begin and end: in srun's own, or in files that srun or the tasks open.
struct Ends<'a> {
    options: &'a JobOptions,
    spec: &'a JobSpec,
    grant: &'a Grant,
}

impl Ends<'_> {
    fn input_route(&self) -> Route {
        match self.options.input.as_deref() {
            None | Some("all") => Route::Srun,
            Some(text) => self.named_route(text, varies_by_task(text)),
        }
    }

    /// Labels are srun's work, so labelled output passes through it even where each task has its own file.
    fn output_route(&self, option: Option<&str>) -> Route {
        option.map_or(Route::Srun, |text| self.named_route(text, varies_by_task(text) && !self.options.step.label))
    }

    fn named_route(&self, text: &str, is_for_tasks_to_open: bool) -> Route {
        match (text, self.rank_named(text)) {
            ("none", _) => Route::File("/dev/null".into()),
            (_, Some(rank)) => Route::SrunForRank(rank),
            _ if is_for_tasks_to_open => Route::File(text.into()),
            _ => Route::Srun,
        }
    }

    fn rank_named(&self, text: &str) -> Option<u32> {
        whole_number(text).filter(|rank| *rank < self.grant.step.tasks())
    }

    /// The file that srun itself opens for a rank, or `None` if the option leaves the stream to srun's own or the task.
    fn file(&self, option: Option<&str>, route: &Route, node_index: usize, rank: u32) -> Option<std::path::PathBuf> {
        let pattern = option.filter(|pattern| *route == Route::Srun && *pattern != "all")?;
        let Grant { job, step, .. } = self.grant;
        let node = step.shares.get(node_index)?.node.as_str();
        let (job_name, user, node_index) = (&job.spec.name, &job.owner.name, node_index as u32);
        let subject = Subject { job: job.id, element: job.element(), job_name, user, step: step.id, node, node_index, rank };
        Some(Path::new(&self.spec.work_dir).join(filename::expand(pattern, &subject)))
    }

    fn appends(&self) -> bool {
        self.options.append.unwrap_or(self.grant.job.restarts > 0)
    }
}

async fn launch(client: &Client, ends: &Ends<'_>, program: Program, watch: JobWatch, mut signals: Signals) -> Outcome {
    let Ends { options, grant, .. } = ends;
    let (controls, queues): (Vec<_>, Vec<_>) = grant.tickets.iter().map(|_| mpsc::unbounded_channel()).unzip();
    let nodes = Broadcast(controls);
    let printer = printer::Printer::open(ends, &program, nodes.clone())?;
    let pace = input::Pace::new(grant.tickets.len());
    if !matches!(program.stdin, Route::File(_)) {
        input::forward(ends.file(options.input.as_deref(), &program.stdin, 0, 0), nodes.clone(), pace.clone())?;
    }

    let (events, printed) = mpsc::channel(64);
    for (index, (ticket, controls)) in grant.tickets.iter().zip(queues).enumerate() {
        let stream = NodeStream {
            client: client.clone(),
            index,
            node: grant.step.shares[index].node.clone(),
            address: ticket.address,
            attempt: grant.job.attempt_id(),
            step: grant.step.id,
            attach: Attach { credential: ticket.credential.clone(), program: program.clone() },
            watch: watch.clone(),
            events: events.clone(),
            pace: pace.clone(),
        };
        tokio::spawn(stream.run(controls));
    }
    drop(events);

    // A job of srun's own has the time limit itself.
    let step_limit =
        options.spec.time_limit.filter(|_| Some(grant.step.id) != grant.job.main_step()).and_then(|limit| limit.duration());
    if let Some(limit) = step_limit {
        let nodes = nodes.clone();
        tokio::spawn(async move {
            tokio::time::sleep(limit).await;
            complain("srun: error: the step has reached its time limit");
            nodes.send(&ToTasks::Stop);
        });
    }
    tokio::select! {
        status = tokio::task::spawn_blocking(move || printer.run(printed)) => Ok(status?),
        status = interrupts::forward(&mut signals, &nodes) => Ok(status),
    }
}
