"""Points an installed webhook at the proxy, and back. Whatever its maintainer changed meanwhile stays."""

import copy
from dataclasses import dataclass
from typing import Any

from .kube import JSON_PATCH, MUTATING, VALIDATING, Api, Json
from .lines import EndReason
from .objects import MANAGER
from .retries import ONCE, patiently
from .view import Query

_PARTS = (("service", "url"), ("caBundle",))  # CA injectors rewrite one and leave the other


@dataclass(frozen=True, kw_only=True)
class RedirectedWebhook:
    """This holds one webhook's clientConfig before and during the fault."""

    original: Json
    ours: Json
    exclusion: Json | None  # a namespace expression that is added, such as to keep the proxy's own pods out of reach

    def is_taken_by(self, webhook: Json) -> bool:
        if self.ours == self.original:  # then the exclusion is the whole change
            return self.exclusion in webhook["namespaceSelector"].get("matchExpressions", ())
        return bool(webhook["clientConfig"] == self.ours)


@dataclass(frozen=True, kw_only=True)
class Redirection:
    path: str  # of the configuration
    managed_fields: list[Json]
    webhooks: dict[str, RedirectedWebhook]

    def apply(self, api: Api) -> None:
        patiently(lambda: self._apply(api))

    def _apply(self, api: Api) -> None:
        if self._is_in_place(configuration := api.get(self.path, patience=ONCE)):  # only the answer was lost
            return
        webhooks = copy.deepcopy(configuration.get("webhooks", []))
        for webhook in webhooks:
            if redirected := self.webhooks.get(webhook["name"]):
                if webhook["clientConfig"] != redirected.original:
                    raise ValueError("someone has just changed it")
                webhook["clientConfig"] = redirected.ours
                if redirected.exclusion:
                    webhook["namespaceSelector"].setdefault("matchExpressions", []).append(redirected.exclusion)
        self._replace(api, configuration, "/webhooks", webhooks)

    @property
    def query(self) -> Query:
        return Query.named(MUTATING if MUTATING.plural in self.path else VALIDATING, self.path.rpartition("/")[2])

    def disturbance(self, found: list[Json], memory: dict[str, Any]) -> EndReason | None:
        """Notice a rewritten clientConfig.

        A rewrite of half of it breaks the webhook until we restore the other half.
        """
        if found and self._is_in_place(found[0]):
            memory["redirected"] = True
        elif memory.get("redirected"):
            return EndReason("someone rewrote the webhook's configuration", "overwrite")
        return None

    def _is_in_place(self, configuration: Json) -> bool:
        found = {webhook["name"]: webhook for webhook in configuration.get("webhooks", ())}
        return all(name in found and redirected.is_taken_by(found[name]) for name, redirected in self.webhooks.items())

    def restore(self, api: Api) -> list[str]:
        name = self.path.rpartition("/")[2]
        if not (configuration := api.find(self.path)):
            return [f"Someone deleted the webhook configuration {name} during the fault, and it stays deleted."]
        notes = []
        webhooks = copy.deepcopy(configuration.get("webhooks", []))
        for webhook in webhooks:
            if not (redirected := self.webhooks.get(webhook["name"])):
                continue
            for keys in _PARTS:
                current = _part(webhook["clientConfig"], keys)
                if current == _part(redirected.ours, keys):
                    others = {key: value for key, value in webhook["clientConfig"].items() if key not in keys}
                    webhook["clientConfig"] = others | _part(redirected.original, keys)
                elif current != _part(redirected.original, keys) and redirected.ours != redirected.original:
                    changed = "/".join(keys)
                    notes.append(
                        f"Someone changed the {changed} of the webhook {webhook['name']} during the fault, and that "
                        "change was kept."
                    )
            if redirected.exclusion in (expressions := webhook["namespaceSelector"].get("matchExpressions", [])):
                expressions.remove(redirected.exclusion)
        if webhooks != configuration.get("webhooks", []):
            configuration = self._replace(api, configuration, "/webhooks", webhooks)
        self._return_managed_fields(api, configuration)
        return notes

    def _return_managed_fields(self, api: Api, configuration: Json) -> None:
        """Give the fields back to their managers. Ours would make the maintainer's next server-side apply conflict."""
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
