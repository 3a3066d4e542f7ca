"""Sends objects to the sandbox's API server."""

import re

from chaoskube_faults._inputs import Missing, Refused
from chaoskube_faults._kube import Api, ApiError, Json, Query, Resource, kube, objects, tolerating, wait_until
from chaoskube_faults._kube.discovery import Served, find_kind
from chaoskube_faults._sources.manifest import Manifest, dig

_DEFINITIONS = Resource("apiextensions.k8s.io/v1", "customresourcedefinitions", "CustomResourceDefinition")
_SECONDS = 30


class Applier:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._kinds: dict[str, Served | None] = {}

    def serves(self, manifest: Manifest) -> bool:
        return self._served(manifest.content) is not None

    def apply(self, manifest: Manifest) -> Json:
        """Returns the object as the API server stored it."""
        served = self._served(manifest.content)
        assert served
        path = served.resource.at(manifest.namespace if served.namespaced else None, manifest.name)
        try:
            stored = self._api.patch(
                path, manifest.content, kube.APPLY_PATCH, fieldManager="sandbox", force="true", timeout=60
            )
        except (ApiError, TypeError) as error:  # YAML has values that JSON lacks
            raise Refused(f"Cannot apply {manifest.title} from {manifest.place}: {_masked(error, manifest)}") from None
        return stored

    def supply(self, content: Json) -> bool:
        """Create an object, unless the sandbox has it. A bad name is reported for the manifest that uses it."""
        served = self._served(content)
        assert served
        with tolerating(403, 404, 409, 422):
            self._api.create(served.resource, content)
            return True
        return False

    def await_namespaces(self, names: set[str]) -> None:
        """A pod is refused until its namespace has a service account."""
        accounts = Query.named(kube.SERVICE_ACCOUNTS, "default")
        wait_until(
            self._api, accounts, lambda found: names <= {item["metadata"]["namespace"] for item in found}, _SECONDS
        )

    def await_definitions(self) -> None:
        """A kind is served a moment after its CRD is established."""

        def all_served(definitions: list[Json]) -> bool:
            self._kinds.clear()
            accepted = [
                item for item in definitions if objects.condition_of(item, "NamesAccepted").get("status") != "False"
            ]
            return all(
                self._served({"apiVersion": f"{spec['group']}/{version['name']}", "kind": spec["names"]["kind"]})
                for spec in (item["spec"] for item in accepted)
                for version in spec["versions"]
                if version["served"]
            )

        wait_until(self._api, Query(_DEFINITIONS), all_served, _SECONDS)

    def _served(self, content: Json) -> Served | None:
        key = f"{content['apiVersion']} {content['kind']}"
        if key not in self._kinds:
            self._kinds[key] = None
            if re.fullmatch(r"([\w.-]+/)?\w+", content["apiVersion"], re.ASCII):
                try:
                    self._kinds[key] = find_kind(self._api, content)
                except Missing:
                    return None
        return self._kinds[key]


def _masked(error: Exception, manifest: Manifest) -> str:
    message = str(error)
    if manifest.kind == "Secret":
        values = [*dig(manifest.content, "data").values(), *dig(manifest.content, "stringData").values()]
        for value in sorted(filter(None, values), key=len, reverse=True):
            message = re.sub(rf"(?<!\w){re.escape(value)}(?!\w)", "***", message)
    return message
