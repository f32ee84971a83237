//! `scontrol show`: records of `Key=value` words.

use drover_model::api::{Cluster, JobFilter, NodeStatus, RECENT};
use drover_model::config::Partition;
use drover_model::text::{excerpt, joined, printable};
use drover_model::time::long_clock;
use drover_model::{Cause, Gpus, Job, Memory, NodeState, Refusal, Resources, Timestamp, hostlist};
use drover_transport::now;

use crate::client::Client;
use crate::failure::{Failure, Outcome};
use crate::options::values::{list, some_nodes};
use crate::output::{local_time, or_null, print, trackable};
use crate::slurm::{sinfo, summary};

/// The lines of one record.
type Record = Vec<String>;

pub async fn run(client: &Client, words: &[&str], oneliner: bool) -> Outcome {
    let (entity, name) = match *words {
        [word] => word.split_once('=').map_or((word, None), |(entity, name)| (entity, Some(name))),
        [entity, name] => (entity, Some(name)),
        _ => return Err(Failure::new("show takes what to show, and at most one name or list")),
    };
    // Slurm takes any start of these words.
    let entity = entity.to_lowercase();
    let is = |word: &str, shortest: usize| entity.len() >= shortest && word.starts_with(&entity);
    let records = if is("jobs", 1) || is("jobid", 4) {
        jobs(client, name).await?
    } else if is("nodes", 1) || is("nodename", 5) {
        nodes(&client.cluster().await?, name)?
    } else if is("partitions", 1) || is("partitionname", 10) {
        partitions(&client.cluster().await?, name)?
    } else if is("configuration", 3) {
        return print(settings(&client.cluster().await?)).map(|()| 0);
    } else if is("hostnames", 5) || is("hostlistsorted", 5) {
        let list = name
            .map(String::from)
            .or(std::env::var("SLURM_JOB_NODELIST").ok())
            .ok_or(Failure::new("host list is empty"))?;
        let mut names = hostlist::expand(&list)?;
        if entity.len() > "hostlist".len() && is("hostlistsorted", 5) {
            names.sort();
        }
        return print(if is("hostnames", 5) { joined(&names, "\n") } else { hostlist::compress(&names) } + "\n")
            .map(|()| 0);
    } else {
        return Err(Failure::new(format!("invalid entity: '{}' is not something that Drover shows", excerpt(&entity))));
    };
    let (between_lines, after_record) = if oneliner { (" ", "\n") } else { ("\n   ", "\n\n") };
    let text = |record: &Record| joined(record.iter().map(|line| printable(line)), between_lines) + after_record;
    print(records.iter().map(text).collect::<String>()).map(|()| 0)
}

async fn jobs(client: &Client, ids: Option<&str>) -> Result<Vec<Record>, Failure> {
    let unknown = || Failure::new(Refusal::UnknownJob).led_by("slurm_load_jobs error");
    let filter = match ids {
        Some(ids) => JobFilter::by_ids(list(ids).map_err(|_| unknown())?),
        None => JobFilter { ended_since: Some(now() - RECENT), ..JobFilter::default() },
    };
    let jobs = client.jobs(filter).await.map_err(|error| Failure::new(error).led_by("slurm_load_jobs error"))?;
    match (jobs.is_empty(), ids) {
        (true, Some(_)) => Err(unknown()),
        (true, None) => print("No jobs in the system\n").map(|()| Vec::new()),
        _ => Ok(jobs.iter().map(job).collect()),
    }
}

fn job(job: &Job) -> Record {
    let (spec, request, owner) = (&job.spec, &job.spec.request, &job.owner);
    let time = |instant: Option<Timestamp>| instant.map_or_else(|| "Unknown".into(), local_time);
    let names = |names| or_null(Some(hostlist::compress(names)));
    let flag = u8::from;
    let memory_kind = if matches!(request.memory, Some(Memory::PerCpu(_))) { "CPU" } else { "Node" };
    let mut lines = vec![
        format!("JobId={} JobName={}", job.id, spec.name),
        format!("UserId={}({}) GroupId={}({})", owner.name, owner.uid, summary::group_name(job), owner.gid),
        format!("Priority={} Account={}", summary::priority(job), or_null(spec.account.as_ref())),
        format!("JobState={} Reason={} Dependency=(null)", job.state().name(), job.reason_name()),
        format!(
            "Requeue={} Restarts={} BatchFlag={} ExitCode={}",
            flag(job.is_requeueable()),
            job.restarts,
            flag(spec.batch.is_some()),
            job.exit()
        ),
        format!("RunTime={} TimeLimit={}", long_clock(job.elapsed_seconds(now())), job.time_limit()),
        format!("SubmitTime={}", local_time(job.submitted)),
        format!("StartTime={} EndTime={}", time(job.started()), time(job.ended().or(job.deadline()))),
        format!("Partition={} AllocNode:Sid={}:0", spec.partition, spec.submit_host),
        format!("ReqNodeList={} ExcNodeList={}", names(&request.required), names(&request.excluded)),
        format!("NodeList={}", or_null(Some(job.node_list()))),
    ];
    lines.extend(job.shares().first().map(|share| format!("BatchHost={}", share.node)));
    let (nodes, cpus, tasks) = (summary::nodes(job), summary::resources(job).cpus, summary::tasks(job));
    lines.extend([
        format!("NumNodes={nodes} NumCPUs={cpus} NumTasks={tasks} CPUs/Task={}", request.task_cpus()),
        format!("ReqTRES={}", trackable(summary::requested(job), request.min_nodes() as usize)),
        format!("AllocTRES={}", or_null(Some(trackable(summary::allocated(job), job.shares().len())))),
        format!("MinCPUsNode={} MinMemory{memory_kind}={}", request.task_cpus(), summary::memory_asked(job)),
        format!("Features={}", or_null(request.constraint.as_ref())),
        format!("OverSubscribe={}", if request.exclusive { "NO" } else { "OK" }),
        format!("Command={}", or_null(spec.command.as_ref())),
        format!("WorkDir={}", spec.work_dir),
    ]);
    lines.extend(job.cause().and_then(Cause::detail).map(|detail| format!("SystemComment={detail}")));
    lines.extend(spec.comment.as_ref().map(|comment| format!("Comment={comment}")));
    if let Some([stdin, stdout, stderr]) = summary::files(job) {
        lines.extend([format!("StdErr={stderr}"), format!("StdIn={stdin}"), format!("StdOut={stdout}")]);
    }
    lines.extend(request.gpus.map(|gpus| match gpus {
        Gpus::PerNode(count) => format!("TresPerNode=gres:gpu:{count}"),
        Gpus::PerJob(count) => format!("TresPerJob=gres:gpu:{count}"),
    }));
    lines
}

