//! `--json`, in the schema of Slurm 24.11. What Drover does not have is given as Slurm gives it when it is unset.

mod job;
mod site;
mod step;

use std::fmt::Write;

use drover_model::{Exit, SpellingError, TimeLimit, Timestamp};
pub use job::{job, job_state};
use nix::sys::signal::Signal;
use nix::unistd::{Group, User, getegid, geteuid};
use serde_json::{Value, json};
pub use site::{node, partition, reservation};
pub use step::step;

use super::node_summary::RELEASE;

const SCHEMA: &str = "v0.0.42";

/// For the value of `--json`, which may name the schema.
pub fn check_schema(name: &str) -> Result<(), SpellingError> {
    match name.strip_prefix("data_parser/").unwrap_or(name) {
        "" | "latest" | SCHEMA => Ok(()),
        _ => Err(SpellingError::new(name, format!("{SCHEMA}, the only schema that Drover has"))),
    }
}

/// The keys of `body`, and those that every answer has.
pub fn document(cluster: &str, command: &str, body: Value) -> String {
    let document = merged([body, json!({"meta": meta(cluster, command), "errors": [], "warnings": []})]);
    let is_compact = std::env::var("SLURM_JSON").is_ok_and(|style| style.eq_ignore_ascii_case("compact"));
    let text = if is_compact { format!("{document}\n") } else { format!("{document:#}\n") };
    // JSON allows the higher control characters in strings, but they can steer a terminal.
    text.chars().fold(String::with_capacity(text.len()), |mut safe, character| {
        match character {
            '\u{7f}'..='\u{9f}' => drop(write!(safe, "\\u{:04x}", u32::from(character))),
            _ => safe.push(character),
        }
        safe
    })
}

fn meta(cluster: &str, command: &str) -> Value {
    let release: Vec<&str> = RELEASE.split('.').collect();
    let words = std::env::args_os().map(|word| word.to_string_lossy().into_owned());
    let arguments = words.skip_while(|word| word.rsplit('/').next() != Some(command)).skip(1);
    json!({
        "plugin": {"type": "", "name": "", "data_parser": format!("data_parser/{SCHEMA}"), "accounting_storage": ""},
        "client": {
            "source": "",
            "user": or_empty(User::from_uid(geteuid()).ok().flatten().map(|user| user.name)),
            "group": or_empty(Group::from_gid(getegid()).ok().flatten().map(|group| group.name)),
        },
        "command": Value::from_iter([command.to_owned()].into_iter().chain(arguments)),
        "slurm": {
            "version": {"major": release[0], "minor": release[1], "micro": release[2]},
            "release": RELEASE,
            "cluster": cluster,
        },
    })
}

/// A number that may be unset.
pub fn number(value: Option<impl Into<i64>>) -> Value {
    json!({"set": value.is_some(), "infinite": false, "number": value.map_or(0, Into::into)})
}

/// A number that is set.
pub fn set(value: impl Into<Value>) -> Value {
    json!({"set": true, "infinite": false, "number": value.into()})
}

pub fn unset() -> Value {
    number(None::<i64>)
}

pub fn infinite() -> Value {
    json!({"set": false, "infinite": true, "number": 0})
}

/// In seconds since the epoch. Where there is none, Slurm gives 0.
pub fn instant(instant: Option<Timestamp>) -> Value {
    set(instant.map_or(0, |instant| instant.0 / 1000))
}

pub fn minutes(limit: TimeLimit) -> Value {
    limit.duration().map_or_else(infinite, |limit| set(limit.as_secs().div_ceil(60)))
}

pub fn exit(Exit { signal, code }: Exit) -> Value {
    let name = Signal::try_from(i32::from(signal)).map_or("", |signal| signal.as_str().trim_start_matches("SIG"));
    json!({
        "status": [if signal > 0 { "SIGNALED" } else if code > 0 { "ERROR" } else { "SUCCESS" }],
        "return_code": number((signal == 0).then_some(code)),
        "signal": {"id": number((signal > 0).then_some(signal)), "name": name},
    })
}

pub fn or_empty(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// An object in which each of the `keys`, which blanks divide, has this value.
pub fn all_of(keys: &str, value: impl Into<Value>) -> Value {
    let value = value.into();
    keys.split_whitespace().map(|key| (key, value.clone())).collect()
}

/// One object with the keys of all.
pub fn merged(objects: impl IntoIterator<Item = Value>) -> Value {
    let entries = |object| if let Value::Object(entries) = object { Some(entries) } else { None };
    Value::Object(objects.into_iter().filter_map(entries).flatten().collect())
}
