"""sbatch: reading scripts and options, where output goes, and what is refused."""

import re
import socket

import pytest


def script(*lines):
    return "#!/bin/sh\n" + "".join(line + "\n" for line in lines)


def test_submission_message(c):
    result = c.run("sbatch", c.write("job.sh", script("echo hello")))
    job = re.fullmatch(r"Submitted batch job (\d+)\n", result.out)[1]
    assert (result.rc, result.err) == (0, "")
    assert c.output(job) == "hello\n"


def test_parsable_prints_increasing_bare_ids(c):
    first, second = (c.out("sbatch --parsable -H --wrap true") for _ in range(2))
    assert re.fullmatch(r"\d+\n", first)
    assert int(second) > int(first)


def test_directive_spellings(c):
    text = script(
        "#SBATCH --job-name=spelt",
        "#SBATCH --time 7",
        "#SBATCH -c2",
        "#SBATCH -n 3",
        "#SBATCH\t--mem=300M   --partition=main",
        "true",
    )
    job = c.sbatch("-H", c.write("job.sh", text))
    c.has(c.job(job), JobName="spelt", TimeLimit="00:07:00", NumTasks="3", MinMemoryNode="300M", **{"CPUs/Task": "2"})


def test_directives_survive_comments_and_stop_at_the_first_command(c):
    text = script("", "# a remark", "#SBATCH -J early", "   ", "#SBATCH -t 3", "true", "#SBATCH -J late")
    assert c.queue(c.sbatch("-H", stdin=text), "%j %l") == "early 3:00"


def test_lookalike_directives_are_comments(c):
    text = script(
        "#SBATCH -J real",
        "##SBATCH -J doubled",
        "# SBATCH -J spaced",
        "#sbatch -J lower",
        "  #SBATCH -J indented",
        "true",
    )
    assert c.queue(c.sbatch("-H", stdin=text), "%j") == "real"


def test_directive_quotes_and_trailing_comments(c):
    text = script(
        '#SBATCH --job-name="two words"  # why not', "#SBATCH --comment='issue #12'", "#SBATCH -t 4 # -t 9", "true"
    )
    assert c.queue(c.sbatch("-H", stdin=text), "%j|%k|%l") == "two words|issue #12|4:00"


def test_directives_are_not_expanded_by_a_shell(c):
    job = c.sbatch("-H", stdin=script("#SBATCH -J $COLOUR", "true"), env={"COLOUR": "red"})
    assert c.queue(job, "%j") == "$COLOUR"


def test_last_repeated_option_wins(c):
    job = c.sbatch("-H -t 1 -t 2", stdin=script("#SBATCH -J one", "#SBATCH -J two", "true"))
    assert c.queue(job, "%j %l") == "two 2:00"


def test_command_line_beats_environment_beats_script(c):
    name = c.write("job.sh", script("#SBATCH -J script -t 1 --comment=script", "true"))
    env = {"SBATCH_JOB_NAME": "environment", "SBATCH_TIMELIMIT": "2"}
    assert c.queue(c.sbatch("-H -J line", name, env=env), "%j %l %k") == "line 2:00 script"


def test_long_options_may_be_abbreviated(c):
    assert c.queue(c.held("--job=short --part=main --cpus-per-t=2"), "%j %P %C") == "short main 2"


def test_default_job_names(c):
    from_file = c.sbatch("-H", c.write("bin/analysis.sh", script("true")))
    from_stdin = c.sbatch("-H", stdin=script("true"))
    assert [c.queue(job, "%j") for job in (from_file, from_stdin, c.held())] == ["analysis.sh", "sbatch", "wrap"]


def test_wrap_is_shell_text(c):
    assert c.batch("", "x=4; echo $((x * 2)) | tr 8 e && echo 'a  b'") == "e\na  b\n"


def test_script_on_stdin_uses_its_interpreter(c):
    assert c.output(c.sbatch(stdin='#!/usr/bin/env bash\nwords=(a b c)\necho "${#words[@]}"\n')) == "3\n"


def test_everything_after_the_script_is_its_arguments(c):
    job = c.sbatch("", c.write("job.sh", script('printf "[%s]" "$@"')), "a b", "-J", "mine", "")
    assert c.output(job) == "[a b][-J][mine][]"
    assert c.queue(job, "%j") == "job.sh"


def test_script_is_copied_at_submission(c):
    job = c.sbatch("-H", c.write("job.sh", script("echo original")))
    c.write("job.sh", script("echo edited"))
    c.out(f"scontrol release {job}")
    assert c.output(job) == "original\n"


def test_wait_returns_the_exit_code_of_the_job(c):
    result = c.run("sbatch --wait -o log --wrap", "echo done; exit 7")
    assert result.rc == 7
    assert re.fullmatch(r"Submitted batch job \d+\n", result.out)
    assert c.read("log") == "done\n"


def test_time_spellings(c):
    expected = {
        "90": "01:30:00",
        "5:00": "00:05:00",
        "2:03:00": "02:03:00",
        "1-2": "1-02:00:00",
        "1-2:30": "1-02:30:00",
        "2-03:04:00": "2-03:04:00",
        "48:00:00": "2-00:00:00",
        "0:01": "00:01:00",
        "00:10:30": "00:11:00",
        "0": "UNLIMITED",
        "UNLIMITED": "UNLIMITED",
    }
    assert {text: c.job(c.held(f"--time={text}"))["TimeLimit"] for text in expected} == expected


def test_memory_spellings(c):
    expected = {"100": "100M", "1500M": "1500M", "2048": "2G", "2G": "2G", "3g": "3G", "4GB": "4G", "204800K": "200M"}
    assert {text: c.job(c.held(f"--mem={text}"))["MinMemoryNode"] for text in expected} == expected


