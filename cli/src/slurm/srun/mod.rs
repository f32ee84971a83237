//! `srun`: runs a program as a step, within the job that it is called from or in one that it makes for itself.

mod allot;
mod ends;
mod input;
mod interrupts;
mod multi_prog;
mod options;
mod stream;
mod work;

use std::ffi::OsString;
use std::time::Duration;

pub use allot::surrounding_job;
use drover_model::JobSpec;
use drover_model::mpi::Mpi;
use drover_model::tasks::{Attach, Program, Route};
use ends::Ends;
pub use options::SYNTAX;
pub use options::outline;
use stream::NodeStream;
use tokio::sync::mpsc;
use work::Work;

use super::job_options::{Command, JobOptions, Reading, try_out, with_chosen_status};
use super::sbcast::Destination;
use super::task_streams::{Broadcast, Manner, Printer, RawTerminal, follow_resizes, terminal_size};
use crate::client::{Client, JobWatch};
use crate::failure::{Failure, Outcome};
use crate::output::print;
use crate::signals::Signals;

pub async fn run(arguments: &[OsString]) -> Outcome {
    with_chosen_status(allot_and_run(arguments).await)
}

async fn allot_and_run(arguments: &[OsString]) -> Outcome {
    let Reading { mut options, inherited, command_line } = Reading::new(Command::Srun, &SYNTAX, arguments)?;
    if options.step.lists_mpi {
        let names: String = Mpi::ALL.iter().map(|mpi| format!("\t{}\n", mpi.name())).collect();
        return print(format!("MPI plugin types are...\n{names}")).map(|()| 0);
    }
    let mut words = command_line.operands.clone();
    // A trial needs no program.
    words.extend((options.test_only && words.is_empty()).then(|| "srun".into()));
    let work = settle(&mut options, words, inherited.tasks)?;
    let mut spec = options.complete_spec(&work.executable().file_name().unwrap_or_default().to_string_lossy())?;
    spec.command = Some(work.executable().to_string_lossy().into());

    let (client, mut signals) = (Client::new()?, Signals::listen()?);
    options.named_cluster(&client).await?;
    if options.test_only {
        return try_out(Command::Srun, &client, options.submission(spec, None)?).await;
    }
    let (grant, mut watch) = match surrounding_job(options.step.job)? {
        Some(job) => {
            allot::warn_of_job_options(&options, command_line.long_names());
            signals.unless_ended(allot::within(job, &client, &options, &spec, inherited)).await?
        }
        None => allot::alone(&client, &options, &spec, &mut signals).await?,
    };
    let launch = Launch { client, ends: Ends { options: &options, grant: &grant }, work, watch: watch.clone() };
    let outcome = launch.run(&spec, &mut signals).await;
    // The controller frees a step that never ran when its srun leaves, provided that it has seen that srun arrive.
    if outcome.is_err() && matches!(watch.latest(), Ok(None)) {
        tokio::time::timeout(Duration::from_secs(2), watch.next()).await.ok();
    }
    outcome
}

/// Reads the files that options name, and refuses what can be before any node is taken.
fn settle(options: &mut JobOptions, words: Vec<OsString>, inherited_tasks: Option<u32>) -> Result<Work, Failure> {
    if options.step.pty && [&options.input, &options.output, &options.error].iter().any(|file| file.is_some()) {
        return Err(Failure::new("--input, --output and --error are incompatible with --pty"));
    }
    if options.step.pty && terminal_size().is_none() {
        options.warn("Not using a pseudo-terminal, disregarding --pty option");
        options.step.pty = false;
    }
    let work = Work::new(options, words)?;
    if let Some(plan) = &work.plan {
        let request = &mut options.spec.request;
        request.tasks = request.tasks.or(plan.tasks().filter(|tasks| Some(*tasks) != inherited_tasks));
        request.tasks.map_or(Ok(()), |tasks| plan.check(tasks))?;
    }
    allot::settle_hosts(options).map(|()| work)
}

/// A step that has been granted.
struct Launch<'a> {
    client: Client,
    ends: Ends<'a>,
    work: Work,
    watch: JobWatch,
}

impl Launch<'_> {
    async fn run(&self, spec: &JobSpec, signals: &mut Signals) -> Outcome {
        let options = self.ends.options;
        let program = self.work.program(&self.ends, spec)?;
        let prepare = async {
            if let Some(prolog) = &options.step.prolog {
                self.work.run_hook(prolog, "prolog_srun", &program).await?;
            }
            self.work.broadcast(&self.client, spec.work_dir.as_ref(), &self.ends).await
        };
        let copy = signals.unless_ended(prepare).await?;
        let status = self.run_tasks(&program, copy, signals).await?;
        if let Some(epilog) = &options.step.epilog
            && let Err(failure) = signals.unless_ended(self.work.run_hook(epilog, "epilog_srun", &program)).await
        {
            options.warn(failure.message);
        }
        Ok(status)
    }

    async fn run_tasks(&self, program: &Program, copy: Option<Destination<'_>>, signals: &mut Signals) -> Outcome {
        let Ends { options, grant } = self.ends;
        let (controls, queues): (Vec<_>, Vec<_>) = grant.tickets.iter().map(|_| mpsc::unbounded_channel()).unzip();
        let nodes = Broadcast(controls);
        let writer = self.ends.open_outputs(program)?;
        let terminal = program.terminal.and_then(|_| RawTerminal::enter());
        terminal.iter().try_for_each(|_| follow_resizes(nodes.clone()))?;
        let pace = input::Pace::new(grant.tickets.len());
        if !matches!(program.stdin, Route::File(_)) {
            input::forward(self.ends.input_file(program), nodes.clone(), pace.clone())?;
        }

        let (events, printed) = mpsc::channel(64);
        for (index, ((ticket, share), controls)) in grant.tickets.iter().zip(&grant.step.shares).zip(queues).enumerate()
        {
            let program = self.work.for_node(program, &self.ends, index, copy.as_ref());
            let stream = NodeStream {
                client: self.client.clone(),
                index,
                node: share.node.clone(),
                address: ticket.address,
                attempt: grant.job.attempt_id(),
                step: grant.step.id,
                attach: Attach { credential: ticket.credential.clone(), program },
                watch: self.watch.clone(),
                events: events.clone(),
                pace: pace.clone(),
            };
            tokio::spawn(stream.run(controls));
        }
        drop(events);

        let (kills_on_bad_exit, wait) = (options.step.kill_on_bad_exit, options.step.wait);
        let manner = Manner { command: "srun", is_raw: terminal.is_some(), kills_on_bad_exit, wait };
        let printer = Printer::new(&grant.step, writer, manner, nodes.clone());
        tokio::select! {
            status = tokio::task::spawn_blocking(move || printer.run(printed)) => Ok(status?),
            status = interrupts::forward(signals, &nodes, options.step.on_interrupt) => Ok(status),
        }
    }
}
