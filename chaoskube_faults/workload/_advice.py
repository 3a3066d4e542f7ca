"""Advises, from a workload's own spec, how it can keep enough pods Ready."""

from collections.abc import Iterator

from chaoskube_faults._faults.activities.family import FailedWorkload
from chaoskube_faults._inputs.phrases import counted
from chaoskube_faults._kube.model import Strategy, Workload
from chaoskube_faults._kube.model.stores import keeps_data, loses_data
from chaoskube_faults._kube.symptoms import Symptom

_RESTARTS = (Symptom.LIVENESS_KILL, Symptom.STARTUP_KILL, Symptom.OOM_KILL, Symptom.RESTARTED)


def advise(case: FailedWorkload) -> Iterator[str]:
    if case.symptom == Symptom.RESTARTED and case.logs_are_gone:
        yield (
            f"A container of {case.title} exited during the fault. If it exits when something that it depends on "
            "fails, make it retry instead. Its log is gone, because its pods were replaced to end the fault. To see "
            "the error, run the experiment again with --step, and use kubectl logs before you end the method."
        )
    if case.lowest >= case.floor or case.symptom in _RESTARTS:  # more pods would restart just the same
        return
    if case.every_pod_hit and not case.triggers:
        return
    workload = case.workload
    if loses_data(workload):
        yield (
            f"{case.title} keeps data on no persistent volume, so its data is erased whenever its pod is replaced. "
            "Put the data on a PersistentVolumeClaim."
        )
    if workload.replicas == 1 and (why := _why_only_one(workload)):
        yield f"{case.title} is down whenever its only pod is replaced. {why}"
        return
    rolled = "rollout" in case.triggers or not case.triggers  # another tool's action may have been either
    if rolled and workload.lowest_in_rollout < case.floor:
        if workload.update.strategy is Strategy.RECREATE:
            yield (
                f"{case.title} is down during every rollout, because it stops all its pods before it starts a new "
                "one. Set spec.strategy to RollingUpdate, with maxUnavailable: 0."
            )
        elif workload.limits_field:
            yield (
                f"A rollout may take {case.title} down to {counted(workload.lowest_in_rollout, 'Ready pod')}, and it "
                f"needs {case.floor}. In {workload.limits_field}, set maxUnavailable: 0 and maxSurge: 1."
            )
        else:
            yield (
                f"In a rollout, {case.title} stops a pod before it starts its replacement, which leaves too few Ready "
                f"pods. Set spec.replicas: {case.floor + 1}."
            )
    if case.triggers == {"rollout"} or workload.runs_on_every_node:
        return
    if workload.replicas <= case.floor:
        yield (f"{case.title} has no pod to spare. Set spec.replicas: {case.floor + 1}.")
    elif "eviction" in case.triggers:
        yield (
            f"Evictions took too many pods of {case.title} at once. Give it a PodDisruptionBudget with minAvailable: "
            f"{case.floor}."
        )


def _why_only_one(workload: Workload) -> str | None:
    """Return the advice that takes the place of any which would run a second pod."""
    if workload.facts.singleton:
        return (
            "The workload's annotation chaoskube-faults/singleton says that two of its pods must never run at "
            "once, so accept the downtime, or have the program elect a leader."
        )
    if keeps_data(workload):
        return (
            "It keeps data, so a second replica helps only if the application replicates that data itself. Set that "
            "up, or accept the downtime."
        )
    return None
