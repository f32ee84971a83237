//! The settings that stand on lines of their own.

use drover_model::text::{excerpt, items};
use drover_model::{License, SpellingError};
use serde_json::Value;

use super::draft::{Draft, Kind};
use super::reasons::STANDBY;
use super::records::{Scope, Setting, limit, memory, number, yes_or_no};

/// Gives `None` for a value that asks for nothing.
type Convert = fn(&str) -> Result<Option<Value>, SpellingError>;

/// Slurm's key and Drover's. Where two set the same, the later row wins.
const COUNTERPARTS: &[(&str, &str, Convert)] = &[
    ("AccountingStorageEnforce", "require_association", enforcement),
    ("ClusterName", "cluster", |name| text(&name.to_lowercase())),
    ("DefMemPerCPU", "default_memory_per_cpu", |amount| Ok(memory(amount)?.map(Value::from))),
    ("KillWait", "kill_wait", |seconds| Ok(Some(format!("{}s", number(seconds)?).into()))),
    ("FirstJobId", "first_job_id", count),
    ("MaxArraySize", "max_array_size", count),
    ("MaxJobCount", "max_jobs", count),
    ("MaxStepCount", "max_steps_per_job", count),
    ("JobRequeue", "requeue", |answer| Ok(Some(yes_or_no(answer)?.into()))),
    ("MaxBatchRequeue", "max_requeues", count),
    ("Prolog", "prolog", text),
    ("Epilog", "epilog", text),
    ("TaskProlog", "task_prolog", text),
    ("TaskEpilog", "task_epilog", text),
    ("PrologSlurmctld", "controller_prolog", text),
    ("EpilogSlurmctld", "controller_epilog", text),
    ("PrologEpilogTimeout", "prolog_timeout", timeout),
    ("PrologEpilogTimeout", "epilog_timeout", timeout),
    ("PrologTimeout", "prolog_timeout", timeout),
    ("EpilogTimeout", "epilog_timeout", timeout),
    ("MailProg", "mail_program", text),
    ("MailDomain", "mail_domain", text),
    ("SchedulerType", "backfill_depth", backfill_depth),
];

const OTHERS: [&str; 5] = ["DefMemPerNode", "DependencyParameters", "Licenses", "SchedulerParameters", "SelectType"];

pub fn keys() -> impl Iterator<Item = &'static str> {
    COUNTERPARTS
        .iter()
        .map(|(key, ..)| *key)
        .chain([super::privacy::KEY])
        .chain(OTHERS)
        .chain(super::containment::KEYS)
        .chain(super::health::KEYS)
        .chain(super::scheduling::KEYS)
        .chain(super::sharing::KEYS)
        .chain(super::reboots::KEYS)
}

/// What Slurm sets for the cluster and Drover for each partition.
pub struct ForPartitions<'a> {
    pub memory_per_node: Option<&'a Setting>,
    pub whole_nodes: Option<&'a Setting>,
    pub is_preempted_by_tier: bool,
}

pub fn translate<'a>(settings: &'a [Setting], draft: &mut Draft) -> ForPartitions<'a> {
    let mut has_primary = false;
    for setting in settings {
        match setting.key == "SlurmctldHost" && std::mem::replace(&mut has_primary, true) {
            true => draft.leave_out(Kind::Unsupported, setting, STANDBY),
            false => draft.pass_over(Scope::Cluster, setting),
        }
    }
    let memory_per_node = last(settings, "DefMemPerNode", draft);
    let memory_per_node = memory_per_node.filter(|setting| read_some(setting, memory, draft).is_some());
    for &(key, own, convert) in COUNTERPARTS {
        let Some(setting) = last(settings, key, draft) else { continue };
        if key == "DefMemPerCPU" && memory_per_node.is_some() {
            draft.leave_out(Kind::Unneeded, setting, "DefMemPerNode overrules it, as in Slurm");
        } else if let Some(value) = read_some(setting, convert, draft) {
            draft.set(&[], own, value, setting);
        }
    }
    for key in ["SchedulerParameters", "DependencyParameters"] {
        last(settings, key, draft).into_iter().for_each(|setting| parameters(setting, draft));
    }
    if let Some(setting) = last(settings, "Licenses", draft) {
        for License { name, count } in draft.read(setting, License::list).unwrap_or_default() {
            draft.set(&["licenses"], &name, count, setting);
        }
    }
    super::privacy::translate(settings, draft);
    super::reboots::translate(settings, draft);
    let selection = last(settings, "SelectType", draft);
    let is_linear = |setting: &&Setting| setting.is("select/linear");
    if let Some(setting) = selection.filter(|setting| !is_linear(setting)) {
        draft.leave_out(Kind::Unneeded, setting, "Drover always allots CPUs, memory and GPUs");
    }
    ForPartitions {
        memory_per_node,
        whole_nodes: selection.filter(is_linear),
        is_preempted_by_tier: super::scheduling::translate(settings, draft),
    }
}

