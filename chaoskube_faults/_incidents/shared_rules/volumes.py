"""The rule on a claim that several workloads mount, which both a drain and a rollout run into."""

from chaoskube_faults._kube.model import Claim, Workload
from chaoskube_faults._kube.model.nodes import HOST

from .prediction import Cause
from .scheduling import why_tied_to_one_node


def claim_shared_with_others(workload: Workload) -> Cause | None:
    application = workload.application
    for claim in (claim for claim in workload.shared_claims if claim.spec and claim.is_for_one_node):
        users = filter(None, map(application.workload, application.neighbours.mounting(claim.identity)))
        if other := next((one for one in users if _may_keep(claim, one, workload)), None):
            reason = (
                f"A pod of {workload.title} that moves cannot start for as long as {other.title} runs. Both mount the "
                f"PersistentVolumeClaim {claim.name}, which only one {'pod' if claim.is_for_one_pod else 'node'} can "
                "use at a time (its spec.accessModes)."
            )
            advice = (
                f"Give {workload.title} a PersistentVolumeClaim that no other workload mounts, or move the shared "
                "data to storage with the access mode ReadWriteMany."
            )
            return Cause(reason, advice=advice)
    return None


def own_volumes_for(workload: Workload) -> str:
    """Return the advice for pods that share a claim which only one node can use."""
    return (
        f"Give each replica of {workload.title} a volume of its own, as a StatefulSet with volumeClaimTemplates does. "
        "Or move the shared data to storage with the access mode ReadWriteMany."
    )


def _may_keep(claim: Claim, other: Workload, workload: Workload) -> bool:
    """Tell whether `other` may hold the claim where a new pod of the workload cannot have it."""
    if other.identity == workload.identity:
        return False
    return claim.is_for_one_pod or not (
        why_tied_to_one_node(workload) or _follows(workload, other) or _follows(other, workload)
    )


def _follows(workload: Workload, other: Workload) -> bool:
    terms = (term for term in workload.placement.affinity if term.topology_key == HOST)
    return any(other.identity in workload.application.neighbours.picked_by(term, workload) for term in terms)
