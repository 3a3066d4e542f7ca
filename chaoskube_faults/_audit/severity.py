"""Rates a finding that breaks, by what its causes do and by who notices. docs/audit.md has the rules."""

from collections.abc import Mapping

from chaoskube_faults._incidents.shared_rules.prediction import Cause
from chaoskube_faults._kube.model import Workload

from .audience import Rating, rating_of_a_gap
from .findings import SEVERITIES

# A cause that is in none of these is rated by its `fails_callers`, and without that is medium.
_BLOCK_DRAINS = {
    *("budget-allows-no-eviction", "budget-without-a-limit", "budget-cannot-count-pods", "overlapping-budgets"),
    *("annotation-blocks-drain", "tolerates-cordon", "spread-blocks-drain", "stop-outlasts-drain"),
}
_BLOCK_ADMISSION = {"webhook-blocks-itself", "webhook-fails-closed", "webhook-timeouts-add-up"}
_BELOW_THE_BUDGET = {
    *("rollout-below-floor", "replicas-beside-autoscaler", "no-pod-to-spare"),
    *("pods-share-a-zone", "no-zone-to-spare"),
}
_KEEP_A_LOST_POD_AWAY = {
    *("pull-policy-always", "image-volume-always-pulled", "claim-shared-with-others", "quota-exceeded"),
    *("no-controller", "tied-to-one-node", "injection-skipped"),
}


def rating_of(workload: Workload, causes: Mapping[str, Cause]) -> Rating:
    """Return the rating of the worst cause."""
    gap = rating_of_a_gap(workload)
    return worst(*(_of_cause(workload, gap, name, cause) for name, cause in causes.items()))


def rating_of_unexplained(workload: Workload, incident: str) -> Rating:
    """Rate a break that only a replay saw, as the worst that its incident can do to this workload."""
    if (gap := rating_of_a_gap(workload)).severity == "high":
        return gap
    may_block = incident in ("node-drain", "long-grace", "webhook-outage")
    return Rating(
        "high" if may_block else "medium",
        "The workload broke in the sandbox for a reason that the manifests do not show, so the worst is assumed.",
    )


def worst(*ratings: Rating) -> Rating:
    return min(ratings, key=lambda rating: SEVERITIES.index(rating.severity))


def _of_cause(workload: Workload, gap: Rating, name: str, cause: Cause) -> Rating:
    if name == "grace-period-overflows":
        return Rating("medium", "The workload's pods do not get the grace period that their manifest asks for.")
    if workload.is_job:
        return gap
    if name in _BLOCK_DRAINS:
        return Rating("high", "The workload blocks or delays a node drain, and so a cluster upgrade.")
    if name in _BLOCK_ADMISSION:
        return Rating("high", "The API server refuses to create the workload's pods.")
    if name in _KEEP_A_LOST_POD_AWAY:
        has_none_to_spare = workload.replicas <= workload.pods_needed
        stuck = Rating("medium", "If the workload loses a pod, that pod gets no working replacement.")
        return worst(stuck, gap) if cause.fails_callers or has_none_to_spare else stuck
    below_budget = Rating("medium", "The workload has fewer Ready pods than its PodDisruptionBudget asks for.")
    if cause.fails_callers:
        return worst(gap, below_budget) if workload.pods_kept_by_budgets else gap
    if name in _BELOW_THE_BUDGET:
        return below_budget
    return Rating(
        "medium",
        "The workload's own rollout or recovery gets stuck or fails, but its clients are not expected to get errors.",
    )
