"""What the workloads of an application compete for: nodes, host ports, claims and quotas."""

from collections import defaultdict
from collections.abc import Iterable
from decimal import Decimal
from functools import cached_property
from itertools import combinations

from chaoskube_shared.kube import Json

from .base import Identity
from .nodes import HOST, Node, Nodes
from .placement import PodTerm
from .quotas import Quota, Usage
from .workload import Workload


class Neighbours:
    """Indexes the workloads whose pods keep running. No fix changes what it reads, but for their replicas."""

    def __init__(self, workloads: Iterable[Workload], nodes: list[Node], quotas: list[Quota]) -> None:
        self.nodes = nodes
        self._all, self._all_quotas = workloads, quotas
        self._nodes_for: dict[object, Nodes] = {}
        self._used: dict[Identity, Usage] = {}

    def nodes_for(self, workload: Workload, *, any_labels: bool = False, any_taints: bool = False) -> Nodes:
        """Return the nodes that it may use. A DaemonSet tolerates a node's conditions, and its cordon."""
        placement, is_daemon = workload.placement, workload.runs_on_every_node
        spread_over = frozenset(spread.topology_key for spread in placement.spreads)

        def tolerates(taint: Json) -> bool:
            return placement.tolerates(taint) or (is_daemon and taint["key"].startswith("node.kubernetes.io/"))

        def fits(node: Node) -> bool:
            is_selected = spread_over <= node.topology.keys() and (any_labels or placement.selects(node))
            return is_selected and (any_taints or all(map(tolerates, node.taints)))

        if (key := (placement.node_rules, spread_over, is_daemon, any_labels, any_taints)) not in self._nodes_for:
            self._nodes_for[key] = Nodes(list(filter(fits, self.nodes)))
        return self._nodes_for[key]

    def picked_by(self, term: PodTerm, owner: Workload) -> list[Identity]:
        """Return the workloads that a term of `owner` picks, which may include itself."""
        selector = term.selector_for(owner.pod_labels)
        near = self._by_namespace
        names = near if "namespaceSelector" in term.raw else term.raw.get("namespaces") or [owner.ns]
        namespaces = (ns for ns in names if ns in near and term.looks_in(near[ns][0].namespace_labels))
        picked = (one for ns in namespaces for one in owner.application.selected_by(ns, selector))
        return [one.identity for one in picked if one.replicas and not one.is_job]

    def rivals_of(self, workload: Identity) -> dict[str, set[Identity]]:
        """Return, by topology key, the workloads whose pods cannot be beside its own, with itself if it is one."""
        return self._rivals.get(workload, {})

    def mounting(self, claim: Identity) -> list[Identity]:
        return self._mounting.get(claim, [])

    def quotas_in(self, ns: str) -> list[Quota]:
        return self._quotas.get(ns, [])

    def used_of(self, quota: Quota, changed: Iterable[Workload]) -> Usage:
        """Return what a quota's namespace uses once these workloads have their new number of replicas."""
        if quota.identity not in self._used:
            counted: Usage = defaultdict(Decimal)
            for workload in self._by_namespace.get(quota.ns, ()):
                _charge(counted, quota, workload, workload.replicas)
            self._used[quota.identity] = counted | quota.used
        used = defaultdict(Decimal, self._used[quota.identity])
        for workload in changed:
            if workload.ns == quota.ns and (before := self._running.get(workload.identity)):
                _charge(used, quota, workload, workload.replicas - before.replicas)
        return used

    @cached_property
    def _running(self) -> dict[Identity, Workload]:
        return {one.identity: one for one in self._all if one.replicas and not one.is_job}

    @cached_property
    def _by_namespace(self) -> dict[str, list[Workload]]:
        return _grouped((one.ns, one) for one in self._running.values())

    @cached_property
    def _quotas(self) -> dict[str, list[Quota]]:
        return _grouped((quota.ns, quota) for quota in self._all_quotas)

    @cached_property
    def _mounting(self) -> dict[Identity, list[Identity]]:
        return _grouped((claim.identity, at) for at, one in self._running.items() for claim in one.shared_claims)

    @cached_property
    def _rivals(self) -> dict[Identity, dict[str, set[Identity]]]:
        pairs = [
            (at, other, term.topology_key)
            for at, one in self._running.items()
            for term in one.placement.anti_affinity
            for other in self.picked_by(term, one)
        ]
        pairs += [(at, at, HOST) for at, one in self._running.items() if one.placement.host_ports]
        for users in _grouped(
            (port, one) for one in self._running.values() for port in one.placement.host_ports
        ).values():
            clashing = ((a, b) for a, b in combinations(users, 2) if a.placement.shares_a_port_with(b.placement))
            pairs += [(a.identity, b.identity, HOST) for a, b in clashing]
        found: dict[Identity, dict[str, set[Identity]]] = defaultdict(lambda: defaultdict(set))
        for first, second, key in pairs:  # the scheduler also heeds the anti-affinity of the pods that are there
            found[first][key].add(second)
            found[second][key].add(first)
        return {identity: dict(by_key) for identity, by_key in found.items()}


def _charge(used: Usage, quota: Quota, workload: Workload, pods: int) -> None:
    for name, amount in quota.charge_for(workload.pod).items() if pods else ():
        used[name] += amount * pods


def _grouped[K, V](pairs: Iterable[tuple[K, V]]) -> dict[K, list[V]]:
    found: dict[K, list[V]] = {}
    for key, value in pairs:
        found.setdefault(key, []).append(value)
    return found
