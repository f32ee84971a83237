//! `seff`: how much of its CPUs and memory a job has used.

use std::ffi::OsString;

use drover_model::api::{HistoryQuery, JobFilter, JobRecord};
use drover_model::text::{joined, printable};
use drover_model::time::long_clock;
use drover_model::{JobRef, JobState, Memory, Step, Timestamp};
use serde::Serialize;
use serde_json::json;

use super::json::Notation;
use super::people::group_name;
use super::summary;
use crate::client::Client;
use crate::failure::{Failure, Outcome};
use crate::options::{Syntax, VERSION, opt, set};
use crate::output::{complain, print};

/// The exit status of Slurm's script for a job that it does not find.
const NOT_FOUND: u8 = 2;

#[derive(Default)]
struct Options {
    notation: Option<Notation>,
    wants_version: bool,
}

const SYNTAX: Syntax<Options> = Syntax {
    usage: "seff [OPTION...] JOB",
    options: &[&[
        opt("--json", "the figures, in seconds and bytes", |o, _| set(&mut o.notation, Some(Notation::Json))),
        opt("-v, --release", "the same as --version", |o, _| set(&mut o.wants_version, true)),
    ]],
    unimplemented: &["debug/d"],
    variables: "",
    stops_at_operand: false,
    misuse_status: 1,
};

pub fn outline() -> clap::Command {
    SYNTAX.outline()
}

pub async fn run(arguments: &[OsString]) -> Outcome {
    let mut options = Options::default();
    let operands = SYNTAX.read(arguments, &mut options)?;
    let named: JobRef = match operands.as_slice() {
        _ if options.wants_version => return print(VERSION).map(|()| 0),
        [job] => job.to_string_lossy().parse()?,
        _ => return Err(Failure::new("name one job, as in 'seff 12' or 'seff 12_3'")),
    };
    let client = Client::new()?;
    let query =
        HistoryQuery { filter: JobFilter::naming(vec![named.clone()]), with_steps: true, with_earlier_attempts: false };
    let mut records = client.history(query).await?;
    // As in Slurm, an array's id means the one element that has it.
    if named.indices.is_none() {
        records.retain(|record| record.job.id == named.id);
    }
    if records.is_empty() {
        complain("Job not found.");
        return Ok(NOT_FOUND);
    }
    let (cluster, now) = (client.site().await?.name, drover_transport::now());
    let jobs = Vec::from_iter(records.iter().map(|record| Efficiency::of(record, now)));
    print(match options.notation {
        Some(notation) => notation.document(&cluster, "seff", json!({ "jobs": jobs })),
        None => joined(jobs.iter().map(|job| job.page(&cluster)), "\n"),
    })
    .map(|()| 0)
}

#[derive(Serialize)]
struct Efficiency {
    job_id: u64,
    array_job_id: Option<String>,
    user: String,
    group: String,
    state: &'static str,
    exit_code: u8,
    nodes: u32,
    cpus: u32,
    elapsed_seconds: u64,
    cpu_seconds: f64,
    allocated_memory_bytes: u64,
    peak_memory_bytes: u64,
    #[serde(skip)]
    progress: JobState,
    #[serde(skip)]
    is_memory_per_cpu: bool,
}

impl Efficiency {
    fn of(JobRecord { job, steps }: &JobRecord, now: Timestamp) -> Efficiency {
        let cpu_millis: u64 = steps.iter().map(|step| step.usage.user_millis + step.usage.system_millis).sum();
        Efficiency {
            job_id: job.id.0,
            array_job_id: job.array.as_ref().map(|_| job.label().to_string()),
            user: job.owner.name.clone(),
            group: group_name(job.owner.gid),
            state: job.state().name(),
            exit_code: job.exit().code,
            nodes: summary::nodes(job).max(1),
            cpus: summary::resources(job).cpus.max(1),
            elapsed_seconds: job.elapsed_seconds(now),
            cpu_seconds: cpu_millis as f64 / 1000.0,
            allocated_memory_bytes: summary::allocated(job).memory.0 << 20,
            peak_memory_bytes: peak_memory(steps),
            progress: job.state(),
            is_memory_per_cpu: matches!(job.spec.request.memory, Some(Memory::PerCpu(_))),
        }
    }

