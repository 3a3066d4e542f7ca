"""A prediction, and the changes to manifests that would turn it round. All of it is pure."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from chaoskube_faults._kube import Json, objects

from .subject import Subject, namespace_of

# Merged into a quoted percentage, kustomize would quote a number too, and Kubernetes refuses that.
REPLACING = {"$patch": "replace"}
_MERGED_BY_NAME = ("containers", "initContainers", "webhooks")


@dataclass(frozen=True, kw_only=True)
class Change:
    """A strategic merge patch, or a whole new object."""

    topic: str  # two changes of one object on one topic are the same change
    content: Json
    summary: str
    cost: str
    is_new: bool = False

    @property
    def target(self) -> tuple[str, str, str]:
        return identity_of(self.content)


@dataclass(frozen=True)
class Prediction:
    breaks: bool
    reason: str  # it names the field
    changes: Sequence[Change] = ()
    advice: str | None = None  # where no change to a manifest helps


def identity_of(item: Json) -> tuple[str, str, str]:
    return namespace_of(item), item["kind"], objects.name_of(item)


def metadata_like(item: Json) -> Json:
    """Without the namespace `default`, which an installation as a rule replaces."""
    return {"name": objects.name_of(item)} | ({"namespace": ns} if (ns := namespace_of(item)) != "default" else {})


def patch(item: Json, topic: str, fields: Json, summary: str, cost: str) -> Change:
    content = {"apiVersion": item["apiVersion"], "kind": item["kind"], "metadata": metadata_like(item), **fields}
    return Change(topic=topic, content=content, summary=summary, cost=cost)


def patch_pods(subject: Subject, topic: str, pod_spec: Json, summary: str, cost: str) -> Change:
    return patch(subject.written, topic, objects.nested([*subject.template_path, "spec"], pod_spec), summary, cost)


def merged(stored: Any, given: Any, key: str = "") -> Any:
    """As kustomize and kubectl merge the patches that we write."""
    if isinstance(given, dict) and "$patch" in given:
        return {name: value for name, value in given.items() if name not in REPLACING}
    if isinstance(given, dict):
        before = stored if isinstance(stored, dict) else {}
        after = before | {name: merged(before.get(name), value, name) for name, value in given.items()}
        return {name: value for name, value in after.items() if value is not None}
    if isinstance(given, list) and key in _MERGED_BY_NAME:
        by_name = {entry["name"]: entry for entry in given}
        return [merged(entry, by_name.get(entry["name"], {})) for entry in stored]
    return given


def changed(item: Json, changes: Iterable[Change]) -> Json:
    for change in changes:
        if change.target == identity_of(item):
            item = merged(item, change.content)
    return item


def with_changes(subject: Subject, changes: Sequence[Change]) -> Subject:
    """Budgets are the only objects that a change adds."""
    budgets = [*subject.budgets, *(change.content for change in changes if change.is_new)]
    return replace(
        subject,
        written=changed(subject.written, changes),
        budgets=[changed(budget, changes) for budget in budgets],
        autoscaler=subject.autoscaler and changed(subject.autoscaler, changes),
        webhooks=[changed(configuration, changes) for configuration in subject.webhooks],
    )
