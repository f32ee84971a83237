"""No acknowledged job is lost, and none is made twice, whatever happens to the controller or its database."""

import contextlib
import os
import re
import signal
import socket
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

KILLS = int(os.environ.get("DROVER_TEST_KILLS", "3"))


def test_killing_the_controller_during_submissions_loses_and_doubles_nothing(local, database):
    c = local.up("--nodes", "1", "--database", database)
    acknowledged, stop = [], threading.Event()

    def submit(user):
        while not stop.is_set():
            name = f"{user}-{len(acknowledged)}"
            acknowledged.append(f"{c.held(f'-J {name}')} {name}")

    with ThreadPoolExecutor() as pool:
        users = [pool.submit(submit, user) for user in range(4)]
        try:
            for _ in range(KILLS):
                goal = len(acknowledged) + 60
                c.until(lambda goal=goal: len(acknowledged) >= goal)
                c.kill("controller")
                c.up()
        finally:
            stop.set()
    for user in users:
        user.result()
    assert sorted(c.lines("squeue -h -o", "%i %j")) == sorted(acknowledged)


def test_jobs_that_run_across_a_restart_end_with_their_true_status(local, database):
    c = local.up("--database", database)
    ends_meanwhile = c.running("-N2", f"{c.GATE}; echo $$ > pid; exit 3")
    waits_for_a_step = c.running("-N2", f"{c.GATE}; srun sh -c 'exit 4'")
    outlasts = c.running("", "until [ -e later ]; do sleep 0.1; done; kill -USR1 $$")
    interactive = c.spawn("srun -N2 sh -c", f"touch began-$SLURM_PROCID; {c.GATE}; echo done; exit 5")
    c.becomes(lambda: len(c.files("began-*")), 2)
    c.kill("controller")
    c.open_gate()
    pid = c.pid_in("pid")
    c.until(lambda: not c.alive(pid))
    c.up()
    assert c.reap(interactive) == 5 and c.read("spawned.log").count("done\n") == 2
    c.write("later", "")
    c.wait_empty()
    c.kill("controller")
    c.up()
    for job, code in {
        ends_meanwhile: "3:0",
        waits_for_a_step: "4:0",
        outlasts: "0:10",
        str(int(outlasts) + 1): "5:0",
    }.items():
        assert c.attempts(job, "State,ExitCode") == [f"FAILED|{code}"]
        c.has(c.job(job), JobState="FAILED", ExitCode=code)


def escaped(data):
    return "".join(f"\\x{byte:02x}" for byte in data)


def test_a_sync_comes_between_each_submission_and_its_reply(local):
    c = local.up("--nodes", "1")
    command = Path(f"/proc/{c.pid('controller')}/cmdline").read_text().split("\0")[1:-1]
    c.kill("controller")
    tracer = c.spawn(
        "strace -f -y -xx -s 65536 -o trace -e trace=fsync,fdatasync,read,recvfrom,write,writev,sendto",
        c.drover,
        *command,
    )
    jobs = {c.held(f"-J marker-{number:02}"): f"marker-{number:02}" for number in range(20)}
    c.kill("controller", signal.SIGTERM)
    c.reap(tracer)

    lines = c.read("trace").splitlines()
    synced, syncing = [], set()
    for index, line in enumerate(lines):
        thread = line.split()[0]
        if re.search(r"sync\(\d+<.*" + re.escape(escaped(b"state.db-wal")), line):
            syncing.add(thread)
        if thread in syncing and line.endswith("= 0"):
            syncing.remove(thread)
            synced.append(index)
    for job, name in jobs.items():
        request = next(index for index, line in enumerate(lines) if escaped(name.encode()) in line)
        # The gRPC frame of a message whose first field is the job's id.
        message = escaped(bytes([0, 0, 0, 0, 2, 8, int(job)]))
        reply = next(index for index, line in enumerate(lines) if message in line and escaped(b"socket:") in line)
        assert any(request < index < reply for index in synced), f"job {job} was acknowledged before a sync"


def test_a_reply_that_is_dropped_still_makes_one_job(c):
    """The first connection is cut as soon as the job is in the queue, and nothing is passed back on it."""

    def pump(source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)

    with socket.socket(socket.AF_UNIX) as listener, contextlib.chdir(c.home / "controller"):
        listener.settimeout(c.DEADLINE)
        listener.bind("lossy.sock")
        listener.listen()
        child = c.spawn(f"env DROVER_SOCKET={c.home}/controller/lossy.sock sbatch --parsable -H --wrap true")
        for is_first in (True, False):
            with listener.accept()[0] as command, socket.socket(socket.AF_UNIX) as gateway:
                gateway.connect("gateway.sock")
                threading.Thread(target=pump, args=(command, gateway), daemon=True).start()
                if is_first:
                    first = c.until(c.queued)
                    command.shutdown(socket.SHUT_RDWR)
                else:
                    threading.Thread(target=pump, args=(gateway, command), daemon=True).start()
                    assert c.reap(child) == 0
    assert c.read("spawned.log").split() == c.queued() == first


def test_nothing_is_acknowledged_while_commits_fail_and_service_resumes(c):
    running = c.running("", f"{c.GATE}; exit 6")
    with contextlib.closing(sqlite3.connect(c.home / "controller/state.db", isolation_level=None)) as database:
        database.execute("CREATE TRIGGER full BEFORE INSERT ON jobs BEGIN SELECT RAISE(ABORT, 'disk full'); END")
        c.open_gate()
        refusal = c.refused("sbatch -H -J lost --wrap true", "the outcome is unknown", env={"DROVER_TIMEOUT": "2"})
        assert refusal.out == ""
        patient = c.spawn("sbatch --parsable -H -J kept --wrap true")
        database.execute("DROP TRIGGER full")
    assert c.reap(patient) == 0
    c.wait_acct(running, "State,ExitCode", ["FAILED|6:0"])
    assert c.lines("squeue -h -o %j") == ["kept"]


def test_a_command_that_reached_nobody_says_so(c):
    c.kill("controller")
    for socket_path in ("controller/gateway.sock", "node1/gateway.sock"):
        assert "unknown" not in c.reaches_nobody("sbatch --wrap true", DROVER_SOCKET=str(c.home / socket_path)).err


def test_a_job_that_ends_while_the_controller_is_away_is_not_run_again_after_a_shutdown(c):
    job = c.running("", f"{c.GATE}; echo $$ >> pid")
    c.kill("controller")
    c.open_gate()
    pid = c.pid_in("pid")
    c.until(lambda: not c.alive(pid))
    c.down()
    c.up()
    c.wait_state(job, "COMPLETED")
    assert c.read("pid") == f"{pid}\n"


def test_an_srun_that_dies_while_the_controller_is_away_is_wound_up(c):
    children = [
        c.spawn("srun sh -c", f"echo $$ > pid-{code}; until [ -e gate-{code} ]; do sleep 0.1; done; exit {code}")
        for code in (8, 9)
    ]
    finishes, hangs = c.pid_in("pid-8"), c.pid_in("pid-9")
    c.kill("controller")
    c.write("gate-8", "")
    c.until(lambda: not c.alive(finishes))
    for child in children:
        child.kill()
    c.up()
    c.becomes(
        lambda: sorted(c.lines("sacct -X -n -P -o State,ExitCode")), [f"CANCELLED by {os.getuid()}|0:0", "FAILED|8:0"]
    )
    c.until(lambda: "CANCELLED|0:15" in c.lines("sacct -n -P -o State,ExitCode"))
    assert not c.alive(hangs)