def test_both_streams_share_the_default_file_and_stdin_is_empty(c):
    assert c.batch("", "echo out; echo err >&2; cat; echo end") == "out\nerr\nend\n"


def test_separate_input_output_and_error_files(c):
    c.write("in", "fed\n")
    job = c.finished("-i in -o out -e err", "cat; echo oops >&2")
    assert (c.read("out"), c.read("err"), c.read(f"slurm-{job}.out")) == ("fed\n", "oops\n", None)


def test_filename_patterns(c):
    job = c.finished("-J pat -w node2 -o %x-%j-%u-%N.out -e %9j-100%%.err")
    # %N is the short host name in 22.05 and the node name in newer releases.
    assert c.files("*.out") in [
        [f"pat-{job}-{c.user}-{name}.out"] for name in ("node2", socket.gethostname().split(".")[0])
    ]
    assert c.files("*.err") == [f"{int(job):09}-100%.err"]


def test_open_mode(c):
    for name in ("default", "append", "truncate"):
        c.write(name, "older text\n")
    jobs = [
        c.submit(options, "echo new")
        for options in ("-o default", "-o append --open-mode=append", "-o truncate --open-mode=truncate")
    ]
    for job in jobs:
        c.wait_state(job, "COMPLETED")
    assert [c.read(name) for name in ("default", "append", "truncate")] == ["new\n", "older text\nnew\n", "new\n"]


def test_unwritable_output_is_accepted_then_fails_the_job(c):
    c.write("plain-file", "")
    c.finished("-o plain-file/log", "touch ran", state="FAILED")
    assert c.read("ran") is None


def test_chdir_moves_the_job_and_its_output(c):
    (c.dir / "sub").mkdir()
    job = c.finished("--chdir=sub -o log", "pwd -P; echo $SLURM_SUBMIT_DIR")
    assert c.read("sub/log") == f"{c.dir}/sub\n{c.dir}\n"
    assert c.job(job)["WorkDir"] == f"{c.dir}/sub"


def test_export_modes(c):
    expected = {
        "": "a b -",
        "--export=NONE": "- - -",
        "--export=AA": "a - -",
        "--export=CC=c": "- - c",
        "--export=ALL,CC=c": "a b c",
    }
    c.env.pop("CC", None)
    wrap = "echo ${AA:--} ${BB:--} ${CC:--} $SLURM_JOB_ID"
    jobs = {option: c.submit(option, wrap, env={"AA": "a", "BB": "b"}) for option in expected}
    for option, job in jobs.items():
        assert c.output(job) == f"{expected[option]} {job}\n", option


def test_begin_defers_the_job(c):
    job = c.submit("--begin=2037-03-04T05:06:07")
    c.wait_pending(job, "BeginTime")
    assert c.job(job)["EligibleTime"] == "2037-03-04T05:06:07"


def test_test_only_submits_nothing(c):
    result = c.run("sbatch --test-only -n2 -w node3 --wrap", c.SLEEP)
    assert (result.rc, result.out) == (0, "")
    assert re.search(
        rf"Job \d+ to start at {c.TIMESTAMP} .*using 2 processors on nodes node3 in partition main", result.err
    )
    assert c.queued() == []


def test_unusable_scripts_are_refused(c):
    c.refused("sbatch absent.sh", "Unable to open file absent.sh")
    c.refused("sbatch " + c.write("empty.sh", ""), "script is empty")
    c.refused("sbatch " + c.write("bare.sh", "echo hi\n"), "does not look like a batch script")
    assert c.queued() == []


def test_dos_line_breaks_are_mended_or_named(c):
    # Slurm refuses the script; Drover runs it.
    result = c.run("sbatch --parsable", c.write("dos.sh", "#!/bin/sh\r\necho hi\r\n"))
    if result.rc == 0:
        job = result.out.strip()
        c.wait_state(job, "COMPLETED")
        assert (c.dir / f"slurm-{job}.out").read_bytes() == b"hi\n"
    else:
        assert "DOS line breaks" in result.err


def test_malformed_options_exit_255(c):
    c.refused("sbatch --no-such-thing --wrap true", "unrecognized option", rc=255)
    c.refused("sbatch", "unrecognized option", rc=255, stdin=script("#SBATCH --no-such-thing", "true"))
    c.refused("sbatch --time=soon --wrap true", "Invalid --time specification", rc=255)
    c.refused("sbatch --mem=lots --wrap true", "Invalid --mem specification", rc=255)


def test_unknown_names_exit_1(c):
    for option, words in {
        "-p nowhere": "Invalid partition name specified",
        "-w node9": "Invalid node name specified",
        "-C warpdrive": "Invalid feature specification",
        "--reservation=nothing": "Requested reservation is invalid",
    }.items():
        result = c.refused(f"sbatch {option} --wrap true", f"sbatch: error: Batch job submission failed: {words}")
        assert result.out == ""


@pytest.mark.slow
def test_time_limit_ends_the_job(c):
    job = c.running("-t 1")
    c.wait_state(job, "TIMEOUT", timeout=150)
    assert re.search(
        rf"\*\*\* JOB {job} ON node\d CANCELLED AT \S+ DUE TO TIME LIMIT \*\*\*", c.read(f"slurm-{job}.out")
    )
    c.wait_acct(job, "State", ["TIMEOUT"])
    assert int(c.acct(job, "ElapsedRaw")[0]) >= 60


@pytest.mark.slow
def test_signal_warns_the_batch_shell_before_the_limit(c):
    job = c.running("-t 2 --signal=B:USR1@55", "trap 'echo warned; exit 0' USR1; while :; do sleep 0.2; done")
    c.wait_state(job, "COMPLETED", timeout=150)
    assert c.read(f"slurm-{job}.out") == "warned\n"
