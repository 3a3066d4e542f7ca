"""The rules on whether a workload's pods can be evicted, as the disruption controller and the Eviction API decide."""

from collections.abc import Sequence
from dataclasses import replace

from chaoskube_faults._kube import objects
from chaoskube_faults._kube.model import Budget, Workload

from ...shared_rules.floor import ONE_MAY_BE_EVICTED, one_at_a_time, with_a_pod_to_spare
from ...shared_rules.prediction import Cause
from ...shared_rules.room import known_nodes
from ...shared_rules.words import too_few_pods
from .budget_fixes import leaving_out, with_a_budget

_KARPENTER = "Karpenter"
_NO_EVICTION = {
    "cluster-autoscaler.kubernetes.io/safe-to-evict": ("false", "Cluster Autoscaler"),
    "karpenter.sh/do-not-disrupt": ("true", _KARPENTER),
    "karpenter.sh/do-not-evict": ("true", _KARPENTER),
}
_DELETED_ON_SUCCESS = {
    "helm.sh/hook-delete-policy": "hook-succeeded",
    "argocd.argoproj.io/hook-delete-policy": "HookSucceeded",
}
_SOON = 600  # seconds, which a drain as a rule waits


def no_controller(workload: Workload) -> Cause | None:
    if workload.is_controller:
        return None
    reason = f"{workload.title} is gone for good once a drain has evicted it, because no controller recreates it."
    advice = f"Replace {workload.title} with a Deployment, which recreates a pod that is evicted."
    return Cause(reason, advice=advice, fails_callers=True)


def overlapping_budgets(workload: Workload) -> Cause | None:
    if len(workload.budgets) < 2:
        return None
    of_each_pod = ([budget for budget in workload.budgets if budget.covers(pod)] for pod in workload.labels_of_pods)
    if len(budgets := max(of_each_pod, key=len)) < 2:
        return None
    reason = (
        f"{_never_finishes(workload)} Its pods match the spec.selector of {'each of' if budgets[2:] else 'both'} "
        f"{titles_of(budgets)}, and Kubernetes refuses to evict a pod that has more than one PodDisruptionBudget."
    )
    advice = f"Delete or narrow PodDisruptionBudgets until only one matches the pods of {workload.title}."
    return Cause(reason, advice=advice)


def budget_without_a_limit(workload: Workload) -> Cause | None:
    if not (budget := next((budget for budget in workload.budgets if not budget.limit), None)):
        return None
    reason = (
        f"{_never_finishes(workload)} {budget.title} sets neither minAvailable nor maxUnavailable, and Kubernetes "
        "then allows no eviction."
    )
    return Cause(reason, [one_at_a_time(budget, ONE_MAY_BE_EVICTED)])


def budget_cannot_count_pods(workload: Workload) -> Cause | None:
    for budget in (budget for budget in workload.budgets if budget.counts_replicas):
        uncounted = [other for other in _picked_by(budget, workload) if not other.has_a_scale]
        if lasting := next((other for other in uncounted if not _is_soon_gone(other)), None):
            reason = (
                f"A drain cannot evict the pods of {workload.title} while any pod of {lasting.title} exists"
                f"{', even a finished one' if lasting.is_job else ''}. The spec.selector of {budget.title} also "
                f"matches those pods, and a {lasting.kind} has no replica count from which Kubernetes could work out "
                f"spec.{budget.limit}, so it allows no eviction."
            )
            advice = (
                f"Give the pods of {workload.title} a label that those of {lasting.title} lack, and add that label to "
                f"the selector of {budget.title}."
            )
            change = leaving_out(budget, uncounted, workload)
            return Cause(reason, [change]) if change else Cause(reason, advice=advice)
    return None


def budget_allows_no_eviction(workload: Workload) -> Cause | None:
    if not workload.is_controller or not (budget := next(iter(workload.blocking_budgets), None)):
        return None
    field = f"its spec.{budget.limit} is {budget.spec[budget.limit or '']}"
    blocked = f"{_never_finishes(workload)} {budget.title} allows no eviction"
    if (picked := workload.pods_picked_by(budget)) < workload.replicas:
        reason = f"{blocked} ({field}, and it matches only {picked} of the {workload.replicas} pods)."
        advice = f"Replace {budget.title} with one PodDisruptionBudget that matches all pods of {workload.title}."
        return Cause(reason, advice=advice)
    cause = with_a_pod_to_spare(workload, f"{blocked} ({field}, and {workload.replicas_field}).")
    if cause.changes:
        return cause
    return Cause(cause.reason, advice=f"To let a drain finish, remove {budget.title} or give it maxUnavailable: 1.")


