"""Marks a pod so that containerd cannot create its sandbox, and takes the mark off again.

The annotation asks containerd for its runtime named `untrusted`, which a node does not have unless someone set it up.
A RuntimeClass with an unknown handler fails in the same way, but a pod could never be freed of it.
"""

from .kube import PODS, Api, Json, tolerating
from .objects import name_of
from .view import Query

MISSING_RUNTIME = "untrusted"
ASKS_FOR_MISSING_RUNTIME = "io.kubernetes.cri.untrusted-workload"
NO_SANDBOX_LABEL = "chaoskube-faults/no-sandbox"
ADMISSION = "chaoskube-faults/admission"  # the uid of the request that the pod was marked in


def marked_pods(ns: str, fault: str) -> Query:
    return Query(PODS, ns, f"{NO_SANDBOX_LABEL}={fault}")


def unmark(api: Api, pod: Json) -> None:
    metadata = {"labels": {NO_SANDBOX_LABEL: None}, "annotations": {ASKS_FOR_MISSING_RUNTIME: None, ADMISSION: None}}
    with tolerating(404):
        api.patch(PODS.at(pod["metadata"]["namespace"], name_of(pod)), {"metadata": metadata})
