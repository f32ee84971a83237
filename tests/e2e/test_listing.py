"""squeue and sinfo where they follow newer Slurm than 22.05, or need a cluster of a particular shape."""

import json
import os
import pty
import signal
import subprocess
from contextlib import suppress


def number(value):
    return {"set": True, "infinite": False, "number": value}


def document(c, command):
    whole = json.loads(c.out(command))
    assert (whole["errors"], whole["warnings"], whole["meta"]["command"]) == ([], [], command.split())
    assert whole["meta"]["slurm"]["cluster"] == "local"
    assert whole["meta"]["plugin"]["data_parser"] == "data_parser/v0.0.42"
    return whole


def on_a_terminal(c, command):
    screen, terminal = pty.openpty()
    with subprocess.Popen(command.split(), stdin=subprocess.DEVNULL, stdout=terminal, env=c.env):
        os.close(terminal)
        shown = b""
        with suppress(OSError):  # The end of a terminal's output reads as EIO.
            while more := os.read(screen, 4096):
                shown += more
    os.close(screen)
    return shown.decode()


def test_jobs_and_steps_as_json(c):
    busy = c.running("-J busy -w node[1-2] -c2 -t 30 --mem=1G --gres=gpu:1", f"srun -J inner {c.SLEEP}")
    array = c.held("-a 1-5%2 --mem-per-cpu=100")
    running, waiting = document(c, "squeue --json")["jobs"]
    assert len(running) == 128
    c.has(running, job_id=int(busy), name="busy", job_state=["RUNNING"], nodes="node[1-2]", user_name=c.user)
    c.has(running, cpus=number(4), time_limit=number(30), memory_per_node=number(1024), tres_per_node="gres/gpu:1")
    c.has(running, standard_output=f"{c.dir}/slurm-{busy}.out", gres_detail=["gpu:1(IDX:0)"] * 2)
    assert running["end_time"]["number"] - running["start_time"]["number"] == 1800
    assert [share["name"] for share in running["job_resources"]["nodes"]["allocation"]] == ["node1", "node2"]
    c.has(waiting, array_job_id=number(int(array)), array_task_string="1-5%2", state_reason="JobHeldUser", hold=True)
    assert waiting["time_limit"]["infinite"] and not waiting["array_task_id"]["set"]

    assert [job["job_id"] for job in document(c, "squeue --json=v0.0.42 -t R -M local")["jobs"]] == [int(busy)]
    assert document(c, f"squeue --json --only-job-state -j {busy}")["jobs"] == [{"job_id": busy, "state": ["RUNNING"]}]
    (step,) = c.until(lambda: document(c, f"squeue --json -s {busy}.0")["steps"])
    c.has(step, id=f"{busy}.0", name="inner", number_tasks=2, nodes="node[1-2]")
    c.refused("squeue --json=v0.0.39", "v0.0.42")


def test_how_a_job_ended_as_json(c):
    failed, killed = c.finished("", "exit 3", "FAILED"), c.finished("", "kill -9 $$", "FAILED")
    first, second = (job["exit_code"] for job in document(c, f"squeue --json -t all -j {failed},{killed}")["jobs"])
    c.has(first, status=["ERROR"], return_code=number(3))
    c.has(second, status=["SIGNALED"], signal={"id": number(9), "name": "KILL"})
    assert document(c, f"squeue --json -j {failed}")["jobs"] == []


def test_json_cannot_steer_a_terminal(c):
    name = "a\x1b[2J\x9b2J"
    c.sbatch("--hold --wrap true -J", name)
    text = c.out("squeue --json", env={"SLURM_JSON": "compact"})
    assert text.rstrip("\n").isprintable() and json.loads(text)["jobs"][0]["name"] == name


def test_every_command_with_json_has_yaml(c):
    c.held("-J 'a: b'")
    for command in ("squeue", "sinfo", "sacct", "sdiag", "scontrol show job", "scontrol ping"):
        lines = c.lines(f"{command} --yaml")
        assert lines[:3] == ["%YAML 1.1", "---", "errors: []"] and '    cluster: "local"' in lines, command
    assert '    name: "a: b"' in c.lines("squeue --yaml")


def test_no_listing_shows_a_users_control_characters(c):
    text = "a\x1b[2J\x9b\r\nb"
    options = [f"--{option}={text}" for option in ("job-name", "comment", "account", "wckey", "output")]
    job = c.sbatch("", *options, c.write("job.sh", f"#!/bin/sh\nsrun -J '{text}' {c.SLEEP}\n".replace("\r\n", "")))
    c.until(lambda: c.lines(f"squeue -h -s {job}.0"))
    c.out("scontrol update NodeName=node4 State=DRAIN", f"Reason={text}", f"Comment={text}")
    for command in (
        *("squeue -o %all", "squeue -s -o %all", "squeue -O StdOut:,Command:", "squeue --yaml", "sinfo -R"),
        *("sinfo -O Comment:", "sacct -o ALL", "sacct -P -o ALL", "sacct --json", "scancel -i --me"),
        *("scontrol show job", "scontrol show step", "scontrol -o show node"),
        *(f"sacct -B -j {job}", f"scontrol write batch_script {job} -"),
    ):
        shown = on_a_terminal(c, command)
        assert "[2J" in shown and shown.replace("\r\n", "").isprintable(), command


