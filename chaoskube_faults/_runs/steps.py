"""Reads an experiment's activities, and fills in and checks their arguments. This needs no cluster."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from chaoslib import substitute
from pydantic import BaseModel, ConfigDict

from chaoskube_faults._families import GUARDS, MODULES
from chaoskube_faults._faults.activities import guards
from chaoskube_faults._faults.activities.activity import Activity, activities_of
from chaoskube_faults._faults.lifecycle.run import MAX_FAULTS, TOO_MANY_FAULTS
from chaoskube_faults._inputs import Refused, suggestion
from chaoskube_faults._inputs.selectors import EVERYTHING
from chaoskube_faults._inputs.settings import Settings
from chaoskube_faults._inputs.toolkit import PACKAGE, Document, Values
from chaoskube_faults._inputs.values import ALL_NAMESPACES, Namespace, Several, Text, validated

from . import CONTROL

MAX_ACTIVITIES = 200


# "scene" is the step that creates the control's `manifests`. `plan --json` prints these names.
type StepSection = Literal["scene", "abort", "hypothesis", "method", "rollback"]


class ControlArguments(BaseModel):
    model_config = ConfigDict(extra="forbid")

    manifests: Several[Text] = ()
    ns: Namespace = "default"
    abort_unless: list[dict[str, Any]] = []


@dataclass(frozen=True)
class ExperimentStep:
    section: StepSection
    activity: Document
    definition: Activity | None  # None for another extension's
    arguments: Values
    secrets: Values

    @property
    def name(self) -> str:
        return str(self.activity.get("name", ""))

    @property
    def uses_kubernetes(self) -> bool:
        return bool(self.definition) or str(self.activity.get("provider", {}).get("module")).startswith("chaosk8s.")

    @property
    def drains(self) -> bool:
        """Return whether the step drains a node, as `drain_nodes` or `kubectl drain` does."""
        provider = self.activity.get("provider", {})
        return (
            self.activity.get("type") == "action" and "drain" in f"{provider.get('func')} {provider.get('arguments')}"
        )

    @property
    def ns(self) -> str | None:
        ns = self.arguments.get("ns", "default" if self.uses_kubernetes and not self.definition else None)
        return ns if isinstance(ns, str) and ns != ALL_NAMESPACES else None


def is_ours(activity: Document) -> bool:
    return str(activity.get("provider", {}).get("module", "")).partition(".")[0] == PACKAGE


def control_of(experiment: Document) -> Document | None:
    controls = experiment.get("controls") or ()
    return next((found for found in controls if found.get("provider", {}).get("module") == CONTROL), None)


def own_activities(experiment: Document) -> list[tuple[StepSection, Document]]:
    """Return the activities that are written in the experiment, each with its section."""
    probes = (experiment.get("steady-state-hypothesis") or {}).get("probes", ())
    own: list[tuple[StepSection, Document]] = [("hypothesis", probe) for probe in probes]
    own += [("method", activity) for activity in experiment.get("method") or ()]
    own += [("rollback", activity) for activity in experiment.get("rollbacks") or ()]
    return own


def definition_for(activity: Document) -> Activity:
    """Return the definition of one of our activities, or refuse it if it is misnamed."""
    provider = activity["provider"]
    module, func = provider["module"].removeprefix(f"{PACKAGE}."), str(provider.get("func"))
    if module not in MODULES:
        raise Refused(
            f"The experiment names the module {provider['module']}, which does not exist{suggestion(module, MODULES)}"
        )
    if not (definition := activities_of(module).get(func)):
        raise Refused(
            f"The module {provider['module']} has no action or probe called "
            f"{func}{suggestion(func, activities_of(module))}"
        )
    if "secrets" in activity and "secrets" not in provider:
        raise Refused(
            f"In the activity that calls {func}, `secrets` belongs inside `provider`. Move it there: Chaos Toolkit "
            "ignores it beside `provider`, so the activity could reach the wrong cluster."
        )
    return definition


def read_steps(
    experiment: Document, configuration: Values, secrets: Values, given: Values | None = None
) -> list[ExperimentStep]:
    """Return the steps, or raise `Refused` with every problem found. `given` is the control's arguments."""
    if given is None:
        given = (control_of(experiment) or {}).get("provider", {}).get("arguments") or {}
    steps, problems = [], []
    try:
        check_guards("setting: chaoskube_allow", Settings.load(configuration).allow)
        options = validated(ControlArguments, substitute(given, configuration, secrets), "control")
    except Refused as error:
        options, problems = ControlArguments(), [str(error)]
    activities = list(_activities(experiment, options))
    if len(activities) > MAX_ACTIVITIES:
        raise Refused(
            f"The experiment has {len(activities)} actions and probes, and the limit is {MAX_ACTIVITIES}. Split it "
            "into several experiments."
        )
    named = {activity.get("name"): activity for _, activity in activities if "ref" not in activity}
    for section, activity in activities:
        try:
            steps.append(_step(section, named.get(activity.get("ref", ...), activity), configuration, secrets))
        except Refused as error:
            problems.append(str(error))
    lifts = any(step.definition and step.definition.lifts for step in steps)
    if not lifts and sum(step.definition.kind == "fault" for step in steps if step.definition) > MAX_FAULTS:
        problems.append(TOO_MANY_FAULTS)
    if problems:
        raise Refused("\n".join(dict.fromkeys(problems)))
    return steps


