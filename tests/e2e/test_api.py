"""The JSON API, its tokens, and TLS."""

import json
import ssl

from test_users import OTHER, OWNER, be, commons, owner, tmp_path  # noqa: F401
from web import Api


def order(c, script="#!/bin/sh\ntrue\n", **rest):
    return {"script": script, "directory": str(c.dir), **rest}


def test_a_program_submits_lists_and_cancels_and_every_route_is_as_documented(c):
    api = Api(c)
    script = '#!/bin/sh\r\n#SBATCH -J first -N2\r\nsrun echo "$GREETING"\r\n'
    made = api.call(
        "POST", "jobs", order(c, script, environment={"GREETING": "hi", "PATH": c.env["PATH"]}, key="a"), 201
    )
    c.wait_state(made["id"], "COMPLETED")
    assert c.output(made["id"]) == "hi\nhi\n"
    assert api.call("POST", "jobs", order(c, key="a"))["id"] == made["id"]
    (attempt,) = api.get(f"jobs/{made['id']}")["attempts"]
    assert [step["id"] for step in attempt["steps"]] == ["batch", "0"] and attempt["usage"]["peak_task_bytes"] > 0

    array = api.call("POST", "jobs", order(c, options=["--hold", "-J", "second", "--array=1-9"]))["id"]
    c.held("-J third")
    assert api.names() == ["second", "third"] and api.names("ended_within=600") == ["second", "third", "first"]
    assert api.names("search=IRD") == ["third"] and api.names("state=completed&search=node2") == ["first"]
    assert api.get("jobs?limit=1")["more"] and not api.get("jobs?limit=2")["more"]
    api.call("DELETE", f"jobs/{array}_%5B2-9%5D")
    assert c.lines("squeue -h -n second -o %i") in ([f"{array}_1"], [f"{array}_[1]"])
    assert api.call("DELETE", f"jobs/{made['id']}", status=409)

    assert api.get("me")["administrator"] and api.get("cluster")["pending"] == 2
    assert api.get("nodes/node1")["node"]["state"] == "idle" and api.get("events?limit=2")["events"][1]["kind"]
    assert len(api.get("usage?hours=1&parts=3")["periods"]) == 3
    assert api.get("fabric")["report"] is None and api.call("POST", "fabric")["report"]["absences"]
    secret = c.out("drover web").strip().rpartition("/")[2]
    assert api.call("POST", "session", {"secret": secret})["token"]
    assert api.used == {(path, method) for path, methods in api.document["paths"].items() for method in methods}


def test_a_script_chooses_its_directory_and_cluster_as_for_sbatch(c):
    api = Api(c)
    (c.dir / "sub").mkdir()
    job = api.call("POST", "jobs", order(c, "#!/bin/sh\n#SBATCH -D sub -M local -o out\n/bin/pwd\n"))["id"]
    c.wait_state(job, "COMPLETED")
    assert c.read("sub/out") == f"{c.dir}/sub\n"
    assert "No cluster 'other'" in api.call("POST", "jobs", order(c, "#!/bin/sh\n#SBATCH -M other\n"), 400)


def test_the_periods_of_use_add_up_to_what_sacct_says(c):
    c.held()
    job = c.finished("-c3", "sleep 2")
    periods = Api(c).get("usage?hours=1&parts=60")["periods"]
    used = [sum(entry["cpu_seconds"] for entry in period["accounts"]) for period in periods]
    assert sum(used[-2:]) == sum(used) == int(c.out(f"sacct -nXP -j {job} -o CPUTimeRAW")) >= 6


def test_ended_jobs_come_newest_first_up_to_the_limit(c):
    for name in "abcd":
        c.finished(f"-J {name}")
    assert Api(c).names("state=completed&limit=2") == ["d", "c"]


def test_mistakes_are_named_and_make_no_job(c):
    api = Api(c)
    secret = c.write("secret", "node3\n")
    (c.dir / "secret").chmod(0o600)
    for body, words in [
        (order(c, "echo"), "does not look like a batch script"),
        (order(c, "#!/bin/sh\n#SBATCH --tme=5\n"), "--time"),
        (order(c, options=["-p", "nowhere"]), "partition"),
        (order(c, options=["--help"]), "submit nothing"),
        (order(c, options=["--test-only"]), "--test-only"),
        (order(c, options=["/usr/bin/ldd"]), "belongs in `script`"),
        (order(c, options=[f"--nodefile={c.dir / secret}"]), "Permission denied"),
        (order(c, environment={"A=B": ""}), "A=B"),
        (order(c, directory="work"), "absolute"),
        (order(c, scirpt=""), "scirpt"),
        ([], "invalid"),
    ]:
        assert words in api.call("POST", "jobs", body, 400)
    assert "stat" in api.get("jobs?stat=x", 400) and "limit" in api.get("jobs?limit=0", 400)
    assert api.get("jobs?state=tired", 400) and api.get("jobs/x", 400) and api.get("jobs/7", 404)
    assert api.get("nodes/node9", 404) and api.fetch("GET", "/../Cargo.toml")[0] == 404
    assert api.fetch("POST", "/api/v1/session", b" " * 2000)[0] == 413
    assert c.out("sacct -n") == ""


