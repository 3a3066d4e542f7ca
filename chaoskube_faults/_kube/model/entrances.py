"""The objects that send requests to a Service from outside its application: Ingresses, routes and API extensions."""

from collections.abc import Iterator

from chaoskube_shared import kube
from chaoskube_shared.kube import Json

from .base import Identity, identity_of

# Those of Kubernetes, the Gateway API, OpenShift, Istio, Traefik and Contour.
_ROUTES = {
    *("Ingress", "APIService", "HTTPRoute", "GRPCRoute", "TCPRoute", "TLSRoute", "UDPRoute", "Route"),
    *("VirtualService", "IngressRoute", "IngressRouteTCP", "IngressRouteUDP", "HTTPProxy"),
}
_DEFINITION = "CustomResourceDefinition"
_BACKEND_FIELDS = ("service", "services", "backendRefs", "to", "alternateBackends", "destination")


def is_entrance(item: Json) -> bool:
    return item["kind"] in _ROUTES or item["kind"] == _DEFINITION


def services_behind(item: Json) -> Iterator[Identity]:
    """Yield the Services that it names as backends. Nothing has checked the shape of these kinds."""
    spec = item.get("spec")
    if item["kind"] == _DEFINITION and isinstance(spec, dict):
        spec = spec.get("conversion")
    for backend in _backends_in(spec, ""):
        name, *domain = str(backend.get("name") or backend.get("host")).split(".")
        ns = backend.get("namespace") or next(iter(domain), identity_of(item).namespace)
        yield Identity(str(ns), kube.SERVICES.kind, name)


def _backends_in(value: object, field: str) -> Iterator[Json]:
    if isinstance(value, list):
        for entry in value:
            yield from _backends_in(entry, field)
    elif isinstance(value, dict) and field in _BACKEND_FIELDS:
        yield value
    elif isinstance(value, dict):
        for key, entry in value.items():
            yield from _backends_in(entry, key)
