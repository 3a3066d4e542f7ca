"""Each finding that breaks is rated by who notices, and the gate follows that."""

import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

from chaoskube_faults._audit.proofs.proving import Proved, _rate, _record
from chaoskube_faults._incidents.shared_steps.requests import replayed_service
from support.audits import audit, command, stored
from support.fleets import budget, made, service, sound, webhook, workload
from support.predicted import finding, fleet_of, predicted

pytestmark = pytest.mark.usefixtures("in_tmp_path")

NO_PORTS = {"ports": []}
METRICS = {"ports": [{"name": "metrics", "containerPort": 8080}]}
CONTROLLER = {"image": "example.test/widget-controller:1", "args": ["--leader-elect"]}
ALWAYS = {"imagePullPolicy": "Always"}
WORKER = workload("worker", container=NO_PORTS)


def exposed(port_name, port=80, **spec):
    found = service()
    found["spec"] |= {"ports": [{"name": port_name, "port": port, "targetPort": 8080}], **spec}
    return found


def caller(image):
    return workload("caller", container={"image": image, "args": ["--url=http://web:80"]})


def guarded(image):
    proxy = {"name": "kube-rbac-proxy", "image": "example.test/kube-rbac-proxy:1", "ports": [{"containerPort": 8080}]}
    return [workload(pod={"containers": [{"name": "main", "image": image}, proxy]}), exposed("https")]


def hooked(item, hook):
    return item | {"metadata": item["metadata"] | {"annotations": {"helm.sh/hook": hook}}}


SCRAPED = [workload(container=METRICS), exposed("http-metrics")]
BACKEND = {"name": "web", "namespace": "shop"}
ENTRANCES = [
    made("networking.k8s.io/v1", "Ingress", "in", "shop", spec={"defaultBackend": {"service": {"name": "web"}}}),
    made("gateway.networking.k8s.io/v1", "HTTPRoute", "in", "edge", spec={"rules": [{"backendRefs": [BACKEND]}]}),
    made("apiregistration.k8s.io/v1", "APIService", "v1.example.test", spec={"service": BACKEND}),
    made("route.openshift.io/v1", "Route", "in", "shop", spec={"to": {"kind": "Service", "name": "web"}}),
    made(
        "networking.istio.io/v1",
        "VirtualService",
        "in",
        "edge",
        spec={"http": [{"route": [{"destination": {"host": "web.shop.svc.cluster.local"}}]}]},
    ),
    webhook("policy", server="web"),
]
ONE_REPLICA = {
    "a Service with no known caller": ([workload(), service()], "high"),
    "a headless Service without ports": ([workload(), exposed("", ports=[], clusterIP="None")], "high"),
    "a host port": ([workload(container={"ports": [{"containerPort": 53, "hostPort": 53}]})], "high"),
    "a port and no Service": ([workload()], "medium"),
    "the node's network": ([workload(container=NO_PORTS, pod={"hostNetwork": True})], "medium"),
    "a worker": ([workload(container=NO_PORTS)], "low"),
    "a metrics port": (SCRAPED, "low"),
    "an exporter": ([workload(container={"image": "example.test/prom/redis_exporter"}), exposed("http")], "low"),
    "another kind of exporter": ([workload(container={"image": "example.test/pdf-exporter:1"}), service()], "high"),
    "an API behind kube-rbac-proxy": (guarded("example.test/api:1"), "high"),
    "an operator behind kube-rbac-proxy": (guarded("example.test/widget-operator:1"), "low"),
    "a store of metrics": ([workload(container={"image": "example.test/prometheus:3"}), exposed("prometheus")], "high"),
    "a scraper calls it": ([*SCRAPED, caller("example.test/prometheus:3")], "low"),
    "another workload calls it": ([*SCRAPED, caller("example.test/shop:3")], "high"),
    "a load balancer": ([SCRAPED[0], exposed("metrics", type="LoadBalancer")], "high"),
    "an Ingress of another namespace": ([*SCRAPED, ENTRANCES[0] | {"metadata": {"name": "in"}}], "low"),
    "a garbled Ingress": ([*SCRAPED, ENTRANCES[0] | {"spec": {"rules": [7, {"service": [None, {}]}]}}], "low"),
    "a controller": ([workload(container=CONTROLLER), exposed("http")], "low"),
    "a controller with a webhook's port": ([workload(container=CONTROLLER), exposed("https", 443)], "high"),
    "no election": ([workload(container=CONTROLLER | {"args": ["--leader-elect=false"]}), service()], "high"),
    "a server that elects a leader": ([workload(container={"args": ["--leader-elect"]}), service()], "high"),
    "a worker whose budget blocks drains": ([workload(container=NO_PORTS), budget(minAvailable=1)], "high"),
    **{entrance["kind"]: ([*SCRAPED, entrance], "high") for entrance in ENTRANCES},
}
PULLED = {
    "a pod to spare": (sound(container=ALWAYS), "medium"),
    "callers and one pod": ([workload(container=ALWAYS), service()], "high"),
    "a worker": ([workload(container=ALWAYS | NO_PORTS)], "medium"),
    "a schedule": ([workload(kind="CronJob", container=ALWAYS)], "low"),
    "uninstall": ([hooked(workload(kind="Job", container=ALWAYS), "pre-delete, post-delete")], "low"),
    "also upgrades": ([hooked(workload(kind="Job", container=ALWAYS), "pre-delete,pre-upgrade")], "medium"),
}


