"""The commands that well-known clients run, written as they write them, and what they read in return."""

import os
import re
import sys
from datetime import datetime, timedelta

import pytest

UNIT, RECORD = "\x1f", "\x1e"


def script(*lines, directives=()):
    return "\n".join(["#!/bin/bash", *(f"#SBATCH {directive}" for directive in directives), *lines, ""])


def first_host(c, node_list):
    return c.lines("scontrol show hostnames", node_list)[0]


def task_environments(c, options, srun="srun"):
    """The environment of each task of a batch job's step, in the order of their ranks."""
    job = c.finished(options, f"{srun} sh -c 'env > task-$SLURM_PROCID'")
    return job, [c.parse_env(c.read(name)) for name in c.files("task-*")]


class TestNextflow:
    def submit(self, c, *directives, body="true", stdin=False):
        usual = ["-J nf-align_(1)", f"-o {c.dir}/.command.log", "--no-requeue", "--signal B:USR2@30"]
        text = script(body, directives=[*usual, *directives])
        answer = c.out("sbatch", stdin=text) if stdin else c.out("sbatch", c.write(".command.run", text))
        return re.fullmatch(r"Submitted batch job (\d+)\n", answer)[1]

    def states(self, c, options=""):
        return dict(c.table(f"squeue --noheader -o '%i %t' -t all {options} -u {c.user}"))

    def test_directives(self, c):
        job = self.submit(c, "-c 2", "-t 01:30:00", "--mem 3072M", "-p main", body=f"echo began; {c.SLEEP}")
        c.becomes(lambda: c.read(".command.log"), "began\n")
        assert c.queue(job, "%j|%C|%l|%m|%P") == "nf-align_(1)|2|1:30:00|3G|main"
        assert c.lines(f"squeue -h -j {job} -O Requeue:") == ["0"]

    def test_script_on_standard_input_with_an_account(self, c):
        job = self.submit(c, "-c 2", "--mem-per-cpu 500M", f"-A {c.user}", body="echo $SLURM_MEM_PER_CPU", stdin=True)
        c.wait_state(job, "COMPLETED")
        assert (c.read(".command.log"), c.queue(job, "%a")) == ("500\n", c.user)

    def test_polling_sees_jobs_to_their_end(self, c):
        good, bad, busy = self.submit(c), self.submit(c, body="exit 1"), self.submit(c, body=c.SLEEP)
        waiting = self.submit(c, f"-d afterok:{busy}")
        expected = {good: "CD", bad: "F", busy: "R", waiting: "PD"}
        c.until(lambda: self.states(c, "-p main"), lambda states: expected.items() <= states.items())
        c.out("scancel", waiting, busy)
        c.until(lambda: self.states(c), lambda states: states[waiting] == states[busy] == "CA")

    def test_array_elements(self, c):
        array = self.submit(c, "--array 0-2", body=f"touch began-$SLURM_ARRAY_TASK_ID; {c.GATE}")
        c.becomes(lambda: c.files("began-*"), ["began-0", "began-1", "began-2"])
        c.out("scancel", f"{array}_1")
        c.open_gate()
        c.becomes(lambda: [self.states(c)[f"{array}_{n}"] for n in range(3)], ["CD", "CA", "CD"])


TRAINER = """
import os, signal, subprocess, sys, time

def checkpoint(*_):
    array = os.environ.get("SLURM_ARRAY_JOB_ID")
    job = f"{array}_{os.environ['SLURM_ARRAY_TASK_ID']}" if array else os.environ["SLURM_JOB_ID"]
    status = subprocess.call(["scontrol", "requeue", job])
    with open("draft", "w") as file:
        file.write(str(status))
    os.rename("draft", "requeued")
    sys.exit()

if "SLURM_RESTART_COUNT" in os.environ:
    sys.exit()
signal.signal(signal.SIGTERM, lambda *_: None)
signal.signal(signal.SIGUSR1, checkpoint)
open("training", "w").close()
time.sleep(600)
"""


