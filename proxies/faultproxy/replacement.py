"""Evicts the pods that carry an injected grace period, with their ordinary one, and one of a set at a time."""

import time

from .kube import PODS, Api, ApiError, Json
from .objects import annotations_of, controller_of, is_ready, is_terminating, name_of
from .view import Query, View

CARRIER_LABEL = "chaoskube-faults/grace-period"
ORDINARY_GRACE = "chaoskube-faults/ordinary-grace-period"
_ROUND_SECONDS = 25
_REPLACEMENT_SECONDS = 20  # how long to wait for one pod's replacement before evicting its sibling all the same


def evict(api: Api, pod: Json, **options: object) -> str | None:
    """Ask for a pod's eviction. Returns the reason if a disruption budget forbids it for now."""
    ns, name = pod["metadata"]["namespace"], name_of(pod)
    if ordinary := annotations_of(pod).get(ORDINARY_GRACE):
        # Zero would be a forced delete, which can leave the container running.
        options = {"gracePeriodSeconds": max(int(ordinary), 1), **options}
    eviction = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": name, "namespace": ns},
        "deleteOptions": {"preconditions": {"uid": pod["metadata"]["uid"]}, **options},
    }
    try:
        api.request("POST", PODS.at(ns, name, "eviction"), eviction)
    except ApiError as error:
        if error.status == 429:
            return str(error)
        if error.status not in (404, 409):
            raise
    return None


def _set_of(pod: Json) -> str:
    return str((controller_of(pod) or pod["metadata"])["uid"])


def replace_pods(api: Api, ns: str, fault: str) -> list[str]:
    """Work for one round, and return a line for each pod that is still there."""
    carrying = Query(PODS, ns, f"{CARRIER_LABEL}={fault}")
    awaited: dict[str, tuple[str, int, float]] = {}  # for each set: the evicted pod, the ready count before, and when
    reasons: dict[str, str | None] = {}
    with View(api, carrying, Query(PODS, ns)) as view:
        for carriers, pods in view.states(_ROUND_SECONDS):
            if not carriers:
                break
            for pod in sorted(carriers, key=is_ready):
                if is_terminating(pod):
                    continue
                ready = [
                    other["metadata"]["uid"] for other in pods if _set_of(other) == _set_of(pod) and is_ready(other)
                ]
                evicted, before, when = awaited.get(_set_of(pod), ("", 0, 0.0))
                recovering = evicted in ready or len(ready) < before
                if is_ready(pod) and recovering and time.monotonic() - when < _REPLACEMENT_SECONDS:
                    continue
                reasons[name_of(pod)] = refusal = evict(api, pod)
                if not refusal and is_ready(pod) and controller_of(pod):
                    awaited[_set_of(pod)] = pod["metadata"]["uid"], len(ready), time.monotonic()
    return [
        f"pod {ns}/{name_of(pod)} still carries the injected grace period "
        f"({'it is stopping' if is_terminating(pod) else reasons.get(name_of(pod)) or 'waiting for its turn'})"
        for pod in carriers
    ]
