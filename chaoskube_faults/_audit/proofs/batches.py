"""Splits workloads into groups that each fit one sandbox. It is pure."""

from collections.abc import Callable, Iterable, Sequence

from chaoskube_faults._incidents.shared_steps.neighbours import are_neighbours, may_select, required_terms
from chaoskube_faults._kube.model import Service, Workload

MAX_PODS = 60
_MAX_WORKLOADS = 40
_MAX_NAMESPACES = 12  # a replay may run a proxy for each

type Group = list[Workload]  # each is a neighbour of another one in it


def pods_of(workloads: Iterable[Workload]) -> int:
    return sum(workload.replicas for workload in workloads if not workload.is_job)


def fits(workloads: Sequence[Workload]) -> bool:
    namespaces = {workload.ns for workload in workloads}
    return pods_of(workloads) <= MAX_PODS and len(workloads) <= _MAX_WORKLOADS and len(namespaces) <= _MAX_NAMESPACES


def stated_needs(workload: Workload) -> list[Service]:
    """Return the Services of its fact `needs` that a stand-in can call: those with an address and with pods."""
    stated = workload.needs if workload.facts.needs and not workload.is_job else []
    return [service for service in stated if service.tcp_ports and not service.is_headless and workload.behind(service)]


def needs_by_its_facts(caller: Workload, other: Workload) -> bool:
    return any(other in caller.behind(service) for service in stated_needs(caller))


def _must_run_beside(one: Workload, other: Workload) -> bool:
    """Tell whether its pods are scheduled only beside the other's. A Job is no neighbour, and may need that too."""
    return any(may_select(term, one, other) for term in required_terms(one, "podAffinity"))


def _are_linked(one: Workload, other: Workload) -> bool:
    return are_neighbours(one, other) or _must_run_beside(one, other) or _must_run_beside(other, one)


def are_related_by_facts(one: Workload, other: Workload) -> bool:
    """Tell whether they are neighbours, or one is stated to need the other. That matters to stand-ins."""
    return _are_linked(one, other) or needs_by_its_facts(one, other) or needs_by_its_facts(other, one)


def are_related(one: Workload, other: Workload) -> bool:
    """Tell whether they are neighbours, or one calls the other. That matters to real programs."""
    return _are_linked(one, other) or one in other.callers or other in one.callers


def groups_of(
    workloads: Sequence[Workload], belong_together: Callable[[Workload, Workload], bool] = are_neighbours
) -> list[Group]:
    groups: list[Group] = []
    for workload in workloads:
        near = [group for group in groups if any(belong_together(workload, other) for other in group)]
        groups = [group for group in groups if group not in near]
        groups.append([*(other for group in near for other in group), workload])
    return groups


def batches_of(groups: Sequence[Group]) -> list[list[Group]]:
    """Fill sandboxes in turn. A group that fits none is a batch of its own."""
    batches: list[list[Group]] = []
    for group in groups:
        if batches and fits([workload for one in [*batches[-1], group] for workload in one]):
            batches[-1].append(group)
        else:
            batches.append([group])
    return batches
