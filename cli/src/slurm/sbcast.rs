//! `sbcast`: copies a file to every node of a job.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use drover_model::api::Visit;
use drover_model::filename::{self, Subject};
use drover_model::tasks::{Access, FileHeader, FromTasks, Input, NumberedEvent, TaskEvent, ToTasks, WINDOW};
use drover_model::text::{excerpt, whole_number};
use drover_model::{Exit, Job, JobId, NodeName, SpellingError, StepId, Timestamp};

use super::allocation::seconds;
use super::sattach::resolve;
use super::selector::Selector;
use super::srun::surrounding_job;
use crate::client::{Client, NodeCall};
use crate::failure::{Failure, Outcome};
use crate::options::{Syntax, hint, opt, set};
use crate::output::complain;

/// Slurm's status for what goes wrong before any node is asked.
const NOT_SENT: u8 = 255;
const LARGEST_BLOCK: u64 = WINDOW / 4;

pub struct Settings {
    pub target: Option<Selector>,
    pub replaces: bool,
    pub preserves: bool,
    pub block: u64,
    /// How long a node may take over a block.
    pub timeout: Duration,
    pub verbose: bool,
}

impl Default for Settings {
    fn default() -> Settings {
        let timeout = Duration::from_secs(300);
        Settings { target: None, replaces: false, preserves: false, block: LARGEST_BLOCK, timeout, verbose: false }
    }
}

pub const SYNTAX: Syntax<Settings> = Syntax {
    usage: "sbcast [OPTION...] SOURCE DESTINATION",
    options: &[&[
        opt("-f, --force", "replace a file that is there", |o, _| set(&mut o.replaces, true)),
        opt("-j, --jobid=JOB[.STEP]", "copy to the nodes of this job or step", |o, v| {
            set(&mut o.target, Some(v.parse()?))
        }),
        opt("-p, --preserve", "keep the file's times too", |o, _| set(&mut o.preserves, true)),
        opt("-s, --size=BYTES", "send blocks no larger than this, as 64k", |o, v| set(&mut o.block, block_size(v)?)),
        opt("-t, --timeout=SECONDS", "how long a node may take over a block", |o, v| set(&mut o.timeout, seconds(v)?)),
        opt("-v, --verbose", "say what was copied", |o, _| set(&mut o.verbose, true)),
        hint("-C, --compress[=TYPE]"),
        hint("-F, --fanout=N"),
        hint("--treewidth=N"),
    ]],
    unimplemented: &["exclude no-allocation/Z nodelist/w send-libs"],
    variables: "SBCAST_COMPRESS=compress SBCAST_EXCLUDE=exclude SBCAST_FANOUT=fanout SBCAST_FORCE=force \
        SBCAST_PRESERVE=preserve SBCAST_SEND_LIBS=send-libs SBCAST_SIZE=size SBCAST_TIMEOUT=timeout",
    stops_at_operand: false,
    misuse_status: 1,
};

pub fn outline() -> clap::Command {
    SYNTAX.outline()
}

fn block_size(text: &str) -> Result<u64, SpellingError> {
    let (digits, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let shift = ["", "k", "m"].iter().position(|known| unit.eq_ignore_ascii_case(known));
    let size = whole_number::<u32>(digits).zip(shift).map(|(count, shift)| u64::from(count) << (10 * shift));
    Ok(size.ok_or_else(|| SpellingError::new(text, "a size such as 512k or 8m"))?.clamp(1024, LARGEST_BLOCK))
}

pub async fn run(arguments: &[OsString]) -> Outcome {
    let mut settings = Settings::default();
    let operands = SYNTAX.read(arguments, &mut settings)?;
    let [source, destination] = operands.as_slice() else {
        return Err(Failure::new(format!("Need two file names, have {} names", operands.len())));
    };
    let client = Client::new()?;
    let (job, step) = match &settings.target {
        Some(target) => resolve(target, &client).await.map_err(|failure| failure.with_status(NOT_SENT))?,
        None => {
            (surrounding_job(None)?.ok_or(Failure::new("Need a job id to run this command. Give one with -j"))?, None)
        }
    };
    let pattern = destination.to_str().ok_or(Failure::new("the destination is not valid UTF-8"))?;
    let destination = Destination { job, step, dir: &std::env::current_dir()?, pattern };
    send(&client, Path::new(source), &destination, &settings).await.map(|()| 0)
}

/// A file on each node of a job or a step.
pub struct Destination<'a> {
    pub job: JobId,
    pub step: Option<StepId>,
    pub dir: &'a Path,
    /// A file name pattern, which may name a directory by ending in `/`.
    pub pattern: &'a str,
}

