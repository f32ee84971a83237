"""srun: redirection, ending a step, finding and copying programs, --multi-prog, and the user's own hooks."""

import os
import re
import select
import signal
import subprocess


def program(c, name, text):
    return str(c.dir / c.write(name, f"#!/bin/sh\n{text}\n", executable=True))


def sleeper(c, options, prelude=":"):
    child = c.spawn(f"srun {options} sh -c", f"{prelude}; touch up; while :; do sleep 0.1; done")
    c.wait_file("up")
    return child


def test_input_modes(c):
    c.write("shared", "file\n")
    expected = {
        "all": ["0: piped", "1: piped"],
        "none": [],
        "1": ["1: piped"],
        "shared": ["0: file", "1: file"],
    }
    assert {mode: sorted(c.lines(f"srun -l -n2 -i {mode} cat", stdin="piped\n")) for mode in expected} == expected
    c.refused("srun -i absent cat", "No such file or directory")


def test_output_modes(c):
    both = "echo o$SLURM_PROCID; echo e$SLURM_PROCID >&2"
    assert c.out("srun -n2 -o1 printenv SLURM_PROCID") == "1\n"
    assert c.out("srun -o none sh -c", both) == ""
    quiet = c.run("srun -Q -e none sh -c", both)
    assert (quiet.out, quiet.err, c.files()) == ("o0\n", "", [])
    c.out("srun -o log sh -c", both)
    assert sorted(c.read("log").split()) == ["e0", "o0"]
    c.refused("srun -o log/below true", "Not a directory")


def test_output_files_are_labelled_truncated_and_appended_to(c):
    for options in ("", "", "--open-mode=append"):
        c.out(f"srun -l -n2 -o out-%t {options} echo x")
    assert c.read("out-1") == "1: x\n1: x\n"


def test_file_name_patterns(c):
    c.out("srun -J name -o %J_%s_%2t_%n_%x_%u printenv SLURM_JOB_ID")
    (name,) = c.files()
    assert name == f"{c.read(name).strip()}.0_0_00_0_name_{c.user}"


def test_a_last_line_without_an_end_gets_one_only_with_a_label(c):
    assert (c.out("srun printf abc"), c.out("srun -l printf abc")) == ("abc", "0: abc\n")


def test_unbuffered_passes_on_what_a_program_has_not_flushed(c):
    c.spawn("srun -u /usr/bin/python3 -E -c", "import time; print('early'); time.sleep(600)")
    c.until(lambda: c.read("spawned.log"), lambda text: text.endswith("early\n"))


def test_options_from_variables(c):
    env = {
        "SLURM_NTASKS": "2",
        "SRUN_CPUS_PER_TASK": "2",
        "SLURM_LABELIO": "1",
        "SLURM_JOB_NAME": "named",
        "SLURM_TIMELIMIT": "7",
        "SLURM_MEM_PER_NODE": "300",
        "SBATCH_PARTITION": "nowhere",
    }
    lines = sorted(c.lines("srun printenv SLURM_JOB_ID", env=env))
    assert [line[:3] for line in lines] == ["0: ", "1: "]
    assert c.queue(lines[0][3:], "%j %C %l %m") == "named 4 7:00 300M"
    assert c.out("srun -n1 echo", env=env) == "0: \n"
    c.refused("srun true", "Invalid partition name specified", env={"SLURM_PARTITION": "nowhere"})


def test_tasks_that_fail_alike_are_reported_together(c):
    c.refused("srun -n3 -w node1 sh -c 'exit 2'", "Exited with exit code 2", rc=2)
    c.refused("srun sh -c 'kill -SEGV $$'", "task 0: Segmentation fault", rc=139)


def test_wait_ends_the_stragglers(c):
    c.refused(f"srun -n3 -W1 sh -c '[ $SLURM_PROCID = 0 ] || exec {c.SLEEP}'", "First task exited 1s ago", rc=137)


def test_kill_on_bad_exit_can_be_switched_off(c):
    script = "[ $SLURM_PROCID = 0 ] && exit 3; sleep 0.5; echo survived"
    result = c.run("srun -n2 -K0 sh -c", script, env={"SLURM_KILL_BAD_EXIT": "1"})
    assert (result.rc, result.out) == (3, "survived\n")


def test_user_signals_are_passed_on(c):
    child = sleeper(c, "", "trap 'exit 9' USR1")
    child.send_signal(signal.SIGUSR1)
    assert c.reap(child) == 9


def test_disable_status_passes_on_the_first_interrupt(c):
    child = sleeper(c, "-X", "trap 'exit 8' INT")
    child.send_signal(signal.SIGINT)
    assert c.reap(child) == 8


def test_quit_on_interrupt(c):
    child = sleeper(c, "--quit-on-interrupt")
    child.send_signal(signal.SIGINT)
    assert c.reap(child) in (130, 137)
    c.wait_empty()


def test_cancelled_while_running(c):
    child = sleeper(c, "")
    (job,) = c.queued()
    c.out(f"scancel {job}")
    assert c.reap(child) == 143
    assert re.search(rf"\*\*\* STEP {job}\.0 ON node\d CANCELLED AT {c.TIMESTAMP}", c.read("spawned.log"))


