"""Carries where pods may run over to the sandbox's nodes. It is pure.

Each group of neighbours has a pool of its own size, so no verdict depends on how many nodes the others need.
"""

from collections.abc import Iterator, Sequence

from chaoskube_faults._audit.fleet import USUAL_NODES
from chaoskube_faults._incidents.shared_steps.neighbours import REQUIRED, hard_spreads, repels
from chaoskube_faults._incidents.shared_steps.replay import preferring
from chaoskube_faults._inputs.selectors import LabelSelector
from chaoskube_faults._kube import Json, objects
from chaoskube_faults._kube.model import Workload
from chaoskube_faults._kube.model.nodes import HOST, Node
from chaoskube_faults._sandbox.options import MAX_NODES
from chaoskube_faults._sandbox.sizing.node_labels import DOMAINS, PREFERENCES_ONLY, alternatives_of
from chaoskube_faults._sources.manifest import dig

from .batches import Group

_FIRST_HOST_PORT = 20000


class Pool:
    """The sandbox's nodes on which one group of neighbours runs."""

    def __init__(self, group: Group, cluster_nodes: Sequence[Json]) -> None:
        """Without `cluster_nodes`, a cluster is taken to have enough of them."""
        self.group = group
        self._cluster_nodes = cluster_nodes
        self._enough = max([USUAL_NODES, *map(self._enough_for, group)])
        self._hosts = {one: self._values_open_to(one, HOST) for one in group}
        for one, hosts in self._hosts.items():
            if hosts and len(hosts) >= self._wanted_by(one) and cluster_nodes:
                self._hosts[one] = None  # the others would make no difference
        self._named = sorted({host for hosts in self._hosts.values() for host in hosts or ()})

    @property
    def size(self) -> int:
        return max(USUAL_NODES, *(number for one in self.group for number in self._numbers_of(one)))

    def place(self, workload: Workload, spec: Json, *, packed: bool) -> None:
        """Rewrite a pod's spec. Preferences go, since a busy cluster does not honour them."""
        nodes = [f"node-{number}" for number in self._numbers_of(workload)]
        affinity = {
            kind: {REQUIRED: terms}
            for kind in ("podAffinity", "podAntiAffinity")
            if (terms := dig(spec, "affinity", kind).get(REQUIRED))
        }
        among = {"matchExpressions": [{"key": HOST, "operator": "In", "values": nodes}]}
        affinity["nodeAffinity"] = {REQUIRED: {"nodeSelectorTerms": [among]}} | (preferring(nodes) if packed else {})
        spreads = hard_spreads(spec)
        spec |= {"affinity": affinity, "topologySpreadConstraints": spreads, "schedulerName": PREFERENCES_ONLY}
        spec.pop("nodeSelector", None)
        if spec.get("nodeName"):
            spec["nodeName"] = nodes[0]
        for spread in spreads:
            if self._counts_a_closed_domain(workload, spread):
                spread["minDomains"] = MAX_NODES + 1  # the skew then counts from zero, as from that empty domain
        for term in [
            *spreads,
            *(term for kind in affinity.values() for term in kind[REQUIRED] if "topologyKey" in term),
        ]:
            if term["topologyKey"] != HOST and (values := self._values_open_to(workload, term["topologyKey"])):
                term["topologyKey"] = f"{DOMAINS}{len(values)}"
        for spread in spreads:  # the sandbox's other nodes are not of its cluster
            spread.pop("nodeAffinityPolicy", None)

    def _counts_a_closed_domain(self, workload: Workload, spread: Json) -> bool:
        """Tell whether the constraint counts a domain of the cluster that none of its pods can enter."""
        key, alternatives = spread["topologyKey"], alternatives_of(workload.pod.spec, with_fields=True)
        counted = {
            Node(node).topology.get(key)
            for node in self._cluster_nodes
            if (spread.get("nodeAffinityPolicy") == "Ignore" or _is_selected(node, alternatives))
            and (spread.get("nodeTaintsPolicy") != "Honor" or _is_tolerated(node, workload))
        }
        return bool(counted - {None} - (self._values_open_to(workload, key) or set()))

    def _enough_for(self, workload: Workload) -> int:
        """Return a number of nodes with which each of its pods has a place, and a new one too."""
        if workload.is_job or workload.runs_on_every_node:
            return 0
        rivals = sum(other.replicas for other in self.group if other is not workload and repels(workload, other))
        own = workload.replicas if has_host_ports(workload.pod.spec) or repels(workload, workload) else 0
        counts = [own + rivals + 1]
        for spread in hard_spreads(workload.pod.spec):
            zones = spread["topologyKey"] != HOST and self._values_open_to(workload, spread["topologyKey"])
            counts.append(2 * len(zones) if zones else max(workload.replicas // 2, spread.get("minDomains", 0)) + 1)
            if self._counts_a_closed_domain(workload, spread):
                counts.append(workload.replicas + 1)
        return max(counts)

    def _wanted_by(self, workload: Workload) -> int:
        return min(workload.replicas, MAX_NODES) if workload.runs_on_every_node else self._enough

    def _numbers_of(self, workload: Workload) -> Sequence[int]:
        if hosts := self._hosts[workload]:
            return [self._named.index(host) + 1 for host in sorted(hosts)]
        return range(1, self._wanted_by(workload) + 1)

    def _values_open_to(self, workload: Workload, key: str) -> set[str] | None:
        """Return the values that a label has on the nodes that may run its pods, or None if nothing limits them."""
        spec = workload.pod.spec
        if key == HOST and spec.get("nodeName"):
            return {spec["nodeName"]}
        alternatives = alternatives_of(spec, with_fields=True)
        if self._cluster_nodes:
            selected = (node for node in self._cluster_nodes if _is_selected(node, alternatives))
            labels = (Node(node).topology for node in selected if _is_tolerated(node, workload))
            return {found[key] for found in labels if key in found} or None
        keys = (key, "metadata.name") if key == HOST else (key,)
        values: set[str] = set()
        for selector in alternatives:
            if not (lists := [set(t.values) for t in selector.terms if t.key in keys and t.operator == "In"]):
                return None
            values |= set.intersection(*lists)
        return values or None


def has_host_ports(spec: Json) -> bool:
    ports = (port for container in objects.containers_of(spec) for port in container.get("ports") or ())
    return any(spec.get("hostNetwork") or port.get("hostPort") for port in ports)


def _is_selected(node: Json, alternatives: Sequence[LabelSelector]) -> bool:
    return any(one.matches(Node(node).topology | {"metadata.name": objects.name_of(node)}) for one in alternatives)


def _is_tolerated(node: Json, workload: Workload) -> bool:
    """Tell whether a node's taints and its cordon let the workload's new pods in."""
    spec = node.get("spec") or {}
    taints = (taint for taint in spec.get("taints", ()) if taint["effect"] != "PreferNoSchedule")
    is_open = workload.runs_on_every_node or not spec.get("unschedulable")
    return is_open and all(tolerates(workload, taint) for taint in taints)


def tolerates(workload: Workload, taint: Json) -> bool:
    return any(
        found.get("key") in (None, "", taint["key"])
        and found.get("effect") in (None, "", taint["effect"])
        and (found.get("operator") == "Exists" or found.get("value", "") == taint.get("value", ""))
        for found in workload.pod.spec.get("tolerations") or ()
    )


def renumber_host_ports(spec: Json, free: Iterator[int]) -> None:
    """Give a pod host ports that no other workload has. Its own pods still cannot share a node."""
    on_the_host = spec.pop("hostNetwork", False)
    if spec.get("dnsPolicy") == "ClusterFirstWithHostNet":
        del spec["dnsPolicy"]
    for container in objects.containers_of(spec):
        for port in container.get("ports") or ():
            if on_the_host or port.get("hostPort"):
                port["hostPort"] = _FIRST_HOST_PORT + next(free)