class TestLightning:
    def test_ranks_and_rendezvous(self, c):
        job, tasks = task_environments(c, "-J train --nodes=2 --ntasks-per-node=2 --signal=SIGUSR1@90 -t 10")
        for task in tasks:
            c.has(task, SLURM_NTASKS="4", SLURM_NTASKS_PER_NODE="2", SLURM_NNODES="2", SLURM_JOB_ID=job)
            c.has(task, SLURM_JOB_NAME="train", SLURM_ARRAY_JOB_ID=None, SLURM_NODELIST=tasks[0]["SLURM_NODELIST"])
        places = [(task["SLURM_PROCID"], task["SLURM_NODEID"], task["SLURM_LOCALID"]) for task in tasks]
        assert places == [("0", "0", "0"), ("1", "0", "1"), ("2", "1", "0"), ("3", "1", "1")]
        assert first_host(c, tasks[0]["SLURM_NODELIST"]) == tasks[0]["SLURMD_NODENAME"]

    def test_it_stays_inactive_where_no_tasks_were_asked_for(self, c):
        c.has(c.batch_env("-c2"), SLURM_NTASKS=None, SLURM_NTASKS_PER_NODE=None)
        assert c.lines("srun bash -c 'echo $SLURM_JOB_NAME'") == ["bash"]
        assert c.lines("salloc -n2 printenv SLURM_JOB_NAME")[-1:] == ["interactive"]

    @pytest.mark.parametrize("array", ["", "--array=3"])
    def test_a_task_requeues_its_own_job(self, c, array):
        c.write("trainer.py", TRAINER)
        job = c.submit(f"--signal=SIGUSR1@90 -t 10 {array}", f"srun {sys.executable} trainer.py")
        c.wait_file("training")
        c.out(f"scancel --signal=USR1 {job}")
        c.becomes(lambda: c.read("requeued"), "0")
        c.shows(f"squeue -h -t all -j {job} -O RestartCnt:", ["1"])


class TestJax:
    def test_ranks_coordinator_and_gpus(self, c):
        job, tasks = task_environments(c, "--nodes=2 --ntasks-per-node=2 --gres=gpu:2")
        assert [task["SLURM_PROCID"] + task["SLURM_LOCALID"] for task in tasks] == ["00", "11", "20", "31"]
        for task in tasks:
            c.has(task, SLURM_JOB_ID=job, SLURM_NTASKS="4", CUDA_VISIBLE_DEVICES="0,1")
            assert first_host(c, task["SLURM_STEP_NODELIST"]) == tasks[0]["SLURMD_NODENAME"]

    def test_the_coordinator_of_a_narrower_step_is_in_that_step(self, c):
        _, (task,) = task_environments(c, "-w node[1-2]", "srun -N1 -n1 -w node2")
        c.has(task, SLURM_STEP_NODELIST="node2", SLURM_NTASKS="1")

    def test_it_stays_inactive_in_the_batch_script(self, c):
        c.has(c.batch_env("-n2"), SLURM_STEP_NODELIST=None)


