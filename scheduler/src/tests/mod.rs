mod backfill;
mod fair;
mod near;
mod portions;
mod preempt;
mod quota;
mod site;
mod switches;
mod trust;

use std::sync::Arc;

use drover_model::text::joined;
use drover_model::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn node(number: usize, cpus: u32, gpus: u32) -> Node {
    Node {
        resources: Resources { cpus, memory: Megabytes(2048).times(cpus), gpus },
        presence: Presence::default(),
        ..Node::joined(format!("node{number}").parse().unwrap(), String::new(), Timestamp(0))
    }
}

fn four_nodes() -> Vec<Node> {
    (1..=4).map(|number| node(number, 4, 2)).collect()
}

/// Reads `N2 n4 c1 ...`, with sbatch's letters, `e` for tasks per node and `g` for GPUs per node.
fn request(words: &str) -> Request {
    let mut request = Request::default();
    for (letter, value) in words.split_whitespace().map(|word| word.split_at(1)) {
        match letter {
            "N" => request.nodes = value.parse().ok(),
            "n" => request.tasks = value.parse().ok(),
            "c" => request.cpus_per_task = value.parse().ok(),
            "e" => request.tasks_per_node = value.parse().ok(),
            "m" => request.memory = value.parse().ok().map(Memory::PerNode),
            "g" => request.gpus = value.parse().ok().map(Gpus::PerNode),
            "G" => request.gpus = value.parse().ok().map(Gpus::PerJob),
            "C" => request.constraint = value.parse().ok(),
            "w" => request.required = hostlist::expand(value).unwrap(),
            "X" => request.exclusive = true,
            "P" => request.gpus = value.parse().ok().map(Gpus::PerTask),
            "U" => request.cpus_per_gpu = value.parse().ok(),
            "M" => request.cpus_per_node = value.parse().ok(),
            "t" | "T" => {}
            _ => panic!("unknown letter {letter}"),
        }
    }
    request
}

/// Also reads `t5` for a time limit and `T1` for the least that it may be cut to.
fn job_of(id: u64, words: &str) -> Job {
    let limit = |letter| words.split_whitespace().find_map(|word| word.strip_prefix(letter)?.parse().ok());
    let spec =
        JobSpec { time_limit: limit('t'), time_min: limit('T'), ..JobSpec::clone(&job(id, request(words)).spec) };
    Job { spec: Arc::new(spec), ..job(id, Request::default()) }
}

fn job(id: u64, request: Request) -> Job {
    let spec = JobSpec { partition: "main".into(), request, ..JobSpec::default() };
    Job::new(JobId(id), User { uid: 1, gid: 1, name: "ada".into() }, spec, Timestamp(0))
}

fn plan_with(nodes: &[Node], reservations: &[Reservation], queue: &[Job]) -> Plan {
    let (config, nodes) = (&Config::default().with_file("queue_order = 'first_come'").unwrap(), nodes.iter().collect());
    let (accounts, usage) = (&Default::default(), Vec::new());
    plan(
        &Snapshot {
            now: Timestamp(0),
            config,
            reservations,
            nodes,
            started: Vec::new(),
            accounts,
            usage,
            unseen: Default::default(),
        },
        queue,
    )
}

fn plan_for(nodes: &[Node], queue: &[Job]) -> Plan {
    plan_with(nodes, &[], queue)
}

fn check(nodes: &[Node], request: &Request) -> Result<(), Refusal> {
    check_possible(&job(1, request.clone()).spec, &Config::default().partitions[0], &Vec::from_iter(nodes))
}

fn queue_of(queue: &[&str]) -> Vec<Job> {
    queue.iter().zip(0..).map(|(words, id)| job_of(id, words)).collect()
}

fn outcomes(nodes: &[Node], queue: &[&str]) -> Vec<String> {
    describe(&plan_for(nodes, &queue_of(queue)), queue.len())
}

