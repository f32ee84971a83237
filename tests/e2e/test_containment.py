"""Jobs on nodes without cgroups are still held to their memory. tests/lab has the same under cgroups."""

import json
import os
import re
import subprocess
import sys

import pytest

OOM = "OUT_OF_MEMORY"
PYTHON = f"{sys.executable} -S"


def holding(megabytes, then="import time; time.sleep(600)"):
    return f"{PYTHON} -c 'data = bytes([1]) * ({megabytes} << 20); {then}'"


@pytest.fixture
def local(local):
    local.env["DROVER_CGROUP"] = "none"
    return local


@pytest.mark.parametrize("child", [holding(200), holding(200, "pass")], ids=["lasting", "short-lived"])
def test_case_7_a_child_that_runs_out_of_memory_is_not_hidden_by_its_script(c, child):
    waiting = c.spawn("sbatch -W -H --mem=50M -o out --wrap", f"{child}; echo incomplete; exit 0")
    job = c.until(c.queued)[0]
    after_ok, after_failure = c.submit(f"-d afterok:{job}"), c.submit(f"-d afternotok:{job}")
    c.out(f"scontrol release {job}")
    assert c.reap(waiting) == 1 and f"job {job} ended as {OOM}" in c.read("spawned.log")

    c.has(c.job(job), JobState=OOM, Reason="OutOfMemory", ExitCode="0:125")
    assert c.acct(job, "JobID,State,ExitCode", "") == [f"{job}|{OOM}|0:125", f"{job}.batch|{OOM}|0:125"]
    assert c.lines("sacct -X -n -P -s oom -S now-1hours -E now -o JobID") == c.lines("squeue -h -t OOM -o %i") == [job]
    assert "incomplete" in c.read("out")
    assert re.search(f"slurmstepd: error: (Detected 1 oom_kill event|Exceeded job).* StepId={job}.batch", c.read("out"))
    c.wait_pending(after_ok, "DependencyNeverSatisfied")
    c.wait_state(after_failure, "COMPLETED")
    why = c.out(f"drover why {job}")
    assert "ran out of memory" in why and "It was given 50M" in why and "--mem" in why


@pytest.mark.parametrize("option", ["--mem=0", "--mem-per-cpu=0", "--mem-per-gpu=0"])
def test_asking_for_no_memory_books_all_of_it(c, option):
    job = c.finished(f"-G1 {option}")
    assert c.parse_tres(c.acct(job, "AllocTRES")[0])["mem"] == "8G"


def test_srun_names_the_task_that_ran_out(c):
    result = c.run("srun -N2 --mem=50M sh -c", f"[ $SLURM_PROCID = 0 ] || {holding(200)}")
    assert result.rc == 1
    assert "srun: error: node2: task 1: Out Of Memory" in result.err and "task 0" not in result.err
    assert "Detected 1 oom_kill event in StepId=1.0. Some of the step tasks have been OOM Killed." in result.err
    c.wait_acct("1", "State,ExitCode", [f"{OOM}|0:125"] * 2, "")


def test_a_step_is_held_to_its_own_memory_and_its_end_is_the_jobs(c):
    script = f"srun --mem=200M {holding(100, 'pass')} && srun --mem=50M {holding(100)}; exit 0"
    job = c.finished("--mem=1G", script, state=OOM)
    assert c.acct(job, "State", "") == [OOM, "COMPLETED", "COMPLETED", OOM]


def test_processes_count_together_and_the_largest_is_killed(c):
    small = holding(40, 'open("held", "w"); import time; time.sleep(600)')
    script = f"{small} & until [ -e held ]; do sleep 0.1; done; {holding(80)}; kill -0 $! && echo the other lives"
    job = c.finished("--mem=110M -o out", script, state=OOM)
    assert "the other lives" in c.read("out") and f"Detected 1 oom_kill event in StepId={job}.batch" in c.read("out")


INNOCENT = {
    "workers that share their parent's pages": """
data = bytes([1]) * (60 << 20)
for _ in range(5):
    if os.fork() == 0:
        time.sleep(1.5)
        os._exit(0)
for _ in range(5):
    os.wait()""",
    "a child that borrows them until it can exec": """
data = bytes([1]) * (60 << 20)
os.mkfifo("fifo")
os.system("(sleep 1.5; : > fifo) &")
os.waitpid(os.posix_spawn("/bin/true", ["true"], {}, file_actions=[(os.POSIX_SPAWN_OPEN, 0, "fifo", 0, 0)]), 0)""",
    "a mapped file": """
with open("sparse", "w+b") as file:
    file.truncate(200 << 20)
    pages = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
    sum(pages[at] for at in range(0, 200 << 20, 4096))
    time.sleep(1.5)""",
}


