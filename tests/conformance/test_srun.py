"""srun and salloc: task layout, input and output, exit codes, and steps."""

import re
import signal

WHERE = "echo $SLURM_PROCID $SLURMD_NODENAME"


def layout(c, options):
    """The node number of each rank, in rank order."""
    rows = sorted((int(rank), node) for rank, node in c.table(f"srun {options} sh -c", WHERE))
    assert [rank for rank, _ in rows] == list(range(len(rows)))
    return "".join(node[-1] for _, node in rows)


def test_streams_stay_separate(c):
    result = c.run("srun -Q sh -c", "echo out; echo err >&2")
    assert (result.rc, result.out, result.err) == (0, "out\n", "err\n")


def test_arguments_are_passed_without_a_shell(c):
    assert c.out("srun printf [%s]", "a b", "$HOME", "-n", "*") == "[a b][$HOME][-n][*]"


def test_one_task_per_node_by_default(c):
    assert layout(c, "-N4") == "1234"


def test_tasks_spill_onto_more_nodes(c):
    assert layout(c, "-n16") == "1111222233334444"


def test_block_and_cyclic(c):
    assert layout(c, "-w node[1-2] -n8 -m block") == "11112222"
    assert layout(c, "-w node[1-2] -n8 --distribution=cyclic") == "12121212"


def test_labels_are_padded_to_the_widest_rank(c):
    assert sorted(c.lines("srun -l -n2 printf", "a\\nb\\n")) == ["0: a", "0: b", "1: a", "1: b"]
    assert sorted(c.lines("srun --label -n11 echo x")) == [f"{rank:2}: x" for rank in range(11)]


def test_highest_exit_code_is_returned(c):
    result = c.run("srun -n3 -w node1 sh -c", "exit $((SLURM_PROCID == 1 ? 9 : SLURM_PROCID))")
    assert result.rc == 9
    assert "srun: error: node1: task 1: Exited with exit code 9" in result.err


def test_death_by_signal(c):
    c.refused("srun sh -c 'kill -KILL $$'", "task 0: Killed", rc=137)


def test_missing_program(c):
    c.refused("srun ./no-such-program", "No such file or directory", rc=2)


def test_stdin_goes_to_every_task(c):
    assert sorted(c.lines("srun -l -N2 cat", stdin="one\ntwo\n")) == ["0: one", "0: two", "1: one", "1: two"]


def test_large_streams_arrive_whole(c):
    text = "".join(f"line {n}\n" for n in range(100_000))
    arrived = c.out("srun cat", stdin=text)
    assert (len(arrived), arrived == text) == (len(text), True)


def test_output_file_per_task(c):
    assert (
        c.out("srun -w node[1-2] -n2 -o out-%t -e err-%n.%s sh -c", "echo o$SLURM_PROCID; echo e$SLURM_PROCID >&2")
        == ""
    )
    assert {name: c.read(name) for name in c.files()} == {
        "out-0": "o0\n",
        "out-1": "o1\n",
        "err-0.0": "e0\n",
        "err-1.0": "e1\n",
    }


def test_one_output_file_for_all_tasks(c):
    assert c.out("srun -N3 -o log printenv SLURM_PROCID") == ""
    assert sorted(c.read("log").split()) == ["0", "1", "2"]


def test_kill_on_bad_exit(c):
    result = c.run("srun -n2 --kill-on-bad-exit sh -c", f"[ $SLURM_PROCID = 0 ] && exit 3; exec {c.SLEEP}")
    assert result.rc != 0 and "task 0: Exited with exit code 3" in result.err


def test_other_tasks_outlive_a_failure_by_default(c):
    child = c.spawn("srun -N2 sh -c", f"[ $SLURM_PROCID = 0 ] && exit 3; {c.GATE}; echo survived")
    c.until(lambda: c.read("spawned.log"), lambda text: "exit code 3" in text)
    c.open_gate()
    assert c.reap(child) == 3
    assert "survived\n" in c.read("spawned.log")


def test_multi_prog(c):
    c.write("plan", "# rank program\n0 echo leader\n1-2 echo worker %t %o\n* echo spare %t\n")
    assert sorted(c.lines("srun -l -n4 --multi-prog plan")) == [
        "0: leader",
        "1: worker 1 0",
        "2: worker 2 1",
        "3: spare 3",
    ]


def test_waits_for_resources_and_says_so(c):
    c.running("-w node1 -c4", c.GATE)
    child = c.spawn("srun -w node1 echo my turn")
    job = c.until(lambda: re.search(r"srun: job (\d+) queued and waiting for resources", c.read("spawned.log")))[1]
    assert c.queue(job, "%T %j") == "PENDING echo"
    c.open_gate()
    assert c.reap(child) == 0
    assert c.read("spawned.log").endswith(f"srun: job {job} has been allocated resources\nmy turn\n")


def test_immediate_gives_up(c):
    c.running("-w node1 -c4")
    c.refused("srun --immediate -w node1 true", "Unable to allocate resources")


def test_terminating_srun_ends_its_job(c):
    child = c.spawn("srun sh -c", f"touch ready; exec {c.SLEEP}")
    c.wait_file("ready")
    child.send_signal(signal.SIGTERM)
    assert c.reap(child) != 0
    c.wait_empty()


def test_step_inherits_the_shape_of_the_job(c):
    text = c.batch("-w node[1-2] --ntasks-per-node=2", f"srun sh -c '{WHERE}'")
    assert sorted(text.splitlines()) == ["0 node1", "1 node1", "2 node2", "3 node2"]


def test_step_cannot_outgrow_the_job(c):
    text = c.batch("-n2 -N1", "srun -n3 true; echo rc=$?")
    assert "More processors requested than permitted" in text and text.endswith("rc=1\n")


def test_exact_steps_run_side_by_side(c):
    step = f"srun --exact -n1 sh -c 'touch up-$SLURM_STEP_ID; {c.GATE}'"
    job = c.submit("-n2 -N1", f"{step} & {step} & wait")
    c.becomes(lambda: len(c.files("up-*")), 2)
    c.open_gate()
    c.wait_state(job, "COMPLETED")


def test_busy_cpus_are_shared_only_with_overlap(c):
    job = c.running("-n1", f"srun sh -c 'touch ready; exec {c.SLEEP}'")
    c.wait_file("ready")
    c.refused(f"srun --jobid={job} --immediate=1 true", "Unable to create step")
    assert c.out(f"srun --jobid={job} --overlap printenv SLURM_JOB_ID") == f"{job}\n"


def test_salloc_runs_a_command_and_gives_the_nodes_back(c):
    result = c.run("salloc -w node[2-3] sh -c", f"srun sh -c '{WHERE}'")
    job = re.search(r"salloc: Granted job allocation (\d+)\n", result.err)[1]
    assert f"salloc: Relinquishing job allocation {job}\n" in result.err
    assert (result.rc, sorted(result.lines)) == (0, ["0 node2", "1 node3"])
    c.wait_state(job, "COMPLETED")


def test_salloc_returns_the_exit_code_of_its_command(c):
    assert c.run("salloc sh -c", "exit 5").rc == 5


def test_salloc_no_shell_keeps_the_allocation(c):
    job = re.search(r"Granted job allocation (\d+)", c.run("salloc --no-shell -w node4").err)[1]
    assert c.out(f"srun --jobid={job} printenv SLURMD_NODENAME") == "node4\n"
    c.has(c.job(job), JobState="RUNNING", BatchFlag="0")
