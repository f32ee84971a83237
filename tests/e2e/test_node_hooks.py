"""The prologs and epilogs that run on a job's nodes: once for the job, and once for each task."""


def with_hooks(local, more="", **hooks):
    for name, text in hooks.items():
        local.write(name, f"#!/bin/sh\ncd {local.dir}\n{text}\n", executable=True)
    return local.up(config="".join(f'{name} = "{local.dir}/{name}"\n' for name in hooks) + more)


def reasons(c):
    return c.lines("sinfo -h -R -o", "%N %E")


def test_they_run_on_each_node_with_the_jobs_variables(local):
    record = "env > $SLURM_SCRIPT_CONTEXT.$SLURMD_NODENAME; echo $SLURM_SCRIPT_CONTEXT >> order"
    c = with_hooks(local, prolog=record, epilog=f"{record}; squeue -h -o %T > state")
    job = c.finished("-N2 --gres=gpu:1 --comment=hi", "srun sh -c 'echo task >> order; false'; exit 3", "FAILED")
    assert c.read("order").split() == ["prolog_slurmd"] * 2 + ["task"] * 2 + ["epilog_slurmd"] * 2
    assert c.read("state") == "COMPLETING\n"
    for node in ("node1", "node2"):
        prolog, epilog = (c.parse_env(c.read(f"{name}_slurmd.{node}")) for name in ("prolog", "epilog"))
        for seen in (prolog, epilog):
            c.has(seen, SLURM_JOB_ID=job, SLURM_JOB_USER=c.user, SLURM_NODELIST="node[1-2]", SLURM_JOB_COMMENT="hi")
            c.has(seen, SLURM_JOB_GPUS="0", CUDA_VISIBLE_DEVICES="0", SLURM_JOB_WORK_DIR=str(c.dir), LC_ALL=None)
        c.has(prolog, SLURM_JOB_EXIT_CODE=None)
        c.has(epilog, SLURM_JOB_EXIT_CODE="768", SLURM_JOB_EXIT_CODE2="3:0", SLURM_JOB_DERIVED_EC="256")


def test_a_directory_runs_forwards_and_a_pattern_backwards(local):
    for name in ("10-a", "20-b", "20-b~", "x"):
        local.write(f"hooks/{name}", f"#!/bin/sh\necho {name} >> {local.dir}/order\n", executable=True)
    local.write("hooks/README", "not a program")
    hooks = local.dir / "hooks"
    c = local.up(config=f'prolog = "{hooks}"\nepilog = "{hooks}/[0-9]*"')
    c.finished("", "echo job >> order")
    assert c.read("order").split() == ["10-a", "20-b", "x", "job", "20-b", "10-a"]

    (c.dir / "order").unlink()
    c.write("drover.toml", "".join(f'{key} = "{hooks}/?0-*"\n' for key in ("controller_prolog", "task_prolog")))
    c.write("drover.toml", c.read("drover.toml") + f'task_epilog = "{hooks}"\ncontroller_epilog = "{hooks}"')
    c.out("scontrol reconfigure")
    c.finished("", "echo job >> order")
    assert c.read("order").split() == ["20-b", "10-a"] * 2 + ["job"] + ["10-a", "20-b", "x"] * 2


def test_a_failed_prolog_drains_its_node_and_holds_the_job(local):
    prolog = "[ $SLURMD_NODENAME != node2 ] || { echo no scratch >&2; exit 1; }"
    c = with_hooks(local, prolog=prolog, epilog="touch epilog.$SLURMD_NODENAME")
    job = c.submit("-N2", "srun touch ran")
    c.wait_pending(job, "launch failed requeued held")
    assert c.read("ran") is None and c.files("epilog.*") == ["epilog.node1", "epilog.node2"]
    assert reasons(c) == ["node2 Prolog error"] and "no scratch" in c.out("drover health node2")
    c.out("scontrol release", job)
    c.wait_state(job, "COMPLETED")

    c.out("scontrol update NodeName=node2 State=RESUME")
    c.finished("-w node2 --no-requeue", state="CANCELLED")
    c.out("scontrol update NodeName=node2 State=RESUME")
    result = c.run("srun -w node2 echo ran")
    assert result.rc != 0 and result.out == "" and "no scratch" in result.err


