"""Backfill, priority, switches and repeating reservations, and what people are told of them."""

import json
from answers import why
import re
import shlex
from datetime import datetime

from test_users import OTHER, OWNER, commons, other, owner, tmp_path  # noqa: F401

FABRIC = """\
Switch	36 "S-0000000000000010"		# "MF0;odd:MQM8700/U1" enhanced port 0 lid 1 lmc 0
[1]	"H-0000000000000101"[1](102) 		# "node1 mlx5_0" lid 11 4xHDR
[2]	"H-0000000000000103"[1](104) 		# "node3 mlx5_0" lid 13 4xHDR
[35]	"S-0000000000000030"[1]		# "MF0;top:MQM8700/U1" lid 3 4xHDR

Switch	36 "S-0000000000000020"		# "MF0;even:MQM8700/U1" enhanced port 0 lid 2 lmc 0
[1]	"H-0000000000000105"[1](106) 		# "node2 mlx5_0" lid 12 4xHDR
[2]	"H-0000000000000107"[1](108) 		# "node4 mlx5_0" lid 14 4xHDR
[35]	"S-0000000000000030"[2]		# "MF0;top:MQM8700/U1" lid 3 4xHDR

Switch	36 "S-0000000000000030"		# "MF0;top:MQM8700/U1" enhanced port 0 lid 3 lmc 0
[1]	"S-0000000000000010"[35]		# "MF0;odd:MQM8700/U1" lid 1 4xHDR
[2]	"S-0000000000000020"[35]		# "MF0;even:MQM8700/U1" lid 2 4xHDR
"""


def test_case_8_a_job_that_would_meet_maintenance_is_told_what_would_fit(c):
    c.reserve("work", "StartTime=now+1hour Duration=60 Nodes=ALL Flags=MAINT")
    long = c.submit("-t 2:00:00")
    c.finished("-t 10")
    c.wait_pending(long, "ReqNodeNotAvail, Reserved for maintenance")
    text = c.out(f"drover why {long}")
    assert "Reservation work is from" in text and "4 nodes (node[1-4]): in reservation work" in text
    assert re.search(r"with --time=5[89] it would start at once", text)
    c.out(why(c, long)["waiting"]["remedies"][0]["command"])
    c.wait_state(long, "COMPLETED")


def test_every_cause_is_named_and_not_only_the_first(local):
    c = local.up(config="[partition.main]\n[partition.small]\nmax_time = 30\nmax_nodes = 1")
    c.out("sacctmgr -i modify qos normal set MaxWall=80")
    held, limited = c.held("-p small -t 60 -N2"), c.submit("-t 90")
    text = c.out(f"drover why {held}")
    assert all(words in text for words in ("It is held", "allows less time", "does not allow that number of nodes"))
    c.wait_pending(limited, "QOSMaxWallDurationPerJobLimit")
    assert "with --time=80 it would start at once" in c.out(f"drover why {limited}")

    c.running("-N4 --ntasks-per-node=1 --gres=gpu:1 -t 20")
    c.reserve("daily", "StartTime=now+1hour Duration=23:00:00 Nodes=ALL Flags=DAILY")
    hungry = c.submit("--gpus=6 -n4 -t 70")
    c.wait_pending(hungry, "ReqNodeNotAvail")
    text = c.out(f"drover why {hungry}")
    assert "and DAILY with gaps of at most 1h" in text and re.search("With --time=(39|40) it would get its turn", text)
    c.out(why(c, hungry)["causes"][1]["advice"][0].partition(": ")[2])
    c.wait_pending(hungry, "Resources")
    assert "It needs 6 GPUs, and 4 could be had now" in c.out(f"drover why {hungry}")


def test_case_9_small_jobs_do_not_keep_a_wide_one_from_starting(c):
    gated = "until [ -e go.$SLURM_JOB_ID ]; do sleep 0.05; done"
    first = [c.running(f"--exclusive -t {minutes}", gated) for minutes in (5, 5, 5, 10)]
    wide = c.submit("-N4 --exclusive -t 600", c.SLEEP)
    c.wait_pending(wide, "Resources")
    promised = c.queue(wide, "%S")
    assert promised == c.queue(first[-1], "%e")
    stream = []
    for job in first[:-1]:
        c.write(f"go.{job}", "")
        stream.append(c.submit("-t 11", c.SLEEP))
        c.finished("-t 1")
        assert c.queue(wide, "%r %S") == f"Resources {promised}"
    c.write(f"go.{first[-1]}", "")
    c.wait_state(wide, "RUNNING")
    assert [c.state(job) for job in stream] == ["PENDING"] * 3


def test_why_squeue_and_test_only_give_one_estimate(c):
    c.running("-N3 --exclusive -t 60")
    ahead = [c.submit("-N4 --exclusive -t 30") for _ in range(20)]
    c.wait_pending(ahead[-1], "Priority")
    trial = re.search(c.TIMESTAMP, c.run("sbatch --test-only -N2 -t 200 --wrap true").err)[0]
    job = c.submit("-N2 -t 200")
    c.wait_pending(job, "Priority")
    assert c.lines(f"squeue --start -h -j {job} -o %S") == [trial]
    answer = why(c, job)
    assert answer["expected_start"] == datetime.fromisoformat(trial).timestamp()
    assert (answer["waiting"]["ahead"], answer["waiting"]["first_ahead"]) == (20, [int(it) for it in ahead[:5]])
    late = "-N2 -t 200 --begin=now+1hour"
    trial = re.search(c.TIMESTAMP, c.run(f"sbatch --test-only {late} --wrap true").err)[0]
    assert c.lines(f"squeue --start -h -j {c.submit(late)} -o %S") == [trial]
    ruled_out = {it["cause"]: it["count"] for it in answer["waiting"]["ruled_out"]}
    assert ruled_out["too few free CPUs"] == 3 and ruled_out["promised to a job ahead before it would end"] == 1


