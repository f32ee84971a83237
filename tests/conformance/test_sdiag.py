"""sdiag: the controller's counters."""

import re

CALLS = r"^\t(\S+) *\( *(\d+)\) count:(\d+) +ave_time:(\d+) +total_time:(\d+)$"


def counters(c):
    return {name: int(count) for name, count in re.findall(r"^Jobs (\w+): +(\d+)$", c.out("sdiag"), re.M)}


def calls(c, options, heading):
    section = c.out(f"sdiag {options}").split(f"statistics by {heading}\n")[1].split("\n\n")[0]
    return [(name, *map(int, numbers)) for name, *numbers in re.findall(CALLS, section, re.M)]


def test_jobs_are_counted_from_the_last_reset(c):
    assert c.lines("sdiag --reset") == ["Reset scheduling statistics"]
    c.has(counters(c), submitted=0, started=0, completed=0, canceled=0, failed=0)
    c.finished()
    c.out(f"scancel {c.held()}")
    c.has(counters(c), submitted=2, started=1, completed=1, canceled=1, failed=0)


def test_layout(c):
    text = c.out("sdiag --all")
    instant = r"\w{3} \w{3} \d\d \d\d:\d\d:\d\d \d{4} \(\d+\)"
    assert re.match(rf"\*{{55}}\nsdiag output at {instant}\nData since      {instant}\n\*{{55}}\nServer thread ", text)
    assert re.search(r"\nMain schedule statistics \(microseconds\):\n\tLast cycle:   \d+\n\tMax cycle:    \d+\n", text)
    assert re.search(r"\n\tTotal backfilled jobs \(since last slurm start\): \d+\n", text)


def test_calls_can_be_sorted(c):
    c.finished()
    for options, column, descending in [("", 2, True), ("-i", 1, False), ("-t", 4, True), ("-T", 3, True)]:
        values = [row[column] for row in calls(c, options, "message type")]
        assert len(values) > 1 and values == sorted(values, reverse=descending), options
    assert c.user in [row[0] for row in calls(c, "", "user")]


def test_other_clusters_are_unknown(c):
    assert "Jobs submitted" in c.out("sdiag -M local")
    c.refused("sdiag -M elsewhere", "No cluster 'elsewhere' known")