def test_cancelled_or_interrupted_while_waiting(c):
    for stop in (lambda job, _: c.out(f"scancel {job}"), lambda _, child: child.send_signal(signal.SIGINT)):
        c.write("spawned.log", "")
        child = c.spawn("srun --hold true")
        job = c.until(lambda: re.search(r"job (\d+) queued and waiting", c.read("spawned.log")))[1]
        stop(job, child)
        assert c.reap(child) == 1
        c.wait_state(job, "CANCELLED")


def test_finding_the_program(c):
    program(c, "here", "echo here")
    program(c, "sub/there", "pwd -P")
    assert (c.out("srun here"), c.out("srun -D sub ./there")) == ("here\n", f"{c.dir}/sub\n")
    c.refused(f"srun ./{c.write('plain', '')}", "Permission denied", rc=13)
    c.refused("srun", "No command given to execute")


def test_bcast_runs_a_copy(c):
    program(c, "original", "echo $0")
    assert c.out(f"srun --bcast={c.dir}/copy ./original") == f"{c.dir}/copy\n"
    assert c.read("copy") == c.read("original")
    copies = sorted(c.lines("srun -w node[1-2] --bcast ./original"))
    assert [re.fullmatch(rf"{c.dir}/slurm_bcast_\d+\.0_(\w+)", copy)[1] for copy in copies] == ["node1", "node2"]
    c.refused(f"srun --bcast={c.dir}/original/copy ./original", "Not a directory")


def test_multi_prog_counts_its_tasks_and_quotes_arguments(c):
    c.write("plan", "0,2 echo %t/%o '%t  kept' a\\ b\n\n1,3-4 echo offset%o\n")
    assert sorted(c.lines("srun -l --multi-prog plan extra")) == [
        "0: 0/0 %t  kept a b extra",
        "1: offset0 extra",
        "2: 2/1 %t  kept a b extra",
        "3: offset1 extra",
        "4: offset2 extra",
    ]


def test_multi_prog_mistakes(c):
    for text, words in {
        "0 true\n": "no record for task id 1",
        "0-1 true\n1 true\n": "Line 2 of configuration file plan invalid",
        "0-2 true\n": "Line 1 of configuration file plan invalid",
        "x true\n": "Line 1 of configuration file plan invalid",
    }.items():
        c.refused(f"srun -n2 --multi-prog {c.write('plan', text)}", words)
    c.refused("srun --multi-prog absent", "absent")


def test_task_prolog_edits_the_environment_and_prints(c):
    hook = program(c, "hook", "echo export SET=rank $SLURM_PROCID; echo unset GONE; echo print hi there; echo noise")
    lines = c.lines(f"srun -l -n2 --task-prolog={hook} sh -c", "echo $SET/$GONE", env={"GONE": "here"})
    assert sorted(lines) == ["0: hi there", "0: rank 0/", "1: hi there", "1: rank 1/"]


def test_hooks_run_in_order(c):
    hook = program(c, "hook", 'echo $SLURM_SCRIPT_CONTEXT $SLURM_STEP_ID "$*" >> log')
    options = " ".join(f"--{name}={hook}" for name in ("prolog", "task-prolog", "task-epilog", "epilog"))
    c.out(f"srun {options} sh -c", "echo task >> log")
    assert c.read("log").splitlines() == [
        "prolog_srun 0 sh -c echo task >> log",
        "prolog_task 0 ",
        "task",
        "epilog_task 0 ",
        "epilog_srun 0 sh -c echo task >> log",
    ]


def test_srun_hooks_run_once_and_task_hooks_for_each_task(c):
    hook = program(c, "hook", "echo $SLURM_SCRIPT_CONTEXT >> log")
    c.out("srun -N2 --epilog=none true", env=dict.fromkeys(("SLURM_PROLOG", "SLURM_EPILOG", "SLURM_TASK_EPILOG"), hook))
    assert c.read("log").split() == ["prolog_srun", "epilog_task", "epilog_task"]


def test_a_failing_task_prolog_stops_the_task_and_failing_epilogs_change_nothing(c):
    hook = program(c, "hook", "exit 3")
    result = c.run(f"srun --task-prolog={hook} echo ran")
    assert (result.rc, result.out) == (3, "")
    assert c.out(f"srun --task-epilog={hook} --epilog={hook} echo ran") == "ran\n"


def test_tasks_that_share_a_file_on_their_node_erase_nothing_of_each_other(c):
    c.write("out.node1", "stale\n")
    c.out("srun -w node1 -n16 -O -o out.%N echo hi")
    assert c.read("out.node1") == "hi\n" * 16


def test_output_waits_for_a_reader_that_does_not_block(c):
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    child = subprocess.Popen(["srun", "seq", "200000"], stdin=subprocess.DEVNULL, stdout=writer, cwd=c.dir, env=c.env)
    c.until(lambda: not select.select([], [writer], [], 0)[1])
    os.close(writer)
    with open(reader) as output:
        assert (len(output.readlines()), c.reap(child)) == (200000, 0)


def test_a_percent_sign_in_the_directory_is_no_pattern_for_bcast(c):
    program(c, "a%jb/original", "echo copied")
    assert c.out("sh -c", "cd a%jb && srun --bcast=copy ./original") == "copied\n"
    assert c.read("a%jb/copy") == c.read("a%jb/original")
