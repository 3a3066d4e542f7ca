"""Why a workload falls below its floor, and the smallest change that keeps it there. Several incidents ask that."""

from chaoskube_faults._inputs.phrases import counted
from chaoskube_faults._kube import Json, limits, objects

from .changes import REPLACING, Change, Prediction, patch
from .subject import Subject

_SECOND_COPY = "It keeps data, so a second replica needs replication by the application itself. Or accept the gap."


def replicas_field(subject: Subject) -> str:
    if subject.autoscaler:
        return f"spec.minReplicas of {objects.title_of(subject.autoscaler)} is {subject.replicas}"
    return f"spec.replicas is {subject.replicas}"


def in_rollout(subject: Subject) -> Prediction:
    """Whether its update strategy keeps the floor while no new pod becomes Ready."""
    lowest, kind = limits.lowest_in_rollout(subject.workload), subject.kind
    strategy = "strategy" if kind == "Deployment" else "updateStrategy"
    default = "25%" if kind == "Deployment" else 1
    unavailable = limits.rolling_update_of(subject.written).get("maxUnavailable", default)
    field = f"spec.{strategy}.rollingUpdate.maxUnavailable is {unavailable}"
    if kind == "StatefulSet":
        field = f"{replicas_field(subject)}, and a StatefulSet stops a pod before it starts the next"
    if lowest >= subject.floor:
        return Prediction(False, f"{field}, which keeps {counted(lowest, 'pod')} Ready.")
    reason = f"{field}, so a rollout leaves {counted(lowest, 'pod') if lowest else 'no pod'} Ready"
    reason += f", below the {subject.demand} that {objects.title_of(subject.budgets[0])} demands." if lowest else "."
    if limits.strategy_of(subject.written) == "Recreate":
        reason = "spec.strategy.type is Recreate, so every pod stops before a new one starts."
    if kind == "StatefulSet":
        return with_a_pod_to_spare(subject, reason)
    if subject.keeps_data:
        return Prediction(True, reason, advice=_SECOND_COPY)
    return _with_a_safe_strategy(subject, strategy, reason)


def with_a_pod_to_spare(subject: Subject, reason: str) -> Prediction:
    """For a workload that is at its floor with all its pods."""
    if subject.replicas > 1:
        changes = [
            one_at_a_time(budget, "One pod at a time may be missing.")
            for budget in subject.budgets
            if limits.budget_floor(subject.workload, [budget], subject.neighbours) >= subject.replicas
        ]
        return Prediction(True, reason, changes)
    if subject.keeps_data:
        return Prediction(True, reason, advice=_SECOND_COPY)
    cost = "One more replica. The application must be able to run twice at once."
    if scaler := subject.autoscaler:
        fields = {"minReplicas": 2, "maxReplicas": max(scaler["spec"].get("maxReplicas", 2), 2)}
        summary = f"Give {objects.title_of(scaler)} minReplicas: 2."
        return Prediction(True, reason, [patch(scaler, "replicas", {"spec": fields}, summary, cost)])
    more = patch(subject.written, "replicas", {"spec": {"replicas": 2}}, "Set spec.replicas: 2.", cost)
    return Prediction(True, reason, [more])


def one_at_a_time(budget: Json, cost: str) -> Change:
    is_quoted = isinstance(budget["spec"].get("maxUnavailable"), str)
    spec = (REPLACING | budget["spec"] if is_quoted else {"minAvailable": None}) | {"maxUnavailable": 1}
    return patch(budget, "budget", {"spec": spec}, f"Give {objects.title_of(budget)} maxUnavailable: 1.", cost)


def _with_a_safe_strategy(subject: Subject, strategy: str, reason: str) -> Prediction:
    ports = [port for container in subject.pod_spec["containers"] for port in container.get("ports", ())]
    on_host = subject.pod_spec.get("hostNetwork") or any("hostPort" in port for port in ports)
    if subject.kind == "DaemonSet" and subject.replicas > subject.floor:
        rolling, cost = {"maxUnavailable": 1}, "A slower rollout."
    elif subject.kind == "DaemonSet" and on_host:
        return Prediction(True, reason, advice="Two of its pods cannot share a node's port. Loosen its budget.")
    else:
        rolling = {"maxUnavailable": 0, "maxSurge": 1}
        cost = "A slower rollout, with room for one more pod. Two versions run side by side meanwhile."
    fields = {"spec": {strategy: {"type": "RollingUpdate", "rollingUpdate": REPLACING | rolling}}}
    summary = f"Roll out with {' and '.join(f'{key}: {value}' for key, value in rolling.items())}."
    return Prediction(True, reason, [patch(subject.written, "strategy", fields, summary, cost)])
