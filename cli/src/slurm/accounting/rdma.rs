//! The fields about what the RDMA ports of a job's or a step's nodes have carried.

use drover_model::text::joined;
use drover_model::{NodeTraffic, Traffic};
use serde_json::{Value as Json, json};

use super::ruled::{BLANK, Field, Value, field, figure, optional, text};
use super::units::Units;
use super::usage::StepRow;

/// Counters seldom give a round number, so the unit is the largest that leaves a whole part.
pub fn bytes(units: Units, count: u64) -> String {
    let power = (count.max(1).ilog2() / 10).min(5) as usize;
    if units == Units::Fitting { Units::Fixed(power) } else { units }.count(count)
}

fn total(row: &impl StepRow, way: fn(Traffic) -> u64) -> Value {
    Traffic::total(row.rdma()).map_or(BLANK, |total| figure(bytes(row.units(), way(total))))
}

/// `node1:1.50M/20K,node2:20K/1.50M(shared)`
fn by_node(row: &impl StepRow) -> Value {
    let item = |NodeTraffic { node, traffic }: &NodeTraffic| {
        let [sent, received] = [traffic.sent_bytes, traffic.received_bytes].map(|count| bytes(row.units(), count));
        let flags = joined(traffic.flags(), "+");
        format!("{node}:{sent}/{received}{}", if flags.is_empty() { flags } else { format!("({flags})") })
    };
    text(joined(row.rdma().iter().map(item), ","))
}

pub fn fields<R: StepRow>() -> [Field<R>; 4] {
    [
        field("RDMAByNode", 40, by_node),
        field("RDMAFlags", 16, |r| optional(Traffic::total(r.rdma()).map(|total| joined(total.flags(), ",")))),
        field("RDMAReceived", 12, |r| total(r, |traffic| traffic.received_bytes)),
        field("RDMASent", 12, |r| total(r, |traffic| traffic.sent_bytes)),
    ]
}

/// What to add to a record: nothing where no node has RDMA.
pub fn json(nodes: &[NodeTraffic]) -> Json {
    let describe = |it: Traffic| json!({"sent_bytes": it.sent_bytes, "received_bytes": it.received_bytes, "flags": Json::from_iter(it.flags())});
    let Some(mut whole) = Traffic::total(nodes).map(describe) else { return json!({}) };
    whole["nodes"] = nodes.iter().map(|it| (it.node.as_str(), describe(it.traffic))).collect();
    json!({"rdma": whole})
}
