//! Why a key has no counterpart in `drover.toml`.

mod cluster;
mod lines;

use super::draft::Kind;
use super::records::{Scope, Setting};

/// Keys that are left out for the same reason.
struct Group {
    kind: Kind,
    reason: &'static str,
    /// Each as `Key`, or as `Key=a|b` with the values that ask for what Drover does anyway.
    keys: &'static str,
}

const fn unneeded(reason: &'static str, keys: &'static str) -> Group {
    Group { kind: Kind::Unneeded, reason, keys }
}

const fn unsupported(reason: &'static str, keys: &'static str) -> Group {
    Group { kind: Kind::Unsupported, reason, keys }
}

pub const STANDBY: &str = "a standby needs a Postgres `database`; set that, and name every controller in `controllers`";

pub const OTHER_FILES: [(&str, &str); 10] = [
    ("acct_gather.conf", "Drover does not measure energy or traffic"),
    ("burst_buffer.conf", "Drover has no burst buffers"),
    ("cli_filter.lua", "Drover runs no Lua; a program named by submit_filter can edit or reject jobs"),
    ("helpers.conf", "Drover does not reboot nodes to change their features"),
    ("job_submit.lua", "Drover runs no Lua; a program named by submit_filter can edit or reject jobs"),
    ("mpi.conf", "Drover's PMI and PMIx need no settings"),
    ("oci.conf", "Drover does not start containers"),
    ("plugstack.conf", "Drover loads no SPANK plugins"),
    ("slurmdbd.conf", "accounting is in the controller's own database, and earlier records are not taken over"),
    ("topology.yaml", "only the topology.conf format is read"),
];

fn entries(scope: Scope) -> impl Iterator<Item = (&'static str, &'static str, &'static Group)> {
    let groups = match scope {
        Scope::Cluster => cluster::GROUPS,
        Scope::Node => lines::NODE,
        Scope::Partition => lines::PARTITION,
        Scope::Gres => lines::GRES,
        Scope::Switch => lines::SWITCH,
        Scope::Cgroup => lines::CGROUP,
        Scope::Container => lines::CONTAINER,
        Scope::NodeSet | Scope::DownNodes => &[],
    };
    groups.iter().flat_map(|group| {
        let split = move |entry: &'static str| entry.split_once('=').unwrap_or((entry, ""));
        group.keys.split_whitespace().map(split).map(move |(key, harmless)| (key, harmless, group))
    })
}

pub fn keys(scope: Scope) -> impl Iterator<Item = &'static str> {
    entries(scope).map(|(key, ..)| key)
}

/// `None` for a key that is translated.
pub fn find(scope: Scope, setting: &Setting) -> Option<(Kind, &'static str)> {
    let (_, harmless, group) = entries(scope).find(|(key, ..)| *key == setting.key)?;
    // `preempt/none` is the plugin `none`.
    let plugin = setting.value.split_once('/').filter(|(kind, _)| !kind.is_empty()).map(|(_, plugin)| plugin);
    let value = plugin.unwrap_or(&setting.value);
    let is_harmless = value.is_empty() || harmless.split('|').any(|harmless| harmless.eq_ignore_ascii_case(value));
    Some(match group.kind {
        Kind::Unsupported if is_harmless => (Kind::Unneeded, "with this value it asks for what Drover does anyway"),
        kind => (kind, group.reason),
    })
}
