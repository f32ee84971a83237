//! `drover health`: the nodes' ports and adapters, what the checks have found, and what to try next.

pub mod advice;
mod containment;
mod detail;
pub mod grid;
mod hardware;
mod here;
mod host_advice;
mod json;
mod overview;
mod peers;
pub mod probes;

use std::path::PathBuf;

use drover_model::api::{Cluster, NodeStatus};
use drover_model::text::{joined, printable};
use drover_model::{Finding, Node, NodeName, Refusal};
use serde_json::Value;

use self::peers::Peers;
use crate::client::Client;
use crate::failure::Outcome;
use crate::output::print;

#[derive(clap::Args)]
pub struct Arguments {
    /// Show this node in detail
    node: Option<NodeName>,
    /// Ask no cluster: read this machine's ports and counters, or those under ROOT/class/infiniband
    #[arg(long, value_name = "ROOT", num_args = 0..=1, default_missing_value = "/sys", conflicts_with = "node")]
    here: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(arguments: Arguments) -> Outcome {
    if let Some(root) = &arguments.here {
        return print(here::show(root, arguments.json)?).map(|()| 0);
    }
    let cluster = Client::new()?.cluster().await?;
    let one = arguments.node.map(|name| cluster.node(&name).ok_or_else(|| Refusal::unknown_node(name))).transpose()?;
    let peers = Peers::among(cluster.nodes.iter().map(|status| &status.node));
    let as_json = |status| whole_json(status, &peers, &cluster);
    let shown = match (one, arguments.json) {
        (Some(status), true) => format!("{:#}\n", as_json(status)),
        (None, true) => format!("{:#}\n", Value::from_iter(cluster.nodes.iter().map(as_json))),
        (Some(status), false) => detail::show(status, &peers, &cluster.containment),
        (None, false) => overview::show(&cluster.nodes, &peers, &cluster.containment),
    };
    print(shown).map(|()| 0)
}

fn whole_json(status: &NodeStatus, peers: &Peers, cluster: &Cluster) -> Value {
    let mut entry = json::node(status, peers);
    entry["containment"] = containment::json(&status.node, &cluster.containment);
    entry
}

/// What `drover health NODE --json` prints.
pub fn of_node(cluster: &Cluster, status: &NodeStatus) -> Value {
    whole_json(status, &Peers::among(cluster.nodes.iter().map(|status| &status.node)), cluster)
}

fn state(status: &NodeStatus) -> String {
    let node = &status.node;
    let is_capped = node.takes_work() && !node.takes_multi_node_work();
    let notes = [node.is_silent().then_some("silent"), is_capped.then_some("single-node jobs only")];
    joined([status.state().name()].into_iter().chain(notes.into_iter().flatten()), ", ")
}

/// Those that no check has made.
fn warnings(status: &NodeStatus, peers: &Peers) -> Vec<String> {
    status.warnings.iter().cloned().chain(peers.warnings(&status.node)).collect()
}

/// Warnings, and the faults that checks only observe.
fn unheld_findings(node: &Node) -> impl Iterator<Item = &Finding> {
    let is_held =
        |finding: &Finding| node.holds.iter().chain(&node.capped_holds).any(|it| it.belongs_to(finding.check));
    node.findings.iter().filter(move |finding| !(finding.is_fault() && is_held(finding)))
}

/// A line, and others indented beneath it.
fn notice(title: &str, lines: impl IntoIterator<Item = String>) -> String {
    let lines: String = lines.into_iter().map(|line| format!("  {}\n", printable(&line))).collect();
    format!("{}\n{lines}", printable(title))
}

fn page(paragraphs: impl IntoIterator<Item = String>) -> String {
    joined(paragraphs.into_iter().filter(|paragraph| !paragraph.is_empty()), "\n")
}
