"""Two controllers on one Postgres database."""

import json
import os
import shutil
import subprocess

import pytest
from postgres import free_port

pytestmark = pytest.mark.slow


class Pair:
    def __init__(self, c, server):
        self.c, self.server, self.port = c.up("--nodes", "3", "--database", server.url, config=""), server, free_port()
        first = json.loads((c.home / "local.json").read_text())["port"]
        settings = "cluster = 'local'\nadmin_hosts = 'node[1-3]'\n"
        c.write("drover.toml", f"{settings}controllers = ['127.0.0.1:{first}', '127.0.0.1:{self.port}']")
        c.out("scontrol reconfigure")
        for node in ("node1", "node2", "node3"):
            c.until(lambda node=node: str(self.port) in (c.home / node / "membership.json").read_text())
        (c.home / "standby").mkdir()
        self.command = (
            f"env DROVER_DATABASE={server.url} drover controller --config drover.toml "
            f"--state-dir {c.home}/standby --listen 127.0.0.1:{self.port}"
        )

    def start_standby(self):
        for file in (self.c.home / "controller").glob("authority.*"):
            shutil.copy(file, self.c.home / "standby")
        self.standby = self.c.spawn(self.command)
        self.c.until(
            lambda: "stands by" in self.c.read("spawned.log") and (self.c.home / "standby/gateway.sock").exists()
        )
        return self.c

    def go_through(self, host):
        self.c.env["DROVER_SOCKET"] = f"{self.c.home}/{host}/gateway.sock"


@pytest.fixture
def pair(postgres, local):
    return Pair(local, postgres.start())


def test_commands_jobs_and_steps_carry_on_when_the_leader_dies(pair):
    c = pair.start_standby()
    pair.go_through("standby")
    batch = c.running("-N2", f"{c.GATE}; srun sh -c 'exit 4'")
    pair.go_through("node3")
    interactive = c.spawn("srun -w node3 sh -c", f"touch began; {c.GATE}; exit 5")
    c.wait_file("began")
    c.kill("controller")
    later = c.finished()
    c.open_gate()
    assert c.reap(interactive) == 5
    c.wait_state(batch, "FAILED")
    assert (c.attempts(batch, "ExitCode"), int(later)) == (["4:0"], int(batch) + 2)

    pair.standby.kill()
    c.reap(pair.standby)
    c.reaches_nobody("sbatch --wrap true")


@pytest.mark.parametrize("within_a_commit", [False, True])
def test_a_leader_that_wakes_from_a_pause_changes_nothing_and_stands_by(pair, within_a_commit):
    c, sql = pair.start_standby(), pair.server.sql
    waiting = c.held("", "echo $SLURM_JOB_ID >> ran")
    if within_a_commit:
        sql("""CREATE FUNCTION dawdle() RETURNS trigger AS 'BEGIN PERFORM pg_sleep(1); RETURN NEW; END' LANGUAGE plpgsql;
               CREATE TRIGGER dawdle BEFORE UPDATE ON jobs FOR EACH ROW WHEN (NEW.id = 1 AND NEW.state = 'PENDING')
               EXECUTE FUNCTION dawdle()""")
        release = c.spawn(f"scontrol release {waiting}")
        c.until(lambda: sql("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'") == "1")
    c.pause("controller")
    if not within_a_commit:
        release = c.spawn(f"scontrol release {waiting}")
    submission = c.spawn("sbatch -J queued-at-the-old-leader --wrap true")
    pair.go_through("node1")
    c.out(f"scancel {waiting}")
    newest = c.finished()

    c.resume("controller")
    c.until(lambda: "stands by" in c.log("controller"))
    assert c.reap(submission) == 0 and c.reap(release) is not None
    c.wait_empty()
    assert c.lines("sacct -X -n -P -j 1,2,3,4 -o JobID,State") == [
        f"1|CANCELLED by {os.getuid()}",
        "2|COMPLETED",
        "3|COMPLETED",
    ]
    assert newest == "2" and c.read("ran") is None

    pair.standby.terminate()
    c.finished()


def test_a_standby_without_the_clusters_keys_is_refused(pair):
    pair.c.refused(pair.command, "Copy them from another controller's")
    assert not (pair.c.home / "standby/authority.key").exists()
    other = pair.c.spawn(f"drover controller --state-dir {pair.c.home}/standby --listen 127.0.0.1:0")
    pair.c.until(lambda: (pair.c.home / "standby/gateway.sock").exists())
    other.terminate()
    pair.c.reap(other)
    pair.c.refused(pair.command, "Copy them from another controller's")


def test_postgres_over_tls_is_held_to_its_certificate(postgres, local):
    for name in ("right", "wrong"):
        new = f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN={name}"
        subprocess.run(f"{new} -keyout {name}.key -out {name}.crt".split(), cwd=postgres.dir, check=True)
    leaf = "-subj /CN=db -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE -CA right.crt -CAkey right.key"
    subprocess.run(f"{new.split(' -subj')[0]} {leaf} -keyout db.key -out db.crt".split(), cwd=postgres.dir, check=True)
    postgres.hand_over()
    postgres.admit("hostssl")
    postgres.start("ssl=on", f"ssl_cert_file={postgres.dir}/db.crt", f"ssl_key_file={postgres.dir}/db.key")

    url = f"{postgres.url}?sslmode=verify-full&sslrootcert={postgres.dir}"
    local.refused(f"drover controller --state-dir state --listen 127.0.0.1:0 --database {url}/wrong.crt", "certificate")
    local.up("--nodes", "1", "--database", f"{url}/right.crt").finished()
