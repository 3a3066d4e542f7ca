"""Why a drain takes a workload below its floor, or cannot finish."""

from chaoskube_faults._inputs.phrases import counted
from chaoskube_faults._kube.model import Workload

from ...audited import NODE_DRAIN
from ...shared_rules import floor, scheduling, volumes
from ...shared_rules.prediction import Prediction
from . import dependencies, eviction, placement


def _why_it_holds(workload: Workload) -> str:
    kept = counted(workload.pods_kept_by_budgets, "pod")
    return (
        f"A drain can finish without taking {workload.title} down, because {eviction.titles_of(workload.budgets)} "
        f"keeps {kept} Ready and lets the others be evicted."
    )


PREDICTION = Prediction(
    incident=NODE_DRAIN,
    applies_to=lambda workload: not workload.is_job and not workload.runs_on_every_node,
    rules=[
        eviction.no_controller,
        eviction.overlapping_budgets,
        eviction.budget_without_a_limit,
        eviction.budget_cannot_count_pods,
        eviction.budget_allows_no_eviction,
        eviction.annotation_blocks_drain,
        eviction.one_replica,
        eviction.budget_below_need,
        scheduling.pods_do_not_fit,
        scheduling.quota_exceeded,
        placement.tied_to_one_node,
        placement.tolerates_cordon,
        placement.spread_blocks_drain,
        placement.volume_for_one_node,
        volumes.claim_shared_with_others,
        placement.pods_share_a_node,
        placement.drains_outrun_replacements,
        dependencies.restarts_with_dependency,
    ],
    why_it_holds=_why_it_holds,
    about_the_program=[dependencies.stays_alive_without_others],
    assumptions=[
        floor.needs_a_quorum,
        placement.nodes_for_a_drain,
        placement.replacements_are_slower,
        scheduling.pods_to_be_near,
        eviction.pods_are_ready,
        eviction.no_job_is_running,
        eviction.autoscaler_drains,
    ],
)
