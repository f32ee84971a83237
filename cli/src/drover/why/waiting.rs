//! Why a job has not started. First come the things that keep it from the scheduler, and then the scheduler's reason.

use std::collections::BTreeMap;

use drover_model::api::Cluster;
use drover_model::config::Partition;
use drover_model::dependency::Standing;
use drover_model::sharing::Favour;
use drover_model::{Forecast, Job, JobHold, Node, NodeName, Reason, hostlist};

use super::explanation::{Because, when};
use super::room;

const TROUBLES_SHOWN: usize = 8;
const SAVED: &str = "what is left of it is saved for an earlier job that has waited over an hour.";
const PUT_BACK: &str = "Later jobs have been put before it. `sprio` shows each part of their priority.";

pub fn causes(cluster: &Cluster, job: &Job) -> Vec<Because> {
    if job.is_ready() {
        let is_for_nodes = matches!(job.reason, Reason::Resources | Reason::Priority | Reason::ReqNodeNotAvail);
        let missed = missed_nodes(cluster, job).filter(|_| is_for_nodes);
        let missed = out_of_service("Nodes that it might use are not to be had:", missed);
        let mut first = of_scheduler(cluster, job);
        first.evidence.extend(job.obstacles.iter().cloned());
        let insight = job.insight.as_deref();
        first.evidence.splice(..0, insight.and_then(room::ahead).filter(|_| is_for_nodes));
        let reservations = insight.and_then(|it| room::reservations(cluster, job, it));
        let (nodes, remedies) =
            (insight.and_then(|it| room::nodes(job, it)), insight.and_then(|it| room::remedies(job, it)));
        return [Some(first), reservations, nodes, missed, remedies].into_iter().flatten().collect();
    }
    let deferral = job.deferred_until.map(|until| {
        let text = format!("It may not start before {}.", when(until));
        Because::new(text).advising(format!("To let it start now: {} StartTime=now", update(job)))
    });
    let further = (!job.obstacles.is_empty())
        .then(|| Because::new("It would then wait for more:").with_evidence(job.obstacles.clone()));
    [job.hold.map(|hold| held(job, hold)), dependency(job), deferral, further].into_iter().flatten().collect()
}

pub fn outlook(job: &Job) -> Option<String> {
    const UNKNOWN: &str =
        "Its start cannot be foreseen: it waits for a job without a time limit, or is far down the queue.";
    match &job.forecast {
        Some(Forecast { start, nodes }) => {
            let who = if job.array.as_ref().is_some_and(|it| !it.is_element) {
                "The next element of its array"
            } else {
                "It"
            };
            let by = if job.reason == Reason::Resources { "by" } else { "at" };
            let deadline =
                job.spec.deadline.map(|at| format!(" It is given up once it could not end by {}.", when(at)));
            Some(format!(
                "{who} is expected to start {by} {}, on {}.{}",
                when(*start),
                hostlist::compress(nodes),
                deadline.unwrap_or_default()
            ))
        }
        None => (job.is_ready() && matches!(job.reason, Reason::Resources | Reason::Priority)).then(|| UNKNOWN.into()),
    }
}

fn update(job: &Job) -> String {
    format!("scontrol update JobId={}", job.reference())
}

fn held(job: &Job, hold: JobHold) -> Because {
    let (text, who) = match hold {
        JobHold::User => ("It is held.", "Its owner"),
        JobHold::Administrator => ("An administrator has held it.", "An administrator"),
        JobHold::LaunchFailure => ("It is held, because a prolog failed for it.", "Its owner"),
        JobHold::ReservationDeleted => ("It is held, because its reservation is gone.", "Its owner"),
    };
    let doubt = if job.is_restored { " It was restored from a backup, and may have run since." } else { "" };
    Because::new(format!("{text}{doubt}"))
        .advising(format!("{who} can release it: scontrol release {}", job.reference()))
}

fn dependency(job: &Job) -> Option<Because> {
    let terms = job.dependency.as_ref()?.remaining()?;
    let because = match job.dependency_standing() {
        Standing::Failed => Because::new(format!("Its dependency can never be met: {terms}"))
            .advising(format!("To give it up: scancel {}", job.reference())),
        _ => Because::new(format!("It waits for other jobs: {terms}")),
    };
    Some(because.advising(format!("To run it regardless: {} Dependency=", update(job))))
}

fn partitions<'a>(cluster: &'a Cluster, job: &Job) -> impl Iterator<Item = &'a Partition> {
    cluster.partitions.iter().filter(|partition| job.spec.partitions().any(|name| name == partition.name))
}

