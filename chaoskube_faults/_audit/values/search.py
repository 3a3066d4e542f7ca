"""Tries guesses on one release by rendering its chart, and keeps those that mend a finding and harm nothing."""

import json
import uuid
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

import yaml

from chaoskube_faults._incidents.shared_rules.changes import Change
from chaoskube_faults._inputs import Refused
from chaoskube_faults._kube import Json, kube
from chaoskube_faults._kube.model import Identity, Workload, facts, identity_of, is_modelled
from chaoskube_faults._kube.model.base import is_test_hook
from chaoskube_faults._sources import Manifest, releases
from chaoskube_faults._sources.helm.outline import Outline
from chaoskube_faults._sources.manifest import ChartRelease, ChartValues
from chaoskube_faults._sources.pod_makers import makes_pods
from chaoskube_faults._sources.workspace import Workspace

from ..fleet import Fleet
from ..remedies import Remedies, Remedy
from . import differences
from .differences import Difference, Rendering, field_at
from .goals import Goal, goals_of
from .guesses import Guesser

_NEVER_TO_CHANGE = ("image", "labels")  # a guess that changes these means something else than was thought


@dataclass(frozen=True)
class Mending:
    """How far values get with one finding."""

    changes: Sequence[Change]  # all that the fix does, by values or by patches
    values: Json = field(default_factory=dict)
    left: Sequence[Change] = ()  # what must still be patched
    besides: Sequence[Difference] = ()  # what else the values change
    objections: dict[tuple[object, ...], str] = field(default_factory=dict)  # to a value that there is, by goal


def as_text(values: Json) -> str:
    return yaml.dump(values, Dumper=yaml.CSafeDumper, sort_keys=False)


def joined(earlier: Json, later: Json) -> Json:
    """Merge two of our own sets of values. Two lists of objects become one."""
    result = dict(earlier)
    for key, value in later.items():
        if isinstance(value, dict) and isinstance(result.get(key), dict):
            value = joined(result[key], value)
        elif isinstance(value, list) and isinstance(result.get(key), list) and isinstance(value[0], dict):
            value = [*result[key], *(entry for entry in value if entry not in result[key])]
        result[key] = value
    return result


