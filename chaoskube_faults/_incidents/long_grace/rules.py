"""Why a pod's stop is cut short by an overflow, or outlasts a drain's patience."""

import math

from chaoskube_faults._kube import Json
from chaoskube_faults._kube.model import Workload
from chaoskube_faults._kube.model.pods import DEFAULT_GRACE_SECONDS
from chaoskube_faults.termination._overflow import explain, overflows

from ..audited import DRAIN_PATIENCE, LONG_GRACE
from ..shared_rules.changes import Change, patch_pods
from ..shared_rules.prediction import Cause, Prediction
from ..shared_rules.words import annotate, why_it_serves_on

_AMPLE_GRACE = 300
_AMPLE_SLEEP = _AMPLE_GRACE - DEFAULT_GRACE_SECONDS


def grace_period_overflows(workload: Workload) -> Cause | None:
    if not overflows(grace := workload.pod.grace_seconds):
        return None
    reason = (
        f"The pods of {workload.title} do not get the grace period that their manifest asks for "
        f"({_field(workload)} overflows). {explain(grace)}"
    )
    return Cause(reason, [_ample_grace(workload)])


def stop_outlasts_drain(workload: Workload) -> Cause | None:
    if workload.is_job or workload.pod.grace_seconds <= DRAIN_PATIENCE:
        return None
    container = max(workload.pod.running_containers, key=lambda found: found.pre_stop_hook.seconds)
    seconds, serves_on = container.pre_stop_hook.seconds, workload.facts.serves_after_sigterm or 0
    if seconds > DRAIN_PATIENCE:
        lasts = "never ends" if math.isinf(seconds) else f"waits {seconds:g} s"
        why = f"{container.field}.lifecycle.preStop {lasts}"
    elif seconds + serves_on > DRAIN_PATIENCE:
        why = f"It takes {seconds + serves_on:g} s to exit ({why_it_serves_on(workload)})"
    else:
        return None
    reason = (
        f"A pod of {workload.title} holds up the drain of its node for longer than the {DRAIN_PATIENCE} s that drains "
        f"usually wait. {why}, and its grace period of {workload.pod.grace_seconds} s allows that ({_field(workload)})."
    )
    if seconds > _AMPLE_SLEEP and "sleep" not in container.pre_stop:
        # A shorter grace period alone would end the hook early, and leave the program 2 s to stop.
        advice = (
            f"Shorten the preStop hook of the container {container.name} in {workload.title} to {_AMPLE_SLEEP} s or "
            "less, so that a node drain does not time out."
        )
        return Cause(reason, advice=advice)
    return Cause(reason, [_ample_grace(workload)])


def stops_in_time(workload: Workload) -> str | None:
    if workload.is_job or workload.pod.grace_seconds <= DRAIN_PATIENCE or stop_outlasts_drain(workload):
        return None
    if overflows(workload.pod.grace_seconds):
        return None
    if unknown := [found for found in workload.pod.running_containers if not found.pre_stop_hook.is_known]:
        return (
            f"The preStop hook of the container {unknown[0].name} in {workload.title} ends, and the program exits, "
            f"within the {DRAIN_PATIENCE} s that drains usually wait. The manifest does not tell how long it runs."
        )
    if workload.facts.serves_after_sigterm is None:
        return (
            f"The program in {workload.title} exits within {DRAIN_PATIENCE} s of SIGTERM, which is how long drains "
            f"usually wait. If it takes longer, say 20 minutes, {annotate('serves-after-sigterm', '20m')}."
        )
    return None


def _ample_grace(workload: Workload) -> Change:
    fields: Json = {"terminationGracePeriodSeconds": _AMPLE_GRACE}
    summary = f"Set terminationGracePeriodSeconds: {_AMPLE_GRACE} on the pods of {workload.title}."
    for container in workload.pod.running_containers:
        # The API server refuses a sleep that is longer than the grace period.
        if container.pre_stop.get("sleep", {}).get("seconds", 0) > _AMPLE_SLEEP:
            shorter = {"name": container.name, "lifecycle": {"preStop": {"sleep": {"seconds": _AMPLE_SLEEP}}}}
            fields.setdefault(container.listed_in, []).append(shorter)
            summary += f" Shorten the preStop sleep of the container {container.name} to {_AMPLE_SLEEP} s."
    cost = f"A pod that is still working {_AMPLE_GRACE} s after it is told to stop is killed, and that work is cut off."
    return patch_pods(workload, "grace", fields, summary, cost)


def _field(workload: Workload) -> str:
    return f"{workload.pod.field}.terminationGracePeriodSeconds"


def _applies_to(workload: Workload) -> bool:
    grace = workload.pod.grace_seconds
    return overflows(grace) if workload.is_job else grace > DEFAULT_GRACE_SECONDS


def _why_it_holds(workload: Workload) -> str:
    field, grace = _field(workload), workload.pod.grace_seconds
    if grace > DRAIN_PATIENCE:
        return (
            f"A pod of {workload.title} is not expected to hold up a drain. Its grace period is long ({field} is "
            f"{grace}), but no preStop hook is known to wait for the {DRAIN_PATIENCE} s that drains usually allow."
        )
    return (
        f"A pod of {workload.title} always stops within the {DRAIN_PATIENCE} s that drains usually wait ({field} is "
        f"{grace})."
    )


PREDICTION = Prediction(
    incident=LONG_GRACE,
    applies_to=_applies_to,
    rules=[grace_period_overflows, stop_outlasts_drain],
    why_it_holds=_why_it_holds,
    about_the_program=[stops_in_time],
)
