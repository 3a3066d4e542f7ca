"""Works out how many pods of a workload its nodes and its namespace's quotas have room for.

Where the nodes are not known, only what the manifests themselves rule out counts. Nodes' free CPU and memory never do.
"""

import math
from collections.abc import Iterator, Set
from dataclasses import dataclass

from chaoskube_faults._inputs.phrases import counted, listed
from chaoskube_faults._kube.model import Strategy, Workload
from chaoskube_faults._kube.model.nodes import HOST, NODE_POOL, ZONE, Nodes
from chaoskube_faults._kube.model.placement import Spread

_MOST_RIVALS = 20  # more are not counted, so that the time stays linear
_NAMED = 3


@dataclass(frozen=True, kw_only=True)
class TopologyLimit:
    """A limit on the pods in each domain of a topology, such as on each node or in each zone."""

    clause: str  # it can follow "because", and names the field
    key: str = HOST
    domains: int | None  # how many are open to the workload, if that is known
    each: int | None = 1  # None if any number of its pods may share one
    counts_old_pods: bool = True
    taken: int = 0  # the domains that other workloads' pods close to it
    lifted_at: int | None = None  # with this many domains it no longer applies

    def domains_for(self, pods: int) -> int:
        needed = math.ceil(pods / self.each) if self.each else 1
        return min(needed, self.lifted_at or needed) + self.taken

    def refuses(self, pods: int) -> str | None:
        """Return the clause that says why so many pods do not fit, if that is known."""
        if self.domains is None or self.domains >= self.domains_for(pods):
            return None
        return f"{self.clause}, and it may use only {domains_in_words(self.domains, self.key)}"


def domains_in_words(count: int, key: str) -> str:
    if key in (HOST, ZONE):
        return counted(count, "node" if key == HOST else "zone")
    return f"{counted(count, 'group')} of nodes (by the label {key})"


def known_nodes(workload: Workload) -> Nodes | None:
    """Return the nodes that it may use, or None if they are not known or Karpenter adds more on demand."""
    neighbours = workload.application.neighbours
    if not neighbours.nodes or workload.placement.values_allowed(NODE_POOL):
        return None
    nodes = neighbours.nodes_for(workload)
    return None if nodes.domains(NODE_POOL) else nodes


def domains_of(workload: Workload, key: str) -> Set[str] | None:
    """Return the values of a label on the nodes that it may use, or None if there is no known end to them."""
    if (nodes := known_nodes(workload)) is None:
        return workload.placement.values_allowed(key)
    return nodes.domains(key).keys() if key == HOST or nodes.domains(key).total() == len(nodes) else None


def limits_of(workload: Workload) -> Iterator[TopologyLimit]:
    placement, own = workload.placement, workload.pod_labels
    if placement.host_ports:
        field = "hostNetwork" if workload.pod.spec.get("hostNetwork") else "containers[].ports[].hostPort"
        port, _ = min(placement.host_ports)
        clause = f"each of its pods takes port {port} of its node, so no two can share a node"
        yield _limit(workload, HOST, f"{clause} ({workload.pod.field}.{field})")
    for term in (term for term in placement.anti_affinity if term.looks_in(workload.namespace_labels)):
        new, each = next_revision(workload), _each(term.topology_key)
        is_across = term.picks(new, own) or term.picks(own, new)
        if term.picks(own, own):
            clause = f"a required anti-affinity allows only one of its pods {each} ({term.field})"
            yield _limit(workload, term.topology_key, clause, old=is_across)
    for key, rivals in workload.application.neighbours.rivals_of(workload.identity).items():
        if workload.identity not in rivals:
            clause = "anti-affinity or a host port keeps its pods away from those of other workloads"
            yield _limit(workload, key, clause, each=None)
    for spread in own_spreads(workload):
        domains = domains_of(workload, spread.topology_key)
        has_an_empty_one = has_a_closed_domain(workload, spread)
        if has_an_empty_one or spread.min_domains > 1:  # the scheduler then measures the skew from zero
            why = (
                "counts nodes that its pods cannot use" if has_an_empty_one else f"has minDomains {spread.min_domains}"
            )
            allowed = f"{counted(spread.max_skew, 'pod')} {_each(spread.topology_key)}"
            yield TopologyLimit(
                clause=f"a spread constraint allows only {allowed} ({spread.field} {why})",
                key=spread.topology_key,
                domains=None if domains is None else len(domains),
                each=spread.max_skew,
                counts_old_pods=spread.picks(next_revision(workload), own),
                lifted_at=None if has_an_empty_one else spread.min_domains,
            )


def own_spreads(workload: Workload) -> list[Spread]:
    """Return the hard spread constraints that count its own pods."""
    spreads = () if workload.runs_on_every_node else workload.placement.spreads
    return [spread for spread in spreads if spread.picks(workload.pod_labels, workload.pod_labels)]


