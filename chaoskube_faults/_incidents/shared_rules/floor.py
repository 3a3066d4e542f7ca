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
from .words import annotate, too_few_pods

_LASTS_LONGER = (
    "If the new pods are held up, as by a slow or failing image pull, the workload stays short of pods for longer."
)
ONE_MAY_BE_EVICTED = "A drain may then evict one pod at a time, so the other pods must carry the load meanwhile."


def recreate_strategy(workload: Workload) -> Cause | None:
    if not workload.can_roll or workload.update.strategy is not Strategy.RECREATE:
        return None
    reason = (
        f"{workload.title} is down during every rollout, because all its old pods stop before a new one starts "
        f"({workload.update.explanation}). {_LASTS_LONGER}"
    )
    return replace(_with_a_safe_strategy(workload, reason), fails_callers=True)


def rollout_below_floor(workload: Workload) -> Cause | None:
    lowest = workload.lowest_in_rollout
    if not workload.can_roll or workload.update.strategy is Strategy.RECREATE or lowest >= workload.floor:
        return None
    reason = (
        f"A rollout leaves {workload.title} with {too_few_pods(workload, lowest)} ({workload.update.explanation}). "
        f"{_LASTS_LONGER}"
    )
    is_assumed = not workload.facts.at_least and lowest >= max(workload.pods_kept_by_budgets, 1)
    cause = _with_a_safe_strategy(workload, reason)
    return replace(cause, fails_callers=lowest < workload.pods_needed, is_assumed=is_assumed)


def needs_a_quorum(workload: Workload) -> str | None:
    if workload.facts.at_least or not workload.quorum:
        return None
    return (
        f"Going by its image, the {workload.replicas} pods of {workload.title} form one cluster, which works only "
        f"while {workload.quorum} are Ready (a majority). If it needs another number, {annotate('at-least', 'NUMBER')}."
    )


def runs_on_few_nodes(workload: Workload) -> str | None:
    if not workload.runs_on_every_node or not workload.can_roll or workload.status or known_nodes(workload):
        return None
    return f"{workload.title} runs on {counted(workload.replicas, 'node')}. The manifests do not give the real number."


def has_the_default_gates(workload: Workload) -> str | None:
    if not workload.can_roll or not (gate := workload.update.gate):
        return None
    state, effect = ("on", "obeys") if workload.has_feature(gate) else ("off", "ignores")
    major, minor = workload.application.kubernetes
    return (
        f"The feature gate {gate} is {state}, as it is by default in Kubernetes {major}.{minor}, so the cluster "
        f"{effect} the maxUnavailable of {workload.title}."
    )


ABOUT_THE_FLOOR = (needs_a_quorum, runs_on_few_nodes, has_the_default_gates)


def why_a_rollout_keeps_the_floor(workload: Workload) -> str:
    kept = counted(workload.lowest_in_rollout, "pod")
    return (
        f"{workload.title} keeps at least {kept} Ready throughout a rollout, however long the new pods take "
        f"({workload.update.explanation})."
    )


def with_a_pod_to_spare(workload: Workload, reason: str) -> Cause:
    """Return the cause, with its fix, of a workload that is at its floor with all its pods."""
    if workload.replicas > workload.pods_needed:
        return Cause(reason, [one_at_a_time(budget, ONE_MAY_BE_EVICTED) for budget in workload.blocking_budgets])
    if advice := why_not_to_double(workload):
        return Cause(reason, advice=advice)
    wanted = workload.pods_needed + 1
    cost = "The extra replica takes resources, and the application must work with several pods running at once."
    if autoscaler := workload.autoscaler:
        summary = f"Set {autoscaler.minimum_field}: {wanted} on {autoscaler.title}."
        change = patch(autoscaler, "replicas", {"spec": autoscaler.spec_for_at_least(wanted)}, summary, cost)
    else:
        summary = f"Set spec.replicas: {wanted} on {workload.title}."
        change = patch(workload, "replicas", {"spec": {"replicas": wanted}}, summary, cost)
    return Cause(reason, [change])


def one_at_a_time(budget: Budget, cost: str) -> Change:
    is_quoted = isinstance(budget.spec.get("maxUnavailable"), str)
    spec = (REPLACING | budget.spec if is_quoted else {"minAvailable": None}) | {"maxUnavailable": 1}
    instead = ", in place of minAvailable" if budget.limit == "minAvailable" else ""
    return patch(budget, "budget", {"spec": spec}, f"Set maxUnavailable: 1 on {budget.title}{instead}.", cost)


def _with_a_safe_strategy(workload: Workload, reason: str) -> Cause:
    limits = {"maxUnavailable": 0, "maxSurge": 1}
    cost = "Rollouts take longer and need room for one extra pod, and the old and new versions run side by side."
    if workload.has_numbered_pods or (workload.runs_on_every_node and workload.replicas > workload.floor):
        limits, cost = {"maxUnavailable": 1}, "Rollouts take longer, because they replace one pod at a time."
    if not workload.limits_field:
        return with_a_pod_to_spare(workload, reason)
    if "maxSurge" in limits and (advice := why_not_to_double(workload)):
        return Cause(reason, advice=advice)
    if "maxSurge" in limits and (instead := instead_of_a_surge(workload, reason)):
        return instead
    settings = " and ".join(f"{key}: {value}" for key, value in limits.items())
    summary = f"Give {workload.title} a rolling update with {settings}."
    return Cause(reason, [patch(workload, "strategy", {"spec": workload.spec_for_update(limits)}, summary, cost)])
