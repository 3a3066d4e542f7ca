"""Turns what `kubectl get -o yaml` prints back into what someone would have written."""

from dataclasses import replace

from chaoskube_faults._kube import objects
from chaoskube_faults._kube.model import KINDS

from .manifest import Manifest, Reading, dig

_SET_BY_THE_SERVER = (
    *("uid", "resourceVersion", "generation", "selfLink", "managedFields", "ownerReferences", "finalizers"),
    *("creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds"),
)
_STALE_ANNOTATIONS = ("kubectl.kubernetes.io/last-applied", "pv.kubernetes.io/", "volume.kubernetes.io/")
_STALE_SPEC = {
    "Service": ("clusterIP", "clusterIPs", "ipFamilies", "ipFamilyPolicy", "healthCheckNodePort"),
    "PersistentVolumeClaim": ("volumeName",),
    "Pod": ("nodeName", "priority", "preemptionPolicy", "overhead", "ephemeralContainers"),
    "Job.batch": ("selector",),
}
_KEPT_BY_A_CLUSTER = {
    *("Node", "Event", "Event.events.k8s.io", "Endpoints", "PersistentVolume", "Lease.coordination.k8s.io"),
    *("ControllerRevision.apps", "PodMetrics.metrics.k8s.io"),
}


def as_written(reading: Reading) -> Reading:
    exported = [manifest for manifest in reading.manifests if _is_exported(manifest)]
    uids = {str(manifest.content["metadata"].get("uid")) for manifest in exported}
    dropped = {id(manifest) for manifest in exported if _is_made_by_the_cluster(manifest, uids)}
    makers = {id(manifest): _maker_of(manifest) for manifest in exported}
    for manifest in exported:
        _forget_the_cluster(manifest)
    kept = [replace(one, made_by=makers.get(id(one))) for one in reading.manifests if id(one) not in dropped]
    if dropped:
        skipped = [*reading.skipped, f"exported objects that a cluster makes by itself ({len(dropped)})"]
        return replace(reading, manifests=kept, skipped=skipped)
    return replace(reading, manifests=kept)


def _maker_of(manifest: Manifest) -> str | None:
    """Return the controller of a pod or a ReplicaSet, which would look like a bare one without its owner."""
    owner = objects.controller_of(manifest.content) if manifest.kind in ("Pod", "ReplicaSet.apps") else None
    return f"{owner.get('kind')}/{owner.get('name')}".lower() if owner else None


def _is_exported(manifest: Manifest) -> bool:
    return bool(manifest.content["metadata"].keys() & {"uid", "resourceVersion", "managedFields"})


def _is_made_by_the_cluster(manifest: Manifest, uids: set[str]) -> bool:
    owners = manifest.content["metadata"].get("ownerReferences") or ()
    # An operator does not run where its resource is copied to, so what it made must be copied too.
    known = [owner for owner in owners if "." not in str(owner.get("apiVersion")) or owner.get("kind") in KINDS]
    return (
        any(owner.get("uid") in uids for owner in known)
        or manifest.kind in _KEPT_BY_A_CLUSTER
        or manifest.identity == "Service/default/kubernetes"
        or manifest.title == "configmap/kube-root-ca.crt"
        or manifest.content.get("type") == "kubernetes.io/service-account-token"
    )


def _forget_the_cluster(manifest: Manifest) -> None:
    manifest.content.pop("status", None)
    for key in _SET_BY_THE_SERVER:
        manifest.content["metadata"].pop(key, None)
    for key in [key for key in manifest.annotations if str(key).startswith(_STALE_ANNOTATIONS)]:
        del manifest.annotations[key]
    for key in _STALE_SPEC.get(manifest.kind, ()):
        if manifest.spec.get(key) != "None":  # a headless Service stays one
            manifest.spec.pop(key, None)
    if manifest.kind == "Job.batch":
        for holder in (manifest.content, manifest.pod):
            for label in ("controller-uid", "batch.kubernetes.io/controller-uid"):
                dig(holder, "metadata", "labels").pop(label, None)
