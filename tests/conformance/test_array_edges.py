"""Job arrays: unusual index lists, what each element is told, and arrays at their limits."""

import re


def test_unusual_index_lists(c):
    expected = {
        "0": [0],
        "1-10:20": [1],
        "3,1-4,3": [1, 2, 3, 4],
        "01-03": [1, 2, 3],
        "[1-3]": [1, 2, 3],
        "1-2,": [1, 2],
        "0-0%1": [0],
        "1-5:2,10-20:5%2": [1, 3, 5, 10, 15, 20],
    }
    arrays = {text: c.held(f"--array={text}") for text in expected}
    found = {text: sorted(map(int, c.lines(f"squeue -h -r -j {array} -o %K"))) for text, array in arrays.items()}
    assert found == expected


def test_malformed_ranges_are_refused(c):
    for text in ("1-10:0", "-1", "1-", "1:2"):
        c.refused(f"sbatch --array={text} --wrap true", "Invalid job array specification")
    assert c.queued() == []


def test_highest_index_is_one_below_max_array_size(c):
    size = int(re.search(r"MaxArraySize\s+= (\d+)", c.out("scontrol show config"))[1])
    c.refused(f"sbatch --array={size} --wrap true", "Invalid job array specification")
    assert c.queue(c.held(f"--array={size - 1}"), "%K") == str(size - 1)


def test_throttle_is_shown_and_zero_means_none(c):
    c.has(c.job(c.held("-a 1-4%3")), ArrayTaskId="1-4%3", ArrayTaskThrottle="3")
    c.submit("-a 1-3%0", c.SLEEP)
    c.becomes(lambda: sorted(c.lines("squeue -h -t R -o %K")), ["1", "2", "3"])


def test_throttle_of_one_runs_the_elements_in_order(c):
    c.out("sbatch -W -a 2-6:2%1 --wrap", "echo in $SLURM_ARRAY_TASK_ID >> log; sleep 0.1; echo out >> log")
    assert c.read("log") == "in 2\nout\nin 4\nout\nin 6\nout\n"


def test_variables_of_a_list_and_of_one_element_reach_steps(c):
    show = "srun printenv " + " ".join(f"SLURM_ARRAY_TASK_{name}" for name in ("ID", "COUNT", "MIN", "MAX", "STEP"))
    several, single = c.submit("-a 8,1,3", show), c.submit("", show, env={"SBATCH_ARRAY_INX": "5"})
    c.wait_empty()
    assert c.read(f"slurm-{several}_3.out").split() == ["3", "3", "1", "8", "1"]
    assert c.read(f"slurm-{single}_5.out").split() == ["5", "1", "5", "5", "1"]


def test_last_element_keeps_the_id_of_the_array(c):
    array = c.submit("-a 1-3 -o %a", "echo $SLURM_JOB_ID")
    c.wait_empty()
    assert c.read("3") == f"{array}\n"
    assert int(array) < int(c.read("1")) < int(c.read("2"))


def test_steps_name_their_files_after_the_element(c):
    array = c.submit("-a 4-5 -n2 -o /dev/null", "srun -o %A_%a_%t.log true")
    c.wait_empty()
    assert c.files() == [f"{array}_{index}_{rank}.log" for index in (4, 5) for rank in (0, 1)]


def test_each_element_gets_the_whole_request(c):
    c.submit("-a 1-3 -N2 --exclusive", c.SLEEP)
    c.becomes(lambda: sorted(c.lines("squeue -h -o %K|%t|%N")), ["1|R|node[1-2]", "2|R|node[3-4]", "3|PD|"])
