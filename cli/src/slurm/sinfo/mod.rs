//! `sinfo`: lists partitions and nodes. Nodes that look alike in every column shown share a row.

mod document;
mod fields;
mod options;
mod reservations;
mod rows;
mod state;

use std::ffi::OsString;

use drover_model::api::Cluster;
use drover_model::{HoldOwner, Node};
use drover_transport::now;
use options::Options;
pub use options::outline;
use rows::Row;

use crate::client::Client;
use crate::failure::Outcome;
use crate::table::{Field, Format};

/// Where Slurm cuts the reasons that people give.
const REASON_WIDTH: usize = 20;

pub async fn run(arguments: &[OsString]) -> Outcome {
    let options = options::read(arguments)?;
    if options.own.reservations {
        return options
            .show(("sinfo", "slurm_load_reservations"), async |c| reservations::page(c, &options).await)
            .await;
    }
    let has_columns = options.own.summary || options.own.by_node || options.own.reasons;
    let format = options.format.as_ref().or(options.inherited_format.as_ref().filter(|_| !has_columns));
    let chosen = format.map(|format| fields::COLUMNS.layout(format)).transpose()?;
    let order =
        fields::COLUMNS.order(options.sort.as_deref().unwrap_or(if options.own.by_node { "N" } else { "#P,-t" }));
    let page = async |client: &Client| {
        let (cluster, now) = (client.cluster().await?, now());
        if let Some(notation) = options.notation {
            return Ok(notation.document(&cluster.name, "sinfo", document::body(&cluster, &options, now)));
        }
        let usual = fields::COLUMNS.layout(&usual_format(&options, &cluster))?;
        let layout = chosen.as_ref().unwrap_or(&usual);
        let shown: Vec<&Field<Row>> = layout.columns.iter().map(|column| column.field).collect();
        let mut rows = rows::gather(&cluster, &options, &shown, now);
        order.sort(&mut rows);
        Ok(layout.render(&rows, !options.no_header))
    };
    options.show(("sinfo", "slurm_load_partitions"), page).await
}

fn usual_format(options: &Options, cluster: &Cluster) -> Format {
    // Cutting a check's reason would lose the port or its state.
    let is_checks = |node: &&Node| node.holds.iter().any(|hold| matches!(hold.owner, HoldOwner::Check(_)));
    let reasons = cluster.nodes.iter().map(|status| &status.node).filter(is_checks).filter_map(Node::reason);
    let width = reasons.map(|reason| reason.chars().count()).fold(REASON_WIDTH, usize::max);
    Format::Letters(match (options.own.summary, options.own.by_node, options.own.reasons, options.long) {
        (true, ..) => "%#9P %.5a %.10l %.16F %N".into(),
        (_, true, _, false) => "%#9N %.6D %.#9P %6t".into(),
        (_, true, _, true) => format!("%#9N %.6D %.#9P %.11T %4c %.8z %.6m %.8d %.6w %.8f %{width}E"),
        (_, _, true, false) => format!("%{width}E %9u %19H %N"),
        (_, _, true, true) => format!("%{width}E %12U %19H %6t %N"),
        (.., true) => "%#9P %.5a %.10l %.10s %.4r %.8h %.10g %.6D %.11T %.11i %N".into(),
        _ => "%#9P %.5a %.10l %.6D %.6t %N".into(),
    })
}
