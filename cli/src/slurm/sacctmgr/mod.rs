//! `sacctmgr`: the listings that a cluster without accounts can give.
//!
//! A job's account and QOS are labels that nothing checks, so the lists of accounts, associations and users have their
//! titles and no rows, and the only QOS is the one that jobs have unless they name another.

mod entity;
mod fields;

use std::ffi::OsString;

use drover_model::text::excerpt;
use entity::{Entity, Query};

use super::accounting::ruled::{Parsable, Style, abbreviates};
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

const SYNTAX: Syntax<Options> = Syntax {
    usage: "sacctmgr [OPTION...] list cluster|tres|account|association|user|qos [KEY=VALUE...] [format=FIELDS]",
    options: &[&[
        opt("-s, --associations", "also the columns of associations", |o, _| set(&mut o.with_associations, true)),
        opt("-i, --immediate", "ask no questions, as always", |_, _| Ok(())),
        opt("-n, --noheader", "no titles", |o, _| set(&mut o.style.no_header, true)),
        opt("-p, --parsable", "a | after each field", |o, _| set(&mut o.style.parsable, Some(Parsable::AfterFields))),
        opt("-P, --parsable2", "a | between fields", |o, _| set(&mut o.style.parsable, Some(Parsable::BetweenFields))),
        opt("-Q, --quiet", "no messages but errors, as always", |_, _| Ok(())),
        opt("-r, --readonly", "change nothing, as always", |_, _| Ok(())),
    ]],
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
    let is = |name| abbreviates(command, name);
    match OTHER_COMMANDS.split(' ').find(|name| is(name)) {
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
    Ok(options.style.render(&columns, &query.rows(Client::new()?.cluster().await?)))
}
