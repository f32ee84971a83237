//! The cluster as `sinfo`, `scontrol` and `drover health` see it.

use std::cell::LazyCell;
use std::sync::LazyLock;
use std::time::Duration;

use drover_model::accounts::Accounts;
use drover_model::api::{Cluster, LicenseUse, NodeStatus, RECENT};
use drover_model::config::{Config, Partition, Portions};
use drover_model::preemption::{PreemptBy, PreemptMode};
use drover_model::text::joined;
use drover_model::time::long_clock;
use drover_model::variables::{Variable, Variables};
use drover_model::{License, Timestamp, hostlist, limits};
use jiff::tz::TimeZone;

use super::access::Person;
use crate::core::{Prospects, State};

pub fn describe(state: &State, caller: &Person, started: Timestamp, with_nodes: bool) -> Cluster {
    let config = &state.config;
    let in_use = |License { name, count }: &License| {
        let held = state.jobs.started().flat_map(|job| &job.spec.licenses).filter(|held| held.name == *name);
        LicenseUse { name: name.clone(), total: *count, used: held.map(|held| held.count).sum() }
    };
    let in_force =
        |it: &Partition| Partition { preempt_mode: Some(it.preempt_mode_in(&config.preemption)), ..it.clone() };
    let prospects = LazyCell::new(|| Prospects::of(state, crate::now()));
    let status = |node| NodeStatus { upkeep: prospects.notes(node), ..caller.status_of(state, node) };
    Cluster {
        name: config.cluster.clone(),
        containment: config.containment.clone(),
        listen: config.listen,
        settings: settings(config, &state.accounts, started),
        partitions: config.partitions.iter().map(in_force).collect(),
        switches: config.switches.switches.iter().take_while(|_| with_nodes).cloned().collect(),
        nodes: state.nodes().take_while(|_| with_nodes).map(status).collect(),
        reservations: state.site.reservations.iter().filter(|it| caller.sees_reservation(state, it)).cloned().collect(),
        licenses: config.licenses.iter().map(in_use).collect(),
    }
}

/// For the audit record: the settings and the partitions in which a file differs from the one before.
pub fn differences(old: &Config, new: &Config) -> String {
    let [before, after] = [old, new].map(|config| settings(config, &Accounts::default(), Timestamp(0)));
    let changed = after.into_iter().filter(|setting| !before.contains(setting));
    let changed = changed.map(|setting| format!("{}={}", setting.name, setting.value.unwrap_or_default()));
    let gone = old.partitions.iter().filter(|it| new.partition(&it.name).is_none());
    let partitions = new.partitions.iter().filter(|it| !old.partitions.contains(it)).chain(gone);
    // `scontrol show config` has few of their keys, or none.
    let tables = [
        ("containment", old.containment != new.containment),
        ("health", old.health != new.health),
        ("logins", old.hosts != new.hosts),
        ("nodes", old.nodes != new.nodes),
        ("switches", old.switches != new.switches),
        ("sharing", old.sharing != new.sharing),
        ("web", old.web != new.web),
    ];
    let tables = tables.into_iter().filter(|(_, differs)| *differs).map(|(name, _)| format!("Changed={name}"));
    joined(changed.chain(partitions.map(|it| format!("PartitionName={}", it.name))).chain(tables), " ")
}

/// What programs look for in Slurm's configuration, and what describes Drover in its terms.
const FIXED_SETTINGS: &[(&str, &str)] = &[
    ("AccountingStorageTRES", "cpu,mem,energy,node,billing,fs/disk,vmem,pages,gres/gpu,ic/ofed"),
    // Programs take this for a sign that sacct works.
    ("AccountingStorageType", "accounting_storage/slurmdbd"),
    ("AccountingStoreFlags", "job_comment,job_env,job_extra,job_script"),
    ("JobAcctGatherType", "jobacct_gather/linux"),
    ("KillOnBadExit", "0"),
    ("MaxMemPerNode", "UNLIMITED"),
    ("OverTimeLimit", "0 min"),
    ("SelectType", "select/cons_tres"),
    ("SelectTypeParameters", "CR_CPU_MEMORY"),
];

