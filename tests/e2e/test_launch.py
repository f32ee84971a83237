"""Starting jobs and steps, where Slurm 22.05 cannot be the judge: newer releases differ, or it hangs."""

import time
from pathlib import Path

import pytest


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
    array = c.submit(
        "-a 4-5", f"srun sh -c 'echo element $SLURM_ARRAY_TASK_ID; touch up-$SLURM_ARRAY_TASK_ID; {c.GATE}'"
    )
    c.wait_file("up-4")
    c.out(f"sbcast -j {array}_4 {c.write('source', 'text')} copy")
    child = c.spawn(f"sattach {array}_4.0")
    c.becomes(lambda: c.read("spawned.log"), "element 4\n")
    c.open_gate()
    assert (c.reap(child), c.read("copy")) == (0, "text")


def test_an_allocation_outlasts_a_restart_of_the_controller_but_not_its_salloc(c):
    child = c.spawn(
        "salloc sh -c", f"echo $SLURM_JOB_ID > job; {c.GATE}; srun touch ran; until [ -e end ]; do sleep 0.1; done"
    )
    job = str(c.pid_in("job"))
    c.kill("controller")
    c.open_gate()
    c.up()
    c.wait_file("ran")
    child.kill()
    c.wait_state(job, "CANCELLED")
    c.write("end", "")


@pytest.mark.parametrize("how", ["{job}", "{job}.0", "-s TERM {job}.0"])
def test_a_program_keeps_its_grace_and_its_output_when_its_wrapper_dies(c, how):
    handler = "while kill -0 $PPID 2>/dev/null; do :; done; sleep 0.3; echo saving; touch saved; exit"
    c.write("inner", f"trap '{handler}' TERM; touch up; while :; do sleep 0.1; done")
    job = c.submit("-o log", "trap : TERM; srun sh -c 'sh inner; true'")
    c.wait_file("up")
    c.out(f"scancel {how.format(job=job)}")
    c.wait_empty()
    assert c.read("saved") == "" and "saving" in c.read("log")


def test_a_cancelled_job_is_charged_with_what_its_children_used(c):
    c.write("hog.py", "import time; kept = b'x' * (100 << 20); open('up', 'w'); time.sleep(600)")
    job = c.submit("", "/usr/bin/python3 hog.py; true")
    c.wait_file("up")
    c.out(f"scancel {job}")
    c.wait_empty()
    assert int(c.acct(f"{job}.batch", "MaxRSS", "--noconvert")[0].removesuffix("K")) > 100 << 10


def test_srun_can_give_up_during_the_prolog(local):
    c = local
    hook = c.dir / c.write("hook", f"#!/bin/sh\ncd {c.dir}; touch began; {c.GATE}\n", executable=True)
    c.up(config=f"prolog = '{hook}'")
    child = c.spawn("srun touch ran")
    c.wait_file("began")
    c.until(lambda: c.lines("squeue -hs"))
    child.terminate()
    assert c.reap(child) != 0
    c.open_gate()
    c.wait_empty()
    assert c.read("ran") is None


def test_a_step_that_arrives_during_a_suspension_waits_for_its_end(c):
    job = c.running("", f"echo $$ > pid; exec {c.SLEEP}")
    stat = Path(f"/proc/{c.pid_in('pid')}/stat")
    frozen = f"until grep -q ') T' {stat}; do sleep 0.05; done"
    hook = c.write("hook", f"#!/bin/sh\nscontrol suspend {job}; {frozen}; touch suspended\n", executable=True)
    child = c.spawn(f"srun --jobid={job} --prolog={hook} squeue -h -j {job} -o %T")
    c.wait_file("suspended")
    c.until(lambda: c.lines(f"sstat -n -j {job}.0 -o JobID"))
    c.out(f"scontrol resume {job}")
    assert (c.reap(child), c.read("spawned.log")) == (0, "RUNNING\n")


def test_a_cancelled_sbcast_ends_at_once_and_leaves_no_draft(local):
    c = local.up(config="kill_wait = '1h'")
    job = c.running()
    c.spawn("sh -c", f"(head -c 3000000 /dev/zero; {c.GATE}) | sbcast -j {job} /dev/stdin copy")
    c.until(lambda: c.files(".sbcast*"))
    c.out(f"scancel {job}")
    c.wait_empty()
    c.open_gate()
    assert c.files(".sbcast*") + c.files("copy") == []


def test_salloc_gives_its_commands_status_without_a_controller(c):
    result = c.run("salloc sh -c", f"kill -9 {c.pid('controller')}; exit 4", env={"DROVER_TIMEOUT": "1"})
    c.up()
    assert result.rc == 4 and "will be recorded as cancelled" in result.err


def test_a_task_that_handles_a_signal_outlives_one_that_does_not(local):
    c = local.up(config="kill_wait = '0s'")
    child = c.spawn(
        "srun -n2 sh -c", f"[ $SLURM_PROCID = 1 ] || trap : USR1; touch up-$SLURM_PROCID; {c.GATE}; echo lived"
    )
    c.becomes(lambda: len(c.files("up-*")), 2)
    c.out("scancel -s USR1", *c.queued())
    c.until(lambda: "task 1: User defined signal 1" in c.read("spawned.log"))
    c.open_gate()
    assert c.reap(child) == 138 and "lived" in c.read("spawned.log")
