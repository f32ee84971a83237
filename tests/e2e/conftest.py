"""Tests of Drover's own behaviour, each on a local cluster of its own."""

import os
import shutil
import signal
import subprocess
import uuid
from pathlib import Path

import pytest
from harness import Cluster
from postgres import Postgres


def required(variable):
    if variable not in os.environ:
        pytest.fail(f"{variable} is not set: run this through tests/run", pytrace=False)
    return os.environ[variable]


class Local(Cluster):
    """A cluster that is started by `up`, whose daemons can be killed and whose ports can be made to fail."""

    def __init__(self, directory):
        (directory / "work").mkdir()
        super().__init__(directory / "work")
        self.home = directory.resolve() / "cluster"
        self.sysfs = directory.resolve() / "sysfs"
        self.sysfs.mkdir()
        self.drover = required("DROVER")
        self.env = {name: value for name, value in self.env.items() if not name.startswith("DROVER_")}
        self.env.update(
            PATH=f"{self.home}/bin:{Path(self.drover).parent}:{self.env['PATH']}",
            DROVER_SOCKET=f"{self.home}/controller/gateway.sock",
        )

    def up(self, *options, config=None):
        if config is not None:
            options += ("--config", self.write("drover.toml", config))
        self.out("drover local up --dir", str(self.home), "--sysfs", str(self.sysfs), *options)
        return self

    def down(self):
        self.out("drover local down --dir", str(self.home))

    def pid(self, daemon):
        return int((self.home / "run" / f"{daemon}.pid").read_text())

    @staticmethod
    def alive(pid):
        try:
            # The first thread is a zombie while the others still hold the process's files and locks.
            is_zombie = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
            return not is_zombie or len(os.listdir(f"/proc/{pid}/task")) > 1
        except (FileNotFoundError, ProcessLookupError):
            return False

    def kill(self, daemon, how=signal.SIGKILL):
        pid = self.pid(daemon)
        os.kill(pid, how)
        self.until(lambda: not self.alive(pid))

    def pause(self, daemon):
        """Other threads run on until the one that was given the signal gets a CPU."""
        pid = self.pid(daemon)
        os.kill(pid, signal.SIGSTOP)
        self.becomes(lambda: set(self.out(f"ps -L -o state= -p {pid}").split()), {"T"})

    def resume(self, daemon):
        os.kill(self.pid(daemon), signal.SIGCONT)

    def reaches_nobody(self, command, words="Unable to contact slurm controller", **env):
        """The command is refused, once the gateway has seen the controller die. A call before that is unanswered."""
        env["DROVER_TIMEOUT"] = "1"
        self.until(lambda: "the outcome is unknown" not in self.run("squeue", env=env).err)
        return self.refused(command, words, env=env)

    def log(self, daemon):
        return (self.home / "log" / f"{daemon}.log").read_text()

    def restart_in(self, daemon, *wrapper):
        """Starts a daemon again as it was, but through a command that gives it other surroundings."""
        _, *arguments = Path(f"/proc/{self.pid(daemon)}/cmdline").read_text().rstrip("\0").split("\0")
        self.kill(daemon)
        links = self.log(daemon).count("is connected")
        with open(self.home / "log" / f"{daemon}.log", "a") as log:
            subprocess.run(["setsid", "-f", *wrapper, self.drover, *arguments], stdout=log, stderr=log, env=self.env)
        if daemon != "controller":
            self.until(lambda: self.log(daemon).count("is connected") > links)

    def shepherds(self, node):
        return [int(file.read_text()) for file in (self.home / node / "spool").glob("*-*/pid")]

    def pid_in(self, name):
        """The process id that a job writes to a file."""
        return int(self.until(lambda: self.read(name), lambda text: text and text.endswith("\n")))

    def attempts(self, job, fields="State,NodeList"):
        return self.acct(job, fields, "-X -D")

    def node_state(self, node):
        return self.out(f"sinfo -h -n {node} -o %T").strip()

    def port(self, node, state="4: ACTIVE", physical="5: LinkUp", device="mlx5_0", number=1, layer="InfiniBand"):
        folder = self.sysfs / node / "class/infiniband" / device / "ports" / str(number)
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in {
            "link_layer": layer,
            "rate": "100 Gb/sec (4X EDR)",
            "phys_state": physical,
            "state": state,
        }.items():
            (folder / ".new").write_text(text + "\n")
            (folder / ".new").rename(folder / name)

    def pull_cable(self, node, **which):
        self.port(node, "1: DOWN", "2: Polling", **which)

    def remove_devices(self, node):
        shutil.move(self.sysfs / node, self.sysfs / "removed")

    def close(self):
        for child in self._children:
            child.kill()
            child.wait()
        if (self.home / "local.json").exists():
            self.down()
            logs = {log.name: log.read_text() for log in (self.home / "log").iterdir()}
            print(logs)
            assert not any("panicked" in text for text in logs.values())


@pytest.fixture
def local(tmp_path):
    """A cluster that is not up yet."""
    cluster = Local(tmp_path)
    yield cluster
    cluster.close()


@pytest.fixture
def c(local):
    return local.up()


@pytest.fixture(scope="session")
def library(tmp_path_factory):
    """A folder with a stand-in for NVML."""
    folder = tmp_path_factory.mktemp("nvml")
    source = Path(__file__).parent / "programs/nvml.c"
    subprocess.run(["gcc", "-shared", "-fPIC", "-o", folder / "libnvidia-ml.so.1", source], check=True)
    return folder


@pytest.fixture
def postgres():
    """A server that is not started yet. A test asks for it before its cluster, so that it is stopped last."""
    server = Postgres()
    yield server
    server.close()


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, tmp_path):
    """The URL of an empty database of each kind."""
    if request.param == "sqlite":
        return f"sqlite://{tmp_path}/state.db"
    server, name = required("DROVER_TEST_POSTGRES"), f"e2e_{uuid.uuid4().hex}"
    psql = max(Path("/usr/lib/postgresql").glob("*/bin/psql"))
    subprocess.run([psql, f"{server}/postgres", "-qc", f"CREATE DATABASE {name}"], check=True)
    return f"{server}/{name}"
