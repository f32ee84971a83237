//! On a node with two sockets of 16 CPUs, each with two PCIe switches, each of those with two GPUs and a port.

use drover_model::binding::Geometry;
use drover_model::devices::*;

use super::*;
use crate::near::closest::{Burden, closest, gap};

fn seat(switch: u32) -> Seat {
    let switches = vec![Hop { address: format!("s{switch}"), ..Hop::default() }];
    Seat {
        socket: Some(switch / 2),
        numa_node: Some(switch / 2),
        bridge: format!("b{switch}"),
        switches,
        card: Hop::default(),
    }
}

fn server_with(number: usize, edit: impl Fn(u32, &mut Gpu)) -> Node {
    let gpu = |number: u32| {
        let mut gpu = Gpu { kind: Some("nvidia_a100-pcie".into()), seat: Some(seat(number / 2)), ..Gpu::default() };
        edit(number, &mut gpu);
        gpu
    };
    let numa_node = |id: u32| NumaNode { id, socket: id, cpus: Indices::collect(16 * id..16 * (id + 1)).unwrap() };
    let port = |switch: u32| Port {
        id: PortId { device: format!("mlx5_{switch}"), number: 1 },
        state: PortState::Active,
        ..Port::default()
    };
    let adapters = (0..4).map(|switch| Adapter { device: format!("mlx5_{switch}"), seat: seat(switch) }).collect();
    Node {
        devices: Arc::new(DeviceTree {
            numa_nodes: (0..2).map(numa_node).collect(),
            gpus: (0..8).map(gpu).collect(),
            adapters,
        }),
        geometry: Some(Geometry { sockets: 2, cores_per_socket: 8, threads_per_core: 2 }),
        ports: (0..4).map(port).collect(),
        ..node(number, 32, 8)
    }
}

fn server(number: usize) -> Node {
    server_with(number, |_, _| {})
}

/// For each job: `NODE/GPUS/NUMA_NODE:CPUS` for each of its nodes, or `waits`.
fn given(nodes: &[Node], requests: impl IntoIterator<Item = Request>) -> Vec<String> {
    let queue: Vec<Job> = requests.into_iter().zip(0..).map(|(request, id)| job(id, request)).collect();
    let plan = plan_for(nodes, &queue);
    let spell = |share: &Share| {
        let cpus = joined(share.numa_cpus.iter().map(|part| format!("{}:{}", part.numa_node, part.count)), "+");
        format!("{}/{}/{cpus}", &share.node.as_str()[4..], joined(&share.gpus, ""))
    };
    let of = |job: &Job| plan.starts.iter().find(|start| start.attempt.job == job.id);
    queue
        .iter()
        .map(|job| of(job).map_or("waits".into(), |start| joined(start.shares.iter().map(spell), " ")))
        .collect()
}

fn on_a_server(queue: &[&str]) -> Vec<String> {
    given(&[server(1)], queue.iter().map(|words| request(words)))
}

/// What a job gets of a node on which only these GPUs are free.
fn picked(node: &Node, free: &[u32], count: usize) -> Vec<u32> {
    closest(node, free, count, &[], |_| Burden::default()).gpus
}

#[test]
fn jobs_of_one_two_and_four_gpus_get_a_switch_or_a_socket_and_its_cpus() {
    let expected = ["1/0/0:4", "1/23/0:8", "1/4567/1:16", "1/1/0:4"];
    assert_eq!(on_a_server(&["g1 c4", "g2 c8", "g4 c16", "g1 c4"]), expected);
    assert_eq!(on_a_server(&["g8 c8"]), ["1/01234567/0:4+1:4"]);
    assert_eq!(on_a_server(&["g1", "n6 P1 c2"]), ["1/0/0:1", "1/234567/0:4+1:8"]);
}

#[test]
fn small_jobs_take_what_is_broken_already() {
    let node = server(1);
    assert_eq!(picked(&node, &[0, 1, 2, 3, 4, 5, 7], 1), [7]);
    assert_eq!(picked(&node, &[0, 1, 2, 3, 6, 7], 2), [6, 7]);
    assert_eq!(picked(&node, &[0, 1, 2, 3, 5, 6, 7], 3), [5, 6, 7]);
    assert_eq!(picked(&node, &[1, 2, 4], 2), [1, 2]);
}

