"""Why a pod's stop is cut short by an overflow, or outlasts a drain's patience."""

import math

from chaoskube_faults._kube import Json
from chaoskube_faults._kube.model import Workload
from chaoskube_faults._kube.model.pods import DEFAULT_GRACE_SECONDS
from chaoskube_faults.termination._overflow import explain, overflows

from ..shared_rules.changes import Change, patch_pods
from ..shared_rules.prediction import Cause, Prediction
from .scenario import DRAIN_PATIENCE, LONG_GRACE

_AMPLE_GRACE = 300
_AMPLE_SLEEP = _AMPLE_GRACE - DEFAULT_GRACE_SECONDS


def grace_period_overflows(workload: Workload) -> Cause | None:
    if not overflows(grace := workload.pod.grace_seconds):
        return None
    return Cause(f"{_field(workload)} overflows: {explain(grace)}", [_ample_grace(workload)])


def stop_outlasts_drain(workload: Workload) -> Cause | None:
    if workload.is_job or workload.pod.grace_seconds <= DRAIN_PATIENCE:
        return None
    container = max(workload.pod.running_containers, key=lambda found: found.pre_stop_hook.seconds)
    seconds, serves_on = container.pre_stop_hook.seconds, workload.facts.serves_after_sigterm or 0
    if seconds > DRAIN_PATIENCE:
        reason = (
            f"{container.field}.lifecycle.preStop {'never ends' if math.isinf(seconds) else f'waits {seconds:g} s'}"
        )
    elif seconds + serves_on > DRAIN_PATIENCE:
        reason = f"By the fact serves-after-sigterm its stop takes {seconds + serves_on:g} s,"
    else:
        return None
    reason += f" and {_field(workload)} allows it. A drain as a rule waits {DRAIN_PATIENCE} s."
    if seconds > _AMPLE_SLEEP and "sleep" not in container.pre_stop:
        # A shorter grace period alone would end the hook early, and leave the program 2 s to stop.
        advice = f"Shorten the preStop hook of {container.name} to {_AMPLE_SLEEP} s or less."
        return Cause(reason, advice=advice)
    return Cause(reason, [_ample_grace(workload)])


def stops_in_time(workload: Workload) -> str | None:
    if workload.is_job or workload.pod.grace_seconds <= DRAIN_PATIENCE or stop_outlasts_drain(workload):
        return None
    if overflows(workload.pod.grace_seconds):
        return None
    if unknown := [found for found in workload.pod.running_containers if not found.pre_stop_hook.is_known]:
        return (
            f"The preStop hook of {unknown[0].name} ends, and the program exits, within {DRAIN_PATIENCE} s. "
            "The hook's text does not tell how long it runs."
        )
    if workload.facts.serves_after_sigterm is None:
        return f"The program exits within {DRAIN_PATIENCE} s of SIGTERM. If not, state serves-after-sigterm."
    return None


def _ample_grace(workload: Workload) -> Change:
    fields: Json = {"terminationGracePeriodSeconds": _AMPLE_GRACE}
    summary = f"Set terminationGracePeriodSeconds: {_AMPLE_GRACE}."
    for container in workload.pod.running_containers:
        # The API server refuses a sleep that is longer than the grace period.
        if container.pre_stop.get("sleep", {}).get("seconds", 0) > _AMPLE_SLEEP:
            shorter = {"name": container.name, "lifecycle": {"preStop": {"sleep": {"seconds": _AMPLE_SLEEP}}}}
            fields.setdefault(container.listed_in, []).append(shorter)
            summary += f" Shorten the preStop sleep of {container.name} to {_AMPLE_SLEEP} s."
    cost = f"Work that is still under way after {_AMPLE_GRACE} s is cut off."
    return patch_pods(workload, "grace", fields, summary, cost)


def _field(workload: Workload) -> str:
    return f"{workload.pod.field}.terminationGracePeriodSeconds"


def _applies_to(workload: Workload) -> bool:
    grace = workload.pod.grace_seconds
    return overflows(grace) if workload.is_job else grace > DEFAULT_GRACE_SECONDS


def _why_it_holds(workload: Workload) -> str:
    field, grace = _field(workload), workload.pod.grace_seconds
    if grace > DRAIN_PATIENCE:
        return f"{field} is {grace}, but no hook is known to wait {DRAIN_PATIENCE} s."
    return f"{field} is {grace}, within the {DRAIN_PATIENCE} s that a drain as a rule waits."


PREDICTION = Prediction(
    scenario=LONG_GRACE,
    applies_to=_applies_to,
    rules=[grace_period_overflows, stop_outlasts_drain],
    why_it_holds=_why_it_holds,
    about_the_program=[stops_in_time],
)
