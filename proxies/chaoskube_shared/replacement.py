"""Evicts pods within their budgets, one of a set at a time, and with their ordinary grace period."""

import time
from collections.abc import Callable
from typing import NamedTuple

from .kube import DAEMON_SETS, PODS, STATEFUL_SETS, Api, ApiError, Json
from .objects import annotations_of, controller_of, created_at, is_finished, is_ready, is_terminating, name_of
from .view import Query, View

INJECTED_GRACE_LABEL = "chaoskube-faults/grace-period"
ORDINARY_GRACE = "chaoskube-faults/ordinary-grace-period"
_ROUND_SECONDS = 25
_CREATION_SECONDS = 20  # how long to wait for an evicted pod's replacement to appear
_START_SECONDS = 600  # a sibling that is still not Ready at this age is broken, and is no longer waited for


class PodToReplace(NamedTuple):
    text: str
    remedy: str | None


def evict(api: Api, pod: Json, *, as_written: bool = False, **options: object) -> str | None:
    """Ask for a pod's eviction. Return the reason if a disruption budget forbids it for now.

    A pod that carries an injected grace period stops with its ordinary one, unless `as_written`.
    """
    ns, name = pod["metadata"]["namespace"], name_of(pod)
    if not as_written and (ordinary := annotations_of(pod).get(ORDINARY_GRACE)):
        # Zero would be a forced delete, which can leave the container running.
        options = {"gracePeriodSeconds": max(int(ordinary), 1), **options}
    eviction = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": name, "namespace": ns},
        "deleteOptions": {"preconditions": {"uid": pod["metadata"]["uid"]}, **options},
    }
    try:
        # The uid spares a successor, and a pod that is stopping already takes nothing more from its budget.
        api.request("POST", PODS.at(ns, name, "eviction"), eviction, repeatable=True)
    except ApiError as error:
        if error.status == 429 and not error.trouble:
            return str(error)
        if error.status not in (404, 409):
            raise
    return None


def _set_of(pod: Json) -> str:
    return str((controller_of(pod) or pod["metadata"])["uid"])


def _is_in_flux(pod: Json) -> bool:
    if is_terminating(pod):  # only these controllers wait with the replacement until the pod has gone
        return (controller_of(pod) or {}).get("kind") in (STATEFUL_SETS.kind, DAEMON_SETS.kind)
    return not is_ready(pod) and not is_finished(pod) and time.time() - created_at(pod) < _START_SECONDS


def replace_pods(api: Api, ns: str, is_marked: Callable[[Json], bool], problem: str) -> list[PodToReplace]:
    """Work for one round, and return the marked pods that are still there. `problem` says what is wrong with each."""
    awaited: dict[str, tuple[str, int, float]] = {}  # for each set: the evicted pod, the ready count before, and when
    reasons: dict[str, str | None] = {}
    with View(api, Query(PODS, ns)) as view:
        for (pods,) in view.states(_ROUND_SECONDS):
            if not (marked := list(filter(is_marked, pods))):
                break
            for pod in sorted(marked, key=lambda pod: (is_ready(pod), name_of(pod))):  # two evictors agree
                if is_terminating(pod):
                    continue
                siblings = [other for other in pods if _set_of(other) == _set_of(pod)]
                ready = [other["metadata"]["uid"] for other in siblings if is_ready(other)]
                evicted, before, when = awaited.get(_set_of(pod), ("", 0, 0.0))
                short = (evicted in ready or len(ready) < before) and time.monotonic() - when < _CREATION_SECONDS
                if is_ready(pod) and (short or any(map(_is_in_flux, siblings))):
                    continue
                reasons[name_of(pod)] = refusal = evict(api, pod)
                if not refusal and is_ready(pod) and controller_of(pod):
                    awaited[_set_of(pod)] = pod["metadata"]["uid"], len(ready), time.monotonic()
    return [_still_there(pod, problem, reasons.get(name_of(pod))) for pod in marked]


def _still_there(pod: Json, problem: str, refusal: str | None) -> PodToReplace:
    ns, name = pod["metadata"]["namespace"], name_of(pod)
    text = f"pod {ns}/{name} {problem}"
    if is_terminating(pod):
        if finalizers := pod["metadata"].get("finalizers"):
            release = f"""kubectl patch pod {name} -n {ns} --type=merge -p '{{"metadata":{{"finalizers":null}}}}'"""
            return PodToReplace(
                f"{text} (the finalizer {finalizers[0]} holds it)", release if is_finished(pod) else None
            )
        return PodToReplace(f"{text} (it is stopping)", None)
    if not refusal:
        return PodToReplace(f"{text} (waiting for its turn)", None)
    grace = max(int(annotations_of(pod).get(ORDINARY_GRACE, 30)), 1)
    return PodToReplace(f"{text} ({refusal})", f"kubectl delete pod {name} -n {ns} --grace-period={grace}")
