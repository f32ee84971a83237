use drover_model::upkeep::{ChoreEnd, NextState, RebootStage, RebootWish};

use super::*;

pub const REBOOTS: &str = "[health.reboot]\nprogram = '/opt/cycle -r'\nat_once = 1\ntimeout = '1m'\n";

fn reboot(asap: bool, next_state: NextState) -> NodeEdit {
    NodeEdit::Reboot(RebootWish { asap, next_state, reason: None })
}

fn asap() -> NodeEdit {
    reboot(true, NextState::Unchanged)
}

impl Cluster {
    /// Takes the chores so far, and gives the nodes that they were for.
    pub(super) fn take_chores(&mut self) -> String {
        text::joined(self.chores.drain(..).map(|chore| chore.node), ",")
    }

    pub(super) fn end_chore(&mut self, node: u32, failure: Option<&str>, was_killed: bool) {
        let ordered = self.node(node).upkeep.chore.as_ref().unwrap().ordered;
        self.report(node, Report::Ran(ChoreEnd { ordered, failure: failure.map(String::from), was_killed }));
    }

    pub(super) fn reasons(&self, node: u32) -> String {
        self.node(node).reason().unwrap_or_default()
    }

    pub(super) fn upkeep_notes(&self, node: u32) -> String {
        Prospects::of(self.core.state(), self.now).notes(self.node(node)).join("\n")
    }

    fn boot_with(&mut self, node: u32, ports: Vec<Port>) {
        let Node { address, resources, .. } = *self.node(node);
        let (geometry, attempts, vitals, verdicts, survey, equipment, devices) = Default::default();
        let (boot_id, address) = ("second".into(), address.unwrap());
        let inventory = Inventory {
            protocol: link::PROTOCOL,
            boot_id,
            address,
            resources,
            geometry,
            ports,
            attempts,
            vitals,
            verdicts,
            survey,
            equipment,
            devices,
        };
        self.report(node, Report::Inventory(Box::new(inventory)));
    }
}

#[test]
fn without_a_program_nothing_is_rebooted() {
    let (by, change) =
        (User { uid: 0, gid: 0, name: "root".into() }, NodeChange { nodes: vec![name(1)], edit: asap() });
    let refusal = Cluster::new().apply(Event::ChangeNodes { by, is_administrator: true, change }).unwrap_err();
    assert!(refusal.to_string().starts_with("RebootProgram isn't defined"));
}

#[test]
fn a_busy_node_takes_more_jobs_unless_it_is_to_reboot_asap() {
    let mut cluster = Cluster::configured(REBOOTS);
    let small = || {
        let request = Request { required: vec![name(1)], exclusive: false, ..spec(1).request };
        JobSpec { request, ..spec(1) }
    };
    let first = cluster.submit(small());
    cluster.edit_node(1, reboot(false, NextState::Unchanged));
    let second = cluster.submit(small());
    assert_eq!(cluster.shows(second), "RUNNING 0 node1");
    assert!(matches!(cluster.edit_node(1, asap()), Answer::Objections(it) if it[0].contains("has a reboot pending")));

    cluster.edit_node(1, NodeEdit::CancelReboot);
    cluster.edit_node(1, asap());
    let third = cluster.submit(small());
    cluster.exit(1, cluster.attempt(first), 0);
    cluster.wait(2);
    assert_eq!((cluster.reasons(1), cluster.take_chores()), ("Reboot ASAP".into(), "".into()));
    cluster.exit(1, cluster.attempt(second), 0);
    assert_eq!((cluster.reasons(1), cluster.take_chores()), ("Reboot ASAP : reboot issued".into(), "node1".into()));
    assert_eq!(cluster.shows(third), "PENDING 0");
    cluster.connect(1, "second", &[]);
    assert_eq!(cluster.shows(third), "RUNNING 0 node1");
}

#[test]
fn a_node_that_falls_idle_reboots_before_the_next_job_gets_it() {
    let mut cluster = Cluster::configured(REBOOTS);
    let jobs = [1, 2, 3, 4].map(|_| cluster.submit(spec(1)));
    cluster.edit_node(1, reboot(false, NextState::Unchanged));
    cluster.exit(1, cluster.attempt(jobs[0]), 0);
    assert_eq!((cluster.take_chores(), cluster.shows(jobs[3])), ("node1".into(), "PENDING 0".into()));
}