static OWN_USER: LazyLock<String> = LazyLock::new(|| {
    let uid = nix::unistd::geteuid();
    let user = drover_transport::directory::ask(move || nix::unistd::User::from_uid(uid));
    let name = user.ok().flatten().map_or_else(|| uid.to_string(), |user| user.name);
    format!("{name}({uid})")
});

/// Under Slurm's names where it has them. The database's URL stays out, as it may hold a password.
fn settings(config: &Config, accounts: &Accounts, started: Timestamp) -> Vec<Variable> {
    let seconds = |duration: Duration| format!("{} sec", duration.as_secs());
    let unless_empty = |text: String| Some(text).filter(|text| !text.is_empty());
    let hooks = &config.node_hooks;
    let mut settings = Variables::default();
    FIXED_SETTINGS.iter().for_each(|(name, value)| settings.set(name, value));
    let enforced = if config.require_association { "associations,limits,qos,safe" } else { "limits,qos,safe" };
    settings.set("AccountingStorageEnforce", enforced);
    settings.set_or_remove("AdminHosts", unless_empty(hostlist::compress(&config.admin_hosts)));
    settings.set_or_remove("Administrators", unless_empty(config.administrators.join(",")));
    settings.set("BOOT_TIME", started.format(&TimeZone::system()));
    settings.set("CertificateLifetime", seconds(config.hosts.certificate_lifetime));
    settings.set("ClusterName", &config.cluster);
    settings.set_or_remove("DefMemPerCPU", config.default_memory_per_cpu.map(|amount| amount.0));
    let sharing = &config.sharing;
    for (key, value) in Portions::KEYS.into_iter().filter_map(|key| Some((key, sharing.portions.get(key)?))) {
        settings.set(key, value);
    }
    settings.set("PriorityType", if sharing.is_by_fair_share { "priority/multifactor" } else { "priority/basic" });
    let weights = sharing.weights;
    let weights = [weights.fair_share, weights.short_job, weights.size, weights.partition];
    for (name, weight) in ["FairShare", "ShortJob", "JobSize", "Partition"].into_iter().zip(weights) {
        let weight = if sharing.is_by_fair_share { weight } else { Duration::ZERO };
        settings.set(&format!("PriorityWeight{name}"), long_clock(weight.as_secs()));
    }
    let rules = &config.preemption;
    let kind = match config.partitions.iter().any(|it| it.preempt_mode_in(rules) != PreemptMode::Off) {
        true => "preempt/partition_prio",
        false if rules.by != PreemptBy::Partition && config.has_preemption(accounts) => "preempt/qos",
        false => "preempt/none",
    };
    settings.set("PreemptType", kind);
    settings.set("PreemptMode", rules.mode.name());
    settings.set("PreemptExemptTime", long_clock(rules.exempt_time.as_secs()));
    settings
        .set("TopologyPlugin", if config.switches.switches.is_empty() { "topology/default" } else { "topology/tree" });
    let switch_wait = config.max_switch_wait.as_secs();
    settings
        .set("SchedulerParameters", format!("backfill_depth={},max_switch_wait={switch_wait}", config.backfill_depth));
    settings.set("PriorityDecayHalfLife", long_clock(sharing.half_life.0.as_secs()));
    settings.set_or_remove("PriorityFlags", sharing.portions.bills_by_largest.then_some("MAX_TRES"));
    settings.set_or_remove("DependencyParameters", config.kill_on_invalid_dependency.then_some("kill_invalid_depend"));
    settings.set_or_remove("Epilog", hooks.epilog.as_ref());
    settings.set_or_remove("EpilogSlurmctld", config.controller_epilog.as_ref());
    settings.set("EpilogTimeout", seconds(hooks.epilog_timeout));
    settings.set("FirstJobId", config.first_job_id);
    let reliability = &config.reliability;
    settings.set("AssumeStoppedAfter", reliability.assume_stopped_after.map_or("NEVER".into(), seconds));
    settings.set_or_remove("Controllers", unless_empty(reliability.controllers.join(",")));
    settings.set_or_remove("FenceProgram", reliability.fence_program.as_ref());
    settings.set("FenceTimeout", seconds(reliability.fence_timeout));
    settings.set("KeepAudit", reliability.keep_audit.map_or("FOREVER".into(), seconds));
    settings.set("KeepJobs", reliability.keep_jobs.map_or("FOREVER".into(), seconds));
    let gres = config.nodes.values().flat_map(|node| &node.gres).map(|gres| gres.name.as_str());
    settings.set("GresTypes", joined(["gpu"].into_iter().chain(std::collections::BTreeSet::from_iter(gres)), ","));
    let scripts = &config.health.host.checks.scripts;
    let script = scripts.iter().find(|script| script.drains_itself).or(scripts.first());
    let states = script.map(|script| joined(script.states.iter().map(|state| state.name().to_uppercase()), ","));
    settings.set("HealthCheckInterval", seconds(script.map(|script| script.interval).unwrap_or_default()));
    settings.set("HealthCheckNodeState", states.unwrap_or("ANY".into()));
    settings.set_or_remove("HealthCheckProgram", script.map(|script| &script.program));
    settings.set("UnkillableStepTimeout", seconds(config.health.host.unkillable_after));
    settings.set("HealthEvictAfter", seconds(config.health.evict_after));
    settings.set("HealthMaxQuietPeriod", seconds(config.health.max_quiet_period));
    settings.set("HealthObserveOnly", if config.health.observe_only { "Yes" } else { "No" });
    settings.set("HealthProbes", if config.health.probes.automatic { "Automatic" } else { "Manual" });
    settings.set("HealthQuietPeriod", seconds(config.health.quiet_period));
    settings.set("JobRequeue", u8::from(config.requeue));
    settings.set("MpiDefault", config.mpi.name());
    settings.set("KillWait", seconds(config.kill_wait));
    settings.set_or_remove("Licenses", unless_empty(joined(&config.licenses, ",")));
    settings.set_or_remove("MailDomain", config.mail_domain.as_ref());
    settings.set_or_remove("MailProg", config.mail_program.as_ref());
    settings.set("MaxArraySize", config.max_array_size);
    settings.set("MaxBatchRequeue", config.max_requeues);
    // The database keeps ids as signed numbers.
    settings.set("MaxJobId", i64::MAX);
    settings.set("MaxJobCount", config.max_jobs);
    settings.set("MaxJobsPerUser", config.max_jobs_per_user);
    settings.set("MaxStepCount", config.max_steps_per_job);
    settings.set("MaxTasksPerNode", limits::TASKS_PER_NODE);
    settings.set("MinJobAge", seconds(RECENT));
    settings.set_or_remove("NetworkInterface", config.network_interface.as_ref());
    settings.set("NetworkVariables", if config.network_variables { "Yes" } else { "No" });
    settings.set_or_remove("Patience", config.patience.map(seconds));
    let private = unless_empty(joined(config.private_data.iter().map(|kind| kind.name()), ","));
    settings.set("PrivateData", private.unwrap_or("none".into()));
    settings.set_or_remove("Prolog", hooks.prolog.as_ref());
    settings.set_or_remove("PrologSlurmctld", config.controller_prolog.as_ref());
    settings.set("PrologTimeout", seconds(hooks.prolog_timeout));
    let reboots = &config.health.reboot;
    settings.set_or_remove("RebootProgram", reboots.program.as_ref().map(|command| command.join(" ")));
    settings.set("ResumeTimeout", seconds(reboots.timeout));
    settings.set_or_remove("SlurmctldParameters", reboots.from_controller.then_some("reboot_from_controller"));
    settings.set("SchedulerType", if config.backfill_depth > 0 { "sched/backfill" } else { "sched/builtin" });
    settings.set("SlurmUser", &*OWN_USER);
    settings.set("SlurmctldPort", config.listen.port());
    settings.set_or_remove("SubmitFilter", config.submit_filter.as_ref());
    settings.set_or_remove("TaskEpilog", hooks.task_epilog.as_ref());
    settings.set_or_remove("TaskProlog", hooks.task_prolog.as_ref());
    // No file system is measured or handed out as scratch space.
    settings.set_or_remove("TmpFS", None::<&str>);
    settings.0
}