/// For each job, its `node:tasks`, or its reason and the minute in which it is expected to start.
fn describe(plan: &Plan, jobs: usize) -> Vec<String> {
    let outcome = |id| match plan.starts.iter().find(|start| start.attempt.job == id) {
        Some(start) => joined(start.shares.iter().map(|share| format!("{}:{}", share.node, share.tasks)), " "),
        None => match plan.waits.iter().find(|wait| wait.attempt.job == id) {
            Some(Wait { reason, forecast: Some(forecast), .. }) => format!("{reason:?}@{}", forecast.start.0 / 60_000),
            Some(Wait { reason, .. }) => format!("{reason:?}"),
            None => "no news".into(),
        },
    };
    (0..jobs as u64).map(JobId).map(outcome).collect()
}

#[test]
fn tasks_are_laid_out_as_slurm_does() {
    let cases = [
        ("N2 n4", "node1:3 node2:1"),
        ("N2 n4 X", "node1:2 node2:2"),
        ("N3 n7", "node1:4 node2:2 node3:1"),
        ("n6", "node1:4 node2:2"),
        ("n3 c3", "node1:1 node2:1 node3:1"),
        ("N2-9", "node1:1 node2:1 node3:1 node4:1"),
        ("n5 e2", "node1:2 node2:2 node3:1"),
        ("G4 n2", "node1:1 node2:1"),
        ("N2 wnode4", "node1:1 node4:1"),
        ("N1 wnode[3-4]", "node3:1"),
        ("n2 wnode[2-4]", "node2:1 node3:1"),
    ];
    for (words, expected) in cases {
        assert_eq!(outcomes(&four_nodes(), &[words]), [expected], "{words}");
    }
}

#[test]
fn a_node_list_that_is_longer_than_the_job_is_wide_is_chosen_from() {
    let seen = outcomes(&four_nodes(), &["X wnode2", "X N1 wnode[2-3]", "X N1 wnode[2-3]"]);
    assert_eq!(seen, ["node2:1", "node3:1", "Resources"]);
    let shares = lay_out_step(&running("N3"), &step("N1 n1 wnode[3-4]"), |_| None).unwrap();
    assert_eq!(joined(shares.iter().map(|share| &share.node), ","), "node3");
}

#[test]
fn a_job_that_fits_on_one_node_is_not_split() {
    assert_eq!(outcomes(&four_nodes(), &["c3", "n4"]), ["node1:1", "node2:4"]);
}

#[test]
fn later_jobs_do_not_overtake_on_the_nodes_that_an_earlier_one_awaits() {
    assert_eq!(outcomes(&four_nodes(), &["c1", "N4 X", "c1", "c1"]), ["node1:1", "Resources", "Priority", "Priority"]);
    assert_eq!(outcomes(&four_nodes(), &["c3", "c2 wnode1", "c1"]), ["node1:1", "Resources", "node1:1"]);
}

#[test]
fn a_job_is_backfilled_only_if_it_ends_before_the_promised_start() {
    let seen = outcomes(&four_nodes(), &["N3 X t60", "N4 X t60", "t61", "t60"]);
    assert_eq!(seen, ["node1:1 node2:1 node3:1", "Resources@60", "Priority@120", "node4:1"]);
}

#[test]
fn a_time_limit_is_cut_to_fit_a_gap_if_the_job_allows_it() {
    let plan = plan_for(&four_nodes(), &queue_of(&["N3 X t60", "N4 X", "t90 T61", "t90 T10"]));
    let started: Vec<_> = plan.starts.iter().map(|start| (start.attempt.job.0, start.time_limit)).collect();
    assert_eq!(started, [(0, TimeLimit::Minutes(60)), (3, TimeLimit::Minutes(60))]);
}

#[test]
fn a_job_that_would_run_into_maintenance_waits_until_it_is_over() {
    let nodes = four_nodes();
    let maintenance = Reservation {
        start: Timestamp(60 * 60_000),
        end: Timestamp(90 * 60_000),
        nodes: nodes.iter().map(|node| node.name.clone()).collect(),
        flags: vec![ReservationFlag::Maint],
        ..Reservation::default()
    };
    assert_eq!(
        describe(&plan_with(&nodes, &[maintenance], &queue_of(&["t120", "t10"])), 2),
        ["Maintenance@90", "node1:1"]
    );
}

