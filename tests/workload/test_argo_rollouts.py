"""Probes and triggers find an Argo Rollout's pods. The sandbox has no controller for it, so the test stands in."""

import pytest

from chaoskube_faults._audit.fleet import Fleet
from chaoskube_faults._kube import Resource, kube, objects
from chaoskube_faults._kube.client.connect import connect
from chaoskube_faults._kube.model import KINDS
from chaoskube_faults.workload.actions import evict_pods, roll_out
from chaoskube_faults.workload.probes import pods_ready, stays_available
from support.cluster import pod_spec

DEFINITIONS = Resource("apiextensions.k8s.io/v1", "customresourcedefinitions", "CustomResourceDefinition")
ROLLOUTS = KINDS["Rollout"].resource


@pytest.fixture
def rollout(cluster, ns):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    version = {"name": "v1alpha1", "served": True, "storage": True, "schema": schema, "subresources": {"status": {}}}
    names = {"kind": "Rollout", "plural": "rollouts"}
    spec = {"group": "argoproj.io", "scope": "Namespaced", "names": names, "versions": [version]}
    cluster.api.create(DEFINITIONS, {"metadata": {"name": "rollouts.argoproj.io"}, "spec": spec})
    cluster.kubectl("wait", "crd/rollouts.argoproj.io", "--for=condition=Established")
    template = {"metadata": {"labels": {"app": "web"}}, "spec": pod_spec()}
    spec = {
        "replicas": 1,
        "selector": {"matchLabels": {"app": "web"}},
        "template": template,
        "strategy": {"canary": {}},
    }
    made = cluster.create(ROLLOUTS, "web", spec=spec)
    cluster.api.patch(ROLLOUTS.at(ns, "web", "status"), {"status": {"observedGeneration": "1", "phase": "Healthy"}})
    owner = {"apiVersion": ROLLOUTS.api_version, "kind": "Rollout", "name": "web", "uid": made["metadata"]["uid"]}
    cluster.workload("web-abc", resource=kube.REPLICA_SETS, labels={"app": "web", "rollouts-pod-template-hash": "abc"})
    owned = {"metadata": {"ownerReferences": [owner | {"controller": True}]}}
    cluster.api.patch(kube.REPLICA_SETS.at(ns, "web-abc"), owned)
    yield
    cluster.kubectl("delete", "crd/rollouts.argoproj.io")


@pytest.mark.usefixtures("rollout")
def test_a_rollouts_pods_are_probed_evicted_and_audited(cluster, ns):
    cluster.pod("stranger", app="web")
    assert pods_ready(ns=ns, label_selector="app=web", within=90)
    assert stays_available(ns=ns, workload="rollout/web")
    assert [found.title for found in Fleet.in_cluster(connect(), [ns]).workloads] == ["pod/stranger", "rollout/web"]

    (evicted,) = evict_pods(ns=ns, workload="ro/web", count=2)["evicted"]

    assert evicted.startswith("pod/web-abc-")
    assert not stays_available(ns=ns, workload="rollout/web")
    assert not roll_out(ns=ns, workload="rollout/web", patience=1)["finished"]
    stamped = objects.annotations_of(cluster.api.get(ROLLOUTS.at(ns, "web"))["spec"]["template"])
    assert "kubectl.kubernetes.io/restartedAt" in stamped
