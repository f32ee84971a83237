use drover_model::api::NodeChange;
use drover_model::host::{Amounts, Equipment};

use super::*;

const WHOLE: Resources = Resources { cpus: 64, memory: Megabytes(64_000), gpus: 8 };

impl Cluster {
    /// Node 1's agent reports such a machine. Gives the node's reason.
    fn machine(&mut self, boot_id: &str, found: Resources, chosen: Amounts) -> Option<String> {
        let equipment = Equipment { found, chosen, has_peer_memory: false };
        let inventory = Inventory {
            protocol: link::PROTOCOL,
            boot_id: boot_id.into(),
            address: ([127, 0, 0, 1], 1).into(),
            resources: equipment.offered(u32::MAX),
            geometry: None,
            devices: None,
            equipment: Some(equipment),
            ports: ib(PortState::Active),
            survey: None,
            attempts: Vec::new(),
            vitals: None,
            verdicts: vec![Verdict::new(Check::Gpu, Vec::new())],
        };
        self.report(1, Report::Inventory(inventory.into()));
        self.node(1).reason()
    }

    /// A job of this user with this output file, for this node alone.
    fn launch(&mut self, node: u32, uid: u32, stdout: &str) -> AttemptId {
        let mut spec = JobSpec { batch: Some(Batch { stdout: stdout.into(), ..Batch::default() }), ..spec(1) };
        spec.request.excluded = (1..=3).filter(|other| *other != node).map(name).collect();
        let Event::Submit { owner, submission, past } = submission(&self.jobs.len().to_string(), spec) else {
            panic!()
        };
        let answer = self.apply(Event::Submit { owner: User { uid, ..owner }, submission, past });
        let Ok(Answer::Submitted(submitted)) = answer else { panic!("{answer:?}") };
        self.attempt(submitted.job)
    }

    /// `error` is `None` for a user whom the node does not know.
    fn fail_launch(&mut self, node: u32, uid: u32, stdout: &str, error: Option<i32>) {
        let attempt = self.launch(node, uid, stdout);
        let steps = Vec::from_iter(error.map(|error| self.result(StepId::Batch, error as u8)));
        let failed = Progress::failed(self.now, Cause::LaunchFailed("cannot".into()));
        self.progress(node, attempt, Progress { steps, ..failed }, None);
        self.wait(1);
    }

    fn succeed(&mut self, node: u32, uid: u32, stdout: &str) {
        let attempt = self.launch(node, uid, stdout);
        self.exit(node, attempt, 1);
        self.wait(1);
    }
}

fn with_memory(megabytes: u64) -> Resources {
    Resources { memory: Megabytes(megabytes), ..WHOLE }
}

#[test]
fn a_machine_is_judged_against_its_best_across_boots_and_restarts_until_it_is_forced() {
    let (mut cluster, none) = (Cluster::new(), Amounts::default());
    assert_eq!(cluster.machine("a", WHOLE, none), None);
    assert_eq!(cluster.machine("b", with_memory(63_622), none), None);
    cluster.restart(1);
    let broken = Resources { cpus: 32, gpus: 7, ..with_memory(60_000) };
    let expected = "has 32 of the 64 CPUs that it had, has 60000 of the 64000 MB of memory that it had, \
                    has 7 of the 8 GPUs that it had";
    assert_eq!(cluster.machine("c", broken, none).unwrap(), expected);
    assert_ne!(cluster.edit_node(1, NodeEdit::Resume), Answer::Objections(Vec::new()));
    assert_eq!(cluster.edit_node(1, NodeEdit::ForceResume), Answer::Objections(Vec::new()));
    assert_eq!(cluster.machine("c", broken, none), None);
}

#[test]
fn what_an_agent_is_told_to_leave_out_is_not_missed() {
    let mut cluster = Cluster::new();
    cluster.machine("a", WHOLE, Amounts::default());
    let chosen = Amounts { cpus: Some(8), memory: Some(Megabytes(30_000)), gpus: Some(7) };
    assert_eq!(cluster.machine("a", WHOLE, chosen), None);
    assert_eq!(cluster.machine("b", Resources { gpus: 7, ..with_memory(32_000) }, chosen), None);
    let reason = cluster.machine("c", with_memory(16_000), chosen);
    assert_eq!(reason.unwrap(), "has 16000 of the 30000 MB of memory to be offered");
}

