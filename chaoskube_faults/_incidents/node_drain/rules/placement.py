"""The rules on where a workload's pods are when a drain comes, and where their replacements can go."""

import math
from dataclasses import replace
from itertools import count

from chaoskube_faults._inputs.phrases import counted
from chaoskube_faults._kube.model import Workload
from chaoskube_faults._kube.model.nodes import CORDON, HOST
from chaoskube_faults._kube.model.placement import Spread

from ...shared_rules.changes import patch_pods
from ...shared_rules.prediction import Cause
from ...shared_rules.room import (
    domains_in_words,
    domains_of,
    has_a_closed_domain,
    known_nodes,
    limits_of,
    own_spreads,
    why_pods_do_not_fit,
)
from ...shared_rules.scheduling import NO_NODE_IS_ADDED, why_tied_to_one_node
from ...shared_rules.volumes import own_volumes_for
from .budget_fixes import with_a_budget
from .eviction import is_unprotected, titles_of

_MOST_NODES = 5000  # that Kubernetes supports


def tied_to_one_node(workload: Workload) -> Cause | None:
    if workload.replicas == 1 or not (why := why_tied_to_one_node(workload)):
        return None
    return Cause(
        f"The pods of {workload.title} have nowhere to go when their node is drained, because {why}.",
        advice=f"Loosen the node selector, affinity or tolerations of {workload.title}, or add a node that fits them.",
        fails_callers=True,
    )


def tolerates_cordon(workload: Workload) -> Cause | None:
    if not workload.is_controller or workload.placement.node_name or not workload.placement.tolerates(CORDON):
        return None
    reason = (
        f"A drain may not empty its node, because the replacement for an evicted pod of {workload.title} can land on "
        f"that same cordoned node ({workload.pod.field}.tolerations matches the taint {CORDON['key']})."
    )
    advice = (
        f"List each taint that {workload.title} must tolerate by its key, so that it no longer tolerates "
        f"{CORDON['key']}, the taint of a cordoned node."
    )
    return Cause(reason, advice=advice)


def spread_blocks_drain(workload: Workload) -> Cause | None:
    if why_pods_do_not_fit(workload):
        return None
    for spread in own_spreads(workload):
        domains, nodes = domains_of(workload, spread.topology_key), known_nodes(workload)
        has_a_lone_node = spread.topology_key == HOST or (nodes and 1 in nodes.domains(spread.topology_key).values())
        if domains and len(domains) > 1 and has_a_lone_node and _stalls(workload, spread, len(domains)):
            return _with_taints_honored(workload, spread, len(domains))
    return None


def volume_for_one_node(workload: Workload) -> Cause | None:
    known = (claim for claim in workload.shared_claims if claim.spec and not claim.is_for_one_pod)
    if workload.replicas == 1 or not (claim := next((claim for claim in known if claim.is_for_one_node), None)):
        return None
    reason = (
        f"A drain cannot move {workload.title} without an outage: no pod can start on another node until all the "
        f"old ones have stopped. They share the PersistentVolumeClaim {claim.name}, which only one node can use at a "
        "time (its spec.accessModes)."
    )
    return Cause(reason, advice=own_volumes_for(workload))


def pods_share_a_node(workload: Workload) -> Cause | None:
    if not is_unprotected(workload) or _what_spreads(workload):
        return None
    reason = (
        f"Draining one node can take {workload.title} down. Its {workload.replicas} pods can all run on the same node, "
        "and no PodDisruptionBudget keeps one of them running."
    )
    return replace(with_a_budget(workload, reason), fails_callers=True)


def drains_outrun_replacements(workload: Workload) -> Cause | None:
    if not is_unprotected(workload) or not (clause := _what_spreads(workload)):
        return None
    reason = (
        f"Draining one node after another, as an upgrade does, can take {workload.title} down. Its pods are on "
        f"different nodes, because {clause}. But no PodDisruptionBudget keeps one running, so kubectl drain does not "
        "wait for a replacement to become Ready."
    )
    return replace(with_a_budget(workload, reason), fails_callers=True)


