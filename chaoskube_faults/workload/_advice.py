"""Advises, from a workload's own spec, how it can keep enough pods Ready."""

from collections.abc import Iterator

from chaoskube_faults._faults.activities.family import FailedWorkload
from chaoskube_faults._inputs.phrases import counted
from chaoskube_faults._kube import limits
from chaoskube_faults._kube.workloads import wanted_replicas


def advise(case: FailedWorkload) -> Iterator[str]:
    if case.lowest >= case.floor:
        return
    workload, kind, wanted = case.workload, case.workload["kind"], wanted_replicas(case.workload)
    rolled = "rollout" in case.triggers or not case.triggers  # another tool's action may have been either
    if rolled and limits.lowest_in_rollout(workload) < case.floor:
        if limits.strategy_of(workload) == "Recreate":
            yield (
                f"{case.title} stops all its pods before it starts a new one. Set spec.strategy to RollingUpdate, "
                "with maxUnavailable: 0."
            )
        elif kind in ("Deployment", "DaemonSet"):
            field = "strategy" if kind == "Deployment" else "updateStrategy"
            yield (
                f"A rollout may take {case.title} down to {counted(limits.lowest_in_rollout(workload), 'pod')}. In "
                f"spec.{field}.rollingUpdate, set maxUnavailable: 0 and maxSurge: 1."
            )
        else:
            yield f"{case.title} stops a pod before it starts the next. Set spec.replicas: {case.floor + 1}."
    if case.triggers == {"rollout"} or kind == "DaemonSet":
        return
    if wanted <= case.floor:
        yield f"{case.title} has no pod to spare. Set spec.replicas: {case.floor + 1}."
    elif "eviction" in case.triggers:
        yield f"{case.title} lost too many pods at once. Give it a PodDisruptionBudget with minAvailable: {case.floor}."
