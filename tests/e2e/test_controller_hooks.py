"""The prolog and the epilog that run on the controller's host."""


def with_hooks(local, prolog="", epilog="", more=""):
    for name, text in {"prolog": prolog, "epilog": epilog}.items():
        record = f"env > {name}.env; echo {name} $SLURM_JOB_RESTART_COUNT >> order"
        local.write(name, f"#!/bin/sh\ncd {local.dir}\n{record}\n{text}\n", executable=True)
    return local.up(
        config=f'controller_prolog = "{local.dir}/prolog"\ncontroller_epilog = "{local.dir}/epilog"\n{more}'
    )


def test_they_run_around_the_job_with_its_variables(local):
    c = with_hooks(local, local.GATE, "squeue -h -j $SLURM_JOB_ID -o %T > state; exit 1")
    job = c.submit("-J a -N2 -A physics --comment=hi", "echo job >> order; srun false; exit 3")
    c.wait_state(job, "CONFIGURING")
    c.open_gate()
    c.wait_state(job, "FAILED")
    assert c.read("order") == "prolog 0\njob\nepilog 0\n" and c.read("state") == "COMPLETING\n"
    prolog, epilog = (c.parse_env(c.read(f"{name}.env")) for name in ("prolog", "epilog"))
    for seen in (prolog, epilog):
        c.has(seen, SLURM_JOB_ID=job, SLURM_JOBID=job, SLURM_JOB_NAME="a", SLURM_CLUSTER_NAME="local", LC_ALL=None)
        c.has(seen, SLURM_JOB_NODELIST="node[1-2]", SLURM_JOB_NUM_NODES="2", SLURM_JOB_CPUS_PER_NODE="1(x2)")
        c.has(seen, SLURM_JOB_USER=c.user, SLURM_JOB_ACCOUNT="physics", SLURM_JOB_COMMENT="hi")
        c.has(seen, SLURM_JOB_PARTITION="main", SLURM_JOB_WORK_DIR=str(c.dir), SLURM_JOB_GROUP=c.out("id -gn").strip())
    c.has(prolog, SLURM_SCRIPT_CONTEXT="prolog_slurmctld", SLURM_JOB_EXIT_CODE=None)
    c.has(epilog, SLURM_SCRIPT_CONTEXT="epilog_slurmctld", SLURM_JOB_EXIT_CODE="768", SLURM_JOB_EXIT_CODE2="3:0")
    c.has(epilog, SLURM_JOB_DERIVED_EC="256")

    # The epilog's failure costs nothing, and srun waits for the prolog.
    assert c.lines("srun -N4 tail -n1 order") == ["prolog 0"] * 4
    array = c.submit("-a 7")
    c.wait_empty()
    c.has(c.parse_env(c.read("prolog.env")), SLURM_ARRAY_JOB_ID=array, SLURM_ARRAY_TASK_ID="7")


def test_a_failed_prolog_requeues_a_batch_job_and_ends_any_other(local):
    c = with_hooks(local, '[ $SLURM_JOB_RESTART_COUNT = 1 ] || { echo "no licence" >&2; exit 1; }')
    c.finished("", "echo job >> order")
    assert c.read("order") == "prolog 0\nepilog 0\nprolog 1\njob\nepilog 1\n"
    c.finished("--no-requeue", "touch ran", "CANCELLED")
    for command in ("srun touch ran", "drover salloc touch ran"):
        result = c.run(command)
        assert result.rc != 0 and "no licence" in result.err
    c.wait_empty()
    assert c.read("ran") is None and c.lines("sinfo -h -o %T") == ["idle"]


def test_they_are_killed_at_their_time_limits(local):
    hang = "sleep 600 & echo $! >> children; wait"
    c = with_hooks(local, hang, hang, 'prolog_timeout = "1s"\nepilog_timeout = "1s"\nmax_requeues = 0')
    c.finished("", "touch ran", "CANCELLED")
    children = c.read("children").split()
    assert len(children) == 2 and c.read("ran") is None
    c.until(lambda: not any(c.alive(child) for child in children))


def test_cancelling_a_job_stops_its_prolog(local):
    c = with_hooks(local, "echo $$ > pid; sleep 600")
    job = c.submit("", "touch ran")
    prolog = c.pid_in("pid")
    c.out("scancel", job)
    c.wait_state(job, "CANCELLED")
    assert not c.alive(prolog) and c.read("ran") is None and c.read("order") == "prolog 0\nepilog 0\n"


def test_a_restarted_controller_runs_an_unfinished_hook_again(local):
    c = with_hooks(local, local.GATE)
    job = c.submit("", "echo job >> order")
    c.becomes(lambda: c.read("order"), "prolog 0\n")
    c.kill("controller")
    c.up()
    c.becomes(lambda: c.read("order"), "prolog 0\n" * 2)
    c.open_gate()
    c.wait_state(job, "COMPLETED")
    assert c.read("order") == "prolog 0\nprolog 0\njob\nepilog 0\n"
