"""The way of a request from a Service's port through the containers of a pod."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from chaoskube_shared.kube import Json

from . import programs
from .pods import Container, Pod
from .services import Service

_METRICS = re.compile(r"metric|prom(etheus)?\b|telemetry|monitoring|exporter")
_CHECKS = re.compile(r"\b(health(z|check)?|probes?|liveness|readiness|readyz|pprof)\b")
_PEERS = re.compile(r"peer|gossip|memberlist|raft|serf|election|follower|transport|discovery|cluster|internal|epmd")


@dataclass(frozen=True)
class Route:
    service: Service
    port: int  # of the pod
    server: Container
    is_server_known: bool
    behind: Sequence[Container]  # the other containers that requests pass through
    is_for_metrics: bool

    @property
    def containers(self) -> list[Container]:
        return [self.server, *self.behind]


def routes_to(
    pod: Pod, services: Sequence[Service], peer_service: str | None, caller_of: Callable[[Service], str | None]
) -> list[Route]:
    """Return the routes of callers' requests. One for metrics counts only if it is the only kind, and has a caller.

    A headless Service has none, since its clients choose the pod. Nor has one through which members find each other.
    """
    if all(service.is_headless or service.name == peer_service for service in services):
        peer_service = None  # callers have no other address to use
    routes = [route for service in services if not service.is_headless for route in _of(service, pod, peer_service)]
    for_callers = [route for route in routes if not route.is_for_metrics]
    return for_callers or [one for one in routes if one.server is main_container(pod) and caller_of(one.service)]


def is_only_watched(service: Service, pod: Pod) -> bool:
    """Tell whether it has ports, and all of them are for metrics or health checks."""
    ports = service.spec.get("ports", ())
    return bool(ports) and all(_is_for_metrics(service, port, pod) for port in ports)


def watches_the_program(port_name: str, server: Container, pod: Pod) -> bool:
    """Tell whether a port is for metrics or health checks, by its name or by the container that listens on it."""
    main = main_container(pod)
    is_helpers = programs.is_helper(server) and server is not main
    if is_helpers and not programs.is_observer(server):  # such as kube-rbac-proxy, which may stand before an API
        is_helpers = programs.is_controller(main) or programs.is_exporter(main)
    is_named_so = _CHECKS.search(port_name) or (_METRICS.search(port_name) and not programs.keeps_metrics(server))
    return is_helpers or programs.is_exporter(server) or bool(is_named_so)


def main_container(pod: Pod) -> Container:
    if len(pod.containers) == 1:
        return pod.containers[0]
    return next((found for found in pod.containers if not programs.is_helper(found)), pod.containers[0])


def _of(service: Service, pod: Pod, peer_service: str | None) -> Iterator[Route]:
    for port in service.tcp_ports:
        is_for_peers = service.name == peer_service or _PEERS.search(port.get("name", ""))
        if (number := service.target_of(port, pod)) is None or (service.publishes_not_ready and is_for_peers):
            continue
        known = pod.container_on(number)
        server = known or main_container(pod)
        yield Route(service, number, server, bool(known), _behind(server, pod), _is_for_metrics(service, port, pod))


def _is_for_metrics(service: Service, port: Json, pod: Pod) -> bool:
    number = service.target_of(port, pod)
    server = (number and pod.container_on(number)) or main_container(pod)
    names = f"{port.get('name', '')} {port.get('targetPort', '')}"
    is_named_so = service.name.endswith("-metrics") and not programs.keeps_metrics(server)
    return is_named_so or watches_the_program(names, server, pod)


def _behind(server: Container, pod: Pod) -> list[Container]:
    def is_called(other: Container) -> bool:
        if programs.is_outgoing_proxy(other):
            return True
        if any(re.search(rf"(localhost|127\.0\.0\.1):{port['containerPort']}\b", settings) for port in other.ports):
            return True
        listens = other.ports or other.probed_ports or programs.is_app_server(other)
        return passes_on and bool(listens or other is main_container(pod))

    others = [found for found in pod.running_containers if found is not server and not programs.is_helper(found)]
    if not others:
        return []
    settings, passes_on = " ".join(server.settings), programs.is_front_proxy(server) or server.is_sidecar
    return list(filter(is_called, others))