#[test]
fn gpus_are_taken_where_their_cpus_are_free() {
    assert_eq!(on_a_server(&["g1 c16", "g1 c4"]), ["1/0/0:16", "1/4/1:4"]);
    let ignoring = Request { nearness: Nearness::Ignored, ..request("g1 c4") };
    assert_eq!(given(&[server(1)], [request("g1 c16"), ignoring]), ["1/0/0:16", "1/1/1:4"]);
}

#[test]
fn jobs_without_gpus_keep_away_from_idle_ones() {
    assert_eq!(on_a_server(&["g4 c4", "n8", "n8"]), ["1/0123/0:4", "1//0:8", "1//0:4+1:4"]);
    assert_eq!(on_a_server(&["n16", "g4 c8", "g4 c8"]), ["1//0:8+1:8", "1/0123/0:8", "1/4567/1:8"]);
}

#[test]
fn nvlink_counts_before_pcie() {
    let bridged = server_with(1, |number, gpu| gpu.peers = vec![GpuPeer { gpu: number ^ 4, links: 12 }]);
    assert_eq!(picked(&bridged, &[0, 1, 2, 3, 5, 6], 2), [1, 5]);
    let switched = server_with(1, |_, gpu| gpu.switch_links = 12);
    assert_eq!(picked(&switched, &[1, 2, 3, 4], 2), [2, 3]);
}

#[test]
fn a_node_with_a_whole_switch_is_preferred_to_one_with_scraps() {
    let nodes = [server(1), server(2), server(3)];
    // Three of each socket's GPUs are taken on the first node, which leaves two that are far apart.
    let after_scraps = |words| given(&nodes, ["g3 wnode1", "g3 wnode1", words].map(request)).remove(2);
    assert_eq!(after_scraps("g2"), "2/01/0:1");
    assert_eq!(after_scraps("N2 g2"), "2/01/0:1 3/01/0:1");
    assert_eq!(after_scraps("N3 g2"), "1/37/1:1 2/01/0:1 3/01/0:1");
    assert_eq!(after_scraps("g1"), "1/3/0:1");
}

#[test]
fn a_job_on_several_nodes_takes_gpus_beside_a_live_port() {
    let mut nodes = [server(1), server(2)];
    nodes[0].ports[0].state = PortState::Down;
    assert_eq!(given(&nodes, [request("N2 g2")]), ["1/23/0:1 2/01/0:1"]);
    assert_eq!(nodes[0].port_names_near(2), ["mlx5_1:1"]);
    assert_eq!(nodes[0].port_names_near(0), ["mlx5_1:1"]);
    nodes[1].ports[3].megabits_per_second = Some(200_000);
    assert_eq!(nodes[1].port_names_near(0), ["mlx5_3:1"]);
}

#[test]
fn enforced_binding_waits_for_near_cpus_or_is_refused() {
    let enforced = |words| Request { nearness: Nearness::Enforced, ..request(words) };
    let nodes = [server(1)];
    assert_eq!(given(&nodes, [request("g4 c4"), request("g1 c12"), request("g1 c8")])[2], "1/5/0:4+1:4");
    assert_eq!(given(&nodes, [request("g4 c4"), request("g1 c12"), enforced("g1 c8")])[2], "waits");
    assert_eq!(given(&nodes, [enforced("g2 c24")]), ["1/04/0:12+1:12"]);
    for words in ["g1 c17", "g1 n17"] {
        let refusal = check(&nodes, &enforced(words)).unwrap_err().to_string();
        assert!(refusal.contains("enforce-binding leaves the job too few CPUs"), "{refusal}");
    }
}

#[test]
fn gpus_per_socket_come_from_that_many_sockets() {
    let each = |count, words| Request { gpus_per_socket: Some(count), ..request(words) };
    assert_eq!(
        given(&[server(1)], [request("g1"), each(2, "g4 c4"), each(2, "g4")]),
        ["1/0/0:1", "1/2345/0:2+1:2", "waits"]
    );
    let refusal = check(&[server(1)], &each(1, "g3")).unwrap_err().to_string();
    assert!(refusal.ends_with("needs 3 sockets with 1 GPU on one node, but the most on node1 is 2"), "{refusal}");
}

