"""Why a workload falls below its floor, or loses requests, in a rolling update."""

from chaoskube_faults._kube.model import Strategy, Workload

from ..audited import ROLLOUT
from ..shared_rules.changes import patch
from ..shared_rules.floor import ABOUT_THE_FLOOR, recreate_strategy, rollout_below_floor, why_a_rollout_keeps_the_floor
from ..shared_rules.prediction import Cause, Prediction
from ..shared_rules.scheduling import ROLLOUT_ASSUMPTIONS, ROLLOUT_RULES, node_for_a_claim
from ..shared_rules.words import declared, too_few_pods, why_it_serves_on
from . import starting, stopping
from .assumptions import ABOUT_THE_PROGRAM


def replicas_beside_autoscaler(workload: Workload) -> Cause | None:
    autoscaler, written = workload.autoscaler, workload.spec.get("replicas")
    # In a cluster the field is the autoscaler's own.
    if not autoscaler or written is None or workload.is_stored or (autoscaler.scales_to_zero and not written):
        return None
    if written >= min(workload.floor, workload.replicas):
        return None
    reason = (
        f"Each time its manifest is applied, {workload.title} drops to {too_few_pods(workload, written)}, until "
        f"{autoscaler.title} scales it up again. The manifest overwrites the autoscaler's count (spec.replicas is "
        f"{written})."
    )
    summary = f"Remove spec.replicas from {workload.title}, so that only its autoscaler sets the number of pods."
    cost = (
        "The first apply without spec.replicas scales the workload to 1 pod, once. To avoid that, first remove the "
        "field with kubectl apply edit-last-applied."
    )
    change = patch(workload, "replicas", {"spec": {"replicas": None}}, summary, cost)
    return Cause(reason, [change], fails_callers=written < workload.pods_needed)


def singleton_runs_twice(workload: Workload) -> Cause | None:
    # Only a numbered pod, or one that is recreated, is gone before its successor starts.
    overlaps = workload.update.strategy is Strategy.ROLLING and workload.revision_label
    if not workload.facts.singleton or workload.runs_on_every_node or not (overlaps or workload.replicas > 1):
        return None
    why = "its rolling update starts the new pod before the old one has gone"
    if workload.replicas > 1:
        why = f"it has several replicas ({workload.replicas_field})"
    advice = (
        f"Give {workload.title} one replica and the strategy Recreate, which means a short outage in each rollout. "
        "Or add leader election to the program, so that only one pod is active."
    )
    reason = f"{workload.title} must never run two pods at once ({declared('singleton')}), but it does, because {why}."
    return Cause(reason, advice=advice)


def _why_it_holds(workload: Workload) -> str:
    if not workload.routes:
        return why_a_rollout_keeps_the_floor(workload)
    route = workload.routes[0]
    holds = f"A rollout of {workload.title} loses no request."
    if not stopping.lagging_routes(workload):
        return (
            f"{holds} Its old pods keep running for {workload.update.old_pods_stay} s after traffic has moved to the "
            f"new ones ({workload.update.explanation})."
        )
    container = next((found for found in route.containers if not found.is_sidecar), route.server)
    hook, field = stopping.hook_of(workload, container), f"{container.field}.lifecycle.preStop"
    enough = f"long enough for {route.service.title} to stop sending it requests"
    if hook.pause >= stopping.ENOUGH_SECONDS:
        pause = min(hook.pause, workload.pod.grace_seconds)
        return f"{holds} A pod that is stopping first waits {pause:g} s, {enough} ({field})."
    if not hook.is_pause_known:
        return f"{holds} A pod that is stopping first runs a hook, which is assumed to last {enough} ({field})."
    seconds, source = (workload.facts.serves_after_sigterm or 0) + hook.pause, why_it_serves_on(workload)
    return f"{holds} A pod that is stopping keeps serving for {seconds:g} s, {enough} ({source})."


PREDICTION = Prediction(
    incident=ROLLOUT,
    applies_to=lambda workload: workload.can_roll,
    rules=[
        recreate_strategy,
        rollout_below_floor,
        replicas_beside_autoscaler,
        singleton_runs_twice,
        starting.killed_while_starting,
        starting.no_readiness_probe,
        stopping.publishes_not_ready_pods,
        stopping.short_grace_period,
        stopping.no_pre_stop_pause,
        stopping.pause_shorter_than_requests,
        stopping.requests_cut_off,
        *ROLLOUT_RULES,
    ],
    why_it_holds=_why_it_holds,
    about_the_program=ABOUT_THE_PROGRAM,
    assumptions=[*ABOUT_THE_FLOOR, *ROLLOUT_ASSUMPTIONS, node_for_a_claim],
)
