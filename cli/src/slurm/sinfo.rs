//! `sinfo`: lists partitions and nodes. Nodes that look alike in every column shown share a row.

use std::collections::HashMap;
use std::ffi::OsString;
use std::rc::Rc;

use drover_model::api::{Cluster, NodeStatus};
use drover_model::config::Partition;
use drover_model::time::short_clock;
use drover_model::{Hold, HoldOwner, Node, NodeName, NodeState, SpellingError, TimeLimit, hostlist};

use crate::client::Client;
use crate::failure::{Failure, Outcome};
use crate::options::values::{some_nodes, some_words};
use crate::options::{Syntax, opt, set};
use crate::output::{date_line, or_null, print};
use crate::table::{self, Cell, Field, Format, Layout, field, instant, number, ranked, text};

type StateTest = fn(&NodeStatus) -> bool;

#[derive(Default)]
struct Options {
    partitions: Vec<String>,
    nodes: Vec<NodeName>,
    states: Vec<StateTest>,
    /// Only nodes that are silent, or only those that are not.
    silent: Option<bool>,
    format: Option<Format>,
    sort: Option<String>,
    by_node: bool,
    long: bool,
    no_header: bool,
    reasons: bool,
    summary: bool,
}

const SYNTAX: Syntax<Options> = Syntax {
    usage: "sinfo [OPTION...]",
    options: &[&[
        opt("-a, --all", "all partitions (none is ever hidden)", |_, _| Ok(())),
        opt("-d, --dead", "only nodes that do not respond", |o, _| set(&mut o.silent, Some(true))),
        opt("-e, --exact", "group only nodes that match exactly (always so)", |_, _| Ok(())),
        opt("-o, --format=FORMAT", "columns by letter, as '%P %.6D'", |o, v| {
            set(&mut o.format, Some(Format::Letters(v.into())))
        }),
        opt("-O, --Format=FORMAT", "columns by name, as NodeList,Memory:.9", |o, v| {
            set(&mut o.format, Some(Format::Names(v.into())))
        }),
        opt("-R, --list-reasons", "why nodes are out of service", |o, _| set(&mut o.reasons, true)),
        opt("-l, --long", "more columns", |o, _| set(&mut o.long, true)),
        opt("-N, --Node", "a row for each node", |o, _| set(&mut o.by_node, true)),
        opt("-n, --nodes=NODES", "only these nodes", |o, v| set(&mut o.nodes, some_nodes(v)?)),
        opt("-h, --noheader", "no titles", |o, _| set(&mut o.no_header, true)),
        opt("-p, --partition=LIST", "only these partitions", |o, v| set(&mut o.partitions, some_words(v)?)),
        opt("-r, --responding", "only nodes that respond", |o, _| set(&mut o.silent, Some(false))),
        opt("-S, --sort=KEYS", "sort by these letters, as P,-t", |o, v| set(&mut o.sort, Some(v.into()))),
        opt("-t, --states=LIST", "only nodes in these states", |o, v| {
            set(&mut o.states, some_words(v)?.iter().map(|word| state_test(word)).collect::<Result<_, _>>()?)
        }),
        opt("-s, --summarize", "a row for each partition", |o, _| set(&mut o.summary, true)),
    ]],
    unimplemented: &["clusters/M federation future/F hide iterate/i json local noconvert reservation/T verbose/v yaml"],
    variables: "SINFO_FORMAT=format SINFO_PARTITION=partition SINFO_SORT=sort",
    stops_at_operand: false,
    misuse_status: 1,
};

fn state_test(word: &str) -> Result<StateTest, SpellingError> {
    Ok(match word.to_lowercase().as_str() {
        "all" => |_| true,
        "alloc" | "allocated" => |node| node.allocated.cpus > 0,
        "comp" | "completing" => |node| node.completing,
        "down" => |node| node.state() == NodeState::Down,
        "drain" => |node| node.node.holds.iter().any(|hold| !hold.down),
        "drained" => |node| node.state() == NodeState::Drained,
        "draining" | "drng" => |node| node.state() == NodeState::Draining,
        "idle" => |node| node.state() == NodeState::Idle,
        "mix" | "mixed" => |node| node.use_state() == NodeState::Mixed,
        "no_respond" => |node| node.node.is_silent(),
        _ => return Err(SpellingError::new(word, "a node state")),
    })
}

