"""Gives each workload of a twin the room that its namespace's quotas leave it. It is pure.

Real requests would not fit this machine. So each is carried by an extended resource, which the API server counts
against a quota in the same way, and which the twin's scheduler and the kubelets pass over.
"""

import math
from collections.abc import Iterator, Sequence
from decimal import Decimal

from chaoskube_faults._audit.fleet import Fleet
from chaoskube_faults._incidents.shared_steps.replay import tag_of
from chaoskube_faults._kube import Json
from chaoskube_faults._kube.model import Container, Workload
from chaoskube_faults._kube.model.quotas import quantity
from chaoskube_faults._sandbox.sizing.capacity import COUNTED_ONLY
from chaoskube_faults._sources.manifest import Manifest, dig, of_kind

_POD_COUNTS = ("pods", "count/pods")
_SHORT_FOR_REQUESTS = ("cpu", "memory", "ephemeral-storage")


def quotas_for(fleet: Fleet, workload: Workload, spec: Json) -> Iterator[Json]:
    """Yield copies of the quotas on its pods, less what other workloads use, and make the pod in `spec` use them."""
    defaults = [
        limit
        for found in of_kind(fleet.manifests, "LimitRange")
        for limit in found.spec.get("limits", ())
        if found.namespace == workload.ns and limit.get("type") == "Container"
    ]
    own_class = f"quota-{tag_of(workload)}"
    for quota in of_kind(fleet.manifests, "ResourceQuota"):
        if quota.namespace != workload.ns or not _is_in_scope(workload, quota, defaults):
            continue
        others = [one for one in fleet.workloads if one.ns == workload.ns and one is not workload and not one.is_job]
        others = [one for one in others if _is_in_scope(one, quota, defaults)]
        hard = {}
        for name, amount in dig(quota.spec, "hard").items():
            if not (own := _usage(workload, name, defaults)):
                continue
            room = max(quantity(amount) - sum(one.replicas * _usage(one, name, defaults) for one in others), Decimal(0))
            if name in _POD_COUNTS:
                hard["pods"] = str(room)
                continue
            resource, unit = f"{COUNTED_ONLY}/{name.replace('/', '-')}", 1000 if name.endswith("cpu") else 1
            hard[f"requests.{resource}"] = str(math.floor(room * unit))
            resources = spec["containers"][0].setdefault("resources", {})
            resources.setdefault("limits", {})[resource] = str(math.ceil(own * unit))
        if hard:
            spec["priorityClassName"] = own_class
            spec.pop("priority", None)
            scope = {"scopeName": "PriorityClass", "operator": "In", "values": [own_class]}
            yield {
                "apiVersion": "v1",
                "kind": "ResourceQuota",
                "metadata": {"name": f"{quota.name}-{tag_of(workload)}", "namespace": workload.ns},
                "spec": {"hard": hard, "scopeSelector": {"matchExpressions": [scope]}},
            }


def _usage(workload: Workload, name: str, defaults: Sequence[Json]) -> Decimal:
    """Return how much one pod takes of what a quota names."""
    if name in _POD_COUNTS:
        return Decimal(1)
    side, _, resource = f"requests.{name}".partition(".") if name in _SHORT_FOR_REQUESTS else name.partition(".")

    def of(container: Container) -> Decimal:
        stated = dig(container.raw, "resources")
        sources = [dig(stated, "limits"), *(dig(limit, key) for key in ("default", "max") for limit in defaults)]
        if side == "requests":
            sources = [dig(stated, side), sources[0], *(dig(one, "defaultRequest") for one in defaults), *sources[1:]]
        return quantity(next((source[resource] for source in sources if resource in source), 0))

    running = peak = Decimal(0)
    for container in workload.pod.init_containers:
        peak = max(peak, running + of(container))
        running += of(container) if container.raw.get("restartPolicy") == "Always" else 0
    return max(peak, running + sum(map(of, workload.pod.containers))) if side in ("requests", "limits") else Decimal(0)


def _is_in_scope(workload: Workload, quota: Manifest, defaults: Sequence[Json]) -> bool:
    spec = workload.pod.spec
    asks = any(_usage(workload, name, defaults) for name in ("cpu", "memory"))
    ends, priority = "activeDeadlineSeconds" in spec, spec.get("priorityClassName")
    holds = {"Terminating": ends, "NotTerminating": not ends, "BestEffort": not asks, "NotBestEffort": asks}
    terms = [{"scopeName": name, "operator": "Exists"} for name in quota.spec.get("scopes", ())]

    def matches(term: Json) -> bool:
        if term["scopeName"] != "PriorityClass":
            return holds.get(term["scopeName"], False)
        is_named = priority in term["values"] if term.get("values") else bool(priority)
        return is_named == (term["operator"] in ("In", "Exists"))

    return all(map(matches, [*terms, *dig(quota.spec, "scopeSelector").get("matchExpressions", ())]))
