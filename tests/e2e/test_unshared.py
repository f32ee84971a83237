"""Nodes that share no file system: each has an empty one of its own where the user's files are."""

import os
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SUPPORT = ROOT / "tests/clients/support"
RING = "ranks=4 nodes=2 threads=4 squares=30 ring=1234 series=500000500000 corrupt=0"
# Mounts as the root of a user namespace, and then becomes the same user again.
ALONE = f'mount -t tmpfs private "$0" && exec unshare --map-user={os.getuid()} --map-group={os.getgid()} "$@"'


@pytest.fixture
def c(local):
    local.up("--nodes", "2")
    for node in ("node1", "node2"):
        local.restart_in(node, "unshare", "--map-root-user", "--mount", "sh", "-c", ALONE, local.dir)
    local.write("only-here", "")
    local.until(lambda: local.run("srun -N2 test ! -e only-here").rc == 0)
    local.env.update(local.parse_env(local.out(f"bash -c '. {SUPPORT}/one-host.sh && env'")))
    # UCX would reach another rank's memory through /proc or ptrace, which fails between user namespaces.
    # Over TCP, MPICH 4.0 may hang in MPI_Finalize under any launcher.
    local.env.update(UCX_TLS="posix,self", UCX_POSIX_USE_PROC_LINK="n")
    return local


@pytest.mark.parametrize("mpi", ["openmpi", "mpich"])
def test_bcast_ships_an_mpi_program(c, mpi):
    c.out(f"mpicc.{mpi} -o ring {SUPPORT}/ring.c")
    assert c.lines("srun -N2 -n4 --bcast ./ring") == [RING]
    assert c.files("slurm_bcast*") == []


def test_a_missing_program_is_reported_with_the_node_that_lacks_it(c):
    c.out(f"mpicc.mpich -o ring {SUPPORT}/ring.c")
    c.out("srun -w node1 --bcast=ring ./ring")
    result = c.run("srun -N2 -n4 ./ring")
    missing = [line for line in result.err.splitlines() if re.search("ring.*No such file", line)]
    assert result.rc != 0 and missing and all("node2" in line and "node1" not in line for line in missing), result


def test_bcast_from_a_directory_that_the_nodes_lack(c):
    c.write("project/program", "#!/bin/sh\necho $SLURMD_NODENAME\n", executable=True)
    c.write("project/where", '#!/bin/sh\necho "$0"; rm "$0"\n', executable=True)
    srun = "env -C project srun -N2"
    c.refused(f"{srun} -N1 -w node2 --bcast={c.dir}/project/copy ./program", "node2: cannot write")
    assert sorted(c.lines(f"{srun} --bcast={c.dir}/ ./program")) == ["node1", "node2"]
    copies = [Path(copy) for copy in c.lines(f"{srun} --bcast ./where")]
    assert [copy.parent for copy in copies] == [Path("/tmp")] * 2