#[test]
fn less_than_expected_is_accepted_only_for_as_long_as_it_lasts() {
    let (mut cluster, none) = (Cluster::configured("[node.node1]\nexpected_gpus = 2"), Amounts::default());
    let with_gpus = |gpus| Resources { gpus, ..WHOLE };
    let (all, lacking) = (Amounts { gpus: Some(2), ..none }, Some("has 1 of the 2 GPUs expected".into()));
    assert_eq!(cluster.machine("a", with_gpus(1), all), lacking);
    cluster.edit_node(1, NodeEdit::ForceResume);
    assert_eq!(cluster.machine("b", with_gpus(1), none), None);
    assert_eq!(cluster.machine("c", with_gpus(2), none), None);
    assert_eq!(cluster.machine("d", with_gpus(1), none), lacking);
}

#[test]
fn a_node_lifts_its_own_drain_and_no_other_hold() {
    let mut cluster = Cluster::new();
    let by_node = |cluster: &mut Cluster, edit| {
        let (by, change) = (User { uid: 0, gid: 0, name: "root".into() }, NodeChange { nodes: vec![name(1)], edit });
        cluster.apply(Event::ChangeNodes { by, is_administrator: false, change }).unwrap();
        cluster.node(1).reason().unwrap_or_default()
    };
    assert_eq!(by_node(&mut cluster, NodeEdit::Drain("NHC: a".into())), "NHC: a");
    assert_eq!(by_node(&mut cluster, NodeEdit::Drain("NHC: b".into())), "NHC: b");
    cluster.ports(1, ib(PortState::Down));
    cluster.ports(1, ib(PortState::Active));
    let of_check = by_node(&mut cluster, NodeEdit::Resume);
    assert!(of_check.starts_with("mlx5_0"));
    assert_eq!(by_node(&mut cluster, NodeEdit::Drain(of_check.clone())), of_check);

    by_node(&mut cluster, NodeEdit::Drain("NHC: c".into()));
    cluster.edit_node(1, NodeEdit::Drain("fans".into()));
    by_node(&mut cluster, NodeEdit::Drain("NHC: d".into()));
    assert_eq!(by_node(&mut cluster, NodeEdit::Resume), format!("fans; {of_check}"));
}

#[test]
fn launches_that_fail_on_one_node_alone_hold_it() {
    use nix::libc::{EACCES, ESTALE};
    let cases = [
        ([1, 2, 1, 2], "good", Some(EACCES), true),
        ([1, 2, 1, 2], "good", None, true),
        ([1, 1, 1, 1], "good", Some(ESTALE), true),
        // One user's mistake, one user who is unknown there, and paths that have worked nowhere.
        ([1, 1, 1, 1], "good", Some(EACCES), false),
        ([1, 1, 1, 1], "good", None, false),
        ([1, 2, 1, 2], "bad", Some(EACCES), false),
    ];
    for (users, stdout, error, is_held) in cases {
        let mut cluster = Cluster::new();
        cluster.succeed(2, 1, "good");
        cluster.launch(3, 2, "good");
        cluster.wait(2);
        for uid in users {
            assert!(cluster.node(1).takes_work());
            cluster.fail_launch(1, uid, stdout, error);
        }
        assert_eq!(cluster.node(1).hold_of(Check::Launch).is_some(), is_held, "{users:?} {stdout} {error:?}");
        cluster.wait(300);
        assert!(cluster.node(1).takes_work());
    }
}

#[test]
fn a_launch_in_between_clears_a_node_and_a_fault_of_all_nodes_stops_at_the_cap() {
    let mut cluster = Cluster::new();
    cluster.succeed(3, 1, "out");
    let fail = |cluster: &mut Cluster, node, times| {
        (0..times).for_each(|_| cluster.fail_launch(node, 1, "out", Some(nix::libc::EIO)));
        cluster.node(node).takes_work()
    };
    fail(&mut cluster, 1, 3);
    cluster.succeed(1, 2, "other");
    assert!(fail(&mut cluster, 1, 3));
    assert!(!fail(&mut cluster, 1, 1));
    assert!(fail(&mut cluster, 2, 8));
}
