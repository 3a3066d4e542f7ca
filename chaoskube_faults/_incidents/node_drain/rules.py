"""Why a drain takes a workload below its floor, or cannot finish."""

from chaoskube_faults._inputs.phrases import counted
from chaoskube_faults._kube import kube
from chaoskube_faults._kube.model import Workload

from ..shared_rules.changes import Change, metadata_like
from ..shared_rules.floor import one_at_a_time, with_a_pod_to_spare
from ..shared_rules.prediction import Cause, Prediction
from .scenario import NODE_DRAIN, field_that_spreads

_HOST = "kubernetes.io/hostname"


def no_controller(workload: Workload) -> Cause | None:
    if workload.is_controller:
        return None
    reason = f"No controller manages {workload.title}, so it is gone for good once a drain has evicted it."
    return Cause(reason, advice="Run it from a Deployment.")


def overlapping_budgets(workload: Workload) -> Cause | None:
    if len(workload.budgets) < 2:
        return None
    reason = (
        f"spec.selector of both {_budgets(workload)} picks its pods, and Kubernetes evicts no pod that has two budgets."
    )
    return Cause(reason, advice="Keep one of those budgets.")


def budget_allows_no_eviction(workload: Workload) -> Cause | None:
    if not workload.is_controller or not (budget := next(iter(workload.blocking_budgets), None)):
        return None
    field = f"spec.{budget.limit} of {budget.title} is {budget.spec[budget.limit or '']}"
    return with_a_pod_to_spare(workload, f"{field} and {workload.replicas_field}, so a drain never finishes.")


def one_replica(workload: Workload) -> Cause | None:
    if not workload.is_controller or workload.replicas > 1:
        return None
    reason = f"{workload.replicas_field}, so it has no pod while that one moves."
    if not workload.services:
        reason += " No Service selects it, so only its own work waits."
    return with_a_pod_to_spare(workload, reason)


def tied_to_one_node(workload: Workload) -> Cause | None:
    if workload.replicas == 1 or _HOST not in workload.pod.spec.get("nodeSelector", {}):
        return None
    reason = f"{workload.pod.field}.nodeSelector ties all its pods to one node."
    return Cause(reason, advice="Let it run on more than one node.")


def pods_share_a_node(workload: Workload) -> Cause | None:
    if workload.replicas == 1 or workload.pods_kept_by_budgets or field_that_spreads(workload):
        return None
    reason = (
        f"No PodDisruptionBudget keeps a pod of {workload.title} running, and its {workload.replicas} pods can all "
        "share a node. Draining that node takes it down."
    )
    if any(map(workload.others_under, workload.budgets)):
        return Cause(reason, advice=f"{_budgets(workload)} is shared with other workloads. Give each one of its own.")
    cost = "A drain waits for each replacement, and so takes longer."
    return Cause(
        reason, [one_at_a_time(workload.budgets[0], cost) if workload.budgets else _new_budget(workload, cost)]
    )


def _new_budget(workload: Workload, cost: str) -> Change:
    content = {
        "apiVersion": kube.BUDGETS.api_version,
        "kind": kube.BUDGETS.kind,
        "metadata": metadata_like(workload),
        "spec": {"maxUnavailable": 1, "selector": workload.written_selector},
    }
    summary = "Give it a PodDisruptionBudget with maxUnavailable: 1."
    return Change(topic="budget", content=content, summary=summary, cost=cost, is_new=True)


def _budgets(workload: Workload) -> str:
    return " and ".join(budget.title for budget in workload.budgets)


def _why_it_holds(workload: Workload) -> str:
    if kept := workload.pods_kept_by_budgets:
        return f"spec of {_budgets(workload)} keeps {counted(kept, 'pod')} Ready, and lets the others go."
    return f"{workload.pod.field}.{field_that_spreads(workload)} keeps its pods on several nodes."


PREDICTION = Prediction(
    scenario=NODE_DRAIN,
    applies_to=lambda workload: not workload.is_job and not workload.runs_on_every_node,
    rules=[
        no_controller,
        overlapping_budgets,
        budget_allows_no_eviction,
        one_replica,
        tied_to_one_node,
        pods_share_a_node,
    ],
    why_it_holds=_why_it_holds,
)
