//! The command line of `scancel`.

use std::ffi::OsString;

use drover_model::api::JobFilter;
use drover_model::text::{excerpt, joined};
use drover_model::{Job, JobState, NodeName, hostlist};

use crate::failure::Failure;
use crate::options::values::{list, own_uid, signal, some_nodes, some_words};
use crate::options::{Bad, Syntax, hint, opt, set};
use crate::slurm::selector::Selector;
use crate::slurm::{people, summary};

#[derive(Default)]
pub struct Options {
    pub selectors: Vec<Selector>,
    pub filter: Filter,
    pub signal: Option<u8>,
    pub batch: bool,
    pub full: bool,
    pub interactive: bool,
    /// Negative is quiet.
    pub verbosity: i32,
    pub clusters: Option<String>,
}

#[derive(Default, PartialEq)]
pub struct Filter {
    /// The part that the controller can apply.
    pub common: JobFilter,
    qos: Option<String>,
    reservation: Option<String>,
    wckey: Option<String>,
}

const SYNTAX: Syntax<Options> = Syntax {
    usage: "scancel [OPTION...] [JOB[_INDICES][.STEP]...]",
    options: &[&[
        opt("-A, --account=LIST", "only jobs of these accounts", |o, v| {
            set(&mut o.filter.common.accounts, some_words(v)?)
        }),
        opt("-b, --batch", "signal only the batch shell", |o, _| set(&mut o.batch, true)),
        opt("--cluster=LIST", "the same as --clusters", |o, v| set(&mut o.clusters, Some(v.into()))),
        opt("-M, --clusters=LIST", "this cluster's name, or all", |o, v| set(&mut o.clusters, Some(v.into()))),
        opt("--ctld", "go through the controller, as always", |_, _| Ok(())),
        opt("-f, --full", "signal the batch script and all steps", |o, _| set(&mut o.full, true)),
        hint("-H, --hurry"),
        opt("-i, --interactive", "ask before each job or step", |o, _| set(&mut o.interactive, true)),
        opt("--jobname=NAME", "the same as --name", |o, v| set(&mut o.filter.common.names, vec![v.into()])),
        opt("--me", "only your own jobs", |o, _| set(&mut o.filter.common.users, vec![own_uid()])),
        opt("-n, --name=NAME", "only jobs with this name", |o, v| set(&mut o.filter.common.names, vec![v.into()])),
        opt("-w, --nodelist=NODES|PATH", "only jobs on these nodes", |o, v| set(&mut o.filter.common.nodes, nodes(v)?)),
        opt("-p, --partition=LIST", "only jobs in these partitions", |o, v| {
            set(&mut o.filter.common.partitions, some_words(v)?)
        }),
        opt("-q, --qos=NAME", "only jobs with this QOS", |o, v| set(&mut o.filter.qos, Some(v.into()))),
        opt("-Q, --quiet", "do not mention jobs that have ended", |o, _| set(&mut o.verbosity, -1)),
        opt("-R, --reservation=NAME", "only jobs of this reservation", |o, v| {
            set(&mut o.filter.reservation, Some(v.into()))
        }),
        opt("-s, --signal=SIGNAL", "send this signal to the steps, and do not cancel", |o, v| {
            let number = signal(v).ok().filter(|number| *number > 0);
            set(&mut o.signal, Some(number.ok_or_else(|| refusal("Unknown job signal", v, ""))?))
        }),
        opt("-t, --state=LIST", "only PENDING, RUNNING or SUSPENDED jobs", |o, v| {
            let valid = "\nValid job states are PENDING, RUNNING, and SUSPENDED";
            set(&mut o.filter.common.states, list(v).map_err(|_| refusal("Invalid job state specified", v, valid))?)
        }),
        opt("-u, --user=LIST", "only jobs of these users", |o, v| set(&mut o.filter.common.users, users(v)?)),
        opt("-v, --verbose", "say what is done, and which jobs were gone already", |o, _| {
            o.verbosity += 1;
            Ok(())
        }),
        opt("--wckey=KEY", "only jobs with this key", |o, v| set(&mut o.filter.wckey, Some(v.into()))),
    ]],
    unimplemented: &["cron/c sibling"],
    variables: "SCANCEL_ACCOUNT=account SCANCEL_BATCH=batch SCANCEL_CTLD=ctld SCANCEL_FULL=full SCANCEL_HURRY=hurry \
        SCANCEL_INTERACTIVE=interactive SCANCEL_NAME=name SCANCEL_PARTITION=partition SCANCEL_QOS=qos \
        SCANCEL_STATE=state SCANCEL_USER=user SCANCEL_VERBOSE=verbose SCANCEL_WCKEY=wckey SLURM_CLUSTERS=clusters",
    stops_at_operand: false,
    misuse_status: 1,
};

