"""Splits a fix into the fields that it sets, since a chart may have a value for one and not for another."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from chaoskube_faults._incidents.shared_rules.changes import MERGED_BY_NAME, Change
from chaoskube_faults._kube import Json, kube
from chaoskube_faults._kube.model import Identity

from .differences import FieldPath, spelled

_HEADER = ("apiVersion", "kind", "metadata")
_ON_THE_WAY = ("spec", "template", "jobTemplate")


class Goal(NamedTuple):
    target: Identity
    path: FieldPath
    wanted: Any  # as in a patch. For a new object, it is all of it.

    @property
    def is_budget(self) -> bool:
        """Whether it is a budget's limit, in a budget that is there or in a new one."""
        return self.target.kind == kube.BUDGETS.kind and len(self.path) < 2

    @property
    def key(self) -> tuple[object, ...]:
        """What stays the same when a chart brings its own budget, under another name."""
        return (self.target.kind,) if self.is_budget else (self.target, self.path)

    @property
    def title(self) -> str:
        title = f"{self.target.kind.lower()}/{self.target.name}"
        if self.is_budget:
            return f"the limit of {title}" if self.path else "a PodDisruptionBudget"
        return f"{spelled(self.path).removeprefix('spec.template.spec.')} of {title}"

    def covers(self, identity: Identity, path: FieldPath) -> bool:
        """Tell whether this is a field that the goal sets."""
        if self.is_budget:
            return identity.kind == self.target.kind
        wanted = self.wanted
        for key in path[len(self.path) :]:
            if not isinstance(wanted, dict) or "$patch" in wanted:
                break
            if key not in wanted:
                return False
            wanted = wanted[key]
        return self.surrounds(identity, path)

    def surrounds(self, identity: Identity, path: FieldPath) -> bool:
        return identity == self.target and path[: len(self.path)] == self.path


def goals_of(changes: Iterable[Change]) -> list[Goal]:
    goals = []
    for change in changes:
        if change.is_new:
            goals.append(Goal(change.target, (), change.content))
        elif change.topic == "budget":
            goals.append(Goal(change.target, ("spec",), change.content["spec"]))
        else:
            fields = {key: value for key, value in change.content.items() if key not in _HEADER}
            goals += (Goal(change.target, path, value) for path, value in _fields_in(fields, ()))
    return goals


def _fields_in(patch: Json, above: FieldPath) -> Iterator[tuple[FieldPath, Any]]:
    for key, value in patch.items():
        if key in _ON_THE_WAY:
            yield from _fields_in(value, (*above, key))
        elif key in MERGED_BY_NAME:
            for entry in value:
                rest = {name: inner for name, inner in entry.items() if name != "name"}
                yield from _fields_in(rest, (*above, key, f"[{entry['name']}]"))
        else:
            yield (*above, key), value
