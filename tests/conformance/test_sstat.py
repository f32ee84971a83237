"""sstat: what running steps have used so far."""

import re

HOG = """import os, time
rank = int(os.environ["SLURM_PROCID"])
ballast = bytearray((20 + 60 * rank) << 20)
open(f"pid{rank}", "w").write(f"{os.getpid()}\\n")
time.sleep(600)
"""


def job_with_a_step(c):
    """Its task 1, on node3, holds more memory than task 0."""
    job = c.running("-w node[2-3] -n2", f"srun python3 {c.write('hog.py', HOG)}")
    return job, [c.until(lambda rank=rank: c.read(f"pid{rank}")).strip() for rank in (0, 1)]


def test_memory_of_the_first_step(c):
    job, _ = job_with_a_step(c)
    (row,) = c.lines(f"sstat -n -P --noconvert -j {job} -o JobID,NTasks,MaxRSSNode,MaxRSSTask,MaxRSS,AveRSS")
    *where, most, mean = row.split("|")
    assert where == [f"{job}.0", "2", "node3", "1"]
    assert 80 << 20 < int(most) < 160 << 20 and 50 << 20 < int(mean) < int(most)
    assert re.fullmatch(r"\d+[KM]\|00:00:0\d\|\n", c.out(f"sstat -n -p --fields=maxrss,avecpu {job}"))


def test_choice_of_steps(c):
    job, _ = job_with_a_step(c)
    assert c.lines(f"sstat -n -P -o JobID --allsteps -j {job}") == [f"{job}.batch", f"{job}.0"]
    assert c.lines(f"sstat -n -P -o JobID -j {job}.batch,{job}.0") == [f"{job}.batch", f"{job}.0"]
    assert f"StepId={job}.7 not found running" in c.run(f"sstat -j {job}.7").err


def test_process_ids(c):
    job, pids = job_with_a_step(c)
    rows = [line.split("|") for line in c.lines(f"sstat -P -i -j {job}.0")]
    assert [row[:2] for row in rows] == [["JobID", "Nodelist"], [f"{job}.0", "node2"], [f"{job}.0", "node3"]]
    assert all(pid in row[2].split(",") for pid, row in zip(pids, rows[1:], strict=True))


def test_default_layout(c):
    job = c.running()
    header, rule, row = c.lines(f"sstat -j {job}.batch")
    assert header.startswith("JobID         MaxVMSize  MaxVMSizeNode  MaxVMSizeTask  AveVMSize     MaxRSS MaxRSSNode ")
    assert (len(header), len(rule.split()), len(row)) == (len(rule), 47, len(rule))
    assert set(header.split()) < set(c.out("sstat -e").split())


def test_nothing_to_measure(c):
    waiting = c.held()
    c.refused(f"sstat -j {waiting}", f"no steps running for job {waiting}", rc=0)
    c.refused(f"sstat -j {c.UNKNOWN_JOB}", f"couldn't get steps for job {c.UNKNOWN_JOB}", rc=0)
    c.refused("sstat", "You didn't give me any jobs to stat")
    c.refused("sstat -j banana", "Bad job/step specified")
    c.refused(f"sstat -j {waiting} -o Flavour", "Invalid field requested")
