"""Points a real webhook at the proxy, and back. Whatever its owner changed meanwhile stays as the owner set it.

A step names the configuration's `path`, the clientConfig that is `ours` and the `original` one for each of its
`webhooks`, and the namespace expression that keeps the proxy's own pods out of the webhook's reach.
"""

import copy

from .kube import JSON_PATCH, Api, Json
from .record import MANAGER

_PARTS = (("service", "url"), ("caBundle",))  # CA injectors rewrite one and leave the other


def _part(client_config: Json, keys: tuple[str, ...]) -> Json:
    return {key: client_config[key] for key in keys if key in client_config}


def _replace(api: Api, path: str, configuration: Json, pointer: str, value: list[Json]) -> Json:
    # With the version in the patch, a change that we have not seen makes it fail with a conflict.
    version = {
        "op": "replace",
        "path": "/metadata/resourceVersion",
        "value": configuration["metadata"]["resourceVersion"],
    }
    return api.patch(path, [version, {"op": "replace", "path": pointer, "value": value}], JSON_PATCH)


def redirect_webhooks(api: Api, step: Json) -> None:
    configuration = api.get(step["path"])
    webhooks = copy.deepcopy(configuration.get("webhooks", []))
    for webhook in webhooks:
        if change := step["webhooks"].get(webhook["name"]):
            if webhook["clientConfig"] != change["original"]:
                raise ValueError("its owner has just changed it")
            webhook["clientConfig"] = change["ours"]
            if change["exclusion"]:
                webhook["namespaceSelector"].setdefault("matchExpressions", []).append(change["exclusion"])
    _replace(api, step["path"], configuration, "/webhooks", webhooks)


def is_redirected(configuration: Json, step: Json) -> bool:
    found = {webhook["name"]: webhook["clientConfig"] for webhook in configuration.get("webhooks", ())}
    return all(found.get(name) == change["ours"] for name, change in step["webhooks"].items())


def restore_webhooks(api: Api, step: Json) -> list[str]:
    name = step["path"].rpartition("/")[2]
    if not (configuration := api.find(step["path"])):
        return [f"Someone deleted the webhook configuration {name} during the fault, and it stays deleted."]
    notes = []
    webhooks = copy.deepcopy(configuration.get("webhooks", []))
    for webhook in webhooks:
        if not (change := step["webhooks"].get(webhook["name"])):
            continue
        for keys in _PARTS:
            current = _part(webhook["clientConfig"], keys)
            if current == _part(change["ours"], keys):
                others = {key: value for key, value in webhook["clientConfig"].items() if key not in keys}
                webhook["clientConfig"] = others | _part(change["original"], keys)
            elif current != _part(change["original"], keys):
                notes.append(f"The owner of {webhook['name']} changed its {'/'.join(keys)}, and that change was kept.")
        if change["exclusion"] in (expressions := webhook["namespaceSelector"].get("matchExpressions", [])):
            expressions.remove(change["exclusion"])
    if webhooks != configuration.get("webhooks", []):
        configuration = _replace(api, step["path"], configuration, "/webhooks", webhooks)
    _return_field_ownership(api, step, configuration)
    return notes


def _return_field_ownership(api: Api, step: Json, configuration: Json) -> None:
    """Fields that stay in our name would make the owner's next server-side apply conflict."""
    entries = configuration["metadata"].get("managedFields", [])
    others = [entry for entry in entries if entry["manager"] != MANAGER]
    if others != entries:
        before = {(entry["manager"], entry.get("time")) for entry in step["managed_fields"]}
        untouched = all((entry["manager"], entry.get("time")) in before for entry in others)
        restored = step["managed_fields"] if untouched else others
        _replace(api, step["path"], configuration, "/metadata/managedFields", restored or [{}])
