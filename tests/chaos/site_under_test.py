"""Two controllers, Postgres, a login host and six nodes in three racks, each on a host of its own."""

import os
import shutil
import signal
import subprocess

from harness import Cluster
from network import Network
from postgres import Postgres

CONTROLLERS = ["head1", "head2"]
RACKS = {"a": ["node1", "node2"], "b": ["node3", "node4"], "c": ["node5", "node6"]}
NODES = [node for rack in RACKS.values() for node in rack]


class Site(Cluster):
    def __init__(self, directory):
        (directory / "work").mkdir()
        super().__init__(directory / "work")
        self.home, self.drover, self.daemons = directory.resolve(), os.environ["DROVER"], {}
        self.network = Network([*CONTROLLERS, "database", "login", *NODES])
        self.postgres = Postgres(self.network.addresses["database"], self.network.enter("database"))
        self.env = {name: value for name, value in self.env.items() if not name.startswith("DROVER_")}
        self.env.update(
            PATH=f"{self.home}/head1/bin:{self.env['PATH']}", DROVER_SOCKET=f"{self.home}/head1/gateway.sock"
        )

    def up(self):
        settings = [
            f"database = '{self.postgres.start().url}'",
            f"controllers = {[self.network.addresses[host] for host in CONTROLLERS]}",
            f"admin_hosts = '{','.join(['login', *NODES])}'",
            "max_requeues = 1000\nkill_wait = '2s'\n[health]\nquiet_period = '1s'\nobserve = ['lemon']",
            *(f"[switch.{rack}]\nnodes = '{','.join(nodes)}'" for rack, nodes in RACKS.items()),
        ]
        (self.home / "drover.toml").write_text("\n".join(settings))
        (self.home / "drover.toml").chmod(0o600)
        self.start("head1")
        self.until(lambda: (self.home / "head1/gateway.sock").exists())
        token = self.out("drover token --node login,node[1-6]").strip()
        (self.home / "head2").mkdir()
        for file in self.home.glob("head1/authority.*"):
            shutil.copy(file, self.home / "head2")
        self.start("head2")
        # They are told of the first controller only, and learn of the other.
        for host in ["login", *NODES]:
            self.start(host, f"--controller={self.network.addresses['head1']}", f"--token={token}")
        for host in ["login", *NODES]:
            file = self.home / host / "membership.json"
            self.until(lambda file=file: file.exists() and f'"{self.network.addresses["head2"]}"' in file.read_text())
        self.env["DROVER_SOCKET"] = f"{self.home}/login/gateway.sock"
        self.wait_until_idle()
        return self

    def wait_until_idle(self):
        self.becomes(lambda: self.run("sinfo -h -o %D|%t").lines, ["6|idle"], 5 * self.DEADLINE)

    def start(self, host, *more):
        if host in CONTROLLERS:
            role = ["controller", f"--config={self.home}/drover.toml"]
        elif host in NODES:
            role = ["agent", f"--name={host}", *"--cpus=2 --mem=4G --gpus=0 --only-counts --shares-host".split()]
        else:
            role = ["login-host", f"--name={host}"]
        command = [*self.network.enter(host), self.drover, *role, f"--state-dir={self.home / host}", *more]
        with open(self.home / f"{host}.log", "a") as log:
            self.daemons[host] = subprocess.Popen(command, stdout=log, stderr=log, env=self.env, start_new_session=True)

    def kill(self, host, how=signal.SIGKILL):
        self.daemons[host].send_signal(how)
        self.daemons[host].wait()

    def log(self, host):
        return (self.home / f"{host}.log").read_text()

    def leader(self):
        """The controller that has last begun to serve."""
        began = {host: [line for line in self.log(host).splitlines() if "is listening" in line] for host in CONTROLLERS}
        return max(CONTROLLERS, key=lambda host: began[host][-1:])

    def close(self):
        self.postgres.close()
        self.network.close()
        for daemon in self.daemons.values():
            daemon.wait()
        assert not any("panicked" in self.log(host) for host in self.daemons)
