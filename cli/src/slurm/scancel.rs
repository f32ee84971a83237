//! `scancel`: cancels or signals jobs and steps.

use std::collections::BTreeSet;
use std::ffi::OsString;

use drover_model::api::{Edit, JobChange, JobFilter, JobRefusal, SignalRequest};
use drover_model::link::Target;
use drover_model::{JobId, Refusal, StepId};

use super::sacct::job_or_step;
use crate::client::Client;
use crate::failure::{Failure, Outcome};
use crate::options::values::{job_states, own_uid, signal, some_nodes, some_words, words};
use crate::options::{Syntax, opt, set};

/// What Slurm's scancel exits with when it is not allowed.
const DENIED: u8 = 210;

#[derive(Default)]
struct Options {
    filter: JobFilter,
    signal: Option<u8>,
    target: Option<Target>,
    quiet: bool,
}

const SYNTAX: Syntax<Options> = Syntax {
    usage: "scancel [OPTION...] [JOB[.STEP]...]",
    options: &[&[
        opt("-A, --account=LIST", "only jobs of these accounts", |o, v| set(&mut o.filter.accounts, some_words(v)?)),
        opt("-b, --batch", "signal only the batch shell", |o, _| set(&mut o.target, Some(Target::Step(StepId::Batch)))),
        opt("-f, --full", "signal the batch script and all steps", |o, _| set(&mut o.target, Some(Target::Everything))),
        opt("--jobname=NAME", "the same as --name", |o, v| set(&mut o.filter.names, vec![v.into()])),
        opt("--me", "only your own jobs", |o, _| set(&mut o.filter.users, vec![own_uid()])),
        opt("-n, --name=NAME", "only jobs with this name", |o, v| set(&mut o.filter.names, vec![v.into()])),
        opt("-w, --nodelist=NODES", "only jobs on these nodes", |o, v| set(&mut o.filter.nodes, some_nodes(v)?)),
        opt("-p, --partition=LIST", "only jobs in these partitions", |o, v| {
            set(&mut o.filter.partitions, some_words(v)?)
        }),
        opt("-Q, --quiet", "do not mention jobs that do not exist", |o, _| set(&mut o.quiet, true)),
        opt("-s, --signal=SIGNAL", "send this signal to the steps, and do not cancel", |o, v| {
            set(&mut o.signal, Some(signal(v)?))
        }),
        opt("-t, --state=LIST", "only jobs in these states", |o, v| set(&mut o.filter.states, job_states(v)?)),
        opt("-u, --user=LIST", "only jobs of these users", |o, v| set(&mut o.filter.users, some_words(v)?)),
    ]],
    unimplemented: &["clusters/M cron/c ctld hurry/H interactive/i qos/q reservation/R sibling verbose/v wckey"],
    variables: "SCANCEL_ACCOUNT=account SCANCEL_INTERACTIVE=interactive SCANCEL_NAME=name SCANCEL_PARTITION=partition \
        SCANCEL_QOS=qos SCANCEL_STATE=state SCANCEL_USER=user SCANCEL_WCKEY=wckey",
    stops_at_operand: false,
    misuse_status: 1,
};

pub async fn run(arguments: &[OsString]) -> Outcome {
    let mut options = Options::default();
    let operands = SYNTAX.read(arguments, &mut options)?;
    let named = operands.iter().flat_map(|operand| words(&operand.to_string_lossy())).map(|word| job_or_step(&word));
    let mut named =
        named.collect::<Result<Vec<_>, _>>().map_err(|error| Failure::new(error).within("Invalid job id"))?;
    let is_filtered = options.filter != JobFilter::default();
    if named.is_empty() && !(is_filtered && operands.is_empty()) {
        return Err(Failure::new("No job identification provided"));
    }

    let client = Client::new()?;
    if is_filtered {
        let filter = JobFilter { ids: named.iter().map(|(job, _)| *job).collect(), ..options.filter.clone() };
        let matching: BTreeSet<JobId> = client.jobs(filter).await?.iter().map(|job| job.id).collect();
        named = match named.is_empty() {
            true => matching.into_iter().map(|job| (job, None)).collect(),
            false => named.into_iter().filter(|(job, _)| matching.contains(job)).collect(),
        };
    }
    let changes = named.into_iter().map(|(job, step)| JobChange { job, edit: options.edit(step) }).collect();
    let refusals = client.change_jobs(changes).await?;
    // A filter that does not name a user means "those that I may cancel".
    let spares_others = operands.is_empty() && options.filter.users.is_empty();
    Ok(refusals.into_iter().map(|refusal| options.report(refusal, spares_others)).max().unwrap_or(0))
}

impl Options {
    fn edit(&self, step: Option<StepId>) -> Edit {
        let signal = |number, target| Edit::Signal(SignalRequest { number, target });
        match (self.signal, step, self.target) {
            (None, Some(step), _) => Edit::CancelStep(step),
            (None, None, _) | (Some(9), None, None) => Edit::Cancel,
            (Some(number), Some(step), _) => signal(number, Target::Step(step)),
            (Some(number), None, target) => signal(number, target.unwrap_or(Target::Steps)),
        }
    }

    /// As in Slurm, it is no failure that a job which was to be cancelled is not there.
    fn report(&self, JobRefusal { job, refusal }: JobRefusal, spares_others: bool) -> u8 {
        let status = match refusal {
            Refusal::Denied(_) if spares_others => return 0,
            Refusal::Denied(_) => DENIED,
            Refusal::AlreadyEnded if self.signal.is_none() => return 0,
            Refusal::AlreadyEnded | Refusal::UnknownJob if self.quiet => return 0,
            Refusal::UnknownJob if self.signal.is_none() => 0,
            _ => 1,
        };
        Failure::new(format!("Kill job error on job id {job}: {refusal}")).with_status(status).report("scancel")
    }
}