#[test]
fn the_next_node_waits_until_the_last_one_is_ready() {
    let mut cluster = Cluster::configured(REBOOTS);
    for node in [2, 1] {
        cluster.edit_node(node, asap());
    }
    assert_eq!(cluster.take_chores(), "node2");
    cluster.ports(2, ib(PortState::Down));
    cluster.silence(2);
    cluster.wait(40);
    assert!(cluster.node(2).hold_of(Check::Silence).is_none());

    cluster.boot_with(2, ib(PortState::Init));
    cluster.wait(5);
    assert!(!cluster.node(2).takes_work() && cluster.chores.is_empty());
    assert!(cluster.upkeep_notes(1).ends_with("waits for its turn after node2"));
    cluster.ports(2, ib(PortState::Active));
    assert!(cluster.node(2).takes_work(), "a port that went down with its node has no quiet period");
    cluster.wait(1);
    assert_eq!(cluster.take_chores(), "node1");
}

#[test]
fn a_restart_repeats_the_order_only_to_a_node_that_has_not_booted() {
    let mut cluster = Cluster::configured(REBOOTS);
    for node in [1, 2] {
        cluster.edit_node(node, asap());
    }
    let order = cluster.chores.pop().unwrap();
    assert_eq!((order.command.join("|"), order.boot_id.as_str()), ("/opt/cycle|-r".into(), "boot"));
    cluster.restart(10);
    cluster.connect(1, "boot", &[]);
    assert_eq!(std::mem::take(&mut cluster.chores), [order]);

    cluster.restart(3600);
    cluster.wait(5);
    assert!(cluster.node(1).is_rebooting(), "the controller's own absence is no timeout");
    cluster.connect(1, "second", &[]);
    cluster.connect(2, "boot", &[]);
    cluster.wait(1);
    assert!(cluster.node(1).takes_work());
    assert_eq!(cluster.take_chores(), "node2");
}

#[test]
fn a_reboot_that_fails_stops_the_rest_until_the_node_boots_or_is_resumed() {
    let mut cluster = Cluster::configured(REBOOTS);
    for node in 1..=3 {
        cluster.edit_node(node, asap());
    }
    cluster.end_chore(1, Some("was killed by signal 15"), true);
    cluster.silence(1);
    cluster.wait(59);
    assert!(matches!(cluster.edit_node(1, NodeEdit::CancelReboot), Answer::Objections(it) if it.len() == 1));
    cluster.wait(30);
    assert_eq!(cluster.reasons(1), "Reboot ASAP : reboot timed out; Not responding");
    assert_eq!(cluster.take_chores(), "node1");

    cluster.connect(1, "second", &[]);
    cluster.wait(1);
    cluster.end_chore(2, Some("exited with status 1"), false);
    cluster.wait(5);
    assert_eq!((cluster.reasons(2), cluster.take_chores()), ("Reboot ASAP : reboot failed".into(), "node2".into()));
    cluster.edit_node(2, NodeEdit::Resume);
    cluster.wait(1);
    assert!(cluster.node(1).takes_work() && cluster.node(2).takes_work());
    assert_eq!(cluster.take_chores(), "node3");
}

#[test]
fn the_next_state_decides_what_becomes_of_a_drain() {
    let after = |next_state, is_drained_later| {
        let mut cluster = Cluster::configured(REBOOTS);
        cluster.edit_node(1, NodeEdit::Drain("firmware".into()));
        cluster.edit_node(1, reboot(true, next_state));
        cluster.wait(1);
        if is_drained_later {
            cluster.edit_node(1, NodeEdit::Drain("smoke".into()));
        }
        cluster.connect(1, "second", &[]);
        cluster.wait(1);
        assert_eq!(cluster.node(1).upkeep.reboot, None);
        (cluster.reasons(1), cluster.node(1).holds.iter().any(|hold| hold.down))
    };
    assert_eq!(after(NextState::Unchanged, false), ("firmware".into(), false));
    assert_eq!(after(NextState::Resume, false), ("".into(), false));
    assert_eq!(after(NextState::Resume, true), ("smoke".into(), false));
    assert_eq!(after(NextState::Down, false), ("firmware : reboot complete".into(), true));
}

#[test]
fn a_silent_node_is_rebooted_only_from_the_controller() {
    for (setting, stage) in [("", RebootStage::Requested), ("from_controller = true", RebootStage::Issued)] {
        let mut cluster = Cluster::configured(&format!("{REBOOTS}{setting}"));
        cluster.silence(1);
        cluster.edit_node(1, asap());
        cluster.wait(25);
        assert_eq!(cluster.node(1).reboot_stage(), Some(stage));
        assert!(cluster.chores.iter().all(|chore| chore.on_controller));
        // It was lost before, so it says nothing against rebooting others.
        cluster.edit_node(2, asap());
        cluster.wait(60);
        assert!(cluster.take_chores().ends_with("node2"));
        cluster.connect(1, "second", &[]);
        assert!(cluster.node(1).takes_work());
    }
}
