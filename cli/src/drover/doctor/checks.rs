//! From the facts to diagnoses. Nodes with the same trouble share one.

use std::collections::BTreeMap;
use std::time::Duration;

use drover_model::checkup::{PMIX_LIBRARY, VERBS_LIBRARY, VERSION};
use drover_model::config::{AGENT_PORT, CONTROLLER_PORT};
use drover_model::network::locked_memory_warning;
use drover_model::text::{counted, joined};
use drover_model::time::in_words;
use drover_model::{Node, NodeName, PortId, hostlist};
use drover_transport::{describe, is_transient};
use tonic::Code;

use super::Diagnosis;
use super::Level::{self, Problem, Warning};
use super::rounds::{Facts, Patient, Reading, Visit};

const CLOCK_TOLERANCE_MILLIS: i64 = 2000;
const USERS_NAMED: usize = 8;

pub fn diagnose(facts: &Facts) -> Vec<Diagnosis> {
    let checks =
        [nodes, ports, versions, clocks, users, home, names, cgroups, locked_memory, subnet_manager, libraries];
    let applicable = if facts.patients.is_empty() { &checks[..1] } else { &checks };
    applicable.iter().flat_map(|check| check(facts)).collect()
}

pub fn opening(port: u16) -> String {
    format!("  ufw allow {port}/tcp\n  firewall-cmd --permanent --add-port={port}/tcp && firewall-cmd --reload")
}

struct Findings<'a> {
    facts: &'a Facts,
    check: &'static str,
    found: Vec<Diagnosis>,
}

impl<'a> Findings<'a> {
    fn of(check: &'static str, facts: &'a Facts) -> Findings<'a> {
        Findings { facts, check, found: Vec::new() }
    }

    fn add(mut self, level: Level, text: Option<String>, remedy: &str) -> Self {
        self.found.extend(text.map(|text| Diagnosis::new(self.check, level, text, remedy)));
        self
    }

    fn on_nodes(self, level: Level, trouble: impl Fn(&Patient) -> Option<String>, remedy: &str) -> Self {
        let mut groups: BTreeMap<String, Vec<&NodeName>> = BTreeMap::new();
        for patient in &self.facts.patients {
            trouble(patient).into_iter().for_each(|text| groups.entry(text).or_default().push(&patient.node.name));
        }
        let last = groups.len();
        groups.into_iter().zip(1..).fold(self, |all, ((text, names), number)| {
            all.add(
                level,
                Some(format!("{}: {text}", hostlist::compress(names))),
                if number == last { remedy } else { "" },
            )
        })
    }

    fn on_visits(self, level: Level, trouble: impl Fn(&Node, &Visit) -> Option<String>, remedy: &str) -> Self {
        self.on_nodes(level, |patient| trouble(&patient.node, patient.visited()?), remedy)
    }

    /// What no node could be asked about is not said to be well.
    fn or_else(self, all_is_well: impl Into<String>) -> Vec<Diagnosis> {
        let is_well = self.found.is_empty() && self.facts.patients.iter().any(|patient| patient.visited().is_some());
        self.add(Level::Ok, is_well.then(|| all_is_well.into()), "").found
    }
}

impl Patient {
    fn visited(&self) -> Option<&Visit> {
        self.visit.as_ref()?.as_ref().ok()
    }

    fn failure(&self) -> Option<&tonic::Status> {
        self.visit.as_ref()?.as_ref().err()
    }
}

fn nodes(facts: &Facts) -> Vec<Diagnosis> {
    let silent = format!(
        "See that it is on, and that its agent runs:\n  systemctl status drover-agent\n\
         `drover doctor` there says whether it reaches the controller's port, {CONTROLLER_PORT}."
    );
    let held = |it: &Patient| it.node.reason().filter(|_| !it.node.is_silent()).map(|_| "out of service".into());
    let stuck = |it: &Patient| {
        it.failure()
            .filter(|status| !is_transient(status) && status.code() != Code::Unimplemented)
            .map(|it| it.message().into())
    };
    Findings::of("nodes", facts)
        .add(
            Problem,
            facts.patients.is_empty().then(|| "none has joined".into()),
            "`drover setup` prints the command that joins one.",
        )
        .on_nodes(Problem, |it| it.node.is_silent().then(|| "not responding".into()), &silent)
        .on_nodes(Problem, stuck, "Try `getent passwd $USER` and `ls ~` there.")
        .on_nodes(Warning, held, "`drover why NODE` says why, and what to try.")
        .or_else(format!("{} in service", counted(facts.patients.len() as u64, "node")))
}

