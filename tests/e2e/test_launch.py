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
