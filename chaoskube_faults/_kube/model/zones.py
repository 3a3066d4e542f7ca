"""In which zones the pods of a cluster's workload are. Whoever reads the cluster notes that on the workload."""

import hashlib
import json
from collections import Counter

from chaoskube_shared import objects

from .workload import Workload

USUAL_ZONES = 3  # what a cluster is taken to have, where only manifests are known
_ANNOTATION = "audit.chaoskube-faults/pods-by-zone"


def note_zones(workload: Workload, pods: Counter[str]) -> None:
    note = json.dumps({"pods": pods, "placed_by": _what_places(workload)})
    workload.raw["metadata"]["annotations"] = objects.annotations_of(workload.raw) | {_ANNOTATION: note}


def pods_by_zone(workload: Workload) -> Counter[str]:
    """Return how many of its pods each zone has.

    It is empty if that is not known, if a fix would place them anew, or if it is judged at another number of pods.
    """
    if not workload.application.is_from_a_cluster or _ANNOTATION not in workload.annotations:
        return Counter()
    note = json.loads(workload.annotations[_ANNOTATION])
    pods = Counter[str](note["pods"])
    return pods if note["placed_by"] == _what_places(workload) and pods.total() == workload.replicas else Counter()


def _what_places(workload: Workload) -> str:
    fields = [workload.pod.spec.get(key) for key in ("affinity", "topologySpreadConstraints")]
    return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()