def nodes_for_a_drain(workload: Workload) -> str | None:
    if workload.replicas == 1 or why_tied_to_one_node(workload):
        return None
    if known_nodes(workload) is not None:
        is_short = why_pods_do_not_fit(workload) or spread_blocks_drain(workload)
        return NO_NODE_IS_ADDED if is_short else None
    needs = {HOST: 2}
    for limit in (limit for limit in limits_of(workload) if limit.domains is None):
        needs[limit.key] = max(needs.get(limit.key, 0), limit.domains_for(workload.replicas))
    second = ""
    for spread in own_spreads(workload):
        enough = next(size for size in count(2) if size >= _MOST_NODES or not _stalls(workload, spread, size))
        if spread.topology_key == HOST:
            needs[HOST] = max(needs[HOST], enough)
        elif enough > 2:
            second = f" At least two nodes have each value of the label {spread.topology_key}."
    needs[HOST] = max(needs.values())
    wanted = " and ".join(domains_in_words(size, key) for key, size in needs.items())
    return (
        f"The cluster has at least {wanted} that {workload.title} may use, and a drained node comes back or is "
        f"replaced.{second}"
    )


def replacements_are_slower(workload: Workload) -> str | None:
    if not is_unprotected(workload) or not _what_spreads(workload):
        return None
    return (
        f"Nodes are drained so quickly, one after another, that the last pod of {workload.title} is evicted before the "
        "first replacement is Ready."
    )


def _what_spreads(workload: Workload) -> str | None:
    """Return the clause that says what keeps one node from having all its pods."""
    apart = next((limit.clause for limit in limits_of(workload) if limit.each == 1), None)
    narrow = (spread for spread in own_spreads(workload) if spread.max_skew < workload.replicas)
    return apart or next((f"a spread constraint keeps them apart ({spread.field})" for spread in narrow), None)


def _stalls(workload: Workload, spread: Spread, domains: int) -> bool:
    """Tell whether so many replacements stay Pending that the budget keeps the last pod on a domain's only node."""
    if not (kept := workload.pods_kept_by_budgets) or kept == workload.replicas:
        return False
    is_from_zero = has_a_closed_domain(workload, spread) or domains - spread.honors_taints < spread.min_domains
    if spread.honors_taints and not is_from_zero:  # the cordoned node no longer counts
        return False
    room_elsewhere = (domains - 1) * (spread.max_skew + (0 if is_from_zero else 1))
    evicted = math.ceil(workload.replicas / domains) - 1
    return min(evicted, workload.replicas - 1 - room_elsewhere) >= workload.replicas - kept


def _with_taints_honored(workload: Workload, spread: Spread, domains: int) -> Cause:
    why = f"has minDomains {spread.min_domains}" if spread.honors_taints else "still counts a cordoned node"
    reason = (
        f"Draining a node that runs {workload.title} gets stuck. With {counted(workload.replicas, 'pod')} and "
        f"{domains_in_words(domains, spread.topology_key)}, its spread constraint keeps an evicted pod's replacement "
        f"Pending ({spread.field} {why}), and {titles_of(workload.budgets)} then refuses the next eviction."
    )
    written = workload.pod.spec["topologySpreadConstraints"]
    is_patchable = len({found["topologyKey"] for found in written}) == len(written)  # that is the list's merge key
    if spread.honors_taints or not is_patchable:
        advice = f"Add a node, or set whenUnsatisfiable: ScheduleAnyway on the spread constraint of {workload.title}."
        return Cause(reason, advice=advice)
    honoring = [found | {"nodeTaintsPolicy": "Honor"} if found is spread.raw else found for found in written]
    summary = (
        f"Set nodeTaintsPolicy: Honor on the spread constraint of {workload.title}, so that it skips cordoned nodes."
    )
    cost = "After a drain, the pods stay unevenly spread over the nodes until they are next replaced."
    return Cause(reason, [patch_pods(workload, "spread", {"topologySpreadConstraints": honoring}, summary, cost)])
