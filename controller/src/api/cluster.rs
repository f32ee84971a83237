//! The cluster as `sinfo`, `scontrol` and `drover health` see it.

use std::time::Duration;

use drover_model::api::Cluster;
use drover_model::config::Config;
use drover_model::hostlist;
use drover_model::variables::{Variable, Variables};

use crate::core::State;

pub fn describe(state: &State) -> Cluster {
    let config = &state.config;
    Cluster {
        name: config.cluster.clone(),
        listen: config.listen,
        settings: settings(config),
        partitions: config.partitions.clone(),
        nodes: state.nodes().map(|node| state.status_of(node)).collect(),
    }
}

/// Under Slurm's names where it has them. The database's URL stays out, as it may hold a password.
fn settings(config: &Config) -> Vec<Variable> {
    let seconds = |duration: Duration| format!("{} sec", duration.as_secs());
    let unless_empty = |text: String| Some(text).filter(|text| !text.is_empty());
    let mut settings = Variables::default();
    settings.set_or_remove("AdminHosts", unless_empty(hostlist::compress(&config.admin_hosts)));
    settings.set_or_remove("Administrators", unless_empty(config.administrators.join(",")));
    settings.set("ClusterName", &config.cluster);
    settings.set_or_remove("DefMemPerCPU", config.default_memory_per_cpu.map(|amount| amount.0));
    settings.set("HealthEvictAfter", seconds(config.health.evict_after));
    settings.set("HealthMaxQuietPeriod", seconds(config.health.max_quiet_period));
    settings.set("HealthObserveOnly", if config.health.observe_only { "Yes" } else { "No" });
    settings.set("HealthQuietPeriod", seconds(config.health.quiet_period));
    settings.set("KillWait", seconds(config.kill_wait));
    settings.set("MaxBatchRequeue", config.max_requeues);
    settings.set("MinJobAge", seconds(drover_model::api::RECENT));
    settings.set_or_remove("Patience", config.patience.map(seconds));
    settings.set("SchedulerType", "sched/builtin");
    settings.set("SlurmctldPort", config.listen.port());
    settings.0
}
