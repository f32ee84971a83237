"""The cluster of deploy/compose."""

import re
import uuid

import pytest
from conftest import ROOT

LONG = "echo $SLURMD_NODENAME >>starts; until [ -e gate ]; do sleep 0.1; done"


@pytest.fixture
def compose(shell, base_image, packages):
    project = f"drover{uuid.uuid4().hex[:8]}"
    program = "docker compose" if shell.run("docker compose version").rc == 0 else "docker-compose"
    shell.env.update(DROVER_BASE=base_image, DROVER_IMAGE=project, DROVER_INTERNAL="true")

    def compose(words, *arguments):
        return shell.out(
            f"{program} -p {project} -f {ROOT}/deploy/compose/compose.yaml {words}", *arguments, timeout=600
        )

    compose("build")
    try:
        compose("up -d")
        yield compose
    finally:
        print(compose("logs --no-color --tail 30"))
        compose("down -t 1 --volumes --rmi all")


def test_jobs_cross_containers_and_outlast_a_node_and_the_leader(compose, shell):
    def user(line, on="standby"):
        return compose(f"exec -T -u user -w /home/user {on} sh -c", line)

    shell.until(lambda: user("sinfo -h -t idle -o %N || true"), lambda nodes: nodes == "node[1-4]\n", timeout=120)
    assert len(set(user("sinfo -h -N -o %o").split())) == 4
    user("sbatch --wait -o latency examples/ucx_perftest.sbatch")
    assert re.search(r"^Final: +10000 +\d", user("cat latency"), re.M)

    job = user(f"sbatch --parsable --wrap '{LONG}'").strip()
    first = shell.until(lambda: user("cat starts || true")).strip()
    compose(f"stop {first}")
    # Well before a node that had only restarted would be given up.
    starts = shell.until(lambda: user("cat starts").split(), lambda starts: len(starts) == 2, timeout=100)
    assert starts[1] != first

    waiting = user(f"for n in 1 2 3; do sbatch --parsable -d afterok:{job} --wrap true; done").split()
    assert "stands by" in compose("logs standby") and "takes over" not in compose("logs standby")
    compose("stop controller")
    last = user("sbatch --parsable --wrap 'touch gate'").strip()
    user(f"drover wait --timeout 60s {job} {last} {' '.join(waiting)}")
    assert user(f"sacct -nPXD -j {job} -o State").split() == ["NODE_FAIL", "COMPLETED"]
    assert user("cat starts").split() == starts and "takes over" in compose("logs standby")
