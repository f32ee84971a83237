//! Reads the configuration file, and says where and why it is wrong.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use serde::Deserialize;
use toml::Spanned;

use super::{CONTROLLER_PORT, Config, Partition, check_patience};
use crate::constraint::is_feature_name;
use crate::text::{excerpt, nearest, whole_number};
use crate::time::parse_duration;
use crate::{Indices, License, NodeName, hostlist};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {message}")]
pub struct ConfigError {
    pub line: usize,
    pub message: String,
}

/// A value that has a spelling of its own. A bare number is taken as its digits, so `max_time = 60` works.
type Text = Spanned<Scalar>;

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected text in quotes")]
enum Scalar {
    Text(String),
    Number(u64),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    cluster: Option<Text>,
    database: Option<Text>,
    listen: Option<Text>,
    administrators: Option<Vec<String>>,
    admin_hosts: Option<Text>,
    default_memory_per_cpu: Option<Text>,
    kill_wait: Option<Text>,
    max_requeues: Option<u32>,
    patience: Option<Text>,
    max_array_size: Option<Text>,
    kill_on_invalid_dependency: Option<bool>,
    requeue: Option<bool>,
    backfill_depth: Option<u32>,
    prolog: Option<Text>,
    epilog: Option<Text>,
    task_prolog: Option<Text>,
    task_epilog: Option<Text>,
    controller_prolog: Option<Text>,
    controller_epilog: Option<Text>,
    prolog_timeout: Option<Text>,
    epilog_timeout: Option<Text>,
    hold_on_prolog_failure: Option<bool>,
    submit_filter: Option<Text>,
    submit_filter_timeout: Option<Text>,
    mail_program: Option<Text>,
    mail_domain: Option<Text>,
    #[serde(default)]
    licenses: BTreeMap<Spanned<String>, u32>,
    #[serde(default)]
    node: BTreeMap<Spanned<String>, NodeTable>,
    #[serde(default)]
    partition: BTreeMap<Spanned<String>, PartitionTable>,
    #[serde(default)]
    features: BTreeMap<Spanned<String>, Text>,
    #[serde(default)]
    health: HealthTable,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PartitionTable {
    nodes: Option<Text>,
    default: Option<bool>,
    max_time: Option<Text>,
    default_time: Option<Text>,
    patience: Option<Text>,
    state: Option<Text>,
    hidden: Option<bool>,
    min_nodes: Option<Text>,
    max_nodes: Option<Text>,
    default_memory_per_cpu: Option<Text>,
    default_memory_per_node: Option<Text>,
    priority_tier: Option<Text>,
    exclusive: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NodeTable {
    weight: Option<u32>,
    gpu_type: Option<Text>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct HealthTable {
    quiet_period: Option<Text>,
    max_quiet_period: Option<Text>,
    evict_after: Option<Text>,
    observe_only: Option<bool>,
}

impl Config {
    /// These settings, changed and added to by the text of a file.
    pub fn with_file(self, text: &str) -> Result<Config, ConfigError> {
        super::mistakes::check_free_tables(text)?;
        self.read_file(text).map_err(|error| super::mistakes::explain(text, error))
    }

    pub(super) fn read_file(mut self, text: &str) -> Result<Config, ConfigError> {
        let source = Source(text.trim_start_matches('\u{feff}'));
        let file: File = toml::from_str(source.0)
            .map_err(|error| source.error(error.span().map_or(0, |span| span.start), explain(error.message())))?;

        source.set(&mut self.cluster, &file.cluster, name)?;
        source.set(&mut self.database, &file.database, |text| database_url(text).map(Some))?;
        source.set(&mut self.listen, &file.listen, address)?;
        source.set(&mut self.admin_hosts, &file.admin_hosts, hostlist::expand_set)?;
        source.set(&mut self.default_memory_per_cpu, &file.default_memory_per_cpu, |text| text.parse().map(Some))?;
        source.set(&mut self.kill_wait, &file.kill_wait, parse_duration)?;
        source.set(&mut self.patience, &file.patience, patience)?;
        self.administrators = file.administrators.clone().unwrap_or(self.administrators);
        self.max_requeues = file.max_requeues.unwrap_or(self.max_requeues);

        let health = &mut self.health;
        source.set(&mut health.quiet_period, &file.health.quiet_period, parse_duration)?;
        source.set(&mut health.max_quiet_period, &file.health.max_quiet_period, parse_duration)?;
        source.set(&mut health.evict_after, &file.health.evict_after, parse_duration)?;
        health.observe_only = file.health.observe_only.unwrap_or(health.observe_only);

        source.set(&mut self.max_array_size, &file.max_array_size, array_size)?;
        self.kill_on_invalid_dependency = file.kill_on_invalid_dependency.unwrap_or(self.kill_on_invalid_dependency);
        self.requeue = file.requeue.unwrap_or(self.requeue);
        self.backfill_depth = file.backfill_depth.unwrap_or(self.backfill_depth);
        for (key, count) in &file.licenses {
            let name = key.get_ref().clone();
            if !License::is_name(&name) {
                return Err(source.error(key.span().start, format!("'{}' is not a licence's name", excerpt(&name))));
            }
            self.licenses.retain(|known| known.name != name);
            self.licenses.push(License { name, count: *count });
        }
        self.add_programs(&source, &file)?;
        self.add_nodes(&source, &file)?;
        self.add_partitions(&source, &file.partition)?;
        Ok(self)
    }

    fn add_programs(&mut self, source: &Source, file: &File) -> Result<(), ConfigError> {
        let hooks = &mut self.node_hooks;
        let programs = [
            (&mut hooks.prolog, &file.prolog),
            (&mut hooks.epilog, &file.epilog),
            (&mut hooks.task_prolog, &file.task_prolog),
            (&mut hooks.task_epilog, &file.task_epilog),
            (&mut self.controller_prolog, &file.controller_prolog),
            (&mut self.controller_epilog, &file.controller_epilog),
            (&mut self.submit_filter, &file.submit_filter),
            (&mut self.mail_program, &file.mail_program),
        ];
        programs.into_iter().try_for_each(|(setting, value)| source.set(setting, value, program))?;
        source.set(&mut hooks.prolog_timeout, &file.prolog_timeout, timeout)?;
        source.set(&mut hooks.epilog_timeout, &file.epilog_timeout, timeout)?;
        source.set(&mut self.submit_filter_timeout, &file.submit_filter_timeout, timeout)?;
        self.hold_on_prolog_failure = file.hold_on_prolog_failure.unwrap_or(self.hold_on_prolog_failure);
        source.set(&mut self.mail_domain, &file.mail_domain, |text| name(text).map(Some))
    }

    fn add_nodes(&mut self, source: &Source, file: &File) -> Result<(), ConfigError> {
        for (key, list) in &file.features {
            let feature = source.key(key)?;
            for node in source.read(list, hostlist::expand_set)? {
                let features = &mut self.nodes.entry(node).or_default().features;
                features.extend((!features.contains(&feature)).then(|| feature.clone()));
            }
        }
        for (key, table) in in_written_order(&file.node) {
            let gpu_type = table.gpu_type.as_ref().map(|text| source.read(text, name)).transpose()?;
            for node in some_nodes(key.get_ref()).map_err(|message| source.error(key.span().start, message))? {
                let settings = self.nodes.entry(node).or_default();
                settings.weight = table.weight.unwrap_or(settings.weight);
                settings.gpu_type = gpu_type.clone().or(settings.gpu_type.take());
            }
        }
        Ok(())
    }

    fn add_partitions(
        &mut self,
        source: &Source,
        tables: &BTreeMap<Spanned<String>, PartitionTable>,
    ) -> Result<(), ConfigError> {
        // The built-in partition stands in only for a file that names none.
        if !tables.is_empty() && self.partitions == Config::default().partitions {
            self.partitions.clear();
        }
        let mut default: Option<String> = None;
        for (key, table) in in_written_order(tables) {
            let name = source.key(key)?;
            if table.default == Some(true)
                && let Some(other) = default.replace(name.clone())
            {
                return Err(
                    source.error(key.span().start, format!("both {other} and {name} are the default partition"))
                );
            }
            let index = self.partitions.iter().position(|known| known.name == name).unwrap_or_else(|| {
                self.partitions.push(Partition::named(&name));
                self.partitions.len() - 1
            });
            let partition = &mut self.partitions[index];
            if let Some(list) = &table.nodes {
                source.read(list, |text| {
                    if text.eq_ignore_ascii_case("all") { Ok(()) } else { some_nodes(text).map(drop) }
                })?;
            }
            let settings = [
                ("Nodes", &table.nodes),
                ("MaxTime", &table.max_time),
                ("DefaultTime", &table.default_time),
                ("State", &table.state),
                ("MinNodes", &table.min_nodes),
                ("MaxNodes", &table.max_nodes),
                ("DefMemPerCPU", &table.default_memory_per_cpu),
                ("DefMemPerNode", &table.default_memory_per_node),
                ("PriorityTier", &table.priority_tier),
            ];
            for (setting, value) in settings {
                value.iter().try_for_each(|value| source.read(value, |text| partition.set(setting, text)))?;
            }
            source.set(&mut partition.patience, &table.patience, patience)?;
            partition.is_hidden = table.hidden.unwrap_or(partition.is_hidden);
            partition.is_exclusive = table.exclusive.unwrap_or(partition.is_exclusive);
            let contradiction = match (&table.default_memory_per_cpu, &table.default_memory_per_node) {
                (Some(_), Some(_)) => Some(format!("{name} has a default memory both per CPU and per node")),
                _ if partition.default_time > Some(partition.max_time) => {
                    Some(format!("the default_time of {name} is above its max_time"))
                }
                _ => None,
            };
            contradiction.map_or(Ok(()), |message| Err(source.error(key.span().start, message)))?;
        }
        let default = default.or_else(|| Some(self.partition("").or(self.partitions.first())?.name.clone()));
        self.partitions
            .iter_mut()
            .for_each(|partition| partition.is_default = Some(&partition.name) == default.as_ref());
        Ok(())
    }
}

struct Source<'a>(&'a str);

impl Source<'_> {
    fn error(&self, offset: usize, message: impl ToString) -> ConfigError {
        let line = 1 + self.0.bytes().take(offset).filter(|byte| *byte == b'\n').count();
        ConfigError { line, message: message.to_string() }
    }

    fn key(&self, key: &Spanned<String>) -> Result<String, ConfigError> {
        name(key.get_ref()).map_err(|message| self.error(key.span().start, message))
    }

    /// Changes `setting` if the file has a value for it.
    fn set<T, E: ToString>(
        &self,
        setting: &mut T,
        value: &Option<Text>,
        parse: impl Fn(&str) -> Result<T, E>,
    ) -> Result<(), ConfigError> {
        if let Some(value) = value {
            *setting = self.read(value, parse)?;
        }
        Ok(())
    }

    fn read<T, E: ToString>(&self, value: &Text, parse: impl FnOnce(&str) -> Result<T, E>) -> Result<T, ConfigError> {
        let parsed = match value.get_ref() {
            Scalar::Text(text) => parse(text.trim()),
            Scalar::Number(number) => parse(&number.to_string()),
        };
        parsed.map_err(|error| self.error(value.span().start, error))
    }
}

fn in_written_order<T>(tables: &BTreeMap<Spanned<String>, T>) -> Vec<(&Spanned<String>, &T)> {
    let mut tables: Vec<_> = tables.iter().collect();
    tables.sort_by_key(|(key, _)| key.span().start);
    tables
}

/// Turns serde's "unknown field `a`, expected one of `b`, `c`" into a suggestion.
fn explain(message: &str) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    match quoted
        .next()
        .filter(|_| message.starts_with("unknown field"))
        .and_then(|key| Some((key, nearest(key, quoted)?)))
    {
        Some((key, known)) => format!("unknown key '{}'; the nearest known key is '{known}'", excerpt(key)),
        None => message.into(),
    }
}

