import pytest

from chaoskube_faults._kube import Query, kube, objects
from chaoskube_faults.actions import lift_faults, wait_for_hits
from chaoskube_faults.storage.actions import delay_attachment, delay_detachment
from chaoskube_shared.attachments import MARK
from support.cluster import PROXIES, Cluster

_CLAIM = {
    "accessModes": ["ReadWriteOnce"],
    "storageClassName": "sandbox-csi",
    "resources": {"requests": {"storage": "1Mi"}},
}


def mount(cluster, name, claim, node, script="true"):
    command = ["sh", "-c", f"{script} || exit; trap exit TERM; sleep 999 & wait"]
    container = {"command": command, "volumeMounts": [{"name": "data", "mountPath": "/data"}]}
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]
    cluster.pod(name, node=node, container=container, volumes=volumes)


def attachments(cluster):
    volumes = {claim["spec"].get("volumeName") for claim in cluster.list(kube.CLAIMS)}
    found = Query(kube.ATTACHMENTS).list(cluster.api)
    return [item for item in found if item["spec"]["source"]["persistentVolumeName"] in volumes]


def test_only_selected_volumes_fail_to_attach_and_then_do_by_themselves(cluster, ns):
    fault = delay_attachment(ns, "6s", label_selector="slow=yes", error="the disk is busy")
    for name, slow in [("slow", "yes"), ("quick", "no")]:
        cluster.create(kube.CLAIMS, name, {"slow": slow}, spec=_CLAIM)
        mount(cluster, name, name, 1)

    assert "the disk is busy" in cluster.event("FailedAttachVolume", "slow")["message"]
    assert cluster.ready("quick")
    assert cluster.ready("slow")
    lift_faults()

    assert fault["hits"] == 1
    assert float(fault["strength"][0]["measured"].split()[1].rstrip("s,")) >= 6
    statuses = [item["status"] for item in attachments(cluster)]
    assert [(status["attached"], *status["attachmentMetadata"], "attachError" in status) for status in statuses] == [
        (True, "devicePath", False)
    ] * 2


@pytest.mark.parametrize("ending", ["undo", "a killed proxy"])
def test_a_pod_that_moves_waits_for_the_detachment_and_finds_its_data(cluster, ns, ending):
    cluster.create(kube.CLAIMS, "data", spec=_CLAIM)
    mount(cluster, "first", "data", 1, "echo kept > /data/file")
    cluster.ready("first")
    delay_detachment(ns, "10m")

    mount(cluster, "second", "data", 2, "grep kept /data/file")
    assert "Multi-Attach error" in cluster.event("FailedAttachVolume", "second")["message"]
    cluster.api.delete(kube.PODS.at(ns, "first"))
    wait_for_hits()

    (held,) = attachments(cluster)
    assert held["metadata"]["finalizers"] == ["external-attacher/disks-sandbox-test"]
    assert MARK in objects.annotations_of(held)
    if ending == "undo":
        lift_faults()
    else:
        cluster.signal(Cluster(cluster.sandbox, PROXIES).list(kube.PODS)[0], 9)
    assert cluster.ready("second")
    assert [item["spec"]["nodeName"] for item in attachments(cluster)] == ["node-2"]
