"""Why a workload falls below its floor, or loses requests, in a rolling update."""

from chaoskube_faults._kube.model import Service, Workload
from chaoskube_faults._kube.model.pods import DEFAULT_GRACE_SECONDS
from chaoskube_faults.traffic._advice import MARGIN_SECONDS

from ..shared_rules.changes import patch_pods
from ..shared_rules.floor import recreate_strategy, rollout_below_floor, why_a_rollout_keeps_the_floor
from ..shared_rules.prediction import Cause, Prediction
from ..shared_rules.scheduling import ROLLOUT_ASSUMPTIONS, ROLLOUT_RULES, node_for_a_claim
from .scenario import ENOUGH_SECONDS, LAG, ROLLOUT, own_service

_PAUSE = LAG + MARGIN_SECONDS


def short_grace_period(workload: Workload) -> Cause | None:
    if not (service := _lagging_service(workload)) or (grace := workload.pod.grace_seconds) >= ENOUGH_SECONDS:
        return None
    reason = f"{workload.pod.field}.terminationGracePeriodSeconds is {grace}, "
    reason += f"so a pod is killed while {service.title} still uses it."
    longer = {"terminationGracePeriodSeconds": DEFAULT_GRACE_SECONDS}
    summary, cost = "Set terminationGracePeriodSeconds: 30.", "A pod may take 30 s to stop."
    return Cause(reason, [patch_pods(workload, "grace", longer, summary, cost)])


def no_pre_stop_pause(workload: Workload) -> Cause | None:
    if not (service := _lagging_service(workload)):
        return None
    container = service.serving_container(workload.pod)
    if (pause := container.pre_stop_seconds) is None or pause >= ENOUGH_SECONDS:
        return None
    reason = (
        f"{container.field}.lifecycle.preStop {f'waits only {pause:g} s' if pause else 'is not set'}, so "
        f"{service.title} sends requests to a pod that has been told to stop. They fail, unless the server itself "
        "keeps serving after SIGTERM."
    )
    if "exec" in container.pre_stop:
        return Cause(reason, advice=f"Have that hook's command sleep for {_PAUSE} s.")
    hooked = {"containers": [{"name": container.name, "lifecycle": {"preStop": {"sleep": {"seconds": _PAUSE}}}}]}
    longer = {"terminationGracePeriodSeconds": DEFAULT_GRACE_SECONDS} if workload.pod.grace_seconds <= _PAUSE else {}
    summary, cost = f"Add a preStop pause of {_PAUSE} s.", f"Each pod stops {_PAUSE} s later."
    return Cause(reason, [patch_pods(workload, "pre-stop", hooked | longer, summary, cost)])


def _lagging_service(workload: Workload) -> Service | None:
    """Return the Service that may still use a pod when that is told to stop."""
    return own_service(workload) if workload.update.old_pods_stay < ENOUGH_SECONDS else None


def _why_it_holds(workload: Workload) -> str:
    if not (service := own_service(workload)):
        return why_a_rollout_keeps_the_floor(workload)
    if not _lagging_service(workload):
        stay = workload.update.old_pods_stay
        return f"{workload.update.explanation}, so old pods run on for {stay} s after their last request."
    container = service.serving_container(workload.pod)
    field = f"{container.field}.lifecycle.preStop"
    if (pause := container.pre_stop_seconds) is None:
        return f"{field} runs a hook, which is taken to keep the server up for {ENOUGH_SECONDS} s."
    return f"{field} waits {pause:g} s, and {service.title} has dropped the pod by then."


PREDICTION = Prediction(
    scenario=ROLLOUT,
    applies_to=lambda workload: workload.can_roll,
    rules=[recreate_strategy, rollout_below_floor, short_grace_period, no_pre_stop_pause, *ROLLOUT_RULES],
    assumptions=[*ROLLOUT_ASSUMPTIONS, node_for_a_claim],
    why_it_holds=_why_it_holds,
)
