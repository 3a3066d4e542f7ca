"""The probe `no_restarts`, against real kubelets."""

from chaoskube_faults._kube import kube, objects
from chaoskube_faults.workload.probes import no_restarts
from support.cluster import said

NEVER_ALIVE = {"livenessProbe": {"httpGet": {"port": 9}, "periodSeconds": 1, "failureThreshold": 2}}


def restarted(pods):
    return any(status["restartCount"] for pod in pods for status in pod["status"].get("containerStatuses", ()))


def test_a_liveness_kill_is_named_after_its_pod_has_gone_and_a_rollout_is_no_restart(cluster, ns):
    cluster.workload("calm")
    cluster.ready("calm")
    assert no_restarts(ns, "calm")

    cluster.workload(container=NEVER_ALIVE)
    cluster.kubectl("rollout", "restart", "deployment/calm")
    cluster.until(kube.PODS, restarted)
    (pod,) = (pod for pod in cluster.list(kube.PODS) if restarted([pod]))
    cluster.kubectl("delete", "pod", objects.name_of(pod))
    cluster.kubectl("rollout", "status", "deployment/calm")

    assert not no_restarts(ns, "deploy/web")
    assert f"of {objects.title_of(pod)} failed its liveness probe, and was killed" in said()["message"]
    assert said()["symptom"] == "liveness-kill"
    assert no_restarts(ns, "calm")


def test_it_fails_with_no_pod_and_for_a_container_that_keeps_crashing(cluster, ns):
    cluster.workload("none", replicas=0)
    assert not no_restarts(ns, "none")
    assert said()["symptom"] == "nothing-matches"

    cluster.workload(container={"command": ["sh", "-c", "exit 7"]})
    cluster.until(kube.PODS, restarted)
    assert not no_restarts(ns, "web")
    assert "exited with code 7" in said()["message"]


def test_earlier_restarts_do_not_count_and_an_oom_kill_is_named(cluster, ns):
    """The sandbox enforces no memory limit. No kubelet runs this pod, so its status is ours to set."""
    cluster.workload(schedulerName="none")
    cluster.until(kube.PODS, bool)
    (pod,) = cluster.list(kube.PODS)

    def set_restarts(count):
        status = {"name": pod["spec"]["containers"][0]["name"], "restartCount": count, "state": {"running": {}}}
        status["lastState"] = {"terminated": {"exitCode": 137, "reason": "OOMKilled"}}
        cluster.api.patch(kube.PODS.at(ns, objects.name_of(pod), "status"), {"status": {"containerStatuses": [status]}})

    set_restarts(3)
    assert no_restarts(ns, "web")
    set_restarts(5)
    assert not no_restarts(ns, "web")
    assert (said()["symptom"], said()["details"]["restarts"]) == ("oom-kill", 2)
