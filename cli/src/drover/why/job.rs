//! Why a job is in the state that it is in.

use std::collections::BTreeMap;
use std::time::Duration;

use drover_model::api::Cluster;
use drover_model::text::{counted, joined};
use drover_model::time::in_words;
use drover_model::timeline::TimelineQuery;
use drover_model::{Cause, Exit, Job, JobRef, JobState, Stage, hostlist};
use drover_transport::now;
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::explanation::{Because, Explanation, Past, Story, seconds, when};
use super::{losses, waiting};
use crate::client::{CallError, Client};
use crate::output::local_time;
use crate::slurm::people::user_name;

/// `jobs` are all that `named` names: one job, or the parts of an array.
pub async fn explain(
    client: &Client,
    cluster: &Cluster,
    named: JobRef,
    jobs: &[Job],
) -> Result<Explanation, CallError> {
    let mut earlier = match jobs.iter().any(|job| job.restarts > 0) {
        true => losses::attempts_of(client, vec![named.clone()]).await?,
        false => Vec::new(),
    };
    let present: BTreeMap<_, _> = jobs.iter().map(|job| (job.id, job.restarts)).collect();
    earlier.retain(|old| present.get(&old.id).is_some_and(|number| old.restarts < *number));
    let past = Past { heading: "Earlier attempts", key: "attempts", rows: earlier.iter().map(attempt).collect() };

    // The timeline can be asked for only so many single elements.
    let is_too_many = named.indices.as_ref().is_some_and(|it| it.count() as usize > TimelineQuery::MAX_JOBS);
    let selected = if is_too_many { JobRef::whole(named.id) } else { named.clone() };
    let selection = format!("--job {selected}");
    let story = Story::read(client, TimelineQuery { jobs: vec![selected], ..Default::default() }, &selection).await?;

    let [job] = jobs else {
        let (summary, causes, facts) = array(cluster, &named, jobs);
        return Ok(Explanation { summary, causes, next: Vec::new(), past, story, facts });
    };
    let facts = json!({
        "job": job.id,
        "label": job.label(),
        "user": job.owner.name,
        "state": job.state().name(),
        "reason": job.reason_name(),
        "nodes": job.node_list(),
        "expected_start": seconds(job.forecast.as_ref().map(|forecast| forecast.start)),
        "waiting": super::room::facts(job),
    });
    let summary = format!("Job {} of {} is {}: {}.", job.label(), job.owner.name, job.state().name(), standing(job));
    Ok(Explanation { summary, causes: causes(cluster, job), next: next(job), past, story, facts })
}

/// Elements that stand alike are explained by the first of them.
fn array(cluster: &Cluster, named: &JobRef, parts: &[Job]) -> (String, Vec<Because>, Value) {
    let mut groups: BTreeMap<(JobState, String), (&Job, u32)> = BTreeMap::new();
    let mut counts: BTreeMap<JobState, u32> = BTreeMap::new();
    for part in parts {
        groups.entry((part.state(), part.reason_name())).or_insert((part, 0)).1 += part.count();
        *counts.entry(part.state()).or_default() += part.count();
    }
    let of_group = |(first, count): &(&Job, u32)| {
        let others = Some(count - first.count()).filter(|others| *others > 0);
        let who = format!("{}{}", first.label(), others.map(|it| format!(" (and {it} alike)")).unwrap_or_default());
        causes(cluster, first).into_iter().map(move |it| Because { text: format!("{who}: {}", it.text), ..it })
    };
    let user = parts.first().map_or("", |part| &part.owner.name);
    let tally = joined(counts.iter().map(|(state, count)| format!("{count} {}", state.name())), ", ");
    let states: BTreeMap<_, _> = counts.iter().map(|(state, count)| (state.name(), count)).collect();
    let facts = json!({ "job": named.id, "label": named.to_string(), "user": user, "elements": states });
    (format!("Array {named} of {user} has {tally}."), groups.values().flat_map(of_group).collect(), facts)
}

fn run_time(job: &Job) -> String {
    in_words(Duration::from_secs(job.elapsed_seconds(now())))
}

