"""What waits in the queue and needs the database to go on, across a crash of the controller."""

from pathlib import Path


def test_arrays_dependencies_and_suspensions_go_on_after_a_crash(local, database):
    c = local.up("--database", database)
    array = c.submit(
        "-a 1-4%2", f"[ $SLURM_ARRAY_TASK_ID != 1 ] || exit 1; echo $$ > pid-$SLURM_ARRAY_TASK_ID; {c.GATE}"
    )
    ok, notok = (c.submit(f"-d {kind}:{array}") for kind in ("afterok", "afternotok"))
    paired = c.submit(f"-a 1-2 -d aftercorr:{array}")
    c.wait_state(f"{array}_3", "RUNNING")
    stat = Path(f"/proc/{c.pid_in('pid-2')}/stat")
    c.out(f"scontrol suspend {array}_2")
    before = sorted(c.lines("squeue -h -o %i|%t|%E"))

    c.kill("controller")
    c.up()
    assert sorted(c.lines("squeue -h -o %i|%t|%E")) == before
    c.until(lambda: ") T " in stat.read_text())
    c.open_gate()
    c.wait_state(f"{array}_4", "COMPLETED")
    assert (c.state(f"{array}_2"), c.state(notok)) == ("SUSPENDED", "PENDING")
    c.out(f"scontrol resume {array}_2")
    for job in (notok, f"{paired}_2", c.submit(f"-d afterok:{array}_[2-4]")):
        c.wait_state(job, "COMPLETED")
    for job in (ok, f"{paired}_1", c.submit(f"-d afterok:{array}")):
        c.wait_pending(job, "DependencyNeverSatisfied")


def test_a_cancelled_job_that_is_requeued_hears_what_it_missed(c):
    first = c.held()
    second = c.submit(f"-a 1-3 -d afterok:{first}")
    c.out(f"scancel {second}")
    c.out(f"scontrol release {first}")
    c.wait_state(first, "COMPLETED")
    c.out(f"scontrol requeue {second}_2")
    c.wait_state(f"{second}_2", "COMPLETED")
    assert c.state(f"{second}_3") == "CANCELLED"


def test_a_node_list_with_more_nodes_than_the_job_takes_is_chosen_from(c):
    """As in Slurm from 23.02 on."""
    c.running("-w node2 --exclusive")
    assert c.batch("-N1 -w node[2-3]", "srun printenv SLURMD_NODENAME") == "node3\n"
    assert sorted(c.lines("srun -N2 -w node[2-4] printenv SLURMD_NODENAME")) == ["node3", "node4"]