def test_each_change_that_why_suggests_starts_the_job(local):
    c = local.up(config='[partition.main]\nnodes = "node[1-3]"\n[partition.spare]\nnodes = "node4"')
    c.running("-N3 -c2 --mem=6G --gres=gpu:1")
    wishes = {
        "--mem=5G": "with --mem=2G",
        "-c4 --mem=1G": "with --cpus-per-task=2",
        "--gres=gpu:2": "with --gres=gpu:1",
        "--exclusive --mem=1G": "without --exclusive",
    }
    for options, change in wishes.items():
        for wanted in (change, "with --partition=spare"):
            job = c.submit(options)
            c.wait_pending(job, "Resources")
            remedies = {it["change"]: it["command"] for it in why(c, job)["waiting"]["remedies"]}
            assert set(remedies) == {change, "with --partition=spare"}
            c.out(shlex.join(remedies[wanted].split()))
            c.wait_state(job, "COMPLETED")


def test_sprio_shows_each_part_and_a_short_job_goes_first(local):
    c = local.up(
        config='[priority]\nsize = "16m"\n[partition.main]\npriority_factor = 1\n[partition.b]\npriority_factor = 4'
    )
    c.running("-N4 --exclusive")
    c.out("sacctmgr -i add qos high Priority=7")
    c.out("sacctmgr -i modify account root set QOS+=high")
    long, short, nice, urgent = (c.submit(it) for it in ("-t 600", "-t 10", "-t 10 --nice=5", "-n2 --qos=high -t 999"))
    c.shows("squeue -h -t PD -o %i", [urgent, short, long, nice])
    rows = c.table("sprio -h -o", "%i %Q %H %J %P %N")
    assert rows == [
        [long, "0", "0", "60", "10800", "0"],
        [short, "0", "176400", "60", "10800", "0"],
        [nice, "0", "176400", "60", "10800", "5"],
        [urgent, "7", "0", "120", "10800", "0"],
    ]
    assert c.lines(f"sprio -h -j {short} -o %Y") == [c.queue(short, "%Q")]
    points = json.loads(c.out(f"sprio --json -j {short}"))["jobs"][0]["points"]
    assert abs(2 * points["total"] - sum(points.values())) <= 2
    assert c.table("sprio -w -h -o", "%i %F %H %J %P") == [["Weights", "172800", "194400", "960", "43200"]]
    assert c.table(f"sprio -n -h -j{short} -o", "%h %p") == [["0.9074074", "0.2500000"]]
    assert c.table("sprio -l")[0][:4] == ["JOBID", "PARTITION", "USER", "ACCOUNT"]
    assert c.run(f"sprio -j {c.UNKNOWN_JOB}").rc == 1


def test_a_newcomer_is_next_behind_100000_jobs(c):
    backlog = c.out(f"{owner} sbatch --parsable --exclusive -t 1 -o /dev/null -a 1-100000 --wrap", c.SLEEP).strip()
    c.becomes(lambda: c.lines("squeue -h -t R -o %u"), [OWNER] * 4)
    newcomer = c.out(f"{other} sbatch --parsable --exclusive -o /dev/null --wrap", c.SLEEP).strip()
    c.wait_pending(newcomer, "Resources")
    c.out(f"scancel {backlog}_1")
    c.becomes(lambda: sorted(c.lines("squeue -h -t R -o %u")), sorted([OWNER] * 3 + [OTHER]))


def test_jobs_go_under_the_switches_that_ibnetdiscover_found(local):
    c = local.up(config=local.out("drover import -", stdin=FABRIC))
    assert c.lines("scontrol show topology node3") == [
        "SwitchName=odd Level=0 LinkSpeed=1 Nodes=node[1,3]",
        "SwitchName=top Level=1 LinkSpeed=1 Nodes=node[1-4] Switches=even,odd",
    ]
    assert c.batch("-N2", "echo $SLURM_JOB_NODELIST") == "node[1,3]\n"
    _, even = (c.running(f"--exclusive -t 60 -w {node}") for node in ("node1", "node2"))
    c.finished("-N2 --switches=1@0:01")
    patient = c.submit("-N2 --switches=1@4", "echo $SLURM_JOB_NODELIST")
    c.wait_pending(patient, "Resources")
    assert "waits for nodes under one switch" in c.out(f"drover why {patient}")
    assert c.job(patient)["Switches"] == "1@00:04:00"
    c.out(f"scancel {even}")
    assert c.output(patient) == "node[2,4]\n"


def test_a_daily_reservation_comes_again(c):
    c.reserve("nightly", "StartTime=now EndTime=now+2 Nodes=node1 Flags=DAILY")
    (first,) = c.show("reservation nightly")
    again = c.until(lambda: c.show("reservation nightly")[0], lambda it: it["StartTime"] != first["StartTime"])
    starts = [datetime.fromisoformat(it["StartTime"]) for it in (first, again)]
    assert (starts[1] - starts[0]).total_seconds() == 86400 and "DAILY" in again["Flags"]
    c.finished("-w node1 -t 60")
    assert c.batch("", "echo $SLURMD_NODENAME") == "node2\n"
