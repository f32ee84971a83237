"""A Postgres server with a synchronous replica, behind an address that moves."""

import contextlib
import os
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from postgres import Postgres, free_port, psql

pytestmark = pytest.mark.slow


class Address:
    def __init__(self):
        self.port, self.relay = free_port(), None

    def move_to(self, server):
        self.close()
        ends = f"TCP-LISTEN:{self.port},bind=127.0.0.1,fork,reuseaddr,nodelay", f"TCP:127.0.0.1:{server.port},nodelay"
        self.relay = subprocess.Popen(["socat", *ends], stderr=subprocess.DEVNULL, start_new_session=True)

    def close(self):
        if self.relay:
            os.killpg(self.relay.pid, signal.SIGKILL)
            self.relay.wait()


@pytest.fixture
def replica(postgres):
    with contextlib.closing(Postgres()) as server:
        yield server.become_replica_of(postgres.start("synchronous_standby_names=*")).start()


@pytest.fixture
def address(postgres):
    with contextlib.closing(Address()) as address:
        address.move_to(postgres)
        yield address


def test_promoting_a_replica_that_lagged_loses_and_doubles_nothing(postgres, replica, address, local):
    url = postgres.url_at(address.port)
    local.until(lambda: psql(url, "SELECT sync_state FROM pg_stat_replication").stdout == "sync\n")
    c = local.up("--nodes", "3", "--database", url)
    running, acknowledged, stop = c.running("-N3", f"{c.GATE}; exit 6"), [], threading.Event()

    def submit(user):
        while not stop.is_set():
            name = f"{user}-{len(acknowledged)}"
            acknowledged.append(f"{c.held(f'-J {name}', env={'DROVER_TIMEOUT': '50'})} {name}")

    def wait_for_submissions():
        goal = len(acknowledged) + 40
        c.until(lambda: len(acknowledged) >= goal)

    with ThreadPoolExecutor() as pool, contextlib.ExitStack() as afterwards:
        afterwards.callback(stop.set)
        users = [pool.submit(submit, user) for user in range(4)]
        wait_for_submissions()
        # The primary dies with a commit that it has on its disk, and the replica has not.
        replica.kill()
        c.until(lambda: postgres.sql("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'SyncRep'") != "0")
        postgres.kill()
        address.move_to(replica.start())
        c.until(lambda: "read-only transaction" in c.log("controller"))
        assert replica.sql("SELECT pg_promote()") == "t"
        wait_for_submissions()
    for user in users:
        user.result()
    assert sorted(c.lines("squeue -h -t PD -o", "%i %j")) == sorted(acknowledged)
    c.open_gate()
    c.becomes(lambda: c.attempts(running, "State,ExitCode"), ["FAILED|6:0"])
