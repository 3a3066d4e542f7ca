"""Puts a user's manifests into a new sandbox."""

from chaoskube_faults._cluster import Api, ApiError, Json, Query, kube, objects, wait_until
from chaoskube_faults._cluster.discovery import find_kind
from chaoskube_faults._inputs import Refused

_APPLY = "application/apply-patch+yaml"


def apply(api: Api, manifests: list[Json]) -> None:
    """A namespace that they name and lack is created: on a real cluster it would be there already."""
    for ns in {item["metadata"].get("namespace") for item in manifests} - {None}:
        _apply_one(api, {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": ns}})
        wait_until(api, Query(kube.SERVICE_ACCOUNTS, ns), bool, 30)
    for manifest in sorted(manifests, key=lambda item: item["kind"] == "Pod"):  # a pod needs its service account
        _apply_one(api, manifest)


def _apply_one(api: Api, manifest: Json) -> None:
    served = find_kind(api, manifest)
    ns = manifest["metadata"].get("namespace") or "default" if served.namespaced else None
    try:
        api.patch(served.resource.at(ns, objects.name_of(manifest)), manifest, _APPLY, fieldManager="sandbox")
    except ApiError as error:
        raise Refused(f"Cannot apply {objects.title_of(manifest)}: {error}") from error
