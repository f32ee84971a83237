//! The metrics, in Prometheus's text format. None names a user or a job.

use std::collections::BTreeMap;
use std::fmt::{Display, Write};

use drover_model::api::{Calls, NodeStatus, Statistics};
use drover_model::checkup::VERSION;
use drover_model::text::joined;
use drover_model::{Check, JobState, NodeState, Resources};

use super::Api;
use super::access::Person;
use crate::core::State;
use crate::now;

#[derive(Default)]
struct Page {
    text: String,
    /// The metric that samples now go to.
    name: &'static str,
}

impl Page {
    fn begin(&mut self, name: &'static str, help: &str) -> &mut Page {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        writeln!(self.text, "# HELP drover_{name} {help}\n# TYPE drover_{name} {kind}").ok();
        self.name = name;
        self
    }

    fn sample(&mut self, labels: &[(&str, &str)], value: impl Display) {
        let escaped = |text: &str| text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
        let labels = joined(labels.iter().map(|(name, text)| format!("{name}=\"{}\"", escaped(text))), ",");
        let labels = if labels.is_empty() { labels } else { format!("{{{labels}}}") };
        writeln!(self.text, "drover_{}{labels} {value}", self.name).ok();
    }

    fn single(&mut self, name: &'static str, help: &str, value: impl Display) {
        self.begin(name, help).sample(&[], value);
    }
}

pub(super) fn page(api: &Api, state: &State, reader: &Person) -> String {
    let mut page = Page::default();
    let build = [("cluster", state.config.cluster.as_str()), ("version", VERSION)];
    page.begin("build_info", "The cluster's name and the controller's version.").sample(&build, 1);
    page.single("epoch", "Rises with each restart, takeover and failed commit.", api.engine.epoch().0);
    add_nodes(&mut page, &Vec::from_iter(state.nodes().map(|node| reader.status_of(state, node))));
    add_jobs(&mut page, state);
    let counts = api.engine.statistics.lock().clone();
    add_counters(&mut page, &counts);
    page.text
}

fn add_nodes(page: &mut Page, all: &[NodeStatus]) {
    let nodes = || all.iter().map(|status| &status.node);
    page.begin("nodes", "Nodes by their state in sinfo.");
    for state in NodeState::ALL {
        page.sample(&[("state", state.name())], all.iter().filter(|status| status.state() == state).count());
    }
    page.single("nodes_silent", "Nodes whose agent is not heard.", nodes().filter(|node| node.is_silent()).count());
    let capped = nodes().filter(|node| !node.capped_holds.is_empty()).count();
    page.single("nodes_capped", "Nodes that fail a check together with too many others to be drained.", capped);
    page.begin("node_holds", "Holds on a node, by the check that placed them or administrator.");
    for node in nodes() {
        let mut owners: BTreeMap<&str, u32> = BTreeMap::new();
        node.holds
            .iter()
            .for_each(|hold| *owners.entry(hold.check().map_or("administrator", Check::name)).or_default() += 1);
        owners
            .into_iter()
            .for_each(|(owner, count)| page.sample(&[("node", node.name.as_str()), ("owner", owner)], count));
    }
    let (best, lost) = (nodes().map(|it| it.best_ports.len()), nodes().map(|it| it.lost_ports().count()));
    page.single("rdma_ports", "RDMA ports that have been live.", best.sum::<usize>());
    page.single("rdma_ports_lost", "Those of them that are not live now.", lost.sum::<usize>());

    let parts: [(&str, Resources); 3] = [
        ("all", nodes().map(|node| node.resources).sum()),
        ("in_service", nodes().filter(|node| node.takes_work()).map(|node| node.resources).sum()),
        ("allocated", all.iter().map(|status| status.allocated).sum()),
    ];
    let mut add = |name, amount: fn(&Resources) -> u64| {
        page.begin(name, "Of all nodes, of those in service, and what jobs have.");
        parts.iter().for_each(|(part, resources)| page.sample(&[("part", part)], amount(resources)));
    };
    add("cpus", |it| it.cpus.into());
    add("gpus", |it| it.gpus.into());
    add("memory_bytes", |it| it.memory.0.saturating_mul(1 << 20));
}

fn add_jobs(page: &mut Page, state: &State) {
    let partitions = state.config.partitions.iter().map(|partition| partition.name.as_str());
    let usual = partitions.flat_map(|name| [JobState::Pending, JobState::Running].map(|state| ((name, state), 0)));
    let (mut counts, mut hung, mut longest_wait, now): (BTreeMap<_, u64>, _, _, _) = (usual.collect(), 0, 0, now());
    for job in state.jobs.all() {
        let first_partition = job.partition().split(',').next().unwrap_or_default();
        *counts.entry((first_partition, job.state())).or_default() += u64::from(job.count());
        hung += u64::from(job.hang().is_some());
        longest_wait =
            job.eligible().filter(|_| job.is_ready()).map_or(0, |since| now.seconds_since(since)).max(longest_wait);
    }
    page.begin("jobs", "Jobs and array elements in the queue, each under the first of its partitions.");
    for ((partition, state), count) in counts {
        page.sample(&[("partition", partition), ("state", &state.name().to_lowercase())], count);
    }
    page.single("jobs_hung", "Running jobs whose RDMA traffic has stopped.", hung);
    page.single("longest_wait_seconds", "Of the jobs that only the scheduler keeps from starting.", longest_wait);
}

fn add_counters(page: &mut Page, counts: &Statistics) {
    let seconds = |micros: u64| micros as f64 / 1e6;
    page.single("jobs_submitted_total", "Jobs and array elements accepted.", counts.submitted);
    page.single("jobs_started_total", "Attempts begun.", counts.started);
    page.begin(
        "jobs_ended_total",
        "A job has completed whatever its exit status, and has failed if the cluster failed it.",
    );
    for (outcome, count) in
        [("completed", counts.completed), ("cancelled", counts.cancelled), ("failed", counts.failed)]
    {
        page.sample(&[("outcome", outcome)], count);
    }
    page.single("scheduler_passes_total", "Passes of the scheduler.", counts.passes);
    page.single("scheduler_seconds_total", "The time that they took.", seconds(counts.total_pass_micros));
    let mut add = |name, help, amount: &dyn Fn(&Calls) -> f64| {
        page.begin(name, help);
        counts.calls_by_kind.iter().for_each(|calls| page.sample(&[("kind", &calls.name)], amount(calls)));
    };
    add("calls_total", "Calls of commands, by their names in sdiag.", &|calls| calls.count as f64);
    add("call_seconds_total", "The time until they were answered.", &|calls| seconds(calls.total_micros));
}
