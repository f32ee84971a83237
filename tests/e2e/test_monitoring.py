"""Metrics, alert rules, gRPC health and logs, as Prometheus's tools and curl see them."""

import json
import re
import shutil
import signal
from pathlib import Path

from web import Api

MONITORING = Path(__file__).parents[2] / "deploy/monitoring"


def samples(page):
    lines = [line.rpartition(" ") for line in page.splitlines() if not line.startswith("#")]
    return {name: float(value) for name, _, value in lines}


def test_promtool_accepts_the_metrics_and_all_that_is_built_on_them(local):
    c = local
    c.port("node2")
    c.up()
    c.finished()
    c.running("-w node1 -c3")
    c.held("--array=1-5")
    c.pull_cable("node2")
    c.set_node("node3", "drain")
    c.becomes(lambda: c.node_state("node2"), "drained")
    status, page = Api(c, options="--metrics").fetch("GET", "/metrics")
    assert status == 200 and c.run("promtool check metrics", stdin=page).rc == 0
    expected = {
        'drover_nodes{state="drained"}': 2,
        'drover_node_holds{node="node2",owner="ports"}': 1,
        'drover_node_holds{node="node3",owner="administrator"}': 1,
        "drover_rdma_ports_lost": 1,
        'drover_cpus{part="in_service"}': 8,
        'drover_cpus{part="allocated"}': 3,
        'drover_jobs{partition="main",state="pending"}': 5,
        'drover_jobs_ended_total{outcome="completed"}': 1,
        'drover_calls_total{kind="REQUEST_SUBMIT_BATCH_JOB"}': 3,
    }
    assert {name: samples(page)[name] for name in expected} == expected

    shutil.copytree(MONITORING, c.dir, dirs_exist_ok=True)
    c.write("drover-token", "x")
    c.out("promtool check config prometheus.yaml")
    panels = json.loads(c.read("grafana.json"))["panels"]
    queries = [target["expr"] for panel in panels for target in panel["targets"]]
    rules = [{"record": f"query{number}", "expr": query} for number, query in enumerate(queries)]
    c.out(
        "promtool check rules alerts.yaml",
        c.write("queries.yaml", json.dumps({"groups": [{"name": "a", "rules": rules}]})),
    )
    used = set(re.findall(r"drover_\w+", " ".join(queries) + c.read("alerts.yaml")))
    assert used <= set(re.findall(r"^drover_\w+", page, re.M))

    # The cluster stays as it is for two hours.
    series = [{"series": name, "values": f"{value}x120"} for name, value in samples(page).items()]
    firing = {"DroverManyNodesOut": "", "DroverNodeStaysOut": ',node="node2",owner="ports"'}
    severity = {"DroverManyNodesOut": "critical", "DroverNodeStaysOut": "warning"}
    alerts = [
        {"labels": f'ALERTS{{alertname="{name}",alertstate="firing",severity="{severity[name]}"{labels}}}', "value": 1}
        for name, labels in firing.items()
    ]
    test = {
        "interval": "1m",
        "input_series": series,
        "promql_expr_test": [{"expr": "ALERTS", "eval_time": "90m", "exp_samples": alerts}],
    }
    c.out("promtool test rules", c.write("test.yaml", json.dumps({"rule_files": ["alerts.yaml"], "tests": [test]})))


def health(c):
    """The number in a HealthCheckResponse: 1 is SERVING, and 2 NOT_SERVING."""
    (c.dir / "request").write_bytes(bytes(5))
    c.out(
        f"curl -s --http2-prior-knowledge --unix-socket {c.env['DROVER_SOCKET']} -H content-type:application/grpc",
        *["--data-binary", "@request", "-o", "response", "http://localhost/grpc.health.v1.Health/Check"],
    )
    return (c.dir / "response").read_bytes()[-1]


def test_grpc_health_follows_the_database(postgres, local):
    postgres.start()
    c = local.up("--database", postgres.url)
    assert health(c) == 1
    postgres.kill()
    c.becomes(lambda: health(c), 2)
    postgres.start()
    c.becomes(lambda: health(c), 1)


def test_the_log_can_be_json_with_fields(local):
    c = local
    c.env.update(DROVER_LOG_FORMAT="json", DROVER_LOG="debug")
    job = c.up().finished()
    c.out("scontrol update NodeName=node2 State=drain", 'Reason=a "b" \u202e')
    c.kill("controller", signal.SIGTERM)
    events = [json.loads(line) for daemon in ("controller", "node1") for line in c.log(daemon).splitlines()]
    assert any(
        event.get("kind") == "drain" and event["node"] == "node2" and event["level"] == "WARN" for event in events
    )
    assert any(event.get("job") == int(job) and event.get("state") == "COMPLETED" for event in events)
    c.refused(f"drover controller --state-dir {c.dir}/other", "text or json", env={"DROVER_LOG_FORMAT": "xml"})