@pytest.mark.parametrize("cluster", ["", "-M local"])
class TestOpenOnDemand:
    JOB_FIELDS = """Account JobID BatchHost MinCpus NumCPUs MinTmpDisk NumNodes EndTime Dependency Feature ArrayJobID
        GroupName GroupID OverSubscribe Sockets JobArrayID Cores Name Threads Comment ArrayTaskID TimeLimit TimeLeft
        MinMemory TimeUsed ReqNodes NodeList Command Contiguous QOS Partition PriorityLong Reason StartTime
        StateCompact State UserName UserID Reservation SubmitTime WCKey Licenses ExcNodes CoreSpec Nice SchedNodes SCT
        WorkDir tres-alloc tres-per-node""".split()
    HISTORY_FIELDS = """User Group JobId JobName Elapsed ReqMem AllocCPUS ReqCPUS Timelimit State TotalCPU MaxRSS
        Partition Submit Start End ReqTRES""".split()
    ENV = {"SLURM_TIME_FORMAT": "%Y-%m-%dT%H:%M:%S%z"}
    TIME = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d[+-]\d{4}"

    def submit(self, c, cluster, options, body="true", **kw):
        answer = c.out(f"sbatch {options} --parsable {cluster}", stdin=script(body), **kw)
        assert re.fullmatch(r"\d+;local\n" if cluster else r"\d+\n", answer)
        return answer.strip().split(";")[0]

    def squeue(self, c, cluster, options):
        fields = "".join(f"{field}:{UNIT}," for field in self.JOB_FIELDS)
        return c.run(f"squeue --all --states=all --noconvert -O {fields} {options} {cluster}", env=self.ENV)

    def jobs(self, c, cluster, options):
        result = self.squeue(c, cluster, options)
        # Slurm 22.05 has no ExcNodes, and leaves its column empty.
        assert result.rc == 0 and all(line.endswith(": ExcNodes") for line in result.err.splitlines())
        header, *rows = result.out.removeprefix("CLUSTER: local\n" if cluster else "").split("\n")[:-1]
        assert header.endswith(UNIT) and header.count(UNIT) == len(self.JOB_FIELDS)
        return [dict(zip(self.JOB_FIELDS, row.split(UNIT)[:-1], strict=True)) for row in rows]

    def test_a_held_job_with_every_option(self, c, cluster):
        c.reserve("class", "Nodes=node4 StartTime=now Duration=600")
        first, second = c.held(), c.held()
        begin = (datetime.now() + timedelta(hours=1)).isoformat(timespec="seconds")
        options = (
            f"-H --no-requeue -D {c.dir} -J sys/dashboard -i /dev/null -o out.log -e err.log -p main -A {c.user} "
            f"-t 01:00:00 -a 1-3 -n 2 --qos normal --reservation class --priority 5 --begin {begin} "
            f"--mail-user me@example.org --mail-type BEGIN,END --gpus-per-node 1 --export NONE "
            f"-d after:{first},afterok:{first}:{second},afternotok:{first},afterany:{second}"
        )
        array = self.submit(c, cluster, options)
        (job,) = self.jobs(c, cluster, f"-j {array}")
        c.has(job, Account=c.user, JobID=array, ArrayJobID=array, JobArrayID=f"{array}_[1-3]", ArrayTaskID="1-3")
        c.has(job, Name="sys/dashboard", StateCompact="PD", State="PENDING", Reason="JobHeldUser", NumCPUs="2")
        c.has(job, TimeLimit="1:00:00", TimeUsed="0:00", QOS="normal", Reservation="class", WorkDir=str(c.dir))
        c.has(job, Comment="(null)", Feature="(null)", Licenses="(null)", NodeList="", BatchHost="n/a")
        assert job["StartTime"].startswith(begin) and f"afterok:{second}(unfulfilled)" in job["Dependency"]
        assert re.fullmatch("gres[:/]gpu:1", job["tres-per-node"])

    def test_hold_release_and_cancel(self, c, cluster):
        blocker = c.held()
        job = self.submit(c, cluster, f"--requeue -n 2 -t 00:10:00 -d afterany:{blocker}", c.SLEEP)
        c.out(f"scontrol hold {job} {cluster}")
        assert self.jobs(c, cluster, f"-j {job}")[0]["Reason"].startswith("JobHeld")
        c.out(f"scancel {blocker} {cluster}")
        c.out(f"scontrol release {job} {cluster}")
        c.wait_state(job, "RUNNING")
        (row,) = [row for row in self.jobs(c, cluster, f"-u {c.user}") if row["JobID"] == job]
        c.has(row, StateCompact="R", NumCPUs="2", MinMemory="1024M", UserName=c.user, UserID=str(os.getuid()))
        c.has(row, BatchHost=row["NodeList"], **{"tres-alloc": "cpu=2,mem=2G,node=1,billing=2"})
        assert all(re.fullmatch(self.TIME, row[time]) for time in ("SubmitTime", "StartTime", "EndTime"))
        c.out(f"scancel {job} {cluster}")
        c.becomes(lambda: self.jobs(c, cluster, f"-j {job}")[0]["StateCompact"], "CA")

    def test_an_unknown_job_counts_as_finished(self, c, cluster):
        result = self.squeue(c, cluster, f"-j {c.UNKNOWN_JOB}")
        assert result.rc == 1 and "Invalid job id specified" in result.err

    def test_export(self, c, cluster):
        env = {"CHOSEN": "yes", "OTHER": "too"}
        expected = {"NONE": "/", "ALL": "yes/too", "CHOSEN": "yes/", "ALL,CHOSEN": "yes/too"}
        jobs = {how: self.submit(c, cluster, f"--export {how}", "echo $CHOSEN/$OTHER", env=env) for how in expected}
        assert {how: c.output(job).splitlines()[-1] for how, job in jobs.items()} == expected

    def test_cluster_figures(self, c, cluster):
        c.running("-w node2 -c3 --gres=gpu:1")
        assert c.out("sinfo", "-aho %F/%C", *cluster.split()).strip() == "1/3/0/4/3/13/0/16"
        rows = c.table(f"sinfo -ahNO nodehost:100,gres:512,gresused:512,statelong {cluster}")
        assert [(gres, state) for _host, gres, _used, state in rows] == [
            ("gpu:2", state) for state in ("idle", "mixed", "idle", "idle")
        ]
        assert [re.match(r"gpu:(?:\(null\):)?(\d+)", row[2])[1] for row in rows] == ["0", "1", "0", "0"]

    def test_nodes(self, c, cluster):
        _, *records = c.out("sinfo -ho", RECORD + UNIT.join(["%c", "%n", "%f"]), *cluster.split()).split(RECORD)
        nodes = [record.rstrip("\n").split(UNIT) for record in records]
        assert nodes and all((cpus, features) == ("4", "(null)") and host for cpus, host, features in nodes)

    def test_partitions(self, c, cluster):
        (line,) = c.lines(f"scontrol show part -o {cluster}")
        partition = dict(re.fullmatch(r"(\w+)=(.+)", word).groups() for word in line.split())
        c.has(partition, PartitionName="main", AllowAccounts="ALL", AllowQos="ALL", DenyAccounts=None, DenyQos=None)
        c.has(c.parse_tres(partition["TRES"]), cpu="16", mem="32G", node="4")

    def test_accounts(self, c, cluster):
        lines = c.lines(f"sacctmgr -nP show users withassoc format=account,qos where user={c.user} cluster=local")
        assert [line.split("|")[1] for line in lines] == ["normal"] and lines[0].split("|")[0]

    def test_history(self, c, cluster):
        job = c.finished("-J past -n2 --mem=1536M -t 5")

        def history(options):
            command = f"sacct -P --delimiter {UNIT} -n --units G {options} -o {','.join(self.HISTORY_FIELDS)} {cluster}"
            lines = c.out(command, env=self.ENV).split("\n")[:-1]
            return [dict(zip(self.HISTORY_FIELDS, line.split(UNIT), strict=True)) for line in lines]

        c.wait_acct(job, "JobName,State", ["past|COMPLETED", "batch|COMPLETED"], "")
        (row,) = history(f"--allocations --state CD -j {job} -S now-86400 -E now+60")
        c.has(row, User=c.user, JobId=job, JobName="past", ReqMem="1.50G", AllocCPUS="2", ReqCPUS="2", MaxRSS="")
        c.has(row, Timelimit="00:05:00", State="COMPLETED", Partition="main")
        c.has(c.parse_tres(row["ReqTRES"]), cpu="2", mem="1.50G", node="1")
        assert all(re.match(c.TIMESTAMP, row[time]) for time in ("Submit", "Start", "End"))
        assert [row["JobId"] for row in history(f"-j {job}")] == [job, f"{job}.batch"]


