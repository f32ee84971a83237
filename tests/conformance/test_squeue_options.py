"""squeue: choosing jobs, folding arrays, ordering and repeating."""

import re
import subprocess
from datetime import datetime


def ids(c, options, **kw):
    return c.lines(f"squeue -h -o %i {options}", **kw)


def test_job_ids_may_follow_as_an_operand(c):
    first, second = c.held(), c.held()
    for option in (f"-j {second}", f"-j{second}", f"--jobs {second}", f"--job={second}", f"-j {second}.0"):
        assert ids(c, option) == [second], option
    assert ids(c, "-S i -j") == [first, second]
    c.refused(f"squeue {first}", f"Unrecognized option: {first}")


def test_an_empty_list_selects_nothing(c):
    c.held()
    for option in ("-j ''", "--jobs=", "-p ''", "-t ''", "-n ''"):
        assert ids(c, option) == [], option


def test_bad_values(c):
    c.refused("squeue -j abc", "Invalid job id: abc")
    c.refused("squeue -t sleepy", "Invalid job state specified: sleepy")
    c.refused("squeue -w nosuch", "Invalid node name nosuch")
    c.refused("squeue -S ?", "Invalid sort specification")
    c.refused("squeue -i 0", "--iterate")
    c.refused("squeue --steps=7", "Invalid job_step id")
    c.refused("squeue -s -j", "Incompatible options --jobs and --steps")


def test_an_unknown_user_is_reported_and_the_others_are_listed(c):
    job = c.held()
    assert c.refused(f"squeue -h -o %i -u no-such,{c.user}", "Invalid user: no-such", rc=0).lines == [job]


def test_states_that_no_job_has_are_accepted(c):
    job = c.held()
    assert ids(c, "-t PD,CF,RQ,RH,RD,SE,ST,SO,SI,RS,RV,BF,PR,DL,OOM,special_exit") == [job]


def test_names_match_in_any_case(c):
    job = c.held("-J Mixed")
    assert ids(c, "-n mIXED") == [job]


def test_filter_by_account_qos_and_licence(c):
    job = c.held()
    account, qos = c.queue(job, "%a %q").split()
    assert ids(c, f"-q other,{qos}") == [job]
    assert account == "(null)" or ids(c, f"-A other,{account}") == [job]
    assert ids(c, "-A other") == ids(c, "-q other") == ids(c, "-L matlab") == []


def test_filter_by_reservation(c):
    c.reserve("mine", "Nodes=node4 StartTime=now Duration=30")
    inside, _outside = c.held("--reservation=mine -t 5"), c.held()
    assert c.lines("squeue -h -R mine -o %i|%v") == [f"{inside}|mine"]


def test_filters_from_the_environment(c):
    ant, bee = c.held("-J ant"), c.held("-J bee")
    assert ids(c, "", env={"SQUEUE_NAMES": "ant"}) == [ant]
    assert ids(c, "-n bee", env={"SQUEUE_NAMES": "ant"}) == [bee]
    assert ids(c, "", env={"SQUEUE_SORT": "-j"}) == [bee, ant]
    for name, value in {"STATES": "R", "USERS": "nobody", "PARTITION": "x", "ACCOUNT": "x", "QOS": "x"}.items():
        assert ids(c, "", env={f"SQUEUE_{name}": value}) == [], name


def test_a_suspended_job_is_listed(c):
    job = c.running("-w node2")
    c.out(f"scontrol suspend {job}")
    assert c.lines("squeue -h -o %t|%T|%R") == ["S|SUSPENDED|node2"]


def test_naming_the_cluster_adds_a_line_to_the_header(c):
    job = c.held()
    for name in ("local", "all"):
        assert c.lines(f"squeue -M {name} -o %i") == ["CLUSTER: local", "JOBID", job]
    assert c.lines("squeue -o %i", env={"SLURM_CLUSTERS": "local"})[0] == "CLUSTER: local"
    assert ids(c, "-M local") == ids(c, "--local") == ids(c, "--federation") == ids(c, "--sibling") == [job]
    c.refused("squeue -M elsewhere", "No cluster 'elsewhere' known")


