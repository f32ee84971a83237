"""sacct: which jobs and steps it lists."""

import os
import time
import uuid
from datetime import datetime, timedelta


def ids(c, options):
    return c.lines(f"sacct -n -P -o JobID {options}")


def later(instant, seconds):
    return (datetime.fromisoformat(instant) + timedelta(seconds=seconds)).isoformat()


def test_one_step(c):
    job = c.finished("", "srun true; srun true")
    c.wait_acct(job, "State", ["COMPLETED"] * 4, options="")
    assert ids(c, f"-j {job}.1") == [f"{job}.1"]
    assert ids(c, f"-j {job}.batch,{job}.0") == [f"{job}.batch", f"{job}.0"]
    assert ids(c, f"-j {job}.9") == []
    assert ids(c, f"-j {job}.1 -X") == [job]


def test_what_submitit_asks(c):
    plain, array = c.finished(), c.submit("-a 0-1 -w node2")
    c.becomes(
        lambda: [
            line for line in c.lines(f"sacct -o JobID,State --parsable2 -j {plain} -j {array}") if "." not in line
        ],
        ["JobID|State", f"{plain}|COMPLETED", f"{array}_0|COMPLETED", f"{array}_1|COMPLETED"],
    )
    assert ids(c, f"-j {array}_1") == [f"{array}_1", f"{array}_1.batch"]
    assert ids(c, f"-j {array}.batch") == [f"{array}_0.batch", f"{array}_1.batch"]


def test_waiting_elements_keep_their_throttle(c):
    array = c.held("-a 2-5%2")
    c.wait_acct(array, "JobID,JobIDRaw", [f"{array}_[2-5%2]|{array}"])


def test_what_snakemake_asks(c):
    name = str(uuid.uuid4())
    good, bad = c.submit(f"-J {name}"), c.submit(f"-J {name}", "false")
    since = (datetime.now() - timedelta(days=2)).strftime("%Y-%m-%dT%H:00")
    c.shows(
        f"sacct -X --parsable2 --clusters all --noheader --format=JobIdRaw,State --starttime {since} --endtime now "
        f"--name {name}",
        [f"{good}|COMPLETED", f"{bad}|FAILED"],
    )
    assert c.out(f"sacct -j {bad}.0 --format=Reason --noheader") == ""
    assert c.out(f"sacct -j {good} -n -X -o nodelist%-256") in [f"{node:256} \n" for node in c.NODES]
    c.refused(f"sacct -nu {c.user} -o Account%256 | tail -1", "invalid option")


def test_jobs_that_were_never_eligible_must_be_named(c):
    name = str(uuid.uuid4())
    held, deferred, done = c.held(f"-J {name}"), c.submit(f"-J {name} --begin=now+1hour"), c.finished(f"-J {name}")
    c.wait_acct(f"{held},{deferred},{done}", "State", ["PENDING", "PENDING", "COMPLETED"])
    c.becomes(lambda: ids(c, f"-X --name {name}"), [done])
    assert ids(c, f"-X --name {name} -E now+2hours") == [deferred, done]
    assert ids(c, f"-X -j {held} -s PD") == []


def test_a_state_alone_means_now(c):
    name = str(uuid.uuid4())
    done, busy = c.finished(f"-J {name}"), c.running(f"-J {name} --exclusive -w node1")
    waiting = c.submit(f"-J {name} -w node1")
    c.wait_acct(f"{done},{busy},{waiting}", "State", ["COMPLETED", "RUNNING", "PENDING"])
    c.until(lambda: c.acct(done, "End")[0] < datetime.now().isoformat(timespec="seconds"))
    assert [ids(c, f"-X --name {name} -s {state}") for state in ("cd", "R", "pending")] == [[], [busy], [waiting]]
    assert ids(c, f"-X --name {name} -s CD -S now-1hour") == []
    assert ids(c, f"-X --name {name} -s CD,PD -S now-1hour -E now")[0] == done
    assert ids(c, f"-X -j {done} -s CD") == [done]


def test_time_window(c):
    job = c.finished("", "sleep 3; srun true")
    c.wait_acct(job, "State", ["COMPLETED"] * 3, options="")
    start, end = c.acct(job, "Start,End")[0].split("|")
    window = f"-S {later(start, 1)} -E {later(start, 2)}"
    assert ids(c, f"-j {job} {window}") == [job, f"{job}.batch"]
    assert [ids(c, f"-X -j {job} {window} -s {state}") for state in ("R", "CD", "PD")] == [[job], [], []]
    assert c.acct(job, "Start,End,Elapsed", f"-X -T {window}") == [f"{later(start, 1)}|{later(start, 2)}|00:00:01"]
    assert ids(c, f"-j {job} -E {later(start, -600)}") == []
    assert ids(c, f"-j {job} -S {later(end, 1)} -E now+1hour") == []


def test_filters_by_size_and_place(c):
    small, wide = c.submit("-t 5 -w node1"), c.submit("-t 60 -w node[2-3] -n4 --wckey=wide", "srun true")
    both = f"{small},{wide}"
    c.wait_acct(both, "State", ["COMPLETED"] * 5, options="")
    c.wait_acct(both, "TimelimitRaw,NNodes", ["5|1", "60|2"])
    for options, expected in {
        "-i 2": [wide],
        "--nnodes=1-2": [small, wide],
        "-I 3-8": [wide],
        "-k 5": [small],
        "-k 10 -K 2:00:00": [wide],
        "-N node[3-4]": [wide],
        "-W wide": [wide],
        "-r other": [],
        "-A other": [],
        f"-g {os.getgid()} --uid {os.getuid()} -L": [small, wide],
        "-a -M local": [small, wide],
        "-M elsewhere": [],
    }.items():
        assert ids(c, f"-X -j {both} {options}") == expected, options
    assert ids(c, f"-j {both} -N node3") == [wide, f"{wide}.0"]


def test_requeued_attempts(c):
    job = c.running("--requeue")
    began = time.time()
    c.until(lambda: time.time() > began + 1)  # Slurm tells attempts apart by the second in which they were queued.
    c.out(f"scontrol requeuehold {job}")
    c.wait_acct(job, "State", ["REQUEUED", "PENDING"], "-X -D")
    assert c.acct(job, "State") == ["PENDING"]


def test_bad_requests(c):
    c.refused("sacct -j banana", "Bad job/step specified")
    c.refused("sacct -s asleep", "unrecognized job state value")
    c.refused("sacct -s CG", "not supported / accounted")
    c.refused("sacct -u no-such-user", "Invalid user id")
    c.refused("sacct -g no-such-group", "Invalid group id")
    c.refused("sacct -S soon", "Invalid time specification")
    c.refused("sacct -S now -E now-1hour", "requested is after end time")
    c.refused("sacct 12", "Unknown arguments")
    c.refused("sacct --batch-script", "'-j' option")
    c.refused("sacct -B --env-vars -j 1", "mutually exclusive")


def test_verbose_names_the_window(c):
    assert "Jobs RUNNING in the time window from" in c.run("sacct -v -s R").err
