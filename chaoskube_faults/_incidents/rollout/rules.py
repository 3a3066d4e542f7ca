"""Why a workload falls below its floor, or loses requests, in a rolling update."""

from chaoskube_faults._inputs.phrases import counted
from chaoskube_faults._kube.model import Strategy, Workload

from ..shared_rules.changes import patch
from ..shared_rules.floor import ABOUT_THE_FLOOR, recreate_strategy, rollout_below_floor, why_a_rollout_keeps_the_floor
from ..shared_rules.prediction import Cause, Prediction
from ..shared_rules.scheduling import ROLLOUT_ASSUMPTIONS, ROLLOUT_RULES, node_for_a_claim
from . import starting, stopping
from .assumptions import ABOUT_THE_PROGRAM
from .scenario import ROLLOUT


def replicas_beside_autoscaler(workload: Workload) -> Cause | None:
    autoscaler, written = workload.autoscaler, workload.spec.get("replicas")
    # In a cluster the field is the autoscaler's own.
    if not autoscaler or written is None or workload.is_stored or (autoscaler.scales_to_zero and not written):
        return None
    if written >= min(workload.floor, workload.replicas):
        return None
    reason = (
        f"spec.replicas is {written} beside {autoscaler.title}, so each deployment scales it down to "
        f"{counted(written, 'pod')}, below its floor of {workload.floor}, until the autoscaler scales it up again."
    )
    cost = "The first deployment without it sets 1 replica, unless you first run kubectl apply edit-last-applied."
    change = patch(workload, "replicas", {"spec": {"replicas": None}}, "Remove spec.replicas.", cost)
    return Cause(reason, [change], fails_callers=written < workload.pods_needed)


def singleton_runs_twice(workload: Workload) -> Cause | None:
    # Only a numbered pod, or one that is recreated, is gone before its successor starts.
    overlaps = workload.update.strategy is Strategy.ROLLING and workload.revision_label
    if not workload.facts.singleton or workload.runs_on_every_node or not (overlaps or workload.replicas > 1):
        return None
    why = workload.replicas_field if workload.replicas > 1 else "a rolling update starts a pod before the old has gone"
    advice = "Run one replica with the strategy Recreate and accept the gap, or have the program elect a leader."
    return Cause(f"The fact singleton says that two must never run at once, but {why}.", advice=advice)


def _why_it_holds(workload: Workload) -> str:
    if not workload.routes:
        return why_a_rollout_keeps_the_floor(workload)
    if not stopping.lagging_routes(workload):
        stay = workload.update.old_pods_stay
        return f"{workload.update.explanation}, so old pods run on for {stay} s after their last request."
    route = workload.routes[0]
    container = next((found for found in route.containers if not found.is_sidecar), route.server)
    hook, field = stopping.hook_of(workload, container), f"{container.field}.lifecycle.preStop"
    dropped = f"and {route.service.title} has dropped the pod by then."
    if hook.pause >= stopping.ENOUGH_SECONDS:
        return f"{field} waits {min(hook.pause, workload.pod.grace_seconds):g} s, {dropped}"
    if not hook.is_pause_known:
        return f"{field} runs a hook, which is taken to keep the server up for {stopping.ENOUGH_SECONDS} s."
    return f"By the fact serves-after-sigterm it serves on for {workload.facts.serves_after_sigterm:g} s, {dropped}"


PREDICTION = Prediction(
    scenario=ROLLOUT,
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
