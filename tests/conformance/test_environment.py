"""The variables that batch scripts, steps and array elements are given."""

import os
import socket


def test_batch_identity(c):
    job = c.submit("-J ident -w node3", "env")
    c.has(
        c.parse_env(c.output(job)),
        SLURM_JOB_ID=job,
        SLURM_JOBID=job,
        SLURM_JOB_NAME="ident",
        SLURM_JOB_PARTITION="main",
        SLURM_CLUSTER_NAME="local",
        SLURM_JOB_USER=c.user,
        SLURM_JOB_UID=str(os.getuid()),
        SLURM_SUBMIT_DIR=str(c.dir),
        SLURM_SUBMIT_HOST=socket.gethostname(),
        SLURMD_NODENAME="node3",
        SLURM_PROCID="0",
        SLURM_LOCALID="0",
        SLURM_NODEID="0",
    )


def test_batch_defaults_and_what_stays_unset(c):
    c.has(
        c.batch_env(),
        SLURM_JOB_NUM_NODES="1",
        SLURM_CPUS_ON_NODE="1",
        SLURM_JOB_CPUS_PER_NODE="1",
        SLURM_TASKS_PER_NODE="1",
        SLURM_NTASKS=None,
        SLURM_CPUS_PER_TASK=None,
        SLURM_ARRAY_JOB_ID=None,
        SLURM_ARRAY_TASK_ID=None,
        SLURM_STEP_ID=None,
        SLURM_RESTART_COUNT=None,
        SLURM_JOB_GPUS=None,
        CUDA_VISIBLE_DEVICES=None,
    )


def test_batch_on_several_nodes(c):
    c.has(
        c.batch_env("-w node[2-4] -N3 -n6 --ntasks-per-node=2 -c2"),
        SLURM_JOB_NODELIST="node[2-4]",
        SLURM_NODELIST="node[2-4]",
        SLURM_JOB_NUM_NODES="3",
        SLURM_NNODES="3",
        SLURM_NTASKS="6",
        SLURM_NPROCS="6",
        SLURM_NTASKS_PER_NODE="2",
        SLURM_CPUS_PER_TASK="2",
        SLURM_TASKS_PER_NODE="2(x3)",
        SLURM_JOB_CPUS_PER_NODE="4(x3)",
        SLURM_CPUS_ON_NODE="4",
        SLURMD_NODENAME="node2",
    )


def test_memory_variables_are_in_megabytes(c):
    per_node, per_cpu = c.submit("--mem=2G", "env"), c.submit("--mem-per-cpu=300", "env")
    c.has(c.parse_env(c.output(per_node)), SLURM_MEM_PER_NODE="2048", SLURM_MEM_PER_CPU=None)
    c.has(c.parse_env(c.output(per_cpu)), SLURM_MEM_PER_NODE=None, SLURM_MEM_PER_CPU="300")


def test_awkward_values_reach_the_job_unchanged(c):
    value = "two  spaces, 'quotes', $dollar=1\nand a second line"
    assert c.batch("", 'printf %s "$AWKWARD"', env={"AWKWARD": value}) == value


def test_a_job_submitted_by_a_job_has_its_own_identity(c):
    inner = c.batch("-J outer", "sbatch --parsable -J inner --wrap 'echo $SLURM_JOB_ID $SLURM_JOB_NAME'").strip()
    assert c.output(inner) == f"{inner} inner\n"


def test_task_ranks(c):
    lines = c.lines(
        "srun -w node[1-2] -N2 --ntasks-per-node=2 sh -c",
        "echo $SLURM_PROCID $SLURM_NODEID $SLURM_LOCALID $SLURM_GTIDS $SLURMD_NODENAME",
    )
    assert sorted(lines) == ["0 0 0 0,1 node1", "1 0 1 0,1 node1", "2 1 0 2,3 node2", "3 1 1 2,3 node2"]


def test_step_variables_describe_the_step_not_the_job(c):
    job = c.submit("-w node[1-2] -N2 -n4 --ntasks-per-node=2", "srun true; srun -N1 -n1 -w node2 env")
    c.has(
        c.parse_env(c.output(job)),
        SLURM_JOB_ID=job,
        SLURM_STEP_ID="1",
        SLURM_STEPID="1",
        SLURM_STEP_NODELIST="node2",
        SLURM_STEP_NUM_NODES="1",
        SLURM_STEP_NUM_TASKS="1",
        SLURM_STEP_TASKS_PER_NODE="1",
        SLURM_NTASKS="1",
        SLURM_JOB_NODELIST="node[1-2]",
        SLURM_NODEID="0",
        SLURM_PROCID="0",
        SLURMD_NODENAME="node2",
    )


def test_standalone_srun(c):
    c.has(
        c.parse_env(c.out("srun -c2 -w node4 env", env={"PASSED": "along"})),
        SLURM_JOB_NAME="env",
        SLURM_STEP_ID="0",
        SLURM_NTASKS="1",
        SLURM_CPUS_PER_TASK="2",
        SLURM_JOB_NODELIST="node4",
        SLURM_SUBMIT_DIR=str(c.dir),
        PASSED="along",
    )


def test_salloc_describes_the_allocation(c):
    env = c.parse_env(c.out("salloc -J shell -w node[3-4] -N2 -n4 --ntasks-per-node=2 env"))
    c.has(
        env,
        SLURM_JOB_NAME="shell",
        SLURM_JOB_NODELIST="node[3-4]",
        SLURM_JOB_NUM_NODES="2",
        SLURM_NTASKS="4",
        SLURM_TASKS_PER_NODE="2(x2)",
        SLURM_JOB_PARTITION="main",
        SLURM_PROCID=None,
        SLURMD_NODENAME=None,
    )
    assert c.queue(env["SLURM_JOB_ID"], "%j") == "shell"


def test_array_variables(c):
    array = c.submit("--array=2-8:3", "env")
    c.wait_empty()
    envs = {index: c.parse_env(c.read(f"slurm-{array}_{index}.out")) for index in (2, 5, 8)}
    for index, env in envs.items():
        c.has(
            env,
            SLURM_ARRAY_JOB_ID=array,
            SLURM_ARRAY_TASK_ID=str(index),
            SLURM_ARRAY_TASK_COUNT="3",
            SLURM_ARRAY_TASK_MIN="2",
            SLURM_ARRAY_TASK_MAX="8",
            SLURM_ARRAY_TASK_STEP="3",
        )
    ids = {env["SLURM_JOB_ID"] for env in envs.values()}
    assert len(ids) == 3 and array in ids


def test_gpu_variables_in_a_batch_script(c):
    c.has(c.batch_env("--gres=gpu:2"), CUDA_VISIBLE_DEVICES="0,1", SLURM_JOB_GPUS="0,1", SLURM_GPUS_ON_NODE="2")


def test_a_step_sees_only_the_gpus_it_asks_for(c):
    show = "sh -c 'echo [$CUDA_VISIBLE_DEVICES]'"
    every, one, none = c.batch(
        "--gres=gpu:2", f"srun {show}; srun --gres=gpu:1 {show}; srun --gres=none {show}"
    ).split()
    assert (every, none) == ("[0,1]", "[]")
    assert one in ("[0]", "[1]")


def test_a_job_that_names_no_qos_has_the_normal_one(c):
    assert c.out("srun printenv SLURM_JOB_QOS") == "normal\n"
