"""Finds the workloads whose findings a change to one object can alter. All of it is pure."""

from collections.abc import Iterator
from functools import lru_cache

from chaoskube_faults._incidents.shared_rules.room import surge_needed
from chaoskube_faults._inputs.selectors import EVERYTHING
from chaoskube_faults._kube import kube
from chaoskube_faults._kube.model import Application, Budget, Identity, Workload
from chaoskube_faults._kube.model.workload import Surroundings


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
        rivals = new.application.neighbours.rivals_of(new.identity).values()
        yield from filter(None, map(new.application.workload, set[Identity]().union(*rivals)))
        yield from _first_to_lose_quota(old.application, old.ns)


@lru_cache(maxsize=1)  # fixes come namespace by namespace
def _first_to_lose_quota(application: Surroundings, ns: str) -> list[Workload]:
    """Return, for each limit of a quota, the workload with the largest surge that fits. It stands for the rest."""
    found = []
    for quota in application.neighbours.quotas_in(ns):
        used = application.used_of(quota)
        charges = {one: quota.charge_for(one.pod) for one in application.selected_by(ns, EVERYTHING) if not one.is_job}
        for name, hard in quota.hard.items():
            needs = {one: charge[name] * surge_needed(one) for one, charge in charges.items() if name in charge}
            fitting = [one for one, need in needs.items() if one.replicas and used[name] + need <= hard]
            found += sorted(fitting, key=needs.__getitem__)[-1:]
    return found