impl Destination<'_> {
    pub fn on(&self, job: &Job, node: &NodeName, node_index: usize) -> String {
        let step = self.step.unwrap_or(StepId::Batch);
        let subject = Subject { step, node: node.as_str(), node_index: node_index as u32, ..job.subject() };
        let is_dir = self.pattern.is_empty() || self.pattern.ends_with('/');
        let pattern = [self.pattern, if is_dir { "slurm_bcast_%J_%N" } else { "" }].concat();
        self.dir.join(filename::expand(&pattern, &subject)).display().to_string()
    }
}

pub async fn send(
    client: &Client,
    source: &Path,
    destination: &Destination<'_>,
    settings: &Settings,
) -> Result<(), Failure> {
    let unreadable = |error: io::Error| {
        Failure::new(error).within(format!("Can't read `{}`", source.display())).with_status(NOT_SENT)
    };
    let file = File::open(source).map_err(unreadable)?;
    let metadata = file.metadata().map_err(unreadable)?;
    let visit = Visit { job: destination.job, step: destination.step, access: Access::Files };
    let refused =
        |error| Failure::new(error).within(format!("Slurm job {} lookup error", destination.job)).with_status(NOT_SENT);
    let grant = client.visit(visit).await.map_err(refused)?;
    let kept = |time: io::Result<std::time::SystemTime>| time.ok().filter(|_| settings.preserves).map(Timestamp::from);

    let mut receivers = Vec::new();
    for (index, call) in client.call_nodes(&grant).await? {
        call.send(ToTasks::File(FileHeader {
            path: destination.on(&grant.job, &call.node, index),
            mode: metadata.permissions().mode(),
            replaces: settings.replaces,
            modified: kept(metadata.modified()),
            accessed: kept(metadata.accessed()),
        }));
        receivers.push(Receiver { call, taken: 0, timeout: settings.timeout });
    }
    let mut offset: u64 = 0;
    loop {
        let mut data = Vec::new();
        let count = (&file).take(settings.block).read_to_end(&mut data).map_err(unreadable)?;
        for receiver in &mut receivers {
            while offset.saturating_sub(receiver.taken) >= WINDOW && receiver.listen().await? {}
            receiver.call.send(ToTasks::Input(Input { offset, data: data.clone() }));
        }
        offset += count as u64;
        if count == 0 {
            break;
        }
    }
    for receiver in &mut receivers {
        while receiver.listen().await? {}
    }
    if settings.verbose {
        complain(format_args!(
            "sbcast: copied {offset} bytes to {} on {}",
            excerpt(destination.pattern),
            grant.step.node_list()
        ));
    }
    Ok(())
}

struct Receiver {
    call: NodeCall,
    taken: u64,
    timeout: Duration,
}

impl Receiver {
    /// Takes the node's next answer, and says whether more will come.
    async fn listen(&mut self) -> Result<bool, Failure> {
        let mut complaint = "the job has ended there".to_owned();
        loop {
            let status = match self.call.next_within(self.timeout).await? {
                FromTasks::InputTaken(taken) => {
                    self.taken = taken;
                    return Ok(true);
                }
                FromTasks::Event(NumberedEvent { event: TaskEvent::Notice(text), .. }) => {
                    complaint = text;
                    continue;
                }
                FromTasks::Event(NumberedEvent { event: TaskEvent::Exited(end), .. }) if end.exit == Exit::SUCCESS => {
                    return Ok(false);
                }
                FromTasks::Event(NumberedEvent { event: TaskEvent::Exited(end), .. }) => end.exit.code,
                _ => 1,
            };
            return Err(Failure::new(complaint).within(&self.call.node).with_status(status));
        }
    }
}
