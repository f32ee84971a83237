"""The packages, and a Debian root that is made with debootstrap. Both are kept in the build directory."""

import os
import subprocess
from pathlib import Path

import pytest
from harness import Cluster

ROOT = Path(__file__).parents[2]
BUILT = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")).resolve()
BASE_IMAGE = "drover-test-base"
PACKAGES = "systemd,systemd-sysv,dbus,procps,man-db,iproute2,python3,ucx-utils,postgresql"


def run(*command, **options):
    return subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE, **options).stdout


@pytest.fixture
def shell(tmp_path):
    shell = Cluster(tmp_path)
    shell.env = {name: value for name, value in shell.env.items() if not name.startswith("DROVER")}
    return shell


@pytest.fixture(scope="session")
def packages():
    """The .deb and the .rpm."""
    return [Path(line) for line in run(ROOT / "deploy/package/build", ROOT / "target/packages").splitlines()]


@pytest.fixture(scope="session")
def debian():
    if os.geteuid() != 0:
        pytest.fail("debootstrap and Docker need root", pytrace=False)
    root = BUILT / "debian"
    if not (root / "ready").exists():
        sources = run(
            "apt-get", "indextargets", "--format", "$(REPO_URI) $(CODENAME)", "Origin: Debian", "Label: Debian"
        )
        mirror, release = sources.split()[:2]
        run("rm", "-rf", root)
        run("debootstrap", "--variant=minbase", f"--include={PACKAGES}", release, root, mirror)
        run(
            "sh",
            "-c",
            "rm var/cache/apt/archives/*.deb; rm -rf etc/systemd/system/*/postgresql.service; touch ready",
            cwd=root,
        )
    return root


@pytest.fixture(scope="session")
def base_image(debian):
    run(
        "sh",
        "-c",
        f"tar -C '{debian}' -c . | docker import -c 'ENV PATH=/usr/local/bin:/usr/sbin:/usr/bin' - {BASE_IMAGE}",
    )
    yield BASE_IMAGE
    run("docker", "rmi", BASE_IMAGE)
