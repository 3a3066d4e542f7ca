"""How exactly attachments, detachments and deletions are held, as a watcher of the real API server sees it."""

import statistics
import time

from chaoskube_faults._kube import Query, View, kube, objects
from chaoskube_faults.actions import lift_faults
from chaoskube_faults.storage.actions import delay_attachment, delay_detachment
from chaoskube_faults.termination.actions import hold_deletion

from . import Row, own_cluster

_PODS, _DELAY = 10, 10
_CLAIM = {
    "accessModes": ["ReadWriteOnce"],
    "storageClassName": "sandbox-csi",
    "resources": {"requests": {"storage": "1Mi"}},
}


def _lives(cluster, name):
    """Starts pods with a volume each, and deletes them. Gives the seconds of each stage, for each pod."""
    moments = {}

    def notice(item, gone):
        stages = {"made": True, "attached": item["status"].get("attached"), "deleted": objects.is_terminating(item)}
        for stage in (stage for stage, reached in (stages | {"gone": gone}).items() if reached):
            moments.setdefault((item["kind"], item["metadata"]["uid"]), {}).setdefault(stage, time.monotonic())

    def between(kind, first, last):
        return [seen[last] - seen[first] for (found, _), seen in moments.items() if found == kind]

    with View(cluster.api, Query(kube.ATTACHMENTS), Query(kube.PODS, cluster.ns), listener=notice) as view:
        for claim in (f"{name}-{number}" for number in range(_PODS)):
            cluster.create(kube.CLAIMS, claim, spec=_CLAIM)
            volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]
            mounts = {"volumeMounts": [{"name": "data", "mountPath": "/data"}]}
            cluster.pod(claim, app=name, container=mounts, volumes=volumes)
        cluster.ready(name, _PODS)
        cluster.api.delete(kube.PODS.at(cluster.ns))
        assert view.until(lambda attachments, pods: not attachments and not pods, 120)
    return {
        "Attachment": between(kube.ATTACHMENTS.kind, "made", "attached"),
        "Detachment": between(kube.ATTACHMENTS.kind, "deleted", "gone"),
        "Deletion": between(kube.PODS.kind, "deleted", "gone"),
    }


def measure():
    with own_cluster() as cluster:
        plain = _lives(cluster, "plain")
        delay_attachment(cluster.ns, _DELAY)
        delay_detachment(cluster.ns, _DELAY)
        hold_deletion(cluster.ns, delay=_DELAY)
        held = _lives(cluster, "held")
        lift_faults()
    for stage, times in held.items():
        yield Row(
            f"{stage} of {len(times)}, held for {_DELAY} s",
            f"no fault: {statistics.median(plain[stage]):.2f} s",
            f"{min(times):.2f} to {max(times):.2f} s",
            "1 s",
            max(abs(seconds - _DELAY) for seconds in times) <= 1,
        )
