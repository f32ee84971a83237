//! `sacctmgr`: lists and changes accounts, users and QOS. The controller reads the words of a change.

mod changes;
mod fields;
mod json;
mod query;
mod rows;
mod transactions;

use std::ffi::OsString;

use drover_model::text::excerpt;
use query::{Listed, Query};

use super::accounting::ruled::{Style, Styled, optional};
use super::json::Notation;
use super::keywords::{Keyword, among, meaning};
use super::prompt::Prompt;
use crate::client::Client;
use crate::failure::{Failure, Outcome};
use crate::options::{Syntax, VERSION, opt, set};
use crate::output::print;

const USAGE: &str = "sacctmgr [OPTION...] [COMMAND]

  add account|user|qos|coordinator NAMES [KEY=VALUE...]
  modify account|user|qos|cluster [where] CONDITION... set KEY=VALUE...
  delete account|user|qos|coordinator [where] CONDITION...
  show account|user|association|qos|coordinator|cluster|tres|transactions [CONDITION...] [format=FIELDS]
       [withassoc] [withcoord] [withsubaccounts] [tree] [onlydefaults] [wolimits] [woplimits]
  dump [CLUSTER] [file=FILE]
  load FILE [clean]
  ping | version

For example:
  sacctmgr add account physics parent=science fairshare=10 grptres=gres/gpu=16
  sacctmgr add user ada,bob account=physics
  sacctmgr modify user ada set maxjobs=4 maxwall=-1 qos+=high

A value of -1 clears a setting. Words may be cut short, and their case does not matter.
Without a COMMAND, commands are read from standard input, where these also apply:
  associations | parsable | parsable2 | quiet | readonly | !! | quit";

#[derive(Clone, Copy)]
enum Command {
    Change,
    Show,
    Dump,
    Load,
    Ping,
    Help,
    Version,
    Quit,
    /// It sets this option for the commands that follow.
    Option(&'static str),
}

const COMMANDS: &[Keyword<Command>] = &[
    ("add", Command::Change),
    ("create", Command::Change),
    ("delete", Command::Change),
    ("modify", Command::Change),
    ("remove", Command::Change),
    ("update", Command::Change),
    ("list", Command::Show),
    ("show", Command::Show),
    ("dump", Command::Dump),
    ("load", Command::Load),
    ("ping", Command::Ping),
    ("help", Command::Help),
    ("version", Command::Version),
    ("exit", Command::Quit),
    ("quit", Command::Quit),
    ("associations", Command::Option("--associations")),
    ("parsable", Command::Option("--parsable")),
    ("parsable2", Command::Option("--parsable2")),
    ("quiet", Command::Option("--quiet")),
    ("readonly", Command::Option("--readonly")),
];

const OTHER_COMMANDS: &str = "archive clear oneliner reconfigure rollup shutdown verbose";

#[derive(Default)]
struct Options {
    style: Style,
    notation: Option<Notation>,
    with_associations: bool,
    is_immediate: bool,
    is_quiet: bool,
    is_read_only: bool,
}

impl Styled for Options {
    fn style(&mut self) -> &mut Style {
        &mut self.style
    }
}

const SYNTAX: Syntax<Options> = Syntax {
    usage: USAGE,
    options: &[
        Options::STYLE_OPTIONS,
        &[
            opt("-s, --associations", "also the columns of associations", |o, _| set(&mut o.with_associations, true)),
            opt("-i, --immediate", "change without asking", |o, _| set(&mut o.is_immediate, true)),
            opt("-Q, --quiet", "with -i, no summary of a change", |o, _| set(&mut o.is_quiet, true)),
            opt("-r, --readonly", "refuse every change", |o, _| set(&mut o.is_read_only, true)),
            opt("--json[=SCHEMA]", "JSON, for show", |o, schema| Notation::Json.choose(&mut o.notation, schema)),
            opt("--yaml[=SCHEMA]", "YAML, for show", |o, schema| Notation::Yaml.choose(&mut o.notation, schema)),
        ],
    ],
    unimplemented: &["oneliner/o verbose/v"],
    variables: "",
    stops_at_operand: false,
    misuse_status: 1,
};

pub fn outline() -> clap::Command {
    SYNTAX.outline()
}

/// What lasts from one command to the next.
struct Console {
    client: Client,
    options: Options,
    has_quit: bool,
}

pub async fn run(arguments: &[OsString]) -> Outcome {
    let mut options = Options::default();
    let operands = SYNTAX.read(arguments, &mut options)?;
    let words: Option<Vec<String>> = operands.into_iter().map(|word| word.into_string().ok()).collect();
    let words = words.ok_or(Failure::new("an argument is not valid UTF-8"))?;
    let mut console = Console { client: Client::new()?, options, has_quit: false };
    if words.is_empty() { console.obey_input().await } else { console.obey(&words).await }
}

impl Console {
    /// A command that fails does not keep the next from being tried.
    async fn obey_input(&mut self) -> Outcome {
        let (mut prompt, mut status) = (Prompt::new("sacctmgr"), 0);
        while !self.has_quit && prompt.advance()? {
            let outcome = async { self.obey(&prompt.words()?).await }.await;
            status = status.max(outcome.unwrap_or_else(|failure| failure.report("sacctmgr")));
        }
        Ok(status)
    }

    async fn obey(&mut self, words: &[String]) -> Outcome {
        let Some((first, rest)) = words.split_first() else { return Ok(0) };
        let command = meaning(first, COMMANDS).ok_or_else(|| match among(first, OTHER_COMMANDS) {
            Some(name) => Failure::new(format!("'{name}' is not implemented in Drover")),
            None => Failure::new(format!("invalid keyword: {}", excerpt(first))),
        })?;
        match command {
            Command::Change | Command::Load | Command::Dump if self.options.notation.is_some() => {
                return Err(Failure::new("--json and --yaml are only for show"));
            }
            Command::Change => return self.change(words.to_vec(), None).await,
            Command::Load => return self.load(rest).await,
            Command::Dump => self.dump(rest).await?,
            Command::Show => print(self.list(rest).await?)?,
            _ if !rest.is_empty() => return Err(Failure::new(format!("too many arguments for keyword: {first}"))),
            Command::Ping => print(format!("The accounts of {} are UP\n", self.client.site().await?.name))?,
            Command::Help => print(format!("Usage: {USAGE}\n"))?,
            Command::Version => print(VERSION)?,
            Command::Quit => self.has_quit = true,
            Command::Option(option) => drop(SYNTAX.read(&[option.into()], &mut self.options)?),
        }
        Ok(0)
    }

    async fn list(&self, words: &[String]) -> Result<String, Failure> {
        let listed = Listed::named(words.first().map_or("", String::as_str))?;
        if listed == Listed::Transactions {
            return self.list_transactions(&words[1..]).await;
        }
        let mut query = Query::read(listed, &words[1..])?;
        query.with_associations |= self.options.with_associations;
        let fields = fields::all();
        let columns = fields::columns(&fields, &query.format())?;
        let cluster = if query.needs_nodes() { self.client.cluster().await? } else { self.client.site().await? };
        let accounts = self.client.accounts().await?;
        let listing = rows::Listing::new(&query, &accounts, &cluster);
        Ok(match self.options.notation {
            Some(notation) => notation.document(&cluster.name, "sacctmgr", json::body(&listing)),
            None => {
                self.options.style.render_with(&columns, &listing.rows(), |field, row| optional(row.get(field.title)))
            }
        })
    }
}
