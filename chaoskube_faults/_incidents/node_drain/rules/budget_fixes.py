"""The fixes that write a budget's selector, so that it picks the pods that it is meant for and no others."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, count

from chaoskube_faults._inputs.selectors import LabelSelector, Term
from chaoskube_faults._kube import Json, kube
from chaoskube_faults._kube.model import KINDS, Budget, Identity, Workload
from chaoskube_faults._kube.model.workload import REPLACING

from ...shared_rules.changes import Change, merged, metadata_like, patch
from ...shared_rules.floor import one_at_a_time
from ...shared_rules.prediction import Cause

_CHANGES_WITH_A_RELEASE = ("version", "chart", "revision", "hash", "checksum", "commit")
_COST = "Node drains take longer, because they wait for each evicted pod's replacement to become Ready."


def with_a_budget(workload: Workload, reason: str) -> Cause:
    """Return the cause, with the fix that gives the workload a budget which keeps all its pods but one."""
    if budget := next(iter(workload.budgets), None):
        if others := workload.others_under(budget):
            advice = (
                f"Give {workload.title} a PodDisruptionBudget of its own, with maxUnavailable: 1. It now shares "
                f"{budget.title} with other workloads, such as {others[0].title}, whose pods count toward it too."
            )
            return Cause(reason, advice=advice)
        return Cause(reason, [one_at_a_time(budget, _COST)])
    application = workload.application
    others = [one for one in application.selected_by(workload.ns, workload.selector) if one is not workload]
    if not (selector := _narrowed(workload.written_selector, [workload], others)):
        advice = (
            f"Give the pods of {workload.title} a label that no other workload's pods have, and add a "
            "PodDisruptionBudget with maxUnavailable: 1 that selects that label."
        )
        return Cause(reason, advice=advice)
    for name in (workload.name, f"{workload.name}-pdb"):
        idle = Budget(item) if (item := application.item(_budget_named(name, workload))) else None
        if idle and not application.selected_by(idle.ns, idle.selector):
            reason += f" {idle.title} looks meant for it, but matches no pod (its spec.selector)."
            summary = f"Correct the selector of {idle.title}, so that it matches the pods of {workload.title}."
            return Cause(reason, [_selecting(idle, selector, summary, _COST)])
    content = {
        "apiVersion": kube.BUDGETS.api_version,
        "kind": kube.BUDGETS.kind,
        "metadata": metadata_like(workload) | {"name": _free_name(workload)},
        "spec": {"maxUnavailable": 1, "selector": selector},
    }
    summary = f"Add a PodDisruptionBudget with maxUnavailable: 1 for {workload.title}."
    return Cause(reason, [Change(topic="budget", content=content, summary=summary, cost=_COST, is_new=True)])


def leaving_out(budget: Budget, unwanted: Sequence[Workload], workload: Workload) -> Change | None:
    """Return the change that takes some workloads out of a budget, if their labels tell them from the rest."""
    wanted = [one for one in workload.application.selected_by(budget.ns, budget.selector) if one not in unwanted]
    if not (selector := _narrowed(budget.spec["selector"], wanted, unwanted)):
        return None
    others = " and ".join(one.title for one in unwanted)
    summary = f"Narrow the selector of {budget.title}, so that it no longer matches the pods of {others}."
    return _selecting(budget, selector, summary, f"No PodDisruptionBudget then covers the pods of {others}.")


def _selecting(budget: Budget, selector: Json, summary: str, cost: str) -> Change:
    # kubectl always replaces a budget's selector, and passes the directive on as a field. kustomize would merge it.
    written = budget.spec.get("selector")
    given = selector if merged(written, selector) == selector else REPLACING | selector
    return patch(budget, "selector", {"spec": {"selector": given}}, summary, cost)


def _narrowed(selector: Json, wanted: Sequence[Workload], unwanted: Iterable[Workload]) -> Json | None:
    """Return the selector with the terms that leave the unwanted out, or None if no label tells them apart."""
    added: list[Term] = []
    for other in unwanted:
        if not any(map(LabelSelector(tuple(added)).matches, other.labels_of_pods)):
            continue
        telling = (
            term
            for term in _terms_against(other, wanted[0])
            if not any(map(term.matches, other.labels_of_pods))
            and all(term.matches(labels) for one in wanted for labels in one.labels_of_pods)
        )
        if not (term := next(telling, None)):
            return None
        added.append(term)
    written = [
        {"key": key, "operator": way} | ({"values": list(values)} if values else {}) for key, way, values in added
    ]
    return selector | ({"matchExpressions": [*selector.get("matchExpressions", ()), *written]} if added else {})


def _terms_against(other: Workload, workload: Workload) -> Iterator[Term]:
    """Yield the terms that might tell two workloads' pods apart, the most lasting first."""
    by_controller = [Term(key, "DoesNotExist") for key in other.labels_added[0]]
    yield from by_controller if other.is_job else ()
    for operator, labels in (("NotIn", other.pod.labels), ("In", workload.pod.labels)):
        lasting = (key for key in labels if not any(word in key.lower() for word in _CHANGES_WITH_A_RELEASE))
        yield from (Term(key, operator, (labels[key],)) for key in lasting)
    yield from by_controller
    yield from (Term(key, "Exists") for key in workload.labels_added[0])


def _budget_named(name: str, workload: Workload) -> Identity:
    return Identity(workload.ns, kube.BUDGETS.kind, name)


def _free_name(workload: Workload) -> str:
    """Return a name that no budget has, and that the fix of a workload of another kind cannot choose."""
    application, long = workload.application, f"{workload.name}-{workload.kind.lower()}"
    namesakes = [kind for kind in KINDS if application.item(workload.identity._replace(kind=kind))]
    names = chain([workload.name] if len(namesakes) == 1 else [], [long], (f"{long}-{number}" for number in count(2)))
    return next(name for name in names if not application.item(_budget_named(name, workload)))
