"""sbatch: options from variables, mistakes in options, file names, and choosing nodes and clusters."""

import os
import re

UNAVAILABLE = "Requested node configuration is not available"


def mistakes(c, rc, expected):
    """Each set of options is refused with this exit code and its words, and submits nothing."""
    results = {options: c.run(f"sbatch --wrap true {options}") for options in expected}
    wrong = {
        options: result
        for options, result in results.items()
        if (result.rc, result.out) != (rc, "") or expected[options] not in result.err
    }
    assert not wrong, "\n".join(map(str, wrong.items()))
    assert c.queued() == []


def test_options_from_variables(c):
    env = {
        "SBATCH_PARTITION": "main",
        "SBATCH_MEM_PER_NODE": "300",
        "SBATCH_OUTPUT": "out",
        "SBATCH_ERROR": "err",
        "SBATCH_INPUT": "in",
        "SBATCH_NO_REQUEUE": "1",
    }
    record = c.job(c.held(env=env))
    c.has(record, MinMemoryNode="300M", Requeue="0", StdOut=f"{c.dir}/out", StdErr=f"{c.dir}/err", StdIn=f"{c.dir}/in")
    env = {"SBATCH_GPUS": "2", "SBATCH_CPUS_PER_GPU": "2", "SBATCH_DISTRIBUTION": "cyclic"}
    c.has(c.batch_env(env=env), SLURM_GPUS_ON_NODE="2", SLURM_CPUS_ON_NODE="4", SLURM_DISTRIBUTION="cyclic")
    c.refused("sbatch --wrap true", "Invalid --time specification", rc=255, env={"SBATCH_TIMELIMIT": "soon"})


def test_a_flag_is_set_by_an_empty_variable_yes_or_a_number(c):
    expected = {"": "0", "yes": "0", "2": "0", "0": "1", "no": "1"}
    assert {text: c.job(c.held(env={"SBATCH_NO_REQUEUE": text}))["Requeue"] for text in expected} == expected


def test_one_kind_of_memory_on_the_command_line_displaces_another_from_a_variable(c):
    job = c.held("--mem-per-cpu=100", env={"SBATCH_MEM_PER_NODE": "300"})
    c.has(c.job(job), MinMemoryCPU="100M", MinMemoryNode=None)


def test_the_variables_of_an_enclosing_job_are_not_options(c):
    outer = {"SLURM_NTASKS": "3", "SLURM_JOB_NUM_NODES": "3", "SLURM_JOB_NAME": "outer", "SLURM_MEM_PER_NODE": "7"}
    assert c.queue(c.held(env=outer), "%j %D %C %m") == "wrap 1 1 1G"


def test_repeated_joined_and_older_spellings(c):
    c.has(c.job(c.held("--no-requeue --requeue")), Requeue="1")
    c.has(c.job(c.held("--requeue --no-requeue")), Requeue="0")
    c.has(c.job(c.held("--mail-type=End --mail-type=begin,FAIL --mail-u=me")), MailType="BEGIN,END,FAIL", MailUser="me")
    assert (
        c.queue(c.submit("-HJjoined -N2 --tasks-per-node 2 --comment -x"), "%j %C %k %r") == "joined 4 -x JobHeldUser"
    )
    assert c.queue(c.sbatch("-H --", c.write("-job.sh", "#!/bin/sh\n")), "%j") == "-job.sh"


def test_misspelt_options_exit_255(c):
    mistakes(
        c,
        255,
        {
            "--cpus=2": "is ambiguous",
            "--time": "requires an argument",
            "-J": "requires an argument",
            "-y": "invalid option -- 'y'",
            "--hold=1": "doesn't allow an argument",
            "--task-per-node=2": "unrecognized option",
            "-Nx": "not a valid node count",
            "-N2-1": "Maximum node count 1 is less than minimum node count 2",
            "--time=1:2:3:4": "Invalid --time specification",
            "--mem=-1": "Invalid --mem specification",
            **{
                f"--{name}=bogus": f"Invalid --{name} specification"
                for name in ("open-mode", "mail-type", "exclusive", "distribution", "kill-on-invalid-dep", "time-min")
            },
        },
    )


def test_impossible_requests_exit_1(c):
    gres = "Invalid generic resource (gres) specification"
    mistakes(
        c,
        1,
        {
            "-n0": 'Invalid numeric value "0" for --ntasks',
            "-cx": 'Invalid numeric value "x" for --cpus-per-task',
            "job.sh": "Script arguments not permitted with --wrap option",
            "-x node9": "Invalid node name specified",
            "-x node[1-4]": UNAVAILABLE,
            "--mincpus=5": UNAVAILABLE,
            "--gres=gpu:unheard:1": UNAVAILABLE,
            "-N2 -n5 --ntasks-per-node=2": UNAVAILABLE,
            "--gpus-per-task=1": gres,
            "--mem-per-gpu=1G": gres,
            "-G1 -N2": gres,
            "-G1 --cpus-per-gpu=2 -c2": "mutually exclusive",
            "-G1 --mem-per-gpu=1G --mem=1G": "mutually exclusive",
            "-L unheard": "Invalid license specification",
            "-M elsewhere": "elsewhere",
        },
    )


def test_exit_code_of_a_refusal_can_be_chosen(c):
    for command in ("sbatch -p nowhere --wrap true", "srun -p nowhere true", "salloc -p nowhere true"):
        c.refused(command, "Invalid partition name specified", rc=9, env={"SLURM_EXIT_ERROR": "9"})


