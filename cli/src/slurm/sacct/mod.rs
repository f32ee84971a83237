//! `sacct`: lists the records of jobs and their steps.

mod fields;
mod json;
mod options;
mod row;
mod selection;
mod stored;
mod window;

use std::ffi::OsString;

use drover_model::api::JobRecord;
use drover_model::text::{excerpt, joined};
use drover_transport::now;
pub use options::outline;
use options::{Options, Report};
use row::{Row, View};
use window::Window;

use super::accounting::ruled;
use super::keywords::among;
use crate::client::Client;
use crate::failure::{Failure, Outcome};
use crate::output::{complain, print, print_foreign};

pub async fn run(arguments: &[OsString]) -> Outcome {
    let options = Options::read(arguments)?;
    match (options.report, options.notation) {
        (Report::Fields, _) => print(ruled::catalogue(&fields::all())),
        (Report::States, _) => print(joined(selection::state_names(), "\n") + "\n"),
        (Report::Reasons, _) => print(row::REASONS.join("\n") + "\n"),
        (Report::Records, None) => print(table(&options).await?),
        (Report::Records, Some(notation)) => {
            let (view, records) = look_up(&Client::new()?, &options, true).await?;
            print(notation.document(&view.cluster, "sacct", json::body(&records, &view)))
        }
        (Report::Stored(part), _) => {
            let client = Client::new()?;
            print_foreign(&part.of_each(&client, &look_up(&client, &options, false).await?.1).await?).map(drop)
        }
    }
    .map(|()| 0)
}

async fn table(options: &Options) -> Result<String, Failure> {
    let format = options.format();
    if let Some(name) = format.split([',', '%']).find_map(|name| among(name, "ALLOCGRES REQGRES")) {
        let name = if name == "reqgres" { "Req" } else { "Alloc" };
        return Err(Failure::new(format!("{name}GRES has been removed, please use {name}TRES")).led_by("sacct: fatal"));
    }
    let shows_cluster = ruled::columns(&fields::all(), &format)?.iter().any(|column| column.field.title == "Cluster");
    let (view, records) = look_up(&Client::new()?, options, shows_cluster).await?;
    let rows: Vec<Row> = records.iter().flat_map(|record| options.selection.rows(record, &view)).collect();
    Ok(options.style.render(&ruled::columns(&fields::all(), &format)?, &rows))
}

/// The cluster's name takes a call of its own, so it is asked for only if it is needed.
async fn look_up(client: &Client, options: &Options, shows_cluster: bool) -> Result<(View, Vec<JobRecord>), Failure> {
    let (selection, now) = (&options.selection, now());
    let window = Window::choose(selection, now)?;
    if options.verbose {
        complain(format_args!("sacct: {}", window.describe(&selection.states)));
    }
    let cluster = match shows_cluster || !options.clusters.is_empty() {
        true => client.site().await?.name,
        false => String::new(),
    };
    let records =
        if options.clusters.is_empty() || options.clusters.iter().any(|name| name.eq_ignore_ascii_case(&cluster)) {
            selection.pick(client.history(selection.query(window)).await?, window)
        } else {
            let others = excerpt(&options.clusters.join(","));
            complain(format_args!("sacct: warning: No cluster '{others}' known by database; this is '{cluster}'"));
            Vec::new()
        };
    Ok((View { cluster, now, window, manner: options.manner }, records))
}
