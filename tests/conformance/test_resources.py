"""Handing out CPUs, memory, GPUs and nodes."""

UNAVAILABLE = "Requested node configuration is not available"


def waits_its_turn(c, holder, contender):
    """`contender` cannot start beside `holder`, and starts once `holder` is over."""
    c.running(holder, c.GATE)
    job = c.submit(contender)
    c.wait_pending(job, "Resources")
    c.open_gate()
    c.wait_state(job, "COMPLETED")


def test_small_jobs_fill_the_cluster_and_no_more(c):
    jobs = [c.submit("-c2", c.SLEEP) for _ in range(9)]
    c.becomes(lambda: sorted(c.lines("squeue -h -t R -o %N")), sorted(c.NODES * 2))
    c.wait_pending(jobs[-1], "Resources")


def test_cpus_are_not_oversubscribed(c):
    waits_its_turn(c, "-w node1 -c3", "-w node1 -c2")


def test_memory_is_not_oversubscribed(c):
    waits_its_turn(c, "-w node1 --mem=6G", "-w node1 --mem=3G")


def test_gpus_are_not_oversubscribed(c):
    waits_its_turn(c, "-w node1 --gres=gpu:2", "-w node1 --gres=gpu:1")


def test_memory_per_cpu_scales_with_cpus(c):
    c.submit("-w node1 -c3", c.SLEEP)
    c.submit("-w node2 -c3 --mem-per-cpu=500", c.SLEEP)
    c.becomes(lambda: [c.node(name)["AllocMem"] for name in ("node1", "node2")], ["3072", "1500"])


def test_mem_zero_takes_all_the_memory(c):
    c.running("-w node1 --mem=0")
    c.has(c.node("node1"), AllocMem="8192", CPUAlloc="1")


def test_exclusive_takes_every_cpu(c):
    job = c.running("-w node1 --exclusive -n1")
    assert c.queue(job, "%C") == "4"
    c.has(c.node("node1"), State="ALLOCATED", CPUAlloc="4")


def test_jobs_on_one_node_get_different_gpus(c):
    for name in "ab":
        c.submit(f"-w node1 --gres=gpu:1 -o {name}", f"echo $SLURM_JOB_GPUS $CUDA_VISIBLE_DEVICES; {c.SLEEP}")
    c.becomes(lambda: {c.read("a"), c.read("b")}, {"0 0\n", "1 1\n"})


def test_gpus_counts_the_whole_job_and_gres_each_node(c):
    total, each = c.submit("--gpus=4 -n2", "env"), c.submit("--gres=gpu:1 -N2", "env")
    c.has(c.parse_env(c.output(total)), SLURM_JOB_NUM_NODES="2", SLURM_GPUS="4", SLURM_GPUS_ON_NODE="2")
    c.has(c.parse_env(c.output(each)), SLURM_JOB_NUM_NODES="2", SLURM_GPUS=None, SLURM_GPUS_ON_NODE="1")


def test_a_task_is_never_split_across_nodes(c):
    c.has(c.batch_env("-n3 -c3"), SLURM_JOB_NUM_NODES="3", SLURM_JOB_CPUS_PER_NODE="3(x3)")


def test_nodelist_and_exclude(c):
    assert sorted(c.lines("srun --nodelist=node4,node2 printenv SLURMD_NODENAME")) == ["node2", "node4"]
    assert sorted(c.lines("srun -N2 --exclude=node[1,4] printenv SLURMD_NODENAME")) == ["node2", "node3"]


def test_node_range_takes_as_many_as_it_can(c):
    c.running("-w node1 --exclusive")
    assert c.batch("-N 2-4", "echo $SLURM_JOB_NODELIST") == "node[2-4]\n"


def test_requests_no_node_could_meet_are_refused(c):
    for option in ("--mem=9G", "--gres=gpu:3", "-N1 -c5"):
        c.refused(f"sbatch {option} --wrap true", UNAVAILABLE)
    c.refused("sbatch --gres=fpga:1 --wrap true", "Invalid generic resource")
    assert c.queued() == []


def test_memory_options_exclude_each_other(c):
    c.refused("sbatch --mem=1G --mem-per-cpu=1G --wrap true", "mutually exclusive")
