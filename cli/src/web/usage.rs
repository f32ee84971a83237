//! Use by account over time: `sreport`'s sums, for each of a row of equal periods.

use std::collections::BTreeMap;
use std::time::Duration;

use drover_model::Timestamp;
use drover_model::accounts::Resource;
use drover_model::report::UsageQuery;
use drover_transport::now;
use serde_json::{Value, json};

use super::problem::Problem;
use super::query::Query;
use crate::client::Client;
use crate::views::seconds;

const MOST_HOURS: u32 = 366 * 24;

pub async fn by_account(client: &Client, query: &Query) -> Result<Value, Problem> {
    let hours = query.number("hours", 1..=MOST_HOURS)?.unwrap_or(24);
    let parts = query.number("parts", 1..=UsageQuery::MAX_PARTS)?.unwrap_or(24);
    let step = Duration::from_secs((hours * 3600 / parts).into());
    // The last period is the one that is under way, so that the others keep their bounds from call to call.
    let Timestamp(instant) = now();
    let present = Timestamp(instant - instant % step.as_millis() as i64);
    let start = present - step * (parts - 1);
    let mut sums = vec![BTreeMap::<String, [u64; 2]>::new(); parts as usize];
    for group in client.usage(UsageQuery { start, end: present + step, parts, ..UsageQuery::default() }).await?.groups {
        let [cpu, gpu] = sums[group.part as usize].entry(group.account().into()).or_default();
        (*cpu, *gpu) = (*cpu + group.used(&Resource::Cpu), *gpu + group.used(&Resource::gpu()));
    }
    let entry =
        |(name, [cpu, gpu]): (String, [u64; 2])| json!({ "account": name, "cpu_seconds": cpu, "gpu_seconds": gpu });
    let period = |(sums, part): (BTreeMap<_, _>, u32)| {
        let (start, accounts) = (start + step * part, Value::from_iter(sums.into_iter().map(entry)));
        json!({ "start": seconds(start), "end": seconds(start + step), "accounts": accounts })
    };
    Ok(json!({ "periods": Value::from_iter(sums.into_iter().zip(0..).map(period)) }))
}