@pytest.mark.parametrize(("items", "expected"), ONE_REPLICA.values(), ids=ONE_REPLICA)
def test_a_drain_is_rated_by_who_notices(items, expected):
    assert finding(items, "node-drain")["severity"] == expected


@pytest.mark.parametrize(("items", "expected"), PULLED.values(), ids=PULLED)
def test_a_pod_that_cannot_start_is_rated_by_what_waits_for_it(items, expected):
    assert finding(items, "registry-outage")["severity"] == expected


def test_a_worker_below_its_budget_is_medium_and_what_holds_has_no_severity():
    recreated = workload(container=NO_PORTS, replicas=2, strategy={"type": "Recreate"})
    assert finding([recreated])["severity"] == "low"
    assert finding([recreated, budget(minAvailable=1)])["severity"] == "medium"
    assert finding(sound())["severity"] is None


@pytest.mark.parametrize(("beside", "causes"), [([], []), (ENTRANCES[:1], ["no-pre-stop-pause"])])
def test_a_metrics_port_needs_a_pause_and_gets_a_replays_requests_only_if_it_has_callers(beside, causes):
    found = predicted(fleet_of([*SCRAPED, *beside]), "rollout")
    assert found.finding["causes"] == causes
    assert bool(replayed_service(found.workload)) == bool(causes)


@pytest.mark.parametrize(
    ("incident", "verdict", "seen", "expected"),
    [
        ("node-drain", "held", {}, None),
        ("node-drain", "inconclusive", {}, "low"),
        ("node-drain", "deviated", {}, "low"),
        ("node-drain", "deviated", {"affects": ["deployment/till"]}, "high"),
        ("rollout", "deviated", {}, "medium"),
    ],
)
def test_a_replay_corrects_the_severity(incident, verdict, seen, expected):
    found, proved = predicted(fleet_of(SCRAPED), incident), Proved(verdict, {"rests_on": ""}, **seen)
    _record(proved, found.finding)
    _rate(proved, found)
    assert found.finding["severity"] == expected


@pytest.mark.parametrize(
    ("options", "code", "level", "result"), [([], 0, "note", "skipped"), (["--fail-on", "LOW"], 1, "error", "failure")]
)
def test_the_exit_code_sarif_and_junit_follow_the_gate(options, code, level, result):
    audit([WORKER], "--report-dir", "out", *options, expect=code)
    assert [found["level"] for found in stored("out/audit.sarif")["runs"][0]["results"]] == [level]
    assert [one.tag for case in ElementTree.parse("out/junit.xml").iter("testcase") for one in case] == [result]
    command("report", "out/audit.json", expect=code)


def test_the_config_file_sets_the_gate_and_the_command_line_wins():
    Path("chaoskube-faults.yaml").write_text("fail-on: Low")
    audit([WORKER], expect=1)
    audit([WORKER], "--fail-on", "medium", expect=0)
    audit([workload()], "--fail-on", "high", expect=0)
    Path("chaoskube-faults.yaml").write_text("fail-on: severe")
    assert "fail-on must be high, medium or low" in audit([WORKER], expect=2)


def test_merged_audits_keep_the_strictest_gate_and_the_worst_severity():
    audit([WORKER], "--report-dir", "lenient", expect=0)
    audit(sound(), "--report-dir", "strict", "--fail-on", "low", expect=0)
    audit([workload("worker")], "--report-dir", "worse")
    for other in ("strict", "worse"):
        command("report", "lenient/audit.json", f"{other}/audit.json", expect=1)
    command("report", "lenient/audit.json", "strict/audit.json", "--fail-on", "medium", expect=0)


def test_an_inconclusive_replay_below_the_gate_does_not_pass():
    audit([WORKER], "--report-dir", "out", expect=0)
    content = stored("out/audit.json")
    content["findings"][-1]["proved"] = "inconclusive"
    Path("doubt.json").write_text(json.dumps(content))
    command("report", "doubt.json", expect=3)


def test_an_audit_without_severities_fails_every_gate():
    command("report", Path(__file__).parents[1] / "formats/v1/audit.json", "--fail-on", "high", expect=1)