def with_references_resolved(experiment: Document) -> Document:
    """Replace each `ref` with its activity. Chaos Toolkit keeps one table of them, which two runs would share."""
    lists = [(experiment.get("steady-state-hypothesis") or {}).get("probes") or []]
    lists += [experiment.get("method") or [], experiment.get("rollbacks") or []]
    named = {activity.get("name"): activity for found in lists for activity in found if "ref" not in activity}
    for found in lists:
        found[:] = [named.get(activity.get("ref", ...), activity) for activity in found]
    return experiment


def _activities(experiment: Document, options: ControlArguments) -> Iterator[tuple[StepSection, Document]]:
    own = own_activities(experiment)
    if options.manifests:
        groups: list[str] = next(
            (activity["provider"].get("secrets", []) for _, activity in own if is_ours(activity)), []
        )
        provider = {"type": "python", "module": f"{PACKAGE}.workload.actions", "func": "create_workloads"}
        arguments = {"manifests": list(options.manifests), "ns": options.ns}
        fixtures_provider = provider | {"arguments": arguments, "secrets": groups}
        yield "scene", {"type": "action", "name": "create the experiment's workloads", "provider": fixtures_provider}
    yield from (("abort", probe) for probe in options.abort_unless)
    yield from own


def _step(section: StepSection, activity: Document, configuration: Values, secrets: Values) -> ExperimentStep:
    provider = activity.get("provider", {})
    arguments = substitute(provider.get("arguments") or {}, configuration, secrets)
    groups = [secrets.get(group, {}) for group in provider.get("secrets", ())]
    chosen = {key: value for group in groups for key, value in group.items()}
    _check_pauses(activity, configuration, secrets)
    if not is_ours(activity):
        step = ExperimentStep(section, activity, None, arguments if isinstance(arguments, dict) else {}, chosen)
        _check_foreign_selector(step, configuration)
        return step
    definition = definition_for(activity)
    func = definition.name
    if missing := [group for group in provider.get("secrets", ()) if group not in secrets]:
        raise Refused(
            f"The activity that calls {func} asks for a group of secrets called {missing[0]!r}, which is not in the "
            f"experiment's `secrets`{suggestion(missing[0], secrets)}"
        )
    checked = definition.arguments(arguments)
    check_guards(f"{func}: allow", checked.get("allow", ()))
    return ExperimentStep(section, activity, definition, checked, chosen)


def _check_pauses(activity: Document, configuration: Values, secrets: Values) -> None:
    for when, seconds in substitute(activity.get("pauses") or {}, configuration, secrets).items():
        with suppress(TypeError, ValueError):
            if float(seconds) < 0:
                raise Refused(
                    f'The activity "{activity.get("name")}" has pauses.{when}={seconds}, but a pause cannot be '
                    "negative."
                )


def _check_foreign_selector(step: ExperimentStep, configuration: Values) -> None:
    """Guard against an empty selector in chaostoolkit-kubernetes' actions, which also take it for everything."""
    if step.uses_kubernetes and step.activity.get("type") == "action" and step.arguments.get("label_selector") == "":
        guards.enforce(guards.of_selector(EVERYTHING, step.ns or "the cluster"), Settings.load(configuration).allow)


def check_guards(subject: str, names: Sequence[str]) -> None:
    for name in names:
        if name not in GUARDS:
            raise Refused(
                f"{subject}={name!r} is not the name of a safety check that can be turned off{suggestion(name, GUARDS)}"
            )