fn nodes(cluster: &Cluster, names: Option<&str>) -> Result<Vec<Record>, Failure> {
    let Some(names) = names else { return Ok(cluster.nodes.iter().map(|status| node(cluster, status)).collect()) };
    let record = |name| {
        cluster
            .node(&name)
            .map(|status| node(cluster, status))
            .ok_or_else(|| Failure::new(format!("Node {name} not found")))
    };
    some_nodes(names)?.into_iter().map(record).collect()
}

fn node(cluster: &Cluster, status: &NodeStatus) -> Record {
    let NodeStatus { node, allocated, completing } = status;
    let base = match allocated.cpus {
        _ if status.state() == NodeState::Down => "DOWN",
        0 => "IDLE",
        cpus if cpus < node.resources.cpus => "MIXED",
        _ => "ALLOCATED",
    };
    let flags = [
        ("+COMPLETING", *completing),
        ("+DRAIN", node.holds.iter().any(|hold| !hold.down)),
        ("+NOT_RESPONDING", node.is_silent()),
    ];
    let flags: String = flags.iter().filter(|(_, is_set)| *is_set).map(|(flag, _)| *flag).collect();
    let features = or_null(Some(node.features().join(",")));
    let partitions =
        cluster.partitions.iter().filter(|partition| partition.contains(&node.name)).map(|partition| &partition.name);
    let (ip, port) = (node.address.map(|address| address.ip()), node.address.map(|address| address.port()));
    let mut lines = vec![
        format!("NodeName={}", node.name),
        format!("CPUAlloc={} CPUEfctv={1} CPUTot={1}", allocated.cpus, node.resources.cpus),
        format!("AvailableFeatures={features}"),
        format!("ActiveFeatures={features}"),
        format!("Gres={}", sinfo::gres(node.resources.gpus)),
        format!("NodeAddr={} NodeHostName={} Port={}", or_null(ip), node.name, or_null(port)),
        format!("RealMemory={} AllocMem={}", node.resources.memory.0, allocated.memory.0),
        format!("State={base}{flags}"),
        format!("Partitions={}", joined(partitions, ",")),
        format!("CfgTRES={}", trackable(node.resources, 0)),
        format!("AllocTRES={}", trackable(*allocated, 0)),
    ];
    let held = node.reason().zip(node.holds.first());
    lines.extend(
        held.map(|(reason, hold)| format!("Reason={reason} [{}@{}]", hold.owner_name(), local_time(hold.since))),
    );
    lines
}

fn partitions(cluster: &Cluster, name: Option<&str>) -> Result<Vec<Record>, Failure> {
    let wanted = cluster.partitions.iter().filter(|partition| name.is_none_or(|name| name == partition.name));
    let records: Vec<Record> = wanted.map(|wanted| partition(cluster, wanted)).collect();
    if records.is_empty() {
        Err(Failure::new(format!("Partition {} not found", excerpt(name.unwrap_or_default()))))
    } else {
        Ok(records)
    }
}

fn partition(cluster: &Cluster, partition: &Partition) -> Record {
    let nodes: Vec<_> =
        cluster.nodes.iter().map(|status| &status.node).filter(|node| partition.contains(&node.name)).collect();
    let total: Resources = nodes.iter().map(|node| node.resources).sum();
    vec![
        format!("PartitionName={}", partition.name),
        "AllowGroups=ALL AllowAccounts=ALL AllowQos=ALL".into(),
        format!("Default={}", if partition.is_default { "YES" } else { "NO" }),
        format!("DefaultTime={}", partition.default_time.map_or_else(|| "NONE".into(), |limit| limit.to_string())),
        format!("MaxNodes=UNLIMITED MaxTime={}", partition.max_time),
        format!("Nodes={}", or_null(Some(hostlist::compress(nodes.iter().map(|node| &node.name))))),
        format!("State=UP TotalCPUs={} TotalNodes={}", total.cpus, nodes.len()),
        format!("TRES={}", or_null(Some(trackable(total, nodes.len())))),
    ]
}

fn settings(cluster: &Cluster) -> String {
    let lines =
        cluster.settings.iter().map(|setting| format!("{:23} = {}\n", setting.name, or_null(setting.value.as_ref())));
    format!("Configuration data as of {}\n{}", local_time(now()), lines.collect::<String>())
}
