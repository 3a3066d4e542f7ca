"""Points an installed webhook at the proxy, and back. Whatever its maintainer changed meanwhile stays."""

import copy
from dataclasses import dataclass

from .kube import JSON_PATCH, Api, Json
from .objects import MANAGER

_PARTS = (("service", "url"), ("caBundle",))  # CA injectors rewrite one and leave the other


@dataclass(frozen=True, kw_only=True)
class Detour:
    """One webhook's clientConfig before and during the fault."""

    original: Json
    ours: Json
    exclusion: Json | None  # the namespace expression that keeps the proxy's own pods out of the webhook's reach


@dataclass(frozen=True, kw_only=True)
class Redirection:
    path: str  # of the configuration
    managed_fields: list[Json]
    webhooks: dict[str, Detour]

    def apply(self, api: Api) -> None:
        configuration = api.get(self.path)
        webhooks = copy.deepcopy(configuration.get("webhooks", []))
        for webhook in webhooks:
            if detour := self.webhooks.get(webhook["name"]):
                if webhook["clientConfig"] != detour.original:
                    raise ValueError("someone has just changed it")
                webhook["clientConfig"] = detour.ours
                if detour.exclusion:
                    webhook["namespaceSelector"].setdefault("matchExpressions", []).append(detour.exclusion)
        self._replace(api, configuration, "/webhooks", webhooks)

    def is_in_place(self, configuration: Json) -> bool:
        found = {webhook["name"]: webhook["clientConfig"] for webhook in configuration.get("webhooks", ())}
        return all(found.get(name) == detour.ours for name, detour in self.webhooks.items())

    def restore(self, api: Api) -> list[str]:
        name = self.path.rpartition("/")[2]
        if not (configuration := api.find(self.path)):
            return [f"Someone deleted the webhook configuration {name} during the fault, and it stays deleted."]
        notes = []
        webhooks = copy.deepcopy(configuration.get("webhooks", []))
        for webhook in webhooks:
            if not (detour := self.webhooks.get(webhook["name"])):
                continue
            for keys in _PARTS:
                current = _part(webhook["clientConfig"], keys)
                if current == _part(detour.ours, keys):
                    others = {key: value for key, value in webhook["clientConfig"].items() if key not in keys}
                    webhook["clientConfig"] = others | _part(detour.original, keys)
                elif current != _part(detour.original, keys):
                    changed = "/".join(keys)
                    notes.append(
                        f"Whoever maintains {webhook['name']} changed its {changed}, and that change was kept."
                    )
            if detour.exclusion in (expressions := webhook["namespaceSelector"].get("matchExpressions", [])):
                expressions.remove(detour.exclusion)
        if webhooks != configuration.get("webhooks", []):
            configuration = self._replace(api, configuration, "/webhooks", webhooks)
        self._return_managed_fields(api, configuration)
        return notes

    def _return_managed_fields(self, api: Api, configuration: Json) -> None:
        """Fields that stay in our name would make the maintainer's next server-side apply conflict."""
        entries = configuration["metadata"].get("managedFields", [])
        others = [entry for entry in entries if entry["manager"] != MANAGER]
        if others != entries:
            before = {(entry["manager"], entry.get("time")) for entry in self.managed_fields}
            untouched = all((entry["manager"], entry.get("time")) in before for entry in others)
            restored = self.managed_fields if untouched else others
            self._replace(api, configuration, "/metadata/managedFields", restored or [{}])

    def _replace(self, api: Api, configuration: Json, pointer: str, value: list[Json]) -> Json:
        # With the version in the patch, a change that we have not seen makes it fail with a conflict.
        values = {"/metadata/resourceVersion": configuration["metadata"]["resourceVersion"], pointer: value}
        return api.patch(self.path, [{"op": "replace", "path": k, "value": v} for k, v in values.items()], JSON_PATCH)


def _part(client_config: Json, keys: tuple[str, ...]) -> Json:
    return {key: client_config[key] for key in keys if key in client_config}
