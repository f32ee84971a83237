//! squeue's command line.

use std::borrow::Cow;
use std::ffi::OsString;

use drover_model::text::{excerpt, items, joined};
use drover_model::{JobState, SpellingError, TimeLimit, hostlist};

use super::selection::Selection;
use crate::failure::Failure;
use crate::options::values::{own_uid, words};
use crate::options::{Bad, Syntax, opt, set};
use crate::slurm::accounting::units::Units;
use crate::slurm::listing::Listing;
use crate::slurm::selector::Selector;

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
    pub units: Units,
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
            opt("-j, --jobs[=LIST]", "only these jobs", |o, v| {
                if v.is_empty() { Ok(()) } else { only_jobs(o, v).map_err(Bad::Other) }
            }),
            opt("-L, --licenses=LIST", "only jobs with one of these licences", |o, v| {
                only(&mut o.own.selection.licenses, v)
            }),
            opt("--me", "only your own jobs", |o, _| only(&mut o.own.selection.users, &own_uid())),
            opt("-n, --name=LIST", "only jobs with these names", |o, v| only(&mut o.own.selection.names, v)),
            opt("--noconvert", "memory in megabytes", |o, _| set(&mut o.own.units, Units::Original)),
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
                if v.is_empty() { Ok(()) } else { only_steps(o, v).map_err(Bad::Other) }
            }),
            opt("-u, --users=LIST", "only jobs of these users", |o, v| only(&mut o.own.selection.users, v)),
        ],
    ],
    unimplemented: &[],
    variables: "SLURM_CLUSTERS=clusters SQUEUE_ACCOUNT=accounts SQUEUE_ALL=all SQUEUE_ARRAY=array \
        SQUEUE_ARRAY_UNIQUE=array-unique SQUEUE_FORMAT2=Format SQUEUE_FORMAT=format SQUEUE_LICENSES=licenses \
        SQUEUE_NAMES=name SQUEUE_PARTITION=partitions SQUEUE_PRIORITY=priority SQUEUE_QOS=qos SQUEUE_SORT=sort \
        SQUEUE_STATES=states SQUEUE_USERS=users",
    stops_at_operand: false,
    misuse_status: 1,
};

pub fn outline() -> clap::Command {
    SYNTAX.outline()
}

pub fn read(arguments: &[OsString]) -> Result<Options, Failure> {
    let (mut options, rest) = Options::read(&SYNTAX, arguments)?;
    if rest.has("format") && rest.has("Format") {
        return Err(Failure::new("-O (--Format) is incompatible with -o (--format)"));
    }
    if options.long && rest.has("format") {
        return Err(Failure::new("Options -o(--format) and -l(--long) are mutually exclusive").led_by("squeue: fatal"));
    }
    if options.own.start {
        options.own.selection.with_forecasts = true;
        options.own.selection.states.get_or_insert(vec![JobState::Pending]);
    }
    // The lists of -j and -s are optional, so after a blank they arrive as an operand.
    let takers = [("jobs", only_jobs as fn(&mut _, &_) -> _), ("steps", only_steps)];
    let Some((option, take)) = takers.into_iter().find(|(option, _)| rest.has(option)) else {
        return SYNTAX.refuse_operands(&rest.operands).map(|()| options);
    };
    SYNTAX.refuse_operands(rest.operands.get(1..).unwrap_or_default())?;
    // `--jobs=$UNSET` names no job, and must not list them all.
    let mut emptied = arguments.iter().filter_map(|word| word.to_str()?.strip_prefix("--")?.strip_suffix('='));
    let empty = emptied.any(|name| option.starts_with(name)).then(Cow::default);
    if let Some(list) = rest.operands.first().map(|list| list.to_string_lossy()).or(empty) {
        take(&mut options, &list)?;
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

fn selectors(list: &str, what: &str, is_fit: fn(&Selector) -> bool) -> Result<Vec<Selector>, Failure> {
    let invalid = |item| Failure::new(format!("Invalid {what}: {}", excerpt(item)));
    items(list).map(|item| item.parse().ok().filter(is_fit).ok_or_else(|| invalid(item))).collect()
}

/// A step's id stands for its job.
fn only_jobs(options: &mut Options, list: &str) -> Result<(), Failure> {
    options.own.selection.jobs = Some(Selector::jobs(&selectors(list, "job id", |_| true)?));
    Ok(())
}

fn only_steps(options: &mut Options, list: &str) -> Result<(), Failure> {
    options.own.selection.steps = Some(selectors(list, "job_step id", |selector| selector.step.is_some())?);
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
            if only_steps(&mut options, &list).is_ok() {
                prop_assert!(only_jobs(&mut options, &list).is_ok());
                let Selection { jobs, steps, .. } = options.own.selection;
                prop_assert_eq!(jobs, steps.map(|steps| steps.into_iter().map(|step| step.job).collect()));
            }
        }
    }
}
