"""Carries where pods may run over to a sandbox with zones, of which the first is filled first. It is pure."""

import math
from collections.abc import Sequence

from chaoskube_faults._incidents.shared_steps.neighbours import REQUIRED, hard_spreads, may_select, repels
from chaoskube_faults._incidents.zone_outage.scenario import falls_silent
from chaoskube_faults._kube import Json, objects
from chaoskube_faults._kube.model import Workload
from chaoskube_faults._kube.model.nodes import HOST, ZONE
from chaoskube_faults._kube.model.zones import USUAL_ZONES, pods_by_zone
from chaoskube_faults._sandbox.options import MAX_NODES
from chaoskube_faults._sandbox.sizing.node_labels import DOMAINS
from chaoskube_faults._sources.manifest import dig

from .placing import Pool, has_host_ports

_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_EACH_NODE = f"{DOMAINS}{MAX_NODES}"


class ZonedPool(Pool):
    def place(self, workload: Workload, spec: Json, *, packed: bool) -> None:
        if real := pods_by_zone(workload):
            _put_at_most(max(real.values()), workload, spec)
        else:
            spec["topologySpreadConstraints"] = hard_spreads(spec) + _preferences_as_rules(workload)
            key = _EACH_NODE if self._zones_for(workload) > USUAL_ZONES else f"{DOMAINS}{USUAL_ZONES}"
            for term in _terms_of(spec):
                term["topologyKey"] = key if term["topologyKey"] == ZONE else term["topologyKey"]
        super().place(workload, spec, packed=True)

    def _numbers_of(self, workload: Workload) -> Sequence[int]:
        if workload.runs_on_every_node:
            return super()._numbers_of(workload)
        if real := pods_by_zone(workload):
            return _a_node_for_each(math.ceil(real.total() / max(real.values())))
        if len(self._values_open_to(workload, HOST) or ()) == 1:
            return [1]
        if (zones := self._zones_for(workload)) > USUAL_ZONES:
            return _a_node_for_each(min(zones, workload.replicas))
        rows = range(self._nodes_in_a_zone(workload, zones))
        return [1 + zone + USUAL_ZONES * row for zone in range(zones) for row in rows]

    def _zones_for(self, workload: Workload) -> int:
        if any(claim.spec and claim.is_for_one_node for claim in workload.shared_claims):
            return 1  # that of its volume
        count = len(self._values_open_to(workload, ZONE) or ())
        return max(count, 1) if self._cluster_nodes else min(count or USUAL_ZONES, USUAL_ZONES)

    def _nodes_in_a_zone(self, workload: Workload, zones: int) -> int:
        """Return enough nodes that only a rule about zones keeps pods out of the first one."""
        spec, others = workload.pod.spec, (one for one in self.group if one is not workload)
        keys = {term["topologyKey"] for term in [*_terms_of(spec), *_preferences_as_rules(workload)]}
        pods = workload.replicas if has_host_ports(spec) or HOST in keys else 1
        pods += sum(other.replicas for other in others if repels(workload, other))
        return math.ceil(pods / zones) if ZONE in keys else pods


def _a_node_for_each(zones: int) -> list[int]:
    return [1, *(number for number in range(2, 2 * zones + 2) if not falls_silent(number))][:zones]


def _terms_of(spec: Json) -> list[Json]:
    required = (dig(spec, "affinity", kind).get(REQUIRED, ()) for kind in ("podAffinity", "podAntiAffinity"))
    return [*hard_spreads(spec), *(term for terms in required for term in terms)]


def _preferences_as_rules(workload: Workload) -> list[Json]:
    """Return a hard spread over the zones, if it prefers one. A preference is assumed to be kept."""
    spec = workload.pod.spec
    soft = [one for one in spec.get("topologySpreadConstraints") or () if one not in hard_spreads(spec)]
    soft += [one["podAffinityTerm"] for one in dig(spec, "affinity", "podAntiAffinity").get(_PREFERRED, ())]
    own = (term for term in soft if term["topologyKey"] == ZONE and may_select(term, workload, workload))
    if any(one["topologyKey"] == ZONE for one in hard_spreads(spec)) or not next(own, None):
        return []
    return [_spread(workload, ZONE, 1)]


def _put_at_most(most: int, workload: Workload, spec: Json) -> None:
    """Have the first node get as many pods as its fullest zone really has. The cluster has settled its other rules."""
    spec["topologySpreadConstraints"] = [_spread(workload, _EACH_NODE, most) | {"minDomains": MAX_NODES + 1}]
    for key in ("affinity", "hostNetwork"):
        spec.pop(key, None)
    for port in (port for container in objects.containers_of(spec) for port in container.get("ports") or ()):
        port.pop("hostPort", None)


def _spread(workload: Workload, key: str, skew: int) -> Json:
    selector = workload.written_selector
    return {"topologyKey": key, "maxSkew": skew, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector}
