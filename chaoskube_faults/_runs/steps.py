"""An experiment's activities, with their arguments filled in and checked. This needs no cluster."""

import importlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from chaoslib import substitute
from pydantic import BaseModel, ConfigDict

from chaoskube_faults import _ACTIVITY_MODULES
from chaoskube_faults._cluster import Json
from chaoskube_faults._inputs import Refused, suggestion
from chaoskube_faults._inputs.settings import Settings
from chaoskube_faults._inputs.values import ALL_NAMESPACES, Namespace, Several, Text, validated
from chaoskube_faults._lifecycle.activity import MAX_FAULTS, TOO_MANY_FAULTS, Activity, definition_of

from . import CONTROL

PACKAGE = "chaoskube_faults"
MAX_ACTIVITIES = 200


class ControlArguments(BaseModel):
    model_config = ConfigDict(extra="forbid")

    manifests: Several[Text] = ()
    ns: Namespace = "default"
    abort_unless: list[dict[str, Any]] = []


@dataclass(frozen=True)
class Step:
    section: str  # scene, abort, hypothesis, method or rollback
    activity: Json
    definition: Activity | None  # None for another extension's
    arguments: Json
    secrets: Json

    @property
    def name(self) -> str:
        return str(self.activity.get("name", ""))

    @property
    def ns(self) -> str | None:
        ns = self.arguments.get("ns")
        return ns if isinstance(ns, str) and ns != ALL_NAMESPACES else None


def activities_of(module: str) -> dict[str, Activity]:
    found = importlib.import_module(f"{PACKAGE}.{module}")
    return {name: definition for name in found.__all__ if (definition := definition_of(getattr(found, name)))}


def is_ours(activity: Json) -> bool:
    return str(activity.get("provider", {}).get("module", "")).partition(".")[0] == PACKAGE


def control_of(experiment: Json) -> Json | None:
    controls = experiment.get("controls") or ()
    return next((found for found in controls if found.get("provider", {}).get("module") == CONTROL), None)


def read_steps(experiment: Json, configuration: Json, secrets: Json, control: Json | None = None) -> list[Step]:
    """Raises `Refused` with every problem that it finds."""
    given = (control or control_of(experiment) or {}).get("provider", {}).get("arguments") or {}
    steps, problems = [], []
    try:
        Settings.load(configuration)
        options = validated(ControlArguments, substitute(given, configuration, secrets), "control")
    except Refused as error:
        options, problems = ControlArguments(), [str(error)]
    activities = list(_activities(experiment, options))
    if len(activities) > MAX_ACTIVITIES:
        raise Refused(f"The experiment has {len(activities)} activities, and the limit is {MAX_ACTIVITIES}.")
    named = {activity.get("name"): activity for _, activity in activities if "ref" not in activity}
    for section, activity in activities:
        try:
            steps.append(_step(section, named.get(activity.get("ref", ...), activity), configuration, secrets))
        except Refused as error:
            problems.append(str(error))
    lifts = any(step.definition and step.definition.name == "lift_faults" for step in steps)
    if not lifts and sum(step.definition.kind == "fault" for step in steps if step.definition) > MAX_FAULTS:
        problems.append(TOO_MANY_FAULTS)
    if problems:
        raise Refused("\n".join(dict.fromkeys(problems)))
    return steps


def _activities(experiment: Json, options: ControlArguments) -> Iterator[tuple[str, Json]]:
    own = [("hypothesis", probe) for probe in (experiment.get("steady-state-hypothesis") or {}).get("probes", ())]
    own += [("method", activity) for activity in experiment.get("method") or ()]
    own += [("rollback", activity) for activity in experiment.get("rollbacks") or ()]
    if options.manifests:
        groups: list[str] = next(
            (activity["provider"].get("secrets", []) for _, activity in own if is_ours(activity)), []
        )
        provider = {"type": "python", "module": f"{PACKAGE}.workload.actions", "func": "create_workloads"}
        arguments = {"manifests": list(options.manifests), "ns": options.ns}
        provider_of_scene = provider | {"arguments": arguments, "secrets": groups}
        yield "scene", {"type": "action", "name": "create the experiment's workloads", "provider": provider_of_scene}
    yield from (("abort", probe) for probe in options.abort_unless)
    yield from own


def _step(section: str, activity: Json, configuration: Json, secrets: Json) -> Step:
    provider = activity.get("provider", {})
    arguments = substitute(provider.get("arguments") or {}, configuration, secrets)
    if not is_ours(activity):
        return Step(section, activity, None, arguments if isinstance(arguments, dict) else {}, {})
    module, func = provider["module"].removeprefix(f"{PACKAGE}."), str(provider.get("func"))
    if module not in _ACTIVITY_MODULES:
        raise Refused(f"There is no module {provider['module']}{suggestion(module, _ACTIVITY_MODULES)}")
    if not (definition := activities_of(module).get(func)):
        raise Refused(f"{provider['module']} has no {func}{suggestion(func, activities_of(module))}")
    if "secrets" in activity and "secrets" not in provider:
        raise Refused(f"{func}: `secrets` belongs inside `provider`. Where it is, another cluster could be used.")
    if missing := [group for group in provider.get("secrets", ()) if group not in secrets]:
        raise Refused(f"{func}: the experiment has no secrets called {missing[0]!r}{suggestion(missing[0], secrets)}")
    chosen = {key: value for group in provider.get("secrets", ()) for key, value in secrets[group].items()}
    return Step(section, activity, definition, definition.arguments(arguments), chosen)
