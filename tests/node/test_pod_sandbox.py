"""`fail_pod_sandbox`, beyond what every fault promises."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from chaoslib.exceptions import ActivityFailed

from chaoskube_faults._faults.proxy_pods.pod_settings import locked_down
from chaoskube_faults._kube import kube, objects
from chaoskube_faults.actions import lift_faults, wait_for_hits
from chaoskube_faults.node.actions import fail_pod_sandbox
from chaoskube_faults.webhook.actions import inject_webhook_latency
from chaoskube_faults.workload.probes import pods_ready
from support.cluster import said


def test_a_restricted_pod_is_stuck_and_the_same_pod_starts_with_nothing_of_ours_on_it(cluster, ns):
    restricted = {"container": {"securityContext": locked_down(1000)}}
    cluster.kubectl("label", "namespace", ns, "pod-security.kubernetes.io/enforce=restricted")
    fault = fail_pod_sandbox(ns, "app=web")

    stuck = cluster.pod("web", **restricted)
    cluster.pod("deleted", app="web", **restricted)
    cluster.pod("other", **restricted)
    wait_for_hits(2)
    cluster.ready("other")
    cluster.kubectl("delete", "pod", "deleted")
    assert not pods_ready(ns, "app=web", within=0)
    assert (said()["symptom"], "FailedCreatePodSandBox" in said()["message"]) == ("pod-sandbox", True)
    assert objects.waiting_states(cluster.list(kube.PODS, "app=web")[0]) == [{"reason": "ContainerCreating"}]

    lift_faults()

    (started,) = cluster.ready()
    assert (started["metadata"]["uid"], fault["hits"]) == (stuck["metadata"]["uid"], 2)
    assert (objects.labels_of(started), objects.annotations_of(started)) == ({"app": "web"}, {})


@pytest.mark.thorough
def test_a_pod_that_a_later_webhook_holds_up_past_the_end_is_not_left_stuck(cluster, ns):
    fail_pod_sandbox(ns, "app=web")
    inject_webhook_latency(ns, 8, timeout=20)
    with ThreadPoolExecutor() as pool:
        creating = pool.submit(cluster.pod, "web")
        wait_for_hits()
        lift_faults("fail_pod_sandbox")
        assert objects.annotations_of(creating.result())
    assert objects.annotations_of(cluster.ready()[0]) == {}


def test_an_empty_selector_is_refused(cluster, ns):
    with pytest.raises(ActivityFailed, match='add "empty-selector"'):
        fail_pod_sandbox(ns, "")


@pytest.mark.thorough
def test_a_node_that_has_the_runtime_is_refused(cluster, ns):
    node = {"metadata": {"name": "with-kata"}, "status": {"runtimeHandlers": [{"name": "untrusted"}]}}
    cluster.api.create(kube.NODES, node)
    try:
        with pytest.raises(ActivityFailed, match="node/with-kata has a runtime named untrusted"):
            fail_pod_sandbox(ns, "app=web")
    finally:
        cluster.api.delete(kube.NODES.at(name="with-kata"))
