"""Our pods on clusters with strict rules, and with nodes that are full or broken."""

import json
import subprocess
import threading
from contextlib import contextmanager

import pytest
from chaoslib.exceptions import ActivityFailed

from chaoskube_faults._faults.proxy_pods.pod_settings import USER_RANGE
from chaoskube_faults._inputs.images import STOCK_PROXY_DIGEST, UNPINNED_LABEL
from chaoskube_faults._kube import ApiError, Query, Resource, View, kube, objects
from chaoskube_faults.actions import lift_faults, wait_for_hits
from chaoskube_faults.registry.actions import start_canary, throttle_registry
from chaoskube_faults.storage.actions import start_volume_canary
from chaoskube_faults.webhook.actions import inject_webhook_latency
from support.cluster import PROXIES, REGISTRY, Cluster, eventually, on, pod_spec
from support.commands import cli

PRIORITY_CLASSES = Resource("scheduling.k8s.io/v1", "priorityclasses", "PriorityClass")
FIRST_USER = 20000  # the sandbox maps only 65536 users
IN_RANGE = (
    f"'{USER_RANGE}' in namespaceObject.metadata.?annotations.orValue({{}}) && object.spec.containers.all(c, "
    "c.?securityContext.?runAsUser.orValue(0) == "
    f"int(namespaceObject.metadata.annotations['{USER_RANGE}'].split('/')[0]))"
)


@contextmanager
def policy(cluster, expression, message):
    """For pods in every namespace."""
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}
    spec = {
        "matchConstraints": {"resourceRules": [rule]},
        "validations": [{"expression": expression, "message": message}],
    }
    named = {"metadata": {"name": cluster.ns}}
    cluster.api.create(kube.POLICIES, named | {"spec": spec})
    cluster.api.create(
        kube.POLICY_BINDINGS, named | {"spec": {"policyName": cluster.ns, "validationActions": ["Deny"]}}
    )

    def is_in_force():
        offender = pod_spec(volumes=[{"name": "root", "hostPath": {"path": "/"}}])
        try:
            cluster.api.create(
                kube.PODS, {"metadata": {"name": "x", "namespace": PROXIES}, "spec": offender}, dryRun="All"
            )
        except ApiError as error:
            return message in str(error)
        return False

    try:
        eventually(is_in_force, True)
        yield
    finally:
        for resource in (kube.POLICY_BINDINGS, kube.POLICIES):
            cluster.api.delete(resource.at(name=cluster.ns))
        eventually(is_in_force, False)


@contextmanager
def like_openshift(cluster):
    """Each namespace gets a range of users soon after it is made, and admits no pod outside it."""

    def annotate(name, value):
        cluster.api.patch(kube.NAMESPACES.at(name=name), {"metadata": {"annotations": {USER_RANGE: value}}})

    def give_range(namespace, gone):
        if not gone and not objects.is_terminating(namespace) and USER_RANGE not in objects.annotations_of(namespace):
            threading.Timer(0.5, annotate, (objects.name_of(namespace), f"{FIRST_USER}/100")).start()

    def living():
        return [found for found in cluster.list(kube.NAMESPACES) if not objects.is_terminating(found)]

    try:
        with View(cluster.api, Query(kube.NAMESPACES), listener=give_range):
            eventually(lambda: all(USER_RANGE in objects.annotations_of(found) for found in living()), True)
            with policy(cluster, IN_RANGE, "its user is outside the namespace's range"):
                yield
    finally:
        for namespace in living():
            annotate(objects.name_of(namespace), None)


@pytest.mark.thorough
def test_doctor_is_right_where_users_have_a_range_and_admission_is_restricted(cluster, ns, monkeypatch):
    monkeypatch.delenv("CHAOSKUBE_PROXY_NAMESPACE")
    with like_openshift(cluster):
        told = json.loads(cli("doctor", "--live", "--json", "-n", ns, expect=1, stderr=subprocess.DEVNULL))
    problems = {found["family"]: found["problems"] for found in told["families"] if found["required"]}
    (refusal,) = problems.pop("registry")
    assert "outside the namespace's range. Exempt a namespace from that policy" in refusal
    assert len(problems) > 2
    assert not any(problems.values())


