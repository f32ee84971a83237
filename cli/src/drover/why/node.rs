//! Why a node is in service or out of it.

use drover_model::api::{Cluster, JobFilter, NodeStatus};
use drover_model::text::{counted, joined};
use drover_model::time::parse_duration;
use drover_model::timeline::TimelineQuery;
use drover_model::{Check, Finding, Hold, Job, Node, Timestamp, hostlist};
use drover_transport::now;
use serde_json::json;

use super::explanation::{Because, Explanation, Story, seconds, when};
use super::losses;
use crate::client::{CallError, Client};
use crate::drover::health::advice::{advice, doubt, owner, remedy};
use crate::output::local_time;

const JOBS_NAMED: usize = 8;

pub async fn explain(client: &Client, cluster: &Cluster, status: &NodeStatus) -> Result<Explanation, CallError> {
    let (node, nodes) = (&status.node, vec![status.node.name.clone()]);
    let mut jobs = client.jobs(JobFilter { nodes: nodes.clone(), without_steps: true, ..JobFilter::default() }).await?;
    jobs.retain(|job| job.share_on(&node.name).is_some());
    let (standing, since, words) = standing(node);
    let since_then = since.map(|since| format!(" since {}", when(since))).unwrap_or_default();
    let work = match jobs.len() {
        0 => "No job runs there".into(),
        1 => format!("Job {} runs there", labels(&jobs)),
        _ => format!("Jobs {} run there", labels(&jobs)),
    };
    Ok(Explanation {
        summary: format!("{} {words}{since_then}. {work}.", node.name),
        causes: causes(cluster, node),
        next: [next(cluster, node, &jobs), status.upkeep.clone()].concat(),
        past: losses::of(client, &node.name).await?,
        story: Story::read(client, TimelineQuery { nodes, ..Default::default() }, node.name.as_str()).await?,
        facts: json!({
            "node": node.name,
            "state": status.state().name(),
            "standing": standing,
            "since": seconds(since),
            "returns_at": seconds(returns_at(node)),
            "running_jobs": Vec::from_iter(jobs.iter().map(|job| job.id)),
        }),
    })
}

fn labels<'a>(jobs: impl IntoIterator<Item = &'a Job>) -> String {
    let mut jobs = jobs.into_iter();
    let named = joined(jobs.by_ref().take(JOBS_NAMED).map(Job::label), ", ");
    match jobs.count() {
        0 => named,
        more => format!("{named} and {more} more"),
    }
}

/// A word for programs, since when it has been so, and words for people.
fn standing(node: &Node) -> (&'static str, Option<Timestamp>, &'static str) {
    let earliest = |holds: &[Hold]| holds.iter().map(|hold| hold.since).min();
    match (earliest(&node.holds), node.presence.silent_since, earliest(&node.capped_holds)) {
        (since @ Some(_), ..) => ("out_of_service", since, "has been out of service"),
        (_, since @ Some(_), _) => ("silent", since, "has been silent"),
        _ if !node.takes_work() => ("clearing", None, "takes no work for the moment"),
        (.., since @ Some(_)) => ("capped", since, "has taken single-node jobs only"),
        _ if node.is_doubted() => ("doubted", None, "is in service, but is not trusted with every job"),
        _ => ("in_service", None, "is in service"),
    }
}

/// If every hold only waits for its time to pass.
fn returns_at(node: &Node) -> Option<Timestamp> {
    let ends: Option<Vec<Timestamp>> = node.holds.iter().map(|hold| hold.lifts_at).collect();
    ends?.into_iter().max().filter(|_| !node.is_silent())
}

fn evidence(hold: &Hold) -> impl Iterator<Item = String> {
    hold.evidence.iter().filter(|line| !hold.reason.contains(*line)).map(|line| match hold.check() {
        Some(Check::Boot) => format!("The {line} check has yet to answer."),
        _ => line.clone(),
    })
}

fn causes(cluster: &Cluster, node: &Node) -> Vec<Because> {
    let held = |hold: &Hold| Because {
        text: format!("Held by {} since {}: {}", owner(hold), local_time(hold.since), hold.reason),
        evidence: evidence(hold).collect(),
        advice: advice(node, hold),
    };
    let mut causes: Vec<Because> = node.holds.iter().map(held).collect();
    if node.is_silent() && node.hold_of(Check::Silence).is_none() {
        let what = if node.restarting { "has stopped, and said that it would be back" } else { "does not answer" };
        causes.push(
            Because::new(format!("Its agent {what}, so it gets no work.")).advising(remedy(node, Check::Silence)),
        );
    }
    if !node.presence.strays.is_empty() {
        let jobs = joined(node.presence.strays.iter().map(|attempt| attempt.job), ", ");
        let text = format!("Jobs that were given up while it was away still have processes there: {jobs}");
        causes.push(Because::new(text).advising("It takes work once they have been killed."));
    }
    if !node.presence.unrecorded.is_empty() {
        let jobs = joined(node.presence.unrecorded.iter().map(|attempt| attempt.job), ", ");
        let text = format!("It runs jobs that started after the backup which the database was restored from: {jobs}");
        causes.push(Because::new(text).advising("It takes work once they have finished. Setting it DOWN ends them."));
    }
    causes.extend(node.capped_holds.iter().map(|hold| capped(cluster, hold)));
    let has_hold: Vec<Check> = node.holds.iter().chain(&node.capped_holds).flat_map(Hold::check).collect();
    let unheld = node.findings.iter().filter(|finding| !finding.is_fault() || !has_hold.contains(&finding.check));
    causes.extend(unheld.map(|finding| without_a_hold(node, finding)));
    if let Some((first, rest)) = doubt(node).split_first() {
        causes.push(Because { advice: rest.to_vec(), ..Because::new(first) });
    }
    for reservation in cluster.reservations_of(&node.name, now()) {
        let (name, end) = (&reservation.name, when(reservation.end));
        causes.push(Because::new(format!("It is kept for the reservation {name} until {end}.")));
    }
    if !cluster.partitions.iter().any(|partition| partition.contains(&node.name)) {
        let advice = "Add it to a partition's nodes in drover.toml, and run `scontrol reconfigure`.";
        causes.push(Because::new("It is in no partition, so no job can reach it.").advising(advice));
    }
    causes
}

