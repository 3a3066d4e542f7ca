import pytest
from chaoslib.exceptions import ActivityFailed

from chaoskube_faults._kube import kube, objects
from chaoskube_faults.actions import lift_faults, wait_for_hits
from chaoskube_faults.storage.actions import delay_provisioning
from chaoskube_faults.storage.probes import SCALE_UP_DELAY, claims_bound_within, no_scale_up_exposure
from support.cluster import said

SMALL = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}


def stateful_set(cluster, name, storage_class, **fields):
    claims = [{"metadata": {"name": "data"}, "spec": SMALL | {"storageClassName": storage_class}}]
    mounts = {"volumeMounts": [{"name": "data", "mountPath": "/data"}]}
    spec = {"serviceName": name, "volumeClaimTemplates": claims}
    cluster.workload(name, resource=kube.STATEFUL_SETS, spec=spec, container=mounts, **fields)


def test_stateful_set_claims_are_held_in_both_binding_modes(cluster, ns):
    fault = delay_provisioning(ns, "3s")
    stateful_set(cluster, "now", "sandbox")
    stateful_set(cluster, "patient", "sandbox", annotations={SCALE_UP_DELAY: "5m"})
    stateful_set(cluster, "late", "sandbox-late")
    assert not no_scale_up_exposure(ns, "app=now", "2s")
    assert no_scale_up_exposure(ns, "app=now", said()["details"]["smallest_safe_delay"])
    assert no_scale_up_exposure(ns, "app=patient")
    assert no_scale_up_exposure(ns, "app=late")
    for name in ("now", "late"):
        assert not claims_bound_within(1, ns, f"app={name}")
    assert claims_bound_within(60, ns)
    cluster.ready("late")
    assert cluster.kubectl("exec", "late-0", "--", "sh", "-c", "echo kept > /data/file; cat /data/file") == "kept\n"
    lift_faults()
    assert fault["hits"] == 3
    assert fault["strength"][0]["measured"].startswith("p50 3.")


def test_only_selected_claims_wait_and_undo_releases_them_untouched(cluster, ns):
    delay_provisioning(ns, "1h", label_selector="held=yes", storage_class="sandbox")
    held = cluster.create(kube.CLAIMS, "held", {"held": "yes"}, spec=SMALL)
    cluster.create(kube.CLAIMS, "free", {"held": "no"}, spec=SMALL)
    wait_for_hits()
    assert claims_bound_within(60, ns, "held=no")
    assert cluster.event("ExternalProvisioning", "held")
    assert not claims_bound_within(1, ns, "held=yes")
    with pytest.raises(ActivityFailed, match="already acts on the same target"):
        delay_provisioning(ns, 1)
    lift_faults()
    assert claims_bound_within(120, ns, "held=yes")
    assert cluster.list(kube.CLAIMS, "held=yes")[0]["metadata"]["uid"] == held["metadata"]["uid"]


def test_a_class_that_cannot_be_held_is_named(cluster, ns):
    made = cluster.api.create(
        kube.STORAGE_CLASSES, {"metadata": {"name": ns}, "provisioner": "kubernetes.io/no-provisioner"}
    )
    try:
        with pytest.raises(ActivityFailed, match=f"storage class {ns} cannot be delayed"):
            delay_provisioning(ns, 1, storage_class=ns)
        with pytest.raises(ActivityFailed, match="did you mean sandbox-late"):
            delay_provisioning(ns, 1, storage_class="sandbox-lat")
    finally:
        cluster.api.delete(kube.STORAGE_CLASSES.at(name=objects.name_of(made)))


@pytest.mark.parametrize(
    ("reason", "message", "ok"),
    [
        ("NotTriggerScaleUp", "pod didn't trigger scale-up", True),
        ("Nominated", "Pod should schedule on: nodeclaim/a, node/b", True),
        ("TriggeredScaleUp", "pod triggered scale-up", False),
        ("Nominated", "Pod should schedule on: nodeclaim/a", False),
    ],
)
def test_where_an_autoscaler_runs_its_decision_counts_and_not_the_exposure(cluster, ns, reason, message, ok):
    """No autoscaler can run in the sandbox, so the test writes the event that it would."""
    stateful_set(cluster, "db", ns)
    pod = cluster.event("FailedScheduling")["involvedObject"]
    cluster.create(kube.EVENTS, "decision", involvedObject=pod, reason=reason, message=message)
    like = cluster.api.get(kube.STORAGE_CLASSES.at(name="sandbox"))
    cluster.api.create(kube.STORAGE_CLASSES, {"metadata": {"name": ns}, "provisioner": like["provisioner"]})
    try:
        assert no_scale_up_exposure(ns, "app=db") is ok
        assert said()["details"]["exposure_only"] is False
    finally:
        cluster.api.delete(kube.STORAGE_CLASSES.at(name=ns))
