"""Black-box tests of the commands on PATH. Each also passes on Slurm 22.05, and may change only if Slurm agrees.

They need a cluster to themselves, as `drover local up` makes it, and a caller who is its administrator.
"""

import pytest
from harness import Cluster


@pytest.fixture(scope="session")
def _dedicated_cluster(tmp_path_factory):
    """Tests cancel all that is queued when they end, so the queue must start out empty."""
    if Cluster(tmp_path_factory.mktemp("preflight")).queued():
        pytest.exit("the cluster has jobs in its queue; this suite needs one to itself", returncode=2)


@pytest.fixture
def c(_dedicated_cluster, tmp_path):
    cluster = Cluster(tmp_path)
    yield cluster
    cluster.close()
