//! `drover fabric test`: has nodes probe each other, and names the bad ones.

mod matrix;
mod report;

use drover_model::examination::{Bulletin, FabricTest, Fitness};
use drover_model::probe::Depth;
use drover_model::{NodeName, hostlist};
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::json;

use crate::client::Client;
use crate::failure::Outcome;
use crate::output::print;

/// So a cluster of up to eight nodes tests every pair.
pub const PARTNERS: u32 = 7;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Send RDMA traffic between pairs of ports, and hold the nodes that are to blame
    ///
    /// The status is 1 if a port did badly, and 2 if no pair could be probed.
    Test {
        /// Host lists, such as node[1-8] [default: all nodes]
        nodes: Vec<String>,
        /// Only see that traffic arrives whole, as is always done on busy nodes
        #[arg(long)]
        light: bool,
        /// How many others each port is to meet
        #[arg(long, value_name = "N", default_value_t = PARTNERS)]
        partners: u32,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
}

pub async fn run(Command::Test { nodes: lists, light, partners, json }: Command) -> Outcome {
    let nodes: Vec<NodeName> = hostlist::expand_set(&lists.join(","))?;
    if nodes.is_empty() && !lists.is_empty() {
        return Err(anyhow::anyhow!("the list of nodes is empty; leave it out to test them all").into());
    }
    let test = FabricTest { nodes, depth: if light { Depth::Light } else { Depth::Full }, partners };
    let client = Client::new()?;
    let bar = ProgressBar::no_length()
        .with_style(ProgressStyle::with_template("{wide_bar} {pos} of {len} probes, {elapsed}")?);
    let advance = |done: u32, planned: u32| {
        bar.set_length(planned.into());
        bar.set_position(done.into());
    };
    let report = client.test_fabric(test, advance).await;
    bar.finish_and_clear();
    let report = report?;
    print(if json { format!("{:#}\n", json!(report)) } else { report::page(&report, &client.cluster().await?)? })?;
    Ok(status(&report))
}

fn status(report: &Bulletin) -> u8 {
    match report.ports.iter().map(|port| port.fitness).max() {
        Some(Fitness::Undecided | Fitness::Slow | Fitness::Dead) => 1,
        _ if report.pairs.iter().any(|pair| pair.speeds.is_some()) => 0,
        _ => 2,
    }
}
