"""dask-jobqueue: scale to two worker jobs, compute on both, and leave nothing in the queue."""

import os
import subprocess
import time
from pathlib import Path

os.environ["DASK_CONFIG"] = os.path.abspath("dask-config")

from dask_jobqueue import SLURMCluster
from distributed import Client

# Every address is spelled out: given a wildcard, Dask picks one by routing towards a public host.
cluster = SLURMCluster(
    queue="main",
    cores=2,
    processes=1,
    memory="1GiB",
    walltime="00:05:00",
    log_directory="logs",
    local_directory=os.getcwd(),
    scheduler_options={"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"},
    worker_extra_args=["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
)
with cluster, Client(cluster) as client:
    cluster.scale(jobs=2)
    client.wait_for_workers(2, timeout=120)
    seen = client.run(lambda: (os.environ["SLURM_JOB_ID"], os.environ["SLURM_CPUS_PER_TASK"]))
    jobs = {worker.job_id for worker in cluster.workers.values()}
    assert len(jobs) == 2 and set(seen.values()) == {(job, "2") for job in jobs}, (seen, jobs)

    halves = [
        client.submit(lambda first: sum(n * n for n in range(first, 1000, 2)), first, workers=[address])
        for first, address in enumerate(seen)
    ]
    assert client.submit(sum, halves).result() == 332833500

for job in jobs:
    assert Path(f"logs/dask-worker-{job}.err").stat().st_size > 0

deadline = time.monotonic() + 60
while left := jobs & set(subprocess.check_output(["squeue", "-h", "-o", "%i"], text=True).split()):
    assert time.monotonic() < deadline, f"still queued after close: {left}"
    time.sleep(0.3)
