//! Applies a configuration file to the settings so far.

use std::collections::BTreeMap;

use toml::Spanned;

use super::file::{File, PartitionTable};
use super::health::ports::link_rate;
use super::portions::portions_in;
use super::source::{ConfigError, NameList, Source, in_written_order};
use super::values::{
    address, array_size, database_url, default_memory, filter_timeout, name, patience, program, some_nodes, timeout,
};
use super::{Config, Partition, PartitionAccess, mistakes};
use crate::text::excerpt;
use crate::time::parse_duration;
use crate::{License, hostlist};

impl Config {
    /// These settings, changed and added to by the text of a file.
    pub fn with_file(self, text: &str) -> Result<Config, ConfigError> {
        mistakes::check_free_tables(text)?;
        self.read_file(text).map_err(|error| mistakes::explain(text, error))
    }

    pub(super) fn read_file(mut self, text: &str) -> Result<Config, ConfigError> {
        let (source, file) = Source::parse(text)?;
        source.set(&mut self.cluster, &file.cluster, name)?;
        source.set(&mut self.database, &file.database, |text| database_url(text).map(Some))?;
        source.set(&mut self.listen, &file.listen, address)?;
        source.set(&mut self.admin_hosts, &file.admin_hosts, hostlist::expand_set)?;
        self.hosts.read(&source, &file)?;
        self.reliability.read(&source, &file)?;
        source.set(&mut self.default_memory_per_cpu, &file.default_memory_per_cpu, default_memory)?;
        self.sharing.read(&source, &file)?;
        source.set(&mut self.kill_wait, &file.kill_wait, parse_duration)?;
        source.set(&mut self.patience, &file.patience, patience)?;
        self.administrators = file.administrators.clone().unwrap_or(self.administrators);
        self.max_requeues = file.max_requeues.unwrap_or(self.max_requeues);

        self.health.read(&source, &file.health)?;
        self.web.read(&source, &file.web)?;

        source.set(&mut self.first_job_id, &file.first_job_id, super::values::first_job_id)?;
        source.set(&mut self.max_array_size, &file.max_array_size, array_size)?;
        source.set(&mut self.max_jobs, &file.max_jobs, super::values::ceiling)?;
        source.set(&mut self.max_jobs_per_user, &file.max_jobs_per_user, super::values::ceiling)?;
        source.set(&mut self.max_steps_per_job, &file.max_steps_per_job, super::values::ceiling)?;
        if let Some(kinds) = &file.private_data {
            self.private_data = kinds.iter().map(|kind| source.read(kind, str::parse)).collect::<Result<_, _>>()?;
            self.private_data.sort();
            self.private_data.dedup();
        }
        self.kill_on_invalid_dependency = file.kill_on_invalid_dependency.unwrap_or(self.kill_on_invalid_dependency);
        source.set(&mut self.mpi, &file.mpi, str::parse)?;
        self.require_association = file.require_association.unwrap_or(self.require_association);
        self.requeue = file.requeue.unwrap_or(self.requeue);
        self.read_scheduling(&source, &file)?;
        let interface = |text: &str| (!text.is_empty()).then(|| text.parse()).transpose();
        source.set(&mut self.network_interface, &file.network_interface, interface)?;
        self.network_variables = file.network_variables.unwrap_or(self.network_variables);
        for (key, count) in &file.licenses {
            let name = key.get_ref().clone();
            if !License::is_name(&name) {
                return Err(source.error(key.span().start, format!("'{}' is not a licence's name", excerpt(&name))));
            }
            self.licenses.retain(|known| known.name != name);
            self.licenses.push(License { name, count: *count });
        }
        self.containment.read(&source, &file.containment)?;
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
        source.set(&mut self.submit_filter_timeout, &file.submit_filter_timeout, filter_timeout)?;
        self.hold_on_prolog_failure = file.hold_on_prolog_failure.unwrap_or(self.hold_on_prolog_failure);
        source.set(&mut self.mail_domain, &file.mail_domain, |text| name(text).map(Some))
    }

    fn add_nodes(&mut self, source: &Source, file: &File) -> Result<(), ConfigError> {
        for (key, list) in &file.features {
            let feature = source.key(key)?;
            let nodes = source.read(list, hostlist::expand_set)?;
            self.node_entries.insert(format!("features.{feature}"), nodes.clone());
            for node in nodes {
                let features = &mut self.nodes.entry(node).or_default().features;
                features.extend((!features.contains(&feature)).then(|| feature.clone()));
            }
        }
        for (key, table) in in_written_order(&file.node) {
            let reserved = table.reserved_memory.as_ref().map(|text| source.read(text, str::parse)).transpose()?;
            let rdma_rate = table.rdma_rate.as_ref().map(|text| source.read(text, link_rate)).transpose()?;
            let gpu_type = table.gpu_type.as_ref().map(|text| source.read(text, name)).transpose()?;
            let devices = super::devices::Devices::read(source, table)?;
            let memory = table.expected_memory.as_ref().map(|text| source.read(text, str::parse)).transpose()?;
            let nodes = some_nodes(key.get_ref()).map_err(|message| source.error(key.span().start, message))?;
            self.node_entries.insert(format!("node.\"{}\"", key.get_ref()), nodes.clone());
            for node in nodes {
                let settings = self.nodes.entry(node).or_default();
                settings.reserved_memory = reserved.or(settings.reserved_memory);
                settings.rdma_ports = table.rdma_ports.or(settings.rdma_ports);
                settings.rdma_rate = rdma_rate.or(settings.rdma_rate);
                settings.weight = table.weight.unwrap_or(settings.weight);
                settings.gpu_type = gpu_type.clone().or(settings.gpu_type.take());
                devices.apply(settings);
                let expected = &mut settings.expected;
                expected.cpus = table.expected_cpus.or(expected.cpus);
                expected.memory = memory.or(expected.memory);
                expected.gpus = table.expected_gpus.or(expected.gpus);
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
                ("QoS", &table.qos),
                ("MinNodes", &table.min_nodes),
                ("MaxNodes", &table.max_nodes),
                ("DefMemPerCPU", &table.default_memory_per_cpu),
                ("DefMemPerNode", &table.default_memory_per_node),
                ("PriorityTier", &table.priority_tier),
                ("PriorityJobFactor", &table.priority_factor),
                ("PreemptMode", &table.preempt_mode),
            ];
            for (setting, value) in settings {
                value.iter().try_for_each(|value| source.read(value, |text| partition.set(setting, text)))?;
            }
            let lists =
                [&table.allow_groups, &table.allow_accounts, &table.deny_accounts, &table.allow_qos, &table.deny_qos];
            for (setting, list) in PartitionAccess::KEYS.into_iter().zip(lists) {
                let Some(list) = list else { continue };
                let text = match list.get_ref() {
                    NameList::Joined(text) => text.trim().into(),
                    NameList::Apart(names) => names.join(","),
                };
                partition.set(setting, &text).map_err(|error| source.error(list.span().start, error))?;
            }
            partition.portions.read(source, portions_in!(table))?;
            source.set(&mut partition.grace_time, &table.grace_time, super::scheduling::duration_or_zero)?;
            source.set(&mut partition.patience, &table.patience, patience)?;
            source.set(&mut partition.requeue_on_hang, &table.on_hang, crate::hang::on_hang)?;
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
