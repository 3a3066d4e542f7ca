"""Why a workload falls below its floor, or cannot finish its rollout, while volumes attach late."""

from dataclasses import replace

from chaoskube_faults._kube.model import Workload
from chaoskube_faults.storage._classes import OWN_VOLUMES

from ..shared_rules.floor import (
    ABOUT_THE_FLOOR,
    recreate_strategy,
    rollout_below_floor,
    why_a_rollout_keeps_the_floor,
    with_a_pod_to_spare,
)
from ..shared_rules.prediction import Cause, Prediction
from ..shared_rules.scheduling import ROLLOUT_ASSUMPTIONS, ROLLOUT_RULES, why_tied_to_one_node
from ..shared_rules.volumes import claim_shared_with_others
from .scenario import SLOW_VOLUME


def no_pod_to_spare(workload: Workload) -> Cause | None:
    """Cover a workload that does not roll out, and whose pod is moved by a deletion."""
    if workload.can_roll or workload.replicas > workload.floor:
        return None
    reason = f"{workload.replicas_field}, so it is below its floor until the volume of a moved pod has attached."
    return replace(with_a_pod_to_spare(workload, reason), fails_callers=workload.replicas <= workload.pods_needed)


def volume_for_one_node(workload: Workload) -> Cause | None:
    claim = next((claim for claim in workload.shared_claims if claim.is_for_one_node), None)
    if not claim or claim.is_for_one_pod or why_tied_to_one_node(workload):
        return None
    if not (workload.lowest_in_rollout if workload.can_roll else workload.replicas - 1):
        return None
    reason = (
        f"spec.accessModes of the claim {claim.name} is for one node, and an old pod keeps it. "
        "A new pod on another node waits with Multi-Attach error for good."
    )
    return Cause(reason, advice=OWN_VOLUMES)


def claim_is_for_one_node(workload: Workload) -> str | None:
    if not (claim := next((claim for claim in workload.shared_claims if not claim.spec), None)):
        return None
    return f"The claim {claim.name}, which is not in this audit, is ReadWriteOnce."


def _applies_to(workload: Workload) -> bool:
    moves_its_pods = workload.has_numbered_pods or (workload.can_roll and not workload.runs_on_every_node)
    return moves_its_pods and bool(workload.claim_specs or workload.shared_claims)


def _why_it_holds(workload: Workload) -> str:
    if workload.can_roll:
        return why_a_rollout_keeps_the_floor(workload)
    return f"{workload.replicas_field}, so it keeps its floor while one pod waits for its volume."


PREDICTION = Prediction(
    scenario=SLOW_VOLUME,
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
