"""Splits workloads into groups that each fit one sandbox. It is pure."""

from collections.abc import Sequence

from chaoskube_faults._kube.model import Identity, Workload

MAX_PODS = 60
_MAX_WORKLOADS = 40
_MAX_NAMESPACES = 8  # a replay may have two faults in each


def pods_of(workloads: Sequence[Workload]) -> int:
    return sum(workload.replicas for workload in workloads if not workload.is_job)


def fits(workloads: Sequence[Workload]) -> bool:
    namespaces = {workload.ns for workload in workloads}
    return pods_of(workloads) <= MAX_PODS and len(workloads) <= _MAX_WORKLOADS and len(namespaces) <= _MAX_NAMESPACES


def with_neighbours(workload: Workload) -> list[Workload]:
    """Return the workload and those that share a budget with it."""
    return [workload, *(other for budget in workload.budgets for other in workload.others_under(budget))]


def batches_of(workloads: Sequence[Workload]) -> list[list[Workload]]:
    """Keep neighbours together. A workload that fits no sandbox is a batch of its own."""
    groups: dict[Identity, list[Workload]] = {}
    for workload in workloads:
        groups.setdefault(min(one.identity for one in with_neighbours(workload)), []).append(workload)
    batches: list[list[Workload]] = []
    for group in groups.values():
        if batches and fits(batches[-1] + group):
            batches[-1] += group
        else:
            batches.append(group)
    return batches
