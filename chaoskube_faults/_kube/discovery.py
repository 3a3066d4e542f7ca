"""Finds resources by kubectl's spelling, or by a manifest's kind."""

from dataclasses import dataclass

from chaoskube_faults._inputs import Missing, suggestion
from chaoskube_shared.kube import Api, Json, Resource, tolerating
from chaoskube_shared.retries import RetryLimits


@dataclass(frozen=True)
class Served:
    """A resource that the API server serves."""

    resource: Resource
    namespaced: bool
    subresource: str = ""

    @property
    def rule_name(self) -> str:
        return f"{self.resource.plural}/{self.subresource}".rstrip("/")

    def __str__(self) -> str:
        return f"{self.resource.plural}.{self.resource.group}".rstrip(".") + f"/{self.subresource}".rstrip("/")


def find_kind(api: Api, manifest: Json) -> Served:
    for entry in _entries(api, manifest["apiVersion"]):
        if entry["kind"] == manifest["kind"] and "/" not in entry["name"]:
            return _served(manifest["apiVersion"], entry)
    raise Missing(
        f"The cluster has no kind {manifest['kind']} in {manifest['apiVersion']}. Check the manifest's kind and "
        "apiVersion, or install its CustomResourceDefinition first."
    )


def find_resource(api: Api, spelling: str) -> Served:
    """`pods`, `deploy`, `deployments.apps`, `deployments.v1.apps` or `pods/eviction`."""
    qualified, _, subresource = spelling.lower().partition("/")
    word, _, group = qualified.partition(".")
    known = []
    for version in _versions(api, group):
        entries = _entries(api, version)
        names = [entry["name"] for entry in entries]
        known += names
        for entry in entries:
            spellings = (entry["name"], entry["singularName"], entry["kind"].lower(), *entry.get("shortNames", ()))
            if word in spellings and "/" not in entry["name"]:
                if subresource in ("", "*") or f"{entry['name']}/{subresource}" in names:
                    return _served(version, entry, subresource)
                raise Missing(f"The cluster has no resource {spelling!r}{suggestion(spelling, names)}")
    raise Missing(f"The cluster has no resource {spelling!r}{suggestion(word, known)}")


def _versions(api: Api, wanted: str) -> list[str]:
    versions = [] if wanted else ["v1"]
    for group in api.get("/apis")["groups"]:
        named = [v["groupVersion"] for v in group["versions"] if wanted == f"{v['version']}.{group['name']}"]
        if not named and wanted in ("", group["name"]):
            named = [group["preferredVersion"]["groupVersion"]]
        versions += named
    return versions


def _entries(api: Api, version: str) -> list[Json]:
    with tolerating(404, 503):  # an aggregated API may be down
        path = f"/apis/{version}" if "/" in version else f"/api/{version}"
        return list(api.get(path, patience=RetryLimits(broken=2))["resources"])
    return []


def _served(version: str, entry: Json, subresource: str = "") -> Served:
    return Served(Resource(version, entry["name"], entry["kind"]), entry["namespaced"], subresource)