/// The one that counts.
pub fn last<'a>(settings: &'a [Setting], key: &str, draft: &mut Draft) -> Option<&'a Setting> {
    let mut found = settings.iter().rev().filter(|setting| setting.key == key);
    let last = found.next()?;
    for earlier in found {
        match ["Prolog", "Epilog", "PrologSlurmctld", "EpilogSlurmctld"].contains(&key) {
            true => draft.leave_out(Kind::Unsupported, earlier, "a hook has one path; put its programs in a directory"),
            false => draft.leave_out(Kind::Unneeded, earlier, format!("it is set again at {}", last.place)),
        }
    }
    Some(last)
}

fn read_some<T>(
    setting: &Setting,
    convert: fn(&str) -> Result<Option<T>, SpellingError>,
    draft: &mut Draft,
) -> Option<T> {
    let value = draft.read(setting, convert)?;
    if value.is_none() {
        draft.leave_out(Kind::Unneeded, setting, "Drover's default holds");
    }
    value
}

fn parameters(setting: &Setting, draft: &mut Draft) {
    for parameter in items(&setting.value) {
        let name = parameter.split('=').next().unwrap_or_default().to_lowercase();
        let (kind, reason) = match name.as_str() {
            "kill_invalid_depend" | "nohold_on_prolog_fail" => {
                let kills = name == "kill_invalid_depend";
                let own = if kills { "kill_on_invalid_dependency" } else { "hold_on_prolog_failure" };
                draft.set(&[], own, kills, setting);
                continue;
            }
            "max_switch_wait" => {
                let seconds = parameter.split_once('=').map_or("", |(_, seconds)| seconds);
                draft.set(&[], "max_switch_wait", format!("{seconds}s"), setting);
                continue;
            }
            _ if name.starts_with("bf_") => (Kind::Unneeded, "Drover's backfill has one setting, backfill_depth"),
            _ if PACING.split_whitespace().any(|known| known == name) => {
                (Kind::Unneeded, "Drover schedules on every change, without holding up requests, and needs no pacing")
            }
            _ => (Kind::Unsupported, "Drover's scheduler has no such parameter"),
        };
        draft.note(kind, &setting.place, &format!("{}={}", setting.key, excerpt(&name)), reason);
    }
}

const PACING: &str = "batch_sched_delay build_queue_timeout default_queue_depth defer defer_batch max_rpc_cnt \
    max_sched_time partition_job_depth sched_interval sched_max_job_start sched_min_interval";

fn text(text: &str) -> Result<Option<Value>, SpellingError> {
    Ok((!text.is_empty()).then(|| text.into()))
}

fn count(text: &str) -> Result<Option<Value>, SpellingError> {
    Ok(Some(number(text)?.into()))
}

fn timeout(seconds: &str) -> Result<Option<Value>, SpellingError> {
    Ok(limit(seconds)?.map(|seconds| format!("{seconds}s").into()))
}

/// Limits and QOS always hold in Drover. In Slurm, each of them brings the need for an association with it.
fn enforcement(list: &str) -> Result<Option<Value>, SpellingError> {
    let known = |word: &str| match word.to_lowercase().as_str() {
        "0" | "none" | "nojobs" | "nosteps" => Ok(false),
        "1" | "2" | "all" | "associations" | "limits" | "qos" | "safe" | "wckeys" => Ok(true),
        _ => Err(SpellingError::new(word, "a value of AccountingStorageEnforce")),
    };
    let requires = items(list).map(known).collect::<Result<Vec<_>, _>>()?.contains(&true);
    Ok(requires.then(|| true.into()))
}

fn backfill_depth(scheduler: &str) -> Result<Option<Value>, SpellingError> {
    match scheduler.to_lowercase().trim_start_matches("sched/") {
        "backfill" => Ok(None),
        "builtin" => Ok(Some(0.into())),
        _ => Err(SpellingError::new(scheduler, "sched/backfill or sched/builtin")),
    }
}
