import base64
import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from chaoskube_faults._kube import kube
from chaoskube_faults._kube.client.connect import connect
from chaoskube_faults._kube.workloads import CONTROLLERS
from chaoskube_faults._runs.observers.overview import Overview
from chaoskube_faults.node.probes import nodes_healthy
from chaoskube_faults.registry import probes as registry
from chaoskube_faults.storage import probes as storage
from chaoskube_faults.termination import probes as termination
from chaoskube_faults.webhook import probes as webhook
from chaoskube_faults.workload.probes import pods_ready, pods_start_within
from support.cluster import eventually, on, said
from support.commands import activity, experiment, run

NEVER_READY = {"readinessProbe": {"exec": {"command": ["false"]}, "periodSeconds": 1}}


def test_every_probe_is_false_when_nothing_matches(ns):
    selection = {"ns": ns, "label_selector": "app=none"}
    calls = [
        (pods_ready, selection | {"within": 0}),
        (pods_ready, selection | {"within": 0, "at_least": 1}),
        (pods_start_within, selection | {"limit": 0.1}),
        (nodes_healthy, {"label_selector": "app=none", "within": 0}),
        (registry.pulls_finish_within, selection | {"limit": 0.1}),
        (registry.no_pods_stuck_creating, selection | {"limit": 0.1}),
        (registry.no_pull_failures, selection | {"within": 0}),
        (registry.pull_failure_cause, selection | {"within": 0}),
        (registry.recovers_within, selection | {"limit": 0.1}),
        (webhook.no_failed_creates, selection | {"within": 0}),
        (webhook.webhook_timeouts_fit, {"ns": "none"}),
        (storage.claims_bound_within, selection | {"limit": 0.1}),
        (storage.no_scale_up_exposure, selection | {"within": 0}),
        (storage.no_scale_up, {"ns": "none"}),
        (termination.no_pods_stuck_terminating, selection | {"limit": 0.1}),
        (termination.no_failed_kills, selection | {"within": 0}),
        (termination.pod_slots_free, {"label_selector": "app=none"}),
        (termination.node_drains_within, {"name": "none", "limit": 0.1}),
        (termination.no_overflowing_grace_periods, selection),
    ]
    with ThreadPoolExecutor(len(calls)) as pool:
        answers = list(pool.map(lambda call: (call[0].__name__, call[0](**call[1]), said()["symptom"]), calls))
    assert answers == [(probe.__name__, False, "nothing-matches") for probe, _ in calls]


def test_a_pod_that_reaches_no_node_passes_no_pull_probe(cluster, ns):
    cluster.workload("nowhere", node=9)
    cluster.workload("none", replicas=0)
    for selector in ("app=nowhere", "app=none"):
        assert not registry.no_pods_stuck_creating(ns, selector, 0.1)
        assert not registry.no_pull_failures(ns, selector, 1)


def test_each_kind_of_workload_must_have_its_replicas(cluster, ns):
    for resource in CONTROLLERS:
        cluster.workload(resource.kind.lower(), resource=resource, node=1, spec={"serviceName": "x"})
    assert pods_ready(ns, within=90)
    cluster.create(kube.Resource("v1", "resourcequotas", "ResourceQuota"), "full", spec={"hard": {"pods": "0"}})
    cluster.until(kube.Resource("v1", "resourcequotas"), lambda quotas: quotas[0]["status"].get("used"))
    cluster.api.delete(kube.PODS.at(ns))
    for resource in CONTROLLERS:
        name = resource.kind.lower()
        cluster.event("FailedCreate", name)
        assert not pods_ready(ns, f"app={name}", 0)
        assert f"{name}/{name} has 0 of 1 pods ready" in said()["message"]
        assert "exceeded quota" in said()["message"]
    assert not webhook.no_failed_creates(ns)


def test_a_running_pod_that_is_not_ready_does_not_count(cluster, ns):
    cluster.pod("sick", container=NEVER_READY)
    cluster.event("Unhealthy")
    assert not pods_ready(ns, "app=sick", 0)
    assert "pod/sick is not ready: Unhealthy, Readiness probe failed" in said()["message"]


def test_an_unfinished_rollout_is_not_ready_unless_enough_pods_will_do(cluster, ns):
    cluster.workload(replicas=2, spec={"strategy": {"rollingUpdate": {"maxUnavailable": 0}}})
    assert pods_ready(ns, "app=web", 60)
    paused = {"paused": True, "template": {"metadata": {"annotations": {"new": "yes"}}}}
    cluster.api.patch(kube.DEPLOYMENTS.at(ns, "web"), {"spec": paused})
    assert not pods_ready(ns, "app=web", 1)
    assert "deployment/web has not finished its rollout" in said()["message"]
    assert pods_ready(ns, "app=web", 0, at_least="2")
    assert not pods_ready(ns, "app=web", 0, at_least=3)