fn ports(facts: &Facts) -> Vec<Diagnosis> {
    let unreached = |it: &Patient| {
        let (status, address) = (it.failure().filter(|status| is_transient(status))?, it.node.address?);
        // Without the node's own name and address, nodes with the same trouble share a line.
        let cause = describe(status).rsplit(": ").next()?.to_owned();
        Some(format!("port {} cannot be reached from this machine, so srun fails: {cause}", address.port()))
    };
    let closed = |_: &Node, visit: &Visit| {
        visit.is_spare_port_closed.then(|| "a firewall closes the ports that ranks choose for themselves".into())
    };
    let open_to_all = "MPI needs all of them open between the nodes. With the cluster's own subnet:\n  \
        ufw allow from 192.168.1.0/24\n  \
        firewall-cmd --permanent --zone=trusted --add-source=192.168.1.0/24 && firewall-cmd --reload";
    Findings::of("ports", facts)
        .on_nodes(Problem, unreached, &format!("Open it on those nodes:\n{}", opening(AGENT_PORT)))
        .on_visits(Warning, closed, open_to_all)
        .or_else("this machine reaches the controller and the nodes")
}

fn versions(facts: &Facts) -> Vec<Diagnosis> {
    const OLD: &str = "a version too old to say which";
    let remedy = "Install the same one everywhere, and restart the daemons. Running jobs go on.";
    let leader = facts.controller.as_ref().map_or(OLD, |reading| &reading.greeting.version);
    let differs = |patient: &Patient| match &patient.visit {
        Some(Ok(visit)) => Some(visit.reading.greeting.version.clone()).filter(|version| version != leader),
        _ => patient.failure().filter(|status| status.code() == Code::Unimplemented).map(|_| OLD.into()),
    };
    Findings::of("versions", facts)
        .add(
            Warning,
            (leader != VERSION).then(|| format!("this command is {VERSION}, and the controller {leader}")),
            remedy,
        )
        .on_nodes(
            Warning,
            |it| differs(it).map(|version| format!("{version}, and the controller has {leader}")),
            remedy,
        )
        .or_else(format!("all have {VERSION}"))
}

impl Reading {
    /// The least and the most that its clock can be ahead of this machine's, in milliseconds.
    fn lead(&self) -> (i64, i64) {
        let Reading { greeting, between: (before, after) } = self;
        (greeting.now.0.saturating_sub(after.0), greeting.now.0.saturating_sub(before.0))
    }
}

fn clocks(facts: &Facts) -> Vec<Diagnosis> {
    let remedy = "Logs and make go wrong, and certificates may seem to have expired. On every machine:\n  \
        timedatectl set-ntp true\nWithout the internet, let chrony on the controller's host serve the others.";
    let (least, most) = facts.controller.as_ref().map_or((0, 0), Reading::lead);
    let skew = |(own_least, own_most): (i64, i64)| {
        let gaps = [(own_least.saturating_sub(most), "ahead of"), (least.saturating_sub(own_most), "behind")];
        let (millis, side) = gaps.into_iter().find(|gap| gap.0 > CLOCK_TOLERANCE_MILLIS)?;
        Some(format!("{} {side} the controller", in_words(Duration::from_secs((millis.unsigned_abs() + 500) / 1000))))
    };
    Findings::of("clocks", facts)
        .add(Problem, skew((0, 0)).map(|text| format!("this machine is {text}")), remedy)
        .on_visits(Problem, |_, visit| skew(visit.reading.lead()), remedy)
        .or_else("they agree within 2 s")
}

