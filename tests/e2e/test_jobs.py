"""What a job's processes are given, and that none of them is left behind."""

import os
import resource
import signal
import socket

import pytest

# It leaves its session, its parent and its environment, and does not heed SIGTERM.
DAEMONISE = "(setsid env -i sh -c 'trap \"\" TERM; echo $$ > daemon; exec sleep 600' &); until [ -s daemon ]; do sleep 0.05; done"


def test_a_process_that_daemonises_ends_with_its_job(c):
    for wrap in (DAEMONISE, f"srun sh {c.write('task.sh', DAEMONISE)}"):
        (c.dir / "daemon").unlink(missing_ok=True)
        c.finished("", wrap)
        assert not c.alive(c.pid_in("daemon"))
    c.until(lambda: c.shepherds("node1") == [])


def test_a_job_that_ignores_sigterm_is_killed_and_both_attempts_keep_their_output(local):
    c = local.up(config="kill_wait = '1s'")
    job = c.submit(
        "",
        f'trap "" TERM; echo attempt ${{SLURM_RESTART_COUNT:-0}}; [ -n "$SLURM_RESTART_COUNT" ] || {{ {DAEMONISE}; sleep 600; }}',
    )
    daemon = c.pid_in("daemon")
    c.out(f"scontrol requeue {job}")
    first, notice, second = c.output(job).splitlines()
    assert (first, second, c.alive(daemon)) == ("attempt 0", "attempt 1", False) and "DUE TO JOB REQUEUE" in notice
    assert c.attempts(job, "State,ExitCode") == ["REQUEUED|0:0", "COMPLETED|0:0"]
    assert c.acct(f"{job}.batch", "ExitCode", "-D") == ["0:9", "0:0"]


def test_time_limits_hold_without_controller_or_agent_and_can_be_raised(c):
    job = c.running("-t 1 -w node[1-2]", "srun sh -c 'echo $$ > pid-$SLURM_PROCID; exec sleep 600'; echo went on")
    extended = c.running("-t 1 -w node3", c.GATE)
    interactive = c.spawn("srun -t 1 -w node3 sh -c", f"echo $$ > pid-alone; exec {c.SLEEP}")
    alone = c.pid_in("pid-alone")
    c.out(f"scontrol update JobId={extended} TimeLimit=+5")
    # Orders reach a node in their order, so once this has run the new limit has arrived.
    c.finished("-w node3")
    pids = [c.pid_in("pid-0"), c.pid_in("pid-1"), alone]
    for daemon in ("controller", "node1", "node2"):
        c.kill(daemon)
    c.until(lambda: not any(map(c.alive, pids)), timeout=150)
    c.up()
    assert c.reap(interactive) == 143 and "DUE TO TIME LIMIT" in c.read("spawned.log")
    c.open_gate()
    c.shows("sacct -X -n -P -o State", ["TIMEOUT", "COMPLETED", "TIMEOUT", "COMPLETED"])
    assert "went on" not in c.read(f"slurm-{job}.out")


def test_a_killed_srun_takes_its_step_or_job_with_it(c):
    alone = c.spawn("srun sh -c", "echo $$ > alone; exec sleep 600")
    job = c.running("", f"srun sh -c 'echo $$ > inner; exec sleep 600' & echo $! > srun; {c.GATE}; srun echo next")
    waiting = c.spawn("srun -N4 --exclusive true")
    tasks = [c.pid_in("alone"), c.pid_in("inner")]
    c.until(lambda: "queued and waiting" in c.read("spawned.log"))
    waiting.kill()
    alone.kill()
    os.kill(c.pid_in("srun"), signal.SIGKILL)
    c.until(lambda: not any(map(c.alive, tasks)))
    c.open_gate()
    assert c.output(job).endswith("next\n")
    c.wait_empty()


def test_an_srun_that_fails_before_its_launch_frees_its_step(c):
    text = c.batch(
        "", "for bad in '-i absent' '-i /' '-o /dev/null/x'; do srun $bad cat; done; srun --immediate=5 echo next"
    )
    assert [line.split(": ")[2] for line in text.splitlines() if "error" in line] == [
        f"cannot read {c.dir}/absent",
        "cannot read /",
        "cannot open /dev/null/x",
    ]
    assert text.endswith("next\n")


def test_a_job_cannot_reach_the_daemons_own_streams(c):
    c.finished("-w node1 -o /dev/stdout -e /dev/stderr", "head -c 200000 /dev/zero; echo intruder >&2")
    log = (c.home / "log/node1.log").read_text()
    assert "is connected" in log and "intruder" not in log


def test_srun_passes_signals_on_and_needs_two_interrupts(c):
    child = c.spawn(
        "srun -N2 sh -c", "trap 'echo got $SLURM_PROCID' USR1; touch ready-$SLURM_PROCID; while :; do sleep 0.1; done"
    )
    c.becomes(lambda: len(c.files("ready-*")), 2)
    child.send_signal(signal.SIGINT)
    c.until(lambda: "one more within 1 sec" in c.read("spawned.log"))
    child.send_signal(signal.SIGUSR1)
    c.until(lambda: c.read("spawned.log"), lambda text: "got 0" in text and "got 1" in text)
    c.until(lambda: child.send_signal(signal.SIGINT) or child.poll() is not None)
    assert child.returncode in (130, 137, 143)


