//! `drover logs`: a batch job's output. It comes from the node that writes it, since a file of that name on this host
//! may be another.

use std::time::Duration;

use drover_model::api::JobFilter;
use drover_model::output::{CHUNK, OutputChunk, OutputTicket, OutputVisit};
use drover_model::{Job, JobRef, Refusal};
use drover_transport::describe;

use crate::client::Client;
use crate::failure::{Failure, Outcome};
use crate::output::{complain, print_foreign, write_out};

/// So many bytes are read again, to notice a file that has been written anew.
const OVERLAP: usize = 64;
/// What cannot be read may only be late, as is the file of a job that has just started.
const FAILURES_UNTOLD: u64 = 7;
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Arguments {
    /// Such as 12, or 12_3 for an element of an array
    job: JobRef,
    /// Go on printing until the job has ended, and wait for it to start
    #[arg(short, long)]
    follow: bool,
    /// Begin with the last COUNT lines
    #[arg(short = 'n', long, value_name = "COUNT")]
    lines: Option<usize>,
    /// The error file, where the job has one of its own
    #[arg(short, long = "stderr")]
    errors: bool,
}

pub async fn run(Arguments { job: named, follow, lines, errors }: Arguments) -> Outcome {
    let client = if follow { Client::new()?.never_giving_up() } else { Client::new()? };
    let mut job = find(&client, &named).await?;
    if follow && job.attempt.is_none() && !job.state().has_ended() {
        complain(format_args!("drover: job {named} has not started yet ({})", job.reason_name()));
    }
    let (mut reader, mut pause, mut failures) = (Reader { lines, ..Reader::default() }, SHORTEST_PAUSE, 0);
    loop {
        let (before, is_last) = (reader.offset, !follow || job.state().has_ended());
        let copied = match job.attempt {
            Some(_) => reader.copy(&Source::of(&client, &job, errors).await).await,
            None if is_last => {
                Err(Failure::new(format!("job {named} has not started: it is {}", job.state().name())).into())
            }
            None => Ok(()),
        };
        failures = if copied.is_ok() { 0 } else { failures + 1 };
        match copied {
            Err(Halt::Output(outcome)) => return outcome,
            Err(Halt::Input(failure)) if is_last => return Err(failure),
            Err(Halt::Input(failure)) if failures == FAILURES_UNTOLD => {
                failure.within("still trying").report("drover");
            }
            Ok(()) if is_last => return Ok(0),
            _ => {}
        }
        pause = if reader.offset == before { LONGEST_PAUSE.min(pause * 3 / 2) } else { SHORTEST_PAUSE };
        tokio::time::sleep(pause).await;
        job = find(&client, &named).await?;
    }
}

/// Why a copy did not reach the end of the file.
enum Halt {
    Input(Failure),
    /// Nobody reads any more, or nothing can be written.
    Output(Outcome),
}

impl From<Failure> for Halt {
    fn from(failure: Failure) -> Halt {
        Halt::Input(failure)
    }
}

async fn find(client: &Client, named: &JobRef) -> Result<Job, Failure> {
    let jobs = client.jobs(JobFilter { without_steps: true, ..JobFilter::naming(vec![named.clone()]) }).await?;
    match jobs.as_slice() {
        [] => Err(Refusal::UnknownJob.into()),
        [job, ..] if job.spec.batch.is_none() => Err(Failure::new(format!("job {named} is no batch job; try sattach"))),
        [job] if job.count() == 1 => Ok(job.clone()),
        [job, ..] => {
            let index = job.array.as_ref().map_or(0, |array| array.indices.first());
            Err(Failure::new(format!("{named} is an array; name one element, such as {}_{index}", job.family())))
        }
    }
}

struct Source<'a> {
    client: &'a Client,
    ticket: Result<OutputTicket, String>,
    path: String,
    is_own: bool,
}

impl Source<'_> {
    async fn of<'a>(client: &'a Client, job: &Job, is_stderr: bool) -> Source<'a> {
        let ticket = client.visit_output(OutputVisit { job: job.id, is_stderr }).await.map_err(|it| it.to_string());
        let [_, stdout, stderr] = job.files().unwrap_or_default();
        let is_own = job.owner.uid == nix::unistd::geteuid().as_raw();
        Source { client, ticket, path: if is_stderr { stderr } else { stdout }, is_own }
    }

    /// Where the node is away or the job is another's, a shared file system may still show the file.
    async fn read(&self, offset: u64) -> Result<OutputChunk, Failure> {
        let remote = match &self.ticket {
            Ok(ticket) => match self.client.read_output(ticket, offset).await {
                Ok(OutputChunk { failure: Some(why), .. }) => return Err(Failure::new(why).within(&ticket.node)),
                outcome => outcome.map_err(|status| describe(&status)),
            },
            Err(why) => Err(why.clone()),
        };
        remote.or_else(|why| match drover_nodeagent::read_part(&self.path, offset) {
            OutputChunk { failure: Some(here), .. } => Err(Failure::new(format!("{why}\non this host: {here}"))),
            chunk => Ok(chunk),
        })
    }
}

#[derive(Default)]
struct Reader {
    /// Until the first read.
    lines: Option<usize>,
    offset: u64,
    /// What comes just before the offset.
    last: Vec<u8>,
}

impl Reader {
    /// Prints up to the end that the file has now.
    async fn copy(&mut self, source: &Source<'_>) -> Result<(), Halt> {
        if let Some(count) = self.lines {
            (self.offset, self.lines) = (start_of_last(count, source).await?, None);
        }
        let mut end = None;
        while end.is_none_or(|end| self.offset < end) {
            let chunk = source.read(self.offset - self.last.len() as u64).await?;
            let Some(new) = chunk.data.strip_prefix(&self.last[..]).filter(|_| chunk.size >= self.offset) else {
                complain("drover: the file has been written anew");
                (*self, end) = (Reader::default(), None);
                continue;
            };
            let is_read = if source.is_own { write_out(new) } else { print_foreign(new) };
            if is_read != Ok(true) {
                return Err(Halt::Output(is_read.map(|_| 0)));
            }
            self.offset += new.len() as u64;
            self.last = chunk.data[chunk.data.len().saturating_sub(OVERLAP)..].into();
            end = if new.is_empty() { Some(0) } else { end.or(Some(chunk.size)) };
        }
        Ok(())
    }
}

/// The offset of the file's last `count` lines.
async fn start_of_last(mut count: usize, source: &Source<'_>) -> Result<u64, Failure> {
    let size = source.read(u64::MAX).await?.size;
    // The break that ends the last line begins no other.
    let mut end = size.saturating_sub(1);
    while end > 0 && count > 0 {
        let start = end.saturating_sub(CHUNK);
        let data = source.read(start).await?.data;
        for (at, _) in data.iter().enumerate().take((end - start) as usize).rev().filter(|(_, byte)| **byte == b'\n') {
            count -= 1;
            if count == 0 {
                return Ok(start + at as u64 + 1);
            }
        }
        end = start;
    }
    Ok(if count == 0 { size } else { 0 })
}