class Search:
    """The search on one release. `goals` are those of all its findings."""

    def __init__(self, release: ChartRelease, fleet: Fleet, workspace: Workspace, goals: Sequence[Goal]) -> None:
        self.release, self._fleet, self._workspace = release, fleet, workspace
        self._remedies = Remedies(fleet.application)
        self._renderings: dict[str, Rendering | None] = {}
        self._by_chance: set[Difference] = set()
        self._named_by_chance: set[tuple[str | None, str]] = set()
        self.original = self._render("{}")
        own = (one for one in fleet.workloads if one.identity in self.original)
        causes = (cause for one in own for some in self._remedies.causes_of(one).values() for cause in some.values())
        # With those for a cause of a finding that has no whole fix.
        self._goals = [*goals, *goals_of(change for cause in causes for change in cause.changes)]

    @cached_property
    def _outline(self) -> Outline:
        return Outline(self.release, self._workspace)

    def mending_of(self, workload: Workload, incident: str) -> Mending:
        """Replace one field of the fix after the other by values."""
        changes = self.remedy_in(self.original, workload, incident).changes
        whole = found = Mending(changes, left=changes)
        tried = set()
        while goal := next((one for one in goals_of(found.left) if one.key not in tried), None):
            tried.add(goal.key)
            if goal.is_budget and any(change.topic == "replicas" for change in found.left):
                why = "without the patch for its replicas, a budget could block drains"
                found = replace(found, objections={goal.key: why} | found.objections)
            else:
                found = self._with(goal, found, workload, incident)
        if found.left and (harm := self.harm_without_patches(found.values)):
            replaced = {goal.key for goal in goals_of(changes)} - {goal.key for goal in goals_of(found.left)}
            return replace(whole, objections=dict.fromkeys(replaced, f"without the patch, {harm}") | found.objections)
        return found

    def harm_without_patches(self, values: Json) -> str | None:
        """A file of values must be safe by itself, since someone may take it and leave the patches."""
        rendering = self.rendered(values)
        return self._remedies.worsened_by(self._changed_in(rendering)) if rendering else None

    def helped_by(self, other: Mending, found: Mending, workload: Workload, incident: str) -> Mending:
        """Take in another finding's values if they spare a patch, as a second replica does that of a strategy."""
        if not (found.left and other.values and not other.left):
            return found
        if not (rendering := self.rendered(values := joined(found.values, other.values))):
            return found
        remedy = self.remedy_in(rendering, workload, incident)
        if remedy.advice or len(goals_of(remedy.changes)) >= len(goals_of(found.left)):
            return found
        kept = [change for change in found.changes if change not in found.left]
        besides = list(dict.fromkeys([*found.besides, *other.besides]))
        return Mending([*kept, *other.changes, *remedy.changes], values, remedy.changes, besides, found.objections)

    def _with(self, goal: Goal, found: Mending, workload: Workload, incident: str) -> Mending:
        before = self.rendered(found.values) or self.original
        owner = before.get(goal.target) if not goal.is_budget else None
        template = self.template_of(goal, workload)
        now = field_at(owner.content, goal.path) if owner else None
        shared = None  # a value that mends others too comes second to one of its own
        guesses = Guesser(self._outline, goal, template, workload.name, now).guesses()
        for guess in self._with_budgets(guesses, goal, found, workload):
            if not (after := self.rendered(values := joined(found.values, guess))):
                continue
            if not any(goal.covers(*one) or goal.surrounds(*one) for one in differences.between(before, after)):
                continue
            remedy = self.remedy_in(after, workload, incident)
            if any(one.key == goal.key for one in goals_of(remedy.changes or remedy.withheld)):
                continue
            own = [one for one in self._goals if one.target in (workload.identity, goal.target) or one.is_budget]
            besides = [*self.besides(after, [goal, *own]), *self._budgets_of_others(after, workload)]
            if objection := self.objection_to(after, besides, workload) or remedy.harm:
                objections = {goal.key: f"with {json.dumps(guess)}, {objection}"} | found.objections
                found = replace(found, objections=objections)
            elif not remedy.advice:
                better = replace(found, values=values, left=remedy.changes, besides=besides)
                if not any(one.covers(*new) for one in self._goals for new in besides if new not in found.besides):
                    return better
                shared = shared or better
        return shared or found

    def _with_budgets(self, guesses: list[Json], goal: Goal, found: Mending, workload: Workload) -> Iterator[Json]:
        """Some charts refuse a second replica unless its budget is set too."""
        budget = next((one for one in goals_of(found.left) if one.is_budget and one != goal), None)
        for guess in guesses:
            yield guess
            if budget and not self.rendered(joined(found.values, guess)):
                guesser = Guesser(self._outline, budget, self.template_of(budget, workload), workload.name, None)
                yield from (joined(guess, more) for more in guesser.guesses()[:2])

    def template_of(self, goal: Goal, workload: Workload) -> str:
        """Return the template to look at. For a budget it is the workload's, which tells whose values are whose."""
        order = (workload.identity, goal.target) if goal.is_budget else (goal.target, workload.identity)
        return next((self.original[one].template or "" for one in order if one in self.original), "")

    def _budgets_of_others(self, rendering: Rendering, workload: Workload) -> list[Difference]:
        changed = self._fleet.application.with_objects(self._changed_in(rendering)).workload(workload.identity)
        own = {budget.identity for budget in (*workload.budgets, *(changed.budgets if changed else ()))}
        every = differences.between(self.original, rendering)
        return [
            (identity, path) for identity, path in every if identity.kind == kube.BUDGETS.kind and identity not in own
        ]

    def rendered(self, values: Json, patches: Sequence[Json] = ()) -> Rendering | None:
        """Render the text that the values' file would have. Return None if the chart or its schema refuses it."""
        if not (values or patches):
            return self.original
        if (key := json.dumps([values, patches], sort_keys=True)) not in self._renderings:
            self._renderings[key] = None
            with suppress(Refused):
                self._renderings[key] = self._render(as_text(values), patches)
        return self._renderings[key]

    def _render(self, text: str, patches: Sequence[Json] = ()) -> Rendering:
        manifests = releases.render_with(self.release, self._workspace, ChartValues("a fix", text.encode()), patches)
        return {identity_of(one.content): one for one in manifests}

    def remedy_in(self, rendering: Rendering, workload: Workload, incident: str) -> Remedy:
        """Return what is left to do about a finding in this rendering."""
        return self._remedies.after(self._changed_in(rendering), workload, incident)

    def _changed_in(self, rendering: Rendering) -> list[Json]:
        return [
            self.with_its_facts(one).content
            for identity, one in rendering.items()
            if is_modelled(one.content)
            if (
                self._fleet.application.item(identity) and one.content != self.original[identity].content
                if identity in self.original
                else identity.kind == kube.BUDGETS.kind
            )
        ]

    def with_its_facts(self, manifest: Manifest) -> Manifest:
        """Add the facts that the config file or a proof gave the workload."""
        workload = self._fleet.application.workload(identity_of(manifest.content))
        if not workload or not is_modelled(manifest.content):
            return manifest
        stated = {key: text for key, text in workload.annotations.items() if key.startswith(facts.PREFIX)}
        metadata = manifest.content["metadata"] | {"annotations": manifest.annotations | stated}
        return replace(manifest, content=manifest.content | {"metadata": metadata}) if stated else manifest

    def besides(self, rendering: Rendering, goals: Sequence[Goal]) -> list[Difference]:
        """Return what differs from the original, apart from the goals, and from what differs in every rendering."""

        def without_chance() -> list[Difference]:
            return [
                (identity, path)
                for identity, path in found
                if (identity, path) not in self._by_chance
                if path or self._origin_of(identity, rendering) not in self._named_by_chance
            ]

        every = differences.between(self.original, rendering)
        found = [one for one in every if not any(goal.covers(*one) for goal in goals)]
        if without_chance():  # a time of day may not have differed before
            again = self._render(f"{{}}  # {uuid.uuid4()}")  # which no cache has
            self._by_chance.update(chance := differences.between(self.original, again))
            self._named_by_chance.update(self._origin_of(identity, again) for identity, path in chance if not path)
        return without_chance()

    def _origin_of(self, identity: Identity, rendering: Rendering) -> tuple[str | None, str]:
        return (rendering.get(identity) or self.original[identity]).template, identity.kind

    def objection_to(self, rendering: Rendering, besides: Sequence[Difference], *mended: Workload) -> str | None:
        """Say why values change too much. Another workload may change only where it needs the same fix."""
        own = {identity for one in mended for identity in (one.identity, one.template_source.identity)}
        for identity, path in besides:
            manifest = rendering.get(identity) or self.original[identity]
            if is_test_hook(manifest.annotations) or any(goal.covers(identity, path) for goal in self._goals):
                continue
            if identity not in rendering:
                return f"{manifest.title} would be removed"
            is_lost = path and field_at(manifest.content, path) is None
            if is_lost and any(goal.surrounds(identity, path) for goal in self._goals):
                return f"{differences.spelled(path)} of {manifest.title} would be lost"
            if not path and (makes_pods(manifest) or is_modelled(manifest.content)):
                return f"{manifest.title} would be added"
            if makes_pods(manifest) and (identity not in own or set(path) & set(_NEVER_TO_CHANGE)):
                return f"{differences.spelled(path)} of {manifest.title} would change too"
        return None
