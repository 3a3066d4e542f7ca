"""Guesses which of a chart's values set a field, the likeliest first. Only a rendering tells whether a guess is right.

A guess holds only what the fix itself sets. It repeats no value of the user's, and drops no entry of their lists.
"""

import json
import re
from collections.abc import Iterable, Iterator
from functools import reduce
from typing import Any, NamedTuple

import yaml

from chaoskube_faults._kube import Json, kube
from chaoskube_faults._sources.helm import values
from chaoskube_faults._sources.helm.outline import LIKELY, NAMED, Outline, Template
from chaoskube_faults._sources.helm.templates import ValuePath
from chaoskube_shared import objects

from .goals import Goal

# What charts call the value for a field of Kubernetes, where that is more than the field's own name.
_NAMES = {
    "replicas": r"(?<!min)(?<!max)replica(s|_?count)$",
    "minReplicas": r"min.*replica",
    "minReplicaCount": r"min.*replica",
    "imagePullPolicy": r"pull_?policy$",
    "lifecycle": r"lifecycle(_?hooks?)?$",
    "preStop": r"pre_?stop",
    "strategy": r"strategy(type)?$",
    "updateStrategy": r"strategy(type)?$",
    "readinessProbe": r"readiness(_?probe)?$",
    "startupProbe": r"startup(_?probe)?$",
    "terminationGracePeriodSeconds": r"grace_?period",
    "timeoutSeconds": r"timeout(seconds)?$",
}
_SET_APART = ("lifecycle", "preStop", "strategy", "updateStrategy", "rollingUpdate", "objectSelector")
_PROBE_HANDLERS = ("exec", "httpGet", "tcpSocket", "grpc")
_A_DURATION = r"(seconds|delay|sleep|time|duration|wait|period)$"
_A_BUDGET = r"pdb|disruption|budget"
_A_SWITCH = r"^(enabled?|create)$"
_MORE_OBJECTS = r"^(extra|additional)_?(k8s)?(objects|manifests|deploy|resources|specs|templates)$"
_MOST_PLACES = 4  # that are tried for one field
_MOST_GUESSES = 6


class _Place(NamedTuple):
    score: float
    path: ValuePath
    field: str
    wanted: Any
    has_its_name: bool