#[test]
fn brackets_want_the_same_feature_on_every_node_and_light_nodes_come_first() {
    let mut nodes = four_nodes();
    nodes
        .iter_mut()
        .zip(["a", "b", "c", "b"])
        .for_each(|(node, feature)| node.settings.features = vec![feature.into()]);
    assert_eq!(outcomes(&nodes, &["N2 Ca|b", "N2 C[a|b]"]), ["node1:1 node2:1", "node2:1 node4:1"]);
    nodes[0].settings.weight = 5;
    assert_eq!(outcomes(&nodes, &["c1"]), ["node2:1"]);
}

#[test]
fn a_job_that_waits_for_a_repair_holds_nobody_up() {
    let mut nodes = four_nodes();
    nodes[0].presence.silent_since = Some(Timestamp(0));
    assert_eq!(outcomes(&nodes, &["N4", "c1"]), ["ReqNodeNotAvail", "node2:1"]);
}

#[test]
fn refusals_name_the_limit() {
    let cases = [
        ("m9G", "needs 9G of memory on one node, but the largest in partition main has 8G"),
        ("N1 n5", "needs 5 CPUs on one node, but the largest in partition main has 4"),
        ("g3", "needs 3 GPUs on one node, but the largest in partition main has 2"),
        ("wnode2 c5", "needs 5 CPUs on one node, but node2 has 4"),
        ("N5", "needs 5 nodes, but partition main has 4"),
        ("n17", "has 17 tasks, but partition main has room for 16"),
        ("G9", "needs 9 GPUs, but partition main has 8"),
        ("G4 n1", "do not fit on 1 node"),
        ("Crdma", "Invalid feature specification: no node has rdma"),
        ("N1 wnode1,node9", "Invalid node name specified: node9"),
        ("wnode9", "Invalid node name specified: node9"),
    ];
    for (words, expected) in cases {
        let refusal = check(&four_nodes(), &request(words)).unwrap_err();
        assert!(refusal.to_string().contains(expected), "{words}: {refusal}");
    }
}

fn running(words: &str) -> Job {
    let mut job = job(1, request(words));
    let shares = plan_for(&four_nodes(), std::slice::from_ref(&job)).starts.remove(0).shares;
    job.attempt = Some(Box::new(Attempt { shares, ..Attempt::default() }));
    job
}

fn step(words: &str) -> StepRequest {
    StepRequest { request: request(words), ..StepRequest::default() }
}

fn ranks(job: &Job, step: &StepRequest) -> Result<Vec<Vec<u32>>, Refusal> {
    Ok(lay_out_step(job, step, |_| None)?.into_iter().map(|share| share.ranks).collect())
}

#[test]
fn steps_inherit_from_the_job_and_spread_evenly() {
    let job = running("N2 n4");
    assert_eq!(ranks(&job, &step("")), Ok(vec![vec![0, 1, 2], vec![3]]));
    assert_eq!(ranks(&job, &step("n3")), Ok(vec![vec![0, 1], vec![2]]));
    assert_eq!(ranks(&job, &step("n1")), Ok(vec![vec![0]]));
    assert_eq!(ranks(&job, &step("e1")), Ok(vec![vec![0], vec![1]]));
    let cyclic = StepRequest { distribution: Distribution::Cyclic, ..step("") };
    assert_eq!(ranks(&job, &cyclic), Ok(vec![vec![0, 2, 3], vec![1]]));
    assert!(ranks(&job, &step("n5")).unwrap_err().to_string().starts_with("More processors requested than permitted"));
}