@pytest.mark.parametrize(
    ("prelude", "status", "state"),
    [(":", 130, "CANCELLED"), ("trap 'sleep 0.2; exit 7' INT", 7, "FAILED"), ("trap '' INT", 143, "CANCELLED")],
)
def test_quit_on_interrupt_lets_the_tasks_act_on_it_before_it_cancels_them(c, prelude, status, state):
    child = c.spawn("srun --quit-on-interrupt sh -c", f"{prelude}; touch up; while :; do sleep 0.1; done")
    c.wait_file("up")
    (job,) = c.queued()
    child.send_signal(signal.SIGINT)
    assert c.reap(child) == status
    c.wait_state(job, state)


def test_output_is_whole_lines_of_any_bytes_and_a_closed_pipe_ends_the_tasks(c):
    lines = c.lines("srun -N4 -n8 sh -c", 'yes "$(printf %0999d $SLURM_PROCID)" | head -n 2000')
    assert sorted(lines) == [f"{rank:0999}" for rank in range(8) for _ in range(2000)]
    (c.dir / "bytes").write_bytes(os.urandom(3 << 20))
    c.out("sh -c", "srun cat < bytes | cmp - bytes")
    assert c.out("sh -c", "srun -N2 yes | head -n 1") == "y\n"


def test_a_job_that_cannot_be_launched_says_why_and_drains_nothing(c):
    c.write("file", "")
    c.refused("sbatch -W -o file/log --wrap true", f"cannot open output file {c.dir}/file/log: Not a directory")
    c.refused("sbatch -W -o log", "cannot execute /no/shell: No such file or directory", stdin="#!/no/shell\n")
    assert "cannot execute /no/shell" in c.read("log")
    c.finished("-o new/dir/log", "echo made")
    assert (c.read("new/dir/log"), c.lines("sinfo -h -o %t")) == ("made\n", ["idle"])


def test_requests_beyond_the_cluster_or_a_limit_are_refused_with_it(c):
    for options, words in {
        "--mem=1T": "needs 1T of memory on one node, but the largest in partition main has 8G",
        "-n 17": "has 17 tasks, but partition main has room for 16",
        "-N 5": "needs 5 nodes, but partition main has 4",
        "-p nowhere": "Invalid partition name specified",
        "-w node9": "Invalid node name specified",
        "-C warpdrive": "Invalid feature specification",
        "-J " + "x" * 2000: "longer than the limit of 1024 bytes",
    }.items():
        c.refused(f"sbatch {options} --wrap true", words)
        c.refused(f"srun {options} true", words)
    c.refused("sbatch -w node[1-999999999] --wrap true", "at most 100000 names")
    c.refused("sbatch /dev/zero", "longer than the limit")
    assert c.lines("sacct -n") == []


def test_a_users_text_stays_text(c):
    job = c.held("", env={"SBATCH_JOB_NAME": "a\x1b[2J\nJobState=X"})
    for command in ("squeue -h -o %j", f"sacct -n -P -o JobName -j {job}", f"scontrol -o show job {job}"):
        (line,) = c.lines(command)
        assert r"a\u{1b}[2J\nJobState=X" in line


def test_an_empty_filter_cancels_nothing(c):
    job = c.held()
    for option in ("--user=", "--partition=", "--nodelist=", "--state=", "''", "--me ''"):
        assert c.run(f"scancel {option}").rc != 0
    assert c.queued() == [job]


def test_jobs_get_locked_memory_and_nothing_else_of_whoever_started_the_cluster(local):
    hard = resource.getrlimit(resource.RLIMIT_MEMLOCK)[1]
    local.out(
        "bash -c", f"ulimit -S -l 0; trap '' INT HUP; exec 9< /dev/null; PRIVATE=1 drover local up --dir {local.home}"
    )
    shown = local.lines(
        "srun sh -c",
        "ulimit -l; echo ${PRIVATE:-unset} ${DROVER_TOKEN:-unset}; ls /proc/$$/fd; exec grep -E 'Sig(Ign|Blk)' /proc/self/status",
    )
    assert shown[0] in ("unlimited", str(hard // 1024))
    assert shown[1:5] == ["unset unset", "0", "1", "2"]
    assert [int(line.split()[1], 16) & 0x7FFFFFFF for line in shown[5:]] == [0, 0]


def test_two_ranks_measure_ucx_latency(c):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    client = (
        f"until ucx_perftest 127.0.0.1 -p {port} -t tag_lat -s 8 -n 200 -w 20 -f -v > latency.csv; do sleep 0.1; done"
    )
    c.write("rank.sh", f'if [ "$SLURM_PROCID" = 0 ]; then ucx_perftest -p {port}; else {client}; fi')
    c.finished("-N2", "srun -K sh rank.sh", env={"UCX_TLS": "tcp", "UCX_NET_DEVICES": "lo"})
    assert any(line.strip().startswith("200,") for line in c.read("latency.csv").splitlines())
