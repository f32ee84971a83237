//! How much of a node a partition's jobs get by default and at most, and what that costs them.

use super::source::{ConfigError, Source, Text};
use crate::accounts::{Resource, Tres};
use crate::settings::{number, unless_unlimited};
use crate::sharing::{Billing, BillingWeights};
use crate::text::items;
use crate::{Megabytes, Memory, Refusal, SpellingError};

/// What a partition leaves open is the cluster's.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Portions {
    /// For jobs that do not say.
    pub cpus_per_gpu: Option<u32>,
    pub memory_per_gpu: Option<Megabytes>,
    pub max_memory: Option<Memory>,
    /// For all of the partition's jobs together.
    pub max_cpus_per_node: Option<u32>,
    /// What jobs without GPUs must leave for each free one.
    pub kept_cpus_per_gpu: Option<u32>,
    pub kept_memory_per_gpu: Option<Megabytes>,
    pub billing_weights: Option<BillingWeights>,
    /// Slurm's `PriorityFlags=MAX_TRES`.
    pub bills_by_largest: bool,
}

/// The values that a table of the file has for `Portions::KEYS`, which it names alike at the top and in a partition.
macro_rules! portions_in {
    ($table:expr) => {
        [
            &$table.default_cpus_per_gpu,
            &$table.default_memory_per_gpu,
            &$table.max_memory_per_cpu,
            &$table.max_memory_per_node,
            &$table.max_cpus_per_node,
            &$table.kept_cpus_per_gpu,
            &$table.kept_memory_per_gpu,
            &$table.billing_weights,
        ]
    };
}
pub(super) use portions_in;

impl Portions {
    /// As `scontrol` names them.
    pub const KEYS: [&str; 8] = [
        "DefCpuPerGPU",
        "DefMemPerGPU",
        "MaxMemPerCPU",
        "MaxMemPerNode",
        "MaxCPUsPerNode",
        "KeptCPUsPerGPU",
        "KeptMemPerGPU",
        "TRESBillingWeights",
    ];

    /// Those that `scontrol` also shows and takes together, as `JobDefaults`.
    pub const JOB_DEFAULTS: [&str; 2] = ["DefCpuPerGPU", "DefMemPerGPU"];

    pub fn or(&self, cluster: &Portions) -> Portions {
        Portions {
            cpus_per_gpu: self.cpus_per_gpu.or(cluster.cpus_per_gpu),
            memory_per_gpu: self.memory_per_gpu.or(cluster.memory_per_gpu),
            max_memory: self.max_memory.or(cluster.max_memory),
            max_cpus_per_node: self.max_cpus_per_node.or(cluster.max_cpus_per_node),
            kept_cpus_per_gpu: self.kept_cpus_per_gpu.or(cluster.kept_cpus_per_gpu),
            kept_memory_per_gpu: self.kept_memory_per_gpu.or(cluster.kept_memory_per_gpu),
            billing_weights: self.billing_weights.as_ref().or(cluster.billing_weights.as_ref()).cloned(),
            bills_by_largest: cluster.bills_by_largest,
        }
    }

    /// Without weights, it is the CPUs that are held, or `cpus_of_gpus` if that is more: the same part of each node's
    /// CPUs as is held of its GPUs.
    pub fn bill(&self, held: &Tres, cpus_of_gpus: f64) -> Billing {
        match &self.billing_weights {
            Some(weights) => weights.bill(held, self.bills_by_largest),
            None => Billing::of(cpus_of_gpus.max(held.get(&Resource::Cpu).unwrap_or(0) as f64)),
        }
    }

    pub(super) fn read(&mut self, source: &Source, values: [&Option<Text>; 8]) -> Result<(), ConfigError> {
        if let [_, _, Some(_), Some(second), ..] = values {
            return Err(source.error(second.span().start, "there is a maximum memory both per CPU and per node"));
        }
        let mut given = Portions::KEYS.into_iter().zip(values).filter_map(|(key, value)| Some((key, value.as_ref()?)));
        given.try_for_each(|(key, value)| source.read(value, |text| self.set(key, text)))
    }

    /// `key` is one of `KEYS`. As in Slurm, zero stands for no default and for no maximum.
    pub(super) fn set(&mut self, key: &str, value: &str) -> Result<(), Refusal> {
        let is_unset = value.is_empty() || value.eq_ignore_ascii_case("default");
        let count = || if is_unset { Ok(None) } else { unless_unlimited(value, number) };
        let memory = || if is_unset { Ok(None) } else { unless_unlimited(value, |it| Ok(it.parse::<Megabytes>()?)) };
        let some_memory = || memory().map(|amount| amount.filter(|amount| amount.0 > 0));
        match key {
            "DefCpuPerGPU" => self.cpus_per_gpu = count()?.filter(|count| *count > 0),
            "DefMemPerGPU" => self.memory_per_gpu = some_memory()?,
            "MaxMemPerCPU" => self.max_memory = some_memory()?.map(Memory::PerCpu),
            "MaxMemPerNode" => self.max_memory = some_memory()?.map(Memory::PerNode),
            "MaxCPUsPerNode" => self.max_cpus_per_node = count()?.filter(|count| *count > 0),
            "KeptCPUsPerGPU" => self.kept_cpus_per_gpu = count()?,
            "KeptMemPerGPU" => self.kept_memory_per_gpu = memory()?,
            _ => self.billing_weights = (!is_unset).then(|| value.parse()).transpose()?,
        }
        Ok(())
    }

    pub(super) fn set_job_defaults(&mut self, list: &str) -> Result<(), Refusal> {
        (self.cpus_per_gpu, self.memory_per_gpu) = (None, None);
        items(list).filter(|item| *item != "(null)").try_for_each(|item| {
            let (typed, value) = item.split_once('=').unwrap_or_default();
            let key = Portions::JOB_DEFAULTS.into_iter().find(|key| key.eq_ignore_ascii_case(typed));
            self.set(key.ok_or_else(|| SpellingError::new(item, "DefCpuPerGPU=COUNT or DefMemPerGPU=SIZE"))?, value)
        })
    }

    /// As `scontrol` shows it, if it is set. `key` is one of `KEYS`.
    pub fn get(&self, key: &str) -> Option<String> {
        let number = match (key, self.max_memory) {
            ("DefCpuPerGPU", _) => self.cpus_per_gpu?.into(),
            ("DefMemPerGPU", _) => self.memory_per_gpu?.0,
            ("MaxMemPerCPU", Some(Memory::PerCpu(most))) | ("MaxMemPerNode", Some(Memory::PerNode(most))) => most.0,
            ("MaxCPUsPerNode", _) => self.max_cpus_per_node?.into(),
            ("KeptCPUsPerGPU", _) => self.kept_cpus_per_gpu?.into(),
            ("KeptMemPerGPU", _) => self.kept_memory_per_gpu?.0,
            ("TRESBillingWeights", _) => return self.billing_weights.as_ref().map(ToString::to_string),
            _ => return None,
        };
        Some(u64::to_string(&number))
    }

    /// `DefCpuPerGPU=4`, for those of `keys` that are set.
    pub fn words<const N: usize>(&self, keys: [&str; N]) -> Vec<String> {
        keys.into_iter().filter_map(|key| Some(format!("{key}={}", self.get(key)?))).collect()
    }
}
