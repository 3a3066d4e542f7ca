"""The rules on why a rollout takes a workload below its floor, and the fixes that give it a pod to spare."""

from dataclasses import replace

from chaoskube_faults._inputs.phrases import counted
from chaoskube_faults._kube.model import Budget, Strategy, Workload
from chaoskube_faults._kube.model.workload import REPLACING

from .changes import Change, patch
from .prediction import Cause
from .room import known_nodes
from .scheduling import instead_of_a_surge
from .singletons import why_not_to_double


def recreate_strategy(workload: Workload) -> Cause | None:
    if not workload.can_roll or workload.update.strategy is not Strategy.RECREATE:
        return None
    reason = f"{workload.update.explanation}, so every pod stops before a new one starts."
    return replace(_with_a_safe_strategy(workload, reason), fails_callers=True)


def rollout_below_floor(workload: Workload) -> Cause | None:
    lowest = workload.lowest_in_rollout
    if not workload.can_roll or workload.update.strategy is Strategy.RECREATE or lowest >= workload.floor:
        return None
    reason = (
        f"{workload.update.explanation}, so a rollout leaves {counted(lowest, 'pod') if lowest else 'no pod'} Ready"
    )
    reason += f", below {workload.floor_explanation}." if lowest else "."
    is_assumed = not workload.facts.at_least and lowest >= max(workload.pods_kept_by_budgets, 1)
    cause = _with_a_safe_strategy(workload, reason)
    return replace(cause, fails_callers=lowest < workload.pods_needed, is_assumed=is_assumed)


def needs_a_quorum(workload: Workload) -> str | None:
    if workload.facts.at_least or not workload.quorum:
        return None
    return (
        f"Its {workload.replicas} pods form one cluster, which needs a majority of {workload.quorum}. "
        "If not, state at-least."
    )


def runs_on_few_nodes(workload: Workload) -> str | None:
    if not workload.runs_on_every_node or not workload.can_roll or workload.status or known_nodes(workload):
        return None
    return f"It runs on {counted(workload.replicas, 'node')}."


def has_the_default_gates(workload: Workload) -> str | None:
    if not workload.can_roll or not (gate := workload.update.gate):
        return None
    state = "on" if workload.has_feature(gate) else "off, so maxUnavailable is dropped"
    major, minor = workload.application.kubernetes
    return f"As by default in Kubernetes {major}.{minor}, the feature gate {gate} is {state}."


ABOUT_THE_FLOOR = (needs_a_quorum, runs_on_few_nodes, has_the_default_gates)


def why_a_rollout_keeps_the_floor(workload: Workload) -> str:
    return f"{workload.update.explanation}, which keeps {counted(workload.lowest_in_rollout, 'pod')} Ready."


def with_a_pod_to_spare(workload: Workload, reason: str) -> Cause:
    """Return the cause, with its fix, of a workload that is at its floor with all its pods."""
    if workload.replicas > workload.pods_needed:
        cost = "One pod at a time may be missing."
        return Cause(reason, [one_at_a_time(budget, cost) for budget in workload.blocking_budgets])
    if advice := why_not_to_double(workload):
        return Cause(reason, advice=advice)
    wanted, cost = workload.pods_needed + 1, "One more replica. The application must be able to run twice at once."
    if autoscaler := workload.autoscaler:
        summary = f"Give {autoscaler.title} {autoscaler.minimum_field}: {wanted}."
        change = patch(autoscaler, "replicas", {"spec": autoscaler.spec_for_at_least(wanted)}, summary, cost)
    else:
        change = patch(workload, "replicas", {"spec": {"replicas": wanted}}, f"Set spec.replicas: {wanted}.", cost)
    return Cause(reason, [change])


def one_at_a_time(budget: Budget, cost: str) -> Change:
    is_quoted = isinstance(budget.spec.get("maxUnavailable"), str)
    spec = (REPLACING | budget.spec if is_quoted else {"minAvailable": None}) | {"maxUnavailable": 1}
    return patch(budget, "budget", {"spec": spec}, f"Give {budget.title} maxUnavailable: 1.", cost)


def _with_a_safe_strategy(workload: Workload, reason: str) -> Cause:
    limits = {"maxUnavailable": 0, "maxSurge": 1}
    cost = "A slower rollout, with room for one more pod. Two versions run side by side meanwhile."
    if workload.has_numbered_pods or (workload.runs_on_every_node and workload.replicas > workload.floor):
        limits, cost = {"maxUnavailable": 1}, "A slower rollout."
    if not workload.limits_field:
        return with_a_pod_to_spare(workload, reason)
    if "maxSurge" in limits and (advice := why_not_to_double(workload)):
        return Cause(reason, advice=advice)
    if "maxSurge" in limits and (instead := instead_of_a_surge(workload, reason)):
        return instead
    summary = f"Roll out with {' and '.join(f'{key}: {value}' for key, value in limits.items())}."
    return Cause(reason, [patch(workload, "strategy", {"spec": workload.spec_for_update(limits)}, summary, cost)])
