//! `sdiag`: the controller's counters.
//!
//! Every scheduling pass also backfills, so both schedulers of Slurm's report show the same passes. Its threads and
//! queues have no counterpart, and are given as zero.

mod calls;
mod json;
mod text;

use std::ffi::OsString;

use calls::{Order, Tally};
use drover_model::Timestamp;
use drover_model::api::Statistics;

use super::json::Notation;
use crate::client::Client;
use crate::failure::Outcome;
use crate::options::{Syntax, opt, set};
use crate::output::print;

#[derive(Default)]
struct Options {
    reset: bool,
    notation: Option<Notation>,
    order: Order,
    cluster: Option<String>,
}

const SYNTAX: Syntax<Options> = Syntax {
    usage: "sdiag [OPTION...]",
    options: &[&[
        opt("-a, --all", "show the counters, which is the default", |o, _| set(&mut o.reset, false)),
        opt("-M, --cluster=NAME", "this cluster's name", |o, v| set(&mut o.cluster, Some(v.into()))),
        opt("--clusters=NAME", "the same as --cluster", |o, v| set(&mut o.cluster, Some(v.into()))),
        opt("--json[=SCHEMA]", "everything, as JSON", |o, v| Notation::Json.choose(&mut o.notation, v)),
        opt("--yaml[=SCHEMA]", "everything, as YAML", |o, v| Notation::Yaml.choose(&mut o.notation, v)),
        opt("-r, --reset", "set the counters to zero", |o, _| set(&mut o.reset, true)),
        opt("-i, --sort-by-id", "calls by their number or uid", |o, _| set(&mut o.order, Order::Id)),
        opt("-t, --sort-by-time", "calls by their total time", |o, _| set(&mut o.order, Order::TotalTime)),
        opt("-T, --sort-by-time2", "calls by their mean time", |o, _| set(&mut o.order, Order::MeanTime)),
    ]],
    unimplemented: &[],
    variables: "SLURM_CLUSTERS=cluster",
    stops_at_operand: false,
    misuse_status: 1,
};

pub fn outline() -> clap::Command {
    SYNTAX.outline()
}

struct Report {
    now: Timestamp,
    counts: Statistics,
    by_kind: Vec<Tally>,
    by_user: Vec<Tally>,
}

impl Report {
    fn per_pass(&self, total: u64) -> u64 {
        total.checked_div(self.counts.passes).unwrap_or(0)
    }

    /// `None` within the first minute.
    fn passes_per_minute(&self) -> Option<u64> {
        self.counts.passes.checked_div(self.now.seconds_since(self.counts.since) / 60)
    }
}

pub async fn run(arguments: &[OsString]) -> Outcome {
    let mut options = Options::default();
    SYNTAX.refuse_operands(&SYNTAX.read(arguments, &mut options)?)?;
    let client = Client::new()?;
    if let Some(cluster) = &options.cluster {
        client.check_clusters(cluster).await?;
    }
    let counts = client.statistics(options.reset).await?;
    if options.reset {
        return print("Reset scheduling statistics\n").map(|()| 0);
    }
    let by_kind = options.order.sort(counts.calls_by_kind.iter().map(Tally::of_kind));
    let by_user = options.order.sort(counts.calls_by_user.iter().map(Tally::of_user));
    let report = Report { now: drover_transport::now(), counts, by_kind, by_user };
    let shown = match options.notation {
        Some(notation) => notation.document(&client.site().await?.name, "sdiag", json::body(&report)),
        None => text::page(&report),
    };
    print(shown).map(|()| 0)
}
