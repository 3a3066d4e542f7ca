"""A Service that is slow or gone, as a real caller in a `restricted` namespace sees it."""

import json

import pytest
from chaoslib.exceptions import ActivityFailed

from chaoskube_faults._kube import kube, objects
from chaoskube_faults.actions import adjust_fault, lift_faults, wait_for_hits
from chaoskube_faults.traffic.actions import delay_service, fail_service
from support.callers import RESTRICTED, call, restrict
from support.cluster import PROXIES, Cluster, eventually
from support.commands import cli, results_in
from support.marks import each_of

SYMPTOMS = {
    "refuse": "Connection refused",
    "hang": "download timed out",
    "reset": "Connection reset by peer",
    "503": "HTTP/1.1 503 Service Unavailable",
}


@pytest.fixture
def served(cluster):
    """The Services `web` and `other` lead to the same pod, `web` by the name of its port."""
    restrict(cluster)
    cluster.workload(container=RESTRICTED | {"ports": [{"name": "http", "containerPort": 8080}]}, node=1)
    cluster.workload("caller", container=RESTRICTED, node=2)
    cluster.service(port="http")
    cluster.service("other", selector={"app": "web"})
    cluster.ready("caller")
    return cluster.ready()[0]


def get(cluster, service="web", timeout=10):
    return call(cluster, f"wget -qO- -T {timeout} http://{service}")


def test_answers_are_late_follow_the_pods_and_can_be_adjusted(cluster, ns, served):
    fault = delay_service(ns, "web", "1s")
    assert fault["hits"] == 0  # its own connections, which confirmed it, do not count
    said, seconds = get(cluster)
    assert (said, seconds >= 1) == ("web", True)

    cluster.kubectl("delete", "pod", objects.name_of(served))
    cluster.ready()
    eventually(lambda: get(cluster)[0], "web")
    adjust_fault(delay="5m")
    assert "timed out" in get(cluster, timeout=2)[0]
    assert get(cluster, "other")[0] == "web"

    lift_faults()
    assert (get(cluster)[0], fault["hits"] >= 3) == ("web", True)
    assert fault["strength"][0]["measured"].startswith("p50 1.")


@each_of(SYMPTOMS, thorough={"hang", "reset"})
def test_each_outcome_is_what_a_caller_sees_while_the_pod_keeps_running(name, cluster, ns, served):
    fault = fail_service(ns, "web", name)
    assert fault["hits"] == 0
    for _ in range(3):
        assert SYMPTOMS[name] in get(cluster, timeout=2)[0]
    wait_for_hits()
    assert get(cluster, "other")[0] == "web"
    lift_faults()
    assert (get(cluster)[0], fault["hits"] <= 3) == ("web", True)
    assert [pod["status"] for pod in cluster.ready()] == [served["status"]]


@pytest.mark.thorough
@pytest.mark.parametrize("how", ["its proxy is killed", "the Service is changed"])
def test_callers_are_served_again_when(how, cluster, ns, served):
    fault = fail_service(ns, "web", "reset")
    if how == "its proxy is killed":
        cluster.signal(*Cluster(cluster.sandbox, PROXIES).list(kube.PODS), 9)
    else:
        cluster.api.patch(kube.SERVICES.at(ns, "web"), {"spec": {"ports": [{"port": 80, "targetPort": 8080}]}})
    eventually(lambda: get(cluster, timeout=2)[0], "web")
    eventually(cluster.ours, [])
    assert fault["ended_early"]


@pytest.mark.parametrize(
    ("spec", "reason"),
    [
        ({"clusterIP": "None"}, "is headless"),
        ({"ports": [{"port": 53, "protocol": "UDP"}]}, "not TCP"),
        ({"internalTrafficPolicy": "Local"}, "internalTrafficPolicy: Local"),
    ],
)
def test_a_service_that_the_proxy_would_break_is_refused(cluster, ns, spec, reason):
    cluster.service(**spec)
    with pytest.raises(ActivityFailed, match=reason):
        delay_service(ns, "web", 1)


@pytest.mark.parametrize("outcome", ["200", "drop", 5030])
def test_an_unknown_outcome_is_refused(outcome):
    with pytest.raises(ActivityFailed, match="give refuse, hang, reset, or an HTTP status"):
        fail_service("shop", "web", outcome)


@pytest.mark.thorough
def test_init_finds_the_dependency_and_reaches_a_connection_that_was_open(cluster, ns, served, tmp_path):
    """Its one pod keeps one connection, and exits if that breaks. Its replacement alone is no deviation."""
    script = "trap 'exit 0' TERM; sleep 3000 | nc $DB_HOST 80 & while killall -0 nc; do sleep 0.2; done; exit 7"
    pool = {"command": ["sh", "-c", script], "env": [{"name": "DB_HOST", "value": "web"}]}
    cluster.workload("pool", container=RESTRICTED | pool)
    cluster.ready("pool")
    assert "name no Service" in cli("init", "dependency-outage", "caller", "-n", ns, cwd=tmp_path, expect=2)
    cli("init", "dependency-outage", "pool", "-n", ns, cwd=tmp_path)
    path = tmp_path / "pool-dependency-outage.json"
    assert json.loads(path.read_text())["method"][0]["provider"]["arguments"]["service"] == "web"
    assert "are evicted first" in " ".join(cli("plan", path).split())

    variables = ("--var", "outcome=reset", "--var", "outage_seconds=3")
    cli("run", path, *variables, "--report-dir", tmp_path, expect=1)

    assert "exited with code 7" in results_in(tmp_path)[0]["cause"]
