"""Tells which workloads must not be given a second pod that runs beside the first."""

from chaoskube_faults._kube.model import Strategy, Workload
from chaoskube_faults._kube.model.stores import keeps_data, loses_data

from .words import ACCEPT, annotate, declared

_OR_ACCEPT = f"If a short outage is fine, {ACCEPT}."
_NO_SINGLETON = annotate("singleton", '"false"')
_IF_IT_MAY = f"If two pods can safely run at once, {_NO_SINGLETON}, and the audit will offer a fix. {_OR_ACCEPT}"


def why_not_to_double(workload: Workload) -> str | None:
    """Return the advice that takes the place of a fix which would run one more pod of it."""
    singleton = workload.facts.singleton
    if singleton is not False and loses_data(workload):
        replicate = "" if singleton else "Another pod helps only if you set up the replication of that data. "
        return (
            f"{workload.title} keeps data on no persistent volume, so its data is erased whenever its pod is replaced. "
            f"Put the data on a PersistentVolumeClaim. {replicate}If you can afford to lose the data, and a short "
            f"outage is fine, {ACCEPT}."
        )
    if singleton:
        return (
            f"{workload.title} must never run two pods at once ({declared('singleton')}), so it cannot have a spare "
            f"pod. Add leader election to the program, so that a second pod can stand by. {_OR_ACCEPT}"
        )
    if keeps_data(workload):
        return (
            f"{workload.title} keeps data, so another pod helps only if the application replicates that data. Set up "
            f"its replication, and then add a replica. {_OR_ACCEPT}"
        )
    if singleton is False:
        return None
    if workload.replicas > 1 or workload.runs_on_every_node:
        return None
    if workload.has_numbered_pods:
        return (
            f"No second pod is suggested for {workload.title}, because a {workload.kind} with one replica is usually "
            f"meant to run alone. {_IF_IT_MAY}"
        )
    if workload.update.unavailable and not workload.update.surge:
        is_recreated = workload.update.strategy is Strategy.RECREATE
        roll = "set spec.strategy.type to RollingUpdate" if is_recreated else "roll out with maxSurge: 1"
        return (
            f"No second pod is suggested for {workload.title}, because its rollout stops the only pod before it starts "
            f"the next, which usually means that it must run alone. If two pods can safely run at once, {roll}. Or "
            f"{_NO_SINGLETON}, and the audit will offer a fix. {_OR_ACCEPT}"
        )
    return None