class Guesser:
    """Guesses for one goal. `template` wrote its object, or its workload. `now` is what the field holds."""

    def __init__(self, outline: Outline, goal: Goal, template: str, workload: str, now: Any) -> None:
        self._outline, self._goal, self._now = outline, goal, now
        self._template = outline.template(template)
        self._of_workload = _words([workload, template])
        self._of_container = _words(key for key in goal.path if key.startswith("["))

    def guesses(self) -> list[Json]:
        found = self._for_a_budget() if self._goal.is_budget else self._for_a_field()
        new = ({path: value for path, value in one.items() if value != self._outline.value_at(path)} for one in found)
        distinct = list({repr(sorted(guess.items())): guess for guess in new if guess}.values())[:_MOST_GUESSES]
        # A chart's own maxSurge is mostly enough.
        smaller = [{path: value for path, value in guess.items() if path[-1] != "maxSurge"} for guess in distinct]
        both = {repr(guess): guess for pair in zip(smaller, distinct, strict=True) for guess in pair if guess}.values()
        last_resort = list(self._as_an_extra_object()) if not self._goal.path else []
        return [*map(_nested, both), *last_resort[:1]]

    def _for_a_field(self) -> Iterator[dict[ValuePath, Any]]:
        field = self._goal.path[-1]
        places = sorted(self._places(field, self._goal.wanted), key=lambda one: (-one.score, one.path))
        switches = self._switches_of(self._template, f"{field}:")
        yield from ({path: True} for path in list(switches)[:2] if self._now is None)
        usable = [(place, settings) for place in places if (settings := list(self._settings_of(place)))]
        for place, settings in usable[:_MOST_PLACES]:
            related = {path: True for path in switches if path[:-1] == place.path[: len(path) - 1]}
            for setting in settings:
                yield setting | self._switch_in(place.path, self._template)
                yield from [setting | related] if related else []
        if field in _SET_APART:  # such as maxSurge and maxUnavailable, with a value each
            apart = {one.field: some[0] for one, some in reversed(usable) if not isinstance(one.wanted, dict)}
            yield {path: value for setting in apart.values() for path, value in setting.items()}

    def _places(self, field: str, wanted: Any, depth: int = 0) -> Iterator[_Place]:
        named = self._template.values_named(_NAMES.get(field, f"{field}$"))
        near = self._template.values_around(f"{field}:")
        if field == "type":  # so much else has one
            outer = self._template.values_around(f"{self._goal.path[-1]}:")
            named, near = {}, {path: sure for path, sure in near.items() if path in outer}
        for path in {*named, *near}:
            score = 2 * max(named.get(path, 0), near.get(path, 0)) + 3 * (path in named) + 2 * (path in near)
            if path in named or near[path] >= LIKELY:
                yield _Place(score + self._closeness(path) - depth / 2, path, field, wanted, path in named)
        if field in _SET_APART and isinstance(wanted, dict):
            for key, inner in wanted.items():
                if inner is not None and key not in ("$patch", "sleep", "exec"):
                    yield from self._places(key, inner, depth + 1)

    def _closeness(self, path: ValuePath) -> float:
        """Score how much a value's parents sound like the workload and the container."""
        words = _words(path[len(self._template.prefix) : -1]) - {"image"}
        strange = words - self._of_workload - self._of_container
        return len(words & self._of_workload) + 2 * len(words & self._of_container) - len(strange)

    def _settings_of(self, place: _Place) -> Iterator[dict[ValuePath, Any]]:
        """Yield what to set there, in the form that the present value suggests."""
        path, wanted = place.path, place.wanted
        present = self._outline.value_at(path)
        if isinstance(present, bool) != isinstance(wanted, bool) and present is not None:
            return
        # A value of another name may be something else that is only read nearby, such as an image's tag.
        if present and not place.has_its_name and not _is_part_of(present, self._now):
            return
        if not isinstance(wanted, dict):
            keeps_the_list = not (present and isinstance(present, list)) or _is_part_of(present, self._now)
            if keeps_the_list and not (present and isinstance(present, dict)):
                yield {path: wanted}
            return
        seconds = _pause_in(wanted)
        if isinstance(present, int | float) or (not present and re.search(_A_DURATION, path[-1], re.IGNORECASE)):
            yield from [{path: seconds}] if seconds else []
        elif isinstance(present, list):
            if seconds and (not present or _is_part_of(present, self._now)):
                yield {path: ["sleep", str(seconds)]}
        elif isinstance(present, str) and "type" in wanted:
            yield {path: wanted["type"]}
        elif present == "":
            yield {path: yaml.safe_dump(_nested(dict(self._leaves((), wanted))))}
        elif isinstance(present, dict) or present is None:
            if self._now is None and (switch := self._switch_in(path, self._template)):
                yield switch
            for key in self._outline.children.get(path, ()) if seconds else ():
                yield from [{(*path, key): seconds}] if re.search(_A_DURATION, key, re.IGNORECASE) else []
            if "type" in wanted and (present or {}).get("type", wanted["type"]) != wanted["type"]:
                yield {(*path, "type"): wanted["type"]}
            others = dict.fromkeys(_PROBE_HANDLERS) if place.field.endswith("Probe") else {}  # it may have only one
            yield dict(self._leaves(path, others | wanted))

    def _leaves(self, path: ValuePath, wanted: Json) -> Iterator[tuple[ValuePath, Any]]:
        """helm merges mappings, so what a patch replaces must be set to null."""
        present = self._outline.value_at(path) if path else None
        if "$patch" in wanted and isinstance(present, dict):
            yield from (((*path, key), None) for key in present if key not in wanted)
        for key, inner in wanted.items():
            if isinstance(inner, dict):
                yield from self._leaves((*path, key), inner)
            elif key != "$patch":
                yield (*path, key), inner

    def _switches_of(self, template: Template, field: str) -> dict[ValuePath, bool]:
        """Return the switches that are off, and on which the template makes the field depend."""
        near = template.values_around(field)
        off = (path for path in near if self._outline.value_at(path) is False and near[path] >= LIKELY)
        return dict.fromkeys(sorted(off, key=lambda path: (-self._closeness(path), path)), True)

    def _switch_in(self, parent: ValuePath, template: Template) -> dict[ValuePath, Any]:
        declared, read = self._outline.children.get(parent, ()), template.values_named(_A_SWITCH)
        found = [path for path in read if path[:-1] == parent and (path[-1] in declared or read[path] == NAMED)]
        return {path: True for path in sorted(found)[:1] if not self._outline.value_at(path)}

    def _for_a_budget(self) -> Iterator[dict[ValuePath, Any]]:
        kind = rf"kind: *\"?{kube.BUDGETS.kind}"
        own = (name for name, (prefix, _) in self._outline.templates.items() if prefix == self._template.prefix)
        places: dict[ValuePath, tuple[float, Template]] = {}
        for name in own:
            if not re.search(kind, (template := self._outline.template(name)).text):
                continue
            found: dict[ValuePath, float] = dict(template.values_named(_A_BUDGET))
            for limits in (template.values_named("^(minAvailable|maxUnavailable)$"), template.values_around(kind)):
                found = {path[:-1]: sure - 0.25 for path, sure in limits.items() if sure >= LIKELY} | found
            for path, sure in found.items():
                owner = tuple(key for key in path if not re.search(_A_BUDGET, key, re.IGNORECASE))
                words = {word for word in _words([name]) if not re.search(f"{_A_BUDGET}|^pod$", word)}
                closeness, kinship = self._closeness((*owner, "")), self._kinship(owner)
                if closeness < 0 and not kinship and self._template.named:  # it is another workload's
                    continue
                score = 2 * sure + closeness + kinship
                score += len(words & self._of_workload) - len(words - self._of_workload)
                places[path] = max(places.get(path, (score, template)), (score, template), key=lambda one: one[0])
        for path, (_, template) in sorted(places.items(), key=lambda one: (-one[1][0], one[0]))[:_MOST_PLACES]:
            yield from self._budget_at(path, template, self._switches_of(template, kind))

    def _kinship(self, owner: ValuePath) -> float:
        """Score how much of what the workload's template reads lies below this key. All lies below the top."""
        read = self._template.named
        share = sum(path[: len(owner)] == owner for path in read) / (len(read) or 1)
        return 6 * share if owner != self._template.prefix else 1

    def _budget_at(
        self, path: ValuePath, template: Template, switches: dict[ValuePath, bool]
    ) -> Iterator[dict[ValuePath, Any]]:
        present = self._outline.value_at(path)
        is_a_budget = bool(re.search(_A_BUDGET, ".".join(path[-2:]), re.IGNORECASE))
        if isinstance(present, bool) or not (isinstance(present, dict) or present is None):
            yield from [{path: True}] if present is False else []
            return
        switch = self._switch_in(path, template) if is_a_budget else {}
        switch |= {one: True for one in switches if one[:-1] == path and re.search(_A_BUDGET, one[-1], re.IGNORECASE)}
        read = template.values_named("(minAvailable|maxUnavailable)$")
        below = sorted((one for one in read if one[: len(path)] == path), key=lambda one: (-read[one], len(one), one))
        most, least = (
            next((one for one in below if one[-1].lower().endswith(key.lower())), (*path, key))
            for key in ("maxUnavailable", "minAvailable")
        )
        has_a_limit = any(self._outline.value_at(one) for one in (most, least))
        yield from [switch] if has_a_limit else []
        if is_a_budget or most in read:
            unset = {least: None} if self._outline.value_at(least) not in (None, "") else {}
            yield switch | {most: 1} | unset
        if is_a_budget or least in read:
            yield switch | {least: 1}
        yield switch

    def _as_an_extra_object(self) -> Iterator[Json]:
        """Many charts take whole objects. A list that holds other things may hold secrets, so it is left alone."""
        for prefix, text in sorted(self._outline.templates.values()):
            if prefix in ((), self._template.prefix) and re.search("extra|additional", text, re.IGNORECASE):
                template = Template(self._outline, prefix, text)
                for path in sorted(template.values_named(_MORE_OBJECTS)) if "kind:" not in text else ():
                    present = self._outline.value_at(path)
                    if isinstance(present, dict):
                        yield _nested({(*path, self._goal.target.name): self._goal.wanted})
                    elif not present:
                        yield _nested({path: [self._goal.wanted]})


def _nested(settings: dict[ValuePath, Any]) -> Json:
    return reduce(values.merged, (objects.nested(list(path), value) for path, value in settings.items()), {})


def _words(names: Iterable[str]) -> set[str]:
    return {word.lower().removesuffix("s") for name in names for word in re.findall(r"[A-Z]?[a-z0-9]+|[A-Z]+", name)}


def _is_part_of(value: Any, field: Any) -> bool:
    """Tell whether a value shows in a field as it is, so that it is what sets the field."""
    if isinstance(value, dict):
        return all(_is_part_of(inner, field) for inner in value.values() if inner not in (None, True, False))
    text = json.dumps(field, sort_keys=True, default=str)
    entries = value if isinstance(value, list) else [value]
    return all(json.dumps(entry, sort_keys=True, default=str).strip('"') in text for entry in entries)


def _pause_in(wanted: Json) -> int | None:
    hook = wanted.get("preStop", wanted)
    if hook.get("sleep"):
        return int(hook["sleep"]["seconds"])
    command = (hook.get("exec") or {}).get("command", [])
    return int(command[1]) if command[:1] == ["sleep"] and "".join(command[1:2]).isdecimal() else None
