//! `sacctmgr`: the listings that a cluster without accounts can give.
//!
//! A job's account and QOS are labels that nothing checks, so only root's account and the usual QOS are listed.

mod fields;
mod query;
mod rows;

use std::ffi::OsString;

use drover_model::text::excerpt;
use query::{Entity, Query};

use super::accounting::ruled::{Style, Styled, optional};
use super::keywords::{among, begins};
use crate::client::Client;
use crate::failure::{Failure, Outcome};
use crate::options::{Syntax, VERSION, opt, set};
use crate::output::print;

const OTHER_COMMANDS: &str = "add archive clear create delete dump load modify ping reconfigure remove shutdown update";

#[derive(Default)]
struct Options {
    style: Style,
    with_associations: bool,
}

impl Styled for Options {
    fn style(&mut self) -> &mut Style {
        &mut self.style
    }
}

const SYNTAX: Syntax<Options> = Syntax {
    usage: "sacctmgr [OPTION...] list cluster|tres|account|association|user|qos [KEY=VALUE...] [format=FIELDS]",
    options: &[
        Options::STYLE_OPTIONS,
        &[
            opt("-s, --associations", "also the columns of associations", |o, _| set(&mut o.with_associations, true)),
            opt("-i, --immediate", "ask no questions, as always", |_, _| Ok(())),
            opt("-Q, --quiet", "no messages but errors, as always", |_, _| Ok(())),
            opt("-r, --readonly", "change nothing, as always", |_, _| Ok(())),
        ],
    ],
    unimplemented: &["json oneliner/o verbose/v yaml"],
    variables: "",
    stops_at_operand: false,
    misuse_status: 1,
};

pub async fn run(arguments: &[OsString]) -> Outcome {
    let mut options = Options::default();
    let words = SYNTAX.read(arguments, &mut options)?;
    let words: Vec<String> = words.iter().map(|word| word.to_string_lossy().into_owned()).collect();
    let Some((command, words)) = words.split_first() else {
        return Err(Failure::new("the interactive mode is not implemented in Drover; try 'sacctmgr list cluster'"));
    };
    let is = |name| begins(command, name);
    match among(command, OTHER_COMMANDS) {
        _ if is("list") || is("show") => print(list(words, &options).await?).map(|()| 0),
        _ if is("version") => print(VERSION).map(|()| 0),
        Some(name) => Err(Failure::new(format!("'{name}' is not implemented in Drover, which keeps no accounts"))),
        None => Err(Failure::new(format!("invalid keyword: {}", excerpt(command)))),
    }
}

async fn list(words: &[String], options: &Options) -> Result<String, Failure> {
    let entity = Entity::named(words.first().map_or("", String::as_str))?;
    let mut query = Query::read(entity, &words[1..])?;
    query.with_associations |= options.with_associations;
    let fields = fields::all();
    let columns = fields::columns(&fields, &query.format())?;
    let rows = query.rows(&Client::new()?.cluster().await?);
    Ok(options.style.render_with(&columns, &rows, |field, row| optional(row.get(field.title))))
}
