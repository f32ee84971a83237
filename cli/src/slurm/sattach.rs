//! `sattach`: shares the streams of a step that runs, without disturbing its `srun`.

use std::ffi::OsString;
use std::io::Read;

use drover_model::api::{JobFilter, Visit};
use drover_model::tasks::{Access, FromTasks, Interjection, TaskEvent, ToTasks};
use drover_model::text::{joined, whole_number};
use drover_model::{JobId, Refusal, SpellingError, Step, StepId};
use tokio::sync::mpsc;

use super::job_options::with_chosen_status;
use super::selector::{Selector, StepName};
use super::task_streams::{Broadcast, Manner, News, Printer, RawTerminal, Writer};
use crate::client::{Client, NodeCall};
use crate::failure::{Failure, Outcome};
use crate::options::{Syntax, help, opt, set};
use crate::output::{complain, print};
use crate::signals::Signals;

#[derive(Clone, Copy, Default)]
pub struct Settings {
    input_rank: Option<u32>,
    output_rank: Option<u32>,
    error_rank: Option<u32>,
    label: bool,
    layout: bool,
    pty: bool,
    quiet: bool,
    verbose: bool,
}

pub const SYNTAX: Syntax<Settings> = Syntax {
    usage: "sattach [OPTION...] JOB.STEP",
    options: &[&[
        opt("--error-filter=RANK", "show only this task's errors", |o, v| set(&mut o.error_rank, rank(v)?)),
        opt("--input-filter=RANK", "send input to this task alone", |o, v| set(&mut o.input_rank, rank(v)?)),
        opt("-l, --label", "put the rank before each line", |o, _| set(&mut o.label, true)),
        opt("--layout", "only print where the tasks run", |o, _| set(&mut o.layout, true)),
        opt("--output-filter=RANK", "show only this task's output", |o, v| set(&mut o.output_rank, rank(v)?)),
        opt("--pty", "share the first task's terminal", |o, _| set(&mut o.pty, true)),
        opt("-Q, --quiet", "print only errors", |o, _| set(&mut o.quiet, true)),
        help("-u, --usage"),
        opt("-v, --verbose", "say which nodes are joined", |o, _| set(&mut o.verbose, true)),
    ]],
    unimplemented: &[],
    variables: "",
    stops_at_operand: false,
    misuse_status: 1,
};

pub fn outline() -> clap::Command {
    SYNTAX.outline()
}

fn rank(text: &str) -> Result<Option<u32>, SpellingError> {
    whole_number(text).map(Some).ok_or_else(|| SpellingError::new(text, "a task's number"))
}

pub async fn run(arguments: &[OsString]) -> Outcome {
    with_chosen_status(attach(arguments).await)
}

/// The one job that a selector names, which for an array's element has an id of its own.
pub async fn resolve(selector: &Selector, client: &Client) -> Result<(JobId, Option<StepId>), Failure> {
    let step = match selector.step {
        Some(StepName::Foreign(_)) => return Err(Refusal::UnknownJob.into()),
        Some(StepName::Id(step)) => Some(step),
        None => None,
    };
    if selector.job.indices.is_none() {
        return Ok((selector.job.id, step));
    }
    match client.jobs(JobFilter::naming(vec![selector.job.clone()])).await?.as_slice() {
        [job] => Ok((job.id, step)),
        _ => Err(Refusal::UnknownJob.into()),
    }
}

async fn attach(arguments: &[OsString]) -> Outcome {
    let mut settings = Settings::default();
    let operands = SYNTAX.read(arguments, &mut settings)?;
    let named = match operands.as_slice() {
        [word] => word.to_str().and_then(|word| word.parse::<Selector>().ok()),
        _ => None,
    };
    let named = named.filter(|named| matches!(named.step, Some(StepName::Id(StepId::Number(_)))));
    let named = named.ok_or(Failure::new("Failed to parse stepid from command line options; give one such as 12.0"))?;
    let client = Client::new()?;
    let visit = async {
        let (job, step) = resolve(&named, &client).await?;
        Ok(client
            .visit(Visit { job, step, access: if settings.layout { Access::Measure } else { Access::Watch } })
            .await?)
    };
    let grant = visit.await.map_err(|failure: Failure| failure.within("Could not get job step info"))?;
    let step = &grant.step;
    if settings.layout {
        return print(layout(step)).map(|()| 0);
    }
    let filters = [settings.input_rank, settings.output_rank, settings.error_rank];
    if let Some(rank) = filters.into_iter().flatten().find(|rank| *rank >= step.tasks()) {
        return Err(Failure::new(format!("step {named} has no task {rank}")));
    }
    if settings.verbose && !settings.quiet {
        complain(format_args!("sattach: joining step {named} on {}", step.node_list()));
    }

    let (mut signals, mut nodes) = (Signals::listen()?, Broadcast::default());
    let (events, printed) = mpsc::channel(64);
    for (index, call) in signals.unless_ended(client.call_nodes(&grant)).await? {
        let (input, queued) = mpsc::unbounded_channel();
        nodes.0.push(input);
        tokio::spawn(follow(settings, index, call, queued, events.clone()));
    }
    drop(events);
    let terminal = settings.pty.then(RawTerminal::enter).flatten();
    std::thread::spawn(move || forward_input(&nodes, settings.input_rank.or(settings.pty.then_some(0))));
    let manner = Manner { command: "sattach", is_raw: terminal.is_some(), ..Manner::default() };
    let printer = Printer::new(step, Writer::new(step, settings.label, settings.pty)?, manner, Broadcast::default());
    signals.unless_ended(async { Ok(tokio::task::spawn_blocking(move || printer.run(printed)).await?) }).await
}

fn layout(step: &Step) -> String {
    let line = |(index, share): (usize, &drover_model::StepShare)| {
        format!("\tNode {index} ({}), {} task(s): {} \n", share.node, share.ranks.len(), joined(&share.ranks, " "))
    };
    let nodes: String = step.shares.iter().enumerate().map(line).collect();
    format!("Job step layout:\n\t{} tasks, {} nodes ({})\n\n{nodes}", step.tasks(), step.shares.len(), step.node_list())
}

/// The end of this input is not the end of the tasks', which belongs to their srun.
fn forward_input(nodes: &Broadcast, rank: Option<u32>) {
    let mut buffer = [0; 4096];
    while let Ok(count @ 1..) = std::io::stdin().read(&mut buffer) {
        nodes.send(&ToTasks::Interject(Interjection { rank, data: buffer[..count].to_vec() }));
    }
}

async fn follow(
    settings: Settings,
    index: usize,
    mut call: NodeCall,
    mut input: mpsc::UnboundedReceiver<ToTasks>,
    events: mpsc::Sender<(usize, News)>,
) {
    let last = loop {
        let event = tokio::select! {
            Some(message) = input.recv() => {
                call.send(message);
                continue;
            }
            message = call.next() => match message {
                Ok(FromTasks::Event(numbered)) => numbered.event,
                Ok(_) => continue,
                Err(status) => break News::Lost(drover_transport::describe(&status)),
            },
        };
        match &event {
            TaskEvent::Done => break News::Event(event),
            TaskEvent::Output(output) if !settings.shows(output.rank, output.is_stderr) => {}
            _ => drop(events.send((index, News::Event(event))).await),
        }
    };
    events.send((index, last)).await.ok();
}

impl Settings {
    fn shows(&self, rank: u32, is_stderr: bool) -> bool {
        let filter = if is_stderr { self.error_rank } else { self.output_rank };
        filter.is_none_or(|wanted| wanted == rank)
    }
}
