"""The rules on why a new pod finds no node or no quota, and what they assume about the cluster."""

from chaoskube_faults._inputs.phrases import counted
from chaoskube_faults._kube.model import Workload
from chaoskube_faults._kube.model.nodes import HOST

from .changes import patch
from .prediction import Cause
from .room import (
    domains_in_words,
    known_nodes,
    limits_of,
    next_revision,
    surge_needed,
    why_no_surge,
    why_pods_do_not_fit,
    why_quota_refuses,
)


def pods_do_not_fit(workload: Workload) -> Cause | None:
    if not (why := why_pods_do_not_fit(workload)):
        return None
    reason = f"{why}, so a pod of its {counted(workload.replicas, 'replica')} stays Pending."
    return Cause(reason, advice="Add nodes that it may use, loosen that rule, or run fewer replicas.")


def quota_exceeded(workload: Workload) -> Cause | None:
    if not (why := why_quota_refuses(workload, 0)):
        return None
    return Cause(f"{why}, so a pod that goes may not be replaced.", advice="Raise that quota, or run fewer pods.")


def no_room_for_surge(workload: Workload) -> Cause | None:
    if not (extra := surge_needed(workload)) or why_pods_do_not_fit(workload):
        return None
    if not (why := why_no_surge(workload, extra)):
        return None
    reason = (
        f"{why}. {workload.update.explanation}, so no old pod stops before a new one is Ready, and a rollout never "
        "finishes."
    )
    if workload.update.starts_all_first:
        return Cause(reason, advice="Make room for a second set of its pods.")
    if workload.replicas > workload.floor:
        return _one_old_pod_first(workload, reason)
    return Cause(reason, advice="Make room for one more pod, or set maxUnavailable: 1 and accept the gap.")


def instead_of_a_surge(workload: Workload, reason: str) -> Cause | None:
    """Return the cause of a rollout that stops too many pods, if a surge has no room or would need a spare node."""
    why = why_no_surge(workload)
    needs_a_node = any(limit.each and limit.counts_old_pods for limit in limits_of(workload))
    if (why or needs_a_node) and workload.replicas > workload.floor:
        return _one_old_pod_first(workload, reason)
    if why:
        return Cause(
            reason, advice=f"{why}, so no new pod can start beside the old. Make room for one, or accept the gap."
        )
    return None


def _one_old_pod_first(workload: Workload, reason: str) -> Cause:
    spec = workload.spec_for_update({"maxUnavailable": 1, "maxSurge": 0})
    summary, cost = "Roll out with maxUnavailable: 1 and maxSurge: 0.", "One pod at a time is missing during a rollout."
    return Cause(reason, [patch(workload, "strategy", {"spec": spec}, summary, cost)])


def nodes_for_a_rollout(workload: Workload) -> str | None:
    if workload.runs_on_every_node:
        return None
    extra, needs = surge_needed(workload), []
    for limit in limits_of(workload):
        pods = workload.replicas + (extra if limit.counts_old_pods else 0)
        if limit.refuses(pods) and known_nodes(workload) is not None:
            return "No autoscaler adds a node for a Pending pod."
        if limit.domains is None and (count := limit.domains_for(pods)) > 1:
            surge = " A rollout starts a new pod before it stops an old one." if pods > workload.replicas else ""
            needs.append(
                (count, f"The cluster has {domains_in_words(count, limit.key)} for it: {limit.clause}.{surge}")
            )
    return max(needs)[1] if needs else None


def quota_for_a_rollout(workload: Workload) -> str | None:
    quotas = workload.application.neighbours.quotas_in(workload.ns) if surge_needed(workload) else ()
    if not (quota := next((found for found in quotas if not found.used and found.charge_for(workload.pod)), None)):
        return None
    return f"Only the workloads of this audit count against {quota.title}, and no LimitRange adds to their requests."


def node_for_a_claim(workload: Workload) -> str | None:
    claims = (claim for claim in workload.shared_claims if claim.is_for_one_node and not claim.is_for_one_pod)
    if not surge_needed(workload) or not (claim := next(claims, None)):
        return None
    return f"A new pod lands on the node that has the claim {claim.name}. slow-volume judges a move to another."


def pods_to_be_near(workload: Workload) -> str | None:
    neighbours = workload.application.neighbours
    absent = (term for term in workload.placement.affinity if not neighbours.picked_by(term, workload))
    if not (term := next(absent, None)):
        return None
    return f"The pods that {term.field} asks for run on several nodes. They are not in this audit."


def why_tied_to_one_node(workload: Workload, *, follow: bool = True) -> str | None:
    """Return the clause that says why all its pods, old and new, can only be on the same node."""
    application, placement = workload.application, workload.placement
    if len(placement.values_allowed(HOST) or ()) == 1 or len(known_nodes(workload) or ()) == 1:
        if not placement.field_for_nodes:
            return f"Only one node of the cluster takes a pod with the tolerations in {workload.pod.field}"
        return f"{placement.field_for_nodes} ties all its pods to one node"
    for term in (term for term in placement.affinity if follow and term.topology_key == HOST):
        picked = application.neighbours.picked_by(term, workload)
        if picked == [workload.identity] and term.picks(next_revision(workload), workload.pod_labels):
            return f"{term.field} puts each of its pods on the node of the others"
        if (
            len(picked) == 1
            and (other := application.workload(picked[0]))
            and why_tied_to_one_node(other, follow=False)
        ):
            return f"{term.field} ties its pods to the one node of {other.title}"
    shared = (limit for limit in limits_of(workload) if limit.key == HOST and limit.each is None)
    return next((f"{limit.clause}, which leaves one" for limit in shared if limit.domains == limit.taken + 1), None)


ROLLOUT_RULES = (pods_do_not_fit, quota_exceeded, no_room_for_surge)
ROLLOUT_ASSUMPTIONS = (nodes_for_a_rollout, quota_for_a_rollout, pods_to_be_near)
