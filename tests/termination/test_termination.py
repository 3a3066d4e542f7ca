import pytest
from chaoslib.exceptions import ActivityFailed

from chaoskube_faults._kube import Resource, kube, objects
from chaoskube_faults.actions import lift_faults
from chaoskube_faults.termination.actions import churn_pods, inject_grace_period
from chaoskube_faults.termination.probes import (
    no_overflowing_grace_periods,
    no_pods_stuck_terminating,
    node_drains_within,
    pod_slots_free,
)
from chaoskube_faults.workload.probes import pods_ready
from support.cluster import eventually, on, pod_spec, said
from support.commands import activity, cli, experiment, run

BUDGETS = Resource("policy/v1", "poddisruptionbudgets", "PodDisruptionBudget")


def graces(cluster, app="web"):
    return [pod["spec"]["terminationGracePeriodSeconds"] for pod in cluster.list(kube.PODS, f"app={app}")]


def test_the_value_stays_exact_an_own_hook_stays_and_undo_replaces_the_pods(cluster, ns):
    hook = {"preStop": {"exec": {"command": ["true"]}}}
    inject_grace_period(ns, "app in (web, bare, job)", str(2**63 - 1), hold=5)
    cluster.workload(container={"lifecycle": hook})
    cluster.workload("other")
    cluster.pod("bare")
    once = {"metadata": {"labels": {"app": "job"}}, "spec": pod_spec(restartPolicy="Never")}
    cluster.create(kube.JOBS, "job", spec={"template": once})
    cluster.ready("job")
    assert graces(cluster, "job") == [30]
    cluster.api.delete(kube.JOBS.at(ns, "job"))
    (pod,) = cluster.ready()
    assert (graces(cluster), graces(cluster, "other"), graces(cluster, "bare")) == ([2**63 - 1], [30], [30])
    assert pod["spec"]["containers"][0]["lifecycle"] == hook
    assert not no_overflowing_grace_periods(ns)
    assert "9223372036854775807 wraps to -1s" in said()["message"]

    lift_faults()
    cluster.ready()
    assert graces(cluster) == [30]
    assert no_overflowing_grace_periods("*", "app=web")


def test_a_stop_that_could_outlast_the_fault_needs_the_users_word(cluster, ns):
    cluster.workload()
    cluster.ready()
    with pytest.raises(ActivityFailed, match=r'wraps to \+50 years.*add "unbounded-stop" to allow'):
        inject_grace_period(ns, "app=web", 9999999999999999)
    assert cluster.ours() == []

    inject_grace_period(ns, "app=web", 9999999999999999, hold=6, allow="unbounded-stop")
    with pytest.raises(ActivityFailed, match="No pod with the injected grace period was stopped"):
        churn_pods(ns, "app=web", count=1, patience=60)
    assert len(churn_pods(ns, "app=web", count=1, patience=60)["deleted"]) == 1
    assert not no_pods_stuck_terminating(ns, "app=web", limit=1)
    assert 1 < said()["measured"] < 60  # its deletionTimestamp lies 50 years ahead
    assert no_pods_stuck_terminating(ns, "app=web", limit=60)


@pytest.mark.thorough
def test_undo_waits_for_the_disruption_budget_and_says_what_is_left(cluster, ns, tmp_path):
    cluster.workload()
    cluster.ready()
    cluster.create(BUDGETS, "web", spec={"minAvailable": 1, "selector": {"matchLabels": {"app": "web"}}})
    selection = {"ns": ns, "label_selector": "app=web"}
    content = experiment(
        activity("termination.actions.inject_grace_period", **selection, seconds=45, hold=0, allow="budget"),
        activity("termination.actions.churn_pods", **selection, count=2, patience=60),
    )

    result = run(tmp_path, content, "--var", "chaoskube_undo_timeout=1", expect=4)

    assert "disruption budget" in result["cause"]
    assert f"chaoskube-faults cleanup {result['faults'][0]['name']}" in result["cause"]
    assert f" -n {ns} --grace-period=" in result["cause"]
    assert graces(cluster) == [45]
    assert "ending" in cli("status")
    cluster.api.delete(BUDGETS.at(ns, "web"))
    eventually(cluster.ours, [])  # the proxy finishes alone
    cluster.ready()
    assert graces(cluster) == [30]


@pytest.mark.thorough
def test_undo_keeps_a_pod_ready_however_long_the_replacement_takes(cluster, ns):
    fault = inject_grace_period(ns, "app=web", 45, hold=0)
    opened = {"readinessProbe": {"exec": {"command": ["test", "-e", "/tmp/open"]}, "periodSeconds": 1}}
    cluster.workload(replicas=2, container=opened)

    def open_when_running(count):
        def running(pods):
            new = [pod for pod in pods if pod["status"]["phase"] == "Running" and not objects.is_ready(pod)]
            return len(new := [pod for pod in new if not objects.is_terminating(pod)]) == count and new

        for pod in cluster.until(kube.PODS, running):
            cluster.kubectl("exec", objects.name_of(pod), "--", "touch", "/tmp/open")

    open_when_running(2)
    cluster.ready(count=2)
    cluster.api.delete(kube.CLUSTER_ROLES.at(name=fault["name"]))
    assert pods_ready(ns, "app=web", at_least=1, hold_for=30)  # longer than one round of undo
    assert sorted(graces(cluster)) == [30, 45]
    open_when_running(1)
    lift_faults()
    assert set(graces(cluster)) == {30}


def test_slots_and_drains(cluster, ns):
    slow = {"lifecycle": {"preStop": {"sleep": {"seconds": 5}}}}
    cluster.workload(node=2, container=slow)
    (pod,) = cluster.ready()
    assert pod_slots_free(on(2), at_least=10, within=30)
    assert not pod_slots_free(on(2), at_least=16)
    assert not node_drains_within("node-2", 0.1)
    cluster.kubectl("cordon", "node-2")
    try:
        cluster.api.delete(kube.PODS.at(ns, objects.name_of(pod)))
        assert not node_drains_within("node-2", 0.1)
        assert "is still Terminating" in said()["message"]
        assert node_drains_within("node-2", 60)
    finally:
        cluster.kubectl("uncordon", "node-2")
