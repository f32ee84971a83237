//! What slurm.conf says in a file, and Drover is told by a command: which agents to run, and which nodes to keep out.

use std::collections::BTreeMap;
use std::net::IpAddr;

use drover_model::{NodeName, SpellingError, hostlist};
use serde::Serialize;

use super::draft::{Draft, Kind};
use super::nodes::Nodes;
use super::records::{Record, SlurmConf};

#[derive(Serialize)]
pub struct Command {
    /// The nodes on each of which it is run. Without any, it is run once on the controller's host.
    pub nodes: Option<String>,
    pub command: String,
}

/// In the order in which they are run.
pub fn commands(conf: &SlurmConf, nodes: &Nodes, draft: &mut Draft) -> Vec<Command> {
    let mut agents: BTreeMap<String, Vec<&NodeName>> = BTreeMap::new();
    let start =
        format!("drover agent --controller {} --token TOKEN", controller(conf, draft).unwrap_or("ADDRESS".into()));
    for (name, line) in &nodes.lines {
        let has_other_host = line.get("NodeHostname").is_some_and(|host| host.value != line.first.value);
        let naming = if has_other_host || name.to_string().contains('.') { " --name NODE" } else { "" };
        let gpus = nodes.gpus.get(name).map(|gpus| format!(" --gpus {}", gpus.count)).unwrap_or_default();
        agents.entry(format!("{start}{naming}{gpus}")).or_default().push(name);
    }
    if agents.is_empty() {
        agents.insert(start, Vec::new());
    }
    let list = |names: Vec<&NodeName>| if names.is_empty() { "ALL".into() } else { hostlist::compress(names) };
    let agents = agents.into_iter().map(|(command, names)| Command { nodes: Some(list(names)), command });

    let records = conf.nodes.iter().chain(&conf.down_nodes);
    let updates: Vec<String> = records.filter_map(|record| update(record, nodes, draft)).collect();
    let once = |command: String| Command { nodes: None, command };
    let first = ["drover controller --config drover.toml", "drover token"].map(|command| once(command.into()));
    first.into_iter().chain(agents).chain(updates.into_iter().map(once)).collect()
}

/// `SlurmctldHost=name(address)`, of which the first is the primary.
fn controller(conf: &SlurmConf, draft: &mut Draft) -> Option<String> {
    let first = |key| conf.settings.iter().find(|setting| setting.key == key && !setting.value.is_empty());
    let host = ["SlurmctldAddr", "ControlAddr", "SlurmctldHost", "ControlMachine"].into_iter().find_map(first)?;
    draft.read(host, |text| {
        let address = text.trim_end_matches(')').rsplit('(').next().unwrap_or_default();
        let is_host =
            address.parse::<IpAddr>().is_ok() || address.split('.').all(|label| label.parse::<NodeName>().is_ok());
        is_host.then(|| address.into()).ok_or_else(|| SpellingError::new(text, "a host's name or address"))
    })
}

/// The command that takes these nodes out of service, if they are to start so.
fn update(record: &Record, nodes: &Nodes, draft: &mut Draft) -> Option<String> {
    let is_down_line = record.first.key == "DownNodes";
    let origin = record.get("State").or(is_down_line.then_some(&record.first))?;
    let state = record.get("State").map_or("DOWN".into(), |state| state.value.to_uppercase());
    let (kind, reason, state) = match state.as_str() {
        "DOWN" => (Kind::Remark, IN_DATABASE, Some("DOWN")),
        "DRAIN" | "DRAINED" | "DRAINING" | "FAIL" | "FAILING" => (Kind::Remark, IN_DATABASE, Some("DRAIN")),
        "CLOUD" => (Kind::Unsupported, "Drover does not power nodes on and off", None),
        "UNKNOWN" | "IDLE" | "UP" | "FUTURE" => {
            (Kind::Unneeded, "a node is in service from when its agent joins", None)
        }
        _ => (Kind::Mistake, "the state is not one of UNKNOWN, DOWN, DRAIN, FAIL, FAILING, FUTURE and CLOUD", None),
    };
    draft.leave_out(kind, origin, reason);
    let (state, members) = (state?, hostlist::compress(&nodes.resolve(&record.first, draft)?));
    let reason = record.get("Reason").map_or("set in slurm.conf", |reason| &reason.value);
    Some(format!("scontrol update NodeName={} State={state} Reason={}", quoted(&members), quoted(reason)))
}

const IN_DATABASE: &str = "a node's state is kept in the database, so it is set with scontrol once the node has joined";

/// For a shell, into which these commands are pasted.
fn quoted(word: &str) -> String {
    let is_plain = !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.:".contains(&byte));
    if is_plain { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}
