"""Drives whichever workload manager's commands are on PATH."""

import os
import pwd
import re
import shlex
import subprocess
import tempfile
import time
from dataclasses import dataclass

DEADLINE = float(os.environ.get("CONFORMANCE_DEADLINE", "60"))

# Variables that would silently change what the commands do.
_AMBIENT = re.compile(r"(SLURMD?|SBATCH|SRUN|SALLOC|SQUEUE|SINFO|SACCT|SCANCEL|SCONTROL|CUDA)_")
_ENDED = {"COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "NODE_FAIL", "OUT_OF_MEMORY", "DEADLINE"}


@dataclass
class Result:
    rc: int
    out: str
    err: str

    @property
    def lines(self):
        return self.out.splitlines()


class Cluster:
    """Commands are given as one string, split like a shell would, plus verbatim arguments.

    They run in an empty directory that belongs to the test.
    """

    DEADLINE = DEADLINE
    SLEEP = "sleep 600"
    # Shell text that blocks until the test calls open_gate().
    GATE = "until [ -e gate ]; do sleep 0.1; done"
    NODES = ["node1", "node2", "node3", "node4"]
    UNKNOWN_JOB = "9999999"
    TIMESTAMP = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d"

    def __init__(self, directory):
        self.dir = directory.resolve()
        self.user = pwd.getpwuid(os.getuid()).pw_name
        self.env = {k: v for k, v in os.environ.items() if k == "SLURM_CONF" or not _AMBIENT.match(k)}
        self.env.update(PWD=str(self.dir), LC_ALL="C")
        self._undo = []
        self._children = []

    # Running commands

    def run(self, command, *args, stdin="", env=None, timeout=DEADLINE):
        # Files rather than pipes, so that a leaked descriptor cannot hang the suite.
        with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
            done = subprocess.run(
                shlex.split(command) + list(args),
                input=stdin.encode(),
                stdout=out,
                stderr=err,
                cwd=self.dir,
                env={**self.env, **(env or {})},
                timeout=timeout,
            )
            out.seek(0)
            err.seek(0)
            return Result(done.returncode, out.read().decode(), err.read().decode())

    def out(self, command, *args, **kw):
        """Standard output of a command that has to succeed."""
        result = self.run(command, *args, **kw)
        assert result.rc == 0, f"{command} {args}: {result}"
        return result.out

    def lines(self, command, *args, **kw):
        return self.out(command, *args, **kw).splitlines()

    def table(self, command, *args, **kw):
        """Output as rows of whitespace-separated words."""
        return [line.split() for line in self.lines(command, *args, **kw)]

    def refused(self, command, words, rc=1, **kw):
        """The command exits with `rc` and says `words` (any case) on standard error."""
        result = self.run(command, **kw)
        assert result.rc == rc and words.lower() in result.err.lower(), f"{command}: {result}"
        return result

    def spawn(self, command, *args):
        """Starts a command in the background; its output goes to the file `spawned.log`."""
        with open(self.dir / "spawned.log", "ab") as log:
            child = subprocess.Popen(
                shlex.split(command) + list(args),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.dir,
                env=self.env,
            )
        self._children.append(child)
        return child

    def reap(self, child):
        return child.wait(DEADLINE)

    # Waiting

    def until(self, probe, accept=bool, timeout=DEADLINE):
        """Polls `probe` until `accept` likes its value, and returns that value."""
        end, pause = time.monotonic() + timeout, 0.02
        while not accept(value := probe()):
            assert time.monotonic() < end, f"gave up after {timeout:g}s; last saw {value!r}"
            time.sleep(pause)
            pause = min(pause * 1.5, 0.25)
        return value

    def becomes(self, probe, expected, timeout=DEADLINE):
        self.until(probe, lambda value: value == expected, timeout)

    def shows(self, command, expected):
        """The command's output lines come to equal `expected`."""
        self.becomes(lambda: self.lines(command), expected)

    # Files

    def write(self, name, text, executable=False):
        path = self.dir / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
        if executable:
            path.chmod(0o755)
        return name

    def read(self, name):
        """The file's text, or None if there is no such file."""
        path = self.dir / name
        return path.read_text() if path.exists() else None

    def files(self, pattern="*"):
        return sorted(path.name for path in self.dir.glob(pattern))

    def wait_file(self, name):
        self.until(lambda: (self.dir / name).exists())

    def open_gate(self):
        self.write("gate", "")

    # Jobs; ids are strings

    def sbatch(self, options="", *args, **kw):
        text = self.out(f"sbatch --parsable {options}", *args, **kw)
        assert re.fullmatch(r"\d+(;local)?\n", text), f"not a job id: {text!r}"
        return text.strip().split(";")[0]

    def submit(self, options="", wrap="true", **kw):
        return self.sbatch(options, "--wrap", wrap, **kw)

    def held(self, options="", wrap="true", **kw):
        return self.submit(f"--hold {options}", wrap, **kw)

    def running(self, options="", wrap=SLEEP):
        """Submits a job and waits until its script has really begun."""
        job = self.submit(options, f"touch {shlex.quote(str(self.dir))}/.began-$SLURM_JOB_ID; {wrap}")
        self.wait_file(f".began-{job}")
        self.wait_state(job, "RUNNING")
        return job

    def finished(self, options="", wrap="true", state="COMPLETED", **kw):
        job = self.submit(options, wrap, **kw)
        self.wait_state(job, state)
        return job

    def output(self, job):
        """Waits for the job to succeed and returns its default output file."""
        self.wait_state(job, "COMPLETED")
        return self.read(f"slurm-{job}.out")

    def batch(self, options, wrap, **kw):
        return self.output(self.submit(options, wrap, **kw))

    def batch_env(self, options="", **kw):
        return self.parse_env(self.batch(options, "env", **kw))

    def queue(self, job, fmt):
        """One job's squeue line, whatever its state."""
        return self.out(f"squeue -h -t all -j {job} -o", fmt).rstrip("\n")

    def state(self, job):
        return self.queue(job, "%T")

    def wait_state(self, job, state, timeout=DEADLINE):
        seen = self.until(lambda: self.state(job), lambda s: s == state or s in _ENDED, timeout)
        assert seen == state, f"job {job} is {seen}; output: {self.read(f'slurm-{job}.out')!r}"

    def wait_pending(self, job, reason):
        self.becomes(lambda: self.queue(job, "%T %r"), f"PENDING {reason}")

    def wait_empty(self):
        self.shows("squeue -h -o %i", [])

    def show(self, what):
        """The records of `scontrol show WHAT`, each as a dict."""
        blocks = re.split(r"\n\s*\n", self.out(f"scontrol show {what}"))
        return [self.parse_record(block) for block in blocks if "=" in block]

    def job(self, job):
        (record,) = self.show(f"job {job}")
        return record

    def node(self, name):
        (record,) = self.show(f"node {name}")
        return record

    def acct(self, job, fields, options="-X"):
        return self.lines(f"sacct -n -P {options} -j {job} -o {fields}")

    def wait_acct(self, job, fields, expected, options="-X"):
        """Accounting may lag behind the queue."""
        self.becomes(lambda: self.acct(job, fields, options), expected)

    # Parsing and comparing

    @staticmethod
    def parse_record(text):
        parts = re.split(r"(?:^|\s)([A-Z][\w/:]*)=", text)
        record = {}
        for key, value in zip(parts[1::2], parts[2::2], strict=True):
            record.setdefault(key, value.strip())
        return record

    @staticmethod
    def parse_env(text):
        return dict(line.split("=", 1) for line in text.splitlines() if "=" in line)

    @staticmethod
    def parse_tres(text):
        return dict(item.split("=") for item in text.split(","))

    @staticmethod
    def has(record, **expected):
        """These keys have these values; None means that the key is absent."""
        assert {key: record.get(key) for key in expected} == expected

    # Leaving the cluster as it was found

    def afterwards(self, command):
        self._undo.append(command)

    def set_node(self, nodes, state, reason="conformance"):
        self.afterwards(f"scontrol update NodeName={nodes} State=RESUME")
        self.out(f"scontrol update NodeName={nodes} State={state}", f"Reason={reason}")

    def reserve(self, name, settings):
        self.afterwards(f"scontrol delete ReservationName={name}")
        return self.out(f"scontrol create reservation ReservationName={name} Users={self.user} {settings}")

    def add_partition(self, name, settings):
        self.afterwards(f"scontrol delete PartitionName={name}")
        self.out(f"scontrol create PartitionName={name} {settings}")

    def queued(self):
        return sorted(set(re.findall(r"^\d+", self.run("squeue -h -o %i").out, re.M)))

    def _cancel_queued(self):
        jobs = self.queued()
        if jobs:
            self.run("scancel", *jobs)
        return jobs

    def close(self):
        try:
            self.becomes(self._cancel_queued, [])
        finally:
            for child in self._children:
                child.kill()
                child.wait()
            for command in reversed(self._undo):
                self.run(command)
        if self._undo:
            self.until(lambda: set(self.run("sinfo -h -o %t").out.split()), lambda states: states <= {"idle"})
