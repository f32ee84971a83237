"""Job arrays: index lists, throttling, output names, and acting on single elements."""


def indices(c, array):
    return sorted(int(index) for index in c.lines(f"squeue -h -r -j {array} -o %K"))


def test_index_spellings(c):
    expected = {"0-3": [0, 1, 2, 3], "5": [5], "9,1,4": [1, 4, 9], "1-10:4": [1, 5, 9], "0-1,6,8-9%2": [0, 1, 6, 8, 9]}
    assert {text: indices(c, c.held(f"--array={text}")) for text in expected} == expected


def test_bad_index_lists_are_refused(c):
    for text in ("5-1", "abc", "0-99999999"):
        c.refused(f"sbatch --array={text} --wrap true", "Invalid job array specification")


def test_each_element_runs_once_into_its_own_file(c):
    array = c.sbatch(stdin="#!/bin/sh\n#SBATCH --array=0-19\necho element $SLURM_ARRAY_TASK_ID\n")
    c.wait_empty()
    assert {name: c.read(name) for name in c.files()} == {f"slurm-{array}_{n}.out": f"element {n}\n" for n in range(20)}


def test_filename_patterns(c):
    array = c.submit("-a 7,12 -o %A_%a.out -e %3a-%j.err", "echo $SLURM_JOB_ID")
    c.wait_empty()
    ids = {n: c.read(f"{array}_{n}.out").strip() for n in (7, 12)}
    assert c.files("*.err") == [f"007-{ids[7]}.err", f"012-{ids[12]}.err"]


def test_throttle(c):
    array = c.submit("--array=1-5%2", f"touch ran-$SLURM_ARRAY_TASK_ID; {c.GATE}")
    c.becomes(
        lambda: sorted(c.lines("squeue -h -o %i|%t|%r")),
        [f"{array}_1|R|None", f"{array}_2|R|None", f"{array}_[3-5%2]|PD|JobArrayTaskLimit"],
    )
    c.open_gate()
    c.wait_empty()
    assert len(c.files("ran-*")) == 5


def test_throttle_can_be_raised(c):
    array = c.submit("--array=1-4%1", c.SLEEP)
    c.shows("squeue -h -t R -o %K", ["1"])
    c.out(f"scontrol update JobId={array} ArrayTaskThrottle=3")
    c.becomes(lambda: sorted(c.lines("squeue -h -t R -o %K")), ["1", "2", "3"])


def test_elements_succeed_and_fail_separately(c):
    array = c.submit("-a 0-2", "exit $SLURM_ARRAY_TASK_ID")
    c.wait_empty()
    c.has(c.job(f"{array}_0"), ArrayJobId=array, ArrayTaskId="0", JobState="COMPLETED", ExitCode="0:0")
    c.has(c.job(f"{array}_2"), ArrayJobId=array, ArrayTaskId="2", JobState="FAILED", ExitCode="2:0")
    assert len(c.show(f"job {array}")) == 3


def test_release_one_element(c):
    array = c.held("-a 1-3", c.SLEEP)
    c.out(f"scontrol release {array}_2")
    c.wait_state(f"{array}_2", "RUNNING")
    assert c.lines("squeue -h -t PD -o %i") == [f"{array}_[1,3]"]


def test_wait_covers_every_element(c):
    result = c.run(
        "sbatch --wait -a 0-2 --wrap", "touch ran-$SLURM_ARRAY_TASK_ID; exit $((SLURM_ARRAY_TASK_ID == 1 ? 4 : 0))"
    )
    assert (result.rc, c.files("ran-*")) == (4, ["ran-0", "ran-1", "ran-2"])