fn users(facts: &Facts) -> Vec<Diagnosis> {
    let uid_on = |visit: &Visit, name: &str| visit.checkup.users.iter().find(|it| it.name == name).map(|it| it.uid);
    // Most nodes answer alike, so only one of each run of them is searched.
    let mut visits = Vec::from_iter(facts.patients.iter().filter_map(Patient::visited));
    visits.dedup_by(|a, b| a.checkup.users == b.checkup.users);
    let differing =
        facts.users.iter().filter(|(name, uid)| visits.iter().any(|visit| uid_on(visit, name) != Some(*uid)));
    let (differing, mut findings) = (Vec::from_iter(differing), Findings::of("users", facts));
    for (name, uid) in differing.iter().take(USERS_NAMED) {
        let word = shlex::try_quote(name).unwrap_or_default();
        let other = |_: &Node, visit: &Visit| {
            uid_on(visit, name)
                .filter(|its| its != uid)
                .map(|its| format!("{name} has uid {its}, but {uid} on this machine"))
        };
        let missing =
            |_: &Node, visit: &Visit| uid_on(visit, name).is_none().then(|| format!("there is no user {name}"));
        findings = findings
            .on_visits(
                Problem,
                other,
                &format!("Their jobs fail there. While they are logged out:\n  usermod --uid {uid} {word}"),
            )
            .on_visits(
                Problem,
                missing,
                &format!("Their jobs fail there. Add them:\n  useradd --create-home --uid {uid} {word}"),
            );
    }
    let rest = differing.get(USERS_NAMED..).filter(|rest| !rest.is_empty());
    let rest = rest.map(|rest| format!("so do {}", joined(rest.iter().map(|(name, _)| name), ", ")));
    let whom =
        if let [(name, _)] = &facts.users[..] { name.clone() } else { counted(facts.users.len() as u64, "user") };
    findings.add(Problem, rest, "With so many, use LDAP or SSSD.").or_else(format!("the nodes agree on {whom}"))
}

fn home(facts: &Facts) -> Vec<Diagnosis> {
    let dir = facts.shared_dir.display();
    let remedy = format!(
        "Jobs there do not see its files, and their output stays on the node. `drover logs JOB` fetches that,\n\
         and `srun --bcast` brings a program. To share it, export it by NFS from here:\n  \
         echo '{dir} SUBNET(rw,sync,no_subtree_check)' >>/etc/exports && exportfs -ra\nAnd on those nodes:\n  \
         echo 'THIS_MACHINE:{dir} {dir} nfs defaults,_netdev 0 0' >>/etc/fstab && mount {dir}"
    );
    let untried = facts.no_marker.as_ref().map(|why| format!("not checked, as no file can be made in {dir}: {why}"));
    let unknown = |_: &Node, visit: &Visit| {
        (visit.checkup.sees_marker.is_none() && facts.no_marker.is_none())
            .then(|| format!("{dir} is closed to you, or hangs"))
    };
    Findings::of("home", facts)
        .add(Warning, untried, "Run this as an ordinary user, or name a directory with --shared.")
        .on_visits(
            Warning,
            |_, it| (it.checkup.sees_marker == Some(false)).then(|| format!("{dir} is not shared")),
            &remedy,
        )
        .on_visits(Warning, unknown, "Try `ls` on it there.")
        .or_else(format!("{dir} is shared"))
}

fn names(facts: &Facts) -> Vec<Diagnosis> {
    let lines = joined(facts.addresses.iter().map(|(name, ip)| format!("  {ip} {name}")), "\n");
    let remedy = format!(
        "Drover needs no names, but mpirun, torchrun and ssh do. Put these lines into /etc/hosts on every machine,\n\
         and take the machine's own name off its line for 127.0.1.1:\n{lines}"
    );
    let unresolved = |_: &Node, Visit { checkup, .. }: &Visit| {
        let names = hostlist::compress(&checkup.unresolved);
        (!names.is_empty()).then(|| format!("no address, or only loopback, for {names}"))
    };
    let all_is_well = if facts.addresses.is_empty() { "one machine needs none" } else { "the nodes know each other's" };
    Findings::of("names", facts).on_visits(Warning, unresolved, &remedy).or_else(all_is_well)
}

