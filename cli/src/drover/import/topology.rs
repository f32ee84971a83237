//! `topology.conf`. Its leaf switches and blocks become features, so that a job can still ask for one.

use drover_model::NodeName;

use super::draft::{Draft, Kind};
use super::nodes::Nodes;
use super::records::Record;

pub const AS_FEATURE: &str =
    "Drover does not place jobs by switch yet, so this is kept as a feature of its nodes, for sbatch --constraint";

pub fn add_switches<'a>(records: &'a [Record], nodes: &mut Nodes<'a>, draft: &mut Draft) {
    for record in records {
        let Some(list) = record.get("Nodes") else { continue };
        let Some(name) = record.get("SwitchName").or(record.get("BlockName")) else {
            draft.leave_out(Kind::Mistake, list, "the line has no SwitchName or BlockName");
            continue;
        };
        let Some(members) = nodes.resolve(list, draft) else { continue };
        // A feature of that name must keep its meaning.
        let is_taken = nodes.with_feature(&name.value).any(|node| !members.contains(&node));
        let feature = if is_taken { format!("switch-{}", name.value) } else { name.value.clone() };
        nodes.add_feature(&feature, &members.into_iter().collect::<Vec<NodeName>>(), name);
        draft.remark(&name.place, name.key, AS_FEATURE);
    }
}
