"""The daemons are replaced one by one, in any order, under running jobs.

DROVER_PREVIOUS names the release that they begin with. `tests/run --long` builds it; otherwise it is this one.
"""

import os
import signal

import pytest

pytestmark = pytest.mark.slow
ORDERS = ["controller node1 node2 node3", "node1 node2 node3 controller", "node2 controller node1 node3"]
COUNT = "n=0; until [ -e gate ]; do echo $((n += 1)); sleep 0.05; done; echo $n > last-$SLURM_PROCID; exit 4"


@pytest.mark.parametrize("order", ORDERS)
def test_steps_keep_their_output_and_status_through_an_upgrade(local, order):
    c, previous = local, os.environ.get("DROVER_PREVIOUS", local.drover)
    c.out(f"{previous} local up --nodes 3 --dir {c.home}")
    job, held = c.running("-N3", f"srun -l sh -c '{COUNT}'"), c.held("", "echo kept")
    c.until(lambda: len({line[0] for line in c.read(f"slurm-{job}.out").splitlines()}) == 3)
    for daemon in order.split():
        c.kill(daemon, signal.SIGTERM)
        c.out(f"{c.drover} local up --dir {c.home}")
        assert os.path.samefile(f"/proc/{c.pid(daemon)}/exe", c.drover)
        for release in (previous, c.drover):
            assert c.lines(f"{release} sbatch -Q -W -N3 -o between --wrap", "srun echo between") == []
            assert c.read("between") == "between\n" * 3
            assert c.lines(f"{release} squeue -h -j {job} -o %T") == ["RUNNING"]
    c.open_gate()
    c.wait_state(job, "FAILED")
    lines = c.read(f"slurm-{job}.out").splitlines()
    for rank in "012":
        counted = [int(line[3:]) for line in lines if line.startswith(f"{rank}: ")]
        assert counted == list(range(1, int(c.read(f"last-{rank}")) + 1))
    assert c.acct(job, "State,ExitCode", "-D") == ["FAILED|4:0"] * 3
    c.out(f"scontrol release {held}")
    assert c.output(held) == "kept\n"
