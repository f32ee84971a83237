"""srun --pty and salloc, driven through a terminal as a person would."""

import contextlib
import os
import pty
import select
import shlex
import subprocess
import termios

import pytest


class Terminal:
    """A command that leads a session of its own on a new terminal of 31 rows and 97 columns."""

    def __init__(self, c, command, *args):
        self.c, self.screen = c, ""
        self.master, self.slave = pty.openpty()
        self.resize(31, 97)
        self.settings = termios.tcgetattr(self.slave)
        self.child = subprocess.Popen(
            ["setsid", "--ctty", *shlex.split(command), *args],
            stdin=self.slave,
            stdout=self.slave,
            stderr=self.slave,
            cwd=c.dir,
            env=c.env | {"PS1": "ready> "},
        )

    def resize(self, rows, columns):
        termios.tcsetwinsize(self.master, (rows, columns))

    def type(self, text):
        os.write(self.master, text.encode())

    def read(self):
        with contextlib.suppress(OSError):
            while select.select([self.master], [], [], 0)[0]:
                self.screen += os.read(self.master, 4096).decode()
        return self.screen

    def expect(self, text):
        """Waits for the text, and forgets the screen up to its end."""
        self.screen = self.c.until(self.read, lambda screen: text in screen).partition(text)[2]

    def exit_code(self):
        return self.c.reap(self.child)

    def close(self):
        self.child.kill()
        self.child.wait()
        os.close(self.master)
        os.close(self.slave)


@pytest.fixture
def terminal(c):
    with contextlib.ExitStack() as stack:
        yield lambda *command: stack.enter_context(contextlib.closing(Terminal(c, *command)))


def test_pty_gives_a_terminal_of_the_same_size_and_returns_the_exit_code(terminal):
    t = terminal("srun --pty sh -c", "test -t 0 -a -t 1 -a -t 2 && stty size </dev/tty; read line; exit $line")
    t.expect("31 97\r\n")
    t.type("7\r")
    assert t.exit_code() == 7
    assert termios.tcgetattr(t.slave) == t.settings


def test_pty_follows_a_resize(terminal):
    t = terminal("srun --pty sh -c", "trap 'stty size' WINCH; echo started; while :; do sleep 0.1; done")
    t.expect("started")
    t.resize(40, 120)
    t.expect("40 120")


def test_pty_shell_has_job_control_and_survives_an_interrupt(c, terminal):
    t = terminal("srun --pty sh -i")
    for key in ("\x03", "\x1a"):
        t.expect("ready> ")
        t.type(f"sh -c 'echo began-$SLURM_STEP_ID; exec {c.SLEEP}'\r")
        t.expect("began-0")
        t.type(key)
    t.expect("Stopped")
    t.type("kill -KILL %%; wait; exec true\r")
    assert t.exit_code() == 0
    c.wait_empty()


def test_pty_passes_keys_on_one_by_one_and_echoes_nothing_itself(terminal):
    t = terminal("srun --pty sh -c", "stty raw -echo; printf 'key?'; head -c1 | od -An -c; sleep 600")
    t.expect("key?")
    t.type("q")
    assert t.c.until(t.read, lambda screen: "\n" in screen).split() == ["q"]


def test_pty_belongs_to_the_first_task_alone(c, terminal):
    t = terminal("srun -n2 --pty sh -c", "test -t 0; echo $? > tty-$SLURM_PROCID; echo rank $SLURM_PROCID")
    assert t.exit_code() == 0
    assert (t.read().split(), c.read("tty-0"), c.read("tty-1")) == (["rank", "0"], "0\n", "1\n")


def test_pty_joins_a_running_job(c, terminal):
    job = c.running("-w node3")
    t = terminal(f"srun --jobid={job} --overlap --pty printenv SLURMD_NODENAME")
    t.expect("node3")
    assert (t.exit_code(), c.state(job)) == (0, "RUNNING")


def test_plain_srun_reads_the_terminal_until_its_end_of_file(terminal):
    t = terminal("srun tr a-z A-Z")
    t.type("typed\r\x04")
    t.expect("TYPED")
    assert t.exit_code() == 0


def test_salloc_gives_its_shell_the_terminal(c, terminal):
    t = terminal("salloc -w node2 sh -i")
    t.expect("ready> ")
    t.type(f"sh -c 'echo began-$SLURM_JOB_NODELIST; exec {c.SLEEP}'\r")
    t.expect("began-node2")
    t.type("\x03")
    t.expect("ready> ")
    t.type("srun --pty sh -c 'echo on-$SLURMD_NODENAME'; exit 4\r")
    t.expect("on-node2")
    t.expect("Relinquishing job allocation")
    assert t.exit_code() == 4
