import pytest
from chaoslib.exceptions import ActivityFailed

from chaoskube_faults._kube import kube, objects
from chaoskube_faults.actions import lift_faults, wait_for_hits
from chaoskube_faults.node.actions import drain_node, silence_node
from chaoskube_faults.node.probes import nodes_healthy
from chaoskube_faults.termination.actions import hold_deletion
from chaoskube_faults.termination.probes import node_drains_within
from support.cluster import PROXIES, Cluster, eventually, said
from support.commands import activity, experiment, kill_machine, read_until, saved, start


def node(cluster, name="node-2"):
    return cluster.api.get(kube.NODES.at(name=name))


def test_a_drain_names_its_blockers_goes_on_without_them_and_is_undone(cluster, ns):
    for name in ("guarded", "held", "free"):
        cluster.workload(name, node=2)
    cluster.workload("agent", resource=kube.DAEMON_SETS, node=2)
    cluster.create(kube.BUDGETS, "tight", spec={"minAvailable": 1, "selector": {"matchLabels": {"app": "guarded"}}})
    (agent,), *_ = [cluster.ready(name) for name in ("agent", "guarded", "held", "free")]
    holding = hold_deletion(ns, "pod", "app=held")

    drain = drain_node("node/node-2", ns=ns, patience=3)

    assert node(cluster)["spec"]["unschedulable"]
    assert "The disruption budget tight needs 1 healthy pods" in drain["notes"][0]
    assert f"waits on the finalizer chaoskube-faults/{holding['name']}" in drain["notes"][0]
    assert not node_drains_within("node-2", 1)
    assert "poddisruptionbudget/tight allows no eviction" in said()["message"]

    cluster.api.delete(kube.BUDGETS.at(ns, "tight"))
    lift_faults("hold_deletion")
    cluster.until(
        kube.PODS,
        lambda pods: [objects.name_of(pod) for pod in pods if pod["spec"].get("nodeName")] == [objects.name_of(agent)],
    )
    lift_faults()
    assert (drain["hits"], holding["hits"], node(cluster)["spec"].get("unschedulable")) == (3, 1, None)
    assert cluster.ready("guarded")


def test_what_keeps_a_node_from_being_drained_or_silenced(cluster, ns):
    impatient = {"key": "node.kubernetes.io/unreachable", "operator": "Exists", "effect": "NoExecute"}
    cluster.pod("bare", node=2, tolerations=[impatient | {"tolerationSeconds": 20}])
    cluster.ready("bare")
    for refused, cause in [
        (
            lambda: drain_node("node-2"),
            'delete pod/bare, and no controller would replace them. To go ahead, add "lost-work"',
        ),
        (lambda: drain_node("nod-2"), "There is no node nod-2.*node-2"),
        (lambda: silence_node("node-2", 30), 'add "silence-node"'),
        (lambda: silence_node("node-2", allow="silence-node"), 'evict pod/bare. To go ahead, add "node-eviction"'),
    ]:
        with pytest.raises(ActivityFailed, match=cause):
            refused()
    role = "node-role.kubernetes.io/control-plane"
    cluster.api.patch(
        kube.NODES.at(name="node-1"), {"metadata": {"labels": {role: ""}}, "spec": {"unschedulable": True}}
    )
    try:
        for name, cause in [("node-1", "never silenced"), ("node-2", "No other node than node-2")]:
            with pytest.raises(ActivityFailed, match=cause):
                silence_node(name, 30, allow=["silence-node", "control-plane"])
    finally:
        cluster.api.patch(
            kube.NODES.at(name="node-1"), {"metadata": {"labels": {role: None}}, "spec": {"unschedulable": None}}
        )


@pytest.mark.thorough
def test_a_silent_node_is_tainted_loses_its_endpoints_and_returns_with_the_same_pods(cluster, ns):
    def endpoints(ready):
        return lambda slices: [found["conditions"]["ready"] for found in slices[0]["endpoints"]] == [ready]

    cluster.workload(node=2)
    cluster.service()
    (before,) = cluster.ready()

    fault = silence_node("node-2", allow="silence-node")

    assert [pod["spec"]["nodeName"] for pod in Cluster(cluster.sandbox, PROXIES).list(kube.PODS)] == ["node-1"]
    assert objects.condition_of(node(cluster), "Ready")["status"] == "Unknown"
    assert not nodes_healthy(within=0)
    cluster.until(kube.NODES, lambda nodes: any(len(found["spec"].get("taints", ())) == 2 for found in nodes))
    cluster.until(kube.ENDPOINT_SLICES, endpoints(ready=False))
    lift_faults()
    assert (fault["hits"], fault["residue"], objects.is_true(node(cluster), "Ready")) == (1, [], True)
    cluster.until(kube.ENDPOINT_SLICES, endpoints(ready=True))
    assert cluster.ready()[0]["metadata"]["uid"] == before["metadata"]["uid"]


def test_a_deletion_is_held_for_its_delay_and_other_finalizers_stay(cluster, ns):
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}
    for name in ("deleted", "kept"):
        cluster.create(kube.CLAIMS, name, spec=claim)
    fault = hold_deletion(ns, "PVC", delay=2)
    cluster.api.delete(kube.CLAIMS.at(ns, "deleted"))
    wait_for_hits()
    cluster.until(kube.CLAIMS, lambda claims: len(claims) == 1)
    lift_faults()
    assert float(fault["strength"][0]["measured"].split()[1].rstrip("s,")) >= 2
    assert cluster.list(kube.CLAIMS)[0]["metadata"]["finalizers"] == ["kubernetes.io/pvc-protection"]


def test_a_held_namespace_goes_although_the_runner_and_the_proxy_are_killed(cluster, ns, tmp_path):
    doomed = cluster.namespace(f"{ns}-doomed")
    doomed.pod("web")
    doomed.ready()
    doomed.create(
        kube.CLAIMS, "data", spec={"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}
    )
    hold = activity("termination.actions.hold_deletion", ns=doomed.ns, resources="pods, claims")
    runner = start("run", saved(tmp_path, experiment(hold | {"pauses": {"after": 300}})))
    read_until(runner, "In force")
    cluster.api.delete(kube.NAMESPACES.at(name=doomed.ns))
    doomed.until(kube.PODS, lambda pods: objects.is_terminating(pods[0]) and objects.is_finished(pods[0]))

    kill_machine(runner)
    runner.communicate()
    cluster.signal(Cluster(cluster.sandbox, PROXIES).list(kube.PODS)[0], 9)

    cluster.until(kube.NAMESPACES, lambda found: doomed.ns not in map(objects.name_of, found))
    eventually(cluster.ours, [])
