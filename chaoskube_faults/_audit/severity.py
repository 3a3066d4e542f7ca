"""Rates a finding that breaks, by what its causes do and by who notices. docs/causes.md has the rules."""

from collections.abc import Mapping
from typing import NamedTuple

from chaoskube_faults._incidents.shared_rules.prediction import Cause
from chaoskube_faults._kube.model import Workload

from .audience import audience_of, runs_only_at_uninstall
from .findings import SEVERITIES, Severity

# A cause that is in none of these is rated by its `fails_callers`, and without that is medium.
_BLOCK_DRAINS = {
    *("budget-allows-no-eviction", "budget-without-a-limit", "budget-cannot-count-pods", "overlapping-budgets"),
    *("annotation-blocks-drain", "tolerates-cordon", "spread-blocks-drain", "stop-outlasts-drain"),
}
_BLOCK_ADMISSION = {"webhook-blocks-itself", "webhook-fails-closed", "webhook-timeouts-add-up"}
_KEEP_A_LOST_POD_AWAY = {
    *("pull-policy-always", "image-volume-always-pulled", "claim-shared-with-others", "quota-exceeded"),
    *("no-controller", "tied-to-one-node", "injection-skipped"),
}


class Rating(NamedTuple):
    severity: Severity
    reason: str


def rating_of(workload: Workload, causes: Mapping[str, Cause]) -> Rating:
    """Return the rating of the worst cause."""
    return worst(*(_of_cause(workload, name, cause) for name, cause in causes.items()))


def rating_of_unexplained(workload: Workload, incident: str) -> Rating:
    """Rate a break that only a replay saw, as the worst that its incident can do to this workload."""
    audience = audience_of(workload)
    if audience.severity == "high":
        return Rating(*audience)
    may_block = incident in ("node-drain", "long-grace", "webhook-outage")
    return Rating("high" if may_block else "medium", "No rule foresaw what the replay saw, so the worst is assumed.")


def worst(*ratings: Rating) -> Rating:
    return min(ratings, key=lambda rating: SEVERITIES.index(rating.severity))


def _of_cause(workload: Workload, name: str, cause: Cause) -> Rating:
    audience = Rating(*audience_of(workload))
    if runs_only_at_uninstall(workload):
        return audience
    if workload.is_job and "jobTemplate" in workload.spec and name != "grace-period-overflows":
        return Rating("low", "It runs on a schedule, so only background work waits.")
    if name in _BLOCK_DRAINS:
        return Rating("high", "It holds up the drain of a node.")
    if name in _BLOCK_ADMISSION:
        return Rating("high", "The API server admits none of its pods.")
    if name in _KEEP_A_LOST_POD_AWAY:
        has_none_to_spare = workload.replicas <= workload.pods_needed
        stuck = Rating("medium", "A pod that it loses does not come back as it was.")
        return worst(stuck, audience) if cause.fails_callers or has_none_to_spare else stuck
    below_budget = Rating("medium", "It falls below its budget.")
    if cause.fails_callers:
        return worst(audience, below_budget) if workload.pods_kept_by_budgets else audience
    if name in ("rollout-below-floor", "replicas-beside-autoscaler", "no-pod-to-spare"):
        return below_budget
    return Rating("medium", "Its own rollout or recovery goes wrong.")
