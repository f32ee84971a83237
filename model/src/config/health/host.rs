//! `[health.host]`, `[health.mount."PATH"]` and `[health.script.NAME]`.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;
use toml::Spanned;

use crate::config::source::{ConfigError, Source, Text, in_written_order};
use crate::config::values::{program, some_nodes, timeout};
use crate::host::{Floor, GpuChecks, Headroom, HostChecks, MountCheck, ScriptCheck, ScriptState};
use crate::text::{excerpt, items, whole_number};
use crate::time::parse_duration;
use crate::{Check, Megabytes, hostlist};

/// So little that only a file system on which writes are about to fail has less.
const HEADROOM: Headroom = Headroom { space: Floor::Amount(32), inodes: Floor::Amount(100) };

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Host {
    /// The percentage that may be missing.
    pub memory_tolerance: u8,
    pub cpu_tolerance: u8,
    pub unkillable_after: Duration,
    /// How many jobs in a row must fail to launch on a node, and of how many users if the errors could be their own.
    pub launch_failures: usize,
    pub launch_failure_users: usize,
    pub checks: HostChecks,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(super) struct HostTable {
    /// How much of a node's memory may be missing. Default: `"3%"`
    memory_tolerance: Option<Text>,
    /// The same for CPUs. Default: `"0%"`
    cpu_tolerance: Option<Text>,
    /// Between questions to NVML. Default: `"30s"`
    gpu_interval: Option<Text>,
    /// After this, NVML counts as hung. Default: `"60s"`
    gpu_timeout: Option<Text>,
    /// The GPU errors that drain the node and evict that GPU's job. Default: `[46, 48, 62, 64, 74, 79, 94, 95, 110, 119, 120, 136, 140, 143, 155, 158]`
    fatal_xids: Option<Vec<u32>>,
    /// Those that only drain it. 154 ends when the driver takes it back. Default: `[54, 154, 156]`
    draining_xids: Option<Vec<u32>>,
    /// Those that only warn. The catalogue asks for a reset after 109, but a job can cause it. Default: `[63, 92, 109]`
    warning_xids: Option<Vec<u32>>,
    /// From the first SIGKILL until a process counts as unkillable. Slurm's `UnkillableStepTimeout`. Default: `"60s"`
    unkillable_after: Option<Text>,
    /// Whether the state and temporary directories are checked. Default: `true`
    own_directories: Option<bool>,
    /// Between looks at file systems. Default: `"10s"`
    mount_interval: Option<Text>,
    /// After this, a file system counts as hung. Default: `"30s"`
    mount_timeout: Option<Text>,
    /// So many different jobs in a row must fail to launch before the node is held. Default: `4`
    launch_failures: Option<Text>,
    /// So many different users must be among them. `1` suits a cluster that has one. Default: `2`
    launch_failure_users: Option<Text>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(super) struct MountTable {
    /// The nodes that have it. Default: all
    nodes: Option<Text>,
    /// `false` for a plain directory. Default: `true`
    mount_point: Option<bool>,
    /// `true` if it need be neither writable nor have room. Default: `false`
    read_only: Option<bool>,
    /// A size or a percentage. Default: `"32M"`
    min_free_space: Option<Text>,
    /// A number or a percentage. Default: `100`
    min_free_inodes: Option<Text>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(super) struct ScriptTable {
    /// A file, a directory or a pattern, as for [hooks](hooks.md). Default: none, and it is needed
    program: Option<Text>,
    /// Where it runs. Default: all
    nodes: Option<Text>,
    /// Nodes spread their runs over it. `"0s"` for no periodic runs. Default: `"5m"`
    interval: Option<Text>,
    /// Its process group is then killed. Default: `"60s"`
    timeout: Option<Text>,
    /// Some of `idle`, `mixed`, `alloc` and `nondrained_idle`. An idle node also runs a script that it has not run yet, or that holds it. Default: `"any"`
    states: Option<Text>,
    /// It calls `scontrol` itself, and a failure is only a warning. Default: `false`
    drains_itself: Option<bool>,
}

pub(super) type Tables<T> = BTreeMap<Spanned<String>, T>;

impl Default for Host {
    fn default() -> Host {
        Host {
            memory_tolerance: 3,
            cpu_tolerance: 0,
            unkillable_after: Duration::from_secs(60),
            launch_failures: 4,
            launch_failure_users: 2,
            checks: HostChecks {
                // By the immediate action in NVIDIA's catalogue. Those that only call for a new run are a job's own.
                gpus: GpuChecks {
                    interval: Duration::from_secs(30),
                    timeout: Duration::from_secs(60),
                    fatal_xids: vec![46, 48, 62, 64, 74, 79, 94, 95, 110, 119, 120, 136, 140, 143, 155, 158],
                    draining_xids: vec![54, 154, 156],
                    // Programs can cause 109 too. If the GPU then needs a reset, 154 or NVML says so.
                    warning_xids: vec![63, 92, 109],
                },
                own_directories: Some(HEADROOM),
                mounts: Vec::new(),
                mount_interval: Duration::from_secs(10),
                mount_timeout: Duration::from_secs(30),
                scripts: Vec::new(),
            },
        }
    }
}

impl Host {
    pub(super) fn read(&mut self, source: &Source, table: &HostTable) -> Result<(), ConfigError> {
        let HostChecks { gpus, own_directories, mount_interval, mount_timeout, .. } = &mut self.checks;
        source.set(&mut self.memory_tolerance, &table.memory_tolerance, percentage)?;
        source.set(&mut self.cpu_tolerance, &table.cpu_tolerance, percentage)?;
        source.set(&mut gpus.interval, &table.gpu_interval, interval)?;
        source.set(&mut gpus.timeout, &table.gpu_timeout, timeout)?;
        let lists = [
            (&mut gpus.fatal_xids, &table.fatal_xids),
            (&mut gpus.draining_xids, &table.draining_xids),
            (&mut gpus.warning_xids, &table.warning_xids),
        ];
        // A code that the site names leaves the lists that it does not set.
        let named: Vec<u32> = lists.iter().flat_map(|(_, given)| given.iter().flatten()).copied().collect();
        for (list, given) in lists {
            list.retain(|code| !named.contains(code));
            given.iter().for_each(|given| list.clone_from(given));
        }
        source.set(&mut self.unkillable_after, &table.unkillable_after, interval)?;
        table.own_directories.iter().for_each(|is_on| *own_directories = is_on.then_some(HEADROOM));
        source.set(mount_interval, &table.mount_interval, interval)?;
        source.set(mount_timeout, &table.mount_timeout, timeout)?;
        source.set(&mut self.launch_failures, &table.launch_failures, |text| count(text, 2))?;
        source.set(&mut self.launch_failure_users, &table.launch_failure_users, |text| count(text, 1))
    }

    pub(super) fn add_mounts(&mut self, source: &Source, tables: &Tables<MountTable>) -> Result<(), ConfigError> {
        for (key, table) in in_written_order(tables) {
            let Ok(Some(path)) = program(key.get_ref()) else {
                let message = format!("'{}' is not an absolute path", excerpt(key.get_ref()));
                return Err(source.error(key.span().start, message));
            };
            let known = self.checks.mounts.extract_if(.., |mount| mount.path == path).next();
            let new = MountCheck { path, nodes: None, is_mount_point: true, is_read_only: false, headroom: HEADROOM };
            let mut mount = known.unwrap_or(new);
            source.set(&mut mount.nodes, &table.nodes, node_list)?;
            mount.is_mount_point = table.mount_point.unwrap_or(mount.is_mount_point);
            mount.is_read_only = table.read_only.unwrap_or(mount.is_read_only);
            source.set(&mut mount.headroom.space, &table.min_free_space, space)?;
            source.set(&mut mount.headroom.inodes, &table.min_free_inodes, inodes)?;
            self.checks.mounts.push(mount);
        }
        Ok(())
    }

    pub(super) fn add_scripts(&mut self, source: &Source, tables: &Tables<ScriptTable>) -> Result<(), ConfigError> {
        for (key, table) in in_written_order(tables) {
            let name = source.key(key)?;
            let known = self.checks.scripts.extract_if(.., |script| script.name == name).next();
            let mut script = known.unwrap_or(ScriptCheck {
                name,
                program: String::new(),
                nodes: None,
                interval: Duration::from_secs(300),
                timeout: Duration::from_secs(60),
                states: vec![ScriptState::Any],
                drains_itself: false,
            });
            source.set(&mut script.program, &table.program, |text| program(text).map(Option::unwrap_or_default))?;
            source.set(&mut script.nodes, &table.nodes, node_list)?;
            source.set(&mut script.interval, &table.interval, parse_duration)?;
            source.set(&mut script.timeout, &table.timeout, timeout)?;
            source.set(&mut script.states, &table.states, states)?;
            script.drains_itself = table.drains_itself.unwrap_or(script.drains_itself);
            match (script.program.is_empty(), &table.program) {
                (false, _) => self.checks.scripts.push(script),
                // An empty path takes away what an earlier file has set.
                (true, Some(_)) => {}
                (true, None) => {
                    return Err(source.error(key.span().start, format!("the script {} has no program", script.name)));
                }
            }
        }
        Ok(())
    }

    /// Only what the site has asked for is worth a wait.
    pub(super) fn awaited_after_boot(&self) -> Vec<Check> {
        let checks = [(Check::Mounts, self.checks.mounts.is_empty()), (Check::Script, self.checks.scripts.is_empty())];
        checks.into_iter().filter(|(_, is_unused)| !is_unused).map(|(check, _)| check).collect()
    }
}

fn percentage(text: &str) -> Result<u8, String> {
    let percent = crate::text::percent(text);
    percent
        .filter(|percent| *percent <= 100)
        .ok_or_else(|| format!("'{}' is not a whole percentage such as \"3%\"", excerpt(text)))
}

fn interval(text: &str) -> Result<Duration, String> {
    let interval = parse_duration(text).map_err(|error| error.to_string())?;
    Some(interval).filter(|interval| interval.as_secs() >= 1).ok_or_else(|| "this time must be at least 1s".into())
}

fn count(text: &str, least: usize) -> Result<usize, String> {
    let count = whole_number(text).filter(|count| (least..=100).contains(count));
    count.ok_or_else(|| format!("'{}' is not a number from {least} to 100", excerpt(text)))
}

fn space(text: &str) -> Result<Floor, String> {
    let floor =
        percentage(text).map(Floor::Percent).or_else(|_| text.parse().map(|Megabytes(size)| Floor::Amount(size)));
    floor.map_err(|_| format!("'{}' is neither a size such as \"10G\" nor a percentage", excerpt(text)))
}

fn inodes(text: &str) -> Result<Floor, String> {
    let floor = percentage(text).ok().map(Floor::Percent).or_else(|| whole_number(text).map(Floor::Amount));
    floor.ok_or_else(|| format!("'{}' is neither a number nor a percentage", excerpt(text)))
}

fn node_list(text: &str) -> Result<Option<String>, String> {
    if text.eq_ignore_ascii_case("all") { Ok(None) } else { Ok(Some(hostlist::compress(&some_nodes(text)?))) }
}

fn states(text: &str) -> Result<Vec<ScriptState>, String> {
    let states = items(text).map(str::parse).collect::<Result<Vec<_>, _>>()?;
    Some(states).filter(|states| !states.is_empty()).ok_or_else(|| "name some states, or say \"any\"".into())
}

#[cfg(test)]
mod tests {
    use crate::config::Config;

    #[test]
    fn a_code_moves_to_the_list_that_names_it() {
        let config = Config::default().with_file("[health.host]\nwarning_xids = [110]").unwrap();
        let gpus = config.health.host.checks.gpus;
        assert!(gpus.warning_xids == [110] && gpus.fatal_xids.contains(&79) && !gpus.fatal_xids.contains(&110));
    }

    #[test]
    fn mistakes_name_their_line() {
        let cases = [
            ("[health.host]\nmemory_tolerance = 3", "line 2: '3' is not a whole percentage"),
            ("[health.host]\nlaunch_failures = 1", "line 2: '1' is not a number from 2"),
            ("\n[health.mount.scratch]", "line 2: 'scratch' is not an absolute path"),
            ("[health.mount.\"/a\"]\nmin_free_space = \"101%\"", "line 2: '101%' is neither a size"),
            ("[health.script.a]\ninterval = \"1m\"", "line 1: the script a has no program"),
            ("[health.script.a]\nprogram = \"/a\"\nstates = \"idle,busy\"", "line 3: 'busy' is not one of"),
            ("[node.a]\nexpected_memory = \"lots\"", "line 2: 'lots' is not"),
        ];
        for (text, start) in cases {
            let error = Config::default().with_file(text).unwrap_err().to_string();
            assert!(error.starts_with(start), "{error}");
        }
    }
}
