"""Jobs that write down their own starts and heartbeats, and the reading of that.

All processes of a job append to one file, so its lines are in their true order, and no clock is needed.
"""

from dataclasses import dataclass

# usage: SCRIPT NAME BEATS STATUS. Without the file `gate`, a job of 0 beats goes on and on.
SCRIPT = """#!/bin/bash
note() { echo "${SLURM_RESTART_COUNT:-0} $SLURMD_NODENAME $2" >> "diary/$1"; }
if [[ $SLURM_STEP_ID ]]; then
    note "$1" start
    trap 'note "$1" saves; exit 143' TERM
    for ((beat = 1; $2 == 0 || beat <= $2; beat++)); do
        note "$1" beat
        [[ $2 == 0 && -e gate ]] && break
        sleep 0.25
    done
else
    note "$1" script
    srun ./job "$@" && status=$3 || status=99
    note "$1" "exit=$status"
    exit "$status"
fi
"""


@dataclass(frozen=True)
class Line:
    attempt: int
    node: str
    event: str


def prepare(c):
    c.write("job", SCRIPT, executable=True)
    (c.dir / "diary").mkdir()


def read(c, name):
    lines = (line.split() for line in (c.read(f"diary/{name}") or "").splitlines())
    return [Line(int(attempt), node, event) for attempt, node, event in lines]


def violations(lines):
    for earlier, later in zip(lines, lines[1:], strict=False):
        if later.attempt < earlier.attempt:
            yield f"attempt {later.attempt} ran on {later.node} after attempt {earlier.attempt} had begun"
    starts = [line for line in lines if line.event in ("script", "start")]
    yield from (f"{line} happened twice" for line in set(starts) if starts.count(line) > 1)
