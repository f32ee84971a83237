//! `[health.reboot]` and `[health.repair]`. Neither has a program unless the site names one.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;
use toml::Spanned;

use super::{Cap, cap};
use crate::Check;
use crate::config::Config;
use crate::config::source::{ConfigError, Source, Text};
use crate::config::values::{program, timeout};
use crate::text::excerpt;
use crate::time::parse_duration;

/// A program and its arguments.
pub type CommandLine = Vec<String>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reboots {
    pub program: Option<CommandLine>,
    pub from_controller: bool,
    /// From the order until the node reports again.
    pub timeout: Duration,
    pub at_once: Cap,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Repairs {
    pub on_node: BTreeMap<Check, CommandLine>,
    pub reboot: Vec<Check>,
    pub on_controller: BTreeMap<Check, CommandLine>,
    /// How old a hold must be.
    pub delay: Duration,
    pub timeout: Duration,
    /// Between the end of one repair of a node and its next.
    pub pause: Duration,
    pub per_node: u32,
    pub node_window: Duration,
    pub per_cluster: Cap,
    pub cluster_window: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Remedy<'a> {
    OnNode(&'a CommandLine),
    Reboot,
    OnController(&'a CommandLine),
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(super) struct RebootTable {
    /// An absolute path, and arguments divided by blanks. No shell reads it. Default: none
    program: Option<Text>,
    /// Run it on the controller, as for a BMC. It then also reaches silent nodes. Default: `false`
    from_controller: Option<bool>,
    /// From the order until the agent reports again. Default: `"15m"`
    timeout: Option<Text>,
    /// A number of nodes or a percentage. A percentage allows at least two nodes of four or more, and one of fewer. Default: `"10%"`
    at_once: Option<Text>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(super) struct RepairTable {
    /// For each check, a program that the node's agent runs. Default: none
    #[serde(default)]
    on_node: BTreeMap<Spanned<String>, Text>,
    /// The checks whose faults are met with a reboot. It takes a turn like any other. Default: none
    reboot: Option<Vec<Text>>,
    /// For each check, a program that the controller runs. Default: none
    #[serde(default)]
    on_controller: BTreeMap<Spanned<String>, Text>,
    /// How old the hold must be. Default: `"5m"`
    delay: Option<Text>,
    /// A program is then killed, with its process group. Default: `"10m"`
    timeout: Option<Text>,
    /// Between one repair of a node and its next. Default: `"15m"`
    pause: Option<Text>,
    /// The most repairs of one node in `node_window`. Default: `3`
    per_node: Option<u32>,
    /// The time over which that is counted. Default: `"24h"`
    node_window: Option<Text>,
    /// The most repairs in all in `cluster_window`. The node that has gone longest without one is first. Default: `"10%"`
    per_cluster: Option<Text>,
    /// The time over which that is counted. Default: `"1h"`
    cluster_window: Option<Text>,
}

const MINUTE: Duration = Duration::from_secs(60);

impl Default for Reboots {
    fn default() -> Self {
        Reboots { program: None, from_controller: false, timeout: 15 * MINUTE, at_once: Cap::Percent(10) }
    }
}

impl Default for Repairs {
    fn default() -> Self {
        Repairs {
            on_node: BTreeMap::new(),
            reboot: Vec::new(),
            on_controller: BTreeMap::new(),
            delay: 5 * MINUTE,
            timeout: 10 * MINUTE,
            pause: 15 * MINUTE,
            per_node: 3,
            node_window: 24 * 60 * MINUTE,
            per_cluster: Cap::Percent(10),
            cluster_window: 60 * MINUTE,
        }
    }
}

impl Reboots {
    pub(super) fn read(&mut self, source: &Source, table: &RebootTable) -> Result<(), ConfigError> {
        source.set(&mut self.program, &table.program, command_line)?;
        self.from_controller = table.from_controller.unwrap_or(self.from_controller);
        source.set(&mut self.timeout, &table.timeout, timeout)?;
        source.set(&mut self.at_once, &table.at_once, limit)
    }
}

impl Repairs {
    pub(super) fn read(&mut self, source: &Source, table: &RepairTable, reboots: &Reboots) -> Result<(), ConfigError> {
        let places =
            [(&mut self.on_node, &table.on_node, false), (&mut self.on_controller, &table.on_controller, true)];
        for (programs, written, on_controller) in places {
            for (name, text) in written {
                let check = repairable(name.get_ref(), on_controller, "on_controller");
                let check = check.map_err(|why| source.error(name.span().start, why))?;
                programs.remove(&check);
                programs.extend(source.read(text, repair_program)?.map(|command| (check, command)));
            }
        }
        if let Some(names) = &table.reboot {
            let check = |name: &str| match reboots.program {
                Some(_) => repairable(name, reboots.from_controller, "from_controller in [health.reboot]"),
                None => Err("a repair by reboot needs a program in [health.reboot]".into()),
            };
            self.reboot = names.iter().map(|name| source.read(name, check)).collect::<Result<_, _>>()?;
        }
        source.set(&mut self.delay, &table.delay, parse_duration)?;
        source.set(&mut self.timeout, &table.timeout, timeout)?;
        source.set(&mut self.pause, &table.pause, parse_duration)?;
        self.per_node = table.per_node.unwrap_or(self.per_node);
        source.set(&mut self.node_window, &table.node_window, window)?;
        source.set(&mut self.per_cluster, &table.per_cluster, limit)?;
        source.set(&mut self.cluster_window, &table.cluster_window, window)
    }

    pub fn is_empty(&self) -> bool {
        self.on_node.is_empty() && self.reboot.is_empty() && self.on_controller.is_empty()
    }

    /// The mildest first.
    pub fn remedies(&self, check: Check) -> impl Iterator<Item = Remedy<'_>> {
        let reboot = self.reboot.contains(&check).then_some(Remedy::Reboot);
        let (first, last) = (self.on_node.get(&check), self.on_controller.get(&check));
        [first.map(Remedy::OnNode), reboot, last.map(Remedy::OnController)].into_iter().flatten()
    }
}

impl Config {
    /// The error says why no node can be rebooted.
    pub fn reboot_program(&self) -> Result<&CommandLine, &'static str> {
        let undefined = "RebootProgram isn't defined: set program in [health.reboot]";
        self.permit(self.health.reboot.program.as_ref().ok_or(undefined)?)
    }

    /// A site's file may be tried out on a local cluster, whose nodes are all the machine of whoever tries it.
    pub fn permit<'a>(&self, command: &'a CommandLine) -> Result<&'a CommandLine, &'static str> {
        const STOPPERS: [&str; 8] = ["halt", "init", "kexec", "poweroff", "reboot", "shutdown", "systemctl", "telinit"];
        let stops_the_host = |word: &String| word.rsplit('/').next().is_some_and(|name| STOPPERS.contains(&name));
        match self.listen.ip().is_loopback() && command.iter().any(stops_the_host) {
            true => Err("the program could stop this machine, which a cluster on loopback never does"),
            false => Ok(command),
        }
    }
}

/// An empty text takes away what an earlier file has set.
fn command_line(text: &str) -> Result<Option<CommandLine>, String> {
    if let Some(sign) = text.chars().find(|sign| "'\"`$;|&<>\\".contains(*sign)) {
        return Err(format!("no shell reads this command, so {sign} has no meaning in it; put it in a script"));
    }
    Ok(program(text)?.map(|text| text.split_whitespace().map(String::from).collect()))
}

fn repair_program(text: &str) -> Result<Option<CommandLine>, String> {
    match text {
        "reboot" => Err("to repair by rebooting, name the check in reboot = [...] of [health.repair]".into()),
        _ => command_line(text),
    }
}

fn repairable(name: &str, reaches_a_silent_node: bool, way_out: &str) -> Result<Check, String> {
    match name.parse()? {
        Check::Reboot | Check::Repair | Check::Boot => Err(format!("a {name} hold is no fault, and has no repair")),
        Check::Silence if !reaches_a_silent_node => Err(format!("a silent node takes no orders; use {way_out}")),
        check => Ok(check),
    }
}

fn limit(text: &str) -> Result<Cap, String> {
    match cap(text)? {
        Cap::Nodes(0) | Cap::Percent(0) => Err(format!("'{}' would allow nothing", excerpt(text))),
        limit => Ok(limit),
    }
}

fn window(text: &str) -> Result<Duration, String> {
    let window = parse_duration(text).map_err(|error| error.to_string())?;
    Some(window).filter(|window| !window.is_zero()).ok_or_else(|| "a window must be above zero".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mistakes_are_named() {
        let cases = [
            ("[health.reboot]\nprogram = 'restart'", "line 2: 'restart' is not an absolute path"),
            ("[health.reboot]\nprogram = '/a; /b'", "line 2: no shell reads this command, so ; has"),
            ("[health.reboot]\nat_once = 0", "line 2: '0' would allow nothing"),
            ("[health.repair]\nreboot = ['gpu']", "line 2: a repair by reboot needs a program"),
            ("[health.repair]\non_node.gpus = '/a'", "line 2: 'gpus' is not a check"),
            ("[health.repair.on_node]\ngpu = 'reboot'", "line 2: to repair by rebooting, name the check in"),
            ("[health.repair]\non_node.silence = '/a'", "line 2: a silent node takes no orders; use on_controller"),
            ("[health.repair]\non_controller.boot = '/a'", "line 2: a boot hold is no fault"),
            ("[health]\nreboot.program = '/a'\nrepair.reboot = ['silence']", "line 3: a silent node takes no orders"),
            ("[health.repair]\nnode_window = '0s'", "line 2: a window must be above zero"),
        ];
        for (text, start) in cases {
            let error = Config::default().with_file(text).unwrap_err().to_string();
            assert!(error.starts_with(start), "{error}");
        }
    }

    #[test]
    fn a_cluster_on_loopback_does_not_stop_its_host() {
        let allows = |listen: &str, program: &str| {
            let text = format!("listen = '{listen}'\n[health.reboot]\nprogram = '{program}'");
            Config::default().with_file(&text).unwrap().reboot_program().is_ok()
        };
        for program in ["/sbin/reboot", "/sbin/shutdown -r now", "/usr/bin/sudo systemctl kexec"] {
            assert!(allows("0.0.0.0", program) && !allows("127.0.0.1", program), "{program}");
        }
        assert!(allows("127.0.0.1", "/home/ada/restart-agent") && !allows("0.0.0.0", ""));
    }
}
