"""`stall_runtime`, beyond what every fault promises."""

import pytest
from chaoslib.exceptions import ActivityFailed

from chaoskube_faults._kube import kube, objects
from chaoskube_faults.actions import lift_faults, wait_for_hits
from chaoskube_faults.node.actions import stall_runtime
from support.cluster import eventually
from support.commands import activity, experiment, kill_machine, read_until, run, saved, start

STALL = activity("node.actions.stall_runtime", name="node-2", allow="stall-runtime")


def runtime_answers(cluster, node):
    return "Server:" in cluster.on_node(node, "busybox timeout -s KILL 3 ctr version 2>&1 || true")


@pytest.mark.parametrize("signal", ["KILL", pytest.param("STOP", marks=pytest.mark.thorough)])
def test_the_runtime_resumes_although_the_runner_is_lost_and_the_proxy_is_killed_or_frozen(cluster, signal, tmp_path):
    runner = start("run", saved(tmp_path, experiment(STALL | {"pauses": {"after": 300}})))
    read_until(runner, "In force")
    eventually(lambda: runtime_answers(cluster, 1), True)
    assert not runtime_answers(cluster, 2)
    (proxy,) = cluster.runtime_tracers()

    kill_machine(runner)
    cluster.on_node(2, f"kill -{signal} {proxy}")
    runner.communicate()

    eventually(lambda: runtime_answers(cluster, 2), True, 10 if signal == "KILL" else 30)
    eventually(cluster.ours, [])


@pytest.mark.thorough
def test_pods_wait_to_start_and_stop_while_those_that_run_keep_running(cluster, ns):
    for name in ("stays", "goes"):
        cluster.pod(name, node=2)
    (before,), _ = cluster.ready("stays"), cluster.ready("goes")
    fault = stall_runtime("node-2", allow="stall-runtime")

    cluster.api.delete(kube.PODS.at(ns, "goes"), gracePeriodSeconds=1)
    cluster.pod("comes", node=2)
    cluster.pod("elsewhere", node=1)
    wait_for_hits(2)
    cluster.ready("elsewhere")
    served = cluster.kubectl("exec", "elsewhere", "--", "wget", "-qO-", f"{before['status']['podIP']}:8080")
    waiting = [objects.name_of(pod) for pod in cluster.list(kube.PODS) if not objects.is_ready(pod)]
    assert (served, waiting) == ("web\n", ["comes", "goes"])

    lift_faults()

    cluster.ready("comes")
    cluster.until(kube.PODS, lambda pods: not pods, "app=goes")
    assert cluster.ready("stays")[0]["status"]["containerStatuses"] == before["status"]["containerStatuses"]
    assert (fault["hits"], fault["ended_early"]) == (2, False)


@pytest.mark.thorough
def test_it_ends_on_time_beside_a_client_that_keeps_off_its_node_and_the_node_stays_ready_then(cluster, ns, tmp_path):
    cluster.workload(node=2)
    cluster.service()
    served = activity("traffic.probes.requests_succeed", tolerance=True, ns=ns, service="web")
    stall = activity("node.actions.stall_runtime", name="node-2", allow="stall-runtime", duration=45)
    canary = activity("workload.actions.roll_out", ns=ns, workload="web", patience=1)
    calm = activity("node.probes.nodes_healthy", "calm", tolerance=True, hold_for=80)
    cluster.ready()

    result = run(tmp_path, experiment(stall, canary, calm, hypothesis=[served]))

    assert result["faults"][0]["ended_because"] == "its duration ran out"


def test_what_keeps_a_runtime_from_being_stalled(cluster, ns):
    impatient = {"key": "node.kubernetes.io/not-ready", "operator": "Exists", "effect": "NoExecute"}
    cluster.pod("bare", node=2, tolerations=[impatient | {"tolerationSeconds": 20}])
    cluster.until(kube.PODS, lambda pods: pods[0]["spec"].get("nodeName"))
    restricted = cluster.namespace(f"{ns}-proxies", **{"pod-security.kubernetes.io/enforce": "restricted"})
    for arguments, cause in [
        ({"duration": 30}, 'add "stall-runtime"'),
        ({"allow": "stall-runtime"}, 'evict pod/bare. To go ahead, add "node-eviction"'),
        ({"configuration": {"chaoskube_proxy_namespace": restricted.ns}}, "enforces the restricted"),
    ]:
        with pytest.raises(ActivityFailed, match=cause):
            stall_runtime("node-2", **arguments)
    cluster.api.delete(kube.NAMESPACES.at(name=restricted.ns))
    cluster.kubectl("label", "node", "node-1", "node-role.kubernetes.io/control-plane=")
    try:
        with pytest.raises(ActivityFailed, match="never stalled"):
            stall_runtime("node-1", allow=["stall-runtime", "control-plane"])
    finally:
        cluster.kubectl("label", "node", "node-1", "node-role.kubernetes.io/control-plane-")