pub fn outline() -> clap::Command {
    SYNTAX.outline()
}

impl Options {
    pub fn read(arguments: &[OsString]) -> Result<Options, Failure> {
        let mut options = Options::default();
        for operand in SYNTAX.read(arguments, &mut options)? {
            let selectors = Selector::list(&operand.to_string_lossy());
            options.selectors.extend(selectors.map_err(|error| Failure::new(format!("Invalid job id {error}")))?);
        }
        if options.selectors.is_empty() && options.filter.is_empty() {
            return Err(Failure::new("No job identification provided"));
        }
        // Users know nothing of the time that the controller's prolog takes.
        let states = &mut options.filter.common.states;
        states.extend(states.contains(&JobState::Running).then_some(JobState::Configuring));
        Ok(options)
    }
}

impl Filter {
    pub fn is_empty(&self) -> bool {
        *self == Filter::default()
    }

    pub fn admits(&self, job: &Job) -> bool {
        let allows = |wanted: &Option<String>, its: &Option<String>| wanted.is_none() || wanted == its;
        // Listings match a name in any case, but only the very name is cancelled.
        self.common.admits(job)
            && (self.common.names.is_empty() || self.common.names.contains(&job.spec.name))
            && self.qos.as_ref().is_none_or(|name| name.eq_ignore_ascii_case(summary::qos(job)))
            && allows(&self.reservation, &job.spec.reservation)
            && allows(&self.wckey, &job.spec.wckey)
    }

    /// As `job_name=test partition=main`.
    pub fn describe(&self) -> String {
        let common = &self.common;
        let parts = [
            ("account", common.accounts.join(",")),
            ("job_name", common.names.join(",")),
            ("nodelist", hostlist::compress(&common.nodes)),
            ("partition", common.partitions.join(",")),
            ("qos", joined(&self.qos, "")),
            ("reservation", joined(&self.reservation, "")),
            ("state", joined(common.states.iter().map(|state| state.name()), ",")),
            ("user_name", common.users.join(",")),
            ("wckey", joined(&self.wckey, "")),
        ];
        joined(parts.iter().filter(|(_, value)| !value.is_empty()).map(|(key, value)| format!("{key}={value}")), " ")
    }
}

fn refusal(what: &str, value: &str, advice: &str) -> Bad {
    Bad::Other(Failure::new(format!("{what}: {}{advice}", excerpt(value))))
}

fn users(list: &str) -> Result<Vec<String>, Bad> {
    let users = some_words(list)?;
    match users.iter().find(|name| people::uid_of(name).is_none()) {
        Some(unknown) => Err(refusal("Invalid user name", unknown, "")),
        None => Ok(users),
    }
}

/// With a slash in it, it is a file of node names.
fn nodes(value: &str) -> Result<Vec<NodeName>, Bad> {
    if !value.contains('/') {
        return Ok(some_nodes(value)?);
    }
    let text = std::fs::read_to_string(value).map_err(|error| Bad::Value(format!("{}: {error}", excerpt(value))))?;
    let lines = text.lines().map(|line| line.split_once('#').map_or(line, |(names, _)| names));
    Ok(some_nodes(&joined(lines.flat_map(str::split_whitespace), ","))?)
}