#[test]
fn named_nodes_get_company_only_if_the_tasks_need_it() {
    let job = running("N2 n4 e2");
    assert_eq!(ranks(&job, &step("wnode2 n2")), Ok(vec![vec![0, 1]]));
    assert_eq!(ranks(&job, &step("wnode2")), Ok(vec![vec![0, 1], vec![2, 3]]));
}

#[test]
fn planes_and_named_hosts() {
    let job = running("N3 X");
    let plane = |words, size| StepRequest { distribution: Distribution::Plane(size), ..step(words) };
    assert_eq!(ranks(&job, &plane("n7", 2)), Ok(vec![vec![0, 1, 6], vec![2, 3], vec![4, 5]]));
    assert_eq!(ranks(&job, &plane("N2 n8", 3)), Ok(vec![vec![0, 1, 2, 6], vec![3, 4, 5, 7]]));
    let hosts = hostlist::expand("node3,node1,node3").unwrap();
    let named = StepRequest { distribution: Distribution::Arbitrary, hosts, ..step("") };
    assert_eq!(ranks(&job, &named), Ok(vec![vec![1], vec![0, 2]]));
}

fn any_request() -> impl Strategy<Value = Request> {
    "(N[1-3](-[3-5])? )?(n[1-9] )?(c[1-3] )?(e[1-3] )?(m[0-9]G )?([gGP][0-3] )?(U[1-3] )?(M[1-4] )?(wnode[1-3](,node[45])? )?(X )?"
        .prop_map(|words| request(&words))
        .prop_filter_map("contradictory", |mut request| request.normalise().ok().map(|()| request))
}

