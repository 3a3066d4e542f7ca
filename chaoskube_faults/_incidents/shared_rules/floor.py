"""The rules on why a rollout takes a workload below its floor, and the fixes that give it a pod to spare."""

import re

from chaoskube_faults._inputs.phrases import counted
from chaoskube_faults._kube.model import Budget, Strategy, Workload
from chaoskube_faults._kube.model.workload import REPLACING

from .changes import Change, patch
from .prediction import Cause
from .scheduling import instead_of_a_surge

_SECOND_COPY = "It keeps data, so a second replica needs replication by the application itself. Or accept the gap."
_DATA_STORES = re.compile(
    r"(^|/)(postgres(ql)?|mysql|mariadb|mongo(db)?|redis|valkey|rabbitmq|etcd|elasticsearch|opensearch|minio)([:@]|$)"
)


def recreate_strategy(workload: Workload) -> Cause | None:
    if not workload.can_roll or workload.update.strategy is not Strategy.RECREATE:
        return None
    return _with_a_safe_strategy(
        workload, f"{workload.update.explanation}, so every pod stops before a new one starts."
    )


def rollout_below_floor(workload: Workload) -> Cause | None:
    lowest = workload.lowest_in_rollout
    if not workload.can_roll or workload.update.strategy is Strategy.RECREATE or lowest >= workload.floor:
        return None
    reason = (
        f"{workload.update.explanation}, so a rollout leaves {counted(lowest, 'pod') if lowest else 'no pod'} Ready"
    )
    reason += f", below the {workload.floor} that {workload.budgets[0].title} demands." if lowest else "."
    return _with_a_safe_strategy(workload, reason)


def why_a_rollout_keeps_the_floor(workload: Workload) -> str:
    return f"{workload.update.explanation}, which keeps {counted(workload.lowest_in_rollout, 'pod')} Ready."


def keeps_data(workload: Workload) -> bool:
    """Tell whether a second replica would be a second copy of its data, which no manifest can keep in step."""
    has_a_volume = workload.claim_templates or any(claim.is_for_one_node for claim in workload.shared_claims)
    return bool(has_a_volume or _DATA_STORES.search(workload.pod.containers[0].image))


def with_a_pod_to_spare(workload: Workload, reason: str) -> Cause:
    """Return the cause, with its fix, of a workload that is at its floor with all its pods."""
    if workload.replicas > 1:
        cost = "One pod at a time may be missing."
        return Cause(reason, [one_at_a_time(budget, cost) for budget in workload.blocking_budgets])
    if keeps_data(workload):
        return Cause(reason, advice=_SECOND_COPY)
    cost = "One more replica. The application must be able to run twice at once."
    if autoscaler := workload.autoscaler:
        summary = f"Give {autoscaler.title} {autoscaler.minimum_field}: 2."
        return Cause(reason, [patch(autoscaler, "replicas", {"spec": autoscaler.spec_for_at_least(2)}, summary, cost)])
    return Cause(reason, [patch(workload, "replicas", {"spec": {"replicas": 2}}, "Set spec.replicas: 2.", cost)])


def one_at_a_time(budget: Budget, cost: str) -> Change:
    is_quoted = isinstance(budget.spec.get("maxUnavailable"), str)
    spec = (REPLACING | budget.spec if is_quoted else {"minAvailable": None}) | {"maxUnavailable": 1}
    return patch(budget, "budget", {"spec": spec}, f"Give {budget.title} maxUnavailable: 1.", cost)


def _with_a_safe_strategy(workload: Workload, reason: str) -> Cause:
    limits = {"maxUnavailable": 0, "maxSurge": 1}
    cost = "A slower rollout, with room for one more pod. Two versions run side by side meanwhile."
    if workload.runs_on_every_node and workload.replicas > workload.floor:
        limits, cost = {"maxUnavailable": 1}, "A slower rollout."
    if not workload.limits_field:
        return with_a_pod_to_spare(workload, reason)
    if keeps_data(workload):
        return Cause(reason, advice=_SECOND_COPY)
    if "maxSurge" in limits and (instead := instead_of_a_surge(workload, reason)):
        return instead
    summary = f"Roll out with {' and '.join(f'{key}: {value}' for key, value in limits.items())}."
    return Cause(reason, [patch(workload, "strategy", {"spec": workload.spec_for_update(limits)}, summary, cost)])
