"""srun inside a job: where tasks go, what a step takes, and steps beside and within each other."""

import re

import pytest

WHERE = "echo $SLURM_PROCID $SLURMD_NODENAME"
BUSY = "Requested nodes are busy"


def layout(c, options, **kw):
    """The node number of each rank, in rank order."""
    rows = sorted((int(rank), node) for rank, node in c.table(f"srun {options} sh -c", WHERE, **kw))
    return "".join(node[-1] for _, node in rows)


def enter(c, options):
    """Makes an allocation, in which all further commands run as if from its shell."""
    job = c.running(options, f"env > .env; mv .env job.env; {c.SLEEP}")
    c.wait_file("job.env")
    c.env |= {name: value for name, value in c.parse_env(c.read("job.env")).items() if name.startswith("SLURM_")}
    return job


def hold(c, options):
    """Starts a step that lasts until the gate opens."""
    count = len(c.files("up-*"))
    child = c.spawn(f"srun {options} sh -c", f"echo $CUDA_VISIBLE_DEVICES > up-$SLURM_STEP_ID; {c.GATE}")
    c.becomes(lambda: len(c.files("up-*")), count + 1)
    return child


def test_distributions(c):
    enter(c, "-N4 -n16")
    c.write("hosts", "node3\nnode1\nnode3\nnode2\n")
    expected = {
        "-n2": "12",
        "-n6": "112234",
        "-N3 -n8": "11122233",
        "-N3 -n7 -m cyclic": "1231231",
        "-N3 -n7 -m plane=2": "1122331",
        "-N2 -n8 -m plane=3": "11122212",
        "-N3 -n6 -m block,Pack": "111123",
        "-N3 -n6 -m block:cyclic,NoPack": "112233",
        "-n3 -m arbitrary -w node3,node1,node3": "313",
        "-m arbitrary -w ./hosts": "3132",
        "-N2 -n2 -w node4": "14",
        "-N3 -n3 -x node1": "234",
        "-N2 -n2 -r1": "23",
        "-N1 -n1 --relative=3": "4",
        "-O -n20": "11111222223333344444",
    }
    assert {options: layout(c, options) for options in expected} == expected
    assert layout(c, "-N2 -n4", env={"SLURM_DISTRIBUTION": "cyclic"}) == "1212"


def test_host_file_lays_out_a_job_of_its_own(c):
    env = {"SLURM_HOSTFILE": c.write("hosts", "node3\nnode1\nnode3\nnode2\n")}
    assert (layout(c, "", env=env), layout(c, "-n2", env=env)) == ("3132", "31")
    c.refused("srun -n5 true", "Too few NodeNames", env=env)
    c.refused("srun -n2 -m arbitrary true", "nodelist or hostfile")


def test_steps_that_do_not_fit_the_job(c):
    job = enter(c, "-w node[1-2] --ntasks-per-node=2 --mem=1G")
    for options, words in {
        "-N3 -n3": "Only allocated 2 nodes asked for 3",
        "-c2": f"Unable to create step for job {job}: More processors requested than permitted",
        "-w node4": "Requested node configuration is not available",
        "--mem=2G": "Memory required by task is not available",
        "--gres=gpu:1": "Invalid generic resource (gres) specification",
        "-r1 -N2": "--relative and --nodes option incompatible",
        "-r1 -w node1": "not allowed with -w",
    }.items():
        c.refused(f"srun {options} true", words)


def test_steps_need_a_live_job(c):
    c.refused("srun -r1 true", "--relative option invalid for job allocation request")
    c.refused(f"srun --jobid={c.UNKNOWN_JOB} true", f"Expired or invalid job {c.UNKNOWN_JOB}")
    job = c.finished()
    c.refused("srun true", f"Slurm job {job} has expired", env={"SLURM_JOB_ID": job})


def test_a_step_takes_all_the_cpus_unless_it_is_exact(c):
    enter(c, "-N1 -n4")
    expected = {"": "4", "--exact": "1", "--exclusive": "1", "-c2": "2"}
    assert {option: c.out(f"srun -n1 {option} printenv SLURM_CPUS_ON_NODE").strip() for option in expected} == expected


