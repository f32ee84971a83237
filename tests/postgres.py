"""A Postgres server that a test has to itself, and may kill."""

import contextlib
import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

BIN = max(Path("/usr/lib/postgresql").glob("*/bin"))
# Postgres refuses to run as root.
AS_USER = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"] if os.getuid() == 0 else []


def free_port():
    """Below the range of outgoing connections, so that none of those takes it meanwhile."""
    while True:
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", 20_000 + secrets.randbelow(6000)))
            return probe.getsockname()[1]


def psql(url, sql, enter=()):
    return subprocess.run([*enter, BIN / "psql", url, "-XqAtc", sql], capture_output=True, text=True)


class Postgres:
    def __init__(self, address="127.0.0.1", enter=()):
        """`enter` is a command that runs another on the server's host."""
        self.dir, self.enter, self.address = Path(tempfile.mkdtemp(prefix="postgres-")), list(enter), address
        self.port, password, self.server = free_port(), secrets.token_hex(12), None
        self.url = f"postgres://drover:{password}@{address}:{self.port}/postgres"
        (self.dir / "password").write_text(password)
        self.hand_over()
        options = f"-D {self.dir}/data -U drover --pwfile={self.dir}/password -A scram-sha-256 -E UTF8 --no-sync"
        subprocess.run([*AS_USER, BIN / "initdb", *options.split()], cwd="/", check=True, stdout=subprocess.DEVNULL)
        self.admit("host")

    def become_replica_of(self, primary):
        """Before it is started. Its data, and so its password, are the primary's from now on."""
        shutil.rmtree(self.dir / "data")
        options = f"-d {primary.url} -D {self.dir}/data --write-recovery-conf --checkpoint=fast --no-sync"
        subprocess.run([*AS_USER, BIN / "pg_basebackup", *options.split()], cwd="/", check=True)
        self.url = primary.url_at(self.port)
        return self

    def url_at(self, port):
        return self.url.replace(f":{self.port}/", f":{port}/")

    def hand_over(self):
        for path in [self.dir, *self.dir.iterdir()] if AS_USER else []:
            shutil.chown(path, "nobody")

    def admit(self, kind):
        (self.dir / "data/pg_hba.conf").write_text(f"{kind} all,replication all all scram-sha-256\n")

    def start(self, *settings):
        settings = [f"listen_addresses={self.address}", f"port={self.port}", "unix_socket_directories=", *settings]
        command = [*self.enter, *AS_USER, BIN / "postgres", "-D", self.dir / "data", *(f"--{it}" for it in settings)]
        end = time.monotonic() + 120
        while self.server is None or psql(self.url, "SELECT 1", self.enter).returncode != 0:
            assert time.monotonic() < end, (self.dir / "log").read_text()
            # It refuses to start until the last process of a server that was killed has gone.
            if self.server is None or self.server.poll() is not None:
                with open(self.dir / "log", "a") as log:
                    self.server = subprocess.Popen(command, cwd="/", stdout=log, stderr=log)
            time.sleep(0.1)
        return self

    def sql(self, sql):
        done = psql(self.url, sql, self.enter)
        assert done.returncode == 0, done
        return done.stdout.strip()

    def signal(self, number):
        """Every process of the server, each of which has a session of its own."""
        pid = self.server.pid
        os.kill(pid, signal.SIGSTOP)
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            os.kill(int(child), number)
        os.kill(pid, number)

    def kill(self):
        self.signal(signal.SIGKILL)
        self.server.wait()
        self.server = None

    def close(self):
        if self.server:
            self.signal(signal.SIGCONT)
            self.server.send_signal(signal.SIGQUIT)
            self.server.wait()
        shutil.rmtree(self.dir)
