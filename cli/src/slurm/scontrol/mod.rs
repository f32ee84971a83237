//! `scontrol`: shows and changes jobs, nodes, partitions and reservations.
//!
//! Slurm's scontrol seldom puts its name before an error, so failures here are printed just as they are worded.

mod commands;
mod hosts;
mod job_list;
mod jobs;
mod processes;
mod reboot;
mod show;
mod status;
mod update;

use std::ffi::OsString;
use std::fmt::Display;

use drover_model::text::printable;

use super::json::Notation;
use super::prompt::Prompt;
use crate::client::Client;
use crate::failure::{Failure, Outcome};
use crate::options::{Syntax, opt, set};
use crate::output::{complain, print};

const USAGE: &str = "scontrol [OPTION...] [COMMAND]

  show job [ID] | step [ID[.STEP]] | node [NODES] | config [NAME]
  show partition [NAME] | reservation [NAME] | licenses [NAME] | aliases [HOST]
  show hostnames [NODES] | hostlist NAMES|FILE | hostlistsorted NAMES|FILE
  update JobId=JOBS | JobName=NAME [UserId=USER]   KEY=VALUE...
  update NodeName=NODES State=DRAIN|DOWN Reason=TEXT
  update NodeName=NODES State=RESUME|UNDRAIN [Force=yes]
  update NodeName=NODES | PartitionName=NAME | ReservationName=NAME   KEY=VALUE...
  create PartitionName=NAME | Reservation[=NAME]   KEY=VALUE...
  delete PartitionName=NAME | Reservation=NAME
  hold | uhold | release | suspend | resume | top   JOBS
  requeue | requeuehold   [Incomplete] JOBS
  reboot [ASAP] [nextstate=RESUME|DOWN] [reason=TEXT] ALL|NODES
  cancel_reboot NODES
  listpids [JOB[.STEP] [NODE]] | pidinfo PID
  notify JOB MESSAGE
  wait_job JOB
  write batch_script JOB [FILE|-]
  completing | ping | reconfigure | version

JOBS is a list such as 12,14_3,15_[1-4], or JobName=NAME. Words may be cut short, and their case does not matter.
Without a COMMAND, commands are read from standard input, where these also apply:
  all | hide | details | oneliner | quiet | verbose | cluster NAME | !! | quit";

/// What Slurm's scontrol puts before the errors that it logs.
const ERROR: &str = "scontrol: error";

#[derive(Default)]
struct Options {
    all: bool,
    details: bool,
    oneliner: bool,
    notation: Option<Notation>,
    voice: Voice,
    clusters: Option<String>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Voice {
    Quiet,
    #[default]
    Usual,
    Verbose,
}

const SYNTAX: Syntax<Options> = Syntax {
    usage: USAGE,
    options: &[&[
        opt("-a, --all", "also hidden partitions and their jobs", |options, _| set(&mut options.all, true)),
        opt("-M, --clusters=NAME", "must be this cluster", |options, name| {
            set(&mut options.clusters, Some(name.into()))
        }),
        opt("-d, --details", "also what is in use on each node", |options, _| set(&mut options.details, true)),
        opt("--federation", "all clusters (there is only this one)", |_, _| Ok(())),
        opt("-F, --future", "also nodes that are yet to come (there are none)", |_, _| Ok(())),
        opt("--hide", "no hidden partitions, nor their jobs", |options, _| set(&mut options.all, false)),
        opt("--json[=SCHEMA]", "JSON, for show and ping", |options, schema| {
            Notation::Json.choose(&mut options.notation, schema)
        }),
        opt("--yaml[=SCHEMA]", "YAML, for show and ping", |options, schema| {
            Notation::Yaml.choose(&mut options.notation, schema)
        }),
        opt("--local", "this cluster alone", |_, _| Ok(())),
        opt("-o, --oneliner", "each record on one line", |options, _| set(&mut options.oneliner, true)),
        opt("-Q, --quiet", "no remarks, and only fatal errors", |options, _| set(&mut options.voice, Voice::Quiet)),
        opt("--sibling", "jobs on all clusters (there is only this one)", |_, _| Ok(())),
        opt("-v, --verbose", "also count the records", |options, _| set(&mut options.voice, Voice::Verbose)),
    ]],
    unimplemented: &["autocomplete uid/u"],
    variables: "SCONTROL_ALL=all SCONTROL_FEDERATION=federation SCONTROL_FUTURE=future \
        SCONTROL_LOCAL=local SCONTROL_SIBLING=sibling SLURM_CLUSTERS=clusters",
    stops_at_operand: false,
    misuse_status: 1,
};

pub fn outline() -> clap::Command {
    SYNTAX.outline()
}

/// How one command ended. A failure ends only that command.
type Done = Result<(), Failure>;

/// What lasts from one command to the next.
struct Console {
    client: Client,
    options: Options,
    has_failed: bool,
    has_quit: bool,
}

pub async fn run(arguments: &[OsString]) -> Outcome {
    // The values of these variables name no schema.
    let variables = [("SCONTROL_JSON", Notation::Json), ("SCONTROL_YAML", Notation::Yaml)];
    let notation = variables.into_iter().find_map(|(name, notation)| std::env::var_os(name).map(|_| notation));
    let mut options = Options { notation, ..Options::default() };
    let operands = SYNTAX.read(arguments, &mut options)?;
    let words: Option<Vec<&str>> = operands.iter().map(|word| word.to_str()).collect();
    let words = words.ok_or(Failure::new("an argument is not valid UTF-8"))?;
    let mut console = Console { client: Client::new()?, options, has_failed: false, has_quit: false };
    if let Some(clusters) = &console.options.clusters {
        console.client.check_clusters(clusters).await?;
    }
    match words.is_empty() {
        true => console.obey_input().await?,
        false => console.obey(&words).await,
    }
    Ok(console.has_failed.into())
}

impl Console {
    async fn obey(&mut self, words: &[&str]) {
        if let Err(failure) = commands::run(self, words).await {
            self.report(&failure.message);
        }
    }

    async fn obey_input(&mut self) -> Done {
        let mut prompt = Prompt::new("scontrol");
        while !self.has_quit && prompt.advance()? {
            match prompt.words() {
                Ok(words) => self.obey(&words.iter().map(String::as_str).collect::<Vec<_>>()).await,
                Err(failure) => self.report(&failure.message),
            }
        }
        Ok(())
    }

    fn report(&mut self, message: &str) {
        self.has_failed = true;
        message.lines().for_each(|line| complain(printable(line)));
    }

    /// For an error after which the command goes on.
    fn object(&mut self, message: impl Display) {
        self.has_failed = true;
        if self.options.voice != Voice::Quiet {
            self.report(&message.to_string());
        }
    }

    fn remark(&self, line: impl Display) -> Done {
        match self.options.voice {
            Voice::Quiet => Ok(()),
            _ => print(format!("{}\n", printable(&line.to_string()))),
        }
    }

    /// Slurm says this on standard output.
    fn not_found(&mut self, what: &str, name: impl Display) -> Done {
        self.has_failed = true;
        self.remark(format_args!("{what} {name} not found"))
    }
}

/// Puts Slurm's name for the call before its error.
fn during<E: Display>(call: impl Display) -> impl FnOnce(E) -> Failure {
    move |error| Failure::new(error).within(call)
}

fn not_implemented(what: impl Display) -> Failure {
    Failure::new(format!("'{what}' is not implemented in Drover")).within(ERROR)
}
