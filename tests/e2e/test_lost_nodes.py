"""Agents that restart, die or hang, and shepherds that are killed."""

import os
import shutil
import signal

FIRST_ATTEMPT_HANGS = 'echo $$ > pid; [ -n "$SLURM_RESTART_COUNT" ] || exec sleep 600'


def test_a_job_whose_node_dies_runs_elsewhere(c):
    job = c.running("-N2", FIRST_ATTEMPT_HANGS)
    c.kill("node2")
    for shepherd in c.shepherds("node2"):
        os.kill(shepherd, signal.SIGKILL)
    c.wait_state(job, "COMPLETED")
    assert c.attempts(job, "State,NodeList,SystemComment") == [
        "NODE_FAIL|node[1-2]|node2: not responding",
        "COMPLETED|node[1,3]|",
    ]
    c.shows("sinfo -h -n node2 -o %T|%E", ["down*|Not responding"])
    c.up()
    c.shows("sinfo -h -o %t", ["idle"])


def test_a_node_that_hangs_gets_no_work_and_kills_what_was_given_up_when_it_wakes(c):
    job = c.running("--patience=6s", FIRST_ATTEMPT_HANGS)
    stray = c.pid_in("pid")
    c.pause("node1")
    c.wait_state(job, "COMPLETED")
    assert c.attempts(job) == ["NODE_FAIL|node1", "COMPLETED|node2"]
    assert c.out("srun printenv SLURMD_NODENAME") == "node2\n"
    c.resume("node1")
    assert c.out("srun -w node1 sh -c", f"kill -0 {stray} 2>/dev/null || echo gone") == "gone\n"


def test_a_restarted_agent_adopts_its_jobs(c):
    job = c.running("-w node1 -c4", f"{c.GATE}; echo $$ > pid; exit 3")
    c.kill("node1")
    c.open_gate()
    pid = c.pid_in("pid")
    c.until(lambda: not c.alive(pid))
    c.up()
    c.wait_state(job, "FAILED")
    assert (c.attempts(job, "ExitCode"), c.node_state("node1")) == (["3:0"], "idle")


def test_a_step_keeps_its_input_output_and_status_across_restarts_of_its_agents(c):
    c.write("input", "".join(f"{number}\n" for number in range(400_000)))
    task = f"touch began-$SLURM_PROCID; {c.GATE}; cat; exit 4"
    job = c.submit("-N2", f"srun -l -o output sh -c '{task}' < input")
    c.becomes(lambda: len(c.files("began-*")), 2)
    c.kill("node1", signal.SIGTERM)
    c.kill("node2")
    c.open_gate()
    c.up()
    c.wait_state(job, "FAILED")
    lines = c.read("output").splitlines()
    for rank in "01":
        assert [line[3:] for line in lines if line[0] == rank] == c.read("input").splitlines()
    assert c.acct(job, "State,ExitCode", "") == ["FAILED|4:0"] * 3


def test_a_controller_that_is_paused_blames_no_node(c):
    job = c.running("-N4 --patience=7s", c.GATE)
    c.pause("controller")
    # An agent gives a link up after 7 s, and its next attempt after 5 s more.
    c.until(lambda: (c.home / "log/node1.log").read_text().count("no link"), lambda count: count >= 2)
    c.resume("controller")
    c.open_gate()
    c.wait_state(job, "COMPLETED")
    assert len(c.attempts(job)) == 1 and "out of service" not in (c.home / "log/controller.log").read_text()


def test_the_processes_of_a_killed_shepherd_are_gone_before_the_next_attempt(c):
    again = "kill -0 $(cat daemon) 2>/dev/null && echo overlap || echo gone"
    job = c.submit(
        "",
        f'if [ -n "$SLURM_RESTART_COUNT" ]; then {again}; else setsid env -i sleep 600 & echo $! > daemon; sleep 600; fi',
    )
    c.pid_in("daemon")
    (shepherd,) = c.shepherds("node1")
    os.kill(shepherd, signal.SIGKILL)
    assert c.output(job) == "gone\n"


def test_srun_reports_a_node_that_is_lost(c):
    child = c.spawn("srun -N2 --patience=6s sh -c", f"touch began-$SLURM_PROCID; {c.SLEEP}")
    c.becomes(lambda: len(c.files("began-*")), 2)
    c.kill("node2")
    assert c.reap(child) != 0
    assert "srun: error: node2: lost task 1: node2: not responding" in c.read("spawned.log")
    c.shows("sacct -X -n -P -o State", ["NODE_FAIL"])


def test_a_node_that_loses_its_spool_does_not_run_an_attempt_twice(c):
    job = c.running("--no-requeue", "echo $$ >> pid; exec sleep 600")
    pid, (shepherd,) = c.pid_in("pid"), c.shepherds("node1")
    c.kill("node1")
    shutil.rmtree(c.home / "node1/spool")
    c.up()
    c.wait_state(job, "NODE_FAIL")
    assert c.read("pid") == f"{pid}\n" and not c.alive(pid)
    c.until(lambda: not c.alive(shepherd))


def test_a_node_that_cannot_launch_is_held_and_its_job_runs_elsewhere(c):
    # The first job's directory cannot be made where a file has its name.
    (c.home / "node1/spool/1-0").write_text("")
    job = c.finished()
    assert c.attempts(job) == ["NODE_FAIL|node1", "COMPLETED|node2"]
    assert c.out("sinfo -h -t drain -o %N|%E").startswith("node1|cannot write to the agent's spool: ")


def test_a_host_that_goes_down_hands_its_job_to_another_node_at_once(local):
    c = local.up()
    c.restart_in("node1", "sh", "-c", 'exec "$0" "$@" --whole-host')
    c.becomes(lambda: c.node_state("node1"), "idle")
    # Silence alone would keep it waiting for longer than any test.
    job = c.running("--patience=1:00:00", "echo $SLURMD_NODENAME >>starts; [ $SLURMD_NODENAME != node1 ] || sleep 600")
    c.becomes(lambda: c.read("starts"), "node1\n")
    c.kill("node1", signal.SIGTERM)
    c.wait_state(job, "COMPLETED")
    assert c.attempts(job) == ["NODE_FAIL|node1", "COMPLETED|node2"]
