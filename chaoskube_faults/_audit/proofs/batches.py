"""Splits workloads into groups that each fit one sandbox. It is pure."""

from collections.abc import Sequence

from chaoskube_faults._incidents.changes import identity_of
from chaoskube_faults._incidents.subject import Subject

MAX_PODS = 60
_MAX_WORKLOADS = 40
_MAX_NAMESPACES = 8  # a replay may have two faults in each


def pods_of(subjects: Sequence[Subject]) -> int:
    return sum(subject.replicas for subject in subjects if not subject.is_job)


def fits(subjects: Sequence[Subject]) -> bool:
    namespaces = {subject.ns for subject in subjects}
    return pods_of(subjects) <= MAX_PODS and len(subjects) <= _MAX_WORKLOADS and len(namespaces) <= _MAX_NAMESPACES


def batches_of(subjects: Sequence[Subject]) -> list[list[Subject]]:
    """Workloads that share a budget stay together. One that fits no sandbox is a batch of its own."""
    groups: dict[tuple[str, str, str], list[Subject]] = {}
    for subject in subjects:
        groups.setdefault(min(map(identity_of, [subject.written, *subject.neighbours])), []).append(subject)
    batches: list[list[Subject]] = []
    for group in groups.values():
        if batches and fits(batches[-1] + group):
            batches[-1] += group
        else:
            batches.append(group)
    return batches
