"""How options about tasks, CPUs and GPUs add up to an allocation, and what the job is told about it."""

import pytest

# Options, and the variables that they give, without SLURM_.
SHAPES = {
    "--ntasks-per-node=2": dict(NTASKS="2", JOB_NUM_NODES="1", JOB_CPUS_PER_NODE="2"),
    "-n5": dict(JOB_CPUS_PER_NODE="4,1", TASKS_PER_NODE="4,1"),
    "-n3 --ntasks-per-node=2": dict(NTASKS="3", JOB_NUM_NODES="2"),
    "--mincpus=3": dict(NTASKS=None, JOB_CPUS_PER_NODE="3", TASKS_PER_NODE="3"),
    "--exclusive -c2": dict(NTASKS=None, JOB_CPUS_PER_NODE="4", TASKS_PER_NODE="2", GPUS_ON_NODE="2"),
    "-O -n9": dict(NTASKS="9", JOB_CPUS_PER_NODE="1", TASKS_PER_NODE="9", OVERCOMMIT="1"),
    "-O -N2 -n9 -c2": dict(JOB_CPUS_PER_NODE="2(x2)", TASKS_PER_NODE="5,4"),
    "--spread-job -n4": dict(JOB_NUM_NODES="4", TASKS_PER_NODE="1(x4)"),
    "-N2-4 --use-min-nodes": dict(JOB_NUM_NODES="2"),
    "-n4 -m plane=2": dict(DISTRIBUTION="plane", DIST_PLANESIZE="2"),
    "-n2 -m cyclic:block": dict(DISTRIBUTION="cyclic:block"),
    "-n2 --gpus-per-task=1": dict(GPUS_PER_TASK="1", GPUS_ON_NODE="2", JOB_NUM_NODES="1"),
    "-n3 --gpus-per-task=2": dict(GPUS_ON_NODE="2", JOB_NUM_NODES="3"),
    "-G4 --gpus-per-task=1": dict(NTASKS="4", TASKS_PER_NODE="2(x2)", GPUS="4"),
    "--gpus-per-node=1 --ntasks-per-gpu=2": dict(NTASKS="2", NTASKS_PER_GPU="2", GPUS_PER_NODE="1", GPUS_ON_NODE="1"),
    "-G2 --cpus-per-gpu=2": dict(CPUS_PER_GPU="2", JOB_CPUS_PER_NODE="4"),
    "--gres=gpu --mem-per-gpu=1G": dict(MEM_PER_GPU="1024", MEM_PER_CPU=None, GPUS_ON_NODE="1"),
}


@pytest.mark.parametrize("options", SHAPES)
def test_shape(c, options):
    c.has(c.batch_env(options), **{f"SLURM_{name}": value for name, value in SHAPES[options].items()})


def test_memory_per_gpu_is_taken_from_the_node(c):
    c.running("-w node1 --gres=gpu:2 --mem-per-gpu=1500")
    c.has(c.node("node1"), AllocMem="3000")


def test_gpus_per_task_gives_each_task_its_own(c):
    show = "printenv CUDA_VISIBLE_DEVICES"
    assert sorted(c.lines(f"srun -l -n2 --gpus-per-task=1 {show}")) == ["0: 0", "1: 1"]
    assert sorted(c.lines(f"salloc -n2 --gpus-per-task=1 srun -l {show}")) == ["0: 0", "1: 1"]
    assert c.lines(f"srun -n2 --gpus-per-node=2 {show}") == ["0,1", "0,1"]


def test_overcommit_runs_more_tasks_than_cpus(c):
    assert c.lines("srun -O -N1 -n6 printenv SLURM_JOB_CPUS_PER_NODE") == ["1"] * 6
    assert len(c.lines("salloc -n1 srun -O -n3 echo")) == 3
    assert len(c.lines("salloc -O -n3 srun echo")) == 3
