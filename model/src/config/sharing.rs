//! How the cluster is shared: the order of the queue, how usage fades, and what the system keeps for itself.

use std::borrow::Cow;
use std::time::Duration;

use super::file::File;
use super::portions::{Portions, portions_in};
use super::source::{ConfigError, Source};
use super::{Config, Partition, Weights};
use crate::accounts::{Qos, QosFlag, Tres};
use crate::sharing::HalfLife;
use crate::time::parse_duration;
use crate::{Megabytes, Node, SpellingError, TimeLimit};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sharing {
    /// Otherwise it is first come, first served.
    pub is_by_fair_share: bool,
    pub weights: Weights,
    pub half_life: HalfLife,
    /// For nodes without a setting of their own.
    pub reserved_memory: Option<Megabytes>,
    pub portions: Portions,
}

impl Default for Sharing {
    fn default() -> Self {
        Sharing {
            is_by_fair_share: true,
            weights: Weights::default(),
            half_life: HalfLife(Duration::from_secs(7 * 24 * 3600)),
            reserved_memory: None,
            portions: Portions::default(),
        }
    }
}

impl Sharing {
    pub(super) fn read(&mut self, source: &Source, file: &File) -> Result<(), ConfigError> {
        source.set(&mut self.is_by_fair_share, &file.queue_order, |text| match text {
            "fair_share" | "first_come" => Ok(text == "fair_share"),
            _ => Err(SpellingError::new(text, "fair_share or first_come")),
        })?;
        source.set(&mut self.half_life, &file.usage_half_life, |text| match text {
            "0" => Ok(HalfLife::NEVER),
            _ => parse_duration(text).map(HalfLife),
        })?;
        source.set(&mut self.reserved_memory, &file.reserved_memory, |text| text.parse().map(Some))?;
        self.portions.bills_by_largest = file.billing_by_largest.unwrap_or(self.portions.bills_by_largest);
        self.portions.read(source, portions_in!(file))
    }
}

impl Config {
    /// Gives each partition what it leaves to the cluster.
    pub fn handed_down(mut self) -> Config {
        self.partitions.iter_mut().for_each(|it| it.portions = it.portions.or(&self.sharing.portions));
        self
    }
}

impl Partition {
    /// Without the limits that the jobs of `qos` are excused from.
    pub fn for_qos(&self, qos: Option<&Qos>) -> Cow<'_, Partition> {
        let has = |flag| qos.is_some_and(|qos| qos.has(flag));
        let mut partition = Cow::Borrowed(self);
        if has(QosFlag::PartitionTimeLimit) {
            partition.to_mut().default_time = Some(self.usual_time());
            partition.to_mut().max_time = TimeLimit::Unlimited;
        }
        if has(QosFlag::PartitionMinNodes) {
            partition.to_mut().min_nodes = 0;
        }
        if has(QosFlag::PartitionMaxNodes) {
            partition.to_mut().max_nodes = None;
        }
        partition
    }
}

impl Node {
    /// Slurm's `MemSpecLimit`. Whoever tells an agent what to offer has already left room for the system.
    pub fn reserved_memory(&self) -> Megabytes {
        let all = self.resources.memory.0;
        let offers_all = self.hardware.now.is_some_and(|now| now.chosen.memory.is_none());
        let usual = if offers_all { (all / 20).clamp(512, 8192).min(all / 8) } else { 0 };
        Megabytes(self.settings.reserved_memory.map_or(usual, |amount| amount.0).min(all))
    }

    /// What jobs may have.
    pub fn usable_memory(&self) -> Megabytes {
        Megabytes(self.resources.memory.0 - self.reserved_memory().0)
    }

    /// All that it has, by the names that billing weights go by.
    pub fn amounts(&self) -> Tres {
        let mut all = Tres::of_nodes(self.resources, 1);
        all.add_devices(Some(self), 0..self.resources.gpus, &self.settings.gres);
        all
    }

    /// The CPUs that go with each of its GPUs.
    pub fn cpus_per_gpu(&self) -> Option<f64> {
        (self.resources.gpus > 0).then(|| f64::from(self.resources.cpus) / f64::from(self.resources.gpus))
    }
}
