//! `sinfo --reservation`.

use drover_model::Reservation;
use drover_model::time::long_clock;
use drover_transport::now;
use serde_json::{Value, json};

use super::options::Options;
use crate::client::Client;
use crate::failure::Failure;
use crate::slurm::json;
use crate::table::{Field, Layout, field, instant, nodes, text};

const FORMAT: &str = "%#9n  %.8t  %.19s  %.19e  %.11d  %N";

const FIELDS: &[Field<Reservation>] = &[
    field("n", "RESV_NAME", |r| text(&r.name)),
    field("t", "STATE", |r| text(if r.is_active(now()) { "ACTIVE" } else { "INACTIVE" })),
    field("s", "START_TIME", |r| instant(Some(r.start), "").overflowing()),
    field("e", "END_TIME", |r| instant(Some(r.end), "").overflowing()),
    field("d", "DURATION", |r| text(long_clock(r.end.seconds_since(r.start))).overflowing()),
    field("N", "NODELIST", |r| nodes(&r.nodes)),
];

pub async fn page(client: &Client, options: &Options) -> Result<String, Failure> {
    if let Some(notation) = options.notation {
        let cluster = client.cluster().await?;
        let all = Value::from_iter(cluster.reservations.iter().map(|its| json::reservation(its, &cluster)));
        let body = json!({"reservations": all, "last_update": json::instant(Some(now()))});
        return Ok(notation.document(&cluster.name, "sinfo", body));
    }
    Ok(match client.site().await?.reservations.as_slice() {
        [] => "No reservations in the system\n".into(),
        reservations => Layout::from_letters(FIELDS, FORMAT)?.render(reservations, !options.no_header),
    })
}