fn of_scheduler(cluster: &Cluster, job: &Job) -> Because {
    let (update, request) = (update(job), &job.spec.request);
    let each = |describe: fn(&Partition) -> String| {
        partitions(cluster, job).map(move |partition| format!("Partition {} {}.", partition.name, describe(partition)))
    };
    let move_it = format!("To move it: {update} Partition=NAME");
    let shorten_it = format!("To shorten it: {update} TimeLimit=TIME");
    let was_put_back = job.priority() < Job { place: None, ..job.clone() }.priority();
    let has_no_backfill = cluster.settings.iter().any(|it| it.value.as_deref() == Some("sched/builtin"));
    match job.reason {
        Reason::None => Because::new("The scheduler has yet to look at it."),
        Reason::Resources => Because::new("It is first in line in its partition, and waits for room."),
        Reason::Priority => Because::new("Jobs of higher priority are ahead of it.")
            .with_evidence(was_put_back.then(|| PUT_BACK.into()))
            .with_evidence((job.favour() == Favour::Lowered).then(|| "It is nice, or its priority was lowered.".into()))
            .with_evidence(has_no_backfill.then(|| "This cluster does not backfill, so no job passes another.".into())),
        Reason::Preempting => Because::new("It has preempted other jobs, and waits for them to go."),
        Reason::ReqNodeNotAvail => {
            Because::new("The nodes that are in service and open to it could not hold it even if they were idle.")
                .advising("It starts when enough nodes are back, and keeps no other job waiting meanwhile.")
        }
        Reason::PartitionTimeLimit => Because::new(format!("Its time limit of {} is too long.", job.time_limit()))
            .with_evidence(each(|partition| format!("allows {}", partition.max_time)))
            .advising(shorten_it),
        Reason::PartitionNodeLimit => {
            Because::new(format!("Its number of nodes, {}, is not allowed.", request.min_nodes()))
                .with_evidence(each(|it| match it.max_nodes {
                    Some(most) => format!("takes jobs on {} to {most} nodes", it.min_nodes.max(1)),
                    None => format!("takes jobs on {} or more nodes", it.min_nodes.max(1)),
                }))
                .advising(format!("To change it: {update} NumNodes=COUNT"))
        }
        Reason::PartitionDown | Reason::PartitionInactive => Because::new("Its partition starts no jobs just now.")
            .with_evidence(each(|partition| format!("is {}", partition.state.name())))
            .advising(move_it),
        Reason::PartitionConfig => {
            Because::new(format!("Its partition, {}, is gone or cannot hold it.", job.partition())).advising(move_it)
        }
        Reason::JobArrayTaskLimit => Because::new("As many elements of its array run as its throttle allows.")
            .advising(format!("To change that: scontrol update JobId={} ArrayTaskThrottle=COUNT", job.family())),
        Reason::Licenses => {
            Because::new("It waits for licences.").with_evidence(job.spec.licenses.iter().map(|wanted| {
                let known = cluster.licenses.iter().find(|known| known.name == wanted.name);
                let (used, total) = known.map_or((0, 0), |known| (known.used, known.total));
                format!("It needs {} of {}; {used} of {total} are in use.", wanted.count, wanted.name)
            }))
        }
        Reason::Limit(_) => Because::new("A limit holds it back. No node is kept for it meanwhile.")
            .with_evidence(job.obstacles.is_empty().then(|| format!("{}: {SAVED}", job.reason)))
            .advising("It starts once it is within the limit: by the end of other jobs if they count, or by a change.")
            .advising("To see the limits: sacctmgr show associations, and sacctmgr show qos"),
        Reason::MaxMemPerLimit => Because::new("It asks for more memory on a node than its partition allows.")
            .with_evidence(each(|it| format!("has {}", it.portions.words(["MaxMemPerNode"]).concat())))
            .advising(format!("To change it: {update} MinMemoryNode=SIZE")),
        Reason::Reservation => {
            let own = cluster.reservations.iter().filter(|it| job.spec.reservation.as_ref() == Some(&it.name));
            let starts = own.map(|own| format!("Reservation {} begins at {}.", own.name, when(own.start)));
            Because::new("It waits for its reservation.").with_evidence(starts)
        }
        Reason::Maintenance => Because::new("It would be running during maintenance."),
    }
}

fn missed_nodes<'a>(cluster: &'a Cluster, job: &Job) -> impl Iterator<Item = &'a Node> {
    let request = &job.spec.request;
    let is_open = |node: &Node| if request.min_nodes() > 1 { node.takes_multi_node_work() } else { node.takes_work() };
    // A job that names as many nodes as it needs has no use for others.
    let most = request.nodes.map(|nodes| nodes.max).or(request.tasks).unwrap_or(1);
    let names_all = request.required.len() >= most as usize;
    cluster.nodes.iter().map(|status| &status.node).filter(move |node| {
        !is_open(node)
            && request.allows(&node.name)
            && (!names_all || request.required.contains(&node.name))
            && request.constraint.as_ref().is_none_or(|constraint| constraint.is_met_by(&node.features()))
            && partitions(cluster, job).any(|partition| partition.contains(&node.name))
    })
}

/// Nodes with the same trouble share a line.
pub fn out_of_service<'a>(text: &str, nodes: impl Iterator<Item = &'a Node>) -> Option<Because> {
    let mut troubles: BTreeMap<String, Vec<&NodeName>> = BTreeMap::new();
    for node in nodes {
        let trouble = node.reason().unwrap_or_else(|| match node.capped_holds.first() {
            _ if node.is_silent() => "not responding".into(),
            Some(hold) => format!("{} (single-node jobs only)", hold.reason),
            None => "still has processes of a lost job".into(),
        });
        troubles.entry(trouble).or_default().push(&node.name);
    }
    let first = *troubles.values().flatten().min()?;
    let line =
        |(trouble, names): (&String, &Vec<_>)| format!("{}: {trouble}", hostlist::compress(names.iter().copied()));
    let rest = (troubles.len() > TROUBLES_SHOWN).then(|| "and more, which `sinfo -R` lists".into());
    let lines = troubles.iter().take(TROUBLES_SHOWN).map(line).chain(rest);
    Some(Because::new(text).with_evidence(lines).advising(format!("For a node's side of it: drover why {first}")))
}
