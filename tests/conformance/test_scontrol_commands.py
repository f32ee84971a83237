"""scontrol: its command line, commands from standard input, and the commands that change nothing."""

import re

import pytest


@pytest.mark.parametrize(
    ("words", "start"),
    [
        ("sho n node2", "NodeName=node2 "),
        ("SHOW NODES node2", "NodeName=node2 "),
        ("show node=node2", "NodeName=node2 "),
        ("show pa main", "PartitionName=main\n"),
        ("show PartitionName=main", "PartitionName=main\n"),
        ("show r", "No reservations in the system\n"),
        ("show st", "No job steps in the system\n"),
        ("show lic", "No licenses configured in Slurm.\n"),
        ("show c", "Configuration data as of "),
        ("show hostn a[1-2]", "a1\na2\n"),
        ("pin", "Slurmctld(primary) at "),
        ("-M local ping", "Slurmctld(primary) at "),
        ("--local --all show part", "PartitionName=main\n"),
        ("vers", "slurm"),
    ],
)
def test_words_may_be_short_and_in_any_case(c, words, start):
    assert c.out(f"scontrol {words}").startswith(start)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("re", "invalid keyword: re"),
        ("show frob", "invalid entity:frob for keyword:show"),
        ("show", "too few arguments for keyword:show"),
        ("show node node1 node2", "too many arguments for keyword:show"),
        ("ping twice", "too many arguments for keyword:ping"),
        ("hold", "too few arguments for keyword:hold"),
        ("notify 1", "too few arguments for keyword:notify"),
        ("update", "too few arguments for"),
        ("update Frob=1", "No valid entity in update command"),
        ("create Frob=1", "Invalid creation entity: Frob=1"),
        ("delete Frob=1", "Invalid deletion entity: Frob=1"),
        ("write frob", "invalid write argument:frob"),
        ("show job abc", "Invalid job id specified"),
        ("show step 9999999", "Invalid job id specified"),
        ("show hostlist /no/such/file", "Can not open /no/such/file"),
        ("-M elsewhere ping", "'elsewhere'"),
    ],
)
def test_misuse_is_named_on_standard_error(c, words, message):
    assert c.refused(f"scontrol {words}", message).out == ""


@pytest.mark.parametrize("entity", ["Node", "Partition", "Reservation"])
def test_a_name_that_is_not_found_is_reported_on_standard_output(c, entity):
    result = c.run(f"scontrol show {entity} nothing")
    assert (result.rc, result.out, result.err) == (1, f"{entity} nothing not found\n", "")


def test_the_other_nodes_are_shown_around_one_that_is_not_found(c):
    result = c.run("scontrol -o show node node3,node9,node1")
    assert result.rc == 1
    assert [line.split()[0] for line in result.lines] == ["NodeName=node3", "Node", "NodeName=node1"]


def test_quiet_leaves_only_the_status(c):
    for words, status in (
        ("show reservation", 0),
        ("show node node9", 1),
        (f"show job {c.UNKNOWN_JOB}", 1),
        (f"requeue {c.UNKNOWN_JOB}", 1),
    ):
        result = c.run(f"scontrol -Q {words}")
        assert (result.rc, result.out, result.err) == (status, "", "")


def test_verbose_counts_the_records(c):
    assert re.fullmatch(rf"last_update_time={c.TIMESTAMP}, records=1", c.lines("scontrol -v show partition")[0])


def test_version_is_a_command_too(c):
    assert c.out("scontrol version") == c.out("scontrol --version")


def test_config_ends_with_the_controllers_state(c):
    assert c.out("scontrol show config").endswith("\n\n" + c.out("scontrol ping"))


def test_commands_from_standard_input(c):
    job = c.held()
    script = f"oneliner\nupdate JobId={job} Name=typed\nshow job {job}\n!!\nquit\nrelease {job}\n"
    records = re.findall(r"JobId=\d+ JobName=.*", c.out("scontrol", stdin=script))
    assert len(records) == 2
    c.has(c.parse_record(records[1]), JobName="typed", JobState="PENDING")
    c.has(c.job(job), Reason="JobHeldUser")


def test_standard_input_goes_on_after_an_error_and_remembers_it(c):
    result = c.refused("scontrol", "invalid keyword: frob", stdin="frob\nshow hostlist a1,a2")
    assert "a[1-2]\n" in result.out