def test_a_token_has_its_users_rights_and_no_more(local):
    c = local.up(config="private_data = ['jobs']")
    mine, theirs = Api(c, owner), Api(c, be(OTHER))
    job = mine.call("POST", "jobs", order(c, "#!/bin/sh\nid -un; echo $HOME; sleep 600"))["id"]
    c.until(lambda: c.read(f"slurm-{job}.out"), lambda text: (text or "").endswith(f"{OWNER}\n/usr/sbin\n"))
    assert mine.get(f"jobs/{job}")["may_cancel"] and not mine.get("me")["administrator"]
    assert theirs.names() == [] and theirs.get(f"jobs/{job}", 404) and theirs.call("DELETE", f"jobs/{job}", status=404)
    assert (
        mine.get("fabric", 403) and mine.call("POST", "fabric", status=403) and mine.fetch("GET", "/metrics")[0] == 403
    )
    assert mine.call("POST", "jobs", order(c, options=["--nice=-5"]), 403)
    c.refused(f"{owner} drover web token --metrics", "only an administrator")

    c.write("drover.toml", "")
    c.out("scontrol reconfigure")
    assert not theirs.get(f"jobs/{job}")["may_cancel"]
    assert OWNER in theirs.call("DELETE", f"jobs/{job}", status=403) and c.state(job) == "RUNNING"


def test_a_node_cannot_make_a_token_for_root_and_its_tokens_go_with_it(local):
    c = local.up(config="admin_hosts = ''")
    on_node = f"env DROVER_SOCKET={c.home}/node1/gateway.sock"
    root, user = Api(c, on_node), Api(c, f"{on_node} {owner}")
    assert not root.get("me")["administrator"] and "node1" in root.call("POST", "jobs", order(c), 403)
    c.out("drover hosts revoke node1")
    assert "has left the cluster" in user.get("me", 401)


def test_a_token_outlasts_a_restart_and_ends_when_it_expires_or_is_revoked(local):
    c = local.up(config="")
    lasting, brief, meter = Api(c), Api(c, options="--lifetime 1s"), Api(c, options="--metrics")
    c.refused("drover web token --lifetime 31d", "at most 30d")
    assert meter.get("me", 403) and "make web token" in c.out("drover audit")
    c.until(lambda: brief.fetch("GET", "/api/v1/me"), lambda answer: answer[0] == 401 and "expired" in answer[1])
    c.kill("controller")
    c.up()
    lasting.url = json.loads(c.out("drover web --json"))["url"]
    assert lasting.get("me")["uid"] == 0
    c.write("drover.toml", "[web]\ngeneration = 1")
    c.out("scontrol reconfigure")
    assert "revoked" in lasting.get("me", 401)
    for token in ["", "drw1-", lasting.token[:-3]]:
        lasting.token = token
        assert lasting.get("me", 401)


def test_it_leaves_loopback_only_with_tls(local):
    c = local
    c.out(
        "openssl req -x509 -newkey rsa:2048 -nodes -keyout key -out cert -subj /CN=x -addext subjectAltName=IP:127.0.0.1"
    )

    def refused(settings, words):
        c.refused(f"drover local up --dir {c.home} --config {c.write('bad.toml', '[web]' + chr(10) + settings)}", words)

    refused("listen = '0.0.0.0:0'", "without TLS the dashboard listens only on loopback")
    refused(f"certificate = '{c.dir}/cert'\nkey = '{c.dir}/missing'", "missing")
    c.up(config=f"[web]\nlisten = '127.0.0.1:0'\ncertificate = '{c.dir}/cert'\nkey = '{c.dir}/key'")
    api = Api(c, tls=ssl.create_default_context(cafile=c.dir / "cert"))
    assert api.url.startswith("https://") and api.get("me")["cluster"] == "local"


def test_it_can_be_turned_off(local):
    local.up(config="[web]\nenabled = false").refused("drover web", "turned off")