def test_a_prolog_that_hangs_fails_and_the_job_may_move_on(local):
    prolog = "[ $SLURMD_NODENAME != node1 ] || sleep 600"
    c = with_hooks(local, 'prolog_timeout = "1s"\nhold_on_prolog_failure = false', prolog=prolog)
    job = c.submit("", "echo $SLURMD_NODENAME")
    c.wait_state(job, "COMPLETED", timeout=10 + c.DEADLINE)
    assert c.output(job) == "node2\n" and reasons(c) == ["node1 Prolog error"]


def test_a_cancelled_job_lets_its_prolog_finish_and_has_its_epilog(local):
    c = with_hooks(local, prolog=f"touch began; {local.GATE}; echo prolog >> order", epilog="echo epilog >> order")
    job = c.submit("", "echo job >> order")
    c.wait_file("began")
    c.out("scancel", job)
    assert c.state(job) == "COMPLETING"
    c.open_gate()
    c.wait_state(job, "CANCELLED")
    assert c.read("order").split() == ["prolog", "epilog"] and reasons(c) == []


def test_a_failed_epilog_drains_its_node_and_spares_the_job(local):
    epilog = "case $SLURMD_NODENAME in node1) exit 1;; node2) sleep 600;; esac"
    c = with_hooks(local, 'epilog_timeout = "1s"', epilog=epilog)
    c.finished("-N3")
    assert reasons(c) == ["node[1-2] Epilog error"]


def test_a_hook_outlives_its_agent(local):
    c = with_hooks(local, prolog=f"echo prolog >> order; {local.GATE}", epilog="echo epilog >> order")
    job = c.submit("-w node1", "echo job >> order")
    c.wait_file("order")
    c.kill("node1")
    c.up()
    c.open_gate()
    c.wait_state(job, "COMPLETED")
    assert c.read("order").split() == ["prolog", "job", "epilog"]


def test_a_task_prolog_edits_the_environment_of_each_task(local):
    prolog = 'echo "export PLACE=rank $SLURM_PROCID"; echo unset GONE; echo print $SLURM_SCRIPT_CONTEXT; echo noise'
    epilog = "echo $SLURM_SCRIPT_CONTEXT ${SLURM_STEP_ID-batch} $SLURM_PROCID $KEPT >> epilogs"
    c = with_hooks(local, task_prolog=prolog, task_epilog=epilog)
    output = c.batch(
        "-n2", "echo $PLACE $GONE; GONE=x srun -l sh -c 'echo $PLACE $GONE' | sort", env={"KEPT": "k", "GONE": "x"}
    )
    assert output.splitlines() == [
        "prolog_task",
        "rank 0",
        "0: prolog_task",
        "0: rank 0",
        "1: prolog_task",
        "1: rank 1",
    ]
    assert sorted(c.read("epilogs").splitlines()) == [f"epilog_task {task} k" for task in ("0 0", "0 1", "batch 0")]
    assert reasons(c) == []


def test_a_failed_task_epilog_is_only_reported(local):
    c = with_hooks(local, task_epilog="exit 1")
    assert "TaskEpilog failed" in c.batch("", "true")
    result = c.run("srun true")
    assert result.rc == 0 and "TaskEpilog failed" in result.err and reasons(c) == []


def test_a_failed_task_prolog_fails_only_the_task(local):
    c = with_hooks(local, 'prolog_timeout = "2s"', task_prolog='[ "$HANG" ] && sleep 600; echo no module >&2; exit 3')
    job = c.finished("", "echo ran", "FAILED")
    assert c.acct(job, "ExitCode") == ["3:0"] and "no module" in c.read(f"slurm-{job}.out")
    assert c.refused("srun echo ran", "TaskProlog failed", rc=3).out == ""
    c.refused("srun true", "did not finish in 2s", env={"HANG": "1"})
    assert reasons(c) == []
