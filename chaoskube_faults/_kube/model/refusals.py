"""The API server's checks on the fields that a fix may set, so that no fix is offered that it would refuse."""

from collections.abc import Iterator

from chaoskube_shared import objects

from .budgets import Budget
from .workload import Workload

_HANDLERS = {"exec", "httpGet", "tcpSocket", "sleep"}


def refusals_of_workload(workload: Workload) -> Iterator[str]:
    for container in workload.pod.all_containers:
        if len(container.pre_stop.keys() & _HANDLERS) > 1:
            yield f"{container.field}.lifecycle.preStop may have only one handler"
        if container.pre_stop.get("sleep", {}).get("seconds", 0) > workload.pod.grace_seconds:
            yield f"{container.field}.lifecycle.preStop may not sleep for longer than the grace period"
    if workload.has_progress_deadline and workload.progress_deadline <= workload.spec.get("minReadySeconds", 0):
        yield "spec.progressDeadlineSeconds must be greater than spec.minReadySeconds"
    limits = objects.field_at(workload.raw, workload.limits_field.split(".")) if workload.limits_field else None
    if limits:
        defaults = {"maxUnavailable": 1, "maxSurge": 0 if workload.runs_on_every_node else 1}
        allowed = [key for key, default in defaults.items() if limits.get(key, default) not in (0, "0%")]
        if not allowed:
            yield f"{workload.limits_field} may not have both maxUnavailable and maxSurge at 0"
        if len(allowed) > 1 and workload.runs_on_every_node:
            yield f"{workload.limits_field} may have only one of maxUnavailable and maxSurge above 0"


def refusals_of_budget(budget: Budget) -> Iterator[str]:
    if "minAvailable" in budget.spec and "maxUnavailable" in budget.spec:
        yield f"{budget.title} may have only one of minAvailable and maxUnavailable"
