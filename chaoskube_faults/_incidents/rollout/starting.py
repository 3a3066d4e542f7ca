"""Why a new pod gets requests too early, or is killed before it has started."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from chaoskube_faults._kube import Json
from chaoskube_faults._kube.model import Container, Workload
from chaoskube_faults._kube.model.routes import Route, main_container

from ..shared_rules.changes import patch_pods
from ..shared_rules.prediction import Cause
from ..shared_rules.words import declared

_AT_ONCE = 1  # seconds, which a pod's address takes to reach the nodes
_PERIOD = 5
_HANDLERS = ("exec", "httpGet", "tcpSocket", "grpc", "timeoutSeconds")


class Impatience(NamedTuple):
    container: Container
    probe: str
    gives_up_after: int
    start: float
    is_start_stated: bool


def no_readiness_probe(workload: Workload) -> Cause | None:
    starts_in = workload.facts.starts_in
    unguarded = [route for route in unprobed_routes(workload) if not other_gate_of(workload, route)]
    if not unguarded or (starts_in is not None and starts_in <= _AT_ONCE):
        return None
    route = unguarded[0]
    when = "before its server listens" if starts_in is None else f"during the {starts_in:g} s that it takes to start"
    reason = (
        f"Requests fail whenever a new pod of {workload.title} starts, because {route.service.title} sends them to the "
        f"pod {when} ({route.server.field}.readinessProbe is not set)."
    )
    probe = {"tcpSocket": {"port": route.port}, "periodSeconds": 2}
    probed: Json = {route.server.listed_in: [{"name": route.server.name, "readinessProbe": probe}]}
    summary = f"Add a TCP readiness probe on port {route.port} to {workload.title}."
    cost = "A TCP probe shows only that the port is open. If the server has a health endpoint, probe that instead."
    change = patch_pods(workload, f"readiness-{route.server.name}", probed, summary, cost)
    return Cause(reason, [change], fails_callers=True, is_assumed=starts_in is None)


def killed_while_starting(workload: Workload) -> Cause | None:
    if not (found := next(impatient_probes(workload), None)):
        return None
    container = found.container
    source = declared("starts-in") if found.is_start_stated else "going by its readinessProbe.initialDelaySeconds"
    reason = (
        f"A new pod of {workload.title} is restarted over and over, and never becomes Ready. The container "
        f"{container.name} takes {found.start:g} s to start ({source}), but a probe kills it after about "
        f"{found.gives_up_after} s ({container.field}.{found.probe})."
    )
    tries = math.ceil(2 * found.start / _PERIOD) + 1
    handler = {key: value for key, value in container.raw[found.probe].items() if key in _HANDLERS}
    probe = handler | {"periodSeconds": _PERIOD, "failureThreshold": tries}
    probed: Json = {container.listed_in: [{"name": container.name, "startupProbe": probe}]}
    summary = (
        f"Give the container {container.name} of {workload.title} a startup probe that allows {tries * _PERIOD} s."
    )
    cost = f"A container that hangs while it starts is restarted only after {tries * _PERIOD} s."
    change = patch_pods(workload, f"startup-{container.name}", probed, summary, cost)
    return Cause(reason, [change], is_assumed=not found.is_start_stated)


def unprobed_routes(workload: Workload) -> list[Route]:
    """Return the routes of callers on which no probe keeps a pod from being Ready before it listens."""

    def is_probed(route: Route) -> bool:
        pod = workload.pod
        return any(
            container.raw.get(probe) and (container in route.containers or route.port in pod.ports_asked_by(container))
            for container in pod.running_containers
            for probe in ("readinessProbe", "startupProbe")
        )

    return [route for route in workload.routes if not route.is_for_metrics and not is_probed(route)]


def other_gate_of(workload: Workload, route: Route) -> str | None:
    """Return the field, other than a probe, that may keep a new pod from being Ready until it listens."""
    if workload.pod.spec.get("readinessGates"):
        return f"{workload.pod.field}.readinessGates"
    hook = route.server.post_start_hook
    may_wait = not hook.is_known or hook.seconds >= (workload.facts.starts_in or _AT_ONCE)
    return f"{route.server.field}.lifecycle.postStart" if may_wait else None


def impatient_probes(workload: Workload) -> Iterator[Impatience]:
    """Yield each probe that kills its container before the start can have ended."""
    measured = workload.routes[0].containers if workload.routes else [main_container(workload.pod)]
    program = next((found for found in measured if found is main_container(workload.pod)), measured[0])
    for container in workload.pod.running_containers:
        name = "startupProbe" if container.raw.get("startupProbe") else "livenessProbe"
        if not (probe := container.raw.get(name)):
            continue
        earliest, latest = _gives_up_between(probe)
        if container is program and (start := workload.facts.starts_in) is not None:
            if earliest < start:
                yield Impatience(container, name, earliest, start, is_start_stated=True)
        elif name == "livenessProbe" and latest < (delay := container.readiness_probe.get("initialDelaySeconds", 0)):
            yield Impatience(container, name, latest, delay, is_start_stated=False)


def _gives_up_between(probe: Json) -> tuple[int, int]:
    """Return when the last failure comes. The kubelet's first try is up to one period after the initial delay."""
    period = probe.get("periodSeconds") or 10
    latest = probe.get("initialDelaySeconds", 0) + period * (probe.get("failureThreshold") or 3)
    return latest - period, latest