struct Row {
    /// `None` for nodes that are in no partition.
    partition: Option<Rc<Partition>>,
    nodes: Vec<Rc<NodeStatus>>,
}

impl Row {
    fn of_partition(&self, cell: fn(&Partition) -> Cell) -> Cell {
        self.partition.as_deref().map_or_else(|| text("n/a"), cell)
    }

    /// The nodes of a row agree in every column that is shown.
    fn of_status(&self, cell: impl Fn(&NodeStatus) -> Cell) -> Cell {
        self.nodes.first().map_or_else(|| text("n/a"), |status| cell(status))
    }

    fn of_node(&self, cell: fn(&Node) -> Cell) -> Cell {
        self.of_status(|status| cell(&status.node))
    }

    fn of_hold(&self, cell: fn(&Hold) -> Cell) -> Cell {
        self.of_status(|status| status.node.holds.first().map_or_else(|| text("Unknown"), cell))
    }

    fn state(&self, spell: fn(NodeState) -> &'static str) -> Cell {
        self.of_status(|status| {
            ranked(
                status.state() as u8,
                format!("{}{}", spell(status.state()), if status.node.is_silent() { "*" } else { "" }),
            )
        })
    }

    /// How much is allocated, idle and otherwise, and the total. `amounts` gives what a node has in use, and in all.
    fn tally(&self, amounts: fn(&NodeStatus) -> (u32, u32)) -> [u64; 4] {
        self.nodes.iter().fold([0; 4], |[allocated, idle, other, total], status| {
            let (used, all) = amounts(status);
            let (used, all, rest) = (u64::from(used), u64::from(all), u64::from(all.saturating_sub(used)));
            let (more_idle, more_other) = if status.node.takes_work() { (rest, 0) } else { (0, rest) };
            [allocated + used, idle + more_idle, other + more_other, total + all]
        })
    }

    fn node_tally(&self) -> [u64; 4] {
        self.tally(|status| ((status.allocated.cpus > 0).into(), 1))
    }
}

fn slashed(numbers: &[u64]) -> Cell {
    ranked(numbers[0], drover_model::text::joined(numbers, "/"))
}

fn limit(limit: Option<TimeLimit>) -> Cell {
    match limit.map(TimeLimit::duration) {
        None => text("n/a"),
        Some(None) => ranked(u64::MAX, "infinite"),
        Some(Some(limit)) => ranked(limit.as_secs(), short_clock(limit.as_secs())),
    }
}

pub fn gres(gpus: u32) -> String {
    or_null((gpus > 0).then(|| format!("gpu:{gpus}")))
}

/// The fields that add up over a row's nodes. Any other splits a row in which nodes differ.
const SUMS: [&str; 5] = ["A NodeAI", "C CPUsState", "D Nodes", "F NodeAIOT", "N NodeList"];

