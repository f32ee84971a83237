"""sinfo: every column, partitions of each kind, reservations, filters and ordering."""

import re
from datetime import datetime, timedelta


def test_letters_of_the_default_partition(c):
    # Slurm sets apart node3, whose features another test has taken away again.
    assert c.lines("sinfo -n node[1-2] -o %A|%b|%B|%d|%E|%f|%g|%h|%H|%I|%L|%M|%p|%r|%s|%S|%u|%U|%V|%w|%X|%Y|%Z|%z") == [
        "NODES(A/I)|ACTIVE_FEATURES|MAX_CPUS_PER_NODE|TMP_DISK|REASON|AVAIL_FEATURES|GROUPS|OVERSUBSCRIBE|TIMESTAMP|"
        "PRIO_JOB_FACTOR|DEFAULTTIME|PREEMPT_MODE|PRIO_TIER|ROOT|JOB_SIZE|ALLOCNODES|USER|USER|CLUSTER|WEIGHT|SOCKETS|"
        "CORES|THREADS|S:C:T",
        "0/2|(null)|UNLIMITED|0|none|(null)|all|NO|Unknown|1|n/a|OFF|1|no|1-infinite|all|Unknown|Unknown|N/A|1|4|1|1|4:1:1",
    ]


def test_what_a_node_reports(c):
    (row,) = c.lines("sinfo -h -n node1 -O CPUsLoad:|,FreeMem:|,NodeAddr:|,Port:|,Version:|,Comment:|,Extra:")
    assert re.fullmatch(r"(\d+\.\d\d|N/A)\|(\d+|N/A)\|127\.0\.0\.1\|\d+\|\d+\.\d+\.\d+\|\(null\)\|\(null\)", row)


def test_all_letters(c):
    for option in ("-o %all", "-O all"):
        titles, row = ([cell.strip() for cell in line.split("|")] for line in c.lines(f"sinfo -n node3 {option}"))
        c.has(dict(zip(titles, row, strict=True)), AVAIL="up", NODELIST="node3", MEMORY="8192", THREADS="1")


def test_an_unknown_column_is_reported_and_the_rest_is_shown(c):
    assert c.refused("sinfo -h -O Colour,Nodes:", "format specification: Colour", rc=0).lines == ["4"]
    assert c.refused("sinfo -h -o '%D %!'", "Invalid node format specification: !", rc=0).lines == ["4 %!"]


def test_partitions_in_each_state(c):
    c.add_partition("closing-soon", "Nodes=node[3-4] State=DRAIN MaxTime=90")
    c.add_partition("off", "Nodes=node1 State=DOWN MaxTime=2-0")
    c.add_partition("empty", "State=INACTIVE")
    assert c.lines("sinfo") == [
        "PARTITION    AVAIL  TIMELIMIT  NODES  STATE NODELIST",
        "main*           up   infinite      4   idle node[1-4]",
        "closing-soon drain    1:30:00      2   idle node[3-4]",
        "off           down 2-00:00:00      1   idle node1",
        "empty        inact   infinite      0    n/a ",
    ]
    assert c.lines("sinfo -h -o %R -S P") == ["closing-soon", "empty", "main", "off"]
    assert c.lines("sinfo -h -o %R -S D,#P") == ["empty", "off", "closing-soon", "main"]


def test_limits_of_a_partition(c):
    c.add_partition("small", "Nodes=node[1-2] MaxNodes=2 DefaultTime=10 PriorityTier=3")
    assert c.lines("sinfo -h -p small -o %s|%L|%p") == ["1-2|10:00|3"]


def test_a_node_in_two_partitions_counts_once_where_no_partition_is_shown(c):
    c.add_partition("second", "Nodes=node[3-4]")
    assert c.lines("sinfo -h -o %D|%C|%N") == ["4|0/16/0/16|node[1-4]"]
    assert sorted(c.lines("sinfo -h -N -n node[2-3] -o %N|%R")) == ["node2|main", "node3|main", "node3|second"]
    assert c.lines("sinfo -h -o %N", env={"SINFO_PARTITION": "second"}) == ["node[3-4]"]