def test_nodes_and_reservations_as_json(c):
    c.running("-w node1 --gres=gpu:1")
    c.out("scontrol update NodeName=node4 State=DRAIN Reason=fans")
    rows = {"+".join(row["node"]["state"]): row for row in document(c, "sinfo --json")["sinfo"]}
    assert {state: row["nodes"]["nodes"] for state, row in rows.items()} == {
        "MIXED": ["node1"],
        "IDLE": ["node2", "node3"],
        "IDLE+DRAIN": ["node4"],
    }
    c.has(rows["MIXED"]["cpus"], allocated=1, idle=3, other=0, total=4, minimum=4, maximum=4)
    assert rows["MIXED"]["gres"] == {"total": "gpu:2", "used": "gpu:1"}
    c.has(rows["IDLE+DRAIN"]["reason"], description="fans", user=c.user)
    assert (rows["IDLE"]["partition"]["name"], rows["IDLE"]["partition"]["cpus"]["total"]) == ("main", 16)
    c.reserve("course", "Nodes=node[2-3] StartTime=now Duration=60")
    (reservation,) = document(c, "sinfo -T --json")["reservations"]
    c.has(reservation, name="course", node_list="node[2-3]", core_count=8, users=c.user)
    assert c.lines("sinfo -h -o %i|%N -t resv") == ["course|node[2-3]"]


def test_states_can_be_joined_and_turned_round(c):
    c.running("-w node1")
    c.out("scontrol update NodeName=node2 State=DRAIN Reason=fans")
    for states, nodes in {"idle+~drain": "node[3-4]", "~idle": "node1", "mix,idle+drain": "node[1-2]"}.items():
        assert c.lines(f"sinfo -h -o %N -t {states}") == [nodes], states


def test_hidden_partitions(c):
    c.add_partition("secret", "Nodes=node4 Hidden=YES")
    hidden, shown = c.held("-p secret"), c.held()
    assert c.lines("sinfo -h -o %R --hide") == ["main"]
    assert c.lines("sinfo -h -o %R --all") == ["main", "secret"]
    assert c.lines("sinfo -h -o %R --hide -p secret") == ["secret"]
    assert c.lines("squeue -h -o %i --hide") == [shown]
    assert c.lines("squeue -h -o %i --all") == [shown, hidden]
    assert c.lines("squeue -h -o %i --hide -p secret") == c.lines(f"squeue -h -o %i --hide -j {hidden}") == [hidden]


def test_a_job_in_several_partitions(c):
    c.add_partition("urgent", "Nodes=node4 PriorityTier=5")
    first, both = c.submit("-b now+1hour"), c.submit("-b now+1hour -p main,urgent")
    assert c.lines(f"squeue -h -o %P -j {both}") == ["main,urgent"]
    assert c.lines("squeue -h -o %i|%P -P -S -p") == [f"{both}|urgent", f"{first}|main", f"{both}|main"]
    assert c.lines("squeue -h -o %i|%P -P -p urgent") == [f"{both}|urgent"]


def test_newer_filters_and_columns(local):
    c = local.up(config="[licenses]\nmatlab = 4\n")
    busy, waiting = c.running("-L matlab:2 -o out-%j"), c.held("-c2 -n1 --gpus-per-task=1")
    for option, expected in {
        "-L other,matlab": [busy],
        "--notme": [],
        "--running-under=10": [busy],
        "--running-over=10": [],
    }.items():
        assert c.lines(f"squeue -h -o %i {option}") == expected, option
    assert c.lines(f"squeue -h -j {busy} --expand-patterns -O Licenses:|,StdOut:") == [f"matlab:2|{c.dir}/out-{busy}"]
    assert c.lines(f"squeue -h -j {waiting} -O tres-per-task:") == ["cpu=2,gres/gpu=1"]


def test_the_expected_start_follows_from_the_jobs_ahead(c):
    ahead, job = c.running("-N4 --exclusive -t 10"), c.submit("-w node3 -t 5")
    c.shows("squeue -h --start -o %i|%S|%Y", [f"{job}|{c.queue(ahead, '%e')}|node3"])


def test_steps_by_name(c):
    job = c.running("", f"srun -J inner {c.SLEEP}")
    c.shows("squeue -h -s -n inner -o %i", [f"{job}.0"])


def test_iterating_outlasts_the_controller_and_ends_with_its_reader(c):
    job = c.held()
    command, env = "squeue -h -i 1 -o %i".split(), {**c.env, "DROVER_TIMEOUT": "1"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=env) as squeue:
        try:
            lines = iter(squeue.stdout.readline, "")
            assert next(lines) == f"{job}\n"
            c.kill("controller", signal.SIGTERM)
            assert any(line.startswith("slurm_load_jobs error") for line in lines)
            c.up()
            assert f"{job}\n" in lines
            squeue.stdout.close()
            assert c.reap(squeue) == 0
        finally:
            squeue.kill()