fn capped(cluster: &Cluster, hold: &Hold) -> Because {
    let is_alike = |other: &Hold| other.check() == hold.check() && other.is_of_outbreak;
    let nodes = cluster.nodes.iter().map(|status| &status.node);
    let alike = nodes.filter(|node| node.holds.iter().chain(&node.capped_holds).any(is_alike)).map(|node| &node.name);
    let list = hostlist::compress(alike);
    Because::new(format!("Failing {} since {}: {}", owner(hold), local_time(hold.since), hold.reason))
        .with_evidence(evidence(hold))
        .with_evidence([format!("It is not drained, because more nodes than the cap allows fail together: {list}")])
        .advising("Look for what they share: a switch, the subnet manager, an update, or the check's threshold.")
        .advising("It takes every job again as soon as this is over. If only a few go on failing, they are drained.")
}

fn without_a_hold(node: &Node, finding: &Finding) -> Because {
    let (check, reason) = (finding.check.name(), &finding.reason);
    let cause = match finding.is_fault() {
        true => Because::new(format!("Found by the {check} check, which is set to observe only: {reason}"))
            .advising(remedy(node, finding.check)),
        false if node.accepted.iter().any(|old| old.is_same_as(finding)) => {
            Because::new(format!("Accepted by an administrator: {reason}"))
        }
        false => Because::new(format!("A warning of the {check} check: {reason}")),
    };
    cause.with_evidence(finding.evidence.iter().cloned())
}

fn next(cluster: &Cluster, node: &Node, jobs: &[Job]) -> Vec<String> {
    let mut next = Vec::new();
    let needs_a_person = |hold: &Hold| !hold.is_by_node && hold.check().is_none_or(|check| check == Check::Hook);
    // The controller has sentences of its own for these.
    let is_for_upkeep = |hold: &Hold| matches!(hold.check(), Some(Check::Reboot | Check::Repair));
    match returns_at(node) {
        _ if node.holds.iter().any(needs_a_person) => {
            next.push("It stays out until an administrator resumes it.".into())
        }
        Some(at) if node.can_probe() && setting(cluster, "HealthProbes") == Some("Automatic") => {
            next.push(format!("Unless it fails again, it is probed after {}, and returns if it passes.", when(at)));
        }
        Some(at) => next.push(format!("Unless it fails again, it returns by itself at {}.", when(at))),
        None if node.holds.iter().all(is_for_upkeep) => {}
        None if node.is_silent() => next.push("No hold is lifted before its agent reports again.".into()),
        None if node.findings.iter().any(|finding| finding.is_fault() && finding.is_remembered) => {
            next.push("The fault counts until the node is rebooted or resumed.".into());
        }
        None => next.push("It is watched, and returns by itself once it is well.".into()),
    }
    if node.relapses > 0 && node.holds.iter().any(|hold| !hold.quiet_period.is_zero()) {
        next.push(format!("It has had {}, and each doubles its quiet period.", counted(node.relapses, "relapse")));
    }
    if node.is_silent() && !jobs.is_empty() {
        next.push("Each of its jobs waits as long as its patience lasts, and is then requeued if it can be.".into());
    } else if !node.holds.is_empty() && !jobs.is_empty() {
        next.push(eviction(cluster, node, jobs).unwrap_or_else(|| "Its jobs may run to their end.".into()));
    }
    next
}

fn setting<'a>(cluster: &'a Cluster, name: &str) -> Option<&'a str> {
    cluster.settings.iter().find(|setting| setting.name == name)?.value.as_deref()
}

fn eviction(cluster: &Cluster, node: &Node, jobs: &[Job]) -> Option<String> {
    let at = node.cut_off_since? + parse_duration(setting(cluster, "HealthEvictAfter")?).ok()?;
    [Check::Ports, Check::Probe].into_iter().find_map(|check| node.hold_of(check))?;
    let exposed = labels(jobs.iter().filter(|job| job.shares().len() > 1 && job.is_requeueable() && !job.spec.no_kill));
    let text =
        format!("It has no working port. From {}, these jobs are requeued if they use RDMA: {exposed}", when(at));
    (!exposed.is_empty()).then_some(text)
}
