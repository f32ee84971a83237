"""submitit: one job, a failing job, a throttled array, tasks on two nodes with GPUs, and a cancellation."""

import os
import time

import submitit


def executor(**parameters):
    made = submitit.AutoExecutor(folder="jobs/%j", cluster="slurm")
    made.update_parameters(timeout_min=5, slurm_partition="main", mem_gb=1, **parameters)
    return made


def reaches(job, state):
    """Wait until accounting reports the state; submitit itself reads results from files."""
    deadline = time.monotonic() + 60
    while not (seen := job.get_info(mode="force").get("State", "")).startswith(state):
        assert time.monotonic() < deadline, f"job {job.job_id} is {seen!r}, wanted {state}"
        time.sleep(0.5)


def cube(n):
    start = time.time()
    time.sleep(0.5)
    return n**3, submitit.JobEnvironment().job_id, start, time.time()


def partial_sum():
    env = submitit.JobEnvironment()
    return {
        "place": (env.global_rank, env.node, env.local_rank),
        "shape": (env.num_tasks, env.num_nodes),
        "listed_node": env.hostnames[env.node],
        "node": os.environ["SLURMD_NODENAME"],
        "gpus": os.environ["CUDA_VISIBLE_DEVICES"],
        "sum": sum(range(env.global_rank, 1000, env.num_tasks)),
    }


single = executor().submit(pow, 2, 40)
failing = executor().submit(divmod, 1, 0)
array = executor(slurm_array_parallelism=2).map_array(cube, range(4))
wide = executor(nodes=2, tasks_per_node=2, gpus_per_node=2).submit(partial_sum)
endless = executor().submit(time.sleep, 280)

assert single.result() == 2**40
reaches(single, "COMPLETED")

assert "ZeroDivisionError" in str(failing.exception())
reaches(failing, "FAILED")

cubes = [job.result() for job in array]
assert [c[:2] for c in cubes] == [(n**3, job.job_id) for n, job in enumerate(array)], cubes
assert all(sum(other[2] <= c[2] < other[3] for other in cubes) <= 2 for c in cubes), cubes
for job in array:
    reaches(job, "COMPLETED")

parts = wide.results()
assert [p["place"] for p in parts] == [(0, 0, 0), (1, 0, 1), (2, 1, 0), (3, 1, 1)], parts
assert all(p["shape"] == (4, 2) and p["node"] == p["listed_node"] and p["gpus"] == "0,1" for p in parts), parts
assert len({p["node"] for p in parts}) == 2, parts
assert sum(p["sum"] for p in parts) == 499500, parts

reaches(endless, "RUNNING")
endless.cancel()
reaches(endless, "CANCELLED")
