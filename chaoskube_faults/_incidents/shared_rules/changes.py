"""The changes to manifests that a rule offers as its fix."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from chaoskube_faults._kube import Json, objects
from chaoskube_faults._kube.model import Application, Identity, KubeObject, Workload, identity_of
from chaoskube_faults._kube.model.workload import REPLACING

MERGED_BY_NAME = ("containers", "initContainers", "volumes", "webhooks")
NEEDS_SLEEP = "The container's image must include the sleep command."


@dataclass(frozen=True, kw_only=True)
class Change:
    """A strategic merge patch, or a whole new object."""

    topic: str  # two changes of one object on one topic are the same change
    content: Json
    summary: str
    cost: str
    is_new: bool = False
    # The same as a JSON patch, for a custom resource: kustomize would replace its whole list of containers.
    operations: Sequence[Json] = ()

    @property
    def target(self) -> Identity:
        return identity_of(self.content)


def metadata_like(item: KubeObject) -> Json:
    """Return its name, and its namespace if it states one. Otherwise the installation chooses it for both."""
    return {"name": item.name} | ({"namespace": item.ns} if item.raw["metadata"].get("namespace") else {})


def patch(item: KubeObject, topic: str, fields: Json, summary: str, cost: str) -> Change:
    content = {"apiVersion": item.raw["apiVersion"], "kind": item.kind, "metadata": metadata_like(item), **fields}
    return Change(topic=topic, content=content, summary=summary, cost=cost)


def patch_pods(workload: Workload, topic: str, pod_spec: Json, summary: str, cost: str) -> Change:
    source = workload.template_source
    fields = objects.nested([*source.template_path, "spec"], pod_spec)
    change = patch(source, topic, fields, summary, cost)
    return change if source.is_built_in else replace(change, operations=list(_operations(source.raw, fields, "")))


def _operations(stored: Json, given: Json, path: str) -> Iterator[Json]:
    for key, value in given.items():
        if key in MERGED_BY_NAME:
            for entry in value:
                index = [found["name"] for found in stored[key]].index(entry["name"])
                yield {"op": "test", "path": f"{path}/{key}/{index}/name", "value": entry["name"]}
                rest = {name: inner for name, inner in entry.items() if name != "name"}
                yield from _operations(stored[key][index], rest, f"{path}/{key}/{index}")
        elif isinstance(value, dict) and key in stored and "$patch" not in value:
            yield from _operations(stored[key], value, f"{path}/{key}")
        elif value is None:
            yield {"op": "remove", "path": f"{path}/{key}"}
        else:
            yield {"op": "add", "path": f"{path}/{key}", "value": merged(None, value)}


def merged(stored: Any, given: Any, key: str = "") -> Any:
    """Apply a patch of ours as kustomize and kubectl do."""
    if isinstance(given, dict) and "$patch" in given:
        return {name: value for name, value in given.items() if name not in REPLACING}
    if isinstance(given, dict):
        before = stored if isinstance(stored, dict) else {}
        after = before | {name: merged(before.get(name), value, name) for name, value in given.items()}
        return {name: value for name, value in after.items() if value is not None}
    if isinstance(given, list) and key in MERGED_BY_NAME:
        by_name = {entry["name"]: entry for entry in given}
        return [merged(entry, by_name.get(entry["name"], {})) for entry in stored]
    return given


def changed_objects(application: Application, changes: Iterable[Change]) -> dict[Identity, Json]:
    """Return the objects that the changes patch or add, as they are afterwards."""
    found: dict[Identity, Json] = {}
    for change in changes:
        before = found.get(change.target) or application.item(change.target)
        found[change.target] = merged(before, change.content) if before else change.content
    return found