@pytest.mark.thorough
def test_a_proxy_and_canaries_fit_the_user_range_and_a_quota_and_stay_out_of_meshes(cluster, ns):
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}
    templates = {"volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}], "serviceName": "db"}
    cluster.workload("db", 0, kube.STATEFUL_SETS, templates, imagePullSecrets=[{"name": "login"}])
    hard = {"requests.cpu": "4", "limits.cpu": "4", "requests.memory": "4Gi", "limits.memory": "4Gi"}
    cluster.create(kube.QUOTAS, "all", spec={"hard": hard})
    cluster.until(kube.QUOTAS, lambda found: found[0]["status"].get("used"))
    cluster.kubectl("label", "namespace", ns, "pod-security.kubernetes.io/enforce=restricted")
    cluster.kubectl("annotate", "namespace", ns, f"{USER_RANGE}={FIRST_USER}/100")
    cluster.api.create(PRIORITY_CLASSES, {"metadata": {"name": ns}, "value": 7})
    settings = {"chaoskube_proxy_namespace": ns, "chaoskube_proxy_priority_class": ns}
    try:
        inject_webhook_latency("default", 1, label_selector="app=none", configuration=settings)
    finally:
        cluster.api.delete(PRIORITY_CLASSES.at(name=ns))
    start_volume_canary(ns, "app=db")
    start_canary(f"{REGISTRY}/web:1", ns, on(1), pull_only=True, cold=False)

    pods = cluster.list(kube.PODS)
    assert sorted(pod["spec"]["priority"] for pod in pods) == [0, 0, 7]
    assert [{"name": "login"}] in [pod["spec"].get("imagePullSecrets") for pod in pods]
    for pod in pods:
        assert pod["spec"]["containers"][0]["securityContext"]["runAsUser"] == FIRST_USER
        assert objects.labels_of(pod)["sidecar.istio.io/inject"] == "false"
        assert objects.annotations_of(pod)["linkerd.io/inject"] == "disabled"


@pytest.mark.thorough
def test_a_full_node_and_a_dead_one_are_left_out_and_named(cluster, ns, tmp_path):
    cluster.publish(tmp_path, ns)
    real = cluster.list(kube.NODES)[0]["status"]
    status = {"conditions": [{"type": "Ready", "status": "True"}], "nodeInfo": real["nodeInfo"]}
    everything = {"resources": {"requests": {"cpu": real["allocatable"]["cpu"]}}}
    cluster.pod("hog", node=2, container=everything)
    cluster.ready("hog")
    with pytest.raises(ActivityFailed, match=r"node-2: OutOfcpu.*That node is full"):
        throttle_registry(REGISTRY, "10MB/s", node_selector=on(2))

    cluster.api.create(kube.NODES, {"metadata": {"name": "dead"}, "spec": {"unschedulable": True}, "status": status})
    try:
        fault = throttle_registry(REGISTRY, "10MB/s", configuration={"chaoskube_proxy_start_timeout": 20})
        cluster.pod("web", f"{ns}:1", node=1)
        assert wait_for_hits() == {"hits": 1}
        lift_faults()
    finally:
        cluster.api.delete(kube.NODES.at(name="dead"))
    assert (fault["targets"], fault["ended_early"], fault["residue"]) == (["node/node-1"], False, [])
    assert fault["notes"][0].startswith("The fault leaves out dead. The node dead did not start a pod within 20 s.")
    assert fault["notes"][1].startswith(
        "The fault leaves out node-2. The fault's proxy pod cannot start: its pod on node-2: OutOfcpu"
    )


def test_where_no_pod_may_see_a_whole_node_the_usual_paths_count(cluster):
    narrow = "object.spec.?volumes.orValue([]).all(v, v.?hostPath.?path.orValue('') != '/')"
    with policy(cluster, narrow, "not the whole node"):
        assert throttle_registry(REGISTRY, "10MB/s", node_selector=on(1))["notes"] == []
        (proxy,) = Cluster(cluster.sandbox, PROXIES).list(kube.PODS, "chaoskube-faults/proxy")
    assert proxy["spec"]["containers"][0]["securityContext"]["seLinuxOptions"] == {"type": "spc_t"}


def test_the_stock_image_is_asked_for_by_its_digest(cluster, ns):
    """The stand-in has another, which is why the sandbox's nodes carry the label."""
    cluster.kubectl("label", "nodes", "--all", f"{UNPINNED_LABEL}-")
    try:
        with pytest.raises(ActivityFailed, match=f"mitmproxy@{STOCK_PROXY_DIGEST}.*Set chaoskube_proxy_image"):
            inject_webhook_latency(ns, 1)
    finally:
        cluster.kubectl("label", "nodes", "--all", f"{UNPINNED_LABEL}=true")