def test_start_lists_pending_jobs_by_their_start(c):
    c.running()
    late, early, never = c.submit("-b 2041-01-01"), c.submit("-b 2040-01-01"), c.held()
    header, *rows = c.table("squeue --start")
    assert header == "JOBID PARTITION NAME USER ST START_TIME NODES SCHEDNODES NODELIST(REASON)".split()
    assert [(row[0], row[5]) for row in rows if row[0] != never] == [
        (early, "2040-01-01T00:00:00"),
        (late, "2041-01-01T00:00:00"),
    ]
    assert [row[5] for row in rows if row[0] == never] == ["N/A"]


def test_sort_keys_need_no_commas(c):
    for name, minutes in (("b", 100), ("c", 9), ("a", 100)):
        c.held(f"-J {name} -t {minutes}")
    for keys, expected in {"lj": "cab", "-l-j": "bac", "+l,cluster,-i": "cab"}.items():
        assert "".join(c.lines(f"squeue -h -o %j -S {keys}")) == expected, keys


def test_elements_that_are_named_are_folded_together(c):
    array = c.held("-a 1-9%2")
    assert ids(c, f"-j {array}") == [f"{array}_[1-9%2]"]
    assert c.lines(f"squeue -h -o %i|%K -j {array}_4") == [f"{array}_4|4"]
    assert ids(c, f"-j {array}_2,{array}_3,{array}_7") == [f"{array}_[2-3,7]"]
    assert ids(c, f"-j {array}_10") == []


def test_elements_that_were_changed_are_folded_while_they_look_alike(c):
    array = c.held("-a 1-5")
    c.out(f"scontrol update JobId={array}_2 Comment=other")
    c.out(f"scontrol update JobId={array}_4 Name=other")
    assert sorted(ids(c, "")) == [f"{array}_4", f"{array}_[1-3,5]"]


def test_unfolded_elements_share_the_id_of_their_array(c):
    array = c.held("-a 9-10")
    assert c.lines("squeue -h -o %i|%A|%F", env={"SQUEUE_ARRAY": "1"}) == [
        f"{array}_9|{array}|{array}",
        f"{array}_10|{array}|{array}",
    ]


def test_a_long_list_of_elements_is_cut(c):
    indices = ",".join(str(n * n) for n in range(2, 40))
    array = c.held(f"-a {indices}%5")
    assert c.lines("squeue -h -o %K") == [indices[:60] + "...%5"]
    assert c.lines("squeue -h -o %K", env={"SLURM_BITSTR_LEN": "12"}) == [indices[:8] + "...%5"]
    assert ids(c, "", env={"SLURM_BITSTR_LEN": "0"}) == [f"{array}_[{indices}%5]"]


def test_elements_at_even_distances_keep_their_step(c):
    array = c.held("-a 0-100:10")
    assert ids(c, "") == [f"{array}_[0-100:10]"]


def test_iterate(c):
    job = c.held()
    command = "stdbuf -oL squeue -i 1 -o %i".split()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=c.env) as squeue:
        try:
            lines = [squeue.stdout.readline().rstrip("\n") for _ in range(7)]
        finally:
            squeue.kill()
    assert lines[1:4] + lines[5:] == ["JOBID", job, "", "JOBID", job]
    first, second = (datetime.strptime(lines[n], "%a %b %d %H:%M:%S %Y") for n in (0, 4))
    assert first < second


def test_verbose_adds_the_date(c):
    job = c.held()
    lines = c.lines("squeue -v -o %i")
    assert lines[-2:] == ["JOBID", job]
    assert any(re.fullmatch(r"\w{3} \w{3} \d\d \d\d:\d\d:\d\d \d{4}", line) for line in lines)


def test_the_last_of_a_repeated_option_counts(c):
    first, second = c.held("-J first"), c.held("-J second")
    for options in (f"-j{first} -j{second}", f"-j{first} {second}", "-n first -n second", "-n second -t R -t PD"):
        assert ids(c, options) == [second], options
    c.refused(f"squeue -j {first} {second}", f"Unrecognized option: {second}")
    c.refused("squeue -l -o %i", "mutually exclusive")


def test_accounts_match_in_any_case(c):
    job = c.held(f"-A {c.user}")
    assert ids(c, f"-A {c.user.upper()}") == [job]


def test_jobs_without_nodes_sort_last_and_those_without_an_end_first(c):
    waiting, busy = c.held(), c.running("-t 10")
    assert (ids(c, "-S N"), ids(c, "-S e")) == ([busy, waiting], [waiting, busy])