fn standing(job: &Job) -> String {
    match (job.started(), job.ended()) {
        (None, None) => format!("it was submitted at {}", when(job.submitted)),
        (None, Some(end)) => format!("it ended at {}, while it was waiting", when(end)),
        (Some(start), None) => format!("it has had {} since {}", job.node_list(), when(start)),
        (Some(_), Some(end)) => format!("it ran on {} for {}, until {}", job.node_list(), run_time(job), when(end)),
    }
}

fn causes(cluster: &Cluster, job: &Job) -> Vec<Because> {
    let mut causes: Vec<Because> = job.cause().and_then(|cause| ending(job, cause)).into_iter().collect();
    match (job.state(), job.stage()) {
        (JobState::Pending, _) => return waiting::causes(cluster, job),
        (state, _) if state.has_ended() => return causes,
        (JobState::Suspended, _) if job.is_dormant() => causes.push(
            Because::new(format!("It was suspended to make way{}.", for_whom(job)))
                .advising("It goes on once its CPUs are free."),
        ),
        (JobState::Running, _) if job.preemption().is_some() => causes.extend(job.grace_ends().map(|end| {
            Because::new(format!(
                "It must make way{}, and has been sent a signal. It is stopped at {}.",
                for_whom(job),
                when(end)
            ))
        })),
        (JobState::Suspended, _) => causes.push(
            Because::new("An administrator has suspended it.")
                .advising(format!("To let it go on: scontrol resume {}", job.reference())),
        ),
        (_, Stage::Check) => causes.push(
            Because::new("The RDMA ports of its nodes are being probed before it starts.")
                .advising("If one fails, it gets other nodes and loses nothing."),
        ),
        (_, Stage::Inquest) => causes.push(
            Because::new("The RDMA ports of its nodes are being probed for a cause.")
                .advising("If one fails, it is requeued as after any failure of a node."),
        ),
        (_, Stage::Prolog) => causes.push(Because::new("The controller's prolog is running for it.")),
        (_, Stage::Epilog) => causes.push(Because::new("The controller's epilog is running for it.")),
        (JobState::Completing, _) => {
            let nodes = hostlist::compress(job.occupied().map(|share| &share.node));
            causes.push(Because::new(format!("It waits for word that its processes and epilog are over on {nodes}.")));
        }
        _ => {}
    }
    causes.extend(job.hang().map(|hang| {
        Because::new(format!("It seems hung: {}", hang.summary))
            .with_evidence(hang.evidence.iter().cloned())
            .advising(format!("To start it afresh: scontrol requeue {}", job.reference()))
    }));
    let nodes = job.occupied().filter_map(|share| cluster.node(&share.node)).map(|status| &status.node);
    let silent = hostlist::compress(nodes.clone().filter(|node| node.is_silent()).map(|node| &node.name));
    if !silent.is_empty() && job.is_requeueable() {
        causes.push(Because::new(format!("It cannot run elsewhere until it is known to have stopped on {silent}.")).advising(
            format!("An administrator who knows that can say so: scontrol update NodeName={silent} State=DOWN Reason=..."),
        ));
    }
    let troubled = nodes.filter(|node| !node.takes_multi_node_work());
    causes.extend(waiting::out_of_service("Some of its nodes are in trouble or out of service:", troubled));
    causes
}

fn for_whom(job: &Job) -> String {
    job.preemption().map(|it| format!(" for job {}", it.by)).unwrap_or_default()
}

fn exit_in_words(exit: Exit) -> String {
    match (exit.signal, Signal::try_from(i32::from(exit.signal))) {
        (0, _) => format!("exited with status {}", exit.code),
        (_, Ok(signal)) => format!("was killed by {signal}"),
        (number, Err(_)) => format!("was killed by signal {number}"),
    }
}

/// To follow "it".
fn cause_in_words(job: &Job, cause: &Cause) -> String {
    match cause {
        Cause::Exited(exit) => exit_in_words(*exit),
        Cause::LaunchFailed(detail) => format!("could not be launched: {detail}"),
        Cause::Cancelled(_) if job.reason_name() == "DependencyNeverSatisfied" => {
            "was cancelled, with a dependency that could never be met".into()
        }
        Cause::Cancelled(uid) => format!("was cancelled by {}", user_name(*uid)),
        Cause::TimeLimit => format!("reached its time limit of {}", job.time_limit()),
        Cause::NodeFailure(detail) => format!("failed through {detail}"),
        Cause::Requeued if job.hang().is_some() => "was requeued while it seemed hung".into(),
        Cause::Requeued => "was stopped to be requeued".into(),
        Cause::Preempted => format!("was preempted{}", for_whom(job)),
        Cause::OutOfMemory => "ran out of memory".into(),
        Cause::Deadline => "could no longer end by its deadline".into(),
        Cause::PrologFailed(detail) => format!("fell to a failed prolog: {detail}"),
    }
}

