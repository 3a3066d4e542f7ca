"""The rule on a caller that makes an outage worse. The outage itself is reported on the workload that has it."""

from collections.abc import Iterator

from chaoskube_faults._kube.model import Container, Service, Workload

from ...shared_rules.prediction import Cause
from ...shared_rules.words import declared
from .eviction import is_unprotected


def restarts_with_dependency(workload: Workload) -> Cause | None:
    for service in _taken_down(workload):
        for container in workload.pod.running_containers:
            if how := _how_liveness_needs(workload, container, service):
                reason = (
                    f"When a drain takes {service.title} down, every pod of {workload.title} is restarted, and "
                    "CrashLoopBackOff keeps them down even after that Service is back. Their liveness probe "
                    f"({container.field}.livenessProbe) {how}."
                )
                advice = (
                    f"Change the liveness probe of {workload.title} to check only its own process, and no Service that "
                    "it depends on."
                )
                return Cause(reason, advice=advice, fails_callers=True)
    return None


def stays_alive_without_others(workload: Workload) -> str | None:
    probes = (container.raw.get("livenessProbe", {}) for container in workload.pod.running_containers)
    if not any(probe.keys() & {"httpGet", "grpc", "exec"} for probe in probes):
        return None
    if not (service := next(_taken_down(workload), None)) or restarts_with_dependency(workload):
        return None
    return (
        f"When a drain takes {service.title} down, the liveness probe of {workload.title}, which depends on that "
        "Service, still passes, and its pods serve again once the Service is back."
    )


def _taken_down(workload: Workload) -> Iterator[Service]:
    """Yield the Services that it needs, and that a drain leaves with too few pods."""
    for service in workload.needs:
        behind = [one for one in workload.behind(service) if not one.runs_on_every_node]
        if behind and all(one.replicas <= one.pods_needed or _is_left_short(one) for one in behind):
            yield service


def _is_left_short(workload: Workload) -> bool:
    return is_unprotected(workload) or 0 < workload.pods_kept_by_budgets < workload.pods_needed


def _how_liveness_needs(workload: Workload, container: Container, service: Service) -> str | None:
    probe, facts = container.raw.get("livenessProbe", {}), workload.facts
    command = " ".join(probe.get("exec", {}).get("command", ()))
    if service.identity in workload.application.services_named_in(command, workload.ns):
        return f"calls {service.title}"
    if facts.needs and facts.request and "httpGet" in probe and probe["httpGet"].get("path", "/") == facts.request.path:
        return f"asks for {facts.request.path}, which fails without {service.title} ({declared('needs')})"
    return None
