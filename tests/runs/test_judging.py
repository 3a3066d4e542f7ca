"""Runs whose verdict is easy to get wrong, and passes that need a remark."""

import pytest

from chaoskube_faults._kube import kube, objects
from chaoskube_faults.registry.actions import fail_registry
from chaoskube_faults.registry.probes import no_pods_stuck_creating, pulls_finish_within
from chaoskube_faults.termination.probes import no_pods_stuck_terminating, node_drains_within
from chaoskube_faults.webhook.actions import inject_webhook_latency
from chaoskube_faults.workload.probes import pods_ready
from support.cluster import REGISTRY, on, said
from support.commands import activity, cli, experiment, run, saved

NO_WAIT = ("--var", "chaoskube_recovery_timeout=0")


def ready(ns, within=30, app="web"):
    return activity("workload.probes.pods_ready", tolerance=True, ns=ns, label_selector=f"app={app}", within=within)


def deny(ns, app="web", **more):
    return activity(
        "webhook.actions.inject_webhook_latency", ns=ns, label_selector=f"app={app}", outcome="deny", **more
    )


def delete(ns, app="web"):
    return activity("termination.actions.delete_pods", ns=ns, label_selector=f"app={app}")


@pytest.mark.parametrize("resource", [kube.DEPLOYMENTS, kube.DAEMON_SETS], ids=lambda resource: resource.kind)
def test_failed_creates_count_when_no_event_tells_of_them(cluster, ns, resource, tmp_path):
    """A controller stops sending events after 25. Here a webhook keeps all of them out."""
    inject_webhook_latency(ns, outcome="deny", resources="events")
    cluster.workload(resource=resource, node=1)
    cluster.ready()
    probe = activity("webhook.probes.no_failed_creates", tolerance=True, ns=ns, label_selector="app=web")
    method = [deny(ns), delete(ns), activity("actions.wait_for_hits"), activity("actions.lift_faults"), ready(ns)]
    result = run(tmp_path, experiment(*method, hypothesis=[probe]), expect=1)
    assert ("FailedCreate" in result["cause"], cluster.list(kube.EVENTS)) == (True, [])


def test_a_finished_pod_that_a_finalizer_keeps_is_still_terminating(cluster, ns):
    cluster.pod("web", node=2)
    cluster.ready()
    cluster.api.patch(kube.PODS.at(ns, "web"), {"metadata": {"finalizers": ["example.test/hold"]}})
    cluster.kubectl("cordon", "node-2")
    try:
        cluster.api.delete(kube.PODS.at(ns, "web"))
        cluster.until(kube.PODS, lambda pods: objects.is_finished(pods[0]))
        assert not no_pods_stuck_terminating(ns, limit=1)
        assert "on the finalizer example.test/hold" in said()["message"]
        assert not node_drains_within("node-2", 1)
        assert "on the finalizer example.test/hold" in said()["message"]
    finally:
        cluster.kubectl("uncordon", "node-2")
        cluster.api.patch(kube.PODS.at(ns, "web"), {"metadata": {"finalizers": None}})


def test_a_running_sidecar_does_not_hide_a_pull_that_hangs(cluster, ns, tmp_path):
    cluster.publish(tmp_path, ns)
    fail_registry(REGISTRY, "stall", repositories=ns, node_selector=on(2))
    sidecar = {"name": "mesh", "image": f"{REGISTRY}/web:1", "restartPolicy": "Always"}
    cluster.pod("web", f"{ns}:1", node=2, initContainers=[sidecar])
    cluster.event("Pulling", saying=ns)
    assert not no_pods_stuck_creating(ns, limit=2)
    assert not pulls_finish_within(ns, limit=2)


