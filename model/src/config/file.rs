//! The keys and tables of the configuration file, and the line on which each value stands.

use std::collections::BTreeMap;

use serde::Deserialize;
use toml::Spanned;

use super::health::HealthTable;
use super::values::name;
use crate::text::{excerpt, nearest};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {message}")]
pub struct ConfigError {
    pub line: usize,
    pub message: String,
}

/// A value that has a spelling of its own. A bare number is taken as its digits, so `max_time = 60` works.
pub type Text = Spanned<Scalar>;

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected text in quotes")]
pub enum Scalar {
    Text(String),
    Number(u64),
}

pub type Names = Spanned<NameList>;

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a list of names in quotes")]
pub enum NameList {
    Joined(String),
    Apart(Vec<String>),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub struct File {
    pub cluster: Option<Text>,
    pub database: Option<Text>,
    pub listen: Option<Text>,
    pub administrators: Option<Vec<String>>,
    pub admin_hosts: Option<Text>,
    pub certificate_lifetime: Option<Text>,
    pub controller_knows_users: Option<bool>,
    pub ssh_allow: Option<Vec<String>>,
    pub default_memory_per_cpu: Option<Text>,
    pub default_cpus_per_gpu: Option<Text>,
    pub default_memory_per_gpu: Option<Text>,
    pub max_memory_per_cpu: Option<Text>,
    pub max_memory_per_node: Option<Text>,
    pub max_cpus_per_node: Option<Text>,
    pub kept_cpus_per_gpu: Option<Text>,
    pub kept_memory_per_gpu: Option<Text>,
    pub billing_weights: Option<Text>,
    pub billing_by_largest: Option<bool>,
    pub reserved_memory: Option<Text>,
    pub queue_order: Option<Text>,
    pub usage_half_life: Option<Text>,
    pub kill_wait: Option<Text>,
    pub max_requeues: Option<u32>,
    pub patience: Option<Text>,
    pub controllers: Option<Names>,
    pub fence_program: Option<Text>,
    pub fence_timeout: Option<Text>,
    pub assume_stopped_after: Option<Text>,
    pub keep_jobs: Option<Text>,
    pub keep_audit: Option<Text>,
    pub max_array_size: Option<Text>,
    pub max_jobs: Option<Text>,
    pub max_jobs_per_user: Option<Text>,
    pub max_steps_per_job: Option<Text>,
    pub private_data: Option<Vec<Text>>,
    pub kill_on_invalid_dependency: Option<bool>,
    pub require_association: Option<bool>,
    pub requeue: Option<bool>,
    pub backfill_depth: Option<u32>,
    pub preempt_by: Option<Text>,
    pub preempt_mode: Option<Text>,
    pub preempt_exempt_time: Option<Text>,
    pub max_switch_wait: Option<Text>,
    pub mpi: Option<Text>,
    pub network_interface: Option<Text>,
    pub network_variables: Option<bool>,
    pub prolog: Option<Text>,
    pub epilog: Option<Text>,
    pub task_prolog: Option<Text>,
    pub task_epilog: Option<Text>,
    pub controller_prolog: Option<Text>,
    pub controller_epilog: Option<Text>,
    pub prolog_timeout: Option<Text>,
    pub epilog_timeout: Option<Text>,
    pub hold_on_prolog_failure: Option<bool>,
    pub submit_filter: Option<Text>,
    pub submit_filter_timeout: Option<Text>,
    pub mail_program: Option<Text>,
    pub mail_domain: Option<Text>,
    #[serde(default)]
    pub(super) containment: super::containment::ContainmentTable,
    #[serde(default)]
    pub(super) priority: super::scheduling::PriorityTable,
    #[serde(default)]
    pub(super) switch: BTreeMap<Spanned<String>, super::scheduling::SwitchTable>,
    #[serde(default)]
    pub licenses: BTreeMap<Spanned<String>, u32>,
    #[serde(default)]
    pub node: BTreeMap<Spanned<String>, NodeTable>,
    #[serde(default)]
    pub partition: BTreeMap<Spanned<String>, PartitionTable>,
    #[serde(default)]
    pub features: BTreeMap<Spanned<String>, Text>,
    #[serde(default)]
    pub(super) health: HealthTable,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub struct PartitionTable {
    pub nodes: Option<Text>,
    pub default: Option<bool>,
    pub max_time: Option<Text>,
    pub default_time: Option<Text>,
    pub patience: Option<Text>,
    pub on_hang: Option<Text>,
    pub state: Option<Text>,
    pub hidden: Option<bool>,
    pub allow_groups: Option<Names>,
    pub allow_accounts: Option<Names>,
    pub deny_accounts: Option<Names>,
    pub allow_qos: Option<Names>,
    pub deny_qos: Option<Names>,
    pub qos: Option<Text>,
    pub min_nodes: Option<Text>,
    pub max_nodes: Option<Text>,
    pub default_memory_per_cpu: Option<Text>,
    pub default_memory_per_node: Option<Text>,
    pub default_cpus_per_gpu: Option<Text>,
    pub default_memory_per_gpu: Option<Text>,
    pub max_memory_per_cpu: Option<Text>,
    pub max_memory_per_node: Option<Text>,
    pub max_cpus_per_node: Option<Text>,
    pub kept_cpus_per_gpu: Option<Text>,
    pub kept_memory_per_gpu: Option<Text>,
    pub billing_weights: Option<Text>,
    pub priority_tier: Option<Text>,
    pub priority_factor: Option<Text>,
    pub preempt_mode: Option<Text>,
    pub grace_time: Option<Text>,
    pub exclusive: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub struct NodeTable {
    pub reserved_memory: Option<Text>,
    pub rdma_ports: Option<u32>,
    pub rdma_rate: Option<Text>,
    pub weight: Option<u32>,
    pub gpu_type: Option<Text>,
    pub gpu_files: Option<Text>,
    #[serde(default)]
    pub gres: BTreeMap<Spanned<String>, Text>,
    pub expected_cpus: Option<u32>,
    pub expected_memory: Option<Text>,
    pub expected_gpus: Option<u32>,
}

/// The file's text, in which each value has a place.
pub struct Source<'a>(&'a str);

impl<'a> Source<'a> {
    pub fn parse(text: &'a str) -> Result<(Source<'a>, File), ConfigError> {
        let source = Source(text.trim_start_matches('\u{feff}'));
        let file = toml::from_str(source.0)
            .map_err(|error| source.error(error.span().map_or(0, |span| span.start), explain(error.message())))?;
        Ok((source, file))
    }

    pub fn error(&self, offset: usize, message: impl ToString) -> ConfigError {
        let line = 1 + self.0.bytes().take(offset).filter(|byte| *byte == b'\n').count();
        ConfigError { line, message: message.to_string() }
    }

    pub fn key(&self, key: &Spanned<String>) -> Result<String, ConfigError> {
        name(key.get_ref()).map_err(|message| self.error(key.span().start, message))
    }

    /// Changes `setting` if the file has a value for it.
    pub fn set<T, E: ToString>(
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

    pub fn read<T, E: ToString>(
        &self,
        value: &Text,
        parse: impl FnOnce(&str) -> Result<T, E>,
    ) -> Result<T, ConfigError> {
        let parsed = match value.get_ref() {
            Scalar::Text(text) => parse(text.trim()),
            Scalar::Number(number) => parse(&number.to_string()),
        };
        parsed.map_err(|error| self.error(value.span().start, error))
    }
}

pub fn in_written_order<T>(tables: &BTreeMap<Spanned<String>, T>) -> Vec<(&Spanned<String>, &T)> {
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
        None => message
            .replace("expected u32", "expected a whole number")
            .replace("expected a boolean", "expected true or false"),
    }
}
