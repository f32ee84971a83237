//! Changes to partitions and reservations.

use drover_model::api::{SiteChange, SiteKind, Verb};
use drover_model::config::Partition;
use drover_model::settings::{Settings, changed_list};
use drover_model::text::excerpt;
use drover_model::{Refusal, hostlist};

use super::keys::{self, Keys};
use super::words::Words;
use super::{UPDATE_ERROR, no_changes};
use crate::failure::Failure;
use crate::slurm::scontrol::{Console, Done, ERROR, during};

pub async fn change_partition(console: &Console, verb: Verb, name: &str, mut words: Words<'_>) -> Done {
    // In slurm.conf it stands for the defaults of other partitions, and is no name.
    if verb == Verb::Create && name.eq_ignore_ascii_case("default") {
        return Err(Failure::new("PartitionName cannot be \"DEFAULT\"").within(ERROR));
    }
    words.respell("Shared", None, "OverSubscribe");
    words.respell("NodeSets", Some("ALL"), "Nodes");
    let mut settings = checked(verb, words, &keys::OF_PARTITIONS)?;
    // That is how `show` prints an empty list.
    settings.items.iter_mut().filter(|it| it.key == "Nodes" && it.value == "(null)").for_each(|it| it.value.clear());
    let call = match verb {
        Verb::Create => "Error creating the partition".into(),
        Verb::Update => UPDATE_ERROR.into(),
        Verb::Delete => format!("delete_partition PartitionName={}", excerpt(name)),
    };
    resolve_nodes(console, name, &mut settings).await.map_err(|failure| failure.within(&call))?;
    let change = SiteChange { verb, kind: SiteKind::Partition, name: name.into(), settings };
    console.client.change_site(change).await.map(drop).map_err(during(call))
}

pub async fn change_reservation(console: &Console, verb: Verb, name: &str, words: Words<'_>) -> Done {
    let settings = checked(verb, words, &keys::OF_RESERVATIONS)?;
    let call = match verb {
        Verb::Create => "Error creating the reservation".into(),
        Verb::Update => "Error updating the reservation".into(),
        Verb::Delete => format!("delete_reservation ReservationName={}", excerpt(name)),
    };
    let change = SiteChange { verb, kind: SiteKind::Reservation, name: name.into(), settings };
    let name = console.client.change_site(change).await.map_err(during(call))?;
    match verb {
        Verb::Create => console.remark(format_args!("Reservation created: {name}")),
        Verb::Update => console.remark("Reservation updated."),
        Verb::Delete => Ok(()),
    }
}

fn checked(verb: Verb, words: Words, keys: &Keys) -> Result<Settings, Failure> {
    match (verb, words.is_empty()) {
        (Verb::Update, true) => Err(no_changes()),
        (Verb::Delete, false) => Err(Failure::new("too many arguments for keyword:delete")),
        _ => words.into_settings(keys),
    }
}

/// Turns `Nodes+=` and `Nodes-=` into whole lists, as the controller keeps each change to apply it anew to the file.
async fn resolve_nodes(console: &Console, name: &str, settings: &mut Settings) -> Done {
    if !settings.is_relative() {
        return Ok(());
    }
    let cluster = console.client.cluster().await?;
    let partition = cluster.partitions.iter().find(|partition| partition.name == name);
    let mut nodes = match partition.ok_or_else(|| Refusal::unknown_partition(name))? {
        Partition { has_all_nodes: true, .. } => cluster.nodes.iter().map(|status| status.node.name.clone()).collect(),
        Partition { nodes, .. } => nodes.clone(),
    };
    for setting in settings.items.iter_mut().filter(|setting| setting.key == "Nodes") {
        if setting.value.starts_with(['+', '-']) {
            nodes = changed_list(&nodes, &setting.value, |item| Ok(hostlist::expand(item)?))?;
            setting.value = hostlist::compress(&nodes);
        }
    }
    Ok(())
}
