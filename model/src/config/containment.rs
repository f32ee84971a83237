//! The `[containment]` table.

use serde::Deserialize;

use super::source::{ConfigError, Source, Text};
use super::values::program;
use crate::text::{excerpt, whole_number};

/// The kernel's limit on process ids, above which `pids.max` cannot be set.
const MOST_PROCESSES: u32 = 1 << 22;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Containment {
    pub cpus: bool,
    pub memory: bool,
    /// Of a job's memory, and on top of it.
    pub swap_percent: u32,
    pub devices: bool,
    /// Of a job on one node, with threads. `None` stands for its share of the node's, and zero for any number.
    pub max_processes: Option<u32>,
    pub private_tmp: bool,
    /// Where the files of each private `/tmp` really are.
    pub private_tmp_dir: String,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(super) struct ContainmentTable {
    /// Set the cpuset or the quota. Tasks are bound by affinity either way. Default: `true`
    cpus: Option<bool>,
    /// Limit memory and swap. Default: `true`
    memory: Option<bool>,
    /// Swap that a job may use on top of its memory, as a percentage of that. Default: `0`
    swap_percent: Option<u32>,
    /// Filter devices. Default: `true`
    devices: Option<bool>,
    /// Processes and threads of a job on one node: a number, `"unlimited"` or `"auto"`. Default: `"auto"`
    max_processes: Option<Text>,
    /// Give each job [its own `/tmp` and `/dev/shm`](containment.md#a-private-tmp). Default: `false`
    private_tmp: Option<bool>,
    /// Where the files of such a `/tmp` are kept. Default: `"/tmp"`
    private_tmp_dir: Option<Text>,
}

impl Default for Containment {
    fn default() -> Self {
        Containment {
            cpus: true,
            memory: true,
            swap_percent: 0,
            devices: true,
            max_processes: None,
            private_tmp: false,
            private_tmp_dir: "/tmp".into(),
        }
    }
}

impl Containment {
    pub(super) fn read(&mut self, source: &Source, table: &ContainmentTable) -> Result<(), ConfigError> {
        self.cpus = table.cpus.unwrap_or(self.cpus);
        self.memory = table.memory.unwrap_or(self.memory);
        self.swap_percent = table.swap_percent.unwrap_or(self.swap_percent);
        self.devices = table.devices.unwrap_or(self.devices);
        self.private_tmp = table.private_tmp.unwrap_or(self.private_tmp);
        let directory = |text: &str| program(text).map(|path| path.unwrap_or(Containment::default().private_tmp_dir));
        source.set(&mut self.private_tmp_dir, &table.private_tmp_dir, directory)?;
        source.set(&mut self.max_processes, &table.max_processes, max_processes)
    }

    /// `None` for any number. `per_cpu` is the node's own figure.
    pub fn process_limit(&self, per_cpu: u32, cpus: u32) -> Option<u32> {
        let limit = self.max_processes.unwrap_or(per_cpu.saturating_mul(cpus.max(1)));
        Some(limit.min(MOST_PROCESSES)).filter(|limit| *limit > 0)
    }
}

fn max_processes(text: &str) -> Result<Option<u32>, String> {
    match (text.to_lowercase().as_str(), whole_number(text)) {
        ("auto", _) => Ok(None),
        ("unlimited", _) => Ok(Some(0)),
        (_, Some(count @ 1..=MOST_PROCESSES)) => Ok(Some(count)),
        _ => Err(format!("'{}' is not \"auto\", \"unlimited\" or a number from 1 to {MOST_PROCESSES}", excerpt(text))),
    }
}

#[cfg(test)]
mod tests {
    use crate::config::Config;

    #[test]
    fn a_process_limit_is_a_share_of_the_nodes_unless_it_is_set() {
        let limit = |value: &str| {
            let config = Config::default().with_file(&format!("[containment]\nmax_processes = {value}"));
            config.map(|config| config.containment.process_limit(100, 3)).map_err(|error| error.line)
        };
        assert_eq!(["'auto'", "7", "'Unlimited'"].map(limit), [Ok(Some(300)), Ok(Some(7)), Ok(None)]);
        assert_eq!(["0", "-1", "4194305", "'many'"].map(limit), [Err(2); 4]);
    }
}
