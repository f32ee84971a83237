"""Starting jobs and steps, where Slurm 22.05 cannot be the judge: newer releases differ, or it hangs."""

import time


def test_export_nil_leaves_out_the_login_environment(c):
    env = c.parse_env(c.batch("--export=NIL", "/usr/bin/env"))
    c.has(env, HOME=None, USER=None, SLURM_EXPORT_ENV="NIL")


def test_scripts_and_steps_are_told_when_the_job_began_and_must_end(c):
    before, show = int(time.time()), "printenv SLURM_JOB_START_TIME SLURM_JOB_END_TIME"
    start, end, *in_step = map(int, c.batch("-t 10", f"{show}; srun {show}").split())
    assert before <= start <= time.time() and (end, in_step) == (start + 600, [start, end])


def test_each_task_can_read_a_file_of_its_own(c):
    for rank in (0, 1):
        c.write(f"in-{rank}", f"own {rank}\n")
    assert sorted(c.lines("srun -l -N2 -i in-%t cat")) == ["0: own 0", "1: own 1"]


def test_a_nested_step_does_not_wait_for_the_step_that_called_it(c):
    assert c.out("srun -n1 srun -n1 srun -n1 printenv SLURM_STEP_ID") == "2\n"


def test_exact_steps_that_ask_for_no_memory_run_side_by_side(c):
    both = "touch up-$SLURM_STEP_ID; until [ -e up-0 -a -e up-1 ]; do sleep 0.05; done; echo met"
    assert c.batch("-N1 -n2 --mem=1G", f"for n in 1 2; do srun --exact -n1 sh -c '{both}' & done; wait") == "met\nmet\n"


def test_a_heterogeneous_step_is_refused_and_not_run_as_arguments(c):
    c.refused("srun -n1 touch a : -n1 touch b", "heterogeneous")
    assert c.files() == []


def test_srun_starts_no_task_after_its_prolog_has_failed(c):
    c.refused("srun --prolog=/bin/false touch ran", "/bin/false failed")
    c.wait_empty()
    assert c.files() == []


def test_a_task_that_ignores_the_end_of_its_step_is_killed(c):
    script = f"trap '' TERM; if [ $SLURM_PROCID = 1 ]; then touch up; exec {c.SLEEP}; fi; until [ -e up ]; do :; done; exit 3"
    assert c.run("srun -n2 -K sh -c", script).rc == 137


def test_a_users_epilog_cannot_keep_the_node(c):
    hook = c.write("hook", f"#!/bin/sh\nkill -STOP $PPID; exec {c.SLEEP}\n", executable=True)
    assert c.out(f"srun --task-epilog={hook} echo ran") == "ran\n"
    c.wait_empty()


def test_sbcast_fills_in_a_pattern_on_each_node_and_leaves_no_part_of_a_failed_copy(c):
    job = c.running("-w node[2-3]")
    c.out(f"sbcast -j {job} {c.write('source', 'text')} copy-%N-%j")
    assert c.files("copy-*") == [f"copy-node2-{job}", f"copy-node3-{job}"]
    c.refused(f"sbcast -j {job} . half", "Is a directory", rc=255)
    c.becomes(lambda: c.files(".sbcast*") + c.files("half"), [])


def test_sattach_and_sbcast_take_an_element_of_an_array(c):
    array = c.submit("-a 4-5", f"srun sh -c 'echo element $SLURM_ARRAY_TASK_ID; touch up-$SLURM_ARRAY_TASK_ID; {c.GATE}'")
    c.wait_file("up-4")
    c.out(f"sbcast -j {array}_4 {c.write('source', 'text')} copy")
    child = c.spawn(f"sattach {array}_4.0")
    c.becomes(lambda: c.read("spawned.log"), "element 4\n")
    c.open_gate()
    assert (c.reap(child), c.read("copy")) == (0, "text")


def test_an_allocation_outlasts_a_restart_of_the_controller_but_not_its_salloc(c):
    child = c.spawn("salloc sh -c", f"echo $SLURM_JOB_ID > job; {c.GATE}; srun touch ran; until [ -e end ]; do sleep 0.1; done")
    job = str(c.pid_in("job"))
    c.kill("controller")
    c.open_gate()
    c.up()
    c.wait_file("ran")
    child.kill()
    c.wait_state(job, "CANCELLED")
    c.write("end", "")