fn any_nodes() -> impl Strategy<Value = Vec<Node>> {
    let sizes = prop::collection::vec((1u32..9, 0u32..3), 1..6);
    sizes.prop_map(|sizes| sizes.iter().zip(1..).map(|((cpus, gpus), number)| node(number, *cpus, *gpus)).collect())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 1000, ..ProptestConfig::default() })]

    #[test]
    fn jobs_get_what_they_asked_for_and_nothing_is_given_twice(
        nodes in any_nodes(),
        requests in prop::collection::vec(any_request(), 1..12),
    ) {
        let queue: Vec<Job> = requests.into_iter().zip(0..).map(|(request, id)| job(id, request)).collect();
        let mut rooms: Vec<Room> = nodes.iter().map(|node| Room::of(node, [])).collect();
        for Start { spec, shares, .. } in plan_for(&nodes, &queue).starts {
            let request = &spec.request;
            for share in &shares {
                let room = &mut rooms[nodes.iter().position(|node| node.name == share.node).unwrap()];
                prop_assert!(room.holds(share));
                room.take(share);
                prop_assert!(share.tasks >= 1 && share.cpus >= share.tasks * request.task_cpus());
                prop_assert!(request.tasks_per_node.is_none_or(|each| share.tasks <= each));
            }
            let count = shares.len() as u32;
            prop_assert!(request.nodes.is_none_or(|nodes| (nodes.min..=nodes.max).contains(&count)));
            let tasks: u32 = shares.iter().map(|share| share.tasks).sum();
            prop_assert!(request.tasks.is_none_or(|asked| asked == tasks));
            let named = shares.iter().filter(|share| request.required.contains(&share.node)).count();
            prop_assert_eq!(named, request.required.len().min(shares.len()));
            let gpus = match request.gpus {
                Some(Gpus::PerNode(each)) => each * count,
                Some(Gpus::PerJob(total)) => total,
                Some(Gpus::PerTask(each)) => each * tasks,
                None => 0,
            };
            prop_assert!(shares.iter().map(|share| share.gpus.len() as u32).sum::<u32>() >= gpus);
        }
    }

    #[test]
    fn idle_threads_are_paid_for_and_the_jobs_own_step_fits(
        (sockets, cores_per_socket, threads_per_core) in (1u32..3, 1u32..5, 1u32..5),
        (threads, tasks_per_core, tasks_per_socket) in (prop::option::of(1u32..4), prop::option::of(1u32..3), prop::option::of(1u32..4)),
        words in "n[1-6] (c[1-3] )?(X )?",
        memory in prop::option::of(1000u64..5000),
    ) {
        let geometry = Some(binding::Geometry { sockets, cores_per_socket, threads_per_core });
        let nodes = [1, 2].map(|number| Node { geometry, ..node(number, sockets * cores_per_socket * threads_per_core, 0) });
        let cores = binding::CoreUse { threads_per_core: threads, tasks_per_core, tasks_per_socket, spreads: false };
        let request = Request { cores, memory: memory.map(|each| Memory::PerCpu(Megabytes(each))), ..request(&words) };
        let mut job = job(1, request.clone());
        for Start { shares, .. } in plan_for(&nodes, std::slice::from_ref(&job)).starts {
            for share in &shares {
                prop_assert!(Room::of(&nodes[0], []).holds(share));
                prop_assert!(cores.used_of(share.cpus, threads_per_core) >= share.tasks * request.task_cpus());
                prop_assert!(tasks_per_core.is_none_or(|each| share.tasks * threads_per_core <= each * share.cpus));
                prop_assert!(tasks_per_socket.is_none_or(|each| share.tasks <= each * sockets));
            }
            let planned: Vec<usize> = shares.iter().map(|share| share.tasks as usize).collect();
            job.attempt = Some(Box::new(Attempt { shares, ..Attempt::default() }));
            let step = lay_out_step(&job, &StepRequest::default(), |_| None).unwrap();
            prop_assert_eq!(Vec::from_iter(step.iter().map(|share| share.ranks.len())), planned);
        }
    }

    #[test]
    fn no_backfilled_job_delays_the_first_that_waits(
        nodes in any_nodes(),
        queue in prop::collection::vec("(N[1-3] )?(c[1-4] )?(X )?t[1-9]", 1..12),
    ) {
        let queue = queue_of(&queue.iter().map(String::as_str).collect::<Vec<_>>());
        let plan = plan_for(&nodes, &queue);
        if let Some(Wait { attempt, forecast: Some(forecast), .. }) = plan.waits.iter().find(|wait| wait.forecast.is_some()) {
            let run = |start: &Start| {
                let attempt = Some(Box::new(Attempt { shares: start.shares.clone(), ..Attempt::default() }));
                Job { attempt, ..queue[start.attempt.job.0 as usize].clone() }
            };
            let still: Vec<Job> = plan.starts.iter().map(run).filter(|job| job.limit_reached() > Some(forecast.start)).collect();
            let (config, nodes, started) = (&Config::default(), nodes.iter().collect(), still.iter().collect());
            let (accounts, usage) = (&Default::default(), Vec::new());
            let then = Snapshot { now: forecast.start, config, reservations: &[], nodes, started, accounts, usage, unseen: Default::default() };
            prop_assert_eq!(super::plan(&then, [&queue[attempt.job.0 as usize]]).starts.len(), 1);
        }
    }

    #[test]
    fn a_job_is_accepted_exactly_if_an_idle_cluster_starts_it(nodes in any_nodes(), request in any_request()) {
        let accepted = check(&nodes, &request).is_ok();
        let are_known = request.required.iter().all(|name| nodes.iter().any(|node| node.name == *name));
        prop_assert_eq!(accepted, are_known && !plan_for(&nodes, &[job(1, request)]).starts.is_empty());
    }

    #[test]
    fn a_plain_step_runs_exactly_the_tasks_of_its_job(nodes in any_nodes(), request in any_request()) {
        let mut job = job(1, request);
        if let Some(Start { shares, .. }) = plan_for(&nodes, std::slice::from_ref(&job)).starts.pop() {
            let tasks: Vec<usize> = shares.iter().map(|share| share.tasks as usize).collect();
            job.attempt = Some(Box::new(Attempt { shares, ..Attempt::default() }));
            prop_assert_eq!(ranks(&job, &step("")).unwrap().iter().map(Vec::len).collect::<Vec<_>>(), tasks);
        }
    }
}
