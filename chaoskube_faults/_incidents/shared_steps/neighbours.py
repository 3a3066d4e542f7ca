"""Finds the workloads that Kubernetes considers together, and that a replay must therefore run together."""

from collections.abc import Iterator

from chaoskube_faults._inputs.selectors import LabelSelector
from chaoskube_faults._kube import Json, objects
from chaoskube_faults._kube.model import Workload

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def required_terms(workload: Workload, kind: str) -> list[Json]:
    """Return the required terms of its `podAffinity` or `podAntiAffinity`."""
    return objects.field_at(workload.pod.spec, ["affinity", kind, REQUIRED]) or []


def hard_spreads(pod_spec: Json) -> list[Json]:
    constraints = pod_spec.get("topologySpreadConstraints") or ()
    return [found for found in constraints if found.get("whenUnsatisfiable") != "ScheduleAnyway"]


def may_select(term: Json, owner: Workload, other: Workload) -> bool:
    """Tell whether a term of `owner` may be about the pods of `other`. The scheduler applies its finer fields."""
    if "namespaceSelector" in term:
        is_near = LabelSelector.from_api(term["namespaceSelector"]).matches(other.namespace_labels)
        is_near |= other.ns in term.get("namespaces", ())
    else:
        is_near = other.ns in (term.get("namespaces") or [owner.ns])
    selector = term.get("labelSelector")
    return is_near and selector is not None and LabelSelector.from_api(selector).matches(other.pod.labels)


def repels(one: Workload, other: Workload) -> bool:
    return any(
        may_select(term, owner, target)
        for owner, target in [(one, other), (other, one)]
        for term in required_terms(owner, "podAntiAffinity")
    )


def are_placed_together(one: Workload, other: Workload) -> bool:
    """Tell whether the place of one's pods depends on where the other's are."""
    if one.is_job or other.is_job:
        return False
    claims = {claim.identity for claim in one.shared_claims}
    return any(claim.identity in claims for claim in other.shared_claims) or any(
        may_select(term, owner, target)
        for owner, target in [(one, other), (other, one)]
        for term in _placement_terms(owner)
    )


def share_a_budget(one: Workload, other: Workload) -> bool:
    """Tell whether a budget selects the pods of both. Those of a Job count too."""
    budgets = [*one.budgets, *other.budgets] if one.ns == other.ns else []
    return any(budget.covers(one.pod.labels) and budget.covers(other.pod.labels) for budget in budgets)


def are_neighbours(one: Workload, other: Workload) -> bool:
    return share_a_budget(one, other) or are_placed_together(one, other)


def _placement_terms(workload: Workload) -> Iterator[Json]:
    yield from required_terms(workload, "podAffinity") + required_terms(workload, "podAntiAffinity")
    yield from hard_spreads(workload.pod.spec)