#[test]
fn a_node_may_have_several_types() {
    let mut nodes = [server_with(1, |number, gpu| {
        gpu.kind = gpu.kind.take().filter(|_| number % 4 != 1).or(Some("tesla_t4".into()))
    })];
    let of = |kind: &str, words| Request { gpu_type: Some(kind.into()), ..request(words) };
    assert_eq!(given(&nodes, [of("t4", "g2"), of("a100", "g1"), of("t4", "g1")]), ["1/15/1:1", "1/0/0:1", "waits"]);
    assert_eq!(picked(&nodes[0], &[0, 1, 2], 2), [0, 2]);
    let refusal = |nodes: &[Node], request| check(nodes, &request).unwrap_err().to_string();
    assert!(
        refusal(&nodes, of("t4", "g3"))
            .ends_with("needs 3 GPUs of the type t4 on one node, but the most on node1 is 2")
    );
    assert!(refusal(&nodes, of("a10", "g1")).ends_with("of the type a10 (there are: nvidia_a100-pcie, tesla_t4)"));
    nodes[0].settings.gpu_type = Some("big".into());
    assert!(check(&nodes, &of("big", "g8")).is_ok() && check(&nodes, &of("t4", "g1")).is_err());
}

fn with_gres(text: &str) -> Request {
    Request { gres: text.parse::<GresList>().unwrap().others, ..Request::default() }
}

fn stocked() -> Node {
    let config =
        Config::default().with_file("[node.node1.gres]\n'fpga:a' = '/dev/a[0-1]'\n'fpga:b' = 1\nbw = '1K'").unwrap();
    Node { settings: config.settings_of(&server(1).name), ..server(1) }
}

#[test]
fn generic_resources_are_counted_and_their_files_given_once() {
    let queue = ["fpga:a", "fpga:2,bw:1000", "bw:25", "fpga", "bw:24"].into_iter().zip(0..);
    let queue: Vec<Job> = queue.map(|(text, id)| job(id, with_gres(text))).collect();
    let plan = plan_for(&[stocked()], &queue[..4]);
    let held = |start: &Start| joined(start.shares[0].gres.iter().map(|it| format!("{it}{}", it.files.concat())), ",");
    assert_eq!(Vec::from_iter(plan.starts.iter().map(held)), ["fpga:a:1/dev/a0", "fpga:a:1/dev/a1,fpga:b:1,bw:1000"]);
    assert!(!Room::of(&stocked(), &plan.starts[0].shares).holds(&plan.starts[0].shares[0]));
    assert_eq!(plan_for(&[stocked()], &[queue[1].clone(), queue[4].clone()]).starts.len(), 2);
    for (text, end) in [
        ("fgpa", "specification: no node has fgpa (there are: bw, fpga, gpu)"),
        ("fpga:c", "no node has fpga:c (there are: a, b)"),
        ("fpga:4", "the job needs fpga:4 on one node, but the most on node1 is 3"),
    ] {
        let refusal = check(&[stocked()], &with_gres(text)).unwrap_err().to_string();
        assert!(refusal.ends_with(end), "{refusal}");
    }
}