const FIELDS: &[Field<Row>] = &[
    field(SUMS[0], "NODES(A/I)", |r| slashed(&r.node_tally()[..2])),
    field(SUMS[1], "CPUS(A/I/O/T)", |r| {
        slashed(&r.tally(|status| (status.allocated.cpus, status.node.resources.cpus)))
    }),
    field(SUMS[2], "NODES", |r| number(r.nodes.len() as u64)),
    field(SUMS[3], "NODES(A/I/O/T)", |r| slashed(&r.node_tally())),
    field(SUMS[4], "NODELIST", |r| text(hostlist::compress(r.nodes.iter().map(|status| &status.node.name)))),
    field("a Available", "AVAIL", |_| text("up")),
    field("b Features_act", "ACTIVE_FEATURES", |r| r.of_node(|node| text(or_null(Some(node.features().join(",")))))),
    field("c CPUs", "CPUS", |r| r.of_node(|node| number(node.resources.cpus))),
    field("d Disk", "TMP_DISK", |_| number(0)),
    field("E Reason", "REASON", |r| r.of_node(|node| text(node.reason().as_deref().unwrap_or("none")))),
    field("f Features", "AVAIL_FEATURES", |r| r.of_node(|node| text(or_null(Some(node.features().join(",")))))),
    field("g Groups", "GROUPS", |_| text("all")),
    field("G Gres", "GRES", |r| r.of_node(|node| text(gres(node.resources.gpus)))),
    field("h OverSubscribe", "OVERSUBSCRIBE", |_| text("NO")),
    field("H TimeStamp", "TIMESTAMP", |r| r.of_hold(|hold| instant(Some(hold.since), ""))),
    field("l Time", "TIMELIMIT", |r| r.of_partition(|partition| limit(Some(partition.max_time)))),
    field("L DefaultTime", "DEFAULTTIME", |r| r.of_partition(|partition| limit(partition.default_time))),
    field("m Memory", "MEMORY", |r| r.of_node(|node| number(node.resources.memory.0))),
    field("n NodeHost", "HOSTNAMES", |r| r.of_node(|node| text(&node.name))),
    field("o NodeAddr", "NODE_ADDR", |r| r.of_node(|node| text(or_null(node.address.map(|address| address.ip()))))),
    field("P Partition", "PARTITION", |r| {
        r.of_partition(|p| text(format!("{}{}", p.name, if p.is_default { "*" } else { "" })))
    }),
    field("r Root", "ROOT", |_| text("no")),
    field("R PartitionName", "PARTITION", |r| r.of_partition(|partition| text(&partition.name))),
    field("s Size", "JOB_SIZE", |_| text("1-infinite")),
    field("t StateCompact", "STATE", |r| r.state(NodeState::abbreviation)),
    field("T StateLong", "STATE", |r| r.state(NodeState::name)),
    field("u User", "USER", |r| r.of_hold(|hold| text(hold.owner_name()))),
    field("U UserLong", "USER", |r| {
        r.of_hold(|hold| match &hold.owner {
            HoldOwner::Administrator(user) => text(format!("{}({})", user.name, user.uid)),
            HoldOwner::Check(_) => text(hold.owner_name()),
        })
    }),
    field("w Weight", "WEIGHT", |_| number(1)),
    field("z SocketCoreThread", "S:C:T", |r| r.of_node(|node| text(format!("{}:1:1", node.resources.cpus)))),
    field("AllocMem", "ALLOCMEM", |r| r.of_status(|status| number(status.allocated.memory.0))),
    field("GresUsed", "GRES_USED", |r| {
        r.of_status(|status| {
            text(or_null((status.node.resources.gpus > 0).then(|| format!("gpu:{}", status.allocated.gpus))))
        })
    }),
];

pub async fn run(arguments: &[OsString]) -> Outcome {
    let mut options = Options::default();
    SYNTAX.refuse_operands(&SYNTAX.read(arguments, &mut options)?)?;
    let cluster =
        Client::new()?.cluster().await.map_err(|error| Failure::new(error).led_by("slurm_load_partitions"))?;
    let format = options.format.clone().unwrap_or_else(|| Format::Letters(options.usual_format(&cluster)));
    let layout =
        format.layout(FIELDS).map_err(|error| Failure::new(error).within("Invalid node format specification"))?;
    let mut rows = options.rows(cluster, &layout);
    let order = options.sort.as_deref().unwrap_or_default();
    table::sort(&mut rows, FIELDS, order).map_err(|error| Failure::new(error).within("Invalid sort specification"))?;
    let date = if options.long && !options.no_header { date_line() } else { String::new() };
    print(date + &layout.render(&rows, !options.no_header)).map(|()| 0)
}