class TestJupyterHub:
    def spawn(self, c, *directives):
        usual = [
            f"--output={c.dir}/jupyterhub_slurmspawner_%j.log",
            "--job-name=spawner-jupyterhub",
            f"--chdir={c.dir}",
            "--export=PATH,SLURM_CONF,JUPYTERHUB_API_TOKEN",
            "--get-user-env=L",
        ]
        body = "trap 'echo SIGTERM received' TERM", f"srun sh -c 'echo token $JUPYTERHUB_API_TOKEN$SECRET; {c.SLEEP}'"
        env = {"JUPYTERHUB_API_TOKEN": "abc", "SECRET": "hub's own"}
        answer = c.lines(
            "sbatch --parsable", stdin=script("set -euo pipefail", *body, directives=[*usual, *directives]), env=env
        )
        return answer[-1].split(";")[0]

    def status(self, c, job):
        return c.out(f"squeue -h -j {job} -o '%T %B'").strip()

    def test_a_server_starts_and_stops(self, c):
        c.reserve("course", "Nodes=node3 StartTime=now Duration=600")
        options = "partition=main time=01:00:00 mem=2G gres=gpu:1 cpus-per-task=2 reservation=course"
        job = self.spawn(c, *(f"--{option}" for option in options.split()))
        c.becomes(lambda: self.status(c, job), "RUNNING node3")
        c.until(lambda: c.read(f"jupyterhub_slurmspawner_{job}.log") or "", lambda log: "token abc\n" in log)
        c.out(f"scancel {job}")
        c.becomes(lambda: self.status(c, job), "")

    def test_a_server_that_waits_has_no_host(self, c):
        assert self.status(c, self.spawn(c, "--begin=now+1hour")) == "PENDING n/a"
