"""Checks our activities for `chaos validate`. It calls no activity, and reads no cluster and no secret store.

It is not told of `--var`, so it refuses only what no variable can mend.
"""

from collections.abc import Iterator

from chaoslib import substitute
from pydantic import BaseModel, TypeAdapter

from chaoskube_faults._inputs import Refused
from chaoskube_faults._inputs.settings import PREFIX, Overrides, Settings
from chaoskube_faults._inputs.toolkit import Document, Values
from chaoskube_faults._inputs.values import validated
from chaoskube_faults._runs.steps import ControlArguments, check_guards, definition_for, is_ours, own_activities


def certain_problems(experiment: Document, control_arguments: Values) -> list[str]:
    return list(dict.fromkeys(_problems(experiment, control_arguments, {})))


def problems_of_defaults(experiment: Document, control_arguments: Values) -> list[str]:
    """Return the problems with the values that are written in the configuration, which a run may replace."""
    declared = experiment.get("configuration") or {}
    written = {key: value for key, value in declared.items() if not (isinstance(value, dict) and "type" in value)}
    problems = list(_problems(experiment, control_arguments, written))
    try:
        check_guards(f"setting: {PREFIX}allow", Settings.load(written).allow)
    except Refused as error:
        problems += str(error).splitlines()
    return list(dict.fromkeys(problems))


def _problems(experiment: Document, control_arguments: Values, configuration: Values) -> Iterator[str]:
    given = substitute(control_arguments, configuration, {})
    try:
        validated(ControlArguments, _settled(given, ControlArguments), "control")
    except Refused as error:
        yield from str(error).splitlines()
    conditions = control_arguments.get("abort_unless")
    activities = [activity for _, activity in own_activities(experiment)]
    for activity in activities + (conditions if isinstance(conditions, list) else []):
        if isinstance(activity, dict) and is_ours(activity):
            yield from (f'"{activity.get("name")}": {line}' for line in _of_activity(activity, configuration))


def _of_activity(activity: Document, configuration: Values) -> list[str]:
    given = substitute(activity["provider"].get("arguments") or {}, configuration, {})
    try:
        definition = definition_for(activity)
    except Refused as error:
        return [str(error)]
    settled = _settled(given, definition.model)
    try:
        definition.arguments(settled)
    except Refused as error:
        left_out = {f"{definition.name}: {key} is required" for key in given.keys() - settled.keys()}
        if lines := [line for line in str(error).splitlines() if line not in left_out]:
            return lines
    try:
        check_guards(f"{definition.name}: allow", TypeAdapter(Overrides).validate_python(settled.get("allow")))
    except Refused as error:
        return [str(error)]
    return []


def _settled(given: Values, model: type[BaseModel]) -> Values:
    """Return the arguments that hold no variable at any depth. An unknown name stays: it is wrong with any value."""
    settled = {key: value for key, value in given.items() if "$" not in str(value)}
    return settled | {key: None for key in given if key not in model.model_fields}