impl Options {
    fn usual_format(&self, cluster: &Cluster) -> String {
        // Slurm cuts reasons at 20 characters, which would lose the port or the state from a check's reason.
        let is_checks = |node: &&Node| node.holds.iter().any(|hold| matches!(hold.owner, HoldOwner::Check(_)));
        let reasons = cluster.nodes.iter().map(|status| &status.node).filter(is_checks).filter_map(Node::reason);
        let width = reasons.map(|reason| reason.chars().count()).max().unwrap_or(0).max(20);
        match (self.summary, self.reasons, self.by_node, self.long) {
            (true, ..) => "%#9P %.5a %.10l %.16F %N".into(),
            (_, true, _, false) => format!("%{width}E %9u %19H %N"),
            (_, true, _, true) => format!("%{width}E %12U %19H %6t %N"),
            (_, _, true, false) => "%#9N %.6D %.#9P %6t".into(),
            (_, _, true, true) => format!("%#9N %.6D %.#9P %.11T %4c %.8z %.6m %.8d %.6w %.8f %{width}E"),
            (.., true) => "%#9P %.5a %.10l %.10s %.4r %.8h %.10g %.6D %.11T %N".into(),
            _ => "%#9P %.5a %.10l %.6D %.6t %N".into(),
        }
    }

    fn admits(&self, status: &NodeStatus) -> bool {
        (self.nodes.is_empty() || self.nodes.contains(&status.node.name))
            && (self.states.is_empty() || self.states.iter().any(|test| test(status)))
            && self.silent.is_none_or(|silent| silent == status.node.is_silent())
            && !(self.reasons && status.node.holds.is_empty())
    }

    fn rows(&self, cluster: Cluster, layout: &Layout<Row>) -> Vec<Row> {
        let nodes: Vec<Rc<NodeStatus>> =
            cluster.nodes.into_iter().filter(|status| self.admits(status)).map(Rc::new).collect();
        let shows_partition = layout.columns.iter().any(|column| column.field.title == "PARTITION");
        let is_wanted = |partition: &Partition| self.partitions.is_empty() || self.partitions.contains(&partition.name);
        let mut singles = Vec::new();
        for partition in cluster.partitions.iter().filter(|partition| is_wanted(partition)).cloned().map(Rc::new) {
            let mut members: Vec<_> =
                nodes.iter().filter(|status| partition.contains(&status.node.name)).cloned().collect();
            members.sort_by_key(|status| status.state());
            if members.is_empty() && shows_partition && !self.by_node {
                singles.push(Row { partition: Some(partition.clone()), nodes: Vec::new() });
            }
            singles.extend(
                members.into_iter().map(|status| Row { partition: Some(partition.clone()), nodes: vec![status] }),
            );
        }
        if self.reasons && self.partitions.is_empty() {
            let outside = nodes
                .iter()
                .filter(|status| !cluster.partitions.iter().any(|partition| partition.contains(&status.node.name)));
            singles.extend(outside.map(|status| Row { partition: None, nodes: vec![status.clone()] }));
        }
        if self.by_node {
            singles.sort_by_key(|row| row.nodes[0].node.name.clone());
            return singles;
        }
        merge(singles, layout)
    }
}

fn merge(singles: Vec<Row>, layout: &Layout<Row>) -> Vec<Row> {
    let mut rows: Vec<Row> = Vec::new();
    let mut places: HashMap<Vec<String>, usize> = HashMap::new();
    for single in singles {
        let splitting = layout.columns.iter().filter(|column| !SUMS.contains(&column.field.names));
        let place =
            *places.entry(splitting.map(|column| (column.field.cell)(&single).text).collect()).or_insert(rows.len());
        match rows.get_mut(place) {
            Some(row) => row.nodes.extend(single.nodes),
            None => rows.push(single),
        }
    }
    for row in &mut rows {
        row.nodes.sort_by(|a, b| a.node.name.cmp(&b.node.name));
        row.nodes.dedup_by(|a, b| Rc::ptr_eq(a, b));
    }
    rows
}