def test_sizes_split_rows_only_when_asked(c):
    c.afterwards("scontrol update NodeName=node2 Weight=1")
    c.out("scontrol update NodeName=node2 Weight=7")
    assert c.lines("sinfo -h -o %w|%N") == ["1+|node[1-4]"]
    assert c.lines("sinfo -h -e -S w -o %w|%N") == ["1|node[1,3-4]", "7|node2"]


def test_all_and_one_partition_conflict(c):
    c.refused("sinfo -a -p main", "Conflicting options, -a and -p")


def test_states_come_in_slurms_order(c):
    c.running("-w node1 -c4")
    c.running("-w node2")
    c.set_node("node4", "DRAIN")
    assert c.lines("sinfo -h -o %P|%t") == ["main*|drain", "main*|mix", "main*|alloc", "main*|idle"]
    assert c.lines("sinfo -h -o %t -S t") == ["idle", "alloc", "mix", "drain"]
    assert c.lines("sinfo -h -N -o %N -S -N") == c.NODES[::-1]


def test_state_filters(c):
    c.running("-w node1 -c4")
    c.running("-w node2")
    c.set_node("node[2-3]", "DRAIN")
    for states, nodes in {
        "alloc": "node[1-2]",
        "drain": "node[2-3]",
        "drained": "node3",
        "DRAINING": "node2",
        "idle": "node[3-4]",
        "idle&drain": "node3",
        "drng,idle": "node[2-4]",
        "all": "node[1-4]",
    }.items():
        assert c.lines("sinfo -h -o %N -t", states) == [nodes], states
    assert c.lines("sinfo -h -o %N -t future,planned,powered_down,cloud") == c.lines("sinfo -h -o %N -d") == []
    assert c.lines("sinfo -h -n node3 -O StateComplete:") == ["idle+drain"]
    c.refused("sinfo -t sleepy", 'Bad state string: "sleepy"')


def test_a_partition_stays_listed_when_none_of_its_nodes_match(c):
    assert c.table("sinfo -h -t down") == [["main*", "up", "infinite", "0", "n/a"]]


def test_reasons_at_length(c):
    c.set_node("node2", "DOWN", "a reason that goes on and on")
    _date, header, row = c.lines("sinfo -R -l")
    assert header == "REASON               USER         TIMESTAMP           STATE  NODELIST"
    assert re.fullmatch(rf"a reason that goes o {c.user}\(\d+\) +{c.TIMESTAMP} down\*? +node2", row)


def test_reserved_nodes(c):
    c.reserve("course", "Nodes=node3 StartTime=now Duration=60")
    c.reserve("repair", "Nodes=node4 StartTime=now Duration=60 Flags=MAINT")
    c.reserve("later", "Nodes=node1 StartTime=now+1days Duration=60")
    c.shows("sinfo -h -N -o %t|%T", ["idle|idle", "idle|idle", "resv|reserved", "maint|maint"])
    assert c.lines("sinfo -h -o %N -t resv") == ["node[3-4]"]
    assert c.lines("sinfo -h -o %N -t maint") == ["node4"]
    assert c.lines("sinfo -h -n node4 -O StateComplete:") == ["idle+maintenance+reserved"]


def test_reservations(c):
    assert c.lines("sinfo -T") == ["No reservations in the system"]
    start = datetime(2040, 1, 2, 3, 4, 5)
    c.reserve("course", f"Nodes=node[3-4] StartTime={start.isoformat()} Duration=90")
    end = start + timedelta(minutes=90)
    assert c.lines("sinfo -T") == [
        "RESV_NAME     STATE           START_TIME             END_TIME     DURATION  NODELIST",
        f"course     INACTIVE  {start.isoformat()}  {end.isoformat()}     01:30:00  node[3-4]",
    ]


def test_naming_the_cluster_adds_a_line_to_the_header(c):
    assert c.lines("sinfo -M local -o %D") == ["CLUSTER: local", "NODES", "4"]
    assert c.lines("sinfo -M all -h -o %D") == c.lines("sinfo --local --noconvert --hide -h -o %D") == ["4"]
    c.refused("sinfo -M elsewhere", "No cluster 'elsewhere' known")


def test_format_from_the_environment_yields_to_other_layouts(c):
    env = {"SINFO_FORMAT": "%R"}
    assert c.lines("sinfo -h", env=env) == c.lines("sinfo -h -l", env=env) == ["main"]
    assert c.lines("sinfo -h -s", env=env) == c.lines("sinfo -h -s")