def annotation_blocks_drain(workload: Workload) -> Cause | None:
    if not (found := _stopped_autoscalers(workload)):
        return None
    reason = (
        f"{' and '.join(found)} can never drain or remove a node that runs {workload.title}, because its pods have the "
        f"annotation {' and '.join(found.values())} and do not end by themselves."
    )
    advice = (
        f"Remove the annotation {' and '.join(found.values())} from the pods of {workload.title}, and protect them "
        "with a PodDisruptionBudget instead. Or drain their nodes by hand."
    )
    return Cause(reason, advice=advice)


def one_replica(workload: Workload) -> Cause | None:
    if not workload.is_controller or workload.replicas > 1:
        return None
    reason = (
        f"{workload.title} has only one pod, so draining that pod's node takes it down until a replacement is Ready "
        f"({workload.replicas_field})."
    )
    return replace(with_a_pod_to_spare(workload, reason), fails_callers=True)


def budget_below_need(workload: Workload) -> Cause | None:
    if not 0 < (kept := workload.pods_kept_by_budgets) < min(workload.pods_needed, workload.replicas):
        return None
    reason = (
        f"A drain can leave {workload.title} with {too_few_pods(workload, kept)}, because "
        f"{titles_of(workload.budgets)} allows too many evictions at once."
    )
    mended = with_a_budget if workload.replicas > workload.pods_needed else with_a_pod_to_spare
    return replace(mended(workload, reason), fails_callers=True, is_assumed=not workload.facts.at_least)


def is_unprotected(workload: Workload) -> bool:
    """Tell whether all of its several pods can be evicted at once."""
    refusing = (overlapping_budgets, budget_without_a_limit, budget_cannot_count_pods)
    return workload.replicas > 1 and not workload.pods_kept_by_budgets and not any(rule(workload) for rule in refusing)


def pods_are_ready(workload: Workload) -> str | None:
    strict = [budget for budget in workload.budgets if budget.spec.get("unhealthyPodEvictionPolicy") != "AlwaysAllow"]
    if not strict or not workload.pods_kept_by_budgets:
        return None
    return (
        f"The pods of {workload.title} are Ready when a drain starts. If they are crashing, {titles_of(strict)} blocks "
        "the drain, unless you give it unhealthyPodEvictionPolicy: AlwaysAllow."
    )


def no_job_is_running(workload: Workload) -> str | None:
    for budget in workload.budgets:
        jobs = (other for other in _picked_by(budget, workload) if other.is_job)
        if job := next((job for job in jobs if _is_soon_gone(job) or not budget.counts_replicas), None):
            stops = budget.counts_replicas and not job.has_a_scale
            effect = "allow no eviction" if stops else f"count it as Ready, and let one more pod of {workload.title} go"
            return f"No pod of {job.title} runs during a drain. If one did, {budget.title} would match it and {effect}."
    return None


def autoscaler_drains(workload: Workload) -> str | None:
    if not (found := _stopped_autoscalers(workload)):
        return None
    return (
        f"{' or '.join(found)} manages the nodes of {workload.title}. If you drain only with kubectl, the annotation "
        f"{' and '.join(found.values())} blocks nothing."
    )


def titles_of(budgets: Sequence[Budget]) -> str:
    return " and ".join(budget.title for budget in budgets)


def _never_finishes(workload: Workload) -> str:
    return f"Draining a node that runs {workload.title} never finishes."


def _stopped_autoscalers(workload: Workload) -> dict[str, str]:
    """Return the annotation that stops each node autoscaler. A cluster's nodes show whether it has Karpenter."""
    annotations = workload.pod.annotations
    found = {tool: key for key, (value, tool) in _NO_EVICTION.items() if annotations.get(key) == value}
    if _KARPENTER in found and known_nodes(workload):
        del found[_KARPENTER]
    return found


def _picked_by(budget: Budget, workload: Workload) -> list[Workload]:
    return [one for one in workload.application.selected_by(budget.ns, budget.selector) if one.replicas]


def _is_soon_gone(job: Workload) -> bool:
    """Tell whether a job's pods are deleted soon after they have done their work, or only exist during a test."""
    spec = objects.field_at(job.raw, list(job.template_path[:-1])) or {}
    return job.is_job and (
        any(policy in job.annotations.get(key, "") for key, policy in _DELETED_ON_SUCCESS.items())
        or job.annotations.get("helm.sh/hook", "").startswith("test")
        or spec.get("ttlSecondsAfterFinished") in range(_SOON + 1)
        or job.spec.get("successfulJobsHistoryLimit") == job.spec.get("failedJobsHistoryLimit") == 0
    )
