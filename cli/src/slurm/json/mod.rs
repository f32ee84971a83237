//! `--json` and `--yaml`, in the schema of Slurm 24.11. What Drover does not have reads as in Slurm when it is unset.

mod job;
mod notation;
mod site;
mod step;

use drover_model::{Exit, TimeLimit, Timestamp};
pub use job::{job, job_state};
use nix::sys::signal::Signal;
use nix::unistd::{getegid, geteuid};
pub use notation::Notation;
use serde_json::{Value, json};
pub use site::{node, partition, reservation};
pub use step::step;

use super::node_summary::RELEASE;
use super::people::{group_name, user_name};

const SCHEMA: &str = "v0.0.42";

impl Notation {
    /// The keys of `body`, and those that every answer has.
    pub fn document(self, cluster: &str, command: &str, body: Value) -> String {
        self.write(&merged([body, json!({"meta": meta(cluster, command), "errors": [], "warnings": []})]))
    }
}

fn meta(cluster: &str, command: &str) -> Value {
    let release: Vec<&str> = RELEASE.split('.').collect();
    let words = std::env::args_os().map(|word| word.to_string_lossy().into_owned());
    let arguments = words.skip_while(|word| word.rsplit('/').next() != Some(command)).skip(1);
    json!({
        "plugin": {"type": "", "name": "", "data_parser": format!("data_parser/{SCHEMA}"), "accounting_storage": ""},
        "client": {"source": "", "user": user_name(geteuid().as_raw()), "group": group_name(getegid().as_raw())},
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
