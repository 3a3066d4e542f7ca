"""Works out where and how to send requests to a Service, from its own spec and its pods' readiness probes."""

from typing import NamedTuple

from chaoskube_faults._faults.activities.context import Context
from chaoskube_faults._inputs import Missing, Refused, suggestion
from chaoskube_faults._kube import Json, Query, kube, objects
from chaoskube_faults._kube.model import Pod, Service
from chaoskube_shared.traffic import Protocol

ALL_SERVICES = "*"
EVERY_SERVICE = "every Service"  # its title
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
        raise Refused(
            f"service/{name} in {ns} has no pod selector, so it may lead out of the cluster, where no test traffic or "
            "fault may go. Choose a Service that selects pods."
        )
    return service


def target_of(
    service: Service, ns: str, pod: Pod, port: str | None, protocol: Protocol | None, path: str | None
) -> ServiceAddress:
    """Return where to send requests. `pod` is that of a pod behind the Service. What the user gave wins."""
    entry = _port_of(service, pod, port)
    probe = service.probe_behind(entry, pod)
    protocol = protocol or _protocol_of(entry, probe)
    name = f"{service.name}.{ns}.svc"
    headers = probe.get("httpGet", {}).get("httpHeaders", ())
    # Only Host is taken over: other headers may hold credentials, and a record is no place for those.
    host = next((header["value"] for header in headers if header["name"].lower() == "host"), name)
    own_path = probe.get("grpc", {}).get("service") if protocol == "grpc" else probe.get("httpGet", {}).get("path")
    address, number = service.spec.get("clusterIP", "None"), entry["port"]
    if address == "None":  # its name leads straight to the pods
        address, number = name, service.target_of(entry, pod) or number
    path = "/" + (path or own_path or "").removeprefix("/")
    return ServiceAddress(address, number, protocol, host, path, probe.get("timeoutSeconds", 1))


def _port_of(service: Service, pod: Pod, wanted: str | None) -> Json:
    ports = service.tcp_ports
    if not (chosen := [found for found in ports if wanted in (None, str(found["port"]), found.get("name"))]):
        known = ", ".join(f"{found['port']} {found.get('name', '')}".strip() for found in ports) or "none"
        raise Refused(
            f"{service.title} has no TCP port {wanted or 'at all'}, so no test requests can be sent to it. Set `port` "
            f"to one of its TCP ports: {known}"
        )
    return chosen[0] if wanted else service.main_port(pod)


def _protocol_of(entry: Json, probe: Json) -> Protocol:
    if "httpGet" in probe:
        return "https" if probe["httpGet"].get("scheme") == "HTTPS" else "http"
    if "grpc" in probe:
        return "grpc"
    word = (entry.get("appProtocol") or entry.get("name", "")).lower().partition("-")[0]
    return _BY_PORT_NAME.get(word) or _BY_NUMBER.get(entry["port"], "tcp")