fn cgroups(facts: &Facts) -> Vec<Diagnosis> {
    let means =
        |patient: &Patient| patient.node.presence.vitals.as_ref()?.means.clone().filter(|it| it.cgroup.is_none());
    let mut remedies = Vec::from_iter(facts.patients.iter().filter_map(|patient| means(patient)?.remedy));
    remedies.sort();
    remedies.dedup();
    let lacking = |it: &Patient| Some(format!("jobs are only watched, as {}", means(it)?.obstacle?));
    Findings::of("cgroups", facts)
        .on_nodes(Warning, lacking, &remedies.join("\n"))
        .or_else("jobs are held to their shares")
}

/// What to say if all is well, where the check is only for nodes with RDMA.
fn with_rdma(facts: &Facts, all_is_well: &'static str) -> &'static str {
    if facts.patients.iter().any(|it| !it.node.ports.is_empty()) { all_is_well } else { "not needed without RDMA" }
}

fn locked_memory(facts: &Facts) -> Vec<Diagnosis> {
    let too_little = |Patient { node, .. }: &Patient| {
        let limit = node.presence.vitals.as_ref()?.locked_memory.filter(|_| !node.ports.is_empty());
        locked_memory_warning(limit, node.resources.memory)
            .and(limit)
            .map(|it| format!("jobs may lock only {} KiB", it >> 10))
    };
    let remedy = "RDMA needs all that a job has. Start the agent from its systemd unit, or after `ulimit -l unlimited`.\n\
        Without root that takes this line in /etc/security/limits.conf:\n  * - memlock unlimited";
    Findings::of("locked memory", facts)
        .on_nodes(Problem, too_little, remedy)
        .or_else(with_rdma(facts, "enough for RDMA"))
}

fn subnet_manager(facts: &Facts) -> Vec<Diagnosis> {
    let waiting = |it: &Patient| {
        let ports = PortId::list(it.node.ports.iter().filter(|port| port.awaits_subnet_manager()).map(|port| &port.id));
        (!ports.is_empty()).then(|| format!("{ports} has a link, but nothing has given it an address"))
    };
    let remedy = "An InfiniBand network carries nothing until a subnet manager has set it up. A managed switch may have one\n\
        to turn on. Otherwise run opensm on one machine, also for two that share a cable:\n  \
        apt install opensm    # or: dnf install opensm\n  systemctl enable --now opensm";
    Findings::of("subnet manager", facts)
        .on_nodes(Problem, waiting, remedy)
        .or_else(with_rdma(facts, "no port waits for one"))
}

fn libraries(facts: &Facts) -> Vec<Diagnosis> {
    let lacks = |visit: &Visit, library: &str| visit.checkup.missing_libraries.iter().any(|it| it == library);
    let verbs = |node: &Node, visit: &Visit| {
        (lacks(visit, VERBS_LIBRARY) && !node.ports.is_empty())
            .then(|| format!("no {VERBS_LIBRARY}, so nothing can use RDMA"))
    };
    let pmix = |_: &Node, visit: &Visit| {
        lacks(visit, PMIX_LIBRARY)
            .then(|| format!("no {PMIX_LIBRARY}, which srun needs for an Open MPI that brings none"))
    };
    let probe = |Patient { node, .. }: &Patient| {
        node.presence.vitals.as_ref()?.why_no_probe.clone().filter(|_| !node.ports.is_empty())
    };
    Findings::of("libraries", facts)
        .on_visits(Problem, verbs, "  apt install libibverbs1 ibverbs-providers    # or: dnf install libibverbs")
        .on_visits(Warning, pmix, "  apt install libpmix2    # or: dnf install pmix")
        .on_nodes(Warning, probe, "Until then, a port that looks fine but loses traffic goes unnoticed.")
        .or_else("none is missing")
}