def test_pages_that_are_shared_or_a_files_kill_nobody(c):
    programs = [c.write(f"{n}.py", f"import mmap, os, time{text}") for n, text in enumerate(INNOCENT.values())]
    for job in [c.submit("--mem=100M", f"{PYTHON} {program}") for program in programs]:
        assert c.output(job) == ""


def test_running_out_of_memory_is_mailed_and_never_blamed_on_a_node(local):
    local.write("mail", f'#!/bin/sh\necho "$2" >> {local.dir}/subjects\n', executable=True)
    local.port("node1")
    local.port("node2")
    c = local.up("--nodes=2", config=f"mail_program = '{local.dir}/mail'\n[health]\nevict_after = '1h'")
    job = c.running("-N2 --mem=50M --mail-type=FAIL", f"{c.GATE}; srun {holding(200)}")
    c.pull_cable("node2")
    c.becomes(lambda: c.node_state("node2"), "draining")
    c.open_gate()
    c.wait_state(job, OOM)
    assert c.attempts(job, "State") == [OOM]
    assert re.fullmatch(
        rf"Slurm Job_id={job} Name=wrap Failed, Run time \S+, {OOM}\n", c.until(lambda: c.read("subjects"))
    )


def test_health_says_what_is_in_force_and_memory_can_be_left_unlimited(local):
    c = local.up("--nodes=2", config="")
    why = "the agent was started with --cgroup=none"
    summary = "affinity and watching processes (enforces memory)"
    assert f"Containment on node[1-2]: {summary}; {why}\n" in c.out("drover health")
    assert f"Containment: {summary}\n  No cgroups: {why}.\n  Run the agent in" in c.out("drover health node1")

    c.write("drover.toml", "[containment]\nmemory = false")
    c.out("scontrol reconfigure")
    c.has(
        json.loads(c.out("drover health node1 --json"))["containment"], method="watch", enforces=[], why_no_cgroup=why
    )
    c.finished("--mem=50M", holding(200, "import time; time.sleep(0.5)"))


def test_a_cgroup_that_is_named_and_cannot_be_used_stops_the_agent(local):
    (local.dir / "plain").mkdir()
    for name, words in {"plain": "is not a cgroup of version 2", "missing": "cannot open"}.items():
        local.refused(
            f"drover local up --dir {local.home} --nodes 1", words, env={"DROVER_CGROUP": f"{local.dir}/{name}"}
        )
    assert local.files("plain/*") == []
    local.refused("drover agent --cgroup=yes", "expected auto, own, none, or a directory", rc=2)


@pytest.fixture
def private(local):
    if subprocess.run(["unshare", "--mount", "true"], check=False).returncode != 0:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("cannot make a mount namespace")
    local.store = local.dir.parent / "store"
    config = f"[containment]\nprivate_tmp = true\nprivate_tmp_dir = '{local.store}'"
    return local.up("--nodes=2", config=config)


def test_a_jobs_steps_share_a_tmp_that_nobody_else_sees(private):
    c, name = private, f"drover-test-{os.getpid()}"
    files, output = f"/tmp/{name} /dev/shm/{name}", f"/tmp/{name}.out"
    steps = f"srun -w node1 -N1 cat {files}; srun -w node2 -N1 cat {files} 2>/dev/null; sbcast note /tmp/copy"
    c.write("note", "sent\n")
    # The private /tmp hides the commands on the submitter's PATH, and the next may be Slurm's.
    steps = f"PATH={c.home}/node1/bin:$PATH; {steps}"
    script = f"echo mine | tee {files} >/dev/null; {steps}; srun cat /tmp/copy; touch ready; {c.GATE}"
    try:
        job = c.submit(f"-N2 -o {output}", script)
        c.wait_file("ready")
        assert c.read(output).splitlines() == ["mine", "mine", "sent", "sent"]
        assert not any(map(os.path.exists, files.split()))
        assert c.run(f"srun -w node1 cat {files}").out == ""
        c.open_gate()
        c.wait_state(job, "COMPLETED")
        c.becomes(lambda: os.listdir(c.store), [])
    finally:
        (c.dir / output).unlink(missing_ok=True)


def test_a_private_tmp_goes_even_if_its_shepherd_is_killed(private):
    job = private.running("-w node1 --no-requeue", f"touch /tmp/left; {private.SLEEP}")
    private.until(lambda: list(private.store.glob("*/tmp/left")))
    os.kill(private.shepherds("node1")[0], 9)
    private.wait_state(job, "NODE_FAIL")
    assert os.listdir(private.store) == []
