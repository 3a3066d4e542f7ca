"""Why a pod's stop is cut short by an overflow, or outlasts a drain's patience."""

from chaoskube_faults._kube.model import Workload
from chaoskube_faults._kube.model.pods import DEFAULT_GRACE_SECONDS
from chaoskube_faults.termination._overflow import explain, overflows

from ..shared_rules.changes import Change, patch_pods
from ..shared_rules.prediction import Cause, Prediction
from .scenario import DRAIN_PATIENCE, LONG_GRACE, longest_hook

_AMPLE_GRACE = 300
_AMPLE_SLEEP = _AMPLE_GRACE - DEFAULT_GRACE_SECONDS


def grace_period_overflows(workload: Workload) -> Cause | None:
    if not overflows(grace := workload.pod.grace_seconds):
        return None
    return Cause(f"{_field(workload)} overflows: {explain(grace)}", [_ample_grace(workload)])


def stop_outlasts_drain(workload: Workload) -> Cause | None:
    pause, container = longest_hook(workload)
    if workload.is_job or min(pause, workload.pod.grace_seconds) <= DRAIN_PATIENCE:
        return None
    reason = f"{container.field}.lifecycle.preStop waits {pause:g} s and {_field(workload)} allows it. "
    return Cause(f"{reason}A drain as a rule waits {DRAIN_PATIENCE} s.", [_ample_grace(workload)])


def _ample_grace(workload: Workload) -> Change:
    # The API server refuses a sleep that is longer than the grace period.
    shorter = [
        {"name": container.name, "lifecycle": {"preStop": {"sleep": {"seconds": _AMPLE_SLEEP}}}}
        for container in workload.pod.containers
        if container.pre_stop.get("sleep", {}).get("seconds", 0) > _AMPLE_SLEEP
    ]
    fields = {"terminationGracePeriodSeconds": _AMPLE_GRACE} | ({"containers": shorter} if shorter else {})
    cost = f"Work that is still under way after {_AMPLE_GRACE} s is cut off."
    return patch_pods(workload, "grace", fields, f"Set terminationGracePeriodSeconds: {_AMPLE_GRACE}.", cost)


def _field(workload: Workload) -> str:
    return f"{workload.pod.field}.terminationGracePeriodSeconds"


def _applies_to(workload: Workload) -> bool:
    grace = workload.pod.grace_seconds
    return overflows(grace) if workload.is_job else grace > DEFAULT_GRACE_SECONDS


def _why_it_holds(workload: Workload) -> str:
    field, grace = _field(workload), workload.pod.grace_seconds
    if grace > DRAIN_PATIENCE:
        return f"{field} is {grace}, but no hook waits {DRAIN_PATIENCE} s. That holds if it exits on SIGTERM."
    return f"{field} is {grace}, within the {DRAIN_PATIENCE} s that a drain as a rule waits."


PREDICTION = Prediction(
    scenario=LONG_GRACE,
    applies_to=_applies_to,
    rules=[grace_period_overflows, stop_outlasts_drain],
    why_it_holds=_why_it_holds,
)
