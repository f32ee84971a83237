"""sacctmgr: the listings that need no accounts."""


def test_cluster_layout(c):
    header, rule, row = c.lines("sacctmgr show clusters")
    assert header.startswith("   Cluster     ControlHost  ControlPort   RPC     Share GrpJobs       GrpTRES GrpSubmit ")
    assert header.endswith("MaxWall                  QOS   Def QOS ")
    assert row.startswith("     local ") and len(row) == len(rule) == len(header)


def test_cluster_resources(c):
    (row,) = c.lines("sacctmgr -nP list cluster local format=NodeCount,TRES")
    nodes, resources = row.split("|")
    c.has(c.parse_tres(resources), cpu="16", mem="32G", node=nodes, **{"gres/gpu": "8"})
    assert c.lines("sacctmgr -n list cluster where name=elsewhere") == []


def test_formats(c):
    assert c.lines("sacctmgr -p list cluster format=cluster") == ["Cluster|", "local|"]
    assert c.lines("sacctmgr --noheader show cluster Format=Cluster%-7,clu%4") == ["local   loc+ "]


def test_trackable_resources(c):
    rows = c.lines("sacctmgr -P show tres")
    assert rows[:3] == ["Type|Name|ID", "cpu||1", "mem||2"] and "gres|gpu|1001" in rows
    assert c.lines("sacctmgr -nP show tres type=gres format=name") == ["gpu"]


def test_default_columns(c):
    assert c.lines("sacctmgr -P list account")[0] == "Account|Descr|Org"
    assert c.lines("sacctmgr -P list user")[0] == "User|Def Acct|Admin"
    assert c.lines("sacctmgr -P -s list user")[0].startswith("User|Def Acct|Admin|Cluster|Account|Partition|Share|")
    assert c.lines("sacctmgr -P list assoc")[0].startswith("Cluster|Account|User|Partition|Share|Priority|GrpJobs|")
    assert c.lines("sacctmgr -P list qos")[0].startswith("Name|Priority|GraceTime|Preempt|")
    assert c.lines("sacctmgr -P list assoc format=acct,maxsubmitjobs,fairshare")[0] == "Account|MaxSubmit|Share"


def test_root_has_an_account_from_the_start(c):
    assert c.lines("sacctmgr -nP list user root") == ["root|root|Administrator"]
    assert c.lines("sacctmgr -nP list account root") == ["root|default root account|root"]
    assert c.lines("sacctmgr -nP show assoc tree format=account,user,qos") == ["root||normal", " root|root|normal"]
    assert c.lines("sacctmgr -nP show assoc user=root format=cluster,account,share") == ["local|root|1"]
    assert c.lines("sacctmgr -nP show qos normal format=name,priority,gracetime") == ["normal|0|00:00:00"]
    assert c.queue(c.held(), "%a") == "root"


def test_a_user_without_accounts(c):
    assert c.out("sacctmgr -n -s list user nobody format=account%256") == ""
    assert c.out("sacctmgr -nP show users withassoc format=account,qos where user=nobody cluster=local") == ""


def test_bad_requests(c):
    c.refused("sacctmgr list cluster format=Flavour", "Unknown field 'Flavour'")
    c.refused("sacctmgr list qos flavour=sweet", "Unknown condition: flavour=sweet")
    c.refused("sacctmgr list flavours", "No valid entity in list command")
    c.refused("sacctmgr taste", "invalid keyword: taste")