def test_a_long_init_container_is_no_slow_pull_and_gates_are_named(cluster, ns):
    cluster.pod("slow", initContainers=[{"name": "migrate", "image": f"{REGISTRY}/web:1"}])
    cluster.pod("balanced", readinessGates=[{"conditionType": "example.test/in-balancer"}])
    cluster.pod("queued", schedulingGates=[{"name": "example.test/queue"}])
    cluster.event("Started", "slow")
    cluster.until(kube.PODS, lambda pods: objects.is_true(pods[0], "ContainersReady"), "app=balanced")
    assert no_pods_stuck_creating(ns, "app=slow", limit=10)
    for app, gate in [("balanced", "example.test/in-balancer"), ("queued", "example.test/queue")]:
        assert not pods_ready(ns, f"app={app}", 0)
        assert gate in said()["message"]


@pytest.mark.thorough
def test_a_limit_does_not_begin_after_another_probes_wait(cluster, ns, tmp_path):
    cluster.workload(container={"readinessProbe": {"tcpSocket": {"port": 8080}, "initialDelaySeconds": 4}})
    cluster.ready()
    patient, strict = ready(ns) | {"name": "patient"}, ready(ns, within=2) | {"name": "strict"}
    result = run(tmp_path, experiment(delete(ns), hypothesis=[patient, strict]), *NO_WAIT, expect=1)
    assert result["cause"].startswith('The probe "strict" failed')


@pytest.mark.thorough
def test_a_pass_says_that_the_workload_came_back_only_after_the_fault(cluster, ns, tmp_path):
    cluster.workload()
    cluster.ready()
    result = run(tmp_path, experiment(deny(ns, duration=6), delete(ns), hypothesis=[ready(ns, 60)]))
    assert "deployment/web had no pod, and came back only after the fault inject_webhook_latency" in result["cause"]


@pytest.mark.thorough
def test_a_pass_says_that_no_hit_was_on_a_probed_workload(cluster, ns, tmp_path):
    for app in ("web", "other"):
        cluster.workload(app)
        cluster.ready(app)
    method = [deny(ns, "other"), delete(ns, "other"), activity("actions.wait_for_hits")]
    result = run(tmp_path, experiment(*method, hypothesis=[ready(ns)]))
    assert "affected none of the workloads that the probes check (deployment/web)" in result["cause"]


def test_a_pass_says_that_its_only_hit_was_our_own_probe(ns, tmp_path):
    slow = activity("webhook.actions.inject_webhook_latency", ns=ns, delay="10ms")
    result = run(tmp_path, experiment(slow, activity("webhook.probes.admitted_within", ns=ns, limit=30)))
    assert "affected only the dry-run request of a probe" in result["cause"]


def test_another_extensions_action_counts(cluster, ns, tmp_path):
    cluster.workload(container={"readinessProbe": {"tcpSocket": {"port": 8080}, "initialDelaySeconds": 4}})
    cluster.ready()
    kill = activity("chaosk8s.pod.actions.terminate_pods", ns=ns, label_selector="app=web") | {"pauses": {"after": 1}}
    lenient = activity("chaosk8s.pod.probes.count_pods", tolerance=[0, 9], ns=ns, label_selector="app=web")

    cause = run(tmp_path, experiment(kill, hypothesis=[lenient, ready(ns)]))["cause"]
    assert f"Every probe passed while deployment/web in {ns} lost 1 Ready pod" in cause
    assert '"count_pods" passed while deployment/web had no Ready pod' in cause
    assert run(tmp_path, experiment(kill, hypothesis=[ready(ns, 0)]), *NO_WAIT, expect=1)["verdict"] == "deviated"


@pytest.mark.thorough
def test_find_limit_steps_in_whole_seconds_where_the_argument_does(ns, tmp_path):
    slow = activity("webhook.actions.inject_webhook_latency", ns=ns, outcome="hang", timeout="${timeout}")
    admitted = [activity("webhook.probes.admitted_within", tolerance=True, ns=ns, limit="1.9s")]
    path = saved(tmp_path, experiment(slow, hypothesis=admitted, configuration={"timeout": "1s"}))
    output = cli("find-limit", path, "--var", "timeout", "--from", "1s", "--to", "2s", "--report-dir", tmp_path)
    assert "pass with timeout at 1s, and fail at 2s" in output
