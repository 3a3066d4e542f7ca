"""Why a workload gets no pod, or falls below its floor, while its registry fails."""

from chaoskube_faults._kube import Json
from chaoskube_faults._kube.model import Workload

from ..shared_rules.changes import patch_pods
from ..shared_rules.floor import recreate_strategy, rollout_below_floor, why_a_rollout_keeps_the_floor
from ..shared_rules.prediction import Cause, Prediction
from ..shared_steps.registry import pulling_containers
from .scenario import REGISTRY_OUTAGE


def pull_policy_always(workload: Workload) -> Cause | None:
    if not (asking := [container for container in workload.pod.all_containers if container.pull_policy == "Always"]):
        return None
    why = "is Always" if "imagePullPolicy" in asking[0].raw else f"defaults to Always for {asking[0].image}"
    cached_first: Json = {}
    for container in asking:
        entry = {"name": container.name, "imagePullPolicy": "IfNotPresent"}
        cached_first.setdefault(container.listed_in, []).append(entry)
    cost = "A tag that is pushed again is not pulled again, so give each release a tag or digest of its own."
    return Cause(
        f"{asking[0].field}.imagePullPolicy {why}, so no pod starts from a cached image.",
        [patch_pods(workload, "pull-policy", cached_first, "Use imagePullPolicy: IfNotPresent.", cost)],
    )


def _why_it_holds(workload: Workload) -> str:
    cached = "imagePullPolicy lets a pod start from a cached image."
    return f"{cached} {why_a_rollout_keeps_the_floor(workload)}" if workload.can_roll else cached


PREDICTION = Prediction(
    scenario=REGISTRY_OUTAGE,
    applies_to=lambda workload: bool(pulling_containers(workload)),
    rules=[pull_policy_always, recreate_strategy, rollout_below_floor],
    why_it_holds=_why_it_holds,
)
