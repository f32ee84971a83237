//! Reads the configuration file, and says where and why it is wrong.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use serde::Deserialize;
use toml::Spanned;

use super::{CONTROLLER_PORT, Config, Feature, Partition, check_patience};
use crate::constraint::is_feature_name;
use crate::text::{excerpt, nearest};
use crate::time::parse_duration;
use crate::{NodeName, hostlist};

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
    pub fn with_file(mut self, text: &str) -> Result<Config, ConfigError> {
        let source = Source(text.trim_start_matches('\u{feff}'));
        let file: File = toml::from_str(source.0)
            .map_err(|error| source.error(error.span().map_or(0, |span| span.start), explain(error.message())))?;

        source.set(&mut self.cluster, &file.cluster, name)?;
        source.set(&mut self.database, &file.database, |text| database_url(text).map(Some))?;
        source.set(&mut self.listen, &file.listen, address)?;
        source.set(&mut self.admin_hosts, &file.admin_hosts, node_set)?;
        source.set(&mut self.default_memory_per_cpu, &file.default_memory_per_cpu, |text| text.parse().map(Some))?;
        source.set(&mut self.kill_wait, &file.kill_wait, parse_duration)?;
        source.set(&mut self.patience, &file.patience, patience)?;
        self.administrators = file.administrators.unwrap_or(self.administrators);
        self.max_requeues = file.max_requeues.unwrap_or(self.max_requeues);

        let health = &mut self.health;
        source.set(&mut health.quiet_period, &file.health.quiet_period, parse_duration)?;
        source.set(&mut health.max_quiet_period, &file.health.max_quiet_period, parse_duration)?;
        source.set(&mut health.evict_after, &file.health.evict_after, parse_duration)?;
        health.observe_only = file.health.observe_only.unwrap_or(health.observe_only);

        for (key, nodes) in file.features {
            let mut feature = Feature { name: source.key(&key)?, nodes: Vec::new() };
            source.set(&mut feature.nodes, &Some(nodes), node_set)?;
            self.features.push(feature);
        }
        self.add_partitions(&source, &file.partition)?;
        Ok(self)
    }

    fn add_partitions(
        &mut self,
        source: &Source,
        tables: &BTreeMap<Spanned<String>, PartitionTable>,
    ) -> Result<(), ConfigError> {
        let mut tables: Vec<_> = tables.iter().collect();
        tables.sort_by_key(|(key, _)| key.span().start);
        // The built-in partition stands in only for a file that names none.
        if !tables.is_empty() && self.partitions == Config::default().partitions {
            self.partitions.clear();
        }
        let mut default: Option<String> = None;
        for (key, table) in tables {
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
            let nodes = |text: &str| if text.eq_ignore_ascii_case("all") { Ok(Vec::new()) } else { some_nodes(text) };
            source.set(&mut partition.nodes, &table.nodes, nodes)?;
            source.set(&mut partition.max_time, &table.max_time, str::parse)?;
            source.set(&mut partition.default_time, &table.default_time, |text| text.parse().map(Some))?;
            source.set(&mut partition.patience, &table.patience, patience)?;
            if partition.default_time > Some(partition.max_time) {
                return Err(source.error(key.span().start, format!("the default_time of {name} is above its max_time")));
            }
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
            let parsed = match value.get_ref() {
                Scalar::Text(text) => parse(text.trim()),
                Scalar::Number(number) => parse(&number.to_string()),
            };
            *setting = parsed.map_err(|error| self.error(value.span().start, error))?;
        }
        Ok(())
    }
}

/// Turns serde's "unknown field `a`, expected one of `b`, `c`" into a suggestion.
fn explain(message: &str) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    match quoted
        .next()
        .filter(|_| message.starts_with("unknown field"))
        .and_then(|key| Some((key, nearest(key, quoted)?)))
    {
        Some((key @ ("prolog" | "epilog"), _)) => format!("'{key}' is not implemented in Drover"),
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

fn node_set(text: &str) -> Result<Vec<NodeName>, String> {
    let mut nodes = hostlist::expand(text).map_err(|error| error.to_string())?;
    nodes.sort();
    nodes.dedup();
    Ok(nodes)
}

fn some_nodes(text: &str) -> Result<Vec<NodeName>, String> {
    Some(node_set(text)?).filter(|nodes| !nodes.is_empty()).ok_or_else(|| "name some nodes, or say \"ALL\"".into())
}

fn patience(text: &str) -> Result<Option<Duration>, String> {
    let patience = parse_duration(text).map_err(|error| error.to_string())?;
    check_patience(patience).map(|()| Some(patience))
}
