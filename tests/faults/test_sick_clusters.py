"""On a cluster that is unwell or being drained, a run gives its verdict or a clear cause, and leaves nothing."""

from contextlib import closing

import pytest

from chaoskube_faults._faults.lifecycle.run import Run
from chaoskube_faults._faults.proxy_pods.proxies import Proxies
from chaoskube_faults._faults.proxy_pods.proxy_objects import INDEX_LABEL
from chaoskube_faults._kube import Resource, kube, record
from chaoskube_faults.registry.actions import fail_registry
from chaoskube_faults.webhook.actions import inject_webhook_latency
from support.cluster import REGISTRY, on
from support.commands import activity, cli, experiment, results_in, run, saved

API_SERVICES = Resource("apiregistration.k8s.io/v1", "apiservices", "APIService")
NOBODY = {"namespace": "default", "name": "gone"}


@pytest.fixture
def slow_webhook(ns, monkeypatch):
    """With a namespace of its own."""
    monkeypatch.delenv("CHAOSKUBE_PROXY_NAMESPACE")
    slow = activity("webhook.actions.inject_webhook_latency", ns=ns, delay="10ms")
    return experiment(slow, activity("webhook.probes.admitted_within", ns=ns, limit=30))


def test_an_unavailable_api_and_an_absent_conversion_webhook(cluster, slow_webhook, tmp_path):
    spec = {"group": "down.example.test", "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 100}
    spec |= {"insecureSkipTLSVerify": True, "service": NOBODY}
    hook = {"clientConfig": {"service": NOBODY}, "conversionReviewVersions": ["v1"]}
    with cluster.custom_resource(("v1", "v2"), conversion={"strategy": "Webhook", "webhook": hook}):
        cluster.api.create(API_SERVICES, {"metadata": {"name": "v1.down.example.test"}, "spec": spec})
        try:
            cluster.kubectl("wait", "apiservice/v1.down.example.test", "--for=condition=Available=False")
            assert (run(tmp_path, slow_webhook)["residue"], cluster.ours()) == ([], [])
        finally:
            cluster.api.delete(API_SERVICES.at(name="v1.down.example.test"))


def test_a_dead_webhook_that_fails_closed(cluster, ns, slow_webhook, tmp_path):
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}
    hook = {"name": "dead.example.test", "clientConfig": {"service": NOBODY}, "rules": [rule], "sideEffects": "None"}
    cluster.api.create(
        kube.VALIDATING, {"metadata": {"name": ns}, "webhooks": [hook | {"admissionReviewVersions": ["v1"]}]}
    )
    try:
        result = run(tmp_path, slow_webhook, expect=3)
    finally:
        cluster.api.delete(kube.VALIDATING.at(name=ns))
    assert ("dead.example.test" in result["cause"], result["residue"]) == (True, [])


def test_a_full_quota(cluster, ns, slow_webhook, tmp_path):
    full = cluster.namespace(f"{ns}-full")
    full.create(kube.QUOTAS, "full", spec={"hard": {"pods": 0}})
    full.until(kube.QUOTAS, lambda quotas: quotas[0].get("status", {}).get("used"))
    result = run(tmp_path, slow_webhook, "--var", f"chaoskube_proxy_namespace={full.ns}", expect=3)
    assert ("exceeded quota: full" in result["cause"], result["residue"]) == (True, [])
    cluster.api.delete(kube.NAMESPACES.at(name=full.ns))


def test_a_full_node(cluster, ns, tmp_path):
    cluster.workload(replicas=17, node=2, container={"image": "absent.test/web:1", "imagePullPolicy": "Never"})
    cluster.event("FailedScheduling", saying="Too many pods")
    stall = activity("registry.actions.fail_registry", registry=REGISTRY, failure="stall", node_selector=on(2))
    result = run(tmp_path, experiment(stall), "--var", "chaoskube_proxy_start_timeout=5", expect=3)
    assert ("pods" in result["cause"], result["residue"]) == (True, []), result["cause"]


def test_why_a_kubelet_rejected_a_proxy_is_known_after_its_pod_has_gone(cluster, ns):
    container = {"name": "proxy", "image": f"{REGISTRY}/web:1", "resources": {"requests": {"cpu": "100000"}}}
    with closing(Proxies(cluster.api, "fault", ns, lambda: None, lambda *_: None)) as proxies:
        proxies.watch()
        labels, spec = {record.FAULT_LABEL: "fault"}, {"nodeName": "node-2", "containers": [container]}
        for index in ("0", "1"):  # once the second is seen, so was the end of the first
            cluster.create(kube.PODS, f"fault-{index}", labels | {INDEX_LABEL: index}, spec=spec)
            assert proxies.wait(lambda index=index: int(index) in proxies.obstacles(), 60)
            cluster.api.delete(kube.PODS.at(ns, f"fault-{index}"), gracePeriodSeconds=0)
        assert "OutOfcpu" in proxies.obstacles()[0]
        assert proxies.lost is None


def test_faults_last_through_a_drain_of_every_node(cluster, ns, tmp_path, monkeypatch):
    monkeypatch.setenv("CHAOSKUBE_EXPECT_DRAINS", "true")
    cluster.publish(tmp_path, ns)
    faults = [fail_registry(REGISTRY, "not-found", repositories=ns), inject_webhook_latency(ns, "10ms")]
    ours = "--pod-selector=chaoskube-faults/proxy"
    try:
        cluster.kubectl("drain", "node-1", "node-2", "--ignore-daemonsets", ours)
    finally:
        cluster.kubectl("uncordon", "node-1", "node-2")
    cluster.pod("web", f"{ns}:1")
    cluster.event("Failed", saying="not found")
    assert Run.of().close() == []
    assert [(fault["ended_early"], fault["hits"] > 0) for fault in faults] == [(False, True)] * 2


def test_a_node_that_the_run_left_cordoned_is_named(cluster, tmp_path):
    cordon = activity("chaosk8s.node.actions.cordon_node") | {"pauses": {"after": 1}}
    cordon["provider"]["arguments"] = {"name": "node-2"}
    try:
        output = cli("run", saved(tmp_path, experiment(cordon)), "--report-dir", tmp_path)
    finally:
        cluster.kubectl("uncordon", "node-2")
    assert results_in(tmp_path)[0]["left_cordoned"] == ["node-2"]
    assert ("kubectl uncordon node-2" in output, "othing left behind" in output) == (True, False)
