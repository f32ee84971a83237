"""squeue: columns, formats, filters, ordering and pending reasons."""

import re
from datetime import datetime, timedelta

HEADER = "             JOBID PARTITION     NAME     USER ST       TIME  NODES NODELIST(REASON)"


def test_empty_queue(c):
    assert c.out("squeue") == HEADER + "\n"
    assert c.out("squeue -h") == c.out("squeue --noheader") == ""


def test_default_line_of_a_pending_job(c):
    job = c.held("-J a-rather-long-name -N2")
    assert c.lines("squeue") == [
        HEADER,
        f"{job:>18}      main a-rather {c.user:>8.8} PD       0:00      2 (JobHeldUser)",
    ]


def test_default_line_of_a_running_job(c):
    job = c.running("-J busy -w node[2-3]")
    (line,) = c.lines("squeue -h")
    assert re.fullmatch(rf"{job:>18}      main     busy {c.user:>8.8}  R       0:\d\d      2 node\[2-3\]", line)


def test_long_format_starts_with_the_date(c):
    job = c.held("-J long -t 90")
    date, header, row = c.lines("squeue -l")
    datetime.strptime(date, "%a %b %d %H:%M:%S %Y")
    assert header.split() == "JOBID PARTITION NAME USER STATE TIME TIME_LIMI NODES NODELIST(REASON)".split()
    assert row.split() == [job, "main", "long", c.user, "PENDING", "0:00", "1:30:00", "1", "(JobHeldUser)"]


def test_specifiers_and_their_titles(c):
    job = c.held("-J spec -n2 -c2 --mem=500 -t 1-02:03:00 --comment=note")
    assert c.lines("squeue -o %i|%A|%j|%u|%P|%t|%T|%r|%C|%D|%m|%l|%L|%M|%k|%N|%Z") == [
        "JOBID|JOBID|NAME|USER|PARTITION|ST|STATE|REASON|CPUS|NODES|MIN_MEMORY|TIME_LIMIT|TIME_LEFT|TIME|COMMENT|NODELIST|WORK_DIR",
        f"{job}|{job}|spec|{c.user}|main|PD|PENDING|JobHeldUser|4|1|500M|1-02:03:00|1-02:03:00|0:00|note||{c.dir}",
    ]


def test_widths_pad_justify_and_cut(c):
    c.held("-J abcdef")
    assert c.lines("squeue -o", "[%8j][%.8j][%3j][%.3j][%j]") == [
        "[NAME    ][    NAME][NAM][NAM][NAME]",
        "[abcdef  ][  abcdef][abc][abc][abcdef]",
    ]


def test_named_fields_are_twenty_wide(c):
    job = c.held("-J named -n3")
    assert c.lines("squeue -O JobID,name,STATE,NumTasks") == [
        "".join(f"{word:20}" for word in row)
        for row in (("JOBID", "NAME", "STATE", "TASKS"), (job, "named", "PENDING", "3"))
    ]


def test_named_fields_with_widths_and_suffixes(c):
    job = c.held("-J named")
    assert c.lines("squeue -h -O Name:8,Partition:.6,StateCompact:.4") == ["named     main  PD"]
    assert c.lines("squeue -h --Format=JobID:|,Name:|,Reason:") == [f"{job}|named|JobHeldUser"]


def test_times_of_a_running_job(c):
    submitted, start, end, host = c.queue(c.running("-t 30 -w node2"), "%V %S %e %B").split()
    assert all(re.fullmatch(c.TIMESTAMP, text) for text in (submitted, start, end))
    assert submitted <= start and host == "node2"
    assert datetime.fromisoformat(end) - datetime.fromisoformat(start) == timedelta(minutes=30)


def test_format_from_the_environment(c):
    c.held("-J fromenv")
    env = {"SQUEUE_FORMAT": "%j/%t"}
    assert c.lines("squeue", env=env) == ["NAME/ST", "fromenv/PD"]
    assert c.lines("squeue -o %P", env=env) == ["PARTITION", "main"]


def test_filter_by_id_and_name(c):
    a, b, d = (c.held(f"-J {name}") for name in ("ant", "bee", "antelope"))
    assert sorted(c.lines(f"squeue -h -o %j -j {a},{b}")) == ["ant", "bee"]
    assert c.lines("squeue -h -o %i -n ant") == [a]
    assert c.lines(f"squeue -h -o %i --name=bee,antelope --jobs={a},{d}") == [d]


def test_filter_by_user_and_partition(c):
    job = c.held()
    for option in ("--me", f"-u {c.user}", f"--user=nobody,{c.user}", "-p main"):
        assert c.lines(f"squeue -h -o %i {option}") == [job], option
    assert c.lines("squeue -h -u nobody") == c.lines("squeue -h -p elsewhere") == []


def test_filter_by_state_and_node(c):
    waiting, busy = c.held(), c.running("-w node3")
    for option, expected in {
        "-t PD": [waiting],
        "-t running": [busy],
        "--states=R,PENDING -S i": [waiting, busy],
        "-w node[3-4]": [busy],
        "-w node1": [],
    }.items():
        assert c.lines(f"squeue -h -o %i {option}") == expected, option


def test_finished_jobs_show_only_on_request(c):
    good, bad = c.submit(), c.submit("", "exit 1")
    c.wait_empty()
    assert c.lines(f"squeue -h -j {good}") == []
    assert c.lines(f"squeue -h -t all -S i -o %t/%T -j {good},{bad}") == ["CD/COMPLETED", "F/FAILED"]


def test_sort(c):
    for name, minutes in (("b", 100), ("c", 9), ("a", 100)):
        c.held(f"-J {name} -t {minutes}")
    for keys, expected in {"j": "abc", "-j": "cba", "i": "bca", "-i": "acb", "l,j": "cab", "-l,-j": "bac"}.items():
        assert "".join(c.lines(f"squeue -h -o %j --sort={keys}")) == expected, keys


def test_pending_jobs_are_listed_before_running_ones(c):
    busy, waiting = c.running(), c.held()
    assert c.lines("squeue -h -o %i") == [waiting, busy]


def test_first_in_line_waits_for_resources_and_the_next_for_priority(c):
    c.running("-N4 --exclusive -t 10")
    first, second = c.submit("-t 10"), c.submit("-t 10")
    c.wait_pending(first, "Resources")
    c.wait_pending(second, "Priority")
    assert c.queue(first, "%R") == "(Resources)"


def test_array_is_folded_unless_asked(c):
    array = c.held("--array=1-3,7")
    assert c.lines("squeue -h -o %i|%F|%K") == [f"{array}_[1-3,7]|{array}|1-3,7"]
    assert c.lines("squeue -h -r -o %i|%K") == [f"{array}_{n}|{n}" for n in (1, 2, 3, 7)]


def test_steps(c):
    job = c.running("-w node2", f"srun -J inner {c.SLEEP}")
    assert c.table("squeue -s")[0] == "STEPID NAME PARTITION USER TIME NODELIST".split()
    c.becomes(
        lambda: sorted(c.lines(f"squeue -s -h -j {job} -o %i|%j|%N")),
        [f"{job}.0|inner|node2", f"{job}.batch|batch|node2"],
    )


def test_one_unknown_id_is_an_error_but_not_in_a_list(c):
    c.refused(f"squeue -j {c.UNKNOWN_JOB}", "Invalid job id specified")
    job = c.held()
    assert c.lines(f"squeue -h -o %i -j {job},{c.UNKNOWN_JOB}") == [job]
