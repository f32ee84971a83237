"""sattach, which joins the streams of a running step, and sbcast, which copies a file to a job's nodes."""

import os
import random


def talking_step(c):
    """A step of three tasks on two nodes, each of which has printed a line and prints more when the gate opens."""
    task = f"echo early $SLURM_PROCID; {c.GATE}; echo late $SLURM_PROCID; echo oops >&2; exit 3"
    job = c.submit("-w node[1-2] -n3 --ntasks-per-node=2 -o log", f"srun sh -c '{task}'")
    c.becomes(lambda: (c.read("log") or "").count("early"), 3)
    return job


def test_sattach_replays_follows_and_returns_the_exit_code(c):
    job = talking_step(c)
    everything = c.spawn("sh -c", f"exec sattach -l {job}.0 >out 2>err")
    one = c.spawn("sh -c", f"exec sattach --output-filter=2 {job}.0 >one")
    c.becomes(lambda: [(c.read(name) or "").count("early") for name in ("out", "one")], [3, 1])
    c.open_gate()
    assert (c.reap(everything), c.reap(one)) == (3, 3)
    assert sorted(c.read("out").splitlines()) == [f"{n}: {word} {n}" for n in range(3) for word in ("early", "late")]
    assert "1: oops\n" in c.read("err") and c.read("one") == "early 2\nlate 2\n"
    c.wait_state(job, "FAILED")
    assert c.read("log").count("late") == 3


def test_leaving_sattach_does_not_disturb_the_step(c):
    job = talking_step(c)
    child = c.spawn(f"sattach {job}.0")
    c.becomes(lambda: c.read("spawned.log").count("early"), 3)
    child.kill()
    c.reap(child)
    c.open_gate()
    c.wait_state(job, "FAILED")
    assert (c.read("log").count("late"), c.job(job)["ExitCode"]) == (3, "3:0")


def test_sattach_feeds_the_tasks(c):
    c.spawn("sh -c", "mkfifo quiet; exec srun sh -c 'touch up; read line; echo got $line' <>quiet")
    c.wait_file("up")
    assert c.out(f"sattach {c.queued()[0]}.0", stdin="this\n") == "got this\n"


def test_sattach_layout(c):
    assert c.table(f"sattach --layout {talking_step(c)}.0") == [
        line.split()
        for line in (
            "Job step layout:",
            "3 tasks, 2 nodes (node[1-2])",
            "",
            "Node 0 (node1), 2 task(s): 0 1",
            "Node 1 (node2), 1 task(s): 2",
        )
    ]


def test_sattach_needs_a_running_step(c):
    job = c.running()
    for step in (f"{job}.5", f"{c.UNKNOWN_JOB}.0"):
        c.refused(f"sattach {step}", "Could not get job step info: Invalid job id specified")
    c.refused(f"sattach {c.held()}.0", "Job is pending execution")
    c.refused(f"sattach {job}", "Failed to parse stepid")


def test_sbcast_copies_a_large_file_with_its_mode(c):
    data = random.Random(1).randbytes(9 << 20)
    (c.dir / "source").write_bytes(data)
    (c.dir / "source").chmod(0o751)
    c.write("empty", "")
    c.batch("", f"set -e; sbcast source {c.dir}/copy; sbcast -C -s 1m -F 2 -t 60 source packed; sbcast empty nothing")
    assert [(c.dir / name).read_bytes() == data for name in ("copy", "packed")] == [True, True]
    assert ((c.dir / "copy").stat().st_mode & 0o777, c.read("nothing")) == (0o751, "")


def test_sbcast_replaces_only_by_force_and_keeps_times_on_request(c):
    job = c.running()
    c.write("copy", "older and longer\n")
    os.utime(c.dir / c.write("source", "new\n"), (1e9, 1e9))
    c.refused(f"sbcast -j {job} source copy", "File exists", rc=17)
    assert c.read("copy") == "older and longer\n"
    c.out(f"sbcast -j {job} source copy", env={"SBCAST_FORCE": "1"})
    assert c.read("copy") == "new\n" and (c.dir / "copy").stat().st_mtime > 1e9
    c.out(f"sbcast --force --preserve --jobid={job} source copy")
    assert (c.dir / "copy").stat().st_mtime == 1e9


def test_sbcast_mistakes(c):
    job = c.running()
    c.write("source", "text\n")
    c.refused("sbcast source copy", "Need a job id")
    c.refused(f"sbcast -j {job} source", "Need two file names")
    c.refused(f"sbcast -j {job} source absent/copy", "No such file or directory", rc=2)
    c.refused(f"sbcast -j {job} absent copy", "No such file or directory", rc=255)
    c.refused(f"sbcast -j {c.UNKNOWN_JOB} source copy", "Invalid job id specified", rc=255)
    c.refused(f"sbcast -j {c.held()} source copy", "Job is pending execution", rc=255)
