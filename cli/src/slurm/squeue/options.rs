//! squeue's command line.

use std::ffi::OsString;

use drover_model::text::{excerpt, items, joined};
use drover_model::{JobRef, JobState, SpellingError, TimeLimit, hostlist};

use super::selection::{Selection, StepRef};
use crate::failure::Failure;
use crate::options::values::{own_uid, words};
use crate::options::{Bad, Syntax, opt, set};
use crate::slurm::listing::Listing;

pub type Options = Listing<Own>;

#[derive(Default)]
pub struct Own {
    pub selection: Selection,
    pub lists_steps: bool,
    pub start: bool,
    pub only_states: bool,
    pub unfolds: bool,
    pub keeps_elements_apart: bool,
    pub by_partition: bool,
    pub no_convert: bool,
    pub expands_patterns: bool,
}

const SYNTAX: Syntax<Options> = Syntax {
    usage: "squeue [OPTION...]",
    options: &[
        Options::OPTIONS,
        &[
            opt("-A, --accounts=LIST", "only jobs of these accounts", |o, v| only(&mut o.own.selection.accounts, v)),
            opt("-a, --all", "also jobs in hidden partitions", |o, _| set(&mut o.shows_hidden, Some(true))),
            opt("-r, --array", "a line for each element of an array", |o, _| set(&mut o.own.unfolds, true)),
            opt("--array-unique", "a line for each element that was changed by itself", |o, _| {
                set(&mut o.own.keeps_elements_apart, true)
            }),
            opt("--expand-patterns", "fill in %j and the like in file names", |o, _| {
                set(&mut o.own.expands_patterns, true)
            }),
            opt("-j, --jobs[=LIST]", "only these jobs", |o, v| if v.is_empty() { Ok(()) } else { add_jobs(o, v) }),
            opt("-L, --licenses=LIST", "only jobs with one of these licences", |o, v| {
                only(&mut o.own.selection.licenses, v)
            }),
            opt("--me", "only your own jobs", |o, _| only(&mut o.own.selection.users, &own_uid())),
            opt("-n, --name=LIST", "only jobs with these names", |o, v| only(&mut o.own.selection.names, v)),
            opt("--noconvert", "memory in megabytes", |o, _| set(&mut o.own.no_convert, true)),
            opt("-w, --nodelist=NODES", "only jobs on these nodes", only_nodes),
            opt("--nodes=NODES", "the same as --nodelist", only_nodes),
            opt("--node=NODES", "the same as --nodelist", only_nodes),
            opt("--notme", "only other people's jobs", |o, _| set(&mut o.own.selection.only_others, true)),
            opt("--only-job-state", "only ids and states", |o, _| set(&mut o.own.only_states, true)),
            opt("-p, --partitions=LIST", "only jobs in these partitions", |o, v| {
                only(&mut o.own.selection.partitions, v)
            }),
            opt("-P, --priority", "a line for each partition that a job waits in", |o, _| {
                set(&mut o.own.by_partition, true)
            }),
            opt("-q, --qos=LIST", "only jobs with one of these", |o, v| only(&mut o.own.selection.qos, v)),
            opt("-R, --reservation=LIST", "only jobs in these reservations", |o, v| {
                only(&mut o.own.selection.reservations, v)
            }),
            opt("--running-over=TIME", "only jobs that have run for longer", |o, v| {
                set(&mut o.own.selection.run_over, Some(seconds(v)?))
            }),
            opt("--running-under=TIME", "only jobs that have run for less", |o, v| {
                set(&mut o.own.selection.run_under, Some(seconds(v)?))
            }),
            opt("--sibling", "the same as --federation", |_, _| Ok(())),
            opt("--start", "when pending jobs are expected to start", |o, _| set(&mut o.own.start, true)),
            opt("-t, --states=LIST", "only jobs in these states, or all", |o, v| {
                set(&mut o.own.selection.states, Some(states(v)?))
            }),
            opt("-s, --steps[=LIST]", "list steps, or only these, as 12.0", |o, v| {
                o.own.lists_steps = true;
                if v.is_empty() { Ok(()) } else { add_steps(o, v) }
            }),
            opt("-u, --users=LIST", "only jobs of these users", |o, v| only(&mut o.own.selection.users, v)),
        ],
    ],
    unimplemented: &["yaml"],
    variables: "SLURM_CLUSTERS=clusters SQUEUE_ACCOUNT=accounts SQUEUE_ALL=all SQUEUE_ARRAY=array \
        SQUEUE_ARRAY_UNIQUE=array-unique SQUEUE_FORMAT2=Format SQUEUE_FORMAT=format SQUEUE_LICENSES=licenses \
        SQUEUE_NAMES=name SQUEUE_PARTITION=partitions SQUEUE_PRIORITY=priority SQUEUE_QOS=qos SQUEUE_SORT=sort \
        SQUEUE_STATES=states SQUEUE_USERS=users",
    stops_at_operand: false,
    misuse_status: 1,
};