def test_start_up_time_counts_pods_that_never_start(cluster, ns):
    cluster.workload(replicas=3)
    cluster.ready(count=3)
    assert pods_start_within(90, ns)
    cluster.pod("nowhere", node=9)
    assert pods_start_within(90, ns, percentile=75)
    assert not pods_start_within(1, ns, "app=nowhere")
    assert "pod/nowhere is not ready: Unschedulable" in said()["message"]


@pytest.fixture
def absent_node(cluster):
    """A node object with no kubelet behind it."""
    cluster.api.create(
        kube.NODES, {"metadata": {"name": "absent", "labels": {"a": "b"}}, "spec": {"unschedulable": True}}
    )
    yield kube.NODES.at(name="absent", subresource="status")
    cluster.api.delete(kube.NODES.at(name="absent"))
    cluster.api.delete(kube.LEASES.at("kube-node-lease", "absent"))


def test_node_health_needs_ready_no_pressure_and_a_fresh_lease(cluster, ns, absent_node):
    assert nodes_healthy(on(1))
    assert not nodes_healthy("a=b", 0)
    assert "node/absent is not Ready" in said()["message"]
    conditions = [{"type": "Ready", "status": "True"}, {"type": "DiskPressure", "status": "True"}]
    cluster.api.patch(absent_node, {"status": {"conditions": conditions}})
    lease = {"renewTime": "2020-01-01T00:00:00.000000Z", "leaseDurationSeconds": 40}
    cluster.api.create(kube.LEASES, {"metadata": {"name": "absent", "namespace": "kube-node-lease"}, "spec": lease})
    assert not nodes_healthy("a=b", 0)
    assert "node/absent has DiskPressure; node/absent last renewed its lease" in said()["message"]


def test_a_new_node_or_the_autoscalers_event_is_a_scale_up(cluster, ns, absent_node):
    subject = {"kind": "Pod", "name": "db", "namespace": ns}
    cluster.create(kube.EVENTS, "up", involvedObject=subject, reason="TriggeredScaleUp", message="2->3")
    assert not storage.no_scale_up(ns)
    assert "pod/db: 2->3" in said()["message"]
    assert "node/absent is new" in said()["message"]


def test_secrets_choose_the_cluster_as_they_do_for_chaostoolkit_kubernetes(cluster, tmp_path):
    config = json.loads(Path(os.environ["KUBECONFIG"]).read_text())
    token, authority = (
        config["users"][0]["user"]["token"],
        config["clusters"][0]["cluster"]["certificate-authority-data"],
    )
    (tmp_path / "ca.crt").write_bytes(base64.b64decode(authority))
    steps = [activity("node.probes.nodes_healthy", tolerance=True), activity("chaosk8s.node.probes.get_nodes")]
    for step in steps:
        step["provider"]["secrets"] = ["k8s"]
    secrets = {"KUBERNETES_HOST": cluster.api.address, "KUBERNETES_API_KEY": token}
    content = experiment(steps[1], hypothesis=steps[:1], secrets={"k8s": secrets})
    no_file = {"KUBECONFIG": str(tmp_path / "none")}

    result = run(tmp_path, content, env=no_file, expect=3)

    assert "No fault was injected" in result["cause"]
    assert [probe["crashed"] for probe in result["probes"]] == [False] * 3
    reports = [file for file in tmp_path.iterdir() if file.name != "experiment.json"]
    assert not [file.name for file in reports if token in file.read_text()]


def test_the_live_view_holds_nothing_of_pods_that_have_gone(cluster, ns):
    def churn(names):
        for name in names:
            cluster.pod(f"pod-{name}", schedulerName="none")
            cluster.api.delete(kube.PODS.at(ns, f"pod-{name}"))
        cluster.pod("last", schedulerName="none", app=f"after-{name}")
        eventually(lambda: overview.counts("Pod"), {"Pending": 1})
        cluster.api.delete(kube.PODS.at(ns, "last"))
        eventually(lambda: overview.counts("Pod"), {})
        return repr([vars(overview), *(vars(view) for view in overview._watched)]).count("pod-")

    with Overview(connect(), [ns]) as overview:
        assert churn(range(30)) == 0