#[test]
fn steps_get_close_gpus_and_resources_of_their_own() {
    let nodes = [stocked()];
    let mut job = job(1, Request { gres: with_gres("fpga:a:2").gres, ..request("g8 n8") });
    let shares = plan_for(&nodes, std::slice::from_ref(&job)).starts.remove(0).shares;
    job.attempt = Some(Box::new(Attempt { shares, ..Attempt::default() }));
    let mut run = |words, gres| {
        let request = Request { gres: with_gres(gres).gres, ..request(words) };
        let shares =
            lay_out_step(&job, &StepRequest { request, exact: true, ..StepRequest::default() }, |_| nodes.first())?;
        let steps = &mut job.attempt.as_mut().unwrap().steps;
        steps.push(Step {
            reserves_gpus: true,
            ..Step::new(StepId::Number(steps.len() as u32), Timestamp(0), shares.clone())
        });
        Ok(joined(&shares[0].gpus, "") + &joined(shares[0].gres.iter().flat_map(|it| &it.files), ""))
    };
    assert_eq!(run("n1 g1", "fpga"), Ok("0/dev/a0".into()));
    assert_eq!(run("n1 g2", "fpga"), Ok("23/dev/a1".into()));
    assert_eq!(run("n1 g1", "fpga"), Err(Refusal::Busy));
    assert_eq!(run("n1 g1", "bw"), Err(Gres::refusal("the job has less than bw:1")));
    assert_eq!(run("n1 g4", ""), Ok("4567".into()));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn no_other_set_of_gpus_is_closer(switches in prop::array::uniform10(0..4u32), count in 1..10u32, busy in 0..3u32) {
        let gpus = switches.map(|switch| Gpu { seat: Some(seat(switch)), ..Gpu::default() }).into();
        let node = Node { devices: Arc::new(DeviceTree { gpus, ..DeviceTree::default() }), ..node(1, 1, 10) };
        let members = |set: u32| Vec::from_iter((0..10).filter(|gpu| set >> gpu & 1 == 1));
        let gaps = Vec::from_iter((0..100).map(|pair| gap(&node, pair / 10, pair % 10)));
        let width = |gpus: &[u32]| gpus.iter().flat_map(|a| gpus.iter().map(move |b| 10 * a + b)).map(|pair| gaps[pair as usize]).max();
        let (free, count) = (1023u32 >> busy, count.min(10 - busy));
        let gpus = picked(&node, &members(free), count as usize);
        prop_assert!(gpus.len() == count as usize && gpus.iter().all(|gpu| free >> gpu & 1 == 1));
        let sets = (0..=free).filter(|set| set.count_ones() == count);
        prop_assert_eq!(Some(width(&gpus)), sets.map(|set| width(&members(set))).min());
    }

    #[test]
    fn every_cpu_is_in_one_numa_node_and_enforced_ones_are_near(
        queue in prop::collection::vec((0..5u32, 1..4u32, 1..9u32, any::<bool>(), any::<bool>()), 1..12),
    ) {
        let nodes = [server(1), server(2)];
        let queue = Vec::from_iter(queue.into_iter().zip(0..).map(|((gpus, tasks, cpus, per_task, enforces), id)| {
            let gpus = if gpus == 0 { String::new() } else { format!("{}{gpus}", if per_task { "P" } else { "g" }) };
            let nearness = if enforces { Nearness::Enforced } else { Nearness::Preferred };
            job(id, Request { nearness, ..request(&format!("{gpus} n{tasks} c{cpus}")) })
        }));
        let mut taken = std::collections::BTreeMap::new();
        for start in plan_for(&nodes, &queue).starts {
            for share in &start.shares {
                prop_assert_eq!(share.numa_cpus.iter().map(|part| part.count).sum::<u32>(), share.cpus);
                for part in &share.numa_cpus {
                    *taken.entry((share.node.clone(), part.numa_node)).or_insert(0) += part.count;
                    let is_near = share.gpus.is_empty() || share.gpus.iter().any(|gpu| gpu / 4 == part.numa_node);
                    prop_assert!(is_near || start.spec.request.nearness != Nearness::Enforced);
                }
            }
        }
        prop_assert!(taken.values().all(|count| *count <= 16));
    }
}

/// `cargo test -p drover-scheduler --lib a_pass_over -- --ignored --nocapture`
#[test]
#[ignore = "it only prints times"]
fn a_pass_over_ten_thousand_nodes() {
    let shapes = ["g1 c4 t60", "g2 c8 t60", "g4 c16 t60", "N4 g2 c4 t60"];
    let queue = Vec::from_iter((0..400).map(|id| job_of(id, shapes[id as usize % shapes.len()])));
    let counted = |number| node(number, 32, 8);
    for (name, make) in [("counted", &counted as &dyn Fn(usize) -> Node), ("with trees", &server)] {
        let mut nodes = Vec::from_iter((1..=10_000).map(make));
        nodes.sort_by(|a, b| a.name.cmp(&b.name));
        let began = std::time::Instant::now();
        assert_eq!(plan_for(&nodes, &queue).starts.len(), queue.len());
        println!("{name}: {:?}", began.elapsed());
    }
}
