"""Finds the workloads whose findings a change to one object can alter. All of it is pure."""

from collections.abc import Iterator

from chaoskube_faults._kube import kube
from chaoskube_faults._kube.model import Application, Budget, Identity, Workload


def is_cluster_wide(changed: Identity) -> bool:
    return changed.kind in (kube.MUTATING.kind, kube.VALIDATING.kind)


def reached_by(changed: Identity, before: Application, after: Application) -> Iterator[Identity]:
    if is_cluster_wide(changed):
        yield from (workload.identity for workload in before.workloads)
    elif changed.kind == kube.BUDGETS.kind:
        for application in (before, after):
            if item := application.item(changed):
                yield from (one.identity for one in application.selected_by(changed.namespace, Budget(item).selector))
    else:
        for old in before.workloads_shaped_by(changed):
            yield old.identity
            if new := after.workload(old.identity):
                yield from (other.identity for other in _neighbours(old, new))


def _neighbours(old: Workload, new: Workload) -> Iterator[Workload]:
    """Yield the other workloads that can feel the difference between two versions of a workload."""
    if old.replicas != new.replicas:
        for budget in new.budgets:
            yield from new.others_under(budget)
