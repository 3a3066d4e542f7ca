"""Works out where and how to send requests to a Service, from its own spec and its pods' readiness probes."""

from typing import NamedTuple

from chaoskube_faults._faults.activities.context import Context
from chaoskube_faults._inputs import Missing, Refused, suggestion
from chaoskube_faults._kube import Json, Query, kube, objects
from chaoskube_shared.traffic import Protocol

ALL_SERVICES = "*"
_BY_PORT_NAME: dict[str, Protocol] = {"http": "http", "web": "http", "https": "https", "grpc": "grpc"}
_BY_NUMBER: dict[int, Protocol] = {80: "http", 8080: "http", 443: "https", 8443: "https"}


class ServiceAddress(NamedTuple):
    address: str
    port: int
    protocol: Protocol
    host: str
    path: str
    timeout: float  # of the readiness probe


def find_service(ctx: Context, ns: str, spelling: str) -> Json:
    """Return the Service, and refuse one whose endpoints may not be pods of this cluster."""
    name, services = spelling.rpartition("/")[2], ctx.existing_and_upcoming(Query(kube.SERVICES, ns))
    if not (service := next((item for item in services if objects.name_of(item) == name), None)):
        raise Missing(f"There is no Service {name} in {ns}{suggestion(name, map(objects.name_of, services))}")
    if service["spec"].get("type") == "ExternalName" or not service["spec"].get("selector"):
        raise Refused(f"service/{name} in {ns} selects no pods, so it may lead out of the cluster.")
    return service


def target_of(
    service: Json, ns: str, pod_spec: Json | None, port: str | None, protocol: Protocol | None, path: str | None
) -> ServiceAddress:
    """Return where to send requests. `pod_spec` is that of a pod behind the Service. What the user gave wins."""
    entry = _entry_for(service, pod_spec, port)
    probe = _probe_on(entry, pod_spec)
    protocol = protocol or _protocol_of(entry, probe)
    name = f"{objects.name_of(service)}.{ns}.svc"
    headers = probe.get("httpGet", {}).get("httpHeaders", ())
    # Only Host is taken over: other headers may hold credentials, and a record is no place for those.
    host = next((header["value"] for header in headers if header["name"].lower() == "host"), name)
    own_path = probe.get("grpc", {}).get("service") if protocol == "grpc" else probe.get("httpGet", {}).get("path")
    address, number = service["spec"].get("clusterIP", "None"), entry["port"]
    if address == "None":  # its name leads straight to the pods
        address, number = name, _target_port(entry, pod_spec) or number
    path = "/" + (path or own_path or "").removeprefix("/")
    return ServiceAddress(address, number, protocol, host, path, probe.get("timeoutSeconds", 1))


def _entry_for(service: Json, pod_spec: Json | None, port: str | None) -> Json:
    ports = tcp_ports(service)
    chosen = [found for found in ports if port in (None, str(found["port"]), found.get("name"))]
    if not chosen:
        known = ", ".join(f"{found['port']} {found.get('name', '')}".strip() for found in ports) or "none"
        raise Refused(f"{objects.title_of(service)} has no TCP port {port or 'at all'}. It has: {known}")
    return next((found for found in chosen if _probe_on(found, pod_spec)), chosen[0])


def _number_of(port: int | str, pod_spec: Json | None) -> int | None:
    if isinstance(port, int):
        return port
    declared = (found for container in _containers(pod_spec) for found in container.get("ports", ()))
    return next((found["containerPort"] for found in declared if found.get("name") == port), None)


def _target_port(entry: Json, pod_spec: Json | None) -> int | None:
    port: int | str = entry.get("targetPort") or entry["port"]
    return _number_of(port, pod_spec)


def tcp_ports(service: Json) -> list[Json]:
    return [port for port in service["spec"].get("ports", ()) if port.get("protocol", "TCP") == "TCP"]


def serving_container(service: Json, pod_spec: Json) -> Json:
    """Return the container that declares the port to which requests go by default, or else the last."""
    number = _target_port(_entry_for(service, pod_spec, None), pod_spec)
    containers: list[Json] = pod_spec["containers"]
    declaring = (
        found for found in containers if any(port["containerPort"] == number for port in found.get("ports", ()))
    )
    return next(declaring, containers[-1])


def _containers(pod_spec: Json | None) -> list[Json]:
    return objects.containers_of(pod_spec) if pod_spec else []


def _probe_on(entry: Json, pod_spec: Json | None) -> Json:
    """Return the readiness probe that asks the port behind this one of the Service."""
    number = _target_port(entry, pod_spec)
    for probe in (container.get("readinessProbe", {}) for container in _containers(pod_spec)):
        handler = probe.get("httpGet") or probe.get("grpc") or probe.get("tcpSocket")
        if handler and _number_of(handler["port"], pod_spec) == number:
            return dict(probe)
    return {}


def _protocol_of(entry: Json, probe: Json) -> Protocol:
    if "httpGet" in probe:
        return "https" if probe["httpGet"].get("scheme") == "HTTPS" else "http"
    if "grpc" in probe:
        return "grpc"
    word = (entry.get("appProtocol") or entry.get("name", "")).lower().partition("-")[0]
    return _BY_PORT_NAME.get(word) or _BY_NUMBER.get(entry["port"], "tcp")