def has_a_closed_domain(workload: Workload, spread: Spread) -> bool:
    """Tell whether a constraint counts a domain in which no pod of the workload can run."""
    if (usable := known_nodes(workload)) is None:
        return False
    counting = workload.application.neighbours.nodes_for(
        workload, any_labels=not spread.honors_affinity, any_taints=not spread.honors_taints
    )
    return len(counting.domains(spread.topology_key)) > len(usable.domains(spread.topology_key))


def why_pods_do_not_fit(workload: Workload) -> str | None:
    """Return the clause that says why not all its replicas can be placed."""
    if workload.runs_on_every_node:
        return None
    if (claim := _claim_for_one_pod(workload)) and workload.replicas > 1:
        return claim
    if (nodes := known_nodes(workload)) is not None and not nodes:
        return f"no node of the cluster fits its selectors, tolerations and topology keys ({workload.pod.field})"
    return next(filter(None, (limit.refuses(workload.replicas) for limit in limits_of(workload))), None)


def why_no_surge(workload: Workload, extra: int = 1) -> str | None:
    """Return the clause that says why `extra` new pods cannot start while all the old ones run."""
    if found := _claim_for_one_pod(workload) or why_quota_refuses(workload, extra):
        return found
    limits = (limit for limit in limits_of(workload) if limit.counts_old_pods)
    if workload.runs_on_every_node:  # its new pod must go to the node of the old one
        return next((limit.clause for limit in limits if limit.each), None)
    return next(filter(None, (limit.refuses(workload.replicas + extra) for limit in limits)), None)


def surge_needed(workload: Workload) -> int:
    """Return how many new pods must be Ready before its rollout stops an old one."""
    update = workload.update
    if not workload.can_roll or update.strategy is not Strategy.ROLLING or update.unavailable:
        return 0
    return update.surge if update.starts_all_first else 1


def why_quota_refuses(workload: Workload, extra: int) -> str | None:
    application = workload.application
    for quota in application.neighbours.quotas_in(workload.ns):
        used = application.used_of(quota)
        for name, amount in quota.charge_for(workload.pod).items():
            if used[name] + amount * extra > quota.hard[name]:
                share = f"{used[name] / quota.hard[name]:.0%} of that" if quota.hard[name] else "more than that"
                limit = f"{quota.title} limits {name} to {quota.spec['hard'][name]} (spec.hard)"
                return f"{limit}, and the namespace's pods already need {share}"
    return None


def _claim_for_one_pod(workload: Workload) -> str | None:
    claim = next((claim for claim in workload.shared_claims if claim.is_for_one_pod), None)
    if not claim:
        return None
    return f"only one pod can mount the PersistentVolumeClaim {claim.name} (its spec.accessModes is ReadWriteOncePod)"


def _each(key: str) -> str:
    return {HOST: "on each node", ZONE: "in each zone"}.get(key, f"in each group of nodes with the same {key} label")


def next_revision(workload: Workload) -> dict[str, str]:
    return {key: f"{value}-next" for key, value in workload.labels_added[0].items()} | workload.pod.labels


def _limit(workload: Workload, key: str, clause: str, *, each: int | None = 1, old: bool = True) -> TopologyLimit:
    domains = domains_of(workload, key)
    taken = _taken_by_rivals(workload, key, domains)
    if taken:
        clause += (
            f", and the pods of {listed(list(taken), _NAMED)} keep it out of "
            f"{domains_in_words(sum(taken.values()), key)}"
        )
    count = None if domains is None else len(domains)
    return TopologyLimit(
        clause=clause, key=key, domains=count, each=each, counts_old_pods=old, taken=sum(taken.values())
    )


def _taken_by_rivals(workload: Workload, key: str, domains: Set[str] | None) -> dict[str, int]:
    """Return the fewest of its domains that each other workload closes. Of two that can share one, the first counts."""
    application, taken = workload.application, dict[Workload, int]()
    rivals = sorted(application.neighbours.rivals_of(workload.identity).get(key, set()) - {workload.identity})
    others = filter(None, map(application.workload, rivals[:_MOST_RIVALS]))
    for other in sorted(others, key=lambda one: -one.replicas):
        avoided, theirs = application.neighbours.rivals_of(other.identity)[key], domains_of(other, key)
        count = other.replicas if other.identity in avoided else 1
        if domains is not None and theirs is not None:
            count = len(theirs & domains) if other.runs_on_every_node else count - len(theirs - domains)
        elif other.runs_on_every_node or other.placement.node_rules != workload.placement.node_rules:
            continue
        if count > 0 and all(one.identity in avoided for one in taken):
            taken[other] = count
    return {other.title if other.ns == workload.ns else other.key: count for other, count in taken.items()}
