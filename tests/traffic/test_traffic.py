"""Real requests through a real Service."""

import json
import time

import pytest
from chaoslib.exceptions import ActivityFailed

from chaoskube_faults._faults.lifecycle.run import Run
from chaoskube_faults._kube import Query, Resource, View, kube, objects
from chaoskube_faults.actions import lift_faults, wait_for_hits
from chaoskube_faults.traffic.actions import delay_endpoints
from chaoskube_faults.traffic.probes import requests_succeed
from support.cluster import PROXIES, Cluster, eventually, said
from support.commands import activity, cli, experiment, kill_machine, read_until, run, saved, start

PROBED = {"readinessProbe": {"httpGet": {"port": 8080, "path": "/index.html"}, "periodSeconds": 1}}


def requests(ns, **arguments):
    return activity("traffic.probes.requests_succeed", tolerance=True, ns=ns, service="web", **arguments)


def addresses(cluster):
    slices = cluster.list(kube.ENDPOINT_SLICES)
    return {e["addresses"][0] for found in slices for e in found["endpoints"] or () if e["conditions"]["ready"]}


def test_the_client_is_restricted_survives_a_drain_and_sees_an_outage(cluster, ns, monkeypatch):
    home = cluster.namespace(f"{ns}-clients", **{"pod-security.kubernetes.io/enforce": "restricted"})
    monkeypatch.setenv("CHAOSKUBE_PROXY_NAMESPACE", home.ns)
    cluster.workload(container=PROBED)
    cluster.service()
    assert requests_succeed(ns, "web")
    assert json.loads(cli("status", "--json"))["faults"][0]["state"] == "observing"
    (first,) = home.list(kube.PODS)

    node = first["spec"]["nodeName"]
    try:
        cluster.kubectl("drain", node, "--pod-selector=chaoskube-faults/proxy", "--timeout=90s")
    finally:
        cluster.kubectl("uncordon", node)

    assert [pod["spec"]["nodeName"] != node for pod in home.list(kube.PODS)] == [True]
    assert requests_succeed(ns, "service/web")  # with no blind stretch either
    cluster.kubectl("delete", "pods", "-l", "app=web")
    cluster.ready()
    assert not requests_succeed(ns, "web")
    assert said()["details"]["failures"]["refused"] > 0
    assert requests_succeed(ns, "web", max_outage="2m", at_least="1%")
    assert Run.of().close() == []
    cluster.api.delete(kube.NAMESPACES.at(name=home.ns))


@pytest.mark.thorough
def test_a_client_that_was_away_is_blind_and_does_not_pass(cluster, ns):
    cluster.workload(container=PROBED)
    cluster.service()
    assert requests_succeed(ns, "web", protocol="tcp")
    proxies = Cluster(cluster.sandbox, PROXIES)
    for restarts in (1, 2):  # the kubelet backs off before the second restart
        cluster.signal(proxies.list(kube.PODS)[0], 9)
        proxies.until(
            kube.PODS,
            lambda pods, n=restarts: (
                objects.is_ready(pods[0]) and pods[0]["status"]["containerStatuses"][0]["restartCount"] == n
            ),
        )
    with pytest.raises(ActivityFailed, match="service/web could not be observed"):
        requests_succeed(ns, "web", protocol="tcp")


def test_requests_that_fail_before_any_fault_are_inconclusive_with_the_likely_cause(cluster, ns, tmp_path):
    cluster.workload()
    cluster.service(port=9)
    policies = Resource("networking.k8s.io/v1", "networkpolicies", "NetworkPolicy")
    cluster.create(policies, "deny-all", spec={"podSelector": {}})
    rollout = activity("workload.actions.roll_out", ns=ns, workload="web")
    result = run(tmp_path, experiment(rollout, hypothesis=[requests(ns)]), expect=3)
    assert "did not hold before any fault" in result["cause"]
    assert "may block the pod that sends the test requests (networkpolicy/deny-all)" in result["cause"]
    assert result["changes"] == []


def test_plan_shows_the_client_and_refuses_a_service_that_leads_out_of_the_cluster(cluster, ns, tmp_path):
    cluster.workload(container=PROBED, replicas=0)
    cluster.service()
    cluster.create(kube.SERVICES, "outside", spec={"type": "ExternalName", "externalName": "example.test"})
    cluster.create(kube.SERVICES, "by-hand", spec={"ports": [{"port": 80}]})
    shown = cli("plan", saved(tmp_path, experiment(hypothesis=[requests(ns, rate=20)])))
    assert f"send 20 http requests a second to service/web in {ns} (port 80, /index.html)" in shown
    for name in ("outside", "by-hand"):
        with pytest.raises(ActivityFailed, match="may lead out of the cluster"):
            requests_succeed(ns, name)
    with pytest.raises(ActivityFailed, match="has no TCP port 81"):
        requests_succeed(ns, "web", port=81)
    assert cluster.ours() == []


@pytest.mark.thorough
def test_the_client_ends_by_itself_when_the_runners_machine_is_lost(cluster, ns, tmp_path):
    cluster.workload(container=PROBED)
    cluster.service()
    waiting = activity("node.probes.nodes_healthy", "wait") | {"pauses": {"after": 300}}
    runner = start("run", saved(tmp_path, experiment(waiting, hypothesis=[requests(ns)])))
    read_until(runner, "Method: wait")
    kill_machine(runner)
    runner.communicate()
    assert cluster.ours()
    eventually(cluster.ours, [])


def test_endpoints_follow_late_and_in_order(cluster, ns):
    cluster.service()
    fault, seen = delay_endpoints(ns, "web", "3s"), {}

    def notice(item, _gone):
        if item["kind"] == "Pod" and objects.is_ready(item):
            seen.setdefault(("ready", item["status"]["podIP"]), time.monotonic())
        for endpoint in item.get("endpoints") or ():
            if endpoint["conditions"]["ready"]:
                seen.setdefault(("listed", endpoint["addresses"][0]), time.monotonic())

    with View(cluster.api, Query(kube.PODS, ns), Query(kube.ENDPOINT_SLICES, ns), listener=notice) as view:
        cluster.workload(replicas=3)
        assert view.until(lambda *_: len(seen) == 6, 90)
    assert all(seen["listed", address] - seen["ready", address] > 2.5 for address in addresses(cluster))
    lift_faults()
    assert fault["strength"][0]["measured"].startswith("p50 3.")


def test_changes_that_a_killed_proxy_held_are_not_lost(cluster, ns):
    cluster.service()
    delay_endpoints(ns, "web", "10m")
    cluster.workload()
    (pod,) = cluster.ready()
    wait_for_hits()
    assert addresses(cluster) == set()
    Cluster(cluster.sandbox, PROXIES).freeze_and_remove_pods()
    lift_faults()
    assert addresses(cluster) == {pod["status"]["podIP"]}
    assert not [
        label for found in cluster.list(kube.ENDPOINT_SLICES) for label in objects.labels_of(found) if "chaos" in label
    ]