def test_broken_scripts(c):
    c.refused("sbatch", "contains only whitespace", stdin=" \n")
    c.refused("sbatch", "NULL character", stdin="#!/bin/sh\n\0\n")
    c.refused("sbatch", "Invalid directive found in batch script: b", rc=255, stdin="#!/bin/sh\n#SBATCH -J a b\n")


def test_script_is_found_on_the_path_and_its_interpreter_takes_an_argument(c):
    c.write("bin/strict.sh", "#!/bin/sh -e\nfalse\ntouch went-on\n")
    job = c.sbatch("strict.sh", env={"PATH": f"{c.env['PATH']}:{c.dir}/bin"})
    c.wait_state(job, "FAILED")
    assert c.read("went-on") is None


def test_quiet_help_and_version(c):
    result = c.run("sbatch -Q -H --wrap true")
    assert (result.rc, result.out, result.err, len(c.queued())) == (0, "", "", 1)
    for command in ("sbatch", "srun", "salloc", "sattach", "sbcast"):
        assert re.match(r"slurm\S* \d+\.\d+", c.out(f"{command} -V"))
        assert all(command in c.out(f"{command} {option}") for option in ("--help", "--usage"))


def test_naming_the_cluster_changes_the_reply(c):
    assert re.fullmatch(r"Submitted batch job \d+ on cluster local\n", c.out("sbatch -H -M local --wrap true"))
    for option in ("--clusters=all", "--cluster=local"):
        assert re.fullmatch(r"\d+;local\n", c.out(f"sbatch --parsable -H {option} --wrap true"))


def test_test_only_reports_a_refusal_and_srun_has_it_too(c):
    c.refused("sbatch --test-only --mem=1T --wrap true", f"allocation failure: {UNAVAILABLE}")
    result = c.refused(
        "srun --test-only -N2 touch ran", "using 2 processors on nodes node[1-2] in partition main", rc=0
    )
    assert (result.out, c.queued(), c.files()) == ("", [], [])


def test_file_name_patterns_outside_steps_and_arrays(c):
    job = c.finished("-J name -o %A_%a_%s_%2t_%n_%3x_%20j_%q_% -e 'raw\\%j%x'")
    assert c.files() == [f"{job}_4294967294_batch_00_0_name_{int(job):010}_%q_%", "raw%j%x"]


def test_error_file_alone_leaves_output_in_the_default_file(c):
    c.write("name.in", "fed\n")
    job = c.submit("-J name -e %x.err -i %x.in", "cat; echo oops >&2")
    assert (c.output(job), c.read("name.err")) == ("fed\n", "oops\n")


def test_missing_input_file_fails_the_job(c):
    c.finished("-i absent", "touch ran", state="FAILED")
    assert c.read("ran") is None


def test_node_lists_from_files(c):
    c.write("hosts", "node4\nnode2,node4\n")
    jobs = [c.submit(option, "echo $SLURM_JOB_NODELIST") for option in ("-F hosts", "-w ./hosts", "-N2 -x ./hosts")]
    assert [c.output(job) for job in jobs] == ["node[2,4]\n", "node[2,4]\n", "node[1,3]\n"]
    c.refused("sbatch -F absent --wrap true", "absent", rc=255)


def test_fewer_tasks_than_nodes_lowers_the_node_count(c):
    result = c.refused("sbatch --parsable -H -N3 -n2 --wrap true", "can't run 2 processes on 3 nodes", rc=0)
    assert c.queue(result.out.strip(), "%D") == "2"


def test_further_variables_of_a_batch_script(c):
    env = c.parse_env(c.batch("-w node2", "echo SHELL_PID=$$; env"))
    c.has(
        env,
        ENVIRONMENT="BATCH",
        HOSTNAME="node2",
        SLURM_GTIDS="0",
        SLURM_JOB_GID=str(os.getgid()),
        SLURM_MEM_PER_CPU="1024",
        SLURM_PRIO_PROCESS=str(os.nice(0)),
        SLURM_TASK_PID=env["SHELL_PID"],
        SLURM_TOPOLOGY_ADDR="node2",
        TMPDIR=c.env.get("TMPDIR", "/tmp"),
    )


def test_wait_gives_the_highest_status_of_an_array(c):
    result = c.run("sbatch --wait --array=1,7,3%1 --wrap", "exit $SLURM_ARRAY_TASK_ID")
    assert (result.rc, len(c.files("slurm-*_*.out"))) == (7, 3)


def test_an_address_left_as_in_a_template_does_not_stop_the_job(c):
    for address in ("$USER@example.org", "%u@example.org", "<email>"):
        assert c.state(c.sbatch("-H", stdin=f"#!/bin/sh\n#SBATCH --mail-user={address}\n")) == "PENDING"


def test_none_discards_a_stream(c):
    c.finished("-o none", "echo gone")
    assert c.files() == []


def test_hints_that_scripts_read_back_are_in_the_environment(c):
    env = c.batch_env("--ntasks-per-core=1 --threads-per-core=1 --gres=gpu:1")
    c.has(env, SLURM_NTASKS_PER_CORE="1", SLURM_THREADS_PER_CORE="1", SLURM_GPUS_PER_NODE=None)


def test_verbose_lists_the_options_in_effect(c):
    err = c.run("sbatch -v -H -J line", stdin="#!/bin/sh\n#SBATCH -J script -N2\n").err
    assert {("job-name", "line"), ("nodes", "2"), ("hold", "set")} <= set(re.findall(r"sbatch: (\S+) +: (\S+)", err))


def test_steps_open_their_files_as_the_job_does(c):
    c.write("log", "old\n")
    c.finished("--open-mode=append --mem=0", "srun -o log echo new ${SLURM_MEM_PER_NODE:-unset}")
    assert c.read("log") == "old\nnew unset\n"
