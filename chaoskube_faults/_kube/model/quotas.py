"""A ResourceQuota, and what a pod counts against it."""

from collections import defaultdict
from contextlib import suppress
from decimal import Decimal
from functools import cached_property

from chaoskube_faults._inputs.selectors import Term
from chaoskube_shared import kube
from chaoskube_shared.kube import Json

from .base import KubeObject
from .pods import Pod

type Usage = dict[str, Decimal]  # by the names that a quota has for resources


def quantity(text: object) -> Decimal:
    from kubernetes.utils.quantity import parse_quantity  # slow to import

    with suppress(ValueError):  # the API server will name it
        if (found := Decimal(parse_quantity(str(text)))).is_finite():
            return found
    return Decimal(0)


class Quota(KubeObject):
    resource = kube.QUOTAS

    @cached_property
    def hard(self) -> Usage:
        return {name: quantity(amount) for name, amount in self.spec.get("hard", {}).items()}

    @cached_property
    def used(self) -> Usage:
        """What a cluster has counted, which is nothing for a quota from a manifest."""
        return {name: quantity(amount) for name, amount in self.status.get("used", {}).items()}

    def charge_for(self, pod: Pod) -> Usage:
        """Return what one such pod takes of each resource that it limits."""
        usage = _usage_of(pod)
        scopes = [{"scopeName": name, "operator": "Exists"} for name in self.spec.get("scopes", ())]
        scopes += self.spec.get("scopeSelector", {}).get("matchExpressions", ())
        if not all(_is_in(scope, pod, usage) for scope in scopes):
            return {}
        return {name: usage[name] for name in self.hard if usage.get(name)}


def _usage_of(pod: Pod) -> Usage:
    """Add up the containers that run together. An init container runs beside the sidecars that came before it."""
    running: Usage = defaultdict(Decimal)
    peak: Usage = defaultdict(Decimal)
    for container in pod.all_containers:
        stays = container.listed_in == "containers" or container.raw.get("restartPolicy") == "Always"
        for name, amount in _amounts(container.raw).items():
            peak[name] = max(peak[name], running[name] + amount)
            running[name] += amount if stays else 0
    return peak | _amounts(pod.spec) | {"pods": Decimal(1), "count/pods": Decimal(1)}


def _amounts(holder: Json) -> Usage:
    resources = holder.get("resources", {})
    limits = resources.get("limits", {})
    requests = limits | resources.get("requests", {})
    groups = (("", requests), ("requests.", requests), ("limits.", limits))
    return {f"{prefix}{name}": quantity(amount) for prefix, group in groups for name, amount in group.items()}


def _is_in(scope: Json, pod: Pod, usage: Usage) -> bool:
    name = scope["scopeName"]
    if name == "PriorityClass":
        own = {name: pod.spec["priorityClassName"]} if pod.spec.get("priorityClassName") else {}
        return Term(name, scope["operator"], tuple(scope.get("values", ()))).matches(own)
    if name == "CrossNamespacePodAffinity":
        groups = (pod.spec.get("affinity", {}).get(kind, {}) for kind in ("podAffinity", "podAntiAffinity"))
        lists = (
            group.get(f"{way}DuringSchedulingIgnoredDuringExecution", ())
            for group in groups
            for way in ("required", "preferred")
        )
        terms = (term.get("podAffinityTerm", term) for written in lists for term in written)
        return any(term.get("namespaces") or "namespaceSelector" in term for term in terms)
    ends, asks = "activeDeadlineSeconds" in pod.spec, bool(usage.get("cpu") or usage.get("memory"))
    return {"Terminating": ends, "NotTerminating": not ends, "BestEffort": not asks, "NotBestEffort": asks}.get(
        name, False
    )
