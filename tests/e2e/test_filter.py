"""The submit filter: a program that edits or rejects jobs."""

import json


CONFIG = 'submit_filter = "{}"\nsubmit_filter_timeout = "{}"\n[partition.long]\nnodes = "node4"\n'


def with_filter(local, text, name="filter", timeout="15s"):
    local.write(name, f"#!/bin/sh\ncd {local.dir}\n{text}\n", executable=True)
    return local.up(config=CONFIG.format(local.dir / name.split("/")[0], timeout))


def test_it_reads_the_job_and_edits_it(local):
    c = with_filter(local, "cat > seen; env > env; echo Partition=long; echo 'Comment=two words'; echo moved >&2")
    result = c.run("sbatch --parsable -J a -t 90 -n2 --mem=1G --gres=gpu:1 -a 1-2 -H --wrap hostname")
    assert result.rc == 0 and "moved" in result.err
    seen = json.loads(c.read("seen"))
    c.has(seen, event="submit", id=None, user=c.user, name="a", partition=None, time_limit=90, array="1-2")
    c.has(seen, tasks=2, memory_per_node=1024, memory_per_cpu=None, gpus_per_node=1, is_batch=True)
    assert seen["script"].endswith("hostname\n")
    c.has(c.parse_env(c.read("env")), SLURM_JOB_USER=c.user, SLURM_SCRIPT_CONTEXT="job_submit", SLURM_JOB_ID=None)
    assert c.queue(result.out.strip(), "%P|%k|%r|%K") == "long|two words|JobHeldUser|1-2"

    result = c.run("srun printenv SLURMD_NODENAME")
    assert result.out == "node4\n" and "moved" in result.err
    c.has(json.loads(c.read("seen")), is_batch=False, script=None)


def test_it_rejects_with_a_message(local):
    c = with_filter(local, "grep -q '\"account\":null' || exit 0; echo 'Name an account with -A' >&2; exit 1")
    for command in ("sbatch --wrap true", "sbatch --test-only --wrap true", "srun true", "drover salloc true"):
        c.refused(command, "Name an account with -A")
    assert c.queued() == []
    c.finished("-A physics")


def test_each_program_of_a_directory_sees_the_edits_before_it(local):
    local.write("filters/20-look", f"#!/bin/sh\ncat > {local.dir}/seen; echo Priority=0\n", executable=True)
    c = with_filter(local, "echo TimeLimit=5", "filters/10-limit")
    assert c.queue(c.submit(), "%l %T") == "5:00 PENDING"
    c.has(json.loads(c.read("seen")), time_limit=5)


def test_a_broken_filter_lets_no_job_in(local):
    c = with_filter(local, ". ./behaviour", timeout="2s")
    for behaviour, words in {
        "kill -SEGV $$": "was killed by signal 11",
        "sleep 600 & echo $! > child; wait": "did not finish in 2s",
        "echo hello": "'hello' is not Key=value",
        "echo Partiton=long": "Partiton",
        "echo TimeLimit=soon": "'soon'",
        "head -c 3000000 /dev/urandom": "The submit filter is broken",
        "echo Partition=nowhere": "invalid partition",
        "exit 1": "it gave no reason",
    }.items():
        c.write("behaviour", behaviour)
        assert len(c.refused("sbatch --wrap true", words).err) < 1000
    c.until(lambda: not c.alive(c.pid_in("child")))
    (c.dir / "filter").unlink()
    c.refused("sbatch --wrap true", "No such file")
    assert "submit_filter: there is no executable file" in c.run("scontrol reconfigure").err
    assert c.queued() == []


def test_a_slow_filter_holds_up_only_its_own_submission(local):
    c = with_filter(local, f'[ "$SLURM_JOB_NAME" != slow ] || {{ echo >> calls; {local.GATE}; }}')
    slow = c.spawn("sbatch -J slow -H --wrap true")
    c.wait_file("calls")
    c.finished()
    c.open_gate()
    assert c.reap(slow) == 0 and c.lines("squeue -h -o %j") == ["slow"] and c.read("calls") == "\n"
