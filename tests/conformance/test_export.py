"""What a job inherits from its submitter: variables, resource limits and the umask."""

import os
import pwd

CALLER = {"AA": "a", "BB": "b", "SLURM_MINE": "mine"}
HOME = pwd.getpwuid(os.getuid()).pw_dir
LIMITS = "ulimit -Sn; ulimit -Ss"
LOWER = "ulimit -Sn 333; ulimit -Ss 4444"


def environments(c, *options, wrap="/usr/bin/env"):
    jobs = [c.submit(option, wrap, env=CALLER) for option in options]
    return [c.parse_env(c.output(job)) for job in jobs]


def test_none_and_lists_start_from_the_login_environment(c):
    none, listed = environments(c, "--export=none", "--export=AA,ABSENT")
    for env in (none, listed):
        c.has(env, BB=None, ABSENT=None, SLURM_MINE="mine", HOME=HOME, USER=c.user, LOGNAME=c.user)
        assert "/usr/bin" in env["PATH"].split(":")
    c.has(listed, AA="a", SLURM_EXPORT_ENV="AA,ABSENT")


def test_nil_passes_only_slurm_variables_and_all_leaves_no_trace(c):
    nil, everything = environments(c, "--export=NIL", "--export=ALL")
    c.has(nil, AA=None, SLURM_MINE="mine", SLURM_EXPORT_ENV="NIL")
    c.has(everything, AA="a", SLURM_EXPORT_ENV=None)


def test_values_in_the_list(c):
    override, awkward = environments(c, "--export=ALL,AA=new", "\"--export=EQ=a=b,EMPTY=,GAP=x y,LIST='1,2',BB\"")
    c.has(override, AA="new", BB="b")
    # Quotes keep a comma from ending the value, and stay in it.
    c.has(awkward, EQ="a=b", EMPTY="", GAP="x y", LIST="'1,2'", AA=None, BB="b")


def test_the_last_export_wins_and_the_variable_counts_as_one(c):
    (last,) = environments(c, "--export=AA --export=BB")
    c.has(last, AA=None, BB="b")
    c.has(c.batch_env(env={**CALLER, "SBATCH_EXPORT": "AA"}), AA="a", BB=None)


def test_steps_inherit_the_export_list_unless_told_otherwise(c):
    show = "/bin/sh -c 'echo ${AA:--} ${LATE:--}'"
    ways = ("srun", "srun --export=ALL", "SLURM_EXPORT_ENV=ALL srun", "SRUN_EXPORT_ENV=LATE srun")
    # The script must find the same commands as the test does, whatever the login environment says.
    script = f"export LATE=late PATH='{c.env['PATH']}'; " + "; ".join(f"{way} {show}" for way in ways)
    assert c.batch("--export=AA", script, env=CALLER).splitlines() == ["a -", "a late", "a late", "- late"]


def test_srun_export(c):
    none, listed, everything = (
        c.parse_env(c.out(f"srun --export={text} /usr/bin/env", env=CALLER)) for text in ("NONE", "AA,CC=c", "ALL,DD=d")
    )
    c.has(none, AA=None, HOME=None, SLURM_MINE="mine", SLURM_PROCID="0")
    c.has(listed, AA="a", BB=None, CC="c")
    c.has(everything, AA="a", BB="b", DD="d")


def test_export_file_by_name_and_by_descriptor(c):
    c.write("saved", "LINES=1\n2\0LIST=x,y\0")
    show = 'printf "%s|" "$LINES" "$LIST" "$AA"'
    named = c.submit("--export-file=saved", show, env=CALLER)
    opened = c.out("sh -c", f"sbatch --parsable --export-file=5 --wrap '{show}' 5<saved", env=CALLER).strip()
    assert c.output(named) == c.output(opened) == "1\n2|x,y||"
    c.refused("sbatch --export-file=absent --wrap true", "absent")


def test_get_user_env_fills_in_what_the_caller_lacks(c):
    c.env.pop("HOME", None)
    c.env["LOGNAME"] = "mine"
    plain, *logins = environments(c, "", "--get-user-env", "--get-user-env=L", "--get-user-env=10L")
    c.has(plain, HOME=None)
    for env in logins:
        c.has(env, HOME=HOME, LOGNAME="mine", AA="a")


def test_soft_limits_reach_the_script_and_a_step_takes_those_of_its_srun(c):
    script = f'{LIMITS}; ulimit -Sn 222; srun sh -c "{LIMITS}"'
    job = c.out("sh -c", f"{LOWER}; sbatch --parsable --wrap '{script}'").strip()
    assert c.output(job).split() == ["333", "4444", "222", "4444"]


def test_propagate_picks_the_limits(c):
    def carried(command):
        files, stack = c.lines("sh -c", f"{LOWER}; {command}")
        return files == "333", stack == "4444"

    expected = {"": (True, True), "=STACK": (False, True), "=NOFILE,STACK": (True, True), "=NONE": (False, False)}
    assert {value: carried(f"srun --propagate{value} sh -c '{LIMITS}'") for value in expected} == expected
    assert carried(f"sbatch -Q -W -o log --propagate=NOFILE --wrap '{LIMITS}'; cat log") == (True, False)
    c.refused("sbatch --propagate=bogus --wrap true", "bogus")


def test_umask_reaches_the_job_its_steps_and_its_output_file(c):
    job = c.out("sh -c", "umask 027; sbatch --parsable --wrap 'umask; srun sh -c umask'").strip()
    assert c.output(job) == "0027\n0027\n"
    assert (c.dir / f"slurm-{job}.out").stat().st_mode & 0o777 == 0o640