fn ending(job: &Job, cause: &Cause) -> Option<Because> {
    let because = Because::new(format!("It {}", cause_in_words(job, cause)) + cause.detail().map_or(".", |_| ""));
    let id = job.reference();
    Some(match cause {
        Cause::Exited(Exit::SUCCESS) => return None,
        _ if !job.state().has_ended() => because,
        Cause::Exited(_) => {
            let faults = job.attempt.iter().flat_map(|attempt| &attempt.faults);
            let files = job.spec.batch.as_ref().map(|_| format!(", whose files `scontrol show job {id}` names"));
            because
                .with_evidence(
                    faults.map(|fault| format!("A fault at {}: {}", local_time(fault.noticed), fault.detail)),
                )
                .advising(format!("See its output{}.", files.unwrap_or_default()))
        }
        Cause::OutOfMemory => because.with_evidence(memory_figures(job)).advising(format!(
            "Ask for more with --mem or --mem-per-cpu. For the step that ran out: sacct -j {id} -o JobID,State,MaxRSS"
        )),
        Cause::TimeLimit => {
            because.advising("Ask for more with --time, or for a warning to save its work with --signal.")
        }
        Cause::NodeFailure(detail) | Cause::PrologFailed(detail) => {
            let node = job.shares().iter().find(|share| detail.starts_with(&format!("{}: ", share.node)));
            let ask = node.map(|share| format!("For the node's side of it: drover why {}", share.node));
            Because { advice: ask.into_iter().chain([why_not_again(job)]).collect(), ..because }
        }
        _ => because,
    })
}

fn memory_figures(job: &Job) -> Vec<String> {
    let given = job.shares().iter().map(|share| share.memory).max();
    let peak = job.attempt.as_ref().map(|attempt| attempt.usage.resident_bytes.max >> 20).filter(|peak| *peak > 0);
    let given = given.map(|amount| format!("It was given {amount} on a node."));
    given.into_iter().chain(peak.map(|peak| format!("Its largest task came to {peak}M."))).collect()
}

fn why_not_again(job: &Job) -> String {
    match &job.spec.batch {
        None => "Only a batch job can be run again by itself.".into(),
        Some(_) if job.spec.no_requeue => "It may not be requeued. Submit it with --requeue to allow that.".into(),
        Some(_) => format!(
            "It has had its {} (max_requeues). To run it again: scontrol requeue {}",
            counted(job.node_failures, "requeue"),
            job.reference()
        ),
    }
}

fn next(job: &Job) -> Vec<String> {
    let line = match (job.state(), job.cause()) {
        (JobState::Pending, _) => waiting::outlook(job),
        (JobState::Running, _) => job
            .limit_reached()
            .filter(|_| job.grace_ends().is_none())
            .map(|at| format!("It reaches its time limit at {}.", when(at))),
        (JobState::Completing, Some(Cause::Requeued | Cause::NodeFailure(_))) if job.is_requeueable() => {
            Some("It then returns to the queue, unless it has used up its requeues.".into())
        }
        _ => None,
    };
    line.into_iter().collect()
}

fn attempt(job: &Job) -> (String, Value) {
    let outcome = job.cause().map(|cause| cause_in_words(job, cause)).unwrap_or_default();
    let (start, label) = (local_time(job.started().unwrap_or(job.submitted)), job.label());
    let line = format!("{start}  job {label} ran on {} for {}, and {outcome}", job.node_list(), run_time(job));
    let facts = json!({
        "job": job.id,
        "attempt": job.restarts,
        "nodes": job.node_list(),
        "started": seconds(job.started()),
        "ended": seconds(job.ended()),
        "state": job.state().name(),
        "outcome": outcome,
    });
    (line, facts)
}
