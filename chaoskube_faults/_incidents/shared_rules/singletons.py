"""Tells which workloads must not be given a second pod that runs beside the first."""

from chaoskube_faults._kube.model import Workload, programs
from chaoskube_faults._kube.model.routes import main_container

_SECOND_COPY = "It keeps data, so a second replica needs replication by the application itself. Or accept the gap."
_IF_IT_MAY = "If two can run at once, state the fact singleton: false to get a fix. Or accept the gap."


def why_not_to_double(workload: Workload) -> str | None:
    """Return the advice that takes the place of a fix which would run one more pod of it."""
    singleton = workload.facts.singleton
    if singleton:
        return "The fact singleton says that two must never run at once. Accept the gap, or have it elect a leader."
    if any(claim.is_for_one_node for claim in workload.shared_claims):
        return _SECOND_COPY
    if singleton is False:
        return None
    if workload.claim_templates or programs.is_store(main_container(workload.pod)):
        return _SECOND_COPY
    if workload.replicas > 1 or workload.runs_on_every_node:
        return None
    if workload.has_numbered_pods:
        return f"A {workload.kind} of one is as a rule meant to run once. {_IF_IT_MAY}"
    if workload.update.unavailable and not workload.update.surge:
        return f"One replica that stops before its successor starts is as a rule meant to run once. {_IF_IT_MAY}"
    return None
