"""Why a workload falls below its floor, or cannot finish its rollout, while volumes attach late."""

from dataclasses import replace

from chaoskube_faults._kube.model import Workload

from ..audited import SLOW_VOLUME
from ..shared_rules.floor import (
    ABOUT_THE_FLOOR,
    recreate_strategy,
    rollout_below_floor,
    why_a_rollout_keeps_the_floor,
    with_a_pod_to_spare,
)
from ..shared_rules.prediction import Cause, Prediction
from ..shared_rules.scheduling import ROLLOUT_ASSUMPTIONS, ROLLOUT_RULES, why_tied_to_one_node
from ..shared_rules.volumes import claim_shared_with_others, own_volumes_for
from ..shared_rules.words import too_few_pods


def no_pod_to_spare(workload: Workload) -> Cause | None:
    """Cover a workload that does not roll out, and whose pod is moved by a deletion."""
    if workload.can_roll or workload.replicas > workload.floor:
        return None
    reason = (
        f"When a pod moves to another node and waits for its volume to attach, {workload.title} has "
        f"{too_few_pods(workload, workload.replicas - 1)} ({workload.replicas_field})."
    )
    return replace(with_a_pod_to_spare(workload, reason), fails_callers=workload.replicas <= workload.pods_needed)


def volume_for_one_node(workload: Workload) -> Cause | None:
    claim = next((claim for claim in workload.shared_claims if claim.is_for_one_node), None)
    if not claim or claim.is_for_one_pod or why_tied_to_one_node(workload):
        return None
    if not (workload.lowest_in_rollout if workload.can_roll else workload.replicas - 1):
        return None
    reason = (
        f"A new pod of {workload.title} that lands on another node never starts, and shows a Multi-Attach error. An "
        f"old pod still holds the PersistentVolumeClaim {claim.name}, which only one node can use at a time (its "
        "spec.accessModes)."
    )
    return Cause(reason, advice=own_volumes_for(workload))


def claim_is_for_one_node(workload: Workload) -> str | None:
    if not (claim := next((claim for claim in workload.shared_claims if not claim.spec), None)):
        return None
    return (
        f"The PersistentVolumeClaim {claim.name}, which {workload.title} mounts, is ReadWriteOnce. It is not in the "
        "audited manifests, so its access mode could not be read."
    )


def _applies_to(workload: Workload) -> bool:
    moves_its_pods = workload.has_numbered_pods or (workload.can_roll and not workload.runs_on_every_node)
    return moves_its_pods and bool(workload.claim_specs or workload.shared_claims)


def _why_it_holds(workload: Workload) -> str:
    if workload.can_roll:
        return why_a_rollout_keeps_the_floor(workload)
    return f"{workload.title} has enough other pods while one waits for its volume ({workload.replicas_field})."


PREDICTION = Prediction(
    incident=SLOW_VOLUME,
    applies_to=_applies_to,
    rules=[
        recreate_strategy,
        rollout_below_floor,
        no_pod_to_spare,
        volume_for_one_node,
        claim_shared_with_others,
        *ROLLOUT_RULES,
    ],
    assumptions=[*ABOUT_THE_FLOOR, claim_is_for_one_node, *ROLLOUT_ASSUMPTIONS],
    why_it_holds=_why_it_holds,
)