    fn page(&self, cluster: &str) -> String {
        let mut lines = vec![format!("Job ID: {}", self.job_id)];
        lines.extend(self.array_job_id.iter().map(|id| format!("Array Job ID: {id}")));
        lines.push(format!("Cluster: {cluster}"));
        lines.push(format!("User/Group: {}/{}", self.user, self.group));
        lines.push(match self.progress.has_ended() {
            true => format!("State: {} (exit code {})", self.state, self.exit_code),
            false => format!("State: {}", self.state),
        });
        lines.push(if self.cpus == 1 { "Cores: 1".into() } else { format!("Nodes: {}", self.nodes) });
        lines.extend((self.cpus > 1).then(|| format!("Cores per node: {}", self.cpus / self.nodes)));
        match self.progress {
            JobState::Pending => lines.push("Efficiency not available for jobs in the PENDING state.".into()),
            _ => lines.extend(self.figures()),
        }
        if self.progress != JobState::Pending && !self.progress.has_ended() {
            lines.push("WARNING: Only steps that have ended are counted. sstat shows those that run.".into());
        }
        lines.iter().map(|line| format!("{}\n", printable(line))).collect()
    }

    fn figures(&self) -> [String; 5] {
        let percent = |part: f64, whole: u64| if whole == 0 { 0.0 } else { 100.0 * part / whole as f64 };
        let (core_seconds, memory) = (self.elapsed_seconds * u64::from(self.cpus), self.allocated_memory_bytes);
        let (parts, part) = if self.is_memory_per_cpu { (self.cpus, "core") } else { (self.nodes, "node") };
        [
            format!("CPU Utilized: {}", long_clock(self.cpu_seconds.round() as u64)),
            format!(
                "CPU Efficiency: {:.2}% of {} core-walltime",
                percent(self.cpu_seconds, core_seconds),
                long_clock(core_seconds)
            ),
            format!("Job Wall-clock time: {}", long_clock(self.elapsed_seconds)),
            format!("Memory Utilized: {}", size(self.peak_memory_bytes)),
            format!(
                "Memory Efficiency: {:.2}% of {} ({}/{part})",
                percent(self.peak_memory_bytes as f64, memory),
                size(memory),
                size(memory / u64::from(parts))
            ),
        ]
    }
}

/// The peaks of steps that ran side by side add up.
fn peak_memory(steps: &[Step]) -> u64 {
    let mut changes: Vec<(Timestamp, i128)> = Vec::new();
    for step in steps {
        let (peak, end) = (i128::from(step.usage.resident_bytes.total), step.ended().unwrap_or(step.started));
        changes.extend([(step.started, peak), (end.max(Timestamp(step.started.0 + 1)), -peak)]);
    }
    changes.sort();
    let totals = changes.iter().scan(0, |total, (_, change)| {
        *total += change;
        Some(*total)
    });
    totals.max().map_or(0, |most| most.try_into().unwrap_or(u64::MAX))
}

fn size(bytes: u64) -> String {
    let power = if bytes == 0 { 2 } else { (bytes.ilog2() / 10).clamp(1, 5) };
    format!("{:.2} {}B", bytes as f64 / 1024f64.powi(power as i32), ["K", "M", "G", "T", "P"][power as usize - 1])
}

#[cfg(test)]
mod tests {
    use drover_model::{Cause, Ending, Exit, StepId};

    use super::*;

    #[test]
    fn only_steps_that_overlap_add_up() {
        let step = |start, end, peak| {
            let mut step = Step::new(StepId::Batch, Timestamp(start), Vec::new());
            step.ending = Some(Ending { at: Timestamp(end), cause: Cause::Exited(Exit::SUCCESS) });
            step.usage.resident_bytes.total = peak;
            step
        };
        assert_eq!(peak_memory(&[step(0, 9, 1), step(1, 4, 30), step(4, 8, 20)]), 31);
        assert_eq!(peak_memory(&[step(0, 9, 1), step(1, 5, 30), step(4, 8, 20)]), 51);
        assert_eq!([peak_memory(&[step(3, 3, 7)]), peak_memory(&[])], [7, 0]);
    }

    #[test]
    fn sizes_have_the_largest_unit_that_they_fill() {
        let expected = ["0.00 MB", "0.50 KB", "1023.00 KB", "1.00 MB", "1.50 GB"];
        assert_eq!([0, 512, 1023 << 10, 1 << 20, 3 << 29].map(size), expected);
    }
}