pub fn read(arguments: &[OsString]) -> Result<Options, Failure> {
    let (mut options, rest) = Options::read(&SYNTAX, arguments)?;
    if rest.has("format") && rest.has("Format") {
        return Err(Failure::new("-O (--Format) is incompatible with -o (--format)"));
    }
    if options.own.start {
        options.own.selection.states.get_or_insert(vec![JobState::Pending]);
    }
    // The lists of -j and -s are optional, so after a blank they arrive as operands.
    let add = [("jobs", add_jobs as fn(&mut _, &_) -> _), ("steps", add_steps)].into_iter().find(|it| rest.has(it.0));
    let Some((option, add)) = add else { return SYNTAX.refuse_operands(&rest.operands).map(|()| options) };
    // `--jobs=$UNSET` names no job, and must not list them all.
    let empty = arguments.iter().filter_map(|word| word.to_str()?.strip_prefix("--")?.strip_suffix('='));
    let empty = empty.filter(|name| option.starts_with(name)).map(|_| "".into());
    for list in rest.operands.iter().map(|list| list.to_string_lossy()).chain(empty) {
        add(&mut options, &list).map_err(|bad| match bad {
            Bad::Value(why) => Failure::new(why),
            Bad::Other(failure) => failure,
        })?;
    }
    match rest.has("jobs") && options.own.lists_steps && options.own.selection.jobs.is_none() {
        true => Err(Failure::new("Incompatible options --jobs and --steps: --jobs needs a list here")),
        false => Ok(options),
    }
}

fn only(list: &mut Option<Vec<String>>, text: &str) -> Result<(), Bad> {
    set(list, Some(words(text)))
}

fn only_nodes(options: &mut Options, list: &str) -> Result<(), Bad> {
    set(&mut options.own.selection.nodes, Some(hostlist::expand(list)?))
}

fn invalid(what: &str, item: &str) -> Bad {
    Bad::Other(Failure::new(format!("Invalid {what}: {}", excerpt(item))))
}

/// A step's id stands for its job.
fn add_jobs(options: &mut Options, list: &str) -> Result<(), Bad> {
    let jobs = options.own.selection.jobs.get_or_insert_default();
    for item in items(list) {
        let job = item.split_once('.').map_or(item, |(job, _)| job).parse::<JobRef>();
        jobs.push(job.ok().filter(|job| job.id.0 > 0).ok_or_else(|| invalid("job id", item))?);
    }
    Ok(())
}

fn add_steps(options: &mut Options, list: &str) -> Result<(), Bad> {
    let steps = options.own.selection.steps.get_or_insert_default();
    for item in items(list) {
        let step = item
            .split_once('.')
            .and_then(|(job, step)| Some(StepRef { job: job.parse().ok()?, step: step.parse().ok()? }));
        steps.push(step.ok_or_else(|| invalid("job_step id", item))?);
    }
    Ok(())
}

fn states(list: &str) -> Result<Vec<JobState>, Bad> {
    if words(list).iter().any(|word| word.eq_ignore_ascii_case("all")) {
        return Ok(JobState::ALL.into());
    }
    let known = joined(JobState::ALL.map(JobState::name), ",");
    let refusal =
        |word: &str| format!("Invalid job state specified: {}\nValid job states include: {known}", excerpt(word));
    words(list).iter().map(|word| word.parse().map_err(|_| Bad::Other(Failure::new(refusal(word))))).collect()
}

fn seconds(time: &str) -> Result<u64, SpellingError> {
    Ok(time.parse::<TimeLimit>()?.duration().map_or(u64::MAX, |time| time.as_secs()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_list_of_steps_also_names_their_jobs(list in r"([1-9]{1,2}(_[1-9]|_\[1-3\]|_)?(\.[0-9]|\.batch|\.é)?,?){0,3}") {
            let mut options = Options::default();
            if add_steps(&mut options, &list).is_ok() {
                prop_assert!(add_jobs(&mut options, &list).is_ok());
                let Selection { jobs, steps, .. } = options.own.selection;
                prop_assert_eq!(jobs, steps.map(|steps| steps.into_iter().map(|step| step.job).collect()));
            }
        }
    }
}
