"""`drover top`, `logs` and `wait`, on a terminal and into a pipe."""

import contextlib
import fcntl
import json
import os
import pty
import struct
import subprocess
import termios

import pytest
from test_users import commons, other, owner, running, tmp_path  # noqa: F401

GATED = "until [ -e gate ]; do sleep 0.05; done"


class Terminal:
    def __init__(self, c, command, **env):
        self.c, self.seen = c, ""
        self.master, self.slave = pty.openpty()
        fcntl.ioctl(self.slave, termios.TIOCSWINSZ, struct.pack("4H", 30, 100, 0, 0))
        os.set_blocking(self.master, False)
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], self.slave)
        env = {name: value for name, value in c.env.items() if "COLOR" not in name} | {"TERM": "xterm"} | env
        self.child = subprocess.Popen(command.split(), cwd=c.dir, env=env, **streams)
        c._children.append(self.child)

    def read(self):
        with contextlib.suppress(BlockingIOError):
            self.seen += os.read(self.master, 1 << 16).decode(errors="replace")
        return self.seen

    def shows(self, words):
        return self.c.until(self.read, lambda text: words in text)


def test_top_follows_the_cluster_and_puts_the_terminal_back(c):
    c.running("-c2 -J \x1b[2Jtraining")
    screen = Terminal(c, "drover top")
    assert "\\u{1b}[2Jtraining" in screen.shows("q: quit") and "\x1b[32m" in screen.seen
    c.set_node("node3", "drain", "fans")
    screen.shows("1 drained")
    os.write(screen.master, b"q")
    screen.shows("\x1b[?1049l")
    assert screen.child.wait(60) == 0 and termios.tcgetattr(screen.slave)[3] & termios.ECHO

    page = c.out("drover top")
    assert "\x1b" not in page and "1 running, 0 pending" in page and "+.D." in page and "node3  fans" in page
    assert "\x1b" not in Terminal(c, "drover top --once", NO_COLOR="1").shows("training")
    assert json.loads(c.out("drover top --json"))["allocated"]["cpus"] == 2


def test_wait_shows_an_arrays_progress_and_gives_the_worst_status(c):
    array = c.submit("--array=1-6", f"[ $SLURM_ARRAY_TASK_ID -le 4 ] || {{ {GATED}; exit $SLURM_ARRAY_TASK_ID; }}")
    single = c.submit()
    screen = Terminal(c, f"drover wait {array} {single}")
    screen.shows("5 of 7 ended, 2 running")
    assert c.run(f"drover wait --timeout 1s {array}").rc == 124
    c.open_gate()
    screen.shows(f"{single}: COMPLETED")
    assert screen.child.wait(60) == 6
    piped = c.run(f"drover wait {array},{array}_[1-2]")
    assert (piped.out, piped.err) == (f"{array}: 4 COMPLETED, 2 FAILED\n{array}_[1-2]: 2 COMPLETED\n", "")
    assert json.loads(c.out(f"drover wait --json {single}")) == [{"job": single, "states": {"COMPLETED": 1}}]
    c.refused(f"drover wait {single} 99", "99: Invalid job id")


def test_wait_keeps_its_time_and_its_status_without_a_controller(local):
    c = local.up()
    job = c.held()
    c.kill("controller")
    assert c.run(f"drover wait --timeout 1s {job}").rc == 124


def test_logs_says_while_it_follows_why_it_shows_nothing(c):
    job = c.running("-o /dev/null", GATED)
    follower = c.spawn(f"drover logs -f {job}")
    c.until(lambda: "still trying" in c.read("spawned.log") and "not a regular file" in c.read("spawned.log"))
    c.open_gate()
    assert c.reap(follower) == 1


def test_logs_waits_for_the_start_and_follows_to_the_end(c):
    job = c.held("-e errors", f"echo one; echo bad >&2; {GATED}; seq 400000")
    c.refused(f"drover logs {job}", "has not started")
    follower = c.spawn(f"drover logs -f {job}")
    c.until(lambda: "has not started yet (JobHeldUser)" in c.read("spawned.log"))
    c.out(f"scontrol release {job}")
    c.until(lambda: c.read("spawned.log").endswith("one\n"))
    c.open_gate()
    assert c.reap(follower) == 0 and c.read("spawned.log").partition("\n")[2] == c.output(job)
    assert c.out(f"drover logs --stderr {job}") == "bad\n" and c.out(f"drover logs -n0 {job}") == ""
    for count in (2, 300_000, 500_000):
        assert c.lines(f"drover logs -n {count} {job}") == c.output(job).splitlines()[-count:]
    c.kill("node1")
    assert c.out(f"drover logs -n1 {job}") == "400000\n"


def test_logs_begins_again_when_the_file_does_and_names_what_it_cannot_show(c):
    job = c.running("-o out", f"echo a long first line; {GATED}; echo new > out")
    follower = c.spawn(f"drover logs -f {job}")
    c.until(lambda: "first line" in c.read("spawned.log"))
    c.open_gate()
    assert c.reap(follower) == 0 and c.read("spawned.log").endswith("written anew\nnew\n")
    array = c.held("--array=3-4")
    c.refused(f"drover logs {array}", f"such as {array}_3")
    c.refused(f"drover logs {c.finished('-o /dev/null')}", "not a regular file")
    c.refused("drover logs 99", "Invalid job id")


def test_logs_reads_with_the_owners_rights_and_for_nobody_else(c):
    job = running(c, owner, "-o out", "echo mine; chmod 600 out; touch done; sleep 600")
    c.wait_file("done")
    assert c.out(f"{owner} drover logs {job}") == "mine\n"
    c.refused(f"{other} drover logs {job}", "the job belongs to daemon")
    (c.dir / "out").unlink()
    (c.dir / "out").symlink_to(c.home / "controller/authority.key")
    c.refused(f"{owner} drover logs {job}", "Permission denied")


@pytest.mark.parametrize("errors_too", [False, True])
def test_nothing_complains_of_a_closed_pipe(c, errors_too):
    job = c.finished("", "echo hello")
    own = f"top; logs {job}; logs -f {job}; wait {job}; web; hosts; health; events; audit; why node1; --help; generate completions bash"
    slurms = f"sinfo; squeue -t all; sacct; sdiag; sshare -v; sprio; seff {job}; scontrol show node; sacctmgr list account; sbatch --help"
    for command in f"{own}; {slurms}".split("; "):
        reader, writer = os.pipe()
        os.close(reader)
        errors = writer if errors_too else subprocess.PIPE
        done = subprocess.run(["drover", *command.split()], stdout=writer, stderr=errors, env=c.env, timeout=60)
        os.close(writer)
        assert done.returncode == 0 and b"pipe" not in (done.stderr or b"").lower(), (command, done)
