"""Finds the paths that Ingresses and HTTPRoutes send to a workload. It is pure."""

import re
from collections.abc import Iterator, Sequence

from chaoskube_faults._incidents.shared_steps.requests import replayed_service
from chaoskube_faults._kube import Json
from chaoskube_faults._kube.model import Workload
from chaoskube_faults._sources.manifest import Manifest, dig

_MOST_PATHS = 3  # they share the client's rate
_PLAIN_PATH = re.compile(r"/[\w./~%-]{1,200}", re.ASCII)  # and no regular expression


def routed_paths(workload: Workload, manifests: Sequence[Manifest]) -> list[str]:
    service = replayed_service(workload)
    near = (manifest for manifest in manifests if manifest.namespace == workload.ns)
    paths = (path for manifest in near for name, path in _routes_in(manifest) if service and name == service.name)
    return list(dict.fromkeys(path for path in map(str, paths) if _PLAIN_PATH.fullmatch(path)))[:_MOST_PATHS]


def _routes_in(manifest: Manifest) -> Iterator[tuple[object, object]]:
    """Yield the name of a Service with each path that leads to it."""
    if manifest.kind == "Ingress.networking.k8s.io":
        for rule in _entries(manifest.spec, "rules"):
            for entry in _entries(dig(rule, "http"), "paths"):
                yield dig(entry, "backend", "service").get("name"), entry.get("path")
    elif manifest.kind == "HTTPRoute.gateway.networking.k8s.io":
        for rule in _entries(manifest.spec, "rules"):
            for backend in _entries(rule, "backendRefs"):
                yield from ((backend.get("name"), dig(one, "path").get("value")) for one in _entries(rule, "matches"))


def _entries(holder: Json, key: str) -> list[Json]:
    """Return the mappings in a list. Nothing has checked the shape of these kinds."""
    found = holder.get(key)
    return [entry for entry in found if isinstance(entry, dict)] if isinstance(found, list) else []
