//! Makes `docs/configuration.md` from the comments on the tables' fields, and holds those to what the reader does.
//!
//! `DROVER_REWRITE=1 cargo test -p drover-model reference` writes the page.

use std::collections::BTreeSet;

use super::{Config, file, mistakes};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/configuration.md");

const PREAMBLE: &str = "# Configuration reference

Every key of `drover.toml`. [cluster.md](cluster.md#configuration) says where the file is and how values are written.
This page is generated from `model/src/config`: see [contributing.md](contributing.md#generated-files).
";

/// Each table's header, and the file and the struct that have its keys.
const TABLES: [(&str, &str, &str); mistakes::TABLES.len()] = [
    ("", include_str!("file.rs"), "File"),
    ("[partition.NAME]", include_str!("file.rs"), "PartitionTable"),
    ("[node.\"NODES\"]", include_str!("file.rs"), "NodeTable"),
    ("[priority]", include_str!("scheduling.rs"), "PriorityTable"),
    ("[switch.NAME]", include_str!("scheduling.rs"), "SwitchTable"),
    ("[containment]", include_str!("containment.rs"), "ContainmentTable"),
    ("[web]", include_str!("web.rs"), "WebTable"),
    ("[health]", include_str!("health/mod.rs"), "HealthTable"),
    ("[health.ports]", include_str!("health/ports.rs"), "PortsTable"),
    ("[health.probes]", include_str!("health/probes.rs"), "ProbesTable"),
    ("[health.host]", include_str!("health/host.rs"), "HostTable"),
    ("[health.mount.\"/PATH\"]", include_str!("health/host.rs"), "MountTable"),
    ("[health.script.NAME]", include_str!("health/host.rs"), "ScriptTable"),
    ("[health.reboot]", include_str!("health/upkeep.rs"), "RebootTable"),
    ("[health.repair]", include_str!("health/upkeep.rs"), "RepairTable"),
    ("[health.lemons]", include_str!("health/lemons.rs"), "LemonsTable"),
    ("[health.hung_jobs]", include_str!("health/hung.rs"), "HungJobsTable"),
    ("[health.events]", include_str!("health/events.rs"), "EventsTable"),
    ("[health.alerts]", include_str!("health/events.rs"), "AlertsTable"),
];

struct Key<'a> {
    name: &'a str,
    meaning: &'a str,
    default: &'a str,
}

fn keys_of<'a>(source: &'a str, table: &str) -> Vec<Key<'a>> {
    let (_, body) = source.split_once(&format!("struct {table} {{\n")).unwrap();
    let lines = Vec::from_iter(body.lines().take_while(|line| *line != "}").filter(|line| !line.contains("#[serde")));
    let key = |pair: &[&'a str]| {
        let (meaning, default) = pair[0].trim().strip_prefix("/// ")?.rsplit_once(". Default: ")?;
        Some(Key { name: pair[1].split_once(':')?.0.rsplit(' ').next()?, meaning, default })
    };
    lines.windows(2).filter_map(key).collect()
}

#[test]
fn every_key_that_is_read_is_explained() {
    for (header, source, table) in TABLES {
        // The reader lists the keys that it would have taken.
        let error = toml::from_str::<file::File>(&format!("{header}\nunknown = 0")).err().unwrap();
        let opens_a_table = |key: &&str| {
            let path = format!("[{}.{key}", header.trim_matches(['[', ']'])).replace("[.", "[");
            mistakes::TABLES
                .iter()
                .any(|other| other.strip_prefix(&path).is_some_and(|rest| rest.starts_with(['.', ']'])))
        };
        let read = BTreeSet::from_iter(error.message().split('`').skip(3).step_by(2).filter(|key| !opens_a_table(key)));
        assert_eq!(BTreeSet::from_iter(keys_of(source, table).iter().map(|key| key.name)), read, "under {header}");
    }
}

#[test]
fn writing_a_default_out_changes_nothing() {
    let mut untrue = Vec::new();
    for (header, source, table) in TABLES {
        let needed = if table == "ScriptTable" { "program = '/check'" } else { "" };
        let read = |line: &str| Config::default().with_file(&format!("{header}\n{needed}\n{line}"));
        for Key { name, default, .. } in keys_of(source, table) {
            let value = default.strip_prefix('`').and_then(|it| it.strip_suffix('`')).filter(|it| !it.contains('`'));
            untrue.extend(value.filter(|value| read(&format!("{name} = {value}")) != read("")).map(|_| (header, name)));
        }
    }
    assert_eq!(untrue, []);
}

#[test]
fn the_page_is_up_to_date() {
    let mut page = PREAMBLE.to_owned();
    for (header, source, table) in TABLES {
        let title = if header.is_empty() { "The cluster".into() } else { format!("`{header}`") };
        page += &format!("\n## {title}\n\n| Key | Default | Meaning |\n|---|---|---|\n");
        page.extend(
            keys_of(source, table)
                .iter()
                .map(|key| format!("| `{}` | {} | {} |\n", key.name, key.default, key.meaning)),
        );
    }
    if std::env::var_os("DROVER_REWRITE").is_some() {
        std::fs::write(PAGE, &page).unwrap();
    }
    assert!(std::fs::read_to_string(PAGE).unwrap() == page, "run this test with DROVER_REWRITE=1");
}