fn name(text: &str) -> Result<String, String> {
    match is_feature_name(text) && text.len() <= 64 {
        true => Ok(text.into()),
        false => Err(format!("'{}' is not a name of up to 64 letters, digits and _-.=:", excerpt(text))),
    }
}

/// The message leaves the URL out, because it may hold a password.
pub fn database_url(text: &str) -> Result<String, &'static str> {
    match ["sqlite://", "postgres://", "postgresql://"].iter().any(|scheme| text.starts_with(scheme)) {
        true => Ok(text.into()),
        false => Err("the database must be a URL that starts with sqlite:// or postgres://"),
    }
}

fn address(text: &str) -> Result<SocketAddr, String> {
    let with_default_port = |_| text.parse().map(|ip: IpAddr| (ip, CONTROLLER_PORT).into());
    text.parse()
        .or_else(with_default_port)
        .map_err(|_| format!("'{}' is not an address such as 0.0.0.0:7817", excerpt(text)))
}

fn some_nodes(text: &str) -> Result<Vec<NodeName>, String> {
    let nodes = hostlist::expand_set(text).map_err(|error| error.to_string())?;
    Some(nodes).filter(|nodes| !nodes.is_empty()).ok_or_else(|| "name some nodes, or say \"ALL\"".into())
}

/// An empty text takes away what an earlier file has set.
fn program(text: &str) -> Result<Option<String>, String> {
    match text {
        "" => Ok(None),
        _ if text.starts_with('/') && !text.contains('\0') => Ok(Some(text.into())),
        _ => Err(format!("'{}' is not an absolute path", excerpt(text))),
    }
}

fn timeout(text: &str) -> Result<Duration, String> {
    let timeout = parse_duration(text).map_err(|error| error.to_string())?;
    Some(timeout).filter(|timeout| !timeout.is_zero()).ok_or_else(|| "a timeout must be above zero".into())
}

fn array_size(text: &str) -> Result<u32, String> {
    let most = Indices::LARGEST + 1;
    whole_number(text)
        .filter(|size| *size <= most)
        .ok_or_else(|| format!("'{}' is not a size up to {most}", excerpt(text)))
}

fn patience(text: &str) -> Result<Option<Duration>, String> {
    let patience = parse_duration(text).map_err(|error| error.to_string())?;
    check_patience(patience).map(|()| Some(patience))
}
