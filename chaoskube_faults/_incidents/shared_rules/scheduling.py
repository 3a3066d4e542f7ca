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
from .words import ACCEPT

NO_NODE_IS_ADDED = "The cluster keeps the nodes that it has now: no autoscaler adds one when a pod is Pending."


def pods_do_not_fit(workload: Workload) -> Cause | None:
    if not (why := why_pods_do_not_fit(workload)):
        return None
    replicas = counted(workload.replicas, "replica")
    reason = f"{workload.title} wants {replicas}, but at least one stays Pending, because {why}."
    advice = f"Add nodes that {workload.title} may use, loosen the rules on where its pods go, or run fewer replicas."
    return Cause(reason, advice=advice)


def quota_exceeded(workload: Workload) -> Cause | None:
    if not (why := why_quota_refuses(workload, 0)):
        return None
    return Cause(
        f"A pod of {workload.title} that is evicted or deleted may not be replaced, because {why}.",
        advice=f"Raise the ResourceQuota in the namespace of {workload.title}, or run fewer or smaller pods there.",
    )


def no_room_for_surge(workload: Workload) -> Cause | None:
    if not (extra := surge_needed(workload)) or why_pods_do_not_fit(workload):
        return None
    if not (why := why_no_surge(workload, extra)):
        return None
    limit = workload.update.explanation
    limit += ", which rounds down to 0 pods" if limit.endswith("%") else ""
    reason = (
        f"A rollout of {workload.title} never finishes. No old pod stops before a new one is Ready "
        f"({limit}), and there is no room for the new one, because {why}."
    )
    if workload.update.starts_all_first:
        advice = f"Add enough nodes or quota for {workload.title} to run all its old and all its new pods at once."
        return Cause(reason, advice=advice)
    if workload.replicas > workload.floor:
        return _one_old_pod_first(workload, reason)
    advice = (
        f"Make room for one more pod of {workload.title}, such as with another node or a larger quota. Or set "
        "maxUnavailable: 1, so that an old pod stops first, if it can be one pod short during a rollout."
    )
    return Cause(reason, advice=advice)


def instead_of_a_surge(workload: Workload, reason: str) -> Cause | None:
    """Return the cause of a rollout that stops too many pods, if a surge has no room or would need a spare node."""
    why = why_no_surge(workload)
    needs_a_node = any(limit.each and limit.counts_old_pods for limit in limits_of(workload))
    if (why or needs_a_node) and workload.replicas > workload.floor:
        return _one_old_pod_first(workload, reason)
    if why:
        advice = (
            f"{workload.title} cannot start a new pod before an old one stops, because {why}. Make room for one more "
            f"pod, and then set maxUnavailable: 0 and maxSurge: 1. If a short outage is fine, {ACCEPT}."
        )
        return Cause(reason, advice=advice)
    return None


def _one_old_pod_first(workload: Workload, reason: str) -> Cause:
    spec = workload.spec_for_update({"maxUnavailable": 1, "maxSurge": 0})
    summary = f"Give {workload.title} a rolling update with maxUnavailable: 1 and maxSurge: 0."
    cost = "The workload runs with one pod fewer during a rollout."
    return Cause(reason, [patch(workload, "strategy", {"spec": spec}, summary, cost)])


def nodes_for_a_rollout(workload: Workload) -> str | None:
    if workload.runs_on_every_node:
        return None
    extra, needs = surge_needed(workload), []
    for limit in limits_of(workload):
        pods = workload.replicas + (extra if limit.counts_old_pods else 0)
        if limit.refuses(pods) and known_nodes(workload) is not None:
            return NO_NODE_IS_ADDED
        if limit.domains is None and (count := limit.domains_for(pods)) > 1:
            surge = ", and a rollout starts a new pod before it stops an old one" if pods > workload.replicas else ""
            has = f"The cluster has at least {domains_in_words(count, limit.key)} that {workload.title} may use."
            needs.append((count, f"{has} It needs that many because {limit.clause}{surge}."))
    return max(needs)[1] if needs else None


def quota_for_a_rollout(workload: Workload) -> str | None:
    quotas = workload.application.neighbours.quotas_in(workload.ns) if surge_needed(workload) else ()
    if not (quota := next((found for found in quotas if not found.used and found.charge_for(workload.pod)), None)):
        return None
    return (
        f"Only the workloads in the audited manifests count against {quota.title}, and no LimitRange adds to their "
        "resource requests. Otherwise the quota may leave no room for a rollout's extra pod."
    )


def node_for_a_claim(workload: Workload) -> str | None:
    claims = (claim for claim in workload.shared_claims if claim.is_for_one_node and not claim.is_for_one_pod)
    if not surge_needed(workload) or not (claim := next(claims, None)):
        return None
    return (
        f"A new pod of {workload.title} lands on the node where the PersistentVolumeClaim {claim.name} is already "
        "attached. The incident slow-volume checks what happens if it lands on another."
    )


def pods_to_be_near(workload: Workload) -> str | None:
    neighbours = workload.application.neighbours
    absent = (term for term in workload.placement.affinity if not neighbours.picked_by(term, workload))
    if not (term := next(absent, None)):
        return None
    return (
        f"The pods that {workload.title} must run next to ({term.field}) exist on several nodes. They are not in the "
        "audited manifests, so that could not be checked."
    )


def why_tied_to_one_node(workload: Workload, *, follow: bool = True) -> str | None:
    """Return the clause that says why all its pods, old and new, can only be on the same node."""
    application, placement = workload.application, workload.placement
    if len(placement.values_allowed(HOST) or ()) == 1 or len(known_nodes(workload) or ()) == 1:
        if not placement.field_for_nodes:
            return f"only one node of the cluster accepts its pods ({workload.pod.field}.tolerations)"
        return f"its pods may run on only one node ({placement.field_for_nodes})"
    for term in (term for term in placement.affinity if follow and term.topology_key == HOST):
        picked = application.neighbours.picked_by(term, workload)
        if picked == [workload.identity] and term.picks(next_revision(workload), workload.pod_labels):
            return f"its pods must all run on the same node ({term.field})"
        if (
            len(picked) == 1
            and (other := application.workload(picked[0]))
            and why_tied_to_one_node(other, follow=False)
        ):
            return f"its pods must run next to {other.title}, which is tied to one node ({term.field})"
    shared = (limit for limit in limits_of(workload) if limit.key == HOST and limit.each is None)
    tight = (limit for limit in shared if limit.domains == limit.taken + 1)
    return next((f"{limit.clause}, which leaves it one node" for limit in tight), None)


ROLLOUT_RULES = (pods_do_not_fit, quota_exceeded, no_room_for_surge)
ROLLOUT_ASSUMPTIONS = (nodes_for_a_rollout, quota_for_a_rollout, pods_to_be_near)
