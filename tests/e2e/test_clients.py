"""What well-known clients need of newer Slurm than 22.05, and what they read when the controller is away."""

IMPATIENT = {"DROVER_TIMEOUT": "1"}


def test_nextflow_polls_for_states_alone(c):
    done, busy, array = c.finished(), c.running(), c.held("--array 0-1")
    states = dict(c.table("squeue --noheader -o '%i %t' -t all --only-job-state"))
    assert states == {done: "CD", busy: "R", f"{array}_[0-1]": "PD"}


def test_nextflow_and_jupyterhub_see_every_state_on_the_way(local):
    prolog = local.write("prolog", f"#!/bin/sh\ncd {local.dir}\nPATH=/bin:/usr/bin\n{local.GATE}\n", executable=True)
    c = local.up(config=f'controller_prolog = "{local.dir}/{prolog}"\n')

    def polls(job, short, long):
        c.shows(f"squeue --noheader -o '%i %t' -t all -j {job}", [f"{job} {short}"])
        assert c.lines(f"squeue -h -j {job} -o '%T %B'") == long

    job = c.submit("-w node2", "trap '' TERM; touch deaf; until [ -e over ]; do sleep 0.1; done")
    polls(job, "CF", ["CONFIGURING node2"])
    c.open_gate()
    c.wait_file("deaf")
    c.out(f"scontrol suspend {job}")
    polls(job, "S", ["SUSPENDED node2"])
    c.out(f"scontrol resume {job}")
    c.out(f"scancel {job}")
    polls(job, "CG", ["COMPLETING node2"])
    c.write("over", "")
    polls(job, "CA", [])

    job = c.running("-w node3 --no-requeue")
    c.out("scontrol update NodeName=node3 State=DOWN Reason=test")
    polls(job, "NF", [])


def test_open_ondemand_may_name_a_configuration_that_is_not_there(c):
    job = c.held(env={"SLURM_CONF": "/nowhere/slurm.conf"})
    assert c.lines("squeue -h -o %i", env={"SLURM_CONF": "/nowhere/slurm.conf"}) == [job]


def test_open_ondemand_reads_excluded_nodes(c):
    job = c.held("-x node[2-3]")
    result = c.run("squeue --all --states=all --noconvert -O JobID:\x1f,ExcNodes:\x1f,")
    assert (result.out, result.err) == (f"JOBID\x1fEXC_NODES\x1f\n{job}\x1fnode[2-3]\x1f\n", "")


def test_a_controller_that_hangs_means_ask_again(c):
    job = c.running()
    c.pause("controller")
    try:
        # JupyterHub, and Open OnDemand with a cluster's name.
        for command in (f"squeue -h -j {job} -o '%T %B'", f"squeue --all --states=all -j {job} -M local"):
            c.refused(command, "slurm_load_jobs error: Socket timed out on send/recv", env=IMPATIENT)
    finally:
        c.resume("controller")
    assert c.lines(f"squeue -h -j {job} -o %T") == ["RUNNING"]


def test_a_controller_that_is_gone_means_ask_again(c):
    job = c.running("-w node2")
    poll = f"squeue -h -j {job} -o '%T %B'"
    c.kill("controller")
    c.reaches_nobody(poll, "slurm_load_jobs error: Unable to contact slurm controller")
    c.up()
    assert c.lines(poll) == ["RUNNING node2"]
