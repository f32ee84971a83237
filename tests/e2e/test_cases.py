"""Faults that users of other workload managers have reported, each by the small input that shows it."""

import contextlib
import os
import socket
import threading

HTTP2_HEADER, HTTP2_DATA = 9, 0


class LossyRelay:
    """Stands before the gateway, and hangs up in place of the first reply to a request that contains `marker`."""

    def __init__(self, gateway, marker):
        self.gateway, self.marker = gateway, marker
        self.path = gateway.with_name("relay.sock")
        self.requests, self.dropped = b"", 0
        self.listener = socket.socket(socket.AF_UNIX)
        # A socket's address is short, so the directory is named by a descriptor.
        self.directory = os.open(gateway.parent, os.O_PATH)
        self.listener.bind(self.address(self.path))
        self.listener.listen()
        self.start(self.serve)

    def address(self, path):
        return f"/proc/self/fd/{self.directory}/{path.name}"

    @staticmethod
    def start(work, *args):
        def until_closed():
            with contextlib.suppress(OSError):
                work(*args)

        threading.Thread(target=until_closed, daemon=True).start()

    def serve(self):
        while True:
            command, gateway = self.listener.accept()[0], socket.socket(socket.AF_UNIX)
            gateway.connect(self.address(self.gateway))
            self.start(self.pass_requests, command, gateway)
            self.start(self.pass_replies, gateway, command)

    def pass_requests(self, command, gateway):
        while data := command.recv(65536):
            self.requests += data
            gateway.sendall(data)
        gateway.shutdown(socket.SHUT_RDWR)

    def pass_replies(self, gateway, command):
        with gateway.makefile("rb") as frames:
            while header := frames.read(HTTP2_HEADER):
                body = frames.read(int.from_bytes(header[:3], "big"))
                if header[3] == HTTP2_DATA and self.marker in self.requests and not self.dropped:
                    self.dropped += 1
                    break
                command.sendall(header + body)
        command.shutdown(socket.SHUT_RDWR)

    def close(self):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()
        os.close(self.directory)


def test_a_submission_whose_reply_is_lost_makes_one_job_and_the_retry_gets_its_id(c):
    with contextlib.closing(LossyRelay(c.home / "controller/gateway.sock", b"only-once")) as relay:
        job = c.submit("", "echo $SLURM_JOB_ID >> runs", env={"DROVER_SOCKET": str(relay.path), "MARK": "only-once"})
    assert (relay.dropped, relay.requests.count(relay.marker)) == (1, 2)
    c.wait_empty()
    assert (c.lines("sacct -X -n -P -o JobID,State"), c.read("runs")) == ([f"{job}|COMPLETED"], f"{job}\n")


def test_time_limits_are_read_as_written_and_nonsense_is_not_unlimited(c):
    jobs = [c.held(f"-t {text}") for text in ("30:00", "2-12")]
    assert [c.job(job)["TimeLimit"] for job in jobs] == ["00:30:00", "2-12:00:00"]
    for command in ("sbatch -t abc --wrap true", "srun -t abc true", "salloc -t abc true"):
        c.refused(command, "Invalid --time specification", rc=255)
    assert c.queued() == jobs


def test_every_command_reads_memory_suffixes_alike(c):
    for command in ("sbatch -H --mem={} --wrap true", "srun -H --mem={} true", "salloc -H --mem={} true"):
        c.refused(command.format("1T"), "needs 1T of memory on one node, but the largest in partition main has 8G")
        c.spawn(command.format("1024K"))
    c.shows("squeue -h -o %m", ["1M"] * 3)


def test_the_command_line_overrides_a_directive_and_the_script_runs_once(local):
    c = local.up("--cpus", "8")
    script = c.write("job.sh", "#!/bin/sh\n#SBATCH -N1\necho $SLURMD_NODENAME $SLURM_JOB_NODELIST >> lines\n")
    job = c.sbatch("-N2 --ntasks-per-node=8", script)
    c.wait_state(job, "COMPLETED")
    assert (c.queue(job, "%D %C"), c.read("lines")) == ("2 16", "node1 node[1-2]\n")


def test_a_missing_output_directory_is_made_and_an_unwritable_one_is_named(c):
    c.finished("-o new/deeper/log", "echo made")
    assert c.read("new/deeper/log") == "made\n"

    # Not even root can create a file in /proc.
    result = c.run("sbatch --parsable --wait -o /proc/job.log --wrap", "touch ran")
    job = result.out.strip()
    for report in (result.err, c.out(f"scontrol show job {job}")):
        assert "/proc/job.log: No such file or directory" in report
    assert (result.rc, c.state(job), c.read("ran")) == (1, "FAILED", None)
    c.shows("sinfo -h -o %t", ["idle"])


def test_a_finished_job_can_be_looked_up_after_a_restart(c):
    ends = {c.finished(): ("COMPLETED", "0:0"), c.finished("", "exit 3", state="FAILED"): ("FAILED", "3:0")}
    c.kill("controller")
    c.up()
    for job, (state, code) in ends.items():
        c.has(c.job(job), JobState=state, ExitCode=code)
        assert (c.state(job), c.acct(job, "State,ExitCode")) == (state, [f"{state}|{code}"])


def test_a_late_exit_report_leaves_the_next_attempt_alone_and_both_keep_their_output(local):
    c = local.up(config="kill_wait = '2s'")
    script = f"echo $$ > pid; trap 'touch warned' TERM; echo attempt ${{SLURM_RESTART_COUNT:-0}}; {c.GATE}; echo done"
    job = c.submit("-w node1", script)
    first = c.pid_in("pid")
    c.until(lambda: c.read(f"slurm-{job}.out"))
    c.out(f"scontrol requeue {job}")
    c.wait_file("warned")

    # The shepherd kills the first attempt, but cannot report that through an agent that is stopped.
    c.pause("node1")
    try:
        c.until(lambda: not c.alive(first))
        assert c.state(job) == "COMPLETING"
    finally:
        c.resume("node1")

    c.until(lambda: c.pid_in("pid") != first)
    c.wait_state(job, "RUNNING")
    c.open_gate()
    own = [line for line in c.output(job).splitlines() if line.startswith(("attempt", "done"))]
    assert own == ["attempt 0", "attempt 1", "done"]
    assert c.attempts(job, "State,ExitCode") == ["REQUEUED|0:0", "COMPLETED|0:0"]
    assert c.acct(f"{job}.batch", "ExitCode", "-D") == ["0:9", "0:0"]
