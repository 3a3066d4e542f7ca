"""Finds which autoscaler a cluster has, and what it decided for a pod."""

from typing import NamedTuple

from chaoskube_faults._kube import Api, Json, kube, objects, tolerating
from chaoskube_faults._kube.permissions import needs

_STATUS = "cluster-autoscaler-status"
TO_FIND_AUTOSCALER = needs("cluster", "get", kube.CONFIG_MAPS, name=_STATUS)


class Decision(NamedTuple):
    adds_a_node: bool
    text: str


def autoscaler_of(api: Api) -> str | None:
    with tolerating(403):
        if api.find(kube.CONFIG_MAPS.at("kube-system", _STATUS)):
            return "Cluster Autoscaler"
    return "Karpenter" if any(group["name"] == "karpenter.sh" for group in api.get("/apis")["groups"]) else None


def decision_in(event: Json) -> Decision | None:
    """Return what an autoscaler decided in an event.

    Karpenter also nominates existing nodes; a new one is a NodeClaim.
    """
    reason, message = event.get("reason"), event.get("message", "")
    text = f"{objects.subject_of(event)}: {message}"
    if reason == "TriggeredScaleUp" or (reason == "Nominated" and "nodeclaim/" in message and " node/" not in message):
        return Decision(True, text)
    return Decision(False, text) if reason in ("NotTriggerScaleUp", "Nominated") else None
