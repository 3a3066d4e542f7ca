"""Advises, from a workload's own spec, how it can keep enough pods Ready."""

from collections.abc import Iterator

from chaoskube_faults._faults.activities.family import FailedWorkload
from chaoskube_faults._inputs.phrases import counted
from chaoskube_faults._kube.model import Strategy
from chaoskube_faults._kube.symptoms import Symptom

_RESTARTS = (Symptom.LIVENESS_KILL, Symptom.STARTUP_KILL, Symptom.OOM_KILL, Symptom.RESTARTED)


def advise(case: FailedWorkload) -> Iterator[str]:
    if case.lowest >= case.floor or case.symptom in _RESTARTS:  # more pods would restart just the same
        return
    if case.every_pod_hit and not case.triggers:
        return
    workload = case.workload
    rolled = "rollout" in case.triggers or not case.triggers  # another tool's action may have been either
    if rolled and workload.lowest_in_rollout < case.floor:
        if workload.update.strategy is Strategy.RECREATE:
            yield (
                f"{case.title} stops all its pods before it starts a new one. Set spec.strategy to RollingUpdate, "
                "with maxUnavailable: 0."
            )
        elif workload.limits_field:
            yield (
                f"A rollout may take {case.title} down to {counted(workload.lowest_in_rollout, 'pod')}. In "
                f"{workload.limits_field}, set maxUnavailable: 0 and maxSurge: 1."
            )
        else:
            yield f"{case.title} stops a pod before it starts the next. Set spec.replicas: {case.floor + 1}."
    if case.triggers == {"rollout"} or workload.runs_on_every_node:
        return
    if workload.replicas <= case.floor:
        yield f"{case.title} has no pod to spare. Set spec.replicas: {case.floor + 1}."
    elif "eviction" in case.triggers:
        yield f"{case.title} lost too many pods at once. Give it a PodDisruptionBudget with minAvailable: {case.floor}."