def test_quotes_on_standard_input_keep_words_together(c):
    c.afterwards("scontrol update NodeName=node1 State=RESUME")
    c.out("scontrol", stdin='update NodeName=node1 State=DRAIN Reason="two  words"\n')
    assert c.node("node1")["Reason"].startswith("two  words [")


def test_hostlist_keeps_repeats_and_reads_files(c):
    assert c.out("scontrol show hostlist tux2,tux1,tux2") == "tux[2,1-2]\n"
    assert c.out("scontrol show hostlistsorted b2,a10,b1,a9") == "a[9-10],b[1-2]\n"
    assert c.out("scontrol show hostlist", "a1 a2") == "a[1-2]\n"
    c.write("hosts", "a1\na2\n\nb3,b4\n")
    assert c.out(f"scontrol show hostlist {c.dir}/hosts") == "a[1-2],b[3-4]\n"
    assert c.out("scontrol show hostlist /dev/stdin", stdin="n1\nn2\n") == "n[1-2]\n"


def test_hostnames_of_nothing_is_nothing(c):
    assert c.out("scontrol show hostnames", "") == ""
    assert "host list is empty" in c.run("scontrol show hostnames").err


def test_batch_script_is_written_to_a_file(c):
    text = "#!/bin/sh\n#SBATCH --hold\necho kept\n"
    job = c.sbatch(stdin=text)
    assert c.out(f"scontrol write batch_script {job}") == f"batch script for job {job} written to slurm-{job}.sh\n"
    assert c.out(f"scontrol -Q write batch_script {job} copy.sh") == ""
    assert c.read(f"slurm-{job}.sh") == c.read("copy.sh") == text
    result = c.run(f"scontrol write batch_script {c.UNKNOWN_JOB} none.sh")
    assert "job script retrieval failed: Invalid job id specified" in result.err and c.read("none.sh") is None


def test_wait_job_tells_a_running_job_from_an_ended_one(c):
    job = c.running("", c.GATE)
    assert c.out(f"scontrol wait_job {job}") == ""
    c.open_gate()
    c.wait_state(job, "COMPLETED")
    c.refused(f"scontrol wait_job {job}", f"Job {job} no longer running")


def test_completing_lists_the_nodes_that_a_job_has_not_left(c):
    assert c.out("scontrol completing") == ""
    job = c.running("-w node3", f"trap '' TERM; touch deaf; {c.GATE}")
    c.wait_file("deaf")
    c.out(f"scancel {job}")
    line = rf"JobId={job} EndTime={c.TIMESTAMP} CompletingTime=00:00:\d\d Nodes\(COMPLETING\)=node3 \n"
    assert re.fullmatch(line, c.out("scontrol completing"))
    c.open_gate()


def test_reconfigure_leaves_jobs_alone(c):
    running, held = c.running("", c.GATE), c.held()
    assert c.out("scontrol reconfig") == ""
    assert (c.state(running), c.state(held)) == ("RUNNING", "PENDING")
    c.open_gate()
    c.wait_state(running, "COMPLETED")


def test_processes_of_a_job(c):
    job = c.running("-w node2 -n2", f"srun sh -c 'echo $$ > pid$SLURM_PROCID; {c.SLEEP} & wait'")
    pids = [c.until(lambda rank=rank: c.read(f"pid{rank}")).strip() for rank in (0, 1)]
    header, *rows = c.until(lambda: c.table(f"scontrol listpids {job}.0 node2"), lambda rows: len(rows) == 5)
    assert header == ["PID", "JOBID", "STEPID", "LOCALID", "GLOBALID"]
    assert sorted(row[1:] for row in rows) == [[job, "0", id, id] for id in ("-", "-", "0", "1")]
    assert [row[0] for row in rows if row[3] != "-"] == pids
    assert {row[2] for row in c.table(f"scontrol listpids {job} node2")[1:]} == {"0", "batch"}
    c.refused(f"scontrol listpids {job} node3", "on node node3")


def test_what_a_plain_cluster_has_besides_jobs_and_nodes(c):
    assert c.table("scontrol show aliases") == [c.NODES]
    assert c.out("scontrol show federation") == c.out("scontrol show burstbuffer") == ""
    settings = {words[0]: words[2:] for words in c.table("scontrol show config") if "=" in words}
    c.has(settings, SLURM_VERSION=c.table("scontrol version")[0][1:2], PreemptMode=["OFF"], PrivateData=["none"])
