//! Adds the network's variables to a process's environment, wherever its user has not made that choice already.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use drover_hooks::Environment;
use drover_model::variables::Variable;

/// Lists the `NAME=value` that were added, so that a step or a job that inherits them does not take them for its
/// user's.
const ADDED: &str = "DROVER_NETWORK_DEFAULTS";

/// A user who has set the second has also decided on the first. Open MPI refuses to have both lists.
const RIVALS: [(&str, &str); 10] = [
    ("OMPI_MCA_btl_tcp_if_include", "OMPI_MCA_btl_tcp_if_exclude"),
    ("OMPI_MCA_oob_tcp_if_include", "OMPI_MCA_oob_tcp_if_exclude"),
    ("OMPI_MCA_oob_tcp_if_include", "PRTE_MCA_oob_tcp_if_include"),
    ("OMPI_MCA_oob_tcp_if_include", "PRTE_MCA_oob_tcp_if_exclude"),
    ("OMPI_MCA_oob_tcp_if_include", "PRTE_MCA_prte_if_include"),
    ("OMPI_MCA_oob_tcp_if_include", "PRTE_MCA_prte_if_exclude"),
    ("UCX_WARN_INVALID_CONFIG", "UCX_NET_DEVICES"),
    ("UCX_IB_GID_INDEX", "UCX_UD_VERBS_ETH_DGID_CHECK"),
    ("NCCL_IB_DISABLE", "NCCL_IB_HCA"),
    ("NCCL_IB_DISABLE", "NCCL_NET"),
];

/// The libraries' own files, which a variable would override. Relative paths start at the user's home.
const FILES: [&str; 8] = [
    ".openmpi/mca-params.conf",
    ".prte/mca-params.conf",
    ".nccl.conf",
    "ucx.conf",
    "/etc/openmpi/openmpi-mca-params.conf",
    "/etc/nccl.conf",
    "/etc/ucx/ucx.conf",
    "/usr/local/etc/openmpi-mca-params.conf",
];

pub fn apply(environment: &mut Environment, variables: &[Variable], home: &str) {
    let inherited = environment.remove(OsStr::new(ADDED)).unwrap_or_default();
    for (name, value) in inherited.to_string_lossy().split(' ').filter_map(|entry| entry.split_once('=')) {
        if environment.get(OsStr::new(name)).is_some_and(|now| now == value) {
            environment.remove(OsStr::new(name));
        }
    }
    let (facts, defaults): (Vec<_>, Vec<_>) = variables.iter().partition(|it| it.name.starts_with("DROVER_"));
    let in_files = if defaults.is_empty() { Vec::new() } else { keys_in_files(environment, home) };
    let is_set = |name: &str| {
        let key = name.split_once("_MCA_").map_or(name, |(_, key)| key);
        environment.contains_key(OsStr::new(name)) || in_files.iter().any(|known| known == key)
    };
    let is_decided = |name: &str| is_set(name) || RIVALS.iter().any(|(ours, rival)| *ours == name && is_set(rival));
    let defaults: Vec<&Variable> = defaults.into_iter().filter(|it| !is_decided(&it.name)).collect();
    let added: Vec<_> = defaults.iter().filter_map(|it| Some(format!("{}={}", it.name, it.value.as_ref()?))).collect();
    for Variable { name, value } in facts.into_iter().chain(defaults) {
        match value {
            Some(value) => environment.insert(name.into(), value.into()),
            None => environment.remove(OsStr::new(name)),
        };
    }
    environment.extend((!added.is_empty()).then(|| (ADDED.into(), added.join(" ").into())));
}

fn keys_in_files(environment: &Environment, home: &str) -> Vec<String> {
    let path = |name: &str| environment.get(OsStr::new(name)).map(PathBuf::from);
    let home = path("HOME").unwrap_or_else(|| home.into());
    let files = FILES.iter().map(|file| home.join(file)).chain(path("NCCL_CONF_FILE"));
    let keys = |file: &Path| {
        let text = std::fs::read_to_string(file).unwrap_or_default();
        Vec::from_iter(text.lines().filter_map(|line| Some(line.split_once('=')?.0.trim().to_owned())))
    };
    files.filter(|file| file.is_file()).flat_map(|file| keys(&file)).collect()
}