def test_cpus_per_task_without_a_task_count_fills_the_node(c):
    assert c.lines("srun -N1 --exclusive -c2 printenv SLURM_NTASKS") == ["2", "2"]


def test_preserve_env_keeps_the_counts_of_the_job(c):
    enter(c, "-N2 --ntasks-per-node=2")
    show = "-N1 -n1 printenv SLURM_NNODES SLURM_NTASKS SLURM_TASKS_PER_NODE SLURM_STEP_NUM_NODES"
    assert c.lines(f"srun {show}") == ["1", "1", "1", "1"]
    assert c.lines(f"srun --preserve-env {show}") == ["2", "4", "2(x2)", "1"]


def test_a_step_waits_for_cpus_and_says_so(c):
    job = enter(c, "-n1")
    first, second = hold(c, ""), c.spawn("srun echo my turn")
    c.refused("srun -I2 true", BUSY)
    assert "my turn" not in c.read("spawned.log")
    c.open_gate()
    assert (c.reap(first), c.reap(second)) == (0, 0)
    told = rf"Job {job} step creation temporarily disabled, retrying.*\nsrun: Step created for .*\nmy turn\n"
    assert re.search(told, c.read("spawned.log"))


def test_small_steps_spread_over_the_free_nodes(c):
    job = enter(c, "-N3")
    for _ in range(3):
        hold(c, "-N1 -n1")
    steps = dict(c.table(f"squeue -h -s -j {job} -o", "%i %N"))
    assert sorted(steps[f"{job}.{number}"] for number in range(3)) == c.NODES[:3]


def test_steps_share_out_memory(c):
    enter(c, "-N1 -n4 --mem=1G")
    hold(c, "--exact -n1 --mem=600")
    c.refused("srun -I --exact -n1 --mem=600 true", BUSY)
    for memory in ("--mem=400", "--mem=0", "--overlap"):
        c.out(f"srun -I --exact -n1 {memory} true")


def test_steps_share_out_gpus(c):
    enter(c, "-N1 -n3 --gres=gpu:2")
    for _ in range(2):
        hold(c, "--exact -n1 --gres=gpu:1")
    c.becomes(lambda: {c.read("up-0"), c.read("up-1")}, {"0\n", "1\n"})
    c.refused("srun -I --exact -n1 --gres=gpu:1 true", BUSY)
    assert c.out("srun -I --exact -n1 --gres=none sh -c", "echo x$CUDA_VISIBLE_DEVICES") == "x\n"


def test_many_steps_queue_for_few_cpus(c):
    text = c.batch("-N1 -n2", "for n in 1 2 3 4 5 6; do srun -Q --exact -n1 echo step $n & done; wait")
    assert sorted(re.findall(r"^step (\d)", text, re.M)) == list("123456")


def test_nested_steps(c):
    enter(c, "-w node[1-2] -N2")
    outer = "srun -N1 -n1 -w node2"
    assert c.lines(f"{outer} srun --overlap -N1 -n1 -w node1 printenv SLURM_STEP_ID SLURMD_NODENAME") == ["1", "node1"]
    assert c.run(f"{outer} srun --overlap -N1 -n1 sh -c", "exit 6").rc == 6


def test_steps_are_named_after_their_program_or_option(c):
    job = c.finished("-J outer", "srun /bin/true; srun -J chosen true")
    c.wait_acct(job, "JobName", ["outer", "batch", "true", "chosen"], options="")


def test_steps_left_running_end_with_the_script(c):
    job = c.finished("", f"srun sh -c 'touch up; exec {c.SLEEP}' & until [ -e up ]; do sleep 0.1; done")
    c.becomes(lambda: c.acct(f"{job}.0", "State", "")[0][:9], "CANCELLED")


@pytest.mark.slow
def test_time_limit_of_a_step_spares_the_job(c):
    job = c.submit("", f"srun -t1 {c.SLEEP} || echo went on")
    c.wait_state(job, "COMPLETED", timeout=150)
    assert re.search(rf"STEP {job}\.0 ON node\d CANCELLED AT \S+ DUE TO TIME LIMIT.*went on\n$", c.output(job), re.S)
