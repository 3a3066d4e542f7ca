"""Makes room for the workloads: nodes, pod slots, requests and user ids."""

import math
from decimal import Decimal

from chaoskube_faults._kube import Json
from chaoskube_faults._kube.model.quotas import quantity
from chaoskube_faults._sources.manifest import Manifest, dig

from .node_labels import REQUIRED

MOST_PODS = 250  # a node's pod network has no more addresses
COUNTED_ONLY = "quota.chaoskube-faults.test"  # the group of resources that only quotas act on
_ID_COUNT = 65536
_SPARE_ID = 65533
_ID_FIELDS = ("runAsUser", "runAsGroup", "fsGroup")
_UNITS = {"cpu": (Decimal("0.001"), "m"), "memory": (Decimal(1024), "Ki")}
# The rest is for a rollout's extra pods, and for the faults' proxies.
_USABLE_SHARE = Decimal("0.45")


def slots_wanted(manifests: list[Manifest]) -> int:
    """Return how many pods one node would have to hold, with every workload amid a rollout."""
    return 2 * sum(_replicas(manifest) for manifest in manifests if manifest.pod)


def nodes_wanted(manifests: list[Manifest]) -> int:
    counts = [math.ceil(slots_wanted(manifests) / MOST_PODS)]
    for workload in manifests:
        if dig(workload.pod, "spec", "affinity", "podAntiAffinity").get(REQUIRED):
            surge = 1 if workload.kind == "Deployment.apps" else 0
            counts.append(_replicas(workload) + surge)
    return max(counts)


def shrink_requests(manifests: list[Manifest], allocatable: Json, nodes: int) -> list[str]:
    """Divide the requests until they fit this machine, whose real size the kubelets report. Return what changed."""
    changes = []
    for resource, (unit, suffix) in _UNITS.items():
        demands = [(_replicas(m), sum(_request(c, resource) for c in m.containers)) for m in manifests if m.pod]
        room = quantity(allocatable[resource]) * _USABLE_SHARE
        total = sum(replicas * size for replicas, size in demands) / Decimal(max(nodes - 1, 1))  # one may be drained
        need = max([total, *(size for _, size in demands)])
        if need > room:
            divisor = math.ceil(need / room)
            for container in (container for manifest in manifests for container in manifest.containers):
                if request := _request(container, resource):
                    smaller = max(int(request / divisor / unit), 1)
                    container["resources"].setdefault("requests", {})[resource] = f"{smaller}{suffix}"
            changes.append(f"{resource} requests divided by {divisor}, to fit this machine")
    return changes


def drop_other_resources(manifests: list[Manifest]) -> list[str]:
    """Remove requests for GPUs, huge pages and ephemeral storage, which the nodes lack, and return their names."""
    dropped = []
    for container in (container for manifest in manifests for container in manifest.containers):
        for amounts in (dig(container, "resources", side) for side in ("requests", "limits")):
            for name in sorted(amounts.keys() - _UNITS.keys()):
                is_lacking = "/" in name or name.startswith(("hugepages-", "ephemeral-storage"))
                if is_lacking and not name.startswith(COUNTED_ONLY):
                    del amounts[name]
                    dropped.append(name)
    return dropped


def lower_ids(manifests: list[Manifest]) -> list[str]:
    """Replace user and group ids that the sandbox's user namespace lacks, and return the workloads that had one."""
    lowered = []
    for manifest in manifests:
        for context in (dig(holder, "securityContext") for holder in [dig(manifest.pod, "spec"), *manifest.containers]):
            for field in _ID_FIELDS:
                if isinstance(context.get(field), int) and context[field] >= _ID_COUNT:
                    context[field] = _SPARE_ID
                    lowered.append(manifest.title)
    return lowered


def _replicas(workload: Manifest) -> int:
    return int(workload.spec.get("replicas", 1))


def _request(container: Json, resource: str) -> Decimal:
    """Return the container's request, which is its limit unless it is stated."""
    amounts = dig(container, "resources", "limits") | dig(container, "resources", "requests")
    return quantity(amounts.get(resource, 0))
