use drover_model::devices::{DeviceTree, Gpu, Hop, Seat};

use super::*;

impl Cluster {
    /// Node 1's agent finds GPUs at these addresses.
    fn find_gpus(&mut self, addresses: &[&str], attempts: &[AttemptId]) {
        let gpu = |address: &&str| {
            let card = Hop { address: address.to_string(), ..Hop::default() };
            Gpu { seat: Some(Seat { card, ..Seat::default() }), ..Gpu::default() }
        };
        let inventory = Inventory {
            protocol: link::PROTOCOL,
            boot_id: "boot".into(),
            address: ([127, 0, 0, 1], 1).into(),
            resources: Resources { cpus: 4, memory: Megabytes(8192), gpus: addresses.len() as u32 },
            geometry: None,
            devices: Some(DeviceTree { gpus: addresses.iter().map(gpu).collect(), ..DeviceTree::default() }.into()),
            equipment: None,
            ports: ib(PortState::Active),
            survey: None,
            attempts: attempts.to_vec(),
            vitals: None,
            verdicts: Vec::new(),
        };
        self.report(1, Report::Inventory(inventory.into()));
        self.wait(1);
    }
}

#[test]
fn no_gpu_is_given_while_a_job_holds_one_by_a_number_that_has_changed() {
    let with_a_gpu = || JobSpec { request: Request { gpus: Some(Gpus::PerNode(1)), ..Request::default() }, ..spec(1) };
    let mut cluster = Cluster::of(1, "");
    cluster.find_gpus(&["a", "b", "c", "d"], &[]);
    let first = cluster.submit(with_a_gpu());
    let first = cluster.attempt(first);

    cluster.find_gpus(&["a", "b", "c"], &[first]);
    let second = cluster.submit(with_a_gpu());
    assert_eq!(cluster.jobs[&second].state(), JobState::Running);
    let second = cluster.attempt(second);

    cluster.find_gpus(&["b", "c"], &[first, second]);
    cluster.exit(1, first, 0);
    let later = [(); 2].map(|()| cluster.submit(with_a_gpu()));
    assert_eq!(later.map(|job| cluster.jobs[&job].state()), [JobState::Pending; 2]);
    cluster.exit(1, second, 0);
    assert_eq!(later.map(|job| cluster.jobs[&job].state()), [JobState::Running; 2]);
}
